"""R.E.N.A.L. and PADUA thresholds, risk groups and overrides."""

from functools import partial

import pytest
from helpers.shapes import BOTH_KIDNEYS, draw_kidneys_with_tumor, draw_mask, make_ellipsoid

from KidneyTumorSegLib import InputError, overrule, plan
from KidneyTumorSegLib.measurement.laterality import remove_laterality
from KidneyTumorSegLib.measurement.quality_warnings import SIDE_UNKNOWN_WARNING
from KidneyTumorSegLib.planning.nephrometry import component_rules as rules
from KidneyTumorSegLib.planning.nephrometry import scores

OVERRIDES = {1: {"E": 3, "hilar": "yes", "collecting_system": 2}}


@pytest.fixture(scope="module")
def upper_pole_measurements():
    return plan(draw_kidneys_with_tumor((-87, 12, 25), 12))


@pytest.fixture(scope="module")
def lateral_measurements():
    return plan(draw_kidneys_with_tumor((98, -1, 0), 9, high=(115, 50, 85), spacing=(1.5, 1.5, 2)))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (rules.score_renal_radius, {40.4: 1, 40.5: 2, 69.4: 2, 70: 3}),
        (rules.score_padua_size, {40.4: 1, 40.5: 2, 70.4: 2, 70.5: 3}),
        (rules.score_exophytic_fraction, {0.5: 1, 0.49: 2, 0.03: 2, 0.02: 3}),
        (rules.score_nearness, {7: 1, 6.9: 2, 4.1: 2, 4: 3}),
        (rules.score_involvement, {1.1: 1, 1: 2}),
        (
            partial(rules.score_renal_location, crosses_polar_line=True, crosses_midline=False),
            {0.05: 2, 0.5: 2, 0.51: 3},
        ),
        (partial(rules.score_renal_location, 0.3, True), {False: 2, True: 3}),
        (partial(rules.score_renal_location, 0.01, crosses_midline=False), {False: 1, True: 2}),
        (partial(rules.score_padua_location, lower_fraction=0), {0: 2, 0.49: 2, 0.5: 1, 1: 1}),
        (rules.score_renal_rim, {0.5: 1, 0.51: 2}),
        (rules.score_anterior_posterior, {0.7: "a", 0.69: "x", 0.31: "x", 0.3: "p"}),
    ],
)
def test_component_score_boundaries(rule, expected):
    assert {value: rule(value).value for value in expected} == expected


def test_renal_complexity_boundaries():
    expected = {6: "low", 7: "moderate", 9: "moderate", 10: "high"}
    assert {score: scores.get_renal_complexity(score) for score in expected} == expected


def test_padua_risk_boundaries():
    expected = {7: "low", 8: "intermediate", 9: "intermediate", 10: "high"}
    assert {score: scores.get_padua_risk_group(score) for score in expected} == expected


def test_override_updates_scores(upper_pole_measurements):
    (tumor,) = overrule(upper_pole_measurements, OVERRIDES).tumors
    assert (tumor.renal_score, tumor.renal_suffix, tumor.padua_range) == (7, "ah", (9, 9))


def test_override_preserves_estimate(upper_pole_measurements):
    component = overrule(upper_pole_measurements, OVERRIDES).tumors[0].components["E"]
    assert (component.estimated, component.overruled) == (2, 3)


def test_clearing_overrides_restores_measurements(upper_pole_measurements):
    overridden = overrule(upper_pole_measurements, OVERRIDES)
    cleared = overrule(overridden, {1: dict.fromkeys(scores.COMPONENT_CHOICES)})
    assert cleared == upper_pole_measurements


def test_anterior_override_updates_location_descriptors(lateral_measurements):
    (original,) = lateral_measurements.tumors
    (overridden,) = overrule(lateral_measurements, {1: {"A": "a"}}).tumors
    assert (original.location, original.padua_suffix) == ("right interpolar, lateral", "p")
    assert (overridden.location, overridden.padua_suffix) == ("right interpolar, anterior", "a")


def test_removing_laterality_removes_side_from_location(lateral_measurements):
    (tumor,) = remove_laterality(lateral_measurements, SIDE_UNKNOWN_WARNING).tumors
    assert tumor.location == "interpolar, lateral"


def test_overrides_complete_missing_renal_score():
    mask_without_sinus = draw_mask([*BOTH_KIDNEYS[:2], (make_ellipsoid((-83, 0, 0), 12), 2)])
    (tumor,) = plan(mask_without_sinus, overrules={1: {"N": 3, "L": 3}}).tumors
    assert tumor.renal_score == 10 and "renal_score" not in tumor.withheld


@pytest.mark.parametrize(
    "overrides", [{2: {"N": 1}}, {0: {"N": 1}}, {1: {"N": 4}}, {1: {"Q": 1}}], ids=str
)
def test_invalid_override_is_rejected(upper_pole_measurements, overrides):
    with pytest.raises(InputError, match="the override"):
        overrule(upper_pole_measurements, overrides)
