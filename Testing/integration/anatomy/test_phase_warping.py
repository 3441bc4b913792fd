"""Resampling of another phase with one transform per kidney."""

import numpy as np
import pytest

from KidneyTumorSegLib.image.grid_alignment import sample_nearest_voxel
from KidneyTumorSegLib.image.grid_resampling import create_axis_aligned_grid
from KidneyTumorSegLib.multiphase.phase_warping import warp_phase


def test_each_kidney_follows_its_own_transform():
    grid = create_axis_aligned_grid(np.array([[-90, -9, -30], [90, 9, 30]]), 2)
    z_mm = grid.index_to_ras(np.moveaxis(np.indices(grid.array.shape), 0, -1))[..., 2]
    region = create_axis_aligned_grid(np.array([[-80, -2, -5], [80, 2, 5]]), 2)
    centers_mm = np.array([[70.0, 0, 0], [-70, 0, 0]])
    transforms = np.array([np.eye(4), np.eye(4)])
    transforms[:, 2, 3] = 10, -6
    warped = warp_phase(grid.with_array(z_mm), region, centers_mm, transforms)
    values = sample_nearest_voxel(warped, np.array([*centers_mm, (0, 0, 0)]))
    assert values == pytest.approx([10, -6, 2], abs=0.2)
