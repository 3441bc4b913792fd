"""Creates the worker's virtual environment with uv, which Slicer's pip installs first."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.utils.callbacks import ProgressCallback
from KidneyTumorSegLib.utils.errors import KidneyTumorSegError

from ..jobs.ChildProcess import ChildProcess
from ..jobs.Job import JobSteps, runInThread
from .FailureMessages import formatInstallationFailure
from .PipSettings import getIndexVariables, getProxyVariables, readPipSettings
from .Profiles import OVERRIDES_FILE, InstallationProfile

# uv's minor versions remove options and environment variables.
UV_REQUIREMENT = "uv>=0.14,<0.15"
UV_VARIABLES = {
    # The certificate of a hospital's proxy is only in the system's trust store.
    "UV_SYSTEM_CERTS": "1",
    "UV_HTTP_TIMEOUT": "300",
    "NO_COLOR": "1",
}
WHEELS_ONLY_OPTION = "--only-binary=:all:"
IS_WINDOWS = os.name == "nt"


def installEnvironment(
    profile: InstallationProfile,
    directory: Path,
    keptDirectory: Path | None,
    workerVariables: Mapping[str, str],
    progress: ProgressCallback,
) -> JobSteps[Path]:
    """Creates a virtual environment, and verifies that its packages can be imported.

    Args:
        profile: The Python version and packages.
        directory: Receives uv, its cache, the interpreter and the environment.
        keptDirectory: The only earlier environment in `directory` that is not deleted.
        workerVariables: The environment variables of the import test.
        progress: Receives each stage.

    Returns:
        The directory of the new environment.

    Raises:
        KidneyTumorSegError: A stage failed.
    """
    directory.mkdir(parents=True, exist_ok=True)
    pip = [_findSlicerPython(), "-m", "pip"]
    stage = _("Downloading the installer")
    configLines = yield from _runInstallationStage(
        [*pip, "config", "list"], os.environ, stage, 0.0, progress
    )
    pipSettings = readPipSettings(configLines)
    uvDirectory = deleteDirectories(directory, "uv")
    installUvCommand = [
        *pip,
        "install",
        WHEELS_ONLY_OPTION,
        "--target",
        uvDirectory,
        UV_REQUIREMENT,
    ]
    yield from _runInstallationStage(installUvCommand, os.environ, stage, 0.0, progress)
    uv = next(uvDirectory.glob("*/uv.exe" if IS_WINDOWS else "bin/uv"))

    variables = {
        "UV_CACHE_DIR": str(directory / "cache"),
        "UV_PYTHON_INSTALL_DIR": str(directory / "python"),
        **UV_VARIABLES,
        **getProxyVariables(pipSettings),
    } | slicer.util.startupEnvironment()
    requestedPython = variables.get("UV_PYTHON")
    python = [requestedPython] if requestedPython else [profile.python, "--managed-python"]
    venv = yield from runInThread(
        lambda: deleteDirectories(directory, "venv", keptDirectory), waitOnCancel=True
    )
    createCommand = [uv, "venv", "--no-project", "--python", *python, venv]
    yield from _runInstallationStage(
        createCommand, variables, _("Installing Python"), 0.1, progress
    )

    installCommand = [
        uv,
        "pip",
        "install",
        "--python",
        findPythonExecutable(venv),
        WHEELS_ONLY_OPTION,
    ]
    # uv splits the path of a requirements file at spaces, so it gets a URL and plain arguments.
    installCommand += ["--overrides", OVERRIDES_FILE.as_uri()]
    variables = getIndexVariables(pipSettings) | variables
    yield from _runInstallationStage(
        [*installCommand, *profile.packages], variables, _("Downloading packages"), 0.2, progress
    )
    imports = f"import onnxruntime, nibabel, SimpleITK{', keras' if profile.hasKeras else ''}"
    checkCommand = [findPythonExecutable(venv), "-I", "-c", imports]
    stage = _("Checking the installation")
    yield from _runInstallationStage(
        checkCommand, workerVariables, stage, 0.9, progress, usesNetwork=False
    )
    return venv


def deleteDirectories(parent: Path, name: str, keptDirectory: Path | None = None) -> Path:
    """Deletes `parent/name*` except `keptDirectory`, and returns an unused path of that form.

    On Windows, another Slicer's worker or a virus scanner can prevent a deletion.
    """
    for directory in set(parent.glob(f"{name}*")) - {keptDirectory}:
        shutil.rmtree(directory, ignore_errors=True)
    while (parent / name).exists():
        name += "_"
    return parent / name


def findPythonExecutable(path: Path) -> Path:
    """Returns `path` if it is a file, or else the interpreter of that venv or conda environment."""
    if path.is_file():
        return path
    if IS_WINDOWS:
        return path / ("python.exe" if (path / "python.exe").exists() else "Scripts/python.exe")
    return path / "bin" / "python"


def _findSlicerPython() -> str:
    python = shutil.which("PythonSlicer")
    if not python:
        raise KidneyTumorSegError(_("Slicer's own Python, PythonSlicer, was not found."))
    return python


def _runInstallationStage(
    command: Sequence[object],
    variables: Mapping[str, str],
    stage: str,
    startFraction: float,
    progress: ProgressCallback,
    usesNetwork: bool = True,
) -> JobSteps[list[str]]:
    """Runs the command of one installation stage, and returns its output lines."""
    progress(stage, startFraction)
    lines: list[str] = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        process = ChildProcess(command, variables, Path(directory), mergeStderr=True)
        try:
            exitCode = None
            while exitCode is None:
                yield 100
                exitCode = process.exitCode
                lines += [line.strip() for line in process.readNewLines() if line.strip()]
                startedCount = sum(line.startswith("Downloading") for line in lines)
                finishedCount = sum(line.startswith("Downloaded") for line in lines)
                if finishedCount < startedCount:
                    stageText = _("{stage}: {done} of {all}").format(
                        stage=stage, done=finishedCount, all=startedCount
                    )
                    progress(
                        stageText,
                        startFraction + (0.9 - startFraction) * finishedCount / startedCount,
                    )
        finally:
            process.kill()
    if exitCode:
        raise KidneyTumorSegError(formatInstallationFailure(stage, lines, usesNetwork))
    return lines
