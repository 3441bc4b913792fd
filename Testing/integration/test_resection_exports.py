"""A case with veins, a resection plan and notes, in every export and in Chromium."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from helpers.browser import DESKTOP, PHONE, launch_chromium, open_page
from helpers.rendered_images import decode_pixels, find_color_pixels
from helpers.resection_kidneys import LATERAL_TUMOR, create_resection_case, make_tube
from helpers.shapes import draw_mask
from pypdf import PdfReader

from KidneyTumorSegLib import export_all
from KidneyTumorSegLib.export.kinds import get_export_kind
from KidneyTumorSegLib.export.report.document import Report, ReportSection, ReportTable
from KidneyTumorSegLib.export.report.pdf import render_report_pdf
from KidneyTumorSegLib.export.templating import render_template
from KidneyTumorSegLib.formatting.measurement_text import format_planning_measurements
from KidneyTumorSegLib.rendering.colors import CUT_SURFACE_COLOR, MARGIN_COLOR
from KidneyTumorSegLib.terminology.labels import LABEL_COLORS, TUMOR
from KidneyTumorSegLib.terminology.lumens import VENA_CAVA

MARKUP_NOTE = "<img src=x onerror=alert(1)></script> <b>R&D</b> {{ 1 + 1 }}"
JAPANESE_NAME = "山田 たろう"


@pytest.fixture(scope="module")
def case():
    """An 8 mm margin opens the calyx that is 5 mm from the tumor."""
    case = create_resection_case(LATERAL_TUMOR)
    tube = make_tube([(25, 0, -40), (25, 0, 40)], 10)
    vena_cava = draw_mask([(tube, 1)], (10, -15, -50), (40, 15, 50), (1, 1, 1))
    case = case.with_lumens({**case.lumens, VENA_CAVA: vena_cava.with_array(vena_cava.array > 0)})
    case = case.entering(8, ">=90", {1: {"stranding": "mild", "fat_thickness": 0}}, JAPANESE_NAME)
    return case.with_resection_plan(1, "margin").with_notes(f"Flank approach.\n{MARKUP_NOTE}")


@pytest.fixture(scope="module")
def output_directory(case, tmp_path_factory):
    directory = tmp_path_factory.mktemp("resection")
    export_all(case, directory, "report,model,stl,csv,nifti")
    return directory


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as instance:
        yield instance


@pytest.fixture(scope="module")
def report_texts(browser, output_directory):
    with open_page(browser, output_directory / "report.html", PHONE) as page:
        html_text = page.text_content("body")
    pdf_text = " ".join(extract_page_texts((output_directory / "report.pdf").read_bytes()))
    return [" ".join(text.split()) for text in (html_text, pdf_text)]


def extract_page_texts(pdf):
    return [page.extract_text() for page in PdfReader(io.BytesIO(pdf)).pages]


def count_color_pixels(page, color, min_brightness=120):
    page.evaluate("new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))")
    screenshot = page.locator("canvas").screenshot(style="#labels { visibility: hidden }")
    return len(find_color_pixels(decode_pixels(screenshot), color, 0.999, min_brightness))


def create_report(*sections, patient=None):
    return Report(patient, None, "Headline", [], list(sections), [])


@pytest.mark.parametrize(
    "expected",
    [
        "Planned resection of tumor 1: 8 mm margin",
        "Opens the collecting system.",
        "Calyx, ",
        "8 mm margin (planned)",
        "Radical nephrectomy",
        "Proposed clamp",
        "inferior vena cava",
        "SPARE",
        "Mayo Adhesive Probability 2 (stranding: mild",
        "from at least 90",
        f"Flank approach. {MARKUP_NOTE}",
        f"Patient: {JAPANESE_NAME}",
    ],
)
def test_report_contains_the_plan(report_texts, expected):
    for text in report_texts:
        assert expected in text


def test_pdf_embeds_the_font_of_a_japanese_name(output_directory):
    fonts = PdfReader(output_directory / "report.pdf").pages[0]["/Resources"]["/Font"]
    (font,) = (fonts[key] for key in fonts if "IPAex" in fonts[key]["/BaseFont"])
    assert "/FontFile2" in font["/FontDescriptor"]


def test_pdf_shows_the_code_point_of_a_character_without_a_glyph():
    (text,) = extract_page_texts(render_report_pdf(create_report(patient="A\u0915")))
    assert "Patient: A[U+0915]" in text


def test_terminal_text_contains_the_plan(case):
    lines = list(format_planning_measurements(case.measurements))
    assert {"Planned resection of tumor 1: 8 mm margin", "  Opens the collecting system."} < {
        *lines
    }
    assert sum(line.startswith("  Alternative: ") for line in lines) == 3


def test_csv_contains_the_plan(output_directory):
    with (output_directory / "measurements.csv").open(encoding="utf-8-sig") as file:
        values = {row["measure"]: row["value"] for row in csv.DictReader(file)}
    assert values["resection_opens_collecting_system"] == "True"
    assert {"spare_score", "mayo_adhesive_low", "resection_cut_calyx_mm"} < values.keys()


def test_vena_cava_is_in_every_mesh_export(output_directory):
    path = output_directory / "inferior_vena_cava.stl"
    assert get_export_kind(path.name) == "stl" and trimesh.load_mesh(path).is_watertight
    assert VENA_CAVA in trimesh.load(output_directory / "model.glb").geometry
    assert f"Name:={VENA_CAVA}".encode() in (output_directory / "anatomy.seg.nrrd").read_bytes()


def test_changed_notes_rewrite_existing_pages(case, tmp_path):
    export_all(case, tmp_path, "model")
    export_all(case.with_notes("Second opinion."), tmp_path, "json")
    assert "Second opinion." in (tmp_path / "model.html").read_text(encoding="utf-8")


def test_model_page_removes_the_specimen(browser, output_directory):
    with open_page(browser, output_directory / "model.html", DESKTOP) as page:
        text = page.inner_text("aside")
        assert MARKUP_NOTE in text and "Opens the collecting system." in text
        assert JAPANESE_NAME not in page.content()
        assert count_color_pixels(page, LABEL_COLORS[TUMOR]) > 100
        page.get_by_role("button", name="Remove the specimen").click()
        assert count_color_pixels(page, LABEL_COLORS[TUMOR]) < 10
        assert count_color_pixels(page, CUT_SURFACE_COLOR) > 3000
        assert page.inner_text(".view-name") == "Left lateral view"
        assert page.get_by_label("Cut 1 of tumor 1").is_visible()


def test_model_page_makes_one_structure_translucent(browser, output_directory):
    with open_page(browser, output_directory / "model.html", DESKTOP) as page:
        assert count_color_pixels(page, LABEL_COLORS[TUMOR]) > 100
        page.locator(".structure-controls:has([data-role=tumor]) button").click()
        assert count_color_pixels(page, LABEL_COLORS[TUMOR]) < 10


@pytest.mark.parametrize("renderer", ["reportlab", "chromium"])
def test_printed_tables_are_not_split(browser, tmp_path, renderer):
    sections = []
    for number in range(12):
        rows = [(f"table{number}x", str(row)) for row in range(11)]
        table = ReportTable(f"table{number}x", (0.5, 0.5), rows)
        sections.append(ReportSection("Scores", tables=[table, replace(table, rows=rows[:3])]))
    report = create_report(*sections)
    if renderer == "chromium":
        (tmp_path / "r.html").write_text(render_template("report.html", report=report), "utf-8")
        with open_page(browser, tmp_path / "r.html", DESKTOP) as page:
            pdf = page.pdf(prefer_css_page_size=True)
    else:
        pdf = render_report_pdf(report)
    pages = extract_page_texts(pdf)
    assert len(pages) > 2
    assert [sum(f"table{number}x" in text for text in pages) for number in range(12)] == [1] * 12


def test_printed_legend_keeps_its_colors(browser, tmp_path):
    report = create_report(ReportSection("Tumor", legend=[(MARGIN_COLOR, "margin")]))
    (tmp_path / "r.html").write_text(render_template("report.html", report=report), "utf-8")
    with open_page(browser, tmp_path / "r.html", DESKTOP) as page:
        operations = PdfReader(io.BytesIO(page.pdf())).pages[0].get_contents().operations
    fill_colors = np.array([operands for operands, operator in operations if operator == b"rg"])
    assert np.abs(fill_colors - MARGIN_COLOR).max(axis=1).min() < 0.01
