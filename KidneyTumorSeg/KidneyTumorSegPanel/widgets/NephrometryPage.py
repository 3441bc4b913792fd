"""The R.E.N.A.L., PADUA, SPARE and MAP tabs: score components and their manual overrides."""

from __future__ import annotations

from functools import partial

import qt

from KidneyTumorSegLib.formatting.measurement_text import (
    format_mayo_score,
    format_padua_score,
    format_renal_score,
    format_spare_score,
)
from KidneyTumorSegLib.planning.nephrometry.scores import (
    COMPONENT_CHOICES,
    MAYO_POINTS,
    SPARE_POINTS,
)

from ..session.PanelSession import PanelSession
from ..session.Parameters import PlanTab
from .Controls import PanelPage, ReadOnlyTable, setLabelText
from .PlanFormatting import (
    formatComponentRows,
    getMayoComponentTitles,
    getPaduaComponentTitles,
    getRenalComponentTitles,
    getSpareComponentTitles,
)


class NephrometryPage(PanelPage):
    """Shows the active tumor's score that belongs to `tab`."""

    def __init__(self, session: PanelSession, layout: qt.QLayout, tab: PlanTab) -> None:
        super().__init__("Score", session, layout)
        self._scoreName, self._formatScore, self._titles = {
            PlanTab.RENAL: ("R.E.N.A.L.", format_renal_score, getRenalComponentTitles()),
            PlanTab.PADUA: ("PADUA", format_padua_score, getPaduaComponentTitles()),
            PlanTab.SPARE: ("SPARE", format_spare_score, getSpareComponentTitles()),
            PlanTab.MAYO: ("MAP", format_mayo_score, getMayoComponentTitles()),
        }[tab]
        self._points = SPARE_POINTS if tab is PlanTab.SPARE else MAYO_POINTS
        self._rowIndex: int | None = None
        self.table = ReadOnlyTable(self.ui.table, self._selectComponent)
        self.choiceButtons = [self.ui.choice1Button, self.ui.choice2Button, self.ui.choice3Button]
        for index, button in enumerate(self.choiceButtons):
            button.connect("clicked()", partial(self._overrideComponent, index))
        self.connectButtons(estimateButton=partial(self._overrideComponent, None))
        self.bindCheckBox(self.ui.landmarksBox, "showLandmarks")

    def updateWidgets(self) -> None:
        tumor, componentKey = self.session.tumor, self._selectedComponentKey
        isScored = tumor and self._titles.keys() <= tumor.components.keys()
        rows = formatComponentRows(tumor, self._titles, self._points) if tumor and isScored else []
        total = f"{self._scoreName} {self._formatScore(tumor)}" if tumor and rows else ""
        setLabelText(self.ui.totalScore, total)
        self.table.setRows(rows)
        self.table.setSelectedRow(self._rowIndex if rows else None)
        choices = COMPONENT_CHOICES[componentKey] if rows and componentKey else ()
        if (points := self._points.get(componentKey or "")) and componentKey != "stranding":
            choices = tuple(points[choice] for choice in choices)
        for index, button in enumerate(self.choiceButtons):
            button.enabled = index < len(choices)
            button.text = str(choices[index]) if button.enabled else "\N{EN DASH}"
        self.ui.estimateButton.enabled = bool(choices)

    @property
    def _selectedComponentKey(self) -> str | None:
        return None if self._rowIndex is None else list(self._titles)[self._rowIndex]

    def _selectComponent(self, rowIndex: int) -> None:
        self._rowIndex = rowIndex
        self.updateWidgets()

    def _overrideComponent(self, choiceIndex: int | None) -> None:
        """Override the selected component with that choice, or remove its override with None."""
        session, key = self.session, self._selectedComponentKey
        if key:
            value = None if choiceIndex is None else COMPONENT_CHOICES[key][choiceIndex]
            session.updatePlan(
                lambda case: case.entering(overrules={session.tumorNumber: {key: value}})
            )
