"""The top-level panel: headline and phase buttons, the workflow tabs, messages and progress."""

from __future__ import annotations

from functools import partial

import qt
import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.contrast.phases import PHASE_NAMES
from KidneyTumorSegLib.measurement.records import Cyst, PossibleLesion, StrayMark

from ..scene.DicomStudies import describeStudy
from ..session.PanelSession import PanelSession
from ..session.Parameters import PlanTab, WorkflowStep
from ..session.SceneObserver import SceneObserver
from ..session.ViewController import ViewController
from .BatchPage import BatchPage
from .CheckPage import CheckPage
from .ComparePage import ComparePage
from .Controls import DEFAULT_BACKGROUND, ERROR_BACKGROUND, PanelPage, setLabelText, setPlainText
from .FindingFormatting import (
    formatLesionHeadline,
    formatNoTumorHeadline,
    formatStatusBarText,
    formatTumorHeadline,
)
from .PlanPage import PlanPage
from .ReadingTools import ReadingTools
from .ReturnToModuleButton import ReturnToModuleButton
from .SettingsPage import SettingsPage
from .SharePage import SharePage
from .StudyPage import StudyPage


class MainPanel(PanelPage):
    """Owns the session and all pages. No widget's position or size depends on its content."""

    def __init__(self, layout: qt.QLayout) -> None:
        super().__init__("Panel", session := PanelSession(), layout)
        ui = self.ui
        self.study = StudyPage(session, ui.studyPage.layout())
        self.check = CheckPage(session, ui.checkPage.layout())
        self.viewController = ViewController(session)
        self.plan = PlanPage(session, ui.planPage.layout(), self.viewController)
        self.compare = ComparePage(session, ui.comparePage.layout())
        self.share = SharePage(session, ui.sharePage.layout())
        self.batch = BatchPage(session, ui.batchPage.layout())
        self.settings = SettingsPage(session, ui.settingsPage.layout())
        self.readingTools = ReadingTools(session, ui)
        self.returnButton = ReturnToModuleButton()
        self._headlineItems: list[str] = []
        self._areLogoAndProbeHidden = self._hasStatusBarText = False
        ui.headline.connect("activated(int)", self._selectTumor)
        ui.steps.connect("currentChanged(int)", session.setStep)
        self.phaseButtons = {phase: getattr(ui, f"{phase}Button") for phase in PHASE_NAMES}
        for phase, button in self.phaseButtons.items():
            button.connect("clicked()", partial(session.togglePhase, phase))
        self.connectButtons(
            cancelButton=self.logic.cancel, undoButton=self._undo, redoButton=self._redo
        )
        self._sceneObserver = SceneObserver(session)

    def enter(self) -> None:
        """Handle the user opening this module."""
        self._setLogoAndProbeHidden(True)
        self.session.isEntered = True
        self._sceneObserver.selectDisplayedVolume()
        self.session.enter()

    def exit(self) -> None:
        """Handle the user switching to another module."""
        self._setLogoAndProbeHidden(False)
        self.session.exit()

    def cleanup(self) -> None:
        """Remove all observers, overlays and widgets outside the panel, and stop the worker."""
        self._setLogoAndProbeHidden(False)
        self._sceneObserver.cleanup()
        self.session.close()
        self.session.changed.clear()
        self.readingTools.cleanup()
        self.returnButton.button.deleteLater()
        self.viewController.cleanup()

    def updateWidgets(self) -> None:
        session, ui, job = self.session, self.ui, self.logic.runner.job
        ui.steps.currentIndex = int(session.step)
        setLabelText(ui.studyLabel, describeStudy(self.parameters.ct, session.node))
        self._updateHeadline()
        self._updatePhaseButtons()
        background = ERROR_BACKGROUND if session.isError else DEFAULT_BACKGROUND
        setPlainText(ui.message, session.message or self._getStepHint(), background)
        setLabelText(ui.stage, job.stage if job else _("Research software, not a medical device."))
        ui.progressBar.value = round(100 * job.fraction) if job else 0
        ui.progressBar.enabled = ui.cancelButton.enabled = job is not None
        ui.undoButton.enabled = ui.redoButton.enabled = session.node is not None
        self._updateStatusBar()
        self.returnButton.setVisible(session.isInLinkedModule)

    def _undo(self) -> None:
        with self.session.reportErrors():
            edit = self.session.node and self.logic.undo(self.session.node)
            text = _("Undone: {edit}.").format(edit=edit) if edit else _("Nothing to undo.")
            self.session.showMessage(text)

    def _redo(self) -> None:
        with self.session.reportErrors():
            edit = self.session.node and self.logic.redo(self.session.node)
            text = _("Redone: {edit}.").format(edit=edit) if edit else _("Nothing to redo.")
            self.session.showMessage(text)

    def _updateHeadline(self) -> None:
        session, comboBox, tumors = self.session, self.ui.headline, self.session.measurements.tumors
        items = [formatTumorHeadline(number, tumor) for number, tumor in enumerate(tumors, start=1)]
        items = items or [self._getStatusHeadline()]
        currentIndex = session.tumorNumber - 1 if session.tumor else 0
        if isinstance(finding := session.focusedFinding, Cyst | PossibleLesion | StrayMark):
            currentIndex = len(tumors)
            items[currentIndex:] = [formatLesionHeadline(finding)]
        if items != self._headlineItems:
            self._headlineItems = items
            comboBox.clear()
            comboBox.addItems(items)
        comboBox.currentIndex = currentIndex

    def _updatePhaseButtons(self) -> None:
        session, measuredCase = self.session, self.session.measuredCase
        records = (
            measuredCase.case.record.phases
            if measuredCase and measuredCase.scan and not session.tumorPair
            else ()
        )
        segmentedPhase = next((record.phase for record in records if record.is_segmented), None)
        registered = [name for name in PHASE_NAMES if records and session.getRegisteredPhase(name)]
        current = session.displayedPhase if session.displayedPhase in registered else segmentedPhase
        for phase, button in self.phaseButtons.items():
            button.enabled, button.checked = (
                phase in (segmentedPhase, *registered),
                phase == current,
            )
            button.styleSheet = "QToolButton { font-weight: bold; }" if phase == current else ""

    def _getStatusHeadline(self) -> str:
        session = self.session
        if session.measuredCase:
            return formatNoTumorHeadline(session.measurements)
        if session.node:
            return _("Measuring...") if session.measurementUpdater.isStale else _("Not measured")
        return _("Not segmented yet") if self.parameters.ct else _("No CT loaded")

    def _selectTumor(self, index: int) -> None:
        if index < len(self.session.measurements.tumors):
            self.session.selectFinding(index)

    def _getStepHint(self) -> str:
        """Return the instruction that the message box shows while there is no message."""
        session = self.session
        if session.step is WorkflowStep.MORE or not session.isIdle:
            return ""
        if session.node is None:
            if self.parameters.ct is None:
                return _("Under Study, load a contrast-enhanced CT, with all its phases.")
            return _("Under Study, press Segment.")
        return {
            WorkflowStep.STUDY: _(
                "This CT has a segmentation: continue with Check. Segment creates a new one."
            ),
            WorkflowStep.CHECK: _(
                "Verify every contour, side and size against the CT. Then continue with Plan."
            ),
            WorkflowStep.PLAN: self._getPlanHint(),
            WorkflowStep.COMPARE: _(
                "For active surveillance: load and segment the patient's other scan too, and select"
                " its segmentation here."
            ),
            WorkflowStep.SHARE: _("The report starts with the tumor that is named at the top."),
        }[session.step]

    def _getPlanHint(self) -> str:
        session = self.session
        if session.planTab is PlanTab.RESECTION:
            return _(
                "Click a technique to plan it; drag the arrow and the rings of a plane. Enter the"
                " eGFR to predict renal function."
            )
        if session.planTab is PlanTab.VIEW:
            return _("To move the clipping plane, rotate the view until its arrow appears.")
        if session.planTab is not PlanTab.ARTERIES:
            return _(
                "Scores are estimated from the segmentation. Click a component to override it."
            )
        if any(kidney.territories for kidney in session.measurements.kidneys):
            return _(
                "Click a perfusion territory to display it, or place a clamp to display the"
                " ischemic territory. Then continue with Share."
            )
        return _("Clamping needs arteries segmented from a thin-slice arterial phase.")

    def _updateStatusBar(self) -> None:
        """Show the tumor sizes while another module is open, and clear them when outdated."""
        session, text = self.session, ""
        if session.node and session.measurementUpdater.measuredCase and not session.isEntered:
            measuredCase = session.measuredCase
            sizes = formatStatusBarText(measuredCase) if measuredCase else _("Measuring...")
            # The node name is included, because Segment Editor may show another segmentation.
            text = f"{session.node.GetName()}: {sizes}"
        if text or self._hasStatusBarText:
            slicer.util.showStatusMessage(text)
        self._hasStatusBarText = bool(text)

    def _setLogoAndProbeHidden(self, hidden: bool) -> None:
        """Hide or show Slicer's logo and Data Probe, whose changing height moves the buttons."""
        if hidden != self._areLogoAndProbeHidden:
            self._areLogoAndProbeHidden = hidden
            slicer.util.setApplicationLogoVisible(not hidden)
            slicer.util.setDataProbeVisible(not hidden)
