"""Anti-aliased linear resampling along the array axes, in blocks of a few planes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..utils.parallel import parallel_map
from .memory_order import sort_axes_by_stride
from .volume import Array

# Filter weights are multiples of the reciprocal, so they are exact in binary floating point.
WEIGHT_DENOMINATOR = 1 << 14
# Smaller inputs gain nothing from threads.
MIN_PARALLEL_VOXEL_COUNT = 3_000_000
# A block of this size fits in the CPU cache.
BLOCK_VOXEL_COUNT = 150_000


@dataclass(frozen=True)
class AxisSampling:
    """Equidistant sample positions along one array axis, in source voxels.

    Attributes:
        start: The continuous index of the first sample.
        step: The distance between samples.
        count: The number of samples.
    """

    start: float
    step: float
    count: int

    @classmethod
    def from_range(cls, index_range: slice, step: float = 1.0) -> "AxisSampling":
        """Center samples on `index_range`, so that a flip of the axis gives the same positions."""
        count = max(1, int(np.ceil((index_range.stop - index_range.start) / step - 1e-3)))
        return cls((index_range.start + index_range.stop - 1 - (count - 1) * step) / 2, step, count)

    @property
    def positions(self) -> Array:
        """The continuous source index of each sample."""
        return self.start + self.step * np.arange(self.count)

    def relative_to(self, other: "AxisSampling") -> "AxisSampling":
        """Express the same positions as indices into the samples of `other`."""
        start = (self.start - other.start) / other.step
        return AxisSampling(start, self.step / other.step, self.count)


def resample_axes(
    array: Array, axes: Sequence[AxisSampling], window: tuple[float, float] | None = None
) -> Array:
    """Resample a 3D array with a triangle filter, replicating the border voxels.

    Args:
        array: The source, in any memory order.
        axes: The sample positions along each axis.
        window: The (minimum, maximum) to which values are clipped before filtering.

    Returns:
        A new float32 array.
    """
    if all(map(_is_plain_crop, axes, array.shape)):
        box = tuple(slice(int(axis.start), int(axis.start) + axis.count) for axis in axes)
        crop = array[box].astype(np.float32, order="C")
        return crop if window is None else crop.clip(*window, out=crop)
    # Integer HU values sum exactly in float64, so the result does not depend on the axis order.
    dtype = np.float32 if window is None else np.float64
    # Planes are processed in memory order: in a KiTS file the slice axis varies fastest.
    order = sort_axes_by_stride(array)
    (_, plane_weights), (rows, row_weights), (columns, column_weights) = (
        _build_weight_matrix(axes[axis], array.shape[axis], dtype, trim=position > 0)
        for position, axis in enumerate(order)
    )
    result = np.empty([axes[axis].count for axis in order], np.float32)
    source = array.transpose(order)[:, rows, columns]
    block_size = max(1, int(BLOCK_VOXEL_COUNT / source[0].size / max(1, axes[order[0]].step)))

    def resample_block(start: int) -> None:
        weights = plane_weights[start : start + block_size]
        planes = slice(weights.indices.min(), weights.indices.max() + 1)
        block = source[planes] if window is None else source[planes].clip(*window)
        block = _resample_first_axis(weights[:, planes], block.astype(dtype, order="C", copy=False))
        block = _resample_first_axis(row_weights, block.transpose(1, 0, 2))
        block = _resample_first_axis(column_weights, block.transpose(2, 1, 0))
        result[start : start + block_size] = block.transpose(1, 2, 0)

    map_blocks = parallel_map if source.size > MIN_PARALLEL_VOXEL_COUNT else map
    list(map_blocks(resample_block, range(0, len(result), block_size)))
    return result.transpose(np.argsort(order))


def compute_resampled_affine(axes: Sequence[AxisSampling], affine: Array) -> Array:
    """Return the affine of the output of `resample_axes`, given the `affine` of its source."""
    output_to_source = np.diag([*(axis.step for axis in axes), 1.0])
    output_to_source[:3, 3] = [axis.start for axis in axes]
    return affine @ output_to_source


def _resample_first_axis(weights: sparse.csr_array, block: Array) -> Array:
    return (weights @ block.reshape(len(block), -1)).reshape(-1, *block.shape[1:])


def _is_plain_crop(axis: AxisSampling, length: int) -> bool:
    return axis.step == 1 and axis.start % 1 == 0 and 0 <= axis.start <= length - axis.count


def _build_weight_matrix(
    axis: AxisSampling, length: int, dtype: type, trim: bool
) -> tuple[slice, sparse.csr_array]:
    """Return the source range to read, and one row of triangle-filter weights per sample."""
    radius = max(1.0, axis.step)
    tap_radius = int(np.ceil(radius))
    taps = np.floor(axis.positions).astype(int)[:, None] + np.arange(1 - tap_radius, tap_radius + 1)
    weights = np.maximum(0, 1 - np.abs(taps - axis.positions[:, None]) / radius)
    cumulative = weights.cumsum(axis=1) / weights.sum(axis=1, keepdims=True)
    weights = np.diff(np.rint(cumulative * WEIGHT_DENOMINATOR), prepend=0) / WEIGHT_DENOMINATOR
    taps = taps.clip(0, length - 1)
    source_range = slice(int(taps.min()), int(taps.max()) + 1) if trim else slice(0, length)
    row_starts = np.arange(axis.count + 1) * taps.shape[1]
    matrix = sparse.csr_array(
        (weights.ravel().astype(dtype), taps.ravel() - source_range.start, row_starts),
        shape=(axis.count, source_range.stop - source_range.start),
    )
    matrix.eliminate_zeros()
    return source_range, matrix
