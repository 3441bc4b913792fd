"""The limits of a territory's fraction widen with slice thickness."""

import numpy as np
import pytest

from KidneyTumorSegLib.vessels.territory_limits import compute_fraction_limits

# A 30 mm line of parenchyma with one terminal node at each end.
DISTANCES_MM = np.abs(np.linspace(0, 30, 3001)[:, None] - [0, 30])


@pytest.mark.parametrize(("slice_mm", "expected"), [(0.5, (0.475, 0.525)), (3, (0.35, 0.65))])
def test_border_shifts_in_proportion_to_slice_spacing(slice_mm, expected):
    limits = compute_fraction_limits(DISTANCES_MM, np.array([True, False]), slice_mm)
    assert limits == pytest.approx(expected, abs=0.002)


def test_only_artery_perfuses_everything():
    assert compute_fraction_limits(DISTANCES_MM, np.array([True, True]), 3) == (1, 1)
