"""The two planes of a wedge resection, derived from the plane of a polar resection."""

import numpy as np

from ..measurement.resection_records import CuttingPlane

WEDGE_TILT_RADIANS = np.radians(35)


def split_into_wedge(
    plane: CuttingPlane, tumor_center_ras_mm: tuple[float, ...]
) -> tuple[CuttingPlane, ...]:
    """Tilt a plane both ways about a line beneath the tumor, at the same distance from its center.

    Args:
        plane: The plane to split.
        tumor_center_ras_mm: A point on the specimen's side of `plane`.

    Returns:
        The two planes. Their common line is axial, so that the wedge crosses the kidney.
    """
    normal = np.array(plane.normal_ras)
    distance_mm = normal @ np.subtract(tumor_center_ras_mm, plane.point_ras_mm)
    edge = np.cross(normal, (0, 0, 1) if abs(normal[2]) < 0.9 else (1, 0, 0))
    tangent = np.cross(edge / np.linalg.norm(edge), normal)
    normals = (
        np.cos(angle) * normal + np.sin(angle) * tangent
        for angle in (WEDGE_TILT_RADIANS, -WEDGE_TILT_RADIANS)
    )
    return tuple(
        CuttingPlane(tuple((tumor_center_ras_mm - distance_mm * n).tolist()), tuple(n.tolist()))
        for n in normals
    )
