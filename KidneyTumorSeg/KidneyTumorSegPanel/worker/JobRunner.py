"""Owns the worker process and the running job, for the panel and the Python console."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.utils.callbacks import ProgressCallback
from KidneyTumorSegLib.utils.errors import KidneyTumorSegError
from KidneyTumorSegLib.worker.messages import LoadModelRequest, ModelChoice

from ..installation.Environment import WorkerEnvironment
from ..installation.Profiles import InstallationProfile
from ..jobs.Job import POLL_INTERVAL_MS, Job, JobCanceledError, JobSteps
from ..NodeTypes import Node
from ..scene.NodeGrids import clearGridCache
from .WorkerClient import WorkerClient


class JobRunner:
    """Runs one foreground job at a time, and starts the worker process on demand."""

    def __init__(self) -> None:
        self.worker: WorkerClient | None = None
        self.job: Job[Any] | None = None
        self.warmUpJob: Job[str] | None = None
        self.backgroundJob: Job[Any] | None = None
        # The worker's device, or the reason that the worker is unavailable.
        self.status = ""
        # See `WorkerEnvironment.gpuInstallLabel`.
        self.gpuInstallLabel = ""
        self.onChange: list[Callable[[], None]] = []
        self._preloadedKey: tuple[object, ...] = ()
        scene = slicer.mrmlScene
        self._observations = slicer.util.VTKObservationMixin()
        self._observations.addObserver(scene, scene.StartCloseEvent, self._onSceneClosing)
        slicer.app.connect("aboutToQuit()", self.stop)

    @property
    def isBusy(self) -> bool:
        return self.job is not None

    def startJob[T](
        self,
        steps: Callable[[ProgressCallback, WorkerClient], JobSteps[T]],
        requiredNodes: Sequence[Node] = (),
        choice: ModelChoice | None = None,
        profile: InstallationProfile | None = None,
    ) -> Job[T]:
        """Starts a foreground job, which first installs the worker's environment if necessary.

        Args:
            steps: Creates the job's generator from a progress callback and a running worker.
            requiredNodes: Deleting one of them cancels the job.
            choice: The model and device that the environment must support.
            profile: If given, it is reinstalled without confirmation.

        Returns:
            The started job.

        Raises:
            KidneyTumorSegError: Another job is running, the configured environment has no Python,
                or the user declined the download.
        """
        environment = WorkerEnvironment()
        if not environment.isReady and not environment.isManaged:
            raise KidneyTumorSegError(_formatMissingPythonError(environment))
        if not profile and not self.isBusy and (profile := environment.findMissingProfile(choice)):
            environment.confirmDownload(profile)
        if self.isBusy:
            raise KidneyTumorSegError(_("Another job is running. Wait for it, or cancel it."))

        def runWithWorker(reportProgress: ProgressCallback) -> JobSteps[T]:
            if profile and environment.isManaged:
                self._stopWorker()
                self.status = ""
                yield from environment.installProfile(profile, reportProgress)
            reportProgress(_("Starting"), 0.0)
            # Concurrent jobs could each replace the scan that the other cached in the worker.
            while self.backgroundJob and not self.backgroundJob.done:
                yield POLL_INTERVAL_MS
            return (yield from steps(reportProgress, self._getOrStartWorker(environment)))

        self.job = job = Job(runWithWorker, requiredNodes)
        job.onProgress.append(lambda stage, fraction: self._notifyListeners())
        job.onDone.append(self._onJobDone)
        self._notifyListeners()
        return job

    def startBackgroundJob[T](self, steps: Callable[[WorkerClient], JobSteps[T]]) -> Job[T] | None:
        """Starts a short automatic job, which installs nothing and disables no button.

        Returns:
            The job, or None if another is running or the environment is not installed.
        """
        if self.isBusy or (self.backgroundJob and not self.backgroundJob.done):
            return None
        environment = WorkerEnvironment()
        if not environment.isReady:
            return None

        def runWithWorker(reportProgress: ProgressCallback) -> JobSteps[T]:
            return (yield from steps(self._getOrStartWorker(environment)))

        self.backgroundJob = job = Job(runWithWorker)
        return job

    def preloadModel(self, choice: ModelChoice) -> None:
        """Loads the model before its first use, without installing or downloading anything."""
        environment = WorkerEnvironment()
        if self.isBusy or (self.warmUpJob and not self.warmUpJob.done):
            return
        self.gpuInstallLabel = environment.gpuInstallLabel
        if missingProfile := environment.findMissingProfile(choice):
            self.status = _("The next Segment needs a download of {size}.").format(
                size=missingProfile.sizeText
            )
            self._preloadedKey = ()
            return self._notifyListeners()
        if not environment.isReady:
            self.status = _formatMissingPythonError(environment)
            return self._notifyListeners()
        request = LoadModelRequest(
            replace(choice, model="bundled") if choice.model == "paper" else choice
        )
        preloadKey = (environment.python, request)
        if preloadKey == self._preloadedKey and self.worker and self.worker.isAlive:
            return

        def requestModelLoad(reportProgress: ProgressCallback) -> JobSteps[str]:
            return (yield from self._getOrStartWorker(environment).sendRequest(request))

        self._preloadedKey, self.status = preloadKey, _("Loading the model...")
        self.warmUpJob = job = Job(requestModelLoad)
        job.onDone.append(partial(self._onWarmUpDone, job))
        self._notifyListeners()

    def setDeviceStatus(self, device: str) -> None:
        self.status = _("Device: {device}").format(device=device)
        self._notifyListeners()

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()

    def stop(self) -> None:
        self.cancel()
        self._stopWorker()
        clearGridCache()

    def _onSceneClosing(self, caller: object, event: str) -> None:
        self.stop()

    def _stopWorker(self) -> None:
        if self.warmUpJob:
            self.warmUpJob.cancel()
        if self.backgroundJob:
            self.backgroundJob.cancel()
        if self.worker:
            self.worker.stop()
        self.worker, self._preloadedKey = None, ()

    def _getOrStartWorker(self, environment: WorkerEnvironment) -> WorkerClient:
        if self.worker and not (self.worker.isAlive and self.worker.python == environment.python):
            self.worker.stop()
            self.worker = None
        if self.worker is None:
            self.worker = WorkerClient(environment.python, environment.getWorkerVariables())
        return self.worker

    def _onJobDone(self) -> None:
        self.job, self.gpuInstallLabel = None, WorkerEnvironment().gpuInstallLabel
        if self.worker and not self.worker.isAlive:
            self._stopWorker()
        self._notifyListeners()

    def _onWarmUpDone(self, job: Job[str]) -> None:
        if job.result:
            return self.setDeviceStatus(job.result)
        self.status = "" if isinstance(job.error, JobCanceledError) else str(job.error)
        self._notifyListeners()

    def _notifyListeners(self) -> None:
        for listener in self.onChange:
            listener()


@cache
def getSharedRunner() -> JobRunner:
    return JobRunner()


def _formatMissingPythonError(environment: WorkerEnvironment) -> str:
    text = _("The existing environment has no Python at {path}. Correct or clear that setting.")
    return text.format(path=environment.python)
