"""Oriented point clouds of a kidney's outer surface, for registration."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..image.volume import Array, Volume
from ..measurement.instances import MaskComponent
from ..planning.nephrometry.tissue_fractions import TISSUE_GRID_SPACING_MM, compute_tissue_fractions

# Removes the stair-step artifacts of thick slices, and small pockets of sinus fat.
KIDNEY_SURFACE_SIGMA_MM = 2.0
KIDNEY_SURFACE_PADDING_VOXELS = 3
# Closer to the border of the scan, the surface is a truncation and not the renal capsule.
MIN_SCAN_BORDER_DISTANCE_MM = 4.0
MAX_STABLE_LESION_FRACTION = 0.03


@dataclass(frozen=True, eq=False)
class KidneySurface:
    """Points on the surface of a kidney and its lesions.

    Attributes:
        points_mm: RAS positions.
        normals: Outward unit normals.
        is_stable: Whether each point is clear of lesions and of the border of the scan.
    """

    points_mm: Array
    normals: Array
    is_stable: Array

    @cached_property
    def kd_tree(self) -> KDTree:
        """Nearest-neighbor index of `points_mm`."""
        return KDTree(self.points_mm)


def extract_kidney_surface(kidney: MaskComponent, labels: Volume) -> KidneySurface:
    """Sample the 0.5 isosurface of a smoothed kidney with subvoxel accuracy.

    Args:
        kidney: The kidney's main parenchymal component.
        labels: The label map, which defines the field of view.

    Returns:
        One point for each boundary voxel of the isotropic grid.
    """
    fractions, padding = compute_tissue_fractions(kidney, None), KIDNEY_SURFACE_PADDING_VOXELS
    grid, sigma = fractions.parenchyma, KIDNEY_SURFACE_SIGMA_MM / TISSUE_GRID_SPACING_MM
    tissue, lesion = (
        ndimage.gaussian_filter(np.pad(array, padding), sigma, truncate=3)
        for array in (grid.array + fractions.lesion, fractions.lesion)
    )
    mask = tissue >= 0.5
    boundary = np.argwhere(mask & ~ndimage.binary_erosion(mask))
    steps = np.eye(3, dtype=int)
    forward, backward = (tissue[tuple((boundary[:, None] + s).T)].T for s in (steps, -steps))
    gradients = (forward - backward) / 2 @ np.linalg.inv(grid.affine[:3, :3])
    magnitudes = np.maximum(np.linalg.norm(gradients, axis=1), 1e-3)
    normals = -gradients / magnitudes[:, None]
    depths_mm = np.minimum((tissue[tuple(boundary.T)] - 0.5) / magnitudes, TISSUE_GRID_SPACING_MM)
    points_mm = grid.index_to_ras(boundary - padding) + depths_mm[:, None] * normals
    is_stable = lesion[tuple(boundary.T)] < MAX_STABLE_LESION_FRACTION
    is_stable &= is_in_field_of_view(labels, points_mm, MIN_SCAN_BORDER_DISTANCE_MM)
    return KidneySurface(points_mm, normals, is_stable)


def is_in_field_of_view(volume: Volume, points_mm: Array, margin_mm: float = 0) -> Array:
    """Return whether each RAS point lies at least `margin_mm` inside the borders of `volume`."""
    indices, margins = volume.ras_to_index(points_mm) + 0.5, margin_mm / volume.spacing_mm
    in_bounds = (indices >= margins) & (indices <= volume.array.shape - margins)
    return np.asarray(in_bounds.all(axis=-1))
