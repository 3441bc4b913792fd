"""The bundled model, on real CT and on the phantom."""

import csv
import json
import math

import nibabel
import numpy as np
import pytest
from helpers.scans import (
    ALL_48_ORIENTATIONS,
    compute_dice,
    resample_scan,
    save_dicom,
    to_dicom_datasets,
)
from scipy.spatial.transform import Rotation

from KidneyTumorSegLib import Volume, measure, read_mask, read_scan, segment
from KidneyTumorSegLib.demo.phantom import TUMOR_DIAMETER_MM
from KidneyTumorSegLib.image.axis_resampling import (
    AxisSampling,
    compute_resampled_affine,
    resample_axes,
)
from KidneyTumorSegLib.image.boxes import get_full_box
from KidneyTumorSegLib.image.orientation import to_canonical


def get_warning_codes(result):
    return [warning.code for warning in result.measurements.warnings]


@pytest.fixture(scope="module")
def abdomen(whole_scan):
    return read_scan(whole_scan)


@pytest.fixture(scope="module")
def kidney_region(abdomen):
    return abdomen.crop((slice(22, 76), slice(170, 390), slice(70, 450)))


@pytest.fixture(scope="module")
def baseline(kidney_region):
    return segment(kidney_region)


def assert_similar_measurements(result, baseline):
    """Assert equal findings, within the error that resampling causes."""
    actual, expected = result.measurements, baseline.measurements
    assert [kidney.side for kidney in actual.kidneys] == ["left", "right"]
    assert {tumor.side for tumor in actual.tumors} == {expected.tumors[0].side}
    for kidney, other in zip(actual.kidneys, expected.kidneys, strict=True):
        assert kidney.volume_ml == pytest.approx(other.volume_ml, rel=0.03)
    size_mm = expected.tumors[0].axial_long_axis_mm
    assert actual.tumors[0].axial_long_axis_mm == pytest.approx(size_mm, abs=3)


def test_command_segments_whole_scan_accurately(whole_scan, whole_scan_output):
    image, mask = nibabel.load(whole_scan), nibabel.load(whole_scan_output / "segmentation.nii.gz")
    assert mask.shape == image.shape
    np.testing.assert_allclose(mask.affine, image.affine, atol=1e-4)
    truth = read_mask(whole_scan.with_name("segmentation.nii.gz")).array
    assert compute_dice(np.asarray(mask.dataobj) > 0, truth > 0) >= 0.965
    assert compute_dice(np.asarray(mask.dataobj) == 2, truth == 2) >= 0.65
    actual = json.loads((whole_scan_output / "measurements.json").read_text())
    assert [kidney["side"] for kidney in actual["kidneys"]] == ["left", "right"]
    assert {tumor["side"] for tumor in actual["tumors"]} == {"right"}
    with (whole_scan_output.parent / "summary.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert (row["name"], row["largest_tumor_side"]) == ("case_00001", "right")


def test_tumor_free_dicom_has_two_kidneys_without_tumor(data):
    actual = segment(data / "dicom" / "abdomen").measurements
    assert [kidney.side for kidney in actual.kidneys] == ["left", "right"]
    assert not actual.tumors


def test_head_scan_has_no_kidney(data):
    result = segment(data / "dicom" / "tilted_uneven_head")
    assert not result.labels.any()
    assert get_warning_codes(result) == ["no_kidney_found", "uneven_slices"]


def test_chest_scan_has_no_kidney(whole_scan):
    lung_bases = read_scan(whole_scan).crop((slice(0, 16), slice(0, 512), slice(0, 512)))
    assert get_warning_codes(segment(lung_bases)) == ["no_kidney_found"]


@pytest.mark.parametrize(("phase", "first_slice"), [("unenhanced", 55), ("late", 45)])
def test_pelvis_scan_has_no_kidney(data, phase, first_slice):
    scan = to_canonical(read_scan(data / "unlabelled" / f"kits00001_{phase}.nii.gz"))
    assert not segment(scan.with_array(scan.array[first_slice:])).labels.any()


@pytest.mark.parametrize(
    ("phase", "warning_code"), [("unenhanced", "not_enhanced"), ("late", "late_phase")]
)
def test_non_arterial_phase_is_segmented_with_warning(data, phase, warning_code):
    result = segment(data / "unlabelled" / f"kits00001_{phase}.nii.gz")
    volumes_ml = [kidney.volume_ml for kidney in result.measurements.kidneys]
    truth = measure(data / "whole" / "case_00001" / "segmentation.nii.gz")
    assert volumes_ml == pytest.approx([kidney.volume_ml for kidney in truth.kidneys], rel=0.15)
    assert warning_code in get_warning_codes(result)
    assert "left" not in [tumor.side for tumor in result.measurements.tumors]


def test_phantom_tumor_has_true_side_and_size(small_result):
    (tumor,) = small_result.measurements.tumors
    assert (tumor.side, tumor.t_category) == ("left", "T1a")
    assert tumor.axial_long_axis_mm == pytest.approx(TUMOR_DIAMETER_MM, abs=4)
    assert small_result.device.startswith("CPU, int8")


def test_mask_is_invariant_to_all_48_axis_orientations(small_scan):
    random = np.random.default_rng(0)
    start = int(random.integers(20, 24))
    scan = small_scan.crop((slice(start, start + 5), slice(0, 101), slice(131, 260)))
    expected = segment(scan).labels
    assert set(np.unique(expected)) >= {1, 2}
    for orientation in ALL_48_ORIENTATIONS:
        reoriented = orientation.apply(scan)
        stored = np.array(reoriented.array, order=random.choice(["C", "F"]))
        result = segment(reoriented.with_array(stored), outlines_only=True)
        assert result.labels.shape == stored.shape
        np.testing.assert_array_equal(to_canonical(result.mask).array, expected)


@pytest.mark.parametrize(
    "change",
    [
        lambda hu: np.where(hu < -900, np.nan, hu),
        lambda hu: np.where(hu < -900, -2048, hu),
        lambda hu: np.where(hu < -900, -3024, hu),
        lambda hu: hu.clip(-160, 310),
    ],
    ids=["nan", "-2048", "-3024", "clipped"],
)
def test_mask_is_invariant_to_padding_and_clipping(small_scan, small_result, change):
    result = segment(small_scan.with_array(change(small_scan.array)))
    np.testing.assert_array_equal(result.labels, small_result.labels)


@pytest.mark.parametrize("spacing_mm", [(0.5, 1, 1), (5, 1, 1), (3, 0.6, 1.2)])
def test_measurements_are_stable_across_voxel_spacings(kidney_region, baseline, spacing_mm):
    scale = spacing_mm / kidney_region.spacing_mm
    shape = ((np.array(kidney_region.array.shape) - 1) / scale).astype(int)
    assert_similar_measurements(
        segment(resample_scan(kidney_region, kidney_region.affine @ np.diag([*scale, 1]), shape)),
        baseline,
    )


@pytest.mark.parametrize("matrix", [(256, 256), (512, 796), (1024, 1024)])
def test_measurements_are_stable_across_matrix_sizes(abdomen, baseline, matrix):
    scan = abdomen.crop((slice(22, 76), slice(0, 512), slice(0, 512)))
    axes = [
        AxisSampling(0, 1, 54),
        *(AxisSampling(0, 512 / min(matrix), count) for count in matrix),
    ]
    affine = scan.affine @ np.diag([*(axis.step for axis in axes), 1])
    assert_similar_measurements(
        segment(Volume(resample_axes(scan.array, axes), affine), outlines_only=True), baseline
    )


def test_head_to_thigh_scan_has_only_the_true_kidneys(data):
    """One patient's chest to thighs, under another's head."""
    body = to_canonical(read_scan(data / "unlabelled" / "kits00001_late.nii.gz"))
    head = to_canonical(read_scan(data / "dicom" / "tilted_uneven_head")).array[:, ::2, ::2]
    whole = Volume(np.concatenate([head, head[::-1], head, body.array]), body.affine)
    labels = segment(whole).labels
    assert not labels[: 3 * len(head)].any()
    assert compute_dice(labels[3 * len(head) :] > 0, segment(body).labels > 0) > 0.98


def test_water_density_lesion_is_labeled_cyst(phantom):
    lesion = phantom.truth.array == 2
    water = np.random.default_rng(0).normal(5, 10, lesion.shape)
    result = segment(phantom.scan.with_array(np.where(lesion, water, phantom.scan.array)))
    assert not result.measurements.tumors
    assert compute_dice(result.labels == 3, lesion) > 0.8


def make_centered_affine(scan, steps_mm):
    affine, middle = np.eye(4), np.array(scan.array.shape) / 2
    affine[:3, :3] = steps_mm
    affine[:3, 3] = scan.index_to_ras(middle) - steps_mm @ middle
    return affine


def test_measurements_are_stable_under_oblique_axes(abdomen, kidney_region, baseline):
    rotation = Rotation.from_euler("xz", [12, 8], degrees=True).as_matrix()
    affine = make_centered_affine(kidney_region, rotation @ kidney_region.affine[:3, :3])
    assert_similar_measurements(
        segment(resample_scan(abdomen, affine, kidney_region.array.shape), outlines_only=True),
        baseline,
    )


def test_measurements_are_stable_under_gantry_tilt_with_uneven_spacing(
    abdomen, kidney_region, baseline, tmp_path
):
    steps_mm = kidney_region.affine[:3, :3].copy()
    steps_mm[:, 1] = Rotation.from_euler("x", 15, degrees=True).apply(steps_mm[:, 1])
    affine = make_centered_affine(kidney_region, steps_mm) @ np.diag([0.5, 1, 1, 1])
    slices = to_dicom_datasets(
        resample_scan(abdomen, affine, (109, *kidney_region.array.shape[1:]))
    )
    assert_similar_measurements(
        segment(save_dicom(slices[:40] + slices[40::2], tmp_path), outlines_only=True), baseline
    )


@pytest.mark.parametrize("thick_axis", [1, 2], ids=["coronal", "sagittal"])
def test_reformat_lists_both_larger_tumors(data, thick_axis):
    scan = to_canonical(read_scan(data / "dicom" / "three_phases"))
    steps = [3 / scan.spacing_mm[axis] if axis == thick_axis else 1 for axis in range(3)]
    axes = list(map(AxisSampling.from_range, get_full_box(scan.array), steps))
    reformat = Volume(resample_axes(scan.array, axes), compute_resampled_affine(axes, scan.affine))
    actual = segment(reformat, outlines_only=True).measurements
    assert actual.tumors[0].axial_long_axis_mm == pytest.approx(24, abs=3)
    findings = (*actual.tumors, *actual.possible_lesions)
    for expected in segment(scan, outlines_only=True).measurements.tumors:
        assert min(math.dist(expected.point_ras_mm, item.point_ras_mm) for item in findings) < 8
    assert [finding.side for finding in findings[:2]] == ["right", "right"]


@pytest.mark.parametrize(("side", "columns"), [("right", (100, 300)), ("left", (220, 440))])
def test_cropped_single_kidney_has_correct_side(whole_scan, side, columns):
    result = segment(read_scan(whole_scan).crop((slice(24, 74), slice(200, 360), slice(*columns))))
    assert [kidney.side for kidney in result.measurements.kidneys] == [side]
    assert "one_kidney" in get_warning_codes(result)


def test_truncated_kidney_is_flagged(abdomen):
    result = segment(abdomen.crop((slice(10, 40), slice(0, 512), slice(0, 512))))
    assert [kidney.cut_off for kidney in result.measurements.kidneys] == [True, True]


def test_mirrored_header_gives_no_side(whole_scan):
    scan = read_scan(whole_scan)
    result = segment(Volume(scan.array, np.diag([-1, 1, 1, 1]) @ scan.affine))
    assert "orientation_contradicted" in get_warning_codes(result)
    assert {kidney.side for kidney in result.measurements.kidneys} == {None}
    assert {tumor.side for tumor in result.measurements.tumors} == {None}
