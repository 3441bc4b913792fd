"""Renal landmarks and nephrometry components of analytic kidneys, around each threshold."""

import math

import numpy as np
import pytest
from helpers.shapes import (
    GRID_ORIENTATIONS,
    LEFT_KIDNEY,
    OBLIQUE_ROTATION,
    POLAR_LINE_Z,
    RIGHT_KIDNEY,
    SINUS_FLOOR_X,
    create_ct_for_mask,
    draw_kidneys_with_tumor,
    draw_mask,
    get_warning_codes,
    is_in_sinus,
    make_ellipsoid,
)

from KidneyTumorSegLib import Volume, plan, sinus_mask
from KidneyTumorSegLib.measurement.missing_values import MissingReason

SOLID_KIDNEYS = [(LEFT_KIDNEY, 1), (RIGHT_KIDNEY, 1)]


def plan_tumor(center, radius, **grid):
    (tumor,) = plan(draw_kidneys_with_tumor(center, radius, **grid)).tumors
    return tumor


def get_component_values(tumor, *names):
    return tuple(tumor.components[name].value for name in names)


def get_line_levels_mm(lines):
    return lines.upper_ras_mm[2], lines.lower_ras_mm[2]


def estimate_exophytic_fraction(center, radius):
    """Return a Monte Carlo estimate of a sphere's fraction outside the left kidney."""
    offsets = np.random.default_rng(0).uniform(-radius, radius, (100_000, 3))
    points = offsets[np.linalg.norm(offsets, axis=1) < radius] + center
    return 1 - LEFT_KIDNEY(*points.T).mean()


@pytest.fixture(scope="module")
def filled_sinus_mask():
    return draw_mask([*SOLID_KIDNEYS, (make_ellipsoid((-83, 0, 0), 12), 2)])


@pytest.fixture(scope="module")
def narrow_hilum_measurements():
    """A sinus from z = -32 to 32 mm, whose hilum is open from z = -7 to 13 mm."""

    def is_in_cavity(x, y, z):
        return (abs(x + 66) < 7) & (abs(y) < 7) & (abs(z) < 32)

    def is_in_hilum(x, y, z):
        return is_in_sinus(x, y, 2 * z - 6)

    tumor = make_ellipsoid((-93, 0, 24), 7)
    return plan(draw_mask([*SOLID_KIDNEYS, (is_in_cavity, 0), (is_in_hilum, 0), (tumor, 2)]))


@pytest.mark.parametrize(
    ("size_mm", "points"), [(39, (1, 1)), (42, (2, 2)), (68, (2, 2)), (72, (3, 3))]
)
def test_size_components_follow_tumor_diameter(size_mm, points):
    tumor = plan_tumor((-100, 0, 0), size_mm / 2, low=(-140, -50, -60))
    assert get_component_values(tumor, "R", "size") == points


@pytest.mark.parametrize(("x", "points"), [(-102, 1), (-97, 2), (-93, 2), (-86, 3)])
def test_exophytic_fraction_matches_analytic_kidney(x, points):
    tumor = plan_tumor((x, 0, 0), 10)
    expected = estimate_exophytic_fraction((x, 0, 0), 10)
    assert tumor.exophytic_share == pytest.approx(expected, abs=0.06)
    assert tumor.renal_points["E"] == points


@pytest.mark.parametrize(
    ("distance_mm", "points"), [(8, (1, 1)), (6, (2, 1)), (5, (2, 1)), (3, (3, 1)), (-1, (3, 2))]
)
def test_nearness_follows_sinus_distance(distance_mm, points):
    tumor = plan_tumor((SINUS_FLOOR_X - distance_mm - 12, 0, 0), 12)
    assert tumor.sinus_distance_mm == pytest.approx(max(0, distance_mm), abs=1)
    assert get_component_values(tumor, "N", "sinus") == points


@pytest.mark.parametrize("pole_sign", [1, -1])
@pytest.mark.parametrize(
    ("z", "radius", "points"),
    [(33, 10, (1, 1)), (25, 10, (2, 1)), (22, 10, (2, 1)), (18, 10, (3, 2)), (24, 33, (3, 1))],
)
def test_location_follows_fraction_between_polar_lines(pole_sign, z, radius, points):
    tumor = plan_tumor((-98, 0, pole_sign * z), (17, 10, radius))
    assert get_component_values(tumor, "L", "polar") == points


@pytest.mark.parametrize("side_sign", [1, -1])
@pytest.mark.parametrize(
    ("x", "y", "expected"), [(-80, 20, ("a", 1)), (-60, -20, ("p", 2)), (-98, 0, ("x", 1))]
)
def test_transverse_position_components_in_either_kidney(side_sign, x, y, expected):
    tumor = plan_tumor((side_sign * x, y, 0), 9, high=(115, 50, 85))
    assert get_component_values(tumor, "A", "rim") == expected


@pytest.mark.parametrize("slice_mm", [0.5, 3, 5])
@pytest.mark.parametrize("axes", GRID_ORIENTATIONS)
def test_nephrometry_is_independent_of_voxel_grid(axes, slice_mm):
    grid = {"low": (-110, -40, -62), "high": (105, 40, 62), "spacing": (1.2, 1.2, slice_mm)}
    measurements = plan(draw_kidneys_with_tumor((-87, 12, 25), 12, axes=axes, **grid))
    (tumor,) = measurements.tumors
    assert (tumor.renal_points, tumor.renal_suffix) == ({"R": 1, "E": 2, "N": 1, "L": 2}, "a")
    assert (tumor.renal_score, tumor.padua_range) == (6, (7, 8))
    # The nearest point is a sharp corner of the cavity, which the sinus model rounds off.
    corner_mm = math.hypot(21, 5, 5) - 12
    assert tumor.sinus_distance_mm == pytest.approx(corner_mm + 1.5, abs=max(1.2, slice_mm / 2))
    assert (tumor.location, tumor.padua_suffix) == ("left upper pole, anterior", "a")
    assert tumor.centrality_index == pytest.approx(math.hypot(17, 12, 25) / 12, rel=0.12)
    levels_mm = get_line_levels_mm(measurements.kidneys[0].polar_lines)
    assert levels_mm == pytest.approx((POLAR_LINE_Z, -POLAR_LINE_Z), abs=max(1.2, slice_mm))


def test_renal_polar_lines_are_at_hilar_lips(narrow_hilum_measurements):
    levels_mm = get_line_levels_mm(narrow_hilum_measurements.kidneys[0].polar_lines)
    assert levels_mm == pytest.approx((13, -7), abs=2)
    assert narrow_hilum_measurements.tumors[0].components["L"].value == 1


def test_padua_sinus_lines_are_at_sinus_limits(narrow_hilum_measurements):
    levels_mm = get_line_levels_mm(narrow_hilum_measurements.kidneys[0].sinus_lines)
    assert levels_mm == pytest.approx((32, -32), abs=2)
    assert narrow_hilum_measurements.tumors[0].components["polar"].value == 2


@pytest.mark.parametrize(("z", "radius"), [(45, 22), (-52, 26), (-42, 31)])
def test_surface_model_restores_pole_replaced_by_tumor(z, radius):
    tumor = plan_tumor((-70, 0, z), radius, spacing=(1.5, 1.5, 2))
    expected = estimate_exophytic_fraction((-70, 0, z), radius)
    assert tumor.exophytic_share == pytest.approx(expected, abs=0.06)
    assert tumor.kidney_part == ("upper pole" if z > 0 else "lower pole")


def test_polar_lines_follow_long_axis_of_rotated_kidney():
    mask = draw_kidneys_with_tumor((-95, 0, 33), 10)
    rotation = np.eye(4)
    rotation[:3, :3] = OBLIQUE_ROTATION
    measurements = plan(Volume(mask.array, rotation @ mask.affine))
    long_axis = measurements.kidneys[0].polar_lines.axis_ras
    assert long_axis == pytest.approx(OBLIQUE_ROTATION[:, 2], abs=0.03)
    assert measurements.tumors[0].renal_points["L"] == 1


def test_scores_are_missing_if_mask_has_no_sinus(filled_sinus_mask):
    (tumor,) = plan(filled_sinus_mask).tumors
    assert (tumor.renal_score, tumor.renal_points, tumor.padua_range) == (None, None, None)
    assert tumor.withheld["renal_score"] == MissingReason.NO_SINUS
    assert tumor.withheld["sinus_distance_mm"] == MissingReason.NO_SINUS
    assert get_component_values(tumor, "R", "E") == (1, 3)


def test_sinus_fat_within_kidney_label_is_detected_from_ct(filled_sinus_mask):
    ct = create_ct_for_mask(draw_kidneys_with_tumor((-83, 0, 0), 12))
    assert plan(filled_sinus_mask, ct).tumors[0].sinus_distance_mm == pytest.approx(5, abs=1)


def test_sinus_mask_matches_analytic_sinus():
    mask = draw_kidneys_with_tumor((-105, 0, 0), 22, axes="flipped")
    x, y, z = mask.index_to_ras(np.argwhere(sinus_mask(mask).array)).T
    assert is_in_sinus(x, y, z).mean() > 0.85 and len(x) > 9000
    assert (x < 0).all() and is_in_sinus(x + 1.5, y * 7 / 8.5, z * 20 / 21.5).all()


def test_kidney_without_sinus_fat_is_scored_with_warning():
    notch, tumor = make_ellipsoid((-33, 0, 0), 16), make_ellipsoid((-95, 0, 0), 10)
    measurements = plan(draw_mask([*SOLID_KIDNEYS, (notch, 0), (tumor, 2)]))
    assert measurements.tumors[0].renal_score
    assert get_warning_codes(measurements) == ["sinus_partly_seen"]


def test_kidney_with_sinus_fat_has_no_warning():
    assert get_warning_codes(plan(draw_kidneys_with_tumor((-95, 0, 0), 10))) == []


@pytest.mark.parametrize(
    ("center", "grid", "reason"),
    [
        ((-118, 0, 0), {}, MissingReason.TUMOR_DETACHED),
        ((-95, 0, 0), {"low": (-130, -50, -40)}, MissingReason.KIDNEY_TRUNCATED),
        ((-101, 0, 0), {"low": (-104, -50, -85)}, MissingReason.TUMOR_TRUNCATED),
    ],
)
def test_unscorable_tumor_reports_reason(center, grid, reason):
    tumor = plan_tumor(center, 8, **grid)
    for field_name in ("renal_score", "padua_range", "exophytic_share", "centrality_index"):
        assert (getattr(tumor, field_name), tumor.withheld[field_name]) == (None, reason)


@pytest.mark.parametrize(("case_id", "score"), [("00004", 6), ("00064", 10), ("00151", None)])
def test_renal_score_regression_on_real_masks(data, case_id, score):
    assert plan(data / "masks" / f"case_{case_id}.nii.gz").tumors[0].renal_score == score
