"""Rasterize analytic shapes of known size into label maps.

A shape is a predicate on RAS coordinate arrays `(x, y, z)`, in millimeters.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from KidneyTumorSegLib import Volume
from KidneyTumorSegLib.image.geometry import get_box_corners

LEFT_KIDNEY_X, RIGHT_KIDNEY_X = -70, 70
KIDNEY_RADII_MM = (30, 25, 55)
# The sinus is a rectangular cavity that opens medially, bounded by these planes.
SINUS_FLOOR_X, POLAR_LINE_Z = -66, 20

OBLIQUE_ROTATION = Rotation.from_euler("xyz", (17, -12, 25), degrees=True).as_matrix()
# Columns are the RAS directions of the array axes. The last axis is the slice axis.
GRID_ORIENTATIONS = {
    "axial": np.eye(3),
    "flipped": np.array([[0, -1, 0], [-1, 0, 0], [0, 0, -1]]),
    "coronal": np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "sagittal": np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]]),
    "oblique": OBLIQUE_ROTATION,
    "tilted": np.array([[1, 0, 0], [0, np.cos(0.35), 0], [0, np.sin(0.35), 1]]),
}


def make_ellipsoid(center, radii):
    """Return the predicate of an axis-aligned ellipsoid, or of a sphere if `radii` is a scalar."""
    radii = np.broadcast_to(radii, 3)
    return lambda *ras: (
        sum(((v - c) / r) ** 2 for v, c, r in zip(ras, center, radii, strict=True)) < 1
    )


def is_in_sinus(x, y, z):
    """The predicate of both kidneys' sinus cavities."""
    return (abs(x) < -SINUS_FLOOR_X) & (abs(y) < 7) & (abs(z) < POLAR_LINE_Z)


LEFT_KIDNEY = make_ellipsoid((LEFT_KIDNEY_X, 0, 0), KIDNEY_RADII_MM)
RIGHT_KIDNEY = make_ellipsoid((RIGHT_KIDNEY_X, 0, 0), KIDNEY_RADII_MM)
BOTH_KIDNEYS = [(LEFT_KIDNEY, 1), (RIGHT_KIDNEY, 1), (is_in_sinus, 0)]


def draw_mask(shapes, low=(-130, -50, -85), high=(110, 50, 85), spacing=(1, 1, 1), axes="axial"):
    """Rasterize shapes into a label map.

    Args:
        shapes: (predicate, label) pairs. Later shapes overwrite earlier ones.
        low: Minimum RAS corner of the box that the grid covers.
        high: Its maximum corner.
        spacing: Voxel spacing in millimeters.
        axes: A key of `GRID_ORIENTATIONS`.
    """
    steps = GRID_ORIENTATIONS[axes] * np.array(spacing, float)
    corners = get_box_corners(low, high) @ np.linalg.inv(steps).T
    # A fractional offset keeps voxel centers off the shapes' boundaries.
    start = np.floor(corners.min(axis=0)) - (0.47, 0.52, 0.44)
    grid_shape = tuple(np.ceil(corners.max(axis=0) - start).astype(int) + 1)
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = steps, steps @ start
    indices = np.indices(grid_shape, sparse=True)
    ras = [
        sum(step * index for step, index in zip(row[:3], indices, strict=True) if step) + row[3]
        for row in affine[:3]
    ]
    labels = np.zeros(grid_shape, np.uint8)
    for predicate, label in shapes:
        labels[np.broadcast_to(predicate(*ras), grid_shape)] = label
    return Volume(labels, affine)


def draw_kidneys_with_tumor(center, radius, **grid):
    """Return a label map of both kidneys and one ellipsoidal tumor."""
    return draw_mask([*BOTH_KIDNEYS, (make_ellipsoid(center, radius), 2)], **grid)


def create_ct_for_mask(mask, tumor_hu=80):
    """Return a piecewise constant CT of enhanced kidneys surrounded by fat."""
    return mask.with_array(np.array([-100, 180, tumor_hu, 10], np.int16)[mask.array])


def get_warning_codes(measurements):
    return [warning.code for warning in measurements.warnings]
