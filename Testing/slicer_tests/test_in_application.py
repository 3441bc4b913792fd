"""Runs the other files' tests inside the Slicer that the variable SLICER names, one start each."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

TEST_DIRECTORY = Path(__file__).resolve().parent
ROOT = TEST_DIRECTORY.parents[1]
# These start subprocesses with the current interpreter.
EXCLUDED_MODULES = (
    "test_first_run",
    "test_in_application",
    "test_packaging",
    "test_shared_case",
    "test_seg_nrrd_writer",
)
TEST_MODULES = sorted(
    path.stem for path in TEST_DIRECTORY.glob("test_*.py") if path.stem not in EXCLUDED_MODULES
)

pytestmark = [
    pytest.mark.application,
    pytest.mark.skipif(
        not os.environ.get("SLICER"), reason="no Slicer: set SLICER to the path of its program"
    ),
]


def get_test_requirements():
    """Returns pytest and the library's requirements, without the network runtimes."""
    lines = (ROOT / "KidneyTumorSegLib" / "requirements.txt").read_text().splitlines()
    excluded_prefixes = ("#", "tensorflow", "keras", "onnx")
    return ["pytest", *(line for line in lines if not line.startswith(excluded_prefixes))]


@pytest.fixture
def run_in_slicer(request, tmp_path):
    requirements_hash = hashlib.sha256(repr(get_test_requirements()).encode()).hexdigest()[:8]
    report = tmp_path / "report.txt"

    def run(*arguments):
        options = ["-v", "--capture=sys", "-p", "no:faulthandler", "-p", "no:cacheprovider"]
        configuration = {
            "arguments": [*options, "-m", "not fake_application", *map(str, arguments)],
            "cache": str(request.config.cache.mkdir(f"slicer-packages-{requirements_hash}")),
            "requirements": get_test_requirements(),
            "report": str(report),
        }
        variables = {"KIDNEY_TUMOR_SEG_PYTHON": sys.executable, **os.environ}
        variables |= {
            "KIDNEY_TUMOR_SEG_TESTS": json.dumps(configuration),
            "SAVED_SCENE": str(tmp_path),
        }
        # The fake application sets this, but Slicer's views need a display.
        if variables.get("QT_QPA_PLATFORM") == "offscreen":
            del variables["QT_QPA_PLATFORM"]
        # These options isolate the user's settings, start-up script and DICOM database.
        command = [os.environ["SLICER"], "--no-splash", "--testing", "--disable-settings"]
        command += ["--additional-module-path", ROOT / "KidneyTumorSeg"]
        command += ["--python-script", TEST_DIRECTORY / "run_pytest_in_slicer.py"]
        report.write_text("")
        result = subprocess.run(command, env=variables, check=False, timeout=3600)
        print(text := report.read_text("utf-8"))
        assert result.returncode == 0 and " passed" in text.splitlines()[-1]

    return run


@pytest.mark.parametrize("name", TEST_MODULES)
def test_module_passes_in_application(run_in_slicer, name):
    run_in_slicer(TEST_DIRECTORY / f"{name}.py")


def test_saved_scene_survives_application_restarts(run_in_slicer):
    for session_function in (
        "run_segmentation_session",
        "run_editing_session",
        "run_verification_session",
    ):
        run_in_slicer(
            TEST_DIRECTORY / "application_sessions.py", "-o", f"python_functions={session_function}"
        )
