"""The 3D scene as binary glTF: in meters, centered, with the superior direction up."""

import numpy as np
import trimesh
from trimesh.visual.material import PBRMaterial

from ..image.volume import Array
from ..rendering.scene_mesh import SceneMesh

# In glTF, x is the patient's left, y superior and z anterior.
RAS_TO_GLTF = np.array([[-1, 0, 0], [0, 0, 1], [0, 1, 0]])
SRGB_GAMMA = 2.2


def encode_glb(meshes: list[SceneMesh]) -> bytes:
    """Return a GLB file with one node for each mesh, with its name, color and opacity."""
    vertices_mm = np.concatenate([scene_mesh.mesh.vertices_ras_mm for scene_mesh in meshes])
    center_mm = (vertices_mm.min(axis=0) + vertices_mm.max(axis=0)) / 2
    scene = trimesh.Scene()
    for number, mesh in enumerate(meshes, start=1):
        # trimesh would replace an existing node of the same name.
        is_duplicate = mesh.name in scene.graph.nodes or mesh.name == scene.graph.base_frame
        name = f"{mesh.name} ({number})" if is_duplicate else mesh.name
        scene.add_geometry(_convert_to_trimesh(mesh, center_mm), node_name=name, geom_name=name)
    return bytes(trimesh.exchange.gltf.export_glb(scene, include_normals=True))


def _convert_to_trimesh(scene_mesh: SceneMesh, center_mm: Array) -> trimesh.Trimesh:
    material = PBRMaterial(
        name=scene_mesh.name,
        # glTF colors are linear.
        baseColorFactor=[*np.power(scene_mesh.color, SRGB_GAMMA), scene_mesh.opacity],
        alphaMode="BLEND" if scene_mesh.opacity < 1 else "OPAQUE",
        metallicFactor=0.0,
        roughnessFactor=0.55,
    )
    return trimesh.Trimesh(
        (scene_mesh.mesh.vertices_ras_mm - center_mm) @ RAS_TO_GLTF.T / 1000,
        scene_mesh.mesh.faces,
        vertex_normals=scene_mesh.normals @ RAS_TO_GLTF.T,
        visual=trimesh.visual.TextureVisuals(material=material),
        process=False,
    )
