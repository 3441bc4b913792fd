"""Lesion references, user inputs and the serialization of a case's record."""

import json
from dataclasses import replace

import pytest
from helpers.shapes import BOTH_KIDNEYS, create_ct_for_mask, draw_mask, make_ellipsoid

from KidneyTumorSegLib import Case, InputError, plan
from KidneyTumorSegLib.case.lesion_reference import LesionReference
from KidneyTumorSegLib.case.record import (
    CaseRecord,
    PossibleLesionRecord,
    SegmentationAnnotations,
    TumorReviewFlag,
)
from KidneyTumorSegLib.case.user_inputs import UserInputs
from KidneyTumorSegLib.measurement.laterality import apply_orientation_conflict
from KidneyTumorSegLib.measurement.records import QualityWarning
from KidneyTumorSegLib.utils.serialization import from_json_value, to_json_value

USER_INPUTS = {"margin_mm": 8, "egfr": 72, "overrules": {1: {"N": 3}}}
LEFT_TUMOR_RAS_MM, RIGHT_TUMOR_RAS_MM = (-88, 8, 20), (88, 0, -20)


def draw_kidneys_with(*shapes):
    return draw_mask([*BOTH_KIDNEYS, *shapes], spacing=(2, 2, 2))


def create_tumor(center, radius_mm):
    return make_ellipsoid(center, radius_mm), 2


@pytest.fixture(scope="module")
def case():
    return Case(draw_kidneys_with(create_tumor(LEFT_TUMOR_RAS_MM, 14)))


@pytest.mark.parametrize(
    ("shapes", "index"),
    [
        ([create_tumor(LEFT_TUMOR_RAS_MM, 25)], 0),
        ([create_tumor(LEFT_TUMOR_RAS_MM, 14), create_tumor(RIGHT_TUMOR_RAS_MM, 20)], 1),
        ([create_tumor(LEFT_TUMOR_RAS_MM, 14), (make_ellipsoid(LEFT_TUMOR_RAS_MM, 4), 3)], 0),
        ([create_tumor((-88, 8, 0), 8)], None),
        ([], None),
    ],
    ids=["enlarged", "renumbered", "hollowed", "only a neighbor", "gone"],
)
def test_reference_finds_tumor_after_edit(case, shapes, index):
    assert Case(draw_kidneys_with(*shapes)).find_tumor_index(case.get_tumor_reference(1)) == index


@pytest.fixture(scope="module")
def case_with_inputs(case):
    return replace(case, ct=create_ct_for_mask(case.mask)).entering(**USER_INPUTS)


@pytest.fixture(scope="module")
def planned(case_with_inputs):
    return plan(case_with_inputs.mask, case_with_inputs.ct, **USER_INPUTS)


def test_plan_equals_case_measurements(case_with_inputs, planned):
    assert planned == case_with_inputs.measurements


def test_case_takes_user_inputs_from_plan(case_with_inputs, planned):
    case = Case(case_with_inputs.mask, planned, case_with_inputs.ct)
    assert case.user_inputs == case_with_inputs.user_inputs
    assert case.measurements == planned


def test_case_takes_distances_from_plan(case):
    measurements = plan(case.mask, others={"Kidneys": case.mask.with_array(case.mask.array == 1)})
    distances = Case(case.mask, measurements).entering(egfr=60).measurements.tumors[0].distances
    assert distances and distances == measurements.tumors[0].distances


def test_case_retains_orientation_conflict_from_plan():
    mask = draw_kidneys_with()
    measurements = apply_orientation_conflict(plan(mask), "the liver lies on the left")
    assert [kidney.side for kidney in Case(mask, measurements).measurements.kidneys] == [None, None]


@pytest.fixture(scope="module")
def enlarged_case():
    return Case(draw_kidneys_with(create_tumor(LEFT_TUMOR_RAS_MM, 18)))


@pytest.fixture(scope="module")
def flagged_record(case):
    flag = TumorReviewFlag(case.get_tumor_reference(1), True)
    return CaseRecord(annotations=SegmentationAnnotations(review_flags=(flag,)))


def needs_review(case, record):
    return case.with_record(record).annotated_measurements.tumors[0].check_outline


def test_review_flag_follows_tumor_mask(case, enlarged_case, flagged_record):
    assert needs_review(enlarged_case, flagged_record)
    flag = TumorReviewFlag(enlarged_case.get_tumor_reference(1), False)
    clicked = flagged_record.with_click(LEFT_TUMOR_RAS_MM, flag)
    assert (needs_review(enlarged_case, clicked), needs_review(case, clicked)) == (False, True)


def test_click_resets_earlier_review(case, enlarged_case, flagged_record):
    inputs = UserInputs().with_dismissed_finding(case.size_measurements.tumors[0])
    reviewed = replace(flagged_record, user_inputs=inputs)
    assert not needs_review(case, reviewed)
    flag = TumorReviewFlag(enlarged_case.get_tumor_reference(1), True)
    assert needs_review(enlarged_case, reviewed.with_click(LEFT_TUMOR_RAS_MM, flag))


def test_record_round_trips_through_json(case):
    annotations = SegmentationAnnotations(
        (PossibleLesionRecord(LesionReference(RIGHT_TUMOR_RAS_MM, 9), "it is faint"),),
        (TumorReviewFlag(case.get_tumor_reference(1), True),),
    )
    case_with_ct = replace(
        case, ct=create_ct_for_mask(case.mask), record=CaseRecord(annotations=annotations)
    ).with_cached_ct_measurements()
    record = case_with_ct.entering(0, 72.5, {1: {"N": 3, "hilar": "yes"}}, "Zoë").record
    document = json.loads(json.dumps(to_json_value(record)))
    assert from_json_value(CaseRecord, document) == record and record.user_inputs.margin_mm == 0


def test_legacy_series_warning_is_split():
    skipped = "Files left out as damaged or without a position: 3."
    stored = {"code": "series_chosen", "message": f"Series 2 was used. {skipped}"}
    record = from_json_value(CaseRecord, {"notes": {"cautions": [stored]}})
    assert record.annotations.warnings == (
        QualityWarning("series_chosen", "Series 2 was used."),
        QualityWarning("files_skipped", skipped),
    )


@pytest.mark.parametrize(
    "user_input",
    [{"margin_mm": 51}, {"egfr": 0}, {"overrules": {2: {"N": 1}}}, {"overrules": {1: {"N": 4}}}],
)
def test_invalid_user_input_is_rejected(case, user_input):
    with pytest.raises(InputError):
        case.entering(**user_input)
