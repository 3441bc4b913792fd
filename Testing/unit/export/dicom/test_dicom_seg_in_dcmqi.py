"""The exported SEG, loaded as Slicer loads it: with dcmqi and merged segments."""

import json
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from helpers.dicom_validation import NONUNIFORM_PLANES, get_dciodvfy_errors
from helpers.sample_case import create_sample_mask, merge_into_enhanced_ct, write_ct_series
from helpers.shapes import create_ct_for_mask
from pydicom.uid import generate_uid

from KidneyTumorSegLib import Case, Volume, export_all, measure, read_mask, read_scan
from KidneyTumorSegLib.image.geometry import build_affine_from_lps
from KidneyTumorSegLib.image.grid_alignment import are_masks_equal

LABELS_BY_CODE_MEANING = {"Kidney": 1, "Mass": 2, "Cyst": 3}


def load_with_dcmqi(path):
    (directory := path.parent / "dcmqi").mkdir()
    program = Path(sysconfig.get_path("scripts"), "segimage2itkimage")
    options = ["--inputDICOM", path, "--outputDirectory", directory, "--mergeSegments"]
    subprocess.run([program, *options], check=True, capture_output=True)
    (segments,) = json.loads((directory / "meta.json").read_text())["segmentAttributes"]
    image = sitk.ReadImage(directory / "1.nrrd")
    numbers = sitk.GetArrayFromImage(image).T
    labels = np.zeros(numbers.shape, np.uint8)
    for segment in segments:
        code_meaning = segment["SegmentedPropertyTypeCodeSequence"]["CodeMeaning"]
        labels[numbers == segment["labelID"]] = LABELS_BY_CODE_MEANING[code_meaning]
    steps_mm = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return Volume(labels, build_affine_from_lps(steps_mm, image.GetOrigin()))


def export_and_verify_seg(mask, ct, directory):
    (path,) = export_all(Case(mask, measure(mask, ct), ct), directory / "out", "dicom-seg")
    assert are_masks_equal(read_mask(path), mask)
    return path


def assert_within_half_pixel(loaded, mask):
    for label in np.unique(mask.array)[1:]:
        actual_mm, expected_mm = (
            volume.index_to_ras(np.argwhere(volume.array == label)) for volume in (loaded, mask)
        )
        assert len(actual_mm) * loaded.voxel_volume_ml == pytest.approx(
            len(expected_mm) * mask.voxel_volume_ml, rel=1e-3
        )
        for statistic in (np.mean, np.min, np.max):
            errors_mm = np.abs(statistic(actual_mm, axis=0) - statistic(expected_mm, axis=0))
            assert errors_mm.max() <= 0.51 * mask.spacing_mm[:2].max()


@pytest.mark.parametrize(
    "attributes",
    [
        {"SpacingBetweenSlices": -5},
        {"SpacingBetweenSlices": 1.25},
        {"SpacingBetweenSlices": 7, "SliceThickness": 7},
        {"SliceThickness": "", "FrameOfReferenceUID": ""},
        {"SeriesInstanceUID": generate_uid, "StudyInstanceUID": generate_uid},
    ],
    ids=lambda attributes: "-".join(attributes),
)
def test_geometry_ignores_inconsistent_source_attributes(tmp_path, attributes):
    mask = create_sample_mask()
    for path in write_ct_series(create_ct_for_mask(mask), tmp_path / "ct").iterdir():
        dataset = pydicom.dcmread(path)
        dataset.update(
            {key: value() if callable(value) else value for key, value in attributes.items()}
        )
        dataset.save_as(path)
    path = export_and_verify_seg(mask, read_scan(tmp_path / "ct"), tmp_path)
    assert are_masks_equal(load_with_dcmqi(path), mask)


@pytest.mark.parametrize("axes", ["flipped", "coronal"])
def test_multiframe_source_loads_in_any_orientation(tmp_path, axes):
    mask = create_sample_mask(axes)
    files = sorted(write_ct_series(create_ct_for_mask(mask), tmp_path / "ct").iterdir())
    merge_into_enhanced_ct([pydicom.dcmread(dataset) for dataset in files]).save_as(
        tmp_path / "ct.dcm"
    )
    path = export_and_verify_seg(mask, read_scan(tmp_path / "ct.dcm"), tmp_path)
    assert are_masks_equal(load_with_dcmqi(path), mask)


def test_nonuniform_slice_spacing_loads_exactly(tmp_path):
    mask = create_sample_mask()
    path = export_and_verify_seg(
        mask,
        read_scan(write_ct_series(create_ct_for_mask(mask), tmp_path / "ct", NONUNIFORM_PLANES)),
        tmp_path,
    )
    assert are_masks_equal(load_with_dcmqi(path), mask)
    assert get_dciodvfy_errors(path) == []


@pytest.fixture(scope="module")
def tilted_seg(tmp_path_factory):
    mask, root = create_sample_mask("tilted"), tmp_path_factory.mktemp("tilted")
    ct = read_scan(write_ct_series(create_ct_for_mask(mask), root / "ct"))
    return export_and_verify_seg(mask, ct, root), mask


def test_gantry_tilt_loads_within_half_pixel(tilted_seg):
    path, mask = tilted_seg
    assert_within_half_pixel(load_with_dcmqi(path), mask)


def test_private_grid_tag_survives_implicit_vr(tilted_seg, tmp_path):
    path, mask = tilted_seg
    seg = pydicom.dcmread(path)
    seg.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    seg.save_as(tmp_path / "archived.dcm")
    assert are_masks_equal(read_mask(tmp_path / "archived.dcm"), mask)


def test_tilted_seg_without_private_tags_reads_within_half_pixel(tilted_seg, tmp_path):
    path, mask = tilted_seg
    seg = pydicom.dcmread(path)
    seg.remove_private_tags()
    seg.save_as(tmp_path / "anonymized.dcm")
    assert_within_half_pixel(read_mask(tmp_path / "anonymized.dcm"), mask)


def test_tilted_seg_passes_dciodvfy(tilted_seg):
    path, _ = tilted_seg
    assert get_dciodvfy_errors(path) == []


def test_real_tilted_nonuniform_series_loads_within_half_pixel(data, tmp_path):
    ct = read_scan(data / "dicom" / "tilted_uneven_head")
    labels = np.zeros(ct.array.shape, np.uint8)
    labels[100:160, 280:340, 1:-1], labels[90:120, 300:320, -6:-2] = 1, 2
    mask = ct.with_array(labels)
    assert_within_half_pixel(load_with_dcmqi(export_and_verify_seg(mask, ct, tmp_path)), mask)
