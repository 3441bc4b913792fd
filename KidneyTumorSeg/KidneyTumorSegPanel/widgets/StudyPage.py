"""The Study step: selecting the CT and its contrast phases, and starting the segmentation."""

from __future__ import annotations

import re
from functools import partial

import qt
import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.contrast.phases import PHASE_NAMES, PhaseName

from ..jobs.EventLoop import callDeferred
from ..jobs.Job import Job
from ..NodeTypes import Node, SegmentationNode, VolumeNode
from ..scene.SampleSources import loadPhantom
from ..scene.Snapshots import findLatestSegmentation, getReferenceVolume
from ..scene.VolumeNodes import validateVolumeNode
from ..session.PanelSession import PanelSession
from .Controls import PanelPage, createNodeSelector, setPlainText
from .FindingFormatting import formatPhase
from .PhaseTable import PhaseTable

PHASE_CHOICES = (None, *PHASE_NAMES)


class StudyPage(PanelPage):
    """The load buttons, the node selectors, the phase table and the Segment button."""

    def __init__(self, session: PanelSession, layout: qt.QLayout) -> None:
        super().__init__("Study", session, layout)
        self._isUpdatingSelectors = False
        self.ctSelector = createNodeSelector(
            self.ui.ctContainer,
            "vtkMRMLScalarVolumeNode",
            _("A contrast-enhanced CT of the kidneys."),
            self._onSelectorChanged,
        )
        self.segmentationSelector = createNodeSelector(
            self.ui.segmentationContainer,
            "vtkMRMLSegmentationNode",
            _("The segmentation that the other steps work on. It may come from any source."),
            self._onSelectorChanged,
        )
        self.phases = PhaseTable(session, self.ui.phaseTable)
        self.bindCheckBox(self.ui.bestPhaseBox, "segmentBestPhase")
        self.connectButtons(
            dicomButton=partial(session.openLinkedModule, "DICOM"),
            fileButton=lambda: slicer.util.openAddDataDialog(),
            phantomButton=loadPhantom,
            installGpuButton=self._installGpuSupport,
            segmentButton=partial(session.runJob, self._startSegmentation, lambda node: None),
            vesselsButton=partial(self._segmentVessels, {}),
        )
        self.ui.phaseBox.addItems([_("As classified"), *map(formatPhase, PHASE_NAMES)])
        self.ui.phaseBox.connect("activated(int)", self._applyEnteredContrastPhase)
        session.nodesSelected.append(self._updateSelectors)

    def updateWidgets(self) -> None:
        session, ui, runner = self.session, self.ui, self.logic.runner
        self.phases.updateRows()
        ui.segmentButton.enabled = session.isIdle and self.parameters.ct is not None
        ui.bestPhaseBox.enabled = bool(self.phases.checkedVolumes)
        measuredCase, volume = session.measuredCase, self.phases.currentVolume
        ui.vesselsButton.enabled = bool(session.isIdle and measuredCase and measuredCase.scan)
        ui.phaseBox.enabled = ui.phaseLabel.enabled = ui.vesselsButton.enabled
        if session.isIdle:
            ui.phaseBox.currentIndex = PHASE_CHOICES.index(self.phases.getEnteredPhase(volume))
        # The numeric precision after the device name is irrelevant to a clinician.
        status = re.sub(r"^(Device: \w+), \w+", r"\1", runner.status)
        setPlainText(ui.status, "" if runner.status == session.message else status)
        button, label = ui.installGpuButton, runner.gpuInstallLabel
        button.text, button.flat, button.enabled = label, not label, bool(label and session.isIdle)

    def _installGpuSupport(self) -> None:
        self.session.runJob(
            partial(self.logic.startSetUp, larger=True),
            lambda device: self.session.showMessage(_("Installation complete.")),
        )

    def _startSegmentation(self) -> Job[SegmentationNode]:
        ct, phases = validateVolumeNode(self.parameters.ct), self.phases.checkedVolumes
        return self.logic.startSegment(
            ct, phases, self.parameters.segmentBestPhase, self.session.showResult
        )

    def _applyEnteredContrastPhase(self, index: int) -> None:
        if volume := self.phases.currentVolume:
            self._segmentVessels({volume: PHASE_CHOICES[index]})

    def _segmentVessels(self, phases: dict[VolumeNode, PhaseName | None]) -> None:
        if node := self.session.node:
            startJob = partial(self.logic.startSegmentVessels, node, phases)
            self.session.runJob(startJob, lambda result: None)

    def _updateSelectors(self) -> None:
        self._isUpdatingSelectors = True
        try:
            self.ctSelector.setCurrentNode(self.session.selectedNodes[0])
            self.segmentationSelector.setCurrentNode(self.session.selectedNodes[1])
        finally:
            self._isUpdatingSelectors = False

    def _onSelectorChanged(self, node: Node | None) -> None:
        # The call is deferred, because Slicer also emits this signal while it removes a node.
        if not self._isUpdatingSelectors and not slicer.mrmlScene.IsBatchProcessing():
            callDeferred(self._selectNodesFromSelectors)

    def _selectNodesFromSelectors(self) -> None:
        session, parameters = self.session, self.parameters
        ct, segmentation = self.ctSelector.currentNode(), self.segmentationSelector.currentNode()
        # When its node is deleted, a selector switches to another, possibly of another patient.
        if any(node and not slicer.mrmlScene.IsNodePresent(node) for node in session.selectedNodes):
            return session.selectNodes(parameters.ct, parameters.segmentation)
        if segmentation is not session.node:
            referenceVolume = segmentation and getReferenceVolume(segmentation)
            session.selectNodes(referenceVolume or ct, segmentation)
        elif ct is not parameters.ct:
            session.selectNodes(ct, findLatestSegmentation(ct) if ct else segmentation)
        else:
            return session.changed()
        session.showSelectedNodes()
