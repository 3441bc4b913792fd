"""Slicer start-up script: runs pytest as configured by `KIDNEY_TUMOR_SEG_TESTS`, then exits."""

import json
import os
import shutil
import subprocess
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import slicer


def install_test_packages(cache, requirements):
    """Installs `requirements` into `cache`, and appends it to `sys.path` after Slicer's own."""
    directory = Path(cache, sys.implementation.cache_tag)
    if not (directory / "complete").exists():
        pip = [shutil.which("PythonSlicer"), "-m", "pip", "install", "--quiet", "--upgrade"]
        subprocess.run([*pip, "--target", directory, *requirements], check=True)
        (directory / "complete").touch()
    sys.path.append(str(directory))


def run_tests():
    configuration, exit_code = json.loads(os.environ["KIDNEY_TUMOR_SEG_TESTS"]), 1
    with (
        open(configuration["report"], "w", 1, "utf-8") as report,
        redirect_stdout(report),
        redirect_stderr(report),
    ):
        try:
            install_test_packages(configuration["cache"], configuration["requirements"])
            import pytest

            exit_code = int(pytest.main(configuration["arguments"]))
        except Exception:
            traceback.print_exc()
    slicer.util.exit(exit_code)


run_tests()
