"""The 3D scene of a case: named, colored meshes within a vertex budget that suits a phone."""

import math
from collections.abc import Iterator
from functools import partial

from ..case.case import Case
from ..case.structures import disambiguate_segment_name
from ..image.grid_resampling import crop_to_foreground, union_masks
from ..image.volume import Volume
from ..measurement.cysts import extract_cyst_masks
from ..measurement.records import Point
from ..terminology.labels import CYST, KIDNEY, LABEL_COLORS, OTHER_SEGMENT_COLOR, TUMOR
from ..terminology.lumens import LUMEN_COLORS, LUMEN_NAMES, get_territory_color
from ..utils.parallel import parallel_map
from .colors import (
    BONE_COLOR,
    CLAMP_COLOR,
    ISCHEMIC_COLOR,
    LESION_COLOR,
    MARGIN_COLOR,
    SKIN_COLOR,
    Color,
)
from .resection_scene import ResectionScene
from .scene_mesh import MeshRole, SceneMask, SceneMesh, create_sphere_mask

# A vertex takes at most 52 bytes of `model.html`, which must stay under 8 MB.
MAX_SCENE_VERTEX_COUNT = 130_000
CLAMP_MARKER_DIAMETER_MM = 8
MIN_LESION_MARKER_DIAMETER_MM = 4


def build_scene_meshes(case: Case) -> list[SceneMesh]:
    """Mesh all structures of a case, coarsening them until they fit `MAX_SCENE_VERTEX_COUNT`."""
    resections = ResectionScene(case)
    masks = [
        *_iter_finding_masks(case),
        *_iter_planning_masks(case, resections),
        *resections.iter_masks(),
        *_iter_context_masks(case),
    ]
    # The estimate is an upper bound for most shapes, so the loop rarely repeats.
    vertex_count = sum(mask.voxel_area_mm2 / mask.spacing_mm**2 for mask in masks)
    spacing_factor = max(1.0, math.sqrt(vertex_count / MAX_SCENE_VERTEX_COUNT))
    while True:
        meshes = parallel_map(partial(SceneMask.build_mesh, spacing_factor=spacing_factor), masks)
        meshes = resections.apply_resections(meshes)
        vertex_count = sum(len(scene_mesh.mesh.vertices_ras_mm) for scene_mesh in meshes)
        if vertex_count <= MAX_SCENE_VERTEX_COUNT:
            return meshes
        spacing_factor *= 1.05 * math.sqrt(vertex_count / MAX_SCENE_VERTEX_COUNT)


def get_clamp_points_by_name(case: Case) -> dict[str, Point]:
    """Return the RAS point of each planned clamp. Names are numbered if there are several."""
    points = clamp.points_ras_mm if (clamp := case.measurements.clamp) else ()
    if len(points) == 1:
        return {"Clamp": points[0]}
    return {f"Clamp {number}": point for number, point in enumerate(points, start=1)}


def _iter_finding_masks(case: Case) -> Iterator[SceneMask]:
    """Yield the kidneys, tumors, cysts and possible lesions."""
    for structure in case.structures:
        name, color, mask = structure.name, LABEL_COLORS[structure.label], structure.mask
        if structure.label == KIDNEY:
            yield SceneMask(name, "kidney", color, mask)
        elif structure.label == TUMOR:
            label = name.split()[-1] if len(case.measurements.tumors) > 1 else ""
            yield SceneMask(name, "tumor", color, mask, label, structure.side)
    # Unlike the cyst structure, these masks exclude components too small to report.
    if cysts := union_masks(extract_cyst_masks(case.instances), case.instances.labels):
        yield SceneMask("Cysts", "cyst", LABEL_COLORS[CYST], cysts)
    for number, lesion in enumerate(case.measurements.possible_lesions, start=1):
        diameter_mm = max(lesion.axial_long_axis_mm, MIN_LESION_MARKER_DIAMETER_MM)
        marker = create_sphere_mask(lesion.point_ras_mm, diameter_mm)
        name = f"Possible lesion {number} (marker)"
        yield SceneMask(name, "lesion", LESION_COLOR, marker, "?", lesion.side)


def _iter_planning_masks(case: Case, resections: ResectionScene) -> Iterator[SceneMask]:
    """Yield the margin, lumens, territories, clamps and the user's other segments."""
    if margin := resections.build_resected_parenchyma_mask():
        name = "Resected parenchyma" if resections.planned else f"Margin, {case.margin_mm:g} mm"
        yield from _crop_if_nonempty(name, "margin", MARGIN_COLOR, margin)
    for name in LUMEN_NAMES:
        if name in case.lumens:
            yield from _crop_if_nonempty(name, "other", LUMEN_COLORS[name], case.lumens[name])
    for index, (name, mask) in enumerate(case.territory_segments.items()):
        yield from _crop_if_nonempty(name, "territory", get_territory_color(index), mask)
    if clamp := case.measurements.clamp:
        mask = case.clamp(clamp.points_ras_mm).starved
        yield from _crop_if_nonempty(
            "Estimated ischemic territory", "ischemic", ISCHEMIC_COLOR, mask
        )
        for name, point in get_clamp_points_by_name(case).items():
            marker = create_sphere_mask(point, CLAMP_MARKER_DIAMETER_MM)
            yield SceneMask(name, "clamp", CLAMP_COLOR, marker)
    for name, mask in case.other_segments.items():
        unique_name = disambiguate_segment_name(name)
        yield from _crop_if_nonempty(unique_name, "other", OTHER_SEGMENT_COLOR, mask)


def _crop_if_nonempty(name: str, role: MeshRole, color: Color, mask: Volume) -> Iterator[SceneMask]:
    if cropped := crop_to_foreground(mask):
        yield SceneMask(name, role, color, cropped)


def _iter_context_masks(case: Case) -> Iterator[SceneMask]:
    """Yield the ribs, the spine and the skin, if the user requested them."""
    if not case.user_inputs.body_context or (context := case.body_context) is None:
        return
    for name, mask in (("Ribs", context.ribs), ("Spine", context.spine)):
        if mask:
            yield from _crop_if_nonempty(name, "bone", BONE_COLOR, mask)
    if context.skin:
        yield from _crop_if_nonempty("Skin", "skin", SKIN_COLOR, context.skin)
