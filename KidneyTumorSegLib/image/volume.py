"""The `Volume` type: a 3D array with its position in patient space."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .geometry import apply_affine

type Array = NDArray[Any]
# A bounding box in voxel indices: one slice per axis, with explicit start and stop.
type Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class LazySeries:
    """Another series of the same study, whose voxels are read on demand.

    Attributes:
        series: The series name, as `read_scan` accepts it.
        read: Reads the series. Raises `InputError` if it is invalid or of another patient.
    """

    series: str | None
    read: Callable[[], "Volume"]


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D image or mask in patient space.

    Only the readers set the attributes after `affine`; `with_array` and `crop` drop them.

    Attributes:
        array: The voxel values.
        affine: The 4 x 4 matrix from voxel indices to RAS millimeters.
        dicom_files: The source files. Those inside a zip archive can be opened only through
            `materialize_dicom_files`.
        read_warnings: The (code, message) warnings of the reader.
        series: The `series` argument with which `read_scan` reads this volume again; None if the
            source has only one series.
        description: The series description, reduced to known technical words.
        study_hash: A hash of the DICOM study UID, patient and study date; empty if unknown.
        other_series: The other series of the study.
    """

    array: Array
    affine: Array
    dicom_files: tuple[Path, ...] = ()
    read_warnings: tuple[tuple[str, str], ...] = ()
    series: str | None = None
    description: str = ""
    study_hash: str = ""
    other_series: tuple[LazySeries, ...] = ()

    @property
    def spacing_mm(self) -> Array:
        """The voxel spacing along each array axis."""
        # Rounded, so that float32 and float64 headers give the same spacing.
        return np.linalg.norm(self.affine[:3, :3], axis=0).round(5)

    @property
    def voxel_volume_ml(self) -> float:
        """The volume of one voxel."""
        # Unlike the product of the spacings, the determinant is correct under gantry tilt.
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    def index_to_ras(self, indices: ArrayLike) -> Array:
        """Convert voxel indices of shape (..., 3) to RAS millimeters."""
        return apply_affine(indices, self.affine)

    def ras_to_index(self, points_ras_mm: ArrayLike) -> Array:
        """Convert RAS points of shape (..., 3) to continuous voxel indices."""
        offsets_mm = np.asarray(points_ras_mm) - self.affine[:3, 3]
        return offsets_mm @ np.linalg.inv(self.affine[:3, :3]).T

    def with_array(self, array: Array) -> "Volume":
        """Return a volume with the voxels of `array` and the affine of this one."""
        return Volume(array, self.affine)

    def crop(self, box: Box) -> "Volume":
        """Return a view of `box`, whose voxels keep their positions in patient space."""
        affine = self.affine.copy()
        affine[:3, 3] = self.index_to_ras([extent.start for extent in box])
        return Volume(self.array[box], affine)
