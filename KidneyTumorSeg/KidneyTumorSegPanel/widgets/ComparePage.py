"""The Compare step: tumor growth between two scans of the same patient."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import qt
import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.growth.comparison_text import (
    format_lesion_rows,
    format_lesion_title,
    format_scan_titles,
)
from KidneyTumorSegLib.growth.records import LesionGrowth
from KidneyTumorSegLib.growth.scan_intervals import parse_scan_dates
from KidneyTumorSegLib.utils.errors import KidneyTumorSegError

from ..jobs.EventLoop import callDeferred
from ..jobs.Job import Job
from ..NodeTypes import SegmentationNode
from ..scene.DicomStudies import getStudyDate
from ..scene.MeasuredCases import getInvalidatingEvents
from ..scene.Snapshots import getReferenceVolume
from ..session.PanelSession import PanelSession, TumorPair
from ..session.Parameters import WorkflowStep
from ..tasks.ComparisonTasks import NodeComparison
from .Controls import (
    WARNING_BACKGROUND,
    PanelPage,
    ReadOnlyTable,
    createNodeSelector,
    promptForExportDirectory,
    setPlainText,
)
from .FindingFormatting import formatLength, formatSide


class ComparePage(PanelPage):
    """Compares two segmentations. Editing either of them, or a date, clears the result."""

    def __init__(self, session: PanelSession, layout: qt.QLayout) -> None:
        super().__init__("Compare", session, layout)
        self.result: NodeComparison | None = None
        self.job: Job[NodeComparison] | None = None
        # The other segmentation, then the session's, in the order of `_dateEdits`.
        self._nodes: tuple[SegmentationNode | None, ...] = (None, None)
        self._dateEdits = (self.ui.otherDateEdit, self.ui.dateEdit)
        self._rowIndex: int | None = None
        self._observations = slicer.util.VTKObservationMixin()
        self.otherSelector = createNodeSelector(
            self.ui.otherScanContainer,
            "vtkMRMLSegmentationNode",
            _("The segmentation of this patient's other scan: the baseline, unless dated later."),
            lambda node: callDeferred(session.changed),
        )
        self.table = ReadOnlyTable(self.ui.table, self._selectLesion)
        for edit in self._dateEdits:
            edit.connect("textEdited(QString)", self._clearResult)
        self.connectButtons(
            compareButton=self._startComparison,
            exportButton=self._exportComparison,
            samePatientBox=self._clearResult,
        )

    def updateWidgets(self) -> None:
        ui, (otherNode, sessionNode) = self.ui, self._nodes
        # When its node is deleted, a selector switches to another, possibly of another patient.
        isOtherDeleted = otherNode and not slicer.mrmlScene.IsNodePresent(otherNode)
        if sessionNode is not self.session.node or isOtherDeleted:
            self.otherSelector.setCurrentNode(None)
        nodes = (self.otherSelector.currentNode(), self.session.node)
        if nodes != self._nodes:
            for edit, node, previousNode in zip(self._dateEdits, nodes, self._nodes, strict=True):
                if node is not previousNode:
                    edit.text = str(getStudyDate(getReferenceVolume(node) if node else None) or "")
            self._nodes, ui.samePatientBox.checked = nodes, False
            self._clearResult()
        ui.compareButton.enabled = all(nodes) and nodes[0] is not nodes[1] and self.job is None
        ui.exportButton.enabled = self.result is not None and self.session.isIdle
        comparison = self.result.comparison if self.result else None
        self.table.setRows([*map(_formatGrowthRow, comparison.tumors)] if comparison else [])
        self.table.setSelectedRow(self._rowIndex)
        setPlainText(ui.details, "\n".join(self._iterDetailLines()))
        warnings = [warning.message for warning in comparison.warnings] if comparison else []
        setPlainText(ui.warnings, "\n".join(warnings), WARNING_BACKGROUND)

    def _iterDetailLines(self) -> Iterator[str]:
        if self.job:
            yield _("Comparing...")
        if self.result is None:
            return
        comparison = self.result.comparison
        if self._rowIndex is not None:
            lesion = comparison.tumors[self._rowIndex]
            yield format_lesion_title(self._rowIndex + 1, lesion)
            yield from (f"{title}: {value}" for title, value in format_lesion_rows(lesion))
        elif not comparison.tumors:
            yield _("No tumor is segmented in either scan.")
        yield from format_scan_titles(comparison)

    def _startComparison(self) -> None:
        self._clearResult()
        with self.session.reportErrors():
            nodes = [*filter(None, self._nodes)]
            dateTexts = [edit.text.strip() for edit in self._dateEdits]
            if any(dateTexts) and not all(dateTexts):
                raise KidneyTumorSegError(_("Enter the dates of both scans, or of neither."))
            dates = parse_scan_dates(dateTexts, 2) if all(dateTexts) else None
            if dates and dates[0] > dates[1]:
                nodes, dates = nodes[::-1], dates[::-1]
            baseline, followUp = nodes
            samePatient = self.ui.samePatientBox.checked
            self.job = self.logic.startCompare(baseline, followUp, None, dates, samePatient)
            self.job.onDone.append(partial(self._onJobDone, self.job))
            events = [*getInvalidatingEvents(baseline), *getInvalidatingEvents(followUp)]
            for observed, event in dict.fromkeys(events):
                self._observations.addObserver(observed, event, self._clearResult)
        self.updateWidgets()

    def _onJobDone(self, job: Job[NodeComparison]) -> None:
        if job is self.job:
            self.job, self.result = None, job.result
            if job.error:
                self.session.showError(job.error)
            elif job.result and job.result.comparison.tumors:
                self._selectLesion(0)
            self.updateWidgets()

    def _selectLesion(self, rowIndex: int) -> None:
        if self.result and self.session.step is WorkflowStep.COMPARE:
            self._rowIndex, lesion = rowIndex, self.result.comparison.tumors[rowIndex]
            points = tuple(filter(None, lesion.points_ras_mm))
            sizeMm = max(filter(None, lesion.sizes_mm), default=0)
            pair = TumorPair(tuple(self.result.nodes), points, sizeMm)
            self.session.showTumorPair(pair if len(points) == 2 else None)

    def _clearResult(self, *eventArguments: object) -> None:
        self._observations.removeObservers()
        job, self.job, self.result, self._rowIndex = self.job, None, None, None
        if job:
            job.cancel()
        self.table.setRows([])
        # This may run in a VTK observer, and a layout change adds nodes to the scene.
        callDeferred(self._restoreViews)

    def _restoreViews(self) -> None:
        if self.session.tumorPair and self.result is None:
            self.session.showTumorPair(None)
        self.session.changed()

    def _exportComparison(self) -> None:
        result, session = self.result, self.session
        if result and (parentDirectory := promptForExportDirectory()):
            message = _("Exported to {directory}")
            session.runJob(
                partial(self.logic.startExportComparison, result, parentDirectory),
                lambda pagePath: session.showMessage(message.format(directory=pagePath.parent)),
            )


def _formatGrowthRow(lesion: LesionGrowth) -> tuple[str, ...]:
    growth = {
        "new": _("new"),
        "vanished": _("no longer segmented"),
        "unmatched": _("not matched"),
    }.get(lesion.status, _("not assessable"))
    if lesion.growth_mm_per_year is not None:
        growth = _("{mm:+.1f} mm per year").format(mm=lesion.growth_mm_per_year)
        growth += "" if lesion.exceeds_repeatability else _(", within measurement error")
    return (formatSide(lesion.side), *map(formatLength, lesion.sizes_mm), growth)
