"""A batch's `summary.csv` as a table node, with the source of each row's CT."""

from dataclasses import replace
from pathlib import Path

import slicer
import vtk
from slicer.i18n import tr as _

from KidneyTumorSegLib.cohort.summary_rows import SUMMARY_COLUMNS, SummaryRow
from KidneyTumorSegLib.cohort.summary_table import read_summary
from KidneyTumorSegLib.utils.serialization import from_json_value, stored_dataclass, stored_field

from ..NodeTypes import TableNode, VolumeNode
from .NodeRecords import readNodeRecord, writeNodeRecord

# The parameter node's reference role for the table of the most recent batch.
SUMMARY_REFERENCE_ROLE = "summary"


@stored_dataclass
class BatchRecord:
    """The record stored on the table: the output directory, and the scan path by row name."""

    outputDirectory: Path = stored_field("output")
    scanPaths: dict[str, str | None] = stored_field("paths", default_factory=dict)


def getOutputDirectory(table: TableNode) -> Path:
    return from_json_value(BatchRecord, readNodeRecord(table)).outputDirectory


def findTable(outputDirectory: Path) -> TableNode | None:
    """Return the scene's summary table for `outputDirectory`, if there is one."""
    tables = slicer.util.getNodesByClass("vtkMRMLTableNode")
    summaryTables = (table for table in tables if "output" in readNodeRecord(table))
    return next(
        (
            table
            for table in summaryTables
            if getOutputDirectory(table).resolve() == outputDirectory.resolve()
        ),
        None,
    )


def getOrCreateTable(outputDirectory: Path) -> TableNode:
    """Return the summary table for `outputDirectory`, adding a locked, empty one if needed."""
    table = findTable(outputDirectory)
    if table is None:
        name = slicer.mrmlScene.GenerateUniqueName(_("Kidney tumor summary"))
        table = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode", name)
        table.SetUseColumnTitleAsColumnHeader(True)
        table.SetLocked(True)
        writeNodeRecord(table, BatchRecord(outputDirectory))
    return table


def reloadTable(table: TableNode) -> None:
    """Replace the table's content with the current `summary.csv` of its output directory."""
    rows, content = read_summary(getOutputDirectory(table)), vtk.vtkTable()
    for name in SUMMARY_COLUMNS:
        column = vtk.vtkStringArray()
        column.SetName(name)
        for row in rows:
            column.InsertNextValue(row[name])
        content.AddColumn(column)
    table.SetAndObserveTable(content)


def getRows(table: TableNode) -> list[SummaryRow]:
    """Return each row as a mapping from column name to cell text."""
    names = [table.GetColumnName(column) for column in range(table.GetNumberOfColumns())]
    return [
        {name: table.GetCellText(row, column) for column, name in enumerate(names)}
        for row in range(table.GetNumberOfRows())
    ]


def storeScanSource(
    table: TableNode, name: str, path: str | None, volumeNode: VolumeNode | None
) -> None:
    """Record the file path or the volume node from which the row `name` was segmented."""
    record = from_json_value(BatchRecord, readNodeRecord(table))
    writeNodeRecord(table, replace(record, scanPaths=record.scanPaths | {name: path}))
    table.SetNodeReferenceID(
        _getScanReferenceRole(name), volumeNode.GetID() if volumeNode else None
    )


def getScanSource(table: TableNode, name: str) -> Path | VolumeNode | None:
    """Return the path or volume node of the row's CT, or None if this scene did not record it."""
    path = from_json_value(BatchRecord, readNodeRecord(table)).scanPaths.get(name)
    return Path(path) if path else table.GetNodeReference(_getScanReferenceRole(name))


def _getScanReferenceRole(name: str) -> str:
    # Hex-encoded, because MRML files do not escape separators in reference roles.
    return f"KidneyTumorSegScan{name.encode().hex()}"
