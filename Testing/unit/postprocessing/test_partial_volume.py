"""Removal of the partial-volume rim, on the phantom's spherical tumor."""

import numpy as np
import pytest
from helpers.scans import create_sphere_mask

from KidneyTumorSegLib import plan
from KidneyTumorSegLib.image.boxes import find_bounding_box
from KidneyTumorSegLib.postprocessing.partial_volume import remove_kidney_rim


def test_rim_is_removed_without_changing_parenchyma_or_tumor(phantom):
    truth = phantom.truth
    mask = truth.with_array(truth.array.copy())
    rim = create_sphere_mask(mask, (-96, -48, -9), 19) & (mask.array == 0)
    mask.array[rim] = 1
    remove_kidney_rim(mask, find_bounding_box(mask.array == 2), 2)
    expected_fraction = plan(truth).tumors[0].exophytic_share
    assert plan(mask).tumors[0].exophytic_share == pytest.approx(expected_fraction, abs=0.12)
    assert np.mean(mask.array[rim] == 0) > 0.6
    assert np.mean(mask.array[truth.array == 1] == 1) > 0.998
    np.testing.assert_array_equal(mask.array == 2, truth.array == 2)


def test_segmented_phantom_tumor_has_true_exophytic_fraction_and_volume(phantom, small_result):
    expected, actual = plan(phantom.truth).tumors[0], small_result.measurements.tumors[0]
    assert actual.exophytic_share == pytest.approx(expected.exophytic_share, abs=0.15)
    assert actual.volume_ml == pytest.approx(expected.volume_ml, rel=0.15)
