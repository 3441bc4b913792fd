"""Locate the hilar lips: the levels between which no parenchyma covers the sinus medially."""

import numpy as np
from scipy import ndimage

from ...image.volume import Array
from .sinus import RenalSinus
from .surface_model import KidneySurfaceModel
from .tissue_fractions import TISSUE_GRID_SPACING_MM, TissueFractions, apply_ramp

# The hilum's direction varies along the kidney, so rays are cast in a fan around it.
HILUM_RAY_ANGLES_RADIANS = np.radians(np.arange(-70, 71, 10))
# Rays start in the sinus, at this distance from the long axis.
HILUM_RAY_START_MM, HILUM_RAY_LENGTH_MM = 8, 45
# Tissue thickness along a ray up to which the hilum is open, and from which it is closed.
OPEN_HILUM_TISSUE_MM, CLOSED_HILUM_TISSUE_MM = 3.0, 9.0
# Typical distance of a lip from the kidney's center, as a fraction of its half length.
PRIOR_LIP_FRACTION = 0.33


def find_hilar_lip_levels_mm(
    fractions: TissueFractions, surface: KidneySurfaceModel, sinus: RenalSinus
) -> tuple[float, float]:
    """Locate the hilar lips along the kidney's long axis.

    A tumor, or vessels included in the kidney label, can obscure the hilum. The more of it is
    obscured, the greater the weight of the typical lip positions.

    Args:
        fractions: The kidney's tissue fractions.
        surface: Its surface model.
        sinus: Its sinus.

    Returns:
        Signed distances of the lower and the upper lip from the kidney's center.
    """
    spacing_mm = TISSUE_GRID_SPACING_MM
    prior_mm = PRIOR_LIP_FRACTION * surface.half_length_mm * np.array([-1, 1])
    levels_mm = np.arange(sinus.extent_mm[0] - spacing_mm, sinus.extent_mm[1] + spacing_mm, 1.0)
    lips_mm = prior_mm
    if sinus.hilum_direction is not None:
        tissue_mm = _measure_min_tissue_mm(fractions, surface, sinus.hilum_direction, levels_mm)
        openness = apply_ramp(tissue_mm, CLOSED_HILUM_TISSUE_MM, OPEN_HILUM_TISSUE_MM)
        if len(open_levels_mm := levels_mm[openness >= 0.5]):
            # An unobstructed ray passes about half a voxel from the lip.
            observed_mm = open_levels_mm[[0, -1]] + np.array([-1, 1]) * spacing_mm / 2
            in_opening = (levels_mm >= open_levels_mm[0]) & (levels_mm <= open_levels_mm[-1])
            confidence = apply_ramp(tissue_mm[in_opening], OPEN_HILUM_TISSUE_MM, 0).mean()
            lips_mm = confidence * observed_mm + (1 - confidence) * prior_mm
    lower_mm, upper_mm = np.clip(lips_mm, *sinus.extent_mm)
    return float(lower_mm), float(upper_mm)


def _measure_min_tissue_mm(
    fractions: TissueFractions, surface: KidneySurfaceModel, hilum: Array, levels_mm: Array
) -> Array:
    """At each level, return the minimum tissue thickness on the rays through the hilum."""
    angles, normal = HILUM_RAY_ANGLES_RADIANS, np.cross(surface.long_axis, hilum)
    directions = np.outer(np.cos(angles), hilum) + np.outer(np.sin(angles), normal)
    distances_mm = np.arange(0, HILUM_RAY_LENGTH_MM, TISSUE_GRID_SPACING_MM)
    rays_mm = directions[:, None] * distances_mm[:, None]
    origins_mm = (
        surface.center_mm + HILUM_RAY_START_MM * hilum + np.outer(levels_mm, surface.long_axis)
    )
    indices = fractions.parenchyma.ras_to_index(origins_mm[:, None, None] + rays_mm)
    tissue = ndimage.map_coordinates(1 - fractions.background, np.moveaxis(indices, -1, 0), order=1)
    return TISSUE_GRID_SPACING_MM * tissue.sum(axis=2).min(axis=1)
