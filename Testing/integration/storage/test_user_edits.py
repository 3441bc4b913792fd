"""After the user edits a result, the CLI updates every export and retains every user input."""

import json

import numpy as np
import pytest
from helpers.result_directories import (
    CONTRALATERAL_RAS_MM,
    TUMOR_RAS_MM,
    assert_exports_match_mask,
    get_overrides,
    paint_nifti,
    paint_segment,
    read_measurements_json,
    read_report_text,
    read_summary_rows,
    read_warning_codes,
)
from helpers.scans import save_dicom, save_nifti, to_dicom_datasets

from KidneyTumorSegLib import Case, export_all, open_case, read_mask
from KidneyTumorSegLib.image.grid_alignment import are_masks_equal
from KidneyTumorSegLib.io.readers import read_mask_file

USER_INPUT_OPTIONS = ["--egfr", 72, "--margin-mm", 10, "--overrule", "hilar=yes"]


def assert_user_inputs_retained(directory):
    stored = read_measurements_json(directory)
    assert (stored["egfr"]["before"], stored["margin_mm"]) == (72, 10)
    assert get_overrides(stored["tumors"][0]) == {"hilar": "yes"}


def test_measuring_edited_mask_rewrites_every_export(run, ct_path, output_directory):
    directory = output_directory / "ct"
    run(
        "measure",
        directory,
        "--ct",
        ct_path,
        "-o",
        output_directory,
        "--export",
        "all",
        "--patient",
        "No. 7",
        *USER_INPUT_OPTIONS,
    )
    assert "T1a" in read_report_text(directory) and "Segmentation: not edited" in read_report_text(
        directory
    )
    paint_nifti(directory, TUMOR_RAS_MM, 24)
    assert "show an earlier mask" in run("measure", directory).stderr
    messages = run("measure", directory, "-o", output_directory).stderr
    assert "csv, model, report, seg.nrrd, stl" in messages and "shows no CT" in messages
    assert all(
        expected_text in read_report_text(directory)
        for expected_text in ("48 mm, cT1b", "Segmentation: edited", "No. 7")
    )
    assert_exports_match_mask(directory)
    assert_user_inputs_retained(directory)
    backups = sorted(path.name for path in directory.glob("*kept*"))
    assert backups == ["report.kept-1.html", "report.kept-1.pdf"]


def test_valid_report_is_not_rewritten_without_ct(run, ct_path, output_directory):
    run(
        "measure",
        output_directory / "ct",
        "--ct",
        ct_path,
        "-o",
        output_directory,
        "--export",
        "report",
    )
    before = (output_directory / "ct" / "report.pdf").read_bytes()
    assert not run("measure", output_directory / "ct", "-o", output_directory).stderr
    assert (output_directory / "ct" / "report.pdf").read_bytes() == before


def test_outdated_export_that_cannot_be_rewritten_is_removed(run, coarse_scan, tmp_path):
    study, directory = (
        save_dicom(to_dicom_datasets(coarse_scan), tmp_path / "study"),
        tmp_path / "out" / "study",
    )
    run("segment", study, "-o", directory.parent, "--export", "dicom-seg,stl")
    run("measure", directory, "-o", directory.parent, "--egfr", 60)
    assert (directory / "segmentation.dcm").exists()
    paint_nifti(directory, TUMOR_RAS_MM, 26, label=0)
    messages = run("measure", directory, "-o", directory.parent).stderr
    assert "segmentation.dcm was out of date, and is removed: needs the CT" in messages
    assert "tumor_1.stl was out of date" in messages
    assert_exports_match_mask(directory)


def test_override_warns_after_tumor_edit_until_confirmed(run, output_directory):
    run("measure", output_directory / "ct", "-o", output_directory, "--overrule", "R=1")
    assert "overruled_before_edit" not in read_warning_codes(output_directory / "ct")
    paint_nifti(output_directory / "ct", TUMOR_RAS_MM, 24)
    for options in ([], ["--overrule", "N=2"]):
        assert (
            "since you overrode radius"
            in run("measure", output_directory / "ct", "-o", output_directory, *options).stdout
        )
    assert "overruled_before_edit" in read_summary_rows(output_directory)["ct"]["warnings"]
    run(
        "measure",
        output_directory / "ct",
        "-o",
        output_directory,
        "--overrule",
        "R=1",
        "--overrule",
        "N=",
    )
    assert "overruled_before_edit" not in read_warning_codes(output_directory / "ct")
    assert get_overrides(read_measurements_json(output_directory / "ct")["tumors"][0]) == {"R": 1}


def test_user_inputs_survive_erasing_and_restoring_tumor(run, output_directory):
    directory = output_directory / "ct"
    run("measure", directory, "-o", output_directory, *USER_INPUT_OPTIONS)
    mask = (directory / "segmentation.nii.gz").read_bytes()
    paint_nifti(directory, TUMOR_RAS_MM, 26, label=0)
    run("measure", directory, "-o", output_directory)
    assert (
        read_measurements_json(directory)["egfr"] is None
        and not read_measurements_json(directory)["tumors"]
    )
    (directory / "segmentation.nii.gz").write_bytes(mask)
    run("measure", directory, "-o", output_directory)
    assert_user_inputs_retained(directory)
    assert read_measurements_json(directory)["edited"] is False


def test_selected_dicom_series_is_reused(run, coarse_scan, tmp_path):
    shorter = coarse_scan.crop((slice(3, 45), slice(0, 55), slice(0, 130)))
    study = save_dicom(
        to_dicom_datasets(coarse_scan, 1) + to_dicom_datasets(shorter, 2), tmp_path / "study"
    )
    output_directory = tmp_path / "out"
    for series, name in (("2", "study"), ("1", None)):
        run("segment", study, "--series", series, "-o", output_directory)
        (name,) = [name] if name else set(read_summary_rows(output_directory)) - {"study"}
        run("measure", output_directory / name, "--ct", study, "-o", output_directory)
        assert read_measurements_json(output_directory / name)["origin"]["series"] == series
        assert open_case(output_directory / name, study).ct.series == series
        assert "already done" in run("segment", study, "-o", output_directory).stdout
    mask = save_nifti(read_mask(output_directory / "study"), tmp_path / "mask.nii")
    for series in (["--series", 2], []):
        run("measure", mask, "--ct", study, "-o", output_directory, *series)


@pytest.mark.parametrize("overwrite_options", [[], ["--overwrite"]])
def test_click_on_existing_result_retains_user_inputs(
    run, ct_path, output_directory, overwrite_options
):
    directory = output_directory / "ct"
    run("measure", directory, "-o", output_directory, "--export", "csv", *USER_INPUT_OPTIONS)
    paint_nifti(directory, TUMOR_RAS_MM, 26, label=1)
    paint_nifti(directory, CONTRALATERAL_RAS_MM, 6, label=3)
    run("measure", directory, "-o", output_directory)
    edited = read_mask(directory)
    messages = run(
        "segment", ct_path, "-o", output_directory, "--tumor-at=-96,-48,-9", *overwrite_options
    ).stderr
    assert_user_inputs_retained(directory)
    if overwrite_options:
        assert "kept as segmentation.kept-1.nii.gz" in messages
        assert are_masks_equal(read_mask(directory / "segmentation.kept-1.nii.gz"), edited)
    else:
        assert np.array_equal(read_mask(directory).array == 3, edited.array == 3)
    assert read_measurements_json(directory)["tumors"][0]["check_outline"] is not None
    clicked = (directory / "segmentation.nii.gz").read_bytes()
    run("segment", ct_path, "-o", output_directory, "--tumor-at=-96,-48,-9")
    assert "already done" in run("segment", ct_path.parents[1], "-o", output_directory).stdout
    assert (directory / "segmentation.nii.gz").read_bytes() == clicked and list(
        read_summary_rows(output_directory)
    ) == ["ct"]
    assert_exports_match_mask(directory)


@pytest.mark.parametrize("method", ["directory", "segmentation.seg.nrrd", "rerun"])
def test_edited_seg_nrrd_becomes_mask(run, ct_path, output_directory, method):
    directory = output_directory / "ct"
    run("measure", directory, "-o", output_directory, "--export", "seg.nrrd")
    paint_segment(directory, TUMOR_RAS_MM, 24)
    edit = (directory / "segmentation.seg.nrrd").read_bytes()
    arguments = {"directory": ["measure", directory], "rerun": ["segment", ct_path]}
    messages = run(
        *arguments.get(method, ["measure", directory / method]), "-o", output_directory
    ).stderr
    assert ("segmentation.seg.nrrd was edited" in messages) == (method in arguments)
    assert (
        read_measurements_json(directory)["tumors"][0]["t_category"] == "T1b"
        and read_measurements_json(directory)["edited"]
    )
    assert (directory / "segmentation.seg.nrrd").read_bytes() == edit
    assert_exports_match_mask(directory)


def test_conflicting_edits_require_explicit_mask_file(run, ct_path, output_directory):
    directory = output_directory / "ct"
    run("measure", directory, "-o", output_directory, "--export", "seg.nrrd")
    paint_segment(directory, TUMOR_RAS_MM, 24)
    paint_nifti(directory, CONTRALATERAL_RAS_MM, 9)
    nifti_edit = read_mask(directory)
    for arguments in (["segment", ct_path], ["measure", directory]):
        assert "hold different edits" in run(*arguments, "-o", output_directory, status=1).stderr
        assert list(read_summary_rows(output_directory)) == ["ct"]
    run("measure", directory / "segmentation.seg.nrrd", "-o", output_directory)
    assert are_masks_equal(read_mask(directory / "segmentation.kept-1.nii.gz"), nifti_edit)
    assert_exports_match_mask(directory)


def test_rerun_rejects_label_map_that_numbers_each_kidney(run, ct_path, output_directory):
    mask = read_mask(output_directory / "ct")
    left = np.arange(mask.array.shape[2]) > 65
    numbered = np.where(mask.array > 0, 1 + left, 0).astype(np.uint8)
    save_nifti(mask.with_array(numbered), output_directory / "ct" / "segmentation.nii.gz")
    assert (
        "looks like the other kidney"
        in run("segment", ct_path, "-o", output_directory, status=1).stderr
    )


def test_user_segment_survives_mask_edit(run, output_directory):
    directory = output_directory / "ct"
    run("measure", directory, "-o", output_directory, "--export", "seg.nrrd,csv")
    paint_segment(directory, (-40, 10, -9), 6, "Aorta")
    run("measure", directory, "-o", output_directory)
    (distance,) = read_measurements_json(directory)["tumors"][0]["distances"]
    paint_nifti(directory, TUMOR_RAS_MM, 24)
    messages = run("measure", directory, "-o", output_directory).stderr
    assert "segmentation.kept-1.seg.nrrd" in messages
    (new_distance,) = read_measurements_json(directory)["tumors"][0]["distances"]
    assert (
        new_distance["name"] == "Aorta"
        and new_distance["distance_mm"] < distance["distance_mm"] - 4
    )
    assert list(read_mask_file(directory / "segmentation.seg.nrrd").other_segments) == ["Aorta"]
    assert_exports_match_mask(directory)


def test_modified_export_is_backed_up(run, output_directory):
    directory = output_directory / "ct"
    run("measure", directory, "-o", output_directory, "--export", "csv")
    with (directory / "measurements.csv").open("a") as file:
        file.write("user's line\n")
    assert (
        "measurements.kept-1.csv"
        in run("measure", directory, "-o", output_directory, "--egfr", 60).stderr
    )
    assert "user's line" in (directory / "measurements.kept-1.csv").read_text()


def test_other_segments_round_trip_through_seg_nrrd(output_directory, tmp_path):
    mask = read_mask(output_directory / "ct")
    tumor = mask.with_array(mask.array == 2)
    others = {"Aörta 腎": tumor, "Mass": tumor, "Empty": mask.with_array(mask.array > 9)}
    (path,) = export_all(Case(mask, other_segments=others), tmp_path / "new", "seg.nrrd")
    file = read_mask_file(path)
    assert are_masks_equal(file.labels, mask)
    assert list(file.other_segments) == ["Aörta 腎", "Mass (not counted)", "Empty"]
    assert (
        are_masks_equal(file.other_segments["Aörta 腎"], tumor)
        and not file.other_segments["Empty"].array.any()
    )


def test_concurrent_user_inputs_are_merged(run, output_directory):
    run("measure", output_directory / "ct", "-o", output_directory, "--overrule", "N=1")
    case = open_case(output_directory / "ct").entering(margin_mm=10, overrules={1: {"N": None}})
    run(
        "measure",
        output_directory / "ct",
        "-o",
        output_directory,
        "--egfr",
        72,
        "--overrule",
        "hilar=yes",
    )
    export_all(case, output_directory / "ct", "json")
    assert_exports_match_mask(output_directory / "ct")
    assert_user_inputs_retained(output_directory / "ct")


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "is corrupt"), ('{"format_version": 99}', "newer")]
)
def test_unreadable_case_file_is_not_modified(run, ct_path, output_directory, text, cause):
    run("measure", output_directory / "ct", "-o", output_directory, *USER_INPUT_OPTIONS)
    (output_directory / "ct" / "case.json").write_text(text)
    for arguments in (["segment", ct_path], ["measure", output_directory / "ct"]):
        assert cause in run(*arguments, "-o", output_directory, status=1).stderr
    assert (output_directory / "ct" / "case.json").read_text() == text
    (output_directory / "ct" / "case.json").unlink()
    run("measure", output_directory / "ct", "-o", output_directory)
    assert_user_inputs_retained(output_directory / "ct")
    assert json.loads((output_directory / "ct" / "case.json").read_text())["format_version"] == 3


def test_export_failure_is_reported_in_summary_row(run, ct_path, tmp_path):
    run("segment", ct_path, "-o", tmp_path / "new", "--export", "dicom-seg", status=1)
    (row,) = read_summary_rows(tmp_path / "new").values()
    assert (row["status"], row["tumors"]) == ("done", "1") and "needs the CT" in row["error"]


def test_export_preserves_unrelated_file_with_export_name(output_directory, tmp_path):
    (tmp_path / "report.pdf").write_text("the user's own")
    export_all(open_case(output_directory / "ct"), tmp_path, "csv")
    assert (tmp_path / "report.pdf").read_text() == "the user's own"
