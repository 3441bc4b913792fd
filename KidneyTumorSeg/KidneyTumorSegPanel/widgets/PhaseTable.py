"""The table of loaded volumes that can be used as contrast phases of the selected CT."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

import qt
from slicer.i18n import tr as _

from KidneyTumorSegLib.contrast.phase_classification import classify_phase
from KidneyTumorSegLib.contrast.phases import PhaseName
from KidneyTumorSegLib.io.readers import read_scan

from ..jobs.EventLoop import callDeferred
from ..jobs.Job import Job, runInThread
from ..NodeTypes import VolumeNode
from ..scene.DicomStudies import getCandidatePhaseVolumes, getOtherStudyVolumes
from ..scene.Snapshots import getPhaseVolumes, getReferenceVolume
from ..scene.VolumeNodes import VolumeSnapshot, hasVoxels, takeVolumeSnapshot
from ..session.PanelSession import PanelSession
from ..session.Parameters import WorkflowStep
from .Controls import ReadOnlyTable
from .FindingFormatting import formatPhase

# The series of a study load one after another, so classification is debounced.
CLASSIFICATION_DELAY_MS = 300


class PhaseTable:
    """Lists each volume with its contrast phase and a check box.

    Volumes of the CT's DICOM study are checked by default; all others are unchecked.
    """

    def __init__(self, session: PanelSession, widget: qt.QTableWidget) -> None:
        self.session = session
        self.table = ReadOnlyTable(
            widget, self._selectPhaseRowAndToggleInclusion, followArrowKeys=False
        )
        self.job: Job[str | None] | None = None
        self._ct: VolumeNode | None = None
        self._volumes: list[VolumeNode] = []
        self._toggledIds: set[str] = set()
        self._phaseTexts: dict[Hashable, str] = {}
        self._recordedTexts: dict[Hashable, str] = {}
        self._enteredPhases: dict[VolumeNode | None, PhaseName | None] = {}
        self._currentVolume: VolumeNode | None = None

    @property
    def currentVolume(self) -> VolumeNode | None:
        """The volume of the selected row, by default the CT."""
        isListed = self._currentVolume in self._volumes
        return self._currentVolume if isListed else next(iter(self._volumes), None)

    def getEnteredPhase(self, volume: VolumeNode | None) -> PhaseName | None:
        """Return the phase that the user entered for `volume` in the selected segmentation."""
        return self._enteredPhases.get(volume)

    @property
    def checkedVolumes(self) -> list[VolumeNode]:
        """The checked volumes, excluding the selected CT itself."""
        if (ct := self.session.parameters.ct) is None:
            return []
        studyVolumes = getOtherStudyVolumes(ct)
        return [
            volume
            for volume in getCandidatePhaseVolumes(ct)
            if (volume in studyVolumes) != (volume.GetID() in self._toggledIds)
        ]

    def updateRows(self) -> None:
        """Update the table, and schedule the classification of volumes of unknown phase."""
        ct = self.session.parameters.ct
        if ct is not self._ct:
            self._ct, self._toggledIds = ct, set()
        self._volumes = [ct, *getCandidatePhaseVolumes(ct)] if ct and hasVoxels(ct) else []
        self._copyRecordedPhases()
        texts = self._phaseTexts | self._recordedTexts
        self.table.setRows(
            [
                (volume.GetName(), texts.get(_getCacheKey(volume), _("Classifying...")))
                for volume in self._volumes
            ]
        )
        checked = self.checkedVolumes
        self.table.setCheckStates([volume is ct or volume in checked for volume in self._volumes])
        volume = self.currentVolume
        self.table.setSelectedRow(self._volumes.index(volume) if volume else None)
        callDeferred(self._classifyNextVolume, CLASSIFICATION_DELAY_MS)

    def _copyRecordedPhases(self) -> None:
        """Use the phases in the case record, which were classified with the kidney mask."""
        node, measuredCase = self.session.node, self.session.measuredCase
        if node is None:
            self._recordedTexts, self._enteredPhases = {}, {}
        if node is None or measuredCase is None:
            return
        case, ct, volumes = measuredCase.case, getReferenceVolume(node), getPhaseVolumes(node)
        recorded = [(ct, record) for record in case.record.phases if record.is_segmented]
        if len(volumes) == len(case.phase_scans):
            pairs = zip(volumes, map(case.study.find_phase_record, case.phase_scans), strict=True)
            recorded += [(volume, record) for volume, record in pairs if record and record.phase]
        entered = {entry.voxel_hash: entry.phase for entry in case.user_inputs.entered_phases}
        self._enteredPhases = {volume: entered.get(item.voxel_hash) for volume, item in recorded}
        self._recordedTexts = {
            _getCacheKey(volume): (
                _("{phase} (entered)") if record.voxel_hash in entered else "{phase}"
            ).format(phase=formatPhase(record.phase))
            for volume, record in recorded
            if volume
        }

    def _selectPhaseRowAndToggleInclusion(self, rowIndex: int) -> None:
        # Row 0 is the selected CT, which is always used.
        self._currentVolume = self._volumes[rowIndex]
        # A click on the phase only selects the row.
        if rowIndex and self.table.activatedColumnIndex == 0:
            self._toggledIds ^= {self._volumes[rowIndex].GetID()}
        self.session.changed()

    def _classifyNextVolume(self) -> None:
        if self.job or not self.session.isEntered or self.session.step is not WorkflowStep.STUDY:
            return
        volumes = filter(hasVoxels, self._volumes)
        pending = (
            volume
            for volume in volumes
            if _getCacheKey(volume) not in self._phaseTexts | self._recordedTexts
        )
        if volume := next(pending, None):
            self.job = Job(
                lambda report: runInThread(partial(_classifyPhase, takeVolumeSnapshot(volume))),
                [volume],
            )
            self.job.onDone.append(partial(self._onJobDone, _getCacheKey(volume), self.job))

    def _onJobDone(self, cacheKey: Hashable, job: Job[str | None]) -> None:
        self.job = None
        self._phaseTexts[cacheKey] = _("Not a CT") if job.error else formatPhase(job.result)
        self.session.changed()


def _getCacheKey(volume: VolumeNode) -> Hashable:
    return volume.GetID(), volume.GetImageData().GetMTime()


def _classifyPhase(snapshot: VolumeSnapshot) -> str | None:
    return classify_phase(read_scan(snapshot.toWorldVolume()))
