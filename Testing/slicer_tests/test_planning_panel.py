"""Nephrometry, overrides, margin, distances and eGFR, in the panel and the Python console."""

from dataclasses import replace

import numpy as np
import pytest
import slicer
import vtk
from helpers.scans import create_sphere_mask

from KidneyTumorSegLib import InputError, Volume, plan, resection, sinus_mask

from .scene_helpers import (
    TUMOR_CENTER_RAS_MM,
    add_ct,
    add_linear_transform,
    add_segmentation,
    click_button,
    click_row,
    enter_text,
    export_label_map,
    get_ground_truth_segments,
    get_overlays,
    get_panel_message,
    get_table_cells,
    paint_segment,
    select_combo_item,
    set_margin_slider,
    show_parent_tabs,
)


def get_plan_meshes():
    models = get_overlays("margin") | get_overlays("landmarks") | get_overlays("console")
    return {name: model.GetPolyData() for name, model in models.items()}


def assert_mesh_matches_mask(mesh, mask):
    properties = vtk.vtkMassProperties(input_data=mesh)
    properties.Update()
    expected_ml = mask.array.sum() * mask.voxel_volume_ml
    assert properties.GetVolume() / 1000 == pytest.approx(expected_ml, rel=0.05)
    points = mask.index_to_ras(np.argwhere(mask.array))
    # Smoothing may move the mesh's bounds by a fraction of a slice.
    assert mesh.GetCenter() == pytest.approx((points.min(0) + points.max(0)) / 2, abs=1)


@pytest.fixture
def paint_tumor(host, ct, truth, phantom):
    def paint_sphere(radius_mm, center_ras_mm=TUMOR_CENTER_RAS_MM):
        sphere = create_sphere_mask(phantom.scan, center_ras_mm, radius_mm)
        paint_segment(host, truth, ct, "Tumor 1", sphere)

    return paint_sphere


@pytest.fixture
def overridden_page(host, shown):
    """The R.E.N.A.L. page, with the left tumor's radius overridden to 3 points."""
    click_row(shown.check.table, "Tumor 1")
    host.waitForPlanning()
    click_row(shown.plan.renal.table, "R:")
    click_button(shown.plan.renal.choiceButtons[2])
    return shown.plan.renal


def test_console_plan_equals_library_plan_under_linear_transform(logic, ct, phantom):
    aorta = create_sphere_mask(phantom.scan, (-10, 10, 0), 8)
    translation = np.eye(4)
    translation[:3, 3] = (7, -20, 300)
    ct.SetAndObserveTransformNodeID(add_linear_transform(translation).GetID())
    node = add_segmentation(ct, get_ground_truth_segments(phantom) | {"Aorta": aorta})
    node.GetSegmentation().AddEmptySegment("Ureter", "Ureter")
    logic.marginMm = 8
    logic.setEgfr(node, 72)
    logic.overrule(node, 1, N=1, collecting_system=2)

    def to_world_volume(array):
        return Volume(array, translation @ phantom.scan.affine)

    expected = plan(
        to_world_volume(phantom.truth.array),
        to_world_volume(phantom.scan.array),
        margin_mm=8,
        egfr=72,
        others={"Aorta": to_world_volume(aorta), "Ureter": to_world_volume(aorta & False)},
        overrules={1: {"N": 1, "collecting_system": 2}},
    )
    actual = logic.plan(node)
    assert actual.tumors[0].renal_score and actual.tumors[0].distances[0].distance_mm > 50
    assert replace(actual, warnings=()) == replace(expected, warnings=())


def test_console_plan_overlays_are_removed_with_segmentation(logic, truth):
    logic.showPlan(truth)
    assert len(get_plan_meshes()) == 4
    slicer.mrmlScene.RemoveNode(truth)
    assert not get_plan_meshes()


def test_invalid_user_inputs_are_rejected(logic, truth):
    for set_input, expected_message in (
        (lambda: logic.overrule(truth, 2, N=1), "no tumor 2"),
        (lambda: logic.overrule(truth, 1, N=4), "one of 1, 2, 3"),
        (lambda: logic.setEgfr(truth, float("nan")), "must be.*got nan"),
        (lambda: setattr(logic, "marginMm", 51), "must be.*got 51"),
    ):
        with pytest.raises(InputError, match=expected_message):
            set_input()


def test_edit_clears_planning_measurements_immediately(host, shown, paint_tumor):
    page, text_box = shown.plan.renal, shown.plan.resection.ui.measurements
    host.waitForPlanning()
    assert get_table_cells(page.table)[0] == ["R: radius", "1", "34 mm"] and text_box.plainText
    paint_tumor(25)
    assert not get_table_cells(page.table) and not page.ui.totalScore.text
    assert not text_box.plainText and shown.ui.headline.currentText == "Measuring..."


def test_edit_during_scoring_discards_stale_scores(host, shown, paint_tumor):
    table, radius_points = shown.plan.renal.table, set()
    host.waitForPlanning()
    paint_tumor(25)
    host.waitUntil(lambda: shown.plan.ui.location.text == "Scoring...")
    worker = shown.logic.runner.worker
    paint_tumor(36)
    host.waitUntil(
        lambda: radius_points.update(row[1] for row in get_table_cells(table)[:1]) or radius_points
    )
    assert radius_points == {"3"}
    assert shown.logic.runner.worker is worker and worker.isAlive


def test_plan_overlays_match_library_masks_after_undo(host, shown, ct, truth, phantom, paint_tumor):
    paint_tumor(25)
    click_button(shown.plan.renal.ui.landmarksBox)
    set_margin_slider(shown, 10)
    host.waitForPlanning()
    assert "Resection" in get_plan_meshes()
    host.editor.undo()
    assert not get_plan_meshes()
    host.waitForPlanning()
    assert np.array_equal(export_label_map(truth, ct), phantom.truth.array)

    expected, meshes = resection(phantom.truth, 10), get_plan_meshes()
    resected = expected.margin.with_array(expected.margin.array | (phantom.truth.array == 2))
    assert_mesh_matches_mask(meshes["Resection"], resected)
    assert_mesh_matches_mask(meshes["Sinus"], sinus_mask(phantom.truth, phantom.scan))
    expected_line = f"Left kidney: at most {expected.remainders[0].fraction:.0%}"
    assert expected_line in shown.plan.resection.ui.measurements.plainText


def test_landmark_lines_follow_selected_score_tab(host, shown):
    renal, padua = shown.plan.renal, shown.plan.padua
    click_button(renal.ui.landmarksBox)
    host.waitForPlanning()
    kidney = shown.session.measurements.kidneys[0]
    for page, lines in ((renal, kidney.polar_lines), (padua, kidney.sinus_lines)):
        show_parent_tabs(page.widget)
        host.waitUntilIdle()
        center = get_plan_meshes()["Upper line"].GetCenter()
        assert center == pytest.approx(lines.upper_ras_mm, abs=0.1)


def test_override_stays_with_tumor_after_renumbering(host, shown, overridden_page, paint_tumor):
    headline, total = shown.ui.headline, overridden_page.ui.totalScore
    assert get_table_cells(overridden_page.table)[0][1:] == ["3*", "OVERRIDDEN; estimated 1: 34 mm"]

    # A larger tumor in the right kidney becomes tumor 1.
    paint_tumor(22, (96, -48, -9))
    host.waitForPlanning()
    assert headline.currentText.startswith("Tumor 2: Left")
    assert "overridden: radius 3 points" in total.text
    click_row(shown.check.table, "Kidney")
    assert headline.currentText.startswith("Tumor 2: Left")
    select_combo_item(headline, headline.itemText(0))
    assert headline.currentText.startswith("Tumor 1: Right") and "overridden" not in total.text


def test_editing_overridden_tumor_warns_until_override_is_removed(
    host, shown, overridden_page, paint_tumor
):
    warnings = shown.plan.ui.warnings
    assert "radius" not in warnings.plainText
    paint_tumor(19)
    host.waitForPlanning()
    assert "has changed" in warnings.plainText and "radius" in warnings.plainText
    click_button(overridden_page.ui.estimateButton)
    assert get_table_cells(overridden_page.table)[0][1] == "1"
    assert "radius" not in warnings.plainText


def test_egfr_field_parses_decimal_comma_but_rejects_text(shown):
    ui = shown.plan.resection.ui
    enter_text(ui.egfrEdit, "72,5")
    assert ui.egfrEdit.text == "72.5" and not get_panel_message(shown)
    enter_text(ui.egfrEdit, "normal")
    assert "must be a number" in get_panel_message(shown) and ui.egfrEdit.text == "72.5"
    enter_text(ui.egfrEdit, ">90")
    assert ui.egfrEdit.text == ">=90" and not get_panel_message(shown)


def test_egfr_and_patient_name_do_not_carry_over_to_other_segmentation(host, shown, truth, phantom):
    ui = shown.plan.resection.ui
    enter_text(ui.egfrEdit, "72.5")
    host.waitForPlanning()
    assert ui.measurements.plainText.count("from 72.5") == 2
    shown.share.ui.patientEdit.text = "Phantom one"

    other = add_segmentation(add_ct(phantom.scan), get_ground_truth_segments(phantom))
    for node, expected_egfr in ((other, ""), (truth, "72.5")):
        shown.study.segmentationSelector.setCurrentNode(node)
        host.waitForPlanning()
        assert ui.egfrEdit.text == expected_egfr
        assert ("eGFR after" in ui.measurements.plainText) == bool(expected_egfr)
        assert not shown.share.ui.patientEdit.text
