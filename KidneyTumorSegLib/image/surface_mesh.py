"""Smooth, volume-preserving triangle meshes of binary masks."""

from dataclasses import dataclass

import numpy as np
from skimage.measure import marching_cubes

from .implicit_surface import build_implicit_surface
from .volume import Array, Volume


@dataclass(frozen=True, eq=False)
class SurfaceMesh:
    """A watertight triangle mesh, wound counterclockwise as seen from outside."""

    vertices_ras_mm: Array
    faces: Array

    @property
    def triangles_ras_mm(self) -> Array:
        """Vertex coordinates of each face, with shape (face count, 3, 3)."""
        return self.vertices_ras_mm[self.faces]

    def compute_normals_and_areas(self) -> tuple[Array, Array]:
        """Return each face's outward unit normal, and its area in square millimeters."""
        first, second, third = self.triangles_ras_mm.swapaxes(0, 1)
        cross_products = np.cross(second - first, third - first)
        lengths = np.linalg.norm(cross_products, axis=1)
        return cross_products / np.maximum(lengths, 1e-12)[:, None], lengths / 2


def extract_surface_mesh(
    mask: Volume, step_mm: float = 1.0, sigma_mm: Array | None = None
) -> SurfaceMesh:
    """Run marching cubes on a smoothed mask, at the isovalue that preserves its volume.

    Args:
        mask: A non-empty binary mask.
        step_mm: Isotropic spacing of the grid on which the surface is extracted.
        sigma_mm: The Gaussian's sigma for each array axis; see `build_implicit_surface`.

    Returns:
        The surface in RAS millimeters.
    """
    surface = build_implicit_surface(mask, step_mm, sigma_mm)
    field = surface.field
    vertices, faces, _, _ = marching_cubes(field.array, surface.level, gradient_direction="ascent")
    is_left_handed = np.linalg.det(mask.affine[:3, :3]) < 0
    return SurfaceMesh(field.index_to_ras(vertices), faces[:, ::-1] if is_left_handed else faces)
