"""Measures the results in docs/anatomy.md.

python Testing/benchmarks/anatomy_benchmark.py trees
python Testing/benchmarks/anatomy_benchmark.py real DATA
"""

import csv
import itertools
import sys
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from helpers import studies

from KidneyTumorSegLib import InputError, segment
from KidneyTumorSegLib.image.grid_resampling import (
    create_axis_aligned_grid,
    get_corners_ras_mm,
    resample_mask_to_grid,
    resample_to_grid,
)
from KidneyTumorSegLib.multiphase.registration import (
    KidneyTemplate,
    RegistrationFailure,
    register_kidneys,
)

# Thinner slices are noisier.
NOISE_HU_BY_SLICE_MM = {0.5: 35, 1: 25, 1.5: 20, 2: 18, 2.5: 15, 3: 12}
# Each pair is fixed:moving.
SAME_STUDY_PAIRS = """hcc002_phase1:hcc002_phase2 hcc007a_phase1:hcc007a_phase2
hcc007b_phase1:hcc007b_phase2 hcc005a_arterial:hcc005a_portal hcc005a_arterial:hcc005a_unenhanced
hcc015_arterial:hcc015_portal case_00001:kits00001_late case_00001:kits00001_unenhanced"""
OTHER_STUDY = "hcc007a_phase1:hcc007b_phase1 hcc005a_arterial:hcc005b_arterial hcc009a:hcc009b"
OTHER_PATIENT = """hcc002_phase1:hcc007a_phase2 hcc015_arterial:hcc005a_portal hcc006:hcc009a
case_00001:hcc015_portal hcc048_portal:pancreasct0020 pancreasct0001:pseudophi_nephro
pelvicref002:tcga_thca_a4ma"""


def benchmark_synthetic_trees():
    """Score each tree at each slice spacing, with and without a rib and calcified plaque."""
    for slice_mm, noise_hu in NOISE_HU_BY_SLICE_MM.items():
        exact_counts, errors = [], []
        for name, add_confounders in itertools.product(studies.ARTERIAL_TREES, (False, True)):
            arteries = studies.ARTERIAL_TREES[name]
            phase = studies.generate_phase(
                "arterial", arteries, slice_mm, noise_hu, add_confounders
            )
            case = studies.analyze_study(phase)
            exact_counts.append(case.study_measurements.kidneys[0].arteries == len(arteries))
            errors.append(_compute_max_territory_error(case, phase, arteries))
            if not exact_counts[-1] or errors[-1] > 0.05:
                artery_count = case.study_measurements.kidneys[0].arteries
                label = name + " with confounders" * add_confounders
                print(f"  {label}: {artery_count} arteries, error {errors[-1]:.3f}")
        accurate_count = sum(error <= 0.05 for error in errors)
        print(f"{slice_mm} mm: {sum(exact_counts)} of {len(exact_counts)} counts exact;", end=" ")
        print(
            f"{accurate_count} with every territory within 5%, median {np.median(errors):.3f}",
            flush=True,
        )


def _compute_max_territory_error(case, phase, arteries):
    expected, errors = studies.compute_true_territory_fractions(phase, arteries), []
    for artery in arteries:
        for name in artery.branch_names:
            try:
                (fraction,) = case.clamp([artery.get_branch_points_mm(name)[1]]).parenchyma_shares
            except InputError:
                fraction = 0
            errors.append(abs(fraction - expected[name]))
    return max(errors)


def benchmark_real_scans(data):
    """Segment each scan, print its phase and artery counts, and register the scan pairs."""
    data, instances_by_name, phases = Path(data), {}, Counter()
    with (data / "bodies" / "scans.csv").open(newline="") as file:
        sources = {row["name"]: row for row in csv.DictReader(file)}
    paths = [data / "whole" / "case_00001", *sorted(data.glob("unlabelled/*.nii.gz"))]
    paths += [data / f"bodies/{n}.nii.gz" for n, row in sources.items() if row["kidneys"] != "none"]
    for path in (data / "dicom" / "three_phases", *paths):
        name, case = path.name.removesuffix(".nii.gz"), segment(path)
        instances_by_name[name], measurements = case.instances, case.measurements
        phase, stated_phase = (
            measurements.phases[0].phase,
            sources.get(name, {}).get("phase", "not stated"),
        )
        phases[stated_phase, phase] += bool(measurements.kidneys)
        print(f"{name}, {case.ct.spacing_mm.max():.1f} mm: {phase}; its source: {stated_phase}")
        for kidney in measurements.kidneys if phase == "arterial" else ():
            print(f"  {kidney.side} arteries: {kidney.arteries or kidney.withheld['arteries']}")
    print("(stated phase, classified phase):", dict(+phases))

    def iter_pairs(text):
        for pair in text.split():
            print(pair, end=" ")
            yield [instances_by_name[name] for name in pair.split(":")]

    dice = []
    for fixed, moving in iter_pairs(SAME_STUDY_PAIRS):
        pair_dice = list(_iter_registered_dice(fixed, moving))
        print("Dice of the kidneys that are used:", np.round(pair_dice, 3))
        dice += pair_dice
    print(
        f"{len(dice)} kidneys: minimum, median, maximum", np.percentile(dice, [0, 50, 100]).round(3)
    )
    for fixed, moving in iter_pairs(f"{OTHER_STUDY} {OTHER_PATIENT}"):
        result = register_kidneys(
            fixed.scan, [region.labels for region in fixed.regions[:2]], moving.scan
        )
        print("rejected" if isinstance(result, RegistrationFailure) else "NOT REJECTED")


def _iter_registered_dice(fixed, moving):
    """Yield the Dice of each validly registered kidney with the segmentation of `moving`."""
    for region in fixed.regions[:2]:
        registration = KidneyTemplate(fixed.scan, region.labels).register(moving.scan)
        grid = create_axis_aligned_grid(get_corners_ras_mm(region.labels), 2, 10)
        covered = np.isfinite(
            resample_to_grid(moving.scan, grid, registration.transform, np.nan).array
        )
        covered &= np.isfinite(resample_to_grid(fixed.scan, grid, fill_value=np.nan).array)
        fixed_mask = resample_mask_to_grid(region.labels, grid).array & covered
        moving_mask = (
            resample_mask_to_grid(moving.labels, grid, registration.transform).array & covered
        )
        if registration.is_valid:
            yield (
                2 * (fixed_mask & moving_mask).sum() / max(1, fixed_mask.sum() + moving_mask.sum())
            )


if __name__ == "__main__":
    {"trees": benchmark_synthetic_trees, "real": benchmark_real_scans}[sys.argv[1]](*sys.argv[2:])
