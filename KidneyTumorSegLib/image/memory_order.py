"""Cache-friendly traversal of arrays, in memory order or in the Fortran order of image files."""

from collections.abc import Iterator, Sequence

import numpy as np

from .boxes import find_bounding_box
from .volume import Array, Box

WRITE_CHUNK_BYTES = 1 << 21


def sort_axes_by_stride(array: Array) -> list[int]:
    """Return the axes of `array`, sorted by descending absolute stride."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def iter_fortran_chunks(array: Array) -> Iterator[Array]:
    """Split a 3D array into chunks in Fortran order, in which NIfTI and NRRD store voxels.

    Returns:
        Contiguous chunks. Each may be overwritten when the next is requested.
    """
    if array.flags.f_contiguous:
        step = _get_planes_per_chunk(array[..., 0].nbytes)
        return (array.T[start : start + step] for start in range(0, array.shape[2], step))
    # Only the bounding box needs transposing, and that of a mask is small.
    box = find_bounding_box(array)
    regions = [(box, array[box], 0)] if box else []
    return iter_layered_fortran_chunks(regions, array.shape, 1, array.dtype)


def iter_layered_fortran_chunks(
    regions: Sequence[tuple[Box, Array, int]],
    shape: tuple[int, ...],
    layer_count: int,
    dtype: np.dtype,
) -> Iterator[Array]:
    """Generate the Fortran-order chunks of a layered volume, without allocating the volume.

    Args:
        regions: The (box, voxels, layer index) of each region. The volume is their sum.
        shape: The spatial shape of the volume.
        layer_count: The length of the layer axis, which varies fastest.
        dtype: The voxel type.

    Yields:
        Contiguous chunks. Each is overwritten when the next is requested.
    """
    step = _get_planes_per_chunk(shape[0] * shape[1] * layer_count * dtype.itemsize)
    chunk = np.zeros((step, shape[1], shape[0], layer_count), dtype)
    for start in range(0, shape[2], step):
        stop = min(start + step, shape[2])
        for (columns, rows, planes), voxels, layer in regions:
            low, high = max(start, planes.start), min(stop, planes.stop)
            if low < high:
                slab = voxels[:, :, low - planes.start : high - planes.start]
                chunk[low - start : high - start, rows, columns, layer] += slab.T
        yield chunk[: stop - start]
        chunk.fill(0)


def _get_planes_per_chunk(plane_bytes: int) -> int:
    return max(1, WRITE_CHUNK_BYTES // plane_bytes)
