"""`KidneyTumorSegLogic.measure` on segmentation nodes that the module did not create."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import slicer
import vtk
from helpers.scans import create_sphere_mask

from KidneyTumorSegLib import InputError, Volume, measure
from KidneyTumorSegLib.measurement.laterality import apply_orientation_conflict

from .scene_helpers import (
    SEGMENTATIONS_LOGIC,
    TUMOR_CENTER_RAS_MM,
    add_ct,
    add_segmentation,
    export_segment_mask,
    get_ground_truth_segments,
    get_warning_codes,
    paint_segment,
    set_lesion_notes,
)


def test_segment_roles_are_inferred_from_names(logic, truth, phantom):
    assert logic.measure(truth) == measure(phantom.truth, phantom.scan)


def test_segments_of_other_organs_are_ignored(logic, ct, phantom):
    masks = get_ground_truth_segments(phantom)
    node = add_segmentation(
        ct,
        {
            "kidney_left": masks["Left kidney"],
            "kidney_right": masks["Right kidney"],
            "kidney_cyst_left": masks["Tumor 1"],
            "liver tumor": create_sphere_mask(phantom.scan, (62, 22, 70), 15),
            "renal artery": create_sphere_mask(phantom.scan, (40, -10, -12), 4),
            "Mass": create_sphere_mask(phantom.scan, (-100, -15, 80), 10),
        },
    )
    spleen_terminology = "~SCT^49755003^Altered~SCT^4147007^Mass~^^~~SCT^78961009^Spleen~^^"
    node.GetSegmentation().GetSegment("Mass").SetTerminology(spleen_terminology)
    measurements = logic.measure(node)
    assert measurements.kidneys == measure(phantom.truth).kidneys and not measurements.tumors
    assert (
        "Not counted as kidney, tumor or cyst: liver tumor, Mass."
        in measurements.warnings[-1].message
    )


@pytest.fixture
def unnamed_node(host, phantom):
    """A KiTS label map imported without segment names or a CT."""
    label_map = add_ct(phantom.truth, kind="vtkMRMLLabelMapVolumeNode")
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    SEGMENTATIONS_LOGIC.ImportLabelmapToSegmentationNode(label_map, node)
    return node


def test_roles_of_unnamed_segments_are_assumed_from_label_values(logic, unnamed_node, phantom):
    measurements = logic.measure(unnamed_node)
    assert replace(measurements, warnings=()) == measure(phantom.truth)
    assert get_warning_codes(measurements) == ["roles_assumed"]


def test_relabeling_preserves_assumed_roles(logic, unnamed_node):
    measurements = logic.measure(unnamed_node)
    logic.mark(unnamed_node, measurements.tumors[0].point_ras_mm, "cyst")
    assert logic.measure(unnamed_node).kidneys == measurements.kidneys


def test_closed_surface_segmentation_is_measured(logic):
    sphere = vtk.vtkSphereSource(radius=25, theta_resolution=60, phi_resolution=60)
    sphere.Update()
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetSourceRepresentationToClosedSurface()
    node.AddSegmentFromClosedSurfaceRepresentation(sphere.GetOutput(), "Tumor")
    (tumor,) = logic.measure(node).tumors
    assert tumor.axial_long_axis_mm == pytest.approx(50, abs=1) and tumor.side is None
    assert not tumor.cut_off


def test_cropped_labelmap_is_not_flagged_as_truncated(host, logic, ct, truth, phantom):
    paint_segment(
        host, truth, ct, "Tumor 1", create_sphere_mask(phantom.scan, TUMOR_CENTER_RAS_MM, 5)
    )
    slicer.mrmlScene.RemoveNode(ct)
    assert logic.measure(truth) == measure(phantom.truth)


def test_kidney_at_scan_border_is_flagged_as_truncated(logic, phantom):
    ct = add_ct(replace(phantom.scan, array=phantom.scan.array[:40]))
    node = add_segmentation(
        ct, {name: array[:40] for name, array in get_ground_truth_segments(phantom).items()}
    )
    assert [kidney.cut_off for kidney in logic.measure(node).kidneys] == [True, True]


def test_solitary_kidney_laterality_requires_ct(logic, phantom):
    box = (slice(0, 64), slice(0, 260), slice(140, 330))
    ct = add_ct(phantom.scan.crop(box))
    node = add_segmentation(ct, {"Kidney": get_ground_truth_segments(phantom)["Left kidney"][box]})
    assert [kidney.side for kidney in logic.measure(node).kidneys] == ["left"]
    slicer.mrmlScene.RemoveNode(ct)
    assert [kidney.side for kidney in logic.measure(node).kidneys] == [None]


def test_orientation_conflict_persists_after_ct_is_removed(logic, ct, truth):
    set_lesion_notes(
        truth,
        cached_ct_measurements=apply_orientation_conflict(
            logic.measure(truth), "the liver lies on the left"
        ),
    )
    slicer.mrmlScene.RemoveNode(ct)
    measurements = logic.measure(truth)
    assert {finding.side for finding in measurements.kidneys + measurements.tumors} == {None}


def test_tumor_takes_precedence_in_overlapping_segments(logic, ct, phantom):
    masks = get_ground_truth_segments(phantom)
    overlapping = {"Cyst": masks["Tumor 1"], "Tumor 2": masks["Tumor 1"]}
    node = add_segmentation(
        ct, masks | {"Left kidney": masks["Left kidney"] | masks["Tumor 1"]} | overlapping
    )
    measurements = logic.measure(node)
    assert replace(measurements, warnings=()) == measure(phantom.truth, phantom.scan)
    assert get_warning_codes(measurements) == ["segments_merged", "segments_overlap"]


@pytest.fixture
def fine_volume(phantom):
    """An empty volume on the phantom's grid, oversampled threefold along the slice axis."""
    affine = phantom.scan.affine @ np.diag([1 / 3, 1, 1, 1])
    affine[:3, 3] -= affine[:3, 0]
    return Volume(np.zeros((192, 260, 360), np.uint8), affine)


@pytest.fixture
def oversampled(ct, fine_volume):
    """A segmentation of `ct` on the grid of `fine_volume`, with that grid's node and its masks."""
    tumor = create_sphere_mask(fine_volume, TUMOR_CENTER_RAS_MM, 12)
    kidney = create_sphere_mask(fine_volume, (-76, -33, 0), 30) & ~tumor
    grid_node = add_ct(fine_volume)
    node = add_segmentation(grid_node, {"Kidney": kidney, "Tumor": tumor})
    node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), ct.GetID())
    return SimpleNamespace(node=node, grid_node=grid_node, kidney=kidney, tumor=tumor)


def test_oversampled_tumor_volume_is_accurate(logic, oversampled):
    (tumor,) = logic.measure(oversampled.node).tumors
    assert tumor.volume_ml == pytest.approx(oversampled.tumor.sum() / 1000, rel=0.03)


def test_relabeling_preserves_oversampled_resolution(logic, oversampled, fine_volume):
    logic.mark(oversampled.node, TUMOR_CENTER_RAS_MM, "kidney")
    assert not logic.measure(oversampled.node).tumors
    unedited = ~create_sphere_mask(fine_volume, TUMOR_CENTER_RAS_MM, 16)
    kidney = export_segment_mask(oversampled.node, oversampled.grid_node, "Kidney")
    assert np.array_equal(kidney[unedited], oversampled.kidney[unedited])


def test_record_with_newer_format_version_is_rejected(logic, truth):
    truth.SetAttribute("KidneyTumorSeg.Record", '{"format_version": 99}')
    with pytest.raises(InputError, match="newer"):
        logic.measure(truth)
