"""`tumors.csv` and `index.html` track the results, and only changed results are read again."""

import re
import shutil
from dataclasses import fields
from pathlib import Path

import pytest
from helpers.result_directories import read_csv_rows, read_summary_rows
from helpers.sample_case import add_review_findings, create_sample_case

from KidneyTumorSegLib import export_all, open_case
from KidneyTumorSegLib.cohort import catalog
from KidneyTumorSegLib.cohort.output_directory import OutputDirectory
from KidneyTumorSegLib.measurement.records import Tumor


@pytest.fixture(scope="module")
def case():
    return create_sample_case(egfr=80)


@pytest.fixture
def output(case, tmp_path):
    OutputDirectory(tmp_path)
    for name, item in {"=a": case, "b": add_review_findings(case, tumor=2)}.items():
        export_all(item, tmp_path / name, "json")
    return tmp_path


def read_index_names(output):
    return re.findall("<h3>(.*?)</h3>", (output / "index.html").read_text("utf-8"))


def test_tumor_table_has_one_row_per_tumor(output):
    rows = read_csv_rows(output / "tumors.csv")
    assert [(row["name"], row["tumor"], row["check_outline"]) for row in rows] == [
        ("'=a", "1", ""),
        ("'=a", "2", ""),
        ("b", "1", ""),
        ("b", "2", "True"),
    ]


def test_tumor_table_contains_every_scalar_field(case, output):
    tumor, row = case.measurements.tumors[0], read_csv_rows(output / "tumors.csv")[0]
    for field in fields(Tumor):
        value = getattr(tumor, field.name)
        if isinstance(value, float | int | str) and field.name != "kidney_index":
            assert row[field.name] == str(value)
    assert float(row["point_r_mm"]) == pytest.approx(-87, abs=3) and row["egfr_before"] == "80.0"
    assert row["component_E"] == str(tumor.renal_points["E"]) and "egfr" in row["withheld"]


def test_index_page_lists_flagged_results_first(output):
    assert [item["check_outline"] for item in read_summary_rows(output).values()] == ["", "True"]
    assert read_index_names(output) == ["b", "=a"]


def test_catalog_reads_only_new_result(case, output, monkeypatch):
    read_names, read_entry = [], catalog._read_entry
    monkeypatch.setattr(
        catalog,
        "_read_entry",
        lambda path, stats: read_names.append(path.name) or read_entry(path, stats),
    )
    export_all(case, output / "c", "json")
    assert set(OutputDirectory(output).provenances) == {"=a", "b", "c"} and read_names == ["c"]


def test_overview_tracks_manual_changes(case, output):
    export_all(case, output / "c", "json")
    (output / "b").rename(output / "d")
    shutil.rmtree(output / "=a")
    path = output / "c" / "measurements.json"
    path.write_text(path.read_text().replace('"side": "left"', '"side": null'))
    OutputDirectory(output).update_summaries()
    assert read_index_names(output) == ["d", "c"]
    assert [row["side"] for row in read_csv_rows(output / "tumors.csv")] == [
        "",
        "right",
        "left",
        "right",
    ]
    assert not any(b"=a" in path.read_bytes() for path in output.glob(".*/*"))


def test_modified_tumor_table_is_backed_up(output):
    (output / "tumors.csv").write_text("mine")
    messages = []
    for _ in range(2):
        OutputDirectory(output).update_summaries(notify=messages.append)
    assert (output / "tumors.kept-1.csv").read_text() == "mine" and len(messages) == 1
    assert len(read_csv_rows(output / "tumors.csv")) == 4


def test_locked_tumor_table_is_written_to_fallback_file(output, monkeypatch):
    replace, messages = Path.replace, []

    def deny_replacing_table(source, target):
        if target == output / "tumors.csv":
            raise PermissionError(target)
        return replace(source, target)

    shutil.rmtree(output / "b")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", deny_replacing_table)
        OutputDirectory(output).update_summaries(notify=messages.append)
    assert len(read_csv_rows(output / "tumors.new.csv")) == 2 and "is it open?" in messages[0]
    OutputDirectory(output).update_summaries()
    assert [path.name for path in output.glob("tumors*")] == ["tumors.csv"]
    assert len(read_csv_rows(output / "tumors.csv")) == 2


def test_preview_is_retained_when_saving_without_ct(case, output):
    export_all(case, output / "c", "nifti")
    before = (output / "c" / "preview.jpg").read_bytes()
    export_all(open_case(output / "c").entering(margin_mm=9), output / "c", "json")
    assert (output / "c" / "preview.jpg").read_bytes() == before
