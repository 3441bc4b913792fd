"""Operations without interpolation on volumes that are crops or reorientations of one grid."""

import numpy as np

from .boxes import find_bounding_box, translate_box
from .geometry import get_box_corners
from .orientation import Reorientation, to_canonical
from .volume import Array, Box, Volume

# Header values are rounded, and the resulting position error grows across the grid.
ALIGNMENT_TOLERANCE_VOXELS = 0.1


def locate_on_grid(volume: Volume, grid: Volume) -> Box | None:
    """Find the box that `volume` occupies on a grid with the same axis order.

    Returns:
        The box, which may extend beyond `grid`; None if the voxel centers do not coincide.
    """
    corners = get_box_corners(0, volume.array.shape)
    offsets = grid.ras_to_index(volume.index_to_ras(corners)) - corners
    starts = np.rint(offsets[0]).astype(int)
    if np.abs(offsets - starts).max() > ALIGNMENT_TOLERANCE_VOXELS:
        return None
    return tuple(map(slice, starts.tolist(), (starts + volume.array.shape).tolist()))


def paste_onto_grid(volume: Volume, grid: Volume) -> Volume | None:
    """Reorient, crop and zero-pad `volume` to the shape and affine of `grid`.

    Returns:
        The volume on `grid`; None if the voxel centers do not coincide, or if a nonzero voxel
        lies outside `grid`.
    """
    reorientation = Reorientation.from_volume(grid)
    source, target = to_canonical(volume), reorientation.apply(grid)
    box = locate_on_grid(source, target)
    if box is None:
        return None
    if source.array.shape == target.array.shape and not any(extent.start for extent in box):
        return grid.with_array(reorientation.apply_inverse(source.array))
    array = np.zeros(target.array.shape, source.array.dtype)
    if source_box := find_bounding_box(source.array):
        foreground, target_box = source.array[source_box], translate_box(source_box, box)
        if min(e.start for e in target_box) < 0 or array[target_box].shape != foreground.shape:
            return None
        array[target_box] = foreground
    return grid.with_array(reorientation.apply_inverse(array))


def are_masks_equal(first: Volume, second: Volume) -> bool:
    """Return whether two masks are equal in patient space, ignoring cropping and axis order."""
    pasted = paste_onto_grid(first, second)
    return pasted is not None and np.array_equal(pasted.array, second.array)


def sample_nearest_voxel(volume: Volume, points_ras_mm: Array) -> Array:
    """Sample `volume` at points of shape (..., 3) by nearest neighbor, with 0 outside it."""
    rounded = np.rint(volume.ras_to_index(points_ras_mm))
    indices = np.moveaxis(rounded, -1, 0).astype(int, order="C")
    in_bounds = np.ones(indices.shape[1:], bool)
    for axis_indices, length in zip(indices, volume.array.shape, strict=True):
        in_bounds &= (axis_indices >= 0) & (axis_indices < length)
    values = np.zeros(in_bounds.shape, volume.array.dtype)
    values[in_bounds] = volume.array[tuple(axis_indices[in_bounds] for axis_indices in indices)]
    return values
