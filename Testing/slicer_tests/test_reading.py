"""Aids for reading the CT, values that the user enters in place of unknown ones, and vessels."""

import numpy as np
import pytest
import slicer
from helpers.scans import create_sphere_mask
from vtk.util.numpy_support import vtk_to_numpy

from KidneyTumorSegLib import InputError, Volume

from .scene_helpers import (
    TUMOR_CENTER_RAS_MM,
    add_ct,
    add_segmentation,
    click_button,
    click_row,
    get_ground_truth_segments,
    get_overlays,
    get_panel_message,
    get_segment_ids,
    get_table_cells,
    get_warning_codes,
    paint_segment,
    select_combo_item,
    send_key_press,
    set_lesion_notes,
)


def get_displayed_slice(host):
    reslice = host.sliceLogics["Red"].GetBackgroundLayer().GetReslice()
    reslice.Update()
    return vtk_to_numpy(reslice.GetOutput().GetPointData().GetScalars()).copy()


def test_every_step_names_the_patient_and_study(host, shown, ct):
    assert shown.ui.studyLabel.text == "CT"
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    patient = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), "Patient")
    study = hierarchy.CreateStudyItem(patient, "Study")
    hierarchy.CreateItem(study, ct)
    hierarchy.SetItemAttribute(patient, "DICOM.PatientName", "<b>Phantom^One")
    hierarchy.SetItemAttribute(patient, "DICOM.PatientID", "17")
    hierarchy.SetItemAttribute(study, "DICOM.StudyDate", "20260304")
    for step in (0, 3, 4):
        shown.ui.steps.currentIndex = step
        assert shown.ui.studyLabel.visible
        assert shown.ui.studyLabel.text == "<b>Phantom One · 17 · 2026-03-04 · CT"


def test_attenuation_under_the_cursor_is_displayed(host, shown, phantom):
    crosshair = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
    slice_node, voxel = host.sliceLogics["Red"].GetSliceNode(), (30, 160, 100)
    point = phantom.scan.index_to_ras(voxel)
    slice_node.JumpSliceByCentering(*point)
    xy_to_ras = slicer.util.arrayFromVTKMatrix(slice_node.GetXYToRAS())
    crosshair.SetCursorPositionXYZ(np.linalg.solve(xy_to_ras, [*point, 1])[:3], slice_node)
    assert shown.ui.huLabel.text == f"{phantom.scan.array[voxel]:.0f} HU"
    crosshair.SetCursorPositionXYZ((1e5, 0, 0), slice_node)
    assert shown.ui.huLabel.text == ""


def test_overlays_stay_hidden_until_toggled_or_edited(host, shown, truth):
    def get_visibilities():
        host.waitUntilIdle()
        nodes = (truth, *get_overlays("size").values())
        assert len(nodes) > 1
        return {bool(node.GetDisplayNode().GetVisibility2D()) for node in nodes}

    click_row(shown.check.table, "Kidney")
    click_button(shown.ui.hideButton)
    click_row(shown.check.table, "Tumor 1")
    assert get_visibilities() == {False}
    click_button(shown.ui.hideButton)
    assert get_visibilities() == {True}
    click_button(shown.ui.hideButton)
    click_button(shown.check.ui.editButton)
    assert truth.GetDisplayNode().GetVisibility2D()


def test_mip_shows_a_bright_voxel_of_another_slice(host, panel, phantom):
    array = phantom.scan.array.copy()
    array[create_sphere_mask(phantom.scan, (0, 0, 11), 5)] = 2000
    # This one lies beyond the slab.
    array[create_sphere_mask(phantom.scan, (0, 0, -24), 5)] = 3000
    panel.session.selectNodes(add_ct(phantom.scan.with_array(array)), None)
    panel.session.showSelectedNodes()
    host.waitUntilIdle()
    host.sliceLogics["Red"].GetSliceNode().JumpSliceByCentering(0, 0, 0)
    assert get_displayed_slice(host).max() < 1500
    click_button(panel.ui.mipButton)
    assert get_displayed_slice(host).max() == 2000
    host.exitModule()
    assert get_displayed_slice(host).max() < 1500


def test_details_give_the_reason_for_review(host, shown, truth):
    set_lesion_notes(truth, doubtful=[TUMOR_CENTER_RAS_MM])
    host.waitUntilIdle()
    click_row(shown.check.table, "Tumor 1")
    assert shown.check.ui.details.plainText.startswith("Needs review, because its edge is faint.")


def test_unknown_side_can_be_entered_and_undone(host, panel, ct, phantom):
    segments = get_ground_truth_segments(phantom)
    node = add_segmentation(ct, {"Kidney": segments["Left kidney"], "Tumor 1": segments["Tumor 1"]})
    slicer.mrmlScene.RemoveNode(ct)
    panel.session.selectNodes(None, node)
    host.waitUntilIdle()
    click_row(panel.check.table, "Tumor 1")
    assert panel.ui.headline.currentText.startswith("Tumor 1: Side unknown")
    select_combo_item(panel.check.ui.sideBox, "Left")
    host.waitUntilIdle()
    assert [row[1] for row in get_table_cells(panel.check.table)] == ["Left", "Left"]
    assert get_warning_codes(panel.logic.measure(node)) == ["side_entered", "one_kidney"]
    click_button(panel.ui.undoButton)
    assert panel.ui.headline.currentText.startswith("Tumor 1: Side unknown")


def test_side_that_contradicts_the_header_is_rejected(logic, phantom):
    # The spine is anterior in this header, so laterality is not assessable.
    ct = add_ct(Volume(phantom.scan.array, np.diag([1, -1, 1, 1]) @ phantom.scan.affine))
    node = add_segmentation(ct, get_ground_truth_segments(phantom))
    assert "orientation_contradicted" in get_warning_codes(logic.measure(node))
    with pytest.raises(InputError, match="places this kidney on the left"):
        logic.setSide(node, "right")
    logic.setSide(node, "left")
    assert [kidney.side for kidney in logic.measure(node).kidneys] == ["left", "right"]


def test_entered_phase_replaces_the_classification_until_undone(host, shown, ct, truth):
    def get_phases():
        host.waitUntilIdle()
        return [phase.phase for phase in shown.session.measurements.phases]

    click_button(shown.study.ui.vesselsButton)
    classified = get_phases()
    assert len(classified) == 1 and classified != ["excretory"]
    send_key_press(shown.study.ui.phaseBox, "End")
    assert get_phases() == ["excretory"] and not get_panel_message(shown)
    assert get_table_cells(shown.study.phases.table) == [["CT", "Excretory (entered)"]]
    click_button(shown.ui.undoButton)
    assert get_phases() == classified


def test_tumors_are_shown_and_editable_before_the_vessels_arrive(host, panel, ct):
    session = panel.session
    session.selectNodes(ct, None)
    click_button(panel.study.ui.segmentButton)
    host.waitUntil(lambda: session.node)
    node = session.node
    assert not session.isIdle and "Tumor 1" in get_segment_ids(node)
    panel.logic.mark(node, TUMOR_CENTER_RAS_MM, "cyst")
    host.waitUntilIdle()
    assert session.node is node and session.measurements.phases
    assert session.measurements.cysts and not session.measurements.tumors
    assert "vessels_not_segmented" not in get_warning_codes(session.measurements)


def test_canceling_the_vessels_keeps_the_tumors_with_a_warning(host, panel, ct):
    panel.session.selectNodes(ct, None)
    click_button(panel.study.ui.segmentButton)
    host.waitUntil(lambda: panel.session.node)
    click_button(panel.ui.cancelButton)
    host.waitUntilIdle()
    assert panel.session.measurements.tumors
    assert "vessels_not_segmented" in get_warning_codes(panel.session.measurements)


@pytest.mark.parametrize(
    "name, field",
    [("Renal veins", "vein_distance_mm"), ("Collecting system", "collecting_system_distance_mm")],
)
def test_drawn_lumen_is_measured_without_a_warning(host, shown, ct, truth, phantom, name, field):
    truth.GetSegmentation().AddEmptySegment("", name)
    distances_mm = []
    for offset_mm in (34, 28):
        center = np.add(TUMOR_CENTER_RAS_MM, (offset_mm * 0.8, offset_mm * 0.6, 0))
        paint_segment(host, truth, ct, name, create_sphere_mask(phantom.scan, center, 6))
        host.waitForPlanning()
        distances_mm.append(getattr(shown.session.tumor, field))
    # The tumor's radius is 17 mm.
    assert distances_mm == pytest.approx([11, 5], abs=1.5)
    assert "Not counted" not in shown.check.ui.warnings.plainText


def test_suspicious_cyst_has_a_selectable_row_and_is_accepted_whole(host, panel, ct, phantom):
    segments = get_ground_truth_segments(phantom)
    segments["Cysts"] = segments.pop("Tumor 1")
    panel.session.selectNodes(ct, add_segmentation(ct, segments))
    host.waitUntilIdle()
    click_row(panel.check.table, "Cyst")
    click_button(panel.study.ui.vesselsButton)
    host.waitUntilIdle()
    names = [row[0] for row in get_table_cells(panel.check.table)]
    assert names == ["Suspicious cyst", "Cyst", "Kidney", "Kidney"]
    assert panel.session.selection.rowIndex == 1
    panel.session.selectFinding(3)
    assert panel.session.selectedFinding.side == "right"
    click_row(panel.check.table, "Suspicious")
    click_button(panel.check.ui.acceptButton)
    host.waitUntilIdle()
    assert get_table_cells(panel.check.table)[0][:4] == ["Tumor 1", "Left", "34 mm", "20.5 mL"]
