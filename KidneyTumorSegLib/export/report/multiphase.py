"""The report's text, tables and images on enhancement, cysts, vessels and territories."""

from collections.abc import Iterator

import numpy as np
from PIL import ImageDraw

from ...case.case import Case
from ...formatting import multiphase_text, summary_text, vein_text
from ...formatting.placeholders import format_side
from ...image.volume import Volume
from ...measurement.records import Cyst, Kidney, Measurements, PossibleLesion, Tumor
from ...rendering.colors import CALIPER_COLOR, LESION_COLOR, to_rgb8
from ...rendering.drawing import CaptionedImage, draw_text, encode_jpeg, render_grayscale
from ...rendering.slice_renderer import AXIAL, SliceRenderer
from ...terminology.labels import LABEL_COLORS, TUMOR
from ...vessels.mip import ArteryMip
from .document import ReportTable, TableRow
from .tables import ReportTableBuilder

MIN_PHASE_VIEW_WIDTH_MM = 80
MIP_WIDTH_PX = 1000
OSTIUM_MARKER_RADIUS_MM = 6
MAX_LISTED_SIMPLE_CYSTS = 6


def render_phase_views(
    case: Case, mass: Tumor | PossibleLesion, mask: Volume | None
) -> list[CaptionedImage]:
    """Render the same axial slice through a mass in each registered phase.

    Args:
        case: The case.
        mass: The tumor or possible lesion.
        mask: Its segmentation, or None to draw a dashed circle.

    Returns:
        One thumbnail per phase, or none for a single-phase study.
    """
    point_mm, diameter_mm, images = mass.point_ras_mm, mass.axial_long_axis_mm, []
    for phase, scan in case.get_registered_phases(point_mm).items():
        renderer = SliceRenderer(AXIAL, point_mm, max(MIN_PHASE_VIEW_WIDTH_MM, 1.5 * diameter_mm))
        renderer.draw_ct(scan)
        if mask:
            renderer.draw_mask(mask, LABEL_COLORS[TUMOR])
        else:
            renderer.draw_dashed_circle(point_mm, diameter_mm, LESION_COLOR)
        hu = (mass.attenuation_hu or {}).get(phase)
        caption = phase.capitalize() + ("" if hu is None else f": {round(hu)}\N{NO-BREAK SPACE}HU")
        jpeg = renderer.to_jpeg(summary_text.has_reliable_orientation(case.measurements))
        images.append(CaptionedImage(jpeg, caption, is_thumbnail=True))
    return images


def format_enhancement_lines(mass: Tumor | PossibleLesion, tables: ReportTableBuilder) -> list[str]:
    """Return a line on enhancement, or none if it would only repeat a footnote of `tables`."""
    if mass.enhancement:
        attenuation = multiphase_text.format_attenuation(mass)
        return [f"Enhancement: {multiphase_text.format_enhancement(mass)}; {attenuation}."]
    reason = mass.withheld.get("enhancement")
    if not reason or (tables.has_footnote(reason) and not mass.contains_fat):
        return []
    fat = " It contains fat." if mass.contains_fat else ""
    return [f"Enhancement: {tables.cite_missing_reason(reason)}.{fat}"]


def build_cyst_tables(measurements: Measurements) -> list[ReportTable]:
    """Return a table of the largest cysts and all suspicious ones, or none without cysts."""
    cysts = measurements.cysts
    suspicious_points = [lesion.point_ras_mm for lesion in measurements.possible_lesions]
    rows = [
        _format_cyst_row(cyst)
        for index, cyst in enumerate(cysts)
        if index < MAX_LISTED_SIMPLE_CYSTS
        or cyst.enhancement in ("enhancing", "indeterminate")
        or cyst.point_ras_mm in suspicious_points
    ]
    title = f"Cysts ({len(rows)} of {len(cysts)})" if len(rows) < len(cysts) else "Cysts"
    return [ReportTable(title, (0.2, 0.2, 0.6), rows)] if rows else []


def format_vessel_lines(measurements: Measurements, tables: ReportTableBuilder) -> Iterator[str]:
    """Yield each kidney's arteries, veins and variants. Missing values cite `tables`' footnotes."""
    for index, kidney in enumerate(measurements.kidneys):
        count = multiphase_text.format_artery_count(kidney)
        if kidney.arteries is None:
            reason = kidney.withheld.get("arteries")
            count = f"number of arteries {tables.cite_missing_reason(reason)}"
        courses = "".join(
            f" Artery {number} {multiphase_text.format_artery_course(course)}."
            for number, course in enumerate(kidney.artery_courses, start=1)
        )
        name = summary_text.format_kidney_name(measurements, index)
        yield f"{name}: {count}.{courses}"
        if kidney.veins is not None or kidney.vein_courses or "veins" in kidney.withheld:
            yield f"{name}: {_format_veins(kidney, tables)}"
        if variants := vein_text.format_vascular_variants(kidney):
            yield f"{name}. {variants}."
    if reason := measurements.withheld.get("clamp"):
        yield f"Clamp: {tables.cite_missing_reason(reason)}."


def build_territory_table(kidney: Kidney) -> ReportTable:
    """Return each arterial territory's fraction of the parenchyma and of the tumor beds."""
    rows: list[TableRow] = []
    for number, territory in enumerate(kidney.territories or (), start=1):
        tumor_beds = "; ".join(
            f"tumor {tumor_number}: {text}"
            for tumor_number, text in multiphase_text.format_tumor_bed_fractions(territory).items()
        )
        limits = territory.parenchyma_share_limits
        fraction = multiphase_text.format_fraction(territory.parenchyma_share, limits)
        rows.append((str(number), fraction, tumor_beds))
    return ReportTable("", (0.16, 0.34, 0.5), rows, ("Territory", "Parenchyma", "Tumor bed"))


def render_artery_mip(mip: ArteryMip, show_orientation: bool) -> CaptionedImage:
    """Render the maximum intensity projection, with a circle at each renal artery's ostium."""
    scale = MIP_WIDTH_PX / mip.hu.shape[1]
    image = render_grayscale(mip.hu, mip.window_hu, (MIP_WIDTH_PX, round(scale * len(mip.hu))))
    draw, radius_px = ImageDraw.Draw(image), OSTIUM_MARKER_RADIUS_MM * scale / mip.pixel_mm
    for origin_px in mip.origins_px:
        center_px = (np.add(origin_px, 0.5) * scale).tolist()
        draw.circle(center_px, radius_px, outline=to_rgb8(CALIPER_COLOR), width=2)
    if show_orientation:
        draw_text(draw, (24, 30), "R", 36)
        draw_text(draw, (MIP_WIDTH_PX - 24, 30), "L", 36)
    caption = "Coronal curved-slab MIP. Circles: the renal artery ostia."
    return CaptionedImage(encode_jpeg(image), caption)


def _format_veins(kidney: Kidney, tables: ReportTableBuilder) -> str:
    count = vein_text.format_vein_count(kidney)
    if kidney.veins is None:
        count = f"number of veins {tables.cite_missing_reason(kidney.withheld.get('veins'))}"
    courses = "".join(
        f" Vein {number} runs {vein_text.format_vein_course(course)}."
        for number, course in enumerate(kidney.vein_courses, start=1)
    )
    return f"{count}.{courses}"


def _format_cyst_row(cyst: Cyst) -> TableRow:
    return (
        format_side(cyst.side).capitalize(),
        summary_text.format_length_mm(cyst.axial_long_axis_mm),
        multiphase_text.format_enhancement(cyst)
        if cyst.enhancement
        else f"{cyst.volume_ml:.1f} mL",
    )
