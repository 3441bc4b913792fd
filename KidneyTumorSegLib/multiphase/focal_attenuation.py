"""Attenuation of a mass's wall, septa, nodules and foci of fat. Requires only numpy and scipy.

Partial volume, mask error and misregistration mix the adjacent tissue into the rim. A focus near
the rim therefore counts only if that tissue cannot explain it, and a wall only if it surrounds
most of the mass, which a translation cannot imitate.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from ..image.grid_resampling import (
    create_axis_aligned_grid,
    get_corners_ras_mm,
    resample_to_grid,
)
from ..image.volume import Array, Volume

MIN_FOCAL_SPACING_MM, MAX_FOCAL_SAMPLES_PER_AXIS = 1.0, 72
FOCAL_GRID_PADDING_MM = 4
FOCAL_SMOOTHING_SIGMA_MM = 1.0
WALL_DEPTH_RANGE_MM, MIN_WALLED_INRADIUS_MM = (2.0, 3.5), 7
# Minimum depth of a focus, and the depth from which the adjacent tissue no longer matters.
MIN_FOCUS_DEPTH_MM, INDEPENDENT_FOCUS_DEPTH_MM = 2.0, 3.75
# Added to the second in any phase but the segmented one.
MISREGISTRATION_MM = 1.5
ADJACENT_TISSUE_DISTANCE_MM = 2
# A focus differs from the interior by this many standard deviations of the noise.
MIN_FOCUS_NOISE_RATIO = 5
NOISE_LAG_VOXELS = 3
MAD_TO_STANDARD_DEVIATION = 1.4826


@dataclass(frozen=True, eq=False)
class FocalSampler:
    """The voxels of one mass on an isotropic grid. Each array has one entry per voxel.

    Attributes:
        mask: The mass on that grid.
        depths_mm: Distance to its surface.
        adjacent_indices: Index arrays of the tissue just outside the nearest surface.
    """

    mask: Volume
    depths_mm: Array
    adjacent_indices: tuple[Array, ...]

    @classmethod
    def from_mask(cls, mask: Volume) -> Self:
        """Create the sampler of a binary mask on any grid."""
        corners_mm = get_corners_ras_mm(mask, 0.5)
        extent_mm = np.ptp(corners_mm, axis=0).max()
        spacing_mm = max(MIN_FOCAL_SPACING_MM, extent_mm / MAX_FOCAL_SAMPLES_PER_AXIS)
        grid = create_axis_aligned_grid(corners_mm, spacing_mm, FOCAL_GRID_PADDING_MM + spacing_mm)
        # Interpolation removes the steps between thick slices.
        padding = np.eye(4)
        padding[:3, 3] = -1
        padded = Volume(np.pad(mask.array, 1).astype(np.float32), mask.affine @ padding)
        is_inside = resample_to_grid(padded, grid, fill_value=0).array >= 0.5
        voxels = np.array(np.nonzero(is_inside))
        nearest = ndimage.distance_transform_edt(
            is_inside, return_distances=False, return_indices=True
        )[:, is_inside]
        distances = np.linalg.norm(nearest - voxels, axis=0)
        directions = (nearest - voxels) / distances
        adjacent = np.rint(nearest + directions * ADJACENT_TISSUE_DISTANCE_MM / spacing_mm)
        adjacent = adjacent.clip(0, np.array(is_inside.shape)[:, None] - 1).astype(int)
        depths_mm = (distances - 0.25) * spacing_mm
        return cls(grid.with_array(is_inside), depths_mm, tuple(adjacent))

    def sample_smoothed_attenuation(self, scan: Volume) -> Array:
        """Return the smoothed attenuation on the grid, with NaN outside `scan`."""
        hu = resample_to_grid(scan, self.mask, fill_value=np.nan).array
        sigma = FOCAL_SMOOTHING_SIGMA_MM / self.mask.spacing_mm[0]
        return ndimage.gaussian_filter(hu, sigma, truncate=2)

    def measure_wall_hu(self, hu: Array, baseline_hu: Array | float) -> float:
        """Return the median of `hu - baseline_hu` in the wall; 0 for a mass too small for one."""
        min_mm, max_mm = WALL_DEPTH_RANGE_MM
        values_hu = (hu - baseline_hu)[self.mask.array]
        is_wall = (self.depths_mm >= min_mm) & (self.depths_mm <= max_mm) & np.isfinite(values_hu)
        if not is_wall.any() or self.depths_mm.max() < MIN_WALLED_INRADIUS_MM:
            return 0.0
        return float(np.median(values_hu[is_wall]))

    def measure_focus_hu(
        self, hu: Array, baseline_hu: Array | float, slice_mm: float, is_segmented_phase: bool
    ) -> float | None:
        """Find the focus with the greatest `hu - baseline_hu`. Negate both to find the lowest.

        Args:
            hu: A result of `sample_smoothed_attenuation`.
            baseline_hu: Another, or a constant.
            slice_mm: Slice spacing of the first scan.
            is_segmented_phase: Whether the mask was drawn on it.

        Returns:
            The focus's difference; None if no focus stands out from the noise.
        """
        differences_hu, is_inside = hu - baseline_hu, self.mask.array
        values_hu = differences_hu[is_inside]
        # Interpolation spreads a thick slice's partial volume to the center of the next slice.
        partial_volume_mm = max(slice_mm / 2, slice_mm - 1)
        depth_map_mm = np.zeros(is_inside.shape, np.float32)
        depth_map_mm[is_inside] = self.depths_mm
        window_length = 2 * round(partial_volume_mm / self.mask.spacing_mm[0]) + 1
        depths_mm = ndimage.minimum_filter1d(depth_map_mm, window_length, axis=0)[is_inside]
        independent_mm = INDEPENDENT_FOCUS_DEPTH_MM + (not is_segmented_phase) * MISREGISTRATION_MM
        exceeds_adjacent = hu[is_inside] > hu[self.adjacent_indices]
        min_depths_mm = np.where(exceeds_adjacent, MIN_FOCUS_DEPTH_MM, independent_mm)
        is_valid = (depths_mm >= min_depths_mm) & np.isfinite(values_hu)
        if not is_valid.any():
            return None
        valid_hu = np.full(is_inside.shape, np.nan, np.float32)
        valid_hu[is_inside] = np.where(is_valid, values_hu, np.nan)
        steps_hu = np.abs(valid_hu[..., NOISE_LAG_VOXELS:] - valid_hu[..., :-NOISE_LAG_VOXELS])
        if not len(steps_hu := steps_hu[np.isfinite(steps_hu)]):
            return None
        noise_hu = MAD_TO_STANDARD_DEVIATION * np.median(steps_hu) / np.sqrt(2)
        background_hu, peak_hu = np.quantile(values_hu[is_valid], [0.4, 1])
        return (
            float(peak_hu) if peak_hu - background_hu > MIN_FOCUS_NOISE_RATIO * noise_hu else None
        )
