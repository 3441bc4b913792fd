"""Threshold segmentation of the aortic lumen in an arterial phase."""

import numpy as np
from scipy import ndimage

from ...contrast.phase_classification import PhaseFeatures
from ...image.boxes import find_bounding_box, pad_box
from ...image.geometry import apply_affine
from ...image.grid_resampling import create_axis_aligned_grid, resample_to_grid
from ...image.morphology import apply_binary_opening
from ...image.volume import Array, Volume

THRESHOLD_GRID_MM = 1.0
AORTA_SEARCH_MARGIN_MM = 6
MIN_AORTA_LENGTH_MM = 20
SOFT_TISSUE_BASELINE_HU = 40
AORTA_OPENING_RADIUS_MM = 4.5
# Relative to the aorta's enhancement over soft tissue. Above the maximum is calcification.
MIN_LUMEN_ENHANCEMENT, MAX_LUMEN_ENHANCEMENT = 0.55, 1.4


def segment_aorta(scan: Volume, transform: Array, features: PhaseFeatures) -> Volume | None:
    """Segment the aortic lumen, excluding its branches and calcified plaque.

    Args:
        scan: The arterial phase, in canonical axis order.
        transform: RAS transform from the segmented scan to `scan`.
        features: Phase features of `scan`.

    Returns:
        A binary mask with 1 mm voxels in the segmented scan's space, or None if none is found.
    """
    if (centerline := features.aorta) is None:
        return None
    centers_mm = apply_affine(centerline.centers_mm, np.linalg.inv(transform))
    margin_mm = float(np.percentile(centerline.radii_mm, 90)) + AORTA_SEARCH_MARGIN_MM
    hu = resample_to_grid(
        scan,
        create_axis_aligned_grid(centers_mm, THRESHOLD_GRID_MM, (6, margin_mm, margin_mm)),
        transform,
    )
    smoothed_hu = ndimage.uniform_filter(hu.array, (1, 3, 3))
    indices, planes = hu.ras_to_index(centers_mm), np.arange(len(smoothed_hu))
    row, column, radius_mm = (
        np.interp(planes, indices[:, 0], ndimage.median_filter(values, 3))[:, None, None]
        for values in (indices[:, 1], indices[:, 2], centerline.radii_mm)
    )
    rows, columns = np.ogrid[: smoothed_hu.shape[1], : smoothed_hu.shape[2]]
    off_center_mm = np.sqrt((rows - row) ** 2 + (columns - column) ** 2)
    relative_enhancement = (smoothed_hu - SOFT_TISSUE_BASELINE_HU) / (
        features.aorta_hu - SOFT_TISSUE_BASELINE_HU
    )
    mask = (
        (relative_enhancement > MIN_LUMEN_ENHANCEMENT)
        & (relative_enhancement < MAX_LUMEN_ENHANCEMENT)
        & (off_center_mm < radius_mm + AORTA_SEARCH_MARGIN_MM)
    )
    lumen = apply_binary_opening(
        mask,
        (0, int(AORTA_OPENING_RADIUS_MM), int(AORTA_OPENING_RADIUS_MM)),
        AORTA_OPENING_RADIUS_MM,
    )
    components, _ = ndimage.label(lumen)
    # Below the bifurcation the track follows small components of other vessels.
    plane_counts = np.array(
        [0, *(box[0].stop - box[0].start for box in ndimage.find_objects(components))]
    )
    tracked_labels = np.unique(components[lumen & (off_center_mm < 3)])
    lumen[lumen] = np.isin(
        components[lumen],
        tracked_labels[plane_counts[tracked_labels] * THRESHOLD_GRID_MM >= MIN_AORTA_LENGTH_MM],
    )
    if (box := find_bounding_box(lumen)) is None:
        return None
    return hu.with_array(lumen).crop(pad_box(box, 1, hu))
