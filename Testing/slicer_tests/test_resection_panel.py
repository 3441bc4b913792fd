"""Virtual resection, context, SPARE, MAP and notes, in the panel and the Python console."""

import numpy as np
import pytest
import vtk

from .scene_helpers import (
    add_ct,
    add_segmentation,
    click_button,
    click_row,
    get_ground_truth_segments,
    get_overlays,
    get_table_cells,
    show_parent_tabs,
)


def measure_model_ml(kind, name):
    properties = vtk.vtkMassProperties(input_data=get_overlays(kind)[name].GetPolyData())
    properties.Update()
    return properties.GetVolume() / 1000


def get_comparison(panel):
    return panel.session.planningUpdater.planning.preview.comparison


@pytest.fixture
def page(host, shown):
    show_parent_tabs(shown.plan.resection.widget)
    host.waitForPlanning()
    return shown.plan.resection


def test_remnant_lacks_specimen_of_selected_technique(host, shown, page):
    names = [row[0] for row in get_table_cells(page.table)]
    assert len(names) == 4 and names[-1].startswith("Radical")
    intact_ml = measure_model_ml("model", "Left kidney")
    click_row(page.table, "5 mm")
    click_button(page.ui.remnantBox)
    host.waitForPlanning()
    removed_ml = get_comparison(shown).selected.removed_parenchyma_ml
    assert removed_ml < intact_ml - measure_model_ml("model", "Left kidney") < removed_ml + 8
    assert not get_overlays("model")["Tumor 1"].GetDisplayNode().GetVisibility3D()
    assert "Resection bed" in shown.viewController.legend.entryNames
    click_button(page.ui.remnantBox)
    host.waitForPlanning()
    assert measure_model_ml("model", "Left kidney") == pytest.approx(intact_ml)
    assert get_overlays("model")["Tumor 1"].GetDisplayNode().GetVisibility3D()


def test_dragging_plane_deeper_costs_more_parenchyma(host, shown, page, logic, truth):
    before = logic.setResection(truth, "plane", planes=()).selected
    host.waitForPlanning()
    (plane,) = get_overlays("planes").values()
    plane.SetOriginWorld(np.array(plane.GetOriginWorld()) - 6 * np.array(plane.GetNormalWorld()))
    plane.InvokeEvent(plane.PointEndInteractionEvent)
    host.waitForPlanning()
    after = get_comparison(shown).selected
    assert after.lost_parenchyma_ml > before.lost_parenchyma_ml
    assert after.margin_mm == pytest.approx(before.margin_mm + 6, abs=1)
    click_button(page.ui.wedgeBox)
    host.waitForPlanning()
    assert len(get_overlays("planes")) == 2 and get_comparison(shown).selected.margin_mm > 0


def test_skin_is_drawn_with_its_distance_on_request(host, shown, page):
    ui = shown.plan.view.ui
    click_button(ui.skinBox)
    host.waitForPlanning()
    assert measure_model_ml("skin", "Skin") > 3000 and "To the skin: " in ui.tumorAccess.plainText
    click_button(ui.skinBox)
    assert not get_overlays("skin") and not ui.tumorAccess.plainText


def test_spare_shows_its_own_points_and_stranding_completes_map(shown, page):
    spare, mayo = shown.plan.spare, shown.plan.mayo
    assert (
        sum(int(row[1]) for row in get_table_cells(spare.table)) == shown.session.tumor.spare_score
    )
    click_row(mayo.table, "Stranding")
    click_button(mayo.choiceButtons[1])
    low, high = shown.session.tumor.mayo_adhesive_range
    fat, stranding = (row[1] for row in get_table_cells(mayo.table))
    assert stranding == "2*" and low == high == int(fat) + 2


def test_notes_belong_to_one_segmentation(host, shown, truth, phantom):
    edit = shown.share.ui.notesEdit
    edit.insertPlainText("Off-clamp ")
    edit.insertPlainText("<if possible>")
    other = add_segmentation(add_ct(phantom.scan), get_ground_truth_segments(phantom))
    for node, expected in ((other, ""), (truth, "Off-clamp <if possible>")):
        shown.study.segmentationSelector.setCurrentNode(node)
        host.waitUntilIdle()
        assert (
            edit.plainText == expected == (shown.session.measuredCase.case.user_inputs.notes or "")
        )
