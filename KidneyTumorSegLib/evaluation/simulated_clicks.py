"""Simulates a user who clicks at the deepest point of the largest tumor error."""

import numpy as np
from scipy import ndimage

from ..image.boxes import find_connected_components
from ..image.orientation import to_canonical
from ..image.volume import Volume
from ..measurement.records import Point
from ..terminology.labels import TUMOR


def find_corrective_click(mask: Volume, ground_truth: Volume) -> tuple[Point, bool] | None:
    """Return the click's RAS point and whether it is positive, or None if there is no error."""
    mask = to_canonical(mask)
    predicted, expected = mask.array == TUMOR, to_canonical(ground_truth).array == TUMOR
    errors = [
        (box, voxels, is_positive)
        for is_positive, error in [(True, expected & ~predicted), (False, predicted & ~expected)]
        for box, voxels in find_connected_components(error, ndimage.generate_binary_structure(3, 1))
    ]
    if not errors:
        return None
    box, voxels, is_positive = max(errors, key=lambda error: np.count_nonzero(error[1]))
    depth_mm = ndimage.distance_transform_edt(np.pad(voxels, 1), mask.spacing_mm)
    index = np.subtract(np.unravel_index(depth_mm.argmax(), depth_mm.shape), 1)
    return tuple(mask.crop(box).index_to_ras(index).tolist()), is_positive
