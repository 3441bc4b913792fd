"""Lumens in a result directory, in STL files and in the DICOM SEG; and `--phase`."""

import shutil
from dataclasses import replace

import highdicom
import nrrd
import numpy as np
import pytest
from helpers.result_directories import read_measurements_json
from helpers.scans import save_dicom, save_nifti, to_dicom_datasets

from KidneyTumorSegLib import export_all, open_case, read_mask, read_scan
from KidneyTumorSegLib.image.grid_alignment import are_masks_equal
from KidneyTumorSegLib.io.readers import read_mask_file
from KidneyTumorSegLib.terminology.lumens import AORTA, COLLECTING_SYSTEM, RENAL_ARTERIES, URETERS

ANATOMY_FILE_NAME = "anatomy.seg.nrrd"


@pytest.fixture(scope="module")
def result_directory(three_phase_case, tmp_path_factory):
    directory = tmp_path_factory.mktemp("results") / "case"
    export_all(three_phase_case, directory, "nifti,stl")
    return directory


@pytest.fixture
def edited_directory(three_phase_case, result_directory, tmp_path):
    """A copy of the result in which the user erased the accessory artery."""
    directory = shutil.copytree(result_directory, tmp_path / "case")
    array, header = nrrd.read(str(directory / ANATOMY_FILE_NAME))
    caudal = array[..., round(three_phase_case.mask.ras_to_index((0, 0, -12))[0]) :, :, :]
    caudal[caudal == int(header["Segment1_LabelValue"])] = 0
    nrrd.write(str(directory / ANATOMY_FILE_NAME), array, header)
    return directory


@pytest.fixture(scope="module")
def seg_path(three_phase_case, tmp_path_factory):
    root = tmp_path_factory.mktemp("seg")
    ct = read_scan(save_dicom(to_dicom_datasets(three_phase_case.ct), root / "series"))
    (path,) = export_all(replace(three_phase_case, ct=ct), root / "case", "dicom-seg")
    return path


def count_voxels(masks):
    return {name: int(np.count_nonzero(mask.array)) for name, mask in masks.items()}


def test_stl_export_includes_lumens_and_territories(result_directory):
    names = {path.stem for path in result_directory.glob("*.stl")}
    assert {"aorta", "renal_arteries", "collecting_system", "right_kidney_territory_1"} <= names


def test_lumens_round_trip_through_result_directory(three_phase_case, result_directory):
    case = open_case(result_directory)
    assert list(case.lumens) == [AORTA, RENAL_ARTERIES, COLLECTING_SYSTEM, URETERS]
    assert count_voxels(case.lumens) == count_voxels(three_phase_case.lumens)
    assert not case.lumens_edited


def test_anatomy_file_stores_snomed_codes(result_directory):
    header = nrrd.read_header(str(result_directory / ANATOMY_FILE_NAME))
    assert header["Segment1_Name"] == RENAL_ARTERIES and "SCT^2841007" in header["Segment1_Tags"]


def test_measure_uses_edited_anatomy_file(edited_directory, run):
    run("measure", edited_directory, "-o", edited_directory.parent)
    measurements = read_measurements_json(edited_directory)
    assert measurements["kidneys"][0]["arteries"] == 1
    assert measurements["tumors"][0]["enhancement"] == "enhancing"


def test_overwrite_backs_up_edited_anatomy_file(three_phase_case, edited_directory, run):
    run("measure", edited_directory, "-o", edited_directory.parent)
    edited_bytes = (edited_directory / ANATOMY_FILE_NAME).read_bytes()
    case = three_phase_case.with_provenance(model="another")
    export_all(case, edited_directory, "nifti", overwrite=True)
    assert open_case(edited_directory).study_measurements.kidneys[0].arteries == 2
    assert edited_bytes in {path.read_bytes() for path in edited_directory.glob("anatomy*kept*")}


def test_dicom_seg_stores_lumens_without_changing_mask(three_phase_case, seg_path):
    assert are_masks_equal(read_mask(seg_path), three_phase_case.mask)
    expected = count_voxels({**three_phase_case.lumens, **three_phase_case.territory_segments})
    actual = count_voxels(read_mask_file(seg_path).other_segments)
    assert actual.keys() == expected.keys()
    assert all(0.95 * count <= actual[name] <= count for name, count in expected.items())
    seg = highdicom.seg.segread(seg_path)
    (number,) = seg.get_segment_numbers(segment_label=RENAL_ARTERIES)
    assert seg.get_volume(segment_numbers=[number]).array.sum() == actual[RENAL_ARTERIES]


def test_dicom_seg_colors_match_anatomy_file(three_phase_case, result_directory, seg_path):
    header = nrrd.read_header(str(result_directory / ANATOMY_FILE_NAME))
    actual = {
        segment.SegmentLabel: tuple(segment.RecommendedDisplayCIELabValue)
        for segment in highdicom.seg.segread(seg_path).SegmentSequence
    }
    assert len(three_phase_case.territory_segments) > 1
    for index in range(len(three_phase_case.lumens) + len(three_phase_case.territory_segments)):
        rgb = (round(255 * float(value)) for value in header[f"Segment{index}_Color"].split())
        expected = highdicom.color.CIELabColor.from_rgb(*rgb).value
        assert actual[header[f"Segment{index}_Name"]] == tuple(expected)


def test_rerun_without_outlines_only_adds_vessels(arterial, run, tmp_path):
    ct, output = save_nifti(arterial.scan, tmp_path / "ct.nii.gz"), tmp_path / "out"
    run("segment", ct, "-o", output, "--outlines-only")
    assert not open_case(output / "ct").record.phases
    assert "already done" in run("segment", ct, "-o", output, "--outlines-only").output
    save_nifti(arterial.mask, output / "ct" / "segmentation.nii.gz")
    assert "kept" in run("segment", ct, "-o", output).output
    assert open_case(output / "ct").measurements.kidneys[0].arteries


def test_rerun_with_additional_phase_updates_result(arterial, unenhanced, run, tmp_path):
    ct, output = save_nifti(arterial.scan, tmp_path / "ct.nii.gz"), tmp_path / "out"
    phase = save_nifti(unenhanced.scan, tmp_path / "unenhanced.nii.gz")
    run("segment", ct, "-o", output)
    # The model is not trained on these synthetic scans, so the ground truth serves as an edit.
    save_nifti(arterial.mask, output / "ct" / "segmentation.nii.gz")
    result = run("segment", ct, "--phase", phase, "-o", output)
    assert "unenhanced 30 HU, arterial 130 HU; enhancing" in result.output
    assert "already done" in run("segment", ct, "--phase", phase, "-o", output).output
