"""Fixtures for a segmented scan, of which each test gets its own copy."""

import shutil

import pytest
from helpers.scans import save_nifti


@pytest.fixture(scope="session")
def segmented_output(run, coarse_scan, tmp_path_factory):
    root = tmp_path_factory.mktemp("first")
    run("segment", save_nifti(coarse_scan, root / "ct.nii.gz"), "-o", root / "out")
    return root / "out"


@pytest.fixture
def ct_path(coarse_scan, tmp_path):
    return save_nifti(coarse_scan, tmp_path / "scans" / "smith" / "ct.nii.gz")


@pytest.fixture
def output_directory(segmented_output, tmp_path):
    """An output directory that contains the result `ct`."""
    return shutil.copytree(segmented_output, tmp_path / "out")
