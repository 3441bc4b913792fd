"""Reading of DICOM studies: geometry, series selection, skipped files and rejected inputs."""

import shutil
import tempfile

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from helpers.scans import (
    ALL_48_ORIENTATIONS,
    assert_same_in_patient_space,
    get_dicom_path,
    save_dicom,
    to_dicom_datasets,
    to_enhanced_dataset,
)
from pydicom.data import get_testdata_file
from pydicom.uid import SecondaryCaptureImageStorage

from KidneyTumorSegLib import InputError, Volume, read_scan
from KidneyTumorSegLib.image.geometry import build_affine_from_lps
from KidneyTumorSegLib.image.orientation import to_canonical

TO_CORONAL = ALL_48_ORIENTATIONS[16]


@pytest.fixture(scope="module")
def scan(phantom):
    crop = phantom.scan.crop((slice(26, 38), slice(120, 200), slice(60, 180)))
    return Volume(crop.array, crop.affine @ np.diag([1, 0.9, 1.1, 1]))


@pytest.fixture
def archive(scan, tmp_path):
    directory = save_dicom(to_dicom_datasets(scan), tmp_path / "ct")
    shutil.make_archive(directory, "zip", directory)
    return tmp_path / "ct.zip"


@pytest.fixture(scope="module")
def study(scan, tmp_path_factory):
    """An unenhanced axial series 2, an enhanced coronal series 3, and enhanced axial series 10."""
    series = {2: remove_enhancement(scan), 3: TO_CORONAL.apply(scan), 10: scan}
    directory = tmp_path_factory.mktemp("study")
    for number, volume in series.items():
        save_dicom(to_dicom_datasets(volume, number), directory)
    return directory


def remove_enhancement(scan):
    return scan.with_array(scan.array.clip(max=40))


def translate_superiorly(scan, offset_mm):
    affine = scan.affine.copy()
    affine[2, 3] += offset_mm
    return Volume(scan.array, affine)


def assign_numbers(datasets, keyword, start=1, slices_per_number=1):
    for index, dataset in enumerate(datasets):
        setattr(dataset, keyword, start + index // slices_per_number)
    return datasets


def to_single_series(*scans):
    return [
        dataset for scan in scans for dataset in to_dicom_datasets(scan, SeriesInstanceUID="1.2")
    ]


def omit_slices(scan, *indices):
    return [
        dataset for index, dataset in enumerate(to_dicom_datasets(scan)) if index not in indices
    ]


def truncate_file(path, length):
    path.write_bytes(path.read_bytes()[:length])


def test_real_series_matches_itk_reader(data):
    directory = data / "dicom" / "abdomen"
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory)))
    steps_mm = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine = build_affine_from_lps(steps_mm, image.GetOrigin())
    assert_same_in_patient_space(
        read_scan(directory), Volume(sitk.GetArrayFromImage(image).T, affine)
    )


@pytest.mark.parametrize("reorientation", ALL_48_ORIENTATIONS[::7])
def test_any_image_orientation_gives_same_scan(scan, tmp_path, reorientation):
    save_dicom(to_dicom_datasets(reorientation.apply(scan)), tmp_path)
    assert_same_in_patient_space(read_scan(tmp_path), scan)


def test_file_copies_scouts_and_non_dicom_files_are_ignored(scan, tmp_path):
    datasets = to_dicom_datasets(scan)
    save_dicom(datasets, tmp_path / "study" / "腎 1")
    save_dicom(datasets[:4], tmp_path / "copy")
    save_dicom(to_dicom_datasets(scan, 9, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]), tmp_path)
    (tmp_path / "viewer.exe").write_bytes(bytes(range(256)) * 9)
    (tmp_path / "empty").touch()
    actual = read_scan(tmp_path)
    assert_same_in_patient_space(actual, scan)
    assert actual.read_warnings == ()


def test_reading_zip_leaves_no_temporary_files(scan, archive, tmp_path, monkeypatch):
    (temporary_directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    assert_same_in_patient_space(read_scan(archive), scan)
    assert not any(temporary_directory.iterdir())


def test_truncated_zip_is_rejected(archive):
    truncate_file(archive, -500)
    with pytest.raises(InputError, match=r"ct\.zip: not a readable zip"):
        read_scan(archive)


def test_enhanced_multi_frame_is_read_from_file_or_directory(scan, tmp_path):
    save_dicom([to_enhanced_dataset(to_dicom_datasets(scan))], tmp_path)
    assert_same_in_patient_space(read_scan(tmp_path), scan)
    assert_same_in_patient_space(read_scan(next(tmp_path.iterdir())), scan)


def test_contrast_enhanced_axial_series_is_selected_by_default(scan, study):
    selected = read_scan(study)
    assert_same_in_patient_space(selected, scan)
    assert selected.series == "10"


def test_series_chosen_warning_lists_all_series(study):
    message = dict(read_scan(study).read_warnings)["series_chosen"]
    assert "Series 10 was used" in message and "3 (80 coronal slices)" in message


def test_series_argument_overrides_selection(scan, study):
    assert_same_in_patient_space(read_scan(study, series="2"), remove_enhancement(scan))


def test_unknown_series_error_lists_available_series(study):
    with pytest.raises(InputError, match="has no series 7; it has 2"):
        read_scan(study, series="7")


@pytest.mark.parametrize("offset_mm", [0, 1.2])
@pytest.mark.parametrize(
    ("keyword", "slices_per_number"),
    [("AcquisitionNumber", 12), ("AcquisitionNumber", 4), ("InstanceNumber", 1)],
)
def test_phases_of_one_series_are_not_interleaved(
    scan, tmp_path, offset_mm, keyword, slices_per_number
):
    datasets = to_single_series(translate_superiorly(remove_enhancement(scan), offset_mm), scan)
    save_dicom(assign_numbers(datasets, keyword, slices_per_number=slices_per_number), tmp_path)
    assert_same_in_patient_space(read_scan(tmp_path), scan)


def test_real_series_with_two_phases_is_split(data):
    directory = data / "dicom" / "two_phases_one_series"
    first, second = (read_scan(directory, series=name) for name in ("4.1", "4.2"))
    assert first.array.shape == second.array.shape == (512, 512, 4)
    assert not np.array_equal(first.array, second.array)


def test_real_tilted_nonuniform_series_preserves_slice_positions(data):
    scan = read_scan(data / "dicom" / "tilted_uneven_head")
    assert "uneven_slices" in dict(scan.read_warnings)
    origins_lps_mm = [pydicom.dcmread(path).ImagePositionPatient for path in scan.dicom_files]
    indices = scan.ras_to_index(np.array(origins_lps_mm, float) * [-1, -1, 1])
    np.testing.assert_allclose(indices[:, :2], 0, atol=0.01)
    np.testing.assert_allclose(indices[[0, -1], 2], [0, scan.array.shape[2] - 1], atol=0.01)


def test_nonuniform_slice_spacing_is_resampled_without_distortion(scan, tmp_path):
    datasets = to_dicom_datasets(scan)
    actual = to_canonical(read_scan(save_dicom(datasets[:5] + datasets[5::2], tmp_path)))
    np.testing.assert_allclose(actual.affine, scan.affine, atol=0.01)
    np.testing.assert_array_equal(actual.array[5::2], scan.array[5::2])


@pytest.mark.parametrize(
    ("create_datasets", "cause"),
    [
        (lambda scan: to_dicom_datasets(scan, Modality="MR"), "not a CT: its modality is MR"),
        (lambda scan: to_dicom_datasets(scan, Modality="PT"), "not a CT: its modality is PT"),
        (lambda scan: to_dicom_datasets(scan, ImageType=["A", "B", "LOCALIZER"]), "scouts"),
        (lambda scan: to_dicom_datasets(scan)[:2], "not a 3D scan"),
        (lambda scan: omit_slices(scan, 4), "slice is missing"),
        (lambda scan: omit_slices(scan, 4, 6), "slice is missing"),
        (
            lambda scan: to_dicom_datasets(scan) + to_dicom_datasets(scan, StudyInstanceUID="1.2"),
            "2 studies",
        ),
        (
            lambda scan: (
                to_dicom_datasets(scan) + to_dicom_datasets(scan, PatientName="Secret^Two")
            ),
            "2 studies",
        ),
        (lambda scan: to_dicom_datasets(scan, ImageOrientationPatient=None), "orientation"),
        (lambda scan: to_single_series(scan, remove_enhancement(scan)), "several phases"),
        (lambda scan: to_single_series(scan, translate_superiorly(scan, 1)), "several phases"),
        (lambda scan: to_dicom_datasets(scan, RescaleType="MGML"), "in MGML, not Hounsfield"),
        (lambda scan: to_dicom_datasets(scan, ImagePositionPatient=[0, 0, 0]), "not a 3D scan"),
        (lambda scan: [], "contains no scan"),
    ],
)
def test_invalid_series_error_states_cause_without_patient_name(
    scan, tmp_path, create_datasets, cause
):
    with pytest.raises(InputError, match=cause) as exception_info:
        read_scan(save_dicom(create_datasets(scan), tmp_path))
    assert "Secret" not in str(exception_info.value)


@pytest.mark.parametrize("length", [-3000, 400, 0])
def test_truncated_file_in_selected_series_is_rejected(scan, tmp_path, length):
    datasets = to_dicom_datasets(scan)
    truncate_file(get_dicom_path(datasets[5], save_dicom(datasets, tmp_path)), length)
    with pytest.raises(InputError, match=r"truncated|slice is missing"):
        read_scan(tmp_path)


@pytest.mark.parametrize("length", [-3000, 400])
def test_truncated_file_in_other_series_is_tolerated(scan, tmp_path, length):
    other_series = to_dicom_datasets(remove_enhancement(scan), 2)
    save_dicom(other_series + to_dicom_datasets(scan, 3), tmp_path)
    truncate_file(get_dicom_path(other_series[5], tmp_path), length)
    assert_same_in_patient_space(read_scan(tmp_path), scan)


def test_corrupt_last_slice_gives_files_skipped_warning(scan, tmp_path):
    datasets = to_dicom_datasets(scan)
    truncate_file(get_dicom_path(datasets[-1], save_dicom(datasets, tmp_path)), 400)
    warnings = dict(read_scan(tmp_path).read_warnings)
    assert list(warnings) == ["series_chosen", "files_skipped"]
    assert "corrupt or without a position: 1" in warnings["files_skipped"]


def test_single_slice_error_suggests_its_directory():
    with pytest.raises(InputError, match="give its directory"):
        read_scan(get_testdata_file("CT_small.dcm", download=False))


@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
def test_dicomdir_reports_screen_captures_and_bolus_tracking_are_ignored(scan, tmp_path):
    reference_image = to_single_series(TO_CORONAL.apply(scan))[:1]
    screen_captures = to_dicom_datasets(
        scan, 999, SOPClassUID=SecondaryCaptureImageStorage, ImageOrientationPatient=None
    )
    bolus_tracking = to_dicom_datasets(scan, 200, ImagePositionPatient=[0, 0, 0])
    save_dicom(
        to_single_series(scan) + reference_image + screen_captures + bolus_tracking, tmp_path
    )
    for name in ("DICOMDIR", "test-SR.dcm"):
        shutil.copy(get_testdata_file(name, download=False), tmp_path)
    (tmp_path / "._image").write_bytes(b"\0\5\x16\7" + bytes(4092))
    (tmp_path / "voxels.raw").write_bytes(b"\2\0" * 999)
    actual = read_scan(tmp_path)
    assert_same_in_patient_space(actual, scan)
    assert actual.read_warnings == ()


@pytest.mark.parametrize(
    "attributes",
    [
        {"RescaleType": "MGML"},
        {"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "CT_SOM5 MIP"]},
        {"BitsAllocated": 8},
    ],
    ids=["iodine map", "mip", "8-bit"],
)
def test_brighter_non_ct_series_is_not_selected(scan, tmp_path, attributes):
    save_dicom(to_dicom_datasets(remove_enhancement(scan), 2), tmp_path)
    save_dicom(to_dicom_datasets(scan, 3, **attributes), tmp_path)
    actual = read_scan(tmp_path)
    assert_same_in_patient_space(actual, remove_enhancement(scan))
    assert actual.read_warnings == ()


def test_files_without_preamble_are_read(scan, tmp_path):
    for dataset in to_dicom_datasets(scan):
        del dataset.file_meta
        dataset.save_as(get_dicom_path(dataset, tmp_path), implicit_vr=True)
    assert_same_in_patient_space(read_scan(tmp_path), scan)


@pytest.mark.parametrize("zipped", [False, True])
def test_phase_directories_with_identical_uids_are_not_deduplicated(scan, tmp_path, zipped):
    unenhanced, enhanced = to_single_series(remove_enhancement(scan)), to_single_series(scan)
    for dataset, enhanced_dataset in zip(unenhanced, enhanced, strict=True):
        dataset.SOPInstanceUID = enhanced_dataset.SOPInstanceUID
    save_dicom(enhanced, tmp_path / "ct" / "contrast")
    source = save_dicom(unenhanced, tmp_path / "ct" / "native").parent
    source = shutil.make_archive(source, "zip", source) if zipped else source
    assert_same_in_patient_space(read_scan(source), scan)


def test_series_spanning_directories_and_acquisitions_is_one_scan(scan, tmp_path):
    datasets = assign_numbers(to_dicom_datasets(scan), "InstanceNumber")
    assign_numbers(datasets, "AcquisitionNumber", start=9, slices_per_number=4)
    save_dicom(datasets[::2], tmp_path / "a")
    save_dicom(datasets[1::2], tmp_path / "b")
    assert_same_in_patient_space(read_scan(tmp_path), scan)


@pytest.mark.parametrize("variant", ["zip", "multi-frame", "coronal"])
def test_real_scan_survives_dicom_round_trip(whole_scan, tmp_path, variant):
    scan = read_scan(whole_scan).crop((slice(24, 74), slice(200, 360), slice(100, 440)))
    datasets = to_dicom_datasets(
        ALL_48_ORIENTATIONS[21].apply(scan) if variant == "coronal" else scan
    )
    if variant == "multi-frame":
        datasets = [to_enhanced_dataset(datasets)]
    source = save_dicom(datasets, tmp_path / "ct")
    source = shutil.make_archive(source, "zip", source) if variant == "zip" else source
    assert_same_in_patient_space(read_scan(source), scan)


def test_real_contrast_phase_is_preferred_to_unenhanced_and_excretory(data, whole_scan, tmp_path):
    others = [data / "unlabelled" / f"kits00001_{name}.nii.gz" for name in ("unenhanced", "late")]
    for number, path in enumerate([*others, whole_scan], start=1):
        save_dicom(to_dicom_datasets(to_canonical(read_scan(path)), number), tmp_path / str(number))
    assert read_scan(tmp_path).series == "3"
