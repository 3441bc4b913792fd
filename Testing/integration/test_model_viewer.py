"""The viewer of `model.html` in Chromium: gestures, laterality labels and layout."""

from itertools import combinations

import numpy as np
import pytest
from helpers.browser import DESKTOP, PHONE, launch_chromium, open_page
from helpers.rendered_images import decode_pixels, find_color_pixels
from helpers.sample_case import add_review_findings, create_sample_case

from KidneyTumorSegLib import export_all
from KidneyTumorSegLib.measurement.records import QualityWarning
from KidneyTumorSegLib.measurement.warning_codes import ORIENTATION_CONTRADICTED
from KidneyTumorSegLib.terminology.labels import LABEL_COLORS, TUMOR

LANDSCAPE_SIZE = {"width": 667, "height": 375}


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as instance:
        yield instance


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    """Tumor 1 is in the left upper pole, and tumor 2 in the right kidney."""
    output_directory = tmp_path_factory.mktemp("model")
    export_all(
        add_review_findings(create_sample_case(patient="Doe^Jane"), tumor=2),
        output_directory,
        "model",
    )
    return output_directory / "model.html"


@pytest.fixture
def phone(browser, model_path):
    with open_page(browser, model_path, PHONE) as page:
        page.wait_for_selector(".view-name")
        yield page


def wait_for_frame(page):
    page.evaluate("new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))")


def capture_canvas(page):
    wait_for_frame(page)
    screenshot = page.locator("canvas").screenshot(style="#labels { visibility: hidden }")
    return decode_pixels(screenshot)


def find_tumor_pixels(page):
    """Return the (x, y) canvas pixels that have the tumor color in any shade."""
    return find_color_pixels(capture_canvas(page), LABEL_COLORS[TUMOR], 0.99, 80)


def isolate_left_tumor(page):
    others = page.locator("#visibility label").filter(has_not_text="Tumor 1").locator("input")
    others.evaluate_all("(checkboxes) => checkboxes.forEach((checkbox) => checkbox.click())")


def dispatch_touches(page, *events):
    """Send (type, {finger id: canvas pixel}) events. A `touchEnd` lists the fingers that lift."""
    wait_for_frame(page)
    session, box = page.context.new_cdp_session(page), page.locator("canvas").bounding_box()
    for event_type, pixels in events:
        points = [{"id": n, "x": box["x"] + x, "y": box["y"] + y} for n, (x, y) in pixels.items()]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
        wait_for_frame(page)


def drag_fingers(page, start, end):
    dispatch_touches(page, ("touchStart", start), ("touchMove", end), ("touchEnd", {}))


def get_label_boxes(page):
    script = "(spans) => spans.map((s) => [s.textContent, s.getBoundingClientRect().toJSON()])"
    wait_for_frame(page)
    return dict(page.locator("#labels span").evaluate_all(script))


def get_side_order(page):
    boxes = get_label_boxes(page)
    return "".join(sorted("RL", key=lambda letter: boxes[letter]["left"]))


def test_anterior_view_shows_left_tumor_on_screen_right(phone):
    isolate_left_tumor(phone)
    x, y = find_tumor_pixels(phone).mean(axis=0)
    assert get_side_order(phone) == "RL" and x > 250 and y < 195


def test_one_finger_drag_rotates_model_and_side_labels_together(phone):
    isolate_left_tumor(phone)
    drag_fingers(phone, {0: (45, 195)}, {0: (345, 195)})
    assert get_side_order(phone) == "LR" and find_tumor_pixels(phone)[:, 0].max() < 140


@pytest.mark.parametrize("first_lifted", [0, 1])
def test_pinch_with_staggered_release_does_not_rotate(phone, first_lifted):
    isolate_left_tumor(phone)
    before, end = find_tumor_pixels(phone), {0: (145, 195), 1: (245, 195)}
    dispatch_touches(
        phone,
        ("touchStart", {0: (95, 195)}),
        ("touchStart", {0: (95, 195), 1: (295, 195)}),
        ("touchMove", end),
        ("touchEnd", {first_lifted: end[first_lifted]}),
        ("touchMove", {1 - first_lifted: (20, 120)}),
        ("touchEnd", {}),
    )
    after = find_tumor_pixels(phone)
    assert phone.inner_text(".view-name") == "Anterior view"
    assert len(after) == pytest.approx(len(before) / 4, rel=0.2)
    assert after.mean(axis=0) == pytest.approx((before.mean(axis=0) + 195) / 2, abs=2)
    drag_fingers(phone, {0: (100, 195)}, {0: (250, 195)})
    assert phone.inner_text(".view-name") == "Right lateral view"


def test_two_finger_pan_follows_the_fingers(phone):
    isolate_left_tumor(phone)
    before = find_tumor_pixels(phone).mean(axis=0)
    drag_fingers(phone, {0: (200, 100), 1: (300, 100)}, {0: (110, 170), 1: (210, 170)})
    assert find_tumor_pixels(phone).mean(axis=0) - before == pytest.approx((-90, 70), abs=2)


def test_mouse_rotates_pans_and_zooms(browser, model_path):
    def drag_mouse(dx, button):
        page.mouse.move(200, 280)
        page.mouse.down(button=button)
        page.mouse.move(200 + dx, 280)
        page.mouse.up(button=button)
        return find_tumor_pixels(page)

    with open_page(browser, model_path, DESKTOP) as page:
        isolate_left_tumor(page)
        rotated = drag_mouse(300, "left")
        assert get_side_order(page) == "LR"
        panned = drag_mouse(80, "right")
        assert panned.mean(axis=0) - rotated.mean(axis=0) == pytest.approx((80, 0), abs=2)
        page.mouse.wheel(0, 700)
        assert 0 < len(find_tumor_pixels(page)) < 0.4 * len(panned)


def test_side_labels_are_legible_in_every_view(phone):
    isolate_left_tumor(phone)
    canvas = phone.locator("canvas")
    viewport = canvas.bounding_box()
    for _ in range(4):
        for key in ["ArrowRight"] * 12:
            canvas.press(key)
            boxes = get_label_boxes(phone)
            sides = [box for text, box in boxes.items() if text.split()[0] in ("R", "L")]
            assert len(sides) == 2
            for box in sides:
                assert box["left"] >= 0 and box["right"] <= viewport["width"]
                assert 0 <= box["top"] - viewport["y"] <= viewport["height"] - box["height"]
            for a, b in combinations(boxes.values(), 2):
                gaps = (a["left"] - b["right"], b["left"] - a["right"])
                assert max(*gaps, a["top"] - b["bottom"], b["top"] - a["bottom"]) > -1
        canvas.press("ArrowDown")
        canvas.press("ArrowDown")


@pytest.mark.parametrize(
    ("button", "expected", "is_anterior_on_screen_right"),
    [("Right", {"R near", "L far"}, True), ("Left", {"L near", "R far"}, False)],
)
def test_lateral_view_names_the_near_side(phone, button, expected, is_anterior_on_screen_right):
    isolate_left_tumor(phone)
    phone.get_by_role("button", name=button).click()
    boxes = get_label_boxes(phone)
    assert {*expected, f"{button} lateral view", "Tumor 1, left"} <= boxes.keys()
    assert (boxes["anterior"]["left"] > 195) == is_anterior_on_screen_right
    assert (find_tumor_pixels(phone)[:, 0].mean() > 195) == is_anterior_on_screen_right


def test_device_rotation_keeps_both_kidneys_in_view(phone):
    for size in (LANDSCAPE_SIZE, {"width": 900, "height": 300}, PHONE["viewport"]):
        phone.set_viewport_size(size)
        pixels = capture_canvas(phone)[2:-2, 2:-2]
        foreground = np.abs(pixels - (21, 27, 36)).sum(axis=2) > 20
        assert foreground[1:-1, 1:-1].sum() == foreground.sum()
        spans = np.ptp(np.argwhere(foreground), axis=0) / foreground.shape
        assert spans.max() > 0.7


@pytest.mark.parametrize("size", [PHONE["viewport"], LANDSCAPE_SIZE], ids=["portrait", "landscape"])
def test_warnings_are_on_the_first_screen(phone, size):
    phone.set_viewport_size(size)
    boxes = [warning.bounding_box() for warning in phone.locator(".warning").all()]
    assert len(boxes) >= 2
    assert all(0 <= box["y"] <= size["height"] - box["height"] for box in boxes)


def test_close_up_centers_the_report_tumor(phone):
    isolate_left_tumor(phone)
    phone.get_by_role("button", name="Tumor").click()
    assert find_tumor_pixels(phone).mean(axis=0) == pytest.approx((195, 195), abs=5)


def test_unchecking_a_structure_hides_its_mesh_and_label(phone):
    isolate_left_tumor(phone)
    phone.get_by_label("Tumor 1").uncheck()
    assert len(find_tumor_pixels(phone)) == 0 and phone.locator(".structure").count() == 0


def test_model_is_redrawn_after_context_loss(phone):
    before = capture_canvas(phone)
    phone.locator("canvas").evaluate(
        """(canvas) => new Promise((resolve) => {
          const extension = canvas.getContext("webgl2").getExtension("WEBGL_lose_context");
          const restore = () => setTimeout(() => extension.restoreContext());
          canvas.addEventListener("webglcontextlost", restore);
          canvas.addEventListener("webglcontextrestored", () => resolve());
          extension.loseContext();
        })"""
    )
    assert np.array_equal(capture_canvas(phone), before)


def test_contradicted_orientation_shows_no_laterality(browser, tmp_path):
    case = add_review_findings(
        create_sample_case(),
        warnings=(QualityWarning(ORIENTATION_CONTRADICTED, "Check the orientation."),),
    )
    export_all(case, tmp_path, "model")
    with open_page(browser, tmp_path / "model.html", PHONE) as page:
        assert "Orientation uncertain" in page.inner_text(".view-name")
        assert page.locator(".side, .direction").count() == 0
        assert page.locator("#views button").all_inner_texts() == ["Reset", "Tumor"]


def test_static_image_is_shown_without_javascript(browser, model_path):
    with open_page(browser, model_path, PHONE, java_script_enabled=False) as page:
        assert page.locator("#static-image img").is_visible() and "28 mm" in page.inner_text("h1")


@pytest.mark.parametrize("suffix", [".html", ".glb"])
def test_model_files_omit_the_patient_name(model_path, suffix):
    assert b"Doe^" not in model_path.with_suffix(suffix).read_bytes()
