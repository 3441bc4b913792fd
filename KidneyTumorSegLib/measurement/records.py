"""Result records of `measure` and `plan`. Their field names are the keys of `measurements.json`.

A record's `withheld` maps the name of each missing field to the reason. Fields that only `plan`
fills are None without a reason after `measure`. Fields named `*share*` are fractions from 0 to 1.
"""

from typing import Any, Literal

from ..utils.serialization import stored_dataclass, stored_field, to_json_value
from .egfr_estimate import EgfrEstimate
from .resection_records import ResectionComparison, TumorAccess
from .study_records import (
    ArteryCourse,
    AttenuationFields,
    ClampMeasurements,
    PerfusionTerritory,
    PhaseInfo,
    ThrombusSite,
    VascularVariant,
    VeinCourse,
)

type Side = Literal["left", "right"]
type TCategory = Literal["T1a", "T1b", "T2a", "T2b"]
type Point = tuple[float, ...]


@stored_dataclass
class PolarLines:
    """Two planes perpendicular to the kidney's long axis: a point on each, and the cranial axis."""

    upper_ras_mm: Point = stored_field("upper_ras_mm")
    lower_ras_mm: Point = stored_field("lower_ras_mm")
    axis_ras: Point = stored_field("axis_ras")


@stored_dataclass
class ScoreComponent:
    """One component of the R.E.N.A.L. or PADUA score.

    Attributes:
        estimated: The computed points or descriptor; None if not assessable.
        basis: Display text with the underlying measurement, or the reason why there is none.
        overruled: The user's override, if any.
        points_range: The lowest and highest points within the measurement's uncertainty at this
            slice thickness; None if they are equal.
    """

    estimated: int | str | None = stored_field("estimated")
    basis: str = stored_field("basis")
    overruled: int | str | None = stored_field("overruled", default=None)
    points_range: tuple[int, int] | None = stored_field("points_range", default=None)

    @property
    def value(self) -> int | str | None:
        """The override if there is one, and the estimate otherwise."""
        return self.estimated if self.overruled is None else self.overruled


@stored_dataclass
class SegmentDistance:
    """Minimum distance from a tumor to a named segment: 0 on contact, None if it is empty."""

    name: str = stored_field("name")
    distance_mm: float | None = stored_field("distance_mm")
    ends_ras_mm: tuple[Point, Point] | None = stored_field("ends_ras_mm")


@stored_dataclass
class Kidney:
    """Measurements of one kidney.

    Attributes:
        side: None if laterality is not assessable; a warning then gives the reason.
        volume_ml: Parenchymal volume, without tumors and cysts.
        cut_off: Whether it extends beyond the scan.
        share_of_total: Its fraction of the parenchymal volume of both kidneys.
    """

    side: Side | None = stored_field("side")
    volume_ml: float = stored_field("volume_ml")
    cut_off: bool = stored_field("cut_off")
    length_mm: float | None = stored_field("length_mm", default=None)
    length_ends_ras_mm: tuple[Point, Point] | None = stored_field(
        "length_ends_ras_mm", default=None
    )
    share_of_total: float | None = stored_field("share_of_total", default=None)
    # Set by `plan` for a kidney with a tumor. The remaining volume assumes resection of all tumors.
    # R.E.N.A.L.'s polar lines are at the hilar lips, and PADUA's sinus lines at the sinus limits.
    polar_lines: PolarLines | None = stored_field("polar_lines", default=None)
    sinus_lines: PolarLines | None = stored_field("sinus_lines", default=None)
    remaining_ml: float | None = stored_field("remaining_ml", default=None)
    remaining_share: float | None = stored_field("remaining_share", default=None)
    withheld: dict[str, str] = stored_field("withheld", default_factory=dict)
    # Set by vessel analysis. Courses may be present even if the artery count is missing.
    arteries: int | None = stored_field("arteries", default=None)
    artery_courses: tuple[ArteryCourse, ...] = stored_field("artery_courses", default=())
    territories: tuple[PerfusionTerritory, ...] | None = stored_field("territories", default=None)
    veins: int | None = stored_field("veins", default=None)
    vein_courses: tuple[VeinCourse, ...] = stored_field("vein_courses", default=())
    vascular_variants: tuple[VascularVariant, ...] = stored_field("vascular_variants", default=())


@stored_dataclass
class Tumor(AttenuationFields):
    """Measurements of one tumor. docs/measurements.md defines each field.

    Attributes:
        size_mm: The greater of the axial long axis and the craniocaudal extent, used for staging.
        cut_off: Whether it extends beyond the scan, so that its sizes are lower bounds.
        check_outline: Whether the model flagged its segmentation for review; None if no model
            segmented it.
        implausible: The aspects in which its mask is unlike a renal tumor: "shape", "attenuation"
            or "position". The warning `implausible_tumor` gives the details.
    """

    side: Side | None = stored_field("side")
    volume_ml: float = stored_field("volume_ml")
    axial_long_axis_mm: float = stored_field("axial_long_axis_mm")
    max_diameter_mm: float = stored_field("max_diameter_mm")
    t_category: TCategory = stored_field("t_category")
    t_borderline: bool = stored_field("t_borderline")
    cut_off: bool = stored_field("cut_off")
    point_ras_mm: Point = stored_field("point_ras_mm")
    axial_long_axis_ends_ras_mm: tuple[Point, Point] = stored_field("axial_long_axis_ends_ras_mm")
    max_diameter_ends_ras_mm: tuple[Point, Point] = stored_field("max_diameter_ends_ras_mm")
    # Both are absent from results of format version 1.
    size_mm: float = stored_field("size_mm", default=0.0)
    size_ends_ras_mm: tuple[Point, Point] | None = stored_field("size_ends_ras_mm", default=None)
    check_outline: bool | None = stored_field("check_outline", default=None)
    # Index into `Measurements.kidneys`; None if it is not in contact with a kidney.
    kidney_index: int | None = stored_field("kidney_index", default=None)
    axial_short_axis_mm: float | None = stored_field("axial_short_axis_mm", default=None)
    axial_short_axis_ends_ras_mm: tuple[Point, Point] | None = stored_field(
        "axial_short_axis_ends_ras_mm", default=None
    )
    craniocaudal_mm: float | None = stored_field("craniocaudal_mm", default=None)
    craniocaudal_ends_ras_mm: tuple[Point, Point] | None = stored_field(
        "craniocaudal_ends_ras_mm", default=None
    )
    mean_hu: float | None = stored_field("mean_hu", default=None)
    implausible: tuple[str, ...] = stored_field("implausible", default=())
    # Set by `plan`. The scores include the user's overrides.
    # `location` is display text, such as "right lower pole, posterior".
    location: str | None = stored_field("location", default=None)
    kidney_part: str | None = stored_field("kidney_part", default=None)
    renal_score: int | None = stored_field("renal_score", default=None)
    renal_points: dict[str, int] | None = stored_field("renal_points", default=None)
    renal_suffix: str | None = stored_field("renal_suffix", default=None)
    padua_range: tuple[int, int] | None = stored_field("padua_range", default=None)
    padua_suffix: str | None = stored_field("padua_suffix", default=None)
    spare_score: int | None = stored_field("spare_score", default=None)
    # The limits of each score within the uncertainty of its components; None if they are equal.
    renal_score_limits: tuple[int, int] | None = stored_field("renal_score_limits", default=None)
    padua_score_limits: tuple[int, int] | None = stored_field("padua_score_limits", default=None)
    spare_score_limits: tuple[int, int] | None = stored_field("spare_score_limits", default=None)
    # The Mayo Adhesive Probability is a range until the perinephric stranding is entered.
    mayo_adhesive_range: tuple[int, int] | None = stored_field("mayo_adhesive_range", default=None)
    posterior_fat_mm: float | None = stored_field("posterior_fat_mm", default=None)
    components: dict[str, ScoreComponent] = stored_field("components", default_factory=dict)
    exophytic_share: float | None = stored_field("exophytic_share", default=None)
    anterior_share: float | None = stored_field("anterior_share", default=None)
    sinus_distance_mm: float | None = stored_field("sinus_distance_mm", default=None)
    collecting_system_distance_mm: float | None = stored_field(
        "collecting_system_distance_mm", default=None
    )
    vein_distance_mm: float | None = stored_field("vein_distance_mm", default=None)
    possible_thrombus: ThrombusSite | None = stored_field("possible_thrombus", default=None)
    centrality_index: float | None = stored_field("centrality_index", default=None)
    contact_area_cm2: float | None = stored_field("contact_area_cm2", default=None)
    margin_parenchyma_ml: float | None = stored_field("margin_parenchyma_ml", default=None)
    distances: tuple[SegmentDistance, ...] = stored_field("distances", default=())
    withheld: dict[str, str] = stored_field("withheld", default_factory=dict)


@stored_dataclass
class PossibleLesion(AttenuationFields):
    """An indeterminate lesion that is not labeled as a tumor. A click at its point adds it as one.

    Attributes:
        is_cyst: Whether the mask labels it as a cyst, so that it is also in `Measurements.cysts`.
    """

    side: Side | None = stored_field("side")
    point_ras_mm: Point = stored_field("point_ras_mm")
    axial_long_axis_mm: float = stored_field("axial_long_axis_mm")
    reason: str | None = stored_field("reason", default=None)
    withheld: dict[str, str] = stored_field("withheld", default_factory=dict)
    is_cyst: bool = stored_field("is_cyst", default=False)


@stored_dataclass
class Cyst(AttenuationFields):
    """Position and size of one cyst."""

    side: Side | None = stored_field("side")
    point_ras_mm: Point = stored_field("point_ras_mm")
    volume_ml: float = stored_field("volume_ml")
    axial_long_axis_mm: float = stored_field("axial_long_axis_mm")
    withheld: dict[str, str] = stored_field("withheld", default_factory=dict)


@stored_dataclass
class StrayMark:
    """A connected component below the minimum volume, which is excluded from all measurements."""

    label: Literal["kidney", "tumor"] = stored_field("label")
    point_ras_mm: Point = stored_field("point_ras_mm")
    volume_ml: float = stored_field("volume_ml")


@stored_dataclass
class QualityWarning:
    """A warning about a result: a stable `code` for programs, and a `message` for clinicians."""

    code: str = stored_field("code")
    message: str = stored_field("message")


@stored_dataclass
class Measurements:
    """All measurements and warnings of one case."""

    kidneys: tuple[Kidney, ...] = stored_field("kidneys", default=())
    tumors: tuple[Tumor, ...] = stored_field("tumors", default=())
    possible_lesions: tuple[PossibleLesion, ...] = stored_field("possible_lesions", default=())
    warnings: tuple[QualityWarning, ...] = stored_field("warnings", default=())
    # Set by `plan`.
    margin_mm: float | None = stored_field("margin_mm", default=None)
    egfr: EgfrEstimate | None = stored_field("egfr", default=None)
    withheld: dict[str, str] = stored_field("withheld", default_factory=dict)
    egfr_partial: EgfrEstimate | None = stored_field("egfr_partial", default=None)
    stray_marks: tuple[StrayMark, ...] = stored_field("stray_marks", default=())
    cysts: tuple[Cyst, ...] = stored_field("cysts", default=())
    # Set by multiphase and vessel analysis.
    phases: tuple[PhaseInfo, ...] = stored_field("phases", default=())
    clamp: ClampMeasurements | None = stored_field("clamp", default=None)
    # Only for tumors with a resection plan, and only if the body context is requested.
    resections: tuple[ResectionComparison, ...] = stored_field("resections", default=())
    tumor_access: tuple[TumorAccess, ...] = stored_field("tumor_access", default=())

    def has_warning(self, code: str) -> bool:
        """Return whether any warning has this `code`."""
        return any(warning.code == code for warning in self.warnings)

    def to_dict(self) -> dict[str, Any]:
        """Return the measurements as JSON-compatible values."""
        return to_json_value(self)
