"""Validity, content and updating of the DICOM SR and the encapsulated PDF."""

import io
import json
import shutil
import subprocess
import sysconfig
import tempfile
from dataclasses import replace
from pathlib import Path

import highdicom
import pydicom
import pytest
from helpers.dicom_validation import get_dciodvfy_errors
from helpers.sample_case import (
    SAMPLE_SEGMENT_NAMES,
    create_sample_case,
    create_sample_mask,
    write_ct_series,
)
from helpers.shapes import create_ct_for_mask
from pypdf import PdfReader

from KidneyTumorSegLib import InputError, export_all, open_case, read_scan
from KidneyTumorSegLib.export.kinds import DEFAULT_KINDS, get_export_kind

PATIENT_NAME = "Müller^Jörg"
IOD_NAMES_BY_FILE = {
    "segmentation.dcm": "Segmentation",
    "measurements.dcm": "EnhancedSR",
    "report.dcm": "EncapsulatedPDF",
}


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A case whose CT is a zipped DICOM series."""
    mask, root = create_sample_mask(), tmp_path_factory.mktemp("study")
    for path in write_ct_series(create_ct_for_mask(mask), root / "ct").iterdir():
        dataset = pydicom.dcmread(path)
        dataset.SpecificCharacterSet, dataset.PatientName = "ISO_IR 100", PATIENT_NAME
        dataset.save_as(path)
    return create_sample_case(mask, read_scan(shutil.make_archive(root / "ct", "zip", root / "ct")))


@pytest.fixture(scope="module")
def directory(case, tmp_path_factory):
    temporary_directory = tmp_path_factory.mktemp("scratch")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(temporary_directory))
        written = export_all(case, temporary_directory.parent / "result", "all")
    assert not any(temporary_directory.iterdir())
    return written[0].parent


def read_sr_with_dcmqi(directory, tmp_path):
    program = Path(sysconfig.get_path("scripts"), "tid1500reader")
    options = [
        "--inputDICOM",
        directory / "measurements.dcm",
        "--outputMetadata",
        tmp_path / "sr.json",
    ]
    subprocess.run([program, *options], check=True, capture_output=True)
    return json.loads((tmp_path / "sr.json").read_bytes())["Measurements"]


def read_sr_as_slicer_table(directory, tmp_path):
    """Slicer's TID 1500 loader names columns after the first group, and fills them by position."""
    groups = read_sr_with_dcmqi(directory, tmp_path)
    # The loader first parses the document with highdicom.
    highdicom.sr.srread(directory / "measurements.dcm").content.get_planar_roi_measurement_groups()
    headings = [item["quantity"]["CodeMeaning"] for item in groups[0]["measurementItems"]]
    return {
        group["TrackingIdentifier"]: {
            heading: float(item["value"])
            for heading, item in zip(headings, group["measurementItems"], strict=False)
        }
        for group in groups
    }


def test_slicer_table_shows_every_value_under_its_heading(case, directory, tmp_path):
    table, measurements = read_sr_as_slicer_table(directory, tmp_path), case.measurements
    for number, tumor in enumerate(measurements.tumors, start=1):
        row = table[f"Tumor {number}"]
        assert (row["Size for staging"], row["Volume"]) == (tumor.size_mm, tumor.volume_ml)
        assert row["Distance to the renal sinus"] == tumor.sinus_distance_mm
    assert (
        table["Left kidney"]["Maximum 3D Diameter of a Mesh"] == measurements.kidneys[0].length_mm
    )
    assert "Size for staging" not in table["Left kidney"]


def test_sr_contains_planned_resection(case, tmp_path):
    planned = case.with_resection_plan(2, "margin")
    export_all(planned, tmp_path / "result", "dicom-sr")
    table = read_sr_as_slicer_table(tmp_path / "result", tmp_path)
    (resection,) = planned.measurements.resections
    assert table["Tumor 2"]["Planned specimen volume"] == resection.selected.specimen_ml
    assert "Planned specimen volume" not in table["Tumor 1"]


def test_default_exports_omit_ct_and_patient_name(case, tmp_path):
    export_all(case, tmp_path)
    names = {path.name for path in tmp_path.iterdir()}
    assert "report.html" in names and names.isdisjoint({"ct.nii.gz", *IOD_NAMES_BY_FILE})


@pytest.mark.parametrize("name", IOD_NAMES_BY_FILE)
def test_dicom_object_is_valid_new_series_in_source_study(case, directory, name):
    source = pydicom.dcmread(case.ct.dicom_files[0].parents[2] / "ct" / "0.dcm")
    exported = pydicom.dcmread(directory / name)
    assert (exported.PatientName, exported.StudyInstanceUID) == (
        PATIENT_NAME,
        source.StudyInstanceUID,
    )
    assert exported.SeriesInstanceUID != source.SeriesInstanceUID
    assert get_dciodvfy_errors(directory / name, IOD_NAMES_BY_FILE[name]) == []


def test_only_opt_in_dicom_exports_contain_patient_name(directory):
    identifying_files = {
        path.name for path in directory.iterdir() if b"ller^J" in path.read_bytes()
    }
    assert identifying_files == set(IOD_NAMES_BY_FILE) and not set(
        map(get_export_kind, identifying_files)
    ) & set(DEFAULT_KINDS)


def test_sr_measurements_round_trip_through_dcmqi(case, directory, tmp_path):
    groups, measurements = read_sr_with_dcmqi(directory, tmp_path), case.measurements
    seg = pydicom.dcmread(directory / "segmentation.dcm")
    groups.sort(key=lambda group: group["ReferencedSegment"])
    for group, name, record in zip(
        groups, SAMPLE_SEGMENT_NAMES[:4], measurements.kidneys + measurements.tumors, strict=True
    ):
        values = {
            item["quantity"]["CodeMeaning"]: float(item["value"])
            for item in group["measurementItems"]
        }
        segment = seg.SegmentSequence[group["ReferencedSegment"] - 1]
        assert group["segmentationSOPInstanceUID"] == seg.SOPInstanceUID
        assert (segment.SegmentLabel, group["TrackingIdentifier"]) == (name, name)
        assert group["Laterality"]["CodeMeaning"].lower() == record.side
        assert values["Volume"] == record.volume_ml
    assert values["Long axis"] == record.axial_long_axis_mm
    assert values["Attenuation Coefficient"] == 80
    assert values["R.E.N.A.L. nephrometry score"] == record.renal_score


def test_encapsulated_pdf_equals_report(directory):
    document = pydicom.dcmread(directory / "report.dcm")
    pdf = document.EncapsulatedDocument[: document.EncapsulatedDocumentLength]
    assert pdf == (directory / "report.pdf").read_bytes()
    assert "Tumor 1 of 2" in PdfReader(io.BytesIO(pdf)).pages[0].extract_text()


def test_score_override_updates_sr_without_rewriting_seg(case, tmp_path):
    directory = tmp_path / "result"
    export_all(case, directory, "nifti,dicom-sr")
    seg = (directory / "segmentation.dcm").read_bytes()
    overridden = open_case(directory).entering(overrules={2: dict.fromkeys("RENL", 3)})
    export_all(overridden, directory, "json")
    assert (directory / "segmentation.dcm").read_bytes() == seg
    table = read_sr_as_slicer_table(directory, tmp_path)
    assert table["Tumor 2"]["R.E.N.A.L. nephrometry score"] == 12


def test_mask_edit_without_ct_moves_stale_dicom_files_to_backups(case, tmp_path):
    directory = tmp_path / "result"
    export_all(case, directory, "nifti,dicom-sr")
    opened = open_case(directory)
    edited_mask = opened.mask.with_array(opened.mask.array * (opened.mask.array != 3))
    export_all(replace(opened, mask=edited_mask), directory, "nifti")
    names = {path.name for path in directory.glob("*.dcm")}
    assert names == {"segmentation.kept-1.dcm", "measurements.kept-1.dcm"}


@pytest.mark.parametrize("kind", ["dicom-sr", "dicom-pdf"])
def test_sr_or_pdf_export_requires_dicom_source(tmp_path, kind):
    with pytest.raises(InputError, match="needs the CT as DICOM"):
        export_all(create_sample_case(), tmp_path, kind)


def test_replaced_source_archive_is_rejected(tmp_path):
    mask = create_sample_mask()
    archives = (
        shutil.make_archive(
            tmp_path / "ct",
            "zip",
            write_ct_series(create_ct_for_mask(mask), tmp_path / name, None, name),
        )
        for name in ("one", "another")
    )
    case = create_sample_case(mask, read_scan(next(archives)))
    next(archives)
    with pytest.raises(InputError, match="no longer where they were read"):
        export_all(case, tmp_path / "result", "dicom-seg")
