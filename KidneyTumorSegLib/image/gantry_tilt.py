"""Reversible gantry-tilt correction, which shifts each slice by a whole number of pixels.

The slice axis of every volume here is the last one.
"""

import numpy as np

from .orientation import is_same_grid
from .volume import Array, Box, Volume


def has_gantry_tilt(grid: Volume) -> bool:
    """Return whether any slice is offset in-plane from the first by more than half a pixel."""
    return bool(_compute_slice_shifts(grid).any())


def remove_gantry_tilt(volume: Volume, fill_value: float = 0) -> Volume:
    """Copy the slices of `volume` onto a larger grid without shear.

    Args:
        volume: The tilted volume.
        fill_value: The value of the added voxels.

    Returns:
        A volume on `create_untilted_grid(volume)`. Each slice is within half a pixel of its true
        position.
    """
    grid = create_untilted_grid(volume)
    array = np.full(grid.array.shape, fill_value, volume.array.dtype, order="F")
    for index, box in enumerate(_compute_slice_boxes(volume)):
        array[..., index][box] = volume.array[..., index]
    return grid.with_array(array)


def restore_gantry_tilt(volume: Volume, tilted_grid: Volume) -> Volume | None:
    """Invert `remove_gantry_tilt`.

    Returns:
        The volume on `tilted_grid`; None if `volume` is not on the corresponding untilted grid,
        or if nonzero voxels would be lost.
    """
    if not is_same_grid(volume, create_untilted_grid(tilted_grid)):
        return None
    boxes = _compute_slice_boxes(tilted_grid)
    array = np.stack([volume.array[..., index][box] for index, box in enumerate(boxes)], axis=-1)
    is_lossless = np.count_nonzero(array) == np.count_nonzero(volume.array)
    return tilted_grid.with_array(array) if is_lossless else None


def create_untilted_grid(grid: Volume) -> Volume:
    """Create the smallest grid without shear that contains every slice of `grid`."""
    shifts, affine = _compute_slice_shifts(grid), grid.affine.copy()
    affine[:3, 2] -= affine[:3, :2] @ _compute_shear_pixels(grid)
    affine[:3, 3] += affine[:3, :2] @ shifts.min(axis=0)
    shape = np.add(grid.array.shape, [*np.ptp(shifts, axis=0), 0])
    return Volume(np.broadcast_to(0, shape), affine)


def _compute_slice_boxes(grid: Volume) -> list[Box]:
    """Return the in-plane box of each slice on the untilted grid."""
    shifts, (columns, rows, _) = _compute_slice_shifts(grid), grid.array.shape
    return [np.s_[i : i + columns, j : j + rows] for i, j in shifts - shifts.min(axis=0)]


def _compute_slice_shifts(grid: Volume) -> Array:
    shifts = np.outer(range(grid.array.shape[2]), _compute_shear_pixels(grid))
    return np.rint(shifts.round(6)).astype(int)


def _compute_shear_pixels(grid: Volume) -> Array:
    """Return the in-plane offset between consecutive slices, in pixels."""
    return np.linalg.pinv(grid.affine[:3, :2]) @ grid.affine[:3, 2]
