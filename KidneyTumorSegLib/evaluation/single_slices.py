"""Scores a single labeled slice at the level of the networks and the candidate thresholds.

One slice is too little for localization and for the kidney filters, so they are left out.
"""

import numpy as np

from ..image.boxes import find_connected_components, get_full_box
from ..image.orientation import to_canonical
from ..image.volume import Array, Box, Volume
from ..inference.ensemble import predict_ensemble_in_box
from ..measurement.diameters import find_interior_point, measure_axial_long_axis_mm
from ..models.loading import Model
from ..segmentation.candidates import CandidateClass, classify_candidate, find_candidates
from ..segmentation.labeling import TUMOR_CLASSES
from ..segmentation.refinement import refine_candidates
from ..terminology.labels import KIDNEY, TUMOR
from .metrics import Metrics, compute_kits19_dice, count_detections


def evaluate_single_slice(
    scan: Volume, ground_truth: Volume, model: Model
) -> tuple[Volume, Metrics]:
    """Return the predicted labels and the metrics. Sizes are the axial long axis in this slice."""
    scan, ground_truth, manifest = to_canonical(scan), to_canonical(ground_truth), model.manifest
    prediction = predict_ensemble_in_box(scan, get_full_box(scan.array), model)
    labels, lesion_points = prediction.labels, []
    if manifest.candidates:
        candidates = refine_candidates(
            scan, prediction, find_candidates(scan, prediction, manifest), model
        )
        labels[labels == TUMOR] = KIDNEY
        for candidate in candidates:
            decision = classify_candidate(candidate, manifest.candidates)
            if decision in TUMOR_CLASSES:
                labels[candidate.box][candidate.mask.array] = TUMOR
            elif decision == CandidateClass.POSSIBLE_LESION:
                lesion_points.append(find_interior_point(candidate.mask))

    def get_component_mask_and_long_axis(box: Box, voxels: Array) -> tuple[Volume, float]:
        mask = scan.with_array(np.zeros(labels.shape, bool))
        mask.array[box] = voxels
        return mask, measure_axial_long_axis_mm(mask.crop(box))

    true_tumors, predicted_tumors = (
        [
            get_component_mask_and_long_axis(*component)
            for component in find_connected_components(array == TUMOR)
        ]
        for array in (ground_truth.array, labels)
    )
    metrics = compute_kits19_dice(labels, ground_truth.array)
    return scan.with_array(labels), metrics | count_detections(
        true_tumors, predicted_tumors, lesion_points
    )
