"""Compare one patient's results over time: match the lesions and compute their growth."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import accumulate, pairwise
from statistics import fmean

from ..case.case import Case
from ..formatting.summary_text import format_lesion_summary
from ..image.volume import Volume
from ..io.readers import PathSource
from ..measurement.records import QualityWarning
from ..measurement.warning_codes import ORIENTATION_CONTRADICTED
from ..utils.errors import InputError
from .growth_rates import UNKNOWN_INTERVAL_TEXT, compute_lesion_growth
from .kidney_registration import KidneyRegistration, register_kidney_surfaces
from .lesion_tracking import track_lesions
from .records import Comparison, LesionGrowth
from .scan_intervals import compute_intervals_days, parse_scan_dates, validate_intervals_days
from .time_points import TimePoint, find_demographic_mismatch, load_time_point

# Mean surface distance between the registered kidneys of one patient; see docs/growth.md.
MAX_SAME_PATIENT_DISTANCE_MM = 1.4
DICOM_INTERVAL_TOLERANCE_DAYS = 7
# Warnings of a single result that also affect its comparison.
INHERITED_WARNING_CODES = (
    ORIENTATION_CONTRADICTED,
    "hull_enlarges_tumors",
    "default_geometry",
    "empty_slices",
    "hu_offset",
    "nonstandard_reconstruction",
    "segments_merged",
)


class PatientMismatchError(InputError):
    """The compared scans may belong to different patients.

    Attributes:
        evidence: Display text that says what differs, and names no command-line option.
    """

    def __init__(self, evidence: str) -> None:
        advice = "If they are from one patient, confirm it (--same-patient)"
        super().__init__("the scans", f"may be from two patients: {evidence}. {advice}")
        self.evidence = evidence
        # Copying and pickling call the constructor with `args`.
        self.args = (evidence,)


def compare(
    *results: Case | PathSource | TimePoint,
    days: float | Sequence[float] | None = None,
    dates: Sequence[date | str] | None = None,
    cts: Sequence[PathSource | Volume] | None = None,
    same_patient: bool = False,
    keep_dates: bool = False,
) -> Comparison:
    """Match the tumors of two or more results, and compute their growth.

    Without `days` or `dates`, the study dates come from the DICOM headers of `cts` or of the
    results' exports.

    Args:
        results: Cases, result directories or masks, in chronological order.
        days: The interval from each scan to the next.
        dates: The date of each scan, as a `date` or as YYYY-MM-DD.
        cts: The CT of each result.
        same_patient: Turn a suspected patient mismatch into a warning.
        keep_dates: Include the dates, which are patient data, in the result.

    Returns:
        The matched lesions with their changes and growth rates.

    Raises:
        InputError: If an input is unreadable or inconsistent. It is a `PatientMismatchError` if
            the headers or the kidneys' shapes differ and `same_patient` is false.
    """
    if days is not None and dates is not None:
        raise InputError("the comparison", "takes days or dates, not both")
    time_points = load_time_points(results, cts)
    scan_dates, intervals_days = _resolve_scan_dates_and_intervals(time_points, days, dates)
    registrations = [
        register_kidney_surfaces(earlier.kidney_surfaces, later.kidney_surfaces)
        for earlier, later in pairwise(time_points)
    ]
    warnings = list(_collect_comparability_warnings(time_points))
    if intervals_days and _contradicts_study_dates(intervals_days, time_points):
        message = "The entered interval differs from the DICOM study dates: check it."
        warnings.append(QualityWarning("dates_disagree", message))
    if evidence := _find_patient_mismatch(time_points, registrations):
        if not same_patient:
            raise PatientMismatchError(evidence)
        message = f"Compared as one patient at your request, although {evidence}."
        warnings.insert(0, QualityWarning("patient_in_doubt", message))
    scan_days = intervals_days and list(accumulate(intervals_days, initial=0.0))
    tracks = track_lesions(time_points, registrations)
    lesions = tuple(compute_lesion_growth(track, time_points, scan_days) for track in tracks)
    warnings += _collect_scan_warnings(time_points, lesions)
    return Comparison(
        tumors=lesions,
        intervals_days=tuple(intervals_days) if intervals_days else None,
        phases=tuple(time_point.phase for time_point in time_points),
        kidney_gaps_mm=tuple(
            tuple(round(kidney.mean_distance_mm, 2) for kidney in kidneys)
            for kidneys in registrations
        ),
        warnings=tuple(warnings),
        dates=tuple(f"{day:%Y-%m-%d}" for day in scan_dates) if scan_dates and keep_dates else None,
        withheld={} if intervals_days else {"intervals_days": UNKNOWN_INTERVAL_TEXT},
    )


def load_time_points(
    results: Sequence[Case | PathSource | TimePoint],
    cts: Sequence[PathSource | Volume] | None = None,
) -> list[TimePoint]:
    """Load the inputs of `compare` once, so that `write_comparison` can reuse them.

    Args:
        results: Cases, result directories, masks or loaded time points.
        cts: The CT of each result.

    Returns:
        One time point per result.

    Raises:
        InputError: If there are fewer than two results, the number of CTs differs, an input is
            unreadable, or a result has no kidney.
    """
    if len(results) < 2:
        raise InputError("the comparison", f"needs at least 2 results, got {len(results)}")
    if cts and len(cts) != len(results):
        raise InputError("the CTs", f"expected {len(results)}, one per result, got {len(cts)}")
    scans: Sequence[PathSource | Volume | None] = cts or [None] * len(results)
    time_points = [
        result if isinstance(result, TimePoint) else load_time_point(result, ct)
        for result, ct in zip(results, scans, strict=True)
    ]
    for number, time_point in enumerate(time_points, start=1):
        if not time_point.case.instances.kidneys:
            raise InputError(f"scan {number}", "has no kidney to compare")
    return time_points


def _resolve_scan_dates_and_intervals(
    time_points: list[TimePoint],
    days: float | Sequence[float] | None,
    dates: Sequence[date | str] | None,
) -> tuple[list[date] | None, list[float] | None]:
    """Return the scan dates and the intervals in days, each None if unknown."""
    if days is not None:
        return None, validate_intervals_days(days, len(time_points))
    if dates is not None:
        scan_dates = parse_scan_dates(dates, len(time_points))
    else:
        scan_dates = [day for time_point in time_points if (day := time_point.study_date)]
        if len(scan_dates) < len(time_points):
            return None, None
    return scan_dates, compute_intervals_days(scan_dates)


def _contradicts_study_dates(intervals_days: list[float], time_points: list[TimePoint]) -> bool:
    date_pairs = pairwise(time_point.study_date for time_point in time_points)
    return any(
        earlier and later and abs((later - earlier).days - days) > DICOM_INTERVAL_TOLERANCE_DAYS
        for (earlier, later), days in zip(date_pairs, intervals_days, strict=True)
    )


def _find_patient_mismatch(
    time_points: list[TimePoint], registrations: list[list[KidneyRegistration]]
) -> str | None:
    """Return display text for the first sign that the scans are from different patients."""
    if attribute := find_demographic_mismatch(time_points):
        return f"their DICOM headers differ in {attribute}"
    for number, kidneys in enumerate(registrations, start=1):
        scans = f"scans {number} and {number + 1}"
        if not kidneys:
            return f"no kidney could be registered between {scans}"
        distance_mm = fmean(kidney.mean_distance_mm for kidney in kidneys)
        if distance_mm > MAX_SAME_PATIENT_DISTANCE_MM:
            return f"the kidneys of {scans} differ in shape, by {distance_mm:.1f} mm on average"
    return None


def _collect_comparability_warnings(time_points: list[TimePoint]) -> Iterator[QualityWarning]:
    phases = {time_point.phase for time_point in time_points}
    if len(phases - {None}) > 1:
        yield QualityWarning(
            "different_phases",
            "The scans have different contrast phases, which alone can change a diameter by a"
            " centimeter or obscure a tumor. Compare scans of the same phase.",
        )
    elif None in phases:
        yield QualityWarning(
            "phase_unknown",
            "A scan's contrast phase is unknown. Growth is valid only if all scans have the same"
            " phase: check this.",
        )
    cases = [time_point.case for time_point in time_points]
    if len({(case.model, bool(case.edited)) for case in cases if case.model}) > 1:
        yield QualityWarning(
            "outlined_differently",
            "The segmentations are from different models, or only some were edited. This alone can"
            " change a size: check that they are consistent.",
        )


def _collect_scan_warnings(
    time_points: list[TimePoint], lesions: Sequence[LesionGrowth]
) -> Iterator[QualityWarning]:
    """Yield each scan's own warnings, which identify a tumor by its number in the comparison."""
    for scan_number, time_point in enumerate(time_points, start=1):
        measurements = time_point.case.annotated_measurements
        for lesion_number, lesion in enumerate(lesions, start=1):
            if (tumor_number := lesion.numbers[scan_number - 1]) is None:
                continue
            tumor = measurements.tumors[tumor_number - 1]
            message = f"Scan {scan_number}: review the segmentation of lesion {lesion_number}"
            if tumor.implausible:
                aspects = " and ".join(tumor.implausible)
                yield QualityWarning("implausible_tumor", f"{message}: implausible {aspects}.")
            elif tumor.check_outline:
                yield QualityWarning("check_outline", f"{message}.")
        for possible_lesion in time_point.case.study_measurements.possible_lesions:
            summary = format_lesion_summary(possible_lesion).removesuffix(".")
            message = f"Scan {scan_number}: possible lesion, not compared: {summary}."
            yield QualityWarning("possible_lesion", message)
        for warning in measurements.warnings:
            if warning.code in INHERITED_WARNING_CODES:
                yield QualityWarning(warning.code, f"Scan {scan_number}: {warning.message}")
