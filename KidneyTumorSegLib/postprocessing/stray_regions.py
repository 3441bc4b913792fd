"""Removes connected components that are too small to be a kidney, or lie where none would."""

import numpy as np

from ..image.boxes import (
    CONNECTIVITY_18,
    boxes_overlap,
    find_components_by_size,
    pad_box,
    touches_border,
)
from ..image.surface_distance import compute_min_surface_distance_mm
from ..image.volume import Array, Box, Volume
from ..models.thresholds import KidneyThresholds
from ..terminology.labels import BACKGROUND, TUMOR

type Component = tuple[Box, Array]


def drop_stray_regions(mask: Volume, thresholds: KidneyThresholds) -> None:
    """Keep the largest kidney, one across from it, any of full size, and what lies beside them.

    Unlike `keep_two_kidneys`, this invents no second kidney, and keeps one that a tumor divides.
    Tumor counts as kidney, because it can replace one, or be all that the scan shows of it.
    """
    labels = mask.array
    components = find_components_by_size(labels != BACKGROUND, CONNECTIVITY_18)
    kidneys: list[Component] = []
    others: list[Component] = []
    for box, component in components:
        volume_ml = np.count_nonzero(component) * mask.voxel_volume_ml
        is_truncated = touches_border(box, labels.shape)
        min_volume_ml = thresholds.smallest_cut_ml if is_truncated else thresholds.smallest_ml
        is_contralateral = len(kidneys) < 2 and all(
            _measure_lateral_offset_mm(box, kidney_box, mask) >= thresholds.across_mm
            for kidney_box, _ in kidneys
        )
        is_kidney = volume_ml >= (min_volume_ml if is_contralateral else thresholds.any_kidney_ml)
        (kidneys if is_kidney else others).append((box, component))
    for box, component in others:
        is_small = np.count_nonzero(component) * mask.voxel_volume_ml < thresholds.smallest_cut_ml
        is_noise = is_small and TUMOR not in labels[box][component]
        if is_noise or not _is_near_any((box, component), kidneys, mask, thresholds.beside_mm):
            labels[box][component] = BACKGROUND


def _measure_lateral_offset_mm(first: Box, second: Box, mask: Volume) -> float:
    doubled_offset = first[2].start + first[2].stop - second[2].start - second[2].stop
    return float(abs(doubled_offset) / 2 * mask.spacing_mm[2])


def _is_near_any(
    component: Component, kidneys: list[Component], mask: Volume, max_distance_mm: float
) -> bool:
    box, voxels = component
    volume = mask.crop(box).with_array(voxels)
    return any(
        compute_min_surface_distance_mm(volume, mask.crop(kidney_box).with_array(kidney))
        <= max_distance_mm
        for kidney_box, kidney in kidneys
        if boxes_overlap(pad_box(box, max_distance_mm, mask), kidney_box)
    )
