"""Interpretation of label maps, whose files do not define the meaning of their values."""

import numpy as np
from scipy import ndimage

from ..image.boxes import find_bounding_box, find_connected_components
from ..image.volume import Volume
from ..terminology.labels import KIDNEY
from ..utils.errors import InputError
from .segments import LABELS_OPTION_HINT, CroppedSegment, LabelMapping, MaskFile, merge_segments
from .validation import to_integer_labels, validate_mask

MIN_KIDNEY_SIZED_COMPONENT_ML = 40


def interpret_label_map(mask: Volume, source: object, label_mapping: LabelMapping) -> MaskFile:
    """Convert the values of a label map to kidney, tumor and cyst labels.

    Args:
        mask: The label map.
        source: Its path or name, for error messages.
        label_mapping: The user's label for each value. If empty, values must be KiTS labels.

    Raises:
        InputError: The values are not KiTS labels, or `label_mapping` does not fit them.
    """
    if not label_mapping:
        labels = validate_mask(mask, source)
        if _has_nonstandard_kidney_labels(labels):
            cause = "its kidneys do not seem to be label 1, with 2 for tumor and 3 for cyst"
            raise InputError(source, f"{cause}; {LABELS_OPTION_HINT}")
        return MaskFile(labels)
    for key in label_mapping:
        if not key.isdecimal():
            raise InputError(
                source, f"a label map has no segment names: expected a number, got {key}"
            )
    values = to_integer_labels(mask, source)
    segments = [
        CroppedSegment(f"label {value}", None, box, values[box] == value, value)
        for value, box in enumerate(ndimage.find_objects(values), start=1)
        if box
    ]
    return merge_segments(segments, mask, source, label_mapping)


def _has_nonstandard_kidney_labels(mask: Volume) -> bool:
    """Detect two kidney-sized components, one without label 1 and neither mostly label 1."""
    labels = mask.array[find_bounding_box(mask.array) or ()]
    if 2 * np.count_nonzero(labels == KIDNEY) >= np.count_nonzero(labels):
        return False
    fractions = [
        np.mean(labels[box][component] == KIDNEY)
        for box, component in find_connected_components(labels != 0)
        if np.count_nonzero(component) * mask.voxel_volume_ml >= MIN_KIDNEY_SIZED_COMPONENT_ML
    ]
    return bool(len(fractions) >= 2 and min(fractions) == 0 and max(fractions) < 0.5)
