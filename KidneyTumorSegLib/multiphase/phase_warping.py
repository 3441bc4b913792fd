"""Resampling of another phase's hilar region into the segmented scan's space."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..image.geometry import apply_affine
from ..image.grid_resampling import (
    create_axis_aligned_grid,
    find_box_containing_points,
    get_corners_ras_mm,
    resample_to_grid,
)
from ..image.hounsfield import AIR_HU
from ..image.orientation import to_canonical
from ..image.volume import Array, Volume

# About the sampling of the vessel network.
WARP_SPACING_MM = (2.5, 1.1, 1.1)
# Within this distance medial to its centroid, a kidney's hilum moves rigidly with it.
RIGID_HILUM_MM = 25


def warp_phase(
    scan: Volume, region: Volume, centers_mm: Sequence[Array], transforms: Sequence[Array]
) -> Volume:
    """Resample a phase with each kidney's rigid transform, blended between the kidneys.

    Args:
        scan: The other phase.
        region: The grid to cover, in the segmented scan.
        centers_mm: The centroids of one or two kidneys in the segmented scan.
        transforms: For each of them, the RAS transform from the segmented scan to `scan`.

    Returns:
        An axis-aligned volume, which is air outside `scan`.
    """
    scan, corners_mm = to_canonical(scan), get_corners_ras_mm(region)
    grid = create_axis_aligned_grid(corners_mm, WARP_SPACING_MM, WARP_SPACING_MM)
    moved_corners_mm = np.concatenate([apply_affine(corners_mm, item) for item in transforms])
    scan = scan.crop(find_box_containing_points(scan, moved_corners_mm, 5))
    slice_count = 2 * int(WARP_SPACING_MM[0] / scan.spacing_mm[0] / 2) + 1
    scan = scan.with_array(ndimage.uniform_filter1d(scan.array, slice_count, 0, np.float32))
    if len(transforms) == 1:
        return resample_to_grid(scan, grid, transforms[0])
    order = np.argsort([center_mm[0] for center_mm in centers_mm])
    left_x_mm, right_x_mm = (centers_mm[index][0] for index in order)
    rigid_mm = min(RIGID_HILUM_MM, (right_x_mm - left_x_mm) / 4)
    x_mm = grid.index_to_ras(np.outer(range(grid.array.shape[2]), (0, 0, 1)))[:, 0]
    weights = np.interp(x_mm, (left_x_mm + rigid_mm, right_x_mm - rigid_mm), (0, 1))
    left, right = (np.linalg.inv(scan.affine) @ transforms[i] @ grid.affine for i in order)
    planes, rows, columns = np.ix_(*map(np.arange, grid.array.shape))
    # One matrix per column, of shape (3, 4, column count).
    matrices = left[:3, :, None] + weights * (right - left)[:3, :, None]
    indices = [m[0] * planes + (m[1] * rows + (m[2] * columns + m[3])) for m in matrices]
    hu = ndimage.map_coordinates(scan.array, indices, order=1, cval=AIR_HU)
    return grid.with_array(hu)
