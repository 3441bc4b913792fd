"""Overlays, surface models, cameras and point placement in the slice and 3D views."""

from dataclasses import replace

import numpy as np
import pytest
import slicer
import vtk
from helpers.scans import create_sphere_mask
from vtk.util.numpy_support import vtk_to_numpy

from KidneyTumorSegLib import Volume

from .scene_helpers import (
    POSSIBLE_LESION,
    RIGHT_KIDNEY_POINT_RAS_MM,
    TUMOR_CENTER_RAS_MM,
    add_ct,
    add_segmentation,
    click_button,
    click_row,
    export_label_map,
    get_ground_truth_segments,
    get_overlays,
    get_panel_message,
    get_point_lists,
    get_table_cells,
    get_visible_nodes,
    paint_segment,
    send_mouse_click,
    set_lesion_notes,
    show_parent_tabs,
)

pytestmark = pytest.mark.usefixtures("camera")


def ras_to_pixel(slice_node, point_ras_mm):
    xy_to_ras = slicer.util.arrayFromVTKMatrix(slice_node.GetXYToRAS())
    return np.linalg.solve(xy_to_ras, [*point_ras_mm, 1])[:2]


def click_pixel(widget, pixel):
    """`pixel` is in VTK's convention: device pixels, with the origin at the bottom left."""
    x, y = np.array(pixel) / widget.devicePixelRatio()
    send_mouse_click(widget.childAt(round(x), round(widget.height - y)), x, widget.height - y)


@pytest.fixture
def smoothing(host):
    from KidneyTumorSegPanel.views import SurfaceSmoothing

    return SurfaceSmoothing


@pytest.fixture
def selected_lesion(host, shown, truth):
    set_lesion_notes(truth, [POSSIBLE_LESION])
    click_row(shown.check.table, "Possible")
    host.waitUntilIdle()


def test_selected_possible_lesion_has_ring_and_diameter_label(host, selected_lesion):
    ring, (label,) = get_overlays("rings")["Ring"], get_overlays("size").values()
    assert ring.GetPolyData().GetCenter() == pytest.approx(RIGHT_KIDNEY_POINT_RAS_MM, abs=0.1)
    assert np.ptp(ring.GetPolyData().GetBounds()[4:]) == pytest.approx(11 + 2 * 5)
    assert ring.GetDisplayNode().GetVisibility2D() and not ring.GetSaveWithScene()
    assert label.GetNthControlPointLabel(0) == "11 mm?" and label.GetLocked()
    slice_offset_mm = host.sliceLogics["Red"].GetSliceOffset()
    assert slice_offset_mm == pytest.approx(RIGHT_KIDNEY_POINT_RAS_MM[2], abs=1.5)


def test_dismissing_possible_lesion_removes_its_overlays(host, shown, selected_lesion):
    (label,) = get_overlays("size").values()
    click_button(shown.check.ui.dismissButton)
    host.waitUntilIdle()
    assert not get_overlays("rings") and not label.GetScene()


def test_3d_view_follows_selected_segmentation(host, shown, truth, phantom):
    view, camera = host.get3DViewNodes()
    affine = phantom.scan.affine.copy()
    affine[2, 3] -= 900
    other_ct = add_ct(replace(phantom.scan, affine=affine))
    other = add_segmentation(other_ct, get_ground_truth_segments(phantom))
    for node, z_mm in ((other, -900), (truth, 0)):
        shown.study.segmentationSelector.setCurrentNode(node)
        host.waitUntilIdle()
        assert camera.GetFocalPoint()[2] == pytest.approx(z_mm, abs=20)
        center = get_overlays("model")["Tumor 1"].GetPolyData().GetCenter()
        assert center == pytest.approx(np.add(TUMOR_CENTER_RAS_MM, (0, 0, z_mm)), abs=1)
        assert get_visible_nodes("Segmentation") == [node] and len(get_visible_nodes("Model")) == 3
        (labels,) = get_overlays("sides").values()
        right, left = slicer.util.arrayFromMarkupsControlPoints(labels, world=True)
        assert [labels.GetNthControlPointLabel(index) for index in (0, 1)] == ["R", "L"]
        assert right[0] > 100 and left[0] < -100 and left[2] == pytest.approx(z_mm, abs=20)
    assert view.GetOrientationMarkerType() == view.OrientationMarkerTypeAxes
    assert not view.GetAxisLabelsVisible()


def test_check_step_centers_slice_views_on_selected_tumor(host, shown):
    view, camera = host.get3DViewNodes()
    click_row(shown.check.table, "Tumor 1")
    host.waitUntilIdle()
    for slice_logic in host.sliceLogics.values():
        slice_node = slice_logic.GetSliceNode()
        center_pixel = np.divide(slice_node.GetDimensions()[:2], 2)
        assert ras_to_pixel(slice_node, TUMOR_CENTER_RAS_MM) == pytest.approx(center_pixel, 0.05)
        assert min(slice_node.GetFieldOfView()[:2]) == pytest.approx(130, rel=0.02)
    label = get_overlays("size")["Label"]
    assert not label.GetDisplayNode().IsDisplayableInView(view.GetID())
    assert label.GetNthControlPointPositionWorld(0)[0] < TUMOR_CENTER_RAS_MM[0] - 17
    assert camera.GetFocalPoint()[0] < -30


def test_plan_step_shows_tumor_kidney_in_large_3d_view(host, shown):
    _view, camera = host.get3DViewNodes()
    show_parent_tabs(shown.plan.widget)
    host.waitUntilIdle()
    expected_layout = slicer.vtkMRMLLayoutNode.SlicerLayoutConventionalWidescreenView
    assert slicer.app.layoutManager().layout == expected_layout
    assert camera.GetFocalPoint()[0] < -30


@pytest.mark.parametrize("radius_mm", [3, 20])
@pytest.mark.parametrize("slice_direction", [1, -1])
def test_smoothing_preserves_sphere_volume_in_thick_slices(smoothing, radius_mm, slice_direction):
    grid = Volume(np.zeros((16, 80, 80), bool), np.diag([5 * slice_direction, 0.8, 0.8, 1]))
    center = grid.index_to_ras((8, 40, 40))
    mask = grid.with_array(create_sphere_mask(grid, center, radius_mm))
    mesh = smoothing.extractMesh(smoothing.smoothMask(mask))
    properties = vtk.vtkMassProperties(input_data=mesh)
    properties.Update()
    expected_ml = mask.array.sum() * grid.voxel_volume_ml
    assert properties.GetVolume() / 1000 == pytest.approx(expected_ml, rel=0.05)
    # The index is 1 for a sphere, and about 1.2 for a voxelized sphere.
    assert properties.GetNormalizedShapeIndex() < 1.03
    outward = vtk_to_numpy(mesh.GetPoints().GetData()) - center
    assert ((outward * vtk_to_numpy(mesh.GetPointData().GetNormals())).sum(axis=1) > 0).all()


@pytest.mark.parametrize("thickness_mm", [0.8, 5])
def test_tumor_surface_keeps_thin_brush_stroke(smoothing, thickness_mm):
    grid = Volume(np.zeros((40, 90, 90), bool), np.diag([thickness_mm, 0.8, 0.8, 1]))
    tumor = grid.with_array(create_sphere_mask(grid, grid.index_to_ras((20, 30, 30)), 12))
    smoothers = (smoothing.smoothMask, smoothing.smoothMaskKeepingThinParts)
    assert np.array_equal(*(smooth(tumor).field.array for smooth in smoothers))
    tumor.array[15 if thickness_mm < 1 else 19 : 22, 30, 30:80] = True
    plain, with_thin_parts = (smoothing.extractMesh(smooth(tumor)) for smooth in smoothers)
    assert plain.GetBounds()[5] < 45
    assert with_thin_parts.GetBounds()[5] == pytest.approx(80 * 0.8, abs=1.5)


def test_morphological_closing_fills_renal_sinus(smoothing):
    grid, center = Volume(np.zeros((70, 70, 70), bool), np.eye(4)), (35, 35, 35)
    kidney = create_sphere_mask(grid, center, 30) & ~create_sphere_mask(grid, center, 15)
    kidney[30:40, 30:40, 35:] = False
    mesh = smoothing.extractMesh(smoothing.smoothMask(grid.with_array(kidney), closingRadiusMm=8))
    assert np.linalg.norm(vtk_to_numpy(mesh.GetPoints().GetData()) - center, axis=1).min() > 25


def test_3d_view_and_legend_omit_cysts_below_minimum_volume(host, shown, ct, truth, phantom):
    legend = shown.viewController.legend
    assert legend.entryNames == ["Kidney", "Tumor"]
    truth.GetSegmentation().AddEmptySegment("", "Cysts")
    for radius_mm, is_listed in ((2, False), (6, True)):
        cyst = create_sphere_mask(phantom.scan, RIGHT_KIDNEY_POINT_RAS_MM, radius_mm)
        paint_segment(host, truth, ct, "Cysts", cyst)
        host.waitUntilIdle()
        assert any(row[0] == "Cyst" for row in get_table_cells(shown.check.table)) == is_listed
        assert ("Cysts" in get_overlays("model")) == ("Cyst" in legend.entryNames) == is_listed


def test_measurements_are_invalidated_by_new_origin_but_not_by_storage_node(shown, ct, truth):
    measured_case = shown.session.measuredCase
    for node in (ct, truth):
        node.AddDefaultStorageNode()
    assert shown.session.measuredCase is measured_case is not None
    ct.SetOrigin(np.add(ct.GetOrigin(), 0.5))
    assert shown.session.measuredCase is None


def test_add_tumor_point_is_restricted_to_slice_views(host, shown):
    view, _camera = host.get3DViewNodes()
    click_button(shown.check.ui.pointButton)
    display_node = get_point_lists("Point")[0].GetDisplayNode()
    assert display_node.IsDisplayableInView(host.sliceLogics["Red"].GetSliceNode().GetID())
    assert not display_node.IsDisplayableInView(view.GetID())
    assert "slice view" in get_panel_message(shown)


def test_escape_key_cancels_point_placement(host, shown):
    click_button(shown.check.ui.pointButton)
    assert get_point_lists("Point")
    host.pressEscape()
    host.waitUntilIdle()
    assert not shown.check.ui.pointButton.checked and not get_point_lists("Point")
    mode = host.applicationLogic.GetInteractionNode().GetInteractionModeAsString()
    assert mode == "ViewTransform" and not get_panel_message(shown)


def test_mouse_click_adds_tumor_in_slice_view_only(real_views, host, shown, ct, truth, phantom):
    click_row(shown.check.table, "Tumor 1")
    host.waitUntilIdle()
    paint_segment(host, truth, ct, "Left kidney", phantom.truth.array == 2)
    host.waitUntilIdle()
    labels_before = export_label_map(truth, ct)
    click_button(shown.check.ui.pointButton)
    view = real_views.threeDWidget(0).threeDView()
    view.forceRender()
    renderer = view.renderWindow().GetRenderers().GetFirstRenderer()
    renderer.SetWorldPoint(*TUMOR_CENTER_RAS_MM, 1)
    renderer.WorldToDisplay()
    click_pixel(view, renderer.GetDisplayPoint()[:2])
    host.waitUntilIdle()
    assert shown.check.ui.pointButton.checked
    assert np.array_equal(export_label_map(truth, ct), labels_before)

    red = real_views.sliceWidget("Red")
    click_pixel(red.sliceView(), ras_to_pixel(red.mrmlSliceNode(), TUMOR_CENTER_RAS_MM))
    host.waitUntilIdle()
    name, side, *_sizes = get_table_cells(shown.check.table)[0]
    assert name.startswith("Tumor 1") and side == "Left"
    assert not shown.check.ui.pointButton.checked
