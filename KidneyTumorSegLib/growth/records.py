"""Result records of `compare`. Their field names are the keys of `comparison.json`.

A lesion's tuples have one element per scan, in chronological order, with None where it is absent.
"""

from typing import Any, Literal

from ..measurement.records import Point, QualityWarning, Side
from ..utils.serialization import stored_dataclass, stored_field, to_json_value

# "unmatched": present in one scan, and no other scan could show it as a separate lesion.
type LesionStatus = Literal["matched", "new", "vanished", "unmatched"]


@stored_dataclass
class LesionGrowth:
    """One lesion across all scans.

    Changes are from the first scan that contains it to the last; rates are fitted to all of those.

    Attributes:
        numbers: Its tumor number in each scan's own result.
        sizes_mm: Its `size_mm` in each scan's own result.
        points_ras_mm: Its position in each scan, or its expected position where it is absent.
        cut_off: Whether it extends beyond each scan, so that its size is a lower bound.
        matched_diameters_mm: Its diameters along the same directions in the kidney, from which the
            change and the rate are computed.
    """

    status: LesionStatus = stored_field("status")
    side: Side | None = stored_field("side")
    location: str | None = stored_field("location")
    numbers: tuple[int | None, ...] = stored_field("numbers")
    sizes_mm: tuple[float | None, ...] = stored_field("sizes_mm")
    volumes_ml: tuple[float | None, ...] = stored_field("volumes_ml")
    points_ras_mm: tuple[Point | None, ...] = stored_field("points_ras_mm")
    size_change_mm: float | None = stored_field("size_change_mm", default=None)
    volume_change_ml: float | None = stored_field("volume_change_ml", default=None)
    growth_mm_per_year: float | None = stored_field("growth_mm_per_year", default=None)
    doubling_time_days: int | None = stored_field("doubling_time_days", default=None)
    repeatability_mm: float | None = stored_field("repeatability_mm", default=None)
    exceeds_repeatability: bool | None = stored_field("exceeds_repeatability", default=None)
    # Why it is unmatched, or what another scan shows at its site.
    note: str | None = stored_field("note", default=None)
    cut_off: tuple[bool, ...] = stored_field("cut_off", default=())
    matched_diameters_mm: tuple[float | None, ...] = stored_field(
        "matched_diameters_mm", default=()
    )
    withheld: dict[str, str] = stored_field("withheld", default_factory=dict)


@stored_dataclass
class Comparison:
    """The lesions of one patient across scans. It contains no patient identifiers.

    Attributes:
        kidney_gaps_mm: For each pair of consecutive scans, the mean surface distance of each
            registered kidney.
        dates: The scan dates, only if requested.
    """

    tumors: tuple[LesionGrowth, ...] = stored_field("tumors")
    intervals_days: tuple[float, ...] | None = stored_field("intervals_days")
    phases: tuple[str | None, ...] = stored_field("phases")
    kidney_gaps_mm: tuple[tuple[float, ...], ...] = stored_field("kidney_gaps_mm")
    warnings: tuple[QualityWarning, ...] = stored_field("warnings", default=())
    dates: tuple[str, ...] | None = stored_field("dates", default=None)
    withheld: dict[str, str] = stored_field("withheld", default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as JSON-compatible values."""
        return to_json_value(self)
