"""Volume-preserving smoothing of a binary mask, for meshing by any isosurface algorithm."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .axis_resampling import AxisSampling, compute_resampled_affine, resample_axes
from .volume import Array, Volume

# Removing the staircase artifact of thick slices takes this sigma in-plane as well.
SIGMA_PER_SLICE_THICKNESS = 0.5
MIN_SIGMA_SAMPLES = 0.7


@dataclass(frozen=True, eq=False)
class ImplicitSurface:
    """The isosurface of `field` at `level`. The field is higher inside, and 0 at its border."""

    field: Volume
    level: float


def build_implicit_surface(
    mask: Volume,
    spacing_mm: float,
    sigma_mm: float | Array | None = None,
    closing_radius_mm: float = 0,
) -> ImplicitSurface:
    """Smooth a mask with a Gaussian, and choose the level that preserves its volume.

    Args:
        mask: A nonempty boolean volume, cropped to its foreground for speed.
        spacing_mm: Isotropic spacing of the field.
        sigma_mm: Standard deviation of the Gaussian, or one for each array axis. The default
            removes the staircase artifact of the mask's slices.
        closing_radius_mm: Radius of a morphological closing that is applied first.

    Returns:
        The smoothed field and its level.
    """
    steps = spacing_mm / mask.spacing_mm
    if sigma_mm is None:
        thickness_mm = float(mask.spacing_mm.max())
        sigma_mm = max(MIN_SIGMA_SAMPLES * spacing_mm, SIGMA_PER_SLICE_THICKNESS * thickness_mm)
    closing_padding_mm = closing_radius_mm + 2 * spacing_mm if closing_radius_mm else 0
    padding = np.ceil(np.maximum(3 * sigma_mm, closing_padding_mm) / mask.spacing_mm).astype(int)
    padded = np.pad(mask.array, padding[:, None])
    axes = [
        AxisSampling.from_range(slice(0, length), step)
        for length, step in zip(padded.shape, steps, strict=True)
    ]
    field = resample_axes(padded, axes)
    interior_sample_count = np.count_nonzero(mask.array) / steps.prod()
    if closing_radius_mm:
        field = np.maximum(
            field, _apply_morphological_closing(field > 0.5, closing_radius_mm / spacing_mm)
        )
        interior_sample_count = field.sum()
    field = np.pad(ndimage.gaussian_filter(field, sigma_mm / spacing_mm), 1)
    field_axes = [
        AxisSampling(axis.start - offset - axis.step, axis.step, axis.count + 2)
        for axis, offset in zip(axes, padding, strict=True)
    ]
    return ImplicitSurface(
        Volume(field, compute_resampled_affine(field_axes, mask.affine)),
        _find_volume_preserving_isovalue(field, interior_sample_count),
    )


def _find_volume_preserving_isovalue(field: Array, interior_sample_count: float) -> float:
    """Return the level with that many samples above it; 0.5 would shrink small structures."""
    values = field[field > 0.05 * field.max()]
    level = np.quantile(values, max(0.0, 1 - interior_sample_count / len(values)))
    # A level equal to a sample's value would give degenerate triangles.
    return min(float(level), 0.6, 0.9 * float(field.max())) * (1 - 1e-4)


def _apply_morphological_closing(mask: Array, radius_voxels: float) -> Array:
    dilated = ndimage.binary_fill_holes(ndimage.distance_transform_edt(~mask) <= radius_voxels)
    return ndimage.distance_transform_edt(dilated) > radius_voxels
