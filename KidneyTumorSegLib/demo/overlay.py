"""The demo's image: the segmentation's contours on an axial and a coronal slice."""

from pathlib import Path

from PIL import ImageDraw

from ..image.volume import Volume
from ..pipeline import SegmentedCase
from ..rendering.drawing import draw_text, tile_images
from ..rendering.slice_renderer import AXIAL, CORONAL, SliceRenderer, compute_ras_bounds
from ..terminology.labels import LABEL_COLORS
from ..utils.files import write_atomically


def save_overlay(scan: Volume, result: SegmentedCase, title: str, path: Path) -> None:
    """Save both slices through the largest tumor, in radiological convention.

    Args:
        scan: The CT.
        result: Its segmentation.
        title: ASCII text for the top of the image.
        path: The image file, whose suffix selects the format.
    """
    center_mm, size_mm = compute_ras_bounds([scan])
    tumors = result.measurements.tumors
    focus_mm = tumors[0].point_ras_mm if tumors else center_mm
    images = []
    for plane in (AXIAL, CORONAL):
        renderer = SliceRenderer(plane, plane.project_point(center_mm, focus_mm), size_mm.max())
        renderer.draw_ct(scan)
        for label, color in LABEL_COLORS.items():
            renderer.draw_mask(result.mask.with_array(result.mask.array == label), color)
        images.append(renderer.to_image())
    montage = tile_images(images, column_count=2)
    draw_text(ImageDraw.Draw(montage), (montage.width / 2, 24), title, 22)
    with write_atomically(path) as temporary_path:
        montage.save(temporary_path)
