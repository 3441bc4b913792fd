"""Smooth surface meshes that enclose exactly the volume of a mask's voxels."""

from itertools import islice

import numpy as np

from ..image.boxes import find_connected_components
from ..image.implicit_surface import MIN_SIGMA_SAMPLES, SIGMA_PER_SLICE_THICKNESS
from ..image.surface_mesh import SurfaceMesh, extract_surface_mesh
from ..image.volume import Array, Volume

MAX_VOLUME_CORRECTION_ITERATIONS = 4
VOLUME_TOLERANCE = 0.001
# The in-plane sigma for tubular structures, as a fraction of the slice thickness.
TUBULAR_SIGMA_PER_SLICE = 0.25
MAX_SEPARATELY_MESHED_COMPONENTS = 100


def build_volume_preserving_mesh(
    mask: Volume, spacing_mm: float, is_tubular: bool = False
) -> SurfaceMesh:
    """Mesh a mask, and offset the vertices along their normals to match its volume.

    Args:
        mask: A nonempty boolean volume.
        spacing_mm: The sampling spacing, which is about the triangles' edge length.
        is_tubular: Whether to smooth less within slices, so that thin branches are preserved.

    Returns:
        A closed mesh.
    """
    sigma_mm = None
    if is_tubular:
        sigma_mm = np.maximum(
            SIGMA_PER_SLICE_THICKNESS * mask.spacing_mm,
            max(MIN_SIGMA_SAMPLES * spacing_mm, TUBULAR_SIGMA_PER_SLICE * mask.spacing_mm.max()),
        )
    mesh = extract_surface_mesh(mask, spacing_mm, sigma_mm)
    target_volume_mm3 = 1000 * mask.voxel_volume_ml * np.count_nonzero(mask.array)
    normals = compute_vertex_normals(mesh)
    for _ in range(MAX_VOLUME_CORRECTION_ITERATIONS):
        volume_mm3, area_mm2 = _compute_volume_and_area(mesh)
        if abs(volume_mm3 - target_volume_mm3) < VOLUME_TOLERANCE * target_volume_mm3:
            break
        offset_mm = (target_volume_mm3 - volume_mm3) / area_mm2
        mesh = SurfaceMesh(mesh.vertices_ras_mm + offset_mm * normals, mesh.faces)
    return mesh


def build_mesh_per_component(mask: Volume, spacing_mm: float) -> SurfaceMesh:
    """Mesh each connected component separately, so that smoothing removes no small one.

    `mask` and `spacing_mm` are as for `build_volume_preserving_mesh`.
    """
    limit = MAX_SEPARATELY_MESHED_COMPONENTS
    components = list(islice(find_connected_components(mask.array), limit + 1))
    if len(components) > limit:
        return build_volume_preserving_mesh(mask, spacing_mm)
    meshes = [
        build_volume_preserving_mesh(mask.crop(box).with_array(component), spacing_mm)
        for box, component in components
    ]
    offsets = np.cumsum([0, *(len(mesh.vertices_ras_mm) for mesh in meshes[:-1])])
    faces = [mesh.faces + offset for mesh, offset in zip(meshes, offsets, strict=True)]
    vertices_mm = [mesh.vertices_ras_mm for mesh in meshes]
    return SurfaceMesh(np.concatenate(vertices_mm), np.concatenate(faces))


def compute_vertex_normals(mesh: SurfaceMesh) -> Array:
    """Return each vertex's unit normal: the area-weighted mean of its faces' normals."""
    _, cross_products = _compute_cross_products(mesh)
    vertex_count, corners = len(mesh.vertices_ras_mm), mesh.faces.T.ravel()
    sums = np.column_stack(
        [np.bincount(corners, np.tile(weights, 3), vertex_count) for weights in cross_products]
    )
    norms = np.linalg.norm(sums, axis=1, keepdims=True)
    return np.where(norms > 0, sums / np.maximum(norms, 1e-30), (0, 0, 1))


def _compute_volume_and_area(mesh: SurfaceMesh) -> tuple[float, float]:
    """Return the enclosed volume in mm3 and the area in mm2."""
    first_corners, cross_products = _compute_cross_products(mesh)
    area_mm2 = np.linalg.norm(cross_products, axis=0).sum() / 2
    return float((first_corners * cross_products).sum() / 6), float(area_mm2)


def _compute_cross_products(mesh: SurfaceMesh) -> tuple[Array, Array]:
    """Return each face's first corner, relative to vertex 0, and the cross product of its edges.

    Both have shape (3, face count), which is several times faster than the transpose.
    """
    coordinates = np.ascontiguousarray((mesh.vertices_ras_mm - mesh.vertices_ras_mm[0]).T)
    first, second, third = (coordinates.take(indices, axis=1) for indices in mesh.faces.T)
    return first, np.cross(second - first, third - first, axis=0)
