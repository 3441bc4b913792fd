"""Validation, margin and proposal of cutting planes."""

from collections.abc import Sequence

import numpy as np

from ...image.point_sampling import get_hull_candidates_mm, sample_voxel_centers_mm
from ...image.volume import Array, Volume
from ...measurement.diameters import round_point
from ...measurement.resection_records import CuttingPlane
from ...utils.errors import InputError
from ..margin import get_surface_offset
from ..nephrometry.surface_model import sample_fibonacci_sphere

MAX_PLANE_COUNT = 2
PROPOSAL_DIRECTION_COUNT, PROPOSAL_SAMPLE_COUNT = 400, 2000
# A wedge is proposed if one plane costs more than this fraction of the parenchyma.
MAX_SINGLE_PLANE_COST = 0.3
MIN_WEDGE_ANGLE_DEGREES = 60


def normalize_planes(planes: Sequence[CuttingPlane]) -> tuple[CuttingPlane, ...]:
    """Validate the planes of one resection.

    Args:
        planes: One plane for a polar resection, or two for a wedge.

    Returns:
        The planes, with rounded points and unit normals.

    Raises:
        InputError: If the plane count is wrong, a value is not finite, or a normal is zero.
    """
    if not 1 <= len(planes) <= MAX_PLANE_COUNT:
        raise InputError("the resection", f"requires 1 or 2 planes, got {len(planes)}")
    normalized = []
    for plane in planes:
        point, normal = np.array(plane.point_ras_mm, float), np.array(plane.normal_ras, float)
        length = np.linalg.norm(normal)
        if {point.shape, normal.shape} != {(3,)} or not np.isfinite([*point, length]).all():
            cause = f"its point and normal must each have 3 finite coordinates, got {plane}"
            raise InputError("the cutting plane", cause)
        if not length:
            raise InputError("the cutting plane", "its normal must not be zero")
        unit_normal = tuple((normal / length).round(4).tolist())
        normalized.append(CuttingPlane(round_point(point), unit_normal))
    return tuple(normalized)


def rasterize_planes(planes: Sequence[CuttingPlane], grid: Volume) -> Array:
    """Return the voxels of `grid` that lie on the specimen's side of all `planes`."""
    slices, rows, columns = np.ix_(*map(np.arange, grid.array.shape))
    mask = np.ones(grid.array.shape, bool)
    for plane in planes:
        steps_mm = plane.normal_ras @ grid.affine[:3, :3]
        offset_mm = (grid.affine[:3, 3] - plane.point_ras_mm) @ plane.normal_ras
        mask &= slices * steps_mm[0] + rows * steps_mm[1] + offset_mm >= -columns * steps_mm[2]
    return mask


class PlaneGeometry:
    """Measures and proposes cutting planes for one tumor.

    Args:
        tumor: The tumor's binary mask.
        parenchyma: The binary mask of its kidney's parenchyma.
        sinus: The binary mask of its sinus, if known.
    """

    def __init__(self, tumor: Volume, parenchyma: Volume, sinus: Volume | None) -> None:
        self._tumor, self._hull_mm = tumor, get_hull_candidates_mm(tumor)
        # All vessels pass through the sinus, so removing it costs as much as all the parenchyma.
        masks = (parenchyma, sinus) if sinus else (parenchyma,)
        samples_mm = [sample_voxel_centers_mm(mask, PROPOSAL_SAMPLE_COUNT) for mask in masks]
        self._samples_mm = np.concatenate(samples_mm)
        costs = [np.full(len(item), 1 / len(item), np.float32) for item in samples_mm if len(item)]
        self._sample_costs = np.concatenate(costs)
        self._normals = sample_fibonacci_sphere(PROPOSAL_DIRECTION_COUNT).round(4)
        self._tangent_levels_mm = self._compute_tangent_levels_mm(self._normals)

    def measure_margin_mm(self, planes: Sequence[CuttingPlane]) -> float:
        """Return the minimum distance from the tumor to the planes; negative if one crosses it."""
        normals = np.array([plane.normal_ras for plane in planes])
        levels_mm = (normals * [plane.point_ras_mm for plane in planes]).sum(axis=1)
        return round(float((self._compute_tangent_levels_mm(normals) - levels_mm).min()), 1) + 0

    def propose_planes(
        self, margin_mm: float, allow_wedge: bool = True
    ) -> tuple[CuttingPlane, ...]:
        """Return the plane or wedge at `margin_mm` from the tumor that removes the least tissue."""
        levels_mm = self._tangent_levels_mm - margin_mm
        heights_mm = self._samples_mm @ self._normals.T - levels_mm
        # A ramp instead of a step breaks the ties between planes that remove almost nothing.
        removed = ((heights_mm + 1) / 2).clip(0, 1).astype(np.float32)
        costs = self._sample_costs @ removed
        indices = [int(costs.argmin())]
        if allow_wedge and costs.min() > MAX_SINGLE_PLANE_COST:
            is_narrow = self._normals @ self._normals.T < -np.cos(
                np.radians(MIN_WEDGE_ANGLE_DEGREES)
            )
            wedge_costs = np.where(is_narrow, np.inf, (removed.T * self._sample_costs) @ removed)
            indices = sorted(set(divmod(int(wedge_costs.argmin()), len(wedge_costs))))
        return tuple(self._create_plane(self._normals[i], levels_mm[i]) for i in indices)

    def _create_plane(self, normal: Array, level_mm: float) -> CuttingPlane:
        """Return the plane at `level_mm` along `normal`, with the point nearest the tumor."""
        center_mm = self._hull_mm.mean(axis=0)
        point_mm = center_mm + (level_mm - center_mm @ normal) * normal / (normal @ normal)
        return CuttingPlane(round_point(point_mm), tuple(normal.tolist()))

    def _compute_tangent_levels_mm(self, normals: Array) -> Array:
        """Return the minimum coordinate of the tumor's surface along each normal."""
        voxel_extents_mm = np.abs(normals @ self._tumor.affine[:3, :3]).max(axis=1)
        center_levels_mm = np.array([(self._hull_mm @ normal).min() for normal in normals])
        return center_levels_mm - get_surface_offset(self._tumor) * voxel_extents_mm
