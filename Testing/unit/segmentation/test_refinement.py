"""Refinement of rough first-pass masks, on the phantom's spherical tumor."""

import numpy as np
import pytest
from helpers.scans import compute_dice, create_sphere_mask

from KidneyTumorSegLib.image.boxes import get_full_box
from KidneyTumorSegLib.inference.ensemble import Prediction
from KidneyTumorSegLib.models.loading import load_model
from KidneyTumorSegLib.segmentation.candidates import find_candidates
from KidneyTumorSegLib.segmentation.labeling import label_candidates
from KidneyTumorSegLib.segmentation.refinement import refine_candidates

TUMOR_CENTER = (-96, -48, -9)


def refine_first_pass(phantom, first_mask, tumor_probability):
    """Finish the segmentation as if the ensemble had predicted these uint8 probabilities."""
    labels = np.where(first_mask, 2, np.minimum(phantom.truth.array, 1)).astype(np.uint8)
    probabilities = np.zeros((4, *labels.shape), np.uint8)
    probabilities[0], probabilities[1] = 255 * (labels > 0), tumor_probability
    prediction, model = Prediction(get_full_box(labels), labels, probabilities), load_model()
    candidates = find_candidates(phantom.scan, prediction, model.manifest)
    candidates = refine_candidates(phantom.scan, prediction, candidates, model)
    mask = phantom.scan.with_array(labels)
    return label_candidates(mask, prediction, candidates, None, model.manifest).labels, candidates


@pytest.mark.parametrize(
    ("center", "diameter_mm"),
    [(TUMOR_CENTER, 22), (TUMOR_CENTER, 48), ((-91, -44, -3), 30)],
    ids=["too small", "too large", "off center"],
)
def test_rough_mask_is_refined_to_the_true_tumor(phantom, center, diameter_mm):
    first_mask = create_sphere_mask(phantom.scan, center, diameter_mm / 2)
    expected = phantom.truth.array == 2
    assert compute_dice(first_mask, expected) < 0.7
    labels, _ = refine_first_pass(phantom, first_mask, 220 * first_mask)
    assert compute_dice(labels == 2, expected) > 0.9
    ends = [np.flatnonzero(mask.any(axis=(1, 2)))[[0, -1]] for mask in (labels == 2, expected)]
    np.testing.assert_allclose(*ends, atol=1)
    assert compute_dice(labels > 0, phantom.truth.array > 0) > 0.98


def test_weak_candidate_in_healthy_kidney_does_not_become_a_tumor(phantom):
    first_mask = create_sphere_mask(phantom.scan, (84, -42, -12), 8)
    assert not (refine_first_pass(phantom, first_mask, 150 * first_mask)[0] == 2).any()


def test_lobe_removed_by_refinement_is_a_separate_candidate(phantom):
    lobe = create_sphere_mask(phantom.scan, (-76, -36, -22), 10)
    first_mask = (phantom.truth.array == 2) | lobe
    _, (tumor, removed, *_) = refine_first_pass(phantom, first_mask, 200 * first_mask)
    assert tumor.axial_long_axis_mm == pytest.approx(34, abs=3)
    assert np.mean(lobe[removed.box][removed.mask.array]) > 0.9


def test_confident_second_tumor_that_touches_the_first_is_kept(phantom):
    second = create_sphere_mask(phantom.scan, (-80, -36, -20), 8)
    first_mask = (phantom.truth.array == 2) | second
    labels, _ = refine_first_pass(phantom, first_mask, np.where(second, 255, 220 * first_mask))
    assert (labels[second] == 2).all()
