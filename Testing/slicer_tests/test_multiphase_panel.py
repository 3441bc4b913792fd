"""Contrast phases, renal arteries and clamps, in the panel and the Python console."""

import json
import re

import numpy as np
import pytest
import slicer
from helpers.scans import create_sphere_mask
from helpers.studies import (
    KIDNEY_CENTER_MM,
    TUMOR_CENTER_MM,
    TWO_ARTERIES,
    analyze_study,
    generate_phase,
)

from KidneyTumorSegLib import InputError

from .scene_helpers import (
    add_ct,
    click_button,
    click_row,
    get_nodes,
    get_overlays,
    get_panel_message,
    get_segment_ids,
    get_table_cells,
    paint_segment,
    read_volume_node,
    remove_data_nodes,
)

# Respiratory motion of each phase, relative to the arterial phase.
PHASE_SHIFTS_MM = {"unenhanced": (2, -3, 9), "arterial": (0, 0, 0), "excretory": (0, 2, -6)}
LOWER_ARTERY_POINT_MM = (TWO_ARTERIES[1].origin + TWO_ARTERIES[1].bifurcation) / 2


def load_dicom_study(phases, patient_name="A"):
    """Add the phases to the subject hierarchy as Slicer's DICOM loader does."""
    hierarchy, volumes = slicer.mrmlScene.GetSubjectHierarchyNode(), {}
    subject = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), patient_name)
    study = hierarchy.CreateStudyItem(subject, "Study")
    for series_number, (name, phase) in enumerate(phases.items(), start=2):
        volumes[name] = add_ct(phase.scan, f"{series_number}: {name}")
        item = hierarchy.CreateItem(study, volumes[name])
        hierarchy.SetItemAttribute(item, "DICOM.SeriesNumber", str(series_number))
    return volumes


def get_background_volume(host):
    return host.sliceLogics["Red"].GetBackgroundLayer().GetVolumeNode()


def get_phase_column(panel):
    return [row[1] for row in get_table_cells(panel.study.phases.table)]


def place_clamp(host, page, point_ras_mm):
    click_button(page.ui.clampButton)
    page.placePointButton.placer.node.AddControlPointWorld(*point_ras_mm)
    host.waitUntilIdle()


@pytest.fixture(scope="module")
def phases():
    return {
        name: generate_phase(name, TWO_ARTERIES, shift_mm=shift_mm)
        for name, shift_mm in PHASE_SHIFTS_MM.items()
    }


@pytest.fixture(scope="module")
def multiphase_case(phases):
    """The case that the worker would return if the model predicted the ground truth."""
    return analyze_study(*(phases[name] for name in ("arterial", "unenhanced", "excretory")))


@pytest.fixture
def study_panel(host, panel, phases, multiphase_case):
    """The panel, showing `multiphase_case`."""
    from KidneyTumorSegPanel.scene.CaseImport import addCaseToScene, resampleSegmentsToVolume
    from KidneyTumorSegPanel.scene.VolumeNodes import takeVolumeSnapshot

    volumes = load_dicom_study(phases)
    ct = volumes.pop("arterial")
    segments = resampleSegmentsToVolume(multiphase_case, takeVolumeSnapshot(ct).grid)
    panel.session.showResult(addCaseToScene(ct, segments, None, [*volumes.values()]))
    host.waitUntilIdle()
    return panel


@pytest.fixture
def clamped_page(host, study_panel):
    """The Arteries page, with a clamp on the lower artery."""
    place_clamp(host, study_panel.plan.arteries, LOWER_ARTERY_POINT_MM)
    return study_panel.plan.arteries


def test_phase_table_lists_only_series_of_same_study(host, panel, phases):
    volumes = load_dicom_study(phases)
    load_dicom_study({"arterial": phases["arterial"]}, "B")
    add_ct(phases["arterial"].scan, "From a file")
    panel.session.selectNodes(volumes["unenhanced"], None)
    host.waitUntil(lambda: "Classifying..." not in get_phase_column(panel))
    assert get_phase_column(panel) == ["Unenhanced", "Arterial", "Excretory"]
    click_row(panel.study.phases.table, "4:")
    assert panel.study.phases.checkedVolumes == [volumes["arterial"]]


def test_volumes_from_files_are_unchecked_by_default(panel, phases):
    load_dicom_study({"arterial": phases["arterial"]})
    arterial, excretory = (add_ct(phases[name].scan, name) for name in ("arterial", "excretory"))
    phase_table = panel.study.phases
    panel.session.selectNodes(arterial, None)
    assert [row[0] for row in get_table_cells(phase_table.table)] == ["arterial", "excretory"]
    assert not phase_table.checkedVolumes
    click_row(phase_table.table, "excretory")
    assert phase_table.checkedVolumes == [excretory]


def test_segment_button_selects_arterial_phase(host, panel, phases):
    volumes = load_dicom_study(phases)
    panel.session.selectNodes(volumes["excretory"], None)
    click_button(panel.study.ui.segmentButton)
    host.waitUntilIdle()
    assert panel.study.ctSelector.currentNode() is volumes["arterial"]
    assert not get_panel_message(panel)
    first, *others = panel.session.measurements.phases
    assert (first.phase, first.series, first.outlined) == ("arterial", "3", True)
    assert len(others) == 2
    assert all(panel.phaseButtons[name].enabled for name in phases)


@pytest.mark.fake_application
def test_enhancement_is_remeasured_after_edit(host, study_panel):
    node, ct, page = study_panel.session.node, study_panel.parameters.ct, study_panel.check
    assert study_panel.ui.headline.currentText == "Tumor 1: Right, 26 mm, cT1a"
    assert get_table_cells(page.table)[0][4] == "cT1a, enhancing"
    attenuations_hu = re.findall(r"(\d+) HU", page.ui.details.plainText)
    assert [*map(int, attenuations_hu)] == pytest.approx([30, 130, 60, 100], abs=3)
    assert "Not counted" not in page.ui.warnings.plainText
    assert {"Aorta", "Renal arteries", "Collecting system"} <= get_overlays("model").keys()

    # The tumor segment is moved into the perirenal fat, which does not enhance.
    scan, fat_center_mm = read_volume_node(ct), np.add(KIDNEY_CENTER_MM, (14, -32, 0))
    tumor = create_sphere_mask(scan, TUMOR_CENTER_MM, 15)
    paint_segment(host, node, ct, "Tumor 1", tumor, erase=True)
    paint_segment(host, node, ct, "Tumor 1", create_sphere_mask(scan, fat_center_mm, 9))
    host.waitUntilIdle()
    assert re.search("(not |non).?enhanc.*contains fat", study_panel.ui.headline.currentText)


@pytest.mark.fake_application
def test_phase_button_displays_registered_phase_until_editing(host, study_panel):
    ct = study_panel.parameters.ct
    click_button(study_panel.phaseButtons["unenhanced"])
    host.waitUntilIdle()
    registered = read_volume_node(get_background_volume(host))
    original = read_volume_node(get_nodes("ScalarVolume")[0])
    assert np.array_equal(registered.array, original.array) and study_panel.parameters.ct is ct
    kidney_index = original.ras_to_index(KIDNEY_CENTER_MM + PHASE_SHIFTS_MM["unenhanced"])
    assert registered.index_to_ras(kidney_index) == pytest.approx(KIDNEY_CENTER_MM, abs=1)
    assert not study_panel.phaseButtons["nephrographic"].enabled
    click_button(study_panel.check.ui.editButton)
    assert get_background_volume(host) is ct


@pytest.mark.fake_application
def test_clamp_shows_ischemic_territory_only_if_placed_on_artery(host, study_panel):
    page = study_panel.plan.arteries
    assert "Right kidney: 2 arteries seen" in page.ui.arterySummary.plainText
    place_clamp(host, page, np.add(LOWER_ARTERY_POINT_MM, (0, 30, 0)))
    assert "no renal artery" in get_panel_message(study_panel)
    assert not page.ui.clampSummary.plainText

    place_clamp(host, page, LOWER_ARTERY_POINT_MM)
    summary, overlays = page.ui.clampSummary.plainText, get_overlays("clamps")
    assert "ischemic" in summary and "estimate" in summary
    assert overlays["Ischemic territory"].GetPolyData().GetCenter()[2] < -20 and "Clamp" in overlays
    assert study_panel.viewController.legend.entryNames[-2:] == [
        "Ischemic territory",
        "Beyond a clamp",
    ]


@pytest.mark.fake_application
def test_reloaded_scene_exports_clamp_and_enhancement(host, study_panel, clamped_page, tmp_path):
    summary_box = clamped_page.ui.clampSummary
    summary = summary_box.plainText
    host.selectedFile = tmp_path / "plan"
    click_button(study_panel.share.ui.sceneButton)
    assert get_overlays("clamps") and summary_box.plainText == summary
    remove_data_nodes()
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "plan.mrb"))
    host.waitUntilIdle()
    assert summary_box.plainText == summary and study_panel.phaseButtons["excretory"].enabled
    assert get_phase_column(study_panel) == ["Arterial", "Unenhanced", "Excretory"]

    directory = study_panel.logic.export(study_panel.session.node, tmp_path, kinds="nifti")
    assert directory.name.startswith("Kidney plan 20")
    stored = json.loads((directory / "measurements.json").read_text())
    assert stored["clamp"]["summary"] == summary and (directory / "anatomy.seg.nrrd").exists()
    assert stored["tumors"][0]["enhancement"] == "enhancing"


@pytest.mark.fake_application
def test_erasing_renamed_artery_segment_invalidates_clamp(host, study_panel, clamped_page):
    node, ct = study_panel.session.node, study_panel.parameters.ct
    node.GetSegmentation().GetSegment(get_segment_ids(node)["Renal arteries"]).SetName("Renamed")
    eraser = create_sphere_mask(read_volume_node(ct), LOWER_ARTERY_POINT_MM, 22)
    paint_segment(host, node, ct, "Renamed", eraser, erase=True)
    host.waitUntilIdle()
    assert "no longer apply" in clamped_page.ui.clampSummary.plainText
    assert not get_overlays("clamps")
    with pytest.raises(InputError, match="no renal artery"):
        study_panel.logic.clamp(node, [LOWER_ARTERY_POINT_MM])
    host.editor.undo()
    host.waitUntilIdle()
    assert get_overlays("clamps")


@pytest.mark.fake_application
def test_clamping_branch_makes_its_territory_ischemic(host, camera, study_panel, clamped_page):
    ui = clamped_page.ui
    click_button(ui.removeClampsButton)
    click_row(clamped_page.table, "1,")
    host.waitUntilIdle()
    assert get_overlays("territory") and not ui.clampSummary.plainText
    assert "Selected branch" in study_panel.viewController.legend.entryNames
    assert get_overlays("branches")["Label"].GetNthControlPointLabel(0) == "R1"
    click_button(ui.clampBranchButton)
    territory_percentage = get_table_cells(clamped_page.table)[0][1]
    assert ui.clampSummary.plainText.startswith(territory_percentage)
    assert study_panel.logic.clamp(study_panel.session.node, []) is None


@pytest.mark.fake_application
def test_clamps_are_dragged_removed_singly_and_proposed(host, study_panel, clamped_page):
    def drag_first_clamp(point_ras_mm):
        markers = get_overlays("clamps")["Clamp"]
        markers.SetNthControlPointPositionWorld(0, *point_ras_mm)
        markers.InvokeEvent(markers.PointEndInteractionEvent)
        host.waitUntilIdle()
        return get_overlays("clamps")["Clamp"].GetNthControlPointPositionWorld(0)

    session, upper_point_mm = (
        study_panel.session,
        (TWO_ARTERIES[0].origin + TWO_ARTERIES[0].bifurcation) / 2,
    )
    assert drag_first_clamp(upper_point_mm) == pytest.approx(upper_point_mm, abs=3)
    assert drag_first_clamp(np.add(upper_point_mm, (0, 40, 0))) == pytest.approx(
        upper_point_mm, abs=3
    )
    assert "no renal artery" in get_panel_message(study_panel)

    place_clamp(host, clamped_page, LOWER_ARTERY_POINT_MM)
    click_button(clamped_page.ui.removeClampButton)
    (remaining_mm,) = session.measurements.clamp.points_ras_mm
    assert remaining_mm == pytest.approx(LOWER_ARTERY_POINT_MM, abs=3)

    click_button(clamped_page.ui.proposeButton)
    assert "ischemic in all of its bed" in clamped_page.ui.clampSummary.plainText
