"""Sensitivity of nephrometry and growth measurements to slice thickness and patient pose.

    python Testing/benchmarks/robustness_benchmark.py MASKS [COUNT]

Uses the last COUNT masks (default 30) with slices of at most 1 mm and a scored tumor under 50 mm.
"""

import sys
import time
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from helpers.perturbations import (
    add_partial_volume_rim,
    apply_rigid_transform,
    reslice_volume,
    scale_largest_tumor,
)

from KidneyTumorSegLib import Case, compare, read_mask
from KidneyTumorSegLib.growth.compare import MAX_SAME_PATIENT_DISTANCE_MM
from KidneyTumorSegLib.growth.kidney_registration import register_kidney_surfaces
from KidneyTumorSegLib.growth.time_points import load_time_point
from KidneyTumorSegLib.image.boxes import pad_box

# Growth and slice thickness of each simulated follow-up scan, in millimeters.
FOLLOW_UP_SCENARIOS = ((5, 1.5), (0, 3), (5, 3), (5, 5))


def iter_thin_slice_cases(mask_directory):
    for path in sorted(mask_directory.glob("case_*.nii.gz"), reverse=True):
        mask = read_mask(path)
        if mask.spacing_mm.max() <= 1:
            case = Case(mask)
            is_small = case.size_measurements.tumors[0].size_mm < 50
            if is_small and case.nephrometry_measurements.tumors[0].renal_score:
                yield case


def crop_to_tumor_kidney(case):
    labels = case.instances.labels
    return labels.crop(pad_box(case.instances.tumors[0].component.region.box, 10, labels))


def print_nephrometry_variability(masks):
    rows = []
    for mask in masks:
        variants = [reslice_volume(mask, slice_mm) for slice_mm in (1, 3, 5)]
        variants.append(add_partial_volume_rim(variants[0], 2))
        tumors = (Case(variant).nephrometry_measurements.tumors[0] for variant in variants)
        rows.append([(tumor.sinus_distance_mm, tumor.exophytic_share) for tumor in tumors])
    distances_mm, fractions = np.array(rows, float).transpose(2, 0, 1)
    print_errors("sinus distance over 1, 3 and 5 mm", np.ptp(distances_mm[:, :3], axis=1), 2)
    print_errors("exophytic fraction over 1, 3 and 5 mm", np.ptp(fractions[:, :3], axis=1), 0.1)
    print_errors("exophytic fraction with a 2 mm rim", fractions[:, 3] - fractions[:, 0], 0.1)


def print_growth_errors(masks):
    rng, cpu_seconds = np.random.default_rng(0), []
    errors_mm = {scenario: [] for scenario in FOLLOW_UP_SCENARIOS}
    for mask in masks:
        baseline = Case(mask)
        scale = 1 + 5 / baseline.size_measurements.tumors[0].size_mm
        masks_by_growth = {0: mask, 5: scale_largest_tumor(mask, scale)}
        for growth_mm, slice_mm in FOLLOW_UP_SCENARIOS:
            pose = rng.uniform(-12, 12, 3), rng.uniform(-40, 40, 3)
            spacing_mm = (0.9, 0.9, slice_mm)
            follow_up = Case(apply_rigid_transform(masks_by_growth[growth_mm], *pose, spacing_mm))
            start = time.process_time()
            lesion = compare(baseline, follow_up).tumors[0]
            cpu_seconds.append(time.process_time() - start)
            changes_mm = (lesion.size_change_mm, lesion.sizes_mm[1] - lesion.sizes_mm[0])
            errors_mm[growth_mm, slice_mm].append(np.array(changes_mm, float) - growth_mm)
    for (growth_mm, slice_mm), scenario_errors_mm in errors_mm.items():
        robust_mm, naive_mm = np.transpose(scenario_errors_mm)
        print_errors(f"growth of {growth_mm} mm in {slice_mm} mm slices", robust_mm, 1)
        print_errors("  as the difference of size_mm", naive_mm, 1)
    print(f"compare: median {np.median(cpu_seconds):.2f} s of CPU for one kidney")


def print_interpatient_distances(cases):
    surfaces = [load_time_point(case).kidney_surfaces for case in cases]
    distances_by_pair = [
        [kidney.mean_distance_mm for kidney in register_kidney_surfaces(*pair)]
        for pair in pairwise(surfaces)
    ]
    groups = {
        "patients": [np.mean(distances_mm) for distances_mm in distances_by_pair if distances_mm],
        "single kidneys": np.concatenate(distances_by_pair),
    }
    for name, distances_mm in groups.items():
        accepted_count = sum(mm <= MAX_SAME_PATIENT_DISTANCE_MM for mm in distances_mm)
        print(
            f"{len(distances_mm)} pairs of different {name}: minimum {min(distances_mm):.2f} mm;"
            f" {accepted_count} falsely accepted"
        )


def print_errors(name, errors, tolerance):
    magnitudes = np.abs(errors).round(2)
    print(
        f"{name}: median {np.nanmedian(magnitudes):.2f}, maximum {np.nanmax(magnitudes):.2f};"
        f" within {tolerance} in {(magnitudes <= tolerance).sum()} of {len(magnitudes)}",
        flush=True,
    )


def main(mask_directory, case_count="30"):
    cases = list(islice(iter_thin_slice_cases(Path(mask_directory)), int(case_count)))
    masks = list(map(crop_to_tumor_kidney, cases))
    print_nephrometry_variability(masks)
    print_growth_errors(masks)
    print_interpatient_distances(cases)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
