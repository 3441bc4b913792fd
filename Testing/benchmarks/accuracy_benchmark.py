"""The model card's figures, on the validation patients.

./run accuracy DATA [MODEL [slabs | noise | clicks | slices | bodies | case1 | robustness ...]]
"""

import csv
import sys
from pathlib import Path
from statistics import fmean

import numpy as np

from KidneyTumorSegLib import measure, read_scan, segment
from KidneyTumorSegLib.datasets.labeled_scans import find_labeled_scans, read_patient_list
from KidneyTumorSegLib.evaluation.evaluate import (
    EvaluationOptions,
    evaluate_model,
    summarize_metrics,
)
from KidneyTumorSegLib.evaluation.robustness import run_robustness_trials
from KidneyTumorSegLib.models.loading import load_model

OTHER_TUMOR_FREE_SCANS = (
    "unlabelled/hcc009a.nii.gz",
    "unlabelled/hcc009b.nii.gz",
    "dicom/abdomen",
    "dicom/tilted_uneven_head",
)
SLICE_VALIDATION_NUMBERS = range(400, 587)
SIZE_RANGES_MM = ((0, 25), (25, 40), (40, 70), (70, np.inf))
TRIAL_COUNT, SMALL_TUMOR_COUNT = 5, 10


def print_metrics(title, rows):
    if not rows:
        return
    summary = summarize_metrics(rows)
    print(f"{title}, {len(rows)} cases")
    for name in ("kidney_and_tumor_dice", "tumor_dice", "size_error_mm"):
        if summary["mean"].get(name) is not None:
            print(f"  {name}:", *(f"{kind} {values[name]:.3f}" for kind, values in summary.items()))
    counts = [name for name in rows[0] if name.endswith(("tumors", "lesions", "category"))]
    print("  " + ", ".join(f"{name} {sum(row[name] or 0 for row in rows)}" for name in counts))


def evaluate_cases(title, cases, model, **options):
    evaluations = list(evaluate_model(cases, model, EvaluationOptions(**options)))
    for member in evaluations[0].member_metrics:
        print_metrics(f"{title}, {member}", [item.member_metrics[member] for item in evaluations])
    rows = [evaluation.metrics for evaluation in evaluations]
    print_metrics(title, rows)
    return rows


def find_validation_slabs(data):
    cases = find_labeled_scans([data / "slabs"])
    patients, _ = read_patient_list(data / "validation.txt", cases)
    return [case for case in cases if case.patient in patients]


def print_findings(name, scan, model):
    result = segment(scan, model, outlines_only=True).measurements
    print(
        f"{name}: kidneys {[round(kidney.volume_ml) for kidney in result.kidneys]} mL,"
        f" tumors {[(tumor.side, tumor.size_mm) for tumor in result.tumors]},"
        f" possible lesions {[item.axial_long_axis_mm for item in result.possible_lesions]}"
    )


def report_slabs(data, model):
    rows = evaluate_cases("Slabs", find_validation_slabs(data), model)
    for low_mm, high_mm in SIZE_RANGES_MM:
        in_range = [row for row in rows if low_mm <= row["true_size_mm"] < high_mm]
        print_metrics(f"{low_mm} to {high_mm} mm", in_range)
    for is_flagged in (True, False):
        if dice := [row["tumor_dice"] for row in rows if row["check_outline"] is is_flagged]:
            print(f"Flagged for review {is_flagged}: {len(dice)} tumors, Dice {fmean(dice):.2f}")


def report_noise(data, model):
    evaluate_cases("Slabs with 25 HU of noise", find_validation_slabs(data), model, noise_hu=25)


def report_clicks(data, model):
    cases = find_validation_slabs(data)
    evaluate_cases("Slabs after three clicks", cases, model, corrective_click_count=3)


def report_slices(data, model):
    cases = find_labeled_scans([data / "middle_slices"])
    cases = [case for case in cases if int(case.patient[5:]) in SLICE_VALIDATION_NUMBERS]
    evaluate_cases("Single slices", cases, model)


def report_bodies(data, model):
    with (data / "bodies" / "scans.csv").open() as file:
        names = [row["name"] for row in csv.DictReader(file) if row["use"] == "validation"]
    for name in (*(f"bodies/{name}.nii.gz" for name in names), *OTHER_TUMOR_FREE_SCANS):
        print_findings(name, data / name, model)


def report_case_1(data, model):
    (case,) = find_labeled_scans([data / "whole"])
    evaluate_cases("Whole scan", [case], model)
    print("True sizes:", [tumor.size_mm for tumor in measure(case.labels_path).tumors])
    print_findings("3 mm", case.scan_path, model)
    for series in sorted((data / "dicom" / "three_phases").iterdir()):
        print_findings(f"three_phases/{series.name}", series, model)
    for phase in ("late", "unenhanced"):
        print_findings(phase, data / "unlabelled" / f"kits00001_{phase}.nii.gz", model)


def report_robustness(data, model):
    """Perturb case 1, and the validation slabs with the smallest tumors."""
    slabs = sorted(
        find_validation_slabs(data), key=lambda case: measure(case.labels_path).tumors[0].size_mm
    )
    all_trials = []
    for seed, case in enumerate(
        [*find_labeled_scans([data / "whole"]), *slabs[:SMALL_TUMOR_COUNT]]
    ):
        trials = run_robustness_trials(read_scan(case.scan_path), model, TRIAL_COUNT, seed)
        all_trials += trials
        for trial in (trial for trial in trials if not trial.is_stable):
            print(case.patient, trial)
    stable_count = sum(trial.is_stable for trial in all_trials)
    vanished_count = sum(trial.vanished_count for trial in all_trials)
    print(f"{stable_count} of {len(all_trials)} trials stable; {vanished_count} tumors vanished")


PARTS = {
    "slabs": report_slabs,
    "noise": report_noise,
    "clicks": report_clicks,
    "slices": report_slices,
    "bodies": report_bodies,
    "case1": report_case_1,
    "robustness": report_robustness,
}


def main(data, model="bundled", *parts):
    model = load_model(model)
    print(model.version, model.device)
    for part in parts or PARTS:
        PARTS[part](Path(data), model)


if __name__ == "__main__":
    main(*sys.argv[1:])
