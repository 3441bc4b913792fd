"""Coronal curved-slab maximum intensity projection (MIP) of the renal arteries."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..image.grid_resampling import (
    create_axis_aligned_grid,
    get_corners_ras_mm,
    get_foreground_points_mm,
    resample_mask_to_grid,
    resample_to_grid,
)
from ..image.volume import Array, Volume
from ..measurement.records import Point

# The distances below are also used as pixel counts.
MIP_PIXEL_MM = 1.0
SLAB_PADDING_MM = 12
SPINE_EXCLUSION_HALF_WIDTH_MM = 45
MIP_BACKGROUND_HU = -100


@dataclass(frozen=True, eq=False)
class ArteryMip:
    """A coronal MIP in radiological orientation.

    Attributes:
        hu: The projection. Row 0 is cranial, and column 0 is the patient's right.
        pixel_mm: Pixel spacing.
        window_hu: Lower and upper limit of the display window.
        origins_px: (column, row) of each artery's origin on the aorta.
    """

    hu: Array
    pixel_mm: float
    window_hu: tuple[float, float]
    origins_px: tuple[tuple[float, float], ...]


def compute_artery_mip(
    get_registered_scan: Callable[[Point], Volume | None],
    kidneys: list[Volume],
    aorta: Volume,
    arteries: Volume,
    origins_mm: list[Point],
) -> ArteryMip:
    """Project the CT within a slab that follows the arteries, with bone removed.

    The projection shows the CT itself, so an artery that was not segmented remains visible.

    Args:
        get_registered_scan: Returns the arterial phase, registered on the kidney nearest to a RAS
            point, or None if that registration failed.
        kidneys: Cropped kidney masks, which set the field of view together with `aorta`.
        aorta: Binary mask of the aorta.
        arteries: Binary mask of the renal arteries.
        origins_mm: RAS position of each artery's origin.

    Returns:
        The projection.
    """
    corners_mm = np.concatenate([get_corners_ras_mm(mask) for mask in (*kidneys, aorta)])
    grid = create_axis_aligned_grid(corners_mm, MIP_PIXEL_MM, 3)
    plane_count, row_count, column_count = grid.array.shape
    artery_indices = grid.ras_to_index(get_foreground_points_mm(arteries))
    aorta_indices = grid.ras_to_index(get_foreground_points_mm(aorta))
    aorta_column = round(aorta_indices[:, 2].mean())
    # Each kidney has its own registration, so each side is resampled separately.
    hu: Array = np.full(grid.array.shape, MIP_BACKGROUND_HU, np.float32)
    for side_columns in (slice(0, aorta_column), slice(aorta_column, column_count)):
        side = grid.crop((slice(0, plane_count), slice(0, row_count), side_columns))
        if not side.array.size:
            continue
        if scan := get_registered_scan(tuple(get_corners_ras_mm(side).mean(axis=0))):
            hu[:, :, side_columns] = resample_to_grid(scan, side).array
    aorta_mask = resample_mask_to_grid(aorta, grid).array
    aorta_hu = float(np.median(hu[aorta_mask]))

    rows, columns = np.arange(row_count)[:, None], np.arange(column_count)
    first_rows, last_rows = _compute_local_min_and_max(
        artery_indices[:, 2], artery_indices[:, 1], column_count
    )
    slab = (rows > first_rows - SLAB_PADDING_MM) & (rows < last_rows + SLAB_PADDING_MM)
    _, last_aorta_rows = _compute_local_min_and_max(
        aorta_indices[:, 0], aorta_indices[:, 1], plane_count
    )
    is_paraaortic = np.abs(columns - aorta_column) < SPINE_EXCLUSION_HALF_WIDTH_MM
    spine = (rows > last_aorta_rows[:, None, None] - 6) & is_paraaortic
    bone = spine | ndimage.maximum_filter(hu > 1.3 * aorta_hu, 5)
    vessels = ndimage.maximum_filter(resample_mask_to_grid(arteries, grid).array, 3) | aorta_mask
    projection_hu = np.where((slab & ~bone) | vessels, hu, MIP_BACKGROUND_HU).max(axis=1)
    origins_px = tuple(
        (float(column), float(plane)) for plane, _, column in map(grid.ras_to_index, origins_mm)
    )
    return ArteryMip(projection_hu, MIP_PIXEL_MM, (20.0, 1.05 * aorta_hu), origins_px)


def _compute_local_min_and_max(positions: Array, values: Array, length: int) -> tuple[Array, Array]:
    """Return the local minimum and maximum of `values` at each position in `range(length)`."""
    positions = np.rint(positions).astype(int)
    occupied = np.unique(positions)
    minima, maxima = (
        np.interp(np.arange(length), occupied, reduce(values, positions, occupied))
        for reduce in (ndimage.minimum, ndimage.maximum)
    )
    return ndimage.minimum_filter1d(minima, 9), ndimage.maximum_filter1d(maxima, 9)
