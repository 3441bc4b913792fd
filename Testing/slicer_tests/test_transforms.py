"""Under parent transforms, segments align with the CT and are measured in world coordinates."""

from dataclasses import replace

import numpy as np
import pytest
import slicer

from KidneyTumorSegLib import measure

from .scene_helpers import (
    TUMOR_CENTER_RAS_MM,
    add_ct,
    add_grid_transform,
    add_linear_transform,
    add_segmentation,
    compute_dice,
    export_segment_mask,
    get_ground_truth_segments,
    get_kidney_volumes,
    get_segment_ids,
    get_table_cells,
    get_warning_codes,
)


def to_z_displacements(millimeters):
    return millimeters[..., None] * np.array([0, 0, 1])


def assert_segments_align(node, ct, expected):
    assert node.GetParentTransformNode() is ct.GetParentTransformNode() is not None
    # Slicer's labelmap export would apply the transform twice.
    transform = ct.GetTransformNodeID()
    for transformable in (ct, node):
        transformable.SetAndObserveTransformNodeID(None)
    for name, array in expected.items():
        assert compute_dice(export_segment_mask(node, ct, name), array) > 0.7
    for transformable in (ct, node):
        transformable.SetAndObserveTransformNodeID(transform)


def test_linearly_transformed_ct_is_segmented_like_original(logic, ct, phantom):
    expected = logic.measure(logic.segment(ct))
    # The stored volume is mirrored, scaled and translated; the transform restores it.
    matrix = np.array([[-2, 0, 0, 40], [0, 0, 2, -9], [0, 2, 0, 300], [0, 0, 0, 1]])
    stored_ct = add_ct(replace(phantom.scan, affine=np.linalg.inv(matrix) @ phantom.scan.affine))
    stored_ct.SetAndObserveTransformNodeID(add_linear_transform(matrix).GetID())
    node = logic.segment(stored_ct)
    assert logic.measure(node) == expected
    assert_segments_align(node, stored_ct, get_ground_truth_segments(phantom))


@pytest.fixture
def nonuniform(host, phantom):
    """A CT that lacks every second slice of its lower half, and its ground-truth masks."""
    slice_indices = np.r_[0:34, 34:64:2]
    stored_scan = replace(phantom.scan, array=phantom.scan.array[slice_indices])
    offsets_mm = -3.0 * (slice_indices - np.arange(len(slice_indices)))[:, None, None]
    transform = add_grid_transform(
        stored_scan, lambda points: to_z_displacements(0 * points[..., 2] + offsets_mm)
    )
    ct = add_ct(stored_scan)
    ct.SetAndObserveTransformNodeID(transform.GetID())
    masks = get_ground_truth_segments(phantom)
    return ct, {name: mask[slice_indices] for name, mask in masks.items()}


def test_nonuniform_slice_spacing_preserves_volumes(logic, nonuniform, phantom):
    actual, expected = logic.measure(add_segmentation(*nonuniform)), measure(phantom.truth)
    pairs = zip(actual.kidneys + actual.tumors, expected.kidneys + expected.tumors, strict=True)
    for finding, reference in pairs:
        assert finding.side == reference.side
        assert finding.volume_ml == pytest.approx(reference.volume_ml, rel=0.03)


def test_nonuniform_ct_is_segmented_like_uniform_ct(logic, nonuniform, phantom):
    ct, masks = nonuniform
    node = logic.segment(ct)
    assert_segments_align(node, ct, masks)
    uniform = logic.measure(logic.segment(add_ct(phantom.scan)))
    for kidney, reference in zip(logic.measure(node).kidneys, uniform.kidneys, strict=True):
        assert kidney.volume_ml == pytest.approx(reference.volume_ml, rel=0.08)


def test_added_tumor_aligns_with_nonuniform_ct(logic, nonuniform):
    ct, masks = nonuniform
    node = add_segmentation(ct, masks)
    node.GetSegmentation().RemoveSegment(get_segment_ids(node)["Tumor 1"])
    assert logic.addTumor(node, TUMOR_CENTER_RAS_MM)
    assert_segments_align(node, ct, masks)


def test_gantry_tilt_preserves_tumor_volume(logic, ct, truth, phantom):
    tilt = add_grid_transform(phantom.scan, lambda points: points[..., 2:] * np.array([0, 0.3, 0]))
    for node in (ct, truth):
        node.SetAndObserveTransformNodeID(tilt.GetID())
    (tumor,), (expected,) = logic.measure(truth).tumors, measure(phantom.truth).tumors
    assert tumor.volume_ml == expected.volume_ml
    assert tumor.max_diameter_mm > expected.max_diameter_mm + 3


def test_nonlinear_stretch_scales_tumor_measurements(logic, ct, truth, phantom):
    def stretch_along_x(points):
        return points * np.array([1, 0, 0]) * 0.3 * np.exp(-(((points[..., 2:] + 9) / 80) ** 4))

    warp = add_grid_transform(phantom.scan, stretch_along_x)
    for node in (ct, truth):
        node.SetAndObserveTransformNodeID(warp.GetID())
    (tumor,), (expected,) = logic.measure(truth).tumors, measure(phantom.truth).tumors
    assert tumor.side == "left"
    assert tumor.volume_ml == pytest.approx(1.3 * expected.volume_ml, rel=0.02)
    assert tumor.axial_long_axis_mm == pytest.approx(1.3 * expected.axial_long_axis_mm, abs=1.5)
    assert tumor.point_ras_mm == pytest.approx(np.multiply(TUMOR_CENTER_RAS_MM, (1.3, 1, 1)), abs=4)
    assert tumor.mean_hu == pytest.approx(
        phantom.scan.array[phantom.truth.array == 2].mean(), abs=2
    )
    logic.mark(truth, tumor.point_ras_mm, "cyst")
    assert not logic.measure(truth).tumors


def test_mirror_transform_raises_laterality_warning(host, shown, ct, truth):
    mirror = add_linear_transform(np.eye(4))
    for node in (ct, truth):
        node.SetAndObserveTransformNodeID(mirror.GetID())
    host.waitUntilIdle()
    assert get_table_cells(shown.check.table)[0][:2] == ["Tumor 1", "Left"]
    mirror.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(np.diag([-1.0, 1, 1, 1])))
    host.waitUntilIdle()
    assert get_table_cells(shown.check.table)[0][1] != "Left"
    assert '"Left kidney" does not lie on that side' in shown.check.ui.warnings.plainText


def test_segmentation_translated_off_ct_keeps_its_volumes(logic, truth, phantom):
    expected = measure(phantom.truth)
    for shift_mm in (3, 90):
        matrix = np.eye(4)
        matrix[2, 3] = shift_mm
        truth.SetAndObserveTransformNodeID(add_linear_transform(matrix).GetID())
        measurements = logic.measure(truth)
        assert get_kidney_volumes(measurements) == get_kidney_volumes(expected)
        assert "transforms_differ" in get_warning_codes(measurements)
        assert (
            measurements.tumors[0].point_ras_mm[2] == expected.tumors[0].point_ras_mm[2] + shift_mm
        )
