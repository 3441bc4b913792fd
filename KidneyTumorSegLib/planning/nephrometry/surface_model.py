"""Estimate the surface that a kidney would have without its tumors and cysts.

Away from lesions, the surface is the convex hull of the parenchyma. Across them, it is an ellipsoid
fitted to that hull, with interpolated residuals. This restores a pole that a tumor has replaced,
and ignores both the partial-volume rim and the claw of parenchyma around a tumor.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from ...image.boxes import find_bounding_box, pad_box
from ...image.convex_polytope import ConvexPolytope
from ...image.grid_alignment import sample_nearest_voxel
from ...image.point_sampling import get_hull_candidates_mm
from ...image.volume import Array, Volume
from .tissue_fractions import TissueFractions

# Parenchyma within this distance of a lesion may be its partial-volume rim or claw.
LESION_EXCLUSION_MM = 4.5
# Components below this fraction of the largest are patches on the surface of a lesion.
MIN_PARENCHYMA_COMPONENT_FRACTION = 0.1
MIN_HEALTHY_PARENCHYMA_ML = 3
SURFACE_POINT_COUNT = 400
# Shape prior: a typical kidney's semi-axes, the standard deviation of their logarithms, and that
# of the sine of the angle between its long axis and the craniocaudal direction.
PRIOR_RADII_MM, PRIOR_LOG_RADII_STD = np.array([58, 33, 26]), 0.12
PRIOR_TILT_STD = 0.4
# Residuals of a real surface from its ellipsoid: their standard deviation, the number that are
# effectively independent, and their correlation length.
RESIDUAL_STD_MM, INDEPENDENT_RESIDUAL_COUNT = 2.0, 15
RESIDUAL_LENGTH_SCALE_RADIANS = 0.8
ELLIPSOID_FIT_ITERATIONS = 8
# In a less elongated remnant, the longest principal axis may not be the kidney's long axis.
MIN_UNAMBIGUOUS_ELONGATION = 1.4
# The hull lies inside the true surface: its vertices are voxel centers and its faces are chords.
HULL_OFFSET_MM = 0.3


class Ellipsoid(NamedTuple):
    """An ellipsoid in RAS. The columns of `axes` are unit vectors, in the order of `radii_mm`."""

    center_mm: Array
    axes: Array
    radii_mm: Array


@dataclass(frozen=True, eq=False)
class KidneySurfaceModel:
    """The convex surface of a kidney without its lesions.

    Attributes:
        polytope: The enclosed region.
        surface_points_mm: RAS points on the surface.
        center_mm: The point of the long axis halfway between the poles.
        long_axis: Unit vector toward the upper pole.
        half_length_mm: Half the distance between the poles.
        elongation: Ratio of length to width.
    """

    polytope: ConvexPolytope
    surface_points_mm: Array
    center_mm: Array
    long_axis: Array
    half_length_mm: float
    elongation: float


def fit_surface_model(fractions: TissueFractions) -> KidneySurfaceModel | None:
    """Fit the surface model, or return None if too little parenchyma is clear of the lesions."""
    grid = fractions.parenchyma
    excluded = _compute_exclusion_zone(grid.with_array(fractions.lesion >= 0.5))
    healthy = _remove_minor_components((grid.array >= 0.5) & ~excluded.array)
    if np.count_nonzero(healthy) * grid.voxel_volume_ml < MIN_HEALTHY_PARENCHYMA_ML:
        return None
    hull = ConvexHull(get_hull_candidates_mm(grid.with_array(healthy)), qhull_options="QJ")
    initial = _compute_moment_ellipsoid(hull)
    directions = sample_fibonacci_sphere(SURFACE_POINT_COUNT) * initial.radii_mm @ initial.axes.T
    points_mm = ConvexPolytope(hull.equations).intersect_rays(initial.center_mm, directions)
    is_observed = ~sample_nearest_voxel(excluded, points_mm)
    # Where the boundary of the exclusion zone is flat or convex, the hull lies on that boundary.
    offsets_mm = points_mm - initial.center_mm
    outward = offsets_mm / np.linalg.norm(offsets_mm, axis=1, keepdims=True)
    is_observed &= ~sample_nearest_voxel(excluded, points_mm + grid.spacing_mm.max() * outward)
    if is_observed.any() and not is_observed.all():
        points_mm = _interpolate_surface(points_mm[is_observed], initial)
    hull = ConvexHull(points_mm, qhull_options="QJ")
    center_mm, axes, radii_mm = _compute_moment_ellipsoid(hull)
    long_axis = axes[:, 0] * np.copysign(1, axes[2, 0])
    levels_mm = points_mm @ long_axis
    center_mm += ((levels_mm.max() + levels_mm.min()) / 2 - center_mm @ long_axis) * long_axis
    return KidneySurfaceModel(
        polytope=ConvexPolytope(hull.equations - [0, 0, 0, HULL_OFFSET_MM]),
        surface_points_mm=points_mm,
        center_mm=center_mm,
        long_axis=long_axis,
        half_length_mm=float(np.ptp(levels_mm)) / 2,
        elongation=float(radii_mm[0] / radii_mm[1]),
    )


def sample_fibonacci_sphere(count: int) -> Array:
    """Return `count` evenly distributed unit vectors."""
    z = 1 - (2 * np.arange(count) + 1) / count
    angles, radii = np.pi * (3 - np.sqrt(5)) * np.arange(count), np.sqrt(1 - z**2)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), z])


def _compute_exclusion_zone(lesion: Volume) -> Volume:
    zone = np.zeros(lesion.array.shape, bool)
    if lesion_box := find_bounding_box(lesion.array):
        box = pad_box(lesion_box, LESION_EXCLUSION_MM, lesion)
        distances_mm = ndimage.distance_transform_edt(~lesion.array[box], lesion.spacing_mm)
        zone[box] = distances_mm <= LESION_EXCLUSION_MM
    return lesion.with_array(zone)


def _remove_minor_components(mask: Array) -> Array:
    component_ids, component_count = ndimage.label(mask)
    if component_count < 2:
        return mask
    sizes = np.bincount(component_ids.ravel())
    sizes[0] = 0
    return (sizes >= MIN_PARENCHYMA_COMPONENT_FRACTION * sizes.max())[component_ids]


def _compute_moment_ellipsoid(hull: ConvexHull) -> Ellipsoid:
    """Return the ellipsoid with the solid hull's first and second moments, longest axis first."""
    # Sum over the tetrahedra between an interior point and each face.
    apex = hull.points.mean(axis=0)
    faces = hull.points[hull.simplices] - apex
    weights = np.abs(np.linalg.det(faces))
    weights /= weights.sum()
    sums = faces.sum(axis=1)
    centroid = weights @ sums / 4
    moments = np.einsum("f,fvi,fvj->ij", weights, faces, faces) + (sums.T * weights) @ sums
    variances, axes = np.linalg.eigh(moments / 20 - np.outer(centroid, centroid))
    # Fix the eigenvectors' signs, so that rounding errors cannot mirror the sampled directions.
    axes = axes * np.copysign(1, axes[np.abs(axes).argmax(axis=0), range(3)])
    return Ellipsoid(apex + centroid, axes[:, ::-1], np.sqrt(5 * variances[::-1]))


def _interpolate_surface(observed_mm: Array, initial: Ellipsoid) -> Array:
    """Sample a closed surface through `observed_mm`: an ellipsoid plus kriged radial residuals."""
    center_mm, axes, radii_mm = _fit_ellipsoid(observed_mm, initial)
    normalized = (observed_mm - center_mm) @ axes / radii_mm
    norms = np.linalg.norm(normalized, axis=1)
    observed_directions = normalized / norms[:, None]

    def compute_matern_kernel(directions: Array) -> Array:
        squared_chords = np.maximum(0, 2 - 2 * directions @ observed_directions.T)
        scaled_distances = np.sqrt(3 * squared_chords) / RESIDUAL_LENGTH_SCALE_RADIANS
        return (1 + scaled_distances) * np.exp(-scaled_distances)

    covariance = compute_matern_kernel(observed_directions) + 0.01 * np.eye(len(observed_mm))
    weights = np.linalg.solve(covariance, norms - 1)
    directions = sample_fibonacci_sphere(SURFACE_POINT_COUNT)
    scales = 1 + compute_matern_kernel(directions) @ weights
    return center_mm + directions * scales[:, None] * radii_mm @ axes.T


def _fit_ellipsoid(observed_mm: Array, initial: Ellipsoid) -> Ellipsoid:
    """Maximum a posteriori fit. The prior determines what the points do not, such as length."""
    center_mm, axes, radii_mm = initial
    data_weight = np.sqrt(INDEPENDENT_RESIDUAL_COUNT / SURFACE_POINT_COUNT) / RESIDUAL_STD_MM

    def compute_residuals(parameters: Array) -> Array:
        """Each row of `parameters` is a center, a rotation vector and three log radii."""
        rotated_axes = Rotation.from_rotvec(parameters[:, 3:6]).as_matrix() @ axes
        offsets = observed_mm - parameters[:, None, :3]
        normalized = offsets @ rotated_axes / np.exp(parameters[:, None, 6:])
        errors_mm = np.linalg.norm(offsets, axis=2) * (1 - 1 / np.linalg.norm(normalized, axis=2))
        radii_prior = (parameters[:, 6:] - np.log(PRIOR_RADII_MM)) / PRIOR_LOG_RADII_STD
        tilt_prior = rotated_axes[:, :2, 0] / PRIOR_TILT_STD
        return np.hstack([data_weight * errors_mm, radii_prior, tilt_prior])

    def run_gauss_newton(parameters: Array) -> tuple[float, Array]:
        # Not scipy.optimize.least_squares: importing it would add to every cold start.
        damping = np.diag([0] * 3 + [10] * 6)
        for _ in range(ELLIPSOID_FIT_ITERATIONS):
            residuals = compute_residuals(parameters + np.vstack([np.zeros(9), 1e-4 * np.eye(9)]))
            jacobian = (residuals[1:] - residuals[0]) / 1e-4
            step = np.linalg.solve(jacobian @ jacobian.T + damping, jacobian @ residuals[0])
            parameters = parameters - step
        return float(np.square(compute_residuals(parameters[None])).sum()), parameters

    rotations = [np.zeros(3)]
    # Half a kidney may be wider than it is long, so try each principal axis as the long axis.
    if radii_mm[0] < MIN_UNAMBIGUOUS_ELONGATION * radii_mm[1]:
        rotations += [np.pi / 2 * axes[:, 2], np.pi / 2 * axes[:, 1]]
    starts = (np.concatenate([center_mm, rotation, np.log(radii_mm)]) for rotation in rotations)
    _, best = min(map(run_gauss_newton, starts), key=lambda fit: fit[0])
    return Ellipsoid(best[:3], Rotation.from_rotvec(best[3:6]).as_matrix() @ axes, np.exp(best[6:]))
