"""Times the Slicer module through the Python console and the panel, on the fake application.

.venv/bin/python Testing/benchmarks/slicer_benchmark.py [SCAN] [--slices 100] [--repeats 1]

The scan, by default the phantom, is resampled to that many slices of at least 512 x 512. "Longest
stall" is the longest interval in which the Qt event loop handled no event.
"""

import argparse
import statistics
import sys
import tempfile
import time
import types
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import slicer
from helpers.scans import create_sphere_mask, save_dicom, to_dicom_datasets
from pydicom.uid import generate_uid
from slicer_tests.host import start_host
from slicer_tests.scene_helpers import (
    add_ct,
    click_button,
    get_overlays,
    get_panel_message,
    paint_segment,
    show_parent_tabs,
)

from KidneyTumorSegLib import Volume, read_scan
from KidneyTumorSegLib.demo.phantom import create_phantom
from KidneyTumorSegLib.export.kinds import EXPORT_KINDS
from KidneyTumorSegLib.image.axis_resampling import AxisSampling, resample_axes
from KidneyTumorSegLib.image.orientation import to_canonical
from KidneyTumorSegLib.io.nifti import write_nifti

BATCH_SCAN_COUNT = 2


class Stopwatch:
    """Records the duration of named steps, and the longest event loop stall in each."""

    def __init__(self):
        from PySide6.QtCore import QTimer

        self.runs, self._tick_times = defaultdict(list), []
        self._timer = QTimer(interval=5)
        self._timer.timeout.connect(lambda: self._tick_times.append(time.perf_counter()))
        self._timer.start()

    @contextmanager
    def measure_step(self, name):
        print(name, file=sys.stderr)
        self._tick_times = [time.perf_counter()]
        yield
        tick_times = [*self._tick_times, time.perf_counter()]
        self.runs[name].append((tick_times[-1] - tick_times[0], np.diff(tick_times).max()))

    def print_report(self):
        print("| Step | Median, s | Longest stall, s |\n|---|---|---|")
        for name, runs in self.runs.items():
            seconds, stalls = zip(*runs, strict=True)
            print(f"| {name} | {statistics.median(seconds):.2f} | {max(stalls):.2f} |")


def create_large_scan(path, slices):
    scan = to_canonical(read_scan(path) if path else create_phantom().scan)
    shape = (slices, *(max(512, length) for length in scan.array.shape[1:]))
    axes = [
        AxisSampling(0, (old_length - 1) / (new_length - 1), new_length)
        for old_length, new_length in zip(scan.array.shape, shape, strict=True)
    ]
    array = np.ascontiguousarray(resample_axes(scan.array, axes), np.int16)
    return Volume(array, scan.affine @ np.diag([*(axis.step for axis in axes), 1]))


def save_dicom_series(scan, directory):
    """Write a DICOM series, register it in a fake DICOM database, and return its instance UIDs."""
    thickness_mm = round(float(scan.spacing_mm[0]), 4)
    slices = to_dicom_datasets(
        scan, FrameOfReferenceUID=generate_uid(), SliceThickness=thickness_mm
    )
    save_dicom(slices, directory)
    files = {
        dataset.SOPInstanceUID: str(directory / dataset.SOPInstanceUID[-12:]) for dataset in slices
    }
    slicer.dicomDatabase = types.SimpleNamespace(isOpen=True, fileForInstance=files.get)
    return " ".join(files)


def time_console(stopwatch, logic, ct, work_directory):
    with stopwatch.measure_step("Console: segment"):
        node = logic.segment(ct)
    with stopwatch.measure_step("Console: measure"):
        point = logic.measure(node).tumors[0].point_ras_mm
    with stopwatch.measure_step("Console: click"):
        logic.addTumor(node, point)
    with stopwatch.measure_step("Console: plan"):
        logic.plan(node)
    for kind in EXPORT_KINDS:
        with stopwatch.measure_step(f"Console: export {kind}"):
            logic.export(node, work_directory, kinds=kind)
    with stopwatch.measure_step("Console: export, the default set"):
        logic.export(node, work_directory)
    with stopwatch.measure_step(f"Console: batch of {BATCH_SCAN_COUNT} files"):
        logic.batch(work_directory / "scans", tempfile.mkdtemp(dir=work_directory))


def drag_cutting_plane():
    (plane,) = get_overlays("planes").values()
    plane.SetOriginWorld(
        np.subtract(plane.GetOriginWorld(), np.multiply(3, plane.GetNormalWorld()))
    )
    plane.InvokeEvent(plane.PointEndInteractionEvent)


def time_panel(stopwatch, host, scan, ct, work_directory):
    panel = host.widget.panel
    check, session = panel.check, panel.session

    def time_action(name, action, wait=host.waitUntilIdle):
        with stopwatch.measure_step(f"Panel: {name}"):
            action()
            wait()
        # The next step must not wait for this step's scores.
        host.waitForPlanning()
        assert not session.isError, get_panel_message(panel)
        assert not session.planningUpdater.errors, session.planningUpdater.errors

    def click_add_tumor():
        click_button(check.ui.pointButton)
        check.placePointButton.placer.node.AddControlPointWorld(*point)

    panel.study.ctSelector.setCurrentNode(ct)
    host.waitUntilIdle()
    time_action("Segment, to table and 3D", panel.study.ui.segmentButton.click)
    node, point = session.node, session.tumor.point_ras_mm
    stroke = create_sphere_mask(scan, point, 25)
    paint_segment(host, node, ct, "Tumor 1", stroke)
    time_action("sizes after a stroke", lambda: None)
    host.segmentEditor.logic.Undo()
    time_action("sizes after Undo", lambda: None)
    paint_segment(host, node, ct, "Tumor 1", stroke)
    time_action("scores after a stroke", lambda: None, host.waitForPlanning)
    slider = panel.plan.resection.ui.marginSlider
    for mm in (10, 30, 5):
        time_action(f"margin of {mm} mm, drawn", partial(slider.setValue, mm), host.waitForPlanning)
    time_action("remnant, drawn", panel.plan.resection.ui.remnantBox.click, host.waitForPlanning)
    time_action("margin of 8 mm, remnant drawn", partial(slider.setValue, 8), host.waitForPlanning)
    panel.logic.setResection(node, "plane", planes=())
    show_parent_tabs(slider)
    host.waitForPlanning()
    time_action("plane moved, remnant drawn", drag_cutting_plane, host.waitForPlanning)
    panel.plan.resection.ui.remnantBox.click()
    for name in ("drawn", "hidden"):
        time_action(f"sinus and polar lines, {name}", panel.plan.renal.ui.landmarksBox.click)
    panel.plan.resection.ui.marginBox.click()
    time_action("click, to table and 3D", click_add_tumor)
    host.selectedDirectory = work_directory
    time_action("export", panel.share.ui.exportButton.click)
    panel.batch.inputField.edit.text = str(work_directory / "scans")
    panel.batch.outputField.edit.text = tempfile.mkdtemp(dir=work_directory)
    time_action(f"batch of {BATCH_SCAN_COUNT} files", panel.batch.ui.runButton.click)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scan", nargs="?")
    parser.add_argument("--slices", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    scan, host = create_large_scan(arguments.scan, arguments.slices), start_host()
    stopwatch = Stopwatch()
    with stopwatch.measure_step("Opening the module"):
        widget = host.openPanel()
        widget.enter()
    with stopwatch.measure_step("Preloading the model"):
        widget.logic.runner.warmUpJob.wait()
    with tempfile.TemporaryDirectory() as directory:
        work_directory = Path(directory)
        (work_directory / "scans").mkdir()
        for number in range(BATCH_SCAN_COUNT):
            write_nifti(scan, work_directory / "scans" / f"{number}.nii")
        uids = save_dicom_series(scan, work_directory / "dicom")
        for _ in range(arguments.repeats):
            # A new node each time, or the worker would reuse its cached scan.
            ct = add_ct(scan)
            ct.SetAttribute("DICOM.instanceUIDs", uids)
            time_console(stopwatch, host.module.KidneyTumorSegLogic(), ct, work_directory)
            time_panel(stopwatch, host, scan, add_ct(scan), work_directory)
    print(f"{' x '.join(map(str, scan.array.shape))} voxels. {widget.logic.runner.status}\n")
    stopwatch.print_report()
    widget.cleanup()


if __name__ == "__main__":
    main()
