"""Thresholds that convert one measurement into one score component.

Each rule scores the value as rounded for display, so that the points agree with the number shown.
"""

from ...measurement.records import ScoreComponent
from ...measurement.staging import round_to_whole_mm

# Tolerances for segmentation error in "entirely endophytic" and "abuts".
MAX_ENDOPHYTIC_PERCENT = 2
MAX_ABUTMENT_DISTANCE_MM = 1.0
# A tumor is anterior or posterior if this much of it lies on one side of the hilar plane.
MIN_ANTERIOR_POSTERIOR_PERCENT = 70
SINUS_TEXT, COLLECTING_SYSTEM_TEXT = "the sinus", "the collecting system"


def score_renal_radius(size_mm: float) -> ScoreComponent:
    """Score R.E.N.A.L.'s R from the greatest dimension. Exactly 70 mm scores 3 points."""
    rounded_mm = round_to_whole_mm(size_mm)
    points = 1 if rounded_mm <= 40 else 2 if rounded_mm < 70 else 3
    return ScoreComponent(points, f"{rounded_mm} mm")


def score_padua_size(size_mm: float) -> ScoreComponent:
    """Score PADUA's size from the greatest dimension. Exactly 70 mm scores 2 points."""
    rounded_mm = round_to_whole_mm(size_mm)
    points = 1 if rounded_mm <= 40 else 2 if rounded_mm <= 70 else 3
    return ScoreComponent(points, f"{rounded_mm} mm")


def score_exophytic_fraction(exophytic_fraction: float) -> ScoreComponent:
    """Score E, which both scores use, from the tumor's fraction outside the renal contour."""
    percent = round(100 * exophytic_fraction)
    points = 1 if percent >= 50 else 2 if percent > MAX_ENDOPHYTIC_PERCENT else 3
    return ScoreComponent(points, f"{percent}% outside the renal contour")


def score_nearness(distance_mm: float, structure_name: str = SINUS_TEXT) -> ScoreComponent:
    """Score R.E.N.A.L.'s N from the distance to the sinus or the collecting system."""
    points = 1 if distance_mm >= 7 else 2 if distance_mm > 4 else 3
    return ScoreComponent(points, _format_distance(distance_mm, structure_name))


def score_involvement(distance_mm: float, structure_name: str = SINUS_TEXT) -> ScoreComponent:
    """Score PADUA's involvement of the sinus or the collecting system from the distance to it."""
    points = 2 if distance_mm <= MAX_ABUTMENT_DISTANCE_MM else 1
    return ScoreComponent(points, _format_distance(distance_mm, structure_name))


def score_hilar_contact(distance_mm: float) -> ScoreComponent:
    """Determine R.E.N.A.L.'s suffix h from the distance to the main renal vessels."""
    value = "yes" if distance_mm <= MAX_ABUTMENT_DISTANCE_MM else "no"
    structure_name = "the main renal artery (or vein, if segmented)"
    return ScoreComponent(value, _format_distance(distance_mm, structure_name))


def score_renal_location(
    interpolar_fraction: float, crosses_polar_line: bool, crosses_midline: bool
) -> ScoreComponent:
    """Score R.E.N.A.L.'s L.

    Args:
        interpolar_fraction: Fraction of the tumor between the polar lines.
        crosses_polar_line: Whether it extends between them by more than the tolerance.
        crosses_midline: Whether it crosses the axial renal midline, halfway between them.

    Returns:
        The component, with 1 to 3 points.
    """
    percent = round(100 * interpolar_fraction)
    points = 3 if percent > 50 or crosses_midline else 2 if crosses_polar_line else 1
    suffix = "; crosses the axial renal midline" if crosses_midline and percent <= 50 else ""
    if points == 1 and percent:
        suffix = "; only touches a line"
    return ScoreComponent(points, f"{percent}% between the polar lines{suffix}")


def score_padua_location(upper_fraction: float, lower_fraction: float) -> ScoreComponent:
    """Score PADUA's polar location from the tumor's fraction beyond each sinus line."""
    upper_percent, lower_percent = round(100 * upper_fraction), round(100 * lower_fraction)
    suffix = "; extends beyond both" if min(upper_percent, lower_percent) else ""
    basis = f"{100 - upper_percent - lower_percent}% between the sinus lines{suffix}"
    return ScoreComponent(1 if max(upper_percent, lower_percent) >= 50 else 2, basis)


def score_fat_thickness(thickness_mm: float) -> ScoreComponent:
    """Score the Mayo Adhesive Probability's posterior perinephric fat thickness."""
    rounded_mm = round_to_whole_mm(thickness_mm)
    points = 0 if rounded_mm < 10 else 1 if rounded_mm < 20 else 2
    return ScoreComponent(points, f"{rounded_mm} mm of fat behind the kidney")


def score_anterior_posterior(anterior_fraction: float) -> ScoreComponent:
    """Determine R.E.N.A.L.'s A (a, p or x) from the fraction anterior to the hilar plane."""
    percent = round(100 * anterior_fraction)
    direction, suffix = "anterior", "a"
    if percent < 50:
        percent, direction, suffix = 100 - percent, "posterior", "p"
    value = suffix if percent >= MIN_ANTERIOR_POSTERIOR_PERCENT else "x"
    return ScoreComponent(value, f"{percent}% {direction} to the hilar plane")


def score_renal_rim(medial_fraction: float) -> ScoreComponent:
    """Score PADUA's renal rim from the tumor's fraction medial to the long axis."""
    percent = round(100 * medial_fraction)
    return ScoreComponent(2 if percent > 50 else 1, f"{percent}% in the medial half")


def _format_distance(distance_mm: float, structure_name: str) -> str:
    if distance_mm <= 0:
        return f"abuts {structure_name}"
    return f"{distance_mm:.1f} mm from {structure_name}"
