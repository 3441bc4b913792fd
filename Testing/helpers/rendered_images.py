"""Inspection of rendered images by color."""

import io

import numpy as np
from PIL import Image


def decode_pixels(encoded_image):
    """Return a JPEG or PNG as a float array of rows, columns and RGB."""
    return np.asarray(Image.open(io.BytesIO(encoded_image)).convert("RGB"), float)


def find_color_pixels(pixels, color, min_cosine=0.995, min_brightness=50):
    """Return the (x, y) indices of the pixels that have `color` in any shade."""
    norms = np.linalg.norm(pixels, axis=2)
    matches = (pixels @ color / np.linalg.norm(color) > min_cosine * norms) & (
        norms > min_brightness
    )
    return np.argwhere(matches)[:, ::-1]


def locate_color(color, image):
    """Return the median (x, y) of a color in a `CaptionedImage`, as fractions of its size."""
    pixels = decode_pixels(image.jpeg)
    # The bottom rows contain colored text.
    matches = find_color_pixels(pixels[:-50], color)
    assert len(matches) > 100
    return np.median(matches, axis=0) / pixels.shape[1::-1]
