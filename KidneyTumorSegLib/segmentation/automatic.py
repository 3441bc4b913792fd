"""Automatic segmentation of a canonical scan: localize, predict, refine, classify, clean up."""

import numpy as np

from ..image.memory_order import sort_axes_by_stride
from ..image.volume import Array, Volume
from ..inference.ensemble import Prediction
from ..inference.localization import find_search_boxes, predict_coarse_map
from ..inference.search import merge_predictions, predict_growing_boxes, predict_whole_slices
from ..models.loading import Model
from ..postprocessing.cleanup import apply_cleanup_steps
from ..utils.callbacks import ProgressCallback, ignore_progress
from .candidates import find_candidates
from .labeling import AutomaticSegmentation, label_candidates
from .refinement import refine_candidates


def segment_automatically(
    scan: Volume, model: Model, cleanup: bool = True, progress: ProgressCallback = ignore_progress
) -> AutomaticSegmentation:
    """Segment a canonical scan. Without `cleanup`, the labels are the ensemble's vote alone."""
    manifest = model.manifest
    labels, prediction, coarse_map = predict_scan(scan, model, progress)
    if prediction is None or not cleanup:
        return AutomaticSegmentation(labels)
    if manifest.candidates is None:
        progress("Cleaning up", 0.8)
        apply_cleanup_steps(scan.with_array(labels).crop(prediction.box), manifest)
        return AutomaticSegmentation(labels)
    progress("Refining the tumors", 0.7)
    candidates = refine_candidates(
        scan, prediction, find_candidates(scan, prediction, manifest), model
    )
    progress("Cleaning up", 0.8)
    return label_candidates(scan.with_array(labels), prediction, candidates, coarse_map, manifest)


def predict_scan(
    scan: Volume, model: Model, progress: ProgressCallback = ignore_progress
) -> tuple[Array, Prediction | None, Volume | None]:
    """Run the ensemble on a canonical scan.

    Returns:
        The labels of the whole scan; the prediction around the kidneys, whose labels are a view of
        those, or None if there is none; and the localization network's map, if the model has one.
    """
    coarse_map = None
    if model.manifest.locate:
        progress("Finding the kidneys", 0.15)
        coarse_map = predict_coarse_map(scan, model)
        boxes = find_search_boxes(coarse_map, scan, model)
        progress("Segmenting", 0.3)
        # An empty prediction would only enlarge the box that encloses them all.
        predictions = [p for p in predict_growing_boxes(scan, boxes, model) if p.labels.any()]
    else:
        predictions = predict_whole_slices(scan, model, progress)
    labels = _make_empty_labels(scan.array)
    for prediction in predictions:
        labels[prediction.box] = prediction.labels
    merged = merge_predictions(predictions, labels) if predictions else None
    return labels, merged, coarse_map if model.manifest.locator else None


def _make_empty_labels(array: Array) -> Array:
    """Return zeros in `array`'s memory order. Unlike `zeros_like`, this touches no page."""
    order = sort_axes_by_stride(array)
    return np.zeros(array.transpose(order).shape, np.uint8).transpose(np.argsort(order))
