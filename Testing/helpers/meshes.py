"""Measurements of triangle meshes, independent of the library's."""

import numpy as np


def compute_signed_volume_ml(triangles_mm):
    """Return the enclosed volume, which is positive if the faces point outward."""
    return np.linalg.det(triangles_mm.astype(float)).sum() / 6000


def compute_mask_volume_ml(mask):
    return np.count_nonzero(mask.array) * mask.voxel_volume_ml
