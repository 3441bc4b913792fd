"""A tumor diameter that is comparable between scans.

`size_mm` depends on two voxels, so it varies by up to 3 mm with slice thickness and the kidney's
pose. The distance between the centroids of two opposite caps of the tumor is stable.
"""

import numpy as np

from ..image.point_sampling import sample_subvoxel_points_mm
from ..image.volume import Array, Volume

DIAMETER_SAMPLE_COUNT, CAP_SAMPLE_COUNT = 20_000, 1000
# In a sphere, the distance between the centroids of two such caps, as a fraction of the diameter.
CAP_DISTANCE_FRACTION = 0.822
_AZIMUTHS = np.radians(np.arange(0, 360, 15))
AXIAL_DIRECTIONS = np.column_stack(
    [np.cos(_AZIMUTHS / 2), np.sin(_AZIMUTHS / 2), np.zeros_like(_AZIMUTHS)]
)
# The craniocaudal diameter is averaged over a cone: a cap parallel to the slices would be one slab.
CONE_HALF_ANGLE_SINE = 0.39
CRANIOCAUDAL_DIRECTIONS = np.column_stack(
    [
        CONE_HALF_ANGLE_SINE * np.cos(_AZIMUTHS),
        CONE_HALF_ANGLE_SINE * np.sin(_AZIMUTHS),
        np.full_like(_AZIMUTHS, np.sqrt(1 - CONE_HALF_ANGLE_SINE**2)),
    ]
)


def measure_robust_diameter_mm(mask: Volume, rotation: Array, slice_thickness_mm: float) -> float:
    """Return the greater of the maximum axial and the craniocaudal cap-to-cap diameter.

    Args:
        mask: Canonical binary mask of one tumor.
        rotation: 3 x 3 matrix applied to the measurement directions.
        slice_thickness_mm: Thinner slices are blurred to this thickness.

    Returns:
        The diameter, scaled so that it is exact for a sphere.
    """
    spacing_mm = mask.spacing_mm[0]
    blur_width_mm = np.sqrt(max(0, slice_thickness_mm**2 - spacing_mm**2))
    blur_vector_mm = blur_width_mm * mask.affine[:3, 0] / spacing_mm
    points_mm = sample_subvoxel_points_mm(mask, DIAMETER_SAMPLE_COUNT)
    points_mm += np.outer(np.arange(DIAMETER_SAMPLE_COUNT) * np.sqrt(2) % 1, blur_vector_mm)

    def measure_diameters_mm(directions: Array) -> Array:
        projections = np.sort(directions @ rotation.T @ points_mm.T, axis=1)
        cap_distances_mm = projections[:, -CAP_SAMPLE_COUNT:] - projections[:, :CAP_SAMPLE_COUNT]
        return cap_distances_mm.mean(axis=1) / CAP_DISTANCE_FRACTION

    axial_mm = measure_diameters_mm(AXIAL_DIRECTIONS).max()
    return float(max(axial_mm, measure_diameters_mm(CRANIOCAUDAL_DIRECTIONS).mean()))
