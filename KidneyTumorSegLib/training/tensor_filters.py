"""Linear filters on `[slice, row, column]` tensors, as matrix products that any back end fuses."""

import numpy as np
from keras import ops
from scipy import ndimage

from ..image.volume import Array
from ..networks.resnet_unet import Tensor


def interpolate(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    return start + (end - start) * weight


def blur_slices(images: Tensor, sigma_rows: float, sigma_columns: float | None = None) -> Tensor:
    """Apply a Gaussian filter. `sigma_columns` defaults to `sigma_rows`; both are in pixels."""
    identity = np.eye(images.shape[1])
    sigmas = (sigma_rows, sigma_rows if sigma_columns is None else sigma_columns)
    rows, columns = (
        ndimage.gaussian_filter(identity, (sigma, 0), mode="nearest") for sigma in sigmas
    )
    return _multiply_both_sides(rows, images, columns)


def average_in_window(images: Tensor, side_pixels: int) -> Tensor:
    matrix = ndimage.uniform_filter1d(np.eye(images.shape[1]), side_pixels, 0, mode="nearest")
    return _multiply_both_sides(matrix, images, matrix)


def upsample_field(field: Tensor, side_pixels: int) -> Tensor:
    """Resize a coarse square field bilinearly."""
    cell_count = field.shape[1]
    positions = np.linspace(0, cell_count - 1, side_pixels)[:, None]
    matrix = np.maximum(0, 1 - np.abs(positions - np.arange(cell_count)))
    return _multiply_both_sides(matrix, field, matrix)


def _multiply_both_sides(rows: Array, images: Tensor, columns: Array) -> Tensor:
    filtered = ops.matmul(images, ops.convert_to_tensor(columns.T.astype(np.float32)))
    return ops.matmul(ops.convert_to_tensor(rows.astype(np.float32)), filtered)
