"""Times the library and the command against plain Keras. Run it on an idle machine.

./run benchmark DATA [PART...]

DATA holds whole/, dicom/, slabs/, unlabelled/ and masks/. Each measurement has its own process.
The larger scans that are made from it are kept in build/ for the next run.
"""

import compileall
import hashlib
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from KidneyTumorSegLib.export.kinds import EXPORT_KINDS
from KidneyTumorSegLib.utils.files import write_atomically

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
ROOT = BENCHMARK_DIRECTORY.parents[1]
BATCH_SCAN_COUNT, MASK_COUNT, TRAINING_CASE_COUNT, TRAINING_STEPS = 25, 50, 12, 30
COMMAND = [sys.executable, "-m", "KidneyTumorSegLib"]
TENSORFLOW_VARIABLES = {"KIDNEY_TUMOR_SEG_FLOAT32": "1"}
sys.path.insert(0, str(BENCHMARK_DIRECTORY.parent))


def time_command(command, **variables):
    """Return the wall time in seconds, the peak memory in GB, and the output."""
    start = time.perf_counter()
    environment = os.environ | variables
    with subprocess.Popen(map(str, command), stdout=subprocess.PIPE, env=environment) as process:
        stdout = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1e6, stdout


def call_in_subprocess(function, *arguments, **variables):
    _, peak_gb, stdout = time_command(
        [sys.executable, __file__, "--call", function.__name__, *arguments], **variables
    )
    return json.loads(stdout), peak_gb


def write_inputs(source, directory):
    import inputs

    inputs.write_inputs(source, directory)


def time_plain_keras(source, directory):
    """The paper's two networks, in float32, on every whole slice. Reading is not counted."""
    import numpy as np

    from KidneyTumorSegLib import read_scan
    from KidneyTumorSegLib.networks.device import choose_device

    choose_device("cpu")
    from KidneyTumorSegLib.networks import paper_unet, weights
    from KidneyTumorSegLib.networks.weight_files import read_weight_file

    slices = (read_scan(source).array.clip(-500, 500) / 1000 + 0.5).astype(np.float32)[..., None]
    networks = {name: paper_unet.build_paper_unet() for name in ("k_t", "kt_t")}
    for name, network in networks.items():
        weights.load_weights(network, read_weight_file(Path(directory) / f"{name}.safetensors"))
    start = time.perf_counter()
    logits = [network.predict(slices, batch_size=4, verbose=0) for network in networks.values()]
    seconds = time.perf_counter() - start
    above = np.maximum(*logits) > np.log([0.2 / 0.8, 0.1 / 0.9])
    np.save(
        Path(directory) / "vote.npy", np.where(above[..., 1], 2, above[..., 0]).astype(np.uint8)
    )
    return seconds


def time_paper_model(source, directory):
    import numpy as np

    from KidneyTumorSegLib import read_mask, read_scan
    from KidneyTumorSegLib.image.orientation import to_canonical
    from KidneyTumorSegLib.models.loading import load_model
    from KidneyTumorSegLib.postprocessing.cleanup import apply_cleanup_steps
    from KidneyTumorSegLib.segmentation.automatic import segment_automatically
    from KidneyTumorSegLib.utils.callbacks import ignore_progress

    scan, model = read_scan(source), load_model(directory)
    start = time.perf_counter()
    # Random weights give thousands of small components, which no one would measure.
    labels = segment_automatically(to_canonical(scan), model, False, ignore_progress).labels
    networks_s = time.perf_counter() - start
    agreement = np.mean(labels == np.load(Path(directory) / "vote.npy"))
    mask = read_mask(Path(source).with_name("segmentation.nii.gz"))
    start = time.perf_counter()
    apply_cleanup_steps(mask, model.manifest)
    return networks_s, agreement, time.perf_counter() - start


class StageTimer:
    def __init__(self):
        self.started = {}

    def __call__(self, stage, fraction):
        self.started.setdefault(stage, time.perf_counter())

    def get_durations_s(self):
        return {stage: end - start for (stage, start), (_, end) in pairwise(self.started.items())}


def time_warm_runs(source, repeats):
    """After a first run, the medians from the file to the measurements; and one click."""
    from KidneyTumorSegLib import add_tumor, segment

    result, seconds = segment(source), {}
    for name, outlines_only in (("whole", False), ("outlines", True)):
        runs = []
        for _ in range(int(repeats)):
            segment(source, progress=(stages := StageTimer()), outlines_only=outlines_only)
            stages("end", 1)
            runs.append(stages.get_durations_s())
        seconds[name] = {stage: statistics.median(run[stage] for run in runs) for stage in runs[0]}
    click_s = None
    for tumor in result.measurements.tumors[:1]:
        start = time.perf_counter()
        add_tumor(result.ct, result.mask, tumor.point_ras_mm)
        click_s = time.perf_counter() - start
    return seconds, click_s, len(result.measurements.tumors)


def time_cold_runs(source, work_directory, repeats, *options, **variables):
    """The command's median seconds, and its greatest peak in gigabytes."""
    runs = []
    for _ in range(repeats):
        runs.append(
            time_command(
                [*COMMAND, "segment", source, "-o", work_directory / "out", *options], **variables
            )
        )
        shutil.rmtree(work_directory / "out")
    return statistics.median(run[0] for run in runs), max(run[1] for run in runs)


def time_measurements_and_exports(result_directory, ct, directory):
    """Seconds for each measurement and export in the library, with the files read."""
    import KidneyTumorSegLib as kts

    case, stages = kts.open_case(result_directory, ct), StageTimer()
    mask, scan = case.mask, case.ct
    for name, work in {
        "sizes": lambda: kts.measure(mask, scan),
        "scores": lambda: kts.plan(mask, scan),
        "scores with a 30 mm margin": lambda: kts.plan(mask, scan, margin_mm=30),
    }.items():
        stages(name, 0)
        work()
    assert case.measurements
    for kind in EXPORT_KINDS:
        stages(kind, 0)
        kts.export_all(case, Path(directory) / kind, kind)
    stages("end", 1)
    return stages.get_durations_s()


def time_batch_run(source, directory):
    """Seconds for each scan once warm, and the peak gigabytes after the 5th and the last."""
    from KidneyTumorSegLib import segment_batch

    samples = []

    def record_progress(result):
        assert result.error is None
        samples.append((time.perf_counter(), resource.getrusage(0).ru_maxrss / 1e6))

    segment_batch([source] * BATCH_SCAN_COUNT, directory, on_item_finished=record_progress)
    return (samples[-1][0] - samples[0][0]) / (BATCH_SCAN_COUNT - 1), samples[4][1], samples[-1][1]


def ensure_inputs(source):
    recipe = hashlib.sha256(
        source.read_bytes() + (BENCHMARK_DIRECTORY / "inputs.py").read_bytes()
    ).hexdigest()
    directory = ROOT / "build" / "benchmark_inputs" / recipe[:12]
    if not directory.exists():
        with write_atomically(directory) as temporary:
            call_in_subprocess(write_inputs, source, temporary)
    return directory


def time_paper(data, source, work_directory):
    import lzma

    for name in ("k_t", "kt_t"):
        packed = data.parent / "reference" / f"seeded_{name}.h5.xz"
        (work_directory / f"{name}.h5").write_bytes(lzma.decompress(packed.read_bytes()))
    time_command(
        [
            *COMMAND,
            "import-weights",
            work_directory / "k_t.h5",
            work_directory / "kt_t.h5",
            "-o",
            work_directory / "p",
        ]
    )
    baseline_s, _ = call_in_subprocess(time_plain_keras, source, work_directory / "p")
    (work_directory / "baseline_s").write_text(str(baseline_s))
    print(f"Baseline, plain Keras: {baseline_s:.1f} s")
    (seconds, agreement, cleanup_s), _ = call_in_subprocess(
        time_paper_model, source, work_directory / "p"
    )
    print(f"Paper model: {seconds:.1f} s, {agreement:.2%} equal; cleanup {cleanup_s:.2f} s")


def time_scans(data, source, work_directory):
    inputs, baseline = ensure_inputs(source), work_directory / "baseline_s"

    def format_seconds(seconds, has_baseline):
        """Append the speedup over the baseline, for scans that are made from case 1."""
        if not (has_baseline and baseline.exists()):
            return f"{seconds:.2f} s"
        return f"{seconds:.2f} s ({float(baseline.read_text()) / seconds:.0f}x)"

    for name, path, repeats, variables in [
        ("101 slices", source, 5, {}),
        ("101 slices, nine tumors", inputs / "nine_tumors.nii.gz", 3, {}),
        ("600 slices", inputs / "600.nii.gz", 3, {}),
        ("600 slices, DICOM", inputs / "600_dicom", 1, {}),
        ("1000 slices", inputs / "1000.nii.gz", 1, {}),
        ("101 slices, TensorFlow in float32", source, 1, TENSORFLOW_VARIABLES),
        ("A study of three phases, DICOM", data / "dicom" / "three_phases", 1, {}),
        ("30 slices, DICOM", data / "dicom" / "abdomen", 1, {}),
        ("Venous phase, half resolution", data / "unlabelled" / "hcc009a.nii.gz", 1, {}),
        ("Chest to thighs, unenhanced", data / "unlabelled" / "kits00001_unenhanced.nii.gz", 1, {}),
        ("A slab with a 15 cm tumor", data / "slabs" / "case_00042" / "imaging.nii.gz", 1, {}),
    ]:
        (stages, click_s, tumors), _ = call_in_subprocess(
            time_warm_runs, path, repeats, **variables
        )
        print(f"{name} ({tumors} found)" + ("" if click_s is None else f"; click {click_s:.2f} s"))
        has_baseline = path == source or path.parent == inputs
        for kind, options in (("whole", ()), ("outlines", ("--outlines-only",))):
            line = f"  {kind}: warm {format_seconds(sum(stages[kind].values()), has_baseline)}"
            if not (variables and options):
                cold_s, peak_gb = time_cold_runs(
                    path, work_directory, repeats, *options, **variables
                )
                line += f"; cold {format_seconds(cold_s, has_baseline)}, {peak_gb:.2f} GB"
            print(line)
            print(
                "    " + ", ".join(f"{stage.lower()} {s:.2f}" for stage, s in stages[kind].items())
            )
    print(f"--help: {min(time_command([*COMMAND, '--help'])[0] for _ in range(3)):.2f} s")


def time_exports(data, source, work_directory):
    inputs = ensure_inputs(source)
    for name in ("nine_tumors_dicom", "600_dicom"):
        work, ct = work_directory / f"exports_{name}", inputs / name
        time_command([*COMMAND, "segment", ct, "-o", work])
        seconds, _ = call_in_subprocess(
            time_measurements_and_exports, work / name, ct, work / "library"
        )
        print(f"{name}, library:", ", ".join(f"{step} {s:.2f} s" for step, s in seconds.items()))
        measure = [*COMMAND, "measure", work / name / "segmentation.nii.gz", "--ct", ct]
        for kind in ("json", "all"):
            cold_s, peak_gb, _ = time_command([*measure, "-o", work / kind, "--export", kind])
            print(f"  measure --export {kind}: {cold_s:.1f} s, {peak_gb:.2f} GB")


def time_slicer(data, source, work_directory):
    options = ["--slices", "101", "--repeats", "1"]
    python = os.environ.get("SLICER_CORE_PYTHON", sys.executable)
    subprocess.run(
        [python, BENCHMARK_DIRECTORY / "slicer_benchmark.py", source, *options], check=True
    )


def time_batch(data, source, work_directory):
    (per_scan_s, early_gb, late_gb), _ = call_in_subprocess(
        time_batch_run, source, work_directory / "batch"
    )
    print(f"Batch of {BATCH_SCAN_COUNT}: {per_scan_s:.2f} s a scan;", end=" ")
    print(f"{early_gb:.2f} GB after 5, {late_gb:.2f} at the end")


def time_training(data, source, work_directory):
    for case in sorted((data / "slabs").glob("case_*"))[:TRAINING_CASE_COUNT]:
        shutil.copytree(case, work_directory / "cases" / case.name, copy_function=shutil.copyfile)
    train = [*COMMAND, "train", work_directory / "cases", "-o", work_directory / "model"]
    train += ["--member", "k_t", "--no-pretrained", "--steps"]
    first_s, resumed_s, longer_s = (
        time_command([*train, n])[0] for n in (1, 2, 3 + TRAINING_STEPS)
    )
    print(f"Training: {resumed_s:.0f} s for one step, {first_s:.0f} s with caching", end=" ")
    print(
        f"{TRAINING_CASE_COUNT} cases; then {TRAINING_STEPS / (longer_s - resumed_s):.1f} steps/s"
    )


def time_measure(data, source, work_directory):
    subprocess.run(
        [
            sys.executable,
            BENCHMARK_DIRECTORY / "measure_benchmark.py",
            data / "masks",
            str(MASK_COUNT),
        ],
        check=True,
    )


def time_cohort(data, source, work_directory):
    subprocess.run(
        [sys.executable, BENCHMARK_DIRECTORY / "cohort_benchmark.py", data, str(MASK_COUNT)],
        check=True,
    )


PARTS = {
    "paper": time_paper,
    "scans": time_scans,
    "batch": time_batch,
    "training": time_training,
    "measure": time_measure,
    "exports": time_exports,
    "cohort": time_cohort,
    "slicer": time_slicer,
}

if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    if len(sys.argv) < 2:
        sys.exit(f"{__doc__}The parts are {', '.join(PARTS)}.")
    if sys.argv[1] == "--call":
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
    else:
        data = Path(sys.argv[1]).resolve()
        # As pip does. Where Python may not write bytecode, each command would compile the library.
        compileall.compile_dir(ROOT / "KidneyTumorSegLib", quiet=1)
        with tempfile.TemporaryDirectory() as work_directory:
            for part in sys.argv[2:] or PARTS:
                start = time.perf_counter()
                PARTS[part](
                    data, data / "whole" / "case_00001" / "imaging.nii.gz", Path(work_directory)
                )
                print(f"[{part} took {time.perf_counter() - start:.0f} s]")
