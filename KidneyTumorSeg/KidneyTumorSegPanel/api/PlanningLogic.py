"""Logic methods for surgical planning."""

from collections.abc import Sequence
from dataclasses import replace

import slicer

from KidneyTumorSegLib.case.case import Case
from KidneyTumorSegLib.case.user_inputs import UserInputs
from KidneyTumorSegLib.measurement.records import Measurements, Point
from KidneyTumorSegLib.measurement.resection_records import (
    CuttingPlane,
    ResectionComparison,
    ResectionTechnique,
)
from KidneyTumorSegLib.measurement.study_records import ClampMeasurements
from KidneyTumorSegLib.planning.margin import DEFAULT_MARGIN_MM, validate_margin

from ..jobs.Job import Job
from ..NodeTypes import SegmentationNode, VolumeNode
from ..scene.CaseAttributes import readNodeCase, updateUserInputs
from ..tasks import SegmentationTasks
from ..tasks.PlanningTasks import PlanningState, computePlanning
from ..views.PlanOverlays import getConsolePlanOverlays
from .BaseLogic import BaseLogic, measureAndWait, validateNodes


class PlanningLogic(BaseLogic):
    """Resection margin, nephrometry scores, clamping and eGFR."""

    @property
    def marginMm(self) -> float:
        """The selected segmentation's margin. Assigning sets it for all, and for new ones."""
        return self.getMargin(self.getParameterNode().GetNodeReference("segmentation"))

    @marginMm.setter
    def marginMm(self, mm: float) -> None:
        validate_margin(mm)
        for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
            if readNodeCase(node).record.user_inputs.margin_mm is not None:
                self.setMargin(node, mm)
        self.getParameterNode().SetParameter("marginMm", str(float(mm)))

    def getMargin(self, segmentationNode: SegmentationNode | None) -> float:
        """Return the segmentation's margin in millimeters, else the scene's, else the default."""
        if segmentationNode:
            nodeMarginMm = readNodeCase(segmentationNode).record.user_inputs.margin_mm
            if nodeMarginMm is not None:
                return nodeMarginMm
        sceneMarginMm = self._getSceneMarginMm()
        return DEFAULT_MARGIN_MM if sceneMarginMm is None else sceneMarginMm

    def setMargin(self, segmentationNode: SegmentationNode, mm: float) -> None:
        """Set the resection margin of one segmentation, in millimeters."""
        validateNodes(segmentationNode)
        updateUserInputs(segmentationNode, UserInputs(), UserInputs(margin_mm=float(mm)))

    def plan(
        self, segmentationNode: SegmentationNode, volumeNode: VolumeNode | None = None
    ) -> Measurements:
        """Compute the surgical planning measurements. This requires the worker.

        Args:
            segmentationNode: The segmentation.
            volumeNode: The CT, if the segmentation has no reference volume.

        Returns:
            The result of `measure`, with nephrometry scores, margin, distances and eGFR.
        """
        return self.startPlan(segmentationNode, volumeNode).wait().measurements

    def startPlan(
        self, segmentationNode: SegmentationNode, volumeNode: VolumeNode | None = None
    ) -> Job[PlanningState]:
        """Start `plan` as a job."""
        validateNodes(segmentationNode, volumeNode)
        arguments = (segmentationNode, volumeNode, self.getMargin(segmentationNode))
        return self.runner.startJob(
            lambda onProgress, worker: computePlanning(worker, *arguments), [segmentationNode]
        )

    def showPlan(
        self, segmentationNode: SegmentationNode, margin: bool = True, landmarks: bool = True
    ) -> None:
        """Display planning overlays until the segmentation is next edited.

        Args:
            segmentationNode: The segmentation.
            margin: Display the resection volume.
            landmarks: Display the renal sinus and the polar lines.
        """
        job, overlays = self.startPlan(segmentationNode), getConsolePlanOverlays()
        overlays.observeNode(segmentationNode)
        planning = job.wait()
        if overlays.node is segmentationNode:
            overlays.drawPlanning(planning, margin, landmarks)

    def overrule(
        self, segmentationNode: SegmentationNode, tumorNumber: int, **values: int | str | None
    ) -> None:
        """Override nephrometry components, as in `overrule(node, 1, N=3)`.

        Args:
            segmentationNode: The segmentation.
            tumorNumber: The 1-based tumor number.
            **values: The new value by component name. None removes an override.
        """
        validateNodes(segmentationNode)
        case = measureAndWait(segmentationNode).case
        updateUserInputs(
            segmentationNode,
            case.user_inputs,
            case.entering(overrules={tumorNumber: values}).user_inputs,
        )

    def clamp(
        self, segmentationNode: SegmentationNode, pointsRasMm: Sequence[Sequence[float]]
    ) -> ClampMeasurements | None:
        """Replace the arterial clamps, and estimate the resulting ischemic territory.

        Args:
            segmentationNode: The segmentation.
            pointsRasMm: Points on the arteries, in world coordinates. An empty list removes the
                clamps.

        Returns:
            The clamp measurements, or None without clamps.
        """
        validateNodes(segmentationNode)
        measuredCase = measureAndWait(segmentationNode)
        SegmentationTasks.storeClamps(segmentationNode, measuredCase.case, pointsRasMm)
        return measuredCase.withStoredCase(
            readNodeCase(segmentationNode)
        ).case.study_measurements.clamp

    def proposeClamps(
        self, segmentationNode: SegmentationNode, tumorNumber: int = 1
    ) -> tuple[Point, ...]:
        """Return the cheapest points for `clamp` that make a tumor's resection ischemic."""
        return self._measureWithMargin(segmentationNode).propose_clamps(tumorNumber)

    def setResection(
        self,
        segmentationNode: SegmentationNode,
        technique: ResectionTechnique | None,
        planes: Sequence[CuttingPlane] | None = None,
        tumorNumber: int = 1,
    ) -> ResectionComparison:
        """Store the resection plan of one tumor.

        Args:
            segmentationNode: The segmentation.
            technique: "enucleation", "margin" or "plane". None removes the plan.
            planes: One plane for a polar resection, or two for a wedge. None keeps the stored
                planes, or proposes some. An empty sequence proposes a single plane.
            tumorNumber: The 1-based tumor number.

        Returns:
            The outcome of each technique, and of radical nephrectomy.
        """
        case = self._measureWithMargin(segmentationNode)
        planned = case.with_resection_plan(tumorNumber, technique, planes)
        comparison = planned.compare_resections(tumorNumber)
        updateUserInputs(segmentationNode, case.user_inputs, planned.user_inputs)
        return comparison

    def setEgfr(self, segmentationNode: SegmentationNode, egfr: float | str | None) -> None:
        """Set the preoperative eGFR in mL/min/1.73 m2, such as 72 or ">=90"; None removes it."""
        validateNodes(segmentationNode)
        userInputs = readNodeCase(segmentationNode).record.user_inputs
        updateUserInputs(segmentationNode, userInputs, userInputs.with_egfr(egfr))

    def setNotes(self, segmentationNode: SegmentationNode, text: str) -> None:
        """Set the surgeon's notes for the report. An empty text removes them."""
        validateNodes(segmentationNode)
        userInputs = readNodeCase(segmentationNode).record.user_inputs
        notes = text.strip() or None
        updateUserInputs(segmentationNode, userInputs, replace(userInputs, notes=notes))

    def _measureWithMargin(self, segmentationNode: SegmentationNode) -> Case:
        validateNodes(segmentationNode)
        case = measureAndWait(segmentationNode).case
        return case.entering(margin_mm=self.getMargin(segmentationNode))
