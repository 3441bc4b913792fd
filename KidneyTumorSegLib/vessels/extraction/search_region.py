"""The bounding box around the renal hila and the great vessels."""

from collections.abc import Sequence

import numpy as np

from ...contrast.phase_classification import AortaCenterline
from ...image.geometry import get_box_corners
from ...image.grid_resampling import find_box_containing_points
from ...image.volume import Box, Volume
from ...measurement.regions import ForegroundRegion

# Relative to the centroids of the kidneys. These contain nearly all of KiTS21's vessel labels.
LATERAL_PADDING_MM, POSTERIOR_PADDING_MM, ANTERIOR_PADDING_MM = 18, 28, 88
# Relative to the spine, so that a solitary kidney's box contains both great vessels.
GREAT_VESSEL_HALF_WIDTH_MM = 55
# Relative to the aorta's center, which is usually the tighter anterior limit.
PREAORTIC_PADDING_MM, MIN_ANTERIOR_PADDING_MM = 40, 55
# Relative to the poles. Farther cranially the vena cava is intrahepatic, and was not labeled.
CAUDAL_PADDING_MM, CRANIAL_PADDING_MM = 27, 30


def find_vessel_search_box(
    grid: Volume, kidneys: Sequence[ForegroundRegion], aorta: AortaCenterline | None
) -> Box:
    """Find the box in which the vessel network runs.

    Args:
        grid: The segmented scan, in canonical axis order.
        kidneys: At least one kidney.
        aorta: The aorta that phase classification tracked in `grid`, if any.

    Returns:
        A box of `grid`.
    """
    centers_mm = np.array([kidney.center_mm for kidney in kidneys])
    z_mm = np.concatenate([kidney.sample_points_mm[:, 2] for kidney in kidneys])
    low_mm = centers_mm.min(axis=0) - (LATERAL_PADDING_MM, POSTERIOR_PADDING_MM, 0)
    high_mm = centers_mm.max(axis=0) + np.array([LATERAL_PADDING_MM, ANTERIOR_PADDING_MM, 0])
    low_mm[2], high_mm[2] = z_mm.min() - CAUDAL_PADDING_MM, z_mm.max() + CRANIAL_PADDING_MM
    if aorta:
        anterior_mm = np.percentile(aorta.centers_mm[:, 1], 90) + PREAORTIC_PADDING_MM
        high_mm[1] = max(anterior_mm, centers_mm[:, 1].max() + MIN_ANTERIOR_PADDING_MM)
        low_mm[0] = min(low_mm[0], aorta.spine_x_mm - GREAT_VESSEL_HALF_WIDTH_MM)
        high_mm[0] = max(high_mm[0], aorta.spine_x_mm + GREAT_VESSEL_HALF_WIDTH_MM)
    return find_box_containing_points(grid, get_box_corners(low_mm, high_mm))
