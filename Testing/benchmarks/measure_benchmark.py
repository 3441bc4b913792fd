"""Time the measurement stages on a cohort, and print the statistics in docs/measurements.md.

    python Testing/benchmarks/measure_benchmark.py MASKS [COUNT]

MASKS is a directory of `case_NNNNN.nii.gz` files with `clinical.csv`. Times exclude file reading.
`model_labelled_scores.csv` has the points that a model assigned from images of 60 of those masks.
With COUNT, only that many masks are timed, and no statistics are printed.
"""

import csv
import math
import sys
import time
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu, spearmanr

from KidneyTumorSegLib import Case, read_mask
from KidneyTumorSegLib.measurement.staging import get_t_category
from KidneyTumorSegLib.planning import egfr

PREDICTORS = {
    "size": lambda tumor: tumor.size_mm,
    "R.E.N.A.L.": lambda tumor: tumor.renal_score,
    "PADUA, lower bound": lambda tumor: tumor.padua_range[0],
    "contact area": lambda tumor: tumor.contact_area_cm2,
    "centrality index, negated": lambda tumor: -tumor.centrality_index,
}
# Cached properties of `Case`. Each reuses the previous one.
TIMED_PROPERTIES = ("size_measurements", "nephrometry_measurements", "measurements")
RADICAL, PARTIAL = "radical_nephrectomy", "partial_nephrectomy"
# An earlier eGFR reflects acute kidney injury, not the new baseline.
MIN_POSTOPERATIVE_DAYS = 30
# Excludes one outlier with an eGFR of 5; the next lowest is 38.
KIDNEY_FAILURE_EGFR = 15


def time_property(case, name):
    """Return the wall-clock and CPU seconds of the first access to a cached property."""
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    getattr(case, name)
    return time.perf_counter() - wall_start, time.process_time() - cpu_start


def parse_number(text):
    """Return NaN for an empty or censored field, such as `>=90`."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def print_score_coverage(cases):
    tumors = [measurements.tumors[0] for measurements, _ in cases]
    scored = [tumor for tumor in tumors if tumor.renal_points]
    print(f"{len(cases)} masks measured; the largest tumor has scores in {len(scored)}")
    for tumor, (_, row) in zip(tumors, cases, strict=True):
        if not tumor.renal_points:
            print(f"  {row['case_id']}: {tumor.withheld['renal_score']}")
    for name in "RENL":
        counts = Counter(tumor.renal_points[name] for tumor in scored)
        print(f"  {name} 1, 2, 3: {counts[1]}, {counts[2]}, {counts[3]}")
    code_sets = ({warning.code for warning in measurements.warnings} for measurements, _ in cases)
    print("  warnings:", Counter(code for codes in code_sets for code in codes))


def print_size_errors(cases):
    recorded_mm = np.array([10 * parse_number(row["radiographic_size"]) for _, row in cases])
    is_recorded = np.isfinite(recorded_mm)
    expected_mm = recorded_mm[is_recorded]
    tumors = [measurements.tumors[0] for measurements, _ in cases]
    for field_name in ("size_mm", "axial_long_axis_mm", "max_diameter_mm"):
        measured_mm = np.array([getattr(tumor, field_name) for tumor in tumors])[is_recorded]
        errors = measured_mm - expected_mm
        pairs = zip(measured_mm, expected_mm, strict=True)
        agreement = np.mean([get_t_category(a) == get_t_category(b) for a, b in pairs])
        print(
            f"{field_name} against the recorded size, n={len(errors)}:"
            f" bias {errors.mean():+.1f} mm, median error {np.median(abs(errors)):.1f} mm,"
            f" same T category {agreement:.1%}, underestimated by 10 mm {(errors < -10).sum()}"
        )


def compute_auc(values, is_positive):
    pair_count = is_positive.sum() * (~is_positive).sum()
    test = mannwhitneyu(values[is_positive], values[~is_positive], method="asymptotic")
    return test.statistic / pair_count


def select_scored_tumors(cases, *procedures):
    return [
        (measurements.tumors[0], row)
        for measurements, row in cases
        if measurements.tumors[0].renal_points and row["surgical_procedure"] in procedures
    ]


def print_procedure_auc(cases):
    tumors, rows = zip(*select_scored_tumors(cases, RADICAL, PARTIAL), strict=True)
    is_radical = np.array([row["surgical_procedure"] == RADICAL for row in rows])
    print(
        f"AUC for {is_radical.sum()} radical against {(~is_radical).sum()} partial, 95% interval:"
    )
    resamples = np.random.default_rng(0).integers(len(rows), size=(1000, len(rows)))
    for name, get_value in PREDICTORS.items():
        values = np.array(list(map(get_value, tumors)))
        aucs = [compute_auc(values[indices], is_radical[indices]) for indices in resamples]
        low, high = np.percentile(aucs, [2.5, 97.5])
        auc, partial_mean = compute_auc(values, is_radical), values[~is_radical].mean()
        print(f"  {name}: {auc:.3f} ({low:.2f} to {high:.2f}); partial mean {partial_mean:.1f}")
    locations = (tumor.renal_points["L"] for tumor, _ in select_scored_tumors(cases, PARTIAL))
    print("  L in partial nephrectomies:", Counter(locations))


def print_ischemia_correlation(cases):
    partials = select_scored_tumors(cases, PARTIAL)
    pairs = [(tumor, parse_number(row["ischemia_time"])) for tumor, row in partials]
    tumors, minutes = zip(*(pair for pair in pairs if pair[1] > 0), strict=True)
    print(f"Spearman correlation with ischemia time, in {len(tumors)} clamped partial:")
    for name, get_value in PREDICTORS.items():
        rho, p_value = spearmanr(list(map(get_value, tumors)), minutes)
        print(f"  {name}: {rho:.2f} (p {p_value:.1g})")


def print_model_label_agreement(cases):
    tumors = {row["case_id"]: measurements.tumors[0] for measurements, row in cases}
    with Path(__file__).with_name("model_labelled_scores.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["case_id"] in tumors]
    for set_name, name in product(("first", "second"), "ENL"):
        set_rows = [row for row in rows if row["set"] == set_name]
        computed = [tumors[row["case_id"]].components[name].value or math.nan for row in set_rows]
        differences = Counter(np.subtract(computed, [int(row[name]) for row in set_rows]).tolist())
        print(f"{name} minus model-labelled points, {set_name} set: {sorted(differences.items())}")


def get_postoperative_egfr(row):
    for test in ("first", "last"):
        if parse_number(row[f"{test}_postop_days"]) >= MIN_POSTOPERATIVE_DAYS:
            return parse_number(row[f"{test}_postop_egfr"])
    return math.nan


def print_egfr_validation(cases):
    for procedure, field_name in ((RADICAL, "egfr"), (PARTIAL, "egfr_partial")):
        samples = []
        for measurements, row in cases:
            before, after = parse_number(row["last_preop_egfr"]), get_postoperative_egfr(row)
            is_usable = before >= KIDNEY_FAILURE_EGFR and after > 0
            estimate = is_usable and getattr(
                egfr.add_egfr_estimates(measurements, before), field_name
            )
            if estimate and row["surgical_procedure"] == procedure:
                clinical = predict_egfr_without_imaging(row, before)
                samples.append(
                    (before, estimate.after, estimate.low, estimate.high, after, clinical)
                )
        before, predicted, low, high, after, clinical = np.array(samples).T
        print(f"eGFR after {procedure}, n={len(after)}, from {before.min()} to {before.max()}:")
        print_egfr_errors("from the remaining parenchyma", predicted, after)
        print(f"  within the prediction interval: {((after >= low) & (after <= high)).sum()}")
        factors = (before @ after - before * after) / (before @ before - before**2)
        print_egfr_errors("fixed fraction, leave-one-out", factors * before, after)
        print_egfr_errors("published, without imaging", clinical, after)


def predict_egfr_without_imaging(row, preoperative_egfr):
    """Apply the Cleveland Clinic's equation to the patient's clinical record."""
    is_radical = row["surgical_procedure"] == RADICAL
    is_large = parse_number(row["radiographic_size"]) > 7
    age, has_diabetes = parse_number(row["age_at_nephrectomy"]), row["diabetes"] == "True"
    baseline = 35 + 0.65 * preoperative_egfr
    return baseline - 18 * is_radical - 0.25 * age + 3 * is_large - 2 * has_diabetes


def print_egfr_errors(name, predicted, observed):
    errors, (low, high) = predicted - observed, np.percentile(observed / predicted, [5, 95])
    print(
        f"  {name}: bias {errors.mean():+.1f}, mean absolute error {abs(errors).mean():.2f},"
        f" 90% between {low:.2f} and {high:.2f} times the estimate"
    )


def main(mask_directory, case_count=None):
    cases, timings = [], {name: [] for name in TIMED_PROPERTIES}
    with (mask_directory / "clinical.csv").open(newline="") as file:
        for row in list(csv.DictReader(file))[: case_count and int(case_count)]:
            case = Case(read_mask(mask_directory / f"{row['case_id']}.nii.gz"))
            for name, seconds in timings.items():
                seconds.append(time_property(case, name))
            cases.append((case.measurements, row))
    for name, seconds in timings.items():
        (wall, cpu), slowest = np.median(seconds, axis=0), np.max(seconds, axis=0)[0]
        print(f"{name}: median {wall:.2f} s ({cpu:.2f} s of CPU), slowest {slowest:.2f} s")
    if case_count:
        return
    print_score_coverage(cases)
    print_size_errors(cases)
    print_procedure_auc(cases)
    print_ischemia_correlation(cases)
    print_model_label_agreement(cases)
    print_egfr_validation(cases)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), *sys.argv[2:])
