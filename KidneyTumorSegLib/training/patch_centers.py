"""The voxels on which training patches are centered, by kind of tissue."""

import numpy as np
from scipy import ndimage

from ..image.volume import Array
from ..terminology.labels import BACKGROUND, KIDNEY

ARTERY, VEIN, URETER = 1, 2, 3
POINTS_PER_KIND = 400
# Regions that need no precise center are searched on every fourth row and column.
COARSE_STRIDE = 4
NEAR_KIDNEY_MM, ORGAN_DIAMETER_MM = 30, 28
TISSUE_MIN_HU, ORGAN_RANGE_HU = -20, (10, 240)


def find_patch_centers(
    hu: Array, labels: Array, vessel_labels: Array, pixel_mm: float
) -> dict[str, Array]:
    """Return `(slice, row, column)` samples of each kind of tissue that the scan contains.

    The kinds are kidney, vessel, ureter, body, perirenal (other tissue near a kidney) and organ
    (the inside of a large homogeneous organ, such as the liver).
    """
    random = np.random.default_rng(0)
    fine_masks = {
        "kidney": labels == KIDNEY,
        "vessel": vessel_labels != BACKGROUND,
        "ureter": vessel_labels == URETER,
    }
    coarse_hu = hu[:, ::COARSE_STRIDE, ::COARSE_STRIDE]
    is_labeled = labels[:, ::COARSE_STRIDE, ::COARSE_STRIDE] != BACKGROUND
    near_side = 2 * round(NEAR_KIDNEY_MM / pixel_mm / COARSE_STRIDE) + 1
    organ_side = round(ORGAN_DIAMETER_MM / pixel_mm / COARSE_STRIDE) | 1
    is_near_kidney = ndimage.maximum_filter(is_labeled, (9, near_side, near_side))
    is_soft_tissue = (coarse_hu > ORGAN_RANGE_HU[0]) & (coarse_hu < ORGAN_RANGE_HU[1])
    coarse_masks = {
        "body": coarse_hu > TISSUE_MIN_HU,
        "perirenal": is_near_kidney & ~is_labeled & (coarse_hu > TISSUE_MIN_HU),
        "organ": ndimage.minimum_filter(
            is_soft_tissue & ~is_near_kidney, (1, organ_side, organ_side)
        ),
    }
    return {
        kind: (sample_voxels(mask, random) * [1, stride, stride]).astype(np.int16)
        for masks, stride in [(fine_masks, 1), (coarse_masks, COARSE_STRIDE)]
        for kind, mask in masks.items()
        if mask.any()
    }


def sample_voxels(mask: Array, random: np.random.Generator) -> Array:
    """Sample voxel indices of `mask`, oversampling slices of small area, such as the poles."""
    indices = np.argwhere(mask)
    weights = np.count_nonzero(mask, axis=(1, 2))[indices[:, 0]] ** -0.7
    return indices[random.choice(len(indices), POINTS_PER_KIND, p=weights / weights.sum())]
