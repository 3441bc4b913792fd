"""Posterior perinephric fat thickness, the measured input of the Mayo Adhesive Probability."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from ...image.grid_alignment import sample_nearest_voxel
from ...image.hounsfield import MAX_FAT_HU
from ...image.volume import Array, Volume
from ...measurement.missing_values import MissingReason
from ...terminology.labels import KIDNEY
from .landmarks import KidneyLandmarks, get_missing_landmark_reason

RAY_STEP_MM, RAY_LENGTH_MM, RAY_ANTERIOR_START_MM = 0.5, 180, 30
RAY_X_OFFSETS_MM, RAY_Z_OFFSETS_MM = np.arange(-24, 25, 2), (-4, 0, 4)
# The renal vein leaves the sinus about this far from the kidney's long axis.
HILUM_OFFSET_MM = 15
# Only rays that leave the capsule within this distance of its most posterior point are used.
POSTERIOR_CAPSULE_DEPTH_MM = 3
# Thinner soft tissue is fascia, a vessel or a strand within the fat.
MIN_BODY_WALL_MM = 3
MAX_GAS_HU = -300


def measure_posterior_fat_mm(
    landmarks: KidneyLandmarks, scan: Volume | None
) -> float | MissingReason:
    """Measure from the posterior renal capsule straight back to the body wall, at the hilum.

    Args:
        landmarks: The landmarks of one kidney.
        scan: The CT, if available.

    Returns:
        The median over parallel rays, or the reason why it is not assessable.
    """
    if scan is None:
        return MissingReason.NO_CT
    lines, sinus = landmarks.polar_lines, landmarks.sinus
    if lines is None or sinus is None:
        return get_missing_landmark_reason(landmarks)
    origin_mm = np.mean([lines.upper_ras_mm, lines.lower_ras_mm], axis=0)
    if sinus.hilum_direction is not None:
        origin_mm[2] += HILUM_OFFSET_MM * sinus.hilum_direction[2]
    y_offsets_mm = RAY_ANTERIOR_START_MM - np.arange(0, RAY_LENGTH_MM, RAY_STEP_MM)
    offsets_mm = np.meshgrid(RAY_X_OFFSETS_MM, RAY_Z_OFFSETS_MM, y_offsets_mm, indexing="ij")
    rays_mm = origin_mm + np.stack(offsets_mm, axis=-1)[..., [0, 2, 1]].reshape(
        -1, len(y_offsets_mm), 3
    )
    labels = sample_nearest_voxel(landmarks.labels, rays_mm)
    last_indices = labels.shape[1] - 1 - (labels[:, ::-1] > 0).argmax(axis=1)
    exits_parenchyma = labels[np.arange(len(labels)), last_indices] == KIDNEY
    if not exits_parenchyma.any():
        return MissingReason.POSTERIOR_CAPSULE_COVERED
    min_index = last_indices[exits_parenchyma].max() - POSTERIOR_CAPSULE_DEPTH_MM / RAY_STEP_MM
    thicknesses_mm = [
        thickness_mm
        for ray in np.flatnonzero(exits_parenchyma & (last_indices >= min_index))
        if (thickness_mm := _measure_ray_mm(scan, rays_mm[ray, last_indices[ray] + 1 :]))
        is not None
    ]
    if not thicknesses_mm:
        return MissingReason.BODY_WALL_NOT_IMAGED
    return round(float(np.median(thicknesses_mm)), 1)


def _measure_ray_mm(scan: Volume, points_mm: Array) -> float | None:
    """Return the distance along a ray to the body wall; None if the ray leaves the scan first."""
    window_length = round(MIN_BODY_WALL_MM / RAY_STEP_MM) + 1
    if len(points_mm) < window_length:
        return None
    indices = scan.ras_to_index(points_mm).T
    hu = ndimage.map_coordinates(scan.array, indices, np.float32, order=1, cval=np.nan)
    is_not_fat = (hu > MAX_FAT_HU) | (hu < MAX_GAS_HU)
    is_wall = sliding_window_view(is_not_fat, window_length).all(axis=1)
    return RAY_STEP_MM * int(is_wall.argmax()) if is_wall.any() else None
