"""Placement of text labels in an image without overlap."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

type PixelPosition = tuple[float, float]

# In order of preference, relative to the direction away from the neighboring anchors.
CANDIDATE_ANGLES_DEGREES = (0, 45, -45, 90, -90, 135, -135, 180)


def compute_label_positions(
    anchors: Sequence[PixelPosition],
    min_distance_px: float,
    image_size_px: tuple[int, int],
    occupied: Sequence[PixelPosition] = (),
) -> list[PixelPosition]:
    """Position each label on its anchor or, if other anchors are near, at the nearest free point.

    Args:
        anchors: The points to label.
        min_distance_px: The minimum distance between two labels.
        image_size_px: Width and height of the image.
        occupied: The positions of other text in the image.

    Returns:
        One position for each anchor.
    """
    positions: list[PixelPosition] = []
    border_px = min_distance_px / 3
    for anchor in anchors:
        cluster = [other for other in anchors if math.dist(other, anchor) < min_distance_px]
        obstacles = [*anchors, *occupied, *positions]
        candidates = _iter_candidate_label_positions(
            anchor, cluster, min_distance_px, math.hypot(*image_size_px)
        )
        free_candidates = (
            (x, y)
            for x, y in candidates
            if min(x, y, image_size_px[0] - x, image_size_px[1] - y) > border_px
            and all(math.dist((x, y), obstacle) >= min_distance_px for obstacle in obstacles)
        )
        positions.append(next(free_candidates, anchor) if len(cluster) > 1 else anchor)
    return positions


def _iter_candidate_label_positions(
    anchor: PixelPosition, cluster: list[PixelPosition], step_px: float, max_radius_px: float
) -> Iterator[PixelPosition]:
    """Yield positions on circles of increasing radius around `anchor`."""
    x, y = anchor
    outward_angle = math.atan2(*np.subtract(anchor, cluster).sum(axis=0)[::-1])
    for radius in range(round(1.2 * step_px), round(max_radius_px), round(step_px / 2)):
        for offset_degrees in CANDIDATE_ANGLES_DEGREES:
            angle = outward_angle + math.radians(offset_degrees)
            yield x + radius * math.cos(angle), y + radius * math.sin(angle)
