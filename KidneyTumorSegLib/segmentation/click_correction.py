"""Turns the networks' prediction for a click into a local change of a canonical label map."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ..image.boxes import (
    find_bounding_box,
    find_connected_components,
    get_box_around_index,
    pad_box,
    translate_box,
    union_boxes,
)
from ..image.surface_distance import compute_min_surface_distance_mm
from ..image.volume import Array, Box, Volume
from ..inference.ensemble import (
    MAX_BOX_GROWTHS,
    PROBABILITY_SCALE,
    Prediction,
    extend_box_sides_touched_by_mask,
    predict_ensemble_in_box,
)
from ..inference.member_prediction import ClickPrompt
from ..inference.voting import threshold_probabilities
from ..inference.zoom import measure_cross_section_diameter_mm, scale_ensemble_to_lesion_size
from ..models.loading import Model
from ..networks.description import TUMOR_CHANNEL
from ..postprocessing.partial_volume import remove_partial_volume_labels
from ..terminology.labels import BACKGROUND, KIDNEY, TUMOR
from ..utils.errors import InputError
from .click_regions import (
    LOCAL_RADIUS_MM,
    Click,
    TumorComponent,
    VoxelIndex,
    find_click_error,
    find_nearest_tumor,
    format_point,
    get_component_at,
)
from .refinement import refine_mask

CLICK_BOX_RADIUS_MM = (24, 40, 40)
# Smaller tumors, and new ones, are predicted at the spacing for this diameter.
MIN_ZOOM_DIAMETER_MM = 40
# A positive click inside a tumor replaces it only if the prediction's Dice with it is lower.
CONFIRMED_DICE = 0.8
# A negative click within this fraction of a tumor's radius from its centroid can remove all of it.
CENTRAL_RADIUS_FRACTION = 0.5
# A negative click also removes the fragments that it leaves, below this fraction of the tumor.
MAX_FRAGMENT_FRACTION = 0.15


def add_tumor_voxels(scan: Volume, labels: Volume, click: Click, model: Model) -> bool | None:
    """Apply a positive click to `labels`, in place.

    Returns:
        Whether a new or replaced tumor needs review; None if a tumor was extended or confirmed.

    Raises:
        InputError: If there is no tumor to segment at the click, or no kidney near it.
    """
    prompt = replace(click.earlier, positive=(*click.earlier.positive, click.point))
    nearest = find_nearest_tumor(labels, click, LOCAL_RADIUS_MM)
    is_inside = labels.array[tuple(click.voxel)] == TUMOR
    if nearest and is_inside and nearest.contains_any_point(click.earlier.positive):
        return None
    if nearest and not is_inside and _extend_tumor(scan, labels, click, prompt, nearest, model):
        return None
    return _segment_clicked_tumor(
        scan, labels, click, prompt, nearest if is_inside else None, model
    )


def remove_tumor_voxels(scan: Volume, labels: Volume, click: Click, model: Model) -> None:
    """Apply a negative click to `labels`, in place. A click outside every tumor changes nothing."""
    clicked = find_nearest_tumor(labels, click, 0)
    if clicked is None:
        return
    prompt = replace(click.earlier, negative=(*click.earlier.negative, click.point))
    box = union_boxes([get_box_around_index(click.voxel, CLICK_BOX_RADIUS_MM, scan), clicked.box])
    prediction = predict_ensemble_in_box(scan, box, _zoom_to_tumor(model, clicked), prompt)
    region, index = labels.crop(box), click.get_index_in(box)
    tumor = get_component_at(region.array == TUMOR, index)
    centroid = np.argwhere(clicked.mask.array).mean(axis=0)
    offset = (click.get_index_in(clicked.box) - centroid) / clicked.mask.array.shape
    is_central = 2 * np.linalg.norm(offset) < CENTRAL_RADIUS_FRACTION
    # If the networks insist on the tumor's center, only the whole tumor can be meant.
    if (
        is_central
        and prediction.labels[index] == TUMOR
        and not clicked.contains_any_point(click.earlier.positive)
    ):
        removed = tumor
    else:
        removed = find_click_error(tumor, tumor & (prediction.labels != TUMOR), region, index)
    for fragment_box, voxels in find_connected_components(tumor & ~removed):
        is_small = np.count_nonzero(voxels) < MAX_FRAGMENT_FRACTION * np.count_nonzero(tumor)
        fragment = TumorComponent(fragment_box, region.crop(fragment_box).with_array(voxels))
        if is_small and not fragment.contains_any_point(click.earlier.positive):
            removed[fragment_box] |= voxels
    _relabel_as_non_tumor(region, removed, prediction, model)


def _extend_tumor(
    scan: Volume,
    labels: Volume,
    click: Click,
    prompt: ClickPrompt,
    tumor: TumorComponent,
    model: Model,
) -> bool:
    """Add the missed part at the click, or return False if that is a separate mass."""
    box = get_box_around_index(click.voxel, CLICK_BOX_RADIUS_MM, scan)
    for _ in range(MAX_BOX_GROWTHS):
        prediction = predict_ensemble_in_box(scan, box, _zoom_to_tumor(model, tumor), prompt)
        region, index = labels.crop(box), click.get_index_in(box)
        is_tumor = region.array == TUMOR
        added = find_click_error(~is_tumor, (prediction.labels == TUMOR) & ~is_tumor, region, index)
        box = extend_box_sides_touched_by_mask(box, added, scan)
        if box == prediction.box:
            break
    if not (get_component_at(added | is_tumor, index) & is_tumor).any():
        return False
    _label_tumor_at_click(labels, prediction.box, added, model)
    return True


def _segment_clicked_tumor(
    scan: Volume,
    labels: Volume,
    click: Click,
    prompt: ClickPrompt,
    old_tumor: TumorComponent | None,
    model: Model,
) -> bool | None:
    """Segment the whole tumor at the click, and replace `old_tumor` if that differs greatly."""
    thresholds = model.manifest.clicks
    box = get_box_around_index(click.voxel, CLICK_BOX_RADIUS_MM, scan)
    if old_tumor:
        box = union_boxes([box, pad_box(old_tumor.box, LOCAL_RADIUS_MM, scan)])
    for _ in range(MAX_BOX_GROWTHS):
        prediction = predict_ensemble_in_box(scan, box, _zoom_to_tumor(model, old_tumor), prompt)
        region, index = labels.crop(box), click.get_index_in(box)
        tumor = _threshold_at_peak(prediction, region, index, model)
        box = extend_box_sides_touched_by_mask(box, tumor, scan)
        if box == prediction.box:
            break
    if not tumor.any() or not _is_at_kidney(scan, region, tumor, prediction, index, model):
        name = format_point(click.point)
        raise InputError(name, "no tumor can be segmented here, at or beside a kidney")

    probability = prediction.probabilities[TUMOR_CHANNEL][tumor].mean() / PROBABILITY_SCALE
    tumor_box, needs_review = prediction.box, bool(probability < thresholds.sure_probability)
    if model.manifest.refinement_network:
        local_box = find_bounding_box(tumor)
        assert local_box
        refined = refine_mask(scan, translate_box(local_box, tumor_box), tumor[local_box], model)
        aim_box = get_box_around_index(
            np.array(click.get_index_in(refined.prediction.box)),
            thresholds.aim_mm,
            scan.crop(refined.prediction.box),
        )
        values = refined.prediction.probabilities[TUMOR_CHANNEL][refined.mask]
        needs_review = (
            not refined.mask[aim_box].any()
            or values.mean() < thresholds.sure_probability * PROBABILITY_SCALE
        )
        if not needs_review:
            tumor_box, tumor = refined.prediction.box, refined.mask
    if old_tumor:
        old_voxels = get_component_at(region.array == TUMOR, index)
        overlap = np.count_nonzero(labels.array[tumor_box][tumor] == TUMOR)
        if 2 * overlap >= CONFIRMED_DICE * (np.count_nonzero(tumor) + np.count_nonzero(old_voxels)):
            return None
        _relabel_as_non_tumor(region, old_voxels, prediction, model)
    _label_tumor_at_click(labels, tumor_box, tumor, model)
    return bool(needs_review)


def _label_tumor_at_click(labels: Volume, box: Box, voxels: Array, model: Model) -> None:
    labels.array[box][voxels] = TUMOR
    local_box = find_bounding_box(voxels)
    assert local_box
    remove_partial_volume_labels(
        labels, translate_box(local_box, box), model.manifest.refinement.skin_mm
    )


def _zoom_to_tumor(model: Model, tumor: TumorComponent | None) -> Model:
    diameter_mm = measure_cross_section_diameter_mm(tumor.mask) if tumor else 0
    return scale_ensemble_to_lesion_size(model, max(diameter_mm, MIN_ZOOM_DIAMETER_MM))


def _threshold_at_peak(
    prediction: Prediction, region: Volume, index: VoxelIndex, model: Model
) -> Array:
    """Return the tumor at a click. A faint one is thresholded at half its peak."""
    thresholds, probability = model.manifest.clicks, prediction.probabilities[TUMOR_CHANNEL]
    aim_box = get_box_around_index(np.array(index), thresholds.aim_mm, region)
    peak = int(probability[aim_box].max())
    if peak < thresholds.faintest_probability * PROBABILITY_SCALE:
        return np.zeros(probability.shape, bool)
    mask = probability > peak / 2
    is_tumor = region.array == TUMOR
    other_tumors = is_tumor & ~get_component_at(is_tumor, index)
    # So low a threshold would take in the halo of another tumor, and enlarge that.
    if peak < thresholds.sure_probability * PROBABILITY_SCALE and other_tumors.any():
        mask &= ndimage.distance_transform_edt(~other_tumors, region.spacing_mm) > thresholds.aim_mm
    if not mask[index]:
        index = tuple(
            np.argwhere(probability[aim_box] == peak)[0] + [side.start for side in aim_box]
        )
    return get_component_at(mask, index)


def _is_at_kidney(
    scan: Volume,
    region: Volume,
    tumor: Array,
    prediction: Prediction,
    index: VoxelIndex,
    model: Model,
) -> bool:
    thresholds, kidney = model.manifest.clicks, region.array != BACKGROUND
    # A kidney that the mask lacks counts too, but not the rim that a click induces anywhere.
    for box, component in find_connected_components(prediction.labels == KIDNEY):
        volume_ml = np.count_nonzero(component) * scan.voxel_volume_ml
        kidney[box] |= component & (volume_ml >= thresholds.missed_kidney_ml)
    if (tumor & kidney).any():
        return True
    if kidney.any():
        distance_mm = compute_min_surface_distance_mm(
            region.with_array(tumor), region.with_array(kidney)
        )
        if distance_mm <= thresholds.kidney_within_mm:
            return True
    # A tumor that has replaced its kidney is predicted without the click too.
    return bool(predict_ensemble_in_box(scan, prediction.box, model).labels[index] == TUMOR)


def _relabel_as_non_tumor(
    region: Volume, voxels: Array, prediction: Prediction, model: Model
) -> None:
    probabilities, thresholds = prediction.probabilities[:, voxels], model.manifest.thresholds
    region.array[voxels] = threshold_probabilities(
        probabilities, thresholds, PROBABILITY_SCALE, with_tumor=False
    )
