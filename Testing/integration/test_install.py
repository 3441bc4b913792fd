"""Installs the built wheel outside the checkout, using this interpreter's dependencies."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.install


@pytest.fixture(scope="module")
def run_installed_cli(tmp_path_factory):
    """A function that runs the installed command, and returns its standard output."""
    directory = tmp_path_factory.mktemp("install")
    site_directory = directory / "site"
    variables = os.environ | {"PYTHONPATH": str(site_directory)}

    def run_command(*command):
        result = subprocess.run(
            command, cwd=directory, env=variables, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    # The wheel is built from the sdist, so that stale files in build/ cannot hide an omission.
    run_command(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
    (wheel,) = directory.glob("dist/*.whl")
    run_command(sys.executable, "-m", "pip", "install", "--no-deps", "-t", site_directory, wheel)
    print_location = "import KidneyTumorSegLib as kts; print(kts.__file__)"
    assert run_command(sys.executable, "-c", print_location).startswith(str(site_directory))
    return lambda *arguments: run_command(site_directory / "bin" / "kidney-tumor-seg", *arguments)


def test_demo_runs_from_installed_wheel(run_installed_cli, tmp_path):
    output = run_installed_cli("demo", "-o", tmp_path)
    for expected in ("synthetic", "True tumor:     left, 34.0 mm", "Measured tumor: left, 3"):
        assert expected in output
    written = {path.name for path in tmp_path.rglob("*")}
    assert written >= {"summary.csv", "segmentation.nii.gz", "measurements.json", "overlay.png"}


def test_wheel_contains_the_export_templates(run_installed_cli, tmp_path):
    scan = ROOT / "Testing/data/version1/ct.nii.gz"
    run_installed_cli("segment", scan, "-o", tmp_path, "--export", "all")
    written = {path.name for path in tmp_path.rglob("*")}
    assert written >= {"model.html", "report.html", "report.pdf", "index.html"}
