"""Rendering of an axial, coronal or sagittal CT slice with contours and annotations."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage.measure import find_contours

from ..image.grid_resampling import get_corners_ras_mm
from ..image.hounsfield import PADDING_HU, SOFT_TISSUE_WINDOW_HU
from ..image.volume import Array, Volume
from ..measurement.records import Point
from .colors import CALIPER_COLOR, TEXT_COLOR, Color, to_rgb8
from .drawing import draw_text, encode_jpeg, render_grayscale

# The canvas is this many times larger than the output, for antialiasing.
SLICE_SUPERSAMPLING = 2
OUTPUT_PIXELS_PER_SAMPLE = 2
CANVAS_PIXELS_PER_SAMPLE = SLICE_SUPERSAMPLING * OUTPUT_PIXELS_PER_SAMPLE
DEFAULT_SLICE_SIZE_PX = (560, 560)
SCALE_BAR_MM = 20
CIRCLE_GAP_MM = 4


@dataclass(frozen=True)
class ViewPlane:
    """An anatomical plane in radiological convention.

    Attributes:
        name: The plane's name, for captions.
        right: The RAS direction toward the image's right edge.
        up: The RAS direction toward its top edge.
        edge_labels: The orientation letters of its left and right edges.
    """

    name: str
    right: Point
    up: Point
    edge_labels: str

    @property
    def normal(self) -> Array:
        return np.cross(self.right, self.up)

    def project_point(self, point_mm: ArrayLike, origin_mm: ArrayLike) -> Array:
        """Project a RAS point onto the plane of this orientation through `origin_mm`."""
        return np.add(point_mm, self.normal * (np.subtract(origin_mm, point_mm) @ self.normal))


AXIAL = ViewPlane("Axial", (-1, 0, 0), (0, 1, 0), "RL")
CORONAL = ViewPlane("Coronal", (-1, 0, 0), (0, 0, 1), "RL")
SAGITTAL = ViewPlane("Sagittal", (0, -1, 0), (0, 0, 1), "AP")


def compute_ras_bounds(volumes: Iterable[Volume]) -> tuple[Array, Array]:
    """Return the center and the size, in RAS millimeters, of the box around the volumes' grids."""
    corners_mm = np.concatenate([get_corners_ras_mm(volume, 0.5) for volume in volumes])
    return (corners_mm.min(axis=0) + corners_mm.max(axis=0)) / 2, np.ptp(corners_mm, axis=0)


class SliceRenderer:
    """A canvas for one slice. It starts black, and each call draws over the previous ones.

    All points are in RAS millimeters, and the volumes may be on any grids.

    Args:
        plane: The slice's orientation.
        center_mm: The point at the image's center.
        width_mm: The width of the field of view.
        size_px: Width and height of the output image.
    """

    def __init__(
        self,
        plane: ViewPlane,
        center_mm: ArrayLike,
        width_mm: float,
        size_px: tuple[int, int] = DEFAULT_SLICE_SIZE_PX,
    ) -> None:
        self.plane = plane
        self._center_mm = np.array(center_mm, float)
        self._basis = np.array([plane.right, np.negative(plane.up)], float)
        width_px, height_px = size_px
        self._canvas = Image.new(
            "RGB", (SLICE_SUPERSAMPLING * width_px, SLICE_SUPERSAMPLING * height_px)
        )
        self._draw = ImageDraw.Draw(self._canvas)
        self._pixels_per_mm = self._canvas.width / width_mm
        self._sample_counts = np.array(size_px) // OUTPUT_PIXELS_PER_SAMPLE
        self._font_size_px = round(self._canvas.width / 19)

    def draw_ct(self, ct: Volume) -> None:
        """Draw the CT in a soft-tissue window."""
        hu = self._sample_volume(ct, np.zeros(2, int), self._sample_counts, PADDING_HU)
        self._canvas.paste(render_grayscale(hu, SOFT_TISSUE_WINDOW_HU, self._canvas.size))

    def draw_mask(self, mask: Volume, color: Color, opacity: float = 0, label: str = "") -> None:
        """Draw the contour of a binary mask.

        Args:
            mask: A boolean volume.
            color: The color of the contour and the fill.
            opacity: The fill's opacity, in [0, 1]. A filled mask gets a thinner contour.
            label: Text to draw above the contour.
        """
        if (sample_range := self._find_sample_range(mask)) is None:
            return
        start, stop = sample_range
        coverage = self._sample_volume(mask, start, stop, 0)
        contours_px = [
            (contour[:, ::-1] + start + 0.5) * CANVAS_PIXELS_PER_SAMPLE
            for contour in find_contours(coverage, 0.5)
        ]
        if opacity and contours_px:
            alpha = (255 * opacity * (4 * coverage - 1.5).clip(0, 1)).astype(np.uint8)
            size_px = ((stop - start) * CANVAS_PIXELS_PER_SAMPLE).tolist()
            alpha_image = Image.fromarray(alpha).resize(size_px, Image.Resampling.BILINEAR)
            self._draw.bitmap(
                (start * CANVAS_PIXELS_PER_SAMPLE).tolist(), alpha_image, to_rgb8(color)
            )
        for contour_px in contours_px:
            self._draw.line(contour_px.ravel().tolist(), to_rgb8(color), 2 if opacity else 5)
        if label and contours_px:
            x, y = min(np.concatenate(contours_px).tolist(), key=lambda pixel: pixel[1])
            draw_text(self._draw, (x, y - 10), label, self._font_size_px, anchor="mb")

    def draw_plane_intersection(
        self, point_mm: Point, normal: Point, color: Color, length_mm: float
    ) -> None:
        """Draw a dashed line where another plane intersects the slice, unless nearly parallel.

        Args:
            point_mm: A point of the other plane, near which the line is centered.
            normal: That plane's unit normal.
            color: The line's color.
            length_mm: The line's length.
        """
        direction, cosine = np.cross(normal, self.plane.normal), normal @ self.plane.normal
        if (sine := np.linalg.norm(direction)) < 0.5:
            return
        depth_mm = (self._center_mm - point_mm) @ self.plane.normal
        toward_slice = self.plane.normal - cosine * np.array(normal)
        midpoint_mm = point_mm + toward_slice * depth_mm / sine**2
        offsets_mm = np.linspace(-length_mm / 2, length_mm / 2, 30)[:, None] * direction / sine
        for dash_px in self._project_to_canvas(midpoint_mm + offsets_mm).reshape(-1, 4):
            self._draw.line(dash_px.tolist(), to_rgb8(color), 3)

    def draw_dashed_circle(self, center_mm: Point, diameter_mm: float, color: Color) -> None:
        """Circle a lesion of that diameter. The dashes distinguish the circle from a contour."""
        center_px = self._project_to_canvas(center_mm)
        radius_px = (diameter_mm / 2 + CIRCLE_GAP_MM) * self._pixels_per_mm
        bounds_px = [*(center_px - radius_px), *(center_px + radius_px)]
        width_px = round(np.clip(radius_px / 5, 4, 8))
        for degrees in range(0, 360, 30):
            self._draw.arc(bounds_px, degrees, degrees + 18, "black", width_px + width_px // 2)
            self._draw.arc(bounds_px, degrees, degrees + 18, to_rgb8(color), width_px)

    def draw_caliper(self, endpoints_mm: ArrayLike) -> None:
        """Draw a measurement line between two points."""
        endpoints_px = self._project_to_canvas(endpoints_mm)
        self._draw.line(endpoints_px.ravel().tolist(), to_rgb8(CALIPER_COLOR), 3)
        for endpoint_px in endpoints_px:
            self._draw.circle(endpoint_px.tolist(), 6, to_rgb8(CALIPER_COLOR))

    def draw_corner_text(self, text: str, color: Color = CALIPER_COLOR) -> None:
        """Draw text in the lower right corner."""
        position_px = (self._canvas.width - 30, self._canvas.height - 30)
        draw_text(self._draw, position_px, text, self._font_size_px, color, "rs")

    def to_image(self, show_orientation: bool = True) -> Image.Image:
        """Add a scale bar and, if `show_orientation`, the edge labels, and return the image."""
        (width, height), font_size = self._canvas.size, self._font_size_px
        if show_orientation:
            columns = (0.7 * font_size, width - 0.7 * font_size)
            for x, letter in zip(columns, self.plane.edge_labels, strict=True):
                draw_text(self._draw, (x, height / 2), letter, font_size)
        bar_end = 30 + SCALE_BAR_MM * self._pixels_per_mm
        self._draw.line([30, height - 30, bar_end, height - 30], to_rgb8(TEXT_COLOR), 6)
        bar_label = f"{SCALE_BAR_MM} mm"
        draw_text(self._draw, (30, height - 46), bar_label, 3 * font_size // 4, anchor="ls")
        return self._canvas.reduce(SLICE_SUPERSAMPLING)

    def to_jpeg(self, show_orientation: bool = True) -> bytes:
        """Return `to_image` as JPEG."""
        return encode_jpeg(self.to_image(show_orientation))

    def _find_sample_range(self, volume: Volume) -> tuple[Array, Array] | None:
        """Return the (column, row) range of samples that `volume` can affect, if there are any."""
        corners_mm = get_corners_ras_mm(volume, padding_voxels=1)
        depths_mm = (corners_mm - self._center_mm) @ self.plane.normal
        if depths_mm.min() > 0 or depths_mm.max() < 0:
            return None
        corners = self._project_to_canvas(corners_mm) / CANVAS_PIXELS_PER_SAMPLE
        limits = np.array([corners.min(axis=0) - 1, corners.max(axis=0) + 2])
        start, stop = limits.astype(int).clip(0, self._sample_counts)
        return (start, stop) if min(stop - start) > 1 else None

    def _sample_volume(self, volume: Volume, start: Array, stop: Array, fill_value: float) -> Array:
        """Interpolate `volume` linearly at a (column, row) range of samples."""
        steps_mm = self._basis * CANVAS_PIXELS_PER_SAMPLE / self._pixels_per_mm
        first_mm = self._center_mm + (start + 0.5 - self._sample_counts / 2) @ steps_mm
        column_step, row_step = steps_mm @ np.linalg.inv(volume.affine[:3, :3]).T
        column_count, row_count = stop - start
        return ndimage.affine_transform(
            volume.array,
            np.column_stack([np.zeros(3), row_step, column_step]),
            volume.ras_to_index(first_mm),
            output_shape=(1, row_count, column_count),
            output=np.float32,
            order=1,
            mode="grid-constant",
            cval=fill_value,
        )[0]

    def _project_to_canvas(self, points_mm: ArrayLike) -> Array:
        offsets_mm = (np.asarray(points_mm) - self._center_mm) @ self._basis.T
        return offsets_mm * self._pixels_per_mm + np.array(self._canvas.size) / 2
