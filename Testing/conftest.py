"""Fixtures for real CT, the phantom and the CLI."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

# Before PySide6, whose import hook makes pydantic's lazy imports circular.
from pydantic import BaseModel, Field  # noqa: F401

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("KIDNEY_TUMOR_SEG_DATA", ROOT.parent / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("no real CT: set KIDNEY_TUMOR_SEG_DATA to the data directory")
    return DATA


@pytest.fixture(scope="session")
def whole_scan(data):
    return data / "whole" / "case_00001" / "imaging.nii.gz"


@pytest.fixture(scope="session")
def phantom():
    from KidneyTumorSegLib.demo.phantom import create_phantom

    return create_phantom()


@pytest.fixture(scope="session")
def command():
    """A function that runs `kidney-tumor-seg` in a subprocess."""

    def run_subprocess(*arguments):
        command_line = [sys.executable, "-m", "KidneyTumorSegLib", *map(str, arguments)]
        return subprocess.run(command_line, cwd=ROOT, capture_output=True, text=True, check=False)

    return run_subprocess


@pytest.fixture(scope="session")
def run():
    """A function that runs `kidney-tumor-seg` in this process, and asserts its exit status."""
    from typer.testing import CliRunner

    from KidneyTumorSegLib.cli.main import app

    def invoke(*arguments, status=0):
        process = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert process.exit_code == status, process.output
        return process

    return invoke


@pytest.fixture(scope="session")
def coarse_scan():
    """The phantom's kidneys at 2 mm pixel spacing: the input of the format version 1 fixtures."""
    from KidneyTumorSegLib import read_scan

    return read_scan(ROOT / "Testing" / "data" / "version1" / "ct.nii.gz")


@pytest.fixture(scope="session")
def whole_scan_output(command, whole_scan, tmp_path_factory):
    """The result directory that the CLI wrote for the whole scan."""
    output = tmp_path_factory.mktemp("out")
    process = command("segment", whole_scan, "-o", output)
    assert process.returncode == 0, process.stderr
    return output / "case_00001"


@pytest.fixture(scope="session")
def small_scan(phantom):
    """The phantom cropped to its kidneys and spine, which segments in under a second."""
    return phantom.scan.crop((slice(10, 58), slice(110, 220), slice(50, 310)))


@pytest.fixture(scope="session")
def small_result(small_scan):
    from KidneyTumorSegLib import segment

    return segment(small_scan)
