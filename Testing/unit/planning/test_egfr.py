"""Predicted eGFR after radical and partial nephrectomy."""

from dataclasses import replace

import pytest
from helpers.shapes import BOTH_KIDNEYS, LEFT_KIDNEY, draw_mask, make_ellipsoid

from KidneyTumorSegLib import Case, InputError, measure, plan
from KidneyTumorSegLib.measurement.measure import remove_volume_fractions
from KidneyTumorSegLib.measurement.missing_values import MissingReason
from KidneyTumorSegLib.planning.egfr import (
    add_egfr_estimates,
    get_egfr_exclusion_reason,
    parse_egfr,
    predict_egfr_from_remaining,
)

FIELD_NAMES = ("egfr", "egfr_partial")


def draw_with_left_tumor(shapes, **grid):
    return draw_mask([*shapes, (make_ellipsoid((-95, 0, 0), 10), 2)], spacing=(2, 2, 2), **grid)


@pytest.fixture(scope="module")
def measurements():
    """An eGFR of 90, with a third of the parenchyma in the contralateral kidney."""
    right_kidney = make_ellipsoid((70, 0, 0), (15, 25, 55))
    shapes = [(LEFT_KIDNEY, 1), (right_kidney, 1), (make_ellipsoid((-104, 0, 0), 6), 2)]
    return plan(draw_mask(shapes), egfr=90)


def test_radical_estimate_scales_with_contralateral_volume_fraction(measurements):
    assert measurements.egfr.after == round(1.24 * 30)


def test_partial_estimate_of_typical_plan_is_published_mean():
    sizes = measure(draw_with_left_tumor(BOTH_KIDNEYS))
    assert predict_egfr_from_remaining(sizes, 0.95, 100).after == 89


def test_partial_estimate_decreases_with_margin():
    mask = draw_with_left_tumor(BOTH_KIDNEYS)
    narrow, wide = (plan(mask, margin_mm=margin_mm, egfr=72) for margin_mm in (2, 30))
    assert narrow.egfr_partial.after == 65
    expected = 72 * (0.625 + 0.375 * 0.75 * wide.kidneys[0].remaining_share)
    assert wide.egfr_partial.after == pytest.approx(expected, abs=1)
    assert narrow.egfr_partial.after - 5 > wide.egfr_partial.after > wide.egfr.after


@pytest.mark.parametrize("contralateral_share", [0.1, 0.5, 0.75, 0.85])
def test_estimate_is_monotonic_and_never_below_radical(measurements, contralateral_share):
    left, right = measurements.kidneys
    sizes = replace(
        measurements, kidneys=(left, replace(right, share_of_total=contralateral_share))
    )
    estimates = [predict_egfr_from_remaining(sizes, step / 20, 80) for step in range(21)]
    radical = add_egfr_estimates(sizes, 80).egfr
    assert estimates[0] == radical
    values = [estimate.after for estimate in estimates]
    assert values == sorted(values) and values[-1] <= 80
    assert all(item.low >= radical.low and item.high >= radical.high for item in estimates)


@pytest.mark.parametrize(("egfr", "expected"), [(">=90", True), ("90+", True), ("90,0", False)])
def test_lower_bound_is_kept_in_both_estimates(egfr, expected):
    case = Case(draw_with_left_tumor(BOTH_KIDNEYS)).entering(egfr=">90").entering(egfr=egfr)
    estimates = (case.measurements.egfr, case.measurements.egfr_partial)
    assert [(item.before, item.is_lower_bound) for item in estimates] == [(90, expected)] * 2


@pytest.mark.parametrize("text", [">60", "<15", "normal", "", "900"])
def test_invalid_egfr_text_is_rejected(text):
    with pytest.raises(InputError, match="eGFR"):
        parse_egfr(text)


@pytest.mark.parametrize("field_name", FIELD_NAMES)
def test_absent_preoperative_egfr_is_not_an_exclusion(measurements, field_name):
    result = add_egfr_estimates(measurements, None)
    assert getattr(result, field_name) is None
    assert result.withheld[field_name] == MissingReason.EGFR_NOT_GIVEN
    assert get_egfr_exclusion_reason(result, field_name) is None


@pytest.mark.parametrize("field_name", FIELD_NAMES)
def test_prediction_interval_is_proportional_to_estimate(measurements, field_name):
    full = getattr(measurements, field_name)
    half = getattr(add_egfr_estimates(measurements, 45), field_name)
    assert full.low < full.after < full.high
    assert (half.low, half.high) == pytest.approx((full.low / 2, full.high / 2), abs=1)


@pytest.mark.parametrize("egfr", [25, 110])
@pytest.mark.parametrize("field_name", FIELD_NAMES)
def test_prediction_interval_is_missing_outside_validated_range(measurements, field_name, egfr):
    estimate = getattr(add_egfr_estimates(measurements, egfr), field_name)
    assert estimate.after > 0 and (estimate.low, estimate.high) == (None, None)
    assert "only for an eGFR of" in estimate.withheld["low"]


def test_out_of_range_egfr_is_rejected(measurements):
    with pytest.raises(InputError, match=r"eGFR: must be 5 to 200 .* got 900"):
        add_egfr_estimates(measurements, 900)


def test_estimate_never_exceeds_preoperative_egfr():
    remnant, tumor = make_ellipsoid((70, 0, 0), 14), make_ellipsoid((88, 0, 0), 9)
    mask = draw_mask([(LEFT_KIDNEY, 1), (remnant, 1), (tumor, 2)], (-140, -50, -85), (140, 50, 85))
    assert plan(mask, egfr=60).egfr.after == 60


@pytest.mark.parametrize(
    ("shapes", "reason"),
    [
        ([(LEFT_KIDNEY, 1)], MissingReason.SOLITARY_KIDNEY),
        ([(LEFT_KIDNEY, 1), (make_ellipsoid((70, 0, 0), 5), 1)], MissingReason.SOLITARY_KIDNEY),
        ([*BOTH_KIDNEYS, (make_ellipsoid((95, 0, 0), 10), 2)], MissingReason.BILATERAL_TUMORS),
        ([*BOTH_KIDNEYS, (make_ellipsoid((0, 0, 0), 10), 2)], MissingReason.ANY_TUMOR_DETACHED),
    ],
)
def test_excluded_anatomy_has_no_estimates(shapes, reason):
    result = plan(draw_with_left_tumor(shapes), egfr=80)
    assert (result.egfr, result.egfr_partial) == (None, None)
    assert [get_egfr_exclusion_reason(result, name) for name in FIELD_NAMES] == [reason] * 2


def test_truncated_kidney_excludes_only_radical_estimate():
    result = plan(draw_with_left_tumor(BOTH_KIDNEYS, high=(90, 50, 85)), egfr=80)
    assert (result.egfr, result.egfr_partial.after) == (None, 72)
    assert "equal kidneys are assumed" in result.egfr_partial.withheld["remaining_share"]
    assert get_egfr_exclusion_reason(result, "egfr") == MissingReason.EITHER_KIDNEY_TRUNCATED


def test_solitary_kidney_exclusion_does_not_depend_on_stored_reason_text():
    sizes = measure(draw_with_left_tumor([(LEFT_KIDNEY, 1)]))
    kidneys = remove_volume_fractions(sizes.kidneys, "wording of an earlier release")
    result = add_egfr_estimates(replace(sizes, kidneys=kidneys), 80)
    assert result.withheld == dict.fromkeys(FIELD_NAMES, MissingReason.SOLITARY_KIDNEY)
