"""Warnings about conditions that limit the reliability of the size measurements."""

from collections.abc import Iterator

import numpy as np

from ..terminology.labels import KIDNEY, TUMOR
from . import warning_codes
from .diameters import find_interior_point
from .input_checks import collect_input_warnings
from .instances import MIN_INSTANCE_VOLUME_ML, KidneyInstances
from .records import Measurements, QualityWarning, Side

NO_KIDNEY_WARNING = QualityWarning(warning_codes.NO_KIDNEY_FOUND, "No kidney found.")
ONE_KIDNEY_WARNING = QualityWarning(warning_codes.ONE_KIDNEY, "Only one kidney found.")
KIDNEYS_FUSED_WARNING = QualityWarning(
    warning_codes.KIDNEYS_FUSED,
    "The kidneys are fused, as in a horseshoe kidney. They are divided at the midline.",
)
KIDNEYS_BRIDGED_WARNING = QualityWarning(
    warning_codes.KIDNEYS_BRIDGED,
    "A mass touches both kidneys, and no parenchyma joins them. They are divided at the midline.",
)
KIDNEY_IN_PARTS_WARNING = QualityWarning(
    warning_codes.KIDNEY_IN_PARTS,
    "One side has two separate kidneys or parts, as after a transplant. They are measured as one.",
)
TUMOR_LIKE_KIDNEY_WARNING = QualityWarning(
    warning_codes.TUMOR_LIKE_A_KIDNEY,
    "A tumor or cyst has the size and position of the contralateral kidney. Unless it has"
    " replaced that kidney, check that label 2 means tumor, and 3 cyst.",
)
SIDE_UNKNOWN_WARNING = QualityWarning(
    warning_codes.SIDE_UNKNOWN,
    "Laterality is not assessable: neither a contralateral kidney nor the spine establishes it.",
)
SIDE_NEEDS_CT_WARNING = QualityWarning(
    warning_codes.SIDE_UNKNOWN,
    "Laterality is not assessable: without a contralateral kidney, it requires the CT.",
)
# Every message that names a side, so that it can be rebuilt without one.
LATERALIZED_MESSAGE_TEMPLATES = {
    warning_codes.KIDNEY_CUT_OFF: "The {kidney} extends beyond the scan: its volume is incomplete.",
    warning_codes.SINUS_PARTLY_SEEN: (
        "Little sinus fat is visible in the {kidney}, so the sinus is estimated from typical"
        " anatomy: check N and L on the CT."
    ),
}
# Unenhanced parenchyma measures 30 to 50 HU, and enhanced parenchyma well above 100 HU.
MIN_ENHANCED_KIDNEY_HU = 60
MIN_IPSILATERAL_KIDNEY_ML = 20
MAX_LISTED_STRAY_MARKS = 5


def create_kidney_warning(code: str, side: Side | None) -> QualityWarning:
    """Create the warning `code`, a key of `LATERALIZED_MESSAGE_TEMPLATES`, for one kidney."""
    kidney_name = f"{side} kidney" if side else "kidney"
    return QualityWarning(code, LATERALIZED_MESSAGE_TEMPLATES[code].format(kidney=kidney_name))


def is_unenhanced(kidney_hu: float | None) -> bool:
    """Return whether the median parenchymal attenuation is known and indicates unenhanced CT."""
    return kidney_hu is not None and kidney_hu < MIN_ENHANCED_KIDNEY_HU


def collect_size_warnings(
    measurements: Measurements, instances: KidneyInstances, kidney_hu: float | None
) -> Iterator[QualityWarning]:
    """Yield the warnings about kidney count, laterality, truncation, enhancement and the mask.

    Args:
        measurements: Size measurements of `instances`.
        instances: The measured kidneys and tumors.
        kidney_hu: Median parenchymal attenuation, or None without a CT.
    """
    kidneys, tumors = measurements.kidneys, measurements.tumors
    if not kidneys:
        yield NO_KIDNEY_WARNING
    elif instances.midline.kidneys_fused:
        yield KIDNEYS_BRIDGED_WARNING if instances.midline.is_bridged else KIDNEYS_FUSED_WARNING
    elif len(kidneys) == 1:
        yield ONE_KIDNEY_WARNING
        if _has_kidney_sized_lesion(instances, kidneys[0].volume_ml):
            yield TUMOR_LIKE_KIDNEY_WARNING
    sides = [kidney.side for kidney in kidneys] + [
        tumor.side for tumor in instances.tumors if not tumor.crosses_midline
    ]
    for number, instance in enumerate(instances.tumors, start=1):
        if instance.crosses_midline:
            message = f"Tumor {number} crosses the midline, so it has no side."
            yield QualityWarning(warning_codes.TUMOR_CROSSES_MIDLINE, message)
    # An orientation conflict, the only earlier warning, already explains missing sides.
    if None in sides and not measurements.warnings:
        yield SIDE_NEEDS_CT_WARNING if instances.scan is None else SIDE_UNKNOWN_WARNING
    if any(
        len(kidney.components) > 1 and kidney.components[1].volume_ml >= MIN_IPSILATERAL_KIDNEY_ML
        for kidney in instances.kidneys
    ):
        yield KIDNEY_IN_PARTS_WARNING
    for kidney in kidneys:
        if kidney.cut_off:
            yield create_kidney_warning(warning_codes.KIDNEY_CUT_OFF, kidney.side)
    for number, tumor in enumerate(tumors, start=1):
        if tumor.cut_off:
            yield QualityWarning(
                warning_codes.TUMOR_CUT_OFF,
                f"Tumor {number} extends beyond the scan: its size and T category may be higher.",
            )
    if is_unenhanced(kidney_hu):
        yield QualityWarning(
            warning_codes.NOT_ENHANCED,
            f"The kidneys show little enhancement ({kidney_hu:.0f} HU): a tumor may be missed, and"
            " the kidney segmentation is less reliable.",
        )
    yield from collect_mask_warnings(instances)


def collect_mask_warnings(instances: KidneyInstances) -> Iterator[QualityWarning]:
    """Yield the warnings about stray marks and implausible inputs, then the mask reader's."""
    for label, components in instances.stray_marks.items():
        label_name = {KIDNEY: "kidney", TUMOR: "tumor"}[label]
        listed = components[:MAX_LISTED_STRAY_MARKS]
        points = (find_interior_point(component.mask) for component in listed)
        positions = ", ".join("({:.0f}, {:.0f}, {:.0f})".format(*point) for point in points)
        count = "1 stray mark" if len(components) == 1 else f"{len(components)} stray marks"
        suffix = ", and elsewhere" if len(components) > len(listed) else ""
        has_stroke = any(component.volume_ml >= MIN_INSTANCE_VOLUME_ML for component in components)
        size = "as thin as a brush stroke or " if has_stroke else ""
        size += f"under {MIN_INSTANCE_VOLUME_ML} mL"
        summary = f"{count} {size}, at RAS {positions} mm{suffix}"
        advice = "Erase any that were drawn by mistake."
        if any(component.is_truncated for component in components):
            advice = "A mark at the edge of the scan may be part of a larger structure."
        message = f"Not counted as a {label_name}: {summary}. {advice}"
        yield QualityWarning(warning_codes.STRAY_MARKS, message)
    yield from collect_input_warnings(instances)
    yield from (QualityWarning(code, message) for code, message in instances.mask_warnings)


def _has_kidney_sized_lesion(instances: KidneyInstances, kidney_ml: float) -> bool:
    """Whether a region without parenchyma is within a factor of 4 of the kidney's volume."""
    lesions = (region.labels for region in instances.regions if not region.parenchyma_ml)
    volumes_ml = (np.count_nonzero(lesion.array) * lesion.voxel_volume_ml for lesion in lesions)
    return any(kidney_ml / 4 < volume_ml < kidney_ml * 4 for volume_ml in volumes_ml)
