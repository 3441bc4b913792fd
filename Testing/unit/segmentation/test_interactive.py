"""Positive and negative clicks, on the phantom and on real CT."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers.scans import compute_dice, create_sphere_mask, save_nifti
from scipy import ndimage

from KidneyTumorSegLib import InputError, add_tumor, measure, read_mask, segment
from KidneyTumorSegLib.models.loading import load_model
from KidneyTumorSegLib.pipeline import segment_tumor_at_point
from KidneyTumorSegLib.segmentation.interactive import apply_click

IN_TUMOR, IN_HEALTHY_KIDNEY = (-96, -48, -9), (88, -44, -12)


def remove_tumors(mask):
    return mask.with_array(np.minimum(mask.array, 1))


def paint_tumor(mask, center, radius_mm):
    return mask.with_array(np.where(create_sphere_mask(mask, center, radius_mm), 2, mask.array))


def test_positive_click_adds_missed_tumor_without_changing_other_edits(small_scan, small_result):
    edited = remove_tumors(small_result.mask)
    edited.array[20:24, 40:50, 50:60] = 2
    edited.array[10:12, 60:66, 200:206] = 3
    before = edited.array.copy()
    clicked = add_tumor(small_scan, edited, IN_TUMOR).array
    np.testing.assert_array_equal(edited.array, before)
    assert compute_dice(clicked != before, small_result.labels == 2) > 0.9
    # Beside the tumor, only the partial-volume rim may be removed.
    rim = (clicked != before) & (clicked != 2)
    assert not clicked[rim].any()
    distances_mm = ndimage.distance_transform_edt(clicked != 2, small_scan.spacing_mm)
    assert distances_mm[rim].max(initial=0) < 6


def test_positive_click_on_true_tumor_needs_no_review(phantom):
    mask = remove_tumors(phantom.truth)
    assert apply_click(phantom.scan, mask, IN_TUMOR, load_model()).needs_review is False


def test_positive_click_in_healthy_kidney_needs_review(phantom):
    mask = remove_tumors(phantom.truth)
    assert apply_click(phantom.scan, mask, IN_HEALTHY_KIDNEY, load_model()).needs_review


def test_positive_click_on_cyst_leaves_no_cyst_remnant(small_scan, small_result):
    labels = small_result.labels.copy()
    lesion = ndimage.binary_dilation(labels == 2, np.ones((1, 3, 3)))
    labels[lesion] = labels[10:12, 60:66, 200:206] = 3
    after = add_tumor(small_scan, small_result.mask.with_array(labels), IN_TUMOR).array
    assert compute_dice(after == 2, lesion) > 0.8
    assert np.array_equal(after == 3, (labels == 3) & ~lesion)


def test_positive_click_separates_tumor_merged_with_kidney(small_scan, small_result):
    merged = small_result.mask.with_array(small_result.labels.copy())
    part = merged.array[18:30, :, 190:]
    part[part == 1] = 2
    expected = small_result.labels == 2
    assert compute_dice(merged.array == 2, expected) < 0.6
    assert compute_dice(add_tumor(small_scan, merged, IN_TUMOR).array == 2, expected) > 0.9


def test_positive_click_removes_far_end_of_merged_tumor(small_scan, small_result):
    merged = small_result.mask.with_array(small_result.labels.copy())
    index, row, column = np.rint(small_scan.ras_to_index(IN_TUMOR)).astype(int)
    merged.array[:index, row - 5 : row + 5, column - 5 : column + 5] = 2
    assert len(measure(add_tumor(small_scan, merged, IN_TUMOR)).tumors) == 1


def test_positive_click_only_adds_to_truncated_tumor(small_scan, small_result):
    expected = small_result.labels == 2
    truncated = small_result.labels.copy()
    index = int(np.rint(small_scan.ras_to_index(IN_TUMOR))[0])
    truncated[:index][expected[:index]] = 1
    point = small_scan.index_to_ras(np.argwhere(expected[:index]).mean(axis=0))
    after = add_tumor(small_scan, small_result.mask.with_array(truncated), point).array
    assert (after[truncated == 2] == 2).all()
    assert compute_dice(after == 2, expected) > 0.92


def test_repeated_positive_clicks_do_not_change_the_tumor(small_result):
    first, _ = segment_tumor_at_point(small_result, IN_TUMOR)
    second, _ = segment_tumor_at_point(first, np.add(IN_TUMOR, 7))
    np.testing.assert_array_equal(second.mask.array, first.mask.array)
    assert len(second.record.annotations.clicks) == 2


def test_negative_click_restores_kidney_under_false_tumor(small_result):
    case = replace(small_result, mask=paint_tumor(small_result.mask, IN_HEALTHY_KIDNEY, 9))
    corrected, _ = segment_tumor_at_point(case, IN_HEALTHY_KIDNEY, is_positive=False)
    np.testing.assert_array_equal(corrected.mask.array == 2, small_result.labels == 2)
    assert compute_dice(corrected.mask.array == 1, small_result.labels == 1) > 0.995


def test_negative_click_removes_only_the_false_lobe(small_result):
    lobe_center = (-76, -36, -22)
    case = replace(small_result, mask=paint_tumor(small_result.mask, lobe_center, 11))
    assert len(case.size_measurements.tumors) == 1
    corrected, _ = segment_tumor_at_point(case, lobe_center, is_positive=False)
    expected = small_result.labels == 2
    assert compute_dice(case.mask.array == 2, expected) < 0.9
    assert compute_dice(corrected.mask.array == 2, expected) > 0.94


def test_negative_click_outside_tumors_changes_nothing(small_result):
    case, _ = segment_tumor_at_point(small_result, IN_HEALTHY_KIDNEY, is_positive=False)
    np.testing.assert_array_equal(case.mask.array, small_result.labels)


def test_background_at_option_removes_tumor_from_stored_result(run, small_scan, tmp_path):
    arguments = ["segment", save_nifti(small_scan, tmp_path / "ct.nii"), "-o", tmp_path / "out"]
    run(*arguments, "--outlines-only")
    run(*arguments, "--outlines-only", "--background-at", ",".join(map(str, IN_TUMOR)))
    document = json.loads((tmp_path / "out" / "ct" / "measurements.json").read_text())
    assert (document["tumors"], document["origin"]["background_at"]) == ([], [list(IN_TUMOR)])


@pytest.mark.parametrize(
    ("point", "cause"),
    [((0, 0, 500), "outside the scan"), ((0, 60, 0), "kidney"), ((0, float("nan"), 0), "outside")],
)
def test_positive_click_far_from_kidneys_is_rejected(phantom, point, cause):
    with pytest.raises(InputError, match=cause):
        add_tumor(phantom.scan, phantom.truth, point)


def test_clicks_segment_each_small_tumor_of_real_scan(whole_scan):
    ground_truth = read_mask(whole_scan.with_name("segmentation.nii.gz"))
    points = [tumor.point_ras_mm for tumor in measure(ground_truth).tumors]
    result = segment(whole_scan, tumor_at=points, outlines_only=True)
    assert len(result.measurements.tumors) >= len(points) == 3
    assert compute_dice(result.labels == 2, ground_truth.array == 2) > 0.7
