"""Point sets that represent a binary mask, as (N, 3) arrays of RAS millimeters."""

import numpy as np

from .morphology import erode_mask, find_interior_per_axis
from .volume import Array, Volume

# Increments of the R3 low-discrepancy sequence: their multiples modulo 1 fill the unit cube.
LOW_DISCREPANCY_INCREMENTS = 1.2207440846 ** -np.arange(1.0, 4.0)


def get_boundary_points_mm(mask: Volume) -> Array:
    """Return the centers of the foreground voxels that share a face with the background."""
    return sample_voxel_centers_mm(mask.with_array(mask.array & ~erode_mask(mask.array)))


def get_hull_candidates_mm(mask: Volume) -> Array:
    """Return a small superset of the voxel centers that are vertices of the convex hull."""
    interior_0, interior_1, interior_2 = find_interior_per_axis(mask.array)
    candidates = mask.array & ~(interior_0 | interior_1 | interior_2)
    return sample_voxel_centers_mm(mask.with_array(candidates))


def sample_voxel_centers_mm(mask: Volume, max_count: int | None = None) -> Array:
    """Return the centers of all foreground voxels, or a regular subsample of `max_count`."""
    voxels = np.flatnonzero(mask.array)
    if max_count is not None and len(voxels) > max_count:
        voxels = voxels[np.linspace(0, len(voxels) - 1, max_count).astype(int)]
    return mask.index_to_ras(np.column_stack(np.unravel_index(voxels, mask.array.shape)))


def sample_subvoxel_points_mm(mask: Volume, count: int) -> Array:
    """Return `count` quasi-random points that fill the voxels, across the full slice thickness."""
    voxels = np.flatnonzero(mask.array)
    sampled = voxels[np.linspace(0, len(voxels), count, endpoint=False, dtype=int)]
    indices = np.column_stack(np.unravel_index(sampled, mask.array.shape))
    offsets = np.outer(np.arange(count), LOW_DISCREPANCY_INCREMENTS) % 1
    return mask.index_to_ras(indices + offsets - 0.5)


def estimate_extreme_points_mm(mask: Volume) -> Array:
    """Extrapolate the surface beyond the first and last foreground plane of each axis.

    A length between voxel centers can be up to two slices too short. The areas in the last two
    planes give the taper, and thus how far the object extends into its last voxel.

    Args:
        mask: A non-empty binary mask.

    Returns:
        Points on the six extrapolated caps.
    """
    caps = []
    for axis in range(3):
        planes = np.moveaxis(mask.array, axis, 0)
        occupied = np.flatnonzero(planes.any(axis=(1, 2)))
        for last, direction in ((occupied[0], -1), (occupied[-1], 1)):
            pixels = np.argwhere(planes[last])
            previous_area = 0
            if occupied[-1] > occupied[0]:
                previous_area = int(np.count_nonzero(planes[last - direction]))
            cap_height = min(0.5, len(pixels) / max(previous_area - len(pixels), 1))
            # A paraboloid cap: one point above the middle of each row, lower on shorter rows.
            _, starts, widths = np.unique(pixels[:, 0], return_index=True, return_counts=True)
            heights = last + direction * cap_height * (widths / widths.max()) ** 2
            row_centers = pixels[starts + widths // 2].astype(float)
            caps.append(np.insert(row_centers, axis, heights, axis=1))
    return mask.index_to_ras(np.concatenate(caps))
