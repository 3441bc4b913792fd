"""Readable scans and masks that would give a wrong side or size without a check."""

import numpy as np
import pytest
from helpers.scans import save_nifti
from helpers.shapes import (
    BOTH_KIDNEYS,
    LEFT_KIDNEY,
    create_ct_for_mask,
    draw_mask,
    get_warning_codes,
    make_ellipsoid,
)
from scipy.spatial.transform import Rotation

from KidneyTumorSegLib import Case, InputError, Volume, measure, plan, read_mask, read_scan

COARSE_GRID = {"spacing": (2, 2, 3)}
LEFT_TUMOR = (make_ellipsoid((-95, 0, 0), 14), 2)


@pytest.fixture(scope="module")
def mask():
    return draw_mask([*BOTH_KIDNEYS, LEFT_TUMOR], **COARSE_GRID)


def transform_header(volume, matrix):
    affine = volume.affine.copy()
    affine[:3] = matrix @ affine[:3]
    return Volume(volume.array, affine)


@pytest.mark.parametrize("has_both_kidneys", [True, False])
@pytest.mark.parametrize("roll_degrees", [15, 100, -100, 150])
def test_decubitus_position_removes_laterality(data, roll_degrees, has_both_kidneys):
    directory = data / "slabs" / "case_00038"
    labels, scan = read_mask(directory), read_scan(directory, 1)
    (expected,) = {tumor.side for tumor in measure(labels, scan).tumors}
    if not has_both_kidneys:
        labels.array[Case(labels).instances.kidneys[expected == "left"].components[0].box] = 0
    rotation = Rotation.from_euler("z", roll_degrees, degrees=True).as_matrix()
    measurements = measure(*(transform_header(volume, rotation) for volume in (labels, scan)))
    is_rolled = abs(roll_degrees) > 45
    assert {tumor.side for tumor in measurements.tumors} == {None if is_rolled else expected}
    assert measurements.has_warning("orientation_contradicted") == is_rolled


@pytest.mark.parametrize("padding_hu", [-3024, -1024, 0])
@pytest.mark.parametrize("region", [np.s_[:, :, :18], np.s_[:22]], ids=["slices", "lateral"])
def test_padding_truncates_kidney(mask, padding_hu, region):
    labels, scan = mask.with_array(mask.array.copy()), create_ct_for_mask(mask)
    labels.array[region], scan.array[region] = 0, padding_hu
    measurements = plan(labels, scan, egfr=80)
    assert measurements.kidneys[0].cut_off and measurements.has_warning("kidney_cut_off")
    assert (measurements.kidneys[0].share_of_total, measurements.egfr) == (None, None)


def test_identity_affine_removes_laterality(mask):
    measurements = measure(Volume(mask.array.repeat(2, axis=0), np.eye(4)))
    assert get_warning_codes(measurements)[0] == "default_geometry"
    assert measurements.tumors[0].side is None


def test_scan_file_with_identity_affine_is_rejected(mask, tmp_path):
    path = save_nifti(Volume(create_ct_for_mask(mask).array, np.eye(4)), tmp_path / "ct.nii")
    with pytest.raises(InputError, match="voxel size and orientation are defaults"):
        read_scan(path)


@pytest.mark.parametrize(
    ("offset_hu", "expected_codes"),
    # At -100 HU, the tumor also has the attenuation of fat.
    [(0, []), (100, ["hu_offset"]), (-100, ["hu_offset", "implausible_tumor"])],
)
def test_intensity_offset_raises_warning(phantom, offset_hu, expected_codes):
    measurements = measure(phantom.truth, phantom.scan.with_array(phantom.scan.array + offset_hu))
    assert get_warning_codes(measurements) == expected_codes


def test_pediatric_body_size_raises_warning(phantom):
    volumes = (transform_header(v, 0.55 * np.eye(3)) for v in (phantom.truth, phantom.scan))
    assert measure(*volumes).has_warning("small_body")


def test_kidney_label_on_fat_raises_warning(mask):
    scan = create_ct_for_mask(mask)
    assert measure(mask, scan.with_array(np.roll(scan.array, 12, 0))).has_warning("ct_mismatch")


def test_empty_slice_inside_tumor_raises_warning(mask):
    labels = mask.array.copy()
    labels[:, :, round(mask.ras_to_index((0, 0, 0))[2])] = 0
    assert measure(mask.with_array(labels)).has_warning("empty_slices")


def test_command_rejects_mask_with_alternate_slices_empty(run, mask, tmp_path):
    labels = mask.array.copy()
    labels[:, :, 1::2] = 0
    path = save_nifti(mask.with_array(labels), tmp_path / "mask.nii")
    assert "empty slices at S" in run("measure", path, status=1).output


def test_detached_stroke_is_stray_mark(mask):
    labels = mask.array.copy()
    labels[2:26, 2:4, 2] = 2
    measurements = measure(mask.with_array(labels))
    assert (len(measurements.tumors), len(measurements.stray_marks)) == (1, 1)


def test_isthmus_tumor_has_no_side():
    isthmus, tumor = make_ellipsoid((0, 5, -40), (70, 10, 12)), make_ellipsoid((0, 22, -40), 15)
    measurements = plan(draw_mask([*BOTH_KIDNEYS, (isthmus, 1), (tumor, 2)], **COARSE_GRID))
    assert measurements.tumors[0].side is None
    assert get_warning_codes(measurements) == ["kidneys_fused", "tumor_crosses_midline"]


def test_tumor_touching_both_kidneys_is_not_horseshoe():
    tumor = make_ellipsoid((-10, 0, 0), (65, 30, 30))
    measurements = measure(draw_mask([*BOTH_KIDNEYS, (tumor, 2)], **COARSE_GRID))
    assert get_warning_codes(measurements) == ["kidneys_bridged", "tumor_crosses_midline"]
    assert [kidney.side for kidney in measurements.kidneys] == ["left", "right"]


def test_tumor_that_replaces_kidney_is_not_described_as_detached():
    measurements = plan(draw_mask([*BOTH_KIDNEYS, (LEFT_KIDNEY, 2)], **COARSE_GRID))
    assert measurements.tumors[0].withheld["renal_score"].startswith("no kidney parenchyma")
    assert any("replaced that kidney" in warning.message for warning in measurements.warnings)
