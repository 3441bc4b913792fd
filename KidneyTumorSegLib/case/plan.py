"""The public `plan` function: all planning measurements of a mask."""

from collections.abc import Mapping
from dataclasses import replace

from ..image.volume import Volume
from ..io.readers import PathSource, read_mask, read_scan
from ..measurement.records import Measurements
from ..planning.margin import DEFAULT_MARGIN_MM
from ..planning.nephrometry.scores import ScoreOverrides, overrule
from .case import Case


def plan(
    mask: PathSource | Volume,
    ct: PathSource | Volume | None = None,
    margin_mm: float = DEFAULT_MARGIN_MM,
    egfr: float | str | None = None,
    others: Mapping[str, Volume] | None = None,
    overrules: ScoreOverrides | None = None,
) -> Measurements:
    """Measure sizes, nephrometry scores, the resection margin, distances and postoperative eGFR.

    Args:
        mask: A label map (1 kidney, 2 tumor, 3 cyst), or its path.
        ct: The CT on the same grid, or its path.
        margin_mm: The resection margin.
        egfr: The preoperative eGFR, in mL/min/1.73 m2, or a lower bound such as ">=90".
        others: Named binary masks, such as the aorta, to which tumor distances are measured.
        overrules: Nephrometry overrides, by tumor number and component name.

    Returns:
        The `measurements` of a `Case` with these inputs.

    Raises:
        InputError: If a file is unreadable, the grids differ, a value is out of range, or
            `overrules` names a tumor that has no score.
    """
    labels = read_mask(mask)
    scan = None if ct is None else replace(read_scan(ct, min_slices=1), read_warnings=())
    case = Case(labels, ct=scan, other_segments=others or {}).entering(margin_mm, egfr)
    return overrule(case.measurements, overrules or {})
