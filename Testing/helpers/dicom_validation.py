"""Validation of exported DICOM objects."""

import shutil
import subprocess

import pytest

# Plane indices of the sample CT that give a non-uniform slice spacing.
NONUNIFORM_PLANES = [*range(20), *range(20, 46, 2)]


def get_dciodvfy_errors(path, iod_name="Segmentation"):
    """Return the errors that dciodvfy reports, after checking that it recognizes `iod_name`."""
    if not shutil.which("dciodvfy"):
        pytest.skip("dciodvfy is not installed: install dicom3tools")
    lines = subprocess.run(["dciodvfy", path], capture_output=True, text=True).stderr.splitlines()
    assert iod_name in lines
    return [line for line in lines if "Error" in line]
