"""Decisions on tumor candidates and kidney regions, from probability maps of known shape."""

import numpy as np
import pytest
from helpers.scans import create_sphere_mask

from KidneyTumorSegLib import Volume
from KidneyTumorSegLib.image.boxes import get_full_box
from KidneyTumorSegLib.inference.ensemble import Prediction
from KidneyTumorSegLib.inference.voting import threshold_probabilities
from KidneyTumorSegLib.models.manifest import BUNDLED_MODEL_DIRECTORY, read_manifest
from KidneyTumorSegLib.segmentation.candidates import (
    Candidate,
    CandidateClass,
    classify_candidate,
    find_candidates,
)
from KidneyTumorSegLib.segmentation.kidney_regions import is_kidney_tissue
from KidneyTumorSegLib.segmentation.labeling import label_candidates

MANIFEST = read_manifest(BUNDLED_MODEL_DIRECTORY)
THRESHOLDS = MANIFEST.candidates
CANONICAL_AFFINE = np.array([[0, 0, -2.0, 0], [0, -2.0, 0, 0], [-2.0, 0, 0, 0], [0, 0, 0, 1]])
GRID = Volume(np.zeros((50, 50, 110), np.uint8), CANONICAL_AFFINE)
# Millimeters along the array's axes, from its first voxel.
KIDNEY_CENTER, AT_KIDNEY, APART = (50, 50, 40), (50, 50, 70), (50, 50, 170)
BELOW_TUMOR_THRESHOLD = THRESHOLDS.tumor_probability - 0.02


def decide_mass(
    center,
    diameter_mm,
    probability,
    has_kidney=True,
    cyst_probability=0,
    mass_hu=10,
    coarse_map=None,
):
    mass = create_sphere_mask(GRID, -np.flip(center), diameter_mm / 2)
    kidney = create_sphere_mask(GRID, -np.flip(KIDNEY_CENTER), 30) & has_kidney
    channels = [kidney | mass, probability * mass, cyst_probability * mass, 0 * mass]
    probabilities = np.rint(np.array(channels, float) * 255).astype(np.uint8)
    labels = threshold_probabilities(probabilities, MANIFEST.thresholds, 255)
    prediction = Prediction(get_full_box(labels), labels, probabilities)
    candidates = find_candidates(GRID.with_array(mass * np.int16(mass_hu)), prediction, MANIFEST)
    return label_candidates(
        GRID.with_array(labels), prediction, candidates, coarse_map, MANIFEST
    ), mass


def test_confident_candidate_is_a_tumor_without_review_flag():
    result, mass = decide_mass(AT_KIDNEY, 16, 0.95)
    np.testing.assert_array_equal(result.labels == 2, mass)
    assert (result.possible_lesions, result.tumors_to_review) == ([], {})


def test_small_uncertain_candidate_is_a_possible_lesion():
    result, _ = decide_mass(AT_KIDNEY, 16, BELOW_TUMOR_THRESHOLD)
    assert len(result.possible_lesions) == 1 and not (result.labels == 2).any()


def test_large_uncertain_candidate_is_a_tumor_flagged_for_review():
    result, mass = decide_mass(AT_KIDNEY, 34, BELOW_TUMOR_THRESHOLD)
    np.testing.assert_array_equal(result.labels == 2, mass)
    assert len(result.tumors_to_review) == 1


def test_suspicious_candidate_labeled_as_cyst_is_still_listed():
    result, mass = decide_mass(AT_KIDNEY, 16, BELOW_TUMOR_THRESHOLD, cyst_probability=0.8)
    assert (result.labels[mass] == 3).all() and len(result.possible_lesions) == 1


def test_cyst_probability_of_a_dense_mass_counts_as_tumor_probability():
    result, mass = decide_mass(AT_KIDNEY, 16, 0.45, cyst_probability=0.4, mass_hu=70)
    np.testing.assert_array_equal(result.labels == 2, mass)


def test_mass_that_the_localization_network_rejects_is_only_listed():
    coarse_map = GRID.with_array(create_sphere_mask(GRID, -np.flip(KIDNEY_CENTER), 30) * 1.0)
    result, mass = decide_mass((50, 50, 94), 46, 0.7, coarse_map=coarse_map)
    assert len(result.possible_lesions) == 1 and not result.labels[mass].any()
    assert np.count_nonzero(result.labels == 1) > 13_000


def test_large_mass_that_only_refinement_doubts_stays_a_tumor():
    candidate = Candidate((), GRID, 0.4, 0.77, 1, axial_long_axis_mm=50)
    assert classify_candidate(candidate, THRESHOLDS) == CandidateClass.UNCERTAIN_TUMOR


def test_tumor_without_any_kidney_is_kept():
    result, mass = decide_mass(APART, 50, 0.9, has_kidney=False)
    np.testing.assert_array_equal(result.labels == 2, mass)


def test_small_tumor_apart_from_the_kidney_is_listed():
    result, _ = decide_mass(APART, 16, 0.95)
    assert not (result.labels == 2).any()
    assert [lesion.reason for lesion in result.possible_lesions] == [
        "it may lie outside the kidney"
    ]


def test_large_tumor_beside_a_stray_position_is_never_dropped():
    result, mass = decide_mass((84, 84, 80), 28, 0.9)
    np.testing.assert_array_equal(result.labels == 2, mass)


@pytest.mark.parametrize(
    ("probability", "coarse_probability", "volume_ml", "expected"),
    [
        pytest.param(0.97, 0.0, 150, True, id="transplant"),
        pytest.param(0.95, 0.8, 10, True, id="truncated kidney"),
        pytest.param(0.95, 0.1, 20, False, id="femoral head"),
        pytest.param(0.8, 0.7, 20, False, id="prostate"),
        pytest.param(0.6, 0.5, 150, False, id="low probability"),
    ],
)
def test_kidney_region_decision(probability, coarse_probability, volume_ml, expected):
    component = GRID.with_array(np.ones((volume_ml // 5, 25, 25), bool))
    coarse_map = GRID.with_array(np.full(GRID.array.shape, coarse_probability))
    assert is_kidney_tissue(component, probability, coarse_map, MANIFEST.kidneys) is expected
