"""Diameters of a binary mask in patient space. Masks must be non-empty and canonical."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from ..image.point_sampling import (
    estimate_extreme_points_mm,
    get_boundary_points_mm,
    get_hull_candidates_mm,
)
from ..image.volume import Array, Volume
from .records import Point


@dataclass(frozen=True)
class Diameter:
    """A caliper measurement: its length and its two endpoints."""

    length_mm: float
    ends_ras_mm: tuple[Point, Point]


@dataclass(frozen=True)
class LesionDiameters:
    """The standard radiological diameters of one lesion."""

    axial_long: Diameter
    axial_short: Diameter
    craniocaudal: Diameter
    max_3d: Diameter

    @property
    def greatest_dimension(self) -> Diameter:
        """The staging diameter: the greater of the axial long axis and the craniocaudal extent."""
        return max(self.axial_long, self.craniocaudal, key=lambda diameter: diameter.length_mm)


def measure_axial_long_axis_mm(mask: Volume) -> float:
    """Return the longest diameter of `mask` in any axial plane."""
    return measure_diameters(mask).axial_long.length_mm


def measure_diameters(mask: Volume) -> LesionDiameters:
    """Measure the axial, craniocaudal and maximum 3D diameters of a lesion.

    Args:
        mask: Binary mask of one lesion.

    Returns:
        The diameters, rounded to 0.1 mm. Axial means the patient's axial planes, which differ from
        the slices of an oblique scan.
    """
    extreme_points = estimate_extreme_points_mm(mask)
    points = np.concatenate([get_boundary_points_mm(mask), extreme_points])
    plane_indices = np.rint((points[:, 2] - points[0, 2]) / mask.affine[2, 0])
    order = np.argsort(plane_indices, kind="stable")
    planes = np.split(points[order], np.flatnonzero(np.diff(plane_indices[order])) + 1)
    hulls = [_get_hull_vertices(plane, 2) for plane in planes]
    long_axes = [_find_farthest_pair(hull, 2) for hull in hulls]
    lengths_mm = np.array([long_axis.length_mm for long_axis in long_axes])
    # Adjacent thin slices often tie; report the middle one.
    tied_planes = np.flatnonzero(lengths_mm == lengths_mm.max())
    widest = tied_planes[len(tied_planes) // 2]
    caudal, cranial = points[points[:, 2].argmin()], points[points[:, 2].argmax()]
    hull_3d = _get_hull_vertices(np.concatenate([*hulls, extreme_points]), 3)
    return LesionDiameters(
        axial_long=long_axes[widest],
        axial_short=_measure_short_axis(hulls[widest], long_axes[widest]),
        craniocaudal=_create_diameter(cranial[2] - caudal[2], cranial, caudal),
        max_3d=_find_farthest_pair(hull_3d, 3),
    )


def measure_max_3d_diameter(mask: Volume) -> Diameter:
    """Return the maximum Feret diameter of `mask`. Faster than `measure_diameters`."""
    points = np.concatenate([get_hull_candidates_mm(mask), estimate_extreme_points_mm(mask)])
    return _find_farthest_pair(_get_hull_vertices(points, 3), 3)


def find_interior_point(mask: Volume) -> Point:
    """Return the RAS point farthest from the boundary. Unlike the centroid, it is in the mask."""
    strides = np.maximum(1, np.array(mask.array.shape) // 24)
    subsampled = mask.array[tuple(slice(None, None, stride) for stride in strides)]
    if not subsampled.any():
        return round_point(mask.index_to_ras(np.argwhere(mask.array)[0]))
    depths_mm = ndimage.distance_transform_edt(np.pad(subsampled, 1), mask.spacing_mm * strides)
    deepest = np.argwhere(depths_mm >= depths_mm.max() - 1e-6)
    most_central = deepest[np.linalg.norm(deepest - deepest.mean(axis=0), axis=1).argmin()]
    return round_point(mask.index_to_ras((most_central - 1) * strides))


def round_point(coordinates_mm: Array) -> Point:
    """Convert coordinates to a tuple of floats, rounded to 0.01 mm."""
    return tuple(round(float(value), 2) for value in coordinates_mm)


def _create_diameter(length_mm: float, start: Array, end: Array) -> Diameter:
    return Diameter(round(float(length_mm), 1), (round_point(start), round_point(end)))


def _get_hull_vertices(points: Array, dimension_count: int) -> Array:
    if len(points) <= 8:
        return points
    # QJ (joggle) lets Qhull accept collinear and coplanar points.
    return points[np.sort(ConvexHull(points[:, :dimension_count], qhull_options="QJ").vertices)]


def _find_farthest_pair(points: Array, dimension_count: int) -> Diameter:
    distances = cdist(points[:, :dimension_count], points[:, :dimension_count]).round(3)
    first, second = np.unravel_index(distances.argmax(), distances.shape)
    # Sorted, because the hull's vertex order depends on rounding errors in the affine.
    endpoints = sorted(points[[first, second]], key=round_point)
    return _create_diameter(distances[first, second], *endpoints)


def _measure_short_axis(vertices: Array, long_axis: Diameter) -> Diameter:
    """Return the longest chord of a convex polygon that is perpendicular to `long_axis`."""
    start, end = np.array(long_axis.ends_ras_mm)
    angle = np.arctan2(*(end - start)[1::-1])
    tangent = np.array([np.cos(angle), np.sin(angle), 0])
    normal = np.array([-tangent[1], tangent[0], 0])
    positions, offsets = (vertices - start) @ tangent, (vertices - start) @ normal
    # One end of that chord is a vertex; the other lies on a segment between two vertices.
    first, second = np.nonzero(positions[:, None] <= positions)
    spans = np.maximum(positions[second] - positions[first], 1e-9)
    fractions = (positions[:, None] - positions[first]) / spans
    intersections = offsets[first] + fractions * (offsets[second] - offsets[first])
    intersections[(fractions < 0) | (fractions > 1)] = np.nan
    low, high = np.nanmin(intersections, axis=1), np.nanmax(intersections, axis=1)
    longest = (high - low).argmax()
    origin = start + positions[longest] * tangent
    return _create_diameter(
        high[longest] - low[longest],
        origin + low[longest] * normal,
        origin + high[longest] * normal,
    )
