"""The logic's shared state, and argument validation for its methods."""

from pathlib import Path
from typing import get_args

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from KidneyTumorSegLib.io.readers import PathSource
from KidneyTumorSegLib.networks.device import DeviceChoice
from KidneyTumorSegLib.utils.callbacks import ProgressCallback
from KidneyTumorSegLib.utils.errors import InputError, KidneyTumorSegError
from KidneyTumorSegLib.worker.messages import ModelChoice

from ..installation.Environment import WorkerEnvironment
from ..jobs.Job import Job
from ..NodeTypes import SegmentationNode, VolumeNode
from ..scene.MeasuredCases import MeasuredCase, measureNode
from ..scene.VolumeNodes import validateVolumeNode
from ..tasks import SegmentationTasks
from ..worker.JobRunner import getSharedRunner


class BaseLogic(ScriptedLoadableModuleLogic):
    """Holds the model choice, the job runner and the notices."""

    def __init__(self, model: PathSource = "bundled", device: DeviceChoice = "auto") -> None:
        super().__init__()
        self.model, self.device = model, device
        self.runner = getSharedRunner()
        # Notices are not printed or logged: they may contain a path that names a patient.
        self.notices: list[str] = []

    def preloadModel(self) -> None:
        """Load the model in the background, if that needs no installation or download."""
        self.runner.preloadModel(self._getModelChoice())

    def setUp(self, progress: ProgressCallback | None = None, larger: bool = False) -> None:
        """Reinstall the worker's environment without asking for confirmation.

        Args:
            progress: Receives the stage and the completed fraction. The default uses the status
                bar.
            larger: Install the environment that supports every model and the GPU, in place of the
                one that `model` and `device` require.
        """
        waitForJob(self.startSetUp(larger, ask=False), progress)

    def startSetUp(self, larger: bool = False, ask: bool = True) -> Job[str]:
        """Start `setUp` as a job, first confirming the download with the user if `ask`."""
        environment = WorkerEnvironment()
        profile = (
            environment.fullProfile if larger else environment.selectProfile(self._getModelChoice())
        )
        if ask:
            environment.confirmDownload(profile)
        return self.runner.startJob(SegmentationTasks.verifyInstallation, profile=profile)

    def cancel(self) -> None:
        """Cancel the running job, if any."""
        self.runner.cancel()

    def _getModelChoice(self) -> ModelChoice:
        if self.device not in get_args(DeviceChoice):
            raise InputError(self.device, _('device must be "auto", "cpu" or "gpu"'))
        isModelName = self.model in ("bundled", "paper")
        return ModelChoice(str(self.model if isModelName else resolvePath(self.model)), self.device)

    def _addNotice(self, text: str) -> None:
        self.notices.append(text)
        slicer.util.showStatusMessage(text)

    def _getSceneMarginMm(self) -> float | None:
        text = self.getParameterNode().GetParameter("marginMm")
        return float(text) if text else None


def measureAndWait(node: SegmentationNode, volumeNode: VolumeNode | None = None) -> MeasuredCase:
    """Measure a segmentation, processing Slicer's events until the result is available."""
    return Job(lambda onProgress: measureNode(node, volumeNode)).wait()


def waitForJob[T](job: Job[T], progress: ProgressCallback | None) -> T:
    """Return the job's result or raise its error, reporting to `progress` or the status bar."""
    job.onProgress.append(progress or _showProgressInStatusBar)
    return job.wait()


def _showProgressInStatusBar(stage: str, fraction: float) -> None:
    slicer.util.showStatusMessage(f"KidneyTumorSeg: {stage} ({fraction:.0%})", 5000)


def validateNodes(segmentationNode: object, volumeNode: object = None) -> None:
    """Raise `KidneyTumorSegError` unless given a segmentation and, optionally, a scalar volume."""
    if not isinstance(segmentationNode, slicer.vtkMRMLSegmentationNode):
        raise KidneyTumorSegError(_("Choose a segmentation first."))
    if volumeNode is not None:
        validateVolumeNode(volumeNode)


def resolvePath(path: PathSource) -> Path:
    """Return the absolute path with `~` expanded. Raise `KidneyTumorSegError` if it is blank."""
    # An empty path would resolve to Slicer's working directory.
    if not str(path).strip():
        raise KidneyTumorSegError(_("Choose a folder first."))
    return Path(path).expanduser().absolute()
