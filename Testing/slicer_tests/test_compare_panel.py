"""Tumor growth between two scans, in the panel and the Python console."""

import json
from dataclasses import replace

import numpy as np
import pytest
import slicer
from helpers.scans import create_sphere_mask

from KidneyTumorSegLib import InputError

from .scene_helpers import (
    TUMOR_CENTER_RAS_MM,
    add_ct,
    add_segmentation,
    click_button,
    get_ground_truth_segments,
    get_panel_message,
    get_table_cells,
    paint_segment,
    show_parent_tabs,
)

FOLLOW_UP_OFFSET_MM = (5, -8, 200)


def add_to_dicom_study(ct, patient_id, study_date):
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    subject = hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), patient_id)
    hierarchy.SetItemAttribute(subject, "DICOM.PatientID", patient_id)
    study = hierarchy.CreateStudyItem(subject, study_date)
    hierarchy.SetItemAttribute(study, "DICOM.StudyDate", study_date)
    hierarchy.CreateItem(study, ct)


def run_comparison(host, page):
    click_button(page.ui.compareButton)
    host.waitUntil(lambda: page.job is None)
    host.waitUntilIdle()


# With autouse, the DICOM study dates are set before the panel selects the CT.
@pytest.fixture(autouse=True)
def follow_up(ct, phantom):
    """The phantom a year later: translated, with another patient ID, and the tumor 10 mm larger."""
    affine = phantom.scan.affine.copy()
    affine[:3, 3] += FOLLOW_UP_OFFSET_MM
    follow_up_ct = add_ct(replace(phantom.scan, affine=affine), "Follow-up")
    add_to_dicom_study(ct, "A", "20240301")
    add_to_dicom_study(follow_up_ct, "B", "20250301")
    tumor = create_sphere_mask(phantom.scan, TUMOR_CENTER_RAS_MM, 22)
    return add_segmentation(follow_up_ct, get_ground_truth_segments(phantom) | {"Tumor 1": tumor})


@pytest.fixture
def compare_page(host, follow_up, shown):
    show_parent_tabs(shown.compare.widget)
    shown.compare.otherSelector.setCurrentNode(follow_up)
    host.waitUntilIdle()
    return shown.compare


@pytest.fixture
def compared_page(host, compare_page):
    click_button(compare_page.ui.samePatientBox)
    run_comparison(host, compare_page)
    return compare_page


def test_different_patient_ids_are_rejected(host, shown, compare_page):
    run_comparison(host, compare_page)
    message = get_panel_message(shown)
    assert "patient ID" in message and "--" not in message
    assert compare_page.ui.samePatientBox.text in message
    assert not get_table_cells(compare_page.table)


def test_growth_is_shown_side_by_side(host, shown, truth, follow_up, compared_page):
    ui = compared_page.ui
    assert (ui.otherDateEdit.text, ui.dateEdit.text) == ("2025-03-01", "2024-03-01")
    ((side, baseline_size, follow_up_size, growth),) = get_table_cells(compared_page.table)
    assert (side, baseline_size, follow_up_size) == ("Left", "34 mm", "44 mm")
    assert float(growth.split()[0]) == pytest.approx(10, abs=1)
    for name, node, z_mm in (("Red", truth, 0), ("Yellow", follow_up, FOLLOW_UP_OFFSET_MM[2])):
        slice_logic = host.sliceLogics[name]
        assert slice_logic.GetSliceOffset() == pytest.approx(TUMOR_CENTER_RAS_MM[2] + z_mm, abs=3)
        assert node.GetDisplayNode().GetViewNodeIDs() == (slice_logic.GetSliceNode().GetID(),)
    assert shown.session.tumorPair and "Change: +" in ui.details.plainText


def test_exported_comparison_has_interval_but_no_dates(host, compared_page, tmp_path):
    host.selectedDirectory = tmp_path
    click_button(compared_page.ui.exportButton)
    host.waitUntilIdle()
    stored = json.loads((tmp_path / "comparison" / "comparison.json").read_text())
    assert stored["intervals_days"] == [365] and stored["dates"] is None


def test_edit_clears_comparison(host, shown, ct, truth, phantom, follow_up, compared_page):
    assert get_table_cells(compared_page.table)
    stroke = create_sphere_mask(phantom.scan, TUMOR_CENTER_RAS_MM, 19)
    paint_segment(host, truth, ct, "Tumor 1", stroke)
    assert not get_table_cells(compared_page.table)
    host.waitUntilIdle()
    yellow = host.sliceLogics["Yellow"]
    assert yellow.GetBackgroundLayer().GetVolumeNode() is ct and shown.session.node is truth
    assert yellow.GetSliceNode().GetOrientation() == "Sagittal"
    assert not follow_up.GetDisplayVisibility() and not truth.GetDisplayNode().GetViewNodeIDs()


def test_console_compare_accepts_interval_in_days(logic, truth, follow_up):
    (tumor,) = logic.compare(truth, follow_up, days=730, samePatient=True).tumors
    assert tumor.growth_mm_per_year == pytest.approx(5, abs=0.5)
    assert np.subtract(*tumor.points_ras_mm[::-1]) == pytest.approx(FOLLOW_UP_OFFSET_MM, abs=3)


def test_console_compare_rejects_non_iso_date(logic, truth, follow_up):
    with pytest.raises(InputError, match="YYYY"):
        logic.compare(truth, follow_up, dates=["03/04/2024", "2025-01-01"], samePatient=True)
