"""Exit status, error output and lazy imports of the command."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers.scans import save_dicom, save_nifti, to_dicom_datasets


def test_each_invalid_input_prints_one_error_line(command, small_scan, tmp_path):
    (tmp_path / "empty.nii.gz").touch()
    (tmp_path / "text.nrrd").write_text("hello")
    (tmp_path / "photo.png").write_text("hello")
    (tmp_path / "folder").mkdir()
    save_nifti(small_scan.with_array(small_scan.array[:1]), tmp_path / "one_slice.nii")
    truncated = next(save_dicom(to_dicom_datasets(small_scan), tmp_path / "series").iterdir())
    truncated.write_bytes(truncated.read_bytes()[:-999])
    inputs = [*tmp_path.iterdir(), tmp_path / "missing.nii"]
    result = command("segment", *inputs, "-o", tmp_path / "out")
    assert result.returncode == 1
    for error, path in zip(result.stderr.splitlines(), inputs, strict=True):
        assert error.startswith(str(path))
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == {
        "summary.csv",
        "tumors.csv",
        "index.html",
    }


@pytest.mark.parametrize(
    "arguments", [["segment", "a.nii"], ["segment", "a.nii", "-o", "x", "--tumor-at=1,2"], ["nope"]]
)
def test_usage_error_exits_with_status_2(command, arguments):
    assert command(*arguments).returncode == 2


def test_scan_without_kidneys_succeeds_with_empty_result(command, phantom, tmp_path):
    anterior_crop = phantom.scan.crop((slice(0, 10), slice(0, 100), slice(0, 360)))
    result = command("segment", save_nifti(anterior_crop, tmp_path / "ct.nii"), "-o", tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "No kidney found" in result.stdout
    assert "segmented on" in result.stdout
    assert json.loads((tmp_path / "ct" / "measurements.json").read_text())["kidneys"] == []


def test_unwritable_output_directory_prints_one_error_line(command, small_scan, tmp_path):
    path = save_nifti(small_scan, tmp_path / "ct.nii")
    result = command("segment", path, "-o", path / "out")
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1 and "ct.nii/out" in result.stderr


def test_doctor_prints_diagnostics_without_paths(command):
    result = command("doctor")
    assert result.returncode == 0
    for expected in (f"numpy {np.__version__}", "Model: bundled ", "Device: "):
        assert expected in result.stdout
    assert str(Path.home()) not in result.stdout and str(Path.cwd()) not in result.stdout


def test_subcommands_import_heavy_modules_lazily(phantom, tmp_path):
    mask = save_nifti(phantom.truth, tmp_path / "mask.nii.gz")
    for arguments, heavy_module in [(["--help"], "numpy"), (["measure", mask], "tensorflow")]:
        command_line = [sys.executable, "-X", "importtime", "-m", "KidneyTumorSegLib", *arguments]
        imported = subprocess.run(command_line, capture_output=True, text=True, check=True).stderr
        assert "typer" in imported and heavy_module not in imported
