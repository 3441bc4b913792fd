"""User inputs to `segment` and `measure`, and the terminal output of a batch."""

import subprocess
import sys

import pytest
from helpers.result_directories import read_measurements_json, read_summary_rows
from helpers.sample_case import create_sample_mask
from helpers.scans import save_nifti

from KidneyTumorSegLib import InputError, open_case


def test_segment_applies_new_user_inputs_without_segmenting_again(run, coarse_scan, tmp_path):
    path, output = save_nifti(coarse_scan, tmp_path / "scans" / "a.nii"), tmp_path / "out"
    stdout = run(
        "segment", path, "-o", output, "--egfr", 70, "--margin-mm", 8, "--patient", "Doe"
    ).stdout
    assert "from 70" in stdout and "8 mm margin" in stdout
    assert "already done" in run("segment", path, "-o", output, "--egfr", 70).stdout

    (tmp_path / "scans" / "b.nii").write_text("no scan")
    (table := tmp_path / "table.csv").write_text("Name;eGFR\nA;55,5\nz;60\n")
    result = run("segment", path.parent, "-o", output, "--clinical", table, status=1)
    first, totals, _ = result.stdout.splitlines()
    assert (
        first.startswith("a, kept: tumor left, ")
        and "no case in this run matches z." in result.stderr
    )
    assert (
        totals.startswith("2 scans: 1 done") and f"1 failed. See {output / 'index.html'}" in totals
    )
    user_inputs = open_case(output / "a").user_inputs
    assert (user_inputs.egfr, user_inputs.margin_mm, user_inputs.patient) == (55.5, 8, "Doe")
    assert read_measurements_json(output / "a")["egfr"]["before"] == 55.5


def test_single_patient_options_are_rejected_for_several_scans(run, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.nii").write_text("never read")
    for option in (("--egfr", 70), ("--patient", "Doe")):
        result = run("segment", *tmp_path.glob("*.nii"), "-o", tmp_path / "out", *option, status=2)
        assert "belongs to one case" in result.stderr
        with pytest.raises(InputError, match="belongs to one case, and there are 2"):
            run("segment", tmp_path, "-o", tmp_path / "out", *option)
    assert not (tmp_path / "out").exists()


def test_out_of_range_egfr_is_usage_error(run, tmp_path):
    assert (
        "must be 5 to 200"
        in run("segment", tmp_path, "-o", tmp_path / "out", "--egfr", 1, status=2).stderr
    )
    assert not (tmp_path / "out").exists()


def test_measure_batch_reads_egfr_from_clinical_table(run, tmp_path):
    masks = [save_nifti(create_sample_mask(), tmp_path / f"{name}.nii") for name in ("p1", "p2")]
    (table := tmp_path / "table.csv").write_text("name,egfr\nP2,>=90\np1,41\n")
    lines = run("measure", *masks, "-o", tmp_path / "out", "--clinical", table).stdout.splitlines()
    assert len(lines) == 4 and lines[0].startswith("p1: 2 tumors, the largest left, 28 mm, cT1a")
    assert [row["egfr_before"] for row in read_summary_rows(tmp_path / "out").values()] == [
        "41.0",
        "90.0",
    ]


def test_measure_prints_measurements_of_case_whose_export_fails(run, tmp_path):
    masks = [save_nifti(create_sample_mask(), tmp_path / f"{name}.nii") for name in ("p1", "p2")]
    result = run("measure", *masks, "-o", tmp_path / "out", "--export", "dicom-seg", status=1)
    assert result.stderr.count("needs the CT as DICOM") == 2
    assert "p1: 2 tumors" in result.stdout and "p2: 2 tumors" in result.stdout
    assert "2 masks: 2 done (2 with a failed export), 0 failed." in result.stdout


def test_index_page_imports_no_heavy_library(tmp_path):
    mask = save_nifti(create_sample_mask(), tmp_path / "mask.nii")
    program = (
        "import sys; from KidneyTumorSegLib.cli.main import app;"
        "app(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    command_line = [sys.executable, "-c", program, "measure", mask, "-o", tmp_path / "out"]
    loaded = subprocess.run(command_line, capture_output=True, text=True, check=True).stdout.split()
    assert (tmp_path / "out" / "mask" / "preview.jpg").exists() and "numpy" in loaded
    assert not {"matplotlib", "trimesh", "reportlab", "highdicom"} & set(loaded)
