"""Parse and validate the dates of the compared scans, and the intervals between them."""

from collections.abc import Sequence
from datetime import date
from itertools import pairwise

from ..utils.errors import InputError

MAX_INTERVAL_DAYS = 36_525


def parse_scan_dates(dates: Sequence[date | str], scan_count: int) -> list[date]:
    """Parse one date per scan.

    Args:
        dates: Dates, or ISO 8601 strings. Other formats, such as 03/04/2024, are ambiguous.
        scan_count: The expected number of dates.

    Returns:
        The dates, in the given order.

    Raises:
        InputError: If the count or a format is wrong.
    """
    if len(dates) != scan_count:
        raise InputError("the dates", f"expected {scan_count}, one per result, got {len(dates)}")
    parsed = []
    for number, value in enumerate(dates, start=1):
        try:
            parsed.append(date.fromisoformat(value.strip()) if isinstance(value, str) else value)
        except ValueError:
            cause = f"must have the format YYYY-MM-DD, got {value!r}"
            raise InputError(f"the date of scan {number}", cause) from None
    return parsed


def compute_intervals_days(dates: Sequence[date]) -> list[float]:
    """Return the days between consecutive dates; raise InputError unless they are in order."""
    days = [float(later.toordinal() - earlier.toordinal()) for earlier, later in pairwise(dates)]
    if min(days) < 0:
        raise InputError("the dates", "are out of order; give the earliest result first")
    return validate_intervals_days(days, len(dates))


def validate_intervals_days(days: float | Sequence[float], scan_count: int) -> list[float]:
    """Return `days` as a list; raise InputError unless it has one valid interval per scan pair."""
    intervals = [float(value) for value in (days if isinstance(days, Sequence) else [days])]
    if len(intervals) != scan_count - 1:
        cause = f"expected {scan_count - 1} for {scan_count} results, got {len(intervals)}"
        raise InputError("the intervals", cause)
    for interval in intervals:
        if not 0 <= interval <= MAX_INTERVAL_DAYS:
            cause = f"must be 0 to {MAX_INTERVAL_DAYS} days, got {interval:g}"
            raise InputError("the intervals", f"{cause}; give the earliest result first")
    return intervals
