"""Renal landmarks for nephrometry: surface model, sinus, hilum and polar lines."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...image.boxes import find_bounding_box
from ...image.grid_alignment import paste_onto_grid
from ...image.volume import Volume
from ...io.readers import PathSource, read_mask
from ...measurement.diameters import round_point
from ...measurement.instances import KidneyInstances, find_instances
from ...measurement.midline import MAX_REMNANT_VOLUME_ML
from ...measurement.missing_values import MissingReason
from ...measurement.records import PolarLines
from ...terminology.labels import TUMOR
from .hilar_lips import find_hilar_lip_levels_mm
from .sinus import RenalSinus, find_sinus
from .surface_model import KidneySurfaceModel, fit_surface_model
from .tissue_fractions import compute_tissue_fractions

# A less elongated kidney has no distinct long axis.
MIN_KIDNEY_ELONGATION = 1.1


@dataclass(frozen=True, eq=False)
class KidneyLandmarks:
    """The landmarks of one kidney.

    Attributes:
        labels: The label map, cropped to the kidney and its lesions.
        surface: The kidney's surface without lesions.
        sinus: The renal sinus, if one was found.
        polar_lines: R.E.N.A.L.'s polar lines, at the hilar lips.
        sinus_lines: PADUA's sinus lines, at the upper and lower limits of the sinus.
    """

    labels: Volume
    surface: KidneySurfaceModel
    sinus: RenalSinus | None = None
    polar_lines: PolarLines | None = None
    sinus_lines: PolarLines | None = None

    @cached_property
    def sinus_mask(self) -> Volume | None:
        """Cropped binary mask of the sinus, excluding tumor voxels; None if empty."""
        if self.sinus is None:
            return None
        mask = self.sinus.polytope.rasterize(self.labels) & (self.labels.array != TUMOR)
        box = find_bounding_box(mask)
        return None if box is None else self.labels.with_array(mask).crop(box)


def find_landmarks(
    instances: KidneyInstances, kidney_index: int
) -> KidneyLandmarks | MissingReason:
    """Find the landmarks of one kidney.

    Args:
        instances: The kidneys and tumors, with the CT if available.
        kidney_index: Index into `instances.kidneys`.

    Returns:
        The landmarks, or the reason why no surface model can be fitted.
    """
    kidney = instances.kidneys[kidney_index]
    component = kidney.components[0]
    if instances.midline.kidneys_fused:
        return MissingReason.KIDNEYS_FUSED
    if component.is_truncated:
        return MissingReason.KIDNEY_TRUNCATED
    if component.volume_ml < MAX_REMNANT_VOLUME_ML:
        return MissingReason.TOO_LITTLE_PARENCHYMA
    fractions = compute_tissue_fractions(component, instances.scan)
    if (surface := fit_surface_model(fractions)) is None:
        return MissingReason.TOO_LITTLE_PARENCHYMA
    labels, sinus = component.region.labels, find_sinus(fractions, surface, kidney.side)
    if sinus is None or surface.elongation < MIN_KIDNEY_ELONGATION:
        return KidneyLandmarks(labels, surface, sinus)
    polar_lines = _create_polar_lines(surface, *find_hilar_lip_levels_mm(fractions, surface, sinus))
    sinus_lines = _create_polar_lines(surface, *sinus.extent_mm)
    return KidneyLandmarks(labels, surface, sinus, polar_lines, sinus_lines)


def get_missing_landmark_reason(landmarks: KidneyLandmarks | MissingReason) -> MissingReason:
    """Return the reason to report for any value that a result of `find_landmarks` cannot give."""
    if isinstance(landmarks, MissingReason):
        return landmarks
    return MissingReason.NO_SINUS if landmarks.sinus is None else MissingReason.NO_LONG_AXIS


def sinus_mask(mask: PathSource | Volume, ct: PathSource | Volume | None = None) -> Volume:
    """Return the renal sinus used for nephrometry, for each kidney with a tumor.

    Args:
        mask: Label map with 1 for kidney, 2 for tumor and 3 for cyst.
        ct: The segmented CT, used to detect sinus fat within the kidney label.

    Returns:
        A binary mask on the grid of `mask`.

    Raises:
        InputError: If an input is unreadable, or `mask` is not on the voxel grid of `ct`.
    """
    mask = read_mask(mask)
    instances = find_instances(mask, ct)
    union = np.zeros(mask.array.shape, bool)
    for kidney_index in instances.tumor_kidney_indices:
        landmarks = find_landmarks(instances, kidney_index)
        cropped = landmarks.sinus_mask if isinstance(landmarks, KidneyLandmarks) else None
        if cropped and (aligned := paste_onto_grid(cropped, mask)):
            union |= aligned.array
    return mask.with_array(union)


def _create_polar_lines(
    surface: KidneySurfaceModel, lower_mm: float, upper_mm: float
) -> PolarLines:
    center_mm, axis = surface.center_mm, surface.long_axis
    return PolarLines(
        upper_ras_mm=round_point(center_mm + upper_mm * axis),
        lower_ras_mm=round_point(center_mm + lower_mm * axis),
        axis_ras=tuple(axis.round(4).tolist()),
    )
