"""Consistency of one case that is edited through both the panel and the command line."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import slicer
from helpers.result_directories import (
    TUMOR_RAS_MM,
    assert_contains_subset,
    assert_exports_match_mask,
    drop_estimated_fields,
    get_overrides,
    paint_nifti,
    read_csv_rows,
    read_measurements_json,
    read_report_text,
    read_summary_rows,
    read_warning_codes,
)
from helpers.result_directories import paint_segment as paint_seg_nrrd
from helpers.scans import create_sphere_mask, save_dicom, save_nifti, to_dicom_datasets
from helpers.user_simulation import SimulatedUser

from KidneyTumorSegLib import KidneyTumorSegError, read_mask
from KidneyTumorSegLib.image.grid_alignment import are_masks_equal
from KidneyTumorSegLib.utils.serialization import to_json_value

from .scene_helpers import (
    add_segmentation,
    click_button,
    click_row,
    get_ground_truth_segments,
    get_nodes,
    get_panel_message,
    get_segment_ids,
    get_table_cells,
    get_warning_codes,
    paint_segment,
    read_volume_node,
    set_lesion_notes,
    set_margin_slider,
)

# The command loads a network runtime into this process, which must not happen inside Slicer.
pytestmark = pytest.mark.fake_application

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "data" / "version1"


@pytest.fixture
def scan_file(coarse_scan, tmp_path):
    return save_nifti(coarse_scan, tmp_path / "scans" / "smith" / "ct.nii.gz")


@pytest.fixture
def table(logic, scan_file, tmp_path):
    return logic.batch(scan_file.parents[1], tmp_path / "out")


@pytest.fixture
def result_directory(table, tmp_path):
    return tmp_path / "out" / "ct"


def open_batch_row(host, panel):
    panel.session.changed()
    click_row(panel.batch.table, "ct")
    host.waitUntilIdle()
    return panel.study.segmentationSelector.currentNode(), panel.study.ctSelector.currentNode()


def save_correction(host, panel):
    click_button(panel.share.ui.correctionButton)
    host.waitUntilIdle()
    assert get_panel_message(panel).startswith("Saved to"), get_panel_message(panel)


def test_command_line_inputs_round_trip_through_panel(host, panel, run, result_directory):
    options = ["--egfr", 72, "--margin-mm", 10, "--overrule", "R=1", "--patient", "No. 7"]
    run(
        "measure",
        result_directory,
        "-o",
        result_directory.parent,
        "--export",
        "report,csv,seg.nrrd",
        *options,
    )
    paint_seg_nrrd(result_directory, (-40, 10, -9), 6, "Aorta")
    paint_seg_nrrd(result_directory, TUMOR_RAS_MM, 21)
    node, ct = open_batch_row(host, panel)
    assert "segmentation.seg.nrrd was edited" in get_panel_message(panel)
    host.waitForPlanning()
    assert panel.plan.resection.ui.marginSlider.value == 10
    assert panel.plan.resection.ui.egfrEdit.text == "72"
    assert "since you overrode radius" in panel.plan.ui.warnings.plainText
    assert "To Aorta" in panel.plan.resection.ui.measurements.plainText
    assert "No. 7" not in node.GetAttribute("KidneyTumorSeg.Record")

    paint_segment(
        host, node, ct, "Tumor 1", create_sphere_mask(read_volume_node(ct), TUMOR_RAS_MM, 24)
    )
    run("measure", result_directory, "-o", result_directory.parent, "--overrule", "hilar=yes")
    save_correction(host, panel)
    assert "kept as segmentation.kept-1.seg.nrrd" in get_panel_message(panel)
    assert all(
        text in read_report_text(result_directory)
        for text in ("48 mm, cT1b", "No. 7", "from 72", "To Aorta")
    )
    assert get_overrides(read_measurements_json(result_directory)["tumors"][0]) == {
        "R": 1,
        "hilar": "yes",
    }
    assert "overruled_before_edit" in read_warning_codes(result_directory)
    assert_exports_match_mask(result_directory)
    assert_contains_subset(
        read_measurements_json(result_directory), to_json_value(panel.logic.plan(node))
    )


def test_margin_slider_affects_only_selected_segmentation(host, shown, ct, truth):
    set_margin_slider(shown, 10)
    assert not shown.session.measurementUpdater.isStale
    other = shown.logic.segment(ct)
    for node, margin_mm in ((other, 5), (truth, 10)):
        shown.study.segmentationSelector.setCurrentNode(node)
        host.waitUntilIdle()
        assert (
            shown.plan.resection.ui.marginSlider.value
            == shown.logic.plan(node).margin_mm
            == margin_mm
        )


def test_margin_property_sets_every_segmentation(shown, ct, truth, phantom):
    set_margin_slider(shown, 10)
    other = add_segmentation(ct, get_ground_truth_segments(phantom))
    shown.logic.marginMm = 8
    assert [shown.logic.plan(node).margin_mm for node in (other, truth)] == [8, 8]


def test_user_inputs_persist_while_case_has_no_tumor(
    logic, run, table, result_directory, scan_file
):
    node = logic.review(table, "ct")
    set_lesion_notes(node, [((76, -33, 20), 11.0), ((76, -33, -40), 9.0)], [TUMOR_RAS_MM])
    measurements = logic.measure(node)
    assert (
        measurements.possible_lesions[0].reason == "it is faint"
        and measurements.tumors[0].check_outline
    )
    logic.dismiss(node, measurements.possible_lesions[0])
    logic.markReviewed(node, measurements.tumors[0])
    logic.setEgfr(node, 72)
    logic.mark(node, TUMOR_RAS_MM, "cyst")
    logic.saveCorrection(node)
    assert read_measurements_json(result_directory)["egfr"] is None
    run("segment", scan_file, "-o", result_directory.parent, "--tumor-at=-96,-48,-9")
    stored = read_measurements_json(result_directory)
    assert stored["egfr"]["before"] == 72
    assert [lesion["axial_long_axis_mm"] for lesion in stored["possible_lesions"]] == [9.0]


def test_save_correction_backs_up_concurrent_edit(
    logic, run, table, result_directory, scan_file, coarse_scan
):
    node = logic.review(table, "ct")
    paint_nifti(result_directory, TUMOR_RAS_MM, 24)
    run("measure", result_directory, "-o", result_directory.parent)
    concurrent_mask = read_mask(result_directory)
    logic.saveCorrection(node)
    assert are_masks_equal(
        read_mask(result_directory / "segmentation.kept-1.nii.gz"), concurrent_mask
    )
    assert (
        "kept as" in logic.notices[0]
        and read_measurements_json(result_directory)["edited"] is False
    )


def test_save_correction_rejects_directory_of_another_scan(
    logic, run, table, result_directory, scan_file, coarse_scan
):
    node = logic.review(table, "ct")
    save_nifti(coarse_scan.with_array(coarse_scan.array + 1), scan_file)
    run("segment", scan_file, "-o", result_directory.parent, "--overwrite")
    with pytest.raises(KidneyTumorSegError, match="no longer holds this scan"):
        logic.saveCorrection(node)


def test_batch_rerun_reuses_existing_results(
    logic, run, table, result_directory, scan_file, coarse_scan
):
    output_directory, input_directory = result_directory.parent, scan_file.parents[1]
    node = logic.review(table, "ct")
    logic.mark(node, TUMOR_RAS_MM, "cyst")
    logic.saveCorrection(node)
    save_nifti(
        coarse_scan.with_array(coarse_scan.array + 1), input_directory / "jones" / "ct.nii.gz"
    )
    shorter = coarse_scan.crop((slice(3, 45), slice(0, 55), slice(0, 130)))
    study = save_dicom(
        to_dicom_datasets(coarse_scan, 1) + to_dicom_datasets(shorter, 2),
        output_directory.parent / "study",
    )
    run("segment", study, "--series", 2, "-o", output_directory)
    header, first, *rest = (output_directory / "summary.csv").read_text("utf-8").splitlines()
    (output_directory / "summary.csv").write_text(
        "\n".join([f"{header},mine", f"{first},x", *rest]), "utf-8"
    )

    logic.batch([input_directory, study], output_directory)
    rows = [
        (row["name"], row["status"], row["mine"])
        for row in read_csv_rows(output_directory / "summary.csv")
    ]
    assert rows == [("ct", "edited", "x"), ("jones_ct", "done", ""), ("study", "done", "")]
    assert "series_chosen" in get_warning_codes(logic.measure(logic.review(table, "study")))
    assert 42 in read_volume_node(get_nodes("ScalarVolume")[-1]).array.shape


def test_exported_directory_can_be_remeasured_after_edit(logic, run, ct, truth, tmp_path):
    ct.SetName("Nephro >90s")
    logic.setEgfr(truth, 72)
    result_directory = logic.export(truth, tmp_path, kinds="nifti,seg.nrrd,csv")
    assert result_directory.name == "Nephro _90s"
    assert not run("measure", result_directory, "-o", tmp_path).stderr
    paint_nifti(result_directory, TUMOR_RAS_MM, 24)
    assert (
        "kept as segments.kept-1.seg.nrrd"
        in run("measure", result_directory, "-o", tmp_path).stderr
    )
    assert (
        read_measurements_json(result_directory)["egfr"]["before"] == 72
        and not (result_directory / "segments.seg.nrrd").exists()
    )
    assert_exports_match_mask(result_directory)


def test_version_1_scene_loads_without_data_loss(host, panel, tmp_path):
    assert slicer.mrmlScene.ReadFromMRB(str(VERSION_1_DIRECTORY / "scene.mrb"))
    host.waitForPlanning()
    assert panel.plan.resection.ui.marginSlider.value == 8
    assert panel.plan.resection.ui.egfrEdit.text == "61"
    assert (
        get_table_cells(panel.batch.table)[0][:2] == ["CT", "done"]
        and panel.share.ui.correctionButton.enabled
    )
    for name, expected in json.loads(
        (VERSION_1_DIRECTORY / "scene_plans.json").read_text()
    ).items():
        node = slicer.util.getNode(name)
        for warning in expected["warnings"]:
            del warning["message"]
        if name == "Corrected":
            # Its painted tumor reaches into the perirenal fat, which version 1 did not check.
            expected["warnings"].insert(0, {"code": "implausible_tumor"})
        for _ in ("as stored", "after setMargin has migrated it"):
            assert_contains_subset(
                to_json_value(panel.logic.plan(node)), drop_estimated_fields(expected)
            )
            panel.logic.setMargin(node, 8)
        assert json.loads(node.GetAttribute("KidneyTumorSeg.Record"))["format_version"] == 3
        exported = read_measurements_json(panel.logic.export(node, tmp_path, kinds="json"))
        assert (exported["edited"], exported["model"][:7]) == (name == "Corrected", "bundled")


def test_version_1_scene_saves_correction_to_version_1_directory(host, logic, tmp_path):
    assert slicer.mrmlScene.ReadFromMRB(str(VERSION_1_DIRECTORY / "scene.mrb"))
    host.waitUntilIdle()
    output_directory = shutil.copytree(VERSION_1_DIRECTORY / "results", tmp_path / "old")
    node = slicer.util.getNode("Corrected")
    record = json.loads(node.GetAttribute("KidneyTumorSeg.Record"))
    node.SetAttribute(
        "KidneyTumorSeg.Record",
        json.dumps(record | {"result_folder": str(output_directory / "ct")}),
    )
    logic.saveCorrection(node)
    stored = read_measurements_json(output_directory / "ct")
    expected = read_measurements_json(VERSION_1_DIRECTORY / "results" / "ct")
    assert (stored["egfr"]["before"], stored["margin_mm"]) == (61, 8)
    assert stored["possible_lesions"] == []
    assert stored["origin"]["scan_sha256"] == expected["origin"]["scan_sha256"]
    assert read_summary_rows(output_directory)["ct"]["largest_tumor_t_category"] == "T1b"
    assert_exports_match_mask(output_directory / "ct")


class SimulatedSlicerUser(SimulatedUser):
    """Performs each action either in the scene or, reloading afterwards, on the command line."""

    def __init__(self, host, logic, table, *arguments):
        super().__init__(*arguments)
        self.host, self.logic, self.table, self.node = host, logic, table, None

    def open_in_scene_at_random(self):
        if self.random.random() < 0.3:
            return False
        self.node = self.logic.review(self.table, "ct")
        return True

    def command(self, *arguments):
        for node in (*get_nodes("Segmentation"), *get_nodes("ScalarVolume")):
            slicer.mrmlScene.RemoveNode(node)
        super().command(*arguments)

    def click(self):
        if not self.open_in_scene_at_random():
            return super().click()
        self.logic.addTumor(self.node, np.add(TUMOR_RAS_MM, self.random.uniform(-3, 3, 3)))
        self.logic.saveCorrection(self.node)
        self.after_click()

    def edit(self):
        if not (self.sides() and self.open_in_scene_at_random()):
            return super().edit()
        center, radius_mm, label = self.stroke()
        (ct,) = get_nodes("ScalarVolume")
        for name in (
            ["Tumor 1"]
            if label and "Tumor 1" in get_segment_ids(self.node)
            else get_segment_ids(self.node)
        ):
            if not label or name.startswith("Tumor"):
                paint_segment(
                    self.host,
                    self.node,
                    ct,
                    name,
                    create_sphere_mask(read_volume_node(ct), center, radius_mm),
                    not label,
                )
        self.logic.saveCorrection(self.node)

    def overrule(self):
        if not (self.sides() and self.open_in_scene_at_random()):
            return super().overrule()
        number, name, value = self.judgment()
        self.logic.overrule(self.node, number, **{name: value})
        self.logic.saveCorrection(self.node)

    def enter(self):
        if not self.open_in_scene_at_random():
            return super().enter()
        self.egfr, self.margin_mm = self.random.integers((30, 0), (120, 15)).tolist()
        self.logic.setEgfr(self.node, self.egfr)
        self.logic.setMargin(self.node, self.margin_mm)
        self.logic.saveCorrection(self.node)

    def check(self):
        super().check()
        if "scored_without_ct" in read_warning_codes(self.folder):
            self.rerun()
        scene = self.logic.plan(self.logic.review(self.table, "ct"))
        assert_contains_subset(read_measurements_json(self.folder), to_json_value(scene))


def test_random_actions_keep_scene_consistent_with_directory(
    host, logic, run, table, result_directory, scan_file
):
    SimulatedSlicerUser(host, logic, table, run, scan_file, result_directory.parent, 3).play(
        rounds=2
    )
