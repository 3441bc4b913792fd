"""Commands that must not mix patients, lose a file or show an outdated result."""

import errno
import os

import pytest
from helpers.browser import DESKTOP, launch_chromium, open_page
from helpers.result_directories import paint_nifti, read_summary_rows, read_warning_codes
from helpers.sample_case import add_review_findings, create_sample_case
from helpers.scans import save_nifti
from helpers.shapes import BOTH_KIDNEYS, create_ct_for_mask, draw_mask, make_ellipsoid

from KidneyTumorSegLib import Case, InputError, compare, export_all, open_case
from KidneyTumorSegLib.growth.comparison_page import write_comparison
from KidneyTumorSegLib.image.orientation import to_canonical
from KidneyTumorSegLib.io.discovery import find_scans

COARSE_GRID = {"spacing": (2, 2, 3)}


def draw_tumors(*tumors, **grid):
    shapes = [(make_ellipsoid(center, radius_mm), 2) for center, radius_mm in tumors]
    return draw_mask([*BOTH_KIDNEYS, *shapes], **COARSE_GRID, **grid)


@pytest.fixture(scope="module")
def case():
    return create_sample_case(draw_tumors(((-95, 0, 0), 12)))


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as instance:
        yield instance


def test_other_ct_on_same_grid_is_rejected(run, case, tmp_path):
    directory = tmp_path / "out" / "a"
    export_all(case, directory, "nifti")
    saved = (directory / "measurements.json").read_bytes()
    other_path = save_nifti(create_ct_for_mask(case.mask, 148), tmp_path / "other.nii")
    process = run("measure", directory, "--ct", other_path, "-o", directory.parent, status=1)
    assert "is not the scan of its result" in process.output
    assert (directory / "measurements.json").read_bytes() == saved
    with pytest.raises(InputError, match="is not the scan of its result"):
        open_case(directory, other_path)
    run("measure", directory, "--ct", save_nifti(to_canonical(case.ct), tmp_path / "same.nii"))


def test_compare_accepts_measured_results(run, case, tmp_path):
    masks = {"a": case.mask, "b": draw_tumors(((-95, 0, 0), 15))}
    paths = [save_nifti(mask, tmp_path / f"{name}.nii") for name, mask in masks.items()]
    run("measure", *paths, "-o", tmp_path / "out")
    assert (
        "mm per year" in run("compare", tmp_path / "out/a", tmp_path / "out/b", "--days=365").output
    )


def test_exported_ct_is_not_second_patient(case, tmp_path):
    scan_path = save_nifti(case.ct, tmp_path / "smith" / "ct.nii.gz")
    export_all(case, tmp_path / "results" / "smith", "ct")
    assert find_scans(tmp_path, tmp_path / "later") == [scan_path]


def test_drive_without_file_locks_is_usable(run, case, tmp_path, monkeypatch):
    def fail_to_lock(*arguments):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", fail_to_lock)
    run("measure", save_nifti(case.mask, tmp_path / "a.nii"), "-o", tmp_path / "out")
    assert read_summary_rows(tmp_path / "out")["a"]["status"] == "done"


def test_touching_tumor_segments_raise_persistent_warning(run, case, tmp_path):
    save_nifti(case.mask.with_array(case.mask.array.clip(0, 1)), tmp_path / "a" / "kidney.nii")
    for number, z_mm in enumerate((-12, 12), start=1):
        sphere = draw_mask([(make_ellipsoid((-95, 0, z_mm), 12.5), 1)], **COARSE_GRID)
        save_nifti(sphere, tmp_path / "a" / f"tumor_{number}.nii")
    for source in (tmp_path / "a", tmp_path / "out" / "a"):
        run("measure", source, "-o", tmp_path / "out")
        assert "segments_merged" in read_warning_codes(tmp_path / "out" / "a")


def test_report_with_ct_is_backed_up_once_when_ct_is_absent(case, tmp_path):
    export_all(case, tmp_path, "nifti,report")
    report = (tmp_path / "report.html").read_bytes()
    for margin_mm in (None, 7):
        export_all(open_case(tmp_path).entering(margin_mm=margin_mm), tmp_path, "json")
    assert [path.read_bytes() for path in tmp_path.glob("report.kept-*.html")] == [report]


def test_index_drops_removed_failure_and_marks_unmeasured_edit(run, browser, case, tmp_path):
    output, corrupt_path = tmp_path / "out", tmp_path / "corrupt.nii"
    corrupt_path.write_bytes(b"x")
    run("measure", save_nifti(case.mask, tmp_path / "a.nii"), corrupt_path, "-o", output, status=1)
    corrupt_path.unlink()
    paint_nifti(output / "a", (-95, 0, 0), 20)
    run("measure", save_nifti(case.mask, tmp_path / "b.nii"), "-o", output)
    statuses = {name: row["status"] for name, row in read_summary_rows(output).items()}
    assert statuses == {"a": "outdated", "b": "done"}
    with open_page(browser, output / "index.html", DESKTOP) as page:
        assert page.locator("h3").all_inner_texts() == ["a", "b"]
        assert page.inner_text(".finding").startswith("Before the edit: Tumor 1")


def test_comparison_page_is_consistent(browser, tmp_path):
    grid = {"high": (104, 50, 85)}
    earlier = Case(draw_tumors(((-95, 0, 0), 13), ((96, 0, 0), 8), **grid))
    later = Case(draw_tumors(((-95, 0, 0), 15), ((96, 0, 0), 20), **grid))
    results = earlier, add_review_findings(later, lesion_at=(70, 0, -35), tumor=1)
    comparison = compare(*results, days=365.25, same_patient=True)
    with open_page(browser, write_comparison(comparison, results, tmp_path), DESKTOP) as page:
        warnings = " ".join(page.locator(".warning").all_inner_texts())
        left_text, right_text = page.locator("section").all_inner_texts()
    assert "Scan 2: review the segmentation of lesion 2" in warnings
    assert "Scan 2: possible lesion" in warnings
    assert right_text.startswith("Lesion 2, right") and "then at least" in right_text
    first_mm, second_mm = comparison.tumors[0].matched_diameters_mm
    assert f"{first_mm:.1f} mm, then {second_mm:.1f} mm" in left_text
    assert f"{second_mm - first_mm:+.1f} mm per year" in left_text
