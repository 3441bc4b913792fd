"""Removes connected components that the networks do not jointly take for kidney."""

import numpy as np

from ..image.boxes import find_components_by_size, find_connected_components
from ..image.volume import Array, Volume
from ..inference.ensemble import PROBABILITY_SCALE
from ..inference.localization import compute_mean_coarse_probability
from ..models.thresholds import KidneyThresholds
from ..terminology.labels import BACKGROUND, TUMOR


def drop_third_regions(mask: Volume, coarse_map: Volume, thresholds: KidneyThresholds) -> None:
    """Remove small tumor-free components beyond the two largest, unless localized confidently."""
    for box, voxels in find_components_by_size(mask.array != BACKGROUND)[2:]:
        is_small = np.count_nonzero(voxels) * mask.voxel_volume_ml < thresholds.any_kidney_ml
        if is_small and TUMOR not in mask.array[box][voxels]:
            component = mask.crop(box).with_array(voxels)
            if (
                compute_mean_coarse_probability(coarse_map, component)
                < thresholds.third_probability
            ):
                mask.array[box][voxels] = BACKGROUND


def drop_improbable_regions(
    mask: Volume,
    foreground_probability: Array,
    coarse_map: Volume | None,
    thresholds: KidneyThresholds,
) -> None:
    """Filter the canonical `mask` in place.

    Args:
        mask: The labels, without the tumor candidates: a false one must not take a kidney with it.
        foreground_probability: The ensemble's uint8 probability, on the grid of `mask`.
        coarse_map: The localization network's probability, which has the whole body in view.
        thresholds: The model's thresholds.
    """
    for box, voxels in list(find_connected_components(mask.array != BACKGROUND)):
        probability = float(np.median(foreground_probability[box][voxels])) / PROBABILITY_SCALE
        if not is_kidney_tissue(
            mask.crop(box).with_array(voxels), probability, coarse_map, thresholds
        ):
            mask.array[box][voxels] = BACKGROUND


def is_kidney_tissue(
    component: Volume, probability: float, coarse_map: Volume | None, thresholds: KidneyThresholds
) -> bool:
    """Whether `component`, to which the ensemble gives `probability`, is kidney or kidney tumor."""
    volume_ml = np.count_nonzero(component.array) * component.voxel_volume_ml
    is_full_size = volume_ml >= thresholds.any_kidney_ml
    if is_full_size and probability >= thresholds.clear_probability:
        return True
    coarse_probability = (
        compute_mean_coarse_probability(coarse_map, component) if coarse_map else probability
    )
    minimum = thresholds.full_size_probability if is_full_size else thresholds.joint_probability
    return (probability + coarse_probability) / 2 >= minimum
