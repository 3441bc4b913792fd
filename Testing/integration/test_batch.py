"""Batches of scans: mixed inputs, reruns, interruptions and invalid models."""

import errno
import json
import re
import shutil
import subprocess
import sys
import time

import nibabel
import pytest
import SimpleITK as sitk
from helpers.result_directories import read_summary_rows
from helpers.scans import save_dicom, save_nifti, to_dicom_datasets, to_sitk_image

from KidneyTumorSegLib import read_mask, segment_batch
from KidneyTumorSegLib.image.grid_alignment import are_masks_equal
from KidneyTumorSegLib.models.manifest import BUNDLED_MODEL_DIRECTORY
from KidneyTumorSegLib.utils.errors import ModelError


@pytest.fixture(scope="module")
def scan(small_scan):
    return small_scan.crop((slice(20, 26), slice(0, 110), slice(110, 260)))


def read_file_contents(directory):
    """Read every file except the catalog, which contains modification times."""
    files = (
        path for path in directory.rglob("*") if path.is_file() and path.name != "catalog.json"
    )
    return {path.relative_to(directory): path.read_bytes() for path in files}


def test_mixed_input_directory_is_segmented(scan, tmp_path):
    scans = tmp_path / "scans"
    save_nifti(scan, scans / "a" / "ct.nii.gz")
    save_nifti(scan, scans / "b" / "CT.nii")
    save_nifti(scan, scans / "case_7" / "imaging.nii.gz")
    save_nifti(scan.with_array(scan.array * 0), scans / "case_7" / "segmentation.nii.gz")
    sitk.WriteImage(to_sitk_image(scan), str(scans / "=1+1.nrrd"))
    save_dicom(to_dicom_datasets(scan), scans / "patient1" / "study" / "series")
    save_dicom(to_dicom_datasets(scan, StudyInstanceUID="1.2"), scans / "patient2")
    (scans / "broken.nii").write_text("not a scan")
    (scans / "notes.txt").write_text("not a scan")
    for _ in ("first run", "rerun, with the results now among the scans"):
        segment_batch(scans, scans / "out")
        rows = read_summary_rows(scans / "out")
        assert re.search("damaged|corrupt", rows.pop("broken")["error"])
        assert set(rows) == {"'=1+1", "a_ct", "b_CT", "case_7", "patient1", "patient2"}
        assert len({row["largest_tumor_volume_ml"] for row in rows.values()}) == 1
        assert {row["status"] for row in rows.values()} == {"done"}
    assert not (scans / "out" / "broken").exists()
    assert not any(b"Secret" in content for content in read_file_contents(scans / "out").values())


def test_rerun_skips_completed_result(scan, tmp_path):
    path, output = save_nifti(scan, tmp_path / "ct.nii"), tmp_path / "out"
    (first,), (again,) = segment_batch(path, output), segment_batch(path, output)
    assert first.measurements.tumors
    assert (again.measurements, again.error) == (None, None)
    assert "another model or options" in segment_batch(path, output, cleanup=False)[0].error


def test_rerun_replaces_edit_only_with_overwrite(scan, tmp_path):
    path, output = save_nifti(scan, tmp_path / "ct.nii"), tmp_path / "out"
    (first,) = segment_batch(path, output)
    mask = save_nifti(scan.with_array(scan.array * 0), output / "ct" / "segmentation.nii.gz")
    assert not segment_batch(path, output)[0].measurements.kidneys
    assert read_summary_rows(output)["ct"]["status"] == "edited"
    assert not nibabel.load(mask).get_fdata().any()
    assert segment_batch(path, output, overwrite=True)[0].measurements == first.measurements
    assert nibabel.load(mask).get_fdata().any()


def test_added_exports_track_existing_result(scan, tmp_path):
    series, output = save_dicom(to_dicom_datasets(scan), tmp_path / "ct"), tmp_path / "out"
    segment_batch(series, output, export=["csv"])
    before = read_file_contents(output)
    assert segment_batch(series, output, export=["dicom-seg,stl"])[0].error is None
    unchanged = {
        path: data
        for path, data in before.items()
        if not path.name.startswith(("case.json", "index.html"))
    }
    assert unchanged.items() < read_file_contents(output).items()
    written = {path.name for path in read_file_contents(output)}
    assert written >= {"measurements.csv", "segmentation.dcm", "tumor_1.stl"}

    segment_batch(series, output, cleanup=False, overwrite=True)
    assert {path.name for path in read_file_contents(output)} >= written - {"cysts.stl"}
    assert are_masks_equal(read_mask(output / "ct" / "segmentation.dcm"), read_mask(output / "ct"))


def test_full_disk_leaves_no_partial_result(scan, tmp_path, monkeypatch):
    def raise_disk_full_once(array):
        monkeypatch.undo()
        raise OSError(errno.ENOSPC, "No space left on device")

    paths = [save_nifti(scan, tmp_path / name) for name in ("a.nii", "b.nii")]
    monkeypatch.setattr("KidneyTumorSegLib.io.nifti.iter_fortran_chunks", raise_disk_full_once)
    failed, succeeded = segment_batch(paths, tmp_path / "out")
    assert "a.nii" in failed.error and "No space left" in failed.error
    assert succeeded.error is None
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == [
        "b",
        "index.html",
        "summary.csv",
        "tumors.csv",
    ]


@pytest.mark.skipif(
    sys.platform != "linux", reason="needs a directory that not even root can write"
)
def test_unwritable_output_is_rejected_before_segmenting(scan, tmp_path):
    with pytest.raises(OSError, match="/proc"):
        segment_batch(save_nifti(scan, tmp_path / "ct.nii"), "/proc/self", progress=pytest.fail)


def test_killed_batch_resumes_to_same_output(scan, tmp_path, command):
    for number in range(50):
        path = save_nifti(scan.with_array(scan.array + number), tmp_path / "in" / f"{number}.nii")
        if number % 9 == 4:
            path.write_bytes(path.read_bytes()[:5000])
    assert command("segment", tmp_path / "in", "-o", tmp_path / "clean").returncode == 1

    arguments = ["segment", tmp_path / "in", "-o", tmp_path / "killed"]
    for result_count in (3, 17, 30):
        with subprocess.Popen([sys.executable, "-m", "KidneyTumorSegLib", *arguments]) as process:
            while (
                len(list(tmp_path.glob("killed/[!.]*"))) < result_count and process.poll() is None
            ):
                time.sleep(0.002)
            process.kill()
        assert process.returncode < 0
    assert command(*arguments).returncode == 1
    assert read_file_contents(tmp_path / "killed") == read_file_contents(tmp_path / "clean")
    assert len(read_summary_rows(tmp_path / "killed")) == 50


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest: manifest.update(cleanup=["os.system"]), "cleanup.0: Input should be"),
        (lambda manifest: manifest.update(format_version=5), "format_version"),
        (lambda manifest: manifest["members"][0].update(name="../x"), "members.0.name"),
        (lambda manifest: manifest["members"][0].update(name="other"), "is missing"),
        (lambda manifest: manifest["members"][0].update(name="pickled"), "not the weights"),
    ],
)
def test_invalid_model_directory_is_rejected_without_running_code(scan, tmp_path, change, cause):
    directory = shutil.copytree(BUNDLED_MODEL_DIRECTORY, tmp_path / "model")
    (directory / "pickled.safetensors").write_bytes(f"cos\nmkdir\n(V{tmp_path}/ran\ntR.".encode())
    manifest = json.loads((directory / "manifest.json").read_text())
    change(manifest)
    (directory / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(ModelError, match=cause):
        segment_batch(save_nifti(scan, tmp_path / "ct.nii"), tmp_path / "out", directory)
    assert not (tmp_path / "ran").exists()
