"""The report's document model, which the HTML template and the PDF writer both lay out."""

from dataclasses import dataclass, field
from datetime import date

from ... import NOTICE
from ...rendering.colors import Color
from ...rendering.drawing import CaptionedImage

type TableRow = tuple[str, ...]
type LegendEntry = tuple[Color, str]


@dataclass(frozen=True)
class ReportTable:
    """A table of text cells.

    Attributes:
        title: The caption above the table, or "".
        column_fractions: Each column's fraction of the table's width.
        rows: The cells.
        header: The column headings, if any.
        is_full_width: Whether it spans the page; other tables are laid out in pairs.
    """

    title: str
    column_fractions: tuple[float, ...]
    rows: list[TableRow]
    header: TableRow = ()
    is_full_width: bool = False


@dataclass(frozen=True)
class ReportSection:
    """A titled section, laid out as paragraphs, images, legend and tables.

    Attributes:
        title: The heading.
        paragraphs: Plain text.
        image_rows: Rows of images. Those in one row have the same size.
        tables: The tables.
        legend: The meaning of the images' colors.
        is_compact: Whether the PDF reduces the images to thumbnails.
    """

    title: str
    paragraphs: list[str] = field(default_factory=list)
    image_rows: list[list[CaptionedImage]] = field(default_factory=list)
    tables: list[ReportTable] = field(default_factory=list)
    legend: list[LegendEntry] = field(default_factory=list)
    is_compact: bool = False


@dataclass(frozen=True)
class Report:
    """The whole report. `scan_date` is patient data, so it is set only together with `patient`."""

    patient: str | None
    scan_date: date | None
    headline: str
    warnings: list[str]
    sections: list[ReportSection]
    notes: list[str]
    title: str = "Kidney tumor planning report"
    notice: str = NOTICE

    @property
    def patient_line(self) -> str:
        return f"Patient: {self.patient}" + (f" · CT of {self.scan_date}" if self.scan_date else "")
