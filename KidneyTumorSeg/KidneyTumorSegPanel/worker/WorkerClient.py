"""The client of the request-response protocol of `KidneyTumorSegLib.worker`."""

import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from slicer.i18n import tr as _

from KidneyTumorSegLib.io.readers import read_scan
from KidneyTumorSegLib.utils.errors import InputError, KidneyTumorSegError
from KidneyTumorSegLib.utils.private_directories import PrivateDirectory
from KidneyTumorSegLib.utils.serialization import from_json_value
from KidneyTumorSegLib.worker.events import ErrorResponse, ProgressEvent
from KidneyTumorSegLib.worker.messages import CtPayload, Request, ScoreResponse
from KidneyTumorSegLib.worker.serialization import (
    REQUEST_FILE_NAME,
    deserialize_message,
    serialize_message,
)

from .. import LIBRARY
from ..jobs.ChildProcess import ChildProcess
from ..jobs.Job import POLL_INTERVAL_MS, JobSteps, runInThread
from ..scene.VolumeNodes import VolumeSnapshot


class WorkerClient:
    """Starts one worker process with a private temporary directory, and sends it requests."""

    def __init__(self, python: Path, environment: Mapping[str, str]) -> None:
        self.python = python
        # Identifies the scan that the worker has in memory.
        self.cachedScanKey: Hashable = None
        # The latest nephrometry response, keyed by its segmentation and scan.
        self.cachedScores: dict[Hashable, ScoreResponse] = {}
        self._temporaryDirectory = PrivateDirectory()
        self.directory = self._temporaryDirectory.path
        script = LIBRARY / "worker" / "start.py"
        command = [python, "-I", "-u", "-X", "utf8", script, self.directory]
        self.process = ChildProcess(command, environment, self.directory)
        self._messageQueues: dict[str, list[dict[str, object]]] = {}

    @property
    def isAlive(self) -> bool:
        return self.process.exitCode is None

    @contextmanager
    def createRequestDirectory(self) -> Iterator[Path]:
        directory = Path(tempfile.mkdtemp(dir=self.directory))
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)

    def prepareCtPayload(self, scan: VolumeSnapshot, name: str = "") -> JobSteps[CtPayload]:
        """Returns the payload for `scan`, which is empty if the worker has cached that scan.

        Raises:
            InputError: `scan` is not a valid CT. The message starts with `name`.
        """
        if self.cachedScanKey == scan.cacheKey:
            return CtPayload(None)
        self.cachedScanKey = None
        try:
            return CtPayload((yield from runInThread(lambda: read_scan(scan.toWorldVolume()))))
        except InputError as error:
            raise InputError(name, error.cause) from None

    def sendRequest[ResponseT](
        self,
        request: Request[ResponseT],
        onProgress: Callable[[ProgressEvent], None] = lambda event: None,
        cachedScan: VolumeSnapshot | None = None,
    ) -> JobSteps[ResponseT]:
        """Sends `request` and waits for its response. Closing the generator kills the worker.

        Args:
            request: The request.
            onProgress: Receives each progress event.
            cachedScan: The request's CT, which the worker has cached once the request succeeds.

        Returns:
            The deserialized response.

        Raises:
            KidneyTumorSegError: The worker reported an error or exited.
        """
        with self.createRequestDirectory() as directory:
            fields = yield from runInThread(
                lambda: serialize_message(request, directory), waitOnCancel=True
            )
            text = json.dumps({"name": type(request).__name__, "fields": fields})
            (directory / REQUEST_FILE_NAME).write_text(text, encoding="utf-8")
            jsonValue = yield from self._waitForResponse(directory, onProgress)
            self.cachedScanKey = cachedScan.cacheKey if cachedScan else self.cachedScanKey
            deserializeResponse = partial(
                deserialize_message, request.get_response_type(), jsonValue
            )
            return (yield from runInThread(deserializeResponse, waitOnCancel=True))

    def _waitForResponse(
        self, directory: Path, onProgress: Callable[[ProgressEvent], None]
    ) -> JobSteps[object]:
        messageQueue = self._messageQueues[directory.name] = []
        response = None
        try:
            # If the worker has exited, the loop below raises a clearer error.
            with suppress(OSError):
                self.process.writeLine(directory.name)
            while response is None:
                yield POLL_INTERVAL_MS
                wasAlive = self.isAlive
                self._dispatchMessages()
                while messageQueue and "progress" in messageQueue[0]:
                    onProgress(from_json_value(ProgressEvent, messageQueue.pop(0)["progress"]))
                response = messageQueue[0] if messageQueue else None
                if response is None and not wasAlive:
                    raise KidneyTumorSegError(self._formatCrashMessage())
        finally:
            del self._messageQueues[directory.name]
            if response is None:
                self.stop()
        if "error" in response:
            errorResponse = from_json_value(ErrorResponse, response["error"])
            if errorResponse.stack_trace:
                logging.error("KidneyTumorSeg's worker failed at:\n%s", errorResponse.stack_trace)
            raise KidneyTumorSegError(errorResponse.message)
        return response["result"]

    def stop(self) -> None:
        self.process.kill()
        self._temporaryDirectory.cleanup()

    def _dispatchMessages(self) -> None:
        if self.directory.exists():
            for line in self.process.readNewLines():
                # A sitecustomize hook may print before the worker redirects stdout.
                if line.startswith('{"id"'):
                    message = json.loads(line)
                    self._messageQueues.get(message["id"], []).append(message)

    def _formatCrashMessage(self) -> str:
        text = _(
            "The worker stopped unexpectedly (exit code {code}), perhaps for lack of memory."
            " Your segmentations are unchanged. Try again."
        ).format(code=self.process.exitCode)
        return (
            f"{text} {self.process.readLastErrorLine() if self.directory.exists() else ''}".strip()
        )
