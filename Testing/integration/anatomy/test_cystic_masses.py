"""Walls, septa, nodules and fat in a 50 mm mass, and cysts that are raised as possible lesions."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.shapes import BOTH_KIDNEYS, create_ct_for_mask, draw_mask, make_ellipsoid
from scipy import ndimage

from KidneyTumorSegLib import Case
from KidneyTumorSegLib.cohort.index_page import ReviewStatus, get_review_status
from KidneyTumorSegLib.formatting.summary_text import format_headline
from KidneyTumorSegLib.measurement.records import Cyst
from KidneyTumorSegLib.multiphase.cyst_assessment import iter_suspicious_cysts
from KidneyTumorSegLib.multiphase.enhancement import (
    AttenuationMeasurement,
    LesionRoi,
    add_enhancement,
    measure_attenuation,
)

MASS = make_ellipsoid((0, 0, 0), 25)
CYST_RECORD = Cyst("left", (0, 0, 0), 65, 50)
SOLID_PARTS = {
    "wall": lambda *ras: MASS(*ras) & ~make_ellipsoid((0, 0, 0), 21)(*ras),
    "septum": lambda x, y, z: MASS(x, y, z) & (abs(y) < 2),
    "6 mm nodule beside fat": make_ellipsoid((22, 0, 0), 3),
    "6 mm nodule beside cortex": make_ellipsoid((-22, 0, 0), 3),
    "10 mm nodule": make_ellipsoid((0, 20, 0), 5),
}


def measure_mass(
    part=None, part_hu=(30, 130), slice_mm=2, shift_mm=0, cortex_x=0, segmented="nephrographic"
):
    """Measure a mass of 10 HU in two phases. Cortex adjoins it below `cortex_x`, and fat above."""
    shapes = [(lambda x, y, z: x < cortex_x, 1), (MASS, 2), *([(part, 3)] if part else [])]
    labels = draw_mask(shapes, (-36,) * 3, (36,) * 3)
    affine = labels.affine @ np.diag([1, 1, slice_mm, 1])
    random, scans = np.random.default_rng(0), {}
    for phase, cortex_hu, solid_hu in zip(
        ("unenhanced", "nephrographic"), (35, 220), part_hu, strict=True
    ):
        hu = np.array([-100.0, cortex_hu, 10, solid_hu])[labels.array]
        hu = ndimage.gaussian_filter(hu, (0.6, 0.6, slice_mm / 3.5))[..., ::slice_mm]
        scan = replace(labels, array=hu + random.normal(0, 15, hu.shape), affine=affine.copy())
        scan.affine[0, 3] += shift_mm * (phase != segmented)
        scans[phase] = (scan, slice_mm)
    mask = replace(labels, array=labels.array[..., ::slice_mm] >= 2, affine=affine)
    return add_enhancement(
        CYST_RECORD, measure_attenuation(LesionRoi.from_mask(mask), scans, segmented)
    )


@pytest.mark.parametrize("name", SOLID_PARTS)
def test_enhancing_part_makes_cystic_mass_enhancing(name):
    mass = measure_mass(SOLID_PARTS[name], shift_mm=1.5)
    assert mass.enhancement == "enhancing"
    assert mass.enhancement_hu < 20
    assert mass.peak_enhancement_hu == pytest.approx(100, abs=35)


@pytest.mark.parametrize("segmented", ["unenhanced", "nephrographic"])
@pytest.mark.parametrize(
    ("slice_mm", "shift_mm", "cortex_x"), [(2, 2.5, 0), (2, -2.5, 0), (5, 1, 99)]
)
def test_simple_cyst_beside_bright_cortex_does_not_enhance(slice_mm, shift_mm, cortex_x, segmented):
    mass = measure_mass(
        slice_mm=slice_mm, shift_mm=shift_mm, cortex_x=cortex_x, segmented=segmented
    )
    assert (mass.enhancement, mass.contains_fat) == ("not enhancing", False)


def test_calcified_septum_does_not_enhance():
    assert (
        measure_mass(SOLID_PARTS["septum"], (300, 300), shift_mm=1).enhancement == "not enhancing"
    )


@pytest.mark.parametrize(("x", "radius_mm"), [(0, 13), (12, 13), (-10, 3)])
def test_fat_island_is_detected(x, radius_mm):
    assert measure_mass(make_ellipsoid((x, 0, 0), radius_mm), (-90, -80)).contains_fat


@pytest.mark.parametrize(
    ("means_hu", "is_suspicious"),
    [
        ({"unenhanced": 20}, False),
        ({"unenhanced": 21}, True),
        ({"unenhanced": 69}, True),
        ({"unenhanced": 70}, False),
        ({"nephrographic": 30}, False),
        ({"nephrographic": 31}, True),
        ({"arterial": 20}, False),
        ({"arterial": 28}, True),
        ({"unenhanced": 45, "nephrographic": 50}, False),
        ({"unenhanced": 45, "arterial": 50}, True),
        ({"unenhanced": 5, "nephrographic": 19}, False),
        ({"unenhanced": 75, "nephrographic": 100}, True),
        ({}, False),
    ],
)
def test_bosniak_rules_for_homogeneous_masses(means_hu, is_suspicious):
    lesions = list(iter_suspicious_cysts([CYST_RECORD], [AttenuationMeasurement(means_hu, {})]))
    assert len(lesions) == is_suspicious


def create_cyst_case(cyst_hu, has_nodule=False):
    mask = draw_mask([*BOTH_KIDNEYS, (make_ellipsoid((-98, 0, 0), 16), 3)], spacing=(1.5, 1.5, 2))
    ct = create_ct_for_mask(mask)
    ct.array[mask.array == 3] = cyst_hu
    if has_nodule:
        ct.array[
            draw_mask([(make_ellipsoid((-107, 0, 0), 4), 1)], spacing=(1.5, 1.5, 2)).array > 0
        ] = 120
    return Case(mask, ct=ct)


def test_simple_cyst_is_not_flagged():
    case = create_cyst_case(10)
    assert format_headline(case).startswith("No tumor found.")
    assert get_review_status(case.measurements) == ReviewStatus.UNFLAGGED


@pytest.mark.parametrize(("cyst_hu", "has_nodule"), [(70, False), (10, True)])
def test_suspicious_cyst_is_possible_lesion_until_dismissed(cyst_hu, has_nodule):
    case = create_cyst_case(cyst_hu, has_nodule).with_cached_ct_measurements()
    (lesion,) = case.measurements.possible_lesions
    assert (lesion.is_cyst, lesion.side) == (True, "left")
    assert "No tumor found" not in format_headline(case)
    assert get_review_status(case.measurements) == ReviewStatus.NEEDS_REVIEW
    assert Case(case.mask, record=case.record).measurements.possible_lesions == (lesion,)
    dismissed = case.with_user_inputs(case.user_inputs.with_dismissed_finding(lesion))
    assert not dismissed.measurements.possible_lesions
    assert dismissed.dismissed_lesions == [lesion]
