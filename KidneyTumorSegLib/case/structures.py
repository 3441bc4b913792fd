"""The named structures of a label map: each kidney, each tumor, the cysts and stray marks."""

from dataclasses import dataclass

from ..image.boxes import find_bounding_box, translate_box, union_cropped_masks
from ..image.volume import Array, Box, Volume
from ..measurement.instances import KidneyInstances, MaskComponent
from ..measurement.records import Measurements, Side
from ..terminology.labels import CYST, KIDNEY, TUMOR
from ..terminology.segment_codes import infer_label

STRAY_MARK_NAMES = {KIDNEY: "Stray kidney marks", TUMOR: "Stray tumor marks"}


@dataclass(frozen=True, eq=False)
class Structure:
    """One named segment. `mask` is binary, and covers `box` of the canonical label map."""

    name: str
    label: int
    side: Side | None
    box: Box
    mask: Volume


def build_structures(instances: KidneyInstances, measurements: Measurements) -> list[Structure]:
    """Build one structure for each kidney, one for each tumor, and one for all cysts.

    Args:
        instances: The mask's kidney and tumor instances.
        measurements: The source of laterality. A side that is None there appears in no name.

    Returns:
        The kidneys, the tumors and the cysts, in that order.
    """
    labels, structures = instances.labels, []
    kidneys = zip(measurements.kidneys, instances.kidneys, strict=True)
    for number, (kidney, kidney_instance) in enumerate(kidneys, start=1):
        name = f"{kidney.side.title()} kidney" if kidney.side else f"Kidney {number}"
        box, mask = _union_components(kidney_instance.components, labels)
        structures.append(Structure(name, KIDNEY, kidney.side, box, mask))
    tumors = zip(measurements.tumors, instances.tumors, strict=True)
    for number, (tumor, tumor_instance) in enumerate(tumors, start=1):
        box, mask = tumor_instance.component.box, tumor_instance.component.mask
        structures.append(Structure(f"Tumor {number}", TUMOR, tumor.side, box, mask))
    cysts = [
        (translate_box(cyst_box, region.box), region.labels.array[cyst_box] == CYST)
        for region in instances.regions
        if (cyst_box := find_bounding_box(region.labels.array == CYST))
    ]
    if cysts:
        structures.append(Structure("Cysts", CYST, None, *_union_arrays(cysts, labels)))
    return structures


def build_stray_mark_structures(instances: KidneyInstances) -> list[Structure]:
    """Build one structure for each label that has components too small to be measured."""
    return [
        Structure(STRAY_MARK_NAMES[label], label, None, *_union_components(marks, instances.labels))
        for label, marks in instances.stray_marks.items()
    ]


def disambiguate_segment_name(name: str) -> str:
    """Add a suffix to a segment name that would be read back as a kidney, tumor or cyst."""
    return f"{name} (not counted)" if infer_label(name) else name


def _union_components(components: list[MaskComponent], labels: Volume) -> tuple[Box, Volume]:
    return _union_arrays([(item.box, item.mask.array) for item in components], labels)


def _union_arrays(arrays: list[tuple[Box, Array]], labels: Volume) -> tuple[Box, Volume]:
    box, union = union_cropped_masks(arrays)
    return box, labels.crop(box).with_array(union)
