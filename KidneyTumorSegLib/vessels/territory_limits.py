"""The limits of a perfusion territory, given that thick slices hide distal branches."""

from ..image.volume import Array

# A hidden branch can move a territory's border by this many slices. An assumption, not a fit.
BORDER_SHIFT_SLICES = 1.5


def compute_fraction_limits(
    distances_mm: Array, is_in_territory: Array, slice_mm: float
) -> tuple[float, float]:
    """Return the lowest and highest fraction of the sample points that a territory could have.

    Args:
        distances_mm: Distances from each sample point (rows) to each terminal node (columns).
        is_in_territory: For each terminal node, whether it belongs to the territory.
        slice_mm: Slice spacing of the arterial phase.
    """
    if is_in_territory.all() or not is_in_territory.any():
        return float(is_in_territory.all()), float(is_in_territory.all())
    own_mm = distances_mm[:, is_in_territory].min(axis=1)
    depths_mm = (distances_mm[:, ~is_in_territory].min(axis=1) - own_mm) / 2
    shift_mm = BORDER_SHIFT_SLICES * slice_mm
    low, high = (round(float((depths_mm >= limit).mean()), 3) for limit in (shift_mm, -shift_mm))
    return low, high
