"""Chooses the in-plane spacing at which networks see a lesion of a given size."""

import numpy as np

from ..image.volume import Volume
from ..models.loading import Model
from .ensemble import select_members

# The 3D members run at their own spacing from this diameter on, and proportionally finer below.
UNZOOMED_DIAMETER_MM, MIN_SPACING_FACTOR = 50, 0.62
# A refinement network sees every tumor at one scale, and is told its size through the click.
REFINEMENT_DIAMETER_PIXELS, REFINEMENT_SPACING_RANGE_MM = 44, (0.42, 1.9)
REFINEMENT_NEIGHBOR_FRACTION, REFINEMENT_NEIGHBOR_RANGE_MM = 0.14, (2.5, 6.0)
REFINEMENT_NOMINAL_DIAMETER_MM = 40


def measure_cross_section_diameter_mm(mask: Volume) -> float:
    """Return the diameter of a circle with the area of the canonical mask's largest slice."""
    area_mm2 = np.count_nonzero(mask.array, axis=(1, 2)).max() * mask.spacing_mm[1:].prod()
    return float(2 * np.sqrt(area_mm2 / np.pi))


def scale_ensemble_to_lesion_size(model: Model, diameter_mm: float) -> Model:
    """Return the ensemble for a lesion of `diameter_mm`, with one orientation for each member."""
    factor = min(max(diameter_mm / UNZOOMED_DIAMETER_MM, MIN_SPACING_FACTOR), 1)
    members = [
        member.model_copy(update={"spacing_mm": member.spacing_mm * factor})
        if member.mixes_slices and member.spacing_mm
        else member
        for member in model.manifest.members
    ]
    return select_members(model, members, mirror_from_probability=1)


def zoom_refinement_network(model: Model, diameter_mm: float) -> tuple[Model, float]:
    """Return the refinement network as a model, and the `distance_scale` of its click prompt."""
    assert model.manifest.refinement_network
    spacing_mm = np.clip(diameter_mm / REFINEMENT_DIAMETER_PIXELS, *REFINEMENT_SPACING_RANGE_MM)
    neighbor_mm = np.clip(diameter_mm * REFINEMENT_NEIGHBOR_FRACTION, *REFINEMENT_NEIGHBOR_RANGE_MM)
    changes = {"spacing_mm": float(spacing_mm), "neighbor_mm": float(neighbor_mm)}
    member = model.manifest.refinement_network.model_copy(update=changes)
    return select_members(model, [member]), REFINEMENT_NOMINAL_DIAMETER_MM / diameter_mm
