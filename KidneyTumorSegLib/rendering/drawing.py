"""Windowing, text, tiling and JPEG encoding for rendered images."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..image.volume import Array
from .colors import TEXT_COLOR, Color, to_rgb8


@dataclass(frozen=True)
class CaptionedImage:
    """A JPEG image for the report. A thumbnail is laid out at a reduced size."""

    jpeg: bytes
    caption: str
    is_thumbnail: bool = False


def render_grayscale(
    hu: Array, window_hu: tuple[float, float], size_px: tuple[int, int]
) -> Image.Image:
    """Apply a CT window to a 2D array, and resize it.

    Args:
        hu: Attenuation values, by row and column.
        window_hu: The values that map to black and to white.
        size_px: Width and height of the result.

    Returns:
        An RGB image.
    """
    gray = Image.fromarray(np.interp(hu, window_hu, (0, 255)).astype(np.uint8))
    return gray.resize(size_px, Image.Resampling.BICUBIC).convert("RGB")


def tile_images(images: Sequence[Image.Image], column_count: int) -> Image.Image:
    """Arrange images of equal size in a grid, row by row."""
    width, height = images[0].size
    row_count = math.ceil(len(images) / column_count)
    montage = Image.new("RGB", (column_count * width, row_count * height))
    for index, image in enumerate(images):
        row, column = divmod(index, column_count)
        montage.paste(image, (column * width, row * height))
    return montage


def encode_jpeg(image: Image.Image) -> bytes:
    """Encode an image without chroma subsampling, which would desaturate thin contours."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=88, subsampling=0)
    return buffer.getvalue()


def draw_text(
    draw: ImageDraw.ImageDraw,
    position_px: tuple[float, float],
    text: str,
    font_size_px: int,
    color: Color = TEXT_COLOR,
    anchor: str = "mm",
) -> None:
    """Draw text with a black stroke, which keeps it legible on any background.

    Args:
        draw: The drawing context.
        position_px: Column and row of the anchor.
        text: ASCII text; Pillow's default font has few other characters.
        font_size_px: The font size.
        color: The fill color.
        anchor: A Pillow text anchor. The default centers the text.
    """
    font, stroke_px = ImageFont.load_default(font_size_px), max(1, font_size_px // 12)
    draw.text(
        position_px, text, to_rgb8(color), font, anchor, stroke_width=stroke_px, stroke_fill="black"
    )
