"""Results that commit d5727c9 wrote, in format version 1, open without loss."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.result_directories import (
    TUMOR_RAS_MM,
    assert_contains_subset,
    assert_exports_match_mask,
    drop_estimated_fields,
    get_overrides,
    paint_nifti,
    paint_segment,
    read_measurements_json,
    read_summary_rows,
)
from helpers.scans import save_dicom, save_nifti, to_dicom_datasets

from KidneyTumorSegLib import export_all, open_case, read_mask
from KidneyTumorSegLib.image.grid_alignment import are_masks_equal
from KidneyTumorSegLib.utils.serialization import to_json_value

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "data" / "version1"


@pytest.fixture
def output_directory(tmp_path):
    return shutil.copytree(FIXTURE_DIRECTORY / "results", tmp_path / "old")


@pytest.mark.parametrize("name", ["ct", "corrected", "study"])
def test_result_is_migrated_without_loss(run, output_directory, name):
    before = read_measurements_json(output_directory / name)
    assert before.pop("format_version") == 1
    del before["notice"]
    warnings = {warning["code"] for warning in before.pop("warnings")}
    before = drop_estimated_fields(before)
    measurements = to_json_value(open_case(output_directory / name).measurements)
    assert_contains_subset(
        measurements, {key: before[key] for key in before.keys() & measurements.keys()}
    )
    assert {warning["code"] for warning in measurements["warnings"]} == {
        "scored_without_ct",
        *warnings,
    }
    run("measure", output_directory / name, "-o", output_directory)
    assert read_measurements_json(output_directory / name)["format_version"] == 3 and not list(
        output_directory.glob("**/*kept*")
    )
    del before["mask_sha256"]
    assert_contains_subset(read_measurements_json(output_directory / name), before)
    assert are_masks_equal(
        read_mask(output_directory / name), read_mask(FIXTURE_DIRECTORY / "results" / name)
    )
    assert_exports_match_mask(output_directory / name)
    assert (
        read_summary_rows(output_directory).keys()
        == read_summary_rows(FIXTURE_DIRECTORY / "results").keys()
    )


def test_measured_only_result_retains_user_inputs(run, output_directory, tmp_path):
    mask = shutil.copy(output_directory / "ct" / "segmentation.nii.gz", tmp_path / "mask.nii.gz")
    run("measure", mask, "-o", output_directory)
    stored = read_measurements_json(output_directory / "mask")
    assert (stored["egfr"]["before"], get_overrides(stored["tumors"][0])) == (55, {"E": 3})


def test_rerun_updates_results_without_losing_edits(run, output_directory, coarse_scan, tmp_path):
    scans = tmp_path / "scans"
    save_nifti(coarse_scan.with_array(coarse_scan.array + np.int16(1)), scans / "renamed.nii")
    shorter = coarse_scan.crop((slice(2, 46), slice(0, 55), slice(0, 130)))
    save_dicom(
        to_dicom_datasets(coarse_scan, 1) + to_dicom_datasets(shorter, 2), tmp_path / "study"
    )
    messages = run(
        "segment",
        FIXTURE_DIRECTORY / "ct.nii.gz",
        scans,
        tmp_path / "study",
        "-o",
        output_directory,
    ).stdout
    for expected_text in ("ct: tumor", "corrected, kept: tumor", "study: tumor"):
        assert expected_text in messages
    assert read_measurements_json(output_directory / "study")["origin"]["series"] == "2"
    stored = read_measurements_json(output_directory / "corrected")
    assert (stored["egfr"]["before"], stored["margin_mm"], stored["edited"]) == (72, 10, True)
    assert get_overrides(stored["tumors"][0]) == {"N": 1, "hilar": "yes"}
    assert (
        read_summary_rows(output_directory).keys()
        == read_summary_rows(FIXTURE_DIRECTORY / "results").keys()
    )
    for name in ("ct", "corrected", "study"):
        assert_exports_match_mask(output_directory / name)
    assert not list(output_directory.glob("**/*kept*"))


@pytest.mark.parametrize("paint", [paint_nifti, paint_segment])
def test_unmeasured_edit_is_detected(run, output_directory, paint):
    paint(output_directory / "ct", TUMOR_RAS_MM, 24)
    run("measure", output_directory / "ct", "-o", output_directory)
    assert (
        read_measurements_json(output_directory / "ct")["tumors"][0]["t_category"] == "T1b"
        and read_measurements_json(output_directory / "ct")["edited"]
    )
    assert_exports_match_mask(output_directory / "ct")


def test_outdated_seg_nrrd_does_not_revert_edit(run, output_directory):
    shutil.copy(output_directory / "ct" / "segmentation.seg.nrrd", output_directory / "corrected")
    assert (
        "kept as" in run("measure", output_directory / "corrected", "-o", output_directory).stderr
    )
    assert (
        read_measurements_json(output_directory / "corrected")["tumors"][0]["t_category"] == "T1b"
    )
    assert_exports_match_mask(output_directory / "corrected")


@pytest.mark.parametrize("saved_by_slicer", [False, True])
def test_seg_nrrd_is_backed_up_only_if_saved_by_other_program(output_directory, saved_by_slicer):
    path = output_directory / "ct" / "segmentation.seg.nrrd"
    if saved_by_slicer:
        path.write_bytes(path.read_bytes().replace(b"generated by pynrrd", b"saved again", 1))
    case = open_case(output_directory / "ct")
    mask = case.mask.with_array(np.minimum(case.mask.array, 1))
    export_all(replace(case, mask=mask), output_directory / "ct", "nifti")
    assert len(list(output_directory.glob("ct/*kept*.seg.nrrd"))) == saved_by_slicer
    assert_exports_match_mask(output_directory / "ct")
