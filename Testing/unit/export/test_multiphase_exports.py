"""Phases, arteries, territories and clamps in the report, the 3D scene and the tumor table."""

from dataclasses import replace

import pytest
from helpers.rendered_images import decode_pixels, locate_color
from helpers.studies import TWO_ARTERIES, analyze_study, generate_phase

from KidneyTumorSegLib.case.lesion_reference import LesionReference
from KidneyTumorSegLib.cohort.tumor_table import TUMOR_COLUMNS, build_tumor_rows
from KidneyTumorSegLib.export.report.content import build_report
from KidneyTumorSegLib.formatting.multiphase_text import format_artery_course
from KidneyTumorSegLib.rendering.colors import ISCHEMIC_COLOR
from KidneyTumorSegLib.rendering.scene_meshes import build_scene_meshes


@pytest.fixture(scope="module")
def case():
    """A study with two phases and two renal arteries, the lower of which is clamped."""
    case = analyze_study(
        generate_phase("arterial", TWO_ARTERIES),
        generate_phase("unenhanced", TWO_ARTERIES, shift_mm=(0, 3, -6)),
    )
    lower_artery = TWO_ARTERIES[1]
    clamp = LesionReference(tuple((lower_artery.origin + lower_artery.bifurcation) / 2))
    return case.with_user_inputs(replace(case.user_inputs, clamps=(clamp,)))


@pytest.fixture(scope="module")
def meshes(case):
    return {mesh.name: mesh for mesh in build_scene_meshes(case)}


@pytest.fixture(scope="module")
def sections(case, meshes):
    report = build_report(case, list(meshes.values()))
    names = ("tumor", "kidneys", "arteries", "clamp", "territories")
    return dict(zip(names, report.sections, strict=True))


def test_scene_contains_vessels_and_territories(case, meshes):
    (kidney,) = case.measurements.kidneys
    names = {"Aorta", "Renal arteries", *(territory.name for territory in kidney.territories)}
    assert len(names) > 3 and names < meshes.keys()


def test_clamp_marker_is_at_the_clamp_point(case, meshes):
    center_mm = meshes["Clamp"].mesh.vertices_ras_mm.mean(axis=0)
    assert center_mm == pytest.approx(case.measurements.clamp.points_ras_mm[0], abs=0.5)


def test_tumor_section_names_phase_and_enhancement(sections):
    assert sections["tumor"].image_rows[0][0].caption.startswith("Axial, arterial phase, slice")
    assert sections["tumor"].paragraphs[1].startswith("Enhancement: enhancing")


@pytest.mark.parametrize(("index", "phase", "hu"), [(0, "Unenhanced", 30), (1, "Arterial", 130)])
def test_phase_thumbnail_is_centered_on_the_tumor(sections, index, phase, hu):
    image = sections["tumor"].image_rows[1][index]
    assert image.caption.startswith(phase)
    center_gray = decode_pixels(image.jpeg)[250:310, 250:310].mean()
    assert center_gray == pytest.approx((hu + 160) * 255 / 400, abs=6)


def test_artery_section_has_count_and_mip(sections):
    assert "2 arteries seen" in sections["arteries"].paragraphs[0]
    assert "MIP" in sections["arteries"].image_rows[0][0].caption


@pytest.mark.parametrize(
    ("length_mm", "expected"),
    [(19.4, "at 19 mm (early branching)"), (19.6, "at 20 mm"), (None, "no bifurcation seen")],
)
def test_early_branching_boundary(case, length_mm, expected):
    course = replace(case.measurements.kidneys[0].artery_courses[0], length_to_branch_mm=length_mm)
    assert format_artery_course(course).endswith(expected)


def test_territory_section_lists_every_territory(case, sections):
    section, (kidney,) = sections["territories"], case.measurements.kidneys
    assert len(section.tables[0].rows) == len(section.legend) == len(kidney.territories)


def test_clamp_section_gives_the_perfused_fraction(case, sections):
    clamp, (position, summary) = case.measurements.clamp, sections["clamp"].paragraphs
    fraction = f"{clamp.parenchyma_shares[0]:.0%}"
    assert position.startswith(f"Clamp: on an artery that supplies {fraction} of right kidney (")
    assert summary == clamp.summary


def test_clamp_views_show_an_ischemic_lower_pole(sections):
    assert sections["clamp"].legend[0][0] == ISCHEMIC_COLOR
    for image in sections["clamp"].image_rows[0]:
        assert locate_color(ISCHEMIC_COLOR, image)[1] > 0.6


def test_tumor_row_has_multiphase_columns(case):
    (row,) = build_tumor_rows("a", case.measurements, case.user_inputs, edited=False)
    assert set(row) <= set(TUMOR_COLUMNS)
    assert (
        row.items()
        >= {"phase": "arterial", "kidney_arteries": 2, "enhancement": "enhancing"}.items()
    )
    assert row["attenuation_unenhanced_hu"] == pytest.approx(30, abs=5)
