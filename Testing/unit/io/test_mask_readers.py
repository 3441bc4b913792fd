"""Reading of label maps and mask directories, and the handling of isolated voxels."""

import json

import nibabel
import numpy as np
import pytest
from helpers.scans import ALL_48_ORIENTATIONS, save_nifti
from helpers.shapes import (
    BOTH_KIDNEYS,
    LEFT_KIDNEY,
    RIGHT_KIDNEY,
    draw_mask,
    get_warning_codes,
    make_ellipsoid,
)

from KidneyTumorSegLib import Case, InputError, export_all, measure, plan, read_mask
from KidneyTumorSegLib.batch.measure_masks import MeasureOptions, measure_masks
from KidneyTumorSegLib.image.grid_alignment import are_masks_equal
from KidneyTumorSegLib.io.readers import read_mask_file

TUMOR_SHAPE, CYST_SHAPE = make_ellipsoid((-87, 12, 25), 14), make_ellipsoid((80, -10, 25), 7)
AORTA_SHAPE = make_ellipsoid((-10, 0, 0), (9, 9, 60))


def draw_coarse_mask(*shapes):
    return draw_mask(shapes, spacing=(2, 2, 2.5))


def set_voxels(mask, label, *points_ras_mm):
    labels = mask.array.copy()
    labels[tuple(np.rint(mask.ras_to_index(points_ras_mm)).astype(int).T)] = label
    return mask.with_array(labels)


@pytest.fixture(scope="module")
def reference_mask():
    return draw_coarse_mask((LEFT_KIDNEY, 1), (RIGHT_KIDNEY, 1), (TUMOR_SHAPE, 2), (CYST_SHAPE, 3))


@pytest.fixture(scope="module")
def speckled_mask(reference_mask):
    """`reference_mask` with two tiny tumor components."""
    return set_voxels(reference_mask, 2, (70, 0, -30), (72, 0, -30), (0, 30, 0))


@pytest.fixture(scope="module")
def speckled_measurements(speckled_mask):
    return plan(speckled_mask, egfr=80)


@pytest.fixture
def structure_directory(tmp_path):
    """A directory in TotalSegmentator's layout, with two empty masks and no tumor."""
    shapes = {
        "kidney_left": LEFT_KIDNEY,
        "kidney_right": RIGHT_KIDNEY,
        "kidney_cyst_right": CYST_SHAPE,
        "aorta": AORTA_SHAPE,
    }
    for name, shape in shapes.items():
        save_nifti(draw_coarse_mask((shape, 1)), tmp_path / f"{name}.nii.gz")
    for name in ("kidney_cyst_left", "skull"):
        save_nifti(draw_coarse_mask(), tmp_path / f"{name}.nii.gz")
    return tmp_path


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
@pytest.mark.parametrize("max_label", [2, 3])
def test_nearly_integer_labels_are_rounded(reference_mask, tmp_path, dtype, max_label):
    labels = reference_mask.array.clip(max=max_label)
    image = nibabel.Nifti1Image(labels * 0.99999, reference_mask.affine, dtype=dtype)
    image.to_filename(tmp_path / "m.nii")
    assert are_masks_equal(read_mask(tmp_path / "m.nii"), reference_mask.with_array(labels))


@pytest.mark.parametrize(
    "values",
    [(2, 3, 0), (3, 2, 3), (2, 2, 0), (2, 2, 1), (2, 3, 1), (1, 2, 3), (1, 3, 2), (300, 7, 9)],
)
def test_nonstandard_label_values_require_labels_argument(tmp_path, values):
    left, right, tumor = values
    regions = draw_coarse_mask((LEFT_KIDNEY, 1), (RIGHT_KIDNEY, 2), (TUMOR_SHAPE, 3))
    relabeled = regions.with_array(np.array([0, *values], np.int16)[regions.array])
    path = save_nifti(relabeled, tmp_path / "m.nii")
    (result,) = measure_masks([path], None, MeasureOptions())
    assert "--labels kidney=" in result.error
    if 1 not in (left, right):
        with pytest.raises(InputError, match="--labels kidney="):
            measure(path)
    has_tumor = tumor not in (0, left, right)
    labels = f"kidney={left},{right}" + f",tumor={tumor}" * has_tumor
    expected = np.array([0, 1, 1, 2 if has_tumor else min(tumor, 1)])[regions.array]
    assert np.array_equal(read_mask(path, labels).array, expected)


def test_large_tumors_are_not_mistaken_for_mislabeled_kidneys(tmp_path):
    large_tumors = [(make_ellipsoid((x, 0, 25), 42), 2) for x in (-70, 60)]
    for shapes in (large_tumors[:1], BOTH_KIDNEYS + large_tumors):
        mask = draw_coarse_mask(*shapes)
        assert are_masks_equal(read_mask(save_nifti(mask, tmp_path / "m.nii")), mask)


def test_measure_command_applies_labels_option(command, tmp_path):
    mask = draw_coarse_mask(
        (LEFT_KIDNEY, 3), (RIGHT_KIDNEY, 2), (TUMOR_SHAPE, 9), (AORTA_SHAPE, 52)
    )
    path = save_nifti(mask, tmp_path / "m.nii")
    process = command("measure", path, "--labels", "kidney=2,3", "--labels", "tumor=9", "--json")
    output = json.loads(process.stdout)
    assert [kidney["side"] for kidney in output["kidneys"]] == ["left", "right"]
    assert [tumor["volume_ml"] for tumor in output["tumors"]] == [pytest.approx(11.5, rel=0.03)]
    assert "Not counted as kidney, tumor or cyst: label 52." in process.stdout


def test_unknown_name_in_labels_option_is_usage_error(command, reference_mask, tmp_path):
    path = save_nifti(reference_mask, tmp_path / "m.nii")
    assert command("measure", path, "--labels", "liver=5").returncode == 2


@pytest.mark.parametrize(
    "labels", ["2,3", "kidney=", "kidney=0", "kidney=2,tumor=2", "kidney=two", "kidney=77"]
)
def test_invalid_labels_argument_is_rejected(reference_mask, labels):
    with pytest.raises(InputError):
        read_mask(reference_mask, labels)


def test_directory_of_binary_masks_is_merged(structure_directory, reference_mask):
    lesion = ALL_48_ORIENTATIONS[13].apply(draw_coarse_mask((TUMOR_SHAPE, 255)))
    save_nifti(lesion, structure_directory / "Lesion 1.nii")
    ct = reference_mask.with_array(reference_mask.array * np.int16(90) - 100)
    save_nifti(ct, structure_directory / "ct.nii.gz")
    (structure_directory / "statistics.json").write_text("{}")
    mask_file = read_mask_file(structure_directory)
    assert are_masks_equal(mask_file.labels, reference_mask)
    assert list(mask_file.other_segments) == ["aorta"]
    assert "other_segments" not in get_warning_codes(measure(structure_directory))
    next(structure_directory.glob("aorta.*")).rename(structure_directory / "liver.nii.gz")
    assert "other_segments" in get_warning_codes(measure(structure_directory))


def test_unrecognized_file_name_requires_labels_argument(structure_directory, reference_mask):
    save_nifti(draw_coarse_mask((TUMOR_SHAPE, 1)), structure_directory / "Roi_A.nii")
    assert not measure(structure_directory).tumors
    assert are_masks_equal(read_mask(structure_directory, "tumor=roi_a"), reference_mask)


@pytest.mark.parametrize("is_binary", [True, False])
def test_directory_with_masks_of_several_patients_is_rejected(reference_mask, tmp_path, is_binary):
    mask = draw_coarse_mask((LEFT_KIDNEY, 1)) if is_binary else reference_mask
    for number in (1, 2):
        save_nifti(mask, tmp_path / f"kidney_{number}.nii")
    with pytest.raises(InputError, match="give the file"):
        read_mask(tmp_path)


def test_tiny_components_do_not_affect_measurements(reference_mask, speckled_measurements):
    expected = plan(reference_mask, egfr=80)
    assert speckled_measurements.tumors == expected.tumors
    assert speckled_measurements.egfr == expected.egfr is not None


def test_tiny_components_give_stray_marks_warning(speckled_measurements):
    warnings = speckled_measurements.warnings
    (message,) = (warning.message for warning in warnings if warning.code == "stray_marks")
    assert "2 stray marks" in message and ", -31)" in message


def test_tiny_components_are_exported_in_mask_but_not_as_meshes(speckled_mask, tmp_path):
    export_all(Case(speckled_mask), tmp_path, "seg.nrrd,stl")
    assert are_masks_equal(read_mask(tmp_path / "segmentation.seg.nrrd"), speckled_mask)
    assert [path.name for path in tmp_path.glob("*tumor*.stl")] == ["tumor_1.stl"]


def test_isolated_voxel_is_not_counted_as_second_kidney():
    mask = draw_mask([(LEFT_KIDNEY, 1)], high=(130, 50, 85), spacing=(2, 2, 2))
    measurements = measure(set_voxels(mask, 1, (70, 0, 0)))
    assert len(measurements.kidneys) == 1
    assert {"one_kidney", "stray_marks"} <= set(get_warning_codes(measurements))


def test_small_tumor_is_counted_but_isolated_border_voxel_is_not():
    mask = draw_mask([*BOTH_KIDNEYS, (make_ellipsoid((70, 0, -30), 3), 2)])
    mask.array[100, 50, 0] = 2
    measurements = plan(mask, egfr=80)
    assert [tumor.cut_off for tumor in measurements.tumors] == [False] and measurements.egfr
    (mark,) = measurements.stray_marks
    assert mark.point_ras_mm == pytest.approx(mask.index_to_ras((100, 50, 0)), abs=0.01)
    assert "larger" in measurements.warnings[0].message
