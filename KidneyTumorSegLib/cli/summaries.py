"""Terminal summaries of the results of `segment` and `measure`."""

from collections.abc import Sequence
from pathlib import Path

from ..cohort.index_page import ReviewStatus, get_review_status
from ..cohort.output_directory import BatchItemResult
from ..cohort.overview import INDEX_FILE_NAME
from ..formatting.measurement_text import (
    format_measurements,
    format_planning_measurements,
    format_t_category,
)
from ..formatting.summary_text import (
    format_count,
    format_no_tumor_message,
    format_numbered_items,
    format_tumor_size,
)
from ..measurement.records import Measurements


def format_case_details(heading: str, measurements: Measurements) -> str:
    """Format all of `measurements` as indented lines under `heading`."""
    lines = [*format_measurements(measurements), *format_planning_measurements(measurements)]
    return "\n  ".join([heading, *lines])


def format_case_line(name: str, measurements: Measurements) -> str:
    """Format one line with the case's `name`, its largest tumor and the findings to review."""
    if tumors := measurements.tumors:
        largest = tumors[0]
        prefix = "tumor" if len(tumors) == 1 else f"{len(tumors)} tumors, the largest"
        side = largest.side or "side unknown"
        parts = [f"{prefix} {side}, {format_tumor_size(largest)}, {format_t_category(largest)}"]
    else:
        parts = [format_no_tumor_message(measurements).lower().rstrip(".")]
    if uncertain := [number for number, tumor in enumerate(tumors, start=1) if tumor.check_outline]:
        parts.append(f"review the segmentation of {format_numbered_items('tumor', uncertain)}")
    if measurements.possible_lesions:
        parts.append(format_count(len(measurements.possible_lesions), "possible lesion"))
    if codes := dict.fromkeys(warning.code for warning in measurements.warnings):
        parts.append(f"warnings: {', '.join(codes)}")
    return f"{name}: {'; '.join(parts)}"


def format_batch_summary(results: Sequence[BatchItemResult], noun: str, output: Path) -> str:
    """Format the totals of a batch.

    Args:
        results: One result per input. One with both measurements and an error had an export fail.
        noun: Singular name of an input, such as "scan".
        output: The output directory.

    Returns:
        A line such as "12 scans: 10 done (3 to review), 1 done before, 1 failed. See ...".
    """
    measured = [result.measurements for result in results if result.measurements]
    review_count = list(map(get_review_status, measured)).count(ReviewStatus.NEEDS_REVIEW)
    failed_count = sum(bool(result.error) and not result.measurements for result in results)
    export_error_count = sum(bool(result.error and result.measurements) for result in results)
    skipped_count = len(results) - len(measured) - failed_count
    notes = [f"{review_count} to review"] if review_count else []
    if export_error_count:
        notes.append(f"{export_error_count} with a failed export")
    totals = [f"{len(measured)} done" + (f" ({', '.join(notes)})" if notes else "")]
    if skipped_count:
        totals.append(f"{skipped_count} done before")
    totals.append(f"{failed_count} failed")
    return (
        f"{format_count(len(results), noun)}: {', '.join(totals)}. See {output / INDEX_FILE_NAME}"
    )
