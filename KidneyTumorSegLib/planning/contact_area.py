"""Contact surface area between a tumor and the renal parenchyma."""

import numpy as np

from ..image.grid_alignment import sample_nearest_voxel
from ..image.surface_mesh import extract_surface_mesh
from ..image.volume import Volume
from ..terminology.labels import KIDNEY, TUMOR

CONTACT_MESH_RESOLUTION = 40
MIN_CONTACT_MESH_SPACING_MM = 0.5


def measure_contact_area_cm2(tumor_mask: Volume, labels: Volume) -> float:
    """Measure the contact area on a smooth mesh; counting voxel faces would add about 50%.

    Args:
        tumor_mask: Binary mask of one tumor, cropped to its bounding box.
        labels: The label map.

    Returns:
        The area of the mesh faces that adjoin parenchyma, rounded to 0.1 cm2.
    """
    extent_mm = float((tumor_mask.spacing_mm * tumor_mask.array.shape).max())
    spacing_mm = max(MIN_CONTACT_MESH_SPACING_MM, extent_mm / CONTACT_MESH_RESOLUTION)
    mesh = extract_surface_mesh(tumor_mask, spacing_mm)
    normals, areas_mm2 = mesh.compute_normals_and_areas()
    face_centers = mesh.triangles_ras_mm.mean(axis=1)
    # A face may lie inside a tumor voxel, so step along its normal to the first other label.
    adjacent_labels = np.full(len(face_centers), TUMOR)
    for offset_mm in np.linspace(0.5, 0.5 + max(spacing_mm, *tumor_mask.spacing_mm), 5):
        pending = adjacent_labels == TUMOR
        points_mm = face_centers[pending] + offset_mm * normals[pending]
        adjacent_labels[pending] = sample_nearest_voxel(labels, points_mm)
    return round(float(areas_mm2[adjacent_labels == KIDNEY].sum()) / 100, 1)
