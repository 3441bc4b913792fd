"""One binary STL mesh per structure, in LPS millimeters, which Slicer assumes."""

from pathlib import Path

import numpy as np

from ..case.case import Case
from ..image.geometry import ras_to_lps
from ..image.grid_resampling import crop_to_foreground
from ..image.surface_mesh import SurfaceMesh
from ..image.volume import Volume
from ..rendering.scene_mesh import TUBULAR_LUMEN_NAMES
from ..rendering.volume_preserving_mesh import build_volume_preserving_mesh
from ..utils.parallel import parallel_map

# Slicer reads the coordinate system from "SPACE=". trimesh cannot set an STL header.
STL_HEADER = b"KidneyTumorSeg, for research only. Millimeters. SPACE=LPS".ljust(80)
STL_TRIANGLE_DTYPE = np.dtype(
    [("normal", "<f4", 3), ("vertices", "<f4", (3, 3)), ("attribute_byte_count", "<u2")]
)
STRUCTURE_MESH_SPACING_RANGE_MM = (0.4, 1.0)
TUBULAR_MESH_SPACING_MM = 0.7
GREAT_VESSEL_SPACING_MM = 1.0
TERRITORY_MESH_SPACING_MM = 1.5


def write_stl_files(case: Case, output_directory: Path) -> None:
    """Write a file, such as `left_kidney.stl`, for each nonempty structure, lumen and territory."""
    jobs = [(s.name, s.mask, _choose_structure_spacing_mm(s.mask)) for s in case.structures]
    for name, mask in case.lumens.items():
        is_tubular = name in TUBULAR_LUMEN_NAMES
        jobs.append(
            (name, mask, TUBULAR_MESH_SPACING_MM if is_tubular else GREAT_VESSEL_SPACING_MM)
        )
    jobs += [(*item, TERRITORY_MESH_SPACING_MM) for item in case.territory_segments.items()]

    def write_mesh(job: tuple[str, Volume, float]) -> None:
        name, mask, spacing_mm = job
        if cropped := crop_to_foreground(mask):
            path = output_directory / f"{name.lower().replace(' ', '_')}.stl"
            mesh = build_volume_preserving_mesh(cropped, spacing_mm, name in TUBULAR_LUMEN_NAMES)
            path.write_bytes(_encode_stl(mesh))

    parallel_map(write_mesh, jobs)


def _choose_structure_spacing_mm(mask: Volume) -> float:
    longest_side_mm = max(mask.spacing_mm * mask.array.shape)
    return float(np.clip(longest_side_mm / 40, *STRUCTURE_MESH_SPACING_RANGE_MM))


def _encode_stl(mesh: SurfaceMesh) -> bytes:
    triangles = np.zeros(len(mesh.faces), STL_TRIANGLE_DTYPE)
    triangles["normal"] = ras_to_lps(mesh.compute_normals_and_areas()[0])
    triangles["vertices"] = ras_to_lps(mesh.triangles_ras_mm)
    return STL_HEADER + len(triangles).to_bytes(4, "little") + triangles.tobytes()
