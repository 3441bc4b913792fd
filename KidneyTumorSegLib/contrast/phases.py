"""Names of the contrast phases, and detection of contrast without locating the kidneys."""

from collections.abc import Iterable
from typing import Literal, get_args

import numpy as np
from scipy import ndimage

from ..image.volume import Array

type PhaseName = Literal["unenhanced", "arterial", "nephrographic", "excretory"]
# In order of acquisition.
PHASE_NAMES: tuple[PhaseName, ...] = get_args(PhaseName.__value__)
ENHANCED_TISSUE_RANGE_HU = (85, 260)
SUBSAMPLED_PIXEL_MM = 1.5


def compute_enhanced_area_mm2(slices_hu: Iterable[Array], pixel_mm: float) -> float:
    """Compute the mean area of enhanced solid tissue per slice.

    DICOM headers are unreliable for this: they often list a contrast agent for every series, or
    for none. An erosion excludes the thin partial-volume rim of bone.

    Args:
        slices_hu: 2D slices.
        pixel_mm: Their pixel spacing.

    Returns:
        The mean area, or 0 if `slices_hu` is empty.
    """
    stride = max(1, round(SUBSAMPLED_PIXEL_MM / pixel_mm))
    low_hu, high_hu = ENHANCED_TISSUE_RANGE_HU
    areas_mm2 = []
    for slice_hu in slices_hu:
        smoothed_hu = ndimage.uniform_filter(slice_hu[::stride, ::stride].astype(np.float32), 3)
        mask = ndimage.binary_erosion(
            (smoothed_hu > low_hu) & (smoothed_hu < high_hu), iterations=2
        )
        areas_mm2.append(mask.sum() * (stride * pixel_mm) ** 2)
    return float(np.mean(areas_mm2 or 0))
