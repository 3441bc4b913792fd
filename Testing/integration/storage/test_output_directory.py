"""Results are matched to their scans by content, and share one output directory and summary."""

import csv
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.result_directories import (
    TUMOR_RAS_MM,
    assert_exports_match_mask,
    paint_nifti,
    read_csv_rows,
    read_measurements_json,
    read_summary_rows,
)
from helpers.scans import save_nifti

from KidneyTumorSegLib import read_mask, segment_batch
from KidneyTumorSegLib.batch.result_finder import ScanInput
from KidneyTumorSegLib.cohort.directory_names import sanitize_name
from KidneyTumorSegLib.utils import version


def is_reserved_on_windows(name):
    return name.partition(".")[0].rstrip().upper() in ("CON", "PRN", "AUX", "NUL")


def add_hu_offset(scan, number):
    return scan.with_array(scan.array + number)


def write_mask_copies(output_directory, directory, count):
    mask = read_mask(output_directory / "ct")
    return [save_nifti(mask, directory / f"mask{number}.nii.gz") for number in range(count)]


@pytest.mark.parametrize("difference", [1, 0], ids=["another patient", "a copy"])
def test_new_scan_with_same_name_preserves_edited_result(
    run, ct_path, output_directory, coarse_scan, difference
):
    paint_nifti(output_directory / "ct", TUMOR_RAS_MM, 24)
    run("segment", ct_path.parents[1], "-o", output_directory)
    save_nifti(add_hu_offset(coarse_scan, difference), ct_path.parents[1] / "jones" / ct_path.name)
    assert "ct: already done" in run("segment", ct_path.parents[1], "-o", output_directory).stdout
    statuses = {name: row["status"] for name, row in read_summary_rows(output_directory).items()}
    assert statuses == {"ct": "edited", "jones_ct": "done"}
    assert_exports_match_mask(output_directory / "ct")


def test_renamed_scan_finds_its_result(run, ct_path, output_directory):
    renamed = ct_path.rename(ct_path.with_name("renamed.nii.gz"))
    assert "ct: already done" in run("segment", renamed, "-o", output_directory).stdout


def test_other_scan_with_same_name_gets_own_result(run, ct_path, output_directory, coarse_scan):
    run("segment", ct_path, "-o", output_directory, "--overwrite")
    jones = ct_path.parents[1] / "jones" / ct_path.name
    jones.parent.mkdir()
    jones.write_text("no scan")
    run("segment", jones, "-o", output_directory, status=1)
    assert [row["status"] for row in read_summary_rows(output_directory).values()] == [
        "done",
        "failed",
    ]
    run(
        "segment",
        save_nifti(add_hu_offset(coarse_scan, 1), jones),
        "-o",
        output_directory,
        "--overwrite",
    )
    assert list(read_summary_rows(output_directory)) == ["ct", "jones_ct"]
    assert_exports_match_mask(output_directory / "jones_ct")


def test_new_software_version_segments_unedited_result_again(
    run, ct_path, output_directory, monkeypatch
):
    run("measure", output_directory / "ct", "--ct", ct_path, "-o", output_directory, "--egfr", 72)
    assert "already done" in run("segment", ct_path, "-o", output_directory).stdout
    monkeypatch.setattr(version, "PIPELINE_VERSION", 700)
    assert "segmented on" in run("segment", ct_path, "-o", output_directory).stdout
    stored = read_measurements_json(output_directory / "ct")
    assert stored["origin"]["software"].endswith("+pipeline.700")
    assert stored["egfr"]["before"] == 72


def test_new_software_version_retains_edited_mask(run, ct_path, output_directory, monkeypatch):
    paint_nifti(output_directory / "ct", TUMOR_RAS_MM, 24)
    run("measure", output_directory / "ct", "--ct", ct_path, "-o", output_directory, "--egfr", 72)
    monkeypatch.setattr(version, "__version__", "8.0")
    assert "kept, and measured again" in run("segment", ct_path, "-o", output_directory).stdout
    assert "already done" in run("segment", ct_path, "-o", output_directory).stdout
    stored = read_measurements_json(output_directory / "ct")
    assert (stored["tumors"][0]["t_category"], stored["egfr"]["before"]) == ("T1b", 72)


def test_concurrent_processes_lose_no_data(output_directory, tmp_path):
    argument_lists = [
        write_mask_copies(output_directory, tmp_path / str(number), 4) for number in range(3)
    ]
    for number, paths in enumerate(argument_lists):
        for index, path in enumerate(paths):
            mask = read_mask(path)
            # Outside the kidneys, so that all twelve masks differ for any model output.
            assert not mask.array[24, 0].any()
            mask.array[24, 0, : 1 + 4 * number + index] = 1
            save_nifti(mask, path)
        paths.append(tmp_path / f"missing{number}.nii")
    argument_lists += [
        [output_directory / "ct", "--egfr", "72"],
        [output_directory / "ct", "--margin-mm", "9"],
    ]
    base_command = [sys.executable, "-m", "KidneyTumorSegLib", "measure", "-o", output_directory]
    processes = [
        subprocess.Popen([*base_command, *arguments], stdout=subprocess.DEVNULL)
        for arguments in argument_lists
    ]
    assert [process.wait() for process in processes] == [1, 1, 1, 0, 0]
    statuses = [row["status"] for row in read_summary_rows(output_directory).values()]
    assert (statuses.count("done"), statuses.count("failed")) == (13, 3)
    assert (
        read_measurements_json(output_directory / "ct")["egfr"]["before"],
        read_measurements_json(output_directory / "ct")["margin_mm"],
    ) == (72, 9)


def test_batch_preserves_result_saved_concurrently(run, ct_path, tmp_path):
    def edit_from_other_process(stage, share):
        if stage == "Measuring":
            run("segment", ct_path, "-o", tmp_path / "out")
            paint_nifti(tmp_path / "out" / "ct", TUMOR_RAS_MM, 24)
            run("measure", tmp_path / "out" / "ct", "-o", tmp_path / "out")

    (item_result,) = segment_batch(ct_path, tmp_path / "out", progress=edit_from_other_process)
    assert (item_result.name, item_result.error) == ("ct", None)
    assert [row["status"] for row in read_summary_rows(tmp_path / "out").values()] == ["edited"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_non_utf8_file_names_are_summarized(command, output_directory, tmp_path):
    good, bad = (tmp_path / os.fsdecode(name) for name in (b"M\xfcller.nii.gz", b"Zo\xeb.nii"))
    write_mask_copies(output_directory, tmp_path, 1)[0].rename(good)
    bad.write_text("no mask")
    (output_directory / "ct").rename(output_directory / os.fsdecode(b"Ren\xe9"))
    process = command("measure", good, bad, "-o", output_directory)
    assert process.returncode == 1 and "Traceback" not in process.stderr
    assert [row["status"] for row in read_summary_rows(output_directory).values()] == [
        "done",
        "done",
        "failed",
    ]


def write_csv_rows(path, rows, delimiter=",", encoding="utf-8-sig"):
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


@pytest.mark.parametrize(
    ("delimiter", "encoding"),
    [(",", "utf-8-sig"), (",", "utf-8"), (";", "cp1252"), ("\t", "utf-16")],
)
def test_user_column_in_summary_is_retained(run, output_directory, tmp_path, delimiter, encoding):
    (row,) = read_csv_rows(output_directory / "summary.csv")
    if delimiter == ";":
        row = {column: text.replace(".", ",") for column, text in row.items()}
    write_csv_rows(
        output_directory / "summary.csv",
        [{"Größe": "=1+1", **row, "note": "a; b, c"}],
        delimiter,
        encoding,
    )
    assert not run(
        "measure", *write_mask_copies(output_directory, tmp_path, 1), "-o", output_directory
    ).stderr
    first, second = read_csv_rows(output_directory / "summary.csv", delimiter)
    assert next(iter(first)) == "Größe" and (first["Größe"], first["note"]) == ("=1+1", "a; b, c")
    assert (second["name"], second["note"]) == ("mask0", "")


@pytest.mark.parametrize("change", [{"largest_tumor_t_category": "T3a"}, {"name": "my own row"}])
def test_modified_summary_is_backed_up(run, output_directory, change):
    write_csv_rows(
        output_directory / "summary.csv",
        [read_csv_rows(output_directory / "summary.csv")[0] | change],
    )
    changed = (output_directory / "summary.csv").read_bytes()
    assert (
        "kept as summary.kept-1.csv"
        in run("measure", output_directory / "ct", "-o", output_directory).stderr
    )
    assert (output_directory / "summary.kept-1.csv").read_bytes() == changed
    assert not run("measure", output_directory / "ct", "-o", output_directory).stderr
    assert_exports_match_mask(output_directory / "ct")


def test_undecodable_summary_is_backed_up(run, output_directory):
    (output_directory / "summary.csv").write_bytes(b"\x81\x8d\x90")
    assert (
        "kept as summary.kept-1.csv"
        in run("measure", output_directory / "ct", "-o", output_directory).stderr
    )
    assert (output_directory / "summary.kept-1.csv").read_bytes() == b"\x81\x8d\x90"
    assert list(read_summary_rows(output_directory)) == ["ct"]


def test_locked_summary_is_written_to_fallback_file(
    run, ct_path, output_directory, coarse_scan, monkeypatch
):
    """Windows refuses to replace a file that another program holds open."""
    replace = Path.replace

    def deny_replacing_summary(source, target):
        if Path(target) == output_directory / "summary.csv":
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    save_nifti(add_hu_offset(coarse_scan, 1), ct_path.with_name("new.nii"))
    ct_path.with_name("broken.nii").write_text("no scan")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", deny_replacing_summary)
        assert (
            "is it open?" in run("segment", ct_path.parent, "-o", output_directory, status=1).stderr
        )
    assert [row["name"] for row in read_csv_rows(output_directory / "summary.new.csv")] == [
        "broken",
        "ct",
        "new",
    ]
    assert not run("segment", ct_path, "-o", output_directory).stderr
    assert (
        list(read_summary_rows(output_directory)) == ["broken", "ct", "new"]
        and not (output_directory / "summary.new.csv").exists()
    )


@pytest.mark.parametrize(
    "name", ["Nephro >90s", 'a:"b"|c?*', "con", "NUL.nii", "end. ", "\t", ".."]
)
def test_sanitized_name_is_valid_on_windows(name):
    sanitized = sanitize_name(name)
    assert not is_reserved_on_windows(sanitized) and sanitized == sanitized.strip(". ")
    assert sanitized.isprintable() and sanitized and not set(sanitized) & set('<>:"/\\|?*')


def test_series_name_is_sanitized_for_result_directory(coarse_scan, tmp_path):
    (item_result,) = segment_batch([ScanInput("Nephro >90s", None, lambda: coarse_scan)], tmp_path)
    assert (
        item_result.name == "Nephro _90s" and (tmp_path / item_result.name / "case.json").exists()
    )


@pytest.mark.skipif(sys.platform == "win32", reason="reads POSIX modes")
def test_staged_files_are_world_readable(run, output_directory, tmp_path, monkeypatch):
    """On Windows, a file keeps the owner-only ACL of a directory that was created with mode 700."""
    modes, replace, mask = [], Path.replace, os.umask(0o022)

    def record_modes(source, target):
        modes.extend(path.stat().st_mode for path in (source, source.parent))
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", record_modes)
    try:
        run(
            "measure",
            output_directory / "ct",
            *write_mask_copies(output_directory, tmp_path, 1),
            "-o",
            output_directory,
            "--export",
            "csv,stl",
        )
    finally:
        os.umask(mask)
    assert len(modes) > 10 and all(mode & stat.S_IROTH for mode in modes)
