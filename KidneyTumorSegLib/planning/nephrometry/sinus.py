"""Model the renal sinus as a convex polytope around its fat, vessels and collecting system.

A mask or CT shows only the fat, in pockets that vary with slice thickness. Each face of the
polytope is therefore placed by the volume of fat beyond it, not by the outermost voxel. Where
little fat is visible, the faces move toward a shape prior.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage

from ...image.convex_polytope import ConvexPolytope
from ...image.volume import Array
from ...measurement.records import Side
from .surface_model import KidneySurfaceModel
from .tissue_fractions import TISSUE_GRID_SPACING_MM, TissueFractions, apply_ramp

RAY_DIRECTIONS = [step for step in product((-1, 0, 1), repeat=3) if any(step)]
# Ramps that weight a background voxel as sinus fat: by the number of its 26 rays that hit any
# label, by the number that hit parenchyma, and by its depth below the surface model.
TISSUE_HIT_RAMP, PARENCHYMA_HIT_RAMP = (16, 20), (10, 14)
FAT_DEPTH_RAMP_MM = (5.0, 8.0)
# The shallower ramp for the hilar notch.
NOTCH_DEPTH_RAMP_MM = (2.0, FAT_DEPTH_RAMP_MM[0])
MIN_NOTCH_VOLUME_ML = 0.1
# Face normals in the kidney frame, before normalization.
FACE_DIRECTIONS = np.array([s for s in product(range(-3, 4), repeat=3) if np.gcd.reduce(s) == 1])
# A face's offset is extrapolated from the two planes that have these volumes of fat beyond them,
# by this fraction of the distance between the planes.
FAT_TAIL_VOLUMES_ML, FAT_TAIL_EXTRAPOLATION = (0.08, 0.32), 0.8
FAT_HISTOGRAM_BIN_MM = 0.5
# The weight of the shape prior decreases linearly to 0 at this volume of visible fat.
FULLY_VISIBLE_FAT_ML = 6.0
# Shape prior: the surface model, scaled along the axes of the kidney frame and translated toward
# the hilum by this fraction of its extent in that direction.
PRIOR_SINUS_SCALES, PRIOR_SINUS_SHIFT = np.array([0.5, 0.43, 0.56]), 0.2
# The hilum typically faces anteromedially. Directions are in RAS.
PRIOR_HILUM_DIRECTIONS: dict[Side | None, tuple[float, ...]] = {
    "left": (0.8, 0.6, 0),
    "right": (-0.8, 0.6, 0),
}
PRIOR_HILUM_MOMENT_ML_MM = 3.0
MIN_HILUM_MOMENT_ML_MM = 1.0


@dataclass(frozen=True, eq=False)
class RenalSinus:
    """The estimated renal sinus.

    Attributes:
        polytope: Its convex shape.
        hilum_direction: Unit vector toward the hilum, perpendicular to the kidney's long axis;
            None if indeterminate.
        extent_mm: Its lower and upper limits along the long axis, from the kidney's center.
        fat_ml: Volume of visible sinus fat.
    """

    polytope: ConvexPolytope
    hilum_direction: Array | None
    extent_mm: tuple[float, float]
    fat_ml: float


def find_sinus(
    fractions: TissueFractions, surface: KidneySurfaceModel, side: Side | None
) -> RenalSinus | None:
    """Estimate the renal sinus from the background voxels inside the surface model.

    Args:
        fractions: The kidney's tissue fractions.
        surface: Its surface model.
        side: Its side, which selects the prior direction of the hilum.

    Returns:
        The sinus, or None if the kidney has no cavity and no hilar notch.
    """
    grid = fractions.parenchyma
    cavity = (fractions.background > 0.02) & surface.polytope.rasterize(grid)
    voxels = np.argwhere(cavity)
    if not len(voxels):
        return None
    points_mm = grid.index_to_ras(voxels)
    volumes_ml = fractions.background[cavity] * grid.voxel_volume_ml
    depths_mm = -surface.polytope.compute_signed_distances_mm(points_mm)
    notch_ml = volumes_ml * apply_ramp(depths_mm, *NOTCH_DEPTH_RAMP_MM)
    if notch_ml.sum() < MIN_NOTCH_VOLUME_ML:
        return None
    tissue_hits, parenchyma_hits = _count_ray_hits(fractions, voxels)
    enclosure = apply_ramp(parenchyma_hits, *PARENCHYMA_HIT_RAMP)
    fat_ml = volumes_ml * apply_ramp(depths_mm, *FAT_DEPTH_RAMP_MM)
    fat_ml *= apply_ramp(tissue_hits, *TISSUE_HIT_RAMP) * enclosure
    offsets_mm = points_mm - surface.center_mm
    hilum_direction = _estimate_hilum_direction(offsets_mm, notch_ml * enclosure, surface, side)
    frame = _build_kidney_frame(surface.long_axis, hilum_direction)
    normals = FACE_DIRECTIONS / np.linalg.norm(FACE_DIRECTIONS, axis=1, keepdims=True) @ frame
    prior_mm = _compute_prior_extents_mm(surface, frame, normals, hilum_direction is not None)
    total_fat_ml = float(fat_ml.sum())
    extents_mm = prior_mm
    has_fat = fat_ml > 0.02 * grid.voxel_volume_ml
    if fat_ml[has_fat].sum() > FAT_TAIL_VOLUMES_ML[1]:
        observed_mm = _measure_fat_extents_mm(offsets_mm[has_fat], fat_ml[has_fat], normals)
        prior_weight = 1 - min(1.0, total_fat_ml / FULLY_VISIBLE_FAT_ML)
        extents_mm = observed_mm + prior_weight * np.maximum(0, prior_mm - observed_mm)
    planes = np.column_stack([normals, -extents_mm - normals @ surface.center_mm])
    cosines = normals @ surface.long_axis
    longitudinal_extent_mm = (-extents_mm[cosines.argmin()], extents_mm[cosines.argmax()])
    return RenalSinus(ConvexPolytope(planes), hilum_direction, longitudinal_extent_mm, total_fat_ml)


def _count_ray_hits(fractions: TissueFractions, voxels: Array) -> tuple[Array, Array]:
    """For each voxel, count the rays that hit any label, and those that hit parenchyma."""
    half_resolution = (slice(None, None, 2),) * 3
    parenchyma = fractions.parenchyma.array[half_resolution]
    is_tissue = parenchyma + fractions.lesion[half_resolution] >= 0.5
    # Bit 0 is any label and bit 1 is parenchyma, so one pass casts both sets of rays.
    flags = is_tissue + np.uint8(2) * (parenchyma >= 0.5)
    counts = np.zeros((2, *flags.shape), np.uint8)
    for direction in RAY_DIRECTIONS:
        hits = _accumulate_flags_along_rays(flags, direction)
        counts[0] += hits & 1
        counts[1] += hits >> 1
    tissue_hits, parenchyma_hits = (
        ndimage.map_coordinates(count, voxels.T / 2, np.float32, order=1, mode="nearest")
        for count in counts
    )
    return tissue_hits, parenchyma_hits


def _accumulate_flags_along_rays(flags: Array, direction: tuple[int, ...]) -> Array:
    """For each voxel, return the bitwise OR of `flags` along its ray in `direction`."""

    def get_shifted_box(step_count: int) -> tuple[slice, ...]:
        shifts = (step_count * step for step in direction)
        return tuple(slice(shift, None) if shift >= 0 else slice(None, shift) for shift in shifts)

    hits = np.zeros_like(flags)
    hits[get_shifted_box(-1)] = flags[get_shifted_box(1)]
    # Prefix scan: each pass doubles the length of the rays.
    for power in range(max(flags.shape).bit_length()):
        hits[get_shifted_box(-(2**power))] |= hits[get_shifted_box(2**power)]
    return hits


def _estimate_hilum_direction(
    offsets_mm: Array, notch_ml: Array, surface: KidneySurfaceModel, side: Side | None
) -> Array | None:
    """Return the direction of the interpolar notch's first moment, plus the anteromedial prior."""
    axis = surface.long_axis
    interpolar_weights = apply_ramp(np.abs(offsets_mm @ axis) / surface.half_length_mm, 0.6, 0.4)
    moment = (notch_ml * interpolar_weights) @ offsets_mm
    moment += PRIOR_HILUM_MOMENT_ML_MM * np.array(PRIOR_HILUM_DIRECTIONS.get(side, (0, 0, 0)))
    moment -= (moment @ axis) * axis
    magnitude = np.linalg.norm(moment)
    return moment / magnitude if magnitude >= MIN_HILUM_MOMENT_ML_MM else None


def _build_kidney_frame(long_axis: Array, hilum_direction: Array | None) -> Array:
    """Return orthonormal rows: toward the hilum, normal to the hilar plane, and the long axis."""
    if hilum_direction is None:
        hilum_direction = np.cross(long_axis, np.eye(3)[np.abs(long_axis).argmin()])
    medial = hilum_direction / np.linalg.norm(hilum_direction)
    return np.array([medial, np.cross(long_axis, medial), long_axis])


def _compute_prior_extents_mm(
    surface: KidneySurfaceModel, frame: Array, normals: Array, has_hilum: bool
) -> Array:
    """Return the extent of the shape prior along each normal, from the kidney's center."""
    local_mm = (surface.surface_points_mm - surface.center_mm) @ frame.T
    shift_mm = has_hilum * PRIOR_SINUS_SHIFT * local_mm[:, 0].max()
    prior_points_mm = local_mm * PRIOR_SINUS_SCALES + [shift_mm, 0, 0]
    return (prior_points_mm @ frame @ normals.T).max(axis=0)


def _measure_fat_extents_mm(offsets_mm: Array, fat_ml: Array, normals: Array) -> Array:
    """Return the robust extent of the fat along each normal, from the kidney's center."""
    radius_mm = np.linalg.norm(offsets_mm, axis=1).max() + 2 * TISSUE_GRID_SPACING_MM
    bin_count = int(2 * radius_mm / FAT_HISTOGRAM_BIN_MM) + 1
    bin_indices = (
        ((radius_mm - offsets_mm @ normal) / FAT_HISTOGRAM_BIN_MM).astype(np.intp)
        for normal in normals
    )
    weights_ml = fat_ml.astype(float)
    histograms = np.array([np.bincount(indices, weights_ml, bin_count) for indices in bin_indices])
    # Spread each voxel's fat over the voxel's width.
    bins_per_voxel = round(TISSUE_GRID_SPACING_MM / FAT_HISTOGRAM_BIN_MM)
    cumulative_ml = ndimage.uniform_filter1d(histograms, bins_per_voxel).cumsum(axis=1)
    edges_mm = radius_mm - FAT_HISTOGRAM_BIN_MM * np.arange(1, bin_count + 1)
    outer_mm, inner_mm = np.array(
        [np.interp(FAT_TAIL_VOLUMES_ML, profile_ml, edges_mm) for profile_ml in cumulative_ml]
    ).T
    return outer_mm + FAT_TAIL_EXTRAPOLATION * (outer_mm - inner_mm)
