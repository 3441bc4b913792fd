"""`kidney-tumor-seg measure`, run as a subprocess."""

import json

import pytest
from helpers.sample_case import create_sample_mask, write_ct_series
from helpers.shapes import create_ct_for_mask, draw_kidneys_with_tumor

from KidneyTumorSegLib.cohort.summary_table import read_summary
from KidneyTumorSegLib.io.nifti import write_nifti


@pytest.fixture
def mask(tmp_path):
    write_nifti(create_sample_mask(), tmp_path / "mask.nii.gz")
    return tmp_path / "mask.nii.gz"


def test_json_output_reflects_margin_egfr_and_overrides(command, tmp_path):
    write_nifti(draw_kidneys_with_tumor((-87, 12, 25), 12), tmp_path / "one.nii")
    options = ["--margin-mm", 10, "--egfr", 80, "--overrule", "1:N=3", "--overrule", "hilar=yes"]
    measurements = json.loads(command("measure", tmp_path / "one.nii", "--json", *options).stdout)
    (tumor,) = measurements["tumors"]
    assert tumor["renal_points"] == {"R": 1, "E": 2, "N": 3, "L": 2}
    assert (tumor["side"], tumor["renal_score"], tumor["renal_suffix"]) == ("left", 8, "ah")
    assert (measurements["margin_mm"], measurements["egfr"]["after"]) == (10, 50)


def test_every_exported_mask_format_gives_same_measurements(command, mask, tmp_path):
    ct = write_ct_series(
        create_ct_for_mask(create_sample_mask()), tmp_path / "ct", patient="Secret^Name"
    )
    result = command("measure", mask, "--ct", ct, "-o", tmp_path / "out", "--export", "all")
    assert result.returncode == 0, result.stderr
    directory = tmp_path / "out" / "mask"
    identifying_files = {
        path.name for path in directory.iterdir() if b"Secret" in path.read_bytes()
    }
    assert identifying_files == {"segmentation.dcm", "measurements.dcm", "report.dcm"}

    (tmp_path / "bad.nii.gz").write_text("no mask")
    masks = [tmp_path / "bad.nii.gz", *sorted(directory.glob("segmentation.*"))]
    result = command("measure", *masks, "-o", tmp_path / "again")
    assert (
        result.returncode == 1
        and "bad.nii.gz" in result.stderr
        and "Traceback" not in result.stderr
    )
    failed_row, *rows = read_summary(tmp_path / "again")
    assert (failed_row["status"], [row.pop("name") for row in rows]) == (
        "failed",
        ["mask", "mask-2", "mask-3"],
    )
    assert rows[0] == rows[1] == rows[2] and rows[0]["largest_tumor_renal_score"] == "6"


@pytest.mark.parametrize(
    "options",
    [
        ["--export", "report"],
        ["--export", "obj", "-o", "unused"],
        ["--overrule", "N=4"],
        ["--overrule", "N"],
        ["--egfr", "0"],
        ["--margin-mm", "-1"],
        ["second.nii.gz", "--egfr", "60"],
    ],
)
def test_invalid_measure_option_exits_with_status_2(command, mask, options):
    result = command("measure", mask, *options)
    assert result.returncode == 2 and "Traceback" not in result.stderr
