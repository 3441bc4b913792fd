"""Discovery of scans in a directory tree, and the separation of patients with identical IDs."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers.scans import ALL_48_ORIENTATIONS, read_downsampled_scan, save_dicom, to_dicom_datasets

from KidneyTumorSegLib import InputError, Volume, read_scan
from KidneyTumorSegLib.io.discovery import find_scans

TINY_SCAN = Volume(np.arange(-100, -36, dtype=np.int16).reshape(4, 4, 4), np.eye(4))


def find_relative_scan_paths(directory):
    scans = find_scans(directory, directory / "out")
    return [path.relative_to(directory).as_posix() for path in scans]


@pytest.fixture(scope="module")
def scan(phantom):
    return phantom.scan.crop(np.s_[16:46, 120:200, 60:180])


@pytest.fixture(scope="module")
def patient_scans(data):
    """Two phases of one patient, and another patient at the same table position."""
    names = ("hcc005a_unenhanced", "hcc005a_portal", "hcc015_portal")
    unenhanced, portal, other = (
        read_downsampled_scan(data / "bodies" / f"{name}.nii.gz") for name in names
    )
    centers_mm = [ct.index_to_ras(np.divide(ct.array.shape, 2)) for ct in (portal, other)]
    affine = other.affine.copy()
    affine[:3, 3] += centers_mm[0] - centers_mm[1]
    return unenhanced, portal, Volume(other.array, affine)


@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
def test_recursive_search_ignores_masks_results_and_macos_metadata(tmp_path):
    expected = ["a.NII.GZ", "b/c.mhd", "case/imaging.nii.gz", "d.zip"]
    ignored = ["._a.nii", "__MACOSX/a.nii", "a.seg.nrrd", "b/c.raw", "case/x.nii", "out/a.nii"]
    for name in expected + ignored:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"\2\0" * 99)
    assert find_relative_scan_paths(tmp_path) == expected


def test_study_with_one_subdirectory_per_series_is_one_scan(tmp_path):
    for patient, uid in (("a", "1.2"), ("b", "1.3")):
        for number, phase in enumerate(("native", "venous")):
            datasets = to_dicom_datasets(TINY_SCAN, number, StudyInstanceUID=uid)
            save_dicom(datasets, tmp_path / patient / phase)
        dose_screen = to_dicom_datasets(
            TINY_SCAN, 99, StudyInstanceUID=uid, ImageOrientationPatient=None
        )
        save_dicom(dose_screen, tmp_path / patient / "dose")
    assert find_relative_scan_paths(tmp_path) == ["a", "b"]
    assert find_relative_scan_paths(tmp_path / "a") == ["."]


def test_series_split_across_directories_is_one_scan(scan, tmp_path):
    datasets = to_dicom_datasets(scan)
    save_dicom(datasets[:15], tmp_path / "a")
    save_dicom(datasets[15:], tmp_path / "b")
    assert find_relative_scan_paths(tmp_path) == ["."]


def test_real_multiphase_study_is_one_scan(data):
    assert find_relative_scan_paths(data / "dicom" / "three_phases") == ["."]


@pytest.mark.parametrize("keyword", ["PatientID", "PatientName", "StudyDate"])
def test_studies_with_identical_uids_are_separated_by_other_attributes(tmp_path, keyword):
    for value in ("20200101", "20200102"):
        datasets = to_dicom_datasets(TINY_SCAN, SeriesInstanceUID="1.2", **{keyword: value})
        save_dicom(datasets, tmp_path / value)
    assert find_relative_scan_paths(tmp_path) == ["20200101", "20200102"]


def test_directory_of_corrupt_files_is_listed(tmp_path):
    save_dicom(to_dicom_datasets(TINY_SCAN), tmp_path / "valid")
    for path in save_dicom(to_dicom_datasets(TINY_SCAN), tmp_path / "corrupt").iterdir():
        path.write_bytes(path.read_bytes()[:400])
    assert find_relative_scan_paths(tmp_path) == ["corrupt", "valid"]


def test_unreadable_directory_does_not_abort_search(tmp_path, monkeypatch):
    (tmp_path / "locked").mkdir()
    (tmp_path / "z.nii").touch()
    original_iterdir = Path.iterdir

    def iterdir_with_lock(directory):
        if directory.name == "locked":
            raise PermissionError
        return original_iterdir(directory)

    monkeypatch.setattr(Path, "iterdir", iterdir_with_lock)
    assert find_relative_scan_paths(tmp_path) == ["locked", "z.nii"]


def test_symlinked_series_is_readable(tmp_path):
    (cohort := tmp_path / "cohort").mkdir()
    (cohort / "link").symlink_to(save_dicom(to_dicom_datasets(TINY_SCAN), tmp_path / "archive"))
    (path,) = find_scans(cohort, tmp_path / "out")
    assert len(read_scan(path).dicom_files) == 4


@pytest.mark.parametrize("series_number", [2, 7])
def test_patients_with_identical_ids_are_separate_scans(patient_scans, tmp_path, series_number):
    unenhanced, portal, other = patient_scans
    coronal = ALL_48_ORIENTATIONS[16].apply(portal)
    save_dicom(to_dicom_datasets(unenhanced, 1), tmp_path / "a" / "unenhanced")
    save_dicom(to_dicom_datasets(portal, 2), tmp_path / "a" / "portal")
    save_dicom(to_dicom_datasets(coronal, 3), tmp_path / "a" / "coronal")
    save_dicom(to_dicom_datasets(other, series_number), tmp_path / "b")
    assert find_relative_scan_paths(tmp_path) == ["a", "b"]
    assert list(dict(read_scan(tmp_path / "a").read_warnings)) == ["series_chosen"]


@pytest.mark.parametrize(
    ("series_number", "sex", "offset_mm"),
    [(1, "F", 0), (2, "M", 0), (2, "F", 500)],
    ids=["same series number", "different sex", "no overlap"],
)
def test_directories_without_confirmed_patient_match_are_separate_scans(
    scan, tmp_path, series_number, sex, offset_mm
):
    save_dicom(to_dicom_datasets(scan, 1, PatientSex="F"), tmp_path / "a")
    affine = scan.affine.copy()
    affine[2, 3] += offset_mm
    datasets = to_dicom_datasets(Volume(scan.array, affine), series_number, PatientSex=sex)
    save_dicom(datasets, tmp_path / "b")
    assert find_relative_scan_paths(tmp_path) == ["a", "b"]


def test_series_of_another_patient_in_same_directory_gives_warning(patient_scans, tmp_path):
    _, portal, other = patient_scans
    save_dicom(to_dicom_datasets(portal, 2) + to_dicom_datasets(other, 3), tmp_path)
    assert "may be another patient's" in dict(read_scan(tmp_path).read_warnings)["other_body"]


def test_patients_with_same_series_number_require_explicit_series(patient_scans, tmp_path):
    _, portal, other = patient_scans
    datasets = to_dicom_datasets(portal, 2) + to_dicom_datasets(other, 2)
    directory = save_dicom(datasets, tmp_path / "mixed")
    for source in (directory, shutil.make_archive(directory, "zip", directory)):
        with pytest.raises(InputError, match="mix patients who have the same IDs"):
            read_scan(source)
    assert read_scan(directory, series="2.1").series == "2.1"
