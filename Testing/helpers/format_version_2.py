"""The fixtures in format version 2, and the values that they were written with."""

from pathlib import Path

import pytest

FIXTURE_DIRECTORIES = [
    pytest.param(Path(__file__).parents[1] / "data" / "version2" / release, id=release)
    for release in ("0.3.0", "0.4.0")
]


def assert_fixture_inputs_applied(measurements):
    """Assert that every user input and annotation of the fixtures is in effect."""
    first, second = measurements.tumors
    assert (measurements.margin_mm, measurements.egfr.before) == (8, 72)
    assert [
        {name: item.overruled for name, item in tumor.components.items() if item.overruled}
        for tumor in measurements.tumors
    ] == [{"N": 1, "hilar": "yes"}, {"E": 3}]
    assert (first.side, first.check_outline, second.check_outline) == ("right", False, True)
    assert [lesion.reason for lesion in measurements.possible_lesions if not lesion.is_cyst] == [
        "it is faint",
        "it is tiny",
    ]
    assert "uneven_slices" in [warning.code for warning in measurements.warnings]
    assert first.attenuation_hu.keys() == {"unenhanced", "arterial", "excretory"}
    assert "Landmark" in [distance.name for distance in first.distances]
    (clamp_ras_mm,) = measurements.clamp.points_ras_mm
    assert clamp_ras_mm == pytest.approx((19, -8, -20.5), abs=2)
