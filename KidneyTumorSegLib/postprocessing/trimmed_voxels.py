"""Decides which voxels that an edit removed from a lesion are renal parenchyma."""

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, QhullError

from ..image.boxes import find_connected_components, pad_box
from ..image.hounsfield import MAX_FAT_HU
from ..image.point_sampling import get_hull_candidates_mm
from ..image.volume import Array, Volume
from ..terminology.labels import BACKGROUND, CYST, KIDNEY, TUMOR


def find_trimmed_parenchyma(before: Volume, after: Array, ct_hu: Array | None) -> Array:
    """Find the voxels inside a kidney that changed from tumor or cyst to background.

    A voxel is inside if it lies in the convex hull of the parenchyma that borders its lesion. That
    is all of an endophytic lesion, and none of the part that protrudes from the renal contour.

    Args:
        before: The label map before the edit.
        after: The labels after the edit, on the same grid.
        ct_hu: The CT on the same grid, if available. Voxels with fat attenuation are excluded.

    Returns:
        A binary mask of the voxels that should be labeled as kidney.
    """
    lesions = (before.array == TUMOR) | (before.array == CYST)
    trimmed = lesions & (after == BACKGROUND)
    result = np.zeros(after.shape, bool)
    if not trimmed.any():
        return result
    for lesion_box, component in find_connected_components(lesions):
        lesion = np.zeros(after.shape, bool)
        lesion[lesion_box] = component
        box = pad_box(lesion_box, before.spacing_mm, before)
        region, candidates = before.crop(box), lesion[box] & trimmed[box]
        bed = ndimage.maximum_filter(lesion[box], 3) & (after[box] == KIDNEY)
        if not (candidates.any() and bed.any()):
            continue
        try:
            hull = ConvexHull(get_hull_candidates_mm(region.with_array(bed)))
        except QhullError:
            # A flat contact surface encloses no voxel.
            continue
        if ct_hu is not None:
            candidates &= ndimage.median_filter(ct_hu[box], 3) > MAX_FAT_HU
        points_mm = region.index_to_ras(np.argwhere(candidates))
        is_inside = np.ones(len(points_mm), bool)
        for *normal, offset_mm in hull.equations:
            is_inside &= points_mm @ normal + offset_mm <= 1e-6
        result[box][candidates] = is_inside
    return result
