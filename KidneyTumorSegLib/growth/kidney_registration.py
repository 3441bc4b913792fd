"""Rigid surface registration between two scans, per kidney because each moves independently."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ..image.geometry import apply_affine
from ..image.volume import Array
from ..measurement.records import Side
from .kidney_surfaces import KidneySurface

ICP_SAMPLE_COUNT, MAX_ICP_ITERATIONS = 600, 25
ICP_TOLERANCE_MM = 0.05
# Larger residuals, such as those of a surgical defect, are down-weighted (Huber loss).
ICP_HUBER_THRESHOLD_MM = 2.0
# Rotations are parameterized by their displacement at this radius, to match the translations.
ICP_ROTATION_RADIUS_MM = 30
# Distances are clipped to this before they are averaged.
MAX_SURFACE_RESIDUAL_MM = 6.0
# Minimum fraction of the smaller surface that has a stable counterpart in the other scan.
MIN_SURFACE_OVERLAP_FRACTION = 0.4
MIN_STABLE_POINT_COUNT = 300
# A kidney rotates less between scans; a larger rotation could fit the wrong kidney.
MAX_KIDNEY_ROTATION_DEGREES = 45
POLE_HEIGHT_MM = 15


@dataclass(frozen=True, eq=False)
class KidneyRegistration:
    """The rigid registration of one kidney between two scans.

    Attributes:
        earlier_index: The kidney's index in the earlier scan.
        later_index: Its index in the later scan.
        transform: 4 x 4 matrix from the earlier scan's RAS coordinates to the later scan's.
        mean_distance_mm: Mean residual distance between the two surfaces.
    """

    earlier_index: int
    later_index: int
    transform: Array
    mean_distance_mm: float


def register_kidney_surfaces(
    earlier: list[tuple[Side | None, KidneySurface]], later: list[tuple[Side | None, KidneySurface]]
) -> list[KidneyRegistration]:
    """Match the kidneys of two scans by side, or by best fit if a side is unknown.

    Args:
        earlier: Side and surface of each kidney in the earlier scan.
        later: The same for the later scan.

    Returns:
        At most one registration per kidney, by increasing residual distance.
    """
    candidates = [
        KidneyRegistration(earlier_index, later_index, *fit)
        for earlier_index, (earlier_side, moving) in enumerate(earlier)
        for later_index, (later_side, fixed) in enumerate(later)
        if (earlier_side == later_side or None in (earlier_side, later_side))
        and (fit := _register_surface(moving, fixed))
    ]
    matches: list[KidneyRegistration] = []
    for candidate in sorted(candidates, key=lambda candidate: candidate.mean_distance_mm):
        if not any(
            candidate.earlier_index == match.earlier_index
            or candidate.later_index == match.later_index
            for match in matches
        ):
            matches.append(candidate)
    return matches


def _register_surface(moving: KidneySurface, fixed: KidneySurface) -> tuple[Array, float] | None:
    """Return the transform and the mean residual, or None if the surfaces overlap too little."""
    moving_mm, fixed_mm = (surface.points_mm[surface.is_stable] for surface in (moving, fixed))
    if min(len(moving_mm), len(fixed_mm)) < MIN_STABLE_POINT_COUNT:
        return None
    # A scan may truncate the kidney, so always register the smaller surface to the larger.
    if len(moving_mm) > len(fixed_mm):
        inverse = _register_surface(fixed, moving)
        return inverse and (np.linalg.inv(inverse[0]), inverse[1])
    sample_mm = moving_mm[:: 1 + len(moving_mm) // ICP_SAMPLE_COUNT]
    fits = []
    for translation_mm in _locate_anchors_mm(fixed) - _locate_anchors_mm(moving):
        transform = np.eye(4)
        transform[:3, 3] = translation_mm
        transform = _run_point_to_plane_icp(sample_mm, fixed, transform)
        residuals_mm, is_stable, _ = _compute_residuals(apply_affine(sample_mm, transform), fixed)
        degrees = np.degrees(Rotation.from_matrix(transform[:3, :3]).magnitude())
        if (
            is_stable.mean() >= MIN_SURFACE_OVERLAP_FRACTION
            and degrees <= MAX_KIDNEY_ROTATION_DEGREES
        ):
            distances_mm = np.minimum(np.abs(residuals_mm[is_stable]), MAX_SURFACE_RESIDUAL_MM)
            fits.append((transform, float(distances_mm.mean())))
    return min(fits, key=lambda fit: fit[1], default=None)


def _locate_anchors_mm(surface: KidneySurface) -> Array:
    """Return the centroids of the surface, its upper pole and its lower pole, to initialize ICP."""
    points_mm, z = surface.points_mm, surface.points_mm[:, 2]
    poles = (z > z.max() - POLE_HEIGHT_MM, z < z.min() + POLE_HEIGHT_MM)
    return np.array([points_mm.mean(axis=0), *(points_mm[pole].mean(axis=0) for pole in poles)])


def _compute_residuals(points_mm: Array, surface: KidneySurface) -> tuple[Array, Array, Array]:
    """Return the signed point-to-plane distances, and each neighbor's stability and normal."""
    neighbors = surface.kd_tree.query(points_mm)[1]
    normals = surface.normals[neighbors]
    residuals_mm = ((points_mm - surface.points_mm[neighbors]) * normals).sum(axis=1)
    return residuals_mm, surface.is_stable[neighbors], normals


def _run_point_to_plane_icp(moving_mm: Array, fixed: KidneySurface, transform: Array) -> Array:
    """Refine `transform` by iterative closest point with a point-to-plane metric."""
    for _ in range(MAX_ICP_ITERATIONS):
        points_mm = apply_affine(moving_mm, transform)
        residuals_mm, is_stable, normals = _compute_residuals(points_mm, fixed)
        centroid = points_mm.mean(axis=0)
        moments = np.cross(points_mm - centroid, normals) / ICP_ROTATION_RADIUS_MM
        jacobian = np.hstack([moments, normals])
        weights = is_stable / np.maximum(1, np.abs(residuals_mm) / ICP_HUBER_THRESHOLD_MM)
        weighted = jacobian.T * weights
        step = -np.linalg.solve(weighted @ jacobian + np.eye(6), weighted @ residuals_mm)
        update = np.eye(4)
        update[:3, :3] = Rotation.from_rotvec(step[:3] / ICP_ROTATION_RADIUS_MM).as_matrix()
        update[:3, 3] = centroid + step[3:] - update[:3, :3] @ centroid
        transform = update @ transform
        if np.abs(step).max() < ICP_TOLERANCE_MM:
            break
    return transform
