"""`model.html`: the 3D model, its WebGL viewer and the key measurements in one offline file."""

import math
from base64 import b64encode
from pathlib import Path

import numpy as np

from .. import NOTICE
from ..case.case import Case
from ..formatting import summary_text
from ..formatting.placeholders import format_side
from ..rendering.mesh_renderer import exclude_overlay_meshes, render_mesh_views
from ..rendering.resection_scene import compute_defect_direction
from ..rendering.scene_mesh import UNFITTED_ROLES, SceneMesh
from .glb import encode_glb
from .kinds import EXPORT_FILE_NAMES
from .templating import render_template

# The camera's azimuth and elevation, by button text.
VIEW_ANGLES_DEGREES = {
    "Anterior": (0, 0),
    "Posterior": (180, 0),
    "Superior": (0, 90),
    "Right": (90, 0),
    "Left": (-90, 0),
}


def write_model(case: Case, meshes: list[SceneMesh], output_directory: Path) -> None:
    """Write `model.html` and `model.glb`. Only the user's notes could identify the patient.

    Args:
        case: The case whose measurements the page lists.
        meshes: The case's scene. If it is empty, only the page is written.
        output_directory: An existing directory.
    """
    measurements, path = case.measurements, output_directory / EXPORT_FILE_NAMES["model"]
    has_orientation = summary_text.has_reliable_orientation(measurements)
    static_image = None
    if meshes:
        (static_image,) = render_mesh_views(
            exclude_overlay_meshes(meshes), has_orientation, ["Anterior"]
        )
    page = render_template(
        "model.html",
        headline=summary_text.format_headline(case),
        key_measurements=list(summary_text.format_key_measurements(measurements)),
        warnings=list(summary_text.format_report_warnings(measurements)),
        notes=summary_text.split_paragraphs(case.user_inputs.notes or ""),
        notice=NOTICE,
        meshes=meshes,
        views=VIEW_ANGLES_DEGREES if has_orientation else {"Reset": (0, 0)},
        close_up_name=f"Tumor {case.report_tumor_number}" if measurements.tumors else None,
        has_resection=bool(measurements.resections),
        static_image=static_image,
        scene={
            "hasOrientation": has_orientation,
            "resectionView": _encode_resection_view(case),
            "meshes": [_encode_mesh(mesh) for mesh in meshes],
        },
    )
    path.write_text(page, encoding="utf-8")
    if meshes:
        # A remnant coincides with its kidney, and the skin would enclose everything.
        glb_meshes = [mesh for mesh in meshes if mesh.role not in ("remnant", "skin")]
        path.with_suffix(".glb").write_bytes(encode_glb(glb_meshes))


def _encode_resection_view(case: Case) -> dict[str, object] | None:
    """Return the camera that faces the defect of the index tumor, or else of the first plan."""
    numbers = [comparison.tumor_number for comparison in case.measurements.resections]
    if not numbers:
        return None
    number = case.report_tumor_number if case.report_tumor_number in numbers else numbers[0]
    x, y, z = compute_defect_direction(case.simulate_resection(number)).tolist()
    return {"azimuth": math.atan2(x, y), "elevation": math.atan2(z, math.hypot(x, y))}


def _format_marker_label(mesh: SceneMesh) -> str | None:
    """Return a marker's label. A lesion's has its side, as a lateral view overlaps the kidneys."""
    if mesh.role == "cut":
        return mesh.short_label
    if mesh.role in ("clamp", "proposal"):
        return mesh.name
    if mesh.role not in ("tumor", "lesion"):
        return None
    return f"{mesh.name}, {format_side(mesh.side)}"


def _encode_mesh(scene_mesh: SceneMesh) -> dict[str, object]:
    """Return the JSON object that `decodeMesh` in `viewer/main.js` reads."""
    index_bytes = 2 if len(scene_mesh.normals) < 1 << 16 else 4
    buffers = {
        "positions": scene_mesh.mesh.vertices_ras_mm.astype("<f4"),
        "normals": np.rint(127 * scene_mesh.normals).astype(np.int8),
        "indices": scene_mesh.mesh.faces.astype(f"<u{index_bytes}"),
    }
    return {
        "name": scene_mesh.name,
        "role": scene_mesh.role,
        "color": scene_mesh.color,
        "opacity": scene_mesh.opacity,
        "indexBytes": index_bytes,
        "isFitted": scene_mesh.role not in UNFITTED_ROLES,
        "remainingFaceCount": scene_mesh.remaining_face_count,
        "label": _format_marker_label(scene_mesh),
        **{key: b64encode(array.tobytes()).decode() for key, array in buffers.items()},
    }
