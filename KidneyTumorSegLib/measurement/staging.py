"""AJCC 8 clinical T category by tumor size."""

import math

from .records import TCategory

T_CATEGORY_UPPER_LIMITS_MM: dict[TCategory, int] = {"T1a": 40, "T1b": 70, "T2a": 100}
BORDERLINE_TOLERANCE_MM = 3


def round_to_whole_mm(size_mm: float) -> int:
    """Round half up to the size that is displayed and staged; `round` rounds half to even."""
    return math.floor(size_mm + 0.5)


def get_t_category(size_mm: float) -> TCategory:
    """Return the T category for a greatest dimension. Invasion (T3, T4) is not assessed."""
    rounded_mm = round_to_whole_mm(size_mm)
    limits_mm = T_CATEGORY_UPPER_LIMITS_MM.items()
    return next((category for category, limit_mm in limits_mm if rounded_mm <= limit_mm), "T2b")


def is_t_category_borderline(size_mm: float, max_diameter_mm: float) -> bool:
    """Return whether `size_mm` is near a limit, or the 3D diameter changes the category."""
    rounded_mm = round_to_whole_mm(size_mm)
    is_near_limit = any(
        abs(rounded_mm - limit_mm) <= BORDERLINE_TOLERANCE_MM
        for limit_mm in T_CATEGORY_UPPER_LIMITS_MM.values()
    )
    return is_near_limit or get_t_category(max_diameter_mm) != get_t_category(size_mm)
