"""Decoding of DICOM pixel data: compression, bit depth, sign and rescale values."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from helpers.scans import (
    assert_same_in_patient_space,
    save_dicom,
    to_dicom_datasets,
    to_enhanced_dataset,
)
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian, RLELossless

from KidneyTumorSegLib import read_scan
from KidneyTumorSegLib.io.dicom.headers import read_slice_headers
from KidneyTumorSegLib.io.dicom.pixel_data import iter_pixels_hu


@pytest.fixture(scope="module")
def scan(phantom):
    return phantom.scan.crop((slice(26, 38), slice(120, 200), slice(60, 180)))


@pytest.mark.parametrize("compressor", ["JPEG", "JPEG2000"])
def test_lossless_jpeg_pixel_data_is_decoded(scan, tmp_path, compressor):
    datasets = to_dicom_datasets(scan, SpacingBetweenSlices=0)
    for dataset in datasets:
        writer = sitk.ImageFileWriter()
        writer.SetImageIO("GDCMImageIO")
        writer.SetFileName(str(tmp_path / "compressed.dcm"))
        writer.UseCompressionOn()
        writer.SetCompressor(compressor)
        writer.Execute(sitk.GetImageFromArray(dataset.pixel_array))
        compressed = pydicom.dcmread(tmp_path / "compressed.dcm")
        assert compressed.file_meta.TransferSyntaxUID.is_compressed
        dataset["PixelData"], dataset.file_meta = compressed["PixelData"], compressed.file_meta
    assert_same_in_patient_space(read_scan(save_dicom(datasets, tmp_path / "series")), scan)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("variant", ["signed", "monochrome1", "zero spacing", "per-frame rescale"])
def test_pixel_encoding_variants_give_same_hounsfield_units(scan, tmp_path, variant, compressed):
    datasets = to_dicom_datasets(scan)
    for index, (dataset, pixels) in enumerate(zip(datasets, scan.array, strict=True)):
        if variant == "signed":
            dataset.set_pixel_data(pixels.astype(np.int16), "MONOCHROME2", 12)
            dataset.RescaleIntercept, dataset.RescaleType = 0, "US"
        elif variant == "monochrome1":
            dataset.PhotometricInterpretation = "MONOCHROME1"
        elif variant == "zero spacing":
            dataset.SpacingBetweenSlices = 0
        else:
            dataset.set_pixel_data((pixels + 2048 + index).astype(np.uint16), "MONOCHROME2", 16)
    if variant == "per-frame rescale":
        datasets = [to_enhanced_dataset(datasets)]
        for index, groups in enumerate(datasets[0].PerFrameFunctionalGroupsSequence):
            groups.PixelValueTransformationSequence = [pydicom.Dataset()]
            groups.PixelValueTransformationSequence[0].RescaleIntercept = -2048 - index
    if compressed:
        for dataset in datasets:
            dataset.compress(RLELossless)
    assert_same_in_patient_space(read_scan(save_dicom(datasets, tmp_path)), scan)


@pytest.mark.parametrize("syntax", [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
@pytest.mark.parametrize(("bits_stored", "signed"), [(16, 1), (12, 1), (12, 0)])
@pytest.mark.parametrize("padding", [b"", bytes(6)])
def test_pixels_with_random_unused_bits_match_pydicom(
    syntax, bits_stored, signed, padding, data, tmp_path
):
    dataset = pydicom.dcmread(next((data / "dicom" / "three_phases").rglob("*.dcm")))
    dataset.PixelData = np.random.default_rng(0).bytes(len(dataset.PixelData))
    dataset.BitsStored, dataset.HighBit = bits_stored, bits_stored - 1
    dataset.PixelRepresentation, dataset.RescaleSlope, dataset.RescaleIntercept = signed, 1, 0
    dataset.file_meta.TransferSyntaxUID = syntax
    if padding:
        dataset.DataSetTrailingPadding = padding
    dataset.save_as(path := tmp_path / "a.dcm")
    (pixels,) = iter_pixels_hu(read_slice_headers(path))
    np.testing.assert_array_equal(pixels, pydicom.dcmread(path).pixel_array)
