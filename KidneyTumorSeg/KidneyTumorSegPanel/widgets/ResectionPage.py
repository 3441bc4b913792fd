"""The Resection tab: the virtual resection, remaining parenchyma and predicted eGFR."""

from __future__ import annotations

import qt
from slicer.i18n import tr as _

from KidneyTumorSegLib.case.case import Case
from KidneyTumorSegLib.measurement.resection_records import ResectionComparison, ResectionTechnique
from KidneyTumorSegLib.planning.margin import MAX_MARGIN_MM
from KidneyTumorSegLib.planning.wedge import split_into_wedge

from ..session.PanelSession import PanelSession
from .Controls import PanelPage, ReadOnlyTable, TextField, setPlainText
from .PlanFormatting import formatOptionRow, iterOptionLines, iterResectionLines

TECHNIQUES: tuple[ResectionTechnique, ...] = ("enucleation", "margin", "plane")


class ResectionPage(PanelPage):
    """Compares the techniques in a table, whose selected row is the plan of the active tumor."""

    def __init__(self, session: PanelSession, layout: qt.QLayout) -> None:
        super().__init__("Resection", session, layout)
        self.ui.marginSlider.maximum = int(MAX_MARGIN_MM)
        self.ui.marginSlider.connect("valueChanged(int)", self._setMargin)
        self.bindCheckBox(self.ui.marginBox, "showMargin")
        self.bindCheckBox(self.ui.remnantBox, "showRemnant")
        self.ui.wedgeBox.connect("clicked(bool)", self._setWedge)
        self.table = ReadOnlyTable(self.ui.table, self._selectTechnique, followArrowKeys=False)
        self.egfrField = TextField(self.ui.egfrEdit, self._setEgfr)

    def updateWidgets(self) -> None:
        session, ui, marginMm = self.session, self.ui, self.session.marginMm
        ui.marginSlider.blockSignals(True)
        ui.marginSlider.value = round(marginMm)
        ui.marginSlider.blockSignals(False)
        ui.marginLabel.text = _("{mm:g} mm").format(mm=marginMm)
        self.egfrField.displayValue(self._formatStoredEgfr(), session.node)
        ui.egfrEdit.enabled = session.measurementUpdater.measuredCase is not None
        planning = session.planningUpdater.planning
        preview, comparison = planning and planning.preview, self._comparison
        self.table.setRows(list(map(formatOptionRow, comparison.options)) if comparison else [])
        self.table.setSelectedRow(TECHNIQUES.index(comparison.technique) if comparison else None)
        ui.wedgeBox.enabled = bool(comparison and comparison.technique == "plane")
        ui.wedgeBox.checked = bool(comparison and len(comparison.selected.planes) > 1)
        lines = list(iterOptionLines(comparison.selected)) if comparison else []
        lines += [preview.missingReason] if preview and preview.missingReason else []
        if session.tumor:
            # A stored plan is the basis of these lines. Without one, they assume the margin.
            lines += iterResectionLines(session.measurements, session.tumor)
        setPlainText(ui.measurements, "\n".join(lines))

    @property
    def _comparison(self) -> ResectionComparison | None:
        planning = self.session.planningUpdater.planning
        return planning.preview.comparison if planning and planning.preview else None

    def _selectTechnique(self, rowIndex: int) -> None:
        session, number, marginMm = self.session, self.session.tumorNumber, self.session.marginMm
        if rowIndex < len(TECHNIQUES):
            technique = TECHNIQUES[rowIndex]
            session.updatePlan(
                lambda case: case.entering(marginMm).with_resection_plan(number, technique)
            )
            self.parameters.showMargin = True
        self.updateWidgets()

    def _setWedge(self, isWedge: bool) -> None:
        """Replace the planes by the proposed one, or by the wedge that is derived from it."""
        number, tumor = self.session.tumorNumber, self.session.tumor

        def replacePlanes(case: Case) -> Case:
            case = case.with_resection_plan(number, "plane", ())
            if isWedge and tumor:
                (plane,) = case.compare_resections(number).selected.planes
                planes = split_into_wedge(plane, tumor.point_ras_mm)
                return case.with_resection_plan(number, "plane", planes)
            return case

        self.session.updatePlan(replacePlanes)

    def _formatStoredEgfr(self) -> str:
        measuredCase = self.session.measurementUpdater.measuredCase
        inputs = measuredCase.case.user_inputs if measuredCase else None
        if inputs is None or inputs.egfr is None:
            return ""
        return f"{'>=' if inputs.egfr_is_lower_bound else ''}{inputs.egfr:g}"

    def _setEgfr(self, text: str) -> None:
        node = self.session.node
        if node is None or text == self._formatStoredEgfr():
            return
        with self.session.reportErrors():
            return self.logic.setEgfr(node, text or None)
        # This line is reached only after an error.
        self.ui.egfrEdit.text = self._formatStoredEgfr()

    def _setMargin(self, marginMm: int) -> None:
        with self.session.reportErrors():
            if self.session.node:
                self.logic.setMargin(self.session.node, marginMm)
            else:
                self.logic.marginMm = marginMm
        self.parameters.showMargin = True
