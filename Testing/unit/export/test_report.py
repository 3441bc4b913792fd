"""The report's text, in both the HTML and the PDF."""

import re
from dataclasses import replace
from html import unescape

import pydicom
import pytest
from helpers.sample_case import (
    add_review_findings,
    create_sample_case,
    create_sample_mask,
    write_ct_series,
)
from helpers.shapes import (
    BOTH_KIDNEYS,
    create_ct_for_mask,
    draw_kidneys_with_tumor,
    draw_mask,
    make_ellipsoid,
)
from pypdf import PdfReader

from KidneyTumorSegLib import NOTICE, Case, InputError, export_all, plan, read_scan
from KidneyTumorSegLib.case.record import TumorReviewFlag
from KidneyTumorSegLib.export.report.slice_numbers import read_slice_numbering
from KidneyTumorSegLib.measurement.records import QualityWarning

LESION_RAS_MM = (-70, 10, -35)
MARKUP_NAME = "<b>Łucja</b> & <img src='x'> {{ 1 + 1 }}"


def export_report_texts(case, output_directory):
    """Return the text of the HTML and of the PDF, with whitespace normalized."""
    html, pdf = export_all(case, output_directory, "report")
    html_text = unescape(re.sub(r"<[^>]*>", " ", html.read_text(encoding="utf-8")))
    pdf_text = " ".join(page.extract_text() for page in PdfReader(pdf).pages)
    return [" ".join(text.split()) for text in (html_text, pdf_text)]


def add_click(case, reference):
    flag = TumorReviewFlag(reference, False)
    return case.with_record(case.record.with_click(reference.point_ras_mm, flag))


def write_series_with_attributes(mask, directory, get_attributes):
    """Write a CT for `mask`, with the DICOM attributes `get_attributes(slice index)`."""
    for path in write_ct_series(create_ct_for_mask(mask), directory).iterdir():
        dataset = pydicom.dcmread(path)
        dataset.update(get_attributes(int(path.stem)))
        dataset.save_as(path)
    return read_scan(directory)


@pytest.fixture(scope="module")
def full_report_texts(tmp_path_factory):
    case = create_sample_case(model="bundled 7", edited=True, egfr=80, overrules={1: {"N": 3}})
    warnings = (
        QualityWarning("series_chosen", "Series 5 was used; choose another with --series."),
        QualityWarning("files_skipped", "DICOM files skipped: 2."),
    )
    case = add_review_findings(case, LESION_RAS_MM, tumor=2, warnings=warnings)
    return export_report_texts(case, tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def user_decision_texts(tmp_path_factory):
    case = add_review_findings(create_sample_case(overrules={1: {"A": "p"}}), LESION_RAS_MM, 1)
    (lesion,) = case.measurements.possible_lesions
    case = case.with_user_inputs(case.user_inputs.with_dismissed_finding(lesion))
    # The click on tumor 1 was undone, so that the tumor has its automatic volume again.
    case = add_click(case, replace(case.get_tumor_reference(1), volume_ml=20))
    case = add_click(case, case.get_tumor_reference(2))
    return export_report_texts(case, tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def truncated_kidney_texts(tmp_path_factory):
    """Ten tumors in two kidneys that extend beyond the scan."""
    tumors = [(make_ellipsoid((x, 0, z), 4), 2) for x in (-85, 85) for z in range(-40, 21, 15)]
    mask = draw_mask([*BOTH_KIDNEYS, *tumors], high=(110, 50, 40), spacing=(2, 2, 2))
    case = Case(mask).entering(report_tumor=10)
    return export_report_texts(case, tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def lesion_only_texts(tmp_path_factory):
    case = add_review_findings(Case(draw_mask(BOTH_KIDNEYS, spacing=(2, 2, 2))), (80, 5, 30))
    case = case.entering(patient=MARKUP_NAME)
    return export_report_texts(case, tmp_path_factory.mktemp("report"))


@pytest.mark.parametrize(
    "expected",
    [
        NOTICE,
        "Tumor 1 of 2, LEFT ",
        ": 28 mm, cT1a by size. 1 possible lesion to review",
        "Tumor 2, RIGHT ",
        "Possible lesion 1: about 28 mm, LEFT side",
        "Indeterminate because it looks like a cyst.",
        "review tumor 2 on the CT",
        "overridden: nearness 3 points)",
        "OVERRIDDEN; estimated",
        "Bilateral tumors.",
        "DICOM files skipped: 2.",
        "SPARE ",
        "Model: bundled 7",
        "Segmentation: edited",
    ],
)
def test_report_contains_clinical_statement(full_report_texts, expected):
    for text in full_report_texts:
        assert expected in text


def test_report_has_an_axial_view_of_each_finding(full_report_texts):
    for text in full_report_texts:
        assert len(re.findall(r"Axial, slice \d+ of \d+ from the top", text)) == 3


def test_report_omits_patient_line_and_software_jargon(full_report_texts):
    for text in full_report_texts:
        assert not re.search("Patient|--|network|RAS|9 in 10|in front", text)


def test_report_lists_dismissed_lesion(user_decision_texts):
    for text in user_decision_texts:
        assert "The user dismissed a possible lesion: about 28 mm, LEFT side, on slice" in text


def test_report_names_overridden_descriptor(user_decision_texts):
    for text in user_decision_texts:
        assert "overridden: posterior)" in text


def test_report_marks_only_the_tumor_segmented_from_a_click(user_decision_texts):
    for text in user_decision_texts:
        assert text.count("user's click") == 1
        assert "Segmented from the user's click." in text.split("Tumor 2, RIGHT")[1]


def test_review_flag_alone_is_not_a_click():
    assert not add_review_findings(create_sample_case(), tumor=1).find_clicked_tumor_reference(0)


def test_clicked_tumor_is_still_identified_after_an_edit():
    case = create_sample_case()
    reference = replace(case.get_tumor_reference(2), volume_ml=1)
    assert add_click(case, reference).find_clicked_tumor_reference(1) == reference


def test_report_shows_all_of_ten_tumors(truncated_kidney_texts):
    for text in truncated_kidney_texts:
        assert "Tumor 10 of 10" in text and text.count("Axial, slice") == 10


def test_repeated_missing_reason_gets_one_footnote(truncated_kidney_texts):
    for text in truncated_kidney_texts:
        assert text.lower().count("the kidney extends beyond the scan") == 1
        assert text.count("not assessable [1]") >= 20


@pytest.mark.parametrize(("label", "expected"), [(1, "No tumor found."), (0, "No kidney found.")])
def test_report_states_negative_finding(tmp_path, label, expected):
    mask = create_sample_mask()
    mask.array[mask.array != label] = 0
    for text in export_report_texts(Case(mask, plan(mask)), tmp_path):
        assert expected in text


def test_possible_lesion_is_the_headline_without_a_tumor(lesion_only_texts):
    for text in lesion_only_texts:
        assert "1 possible lesion to review: about 28 mm, RIGHT side." in text
        assert "No tumor found" not in text


def test_markup_in_patient_name_is_escaped(lesion_only_texts):
    for text in lesion_only_texts:
        assert f"Patient: {MARKUP_NAME}" in text


def test_dicom_slices_use_series_and_instance_numbers(tmp_path):
    mask = create_sample_mask()
    ct = write_series_with_attributes(
        mask, tmp_path / "ct", lambda index: {"SeriesNumber": 7, "InstanceNumber": 500 - index}
    )
    numbering = read_slice_numbering(Case(mask, ct=ct))
    points_mm = mask.index_to_ras([(40, 20, 30), (0, 0, 33)])
    assert numbering.format_slice_range(points_mm[0]) == "series 7, image 470"
    assert numbering.format_slice_range(points_mm) == "series 7, images 467 to 470"


def test_slices_without_dicom_are_counted_from_the_top():
    mask = create_sample_mask()
    count = mask.array.shape[2]
    text = read_slice_numbering(Case(mask)).format_slice_range(mask.index_to_ras((40, 20, 30)))
    assert text == f"slice {count - 30} of {count} from the top"


def test_scan_date_appears_only_with_a_patient_name(tmp_path):
    mask = draw_mask(BOTH_KIDNEYS, spacing=(3, 3, 6))
    ct = write_series_with_attributes(mask, tmp_path / "ct", lambda _: {"StudyDate": "19990203"})
    case = Case(mask, ct=ct)
    for text in export_report_texts(case.entering(patient="No. 7"), tmp_path / "named"):
        assert "Patient: No. 7 · CT of 1999-02-03" in text
    for text in export_report_texts(case, tmp_path / "anonymous"):
        assert "1999" not in text


def test_measurements_of_another_mask_are_rejected(tmp_path):
    other_mask = draw_kidneys_with_tumor((-95, 0, 0), 10, spacing=(2, 2, 2))
    with pytest.raises(InputError, match="this mask"):
        export_all(Case(create_sample_mask(), plan(other_mask)), tmp_path, "report")
