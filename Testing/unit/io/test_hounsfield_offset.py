"""Detection of CT scans whose values are offset from the Hounsfield scale."""

import numpy as np
import pytest
from helpers.scans import read_downsampled_scan, save_dicom, save_nifti, to_dicom_datasets

from KidneyTumorSegLib import InputError, read_scan

# The offset that the error message states for each applied offset.
REPORTED_OFFSETS_HU = {1024: 1024, 1000: 1024, 2048: 2048, -1024: 1024, -2048: 2048}


def pad_outside_field_of_view(scan, value):
    rows, columns = np.ogrid[-1 : 1 : scan.array.shape[1] * 1j, -1 : 1 : scan.array.shape[2] * 1j]
    return scan.with_array(np.where(np.hypot(rows, columns) > 1, value, scan.array))


@pytest.mark.parametrize("name", ["whole/case_00001", "bodies/lidc0580_chest.nii.gz"])
def test_offset_scan_is_rejected_with_estimated_offset(data, name):
    scan = read_downsampled_scan(data / name)
    for offset_hu, reported_hu in REPORTED_OFFSETS_HU.items():
        offset_scan = scan.with_array(scan.array + offset_hu)
        padded = [pad_outside_field_of_view(offset_scan, hu) for hu in (-2000, offset_hu - 1500)]
        cause = f"not in Hounsfield units.* {reported_hu} too {'high' if offset_hu > 0 else 'low'}"
        for variant in (offset_scan, *padded):
            with pytest.raises(InputError, match=cause):
                read_scan(variant)


def test_padded_dicom_series_without_rescale_intercept_is_rejected(phantom, tmp_path):
    scan = phantom.scan.crop(np.s_[20:26, 0:999, 0:999])
    datasets = to_dicom_datasets(scan, RescaleIntercept=None)
    stored = pad_outside_field_of_view(scan.with_array(scan.array + 1024), -2000).array
    for dataset, pixels in zip(datasets, stored, strict=True):
        dataset.set_pixel_data(pixels.astype(np.int16), "MONOCHROME2", 16)
    with pytest.raises(InputError, match="1024 too high"):
        read_scan(save_dicom(datasets, tmp_path))


@pytest.mark.parametrize(
    "name", ["whole/case_00001", "bodies/sts013_leg.nii.gz", "dicom/tilted_uneven_head"]
)
def test_windowed_or_padded_scan_is_accepted(data, name):
    scan = read_downsampled_scan(data / name)
    for window in ((-1024, 3071), (-79, 304), (-510, 510), (-200, 3071), (-400, 400), (-750, 750)):
        clipped = scan.with_array(scan.array.clip(*window))
        padded = [pad_outside_field_of_view(clipped, value) for value in (-2048, np.nan)]
        for variant in (clipped, *padded):
            assert read_scan(variant).array.shape == scan.array.shape


def test_offset_error_names_the_file(phantom, tmp_path):
    path = save_nifti(phantom.scan.with_array(phantom.scan.array - 1024), tmp_path / "low.nii")
    with pytest.raises(InputError, match=r"low\.nii: not in Hounsfield units"):
        read_scan(path)
