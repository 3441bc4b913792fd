"""Long-running work as a generator that a timer advances, so that the GUI stays responsive."""

import logging
import time
import traceback
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import cast

import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.utils.callbacks import ProgressCallback
from KidneyTumorSegLib.utils.errors import KidneyTumorSegError

from ..NodeTypes import Node
from .EventLoop import callDeferred

# Yields the delay in milliseconds until its next step, and returns the result.
type JobSteps[T] = Generator[int, None, T]

POLL_INTERVAL_MS = 20
_executor = ThreadPoolExecutor(2, "KidneyTumorSeg")


class JobCanceledError(KidneyTumorSegError):
    """The user canceled the job, or one of its required nodes was deleted."""


class Job[T]:
    """Advances the generator `steps`, and cancels it if one of `requiredNodes` is deleted.

    Canceling closes the generator, whose `finally` blocks release its resources.
    """

    def __init__(
        self, steps: Callable[[ProgressCallback], JobSteps[T]], requiredNodes: Sequence[Node] = ()
    ) -> None:
        self.done = False
        self._result: T | None = None
        self.error: Exception | None = None
        self.stage, self.fraction = "", 0.0
        self.onProgress: list[ProgressCallback] = []
        self.onDone: list[Callable[[], None]] = []
        self._requiredNodes = requiredNodes
        self._steps = steps(self.reportProgress)
        self._isAdvancing = False
        self._cancellation: JobCanceledError | None = None
        callDeferred(self._runNextStep)

    @property
    def result(self) -> T | None:
        return self._result

    def reportProgress(self, stage: str, fraction: float) -> None:
        self.stage, self.fraction = stage, fraction
        for listener in self.onProgress:
            listener(stage, fraction)

    def cancel(self, reason: str = "") -> None:
        self._cancellation = JobCanceledError(reason or _("Canceled."))
        if not self.done and not self._isAdvancing:
            self._steps.close()
            self._finishAndNotifyListeners(None, self._cancellation)

    def wait(self) -> T:
        """Processes Slicer's events until the job ends, then returns its result.

        Raises:
            Exception: The job's error; `JobCanceledError` if it was canceled.
        """
        try:
            while not self.done:
                slicer.app.processEvents()
                time.sleep(0.002)
        finally:
            self.cancel()
        if self.error:
            raise self.error
        return cast(T, self.result)

    def _runNextStep(self) -> None:
        if self.done:
            return
        if self._cancellation:
            return self.cancel(str(self._cancellation))
        if not all(slicer.mrmlScene.IsNodePresent(node) for node in self._requiredNodes):
            return self.cancel(_("Canceled, because its CT or segmentation was deleted."))
        self._isAdvancing = True
        try:
            callDeferred(self._runNextStep, next(self._steps))
        except StopIteration as stopIteration:
            self._finishAndNotifyListeners(stopIteration.value, None)
        except Exception as error:
            if not isinstance(error, KidneyTumorSegError | OSError):
                # The error message is not logged, because it may contain a patient's name.
                stackTrace = "".join(traceback.format_tb(error.__traceback__))
                logging.error("KidneyTumorSeg: %s\n%s", type(error).__name__, stackTrace)
            self._finishAndNotifyListeners(None, error)
        finally:
            self._isAdvancing = False

    def _finishAndNotifyListeners(self, result: T | None, error: Exception | None) -> None:
        self.done, self._result, self.error = True, result, error
        for listener in self.onDone:
            listener()


def runInThread[T](function: Callable[[], T], waitOnCancel: bool = False) -> JobSteps[T]:
    """Runs `function` in a thread, as a step of a job.

    Args:
        function: Must not access MRML nodes or widgets.
        waitOnCancel: Whether cancellation blocks until `function` returns. Required if it writes
            files, which cannot be deleted while they are open.

    Returns:
        The result of `function`.
    """
    future = _executor.submit(function)
    try:
        # Slicer holds the GIL while it is idle; these short waits release it.
        while not wait([future], 0.01).done:
            yield 0
        return future.result()
    finally:
        if not future.cancel() and waitOnCancel:
            wait([future])
