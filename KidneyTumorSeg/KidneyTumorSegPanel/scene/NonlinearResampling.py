"""Resampling through a sampled nonlinear transform, with numpy only, for use in threads."""

from dataclasses import dataclass

import numpy as np

from KidneyTumorSegLib.image.boxes import find_bounding_box, get_full_box
from KidneyTumorSegLib.image.volume import Array, Box

# Per in-plane axis. Every slice is sampled, because the slice spacing may be nonuniform.
IN_PLANE_SAMPLE_COUNT = 25
INDEX_TOLERANCE = 0.02


def buildSampleLattice(shape: tuple[int, ...]) -> Array:
    """Return the voxel indices at which a transform is sampled, with shape (slices, n, n, 3)."""
    inPlaneIndices = [np.linspace(0, length - 1, IN_PLANE_SAMPLE_COUNT) for length in shape[1:]]
    return np.stack(np.meshgrid(np.arange(shape[0]), *inPlaneIndices, indexing="ij"), axis=-1)


@dataclass(frozen=True, eq=False)
class IndexMap:
    """A sampled mapping from the voxel indices of one grid to those of another.

    Attributes:
        shape: The shape of this grid.
        samples: The continuous index in the other grid of each point of
            `buildSampleLattice(shape)`.
    """

    shape: tuple[int, ...]
    samples: Array

    def mapBox(self, box: Box, otherShape: tuple[int, ...]) -> Box:
        """Return a padded box of the other grid that contains the image of `box`."""
        latticeBox = [slice(max(0, box[0].start - 1), box[0].stop + 1)]
        for axisRange, length in zip(box[1:], self.shape[1:], strict=True):
            scale = (IN_PLANE_SAMPLE_COUNT - 1) / max(1, length - 1)
            latticeBox.append(
                slice(int(axisRange.start * scale), int(np.ceil(axisRange.stop * scale)) + 1)
            )
        points = self.samples[tuple(latticeBox)].reshape(-1, 3)
        lower = np.maximum(np.floor(points.min(axis=0)) - 2, 0).astype(int)
        upper = np.minimum(np.ceil(points.max(axis=0)) + 3, otherShape).astype(int)
        return tuple(map(slice, lower.tolist(), upper.tolist()))

    def resampleArray(
        self, source: Array, interpolate: bool, fillValue: float = 0, box: Box = ()
    ) -> Array:
        """Resample an array from the other grid to this grid.

        Args:
            source: The array on the other grid.
            interpolate: Interpolate linearly between slices. Within slices, and if False, sampling
                is nearest-neighbor.
            fillValue: The value of voxels that map outside `source`.
            box: The region to compute, by default the whole grid. The rest is zero.

        Returns:
            An array of `self.shape` with the dtype of `source`.
        """
        source, result = np.ascontiguousarray(source), np.zeros(self.shape, source.dtype)
        box = box or get_full_box(result)
        rowWeights, columnWeights = (
            _computeLinearWeights(box[axis], self.shape[axis]) for axis in (1, 2)
        )
        identityIndices = buildSampleLattice((1, *self.shape[1:]))[0, ..., 1:]
        for index in range(box[0].start, box[0].stop):
            samples = self.samples[index]
            isParallel = (
                np.ptp(samples[..., 0]) < INDEX_TOLERANCE and source.shape[1:] == self.shape[1:]
            )
            if isParallel and np.abs(samples[..., 1:] - identityIndices).max() < INDEX_TOLERANCE:
                plane = _sampleSlice(
                    source[:, box[1], box[2]], float(samples[0, 0, 0]), interpolate
                )
            else:
                indices = (
                    rowWeights @ samples.transpose(2, 0, 1).astype(np.float32) @ columnWeights.T
                )
                plane = _sampleVoxels(source, indices, interpolate, fillValue)
            result[index, box[1], box[2]] = plane
        return result

    def resampleLabels(self, source: Array, inverseMap: "IndexMap") -> Array:
        """Resample a label map to this grid, computing only the box of its foreground."""
        box = find_bounding_box(source)
        if box is None:
            return np.zeros(self.shape, source.dtype)
        return self.resampleArray(source, interpolate=False, box=inverseMap.mapBox(box, self.shape))


def _sampleSlice(source: Array, sliceIndex: float, interpolate: bool) -> Array:
    """Sample a whole slice: the fast path for a series that only has nonuniform spacing."""
    sliceIndex = min(max(sliceIndex, 0), len(source) - 1)
    if not interpolate:
        return source[round(sliceIndex)]
    lowerIndex, fraction = int(sliceIndex), np.float32(sliceIndex % 1)
    plane = (1 - fraction) * source[lowerIndex] + fraction * source[
        min(lowerIndex + 1, len(source) - 1)
    ]
    return plane if source.dtype.kind == "f" else np.rint(plane)


def _sampleVoxels(source: Array, indices: Array, interpolate: bool, fillValue: float) -> Array:
    """Sample `source` at `indices`. scipy's `map_coordinates` is several times slower."""
    nearest = np.rint(indices).astype(np.int32)
    k, j, i = clipped = nearest.clip(0, np.array(source.shape, np.int32)[:, None, None] - 1)
    values, sliceSize, inPlaneOffsets = (
        source.reshape(-1),
        np.intp(source[0].size),
        j * source.shape[2] + i,
    )
    plane = values.take(k * sliceSize + inPlaneOffsets)
    if interpolate:
        offset = indices[0] - nearest[0]
        adjacentSlice = (k + np.sign(offset).astype(np.int32)).clip(0, len(source) - 1)
        plane = plane + np.abs(offset) * (
            values.take(adjacentSlice * sliceSize + inPlaneOffsets) - plane.astype("f4")
        )
    plane[(clipped != nearest).any(axis=0)] = fillValue
    return np.rint(plane) if interpolate and source.dtype.kind != "f" else plane


def _computeLinearWeights(axisRange: slice, length: int) -> Array:
    """Return the matrix that interpolates lattice samples to the voxels in `axisRange`."""
    indices = (
        np.arange(axisRange.start, axisRange.stop)
        * (IN_PLANE_SAMPLE_COUNT - 1)
        / max(1, length - 1)
    )
    return np.maximum(0, 1 - np.abs(indices[:, None] - np.arange(IN_PLANE_SAMPLE_COUNT))).astype(
        np.float32
    )
