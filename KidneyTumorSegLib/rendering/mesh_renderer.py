"""Static views of the 3D scene, rendered without a display."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from ..image.volume import Array
from ..utils.parallel import parallel_map
from .drawing import CaptionedImage, draw_text, encode_jpeg
from .label_placement import PixelPosition, compute_label_positions
from .rasterizer import rasterize_triangles
from .scene_mesh import UNFITTED_ROLES, SceneMesh

# The unit RAS vector toward the camera.
CAMERA_DIRECTION_BY_VIEW = {"Anterior": (0, 1, 0), "Posterior": (0, -1, 0)}
# The negative and the positive direction of each RAS axis.
DIRECTION_NAMES = (("left", "right"), ("posterior", "anterior"), ("inferior", "superior"))
# The cosine above which a direction is part of a view's name, as in the viewer's labels.js.
MIN_OBLIQUE_COSINE = 0.35
OVERLAY_ROLES = ("territory", "ischemic", "margin", "proposal", "remnant", "cut", "bone", "skin")
# Twice the output size, for antialiasing.
CANVAS_WIDTH_PX, CANVAS_HEIGHT_PX = 1400, 800
CANVAS_CENTER_PX = (CANVAS_WIDTH_PX / 2, CANVAS_HEIGHT_PX / 2)
# A face is skipped if all its vertices are farther than this from the center.
CULLING_LIMITS_PX = np.add(CANVAS_CENTER_PX, 10)
# The center of the rasterizer's z range.
Z_OFFSET_PX = 1 << 14
# The roles of each translucent layer, from the innermost. A layer with nothing behind it is opaque.
TRANSLUCENT_LAYERS = (("margin",), ("kidney", "territory", "ischemic"))
TRANSLUCENT_LAYER_ALPHA = np.uint8(115)
CLAMP_LABEL_OFFSET_PX = 130
MIN_LABEL_DISTANCE_PX = 70
BACKGROUND_RGB8 = (21, 27, 36)
# In view coordinates: right, up, toward the camera.
LIGHT_DIRECTION = np.array([-0.35, 0.45, 0.82])


def render_mesh_views(
    meshes: list[SceneMesh],
    show_orientation: bool,
    view_names: Sequence[str] = tuple(CAMERA_DIRECTION_BY_VIEW),
) -> list[CaptionedImage]:
    """Render orthographic views of a scene.

    Args:
        meshes: At least one mesh.
        show_orientation: Whether to draw R and L.
        view_names: Keys of `CAMERA_DIRECTION_BY_VIEW`.

    Returns:
        One image for each view.
    """
    directions = [CAMERA_DIRECTION_BY_VIEW[name] for name in view_names]
    return parallel_map(partial(render_mesh_view, meshes, show_orientation), directions)


def render_mesh_view(
    meshes: list[SceneMesh], show_orientation: bool, camera_direction: ArrayLike
) -> CaptionedImage:
    """Render one orthographic view, captioned like "Left posterior view".

    Args:
        meshes: At least one mesh.
        show_orientation: Whether to name directions at the image's edges and in the caption.
        camera_direction: The unit RAS vector from the scene toward the camera.
    """
    direction = np.asarray(camera_direction, float)
    image = _MeshViewRenderer(meshes, direction).render_image(show_orientation)
    terms = [
        names[int(cosine > 0)]
        for names, cosine in zip(DIRECTION_NAMES, direction, strict=True)
        if abs(cosine) > MIN_OBLIQUE_COSINE
    ]
    caption = f"{' '.join(terms).capitalize()} view" if show_orientation else "3D view"
    return CaptionedImage(encode_jpeg(image), caption)


def exclude_overlay_meshes(meshes: list[SceneMesh]) -> list[SceneMesh]:
    """Omit the planning overlays and the body context, which would obscure the anatomy."""
    return [mesh for mesh in meshes if mesh.role not in OVERLAY_ROLES]


class _MeshViewRenderer:
    """One view, fitted to the kidneys and their lesions. The aorta or a ureter may be cropped."""

    def __init__(self, meshes: list[SceneMesh], direction: Array) -> None:
        self._meshes = meshes
        self._colors = list(dict.fromkeys(mesh.color for mesh in meshes))
        azimuth = np.arctan2(direction[0], direction[1])
        right = np.array([-np.cos(azimuth), np.sin(azimuth), 0])
        self._ras_to_view = np.array([right, np.cross(direction, right), direction])
        fitted = [mesh for mesh in meshes if mesh.role not in UNFITTED_ROLES] or meshes
        vertices_mm = np.concatenate([scene_mesh.mesh.vertices_ras_mm for scene_mesh in fitted])
        view_mm = self._ras_to_view @ vertices_mm.T
        self._center_mm = (view_mm.min(axis=1) + view_mm.max(axis=1)) / 2 @ self._ras_to_view
        width_mm, height_mm, _ = np.ptp(view_mm, axis=1)
        self._pixels_per_mm = min(
            0.86 * CANVAS_WIDTH_PX / width_mm, 0.9 * CANVAS_HEIGHT_PX / height_mm
        )

    def render_image(self, show_orientation: bool) -> Image.Image:
        image = self._render_surfaces()
        draw = ImageDraw.Draw(image)
        occupied = self._draw_clamp_labels(draw)
        if show_orientation:
            letters = self._get_edge_letters()
            for x, letter in zip((36, CANVAS_WIDTH_PX - 36), letters, strict=True):
                draw_text(draw, (x, CANVAS_HEIGHT_PX / 2), letter, 56)
                occupied.append((x, CANVAS_HEIGHT_PX / 2))
        self._draw_lesion_labels(draw, occupied)
        return image.reduce(2)

    def _get_edge_letters(self) -> str:
        """Return the directions of the left and right edges. The right vector is horizontal."""
        right = self._ras_to_view[0]
        axis = int(np.abs(right).argmax())
        return ("LR", "PA")[axis][:: 1 if right[axis] > 0 else -1]

    def _render_surfaces(self) -> Image.Image:
        """Draw the opaque meshes, and blend the nearest surface of each translucent layer."""
        translucent_roles = {role for layer in TRANSLUCENT_LAYERS for role in layer}
        z_buffer = self._rasterize_meshes(
            [m for m in self._meshes if m.role not in translucent_roles]
        )
        image = self._colorize_buffer(z_buffer)
        for roles in TRANSLUCENT_LAYERS:
            if meshes := [mesh for mesh in self._meshes if mesh.role in roles]:
                layer = self._rasterize_meshes(meshes)
                alpha = np.where(z_buffer > 0, TRANSLUCENT_LAYER_ALPHA, np.uint8(255))
                alpha *= layer > z_buffer
                image.paste(self._colorize_buffer(layer), mask=Image.fromarray(alpha))
                np.maximum(z_buffer, layer, out=z_buffer)
        return image

    def _draw_lesion_labels(self, draw: ImageDraw.ImageDraw, occupied: list[PixelPosition]) -> None:
        """Draw each mesh's short label, with a leader line if it had to be displaced."""
        labeled = [mesh for mesh in self._meshes if mesh.short_label]
        anchors = [self._project_centroid(mesh) for mesh in labeled]
        positions = compute_label_positions(
            anchors, MIN_LABEL_DISTANCE_PX, (CANVAS_WIDTH_PX, CANVAS_HEIGHT_PX), occupied
        )
        for mesh, anchor, position in zip(labeled, anchors, positions, strict=True):
            if position != anchor:
                offset = np.subtract(anchor, position)
                line_end = position + 0.35 * MIN_LABEL_DISTANCE_PX * offset / np.linalg.norm(offset)
                draw.line((*anchor, *line_end), "white", 3)
                draw.circle(anchor, 5, "white", "black")
            draw_text(draw, position, mesh.short_label, 44)

    def _draw_clamp_labels(self, draw: ImageDraw.ImageDraw) -> list[PixelPosition]:
        """Label the upper clamps above and the lower ones below, and return the positions."""
        clamps = [
            (self._project_centroid(m), m.name)
            for m in self._meshes
            if m.role in ("clamp", "proposal")
        ]
        clamps.sort(key=lambda clamp: clamp[0][1])
        above_count, positions = (len(clamps) + 1) // 2, []
        for rank, ((x, y), name) in enumerate(clamps):
            label_y = y + CLAMP_LABEL_OFFSET_PX * (rank - above_count + (rank >= above_count))
            draw.line((x, y, x, label_y), "white", 4)
            draw_text(draw, (x, label_y), name, 40)
            positions.append((x, label_y))
        return positions

    def _project_centroid(self, scene_mesh: SceneMesh) -> PixelPosition:
        x, y, _ = self._project_points(scene_mesh.mesh.vertices_ras_mm.mean(axis=0))
        return x, y

    def _project_points(self, points_mm: Array) -> Array:
        """Return column, row and z, in canvas pixels."""
        view_px = (points_mm - self._center_mm) @ self._ras_to_view.T * self._pixels_per_mm
        return view_px * (1, -1, 1) + (*CANVAS_CENTER_PX, Z_OFFSET_PX)

    def _rasterize_meshes(self, meshes: list[SceneMesh]) -> Array:
        """Return the z-buffer of the meshes' front faces."""
        z_buffer = np.zeros((CANVAS_HEIGHT_PX, CANVAS_WIDTH_PX), np.int32)
        for scene_mesh in meshes:
            normals, faces = scene_mesh.normals @ self._ras_to_view.T, scene_mesh.mesh.faces
            intensities = 255 * (0.4 + 0.6 * (normals @ LIGHT_DIRECTION).clip(0, 0.99))
            points_px = self._project_points(scene_mesh.mesh.vertices_ras_mm)
            points_px[:, 2] = points_px[:, 2].clip(2, 2 * Z_OFFSET_PX - 2)
            is_front = normals[:, 2] > 0
            is_inside = (np.abs(points_px[:, :2] - CANVAS_CENTER_PX) < CULLING_LIMITS_PX).all(
                axis=1
            )
            first, second, third = (is_front & is_inside)[faces.T]
            front_faces = faces[first | second | third]
            triangles = np.column_stack([points_px, intensities]).astype(np.float32)[front_faces]
            rasterize_triangles(z_buffer, triangles, 1 + self._colors.index(scene_mesh.color))
        return z_buffer

    def _colorize_buffer(self, z_buffer: Array) -> Image.Image:
        palette = np.arange(256)[:, None] * np.array([BACKGROUND_RGB8, *self._colors])[:, None]
        palette[0] = BACKGROUND_RGB8
        return Image.fromarray(
            palette.astype(np.uint8).reshape(-1, 3).take(z_buffer & 0xFFFF, axis=0)
        )
