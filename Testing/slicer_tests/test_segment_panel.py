"""Segmentation in the Python console and the panel, with the real worker and model."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import slicer
from helpers.scans import create_sphere_mask

from KidneyTumorSegLib import InputError, KidneyTumorSegError, Volume, read_mask
from KidneyTumorSegLib.models.manifest import BUNDLED_MODEL_DIRECTORY

from .scene_helpers import (
    RIGHT_KIDNEY_POINT_RAS_MM,
    TUMOR_CENTER_RAS_MM,
    add_ct,
    click_button,
    compute_dice,
    export_label_map,
    export_segment_mask,
    get_ground_truth_segments,
    get_nodes,
    get_overlays,
    get_panel_message,
    get_segment_ids,
    get_table_cells,
    get_warning_codes,
    paint_segment,
    select_combo_item,
)


@pytest.mark.fake_application
def test_console_result_equals_cli_result(host, logic, whole_scan, whole_scan_output):
    ct = host.logics["Volumes"].AddArchetypeVolume(str(whole_scan), "case", 0)
    node = logic.segment(ct)

    expected = read_mask(whole_scan_output / "segmentation.nii.gz").array
    assert np.array_equal(export_label_map(node, ct), expected.T)
    stored = json.loads((whole_scan_output / "measurements.json").read_text())
    measurements = json.loads(json.dumps(logic.measure(node).to_dict()))
    assert len(measurements["kidneys"]) == 2
    assert measurements["possible_lesions"] == stored["possible_lesions"]
    for kind in ("kidneys", "tumors"):
        for console_finding, cli_finding in zip(measurements[kind], stored[kind], strict=True):
            # The CLI adds nephrometry scores, which `measure` leaves empty.
            measured_fields = {
                key: value for key, value in console_finding.items() if value not in (None, [], {})
            }
            assert {"side", "volume_ml"} <= measured_fields.keys()
            assert measured_fields == {key: cli_finding[key] for key in measured_fields}
    voxel_ml = np.prod(ct.GetSpacing()) / 1000
    names = [f"{kidney['side'].title()} kidney" for kidney in measurements["kidneys"]]
    names += [f"Tumor {number + 1}" for number in range(len(measurements["tumors"]))]
    for name, finding in zip(names, measurements["kidneys"] + measurements["tumors"], strict=True):
        assert export_segment_mask(node, ct, name).sum() * voxel_ml == pytest.approx(
            finding["volume_ml"], abs=0.01
        )


def test_segment_button_segments_sample_phantom_end_to_end(host, panel, phantom):
    ct = host.samples["Synthetic phantom"]["customDownloader"](None)
    ct.GetDisplayNode().SetWindowLevel(2000, 400)
    host.waitUntilIdle()
    assert panel.study.ctSelector.currentNode() is ct

    click_button(panel.study.ui.segmentButton)
    assert panel.ui.cancelButton.enabled and not panel.study.ui.segmentButton.enabled
    stages = set()
    host.waitUntil(lambda: stages.add(panel.ui.stage.text) or not panel.logic.runner.isBusy)
    host.waitUntilIdle()

    assert len(stages) > 3 and not panel.ui.cancelButton.enabled and not get_panel_message(panel)
    assert panel.study.ui.status.plainText.startswith(("Device: CPU", "Device: GPU"))
    node = panel.study.segmentationSelector.currentNode()
    for name, expected in get_ground_truth_segments(phantom).items():
        assert compute_dice(export_segment_mask(node, ct, name), expected) > 0.7
    rows = [row[:2] for row in get_table_cells(panel.check.table)]
    assert rows[0][1] == "Left" and ["Kidney", "Left"] in rows and ["Kidney", "Right"] in rows
    assert host.sliceLogics["Red"].GetSliceOffset() == pytest.approx(-9, abs=15)
    assert (ct.GetDisplayNode().GetWindow(), ct.GetDisplayNode().GetLevel()) == (400, 50)

    segment_ids, model = get_segment_ids(node), get_overlays("model")
    assert model["Left kidney"].GetDisplayNode().GetOpacity() < 0.5
    assert model["Tumor 1"].GetDisplayNode().GetOpacity() == 1
    assert panel.check.widget.visible and panel.ui.headline.currentText.startswith("Tumor 1: Left")
    terminologies = {
        name: node.GetSegmentation().GetSegment(id).GetTerminology()
        for name, id in segment_ids.items()
    }
    assert "~SCT^64033007^Kidney~SCT^24028007^Right~" in terminologies["Right kidney"]
    assert "~SCT^4147007^Mass~" in terminologies["Tumor 1"]
    assert terminologies["Tumor 1"].endswith("SCT^64033007^Kidney~SCT^7771000^Left")


def test_segmentation_is_added_to_subject_hierarchy_study_of_ct(logic, small_scan):
    ct, hierarchy = add_ct(small_scan), slicer.mrmlScene.GetSubjectHierarchyNode()
    patient = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "Patient")
    study = hierarchy.CreateStudyItem(patient, "Study")
    hierarchy.CreateItem(study, ct)
    assert hierarchy.GetItemParent(hierarchy.GetItemByDataNode(logic.segment(ct))) == study


def test_resegmenting_keeps_edited_segmentation(host, shown, ct, truth, phantom):
    paint_segment(
        host, truth, ct, "Tumor 1", create_sphere_mask(phantom.scan, RIGHT_KIDNEY_POINT_RAS_MM, 8)
    )
    edited = export_label_map(truth, ct)
    click_button(shown.study.ui.segmentButton)
    host.waitUntilIdle()
    assert shown.study.segmentationSelector.currentNode() not in (truth, None)
    assert np.array_equal(export_label_map(truth, ct), edited)


def test_result_display_is_deferred_while_segment_editor_is_open(host, shown, truth):
    click_button(shown.study.ui.segmentButton)
    click_button(shown.check.ui.editButton)
    host.waitUntilIdle()
    assert shown.session.node is truth and truth.GetDisplayNode().GetVisibility()
    host.enterModule()
    assert shown.session.node is get_nodes("Segmentation")[-1] is not truth


def test_scan_without_kidney_is_not_an_error(host, panel, phantom):
    body = np.full((6, 128, 128), -1000, np.int16)
    body[:, 20:100, 20:100] = -100
    panel.study.ctSelector.setCurrentNode(add_ct(Volume(body, phantom.scan.affine)))
    host.waitUntilIdle()
    click_button(panel.study.ui.segmentButton)
    host.waitUntilIdle()
    assert panel.ui.headline.currentText == "No kidney found" and not get_panel_message(panel)


def test_mr_rejection_shows_node_name_as_plain_text_without_logging_it(
    host, panel, phantom, caplog
):
    mr = add_ct(replace(phantom.scan, array=3 * phantom.scan.array.clip(0)), "<b>Müller</b>")
    panel.study.ctSelector.setCurrentNode(mr)
    host.waitUntilIdle()
    click_button(panel.study.ui.segmentButton)
    host.waitUntilIdle()
    assert get_panel_message(panel).startswith("<b>Müller</b>: not a CT")
    assert not get_nodes("Segmentation") and "Müller" not in caplog.text


def test_invalid_volume_nodes_are_rejected(logic, phantom):
    with pytest.raises(InputError, match="label map"):
        logic.segment(add_ct(phantom.truth, kind="vtkMRMLLabelMapVolumeNode"))
    with pytest.raises(InputError, match="empty"):
        logic.segment(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"))
    with pytest.raises(KidneyTumorSegError, match="Choose a CT"):
        logic.segment(None)


def test_directory_without_model_is_rejected(logic, phantom, tmp_path):
    logic.model = tmp_path
    with pytest.raises(KidneyTumorSegError, match=tmp_path.name):
        logic.segment(add_ct(phantom.scan))


def test_model_directory_setting_selects_custom_model(host, shown, tmp_path):
    model_directory = shutil.copytree(BUNDLED_MODEL_DIRECTORY, tmp_path / "Zoë's model")
    manifest = json.loads((model_directory / "manifest.json").read_text())
    (model_directory / "manifest.json").write_text(json.dumps(manifest | {"name": "custom"}))
    select_combo_item(shown.settings.ui.modelBox, "From a directory")
    click_button(shown.study.ui.segmentButton)
    assert get_panel_message(shown) == "Choose a folder first."
    host.selectedDirectory = model_directory
    click_button(shown.settings.modelField.browseButton)
    click_button(shown.study.ui.segmentButton)
    host.waitUntilIdle()
    select_combo_item(shown.settings.ui.modelBox, "Bundled")
    record = json.loads(shown.session.node.GetAttribute("KidneyTumorSeg.Record"))
    assert (
        record["record"]["origin"]["model"].startswith("custom ") and record["format_version"] == 3
    )


def test_only_displayed_sequence_frame_is_segmented(host, logic, ct, phantom):
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", "Phases")
    sequence.SetIndexType(sequence.TextIndex)
    unenhanced_ct = add_ct(replace(phantom.scan, array=np.minimum(phantom.scan.array, -100)))
    sequence.SetDataNodeAtValue(unenhanced_ct, "plain")
    sequence.SetDataNodeAtValue(ct, "arterial")
    browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    browser.SetSelectedItemNumber(1)
    host.logics["Sequences"].UpdateProxyNodesFromSequences(browser)
    with pytest.raises(InputError, match="plain, arterial"):
        logic.segment(sequence)

    node = logic.segment(browser.GetProxyNode(sequence))
    measurements = logic.measure(node)
    assert len(measurements.kidneys) == 2
    assert any(
        "Frame arterial" in warning.message and "plain" in warning.message
        for warning in measurements.warnings
    )
    browser.SetSelectedItemNumber(0)
    assert "other_frame_shown" in get_warning_codes(logic.measure(node))
    with pytest.raises(InputError, match="show that frame"):
        logic.addTumor(node, TUMOR_CENTER_RAS_MM)
