"""Ectopic, solitary and fused kidneys, made by moving a validation patient's own."""

import numpy as np
import pytest
from scipy import ndimage

from KidneyTumorSegLib import read_scan, segment
from KidneyTumorSegLib.image.boxes import find_components_by_size
from KidneyTumorSegLib.image.orientation import to_canonical

FAT_HU = -100


@pytest.fixture(scope="module")
def body(data):
    """A scan down to the thighs, and its right and left kidney, each with a rim of its fat."""
    scan = to_canonical(read_scan(data / "unlabelled" / "kits00001_late.nii.gz"))
    labels = segment(scan, outlines_only=True).labels
    kidneys = []
    for box, component in sorted(
        find_components_by_size(labels > 0), key=lambda part: part[0][2].start
    ):
        kidney = np.zeros(labels.shape, bool)
        kidney[box] = component
        kidneys.append((kidney, ndimage.maximum_filter(kidney, (1, 3, 3))))
    return scan, kidneys


@pytest.mark.parametrize(
    "moves_mm",
    [[None, (0, 0, 0)], [(0, 0, 0), (190, -50, -45)], [(70, -70, 62), (70, -70, -62)]],
    ids=["lone", "pelvic", "fused in front of the spine"],
)
def test_displaced_kidney_is_segmented(body, moves_mm):
    scan, kidneys = body
    hu, moved = np.where(kidneys[0][1] | kidneys[1][1], FAT_HU, scan.array), []
    for (kidney, dilated), move_mm in zip(kidneys, moves_mm, strict=True):
        if move_mm:
            step = np.rint(move_mm / scan.spacing_mm).astype(int)
            hu[*(np.argwhere(dilated) + step).T] = scan.array[dilated]
            moved.append(np.roll(kidney, step, (0, 1, 2)))
    predicted = segment(scan.with_array(hu), outlines_only=True).labels > 0
    # In such positions the poles are often lost.
    assert all(predicted[kidney].mean() > 0.7 for kidney in moved)
    assert np.any(moved, axis=0)[predicted].mean() > 0.93
