"""Reading and editing of a result directory, and consistency checks across its files."""

import csv
import json
import re
from html import unescape

import nrrd
import numpy as np
import pytest
from pypdf import PdfReader

from helpers.scans import create_sphere_mask, save_nifti
from KidneyTumorSegLib import measure, read_mask
from KidneyTumorSegLib.formatting.summary_text import (
    CLINICAL_WARNING_MESSAGES,
    OMITTED_WARNING_CODES,
)
from KidneyTumorSegLib.image.grid_alignment import are_masks_equal
from KidneyTumorSegLib.measurement.staging import round_to_whole_mm

# The center of the phantom's tumor, and a point in the contralateral kidney.
TUMOR_RAS_MM, CONTRALATERAL_RAS_MM = (-96, -48, -9), (92, -40, -20)
# Fields whose estimation method has changed since the stored fixtures were written.
ESTIMATED_FIELDS = {
    *("polar_lines", "exophytic_share", "sinus_distance_mm", "centrality_index", "withheld"),
    *("renal_score", "renal_points", "padua_range", "estimated", "basis", "after", "low", "high"),
}


def read_measurements_json(directory):
    return json.loads((directory / "measurements.json").read_text())


def read_warning_codes(directory):
    return [warning["code"] for warning in read_measurements_json(directory)["warnings"]]


def get_overrides(tumor):
    """Return the overridden nephrometry components of a tumor from `measurements.json`."""
    components = tumor["components"].items()
    return {
        name: component["overruled"] for name, component in components if component["overruled"]
    }


def read_csv_rows(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def read_summary_rows(output_directory):
    """Return the rows of `summary.csv` by case name, asserting that the names are unique."""
    rows = read_csv_rows(output_directory / "summary.csv")
    rows_by_name = {row["name"]: row for row in rows}
    assert len(rows_by_name) == len(rows)
    return rows_by_name


def read_report_text(directory):
    """Return the text of `report.html`, without tags and with normalized whitespace."""
    html = (directory / "report.html").read_text(encoding="utf-8")
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def paint_nifti(directory, center_ras_mm, radius_mm, label=2):
    """Paint a sphere into `segmentation.nii.gz`."""
    mask = read_mask(directory)
    array = np.where(create_sphere_mask(mask, center_ras_mm, radius_mm), label, mask.array)
    save_nifti(mask.with_array(array.astype(np.uint8)), directory / "segmentation.nii.gz")


def paint_segment(directory, center_ras_mm, radius_mm, name="Tumor 1"):
    """Paint a sphere into a segment of `segmentation.seg.nrrd`, creating it if necessary."""
    path = directory / "segmentation.seg.nrrd"
    array, header = nrrd.read(str(path))
    names = [header[key] for key in header if re.fullmatch(r"Segment\d+_Name", key)]
    if name not in names:
        fields = {"ID": name, "Name": name, "LabelValue": "99", "Layer": "0"}
        header |= {f"Segment{len(names)}_{key}": text for key, text in fields.items()}
    value = int(header[f"Segment{[*names, name].index(name)}_LabelValue"])
    array[create_sphere_mask(read_mask(path), center_ras_mm, radius_mm)] = value
    nrrd.write(str(path), array, header)


def assert_contains_subset(actual, expected):
    """Assert that two JSON values are equal, ignoring additional keys in `actual`."""
    if isinstance(expected, dict):
        for key in expected:
            assert_contains_subset(actual[key], expected[key])
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains_subset(actual_item, expected_item)
    else:
        assert actual == expected


def drop_estimated_fields(stored):
    """Remove `ESTIMATED_FIELDS` from a JSON value, recursively. User inputs are kept."""
    if isinstance(stored, dict):
        return {
            key: drop_estimated_fields(value)
            for key, value in stored.items()
            if key not in ESTIMATED_FIELDS
        }
    return list(map(drop_estimated_fields, stored)) if isinstance(stored, list) else stored


def assert_exports_match_mask(directory):
    """Assert that every export and cohort table describes the mask in `directory`."""
    mask, stored = read_mask(directory), read_measurements_json(directory)
    tumors = measure(mask).tumors
    for stored_tumor, tumor in zip(stored["tumors"], tumors, strict=True):
        for field in ("side", "volume_ml", "axial_long_axis_mm"):
            assert stored_tumor[field] == getattr(tumor, field)
    for name in ("segmentation.seg.nrrd", "segmentation.dcm"):
        assert not (directory / name).exists() or are_masks_equal(read_mask(directory / name), mask)
    if (directory / "measurements.csv").exists():
        _assert_csv_matches(directory, stored)
    if (directory / "left_kidney.stl").exists():
        assert len(list(directory.glob("tumor_*.stl"))) == len(tumors)
        for number, tumor in enumerate(tumors, start=1):
            volume_ml = _compute_stl_volume_ml(directory / f"tumor_{number}.stl")
            assert volume_ml == pytest.approx(tumor.volume_ml, rel=0.1, abs=0.3)
    if (directory / "report.html").exists():
        _assert_report_matches(directory, stored)
    _assert_cohort_tables_match(directory, stored)


def _assert_csv_matches(directory, stored):
    rows = read_csv_rows(directory / "measurements.csv")
    tumor_rows = [row for row in rows if row["structure"].startswith("tumor")]
    for name in ("volume_ml", "renal_score", "margin_parenchyma_ml"):
        expected = ["" if tumor[name] is None else str(tumor[name]) for tumor in stored["tumors"]]
        assert [row["value"] for row in tumor_rows if row["measure"] == name] == expected


def _assert_cohort_tables_match(directory, stored):
    summary_row = read_summary_rows(directory.parent)[directory.name]
    assert summary_row["status"] == ("edited" if stored["edited"] else "done")
    assert (summary_row["tumors"], summary_row["error"]) == (str(len(stored["tumors"])), "")
    tumor_rows = read_csv_rows(directory.parent / "tumors.csv")
    volumes_ml = [float(row["volume_ml"]) for row in tumor_rows if row["name"] == directory.name]
    assert volumes_ml == [tumor["volume_ml"] for tumor in stored["tumors"]]
    for tumor in stored["tumors"][:1]:
        assert float(summary_row["largest_tumor_axial_long_axis_mm"]) == tumor["axial_long_axis_mm"]
        assert summary_row["largest_tumor_renal_score"] == str(tumor["renal_score"] or "")
        assert summary_row["largest_tumor_overruled"].split() == list(get_overrides(tumor))


def _assert_report_matches(directory, stored):
    edit_status = {True: "edited", False: "not edited", None: "not known"}[stored["edited"]]
    hidden_codes = (*CLINICAL_WARNING_MESSAGES, *OMITTED_WARNING_CODES)
    expected = [f"Segmentation: {edit_status}"]
    expected += [item["message"] for item in stored["warnings"] if item["code"] not in hidden_codes]
    for tumor in stored["tumors"][:1]:
        expected += [
            f"{tumor['side'].upper()} ",
            f": {round_to_whole_mm(tumor['size_mm'])} mm, c{tumor['t_category']}",
            f"Margin of {stored['margin_mm']:g} mm",
            f"R.E.N.A.L. {tumor['renal_score'] or 'not assessable'}",
        ]
    if stored["egfr"]:
        expected.append(f"from {stored['egfr']['before']:g};")
    pdf_text = " ".join(page.extract_text() for page in PdfReader(directory / "report.pdf").pages)
    for text in (read_report_text(directory), " ".join(pdf_text.split())):
        assert [phrase for phrase in expected if phrase not in text] == []
        assert ("No tumor found" in text) == (not stored["tumors"] + stored["possible_lesions"])


def _compute_stl_volume_ml(path):
    triangle = np.dtype([("normal", "<f4", 3), ("vertices", "<f4", (3, 3)), ("attribute", "<u2")])
    vertices = np.frombuffer(path.read_bytes(), triangle, offset=84)["vertices"].astype(float)
    return abs(np.linalg.det(vertices).sum()) / 6000
