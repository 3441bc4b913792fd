"""Binary morphology with small structuring elements.

The results equal those of `scipy.ndimage`, but shifting whole arrays takes much less CPU time.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from .volume import Array, Box

SQUARED_DISTANCE_CAP = 128


def compute_squared_distance_map(mask: Array, radii_voxels: Sequence[int]) -> Array:
    """Compute a truncated squared Euclidean distance transform, in voxels.

    Args:
        mask: A boolean 3D array.
        radii_voxels: The search radius along each axis, at most 6.

    Returns:
        The squared distance to the nearest foreground voxel within the search box, as uint8;
        `SQUARED_DISTANCE_CAP` where there is none.
    """
    distances = ~mask * np.uint8(SQUARED_DISTANCE_CAP)
    for axis, radius in enumerate(radii_voxels):
        previous = distances.copy()
        for offset in range(1, radius + 1):
            candidates = previous + np.uint8(offset**2)
            for target, source in _iter_shifted_boxes(axis, offset):
                np.minimum(distances[target], candidates[source], out=distances[target])
    return distances


def dilate_mask(mask: Array, radii_voxels: Sequence[int]) -> Array:
    """Dilate a boolean mask by a box with the given radius along each axis."""
    for axis, radius in enumerate(radii_voxels):
        previous, mask = mask, mask.copy()
        for offset in range(1, radius + 1):
            for target, source in _iter_shifted_boxes(axis, offset):
                mask[target] |= previous[source]
    return mask


def apply_binary_opening(
    mask: Array, radii_voxels: Sequence[int], ball_radius: float = SQUARED_DISTANCE_CAP**0.5 - 1
) -> Array:
    """Apply a morphological opening whose structuring element is a box intersected with a ball.

    Args:
        mask: A boolean 3D array. Voxels beyond its border count as background.
        radii_voxels: The radius of the box along each axis, at most 6.
        ball_radius: The radius of the ball, in voxels.
    """
    max_squared_distance = int(ball_radius**2)
    background = np.pad(~mask, 1, constant_values=True)
    squared_depths = compute_squared_distance_map(background, radii_voxels)[1:-1, 1:-1, 1:-1]
    eroded = squared_depths > max_squared_distance
    return compute_squared_distance_map(eroded, radii_voxels) <= max_squared_distance


def find_interior_per_axis(mask: Array) -> tuple[Array, Array, Array]:
    """Return, for each axis, the voxels whose two neighbors along that axis are foreground."""
    padded = np.pad(mask, 1)
    return (
        padded[:-2, 1:-1, 1:-1] & padded[2:, 1:-1, 1:-1],
        padded[1:-1, :-2, 1:-1] & padded[1:-1, 2:, 1:-1],
        padded[1:-1, 1:-1, :-2] & padded[1:-1, 1:-1, 2:],
    )


def erode_mask(mask: Array) -> Array:
    """Erode a boolean mask by one voxel, with 6-connectivity."""
    first, second, third = find_interior_per_axis(mask)
    return mask & first & second & third


def _iter_shifted_boxes(axis: int, offset: int) -> Iterator[tuple[Box, Box]]:
    """Yield the (target, source) boxes of a shift by `offset` in each direction along `axis`."""
    leading_axes = [slice(None)] * axis
    head, tail = (*leading_axes, slice(-offset)), (*leading_axes, slice(offset, None))
    yield head, tail
    yield tail, head
