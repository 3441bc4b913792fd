"""Lesion matching and growth rates for known growth, and scan pairs that must give no rate."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from helpers.perturbations import apply_rigid_transform, scale_largest_tumor
from helpers.scans import save_dicom, save_nifti, to_dicom_datasets
from helpers.shapes import (
    BOTH_KIDNEYS,
    RIGHT_KIDNEY,
    create_ct_for_mask,
    draw_mask,
    get_warning_codes,
    is_in_sinus,
    make_ellipsoid,
)

from KidneyTumorSegLib import Case, InputError, compare, export_all, read_mask, read_scan, segment
from KidneyTumorSegLib.growth.compare import PatientMismatchError
from KidneyTumorSegLib.growth.comparison_text import format_comparison_lines
from KidneyTumorSegLib.growth.growth_rates import DAYS_PER_YEAR
from KidneyTumorSegLib.multiphase.phase_records import PhaseRecord

LEFT_LATERAL, LEFT_LOWER = (-95, 0, 0), (-75, 0, -38)
RIGHT_UPPER, RIGHT_LOWER = (85, 0, 30), (80, 0, -35)


def create_case(*lesions, kidneys=BOTH_KIDNEYS, **grid):
    """Each lesion is (center, diameter in mm), optionally followed by a label other than 2."""
    shapes = [(make_ellipsoid(center, mm / 2), *(label or [2])) for center, mm, *label in lesions]
    return Case(draw_mask([*kidneys, *shapes], **{"spacing": (1.5, 1.5, 2)} | grid))


def set_phase(case, phase):
    record = PhaseRecord(phase, None, "", 2.0, is_segmented=True)
    return case.with_record(replace(case.record, phases=(record,)))


def save_study(directory, case, study_date, **attributes):
    """Save a DICOM series and its result; return the result's path and its --ct option."""
    ct = create_ct_for_mask(case.instances.labels)
    save_dicom(to_dicom_datasets(ct, StudyDate=study_date, **attributes), directory / "ct")
    export_all(Case(case.mask, ct=read_scan(directory / "ct")), directory / "result", "nifti,json")
    return directory / "result", f"--ct={directory / 'ct'}"


@pytest.fixture(scope="module")
def baseline():
    return create_case((LEFT_LATERAL, 20))


@pytest.fixture(scope="module")
def follow_up():
    mask = create_case((LEFT_LATERAL, 26)).mask
    return Case(apply_rigid_transform(mask, (8, -6, 10), (30, -20, 200), (1.4, 1.4, 3)))


@pytest.fixture(scope="module")
def other_patient():
    kidneys = [(make_ellipsoid((x, 0, 0), (33, 28, 47)), 1) for x in (-70, 70)]
    return create_case((LEFT_LATERAL, 26), kidneys=kidneys)


@pytest.fixture(scope="module")
def multifocal_lesions():
    earlier = create_case((LEFT_LATERAL, 20), (RIGHT_UPPER, 14), (RIGHT_LOWER, 10))
    later = create_case(
        (LEFT_LATERAL, 20), (RIGHT_UPPER, 26), (LEFT_LOWER, 12), (RIGHT_LOWER, 10, 3)
    )
    return compare(earlier, later, days=DAYS_PER_YEAR).tumors


@pytest.fixture(scope="module")
def real_case(data):
    return segment(data / "bodies" / "hcc005a_arterial.nii.gz")


@pytest.fixture(scope="module")
def study_arguments(baseline, follow_up, tmp_path_factory):
    """Command-line arguments for two DICOM studies, 365 days apart."""
    earlier = save_study(tmp_path_factory.mktemp("earlier"), baseline, "20220301", PatientID="77")
    later = save_study(tmp_path_factory.mktemp("later"), follow_up, "20230301")
    return (*earlier, *later)


def test_growth_metrics_match_known_growth(baseline, follow_up):
    cases = set_phase(baseline, "arterial"), set_phase(follow_up, "arterial")
    comparison = compare(*cases, days=2 * DAYS_PER_YEAR)
    (lesion,) = comparison.tumors
    assert (lesion.status, lesion.location) == ("matched", "left interpolar, lateral")
    assert lesion.size_change_mm == pytest.approx(6, abs=0.6) and lesion.exceeds_repeatability
    assert lesion.growth_mm_per_year == pytest.approx(3, abs=0.3)
    expected_days = 2 * DAYS_PER_YEAR / math.log2(1.3**3)
    assert lesion.doubling_time_days == pytest.approx(expected_days, rel=0.06)
    assert not comparison.warnings and not lesion.withheld


@pytest.mark.parametrize(("case_id", "growth_mm"), [("00022", 0), ("00141", 5)])
def test_simulated_growth_is_recovered_in_real_mask(data, case_id, growth_mm):
    earlier = Case(read_mask(data / "masks" / f"case_{case_id}.nii.gz"))
    scale = 1 + growth_mm / earlier.size_measurements.tumors[0].size_mm
    mask = scale_largest_tumor(earlier.mask, scale)
    later = Case(apply_rigid_transform(mask, (-9, 7, 12), (15, 40, -90), (1.1, 1.1, 3)))
    (lesion,) = compare(earlier, later, days=DAYS_PER_YEAR).tumors
    assert lesion.growth_mm_per_year == pytest.approx(growth_mm, abs=1)
    assert lesion.exceeds_repeatability == bool(growth_mm)
    assert (lesion.doubling_time_days is None) == (not growth_mm)


def test_both_kidneys_register_between_real_studies_of_one_patient(data, real_case):
    later = segment(data / "bodies" / "hcc005b_arterial.nii.gz")
    (distances_mm,) = compare(real_case, later).kidney_gaps_mm
    assert len(distances_mm) == 2


def test_real_scans_of_different_patients_are_rejected(data, real_case):
    with pytest.raises(PatientMismatchError, match="two patients"):
        compare(real_case, data / "masks" / "case_00017.nii.gz", days=100)


def test_lesions_are_matched_by_position(multifocal_lesions):
    assert [(lesion.status, lesion.side, lesion.numbers) for lesion in multifocal_lesions] == [
        ("matched", "left", (1, 2)),
        ("matched", "right", (2, 1)),
        ("vanished", "right", (3, None)),
        ("new", "left", (None, 3)),
    ]


def test_only_growing_lesion_exceeds_repeatability(multifocal_lesions):
    flags = [lesion.exceeds_repeatability for lesion in multifocal_lesions]
    assert flags == [False, True, None, None]


def test_cyst_at_site_of_vanished_lesion_is_reported(multifocal_lesions):
    assert multifocal_lesions[2].note == "scan 2 shows a cyst at this site"


def test_new_lesion_site_is_propagated_to_earlier_scan(multifocal_lesions):
    assert multifocal_lesions[3].points_ras_mm[0] == pytest.approx(LEFT_LOWER, abs=1.5)


@pytest.mark.parametrize(
    ("middle_lesions", "numbers"), [([(LEFT_LATERAL, 22)], (1, 1, 1)), ([], (1, None, 1))]
)
def test_growth_rate_is_fitted_across_three_scans(baseline, follow_up, middle_lesions, numbers):
    dates = ["2020-01-01", "2021-01-01", "2023-01-01"]
    comparison = compare(baseline, create_case(*middle_lesions), follow_up, dates=dates)
    (lesion,) = comparison.tumors
    assert (lesion.status, lesion.numbers, comparison.dates) == ("matched", numbers, None)
    assert lesion.growth_mm_per_year == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(
    ("later_kidneys", "later_grid", "note"),
    [
        (BOTH_KIDNEYS, {"low": (-130, -50, -15)}, "its site is outside scan 2"),
        ([(RIGHT_KIDNEY, 1), (is_in_sinus, 0)], {}, "its kidney was not found in scan 2"),
    ],
)
def test_lesion_at_unobservable_site_is_unmatched(later_kidneys, later_grid, note):
    # The lobulation distinguishes the right kidney from the left.
    lobulation = (make_ellipsoid((92, 10, 25), 14), 1)
    earlier = create_case(((-75, 0, -40), 16), kidneys=[*BOTH_KIDNEYS, lobulation])
    later = create_case(kidneys=[*later_kidneys, lobulation], **later_grid)
    (lesion,) = compare(earlier, later, days=DAYS_PER_YEAR).tumors
    assert (lesion.status, lesion.note) == ("unmatched", note)


def test_confluent_tumors_have_no_growth_rate():
    separate = create_case(((-88, 0, -10), 14), ((-88, 0, 10), 12))
    confluent = create_case(((-88, 0, -10), 24), ((-88, 0, 10), 20))
    for cases in ((separate, confluent), (confluent, separate)):
        lesions = compare(*cases, days=DAYS_PER_YEAR).tumors
        assert [lesion.growth_mm_per_year for lesion in lesions] == [None, None]
        assert {lesion.status for lesion in lesions} <= {"matched", "unmatched"}


def test_different_contrast_phases_have_no_growth_rate(baseline, follow_up):
    cases = set_phase(baseline, "arterial"), set_phase(follow_up, "excretory")
    comparison = compare(*cases, days=DAYS_PER_YEAR)
    (lesion,) = comparison.tumors
    assert (lesion.growth_mm_per_year, lesion.doubling_time_days) == (None, None)
    assert lesion.exceeds_repeatability is None
    assert get_warning_codes(comparison) == ["different_phases"]
    assert "per year" not in " ".join(format_comparison_lines(comparison))


def test_attenuation_difference_detects_mismatch_of_unknown_phases(baseline, follow_up):
    cases = [
        Case(case.mask, ct=create_ct_for_mask(case.mask, tumor_hu))
        for case, tumor_hu in ((baseline, 160), (follow_up, 70))
    ]
    assert "90 HU" in compare(*cases, days=DAYS_PER_YEAR).tumors[0].withheld["growth_mm_per_year"]


@pytest.mark.parametrize(("days", "reason"), [(None, "is unknown"), (0, "less than 28 days")])
def test_unusable_interval_gives_size_change_without_rate(baseline, follow_up, days, reason):
    (lesion,) = compare(baseline, follow_up, days=days).tumors
    assert lesion.size_change_mm > 5 and reason in lesion.withheld["growth_mm_per_year"]


def test_different_kidney_shapes_are_rejected(baseline, other_patient):
    with pytest.raises(PatientMismatchError) as error:
        compare(baseline, other_patient, days=DAYS_PER_YEAR)
    assert "differ in shape" in error.value.evidence


def test_same_patient_flag_turns_mismatch_into_warning(baseline, other_patient):
    comparison = compare(baseline, other_patient, days=DAYS_PER_YEAR, same_patient=True)
    assert get_warning_codes(comparison)[0] == "patient_in_doubt"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"days": -30}, "earliest result first"),
        ({"days": math.nan}, "must be 0 to"),
        ({"days": [30, 30]}, "expected 1 for 2 results, got 2"),
        ({"dates": ["2024-05-01", "2023-05-01"]}, "out of order"),
        ({"dates": ["03/04/2023", "03/04/2024"]}, "YYYY-MM-DD, got '03/04/2023'"),
        ({"dates": ["2024-05-01"]}, "expected 2, one per result, got 1"),
        ({"days": 30, "dates": ["2023-05-01", "2024-05-01"]}, "not both"),
    ],
)
def test_invalid_scan_timing_is_rejected(baseline, follow_up, options, message):
    with pytest.raises(InputError, match=message):
        compare(baseline, follow_up, **options)


def test_cli_writes_comparison_from_dicom_dates_without_patient_data(
    run, study_arguments, tmp_path
):
    printed = json.loads(run("compare", *study_arguments, "--json", "-o", tmp_path).stdout)
    assert printed["tumors"][0]["growth_mm_per_year"] == pytest.approx(6, abs=0.6)
    page, stored = ((tmp_path / f"comparison.{suffix}").read_text() for suffix in ("html", "json"))
    assert page.count("data:image/jpeg") == 4 and "365 days later" in page
    assert json.loads(stored) == printed
    assert not [text for text in ("2022-03", "20220301", "Secret") if text in page + stored]


def test_cli_keep_dates_prints_study_dates(run, study_arguments):
    assert "2023-03-01" in run("compare", *study_arguments, "--keep-dates").stdout


def test_cli_warns_if_interval_contradicts_study_dates(run, study_arguments):
    output = run("compare", *study_arguments, "--days=90").stdout
    assert "differs from the DICOM study dates" in output


def test_cli_rejects_swapped_cts(run, study_arguments):
    earlier_result, earlier_ct, later_result, later_ct = study_arguments
    with pytest.raises(InputError, match="not the scan of its result"):
        run("compare", earlier_result, later_result, later_ct, earlier_ct)


def test_cli_rejects_different_patient_ids(run, study_arguments, follow_up, tmp_path):
    other_study = save_study(tmp_path, follow_up, "20230301", PatientID="78")
    with pytest.raises(PatientMismatchError, match="differ in patient ID"):
        run("compare", *study_arguments[:2], *other_study)


def test_cli_explains_missing_rate_for_mask_files(run, baseline, follow_up, tmp_path):
    save_nifti(baseline.mask, tmp_path / "a.nii")
    save_nifti(follow_up.mask, tmp_path / "b.nii")
    output = run("compare", tmp_path / "a.nii", tmp_path / "b.nii").stdout
    assert "--days" in output and "contrast phase is unknown" in output


def test_cli_rejects_mask_without_kidney(run, baseline, tmp_path):
    save_nifti(baseline.mask, tmp_path / "a.nii")
    save_nifti(baseline.mask.with_array(np.zeros_like(baseline.mask.array)), tmp_path / "empty.nii")
    with pytest.raises(InputError, match="scan 2: has no kidney"):
        run("compare", tmp_path / "a.nii", tmp_path / "empty.nii")
