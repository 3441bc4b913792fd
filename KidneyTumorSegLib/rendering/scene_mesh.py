"""One named, colored mesh of the 3D scene, and the mask from which it is built."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ..image.surface_mesh import SurfaceMesh
from ..image.volume import Array, Volume
from ..measurement.records import Point, Side
from ..terminology.lumens import COLLECTING_SYSTEM, RENAL_ARTERIES, RENAL_VEINS, URETERS
from .colors import Color
from .volume_preserving_mesh import (
    build_mesh_per_component,
    build_volume_preserving_mesh,
    compute_vertex_normals,
)

# `TRANSLUCENT_DRAW_ORDER` in the viewer's renderer.js lists the same roles.
type MeshRole = Literal[
    "kidney",
    "tumor",
    "cyst",
    "margin",
    "lesion",
    "territory",
    "ischemic",
    "clamp",
    "proposal",
    "remnant",
    "cut",
    "bone",
    "skin",
    "other",
]

OPACITY_BY_ROLE: dict[MeshRole, float] = {
    "kidney": 0.4,
    "margin": 0.3,
    "lesion": 0.6,
    "territory": 0.6,
    "ischemic": 0.5,
    "skin": 0.15,
}
# Views are not fitted to these, since they extend far beyond the kidneys.
UNFITTED_ROLES = ("other", "bone", "skin")
TUBULAR_LUMEN_NAMES = (RENAL_ARTERIES, RENAL_VEINS, COLLECTING_SYSTEM, URETERS)
TARGET_MESH_VERTEX_COUNT = 12_000
MIN_SCENE_SPACING_MM = 0.7
# A territory is an estimate, and needs less detail than a segmentation.
SPACING_FACTOR_BY_ROLE: dict[MeshRole, float] = {"territory": 1.6, "skin": 1.4}
SPHERE_RADIUS_VOXELS = 8


@dataclass(frozen=True, eq=False)
class SceneMesh:
    """One structure of the 3D scene.

    Attributes:
        name: The name in legends and files.
        role: The type of structure, which determines opacity and draw order.
        color: The surface color.
        mesh: The geometry.
        short_label: A number or symbol to draw on it in static images, or "".
        side: The laterality of a tumor or possible lesion, if known.
        remaining_face_count: How many of the first faces remain after the planned resections.
            None if they do not affect this structure.
    """

    name: str
    role: MeshRole
    color: Color
    mesh: SurfaceMesh
    short_label: str = ""
    side: Side | None = None
    remaining_face_count: int | None = None

    @cached_property
    def normals(self) -> Array:
        return compute_vertex_normals(self.mesh)

    @property
    def opacity(self) -> float:
        return OPACITY_BY_ROLE.get(self.role, 1.0)


@dataclass(frozen=True, eq=False)
class SceneMask:
    """A `SceneMesh` before meshing. `mask` is nonempty."""

    name: str
    role: MeshRole
    color: Color
    mask: Volume
    short_label: str = ""
    side: Side | None = None

    @cached_property
    def voxel_area_mm2(self) -> float:
        """The area of the voxel faces. Marching cubes gives one vertex per `spacing**2` of it."""
        mask, padded = self.mask, np.pad(self.mask.array, 1)
        face_counts = [np.count_nonzero(np.diff(padded, axis=axis)) for axis in range(3)]
        return float(face_counts @ (1000 * mask.voxel_volume_ml / mask.spacing_mm))

    @property
    def spacing_mm(self) -> float:
        """The spacing that gives at most about `TARGET_MESH_VERTEX_COUNT` vertices."""
        target_mm = math.sqrt(self.voxel_area_mm2 / TARGET_MESH_VERTEX_COUNT)
        spacing_mm = max(MIN_SCENE_SPACING_MM, self.mask.spacing_mm.min(), target_mm)
        return spacing_mm * SPACING_FACTOR_BY_ROLE.get(self.role, 1)

    def build_mesh(self, spacing_factor: float = 1) -> SceneMesh:
        """Mesh the mask at `spacing_factor` times `spacing_mm`."""
        spacing_mm = spacing_factor * self.spacing_mm
        if self.role == "cyst":
            mesh = build_mesh_per_component(self.mask, spacing_mm)
        else:
            is_tubular = self.name in TUBULAR_LUMEN_NAMES
            mesh = build_volume_preserving_mesh(self.mask, spacing_mm, is_tubular)
        return SceneMesh(self.name, self.role, self.color, mesh, self.short_label, self.side)


def create_sphere_mask(center_ras_mm: Point, diameter_mm: float) -> Volume:
    """Return the mask of a spherical marker."""
    radius = SPHERE_RADIUS_VOXELS
    affine = np.diag([*[diameter_mm / (2 * radius)] * 3, 1])
    affine[:3, 3] = np.subtract(center_ras_mm, diameter_mm / 2)
    distances = np.linalg.norm(np.indices([2 * radius + 1] * 3) - radius, axis=0)
    return Volume(distances <= radius, affine)
