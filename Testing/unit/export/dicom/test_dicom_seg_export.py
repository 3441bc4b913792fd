"""Geometry, source references and validity of the exported DICOM SEG."""

import numpy as np
import pydicom
import pytest
from helpers.dicom_validation import NONUNIFORM_PLANES, get_dciodvfy_errors
from helpers.sample_case import (
    SAMPLE_SEGMENT_NAMES,
    create_sample_case,
    create_sample_mask,
    merge_into_enhanced_ct,
    write_ct_series,
)
from helpers.shapes import create_ct_for_mask

from KidneyTumorSegLib import InputError, export_all, measure, read_mask, read_scan
from KidneyTumorSegLib.image.grid_alignment import are_masks_equal

LABELS_BY_HU = {-100: 0, 180: 1, 80: 2, 10: 3}


def export_sample_seg(tmp_path, axes="axial", planes=None, **provenance):
    mask = create_sample_mask(axes)
    ct = read_scan(write_ct_series(create_ct_for_mask(mask), tmp_path / "ct", planes))
    (path,) = export_all(create_sample_case(mask, ct, **provenance), tmp_path / "out", "dicom-seg")
    return path, mask, ct


def read_labels_by_source_uid(seg):
    """Decode with pydicom alone, by image reference. The library's reader uses positions."""
    labels, labels_by_uid = dict(enumerate([1, 1, 2, 2, 3], start=1)), {}
    for frame, pixels in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        uid = frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
        label = labels[frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber]
        labels_by_uid[uid] = labels_by_uid.get(uid, 0) + label * pixels
    return labels_by_uid


@pytest.mark.parametrize("axes", ["axial", "flipped", "coronal"])
def test_frames_match_referenced_source_images(tmp_path, axes):
    path, mask, ct = export_sample_seg(tmp_path, axes)
    labels_by_uid = read_labels_by_source_uid(pydicom.dcmread(path))
    images = [pydicom.dcmread(file) for file in ct.dicom_files]
    images = [image for image in images if (image.pixel_array != -100).any()]
    assert set(labels_by_uid) == {image.SOPInstanceUID for image in images}
    for image in images:
        expected = np.vectorize(LABELS_BY_HU.get)(image.pixel_array)
        assert np.array_equal(labels_by_uid[image.SOPInstanceUID], expected)
    assert are_masks_equal(read_mask(path), mask)
    assert measure(path, ct).tumors[0].volume_ml == pytest.approx(11.5, rel=0.1)


@pytest.mark.parametrize(("axes", "planes"), [("tilted", None), ("axial", NONUNIFORM_PLANES)])
def test_resampled_frames_preserve_volumes_but_not_spatial_locations(tmp_path, axes, planes):
    path, mask, ct = export_sample_seg(tmp_path, axes, planes)
    frames = pydicom.dcmread(path).PerFrameFunctionalGroupsSequence
    images = [frame.DerivationImageSequence[0].SourceImageSequence[0] for frame in frames]
    assert {image.SpatialLocationsPreserved for image in images} == {"NO"}
    uids = {pydicom.dcmread(file).SOPInstanceUID for file in ct.dicom_files}
    assert {image.ReferencedSOPInstanceUID for image in images} < uids
    volumes_ml = [
        [tumor.volume_ml for tumor in measure(source, ct).tumors] for source in (path, mask)
    ]
    assert volumes_ml[0] == pytest.approx(volumes_ml[1], abs=0.002)


def test_multiframe_source_is_referenced_by_frame_number(tmp_path):
    mask = create_sample_mask()
    files = sorted(write_ct_series(create_ct_for_mask(mask), tmp_path / "ct").iterdir())
    source = merge_into_enhanced_ct([pydicom.dcmread(file) for file in files])
    source.save_as(tmp_path / "enhanced.dcm")
    ct = read_scan(tmp_path / "enhanced.dcm")
    (path,) = export_all(create_sample_case(mask, ct), tmp_path / "out", "dicom-seg")
    seg = pydicom.dcmread(path)
    for frame, pixels in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        if frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber == 5:
            number = frame.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber
            assert np.array_equal(pixels, source.pixel_array[number - 1] == 10)
    assert are_masks_equal(read_mask(path), mask)


def test_segment_descriptions_have_names_and_snomed_codes(tmp_path):
    path, *_ = export_sample_seg(tmp_path, model="bundled 1", edited=True)
    segments = pydicom.dcmread(path).SegmentSequence
    assert [segment.SegmentLabel for segment in segments] == SAMPLE_SEGMENT_NAMES
    segment_types = [segment.SegmentedPropertyTypeCodeSequence[0] for segment in segments]
    assert [code.CodeValue for code in segment_types] == [
        *["64033007"] * 2,
        *["4147007"] * 2,
        "367643001",
    ]
    assert segment_types[0].SegmentedPropertyTypeModifierCodeSequence[0].CodeValue == "7771000"
    region = segments[3].AnatomicRegionSequence[0]
    assert region.AnatomicRegionModifierSequence[0].CodeValue == "24028007"
    assert segments[0].SegmentAlgorithmType == "SEMIAUTOMATIC"


@pytest.fixture(scope="module")
def sample_seg(tmp_path_factory):
    return export_sample_seg(tmp_path_factory.mktemp("seg"))


def test_empty_frames_are_omitted(sample_seg):
    assert pydicom.dcmread(sample_seg[0]).pixel_array.any(axis=(1, 2)).all()


def test_scan_extent_is_preserved_without_empty_frames(sample_seg):
    path, mask, _ = sample_seg
    assert measure(path).kidneys == measure(mask).kidneys


def test_imported_mask_has_unknown_algorithm(sample_seg):
    segments = pydicom.dcmread(sample_seg[0]).SegmentSequence
    assert {segment.SegmentAlgorithmType for segment in segments} == {"SEMIAUTOMATIC"}
    assert segments[0].SegmentAlgorithmName.startswith("Unknown")


def test_sparse_seg_without_private_grid_tag_round_trips(tmp_path):
    path, mask, ct = export_sample_seg(tmp_path)
    seg = pydicom.dcmread(path)
    frames, pixels = seg.PerFrameFunctionalGroupsSequence, seg.pixel_array
    # Keep only the tumors, which are separated by empty slices.
    numbers = [frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber for frame in frames]
    frame_indices = np.flatnonzero(pixels.any(axis=(1, 2)) & np.isin(numbers, (3, 4)))
    seg.PerFrameFunctionalGroupsSequence = [frames[int(index)] for index in frame_indices]
    seg.remove_private_tags()
    seg.NumberOfFrames, seg.PixelData = (
        len(frame_indices),
        pydicom.pixels.pack_bits(pixels[frame_indices]),
    )
    seg.save_as(path)
    assert are_masks_equal(read_mask(path), mask.with_array(2 * (mask.array == 2)))
    assert not any(tumor.cut_off for tumor in measure(path, ct).tumors)


def test_ct_image_is_rejected_as_mask(sample_seg):
    _, _, ct = sample_seg
    with pytest.raises(InputError, match="modality is CT"):
        read_mask(ct.dicom_files[0])


def test_truncated_seg_is_rejected(sample_seg, tmp_path):
    (path := tmp_path / "truncated.dcm").write_bytes(sample_seg[0].read_bytes()[:-5000])
    with pytest.raises(InputError, match="corrupt or truncated"):
        read_mask(path)


def test_seg_export_without_dicom_source_fails_but_saves_mask(tmp_path):
    with pytest.raises(InputError, match="needs the CT as DICOM"):
        export_all(create_sample_case(), tmp_path, "csv,nifti,dicom-seg")
    assert not list(tmp_path.glob("*.dcm"))
    assert (tmp_path / "segmentation.nii.gz").is_file()


@pytest.mark.parametrize("provenance", [{}, {"model": "bundled 1", "edited": False}])
def test_seg_passes_dciodvfy(tmp_path, provenance):
    assert get_dciodvfy_errors(export_sample_seg(tmp_path, **provenance)[0]) == []


def test_real_series_round_trips_as_valid_seg(data, tmp_path):
    ct = read_scan(data / "dicom" / "abdomen")
    labels = np.zeros(ct.array.shape, np.uint8)
    labels[100:160, 280:340, 5:15], labels[330:400, 290:350, 4:16] = 1, 1
    labels[90:120, 300:320, 8:11] = 2
    mask = ct.with_array(labels)
    (path,) = export_all(create_sample_case(mask, ct), tmp_path, "dicom-seg")
    assert are_masks_equal(read_mask(path), mask)
    assert get_dciodvfy_errors(path) == []
