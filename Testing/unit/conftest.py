"""Fixtures that several library packages share."""

import pytest
from helpers.scans import save_nifti


@pytest.fixture
def dataset(phantom, tmp_path):
    """Three runs of slices through the phantom's tumor, in the KiTS layout."""
    for number in (2, 3, 4):
        box = (slice(25 + number, 38 + number), slice(90, 230), slice(140 + number, 320))
        directory = tmp_path / "cases" / f"case_{number:05}"
        save_nifti(phantom.scan.crop(box), directory / "imaging.nii.gz")
        save_nifti(phantom.truth.crop(box), directory / "segmentation.nii.gz")
    (tmp_path / "held_out.txt").write_text("case_00004\n")
    return tmp_path / "cases"
