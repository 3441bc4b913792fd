"""The index, report and model pages in offline Chromium, on a phone and on a desktop."""

import numpy as np
import pytest
from helpers.browser import DESKTOP, PHONE, launch_chromium, open_page
from helpers.sample_case import add_review_findings, create_sample_case, create_sample_mask

from KidneyTumorSegLib import Case, export_all
from KidneyTumorSegLib.cohort.output_directory import BatchItemResult, OutputDirectory

MARKUP = "<img src=x onerror=alert(1)></script>"
URL_UNSAFE_NAME = "b #1 & 50% 'x'"
SCREENS = pytest.mark.parametrize("screen", [PHONE, DESKTOP], ids=["phone", "desktop"])


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as instance:
        yield instance


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    directory, unflagged = OutputDirectory(tmp_path_factory.mktemp("out")), create_sample_case()
    vessel = unflagged.mask.with_array(np.zeros_like(unflagged.mask.array))
    vessel.array[70:76, 15:19, 5:40] = 1
    case = Case(create_sample_mask(), ct=unflagged.ct, other_segments={MARKUP: vessel}).entering(
        patient=MARKUP + " Doe^Jane"
    )
    export_all(unflagged, directory.path / "a", "json")
    export_all(
        add_review_findings(case, tumor=2), directory.path / URL_UNSAFE_NAME, "json,report,model"
    )
    directory.update_summaries([BatchItemResult("c", None, error=MARKUP)])
    return directory.path


def test_model_page_escapes_segment_names(browser, output_directory):
    with open_page(browser, output_directory / URL_UNSAFE_NAME / "model.html", PHONE) as page:
        page.wait_for_selector(".view-name")
        assert page.get_by_label(MARKUP).is_checked()


def test_model_page_lists_key_measurements(browser, output_directory):
    with open_page(browser, output_directory / URL_UNSAFE_NAME / "model.html", DESKTOP) as page:
        text = page.inner_text("aside")
        assert "28 mm, cT1a" in text and "R.E.N.A.L." in text


@SCREENS
def test_index_page_orders_cards_by_review_priority(browser, output_directory, screen):
    with open_page(browser, output_directory / "index.html", screen) as page:
        assert page.locator("h3").all_inner_texts() == ["c", URL_UNSAFE_NAME, "a"]
        page.wait_for_function("document.images[0].naturalWidth > 0")


def test_index_page_escapes_error_messages(browser, output_directory):
    with open_page(browser, output_directory / "index.html", PHONE) as page:
        assert page.inner_text(".error") == MARKUP


def test_index_page_links_to_the_report(browser, output_directory):
    with open_page(browser, output_directory / "index.html", PHONE) as page:
        page.get_by_role("link", name="Report", exact=True).click()
        page.wait_for_url("**/report.html")
        assert f"Patient: {MARKUP}" in page.inner_text("body")


@SCREENS
def test_report_images_and_text_are_large_enough(browser, output_directory, screen):
    with open_page(browser, output_directory / URL_UNSAFE_NAME / "report.html", screen) as page:
        widths = page.evaluate("[...document.images].map((img) => img.naturalWidth && img.width)")
        assert len(widths) >= 8 and min(widths) > 170 and max(widths) > 300
        script = "[...document.querySelectorAll('p, td')].map((e) => getComputedStyle(e).fontSize)"
        assert min(float(size.removesuffix("px")) for size in page.evaluate(script)) >= 14
