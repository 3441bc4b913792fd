"""An interrupted job leaves edits unchanged and no copy of the CT, and the next job succeeds."""

import json
import os
import signal
import stat
import subprocess
import sys

import numpy as np
import pytest
import slicer

from KidneyTumorSegLib import KidneyTumorSegError, read_mask
from KidneyTumorSegLib.cohort.summary_table import read_summary

from .scene_helpers import (
    add_ct,
    are_diameters_redrawn,
    click_button,
    export_label_map,
    get_nodes,
    get_panel_message,
    get_table_cells,
    select_combo_item,
    set_lesion_notes,
    set_margin_slider,
)


def start_segmenting(host, panel):
    """Returns the worker once it is processing a request with a copy of the CT."""
    runner = panel.logic.runner
    host.waitForPlanning()
    if runner.worker:
        # Scoring has sent it the CT already.
        runner.worker.cachedScanKey = None
    click_button(panel.study.ui.segmentButton)
    host.waitUntil(lambda: runner.job.fraction > 0)
    assert list(runner.worker.directory.glob("*/*.npy"))
    assert stat.S_IMODE(runner.worker.directory.stat().st_mode) == 0o700
    return runner.worker


def assert_worker_cleaned_up(worker):
    assert not worker.isAlive and not worker.directory.exists()


def test_second_job_is_rejected_while_one_runs(host, shown, ct):
    click_button(shown.study.ui.segmentButton)
    with pytest.raises(KidneyTumorSegError, match="Another job"):
        shown.logic.segment(ct)


def test_cancel_button_stops_the_worker(host, shown):
    worker = start_segmenting(host, shown)
    click_button(shown.ui.cancelButton)
    assert_worker_cleaned_up(worker)
    assert get_panel_message(shown) == "Canceled."


def test_worker_crash_leaves_segmentation_unchanged(host, shown, ct, truth, phantom):
    worker = start_segmenting(host, shown)
    os.kill(worker.process.pid, signal.SIGKILL)
    host.waitUntilIdle()
    assert_worker_cleaned_up(worker)
    assert "stopped unexpectedly" in get_panel_message(shown)
    assert np.array_equal(export_label_map(truth, ct), phantom.truth.array)


def test_deleting_the_ct_cancels_only_its_job(host, shown, ct, truth, phantom):
    worker = start_segmenting(host, shown)
    slicer.mrmlScene.RemoveNode(ct)
    host.waitUntilIdle()
    assert_worker_cleaned_up(worker)
    assert "deleted" in get_panel_message(shown) and get_nodes("Segmentation") == [truth]

    node = shown.logic.segment(add_ct(phantom.scan))
    assert len(shown.logic.measure(node).kidneys) == 2
    assert not list(shown.logic.runner.worker.directory.glob("**/*.np[yz]"))


def test_canceled_batch_keeps_finished_results(host, logic, ct, phantom, tmp_path):
    job = logic.startBatch([ct, add_ct(phantom.scan, "Later")], tmp_path)
    job.onProgress.append(lambda stage, fraction: "done: 1" in stage and logic.cancel())
    with pytest.raises(KidneyTumorSegError, match="Canceled"):
        job.wait()
    assert read_summary(tmp_path)[0]["name"] == get_nodes("Table")[0].GetCellText(0, 0) == "CT"


def test_scene_reloads_after_closing_during_a_job(host, panel, ct, phantom, tmp_path):
    ct.SetName("Zoë; 100% <a>")
    table = panel.logic.batch(ct, output := tmp_path / "a:b;c%3B")
    panel.session.showResult(node := panel.logic.review(table, name := table.GetCellText(0, 0)))
    # Slicer reverses the phantom's slices when it loads the scene; the lesion must stay in place.
    set_lesion_notes(node, [((76, -33, 20), 11.0)])
    select_combo_item(panel.settings.ui.deviceBox, "CPU")
    panel.logic.overrule(node, 1, N=2)
    panel.logic.setEgfr(node, 61)
    set_margin_slider(panel, 7)
    host.waitForPlanning()
    assert slicer.mrmlScene.GetFirstNodeByName("Resection")
    rows, measurements = get_table_cells(panel.check.table), panel.logic.measure(node)
    before = export_label_map(node, ct)
    assert get_nodes("MarkupsLine")
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))

    panel.study.ctSelector.setCurrentNode(add_ct(phantom.scan))
    host.waitUntilIdle()
    worker = start_segmenting(host, panel)
    slicer.mrmlScene.Clear(0)
    host.waitUntilIdle()
    assert_worker_cleaned_up(worker)
    assert panel.logic.runner.worker is None and not get_nodes("Segmentation")
    assert not get_table_cells(panel.check.table) and panel.logic.device == "auto"

    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    host.waitUntilIdle()
    node = panel.study.segmentationSelector.currentNode()
    assert panel.study.ctSelector.currentNode().GetName() == "Zoë; 100% <a>"
    assert get_table_cells(panel.check.table) == rows and panel.logic.measure(node) == measurements
    assert panel.logic.device == "cpu" and are_diameters_redrawn()
    assert get_table_cells(panel.batch.table)[0][:2] == [name, "done"]
    assert panel.logic.saveCorrection(node) == output / name
    stored = json.loads((output / name / "measurements.json").read_text())
    assert stored["tumors"][0]["components"]["N"]["overruled"] == 2
    assert (stored["margin_mm"], stored["egfr"]["before"], stored["edited"]) == (7, 61, False)
    host.waitForPlanning()
    assert len(slicer.util.getNodes("Resection*", useLists=True)["Resection"]) == 1
    saved = read_mask(output / name / "segmentation.nii.gz")
    assert np.allclose(saved.affine, phantom.scan.affine) and np.array_equal(saved.array, before)
    panel.logic.mark(node, measurements.tumors[0].point_ras_mm, "cyst")
    click_button(panel.ui.undoButton)
    assert panel.logic.measure(node) == measurements
    select_combo_item(panel.settings.ui.deviceBox, "GPU if available")


@pytest.mark.fake_application
def test_quitting_stops_the_worker(host, shown):
    worker = start_segmenting(host, shown)
    host.application.aboutToQuit.emit()
    assert_worker_cleaned_up(worker)
    assert shown.logic.runner.worker is None


@pytest.mark.fake_application
@pytest.mark.skipif(sys.platform != "linux", reason="finds the open files in /proc")
@pytest.mark.parametrize("held_by", ["self", "parent"])
def test_worker_deletes_patient_data_after_slicer_crash(host, tmp_path, held_by):
    """Simulates Windows, where open files cannot be deleted. The parent is a venv's launcher."""
    from KidneyTumorSegPanel import LIBRARY

    (worker_directory := tmp_path / "worker_directory").mkdir()
    (worker_directory / "scan.npy").touch()
    holder = os.getpid() if held_by == "parent" else "self"
    program = f"""
import os, pathlib, runpy
unlink = os.unlink
def unlink_unless_open(name, **options):
    held = pathlib.Path("/proc/{holder}/fd").iterdir()
    if any(os.path.realpath(file).endswith(name) for file in held):
        raise PermissionError(name)
    unlink(name, **options)
os.unlink = unlink_unless_open
runpy.run_path({str(LIBRARY / "worker" / "start.py")!r}, run_name="__main__")
"""
    with (
        (worker_directory / "output.txt").open("w") as output,
        (worker_directory / "errors.txt").open("w") as errors,
    ):
        for log in (output, errors):
            print("/scans/Müller", file=log, flush=True)
        command = [sys.executable, "-I", "-c", program, worker_directory]
        subprocess.run(command, input=b"", stdout=output, stderr=errors, check=True)
    assert not any(
        path.read_bytes() or path.suffix == ".npy" for path in worker_directory.glob("*")
    )
    assert worker_directory.exists() == (held_by == "parent")
