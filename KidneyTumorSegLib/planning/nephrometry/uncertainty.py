"""The range of a score component within the measurement error at a given slice thickness."""

from collections.abc import Callable
from dataclasses import replace

from ...image.volume import Volume
from ...measurement.records import ScoreComponent

# Error of a distance between two surfaces: 0.5 mm in 1 mm slices, and 1.5 mm in 5 mm slices.
BASE_DISTANCE_ERROR_MM, DISTANCE_ERROR_PER_SLICE_MM = 0.25, 0.25


def get_distance_error_mm(mask: Volume) -> float:
    """Return the error of a distance between two surfaces on the grid of `mask`."""
    return BASE_DISTANCE_ERROR_MM + DISTANCE_ERROR_PER_SLICE_MM * float(mask.spacing_mm.max())


def get_level_error_mm(mask: Volume) -> float:
    """Return the error of a craniocaudal position on the grid of `mask`: half a slice."""
    return float(mask.spacing_mm.max()) / 2


def score_with_range(score: Callable[[float], ScoreComponent], error_mm: float) -> ScoreComponent:
    """Score a component, and set its `points_range` if the measurement error changes its points.

    Args:
        score: Returns the component for a measurement that is offset by the given millimeters.
        error_mm: The greatest offset in each direction.

    Returns:
        The component at offset 0.
    """
    components = [score(offset_mm) for offset_mm in (0, -error_mm, error_mm)]
    points = [item.estimated for item in components if isinstance(item.estimated, int)]
    if len(set(points)) < 2:
        return components[0]
    return replace(components[0], points_range=(min(points), max(points)))


def score_distance_with_range(
    rule: Callable[[float], ScoreComponent], distance_mm: float, error_mm: float
) -> ScoreComponent:
    """Apply `score_with_range` to a `rule` that takes the distance itself."""
    return score_with_range(lambda offset_mm: rule(distance_mm + offset_mm), error_mm)
