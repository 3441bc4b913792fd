"""A series loaded through Slicer's DICOM database."""

import numpy as np
import pydicom
import slicer
from helpers.scans import save_dicom, to_dicom_datasets
from pydicom.uid import generate_uid

from .scene_helpers import click_button, get_table_cells


def test_dicom_seg_references_study_loaded_from_database(
    real_views, host, panel, phantom, tmp_path
):
    from DICOMLib import DICOMUtils

    datasets = to_dicom_datasets(phantom.scan, FrameOfReferenceUID=generate_uid(), SliceThickness=3)
    save_dicom(datasets, tmp_path / "dicom")
    with DICOMUtils.TemporaryDICOMDatabase(str(tmp_path / "database")) as database:
        DICOMUtils.importDicom(str(tmp_path / "dicom"), database)
        DICOMUtils.loadSeriesByUID([datasets[0].SeriesInstanceUID])
        host.waitUntilIdle()
        click_button(panel.study.ui.segmentButton)
        host.waitUntilIdle()
        assert get_table_cells(panel.check.table)[0][1] == "Left"
        node, hierarchy = panel.session.node, slicer.mrmlScene.GetSubjectHierarchyNode()
        study = hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node))
        assert hierarchy.GetItemUID(study, "DICOM") == datasets[0].StudyInstanceUID
        result_directory = panel.logic.export(node, tmp_path / "out", kinds="dicom-seg")
    seg = pydicom.dcmread(result_directory / "segmentation.dcm")
    assert seg.StudyInstanceUID == datasets[0].StudyInstanceUID and np.any(seg.pixel_array)
