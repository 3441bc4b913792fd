"""Live measurements during editing, and the panel's undoable corrections."""

import numpy as np
import pytest
import slicer
from helpers.scans import create_sphere_mask

from KidneyTumorSegLib import KidneyTumorSegError, measure

from .scene_helpers import (
    POSSIBLE_LESION,
    RIGHT_KIDNEY_POINT_RAS_MM,
    TUMOR_CENTER_RAS_MM,
    add_ct,
    add_linear_transform,
    add_segmentation,
    click_button,
    click_row,
    compute_dice,
    export_label_map,
    export_segment_mask,
    get_ground_truth_segments,
    get_nodes,
    get_overlays,
    get_panel_message,
    get_point_lists,
    get_segment_ids,
    get_table_cells,
    get_visible_nodes,
    paint_segment,
    send_key_press,
    set_lesion_notes,
)


def get_tumor_rows(host):
    host.waitUntilIdle()
    return [
        row for row in get_table_cells(host.widget.panel.check.table) if row[0].startswith("Tumor")
    ]


def place_point(host, panel, point):
    click_button(panel.check.ui.pointButton)
    application = host.applicationLogic
    assert application.GetInteractionNode().GetInteractionModeAsString() == "Place"
    active = slicer.mrmlScene.GetNodeByID(application.GetSelectionNode().GetActivePlaceNodeID())
    active.AddControlPointWorld(*point)
    host.waitUntilIdle()
    assert not panel.check.ui.pointButton.checked and not get_point_lists("Point")


def enlarge_tumor(host, truth, ct, phantom):
    sphere = create_sphere_mask(phantom.scan, TUMOR_CENTER_RAS_MM, 25)
    paint_segment(host, truth, ct, "Tumor 1", sphere)


def test_edit_button_opens_segment_editor_on_selected_nodes(host, shown, ct, truth):
    click_button(shown.check.ui.editButton)
    assert host.selectedModule == "SegmentEditor"
    assert (host.editor.segmentationNode(), host.editor.sourceVolumeNode()) == (truth, ct)


def test_brush_stroke_updates_measurements(host, shown, ct, truth, phantom):
    assert get_tumor_rows(host) == [["Tumor 1", "Left", "34 mm", "20.5 mL", "cT1a"]]
    click_button(shown.check.ui.editButton)
    enlarge_tumor(host, truth, ct, phantom)
    assert not shown.check.table.widget.enabled
    # The stroke reaches into the perirenal fat.
    assert get_tumor_rows(host)[0][2::2] == ["50 mm", "cT1b (implausible attenuation)"]
    assert "50 mm, cT1b" in host.statusMessages[-1]


def test_measurements_follow_undo_history(host, shown, ct, truth, phantom):
    before = get_tumor_rows(host)
    click_button(shown.check.ui.editButton)
    enlarge_tumor(host, truth, ct, phantom)
    after = get_tumor_rows(host)
    assert after != before
    host.editor.undo()
    assert get_tumor_rows(host) == before
    host.editor.redo()
    assert get_tumor_rows(host) == after


def test_status_bar_shows_truncated_size_as_lower_bound(host, panel, ct, phantom):
    truncated_tumor = create_sphere_mask(phantom.scan, phantom.scan.index_to_ras((2, 160, 100)), 25)
    node = add_segmentation(ct, get_ground_truth_segments(phantom) | {"Tumor 2": truncated_tumor})
    panel.session.selectNodes(ct, node)
    host.waitUntilIdle()
    click_button(panel.check.ui.editButton)
    node.Modified()
    host.waitUntilIdle()
    larger, smaller = host.statusMessages[-1].split("; ")
    assert "Tumor 1, Right: ≥ " in larger and "≥ 50 mm" in larger
    assert smaller == "Tumor 2, Left: 20.5 mL, 34 mm, cT1a"


def test_edit_button_selects_segment_of_current_row(host, panel, ct, phantom):
    centers = {"Tumor 2": (96, -48, -9), "Cysts": (-76, -33, 30)}
    masks = {name: create_sphere_mask(phantom.scan, point, 8) for name, point in centers.items()}
    node = add_segmentation(ct, get_ground_truth_segments(phantom) | masks)
    set_lesion_notes(node, [POSSIBLE_LESION])
    panel.session.selectNodes(ct, node)
    rows = {"Tumor 2": "Tumor 2", "Kidney": "Left kidney", "Cyst": "Cysts", "Possible": "Tumor 3"}
    for row, segment in (("", "Tumor 1"), *rows.items(), ("Possible", "Tumor 3")):
        host.enterModule()
        host.waitUntilIdle()
        if row:
            click_row(panel.check.table, row)
        click_button(panel.check.ui.editButton)
        host.waitUntilIdle()
        assert host.editor.currentSegmentID() == get_segment_ids(node)[segment]


def test_cyst_rows_exclude_tiny_components(host, panel, ct, phantom):
    cysts = create_sphere_mask(phantom.scan, (-76, -33, 30), 9) | create_sphere_mask(
        phantom.scan, RIGHT_KIDNEY_POINT_RAS_MM, 6
    )
    cysts[30, 160, 100:102] = True
    panel.session.selectNodes(
        ct, add_segmentation(ct, get_ground_truth_segments(phantom) | {"Cysts": cysts})
    )
    host.waitUntilIdle()
    assert [row[1] for row in get_table_cells(panel.check.table) if row[0] == "Cyst"] == [
        "Left",
        "Right",
    ]


def test_erase_button_removes_stray_marks(host, shown, ct, truth, phantom):
    stray_voxels = np.zeros(phantom.truth.array.shape, bool)
    for point in (RIGHT_KIDNEY_POINT_RAS_MM, (0, 80, 0)):
        stray_voxels[tuple(np.rint(phantom.scan.ras_to_index(point)).astype(int))] = True
    paint_segment(host, truth, ct, "Tumor 1", stray_voxels)
    for remaining_count in (2, 1):
        host.waitUntilIdle()
        assert [row[0] for row in get_table_cells(shown.check.table)].count(
            "Stray mark"
        ) == remaining_count
        assert "stray marks" in shown.check.ui.warnings.plainText
        click_row(shown.check.table, "Stray")
        click_button(shown.check.ui.eraseButton)
    assert np.array_equal(export_label_map(truth, ct), phantom.truth.array)


def test_erase_rejects_background_point(logic, truth):
    with pytest.raises(KidneyTumorSegError, match="no segment"):
        logic.erase(truth, (0, 80, 0))


def test_arrow_key_changes_selected_finding(host, shown):
    click_row(shown.check.table, "Tumor 1")
    assert shown.check.ui.kidneyButton.enabled
    send_key_press(shown.check.table.widget, "Down")
    assert not shown.check.ui.kidneyButton.enabled and "Share" in shown.check.ui.details.plainText


@pytest.fixture
def coded_tumor_segment(truth):
    """The tumor's segment, with a terminology that takes precedence over its name."""
    segment = truth.GetSegmentation().GetSegment("Tumor 1")
    segment.SetTerminology("~~SCT^4147007^Mass~^^~~^^~^^")
    return segment


def test_details_show_segment_name_as_plain_text(host, shown, coded_tumor_segment):
    coded_tumor_segment.SetName("<i>Cyst</i>?")
    host.waitUntilIdle()
    click_row(shown.check.table, "Tumor 1")
    assert '"<i>Cyst</i>?"' in shown.check.ui.details.plainText


def test_name_that_contradicts_terminology_raises_warning(host, shown, coded_tumor_segment):
    coded_tumor_segment.SetName("Cyst")
    assert len(get_tumor_rows(host)) == 1
    assert "by its terminology" in shown.check.ui.warnings.plainText


def test_added_segment_counts_once_named_as_tumor(host, shown, ct, truth, phantom):
    segment_id = truth.GetSegmentation().AddEmptySegment("", "Segment_4")
    sphere = create_sphere_mask(phantom.scan, RIGHT_KIDNEY_POINT_RAS_MM, 8)
    paint_segment(host, truth, ct, "Segment_4", sphere)
    assert len(get_tumor_rows(host)) == 1
    assert "tumor or cyst: Segment_4" in shown.check.ui.warnings.plainText
    truth.GetSegmentation().GetSegment(segment_id).SetName("Right tumor")
    assert [row[1] for row in get_tumor_rows(host)] == ["Left", "Right"]


def test_emptied_tumor_segment_has_no_row(host, shown, ct, truth, phantom):
    paint_segment(host, truth, ct, "Tumor 1", phantom.truth.array == 2, erase=True)
    assert not get_tumor_rows(host)


def test_removed_segments_have_no_rows(host, shown, truth):
    truth.GetSegmentation().RemoveSegment("Tumor 1")
    assert not get_tumor_rows(host) and "No tumor" in shown.check.ui.details.plainText
    truth.GetSegmentation().RemoveAllSegments()
    assert not get_tumor_rows(host) and shown.ui.headline.currentText == "No kidney found"


def test_tumor_row_displays_axial_long_axis(host, shown, ct, truth, phantom):
    click_row(shown.check.table, "Tumor 1")
    host.waitUntilIdle()
    (tumor,), (line,) = measure(phantom.truth).tumors, get_nodes("MarkupsLine")
    assert line.GetLineLengthWorld() == pytest.approx(tumor.axial_long_axis_mm, abs=0.06)
    assert get_overlays("size")["Label"].GetNthControlPointLabel(0) == "34 mm"
    assert host.sliceLogics["Red"].GetSliceOffset() == tumor.axial_long_axis_ends_ras_mm[0][2]


def test_edit_redraws_diameter(host, shown, ct, truth, phantom):
    click_row(shown.check.table, "Tumor 1")
    host.waitUntilIdle()
    assert get_visible_nodes("MarkupsLine")
    paint_segment(
        host, truth, ct, "Tumor 1", create_sphere_mask(phantom.scan, TUMOR_CENTER_RAS_MM, 22)
    )
    assert not get_visible_nodes("MarkupsLine")
    host.waitUntilIdle()
    assert get_nodes("MarkupsLine")[0].GetLineLengthWorld() == pytest.approx(44, abs=1)


def test_kidney_row_centers_views_without_diameter(host, shown):
    click_row(shown.check.table, "Tumor 1")
    host.waitUntilIdle()
    click_row(shown.check.table, "Kidney")
    host.waitUntilIdle()
    assert not get_nodes("MarkupsLine")
    assert host.sliceLogics["Red"].GetSliceOffset() == pytest.approx(0, abs=3)


def test_dominant_craniocaudal_diameter_is_drawn_in_coronal_view(host, shown, ct, truth, phantom):
    paint_segment(
        host,
        truth,
        ct,
        "Tumor 1",
        create_sphere_mask(phantom.scan, np.add(TUMOR_CENTER_RAS_MM, (0, 0, 21)), 12),
    )
    assert get_tumor_rows(host)[0][2::2] == [
        f"{round(shown.session.tumor.craniocaudal_mm)} mm",
        "cT1b",
    ]
    display = get_overlays("size")["Coronal"].GetDisplayNode()
    assert display.GetViewNodeIDs() == (host.sliceLogics["Green"].GetSliceNode().GetID(),)


def test_relabel_buttons_are_undoable(host, shown, ct, truth, phantom):
    check, true_labels = shown.check, phantom.truth.array
    paint_segment(
        host,
        truth,
        ct,
        "Tumor 1",
        second_tumor := create_sphere_mask(phantom.scan, RIGHT_KIDNEY_POINT_RAS_MM, 8),
    )
    host.waitUntilIdle()
    click_row(check.table, "Tumor 1")
    for kind, value in (("cyst", 3), ("tumor", 2), ("kidney", 1)):
        click_button(getattr(check.ui, f"{kind}Button"))
        host.waitUntilIdle()
        assert np.array_equal(
            export_label_map(truth, ct),
            np.where(second_tumor, 2, np.where(true_labels == 2, value, true_labels)),
        )
    assert export_segment_mask(truth, ct, "Left kidney")[true_labels == 2].all()
    for _ in range(3):
        click_button(shown.ui.undoButton)
    assert np.array_equal(export_label_map(truth, ct), np.where(second_tumor, 2, true_labels))
    click_button(shown.ui.redoButton)
    assert [row[1] for row in get_tumor_rows(host)] == ["Right"]


def test_mark_rejects_point_outside_lesions(logic, truth):
    with pytest.raises(KidneyTumorSegError, match="no tumor or cyst"):
        logic.mark(truth, (0, 0, 900), "cyst")


def test_add_tumor_preserves_manual_edits(host, shown, ct, truth, phantom):
    true_tumor = phantom.truth.array == 2
    paint_segment(host, truth, ct, "Left kidney", true_tumor)
    paint_segment(
        host,
        truth,
        ct,
        "Right kidney",
        create_sphere_mask(phantom.scan, RIGHT_KIDNEY_POINT_RAS_MM, 9),
        erase=True,
    )
    before = export_label_map(truth, ct)
    assert not get_tumor_rows(host)

    place_point(host, shown, TUMOR_CENTER_RAS_MM)
    after = export_label_map(truth, ct)
    assert compute_dice(after == 2, true_tumor) > 0.7 and get_tumor_rows(host)[0][1] == "Left"
    # Outside the tumor, only the partial-volume rim of kidney around it may be removed.
    rim = (after != 2) & (after != before)
    assert (
        not after[rim].any()
        and not rim[~create_sphere_mask(phantom.scan, TUMOR_CENTER_RAS_MM, 23)].any()
    )
    assert not (export_segment_mask(truth, ct, "Left kidney") & (after == 2)).any()
    click_button(shown.ui.undoButton)
    assert np.array_equal(export_label_map(truth, ct), before) and not get_tumor_rows(host)


def test_brush_stroke_during_add_tumor_job_is_preserved(host, logic, ct, truth, phantom):
    paint_segment(host, truth, ct, "Left kidney", phantom.truth.array == 2)
    job = logic.startAddTumor(truth, TUMOR_CENTER_RAS_MM)
    host.waitUntil(lambda: job.stage.startswith("Applying a click"))
    paint_segment(
        host,
        truth,
        ct,
        "Right kidney",
        hole := create_sphere_mask(phantom.scan, RIGHT_KIDNEY_POINT_RAS_MM, 9),
        erase=True,
    )
    assert job.wait()
    assert not export_label_map(truth, ct)[hole].any()


@pytest.mark.parametrize(
    "point, cause", [((0, 0, 500), "outside the scan"), ((0, 110, 60), "kidney")]
)
def test_add_tumor_rejects_point_far_from_kidneys(host, shown, ct, truth, phantom, point, cause):
    place_point(host, shown, point)
    assert cause in get_panel_message(shown)
    assert np.array_equal(export_label_map(truth, ct), phantom.truth.array)


def test_row_click_keeps_point_placement_active(host, shown):
    click_button(shown.check.ui.pointButton)
    click_row(shown.check.table, "Tumor 1")
    active = host.applicationLogic.GetSelectionNode().GetActivePlaceNodeID()
    assert active == get_point_lists("Point")[0].GetID()
    click_button(shown.check.ui.pointButton)


def test_leaving_place_mode_cancels_point_placement(host, shown):
    click_button(shown.check.ui.pointButton)
    assert shown.check.ui.pointButton.checked
    host.applicationLogic.GetInteractionNode().SwitchToViewTransformMode()
    host.waitUntilIdle()
    assert not shown.check.ui.pointButton.checked and not get_point_lists("Point")


def test_possible_lesion_counts_as_tumor_only_after_acceptance(host, shown, ct, truth, phantom):
    def get_lesion_sides():
        host.waitUntilIdle()
        return [row[1] for row in get_table_cells(shown.check.table) if row[0] == "Possible lesion"]

    paint_segment(host, truth, ct, "Left kidney", phantom.truth.array == 2)
    set_lesion_notes(truth, [(TUMOR_CENTER_RAS_MM, 30.0), (RIGHT_KIDNEY_POINT_RAS_MM, 11.0)])
    assert get_lesion_sides() == ["Left", "Right"] and not get_tumor_rows(host)
    click_row(shown.check.table, "Possible")
    click_button(shown.check.ui.acceptButton)
    assert get_lesion_sides() == ["Right"] and len(get_tumor_rows(host)) == 1
    click_row(shown.check.table, "Possible")
    click_button(shown.check.ui.dismissButton)
    assert not get_lesion_sides()
    click_button(shown.ui.undoButton)
    assert get_lesion_sides() == ["Right"] and len(get_tumor_rows(host)) == 1
    click_button(shown.ui.undoButton)
    assert get_lesion_sides() == ["Left", "Right"] and not get_tumor_rows(host)


def test_possible_lesion_follows_hardened_transform(host, logic, ct, truth, phantom):
    paint_segment(host, truth, ct, "Left kidney", phantom.truth.array == 2)
    set_lesion_notes(truth, [(TUMOR_CENTER_RAS_MM, 30.0)])
    translation = add_linear_transform([[1, 0, 0, 300], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    for node in (ct, truth):
        node.SetAndObserveTransformNodeID(translation.GetID())
        node.HardenTransform()
    (lesion,) = logic.measure(truth).possible_lesions
    assert (lesion.side, lesion.point_ras_mm) == ("left", (204, -48, -9))


def test_review_flag_follows_renumbered_tumor_until_reviewed(host, shown, ct, truth, phantom):
    set_lesion_notes(truth, doubtful=[TUMOR_CENTER_RAS_MM])
    paint_segment(
        host, truth, ct, "Tumor 1", create_sphere_mask(phantom.scan, RIGHT_KIDNEY_POINT_RAS_MM, 22)
    )
    flags = [(row[1], "needs review" in row[4]) for row in get_tumor_rows(host)]
    assert flags == [("Right", False), ("Left", True)]
    assert shown.ui.headline.itemText(1) == "Tumor 2: Left, 34 mm, cT1a, needs review"
    click_row(shown.check.table, "Tumor 2")
    assert not shown.check.ui.dismissButton.enabled
    click_button(shown.check.ui.reviewedButton)
    assert not any("needs review" in row[4] for row in get_tumor_rows(host))


def test_headline_shows_possible_lesion_only_on_check_page(host, shown, truth):
    set_lesion_notes(truth, lesions=[(RIGHT_KIDNEY_POINT_RAS_MM, 12)])
    host.waitUntilIdle()
    headline = shown.ui.headline
    click_row(shown.check.table, "Possible lesion")
    assert headline.currentText == "Possible lesion: Right, 12 mm, not counted"
    shown.ui.steps.setCurrentWidget(shown.ui.sharePage)
    assert headline.currentText.startswith("Tumor 1: Left") and headline.count == 1


def test_table_shows_only_measurements_of_selected_ct(host, shown, ct, truth, phantom):
    other_ct = add_ct(phantom.scan, "Another patient")
    slicer.util.setSliceViewerLayers(background=other_ct)
    host.waitUntilIdle()
    assert shown.study.ctSelector.currentNode() is other_ct and not get_table_cells(
        shown.check.table
    )
    shown.study.ctSelector.setCurrentNode(ct)
    assert get_tumor_rows(host)
    assert host.sliceLogics["Red"].GetSliceCompositeNode().GetBackgroundVolumeID() == ct.GetID()


def test_removing_nodes_clears_their_measurements(host, shown, ct, truth, phantom):
    add_ct(phantom.scan, "Another patient")
    slicer.mrmlScene.RemoveNode(ct)
    host.waitUntilIdle()
    # The application's views switch to the other CT; the fake application's remain empty.
    displayed_volume = host.sliceLogics["Red"].GetBackgroundLayer().GetVolumeNode()
    assert shown.study.ctSelector.currentNode() is displayed_volume
    assert bool(get_tumor_rows(host)) == (displayed_volume is None)
    slicer.mrmlScene.RemoveNode(truth)
    assert not get_tumor_rows(host) and not shown.share.ui.exportButton.enabled
