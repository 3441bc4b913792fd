"""The Python version and packages of the worker's environment, for each platform."""

import hashlib
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache

from slicer.i18n import tr as _

from .. import LIBRARY

REQUIREMENTS_FILE = LIBRARY / "requirements.txt"
OVERRIDES_FILE = LIBRARY / "overrides.txt"
MINIMAL_SECTION_HEADING = "# Slicer's minimal environment"
WORKER_PYTHON_VERSION = "3.14"
# TensorFlow and ONNX Runtime have no Python 3.14 wheels for Intel Macs.
INTEL_MAC_PYTHON_VERSION = "3.12"


@dataclass(frozen=True)
class InstallationProfile:
    """One variant of the worker's environment.

    Attributes:
        name: Identifies the profile in the application settings.
        downloadMB: Approximate download size, including uv and Python.
        python: The value of uv's `--python` option.
        hasKeras: Whether all requirements are installed, or only the minimal section.
        extras: Additional arguments of `uv pip install`.
        backend: The Keras back end.
    """

    name: str
    downloadMB: int
    python: str
    hasKeras: bool = True
    extras: tuple[str, ...] = ()
    backend: str = "tensorflow"

    @property
    def usesGpu(self) -> bool:
        return self.name in ("cuda", "torch")

    @property
    def packages(self) -> list[str]:
        text = REQUIREMENTS_FILE.read_text()
        section = text if self.hasKeras else text[text.index(MINIMAL_SECTION_HEADING) :]
        lines = (line.partition("#")[0].strip() for line in section.splitlines())
        return [*filter(None, lines), *self.extras]

    @property
    def fingerprint(self) -> bytes:
        """A hash that changes whenever the environment must be reinstalled."""
        return hashlib.sha256(repr((self.packages, self.python)).encode()).hexdigest().encode()

    @property
    def sizeText(self) -> str:
        return f"{self.downloadMB} MB" if self.downloadMB < 1000 else f"{self.downloadMB / 1000} GB"

    @property
    def description(self) -> str:
        if not self.hasKeras:
            return _("a separate Python environment")
        if self.usesGpu:
            return _("the full environment, for the GPU, the paper's model and non-ONNX models")
        return _("the full environment, with TensorFlow, which the selected model needs")


def getProfiles(
    system: str, isAppleSilicon: bool, hasNvidiaGpu: bool
) -> tuple[InstallationProfile, InstallationProfile]:
    """Returns the minimal profile, which runs ONNX models on the CPU, and the full profile.

    Args:
        system: A value of `sys.platform`.
        isAppleSilicon: Whether the hardware is Apple silicon, even under Rosetta.
        hasNvidiaGpu: Whether an NVIDIA driver is installed.
    """
    if isAppleSilicon:
        # Under Rosetta uv would select an Intel Python, on which TensorFlow does not start.
        python = f"cpython-{WORKER_PYTHON_VERSION}-macos-aarch64"
    else:
        python = INTEL_MAC_PYTHON_VERSION if system == "darwin" else WORKER_PYTHON_VERSION
    minimalMB = {"darwin": 190, "win32": 180}.get(system, 240)
    minimal = InstallationProfile("small", minimalMB, python, hasKeras=False)
    if system == "darwin":
        return minimal, InstallationProfile("macos", 500, python)
    if not hasNvidiaGpu:
        return minimal, InstallationProfile("cpu", 600 if system == "win32" else 900, python)
    if system == "win32":
        # Neither TensorFlow nor the default build of torch supports GPUs on Windows.
        extras = ("torch", "--torch-backend=auto")
        return minimal, InstallationProfile("torch", 3500, python, extras=extras, backend="torch")
    return minimal, InstallationProfile("cuda", 4400, python, extras=("tensorflow[and-cuda]",))


@cache
def getLocalProfiles() -> tuple[InstallationProfile, InstallationProfile]:
    """Returns the minimal and the full profile for this computer."""
    return getProfiles(sys.platform, _isAppleSilicon(), shutil.which("nvidia-smi") is not None)


def _isAppleSilicon() -> bool:
    if platform.system() != "Darwin":
        return False
    result = subprocess.run(["/usr/sbin/sysctl", "-n", "hw.optional.arm64"], capture_output=True)
    return result.stdout.strip() == b"1"
