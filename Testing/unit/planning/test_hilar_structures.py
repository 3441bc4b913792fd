"""Nephrometry components that depend on the collecting system and the main renal vessels."""

import pytest
from helpers.shapes import draw_kidneys_with_tumor, draw_mask, make_ellipsoid

from KidneyTumorSegLib import Case, overrule
from KidneyTumorSegLib.planning.nephrometry.hilar_structures import score_hilar_structures
from KidneyTumorSegLib.planning.nephrometry.scores import needs_user_input


@pytest.fixture(scope="module")
def case():
    return Case(draw_kidneys_with_tumor((-90, 0, 0), 12, spacing=(1, 1, 2)))


def draw_structure_at(x):
    """Return a sphere of radius 4 mm, on a different grid than the case."""
    shapes = [(make_ellipsoid((x, 0, 0), 4), 1)]
    return draw_mask(shapes, (x - 9, -9, -9), (x + 9, 9, 9), axes="flipped")


def score_with_structures(case, collecting_system=None, vessel=None, overrides=None):
    measurements = overrule(case.nephrometry_measurements, overrides or {})
    (tumor,) = score_hilar_structures(
        measurements, case.instances, collecting_system, vessel
    ).tumors
    return tumor


@pytest.mark.parametrize(("distance_mm", "points"), [(0, (3, 2)), (5.5, (2, 1)), (20, (1, 1))])
def test_nearness_uses_closer_of_sinus_or_collecting_system(case, distance_mm, points):
    tumor = score_with_structures(case, draw_structure_at(distance_mm - 74))
    assert tumor.collecting_system_distance_mm == pytest.approx(distance_mm, abs=1)
    assert (tumor.renal_points["N"], tumor.components["collecting_system"].value) == points
    assert ("sinus" in tumor.components["N"].basis) == (distance_mm == 20)


def test_segmented_collecting_system_makes_padua_exact(case):
    min_score, max_score = score_with_structures(case, draw_structure_at(-74)).padua_range
    assert min_score == max_score


@pytest.mark.parametrize(("vessel_x", "suffix"), [(-75, "xh"), (-50, "x")])
def test_hilar_suffix_requires_contact_with_main_vessel(case, vessel_x, suffix):
    assert score_with_structures(case, vessel=draw_structure_at(vessel_x)).renal_suffix == suffix


def test_hilar_override_takes_precedence_over_vessel_contact(case):
    overrides = {1: {"hilar": "no"}}
    assert score_with_structures(case, None, draw_structure_at(-75), overrides).renal_suffix == "x"


def test_contralateral_structures_are_ignored(case):
    structure = draw_structure_at(60)
    assert score_with_structures(case, structure, structure) == score_with_structures(case)


def test_only_components_of_unsegmented_structures_need_user_input(case):
    components = score_with_structures(case, draw_structure_at(-74)).components
    assert [name for name in components if needs_user_input(name, components[name])] == [
        "hilar",
        "stranding",
    ]
