"""A tumor's position along the kidney's long axis: L, PADUA's location, and the part's name."""

from functools import partial

import numpy as np

from ...image.volume import Array
from ...measurement.records import PolarLines, ScoreComponent
from . import component_rules as rules
from .uncertainty import score_with_range

# A tumor crosses a line if more than this fraction of it is more than this distance beyond it.
MAX_UNCROSSED_FRACTION, LINE_TOLERANCE_MM = 0.01, 2.0
# A tumor with this fraction beyond each polar line extends from pole to pole.
MIN_POLE_TO_POLE_FRACTION = 0.2


def score_longitudinal_position(
    points_mm: Array, polar_lines: PolarLines, sinus_lines: PolarLines, error_mm: float
) -> tuple[str, dict[str, ScoreComponent]]:
    """Score L and PADUA's polar location, and name the part of the kidney that has the tumor.

    The name is a pole exactly if PADUA's location is polar. The sinus extends beyond the hilar
    lips, so a tumor between a polar line and the sinus line is upper or lower interpolar.

    Args:
        points_mm: RAS points that fill the tumor.
        polar_lines: R.E.N.A.L.'s lines.
        sinus_lines: PADUA's lines, on the same axis.
        error_mm: The error of the tumor's level relative to the lines.

    Returns:
        The value of `kidney_part`, and the components "L" and "polar".
    """
    levels_mm = points_mm @ polar_lines.axis_ras
    components = {
        "L": score_with_range(partial(_score_renal_location, levels_mm, polar_lines), error_mm),
        "polar": score_with_range(partial(_score_padua_location, levels_mm, sinus_lines), error_mm),
    }
    upper_fraction, lower_fraction = _get_fractions_beyond(levels_mm, polar_lines)
    end_name = "upper" if upper_fraction > lower_fraction else "lower"
    if components["polar"].estimated == 1:
        return f"{end_name} pole", components
    if min(upper_fraction, lower_fraction) >= MIN_POLE_TO_POLE_FRACTION:
        return "pole to pole", components
    is_beyond_lip = max(upper_fraction, lower_fraction) >= 0.5
    return f"{end_name} interpolar" if is_beyond_lip else "interpolar", components


def _get_line_levels_mm(lines: PolarLines) -> Array:
    return np.array([lines.upper_ras_mm, lines.lower_ras_mm]) @ lines.axis_ras


def _get_fractions_beyond(levels_mm: Array, lines: PolarLines) -> tuple[float, float]:
    upper_mm, lower_mm = _get_line_levels_mm(lines)
    return float(np.mean(levels_mm >= upper_mm)), float(np.mean(levels_mm <= lower_mm))


def _score_renal_location(levels_mm: Array, lines: PolarLines, offset_mm: float) -> ScoreComponent:
    levels_mm = levels_mm + offset_mm
    upper_mm, lower_mm = _get_line_levels_mm(lines)
    quantiles_mm = np.quantile(levels_mm, [MAX_UNCROSSED_FRACTION, 1 - MAX_UNCROSSED_FRACTION])
    caudal_mm, cranial_mm = quantiles_mm + np.array([1, -1]) * LINE_TOLERANCE_MM
    return rules.score_renal_location(
        1 - sum(_get_fractions_beyond(levels_mm, lines)),
        crosses_polar_line=caudal_mm < upper_mm and cranial_mm > lower_mm,
        crosses_midline=caudal_mm < (upper_mm + lower_mm) / 2 < cranial_mm,
    )


def _score_padua_location(levels_mm: Array, lines: PolarLines, offset_mm: float) -> ScoreComponent:
    return rules.score_padua_location(*_get_fractions_beyond(levels_mm + offset_mm, lines))
