"""Time the virtual resection of tumor 1: the first plan, and each later change of it.

python Testing/benchmarks/resection_benchmark.py MASK_OR_RESULT_DIRECTORY...
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from KidneyTumorSegLib import Case, open_case, read_mask

MARGINS_MM = (2, 8, 15)
PLANE_SHIFTS_MM = (-3, 4, 10)


def measure_update_seconds(case):
    """Return the CPU time of what the panel computes after a change: the table and the masks."""
    start = time.process_time()
    case.compare_resections(1)
    case.simulate_resection(1)
    return time.process_time() - start


def run_benchmark(path):
    case = open_case(path) if path.is_dir() else Case(read_mask(path))
    tumor = case.study_measurements.tumors[0]
    first_seconds = measure_update_seconds(case)
    margin_seconds = [measure_update_seconds(case.entering(margin_mm=mm)) for mm in MARGINS_MM]
    plane, *other_planes = case.compare_resections(1).options[2].planes
    plane_seconds = []
    for shift_mm in PLANE_SHIFTS_MM:
        point_mm = plane.point_ras_mm - shift_mm * np.array(plane.normal_ras)
        planes = [replace(plane, point_ras_mm=tuple(point_mm)), *other_planes]
        plane_seconds.append(measure_update_seconds(case.with_resection_plan(1, "plane", planes)))
    print(
        f"{path}: tumor {tumor.size_mm:.0f} mm, voxels {case.mask.spacing_mm.round(1)} mm; first"
        f" plan {first_seconds:.2f} s, slowest margin change {max(margin_seconds):.2f} s, slowest"
        f" plane change {max(plane_seconds):.2f} s"
    )


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        run_benchmark(Path(argument))
