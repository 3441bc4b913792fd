"""The meshes of planned resections: each remnant with its defect, the cuts and proposed clamps."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..case.case import Case
from ..case.resection_planner import VirtualResection
from ..formatting.summary_text import format_kidney_name
from ..image.grid_resampling import (
    get_foreground_points_mm,
    resample_labels_to_box,
    union_masks,
)
from ..image.surface_mesh import SurfaceMesh
from ..image.volume import Array, Volume
from ..measurement.records import Point
from ..planning.margin import simulate_resection
from ..terminology.labels import KIDNEY
from ..terminology.lumens import COLLECTING_SYSTEM, LUMEN_COLORS, RENAL_ARTERIES, RENAL_VEINS
from ..utils.errors import InputError
from .colors import CUT_SURFACE_COLOR, DEVASCULARIZED_COLOR, PROPOSED_CLAMP_COLOR, REMNANT_COLOR
from .scene_mesh import SceneMask, SceneMesh, create_sphere_mask

CUT_COLORS = {
    "artery": LUMEN_COLORS[RENAL_ARTERIES],
    "vein": LUMEN_COLORS[RENAL_VEINS],
    "calyx": LUMEN_COLORS[COLLECTING_SYSTEM],
}
CUT_MARKER_DIAMETER_RANGE_MM = (4, 7)
PROPOSED_CLAMP_DIAMETER_MM = 7
# How far to either side of the smoothed remnant surface a mask is sampled.
SURFACE_SAMPLING_OFFSET_MM = 1.5
BORDER_SMOOTHING_ITERATIONS = 3


def propose_clamps_by_name(case: Case) -> dict[str, Point]:
    """Return the RAS points of the clamps proposed for all planned resections.

    Raises:
        InputError: If the arterial territories are not assessable.
    """
    points = case.propose_clamps()
    if len(points) == 1:
        return {"Proposed clamp": points[0]}
    return {f"Proposed clamp {number}": point for number, point in enumerate(points, start=1)}


class ResectionScene:
    """Adds a case's resection plans to its scene. Without a plan, it only provides the margin.

    Attributes:
        planned: The simulation of each stored plan, by tumor number.
    """

    def __init__(self, case: Case) -> None:
        self._case = case
        numbers = [comparison.tumor_number for comparison in case.measurements.resections]
        self.planned = {number: case.simulate_resection(number) for number in numbers}

    def build_resected_parenchyma_mask(self) -> Volume | None:
        """Return the parenchyma that is removed with all tumors, by their plans or the margin."""
        instances = self._case.instances
        if not self.planned:
            return simulate_resection(instances, self._case.margin_mm).margin
        specimens = [resection.specimen for resection in self._resections.values()]
        if (union := union_masks(specimens, instances.labels)) is None:
            return None
        box, is_resected = resample_labels_to_box(union, instances.labels)
        labels = instances.labels.crop(box)
        return labels.with_array((labels.array == KIDNEY) & is_resected.astype(bool))

    def iter_masks(self) -> Iterator[SceneMask]:
        """Yield each remnant, a marker at each cut, and the proposed clamps."""
        for name, resections in self._resections_by_kidney_name.items():
            if remnant := next(iter(resections.values())).remnant:
                yield SceneMask(f"{name} after resection", "remnant", REMNANT_COLOR, remnant)
        for tumor_number, resection in self.planned.items():
            for number, cut in enumerate(resection.option.cuts, start=1):
                diameter_mm = float(np.clip(cut.diameter_mm + 1, *CUT_MARKER_DIAMETER_RANGE_MM))
                marker = create_sphere_mask(cut.point_ras_mm, diameter_mm)
                name = format_cut_name(tumor_number, number)
                yield SceneMask(name, "cut", CUT_COLORS[cut.kind], marker, str(number))
        if self.planned:
            # The report gives the reason why there is no proposal.
            with suppress(InputError):
                for name, point_mm in propose_clamps_by_name(self._case).items():
                    marker = create_sphere_mask(point_mm, PROPOSED_CLAMP_DIAMETER_MM)
                    yield SceneMask(name, "proposal", PROPOSED_CLAMP_COLOR, marker)

    def apply_resections(self, meshes: list[SceneMesh]) -> list[SceneMesh]:
        """Set `remaining_face_count` of each mesh, and split each remnant's surface by color."""
        if not self.planned:
            return meshes
        resections_by_name = self._resections_by_kidney_name
        resections = {n: r for group in resections_by_name.values() for n, r in group.items()}
        specimens = [resection.specimen for resection in resections.values()]
        removed_names = {*resections_by_name, *(f"Tumor {number}" for number in resections)}
        result: list[SceneMesh] = []
        for mesh in meshes:
            if mesh.role == "remnant":
                result += _partition_remnant_faces_by_color(mesh, list(resections.values()))
            elif mesh.role in ("margin", "territory", "ischemic") or (
                mesh.role in ("kidney", "tumor") and mesh.name in removed_names
            ):
                result.append(replace(mesh, remaining_face_count=0))
            elif mesh.role in ("other", "cyst"):
                result.append(_move_resected_faces_last(mesh, specimens))
            else:
                result.append(mesh)
        return result

    @cached_property
    def _resections(self) -> dict[int, VirtualResection]:
        """The simulation of every resectable tumor. One without a plan gets the margin."""
        resections = dict(self.planned)
        for number in range(1, len(self._case.measurements.tumors) + 1):
            if number not in resections:
                with suppress(InputError):
                    resections[number] = self._case.simulate_resection(number)
        return resections

    @cached_property
    def _resections_by_kidney_name(self) -> dict[str, dict[int, VirtualResection]]:
        """The resections of each kidney that has a plan, by tumor number."""
        measurements = self._case.measurements
        kidney_indices = dict(enumerate((t.kidney_index for t in measurements.tumors), start=1))
        return {
            format_kidney_name(measurements, index): {
                number: resection
                for number, resection in self._resections.items()
                if kidney_indices[number] == index
            }
            for index in dict.fromkeys(kidney_indices[number] for number in self.planned)
            if index is not None
        }


def format_cut_name(tumor_number: int, cut_number: int) -> str:
    """Return the name of a cut's marker in the scene."""
    return f"Cut {cut_number} of tumor {tumor_number}"


def compute_defect_direction(resection: VirtualResection) -> Array:
    """Return the unit RAS direction from which the defect's floor is visible."""
    specimen_mm = get_foreground_points_mm(resection.specimen).mean(axis=0)
    floor_mm = get_foreground_points_mm(resection.floor or resection.specimen).mean(axis=0)
    kidney_mm = get_foreground_points_mm(resection.remnant or resection.specimen).mean(axis=0)
    # The floor surrounds an endophytic tumor, so the direction out of the kidney also counts.
    direction = specimen_mm - floor_mm + 0.1 * (specimen_mm - kidney_mm)
    length_mm = np.linalg.norm(direction)
    return direction / length_mm if length_mm > 1e-6 else np.array([0.0, 1, 0])


def _partition_remnant_faces_by_color(
    remnant: SceneMesh, resections: list[VirtualResection]
) -> Iterator[SceneMesh]:
    """Partition the faces, since coincident surfaces of different colors would z-fight."""
    vertices_mm, faces = remnant.mesh.vertices_ras_mm, remnant.mesh.faces
    offsets_mm = SURFACE_SAMPLING_OFFSET_MM * remnant.normals
    specimens = [resection.specimen for resection in resections]
    devascularized = [item.devascularized for item in resections if item.devascularized]
    is_cut = _sample_maximum_of_masks(specimens, vertices_mm + offsets_mm)[faces].mean(axis=1) > 0.4
    is_lost = (
        _sample_maximum_of_masks(devascularized, vertices_mm - offsets_mm)[faces].mean(axis=1) > 0.4
    )
    vertices_mm = _smooth_borders(vertices_mm, [faces[is_cut & ~is_lost], faces[is_lost]])
    kidney_name = remnant.name.removesuffix(" after resection")
    for name, color, is_selected in (
        (remnant.name, remnant.color, ~is_cut & ~is_lost),
        (f"{kidney_name}, cut surface", CUT_SURFACE_COLOR, is_cut & ~is_lost),
        (f"{kidney_name}, devascularized", DEVASCULARIZED_COLOR, is_lost),
    ):
        if is_selected.any():
            used, new_faces = np.unique(faces[is_selected], return_inverse=True)
            mesh = SurfaceMesh(vertices_mm[used], new_faces.reshape(-1, 3))
            yield SceneMesh(name, "remnant", color, mesh)


def _smooth_borders(vertices_mm: Array, patches: list[Array]) -> Array:
    """Apply Laplacian smoothing along the border of each patch of faces, which is a sawtooth."""
    borders = []
    for faces in patches:
        edges = np.sort(faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2))
        edges, face_counts = np.unique(edges, axis=0, return_counts=True)
        borders.append(edges[face_counts == 1])
    starts, ends = np.concatenate([*borders, *(edges[:, ::-1] for edges in borders)]).T
    weights = 1 + np.bincount(starts, minlength=len(vertices_mm))[:, None]
    for _ in range(BORDER_SMOOTHING_ITERATIONS):
        sums_mm = vertices_mm.copy()
        np.add.at(sums_mm, starts, vertices_mm[ends])
        vertices_mm = sums_mm / weights
    return vertices_mm


def _move_resected_faces_last(scene_mesh: SceneMesh, specimens: list[Volume]) -> SceneMesh:
    vertices_mm, faces = scene_mesh.mesh.vertices_ras_mm, scene_mesh.mesh.faces
    is_resected = _sample_maximum_of_masks(specimens, vertices_mm)[faces].mean(axis=1) > 0.3
    if not is_resected.any():
        return scene_mesh
    mesh = SurfaceMesh(vertices_mm, faces[np.argsort(is_resected, kind="stable")])
    return replace(scene_mesh, mesh=mesh, remaining_face_count=int((~is_resected).sum()))


def _sample_maximum_of_masks(masks: list[Volume], points_mm: Array) -> Array:
    """Return the maximum of the linearly interpolated masks at each point."""
    values = np.zeros(len(points_mm), np.float32)
    for mask in masks:
        indices = mask.ras_to_index(points_mm).T
        samples = ndimage.map_coordinates(mask.array, indices, np.float32, 1, "grid-constant")
        values = np.maximum(values, samples)
    return values
