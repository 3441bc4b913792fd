"""The Plan step: nephrometry scores, resection and arteries for the active tumor."""

from __future__ import annotations

import qt
from slicer.i18n import tr as _

from KidneyTumorSegLib.formatting.summary_text import format_quality_warnings
from KidneyTumorSegLib.measurement.records import Measurements

from ..session.PanelSession import PanelSession
from ..session.Parameters import PlanTab
from ..session.PlanningUpdater import PlanningField
from ..session.ViewController import ViewController
from .ArteriesPage import ArteriesPage
from .Controls import WARNING_BACKGROUND, PanelPage, setLabelText, setPlainText
from .NephrometryPage import NephrometryPage
from .ResectionPage import ResectionPage
from .ViewPage import ViewPage


class PlanPage(PanelPage):
    """Contains the planning tabs, the tumor's location and the planning warnings."""

    def __init__(self, session: PanelSession, layout: qt.QLayout, views: ViewController) -> None:
        super().__init__("Plan", session, layout)
        self.renal = NephrometryPage(session, self.ui.renalPage.layout(), PlanTab.RENAL)
        self.padua = NephrometryPage(session, self.ui.paduaPage.layout(), PlanTab.PADUA)
        self.spare = NephrometryPage(session, self.ui.sparePage.layout(), PlanTab.SPARE)
        self.mayo = NephrometryPage(session, self.ui.mayoPage.layout(), PlanTab.MAYO)
        self.resection = ResectionPage(session, self.ui.resectionPage.layout())
        self.arteries = ArteriesPage(session, self.ui.arteriesPage.layout())
        self.view = ViewPage(session, self.ui.viewPage.layout(), views.surfaceModels)
        views.modelsChanged.append(self.view.updateWidgets)
        self.ui.pages.connect("currentChanged(int)", self._onTabChanged)

    def updateWidgets(self) -> None:
        session, checkStepWarnings = self.session, self.session.warnings
        setLabelText(self.ui.location, self._getLocationText())
        allWarnings = session.measurements.warnings
        lines = [warning.message for warning in allWarnings if warning not in checkStepWarnings]
        lines += session.planningUpdater.errors.values()
        if count := len(format_quality_warnings(Measurements(warnings=checkStepWarnings))):
            lines.append(_("Warnings under Check: {count}").format(count=count))
        setPlainText(self.ui.warnings, "\n".join(lines), WARNING_BACKGROUND)

    def _getLocationText(self) -> str:
        session, tumor = self.session, self.session.tumor
        if tumor is None:
            return "" if session.measurementUpdater.isStale else _("There is no tumor to plan for.")
        if tumor.components or PlanningField.SCORES in session.planningUpdater.errors:
            return (tumor.location or "").capitalize()
        return session.planningUpdater.getScoringStatus()

    def _onTabChanged(self, index: int) -> None:
        self.session.displayedTerritory = None
        self.session.planTab = PlanTab(index)
        self.session.changed()
