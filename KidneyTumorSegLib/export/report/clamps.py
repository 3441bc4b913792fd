"""The report's section on planned clamps: their positions and the ischemic territory."""

from collections.abc import Iterator
from dataclasses import replace

from ...case.case import Case
from ...formatting.summary_text import format_kidney_name
from ...measurement.records import Point
from ...rendering.drawing import CaptionedImage
from ...rendering.mesh_renderer import exclude_overlay_meshes, render_mesh_views
from ...rendering.scene_mesh import SceneMesh
from .slice_numbers import SliceNumbering

# The ischemic territory shares its surface with the kidney, and would z-fight without an offset.
ISCHEMIC_SURFACE_OFFSET_MM = 1.2


def format_clamp_lines(
    case: Case, points_by_name: dict[str, Point], numbering: SliceNumbering
) -> Iterator[str]:
    """Yield each clamp's kidney, perfused fraction and slice, and then their combined effect."""
    measurements = case.measurements
    for name, point_mm in points_by_name.items():
        fractions = case.clamp([point_mm]).parenchyma_shares
        kidney_index = fractions.index(max(fractions))
        kidney = format_kidney_name(measurements, kidney_index).lower()
        if all(tumor.kidney_index != kidney_index for tumor in measurements.tumors):
            kidney += ", which has no tumor"
        artery = "a terminal branch"
        if any(fractions):
            artery = f"an artery that supplies {max(fractions):.0%} of {kidney}"
        yield f"{name}: on {artery} ({numbering.format_slice_range(point_mm)})."
    if points_by_name:
        summary = case.clamp(list(points_by_name.values())).summary
        yield ("Together, " if len(points_by_name) > 1 else "") + summary


def render_clamp_views(meshes: list[SceneMesh], show_orientation: bool) -> list[CaptionedImage]:
    """Render anterior and posterior views of the scene with its ischemic territory."""
    ischemic = [_offset_surface(mesh) for mesh in meshes if mesh.role == "ischemic"]
    return render_mesh_views(ischemic + exclude_overlay_meshes(meshes), show_orientation)


def _offset_surface(scene_mesh: SceneMesh) -> SceneMesh:
    vertices_mm = scene_mesh.mesh.vertices_ras_mm + ISCHEMIC_SURFACE_OFFSET_MM * scene_mesh.normals
    return replace(scene_mesh, mesh=replace(scene_mesh.mesh, vertices_ras_mm=vertices_mm))
