"""A failed export never costs the segmentation, the other exports or the rest of a batch."""

import pytest
from helpers.result_directories import (
    TUMOR_RAS_MM,
    assert_exports_match_mask,
    paint_nifti,
    read_measurements_json,
    read_summary_rows,
)
from helpers.scans import save_nifti

from KidneyTumorSegLib import InputError, export_all, open_case, segment_batch
from KidneyTumorSegLib.export.exporter import CaseExporter
from KidneyTumorSegLib.storage.saving import ExportError


@pytest.fixture
def break_writer(monkeypatch):
    """A function that makes one kind's writer raise once, after it has written its files."""
    write = CaseExporter.write

    def install(broken_kind, error):
        pending_errors = [error]

        def write_then_raise(exporter, kind):
            write(exporter, kind)
            if kind == broken_kind and pending_errors:
                raise pending_errors.pop()

        monkeypatch.setattr(CaseExporter, "write", write_then_raise)

    return install


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("error", [ImportError("no library"), ValueError("substring not found")])
def test_batch_saves_everything_but_failed_export(coarse_scan, tmp_path, break_writer, error):
    paths = [save_nifti(coarse_scan, tmp_path / name) for name in ("a.nii", "b.nii")]
    output = tmp_path / "out"
    break_writer("stl", error)
    failed, succeeded = segment_batch(paths, output, export=["stl,csv"])
    assert "the stl export failed" in failed.error and str(error) in failed.error
    assert failed.measurements.tumors and succeeded.error is None
    assert read_files(output / "a").keys() == {
        name for name in read_files(output / "b") if not name.endswith(".stl")
    }
    rows = read_summary_rows(output)
    assert (rows["a"]["status"], rows["a"]["error"]) == ("done", failed.error)
    assert_exports_match_mask(output / "b")


def test_rerun_retries_failed_export_without_segmenting(ct_path, tmp_path, break_writer):
    break_writer("stl", RuntimeError("broken"))
    (first,), (second,) = (segment_batch(ct_path, tmp_path / "out", export=["stl"]) for _ in "12")
    assert first.error and (second.error, second.device) == (None, None)
    assert (tmp_path / "out" / "ct" / "tumor_1.stl").exists()
    assert_exports_match_mask(tmp_path / "out" / "ct")


def test_measure_saves_user_inputs_despite_failed_export(run, output_directory, break_writer):
    break_writer("stl", RuntimeError("broken"))
    options = ["-o", output_directory, "--egfr", 72, "--export", "stl,csv"]
    stderr = run("measure", output_directory / "ct", *options, status=1).stderr
    assert "the stl export failed" in stderr
    assert read_measurements_json(output_directory / "ct")["egfr"]["before"] == 72
    assert (output_directory / "ct" / "measurements.csv").exists()


def test_export_all_raises_after_saving_other_kinds(output_directory, break_writer):
    directory = output_directory / "ct"
    break_writer("stl", RuntimeError("broken"))
    with pytest.raises(ExportError) as raised:
        export_all(open_case(directory), directory, "stl,csv")
    assert raised.value.failures == {"stl": "unexpected RuntimeError: broken"}
    assert (directory / "measurements.csv").exists()
    assert "broken" in read_summary_rows(output_directory)["ct"]["error"]


def test_valid_export_survives_failed_rewrite(output_directory, break_writer):
    directory = output_directory / "ct"
    (path,) = export_all(open_case(directory), directory, "csv")
    content = path.read_bytes()
    break_writer("csv", RuntimeError("broken"))
    with pytest.raises(ExportError):
        export_all(open_case(directory), directory, "csv,json")
    assert path.read_bytes() == content


def test_edit_is_saved_when_outdated_export_fails(run, output_directory, break_writer):
    directory = output_directory / "ct"
    export_all(open_case(directory), directory, "csv")
    paint_nifti(directory, TUMOR_RAS_MM, 24)
    break_writer("csv", RuntimeError("broken"))
    stderr = run("measure", directory, "-o", output_directory).stderr
    assert "measurements.csv was out of date, and is removed: unexpected RuntimeError" in stderr
    assert_exports_match_mask(directory)


def test_failed_mask_write_changes_no_file(output_directory, break_writer):
    directory = output_directory / "ct"
    case, before = open_case(directory), read_files(directory)
    edited = type(case)(case.mask.with_array(case.mask.array.clip(0, 1)))
    break_writer("nifti", OSError("No space left on device"))
    with pytest.raises(OSError, match="No space"):
        export_all(edited, directory, "nifti,csv", overwrite=True)
    assert read_files(directory) == before


def test_no_directory_is_created_when_every_export_fails(output_directory, tmp_path):
    with pytest.raises(InputError, match="needs the CT"):
        export_all(open_case(output_directory / "ct"), tmp_path / "new", "dicom-seg")
    assert not (tmp_path / "new").exists()
