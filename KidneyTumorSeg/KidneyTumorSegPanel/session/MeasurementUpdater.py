"""Remeasures a segmentation node after each edit, with debouncing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import qt
import slicer
import vtk

from KidneyTumorSegLib.utils.errors import InputError

from ..jobs.Job import Job, JobSteps
from ..NodeTypes import SegmentationNode
from ..scene.CaseAttributes import readNodeCase
from ..scene.MeasuredCases import MeasuredCase, getDependencyKey, getInvalidatingEvents, measureNode
from ..scene.NodeRecords import RECORD_ATTRIBUTE
from ..scene.SegmentNames import renumberTumorSegments
from ..scene.Snapshots import SegmentationSnapshot, takeSegmentationSnapshot
from ..scene.TrimmedVoxels import fillTrimmedVoxels
from ..scene.UndoRedo import synchronizeHistory

DEBOUNCE_MS = 120


class MeasurementUpdater:
    """Observes one segmentation node, and keeps its measurements up to date.

    Attributes:
        measuredCase: The latest result. While `isStale`, it describes an earlier state.
        error: The exception of the latest measurement, if that failed.
        revision: Incremented by every edit, change of user inputs and change of node.
    """

    def __init__(self, onChange: Callable[[], None]) -> None:
        self.node: SegmentationNode | None = None
        self.measuredCase: MeasuredCase | None = None
        self.error: Exception | None = None
        self.isStale = False
        self.revision = 0
        self._onChange = onChange
        self._recordJson: str | None = None
        self._dependencyKey: object = None
        self._job: Job[MeasuredCase] | None = None
        self._previousSnapshot: SegmentationSnapshot | None = None
        # Undo and Redo do not set these: modifying the segments then would discard the redo states.
        self._hasNewVoxelEdit = self._shouldRenumber = False
        self._observations = slicer.util.VTKObservationMixin()
        self._debounceTimer = qt.QTimer()
        self._debounceTimer.setSingleShot(True)
        self._debounceTimer.connect("timeout()", self._startMeasurement)

    def setNode(self, node: SegmentationNode | None) -> None:
        """Discard the current measurements, and start observing and measuring `node`."""
        self._cancelJob()
        self._debounceTimer.stop()
        self.revision += 1
        self.node, self.measuredCase, self.error, self.isStale = node, None, None, node is not None
        self._previousSnapshot, self._hasNewVoxelEdit, self._shouldRenumber = None, False, False
        self._resetObservers()
        if node:
            self._debounceTimer.start(0)
        self._onChange()

    @contextmanager
    def suspendObservers(self) -> Iterator[None]:
        """Ignore node events during an operation that changes no segment, such as saving."""
        self._observations.removeObservers()
        try:
            yield
        finally:
            self._resetObservers()

    def _onNodeModified(self, caller: object, event: str) -> None:
        # Irrelevant changes, such as a new file name, are ignored: redrawing the overlays would
        # mark a scene that was just saved as modified.
        previousKey = self._dependencyKey
        self._dependencyKey = self.node and getDependencyKey(self.node)
        if previousKey != self._dependencyKey:
            self._markMeasurementsStale(caller, event)

    def _onSegmentModified(self, caller: object, event: str) -> None:
        # Saving renumbers the label values. A real edit during saving also sends other events.
        if not _isSaveDialogOpen():
            self._markMeasurementsStale(caller, event)

    def _onVoxelsEdited(self, caller: object, event: str) -> None:
        self._hasNewVoxelEdit = True
        self._markMeasurementsStale(caller, event)

    def _markMeasurementsStale(self, caller: object, event: str) -> None:
        self.revision += 1
        if self._applyRecordChange():
            return self._onChange()
        self._cancelJob()
        self._debounceTimer.start(DEBOUNCE_MS)
        if not self.isStale:
            self.isStale = True
            self._onChange()

    def _applyRecordChange(self) -> bool:
        """Apply a changed record, such as a new margin, without remeasuring; True if it changed."""
        if self.node is None or self.measuredCase is None or self.isStale:
            return False
        previousJson, self._recordJson = self._recordJson, self.node.GetAttribute(RECORD_ATTRIBUTE)
        with suppress(InputError):
            if previousJson != self._recordJson:
                self.measuredCase = self.measuredCase.withStoredCase(readNodeCase(self.node))
                return True
        return False

    def _resetObservers(self) -> None:
        self._observations.removeObservers()
        if self.node is None:
            return
        self._recordJson = self.node.GetAttribute(RECORD_ATTRIBUTE)
        self._dependencyKey = getDependencyKey(self.node)
        handlers = {
            vtk.vtkCommand.ModifiedEvent: self._onNodeModified,
            slicer.vtkSegmentation.SegmentModified: self._onSegmentModified,
            slicer.vtkSegmentation.SourceRepresentationModified: self._onVoxelsEdited,
        }
        for node, event in getInvalidatingEvents(self.node):
            self._observations.addObserver(
                node, event, handlers.get(event, self._markMeasurementsStale)
            )

    def _startMeasurement(self) -> None:
        self._resetObservers()
        if node := self.node:
            self._job = job = Job(lambda report: self._measureNode(node), [node])
            job.onDone.append(partial(self._onJobDone, job))

    def _measureNode(self, node: SegmentationNode) -> JobSteps[MeasuredCase]:
        """Complete the latest edit, from the event loop, and measure the result."""
        isNewEdit, self._hasNewVoxelEdit = self._hasNewVoxelEdit, False
        with self.suspendObservers():
            isRestored = synchronizeHistory(node) is not None
            previous, snapshot = self._previousSnapshot, takeSegmentationSnapshot(node)
            self._shouldRenumber = (isNewEdit or self._shouldRenumber) and not isRestored
            if isNewEdit and previous and fillTrimmedVoxels(node, previous, snapshot):
                snapshot = takeSegmentationSnapshot(node)
        self._previousSnapshot = snapshot
        return (yield from measureNode(node, snapshot=snapshot))

    def _cancelJob(self) -> None:
        job, self._job = self._job, None
        if job:
            job.cancel()

    def _onJobDone(self, job: Job[MeasuredCase]) -> None:
        if job is self._job:
            self.measuredCase, self.error = job.result, job.error
            self.isStale, self._job = False, None
            if self._shouldRenumber and self.node and job.result:
                self._shouldRenumber = False
                renumberTumorSegments(self.node, job.result)
            self._onChange()


def _isSaveDialogOpen() -> bool:
    windows = qt.QApplication.topLevelWidgets() if qt.QApplication.activeModalWidget() else ()
    return any(
        window.objectName == "qSlicerSaveDataDialog" and window.visible for window in windows
    )
