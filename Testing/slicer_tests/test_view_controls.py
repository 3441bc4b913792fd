"""Structure visibility, camera presets and the clipping plane, in the panel and the console."""

import numpy as np
import pytest
import slicer

from KidneyTumorSegLib import InputError

from .scene_helpers import (
    TUMOR_CENTER_RAS_MM,
    click_button,
    click_row,
    get_overlays,
    select_combo_item,
    show_parent_tabs,
)

pytestmark = pytest.mark.usefixtures("camera")


def get_model_display(name):
    return get_overlays("model")[name].GetDisplayNode()


def get_view_direction(camera):
    return np.array(camera.GetCamera().GetDirectionOfProjection())


def test_eye_icon_and_view_table_control_the_same_visibility(host, shown, truth):
    truth.GetDisplayNode().SetSegmentVisibility("Left kidney", False)
    assert not get_model_display("Left kidney").GetVisibility3D()
    assert get_model_display("Right kidney").GetVisibility3D()
    table = type("Table", (), {"widget": shown.plan.view.ui.table})
    click_row(table, "Left kidney")
    assert get_model_display("Left kidney").GetVisibility3D()
    click_row(table, "Tumor 1")
    assert not get_model_display("Tumor 1").GetVisibility3D()
    assert truth.GetDisplayNode().GetSegmentVisibility("Tumor 1")
    assert shown.viewController.legend.entryNames == ["Kidney"]


def test_kidney_is_translucent_until_made_opaque(shown, logic, truth):
    assert get_model_display("Left kidney").GetOpacity() < 0.5
    logic.showStructure(truth, "Left kidney", translucent=False)
    logic.showStructure(truth, "Tumor 1", translucent=True)
    assert get_model_display("Left kidney").GetOpacity() == 1
    assert get_model_display("Tumor 1").GetOpacity() < 0.5
    with pytest.raises(InputError, match=r"must be one of.*got 'Liver'"):
        logic.showStructure(truth, "Liver")


def test_first_view_faces_tumor_and_step_change_keeps_camera(host, shown):
    _view, camera = host.get3DViewNodes()
    click_row(shown.check.table, "Tumor 1")
    host.waitUntilIdle()
    kidney_center_mm = get_overlays("model")["Left kidney"].GetPolyData().GetCenter()
    assert get_view_direction(camera) @ np.subtract(TUMOR_CENTER_RAS_MM, kidney_center_mm) < -15
    camera.SetPosition(10, 500, 20)
    for page in (shown.plan, shown.share, shown.check):
        show_parent_tabs(page.widget)
        host.waitUntilIdle()
        assert camera.GetPosition() == (10, 500, 20)


@pytest.mark.parametrize(("side", "sign"), [("right", 1), ("left", -1)])
def test_approach_presets_show_operated_side_up(host, shown, logic, truth, side, sign):
    _view, camera = host.get3DViewNodes()
    select_combo_item(shown.plan.view.ui.presetBox, f"{side.title()} transperitoneal")
    assert get_view_direction(camera)[1] < -0.8 and sign * camera.GetViewUp()[0] > 0.9
    logic.setView(truth, f"{side} retroperitoneal")
    assert get_view_direction(camera)[1] > 0.5 and sign * camera.GetFocalPoint()[0] > 30
    with pytest.raises(InputError, match="must be one of"):
        logic.setView(truth, side)


def test_clipping_plane_removes_near_side_until_disabled(host, shown, logic):
    _view, camera = host.get3DViewNodes()
    click_button(shown.plan.view.ui.clippingBox)
    display = get_model_display("Tumor 1")
    function = display.GetClipNode().GetImplicitFunctionWorld()
    offset_mm = 10 * get_view_direction(camera)
    far, near = (function.FunctionValue(TUMOR_CENTER_RAS_MM + s * offset_mm) for s in (1, -1))
    assert display.GetClipping() and near < 0 < far
    click_button(shown.plan.view.ui.clippingBox)
    host.waitUntilIdle()
    assert not display.GetClipping() and not slicer.util.getNodesByClass("vtkMRMLMarkupsPlaneNode")
    with pytest.raises(InputError, match="nonzero normal"):
        logic.setClippingPlane((0, 0, 0), (0, 0, 0))
