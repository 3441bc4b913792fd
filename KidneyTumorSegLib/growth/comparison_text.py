"""Format a comparison as text for clinicians, and as JSON."""

import json
from collections.abc import Iterator

from .. import NOTICE
from ..measurement.staging import round_to_whole_mm
from .records import Comparison, LesionGrowth

LESION_STATUS_SUFFIXES = {
    "matched": "",
    "new": ": NEW",
    "vanished": ": no longer segmented",
    "unmatched": ": not matched",
}


def format_comparison_json(comparison: Comparison) -> str:
    """Return the contents of `comparison.json`."""
    return json.dumps(comparison.to_dict() | {"notice": NOTICE}, indent=2)


def format_comparison_lines(comparison: Comparison) -> Iterator[str]:
    """Yield the lines of the command's output: scans, lesions, then warnings."""
    yield from format_scan_titles(comparison)
    for number, lesion in enumerate(comparison.tumors, start=1):
        yield format_lesion_title(number, lesion)
        yield from (f"  {label}: {text}" for label, text in format_lesion_rows(lesion))
    if not comparison.tumors:
        yield "No tumor is segmented in any of the scans."
    for warning in comparison.warnings:
        yield f"Warning: {warning.message}"


def format_scan_titles(comparison: Comparison) -> Iterator[str]:
    """Yield a title for each scan, with its date, interval and contrast phase where known."""
    for index, phase in enumerate(comparison.phases):
        details = [comparison.dates[index]] if comparison.dates else []
        if index and comparison.intervals_days:
            details.append(f"{comparison.intervals_days[index - 1]:g} days later")
        details.append(f"{phase} phase" if phase else "phase unknown")
        yield f"Scan {index + 1}: {', '.join(details)}"


def format_lesion_title(number: int, lesion: LesionGrowth) -> str:
    """Return a title such as "Lesion 2, left upper pole, anterior: NEW"."""
    location = ", ".join(filter(None, (None if lesion.side else "side unknown", lesion.location)))
    return f"Lesion {number}, {location or lesion.side}{LESION_STATUS_SUFFIXES[lesion.status]}"


def format_lesion_size(lesion: LesionGrowth, scan_index: int) -> str:
    """Return the size in one scan: "26 mm", "at least 26 mm" or "none"."""
    if (size_mm := lesion.sizes_mm[scan_index]) is None:
        return "none"
    return f"{_format_lower_bound(lesion, scan_index)}{round_to_whole_mm(size_mm)} mm"


def format_lesion_rows(lesion: LesionGrowth) -> Iterator[tuple[str, str]]:
    """Yield a label for each measurement, with its value or the reason why it is missing."""
    sizes = (format_lesion_size(lesion, index) for index in range(len(lesion.sizes_mm)))
    volumes = (
        "none" if ml is None else f"{_format_lower_bound(lesion, index)}{ml:.1f} mL"
        for index, ml in enumerate(lesion.volumes_ml)
    )
    yield "Size", ", then ".join(sizes)
    yield "Volume", ", then ".join(volumes)
    if lesion.note:
        yield "Note", lesion.note
    if sum(number is not None for number in lesion.numbers) < 2:
        return
    if lesion.size_change_mm is None:
        yield "Change", f"not assessable ({lesion.withheld['size_change_mm']})"
        return
    diameters = ", then ".join(f"{mm:.1f} mm" for mm in filter(None, lesion.matched_diameters_mm))
    yield "Matched diameter", f"{diameters}; along the same directions, for the change and the rate"
    change = f"{lesion.size_change_mm:+.1f} mm, {lesion.volume_change_ml:+.1f} mL"
    if lesion.exceeds_repeatability is None:
        yield "Difference", f"{change}, which may not represent growth"
    else:
        relation = "exceeds" if lesion.exceeds_repeatability else "within"
        limit = f"the measurement variability of {lesion.repeatability_mm:g} mm"
        yield "Change", f"{change}; {relation} {limit}"
    if lesion.growth_mm_per_year is None:
        yield "Growth", f"not assessable ({lesion.withheld['growth_mm_per_year']})"
        return
    caveat = "" if lesion.exceeds_repeatability else ", which may represent no true change"
    yield "Growth", f"{lesion.growth_mm_per_year:+.1f} mm per year{caveat}"
    if lesion.doubling_time_days is None:
        yield "Doubling time", f"none ({lesion.withheld['doubling_time_days']})"
    else:
        yield "Doubling time", f"{lesion.doubling_time_days} days by volume{caveat}"


def _format_lower_bound(lesion: LesionGrowth, scan_index: int) -> str:
    return "at least " if lesion.cut_off[scan_index] else ""
