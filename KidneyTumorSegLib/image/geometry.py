"""Affine geometry in patient space.

Patient coordinates are RAS millimeters: x increases to the patient's right, y anteriorly and z
superiorly. DICOM, ITK and STL files use LPS, which negates x and y. An affine is a 4 x 4 matrix,
and a set of points is an array whose last axis has length 3.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_RAS_LPS_SIGNS = (-1, -1, 1)
# DICOM positions are rounded, so uniform slices deviate by up to this fraction of their spacing.
UNIFORM_SPACING_TOLERANCE = 0.1


def apply_affine(points: ArrayLike, affine: NDArray[Any]) -> NDArray[Any]:
    """Transform points by an affine.

    Args:
        points: Coordinates of shape (..., 3).
        affine: A 4 x 4 matrix.

    Returns:
        The transformed coordinates, as a new float64 array of the same shape.
    """
    transformed = np.asarray(points, float) @ affine[:3, :3].T
    transformed += affine[:3, 3]
    return transformed


def get_box_corners(low: ArrayLike, high: ArrayLike) -> NDArray[Any]:
    """Return the corners of an axis-aligned box.

    Args:
        low: The minimum coordinate along each axis, or one value for all axes.
        high: The maximum coordinate, likewise.

    Returns:
        An array of shape (8, 3), whose first row is `low` and whose last row is `high`.
    """
    return np.where(np.argwhere(np.ones((2, 2, 2))), high, low)


def ras_to_lps(coordinates: ArrayLike) -> NDArray[Any]:
    """Convert points or direction vectors of shape (..., 3) from RAS to LPS."""
    return np.multiply(coordinates, _RAS_LPS_SIGNS)


# The conversion is its own inverse.
lps_to_ras = ras_to_lps


def build_affine_from_lps(steps_lps_mm: NDArray[Any], origin_lps_mm: ArrayLike) -> NDArray[Any]:
    """Build the index-to-RAS affine of a DICOM or ITK grid.

    Args:
        steps_lps_mm: A 3 x 3 matrix whose column i is the offset between neighbors along axis i.
        origin_lps_mm: The center of the first voxel.
    """
    affine = np.eye(4)
    affine[:3, :3] = steps_lps_mm
    affine[:3, 3] = origin_lps_mm
    return np.diag([*_RAS_LPS_SIGNS, 1.0]) @ affine


def has_uniform_spacing(locations_mm: NDArray[Any]) -> bool:
    """Return whether sorted slice locations are equidistant, within `UNIFORM_SPACING_TOLERANCE`."""
    uniform_mm, spacing_mm = np.linspace(
        locations_mm[0], locations_mm[-1], len(locations_mm), retstep=True
    )
    return bool(np.abs(uniform_mm - locations_mm).max() <= UNIFORM_SPACING_TOLERANCE * spacing_mm)


def compute_uniform_locations_mm(locations_mm: NDArray[Any]) -> NDArray[Any]:
    """Compute the slice locations of the uniform grid onto which a CT or mask is read.

    Args:
        locations_mm: The sorted locations of the stored slices.

    Returns:
        Equidistant locations with the same extent. For non-uniform input, their spacing is about
        the lower quartile of the input's.
    """
    slice_count, spacings_mm = len(locations_mm), np.diff(locations_mm)
    if not has_uniform_spacing(locations_mm):
        slice_count = round(spacings_mm.sum() / np.percentile(spacings_mm, 25)) + 1
    return np.linspace(locations_mm[0], locations_mm[-1], slice_count)
