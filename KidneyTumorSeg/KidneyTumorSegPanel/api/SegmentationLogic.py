"""Logic methods that create, measure and correct a segmentation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from slicer.i18n import tr as _

from KidneyTumorSegLib.case.entered_side import create_entered_side
from KidneyTumorSegLib.contrast.phases import PHASE_NAMES, PhaseName
from KidneyTumorSegLib.io.segments import LABELS_BY_NAME
from KidneyTumorSegLib.measurement.records import Measurements, PossibleLesion, Side, Tumor
from KidneyTumorSegLib.utils.callbacks import ProgressCallback
from KidneyTumorSegLib.utils.errors import InputError

from ..jobs.Job import Job
from ..NodeTypes import SegmentationNode, VolumeNode
from ..scene import UndoRedo
from ..scene.CaseAttributes import readNodeCase, updateUserInputs
from ..scene.DicomStudies import getOtherStudyVolumes
from ..scene.VolumeNodes import validateVolumeNode
from ..tasks import CorrectionTasks, SegmentationTasks, VesselTasks
from .BaseLogic import BaseLogic, measureAndWait, validateNodes, waitForJob


class SegmentationLogic(BaseLogic):
    """Automatic segmentation, measurement and corrections."""

    def segment(
        self,
        volumeNode: VolumeNode,
        progress: ProgressCallback | None = None,
        phases: Sequence[VolumeNode] | None = None,
        bestPhase: bool = False,
    ) -> SegmentationNode:
        """Segment the kidneys, tumors, cysts, vessels and collecting system of a CT.

        Args:
            volumeNode: The CT.
            progress: Receives the stage and the completed fraction. The default uses the status
                bar.
            phases: The other contrast phases. By default, the loaded volumes of the same DICOM
                study.
            bestPhase: Allow segmenting one of `phases` if it is more suitable.

        Returns:
            A new segmentation node.
        """
        return waitForJob(self.startSegment(volumeNode, phases, bestPhase), progress)

    def startSegment(
        self,
        volumeNode: VolumeNode,
        phases: Sequence[VolumeNode] | None = None,
        bestPhase: bool = False,
        onNodeAdded: Callable[[SegmentationNode], None] = lambda node: None,
    ) -> Job[SegmentationNode]:
        """Start `segment` as a job. `onNodeAdded` receives the node before it has the vessels."""
        ct = validateVolumeNode(volumeNode)
        phaseVolumes = (
            getOtherStudyVolumes(ct) if phases is None else map(validateVolumeNode, phases)
        )
        volumes = [ct, *(volume for volume in phaseVolumes if volume is not ct)]
        steps = partial(
            SegmentationTasks.segmentStudy,
            volumes=volumes,
            bestPhase=bestPhase,
            modelChoice=self._getModelChoice(),
            onNodeAdded=onNodeAdded,
        )
        job = self.runner.startJob(steps, volumes, self._getModelChoice())
        job.onDone.append(partial(self._updateDeviceStatus, job))
        return job

    def segmentVessels(
        self,
        segmentationNode: SegmentationNode,
        phases: Mapping[VolumeNode, PhaseName | None] | None = None,
    ) -> None:
        """Analyze the contrast phases and segment the vessels again. Edited vessels are kept.

        Args:
            segmentationNode: Any segmentation that has its CT.
            phases: The contrast phase of the CT or of other series that it was segmented with, in
                place of their classification. None for a volume restores its classification.
        """
        waitForJob(self.startSegmentVessels(segmentationNode, phases), None)

    def startSegmentVessels(
        self,
        segmentationNode: SegmentationNode,
        phases: Mapping[VolumeNode, PhaseName | None] | None = None,
    ) -> Job[None]:
        """Start `segmentVessels` as a job."""
        validateNodes(segmentationNode)
        for volume, phase in (phases or {}).items():
            validateVolumeNode(volume)
            if phase not in (*PHASE_NAMES, None):
                raise InputError(phase, _("phase must be one of {names}").format(names=PHASE_NAMES))
        choice = self._getModelChoice()
        steps = partial(
            VesselTasks.segmentVessels,
            node=segmentationNode,
            modelChoice=choice,
            phasesByVolume=phases or {},
        )
        return self.runner.startJob(steps, [segmentationNode], choice)

    def measure(
        self, segmentationNode: SegmentationNode, volumeNode: VolumeNode | None = None
    ) -> Measurements:
        """Measure the current state of any segmentation, without the worker.

        Args:
            segmentationNode: The segmentation.
            volumeNode: The CT, if the segmentation has no reference volume. It provides
                attenuation, and the laterality of a solitary kidney.

        Returns:
            Laterality, sizes, possible lesions and warnings.
        """
        validateNodes(segmentationNode, volumeNode)
        return measureAndWait(segmentationNode, volumeNode).measurements

    def addTumor(
        self,
        segmentationNode: SegmentationNode,
        pointRasMm: Sequence[float],
        volumeNode: VolumeNode | None = None,
    ) -> bool:
        """Apply a positive click: segment the tumor, or the missed part of one, at a point.

        Args:
            segmentationNode: The segmentation.
            pointRasMm: A point in world coordinates.
            volumeNode: The CT, if the segmentation has no reference volume.

        Returns:
            Whether any voxel changed.
        """
        return self.startAddTumor(segmentationNode, pointRasMm, volumeNode).wait()

    def startAddTumor(
        self,
        segmentationNode: SegmentationNode,
        pointRasMm: Sequence[float],
        volumeNode: VolumeNode | None = None,
    ) -> Job[bool]:
        """Start `addTumor` as a job."""
        return self._startClick(segmentationNode, pointRasMm, volumeNode, isPositive=True)

    def removeTumor(
        self,
        segmentationNode: SegmentationNode,
        pointRasMm: Sequence[float],
        volumeNode: VolumeNode | None = None,
    ) -> bool:
        """Apply a negative click: remove the false tumor, or the false part of one, at a point.

        A possible lesion at the point is dismissed. The arguments are those of `addTumor`.

        Returns:
            Whether any voxel changed.
        """
        return self.startRemoveTumor(segmentationNode, pointRasMm, volumeNode).wait()

    def startRemoveTumor(
        self,
        segmentationNode: SegmentationNode,
        pointRasMm: Sequence[float],
        volumeNode: VolumeNode | None = None,
    ) -> Job[bool]:
        """Start `removeTumor` as a job."""
        return self._startClick(segmentationNode, pointRasMm, volumeNode, isPositive=False)

    def mark(
        self, segmentationNode: SegmentationNode, pointRasMm: Sequence[float], kind: str
    ) -> None:
        """Relabel the whole tumor or cyst at a point.

        Args:
            segmentationNode: The segmentation.
            pointRasMm: A point in world coordinates.
            kind: The new label: "tumor", "cyst" or "kidney".
        """
        validateNodes(segmentationNode)
        if kind not in LABELS_BY_NAME:
            raise InputError(kind, _('kind must be "tumor", "cyst" or "kidney"'))
        CorrectionTasks.relabelLesion(segmentationNode, pointRasMm, LABELS_BY_NAME[kind])

    def erase(self, segmentationNode: SegmentationNode, pointRasMm: Sequence[float]) -> None:
        """Remove the tumor, cyst or stray mark at a world point. Inside a kidney, it is kidney."""
        validateNodes(segmentationNode)
        CorrectionTasks.eraseRegion(segmentationNode, pointRasMm)

    def dismiss(self, segmentationNode: SegmentationNode, finding: PossibleLesion) -> None:
        """Remove a possible lesion from the findings. For a tumor, see `markReviewed`, `erase`."""
        if not isinstance(finding, PossibleLesion):
            cause = _("not a possible lesion; for a tumor, call erase() or markReviewed()")
            raise InputError("finding", cause)
        _storeDecision(segmentationNode, finding)

    def markReviewed(self, segmentationNode: SegmentationNode, tumor: Tumor) -> None:
        """Clear the review flag of a tumor, which stays a tumor."""
        if not isinstance(tumor, Tumor):
            raise InputError("tumor", _("not a tumor; for a possible lesion, call dismiss()"))
        _storeDecision(segmentationNode, tumor)

    def setSide(
        self, segmentationNode: SegmentationNode, side: Side | None, kidneyIndex: int = 0
    ) -> None:
        """Enter the side of a kidney. It applies only while laterality is not assessable.

        Args:
            segmentationNode: The segmentation.
            side: "left", "right", or None to remove the entry.
            kidneyIndex: The index of the kidney in the measurements.
        """
        validateNodes(segmentationNode)
        case = measureAndWait(segmentationNode).case
        entry = None if side is None else create_entered_side(case.instances, kidneyIndex, side)
        updateUserInputs(
            segmentationNode, case.user_inputs, replace(case.user_inputs, entered_side=entry)
        )

    def undo(self, segmentationNode: SegmentationNode) -> str | None:
        """Revert the latest edit of the segments or of the plan, wherever it was made.

        Returns:
            A description of the edit, or None if there is nothing to undo.
        """
        validateNodes(segmentationNode)
        return UndoRedo.undoEdit(segmentationNode)

    def redo(self, segmentationNode: SegmentationNode) -> str | None:
        """Repeat the latest undone edit, and return its description, or None if there is none."""
        validateNodes(segmentationNode)
        return UndoRedo.redoEdit(segmentationNode)

    def _startClick(
        self,
        node: SegmentationNode,
        pointRasMm: Sequence[float],
        volumeNode: VolumeNode | None,
        isPositive: bool,
    ) -> Job[bool]:
        validateNodes(node, volumeNode)
        choice, onDevice = self._getModelChoice(), self.runner.setDeviceStatus
        arguments = (node, volumeNode, pointRasMm, isPositive, choice, onDevice)
        return self.runner.startJob(
            lambda onProgress, worker: CorrectionTasks.applyClick(onProgress, worker, *arguments),
            [node],
            choice,
        )

    def _updateDeviceStatus(self, job: Job[SegmentationNode]) -> None:
        if job.result:
            self.runner.setDeviceStatus(readNodeCase(job.result).record.provenance.device or "")


def _storeDecision(node: SegmentationNode, finding: PossibleLesion | Tumor) -> None:
    validateNodes(node)
    userInputs = readNodeCase(node).record.user_inputs
    updateUserInputs(node, userInputs, userInputs.with_dismissed_finding(finding))
