"""Locates or installs the worker's Python environment. Slicer's packages are never changed."""

import os
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.utils.callbacks import ProgressCallback
from KidneyTumorSegLib.worker.messages import ModelChoice

from .. import LIBRARY
from ..jobs.Job import JobCanceledError, JobSteps, runInThread
from .Installer import deleteDirectories, findPythonExecutable, installEnvironment
from .Profiles import InstallationProfile, getLocalProfiles

# Application settings, never stored in a scene: a scene must not select an executable.
PYTHON_SETTING = "KidneyTumorSeg/WorkerPython"
INSTALL_DIRECTORY_SETTING = "KidneyTumorSeg/EnvironmentFolder"
CONSENT_SETTING = "KidneyTumorSeg/DownloadAccepted"
PYTHON_VARIABLE = "KIDNEY_TUMOR_SEG_PYTHON"

# Written last in each managed environment. It contains the profile's fingerprint.
STAMP_FILE_NAME = "complete.txt"


def readSetting(key: str) -> str:
    return str(qt.QSettings().value(key) or "")


class WorkerEnvironment:
    """The environment that the current settings select: the user's own, or a managed one."""

    def __init__(self) -> None:
        self.minimalProfile, self.fullProfile = getLocalProfiles()
        parent = readSetting(INSTALL_DIRECTORY_SETTING) or qt.QStandardPaths.writableLocation(
            qt.QStandardPaths.AppLocalDataLocation
        )
        # A dedicated subdirectory, because installation deletes some of its contents.
        self.directory = Path(parent).expanduser().absolute() / "KidneyTumorSeg-worker"
        configuredPath = readSetting(PYTHON_SETTING) or os.environ.get(PYTHON_VARIABLE, "")
        self.isManaged = not configuredPath
        self._venv: Path | None = None
        # None unless a managed environment is complete and matches the current requirements.
        self.installedProfile: InstallationProfile | None = None
        for stampFile in self._findStampFiles() if self.isManaged else []:
            for profile in (self.minimalProfile, self.fullProfile):
                if (
                    stampFile.read_bytes() == profile.fingerprint
                    and findPythonExecutable(stampFile.parent).is_file()
                ):
                    self._venv, self.installedProfile = stampFile.parent, profile
        location = Path(configuredPath).expanduser().absolute() if configuredPath else self._venv
        self.python = findPythonExecutable(location or self.directory / "venv")

    @property
    def isReady(self) -> bool:
        return self.installedProfile is not None if self.isManaged else self.python.is_file()

    @property
    def gpuInstallLabel(self) -> str:
        """The label of the button that installs GPU support; empty if that is not applicable."""
        if (
            not (self.isManaged and self.fullProfile.usesGpu)
            or self.selectProfile(None) == self.fullProfile
        ):
            return ""
        return _("Use the GPU (download {size})").format(size=self.fullProfile.sizeText)

    def selectProfile(self, choice: ModelChoice | None) -> InstallationProfile:
        """Returns the profile that `choice` needs, or the installed one if that is larger."""
        if choice and (
            not _hasOnnxGraphs(choice.model)
            or (choice.device == "gpu" and self.fullProfile.usesGpu)
        ):
            return self.fullProfile
        # An update of the extension preserves GPU support.
        hadGpu = self.fullProfile.usesGpu and self._hadFullProfile()
        return self.installedProfile or (self.fullProfile if hadGpu else self.minimalProfile)

    def findMissingProfile(self, choice: ModelChoice | None) -> InstallationProfile | None:
        """Returns the profile that must be installed before `choice` can run, if any."""
        profile = self.selectProfile(choice)
        return profile if self.isManaged and profile != self.installedProfile else None

    def getWorkerVariables(self) -> dict[str, str]:
        variables = slicer.util.startupEnvironment()
        # The user's own environment gets the torch back end only if torch is installed.
        hasTorch = any(
            (parent / "Lib/site-packages/torch").is_dir() for parent in self.python.parents[:2]
        )
        backend = self.fullProfile.backend if self.isManaged or hasTorch else "tensorflow"
        return variables | {"KERAS_BACKEND": backend, "ORT_DISABLE_TELEMETRY": "1"}

    def confirmDownload(self, profile: InstallationProfile) -> None:
        """Asks for consent: until given for the minimal profile, until installed for the full one.

        Raises:
            JobCanceledError: The user declined.
        """
        if not self.isManaged or (
            self._hadFullProfile() if profile.hasKeras else readSetting(CONSENT_SETTING)
        ):
            return
        prompt = _(
            "KidneyTumorSeg needs a one-time download of about {size}: {contents}. It takes about"
            " three times that on disk. Slicer's own packages are not changed, and no patient data"
            " leaves this computer.\n\nDownload it now?"
        ).format(size=profile.sizeText, contents=profile.description)
        if not slicer.util.confirmOkCancelDisplay(prompt):
            raise JobCanceledError(_("Nothing was downloaded."))
        if not readSetting(CONSENT_SETTING):
            qt.QSettings().setValue(CONSENT_SETTING, self.minimalProfile.name)

    def installProfile(
        self, profile: InstallationProfile, progress: ProgressCallback
    ) -> JobSteps[None]:
        """Installs beside the current environment, which survives a failure or cancellation."""
        venv = yield from installEnvironment(
            profile, self.directory, self._venv, self.getWorkerVariables(), progress
        )
        for stampFile in self._findStampFiles():
            stampFile.unlink()
        (venv / STAMP_FILE_NAME).write_bytes(profile.fingerprint)
        qt.QSettings().setValue(CONSENT_SETTING, profile.name)
        self._venv, self.installedProfile, self.python = venv, profile, findPythonExecutable(venv)
        yield from runInThread(
            lambda: deleteDirectories(self.directory, "venv", venv), waitOnCancel=True
        )

    def _hadFullProfile(self) -> bool:
        return readSetting(CONSENT_SETTING) == self.fullProfile.name and self.directory.exists()

    def _findStampFiles(self) -> list[Path]:
        return sorted(self.directory.glob(f"venv*/{STAMP_FILE_NAME}"))


def _hasOnnxGraphs(model: str) -> bool:
    """Checks only file names: parsing the manifest needs pydantic, which Slicer lacks."""
    directory = LIBRARY / "models" / "bundled" if model == "bundled" else Path(model)
    graphs = [weights.with_suffix(".onnx") for weights in directory.glob("*.safetensors")]
    return model != "paper" and all(graph.is_file() for graph in graphs)
