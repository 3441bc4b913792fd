"""Layout of the report on A4 pages, each with the research-use notice and any patient name."""

import io
from collections.abc import Iterator
from html import escape
from itertools import batched, groupby

from reportlab import platypus, rl_config
from reportlab.lib.enums import TA_RIGHT
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable

from ...rendering.colors import to_hex_color
from ...rendering.drawing import CaptionedImage
from .document import LegendEntry, Report, ReportSection, ReportTable
from .pdf_fonts import BOLD_FONT, REGULAR_FONT, convert_to_markup, load_font

PAGE_MARGIN_PT, FOOTER_HEIGHT_PT = 12 * mm, 5 * mm
GUTTER_PT, IMAGE_GAP_PT = 6 * mm, 1.5 * mm
FRAME_WIDTH_PT = A4[0] - 2 * PAGE_MARGIN_PT
FRAME_HEIGHT_PT = A4[1] - 2 * PAGE_MARGIN_PT - FOOTER_HEIGHT_PT
COLUMN_WIDTH_PT = (FRAME_WIDTH_PT - GUTTER_PT) / 2
MAX_IMAGE_HEIGHT_PT, THUMBNAIL_HEIGHT_PT = 75 * mm, 40 * mm
MIN_SECTION_HEIGHT_PT = 20 * mm
MAX_FOOTER_NAME_LENGTH = 40
# A longer table may not fit on one page.
MAX_UNSPLIT_ROW_COUNT = 20
BODY_HEX, MUTED_HEX, HEADING_HEX, NOTICE_HEX = "#1b2430", "#55606e", "#1d4f7c", "#a3261b"
BORDER_HEX, WARNING_BACKGROUND_HEX = "#dde2e8", "#fff3d1"
ALL_CELLS = ((0, 0), (-1, -1))
UNPADDED_STYLE = [
    ("VALIGN", *ALL_CELLS, "TOP"),
    *((f"{side}PADDING", *ALL_CELLS, 0) for side in ("LEFT", "RIGHT", "TOP", "BOTTOM")),
]

# ASCII85 encoding of images is slow, and makes them 25% larger.
rl_config.useA85 = 0


def render_report_pdf(report: Report) -> bytes:
    """Return the report as a PDF file."""
    for font in (REGULAR_FONT, BOLD_FONT):
        load_font(font)

    def draw_footer(canvas: Canvas, document: platypus.BaseDocTemplate) -> None:
        canvas.setFont(REGULAR_FONT, 6.5)
        canvas.setFillColor(MUTED_HEX)
        canvas.drawString(PAGE_MARGIN_PT, PAGE_MARGIN_PT, report.notice)
        name = f"{report.patient[:MAX_FOOTER_NAME_LENGTH]} · " if report.patient else ""
        style = ParagraphStyle(
            "footer",
            fontName=REGULAR_FONT,
            fontSize=6.5,
            leading=6.5,
            textColor=MUTED_HEX,
            alignment=TA_RIGHT,
        )
        markup = convert_to_markup(f"{name}Page {document.page}", REGULAR_FONT)
        paragraph = platypus.Paragraph(markup, style)
        paragraph.wrapOn(canvas, FRAME_WIDTH_PT, FOOTER_HEIGHT_PT)
        paragraph.drawOn(canvas, PAGE_MARGIN_PT, PAGE_MARGIN_PT)

    bottom_pt = PAGE_MARGIN_PT + FOOTER_HEIGHT_PT
    frame = platypus.Frame(PAGE_MARGIN_PT, bottom_pt, FRAME_WIDTH_PT, FRAME_HEIGHT_PT, 0, 0, 0, 0)
    page, buffer = platypus.PageTemplate(frames=[frame], onPage=draw_footer), io.BytesIO()
    document = platypus.BaseDocTemplate(
        buffer, pagesize=A4, pageTemplates=[page], title=report.title
    )
    document.build(list(_iter_report_flowables(report)))
    return buffer.getvalue()


def _iter_report_flowables(report: Report) -> Iterator[Flowable]:
    yield _create_paragraph(report.title, 11, BOLD_FONT, MUTED_HEX, space_after_pt=2)
    if report.patient:
        yield _create_paragraph(report.patient_line, 10, BOLD_FONT, space_after_pt=2)
    yield _create_paragraph(report.notice, 7.5, color=NOTICE_HEX, space_after_pt=6)
    yield _create_paragraph(report.headline, 13, BOLD_FONT, space_after_pt=5)
    if report.warnings:
        rows = [[_create_paragraph(warning)] for warning in report.warnings]
        style = [("BACKGROUND", *ALL_CELLS, WARNING_BACKGROUND_HEX)]
        yield platypus.Table(rows, [FRAME_WIDTH_PT], style=style)
    for section in report.sections:
        yield from _create_section_flowables(section)
    yield platypus.Spacer(0, 10)
    for note in report.notes:
        yield _create_paragraph(note, 7, color=MUTED_HEX, space_after_pt=2)


def _create_section_flowables(section: ReportSection) -> list[Flowable]:
    heading = [
        platypus.Spacer(0, 9),
        _create_paragraph(section.title, 10, BOLD_FONT, HEADING_HEX),
        platypus.HRFlowable("100%", 0.8, color=HEADING_HEX, spaceAfter=3),
        *(_create_paragraph(text, space_after_pt=2) for text in section.paragraphs),
    ]
    body = [_create_image_row(row, section.is_compact) for row in section.image_rows]
    if section.legend:
        body.append(_create_legend(section.legend))
    for is_paired, tables in groupby(
        section.tables, lambda t: not (t.is_full_width or _exceeds_unsplit_row_limit(t))
    ):
        if is_paired:
            body += map(_create_table_pair, batched(tables, 2))
        else:
            body += [_create_table(table, FRAME_WIDTH_PT) for table in tables]
    # A heading stays with its first images and their legend, or its first table,
    # unless that may not fit on one page.
    if section.image_rows or (section.tables and not _exceeds_unsplit_row_limit(section.tables[0])):
        count = 2 if section.legend and len(section.image_rows) == 1 else 1
        return [platypus.KeepTogether(heading + body[:count]), *body[count:]]
    return [platypus.CondPageBreak(MIN_SECTION_HEIGHT_PT), *heading, *body]


def _exceeds_unsplit_row_limit(table: ReportTable) -> bool:
    return len(table.rows) > MAX_UNSPLIT_ROW_COUNT


def _create_paragraph(
    text: str,
    font_size_pt: float = 8,
    font: str = REGULAR_FONT,
    color: str = BODY_HEX,
    space_after_pt: float = 0,
) -> Flowable:
    style = ParagraphStyle(
        "text",
        fontName=font,
        fontSize=font_size_pt,
        leading=1.25 * font_size_pt,
        textColor=color,
        spaceAfter=space_after_pt,
    )
    return platypus.Paragraph(convert_to_markup(text, font), style)


def _create_legend(legend: list[LegendEntry]) -> Flowable:
    entries = (
        f'<font color="{to_hex_color(color)}">■</font>&nbsp;{escape(name).replace(" ", "&nbsp;")}'
        for color, name in legend
    )
    style = ParagraphStyle("legend", fontName=REGULAR_FONT, fontSize=7, textColor=MUTED_HEX)
    return platypus.Paragraph(" &nbsp; ".join(entries), style)


def _create_image_row(images: list[CaptionedImage], is_compact: bool) -> Flowable:
    width_px, height_px = ImageReader(io.BytesIO(images[0].jpeg)).getSize()
    max_height_pt = (
        THUMBNAIL_HEIGHT_PT if is_compact or images[0].is_thumbnail else MAX_IMAGE_HEIGHT_PT
    )
    max_width_pt = (FRAME_WIDTH_PT + IMAGE_GAP_PT) / len(images) - IMAGE_GAP_PT
    width_pt = min(max_width_pt, max_height_pt * width_px / height_px)
    height_pt = width_pt * height_px / width_px
    cells = [
        [platypus.Image(io.BytesIO(image.jpeg), width_pt, height_pt) for image in images],
        [_create_paragraph(image.caption, 7, color=MUTED_HEX) for image in images],
    ]
    widths_pt = [*[width_pt + IMAGE_GAP_PT] * (len(images) - 1), width_pt]
    style = [*UNPADDED_STYLE, ("NOSPLIT", *ALL_CELLS), ("BOTTOMPADDING", *ALL_CELLS, 1.5)]
    return platypus.Table(cells, widths_pt, style=style, hAlign="LEFT", spaceBefore=2, spaceAfter=2)


def _create_table_pair(tables: tuple[ReportTable, ...]) -> Flowable:
    """Lay out one or two tables in half-width columns."""
    cells = [_create_table(table, COLUMN_WIDTH_PT) for table in tables]
    if len(cells) == 1:
        return cells[0]
    widths_pt = [COLUMN_WIDTH_PT + GUTTER_PT, COLUMN_WIDTH_PT]
    return platypus.Table([cells], widths_pt, style=UNPADDED_STYLE, hAlign="LEFT", spaceBefore=4)


def _create_table(table: ReportTable, width_pt: float) -> Flowable:
    widths_pt = [fraction * width_pt for fraction in table.column_fractions]
    header_rows = []
    style: list[tuple[object, ...]] = [
        *UNPADDED_STYLE,
        ("TOPPADDING", *ALL_CELLS, 1.5),
        ("BOTTOMPADDING", *ALL_CELLS, 2),
        ("RIGHTPADDING", *ALL_CELLS, 3),
        ("LINEBELOW", *ALL_CELLS, 0.4, BORDER_HEX),
    ]
    if not _exceeds_unsplit_row_limit(table):
        style.append(("NOSPLIT", *ALL_CELLS))
    if table.title:
        title = _create_paragraph(table.title, 8.5, BOLD_FONT)
        header_rows.append([title, *[""] * (len(widths_pt) - 1)])
        style.append(("SPAN", (0, 0), (-1, 0)))
    if table.header:
        header_rows.append([_create_paragraph(cell, 7, color=MUTED_HEX) for cell in table.header])
    rows = [[_create_paragraph(cell) for cell in row] for row in table.rows]
    return platypus.Table(
        header_rows + rows,
        widths_pt,
        style=style,
        hAlign="LEFT",
        spaceBefore=4,
        repeatRows=len(header_rows),
    )
