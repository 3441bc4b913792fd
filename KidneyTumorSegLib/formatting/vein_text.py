"""Renal veins, vascular variants and venous thrombus as text."""

from collections.abc import Iterator

from ..measurement.records import Kidney, Measurements, Tumor
from ..measurement.study_records import VeinCourse
from .placeholders import format_not_assessable, format_side


def format_vein_measurements(measurements: Measurements) -> Iterator[str]:
    """Yield terminal lines for the veins of each kidney, or none if no kidney has any."""
    if not has_vein_measurements(measurements):
        return
    for kidney in measurements.kidneys:
        yield f"Kidney, {format_side(kidney.side)}: {format_vein_count(kidney)}"
        for number, course in enumerate(kidney.vein_courses, start=1):
            yield f"  Vein {number}: {format_vein_course(course)}"
        if kidney.vascular_variants:
            yield f"  {format_vascular_variants(kidney)}"


def has_vein_measurements(measurements: Measurements) -> bool:
    """Return whether any kidney has a vein count, a vein course or a vascular variant."""
    return any(
        kidney.veins is not None or kidney.vein_courses or kidney.vascular_variants
        for kidney in measurements.kidneys
    )


def format_vein_count(kidney: Kidney) -> str:
    """Return the number of renal veins, or why it is not assessable."""
    if kidney.veins is None:
        return f"number of veins {format_not_assessable(kidney.withheld.get('veins'))}"
    return f"{kidney.veins} {'vein' if kidney.veins == 1 else 'veins'} seen"


def format_vein_course(course: VeinCourse) -> str:
    """Return a renal vein's length, and whether it is retroaortic."""
    suffix = ", retroaortic" if course.is_retroaortic else ""
    return f"{course.length_mm:.0f} mm from the hilum to the vena cava{suffix}"


def format_vascular_variants(kidney: Kidney) -> str:
    """Return a line such as "Variant anatomy: precaval artery", or "" without a variant."""
    variants = ", ".join(kidney.vascular_variants)
    return variants and f"Variant anatomy: {variants}"


def format_thrombus(tumor: Tumor) -> str:
    """Return a line such as "Possible thrombus in the renal vein: cT3 if confirmed", or ""."""
    site = tumor.possible_thrombus
    return f"Possible thrombus in the {site}: cT3 if confirmed" if site else ""
