"""Phase classification, selection and registration, and the collecting system."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.studies import (
    CALYX_END_MM,
    TUMOR_CENTER_MM,
    TUMOR_RADIUS_MM,
    TWO_ARTERIES,
    analyze_study,
)

from KidneyTumorSegLib import Case, read_mask, read_scan
from KidneyTumorSegLib.contrast.phase_selection import select_scan_to_segment
from KidneyTumorSegLib.image.geometry import apply_affine
from KidneyTumorSegLib.image.grid_alignment import sample_nearest_voxel
from KidneyTumorSegLib.image.grid_resampling import get_foreground_points_mm
from KidneyTumorSegLib.image.orientation import to_canonical
from KidneyTumorSegLib.io.additional_phases import attach_phases
from KidneyTumorSegLib.multiphase.registration import RegistrationFailure, register_kidneys
from KidneyTumorSegLib.pipeline import add_multiphase_analysis
from KidneyTumorSegLib.terminology.lumens import COLLECTING_SYSTEM, URETERS


@pytest.fixture(scope="module")
def excretory_case(excretory, arterial):
    """A case that is segmented in the excretory phase, and also has an arterial phase."""
    return analyze_study(excretory, arterial)


@pytest.fixture(scope="module")
def real_instances(whole_scan):
    return Case(read_mask(whole_scan.parent), ct=read_scan(whole_scan)).instances


def get_study_warning_codes(case):
    return {warning.code for warning in case.study_measurements.warnings}


def test_each_phase_is_classified(three_phase_case):
    phases = [(info.phase, info.outlined) for info in three_phase_case.study_measurements.phases]
    assert phases == [("arterial", True), ("unenhanced", False), ("excretory", False)]


def test_registration_recovers_respiratory_shift_within_1_mm(three_phase_case, unenhanced):
    transform = three_phase_case.study.get_transform_to_ct(unenhanced.scan, TUMOR_CENTER_MM)
    registered_mm = apply_affine(np.add(TUMOR_CENTER_MM, (3, -2, 11)), transform)
    assert registered_mm == pytest.approx(TUMOR_CENTER_MM, abs=1)


def test_urinary_tract_is_transformed_to_segmented_phase(three_phase_case):
    calyx, ureter, vertebra = CALYX_END_MM, (39, -25, -42), (0, -29, 0)
    mask = three_phase_case.lumens[COLLECTING_SYSTEM]
    assert sample_nearest_voxel(mask, np.array([calyx, ureter, vertebra])).tolist() == [1, 0, 0]
    assert three_phase_case.lumens[URETERS].array.any()


def test_collecting_system_distance_matches_ground_truth(three_phase_case):
    (tumor,) = three_phase_case.measurements.tumors
    expected_mm = np.linalg.norm(TUMOR_CENTER_MM - CALYX_END_MM) - TUMOR_RADIUS_MM - 3.5
    assert tumor.collecting_system_distance_mm == pytest.approx(expected_mm, abs=1.5)


def test_collecting_system_component_contributes_to_padua_score(three_phase_case):
    (tumor,) = three_phase_case.measurements.tumors
    assert tumor.components["collecting_system"].estimated == 1
    case = three_phase_case.entering(overrules={1: {"collecting_system": 2}})
    assert case.measurements.tumors[0].padua_range[0] == tumor.padua_range[0] + 1


def test_earliest_enhanced_phase_is_selected(arterial, unenhanced, excretory):
    assert select_scan_to_segment([unenhanced.scan, excretory.scan, arterial.scan]) == 2


def test_phase_that_truncates_kidney_is_not_selected(arterial, unenhanced, excretory):
    truncated = arterial.scan.crop((slice(0, 40), slice(0, 999), slice(0, 999)))
    assert select_scan_to_segment([truncated, unenhanced.scan, excretory.scan]) == 2


def test_arteries_are_transformed_to_segmented_phase(excretory_case):
    assert excretory_case.study_measurements.kidneys[0].arteries == len(TWO_ARTERIES)


def test_segmenting_excretory_phase_warns_of_better_phase(excretory_case):
    assert {"late_phase", "better_phase"} <= get_study_warning_codes(excretory_case)


def test_scan_of_another_study_is_rejected(arterial, unenhanced):
    other_scan = replace(unenhanced.scan, study_hash="b")
    ct = attach_phases(replace(arterial.scan, study_hash="a"), [other_scan])
    case = add_multiphase_analysis(Case(arterial.mask, ct=ct))
    assert "phase_refused" in get_study_warning_codes(case)
    assert case.study_measurements.tumors[0].enhancement is None


def test_real_kidney_registers_to_unenhanced_phase(data, real_instances):
    kidney = real_instances.regions[0].labels
    moving = to_canonical(read_scan(data / "unlabelled" / "kits00001_unenhanced.nii.gz"))
    (transform,) = register_kidneys(real_instances.scan, [kidney], moving)
    points_mm = apply_affine(get_foreground_points_mm(kidney)[::20], transform)
    # Any 4 mm shift must move more of the kidney into perirenal fat.
    shifts_mm = [np.zeros(3), *(4 * np.eye(3)), *(-4 * np.eye(3))]
    tissue_fractions = [
        np.mean(sample_nearest_voxel(moving, points_mm + shift_mm) > -20) for shift_mm in shifts_mm
    ]
    assert np.argmax(tissue_fractions) == 0


def test_real_kidney_does_not_register_to_another_patient(data, real_instances):
    moving = to_canonical(read_scan(data / "bodies" / "hcc005a_unenhanced.nii.gz"))
    result = register_kidneys(real_instances.scan, [real_instances.regions[0].labels], moving)
    assert result is RegistrationFailure.KIDNEYS_NOT_MATCHED


def test_arterial_series_is_selected_from_real_dicom_study(data):
    scan = read_scan(data / "dicom" / "three_phases")
    message = dict(scan.read_warnings)["series_chosen"]
    assert scan.series == "5" and {other.series for other in scan.other_series} == {"9", "10"}
    assert '9 (excretory, "late"' in message and '10 (unenhanced, "noncontrast"' in message
