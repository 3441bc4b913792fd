"""Runs the ensemble wherever a canonical scan may contain a kidney."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from ..image.boxes import (
    find_connected_components,
    get_full_box,
    merge_overlapping_boxes,
    union_boxes,
)
from ..image.volume import Array, Box, Volume
from ..models.loading import Model
from ..terminology.labels import BACKGROUND
from ..utils.callbacks import ProgressCallback
from ..utils.parallel import parallel_map
from .ensemble import (
    MAX_BOX_GROWTHS,
    PROBABILITY_SCALE,
    Prediction,
    extend_box_sides_touched_by_mask,
    predict_ensemble_in_box,
)
from .voting import FOREGROUND_CHANNEL

WHOLE_SLICE_BATCH_SIZE = 6


def predict_growing_boxes(scan: Volume, boxes: list[Box], model: Model) -> list[Prediction]:
    """Predict in each box, and again in a larger one wherever a box truncates a kidney or tumor."""
    predictions: list[Prediction] = []
    for _ in range(MAX_BOX_GROWTHS):
        predictions = [prediction for prediction in predictions if prediction.box in boxes]
        predicted_boxes = [prediction.box for prediction in predictions]
        new_boxes = [box for box in boxes if box not in predicted_boxes]
        if not new_boxes:
            break
        predictions += parallel_map(partial(predict_ensemble_in_box, scan, model=model), new_boxes)
        boxes = merge_overlapping_boxes([_choose_next_box(p, scan, model) for p in predictions])
    return predictions


def predict_whole_slices(
    scan: Volume, model: Model, progress: ProgressCallback
) -> list[Prediction]:
    """Predict everywhere; in batches of slices if every member takes one axial slice at a time."""
    members, slice_count = model.manifest.members, len(scan.array)
    is_2d = all(m.architecture == "paper_unet" and m.view == "axial" for m in members)
    batch_size = WHOLE_SLICE_BATCH_SIZE if is_2d else slice_count
    plane = get_full_box(scan.array)[1:]
    starts = range(0, slice_count, batch_size)
    boxes = [(slice(start, min(start + batch_size, slice_count)), *plane) for start in starts]
    predictions = []
    progress("Segmenting", 0.15)
    # One batch's vote uses one core, while the next batch's networks use the rest.
    pool = ThreadPoolExecutor(2)
    try:
        for prediction in pool.map(partial(predict_ensemble_in_box, scan, model=model), boxes):
            predictions.append(prediction)
            progress("Segmenting", 0.15 + 0.65 * len(predictions) / len(boxes))
    finally:
        pool.shutdown(cancel_futures=True)
    return predictions


def merge_predictions(predictions: list[Prediction], scan_labels: Array) -> Prediction:
    """Return one prediction for the enclosing box, whose labels are a view of `scan_labels`."""
    box = union_boxes(prediction.box for prediction in predictions)
    channel_count = len(predictions[0].probabilities)
    probabilities = np.zeros((channel_count, *scan_labels[box].shape), np.uint8)
    merged = Prediction(box, scan_labels[box], probabilities)
    for prediction in predictions:
        merged.crop_probabilities(prediction.box)[:] = prediction.probabilities
    return merged


def _choose_next_box(prediction: Prediction, scan: Volume, model: Model) -> Box:
    """Grow the box only for components that are large or confident enough to be kept."""
    foreground, thresholds = prediction.labels != BACKGROUND, model.manifest.kidneys
    if (
        model.manifest.candidates
        and extend_box_sides_touched_by_mask(prediction.box, foreground, scan) != prediction.box
    ):
        probability = prediction.probabilities[FOREGROUND_CHANNEL]
        for box, mask in list(find_connected_components(foreground)):
            is_small = np.count_nonzero(mask) * scan.voxel_volume_ml < thresholds.smallest_ml
            minimum = thresholds.clear_probability if is_small else thresholds.full_size_probability
            foreground[box][mask] = probability[box][mask].mean() >= minimum * PROBABILITY_SCALE
    return extend_box_sides_touched_by_mask(prediction.box, foreground, scan)
