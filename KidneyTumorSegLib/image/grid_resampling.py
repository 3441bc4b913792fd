"""Resampling of images and masks onto a reference grid.

A grid is a `Volume` of which only the shape and the affine are used.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from .boxes import find_bounding_box, union_cropped_masks
from .geometry import apply_affine, get_box_corners
from .grid_alignment import locate_on_grid
from .hounsfield import AIR_HU
from .linear_interpolation import interpolate_separably
from .morphology import dilate_mask
from .orientation import CANONICAL_DIRECTIONS, Reorientation, to_canonical
from .volume import Array, Box, Volume

IDENTITY_TRANSFORM = np.eye(4)


def create_axis_aligned_grid(
    points_ras_mm: Array, spacing_mm: ArrayLike, margin_mm: ArrayLike = 0
) -> Volume:
    """Create a grid in canonical orientation around a set of points.

    Args:
        points_ras_mm: The points, of shape (N, 3).
        spacing_mm: The voxel spacing, for all axes or per canonical axis.
        margin_mm: The padding around the points, likewise.

    Returns:
        A grid whose array is a read-only broadcast of 0.
    """
    projected_mm = points_ras_mm @ CANONICAL_DIRECTIONS.T
    low_mm, high_mm = projected_mm.min(axis=0) - margin_mm, projected_mm.max(axis=0) + margin_mm
    spacings_mm = np.broadcast_to(spacing_mm, 3)
    affine = np.eye(4)
    affine[:3, :3] = CANONICAL_DIRECTIONS.T * spacings_mm
    affine[:3, 3] = low_mm @ CANONICAL_DIRECTIONS
    shape = np.floor((high_mm - low_mm) / spacings_mm + 1e-3).astype(int) + 1
    return Volume(np.broadcast_to(0, tuple(shape)), affine)


def get_corners_ras_mm(volume: Volume, padding_voxels: float = 0) -> Array:
    """Return the eight corners of the grid of `volume`, as an array of shape (8, 3).

    Args:
        volume: The volume or grid.
        padding_voxels: 0 gives the centers of the corner voxels, and 0.5 their outer vertices.
    """
    last_index = np.subtract(volume.array.shape, 1)
    return volume.index_to_ras(get_box_corners(-padding_voxels, last_index + padding_voxels))


def resample_to_grid(
    volume: Volume, grid: Volume, transform: Array = IDENTITY_TRANSFORM, fill_value: float = AIR_HU
) -> Volume:
    """Resample an image onto a grid by trilinear interpolation.

    Args:
        volume: The moving image.
        grid: The reference grid.
        transform: The affine from RAS points of `grid` to RAS points of `volume`.
        fill_value: The value of the samples outside `volume`.

    Returns:
        A float32 volume on `grid`.
    """
    # Without rounding, a border plane that both grids share could fall just outside `volume`.
    index_affine = _compute_index_affine(volume, grid, transform).round(6)
    shape = grid.array.shape
    if coordinates := _get_separable_coordinates(index_affine, shape):
        return grid.with_array(interpolate_separably(volume.array, coordinates, fill_value))
    return grid.with_array(
        ndimage.affine_transform(
            volume.array, index_affine, 0, shape, np.float32, order=1, cval=fill_value
        )
    )


def resample_above_threshold(
    volume: Volume, grid: Volume, transform: Array, threshold: float
) -> Volume:
    """Resample like `resample_to_grid`, but faster, by skipping regions below a threshold.

    Returns:
        A volume that equals the result of `resample_to_grid` where that exceeds `threshold`, and
        is at most `threshold` elsewhere.
    """
    index_affine, shape = _compute_index_affine(volume, grid, transform).round(6), grid.array.shape
    if _get_separable_coordinates(index_affine, shape):
        return resample_to_grid(volume, grid, transform)
    corners_mm = apply_affine(get_corners_ras_mm(grid), transform)
    crop = volume.crop(find_box_containing_points(volume, corners_mm))
    bright_points_mm = get_foreground_points_mm(crop.with_array(crop.array > threshold))
    bright_indices = grid.ras_to_index(apply_affine(bright_points_mm, np.linalg.inv(transform)))
    seeds = np.zeros(shape, bool)
    seeds[*np.rint(bright_indices).astype(int).clip(0, np.array(shape) - 1).T] = True
    # A source voxel contributes to every sample that is less than one source voxel away.
    radii_voxels = np.abs(np.linalg.inv(index_affine[:3, :3])).sum(axis=1) + 0.51
    flat_indices = np.flatnonzero(dilate_mask(seeds, radii_voxels.astype(int).tolist()))
    coordinates = apply_affine(unravel_indices(flat_indices, shape), index_affine)
    values = np.full(shape, AIR_HU, np.float32)
    values.put(
        flat_indices,
        ndimage.map_coordinates(volume.array, coordinates.T, np.float32, order=1, cval=AIR_HU),
    )
    return grid.with_array(values)


def _compute_index_affine(volume: Volume, grid: Volume, transform: Array) -> Array:
    """Return the affine from the indices of `grid` to the indices of `volume`."""
    return np.linalg.inv(volume.affine) @ transform @ grid.affine


def _get_separable_coordinates(index_affine: Array, shape: tuple[int, ...]) -> list[Array] | None:
    """Return the source indices of the output planes per axis; None unless axes are parallel."""
    steps, starts = np.diag(index_affine)[:3], index_affine[:3, 3]
    if not np.array_equal(index_affine[:3, :3], np.diag(steps)):
        return None
    axes = zip(starts, steps, shape, strict=True)
    return [start + step * np.arange(length) for start, step, length in axes]


def downsample_to_grid(scan: Volume, grid: Volume) -> Volume:
    """Resample `scan` onto a coarser grid after a box filter, with NaN outside `scan`."""
    box = find_box_containing_points(scan, get_corners_ras_mm(grid), grid.spacing_mm.max())
    crop = scan.crop(box)
    if not crop.array.size:
        return grid.with_array(np.full(grid.array.shape, np.nan, np.float32))
    # A kernel of even size would shift the image by half a voxel.
    kernel_size = 2 * np.floor(grid.spacing_mm.min() / crop.spacing_mm / 2).astype(int) + 1
    smoothed = np.empty_like(crop.array, np.float32)
    ndimage.uniform_filter(crop.array, kernel_size, smoothed)
    return resample_to_grid(crop.with_array(smoothed), grid, fill_value=np.nan)


def find_box_containing_points(
    volume: Volume, points_ras_mm: Array, margin_mm: ArrayLike = 0
) -> Box:
    """Return the padded bounding box of the points, clipped to `volume`. It may be empty."""
    indices, margins = volume.ras_to_index(points_ras_mm), margin_mm / volume.spacing_mm
    starts = np.floor(indices.min(0) - margins + 1e-3).clip(0, volume.array.shape)
    stops = np.ceil(indices.max(0) + margins + 0.999).clip(0, volume.array.shape)
    return tuple(map(slice, starts.astype(int).tolist(), stops.astype(int).tolist()))


def resample_mask_to_grid(
    mask: Volume, grid: Volume, transform: Array = IDENTITY_TRANSFORM
) -> Volume:
    """Binarize `mask` and resample it with `resample_labels_to_grid`."""
    return resample_labels_to_grid(mask.with_array(mask.array != 0), grid, transform)


def resample_labels_to_grid(
    labels: Volume, grid: Volume, transform: Array = IDENTITY_TRANSFORM
) -> Volume:
    """Resample a label map onto a grid by nearest neighbor.

    Args:
        labels: The label map.
        grid: The reference grid.
        transform: The affine from RAS points of `grid` to RAS points of `labels`.

    Returns:
        A label map on `grid`, with 0 outside `labels`.
    """
    index_affine, shape = _compute_index_affine(labels, grid, transform), grid.array.shape
    # Between oblique grids with parallel axes, the off-diagonal terms are only rounding errors.
    index_affine[np.abs(index_affine) < 1e-9] = 0
    if coordinates := _get_separable_coordinates(index_affine, shape):
        values = np.pad(labels.array, 1)
        # `take` is slowest along the last axis, so that axis goes while the array is smallest.
        is_upsampling = shape[0] * shape[1] > values.shape[0] * values.shape[1]
        for axis in (2, 1, 0) if is_upsampling else (0, 1, 2):
            nearest_indices = np.floor(coordinates[axis] + 0.5).astype(int) + 1
            values = values.take(nearest_indices, axis, mode="clip")
    else:
        values = ndimage.affine_transform(
            labels.array, index_affine, 0, shape, order=0, mode="grid-constant"
        )
    return grid.with_array(values)


def resample_labels_to_box(labels: Volume, grid: Volume) -> tuple[Box, Array]:
    """Resample a label map by nearest neighbor onto only the part of `grid` that it covers.

    Returns:
        The box of `grid`, and the labels inside that box.
    """
    corners = grid.ras_to_index(get_corners_ras_mm(labels, 0.5))
    bounds = np.rint([corners.min(0), corners.max(0)]).astype(int)
    low, high = bounds.clip(0, np.array(grid.array.shape) - 1)
    box = tuple(map(slice, low.tolist(), (high + 1).tolist()))
    reorientation = Reorientation.from_volume(grid)
    resampled = resample_labels_to_grid(to_canonical(labels), reorientation.apply(grid.crop(box)))
    return box, reorientation.apply_inverse(resampled.array)


def crop_to_foreground(mask: Volume) -> Volume | None:
    """Return a boolean copy of `mask` cropped to its bounding box, or None if it is empty."""
    box = find_bounding_box(mask.array)
    return mask.crop(box).with_array(mask.array[box] != 0) if box else None


def get_foreground_points_mm(mask: Volume) -> Array:
    """Return the RAS centers of the nonzero voxels of `mask`, as an array of shape (N, 3)."""
    return mask.index_to_ras(unravel_indices(np.flatnonzero(mask.array), mask.array.shape))


def unravel_indices(flat_indices: Array, shape: tuple[int, ...]) -> Array:
    """Convert flat C-order indices to an (N, 3) array, faster than `np.unravel_index`."""
    indices = np.empty((3, len(flat_indices)), int)
    rows = flat_indices // shape[2]
    indices[0] = rows // shape[1]
    indices[1], indices[2] = rows - indices[0] * shape[1], flat_indices - rows * shape[2]
    return indices.T


def union_masks(masks: Sequence[Volume], grid: Volume) -> Volume | None:
    """Resample binary masks onto `grid` and return their cropped union.

    Args:
        masks: Binary volumes, on any grids.
        grid: The reference grid, in canonical axis order.

    Returns:
        The union, or None if no foreground voxel lies inside `grid`.
    """
    regions = []
    for mask in filter(None, map(crop_to_foreground, map(to_canonical, masks))):
        box = locate_on_grid(mask, grid)
        if box and min(e.start for e in box) >= 0 and grid.array[box].shape == mask.array.shape:
            regions.append((box, mask.array))
            continue
        box = find_box_containing_points(grid, get_corners_ras_mm(mask), mask.spacing_mm.max())
        if grid.array[box].size:
            regions.append((box, resample_mask_to_grid(mask, grid.crop(box)).array))
    if not regions:
        return None
    box, union = union_cropped_masks(regions)
    return crop_to_foreground(grid.crop(box).with_array(union))
