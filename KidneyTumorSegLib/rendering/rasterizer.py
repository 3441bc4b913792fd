"""A z-buffer triangle rasterizer in numpy, which needs no display or OpenGL."""

import numpy as np

from ..image.volume import Array

# Samples per pixel along a triangle's longest edge. Fewer would leave holes.
EDGE_SAMPLES_PER_PIXEL = 1.3
# A batch of this many fragments fits in the CPU cache.
BATCH_FRAGMENT_COUNT = 50_000


def rasterize_triangles(z_buffer: Array, triangles: Array, color_index: int) -> None:
    """Draw triangles into a z-buffer, keeping the nearest fragment of each pixel.

    Args:
        z_buffer: A contiguous int32 image, modified in place. Each pixel is packed as
            `z << 16 | color_index << 8 | intensity`, and 0 means empty.
        triangles: Shape (triangle count, 3, 4). Each vertex has a column, a row, a z in
            [1, 32767] that increases toward the camera, and an intensity in [0, 255]. A vertex
            outside the image is clamped to its border.
        color_index: The triangles' palette index, in [1, 255].
    """
    row_count, column_count = z_buffer.shape
    # Shape (4, 3, triangle count): reductions over a short last axis would be slow.
    vertices = np.ascontiguousarray(triangles.T, np.float32)
    vertices[0].clip(0, column_count - 0.5, out=vertices[0])
    vertices[1].clip(0, row_count - 0.5, out=vertices[1])
    longest_edges = np.ptp(vertices[:2], axis=1).max(axis=0)
    subdivisions = np.ceil(EDGE_SAMPLES_PER_PIXEL * longest_edges).astype(int).clip(1)
    for count in np.flatnonzero(np.bincount(subdivisions)):
        i, j = np.triu_indices(count + 1)
        barycentric_weights = np.array([i, j - i, count - j], np.float32).T / np.float32(count)
        group = vertices[:, :, subdivisions == count]
        batch_size = max(1, BATCH_FRAGMENT_COUNT // len(i))
        for start in range(0, group.shape[2], batch_size):
            fragments = barycentric_weights @ group[:, :, start : start + batch_size]
            x, y, z, intensity = fragments.astype(np.int32).reshape(4, -1)
            packed = z << 16 | (color_index << 8 | intensity)
            np.maximum.at(z_buffer.ravel(), y * column_count + x, packed)
