"""The Vessels tab: renal arteries and veins, perfusion territories and selective clamping."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import qt
from slicer.i18n import tr as _

from KidneyTumorSegLib.formatting.multiphase_text import format_artery_count, format_artery_course
from KidneyTumorSegLib.formatting.vein_text import (
    format_vascular_variants,
    format_vein_count,
    format_vein_course,
)
from KidneyTumorSegLib.measurement.records import Kidney
from KidneyTumorSegLib.measurement.study_records import PerfusionTerritory

from ..session.PanelSession import PanelSession
from ..session.Parameters import WorkflowStep
from ..tasks.SegmentationTasks import storeClamps
from .Controls import PanelPage, ReadOnlyTable, setPlainText
from .PlacePointButton import PlacePointButton
from .PlanFormatting import formatKidneyName


class ArteriesPage(PanelPage):
    """Lists the perfusion territories of the active tumor's kidney, and places clamps."""

    def __init__(self, session: PanelSession, layout: qt.QLayout) -> None:
        super().__init__("Arteries", session, layout)
        self.table = ReadOnlyTable(self.ui.table, self._selectTerritory)
        hint = _("Click an artery in the 3D view or in a slice view. Press Esc to cancel.")
        self.placePointButton = PlacePointButton(
            session, self.ui.clampButton, WorkflowStep.PLAN, hint, self._addClamp, allow3D=True
        )
        self.connectButtons(
            clampBranchButton=self._clampSelectedBranch,
            proposeButton=self._proposeClamps,
            removeClampButton=self._removeSelectedClamp,
            removeClampsButton=lambda: self._setClamps([]),
        )

    def updateWidgets(self) -> None:
        ui, measuredCase = self.ui, self.session.measuredCase
        measurements, territories = self.session.measurements, self._territories
        setPlainText(ui.arterySummary, "\n".join(self._iterArteryLines()))
        self.table.setRows([self._formatRow(*item) for item in enumerate(territories, start=1)])
        selected = self._selectedTerritory
        self.table.setSelectedRow(territories.index(selected) if selected else None)
        ui.clampButton.enabled = any(kidney.territories for kidney in measurements.kidneys)
        ui.clampBranchButton.enabled = selected is not None
        ui.removeClampsButton.enabled = bool(measuredCase and measuredCase.case.user_inputs.clamps)
        ui.proposeButton.enabled = bool(territories)
        clampCount = len(measurements.clamp.points_ras_mm) if measurements.clamp else 0
        ui.clampBox.enabled = ui.removeClampButton.enabled = clampCount > 0
        if ui.clampBox.count != clampCount:
            ui.clampBox.clear()
            for number in range(1, clampCount + 1):
                ui.clampBox.addItem(_("Clamp {number}").format(number=number))
        summary = ""
        if measurements.clamp:
            summary = measurements.clamp.summary
        elif reason := measurements.withheld.get("clamp"):
            summary = _("The clamps no longer apply: {reason}.").format(reason=reason)
        setPlainText(ui.clampSummary, summary)

    @property
    def _tumorKidney(self) -> Kidney | None:
        index = self.session.tumor.kidney_index if self.session.tumor else None
        return None if index is None else self.session.measurements.kidneys[index]

    @property
    def _territories(self) -> tuple[PerfusionTerritory, ...]:
        return (self._tumorKidney.territories if self._tumorKidney else None) or ()

    @property
    def _selectedTerritory(self) -> PerfusionTerritory | None:
        name = self.session.displayedTerritory
        return next((territory for territory in self._territories if territory.name == name), None)

    def _iterArteryLines(self) -> Iterator[str]:
        """Yield each kidney's vessel counts. The tumor's kidney comes first, with details."""
        tumorKidney, kidneys = self._tumorKidney, self.session.measurements.kidneys
        for kidney in sorted(kidneys, key=lambda kidney: kidney is not tumorKidney):
            counts = []
            if kidney.arteries is not None or "arteries" in kidney.withheld:
                counts.append(format_artery_count(kidney))
            if kidney.veins is not None or "veins" in kidney.withheld:
                counts.append(format_vein_count(kidney))
            if counts:
                yield f"{formatKidneyName(kidney)}: {'; '.join(counts)}."
            if variants := format_vascular_variants(kidney):
                yield f"{variants}."
            if kidney is not tumorKidney:
                continue
            for number, course in enumerate(kidney.artery_courses, start=1):
                text = format_artery_course(course)
                yield _("Artery {number} {course}.").format(number=number, course=text)
            for number, vein in enumerate(kidney.vein_courses, start=1):
                text = format_vein_course(vein)
                yield _("Vein {number}: {course}.").format(number=number, course=text)
            if kidney.arteries and (reason := kidney.withheld.get("territories")):
                yield _("Perfusion territories are not assessable: {reason}.").format(reason=reason)

    def _formatRow(self, number: int, territory: PerfusionTerritory) -> tuple[str, ...]:
        bedFraction = territory.tumor_bed_shares.get(str(self.session.tumorNumber))
        return (
            _("{number}, of artery {artery}").format(number=number, artery=territory.artery),
            f"{territory.parenchyma_share:.0%}",
            "" if bedFraction is None else f"{bedFraction:.0%}",
        )

    def _selectTerritory(self, rowIndex: int) -> None:
        self.session.displayedTerritory = self._territories[rowIndex].name
        self.session.changed()

    def _clampSelectedBranch(self) -> None:
        if self._selectedTerritory:
            self._addClamp(self._selectedTerritory.clamp_ras_mm)

    def _proposeClamps(self) -> None:
        number, marginMm = self.session.tumorNumber, self.session.marginMm
        self.session.displayedTerritory = None
        self.session.updatePlan(
            lambda case: case.with_clamps(case.entering(marginMm).propose_clamps(number))
        )

    def _removeSelectedClamp(self) -> None:
        if clamp := self.session.measurements.clamp:
            points, index = clamp.points_ras_mm, self.ui.clampBox.currentIndex
            self._setClamps(points[:index] + points[index + 1 :])

    def _addClamp(self, pointRasMm: Sequence[float]) -> None:
        clamp = self.session.measurements.clamp
        self._setClamps([*(clamp.points_ras_mm if clamp else ()), pointRasMm])

    def _setClamps(self, pointsRasMm: Sequence[Sequence[float]]) -> None:
        session = self.session
        if session.node and session.measuredCase:
            session.displayedTerritory = None
            with session.reportErrors():
                storeClamps(session.node, session.measuredCase.case, pointsRasMm)
            session.changed()
