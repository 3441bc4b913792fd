"""Headlines, warnings and key measurements for the report, the 3D model and the index page."""

from collections.abc import Iterable, Iterator

from ..case.case import Case
from ..measurement.records import Measurements, PossibleLesion, Tumor
from ..measurement.staging import round_to_whole_mm
from ..measurement.warning_codes import DEFAULT_GEOMETRY, ORIENTATION_CONTRADICTED
from .measurement_text import (
    format_distance,
    format_egfr,
    format_kidney_volume,
    format_lesion_reason,
    format_mayo_score,
    format_padua_score,
    format_remaining_parenchyma,
    format_renal_score,
    format_spare_score,
    format_t_category,
)
from .multiphase_text import format_artery_count, format_enhancement, format_territory
from .placeholders import format_side
from .resection_text import (
    format_access_values,
    format_resection_basis,
    format_resection_lines,
    format_resection_title,
)
from .vein_text import format_vascular_variants, format_vein_count, format_vein_course

# These warnings affect no measurement, or their content is elsewhere on the page.
OMITTED_WARNING_CODES = ("gpu_failed", "no_kidney_found", "series_chosen")
# Replacements for messages that address the operator rather than the clinician.
CLINICAL_WARNING_MESSAGES = {
    "other_body": "The study contains a series that may be another patient's. It was not used.",
    "stray_marks": "The segmentation has a few stray marks, which all measurements exclude.",
    "tumor_like_a_kidney": "A tumor or cyst has the size and position of the contralateral kidney:"
    " verify that it is not that kidney.",
    "better_phase": "Another phase of the study shows tumors better than the segmented phase.",
    "hull_enlarges_tumors": "This segmentation method overestimates tumor size.",
}


def has_reliable_orientation(measurements: Measurements) -> bool:
    """Return whether images may be labeled with left and right."""
    return not any(map(measurements.has_warning, (ORIENTATION_CONTRADICTED, DEFAULT_GEOMETRY)))


def get_segmented_phase(measurements: Measurements) -> str | None:
    """Return the contrast phase of the segmented series, or None if it is unknown."""
    return next((phase.phase for phase in measurements.phases if phase.outlined), None)


def format_kidney_name(measurements: Measurements, kidney_index: int) -> str:
    """Return "Left kidney" or "Right kidney", or "Kidney 1" if the side is unknown."""
    side = measurements.kidneys[kidney_index].side
    return f"{side.title()} kidney" if side else f"Kidney {kidney_index + 1}"


def format_headline(case: Case) -> str:
    """Return a summary of the index tumor, which always mentions any possible lesions."""
    measurements, number = case.measurements, case.report_tumor_number
    tumors, lesions = measurements.tumors, measurements.possible_lesions
    cyst_count = sum(lesion.is_cyst for lesion in lesions)
    counts = {"possible lesion": len(lesions) - cyst_count, "suspicious cyst": cyst_count}
    findings = " and ".join(format_count(count, noun) for noun, count in counts.items() if count)
    review_note = f"{findings} to review"
    if tumors:
        name = "Tumor" if len(tumors) == 1 else f"Tumor {number} of {len(tumors)}"
        headline = f"{name}, {format_tumor_summary(tumors[number - 1])}"
        sentences = [headline]
        for other_number, tumor in enumerate(tumors, start=1):
            if tumor.possible_thrombus and other_number != number:
                sentences.append(f"Tumor {other_number} has possible venous thrombus")
        return ". ".join([*sentences, review_note] if lesions else sentences)
    message = format_no_tumor_message(measurements)
    if not lesions:
        return message
    largest = max(lesions, key=lambda lesion: lesion.axial_long_axis_mm)
    qualifier = "the largest " if len(lesions) > 1 else ""
    return f"{review_note}: {qualifier}{format_lesion_summary(largest)}. {message}"


def format_no_tumor_message(measurements: Measurements) -> str:
    """Return the finding of a case without tumors. Possible lesions rule out "No tumor found"."""
    if measurements.possible_lesions:
        return "No tumor is segmented."
    return "No tumor found." if measurements.kidneys else "No kidney found."


def format_tumor_summary(tumor: Tumor) -> str:
    """Return location, size and T category: "LEFT upper pole: 28 mm, cT1a by size"."""
    location, size = format_tumor_location(tumor), format_tumor_size(tumor)
    return f"{location}: {size}, {format_t_category(tumor)} by size"


def format_lesion_name(lesion: PossibleLesion, number: int) -> str:
    """Return "Possible lesion 2", with "(cyst)" appended if it is segmented as a cyst."""
    return f"Possible lesion {number}" + (" (cyst)" if lesion.is_cyst else "")


def format_lesion_summary(lesion: PossibleLesion) -> str:
    """Return size and side, such as "about 12 mm, LEFT side"."""
    size = format_length_mm(lesion.axial_long_axis_mm)
    return f"about {size}, {format_emphasized_side(lesion.side)}"


def format_tumor_location(tumor: Tumor) -> str:
    """Return the tumor's location, with the side in uppercase."""
    if tumor.side and tumor.location and tumor.location != tumor.side:
        return tumor.location.replace(tumor.side, tumor.side.upper(), 1)
    side = format_emphasized_side(tumor.side)
    return f"{side}, {tumor.location}" if tumor.location and not tumor.side else side


def format_emphasized_side(side: str | None) -> str:
    """Return "LEFT side", "RIGHT side" or "side unknown"."""
    return f"{side.upper()} side" if side else format_side(side)


def format_tumor_size(tumor: Tumor) -> str:
    """Return the staging size, as a lower bound if the scan truncates the tumor."""
    return ("at least " if tumor.cut_off else "") + format_length_mm(tumor.size_mm)


def format_length_mm(length_mm: float) -> str:
    """Return a length in whole millimeters, rounded as for staging."""
    return f"{round_to_whole_mm(length_mm)} mm"


def format_count(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 tumor" or "2 tumors"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def format_numbered_items(noun: str, numbers: Iterable[int]) -> str:
    """Return a noun with one or more numbers, such as "tumor 2" or "tumors 1, 3 and 4"."""
    *leading, last = map(str, numbers)
    return f"{noun}s {', '.join(leading)} and {last}" if leading else f"{noun} {last}"


def split_paragraphs(text: str) -> list[str]:
    """Return the nonblank lines of the user's free text."""
    return [line.strip() for line in text.splitlines() if line.strip()]


def format_report_warnings(measurements: Measurements) -> Iterator[str]:
    """Yield warnings about uncertain segmentations, bilateral tumors and scan quality."""
    tumors = measurements.tumors
    if numbers := [n for n, tumor in enumerate(tumors, start=1) if tumor.check_outline]:
        yield f"Uncertain segmentation: review {format_numbered_items('tumor', numbers)} on the CT."
    if len({tumor.kidney_index for tumor in tumors} - {None}) > 1:
        yield "Bilateral tumors."
    yield from format_quality_warnings(measurements)


def format_quality_warnings(measurements: Measurements) -> list[str]:
    """Return the distinct warnings about the scan and the mask that concern a clinician."""
    messages = (
        CLINICAL_WARNING_MESSAGES.get(warning.code, warning.message)
        for warning in measurements.warnings
        if warning.code not in OMITTED_WARNING_CODES
    )
    return list(dict.fromkeys(messages))


def format_key_measurements(measurements: Measurements) -> Iterator[tuple[str, list[str]]]:
    """Yield a title and lines for each finding. Missing measurements are omitted."""
    for number, tumor in enumerate(measurements.tumors, start=1):
        lines = list(_format_key_tumor_lines(tumor))
        for access in measurements.tumor_access:
            if access.tumor_number == number:
                lines += map(": ".join, format_access_values(access))
        yield f"Tumor {number}", lines
    for comparison in measurements.resections:
        yield format_resection_title(comparison), list(format_resection_lines(comparison))
    for number, lesion in enumerate(measurements.possible_lesions, start=1):
        summary = format_lesion_summary(lesion)
        line = f"Not segmented as a tumor: {summary}{format_lesion_reason(lesion)}"
        yield format_lesion_name(lesion, number), [line]
    for index in range(len(measurements.kidneys)):
        lines = list(_format_key_kidney_lines(measurements, index))
        yield format_kidney_name(measurements, index), lines
    if measurements.clamp:
        yield "Clamp", [measurements.clamp.summary]
    estimates = {"partial": measurements.egfr_partial, "radical": measurements.egfr}
    if lines := [
        f"After {operation} nephrectomy: {format_egfr(estimate)}"
        for operation, estimate in estimates.items()
        if estimate
    ]:
        yield "eGFR", lines


def format_tumor_distances(tumor: Tumor) -> Iterator[tuple[str, str]]:
    """Yield a label and a value for each measured distance from the tumor to a structure."""
    if tumor.sinus_distance_mm is not None:
        yield "To the sinus", format_distance(tumor.sinus_distance_mm)
    if tumor.collecting_system_distance_mm is not None:
        yield "To the collecting system", format_distance(tumor.collecting_system_distance_mm)
    if tumor.vein_distance_mm is not None:
        yield "To the nearest vein", format_distance(tumor.vein_distance_mm)
    for distance in tumor.distances:
        yield f"To {distance.name}", format_distance(distance.distance_mm)


def format_nephrometry_scores(tumor: Tumor) -> str:
    """Return the R.E.N.A.L. and PADUA scores, omitting any that is not assessable."""
    renal = tumor.renal_score and f"R.E.N.A.L. {format_renal_score(tumor)}"
    padua = tumor.padua_range and f"PADUA {format_padua_score(tumor)}"
    return "; ".join(score for score in (renal, padua) if score)


def format_additional_scores(tumor: Tumor) -> Iterator[str]:
    """Yield the SPARE and Mayo Adhesive Probability scores, omitting any that is not assessable."""
    if tumor.spare_score is not None:
        yield f"SPARE {format_spare_score(tumor)}"
    if tumor.mayo_adhesive_range:
        yield f"Mayo Adhesive Probability {format_mayo_score(tumor)}"


def _format_key_tumor_lines(tumor: Tumor) -> Iterator[str]:
    yield f"{format_tumor_summary(tumor)}; {tumor.volume_ml:.1f} mL"
    if scores := format_nephrometry_scores(tumor):
        yield scores
    yield from format_additional_scores(tumor)
    if tumor.enhancement:
        yield f"Enhancement: {format_enhancement(tumor)}"
    for label, distance in format_tumor_distances(tumor):
        yield f"{label}: {distance}"


def _format_key_kidney_lines(measurements: Measurements, kidney_index: int) -> Iterator[str]:
    kidney = measurements.kidneys[kidney_index]
    yield format_kidney_volume(kidney)
    if kidney.remaining_share is not None:
        remaining = format_remaining_parenchyma(measurements, kidney_index)
        yield f"With {format_resection_basis(measurements, kidney_index)}, {remaining}"
    if kidney.arteries:
        yield format_artery_count(kidney)
    if kidney.veins:
        yield format_vein_count(kidney)
    for number, course in enumerate(kidney.vein_courses, start=1):
        yield f"Vein {number}: {format_vein_course(course)}"
    if kidney.vascular_variants:
        yield format_vascular_variants(kidney)
    for number, territory in enumerate(kidney.territories or (), start=1):
        yield f"Territory {number}: {format_territory(territory)}"
