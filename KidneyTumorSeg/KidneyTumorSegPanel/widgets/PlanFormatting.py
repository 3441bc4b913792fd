"""Formats planning measurements for the panel, reusing the report's formatting where possible."""

from collections.abc import Iterator
from dataclasses import replace

from slicer.i18n import tr as _

from KidneyTumorSegLib.formatting.measurement_text import (
    format_component_basis,
    format_component_points,
    format_egfr,
    format_measurement_field,
    format_remaining_parenchyma,
)
from KidneyTumorSegLib.formatting.resection_text import (
    format_cut_structure,
    format_resection_extent,
    format_technique,
)
from KidneyTumorSegLib.formatting.summary_text import format_tumor_distances
from KidneyTumorSegLib.measurement.records import Kidney, Measurements, Tumor
from KidneyTumorSegLib.measurement.resection_records import ResectionOption
from KidneyTumorSegLib.planning.egfr import get_egfr_exclusion_reason
from KidneyTumorSegLib.planning.nephrometry.scores import MAYO_POINTS, SPARE_POINTS

from .FindingFormatting import formatSide

# The points for each value of a component, by component key. Other components score their value.
type PointTable = dict[str, dict[int | str, int]]


def getRenalComponentTitles() -> dict[str, str]:
    """Return the row title of each R.E.N.A.L. component, by component key."""
    return {
        "R": _("R: radius"),
        "E": _("E: exophytic/endophytic"),
        "N": _("N: nearness to sinus"),
        "A": _("A: anterior/posterior"),
        "L": _("L: polar location"),
        "hilar": _("h: hilar"),
    }


def getPaduaComponentTitles() -> dict[str, str]:
    """Return the row title of each PADUA component, by component key."""
    return {
        "polar": _("Polar location"),
        "E": _("Exophytic rate"),
        "rim": _("Renal rim"),
        "sinus": _("Renal sinus"),
        "collecting_system": _("Collecting system"),
        "size": _("Tumor size"),
    }


def getSpareComponentTitles() -> dict[str, str]:
    """Return the row title of each SPARE component, by component key."""
    return {key: getPaduaComponentTitles()[key] for key in SPARE_POINTS}


def getMayoComponentTitles() -> dict[str, str]:
    """Return the row title of each Mayo Adhesive Probability component, by component key."""
    return dict(zip(MAYO_POINTS, (_("Posterior fat"), _("Stranding")), strict=True))


def formatComponentRows(
    tumor: Tumor, titles: dict[str, str], pointsByValue: PointTable
) -> list[tuple[str, ...]]:
    """Return the title, points and underlying measurement of each score component in `titles`."""
    rows: list[tuple[str, ...]] = []
    for key, title in titles.items():
        component = tumor.components[key]
        points, basis = format_component_points(component), format_component_basis(component)
        if key in pointsByValue and component.value is not None:
            points = points.replace(str(component.value), str(pointsByValue[key][component.value]))
            if component.overruled is not None and component.estimated is not None:
                estimated = pointsByValue[key][component.estimated]
                basis = format_component_basis(replace(component, estimated=estimated))
        rows.append((title, points, basis))
    return rows


def iterResectionLines(measurements: Measurements, tumor: Tumor) -> Iterator[str]:
    """Yield the lines of the Resection tab: remaining parenchyma, predicted eGFR and distances."""
    for index, kidney in enumerate(measurements.kidneys):
        if remaining := format_remaining_parenchyma(measurements, index):
            yield f"{formatKidneyName(kidney)}: {remaining}"
    marginTitle = _("Parenchyma in this tumor's margin")
    yield from _iterFieldLine(tumor, "margin_parenchyma_ml", marginTitle, "{:.1f} mL")
    for field, title in (
        ("egfr_partial", _("eGFR after partial nephrectomy")),
        ("egfr", _("eGFR after radical nephrectomy")),
    ):
        if estimate := getattr(measurements, field):
            yield f"{title}: {format_egfr(estimate)}"
        elif reason := get_egfr_exclusion_reason(measurements, field):
            yield _("{title}: not assessable ({reason})").format(title=title, reason=reason)
    yield from _iterFieldLine(tumor, "contact_area_cm2", _("Contact surface area"), "{:.1f} cm²")
    yield from _iterFieldLine(tumor, "centrality_index", _("Centrality index"), "{:.1f}")
    for title, value in format_tumor_distances(tumor):
        yield f"{title}: {value}"


def formatOptionRow(option: ResectionOption) -> tuple[str, ...]:
    """Return a technique's name, lost parenchyma, predicted eGFR and what it opens or cuts."""
    egfr, consequences = "\N{EN DASH}", []
    if option.egfr:
        egfr = f"{'≥' if option.egfr.is_lower_bound else ''}{option.egfr.after}"
    for isTrue, text in (
        ((option.margin_mm or 0) < 0, _("TUMOR")),
        (option.opens_collecting_system, _("calyx")),
        (option.opens_sinus, _("sinus")),
        (option.cut_arteries, _("artery")),
        (option.cut_veins, _("vein")),
    ):
        consequences += [text] if isTrue else []
    name = format_technique(option).capitalize()
    return name, f"{option.lost_parenchyma_ml:.0f} mL", egfr, ", ".join(consequences)


def iterOptionLines(option: ResectionOption) -> Iterator[str]:
    """Yield a technique's findings, its extent, and its cuts as the 3D view numbers them."""
    if option.findings:
        yield " ".join(option.findings)
    yield format_resection_extent(option)
    for number, cut in enumerate(option.cuts, start=1):
        yield _("Cut {number}: {text}").format(number=number, text=format_cut_structure(cut))


def formatKidneyName(kidney: Kidney) -> str:
    """Return "Left kidney", "Right kidney", or a name that says that the side is unknown."""
    if kidney.side is None:
        return _("Kidney of unknown side")
    return _("{side} kidney").format(side=formatSide(kidney.side))


def _iterFieldLine(tumor: Tumor, field: str, title: str, template: str) -> Iterator[str]:
    """Yield the line of one tumor measurement, or nothing while it is still being computed."""
    if getattr(tumor, field) is not None or field in tumor.withheld:
        yield f"{title}: {format_measurement_field(tumor, field, template)}"
