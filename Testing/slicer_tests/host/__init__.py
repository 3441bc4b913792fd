"""The test host: the Slicer application if the tests were started in it, or else a fake."""

import os
import sys
from functools import cache
from pathlib import Path

import slicer

MODULE_DIRECTORY = Path(__file__).resolve().parents[3] / "KidneyTumorSeg"
IN_APPLICATION = hasattr(slicer, "app")


@cache
def start_host(moduleDirectory=MODULE_DIRECTORY):
    """Returns this process's host. The fake's worker defaults to the current interpreter."""
    if IN_APPLICATION:
        from .application import ApplicationHost

        return ApplicationHost()
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    os.environ.setdefault("KIDNEY_TUMOR_SEG_PYTHON", sys.executable)
    from .fake_application import FakeApplicationHost

    return FakeApplicationHost(moduleDirectory)
