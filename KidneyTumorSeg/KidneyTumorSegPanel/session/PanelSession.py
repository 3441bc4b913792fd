"""The open case and the state that the panel's pages share. Pages communicate only through it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import cast

import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.case.case import Case
from KidneyTumorSegLib.image.volume import Volume
from KidneyTumorSegLib.measurement.records import Kidney, Measurements, Point, QualityWarning, Tumor
from KidneyTumorSegLib.networks.device import DeviceChoice
from KidneyTumorSegLib.utils.errors import KidneyTumorSegError

from ..jobs.Job import Job, JobCanceledError
from ..Logic import KidneyTumorSegLogic
from ..NodeTypes import SegmentationNode, VolumeNode
from ..scene.CaseAttributes import updateUserInputs
from ..scene.MeasuredCases import MeasuredCase
from ..scene.Snapshots import getReferenceVolume
from ..views import ViewControl
from .FindingSelection import Finding, FindingSelection, listFindings
from .MeasurementUpdater import MeasurementUpdater
from .Parameters import MODEL_FROM_DIRECTORY, PanelParameters, PlanTab, WorkflowStep
from .PlanningUpdater import PlanningUpdater

PLANNING_STEPS = (WorkflowStep.PLAN, WorkflowStep.SHARE)


class CallbackList(list[Callable[[], None]]):
    """A minimal signal: calling the list calls each callback in order."""

    def __call__(self) -> None:
        for callback in self:
            callback()


@dataclass(frozen=True)
class TumorPair:
    """One tumor in the baseline and the follow-up scan, for side-by-side display."""

    nodes: tuple[SegmentationNode, ...]
    pointsRasMm: tuple[Point, ...]
    sizeMm: float


class PanelSession:
    """The panel's model. The selected segmentation belongs to the selected CT, if it has a CT.

    `changed` and `nodesSelected` may be emitted from a VTK observer, so their callbacks must not
    add nodes to the scene.

    Attributes:
        displayedPhase: The contrast phase in the slice views, or None for the segmented one.
        displayedTerritory: Name of the perfusion territory that is displayed.
        isInLinkedModule: Whether the panel has opened another module, such as Segment Editor.
        focusRequested: Signal that asks the views to center on the selection.
        placementStarted: Signal that cancels any point placement in progress.
    """

    def __init__(self) -> None:
        self.logic = KidneyTumorSegLogic()
        self.parameters = PanelParameters(self.logic)
        self.isEntered = self.isInLinkedModule = False
        self.message, self.isError = "", False
        self.selectedNodes: tuple[VolumeNode | None, SegmentationNode | None] = (None, None)
        self.selection = FindingSelection()
        self.displayedPhase: str | None = None
        self.displayedTerritory: str | None = None
        self.tumorPair: TumorPair | None = None
        self.planTab = PlanTab.RENAL
        self.changed = CallbackList([self._updateDerivedState])
        self.nodesSelected, self.focusRequested = CallbackList(), CallbackList()
        self.placementStarted = CallbackList()
        self.measurementUpdater = MeasurementUpdater(self._onMeasurementsChanged)
        self.planningUpdater = PlanningUpdater(self.logic.runner, self.changed)
        self._pendingResult: SegmentationNode | None = None
        self._shouldSelectFirstFinding = False
        self.logic.runner.onChange.append(self.changed)

    @property
    def node(self) -> SegmentationNode | None:
        """The selected segmentation node."""
        return self.measurementUpdater.node

    @property
    def measuredCase(self) -> MeasuredCase | None:
        """The measured case of the selected segmentation, or None while it is stale."""
        return None if self.measurementUpdater.isStale else self.measurementUpdater.measuredCase

    @property
    def measurements(self) -> Measurements:
        """All measurements of the current segmentation that have been computed so far."""
        planning = self.planningUpdater.planning
        return planning.measurements if planning else Measurements()

    @property
    def warnings(self) -> tuple[QualityWarning, ...]:
        """Warnings about the segmentation and the scans, excluding planning warnings."""
        planning = self.planningUpdater.planning
        if planning is None:
            return ()
        sources = (planning.measuredCase.measurements, planning.multiphaseMeasurements)
        warnings = (warning for source in sources if source for warning in source.warnings)
        return tuple(dict.fromkeys(warnings))

    @property
    def selectedFinding(self) -> Finding | None:
        if self.measuredCase is None or self.selection.rowIndex is None:
            return None
        return listFindings(self.measurements)[self.selection.rowIndex]

    @property
    def tumorNumber(self) -> int:
        """The 1-based number of the active tumor."""
        latest = self.measurementUpdater.measuredCase
        return self.selection.getActiveTumorNumber(latest.case) if latest else 1

    @property
    def tumor(self) -> Tumor | None:
        """The active tumor, to which the headline, the plan and the report refer."""
        tumors = self.measurements.tumors
        return tumors[self.tumorNumber - 1] if tumors else None

    @property
    def focusedFinding(self) -> Finding | None:
        """The subject of the slice views: the selected finding in Check, else the active tumor."""
        return (self.selectedFinding if self.step is WorkflowStep.CHECK else None) or self.tumor

    @property
    def marginMm(self) -> float:
        """The resection margin of the selected segmentation, or else the scene's default."""
        latest = self.measurementUpdater.measuredCase
        marginMm = latest.case.user_inputs.margin_mm if latest else None
        return self.logic.getMargin(None) if marginMm is None else marginMm

    @property
    def isIdle(self) -> bool:
        return not self.logic.runner.isBusy

    @property
    def step(self) -> WorkflowStep:
        return WorkflowStep(self.parameters.step)

    def getRegisteredPhase(self, phase: str) -> Volume | None:
        """Return that contrast phase registered to the focused kidney, or None if unavailable."""
        finding, measuredCase = self.focusedFinding, self.measuredCase
        if measuredCase is None or not measuredCase.case.instances.kidneys:
            return None
        if finding is None or isinstance(finding, Kidney):
            index = self.measurements.kidneys.index(finding) if finding else 0
            centerMm = measuredCase.case.instances.kidneys[index].components[0].region.center_mm
            return measuredCase.getRegisteredPhase(phase, tuple(centerMm.tolist()))
        return measuredCase.getRegisteredPhase(phase, finding.point_ras_mm)

    def setStep(self, step: int) -> None:
        """Switch to a `WorkflowStep`. Its hint replaces the message, unless that is an error."""
        if step != self.step:
            self.message = self.message if self.isError else ""
            self.tumorPair, self.parameters.step = None, int(step)
            self.focusRequested()

    def updatePlan(self, change: Callable[[Case], Case]) -> None:
        """Store the user inputs of `change(case)`, and show any error in the message box."""
        if self.node and (measuredCase := self.measuredCase):
            with self.reportErrors():
                case = measuredCase.case
                updateUserInputs(self.node, case.user_inputs, change(case).user_inputs)

    def openLinkedModule(self, moduleName: str) -> None:
        """Open another Slicer module, and show the button that returns to the panel."""
        self.isInLinkedModule = True
        slicer.util.selectModule(moduleName)

    def enter(self) -> None:
        """Show any result that arrived while another module was open, and preload the model."""
        self.isEntered, self.isInLinkedModule = True, False
        pendingResult, self._pendingResult = self._pendingResult, None
        if pendingResult and slicer.mrmlScene.IsNodePresent(pendingResult):
            self.showResult(pendingResult)
        self.preloadModel()

    def exit(self) -> None:
        """Restore the views to the segmented CT when the user switches to another module."""
        if self.tumorPair:
            self.showTumorPair(None)
        self.isEntered, self.displayedPhase = False, None
        self.changed()

    def close(self) -> None:
        """Remove all observers, and stop the worker."""
        self.exit()
        self.observeSegmentation(None)
        self.logic.runner.onChange.remove(self.changed)
        self.logic.runner.stop()

    def selectNodes(self, ct: VolumeNode | None, segmentation: SegmentationNode | None) -> None:
        """Set the CT and the segmentation that all pages work on."""
        self.selectedNodes = (ct, segmentation)
        self.observeSegmentation(segmentation)
        self.parameters.ct, self.parameters.segmentation = self.selectedNodes
        self.nodesSelected()
        self.changed()

    def observeSegmentation(self, node: SegmentationNode | None) -> None:
        """Start measuring `node`, and reset the state that belonged to the previous one."""
        if node is not self.node:
            self.selection, self._shouldSelectFirstFinding = FindingSelection(), False
            self.displayedPhase = self.tumorPair = self.displayedTerritory = None
            self.measurementUpdater.setNode(node)

    def showSelectedNodes(self) -> None:
        """Display the selected CT and segmentation, if the panel is open."""
        if self.isEntered:
            ViewControl.showSegmentationOnly(self.node, self.parameters.ct)
            self.focusRequested()
            self.preloadModel()

    def showResult(self, node: SegmentationNode) -> None:
        """Select and display a new segmentation, and select its first finding."""
        if self.isEntered or not self.node:
            ViewControl.showResult(node)
            self.selectNodes(getReferenceVolume(node), node)
            if self.step in (WorkflowStep.STUDY, WorkflowStep.MORE):
                self.setStep(WorkflowStep.CHECK)
            self._shouldSelectFirstFinding = True
            self._onMeasurementsChanged()
        else:
            # The user may be painting another segmentation, so the views must not change.
            node.GetDisplayNode().SetVisibility(False)
            self._pendingResult = node
            slicer.util.showStatusMessage(_("KidneyTumorSeg has finished."))

    def selectFinding(self, rowIndex: int) -> None:
        """Select a row of the findings table, and center the views on it."""
        if self.measuredCase:
            self.selection.selectRow(self.measurements, rowIndex)
            self.parameters.tumorNumber = self.tumorNumber
            self.changed()
            self.focusRequested()

    def showTumorPair(self, tumorPair: TumorPair | None) -> None:
        """Start the side-by-side display of a tumor in two scans, or end it with None."""
        self.tumorPair, self.displayedPhase = tumorPair, None
        self.changed()
        self.focusRequested()

    def togglePhase(self, phase: str) -> None:
        """Display that contrast phase or, if it is already displayed, the segmented phase."""
        shouldDisplay = phase != self.displayedPhase and self.getRegisteredPhase(phase)
        self.displayedPhase = phase if shouldDisplay else None
        self.changed()

    def preloadModel(self) -> None:
        """Load the selected model in the worker, and retry any planning job that failed."""
        # An unset model directory is reported only when Segment is pressed.
        with suppress(KidneyTumorSegError):
            if self.isEntered:
                self.logic.preloadModel()
        self.planningUpdater.errors.clear()
        self.changed()

    def runJob[T](self, startJob: Callable[[], Job[T]], onSuccess: Callable[[T], None]) -> None:
        """Start a job, and show its error and notices in the panel's message box.

        Args:
            startJob: Creates the job.
            onSuccess: Receives the job's result.
        """

        def onDone(job: Job[T]) -> None:
            if job.error:
                self.showError(job.error)
            else:
                onSuccess(job.wait())
            if notices := self.logic.notices:
                self.showMessage("\n".join(filter(None, [self.message, *notices])), bool(job.error))
                notices.clear()
            self.preloadModel()

        with self.reportErrors():
            job = startJob()
            job.onDone.append(partial(onDone, job))

    @contextmanager
    def reportErrors(self) -> Iterator[None]:
        """Show errors in the panel. Slicer's error dialog would log them, with any patient name."""
        self.showMessage("")
        try:
            yield
        except (KidneyTumorSegError, OSError) as error:
            self.showError(error)

    def showError(self, error: BaseException) -> None:
        """Show an exception in the message box. A cancellation is not styled as an error."""
        self.showMessage(str(error) or repr(error), not isinstance(error, JobCanceledError))

    def showMessage(self, text: str, isError: bool = False) -> None:
        """Set the text of the message box. An empty text restores the step's hint."""
        if (text, isError) != (self.message, self.isError):
            self.message, self.isError = text, isError
            self.changed()

    def _onMeasurementsChanged(self) -> None:
        if measuredCase := self.measuredCase:
            self.planningUpdater.setMeasuredCase(measuredCase)
            self.selection.restoreSelection(measuredCase.case, self.measurements)
            self.parameters.tumorNumber = self.tumorNumber
        self.changed()
        if measuredCase and self._shouldSelectFirstFinding:
            self._shouldSelectFirstFinding = False
            if listFindings(measuredCase.measurements):
                self.selectFinding(0)

    def _updateDerivedState(self) -> None:
        """Copy the model settings to the logic, and start any missing planning jobs."""
        model, modelDirectory = self.parameters.model, self.parameters.modelDirectory
        self.logic.model = modelDirectory if model == MODEL_FROM_DIRECTORY else model
        self.logic.device = cast(DeviceChoice, self.parameters.device)
        self.planningUpdater.setMeasuredCase(self.measuredCase)
        # The multiphase measurements, which arrive later, add a row for each suspicious cyst.
        if self.measuredCase and len(listFindings(self.measurements)) != self.selection.rowCount:
            self.selection.restoreSelection(self.measuredCase.case, self.measurements)
        # No planning jobs run while another module is open, so that painting stays responsive.
        if self.node and self.isEntered:
            fullPlan = self.step in PLANNING_STEPS
            self.planningUpdater.startMissingJobs(
                self.node, self.marginMm, fullPlan, self.tumorNumber, self.parameters.showsContext
            )
