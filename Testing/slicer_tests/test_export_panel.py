"""The files that Export and Save correction write."""

import types
from pathlib import Path

import numpy as np
import pydicom
import pytest
import slicer
from helpers.result_directories import read_measurements_json
from helpers.scans import create_sphere_mask, save_dicom, to_dicom_datasets
from pydicom.uid import generate_uid

from KidneyTumorSegLib import Case, KidneyTumorSegError, export_all, plan, read_mask
from KidneyTumorSegLib.cohort.summary_table import read_summary
from KidneyTumorSegLib.image.grid_alignment import are_masks_equal

from .scene_helpers import (
    SPECIAL_CHARACTERS,
    TUMOR_CENTER_RAS_MM,
    add_grid_transform,
    add_linear_transform,
    add_segmentation,
    click_button,
    create_oriented_image,
    enter_text,
    export_label_map,
    export_segment_mask,
    get_ground_truth_segments,
    get_panel_message,
    get_segment_ids,
    paint_segment,
    set_margin_slider,
)


def attach_dicom_source(ct, scan, directory, monkeypatch, map_slice_location=lambda z: z):
    """Write `scan` as DICOM, and link `ct` to it through a fake DICOM database."""
    datasets = to_dicom_datasets(
        scan, FrameOfReferenceUID=generate_uid(), SliceThickness=3, SpacingBetweenSlices=0
    )
    for dataset in datasets:
        dataset.ImagePositionPatient[2] = round(
            float(map_slice_location(dataset.ImagePositionPatient[2])), 4
        )
    save_dicom(datasets, directory)
    files = {
        dataset.SOPInstanceUID: str(directory / dataset.SOPInstanceUID[-12:])
        for dataset in datasets
    }
    database = types.SimpleNamespace(isOpen=True, fileForInstance=lambda uid: files.get(uid, ""))
    # The application's slice view annotations query the patient name.
    database.instanceValue = lambda uid, tag: ""
    monkeypatch.setattr(slicer, "dicomDatabase", database, raising=False)
    ct.SetAttribute("DICOM.instanceUIDs", " ".join(files))
    return directory


def test_each_export_writes_current_state_to_new_directory(
    host, shown, ct, truth, phantom, tmp_path
):
    ct.SetName("3: =1+1/x")
    host.selectedDirectory = tmp_path / SPECIAL_CHARACTERS
    click_button(shown.share.ui.exportButton)
    host.waitUntilIdle()
    paint_segment(
        host, truth, ct, "Tumor 1", create_sphere_mask(phantom.scan, TUMOR_CENTER_RAS_MM, 25)
    )
    click_button(shown.share.ui.exportButton)
    host.waitUntilIdle()

    first_directory, second_directory = sorted(host.selectedDirectory.iterdir())
    assert str(second_directory) in get_panel_message(shown)
    for button in (shown.share.ui.reportButton, shown.share.ui.modelButton):
        click_button(button)
    assert [*map(Path, host.openedPaths[-2:])] == [
        second_directory / "report.html",
        second_directory / "model.html",
    ]
    assert np.array_equal(
        read_mask(first_directory / "segmentation.nii.gz").array, phantom.truth.array
    )
    mask = read_mask(second_directory / "segmentation.nii.gz")
    assert np.array_equal(mask.array, export_label_map(truth, ct))
    assert np.allclose(mask.affine, phantom.scan.affine)
    (tumor,) = read_measurements_json(second_directory)["tumors"]
    assert (tumor["side"], tumor["t_category"]) == ("left", "T1b")
    loaded = host.logics["Segmentations"].LoadSegmentationFromFile(
        str(second_directory / "segments.seg.nrrd")
    )
    assert np.array_equal(export_label_map(loaded, ct), mask.array)


def test_tumor_numbers_agree_across_exported_files(host, logic, ct, phantom, tmp_path):
    masks = get_ground_truth_segments(phantom)
    second, third, fourth, fifth = (
        create_sphere_mask(phantom.scan, (x, -48, z), radius_mm)
        for x, z, radius_mm in ((96, -9, 13), (96, 21, 10), (96, -36, 8), (-96, 27, 6))
    )
    masks |= {"Tumor 2": third, "Tumor 3": second, "left tumor_2": fourth | fifth}
    node = add_segmentation(ct, masks | {"Tumor 4": second & False, "Oncocytoma": second & False})
    names = [*get_segment_ids(node)]
    result_directory = logic.export(node, tmp_path, kinds="seg.nrrd")
    slicer_segments, library_segments = (
        host.logics["Segmentations"].LoadSegmentationFromFile(
            str(result_directory / f"{name}.seg.nrrd")
        )
        for name in ("segments", "segmentation")
    )
    for name in ("Tumor 1", "Tumor 2", "Tumor 3"):
        assert np.array_equal(
            export_segment_mask(slicer_segments, ct, name),
            export_segment_mask(library_segments, ct, name),
        )
    assert [*get_segment_ids(slicer_segments)][-3:] == [
        'Tumors 4, 5 (was "left tumor_2")',
        "No tumor",
        "Oncocytoma",
    ]
    assert [*get_segment_ids(node)] == names
    reopened = read_mask(result_directory / "segments.seg.nrrd")
    assert (reopened.array == 2).sum() == (
        read_mask(result_directory / "segmentation.seg.nrrd").array == 2
    ).sum()


def test_export_rejects_unwritable_directory(logic, truth, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(KidneyTumorSegError, match="file"):
        logic.export(truth, tmp_path / "file" / "folder")


@pytest.fixture
def series(ct, phantom, tmp_path, monkeypatch):
    return attach_dicom_source(ct, phantom.scan, tmp_path / "dicom", monkeypatch)


def test_full_export_excludes_overlays(host, series, shown, truth, phantom, tmp_path):
    set_margin_slider(shown, 9)
    click_button(shown.plan.renal.ui.landmarksBox)
    shown.logic.overrule(truth, 1, E=3)
    host.waitForPlanning()
    enter_text(shown.plan.resection.ui.egfrEdit, "80")
    shown.share.ui.patientEdit.text = "<b>Phantom"
    click_button(shown.share.ui.dicomBox)
    host.selectedDirectory = tmp_path / "out"
    click_button(shown.share.ui.exportButton)
    host.waitUntilIdle()

    result_directory = tmp_path / "out" / "CT"
    assert str(result_directory) in get_panel_message(shown)
    meshes = {path.stem for path in result_directory.glob("*.stl")}
    assert meshes == {"left_kidney", "right_kidney", "tumor_1"}
    for name in ("segmentation.nii.gz", "segmentation.seg.nrrd", "segmentation.dcm"):
        assert are_masks_equal(read_mask(result_directory / name), phantom.truth)
    source = pydicom.dcmread(next(series.iterdir()))
    assert (
        pydicom.dcmread(result_directory / "segmentation.dcm").StudyInstanceUID
        == source.StudyInstanceUID
    )
    report = (result_directory / "report.html").read_text()
    for text in (
        "OVERRIDDEN",
        "Margin of 9 mm",
        "from 80",
        "&lt;b&gt;Phantom",
        "not known whether",
    ):
        assert text in report
    assert "Secret" not in report and (result_directory / "report.pdf").exists()
    assert "renal_score" in (result_directory / "measurements.csv").read_text()


def test_dicom_seg_export_rejects_transformed_ct(logic, series, ct, truth, tmp_path):
    output_directory = tmp_path / "out"
    one_slice_shift = np.eye(4)
    one_slice_shift[2, 3] = 3
    for matrix in (one_slice_shift, np.diag([-1, 1, 1, 1])):
        transform = add_linear_transform(matrix)
        for node in (ct, truth):
            node.SetAndObserveTransformNodeID(transform.GetID())
        with pytest.raises(KidneyTumorSegError, match="no longer matches"):
            logic.export(truth, output_directory, kinds="dicom-seg")

    assert not output_directory.exists()


def test_dicom_seg_export_rejects_missing_source_file(logic, series, truth, tmp_path):
    output_directory = tmp_path / "out"
    next(series.iterdir()).unlink()
    with pytest.raises(KidneyTumorSegError, match="no longer be found"):
        logic.export(truth, output_directory, kinds="dicom-seg")
    assert not output_directory.exists()


def test_nonuniform_series_is_exported_in_world_coordinates(
    logic, ct, truth, phantom, tmp_path, monkeypatch
):
    def map_slice_location(z):
        return z + np.maximum(z + 1.5, 0) / 3

    attach_dicom_source(ct, phantom.scan, tmp_path / "dicom", monkeypatch, map_slice_location)
    warp = add_grid_transform(phantom.scan, lambda ras: (map_slice_location(ras) - ras) * (0, 0, 1))
    aorta = create_oriented_image(ct, create_sphere_mask(phantom.scan, (-10, -48, -9), 8))
    truth.AddSegmentFromBinaryLabelmapRepresentation(aorta, "Aorta")
    for node in (ct, truth):
        node.SetAndObserveTransformNodeID(warp.GetID())
    result_directory = logic.export(truth, tmp_path, kinds="dicom-seg,json")
    seg = read_mask(result_directory / "segmentation.dcm")
    locations_mm = phantom.truth.index_to_ras(np.argwhere(phantom.truth.array))[:, 2]
    stretched_ml = (
        map_slice_location(locations_mm + 0.5) - map_slice_location(locations_mm - 0.5)
    ).sum() * phantom.truth.voxel_volume_ml
    assert np.count_nonzero(seg.array) * seg.voxel_volume_ml == pytest.approx(
        stretched_ml, rel=0.01
    )
    (distance,) = read_measurements_json(result_directory)["tumors"][0]["distances"]
    assert distance["distance_mm"] == pytest.approx(86 - 17 - 8, abs=1)


def test_save_correction_regenerates_existing_exports(host, logic, ct, phantom, tmp_path):
    table, result_directory = logic.batch(ct, tmp_path / "out"), tmp_path / "out" / "CT"
    mask = read_mask(result_directory)
    measurements = plan(mask, phantom.scan, egfr=66, overrules={1: {"hilar": "yes"}})
    export_all(Case(mask, measurements, phantom.scan), result_directory, "json,csv,seg.nrrd")
    (result_directory / "report.html").write_text("outdated report")
    node = logic.review(table, "CT")
    assert read_measurements_json(logic.export(node, tmp_path, kinds="json"))["edited"] is False

    paint_segment(
        host,
        node,
        ct,
        next(name for name in get_segment_ids(node) if "Tumor" in name),
        create_sphere_mask(mask, TUMOR_CENTER_RAS_MM, 26),
    )
    logic.saveCorrection(node)
    tumor, report = (
        read_measurements_json(result_directory)["tumors"][0],
        (result_directory / "report.html").read_text(),
    )
    assert (
        tumor["renal_suffix"].endswith("h")
        and read_measurements_json(result_directory)["egfr"]["before"] == 66
    )
    assert f"R.E.N.A.L. {tumor['renal_score']}" in report and "Segmentation: edited" in report
    assert "Patient:" not in report and not list(result_directory.glob("*.stl"))
    assert read_summary(result_directory.parent)[0]["status"] == "edited"
    assert are_masks_equal(
        read_mask(result_directory / "segmentation.seg.nrrd"), read_mask(result_directory)
    )

    # Simulate an edit in another program.
    export_all(Case(mask, measurements, phantom.scan), tmp_path / "other", "seg.nrrd")[0].replace(
        result_directory / "segmentation.seg.nrrd"
    )
    logic.saveCorrection(node)
    assert are_masks_equal(read_mask(result_directory / "segmentation.kept-1.seg.nrrd"), mask)
    assert are_masks_equal(
        read_mask(result_directory / "segmentation.seg.nrrd"), read_mask(result_directory)
    )


def test_export_without_ct_keeps_overrides(logic, ct, truth, tmp_path):
    slicer.mrmlScene.RemoveNode(ct)
    logic.overrule(truth, 1, hilar="yes")
    (tumor,) = read_measurements_json(logic.export(truth, tmp_path, kinds="json"))["tumors"]
    assert tumor["renal_suffix"].endswith("h") and tumor["mean_hu"] is None


def test_report_of_empty_segmentation_states_no_kidney(logic, ct, truth, tmp_path):
    slicer.mrmlScene.RemoveNode(ct)
    truth.GetSegmentation().RemoveAllSegments()
    assert "No kidney found" in (logic.export(truth, tmp_path) / "report.html").read_text()


def test_save_correction_regenerates_dicom_seg(host, logic, series, phantom, tmp_path):
    table, result_directory = logic.batch(series, tmp_path / "out"), tmp_path / "out" / "dicom"
    node = logic.review(table, "dicom")
    exported = logic.export(node, tmp_path / "new", kinds="dicom-seg")
    (exported / "segmentation.dcm").replace(result_directory / "segmentation.dcm")
    logic.mark(node, logic.measure(node).tumors[0].point_ras_mm, "cyst")
    logic.saveCorrection(node)
    mask = read_mask(result_directory / "segmentation.dcm")
    assert (mask.array == 3).any() and are_masks_equal(mask, read_mask(result_directory))
