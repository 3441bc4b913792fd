"""Resizing slices to and from the fixed square matrix of the paper's network."""

import numpy as np

from ..image.volume import Array


def resize_to_matrix(slices: Array, matrix_size: int) -> Array:
    """Pad each slice to a square with zeros, and resize it with cubic interpolation."""
    side = max(slices.shape[1:])
    padding = [((side - length) // 2, (side - length + 1) // 2) for length in slices.shape[1:]]
    return _resize_squares(np.pad(slices, [(0, 0), *padding]), matrix_size)


def resize_from_matrix(slices: Array, height: int, width: int) -> Array:
    """Invert `resize_to_matrix`."""
    side = max(height, width)
    top, left = (side - height) // 2, (side - width) // 2
    return _resize_squares(slices, side)[:, top : top + height, left : left + width]


def _resize_squares(slices: Array, side: int) -> Array:
    if slices.shape[1] == side:
        return slices
    from PIL import Image

    images = (Image.fromarray(np.ascontiguousarray(plane, np.float32)) for plane in slices)
    resized = [image.resize((side, side), Image.Resampling.BICUBIC) for image in images]
    return np.array(resized).clip(0, 1)
