"""Corrective clicks, trimming, segment names, and one undo history for all actions."""

import numpy as np
import pytest
import slicer
from helpers.scans import create_sphere_mask

from KidneyTumorSegLib import InputError, KidneyTumorSegError

from .scene_helpers import (
    POSSIBLE_LESION,
    RIGHT_KIDNEY_POINT_RAS_MM,
    TUMOR_CENTER_RAS_MM,
    add_ct,
    add_linear_transform,
    add_segmentation,
    click_button,
    click_row,
    export_label_map,
    export_segment_mask,
    get_ground_truth_segments,
    get_panel_message,
    get_segment_ids,
    paint_segment,
    remove_data_nodes,
    set_lesion_notes,
)


def read_record(node):
    from KidneyTumorSegPanel.scene.CaseAttributes import readNodeCase

    return readNodeCase(node).record


def get_negative_clicks(node):
    return [click.point_ras_mm for click in read_record(node).annotations.negative_clicks]


def place_point(host, button, point):
    click_button(button)
    node_id = host.applicationLogic.GetSelectionNode().GetActivePlaceNodeID()
    slicer.mrmlScene.GetNodeByID(node_id).AddControlPointWorld(*point)
    host.waitUntilIdle()


@pytest.fixture
def false_tumor(phantom):
    """A sphere inside the right kidney's parenchyma."""
    sphere = create_sphere_mask(phantom.scan, RIGHT_KIDNEY_POINT_RAS_MM, 8)
    return sphere & (phantom.truth.array == 1)


def test_clicks_accumulate_and_are_undone_one_at_a_time(
    host, shown, ct, truth, phantom, false_tumor
):
    paint_segment(host, truth, ct, "Tumor 1", false_tumor)
    paint_segment(host, truth, ct, "Left kidney", phantom.truth.array == 2)
    host.waitUntilIdle()
    states = [(export_label_map(truth, ct), read_record(truth))]
    for button, point in (
        (shown.check.ui.pointButton, TUMOR_CENTER_RAS_MM),
        (shown.check.ui.negativePointButton, RIGHT_KIDNEY_POINT_RAS_MM),
    ):
        place_point(host, button, point)
        states.append((export_label_map(truth, ct), read_record(truth)))
    labels, record = states[-1]
    assert [tumor.side for tumor in shown.session.measurements.tumors] == ["left"]
    assert np.mean(labels[false_tumor] == 1) > 0.95
    assert np.array_equal(labels[phantom.truth.array == 2], states[1][0][phantom.truth.array == 2])
    assert len(record.annotations.clicks) == len(record.annotations.negative_clicks) == 1

    undo, redo = shown.ui.undoButton, shown.ui.redoButton
    for button, index in ((undo, 1), (undo, 0), (redo, 1), (redo, 2)):
        click_button(button)
        host.waitUntilIdle()
        assert np.array_equal(export_label_map(truth, ct), states[index][0])
        assert read_record(truth) == states[index][1]
    assert get_panel_message(shown) == "Redone: negative click."
    host.editor.undo()
    host.waitUntilIdle()
    assert not get_negative_clicks(truth)


def test_negative_click_survives_saving_and_follows_transform(host, logic, ct, truth, tmp_path):
    set_lesion_notes(truth, [POSSIBLE_LESION])
    assert not logic.removeTumor(truth, RIGHT_KIDNEY_POINT_RAS_MM)
    assert not logic.measure(truth).possible_lesions
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    remove_data_nodes()
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    ct, node = map(slicer.util.getNode, ("CT", "By hand"))
    assert get_negative_clicks(node) == [RIGHT_KIDNEY_POINT_RAS_MM]
    translation = add_linear_transform([[1, 0, 0, 300], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    for transformed in (ct, node):
        transformed.SetAndObserveTransformNodeID(translation.GetID())
    assert get_negative_clicks(node) == [(376, -33, 20)]
    assert not logic.measure(node).possible_lesions


def test_starting_one_click_mode_ends_the_other(host, shown):
    ui = shown.check.ui
    click_button(ui.pointButton)
    click_button(ui.negativePointButton)
    host.waitUntilIdle()
    assert (ui.pointButton.checked, ui.negativePointButton.checked) == (False, True)
    click_button(ui.negativePointButton)


def test_undo_reverts_strokes_and_panel_actions_in_order(host, shown, ct, truth, false_tumor):
    logic = shown.logic
    set_lesion_notes(truth, [((76, -33, -40), 9.0)], [TUMOR_CENTER_RAS_MM])
    measurements = logic.measure(truth)

    def get_state():
        host.waitUntilIdle()
        return np.bincount(export_label_map(truth, ct).ravel()).tolist(), read_record(truth)

    states = [get_state()]
    for apply_edit in (
        lambda: logic.dismiss(truth, measurements.possible_lesions[0]),
        lambda: paint_segment(host, truth, ct, "Tumor 1", false_tumor),
        lambda: logic.markReviewed(truth, measurements.tumors[0]),
        lambda: logic.overrule(truth, 1, N=3),
        lambda: logic.mark(truth, RIGHT_KIDNEY_POINT_RAS_MM, "cyst"),
        lambda: logic.setEgfr(truth, 72),
        lambda: logic.setMargin(truth, 8),
    ):
        apply_edit()
        states.append(get_state())
        assert states[-1] != states[-2]
    for expected in states[-2::-1]:
        click_button(shown.ui.undoButton)
        assert get_state() == expected
    click_button(shown.ui.undoButton)
    assert get_panel_message(shown) == "Nothing to undo."
    for expected in states[1:]:
        assert logic.redo(truth) and get_state() == expected
    assert logic.redo(truth) is None


def test_undo_reports_an_edit_that_segment_editor_discarded(host, logic, ct, truth):
    logic.setEgfr(truth, 72)
    logic.mark(truth, TUMOR_CENTER_RAS_MM, "cyst")
    host.editor.setSegmentationNode(add_segmentation(ct, {}))
    with pytest.raises(KidneyTumorSegError, match="cannot be undone"):
        logic.undo(truth)
    assert read_record(truth).user_inputs.egfr == 72
    assert logic.undo(truth) == "eGFR" and read_record(truth).user_inputs.egfr is None


def test_dismiss_rejects_a_tumor(logic, truth):
    with pytest.raises(InputError, match="markReviewed"):
        logic.dismiss(truth, logic.measure(truth).tumors[0])


def test_voxels_trimmed_inside_the_kidney_become_kidney(
    host, shown, ct, truth, phantom, false_tumor
):
    oversegmented = create_sphere_mask(phantom.scan, TUMOR_CENTER_RAS_MM, 21)
    paint_segment(host, truth, ct, "Tumor 1", oversegmented | false_tumor)
    host.waitUntilIdle()
    before, true_labels = export_label_map(truth, ct), phantom.truth.array
    paint_segment(host, truth, ct, "Tumor 1", true_labels != 2, erase=True)
    host.waitUntilIdle()
    after = export_label_map(truth, ct)
    assert np.mean(after[false_tumor] == 1) > 0.95
    assert np.mean(after[oversegmented & (true_labels == 1)] == 1) > 0.8
    assert np.mean(after[oversegmented & (true_labels == 0)] == 0) > 0.95
    assert np.array_equal(after[before != 2], before[before != 2])
    click_button(shown.ui.undoButton)
    host.waitUntilIdle()
    assert np.array_equal(export_label_map(truth, ct), before)
    click_button(shown.ui.redoButton)
    assert np.array_equal(export_label_map(truth, ct), after)


def test_voxels_moved_to_another_segment_do_not_become_kidney(host, shown, ct, truth, false_tumor):
    paint_segment(host, truth, ct, "Tumor 1", false_tumor)
    host.waitUntilIdle()
    truth.GetSegmentation().AddEmptySegment("", "Renal vein")
    paint_segment(host, truth, ct, "Renal vein", false_tumor)
    host.waitUntilIdle()
    assert not export_segment_mask(truth, ct, "Right kidney")[false_tumor].any()


def test_erased_exophytic_tumor_is_kidney_only_inside_the_contour(logic, ct, truth, phantom):
    logic.erase(truth, TUMOR_CENTER_RAS_MM)
    assert 0.1 < np.mean(export_label_map(truth, ct)[phantom.truth.array == 2] == 1) < 0.7


def test_segment_names_follow_renumbered_tumors(host, panel, ct, phantom, false_tumor):
    node = add_segmentation(ct, get_ground_truth_segments(phantom) | {"Tumor 2": false_tumor})
    panel.session.selectNodes(ct, node)
    host.waitUntilIdle()
    larger_tumor = create_sphere_mask(phantom.scan, RIGHT_KIDNEY_POINT_RAS_MM, 22)
    paint_segment(host, node, ct, "Tumor 2", larger_tumor)
    host.waitUntilIdle()
    assert panel.ui.headline.itemText(0).startswith("Tumor 1: Right")
    assert np.array_equal(export_segment_mask(node, ct, "Tumor 1"), larger_tumor)
    click_row(panel.check.table, "Tumor 1")
    assert "In Segment Editor" not in panel.check.ui.details.plainText
    for button, expected_id in ((panel.ui.undoButton, "Tumor 1"), (panel.ui.redoButton, "Tumor 2")):
        click_button(button)
        host.waitUntilIdle()
        assert get_segment_ids(node)["Tumor 1"] == expected_id


@pytest.mark.parametrize("is_other_case_segmented", [False, True])
def test_saved_plan_is_shown_when_loaded_into_another_case(
    host, shown, truth, phantom, tmp_path, is_other_case_segmented
):
    shown.logic.setEgfr(truth, 72)
    assert slicer.util.saveScene(str(tmp_path / "plan.mrb"))
    slicer.mrmlScene.Clear(0)
    host.waitUntilIdle()
    other_ct = add_ct(phantom.scan, "Another patient")
    kidneys = {"Kidney": phantom.truth.array == 1}
    shown.session.selectNodes(
        other_ct, add_segmentation(other_ct, kidneys) if is_other_case_segmented else None
    )
    shown.session.showSelectedNodes()
    host.waitUntilIdle()
    host.loadScene(tmp_path / "plan.mrb")
    host.waitUntilIdle()
    assert shown.ui.headline.currentText.startswith("Tumor 1: Left")
    assert read_record(shown.session.node).user_inputs.egfr == 72
    background = host.sliceLogics["Red"].GetBackgroundLayer().GetVolumeNode()
    assert background is shown.parameters.ct and background.GetName() == "CT"
