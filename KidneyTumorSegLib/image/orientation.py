"""Reorientation to the canonical axis order: inferior, posterior, left."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from .volume import Array, Volume

# Row i is the RAS direction of canonical axis i. This is the axis order of the KiTS files.
CANONICAL_DIRECTIONS = np.array([[0.0, 0.0, -1.0], [0.0, -1.0, 0.0], [-1.0, 0.0, 0.0]])


@dataclass(frozen=True)
class Reorientation:
    """An axis permutation followed by axis flips. No voxel is resampled.

    Attributes:
        permutation: The input axis of each output axis.
        flipped_axes: The output axes that are reversed.
    """

    permutation: tuple[int, ...]
    flipped_axes: tuple[int, ...]

    @classmethod
    def from_volume(cls, volume: Volume) -> "Reorientation":
        """Find the reorientation that brings the axes of `volume` closest to canonical."""
        cosines = CANONICAL_DIRECTIONS @ (volume.affine[:3, :3] / volume.spacing_mm)
        order = max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
        return cls(order, tuple(axis for axis in range(3) if cosines[axis, order[axis]] < 0))

    def apply(self, volume: Volume) -> Volume:
        """Return a reoriented view of `volume`, whose voxels keep their patient positions."""
        array = np.flip(volume.array.transpose(self.permutation), self.flipped_axes)
        affine = volume.affine[:, [*self.permutation, 3]].astype(float)
        for axis in self.flipped_axes:
            affine[:, 3] += affine[:, axis] * (array.shape[axis] - 1)
            affine[:, axis] *= -1
        return Volume(array, affine)

    def apply_inverse(self, array: Array) -> Array:
        """Return a view of a reoriented `array` in the original axis order."""
        return np.flip(array, self.flipped_axes).transpose(np.argsort(self.permutation))


def to_canonical(volume: Volume) -> Volume:
    """Return a view of `volume` in canonical axis order, where axis 0 indexes axial slices."""
    return Reorientation.from_volume(volume).apply(volume)


def is_same_grid(first: Volume, second: Volume) -> bool:
    """Return whether two volumes have the same shape and, within 0.01 mm, the same affine."""
    return first.array.shape == second.array.shape and np.allclose(
        first.affine, second.affine, atol=0.01
    )


def has_default_geometry(volume: Volume) -> bool:
    """Return whether the grid is that of an identity affine, in any axis order and with any flip.

    A program writes such a grid when it saves an array without the scan's geometry.
    """
    grid = to_canonical(volume)
    if not np.allclose(grid.affine[:3, :3], CANONICAL_DIRECTIONS.T, rtol=0, atol=1e-6):
        return False
    origin_index, last_index = grid.ras_to_index(np.zeros(3)), np.subtract(grid.array.shape, 1)
    return bool((np.minimum(abs(origin_index), abs(origin_index - last_index)) < 1e-6).all())
