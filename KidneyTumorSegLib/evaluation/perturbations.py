"""Perturbs a canonical scan as another scanner, dose or contrast timing would."""

from typing import Literal

import numpy as np
from scipy import ndimage

from ..image.axis_resampling import AxisSampling, compute_resampled_affine, resample_axes
from ..image.boxes import get_full_box
from ..image.volume import Volume

type Perturbation = Literal["shift", "noise", "kernel", "slices", "contrast"]
PERTURBATIONS: tuple[Perturbation, ...] = ("shift", "noise", "kernel", "slices", "contrast")

MAX_SHIFT_PIXELS = 3
NOISE_RANGE_HU, SLICE_SPACING_RANGE_MM, CONTRAST_GAIN_RANGE = (10, 45), (1, 5), (0.7, 1.3)
UNENHANCED_TISSUE_HU = 35
MIN_PERTURBED_SLICES = 3


def add_noise(scan: Volume, noise_hu: float, random: np.random.Generator) -> Volume:
    """Add white Gaussian noise with a standard deviation of `noise_hu`."""
    noise = random.standard_normal(scan.array.shape, np.float32) * np.float32(noise_hu)
    return scan.with_array(np.rint(scan.array + noise).astype(np.int16))


def perturb_scan(scan: Volume, perturbation: Perturbation, random: np.random.Generator) -> Volume:
    """Apply `perturbation` with a random strength. Patient coordinates are preserved.

    The scan is also cropped by a few pixels, so that it meets the networks' grid differently.
    """
    offsets = random.integers(MAX_SHIFT_PIXELS + 1, size=2) + random.uniform(0, 1, 2) * (
        perturbation == "shift"
    )
    axes = [AxisSampling.from_range(side) for side in get_full_box(scan.array)]
    for axis, offset in zip((1, 2), offsets.tolist(), strict=True):
        axes[axis] = AxisSampling(offset, 1, axes[axis].count - MAX_SHIFT_PIXELS - 1)
    if perturbation == "slices":
        step = random.uniform(*SLICE_SPACING_RANGE_MM) / scan.spacing_mm[0]
        slice_count = axes[0].count
        axes[0] = AxisSampling.from_range(
            slice(0, slice_count), min(step, slice_count / MIN_PERTURBED_SLICES)
        )
    hu = np.ascontiguousarray(resample_axes(scan.array, axes))
    if perturbation == "contrast":
        hu += np.maximum(hu - UNENHANCED_TISSUE_HU, 0) * (random.uniform(*CONTRAST_GAIN_RANGE) - 1)
    if perturbation == "kernel":
        smoothed = ndimage.gaussian_filter(
            hu, random.uniform(0.6, 1.2) / scan.spacing_mm[1:], axes=(1, 2)
        )
        hu = smoothed if random.random() < 0.5 else 2 * hu - smoothed
    perturbed = Volume(np.rint(hu).astype(np.int16), compute_resampled_affine(axes, scan.affine))
    if perturbation == "noise":
        return add_noise(perturbed, random.uniform(*NOISE_RANGE_HU), random)
    return perturbed
