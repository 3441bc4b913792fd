"""Text for veins, thrombus, enhancement, score limits and lower bounds."""

from dataclasses import replace

import pytest
from helpers.sample_case import add_review_findings, create_sample_case

from KidneyTumorSegLib.cohort.tumor_table import TUMOR_COLUMNS, build_tumor_rows
from KidneyTumorSegLib.formatting import measurement_text, multiphase_text, summary_text
from KidneyTumorSegLib.measurement.records import ScoreComponent
from KidneyTumorSegLib.measurement.study_records import VeinCourse


@pytest.fixture(scope="module")
def case():
    return create_sample_case()


@pytest.fixture(scope="module")
def tumor(case):
    return replace(case.measurements.tumors[0], implausible=())


def format_headline_with(case, **changes):
    copy = replace(case)
    vars(copy)["measurements"] = replace(case.measurements, **changes)
    return summary_text.format_headline(copy)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"possible_thrombus": "renal vein"}, "cT1a (possible venous thrombus: cT3 if confirmed)"),
        ({"implausible": ("shape", "attenuation")}, "cT1a (implausible shape and attenuation)"),
    ],
)
def test_headline_qualifies_the_t_category(case, tumor, changes, expected):
    assert expected in format_headline_with(case, tumors=(replace(tumor, **changes),))


def test_headline_mentions_thrombus_of_another_tumor(case, tumor):
    tumors = (tumor, replace(tumor, possible_thrombus="vena cava"))
    headline = format_headline_with(case, tumors=tumors)
    assert headline.endswith("cT1a by size. Tumor 2 has possible venous thrombus")


def test_suspicious_cyst_is_the_headline_without_a_tumor(case):
    (lesion,) = add_review_findings(case, (-70, 10, -35)).measurements.possible_lesions
    lesions = (replace(lesion, is_cyst=True),)
    headline = format_headline_with(case, tumors=(), possible_lesions=lesions)
    assert headline == "1 suspicious cyst to review: about 28 mm, LEFT side. No tumor is segmented."


def test_terminal_lists_veins_and_variants(case):
    left, right = case.measurements.kidneys
    left = replace(
        left,
        veins=1,
        vein_courses=(VeinCourse((0, 0, 0), 71.6, True),),
        vascular_variants=("retroaortic vein",),
    )
    right = replace(right, withheld={"veins": "the vein is not enhanced"})
    measurements = replace(case.measurements, kidneys=(left, right))
    assert set(measurement_text.format_planning_measurements(measurements)) >= {
        "Kidney, left: 1 vein seen",
        "  Vein 1: 72 mm from the hilum to the vena cava, retroaortic",
        "  Variant anatomy: retroaortic vein",
        "Kidney, right: number of veins not assessable (the vein is not enhanced)",
    }


@pytest.mark.parametrize(
    ("interior_hu", "peak_hu", "expected"),
    [(3, 65, "enhancing (peak +65 HU, interior +3 HU)"), (80, 84, "enhancing (+80 HU)")],
)
def test_enhancement_includes_a_distinct_peak(tumor, interior_hu, peak_hu, expected):
    mass = replace(
        tumor, enhancement="enhancing", enhancement_hu=interior_hu, peak_enhancement_hu=peak_hu
    )
    assert multiphase_text.format_enhancement(replace(mass, contains_fat=False)) == expected


def test_tumor_table_has_veins_and_an_override_of_zero_points(case):
    case = case.entering(overrules={1: {"fat_thickness": 0}})
    left, right = case.measurements.kidneys
    left = replace(left, veins=2, vascular_variants=("circumaortic vein",))
    measurements = replace(case.measurements, kidneys=(left, right))
    row, _ = build_tumor_rows("a", measurements, case.user_inputs, edited=False)
    assert set(row) <= set(TUMOR_COLUMNS)
    assert (row["kidney_veins"], row["kidney_vascular_variants"]) == (2, "circumaortic vein")
    assert (row["overruled"], row["mayo_adhesive_high"]) == ("fat_thickness", 3)


def test_formatted_renal_score_shows_uncertainty_range(tumor):
    tumor = replace(tumor, renal_score=7, renal_suffix="p", renal_score_limits=(6, 7))
    expected = "7p (moderate; 6 to 7 at this slice thickness)"
    assert measurement_text.format_renal_score(tumor) == expected


def test_component_with_zero_points_is_not_missing():
    assert measurement_text.format_component_points(ScoreComponent(0, "4 mm")) == "0"


@pytest.mark.parametrize(
    ("limits", "expected"), [((0.35, 0.46), "40% (35% to 46%)"), ((0.399, 0.401), "40%")]
)
def test_fraction_includes_distinct_limits(limits, expected):
    assert multiphase_text.format_fraction(0.4, limits) == expected
