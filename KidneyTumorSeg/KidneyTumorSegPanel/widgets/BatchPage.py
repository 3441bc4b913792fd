"""The Batch tab: batch segmentation, and loading its results for review."""

from __future__ import annotations

from functools import partial

import qt
from slicer.i18n import tr as _

from KidneyTumorSegLib.cohort.summary_table import SummaryRow

from ..Logic import BatchSource
from ..NodeTypes import TableNode
from ..scene import SummaryTable
from ..scene.VolumeNodes import getLoadedVolumes
from ..session.PanelSession import PanelSession
from .Controls import PanelPage, PathField, ReadOnlyTable
from .FindingFormatting import formatLength, formatSide


class BatchPage(PanelPage):
    """Runs a batch, and shows its summary table. A click on a row loads that case."""

    def __init__(self, session: PanelSession, layout: qt.QLayout) -> None:
        super().__init__("Batch", session, layout)
        ui, createSetter = self.ui, partial(partial, setattr, self.parameters)
        self.inputField = PathField(ui.inputEdit, ui.inputButton, createSetter("batchInput"))
        self.outputField = PathField(ui.outputEdit, ui.outputButton, createSetter("batchOutput"))
        fileFilter = _("Tables (*.csv *.txt)")
        self.clinicalField = PathField(
            ui.clinicalEdit, ui.clinicalButton, createSetter("batchClinical"), fileFilter
        )
        self.bindCheckBox(ui.includeLoadedBox, "batchIncludesLoadedVolumes")
        self.connectButtons(runButton=self._runBatch, indexButton=self._openIndexPage)
        self.table = ReadOnlyTable(ui.table, self._loadSelectedBatchResult, followArrowKeys=False)
        self._rows: list[SummaryRow] = []

    def updateWidgets(self) -> None:
        self.inputField.displayValue(self.parameters.batchInput)
        self.outputField.displayValue(self.parameters.batchOutput)
        self.clinicalField.displayValue(self.parameters.batchClinical)
        self.ui.runButton.enabled = self.session.isIdle
        summaryTable = self.parameters.summaryTable
        self._rows = SummaryTable.getRows(summaryTable) if summaryTable else []
        self.ui.indexButton.enabled = bool(self._rows)
        self.table.setRows([_formatSummaryRow(row) for row in self._rows])

    def _runBatch(self) -> None:
        inputs: list[BatchSource] = [self.inputField.text] if self.inputField.text else []
        inputs += getLoadedVolumes() if self.parameters.batchIncludesLoadedVolumes else []
        outputDirectory, clinicalPath = self.outputField.text, self.clinicalField.text
        startJob = partial(self.logic.startBatch, inputs, outputDirectory, clinicalPath)
        self.session.runJob(startJob, self._onBatchFinished)

    def _openIndexPage(self) -> None:
        if summaryTable := self.parameters.summaryTable:
            self.openPath(SummaryTable.getOutputDirectory(summaryTable) / "index.html")

    def _onBatchFinished(self, summaryTable: TableNode) -> None:
        rows = SummaryTable.getRows(summaryTable)
        errorCount = sum(bool(row["error"]) for row in rows)
        text = _("Scans in the summary: {total}. With errors: {errors}. Click a row to review it.")
        self.session.showMessage(text.format(total=len(rows), errors=errorCount))

    def _loadSelectedBatchResult(self, rowIndex: int) -> None:
        summaryTable, row = self.parameters.summaryTable, self._rows[rowIndex]
        if row["status"] == "failed":
            self.session.showMessage(row["error"], isError=True)
        elif summaryTable and self.session.isIdle:
            startJob = partial(self.logic.startReview, summaryTable, row["name"])
            self.session.runJob(startJob, self.session.showResult)


def _formatSummaryRow(row: SummaryRow) -> tuple[str, ...]:
    largestTumor = ""
    # The table in a scene of format version 1 has only the axial long axis.
    if sizeMm := row.get("largest_tumor_size_mm") or row["largest_tumor_axial_long_axis_mm"]:
        size = formatLength(float(sizeMm), isTruncated="tumor_cut_off" in row["warnings"])
        largestTumor = f"{formatSide(row['largest_tumor_side'])}, {size}"
    warnings = [code.replace("_", " ") for code in row["warnings"].split()]
    if row["possible_lesions"] not in ("", "0"):
        warnings.append(_("possible lesions: {count}").format(count=row["possible_lesions"]))
    notes = row["error"] or ", ".join(warnings)
    return row["name"], row["status"], row["tumors"], largestTumor, notes
