"""Reading a table of eGFR values in the forms that spreadsheet programs and users produce."""

import zipfile

import pytest

from KidneyTumorSegLib import InputError
from KidneyTumorSegLib.cohort.clinical_table import read_clinical

EXPECTED_EGFR = {"case_1": 67.5, "Müller": 90, "c": None}


def read_table(tmp_path, text, encoding="utf-8"):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    return read_clinical(tmp_path / "table.csv")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("name,egfr\ncase_1,67.5\nMüller,90\nc,\n", "utf-8"),
        ("Name;eGFR\r\n;\r\nCASE_1;67,5\r\n\r\nmüller;90\r\nc;n/a\r\n;;", "cp1252"),
        (
            "sep=;\nStudy, 2026;;\n\nAge;EGFR (mL/min/1,73 m²);NAME\n5;67,5;case_1\n6;90;Müller",
            "utf-8-sig",
        ),
        (
            "case_id\tlast_preop_egfr\tpostop_egfr\n case_1.nii.gz \t67.5\t1\nMu\u0308ller\t90\t2",
            "utf-16",
        ),
        ('"name", "egfr"\r"case_1", "67,5 mL/min"\r"Müller", "90"\r"Müller", "90.0"', "utf-8"),
    ],
)
def test_encodings_and_layouts_give_same_values(tmp_path, text, encoding):
    clinical_table = read_table(tmp_path, text, encoding)
    assert {name: clinical_table.get_egfr(name) for name in EXPECTED_EGFR} == EXPECTED_EGFR


def test_unusable_rows_are_reported(tmp_path):
    cells = ["age<16", ">60", "<15", "1.234", "50", ">=90"]
    rows = "".join(f"{name},{cell}\n" for name, cell in zip("abcdef", cells, strict=True))
    clinical_table, messages = read_table(tmp_path, f"name,egfr\n{rows}e,51\ntypo,70\n"), []
    assert [clinical_table.get_egfr(name) for name in "abcdef"] == [*[None] * 5, ">=90"]
    clinical_table.report_unused_rows("abcdefg", messages.append)
    for expected_text, line in zip(
        (
            'line 2: "age<16" is not a number; a gets no eGFR',
            'line 3: ">60" is only a bound',
            'line 4: "<15" is only a bound',
            'line 5: "1.234" is outside 5 to 200',
            "lines 6 and 8 differ",
            "no case in this run matches typo.",
            "has no row for g.",
        ),
        messages,
        strict=True,
    ):
        assert expected_text in line


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs a header row"),
        ("name,postop_egfr\na,50", "needs a header row"),
        ("name,egfr,eGFR\na,50,60", "several eGFR columns"),
        ("name,egfr\na,67,5", "line 2 has more cells"),
        ("PK\x03\x04", "save it as CSV"),
    ],
)
def test_ambiguous_table_is_rejected(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path, text)


def test_workbook_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "table.xlsx", "w", zipfile.ZIP_DEFLATED) as workbook:
        workbook.writestr("xl/worksheets/sheet1.xml", "<c>name</c><c>egfr</c>" * 50)
    with pytest.raises(InputError, match="save it as CSV"):
        read_clinical(tmp_path / "table.xlsx")
