"""Records of `measurements.json` for virtual resections and the position of a tumor in the body."""

from typing import Literal

from ..utils.serialization import stored_dataclass, stored_field
from .egfr_estimate import EgfrEstimate

type ResectionTechnique = Literal["enucleation", "margin", "plane"]
type CutKind = Literal["artery", "vein", "calyx"]


@stored_dataclass
class CuttingPlane:
    """A plane through `point_ras_mm`. Its unit normal points into the specimen."""

    point_ras_mm: tuple[float, ...] = stored_field("point_ras_mm")
    normal_ras: tuple[float, ...] = stored_field("normal_ras")


@stored_dataclass
class CutStructure:
    """One site at which a vessel or the collecting system crosses the resection surface.

    Attributes:
        diameter_mm: The minor axis of the cross-section.
        branch: For an artery, the name of its perfusion territory, if it belongs to only one.
        devascularized_ml: For an artery, the parenchyma left behind that it supplied. 0 at a
            distal stump, or if only the wall is cut. None if territories are not assessable.
    """

    kind: CutKind = stored_field("kind")
    point_ras_mm: tuple[float, ...] = stored_field("point_ras_mm")
    diameter_mm: float = stored_field("diameter_mm")
    branch: str | None = stored_field("branch", default=None)
    devascularized_ml: float | None = stored_field("devascularized_ml", default=None)


@stored_dataclass
class ResectionOption:
    """The outcome of one technique for one tumor. docs/resection.md defines each field.

    Radical nephrectomy has only the volumes and `egfr`. For the other techniques, `withheld` has
    the reason for each value that is None.

    Attributes:
        margin_mm: The minimum margin. Negative if a plane crosses the tumor.
        planes: One plane for a polar resection, and two for a wedge.
        lost_parenchyma_ml: Removed plus devascularized parenchyma.
        remaining_ml: The kidney's perfused parenchyma after resection of all its tumors.
        findings: Display sentences on what is opened, divided or not assessable.
    """

    technique: Literal["enucleation", "margin", "plane", "radical"] = stored_field("technique")
    specimen_ml: float = stored_field("specimen_ml")
    removed_parenchyma_ml: float = stored_field("removed_parenchyma_ml")
    lost_parenchyma_ml: float = stored_field("lost_parenchyma_ml")
    devascularized_ml: float | None = stored_field("devascularized_ml", default=None)
    remaining_ml: float | None = stored_field("remaining_ml", default=None)
    remaining_share: float | None = stored_field("remaining_share", default=None)
    egfr: EgfrEstimate | None = stored_field("egfr", default=None)
    margin_mm: float | None = stored_field("margin_mm", default=None)
    planes: tuple[CuttingPlane, ...] = stored_field("planes", default=())
    depth_mm: float | None = stored_field("depth_mm", default=None)
    area_cm2: float | None = stored_field("area_cm2", default=None)
    cut_arteries: tuple[CutStructure, ...] | None = stored_field("cut_arteries", default=None)
    cut_veins: tuple[CutStructure, ...] | None = stored_field("cut_veins", default=None)
    cut_calyces: tuple[CutStructure, ...] | None = stored_field("cut_calyces", default=None)
    opens_collecting_system: bool | None = stored_field("opens_collecting_system", default=None)
    opens_sinus: bool | None = stored_field("opens_sinus", default=None)
    findings: tuple[str, ...] = stored_field("findings", default=())
    withheld: dict[str, str] = stored_field("withheld", default_factory=dict)

    @property
    def cuts(self) -> tuple[CutStructure, ...]:
        """The cut arteries, veins and calyces."""
        return (*(self.cut_arteries or ()), *(self.cut_veins or ()), *(self.cut_calyces or ()))


@stored_dataclass
class ResectionComparison:
    """The options for one tumor: enucleation, margin, plane and radical nephrectomy, in order.

    Attributes:
        tumor_number: The 1-based tumor number.
        technique: The planned technique; "margin" for a tumor without a plan.
    """

    tumor_number: int = stored_field("tumor_number")
    technique: ResectionTechnique = stored_field("technique")
    options: tuple[ResectionOption, ...] = stored_field("options")

    @property
    def selected(self) -> ResectionOption:
        """The option of the planned technique."""
        return next(option for option in self.options if option.technique == self.technique)


@stored_dataclass
class TumorAccess:
    """The position of one tumor relative to the skin and the ipsilateral ribs.

    Attributes:
        tumor_number: The 1-based tumor number.
        skin_distance_mm: The minimum distance from the tumor's surface to the skin.
        skin_distance_ends_ras_mm: Its endpoints, on the tumor and on the skin.
        above_rib_11_mm: The height of the tumor's center above the eleventh rib; negative below.
        above_rib_12_mm: The same for the twelfth rib.
        rib_level: Display text, such as "between the 11th and 12th ribs".
    """

    tumor_number: int = stored_field("tumor_number")
    skin_distance_mm: float | None = stored_field("skin_distance_mm", default=None)
    skin_distance_ends_ras_mm: tuple[tuple[float, ...], tuple[float, ...]] | None = stored_field(
        "skin_distance_ends_ras_mm", default=None
    )
    above_rib_11_mm: float | None = stored_field("above_rib_11_mm", default=None)
    above_rib_12_mm: float | None = stored_field("above_rib_12_mm", default=None)
    rib_level: str | None = stored_field("rib_level", default=None)
    withheld: dict[str, str] = stored_field("withheld", default_factory=dict)
