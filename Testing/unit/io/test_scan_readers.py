"""Reading and validation of NIfTI, NRRD and MetaImage scans."""

import gzip
import tracemalloc

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from helpers.scans import assert_same_in_patient_space, save_nifti, to_sitk_image

from KidneyTumorSegLib import InputError, Volume, read_mask, read_scan
from KidneyTumorSegLib.io.validation import validate_shape

SMALL_ARRAY = np.arange(-100, -40, dtype="<i2").reshape(5, 4, 3)


@pytest.fixture(scope="module")
def scan(phantom):
    return phantom.scan.crop((slice(30, 38), slice(100, 160), slice(0, 70)))


@pytest.fixture(params=["4d.nii.gz", "4d.mha", "sequence.nrrd"])
def path_4d(request, scan, tmp_path):
    """A file with two volumes, of which the second is `scan`."""
    images = [to_sitk_image(scan.with_array(scan.array // 2)), to_sitk_image(scan)]
    image = sitk.Compose(images) if request.param == "sequence.nrrd" else sitk.JoinSeries(images)
    sitk.WriteImage(image, str(tmp_path / request.param))
    return tmp_path / request.param


def get_rejection_cause(path):
    """Assert that `read_scan` raises a one-line error that names `path`, and return its cause."""
    with pytest.raises(InputError) as exception_info:
        read_scan(path)
    assert str(exception_info.value).startswith(str(path))
    assert "\n" not in str(exception_info.value)
    return exception_info.value.cause


def save_nrrd(path, fields, array=SMALL_ARRAY):
    sizes = " ".join(map(str, array.shape))
    header = f"NRRD0005\ntype: short\ndimension: {array.ndim}\nsizes: {sizes}\nendian: little\n"
    path.write_bytes(f"{header}encoding: raw\n{fields}\n\n".encode() + array.tobytes("F"))
    return path


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.nhdr", "a.mha", "a.mhd"])
def test_itk_written_file_is_read_from_unicode_path_in_either_case(scan, tmp_path, name):
    directory = tmp_path / 'Müller\'s 腎臓 "CT"'
    directory.mkdir()
    sitk.WriteImage(to_sitk_image(scan), str(directory / name), useCompression=True)
    assert_same_in_patient_space(read_scan(directory / name), scan)
    uppercase_path = (directory / name).rename(directory / name.upper())
    assert_same_in_patient_space(read_scan(uppercase_path), scan)


@pytest.mark.parametrize(
    "variant", ["qform", "sform", "scaled", "float", "trailing axis", "meters"]
)
def test_nifti_header_variants_give_same_scan(scan, tmp_path, variant):
    array = {
        "scaled": ((scan.array + 2000) * 2).astype(np.uint16),
        "float": scan.array.astype(">f8"),
        "trailing axis": scan.array[..., None],
    }.get(variant, scan.array)
    affine = np.diag([0.001] * 3 + [1]) @ scan.affine if variant == "meters" else scan.affine
    image = nibabel.Nifti1Image(array, None)
    (image.set_qform if variant == "qform" else image.set_sform)(affine, "scanner")
    image.header.set_xyzt_units("meter" if variant == "meters" else "mm")
    if variant == "scaled":
        image.header.set_slope_inter(0.5, -2000)
    nibabel.save(image, tmp_path / "a.nii")
    assert_same_in_patient_space(read_scan(tmp_path / "a.nii"), scan)


@pytest.mark.parametrize(
    ("space", "expected_ras_mm"),
    [
        ("RAS", (8, 10, 12)),
        ("left-anterior-superior", (-8, 10, 12)),
        ('LPS\nspace units: "cm" "cm" "cm"', (-80, -100, 120)),
    ],
)
def test_nrrd_space_is_converted_to_ras_millimeters(tmp_path, space, expected_ras_mm):
    fields = f"space: {space}\nspace directions: (1,0,0) (0,2,0) (0,0,1)\nspace origin: (7,8,9)"
    scan = read_scan(save_nrrd(tmp_path / "a.nrrd", fields))
    np.testing.assert_allclose(scan.index_to_ras([1, 1, 3]), expected_ras_mm)


@pytest.mark.parametrize("list_axis", [0, 3])
def test_slicer_sequence_is_read_with_list_axis_first_or_last(tmp_path, list_axis):
    directions = ["(1,0,0)", "(0,2,0)", "(0,0,3)"]
    directions.insert(list_axis, "none")
    fields = f"space: LPS\nspace directions: {' '.join(directions)}"
    array = np.stack([SMALL_ARRAY, SMALL_ARRAY - 9], list_axis)
    second = read_scan(save_nrrd(tmp_path / "a.seq.nrrd", fields, array), series="2")
    np.testing.assert_array_equal(second.array, SMALL_ARRAY - 9)
    np.testing.assert_array_equal(second.spacing_mm, (1, 2, 3))


def test_big_endian_metaimage_with_header_offset_matches_itk(tmp_path):
    (tmp_path / "a.mhd").write_text(
        "NDims = 3\nDimSize = 5 4 3\nOrientation = 0 1 0 0 0 1 1 0 0\nPosition = 7 8 9\n"
        "ElementSize = 1 2 3\nElementByteOrderMSB = True\nHeaderSize = -1\n"
        "ElementType = MET_SHORT\nElementDataFile = a.raw\n"
    )
    (tmp_path / "a.raw").write_bytes(b"foreign" + SMALL_ARRAY.astype(">i2").tobytes("F"))
    actual, reference = read_scan(tmp_path / "a.mhd"), sitk.ReadImage(str(tmp_path / "a.mhd"))
    np.testing.assert_array_equal(actual.array, SMALL_ARRAY)
    assert actual.array.dtype.isnative
    expected_lps_mm = reference.TransformIndexToPhysicalPoint((1, 2, 1))
    np.testing.assert_allclose(actual.index_to_ras([1, 2, 1]) * [-1, -1, 1], expected_lps_mm)


def test_nrrd_without_space_directions_is_rejected(tmp_path):
    assert "no orientation" in get_rejection_cause(save_nrrd(tmp_path / "a.nrrd", "space: LPS"))


def test_metaimage_without_voxel_spacing_is_rejected(tmp_path):
    header = "NDims = 3\nDimSize = 5 4 3\nTransformMatrix = 1 0 0 0 1 0 0 0 1\n"
    header += "ElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    (tmp_path / "a.mha").write_bytes(header.encode() + SMALL_ARRAY.tobytes())
    assert "no voxel spacing" in get_rejection_cause(tmp_path / "a.mha")


@pytest.mark.parametrize("name", ["a.nhdr", "a.mhd"])
def test_detached_header_without_data_file_is_rejected(scan, tmp_path, name):
    sitk.WriteImage(to_sitk_image(scan), str(tmp_path / name))
    (tmp_path / "a.raw").unlink()
    assert "data file" in get_rejection_cause(tmp_path / name)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_checksum_mismatch_is_rejected(scan, tmp_path, name):
    noise = np.random.default_rng(0).integers(-32768, 32767, scan.array.shape, np.int16)
    path = tmp_path / name
    sitk.WriteImage(to_sitk_image(scan.with_array(noise)), str(path), useCompression=True)
    content = path.read_bytes()
    path.write_bytes(content[:40_000] + bytes(50) + content[40_050:])
    assert "corrupt" in get_rejection_cause(path)


def test_4d_file_requires_series_argument(path_4d):
    assert "2 volumes; choose with --series 1 to 2" in get_rejection_cause(path_4d)


def test_series_argument_selects_volume_of_4d_file(scan, path_4d):
    selected = read_scan(path_4d, series="2")
    assert_same_in_patient_space(selected, scan)
    assert selected.series == "2"


def test_missing_file_is_rejected(tmp_path):
    assert "no such file" in get_rejection_cause(tmp_path / "a.nii")


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"])
def test_invalid_file_content_is_rejected_without_stderr_output(scan, tmp_path, name, capfd):
    path = tmp_path / name
    sitk.WriteImage(to_sitk_image(scan), str(path))
    causes = {path.read_bytes()[:-2000]: "truncated", b"": "empty", b"text" * 99: "corrupt"}
    for content, cause in causes.items():
        path.write_bytes(content)
        assert cause in get_rejection_cause(path)
    assert not capfd.readouterr().err


def test_header_without_orientation_is_rejected(scan, tmp_path):
    nibabel.save(nibabel.Nifti1Image(scan.array, None), tmp_path / "a.nii")
    save_nrrd(tmp_path / "a.nrrd", "spacings: 1 1 3")
    header = b"NDims = 3\nDimSize = 5 4 3\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    (tmp_path / "a.mha").write_bytes(header + SMALL_ARRAY.tobytes())
    for path in tmp_path.iterdir():
        assert "no orientation" in get_rejection_cause(path)


@pytest.mark.parametrize(
    ("scale", "cause"),
    [
        ((-1, 1, 1), "left and right are unknown"),
        ((-1, -1, 1), "left and right are unknown"),
        ((1, 1, 0.5), "different voxel spacings"),
    ],
)
def test_sform_that_contradicts_qform_is_rejected(scan, tmp_path, scale, cause):
    image = nibabel.Nifti1Image(scan.array, scan.affine)
    image.set_qform(np.diag([*scale, 1]) @ scan.affine, "scanner", update_affine=False)
    nibabel.save(image, tmp_path / "a.nii")
    assert cause in get_rejection_cause(tmp_path / "a.nii")


def test_tilted_sform_takes_precedence_over_orthogonal_qform(scan, tmp_path):
    tilted_affine = scan.affine.copy()
    tilted_affine[1, 0] = 1.5
    image = nibabel.Nifti1Image(scan.array, tilted_affine)
    image.set_qform(scan.affine, "scanner", update_affine=False)
    nibabel.save(image, tmp_path / "a.nii")
    assert_same_in_patient_space(read_scan(tmp_path / "a.nii"), Volume(scan.array, tilted_affine))


@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.mha"])
def test_small_shear_is_preserved(scan, tmp_path, name):
    affine = scan.affine.copy()
    affine[0, 1] = 0.02
    sheared, path = Volume(scan.array, affine), tmp_path / name
    if name == "a.nii":
        save_nifti(sheared, path)
    else:
        sitk.WriteImage(to_sitk_image(sheared), str(path))
    assert_same_in_patient_space(read_scan(path), sheared)


def test_shape_larger_than_file_is_rejected_before_allocation(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((1000, 1000, 100))
    header.set_sform(np.eye(4), "scanner")
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(999)))
    tracemalloc.start()
    cause = get_rejection_cause(tmp_path / "a.nii.gz")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "truncated" in cause and peak_bytes < 50e6


def test_voxel_count_limit_admits_whole_body_scan():
    validate_shape((1024, 1024, 2000), "whole body")
    with pytest.raises(InputError, match="too large"):
        validate_shape((1024, 1024, 2400), "oversized")


def test_oversized_shape_is_rejected_from_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30_000, 30_000, 30_000))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(8)))
    nrrd_header = "NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\nendian: little\n"
    (tmp_path / "a.nrrd").write_text(f"{nrrd_header}encoding: raw\n\n00")
    for path in tmp_path.iterdir():
        assert "too large" in get_rejection_cause(path)


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha"])
def test_real_scan_converted_by_itk_matches_nifti(whole_scan, tmp_path, name):
    sitk.WriteImage(sitk.ReadImage(str(whole_scan)), str(tmp_path / name))
    assert_same_in_patient_space(read_scan(tmp_path / name), read_scan(whole_scan))


@pytest.mark.parametrize(
    ("transform_values", "cause"),
    [
        (lambda hu: hu.clip(0) * 3, "not a CT"),  # MR or PET
        (lambda hu: np.where(hu < -500, np.nan, hu.clip(0)), "not a CT"),
        (lambda hu: hu.clip(-25, 125), "too narrow a window"),
        (lambda hu: (hu > 0).astype(np.uint8), "not a CT"),
        (lambda hu: ((hu.clip(-160, 240) + 160) * 0.6).astype(np.uint8), "not a CT"),
        (lambda hu: (hu - hu.mean()) / hu.std(), "not a CT"),
        (np.zeros_like, "empty"),
        (lambda hu: hu[:1], "not a 3D scan"),
        (lambda hu: hu[0], "not a 3D scan"),
    ],
)
def test_image_that_is_not_3d_ct_is_rejected(scan, tmp_path, transform_values, cause):
    path = save_nifti(scan.with_array(transform_values(scan.array)), tmp_path / "a.nii")
    assert cause in get_rejection_cause(path)


def test_implausible_voxel_spacing_is_rejected(scan, tmp_path):
    in_meters = Volume(scan.array, np.diag([0.001] * 3 + [1]) @ scan.affine)
    assert "voxel spacing must be" in get_rejection_cause(save_nifti(in_meters, tmp_path / "a.nii"))


def test_boolean_volume_is_rejected_as_scan(scan):
    with pytest.raises(InputError, match="not a CT"):
        read_scan(scan.with_array(scan.array > 0))


def test_boolean_volume_is_accepted_as_mask(scan):
    assert read_mask(scan.with_array(scan.array > 0)).array.dtype == np.uint8


@pytest.mark.parametrize("value", [4, -1, 0.5, np.nan])
def test_mask_with_invalid_label_value_is_rejected(value):
    with pytest.raises(InputError, match="not a mask"):
        read_mask(Volume(np.full((3, 3, 3), value), np.eye(4)))
