"""Hessian vesselness filtering of the candidate artery voxels between the aorta and a kidney."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...contrast.phase_classification import PhaseFeatures
from ...image.grid_resampling import (
    find_box_containing_points,
    get_corners_ras_mm,
    resample_labels_to_grid,
    resample_mask_to_grid,
    unravel_indices,
)
from ...image.morphology import (
    SQUARED_DISTANCE_CAP,
    compute_squared_distance_map,
    dilate_mask,
    erode_mask,
)
from ...image.volume import Array, Volume
from ...terminology.labels import KIDNEY
from ..centerlines import Centerlines, VoxelGraph
from ..kidney_hull import KidneyHull
from .aorta import SOFT_TISSUE_BASELINE_HU

HESSIAN_STEP = 2
BORDER_VOXELS = 3
OSTIUM_MM = 4
MAX_AXIS_DISTANCE_MM = 1.5
SPINE_HALF_WIDTH_MM = 22
# Enhancement and vesselness thresholds, relative to the aorta's enhancement over soft tissue.
MIN_CANDIDATE_ENHANCEMENT, MIN_DEFINITE_ENHANCEMENT, CALCIUM_ENHANCEMENT = 0.14, 0.3, 1.3
MIN_VESSELNESS, TUBULAR_VESSELNESS = 0.02, 0.045
SMALL_VESSEL_VESSELNESS, INTRARENAL_VESSELNESS = 0.075, 0.11
# Fractions of the difference between aorta and cortex. A vein is about as bright as the cortex.
DEFINITE_OVER_CORTEX, AORTIC_OVER_CORTEX = 0.15, 0.5
# A fraction of the corticomedullary difference. The renal columns also respond to the filter.
RENAL_COLUMN_VESSELNESS = 0.45
NOISE_SIGMA_COUNT = 3.5
MEDIAN_DIFFERENCE_TO_SD = 1.05
TUBULAR_GAP_WEIGHT = 0.5
# Small enough for the CPU cache.
VESSELNESS_BATCH_SIZE = 30_000


@dataclass(frozen=True, eq=False)
class ArteryCandidates:
    """Voxels that may be artery. Each array has one value per voxel of `graph`.

    Attributes:
        graph: Adjacency of the voxels.
        hu: Smoothed attenuation.
        costs: Path cost per millimeter.
        is_definite: Whether the voxel cannot be vein or parenchyma.
        gap_weights: Positive if the voxel only bridges a gap: it is unenhanced (partial volume in
            thick slices) or not tubular (adjacent to a vein).
        depths_mm: Signed distance from the kidney's convex hull, positive inside.
        aorta_distances_mm: Distance from the aorta, exact up to `OSTIUM_MM`.
    """

    graph: VoxelGraph
    hu: Array
    costs: Array
    is_definite: Array
    gap_weights: Array
    depths_mm: Array
    aorta_distances_mm: Array

    @property
    def is_gap(self) -> Array:
        return self.gap_weights > 0

    def extract_centerlines(self, sources: Array, targets: Array) -> Centerlines:
        """Trace centerlines from the voxel IDs in `sources` to the mask `targets`."""
        radii_mm = np.full(len(self.hu), 1.5)
        return self.graph.extract_centerlines(self.costs, sources, targets, radii_mm, 1.6)


def find_artery_candidates(
    hu: Volume, aorta: Volume, spine_x_mm: float, labels: Volume, features: PhaseFeatures
) -> ArteryCandidates | None:
    """Find the voxels that may belong to the arteries of one kidney.

    Args:
        hu: The arterial phase, on an axis-aligned 1 mm grid.
        aorta: Binary mask of the aorta.
        spine_x_mm: RAS x coordinate of the spine.
        labels: Label map of the kidney.
        features: Phase features of the arterial phase.

    Returns:
        The candidates, or None if there are none.
    """
    aortic_enhancement_hu = features.aorta_hu - SOFT_TISSUE_BASELINE_HU
    smoothed_hu = ndimage.gaussian_filter(hu.array, 0.7, truncate=3)
    aorta_distances_mm2, noise_hu = _compute_aorta_distances_and_noise(
        hu.with_array(smoothed_hu), aorta
    )
    # An ostium is not tubular, and is often calcified.
    ostium = (aorta_distances_mm2 <= OSTIUM_MM**2) & (
        smoothed_hu > SOFT_TISSUE_BASELINE_HU + MIN_CANDIDATE_ENHANCEMENT * aortic_enhancement_hu
    )
    has_local_contrast = (
        smoothed_hu - ndimage.uniform_filter(smoothed_hu, 9)
        > TUBULAR_VESSELNESS * aortic_enhancement_hu
    ) & (smoothed_hu > 0)
    label = resample_labels_to_grid(labels, hu).array
    in_cortex = (label == KIDNEY) & (smoothed_hu > (features.cortex_hu + features.medulla_hu) / 2)
    candidates = (
        (ostium | has_local_contrast) & (aorta_distances_mm2 > 0) & ((label == 0) | in_cortex)
    )
    candidates &= ~_compute_spine_mask(hu, aorta, spine_x_mm)
    flat_indices = np.flatnonzero(
        np.pad(candidates[(slice(BORDER_VOXELS, -BORDER_VOXELS),) * 3], BORDER_VOXELS)
    )
    values, in_kidney, at_ostium = (
        smoothed_hu.take(flat_indices),
        in_cortex.take(flat_indices),
        ostium.take(flat_indices),
    )

    batches = np.array_split(flat_indices, 1 + len(flat_indices) // VESSELNESS_BATCH_SIZE)
    vesselness_hu, off_axis_mm = np.concatenate(
        [compute_vesselness(smoothed_hu, batch) for batch in batches], axis=1
    )
    is_definite, is_small_vessel = _classify_candidates(
        smoothed_hu, flat_indices, in_kidney, vesselness_hu, off_axis_mm, features, noise_hu
    )
    enhancement = (values - SOFT_TISSUE_BASELINE_HU) / aortic_enhancement_hu
    is_nontubular = ~(in_kidney | is_definite | is_small_vessel | at_ostium) & (
        enhancement > MIN_CANDIDATE_ENHANCEMENT
    )
    is_nontubular &= vesselness_hu > MIN_VESSELNESS * aortic_enhancement_hu
    near_calcium = dilate_mask(
        smoothed_hu > SOFT_TISSUE_BASELINE_HU + CALCIUM_ENHANCEMENT * aortic_enhancement_hu,
        (2, 2, 2),
    ).take(flat_indices)
    keep = ((is_definite | is_small_vessel | is_nontubular) & ~near_calcium) | at_ostium
    if not keep.any():
        return None
    strengths = (1.3 * vesselness_hu / aortic_enhancement_hu + 0.3 * enhancement.clip(0, 1)) / (
        1 + is_nontubular
    )
    graph = VoxelGraph(unravel_indices(flat_indices[keep], smoothed_hu.shape), hu)
    return ArteryCandidates(
        graph,
        values[keep],
        strengths[keep].clip(0.02) ** -2,
        (is_definite & ~near_calcium)[keep],
        np.maximum(is_nontubular, TUBULAR_GAP_WEIGHT * (enhancement < MIN_CANDIDATE_ENHANCEMENT))[
            keep
        ],
        KidneyHull(labels).compute_depths_mm(graph.points_mm),
        np.sqrt(aorta_distances_mm2.take(flat_indices[keep]), dtype=np.float32),
    )


def _compute_aorta_distances_and_noise(smoothed_hu: Volume, aorta: Volume) -> tuple[Array, float]:
    """Return the capped squared distance map of the aorta, and the noise in its lumen in HU."""
    box = find_box_containing_points(smoothed_hu, get_corners_ras_mm(aorta), OSTIUM_MM)
    aorta_mask = resample_mask_to_grid(aorta, smoothed_hu.crop(box)).array
    distances_mm2 = np.full(smoothed_hu.array.shape, SQUARED_DISTANCE_CAP, np.uint8)
    distances_mm2[box] = compute_squared_distance_map(aorta_mask, [OSTIUM_MM] * 3)
    # Use local differences, because the attenuation drifts along the scan with the bolus.
    hu, interior = smoothed_hu.array[box], erode_mask(erode_mask(erode_mask(aorta_mask)))
    differences_hu = (hu[:, :, 3:] - hu[:, :, :-3])[interior[:, :, 3:] & interior[:, :, :-3]]
    noise_hu = (
        float(np.median(np.abs(differences_hu))) * MEDIAN_DIFFERENCE_TO_SD
        if len(differences_hu)
        else 0.0
    )
    return distances_mm2, noise_hu


def _classify_candidates(
    smoothed_hu: Array,
    flat_indices: Array,
    in_kidney: Array,
    vesselness_hu: Array,
    off_axis_mm: Array,
    features: PhaseFeatures,
    noise_hu: float,
) -> tuple[Array, Array]:
    """Return which voxels are definitely artery, and which lie in any small vessel."""
    aortic_enhancement_hu, over_cortex_hu = (
        features.aorta_hu - SOFT_TISSUE_BASELINE_HU,
        features.aorta_hu - features.cortex_hu,
    )
    values, vesselness = smoothed_hu.take(flat_indices), vesselness_hu / aortic_enhancement_hu
    threshold_hu = features.cortex_hu + max(
        DEFINITE_OVER_CORTEX * over_cortex_hu, NOISE_SIGMA_COUNT * noise_hu
    )
    bright = values > max(
        threshold_hu, SOFT_TISSUE_BASELINE_HU + MIN_DEFINITE_ENHANCEMENT * aortic_enhancement_hu
    )
    is_aortic = values > features.cortex_hu + AORTIC_OVER_CORTEX * over_cortex_hu
    # The side of a wide vein has a tubular curvature, but lies far from its axis.
    on_axis = off_axis_mm < MAX_AXIS_DISTANCE_MM
    is_definite = bright & np.where(
        is_aortic, vesselness > MIN_VESSELNESS, on_axis & (vesselness > TUBULAR_VESSELNESS)
    )
    # Veins have contrast against fat, but only arteries have contrast against parenchyma.
    embedded, offsets = in_kidney.copy(), BORDER_VOXELS * _get_strides(smoothed_hu)
    for offset in (*offsets, *-offsets):
        embedded[embedded] = smoothed_hu.take(flat_indices[embedded] + offset) > 0
    columns_hu = RENAL_COLUMN_VESSELNESS * (features.cortex_hu - features.medulla_hu)
    is_definite |= (
        embedded
        & on_axis
        & (
            vesselness_hu
            > max(INTRARENAL_VESSELNESS * aortic_enhancement_hu + 2 * noise_hu, columns_hu)
        )
    )
    return is_definite, on_axis & (vesselness > SMALL_VESSEL_VESSELNESS) & (
        ~in_kidney | (vesselness_hu > NOISE_SIGMA_COUNT * noise_hu)
    )


def _compute_spine_mask(grid: Volume, aorta: Volume, spine_x_mm: float) -> Array:
    """Mask the region posterior to the aorta that contains lumbar arteries and vertebrae."""
    planes = np.flatnonzero(aorta.array.any(axis=(1, 2)))
    posterior_rows = aorta.array.shape[1] - aorta.array[planes, ::-1].any(axis=2).argmax(axis=1)
    # Both grids are axis-aligned, so the axes are separable.
    caudal_mm, posterior_mm, left_mm = (
        grid.index_to_ras(np.outer(np.arange(length), step))
        for length, step in zip(grid.array.shape, np.eye(3), strict=True)
    )
    limits = np.interp(aorta.ras_to_index(caudal_mm)[:, 0], planes, posterior_rows) + 10
    is_posterior = aorta.ras_to_index(posterior_mm)[:, 1] > limits[:, None]
    return is_posterior[:, :, None] & (np.abs(left_mm[:, 0] - spine_x_mm) < SPINE_HALF_WIDTH_MM)


def _get_strides(array: Array) -> Array:
    """Return the stride of each axis in elements, for C order."""
    return np.array([array.shape[1] * array.shape[2], array.shape[2], 1])


def compute_vesselness(smoothed_hu: Array, flat_indices: Array) -> tuple[Array, Array]:
    """Compute Hessian vesselness at selected voxels, which is faster than a dense filter.

    Args:
        smoothed_hu: A C-ordered 3D array.
        flat_indices: Voxels at least `HESSIAN_STEP` from the border.

    Returns:
        The attenuation drop over `HESSIAN_STEP` voxels along the middle eigenvector, which is 0 in
        a sheet or a wide vein; and the approximate distance to the vessel axis in voxels.
    """
    strides = _get_strides(smoothed_hu)
    # Index shifted views, to avoid adding an offset to the indices for each neighbor.
    start = HESSIAN_STEP * (strides[0] + strides[1])
    flat, flat_indices = smoothed_hu.ravel(), flat_indices - start

    def get_values_at_offset(step: int) -> Array:
        return flat[start + step :].take(flat_indices)

    hessian, double_center = (
        np.empty((3, 3, len(flat_indices)), np.float32),
        2 * get_values_at_offset(0),
    )
    for i, step_i in enumerate(HESSIAN_STEP * strides):
        hessian[i, i] = get_values_at_offset(step_i) + get_values_at_offset(-step_i) - double_center
        for j, step_j in enumerate(HESSIAN_STEP * strides[:i]):
            mixed = get_values_at_offset(step_i + step_j) + get_values_at_offset(-step_i - step_j)
            mixed -= get_values_at_offset(step_i - step_j) + get_values_at_offset(step_j - step_i)
            hessian[i, j] = hessian[j, i] = mixed / 4
    vesselness = (-_compute_lowest_eigenvalues(hessian) / 2).clip(1e-3)
    gradient = (
        np.sqrt(
            sum((get_values_at_offset(step) - get_values_at_offset(-step)) ** 2 for step in strides)
        )
        / 2
    )
    return vesselness[1], gradient * HESSIAN_STEP**2 / vesselness.sum(axis=0)


def _compute_lowest_eigenvalues(matrices: Array) -> Array:
    """Return the two lowest eigenvalues of symmetric 3 x 3 matrices, in closed form for speed."""
    mean = np.trace(matrices) / 3
    (a, b, c), (_, d, e), (_, _, f) = matrices
    a, d, f = a - mean, d - mean, f - mean
    spread = np.sqrt((a * a + d * d + f * f + 2 * (b * b + c * c + e * e)) / 6) + 1e-6
    determinant = a * (d * f - e * e) - b * (b * f - e * c) + c * (b * e - d * c)
    angle = np.arccos((determinant / (2 * spread**3)).clip(-1, 1)) / 3
    return np.stack([mean + 2 * spread * np.cos(angle + 2 * np.pi * k / 3) for k in (1, 2)])
