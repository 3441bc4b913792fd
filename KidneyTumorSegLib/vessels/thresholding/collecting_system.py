"""Threshold segmentation of the calyces, pelvis and proximal ureter in an excretory phase."""

import numpy as np

from ...contrast.phase_classification import PhaseFeatures, compute_urine_threshold_hu
from ...image.boxes import boxes_overlap, find_connected_components
from ...image.grid_alignment import sample_nearest_voxel
from ...image.grid_resampling import (
    find_box_containing_points,
    get_corners_ras_mm,
    get_foreground_points_mm,
    resample_above_threshold,
)
from ...image.volume import Array, Volume
from ...terminology.labels import KIDNEY
from ..kidney_hull import KidneyHull

URINE_SEARCH_PADDING_MM = 30
# The ureter does not move with the kidney, so it is segmented only this far below it.
URETER_SEARCH_LENGTH_MM = 50
MIN_SINUS_DEPTH_MM = 4
MAX_PELVIS_CAUDAL_OFFSET_MM = 20
MAX_EXTRARENAL_PELVIS_MM = 20
MIN_URINE_COMPONENT_ML = 0.02
MIN_COLLECTING_SYSTEM_ML = 0.4
# A larger volume indicates leakage into bone or bowel.
MAX_URETER_ML = 8
BLOOMING_FRACTION = 0.25


def segment_collecting_system(
    scan: Volume, transform: Array, labels: Volume, grid: Volume, features: PhaseFeatures
) -> tuple[Volume, Volume] | None:
    """Segment the excreted contrast of one kidney.

    Args:
        scan: The excretory phase, in canonical axis order.
        transform: RAS transform from the segmented scan to `scan`.
        labels: Label map of the kidney in the segmented scan.
        grid: The segmented scan, in canonical axis order.
        features: Phase features of `scan`.

    Returns:
        Masks of the collecting system and the ureter, cropped from `grid`; or None if the
        collecting system is smaller than `MIN_COLLECTING_SYSTEM_ML`.
    """
    corners_mm = get_corners_ras_mm(labels)
    extent_mm = np.concatenate([corners_mm, corners_mm - (0, 0, URETER_SEARCH_LENGTH_MM)])
    search_grid = grid.crop(
        find_box_containing_points(
            grid, extent_mm, np.array([0, URINE_SEARCH_PADDING_MM, URINE_SEARCH_PADDING_MM])
        )
    )
    hull, threshold_hu = (
        KidneyHull(labels),
        compute_urine_threshold_hu(features.aorta_hu, features.cortex_hu),
    )
    hu = resample_above_threshold(scan, search_grid, transform, threshold_hu)
    kidney_hu = hu.crop(kidney_box := find_box_containing_points(hu, corners_mm))
    urine = kidney_hu.array > threshold_hu
    depths_mm = hull.compute_depths_mm(get_foreground_points_mm(kidney_hu.with_array(urine))[::3])
    sinus_hu = kidney_hu.array[urine][::3][depths_mm > MIN_SINUS_DEPTH_MM]
    if not len(sinus_hu):
        return None
    # Raise the threshold where dense urine blooms into adjacent voxels.
    urine = hu.array > max(threshold_hu, BLOOMING_FRACTION * np.percentile(sinus_hu, 90))
    system, ureter = np.zeros_like(urine), np.zeros_like(urine)
    for box, component in find_connected_components(urine):
        points_mm = get_foreground_points_mm(hu.crop(box).with_array(component))
        if len(points_mm) * hu.voxel_volume_ml < MIN_URINE_COMPONENT_ML or not boxes_overlap(
            box, kidney_box
        ):
            continue
        depths_mm = hull.compute_depths_mm(points_mm)
        # A component that lies mostly in a tumor or cyst is calcification.
        if (
            depths_mm.max() < MIN_SINUS_DEPTH_MM
            or np.mean(sample_nearest_voxel(labels, points_mm) > KIDNEY) > 0.5
        ):
            continue
        is_at_pelvis_level = points_mm[:, 2] > hull.center_mm[2] - MAX_PELVIS_CAUDAL_OFFSET_MM
        is_in_system = depths_mm > np.where(is_at_pelvis_level, -MAX_EXTRARENAL_PELVIS_MM, 0)
        if (~is_in_system).sum() * hu.voxel_volume_ml > MAX_URETER_ML:
            is_in_system = depths_mm > 0
        else:
            ureter[box][component] = ~is_in_system
        system[box][component] = is_in_system
    if system.sum() * hu.voxel_volume_ml < MIN_COLLECTING_SYSTEM_ML:
        return None
    return hu.with_array(system), hu.with_array(ureter)
