"""Resampling between a canonical scan and a network's slices, for training and for inference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..image.axis_resampling import AxisSampling, resample_axes
from ..image.volume import Array, Box, Volume
from ..networks.description import VIEW_AXES, Member


@dataclass(frozen=True, eq=False)
class NetworkGrid:
    """The positions at which `member` samples a canonical scan. `axes` are in the scan's order."""

    scan: Volume
    member: Member
    axes: tuple[AxisSampling, ...]

    @classmethod
    def from_box(cls, scan: Volume, box: Box, member: Member, slice_step_mm: float) -> Self:
        slice_axis, *plane_axes = VIEW_AXES[member.view]
        axes = {slice_axis: sample_slice_axis(scan, box, slice_step_mm, slice_axis)}
        for axis in plane_axes:
            spacing_mm = member.spacing_mm or scan.spacing_mm[axis]
            axes[axis] = AxisSampling.from_range(box[axis], spacing_mm / scan.spacing_mm[axis])
        return cls(scan, member, tuple(axes[axis] for axis in range(3)))

    @property
    def axis_order(self) -> tuple[int, ...]:
        return VIEW_AXES[self.member.view]

    @property
    def slice_spacing_mm(self) -> float:
        slice_axis = self.axis_order[0]
        return float(self.axes[slice_axis].step * self.scan.spacing_mm[slice_axis])

    def resample_to_network(self, array: Array, window: tuple[float, float] | None = None) -> Array:
        """Resample an array on the scan's grid to `[slice, row, column]`, clipped to `window`."""
        return resample_axes(array, self.axes, window).transpose(self.axis_order)

    def get_normalized_slices(self) -> Array:
        """Return the scan as the member's slices, with its window mapped to [0, 1]."""
        low_hu, high_hu = self.member.window_hu
        slices = self.resample_to_network(self.scan.array, (low_hu, high_hu))
        slices -= low_hu
        slices /= high_hu - low_hu
        return slices

    def resample_to_scan(self, slices: Array, target_axes: Sequence[AxisSampling]) -> Array:
        """Resample the member's slices to `target_axes`, which are in the scan's voxel units."""
        pairs = zip(target_axes, self.axes, strict=True)
        axes = [target.relative_to(source) for target, source in pairs]
        return resample_axes(slices.transpose(np.argsort(self.axis_order)), axes)

    def compute_distances_mm(self, points_ras_mm: Sequence[Sequence[float]]) -> Array:
        """Return each pixel's distance from the nearest point, or infinity if there is none."""
        indices = np.ix_(*(axis.positions.astype(np.float32) for axis in self.axes))
        shape = [axis.count for axis in self.axes] if len(points_ras_mm) else (1, 1, 1)
        nearest_mm2 = np.full(shape, np.inf, np.float32)
        for point in points_ras_mm:
            squared_mm2 = np.zeros(shape, np.float32)
            for row, coordinate in zip(self.scan.affine[:3].tolist(), point, strict=True):
                terms = (step * index for step, index in zip(row[:3], indices, strict=True) if step)
                squared_mm2 += sum(terms, np.float32(row[3] - coordinate)) ** 2
            np.minimum(nearest_mm2, squared_mm2, out=nearest_mm2)
        return np.sqrt(nearest_mm2).transpose(self.axis_order)


def sample_slice_axis(scan: Volume, box: Box, slice_step_mm: float, axis: int = 0) -> AxisSampling:
    """Average thin slices, a whole number at a time, and keep thick ones as they are."""
    stride = max(1, int(slice_step_mm / scan.spacing_mm[axis] + 0.49))
    return AxisSampling.from_range(box[axis], stride)
