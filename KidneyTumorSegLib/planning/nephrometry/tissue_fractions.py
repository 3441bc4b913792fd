"""Partial-volume fractions of a kidney on an isotropic grid.

Landmarks are computed on this grid, so that they do not depend on the scan's slice thickness.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...image.axis_resampling import AxisSampling, resample_axes
from ...image.boxes import find_bounding_box, pad_box, translate_box
from ...image.hounsfield import MAX_FAT_HU
from ...image.volume import Array, Volume
from ...measurement.instances import MaskComponent
from ...terminology.labels import KIDNEY

TISSUE_GRID_SPACING_MM = 1.5
# The grid extends this far beyond the parenchyma, to include a tumor that replaces a pole.
TISSUE_GRID_PADDING_MM = 30
# Thinner slices are blurred to this thickness: they resolve fat pockets that thick slices miss.
REFERENCE_SLICE_THICKNESS_MM = 5.0
# Ramp applied to the blurred background fraction.
BACKGROUND_FRACTION_RAMP = (0.2, 0.8)
# Voxels at or above this attenuation, including urine and cysts, are assumed to contain no fat.
MIN_FAT_FREE_HU = 0


@dataclass(frozen=True, eq=False)
class TissueFractions:
    """Volume fractions from 0 to 1 on one isotropic grid.

    Attributes:
        parenchyma: Fraction with the kidney label. Its affine defines the grid.
        lesion: Fraction with the tumor or cyst label.
        background: Fraction that is unlabeled, or has fat attenuation within the kidney label.
    """

    parenchyma: Volume
    lesion: Array
    background: Array


def compute_tissue_fractions(kidney: MaskComponent, scan: Volume | None) -> TissueFractions:
    """Resample one kidney and its lesions to isotropic volume fractions.

    Args:
        kidney: The kidney's main parenchymal component.
        scan: The canonical CT, used to detect fat within the kidney label.

    Returns:
        The fractions in a box around the kidney.
    """
    region = kidney.region
    box = pad_box(translate_box(kidney.box, region.box, -1), TISSUE_GRID_PADDING_MM, region.labels)
    labels = region.labels.crop(box)
    steps = TISSUE_GRID_SPACING_MM / labels.spacing_mm
    # Pad with background, so that border voxels are interpolated like all others.
    padding = np.ceil(steps).astype(int)
    padded = np.pad(labels.array, padding[:, None])
    axes = [
        AxisSampling.from_range(slice(0, length), step)
        for length, step in zip(padded.shape, steps, strict=True)
    ]
    grid_to_labels = np.diag([*steps, 1.0])
    grid_to_labels[:3, 3] = [axis.start for axis in axes] - padding
    parenchyma = _resample_fractions(padded == KIDNEY, axes)
    lesion = _resample_fractions(padded > KIDNEY, axes)
    unlabeled = _blur_to_reference_thickness(1 - parenchyma - lesion, labels)
    background = apply_ramp(unlabeled, *BACKGROUND_FRACTION_RAMP)
    if scan is not None:
        offsets = np.array([extent.start for extent in translate_box(box, region.box)]) - padding
        scan_axes = [
            AxisSampling(axis.start + offset, axis.step, axis.count)
            for axis, offset in zip(axes, offsets, strict=True)
        ]
        hu = _blur_to_reference_thickness(resample_axes(scan.array, scan_axes), scan)
        fat = apply_ramp(hu, MIN_FAT_FREE_HU, MAX_FAT_HU) * (1 - lesion)
        background = np.maximum(background, fat)
    return TissueFractions(Volume(parenchyma, labels.affine @ grid_to_labels), lesion, background)


def apply_ramp(values: Array, zero_at: float, one_at: float) -> Array:
    """Soft threshold: map `zero_at` to 0 and `one_at` to 1 linearly, and clip to [0, 1]."""
    return np.clip((values - zero_at) / (one_at - zero_at), 0, 1, dtype=np.float32)


def _resample_fractions(mask: Array, axes: list[AxisSampling]) -> Array:
    """Resample a binary mask, computing only the samples near its bounding box."""
    fractions = np.zeros([axis.count for axis in axes], np.float32)
    if source_box := find_bounding_box(mask):
        box, cropped_axes = [], []
        for axis, extent in zip(axes, source_box, strict=True):
            start, stop = extent.start - 1 - axis.step, extent.stop + axis.step
            indices = np.flatnonzero((axis.positions > start) & (axis.positions < stop))
            box.append(slice(indices[0], indices[-1] + 1))
            cropped_axes.append(AxisSampling(axis.positions[indices[0]], axis.step, len(indices)))
        fractions[tuple(box)] = resample_axes(mask, cropped_axes)
    return fractions


def _blur_to_reference_thickness(values: Array, source: Volume) -> Array:
    # A rectangular slice profile has a variance of thickness ** 2 / 12.
    variance_mm2 = max(0, REFERENCE_SLICE_THICKNESS_MM**2 - source.spacing_mm[0] ** 2) / 12
    return ndimage.gaussian_filter(values, (np.sqrt(variance_mm2) / TISSUE_GRID_SPACING_MM, 0, 0))
