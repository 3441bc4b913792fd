"""Records of `measurements.json` that come from multiphase and vessel analysis."""

from typing import Literal

from ..contrast.phases import PhaseName
from ..utils.serialization import stored_dataclass, stored_field

type EnhancementCategory = Literal["enhancing", "indeterminate", "not enhancing"]
type VascularVariant = Literal["precaval artery", "retroaortic vein", "circumaortic vein"]
type ThrombusSite = Literal["renal vein", "vena cava"]


@stored_dataclass
class PhaseInfo:
    """One series of the study.

    Attributes:
        phase: Its contrast phase, if classified.
        series: Its DICOM series selector, if any.
        outlined: Whether it is the series that was segmented.
        description: The technical terms of its series description.
        used: Whether it contributes to the measurements.
        withheld: Why `phase` is unknown, or why `used` is false.
    """

    phase: PhaseName | None = stored_field("phase")
    series: str | None = stored_field("series")
    outlined: bool = stored_field("outlined")
    description: str = stored_field("description", default="")
    used: bool = stored_field("used", default=True)
    withheld: dict[str, str] = stored_field("withheld", default_factory=dict)


@stored_dataclass
class AttenuationFields:
    """A mass's attenuation in each phase, and its increase over the unenhanced phase.

    Attributes:
        enhancement_hu: The greatest increase of the interior's mean.
        peak_enhancement_hu: The greatest increase of any part: interior, wall, septum or nodule.
    """

    attenuation_hu: dict[str, float] | None = stored_field(
        "attenuation_hu", default=None, kw_only=True
    )
    enhancement_hu: float | None = stored_field("enhancement_hu", default=None, kw_only=True)
    enhancement: EnhancementCategory | None = stored_field(
        "enhancement", default=None, kw_only=True
    )
    peak_enhancement_hu: float | None = stored_field(
        "peak_enhancement_hu", default=None, kw_only=True
    )
    contains_fat: bool | None = stored_field("contains_fat", default=None, kw_only=True)


@stored_dataclass
class ArteryCourse:
    """Origin and course of one renal artery.

    Attributes:
        origin_ras_mm: Its ostium.
        clock_hour: Clock position of the ostium on the aorta: 12 is anterior, 3 the patient's left.
        below_first_mm: Distance caudal to the same kidney's most cranial artery.
        length_to_branch_mm: Length to the first bifurcation; None if none is visible.
    """

    origin_ras_mm: tuple[float, ...] = stored_field("origin_ras_mm")
    clock_hour: int = stored_field("clock_hour")
    below_first_mm: float = stored_field("below_first_mm")
    length_to_branch_mm: float | None = stored_field("length_to_branch_mm")
    withheld: dict[str, str] = stored_field("withheld", default_factory=dict)


@stored_dataclass
class VeinCourse:
    """Course of one renal vein.

    Attributes:
        junction_ras_mm: Its junction with the vena cava.
        length_mm: Its length from the vena cava to the renal hilum.
        is_retroaortic: Whether it crosses posterior to the aorta.
    """

    junction_ras_mm: tuple[float, ...] = stored_field("junction_ras_mm")
    length_mm: float = stored_field("length_mm")
    is_retroaortic: bool = stored_field("is_retroaortic")


@stored_dataclass
class PerfusionTerritory:
    """The parenchyma that one arterial branch is estimated to supply.

    Attributes:
        name: Display name.
        artery: 1-based number of the renal artery from which the branch arises.
        clamp_ras_mm: The point at which a clamp would make the territory ischemic.
        parenchyma_share: Its fraction of the kidney's parenchyma.
        tumor_bed_shares: Its fraction of each tumor bed, by tumor number.
        parenchyma_share_limits: The limits of `parenchyma_share` at this slice thickness.
        tumor_bed_share_limits: The limits of each of `tumor_bed_shares`.
    """

    name: str = stored_field("name")
    artery: int = stored_field("artery")
    clamp_ras_mm: tuple[float, ...] = stored_field("clamp_ras_mm")
    parenchyma_share: float = stored_field("parenchyma_share")
    tumor_bed_shares: dict[str, float] = stored_field("tumor_bed_shares")
    parenchyma_share_limits: tuple[float, float] | None = stored_field(
        "parenchyma_share_limits", default=None, kw_only=True
    )
    tumor_bed_share_limits: dict[str, tuple[float, float]] = stored_field(
        "tumor_bed_share_limits", default_factory=dict, kw_only=True
    )


@stored_dataclass
class ClampMeasurements:
    """The estimated ischemic fraction of each kidney and tumor bed for a set of arterial clamps."""

    points_ras_mm: tuple[tuple[float, ...], ...] = stored_field("points_ras_mm")
    parenchyma_shares: tuple[float, ...] = stored_field("parenchyma_shares")
    tumor_bed_shares: tuple[float | None, ...] = stored_field("tumor_bed_shares")
    whole_tumors: tuple[bool, ...] = stored_field("whole_tumors")
    summary: str = stored_field("summary")
