"""Batch segmentation, and review and correction of its results."""

from pathlib import Path

import numpy as np
import pytest
import slicer
from helpers.scans import create_sphere_mask

from KidneyTumorSegLib import InputError, KidneyTumorSegError, read_mask
from KidneyTumorSegLib.cohort.summary_table import read_summary
from KidneyTumorSegLib.io.nifti import write_nifti

from .scene_helpers import (
    SPECIAL_CHARACTERS,
    TUMOR_CENTER_RAS_MM,
    click_button,
    click_row,
    export_label_map,
    export_segment_mask,
    get_nodes,
    get_panel_message,
    get_table_cells,
    paint_segment,
)


def test_panel_batch_correction_survives_rerun(host, panel, phantom, tmp_path):
    input_directory, output_directory, batch = (
        tmp_path / SPECIAL_CHARACTERS,
        tmp_path / f"{SPECIAL_CHARACTERS} out",
        panel.batch,
    )
    input_directory.mkdir()
    write_nifti(phantom.scan, input_directory / "=1+1.nii")
    (input_directory / "<b>broken.nii.gz").write_bytes(b"not a scan")
    for field, directory in (
        (batch.inputField, input_directory),
        (batch.outputField, output_directory),
    ):
        host.selectedDirectory = directory
        click_button(field.browseButton)
    host.selectedFile = tmp_path / "egfr.csv"
    host.selectedFile.write_text("Name;eGFR\n=1+1;61,5\n")
    click_button(batch.clinicalField.browseButton)
    click_button(batch.ui.runButton)
    host.waitUntilIdle()
    assert [row[:2] for row in get_table_cells(batch.table)] == [
        ["=1+1", "done"],
        ["_b_broken", "failed"],
    ]
    click_row(batch.table, "_b_")
    host.waitUntilIdle()
    assert "broken.nii.gz" in get_panel_message(panel) and not get_nodes("Segmentation")

    click_row(batch.table, "=1+1")
    host.waitUntilIdle()
    ct, node = panel.study.ctSelector.currentNode(), panel.study.segmentationSelector.currentNode()
    assert np.array_equal(slicer.util.arrayFromVolume(ct), phantom.scan.array)
    assert np.array_equal(
        export_label_map(node, ct),
        read_mask(output_directory / "=1+1" / "segmentation.nii.gz").array,
    )
    assert panel.plan.resection.ui.egfrEdit.text == "61.5" and panel.check.widget.visible
    click_button(batch.ui.indexButton)
    assert Path(host.openedPaths[-1]).is_file()
    paint_segment(
        host, node, ct, "Tumor 1", create_sphere_mask(phantom.scan, TUMOR_CENTER_RAS_MM, 40)
    )
    click_row(batch.table, "=1+1")
    host.waitUntilIdle()
    assert get_nodes("Segmentation") == [node]

    click_button(panel.share.ui.correctionButton)
    host.waitUntilIdle()
    row = get_table_cells(batch.table)[0]
    assert (row[1], row[3]) == ("edited", "Left, 80 mm")
    assert read_summary(output_directory)[0]["largest_tumor_t_category"] == "T2a"
    saved_bytes = (output_directory / "=1+1" / "segmentation.nii.gz").read_bytes()
    click_button(batch.ui.runButton)
    host.waitUntilIdle()
    assert (output_directory / "=1+1" / "segmentation.nii.gz").read_bytes() == saved_bytes
    assert get_table_cells(batch.table)[0] == row
    assert panel.logic.review(get_nodes("Table")[0], "=1+1") is node


def test_batch_result_of_volume_node_can_be_corrected(logic, ct, phantom, tmp_path):
    write_nifti(phantom.scan, tmp_path / "CT.nii")
    fractions = []
    inputs, output_directory = [tmp_path / "CT.nii", ct], tmp_path / "out"
    table = logic.batch(
        inputs, output_directory, lambda stage, fraction: fractions.append(fraction)
    )
    assert fractions == sorted(fractions) and fractions[-1] > 0.5
    assert table.IsA("vtkMRMLTableNode")
    assert [table.GetCellText(row, 0) for row in range(table.GetNumberOfRows())] == ["CT", "CT-2"]

    node = logic.review(table, "CT-2")
    assert get_nodes("ScalarVolume") == [ct]
    assert np.array_equal(
        export_label_map(node, ct), read_mask(output_directory / "CT" / "segmentation.nii.gz").array
    )

    logic.mark(node, logic.measure(node).tumors[0].point_ras_mm, "cyst")
    corrected = export_label_map(node, ct)
    logic.saveCorrection(node)
    slicer.mrmlScene.RemoveNode(node)
    node = logic.review(table, "CT-2")
    assert export_segment_mask(node, ct, "Cysts").any() and np.array_equal(
        export_label_map(node, ct), corrected
    )

    slicer.mrmlScene.RemoveNode(ct)
    with pytest.raises(InputError, match="CT is unknown"):
        logic.review(table, "CT-2")


def test_batch_rejects_empty_inputs(logic, tmp_path):
    with pytest.raises(KidneyTumorSegError, match="nothing to segment"):
        logic.batch([], tmp_path)


def test_batch_rejects_blank_output_directory(logic, ct):
    with pytest.raises(KidneyTumorSegError, match="Choose a folder"):
        logic.batch(ct, "")
