"""Separable trilinear interpolation, several times faster than `ndimage.affine_transform`."""

import numpy as np

from .memory_order import sort_axes_by_stride
from .volume import Array

# Samples this close to a plane, in voxels, count as lying on it.
_PLANE_TOLERANCE = 1e-3


def interpolate_separably(array: Array, coordinates: list[Array], fill_value: float) -> Array:
    """Interpolate a 3D array linearly on a rectilinear grid, one axis at a time.

    Args:
        array: The source, in any memory order.
        coordinates: The continuous source indices of the output planes, for each axis.
        fill_value: The value of the samples outside `array`.

    Returns:
        A C-contiguous float32 array.
    """
    clipped = [c.clip(0, length - 1) for c, length in zip(coordinates, array.shape, strict=True)]
    box = tuple(slice(int(indices.min()), int(indices.max()) + 2) for indices in clipped)
    values = array[box]
    # The axis that shrinks the array most goes first.
    for axis in sorted(range(3), key=lambda axis: len(clipped[axis]) / array[box].shape[axis]):
        if len(clipped[axis]) > values.shape[axis]:
            values = np.ascontiguousarray(values)
        lower_indices = (clipped[axis] + _PLANE_TOLERANCE).astype(int)
        weights = (clipped[axis] - lower_indices).astype(np.float32)
        order = sort_axes_by_stride(values)
        interpolated = _interpolate_planes(
            values.transpose(order), order.index(axis), lower_indices - box[axis].start, weights
        )
        values = interpolated.transpose(np.argsort(order))
    values = np.ascontiguousarray(values)
    for axis in range(3):
        is_outside = np.abs(clipped[axis] - coordinates[axis]) > _PLANE_TOLERANCE
        np.moveaxis(values, axis, 0)[is_outside] = fill_value
    return values


def _interpolate_planes(values: Array, axis: int, lower_indices: Array, weights: Array) -> Array:
    """Blend each plane at `lower_indices` with the next plane, which has the given weight."""
    result = _take_planes(values, axis, lower_indices).astype(np.float32, copy=False)
    if np.abs(weights).max() > _PLANE_TOLERANCE:
        upper_indices = np.minimum(lower_indices + 1, values.shape[axis] - 1)
        difference = _take_planes(values, axis, upper_indices).astype(np.float32, copy=False)
        difference -= result
        difference *= weights.reshape([-1] + [1] * (2 - axis))
        result += difference
    return result


def _take_planes(values: Array, axis: int, indices: Array) -> Array:
    # `take` is the fastest, but it first copies the whole of a non-contiguous view.
    if values.flags.c_contiguous:
        return values.take(indices, axis)
    if axis < 2:
        return np.ascontiguousarray(values[:, indices] if axis else values[indices])
    return np.stack([plane.take(indices, 1) for plane in values])
