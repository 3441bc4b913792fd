"""A generated kidney with tubular arteries, a vein and a calyx at known positions.

The left kidney is an ellipsoid around (-70, 0, 0). Its artery divides in the sinus at (-55, 0, 0)
into an upper and a lower branch. They are mirror images, so each supplies one half of the kidney.
"""

from functools import cache
from itertools import pairwise

import numpy as np

from helpers.shapes import BOTH_KIDNEYS, create_ct_for_mask, draw_mask, make_ellipsoid
from KidneyTumorSegLib import Case
from KidneyTumorSegLib.image.grid_resampling import crop_to_foreground
from KidneyTumorSegLib.terminology.lumens import (
    AORTA,
    COLLECTING_SYSTEM,
    RENAL_ARTERIES,
    RENAL_VEINS,
)

# The tumor's center is on the lateral surface of the kidney, at z = 0.
LATERAL_TUMOR = ((-100, 0, 0), 12)
UPPER_POLE_TUMOR = ((-70, 0, 55), 10)
UPPER_BRANCH = [(-55, 0, 0), (-70, 0, 15), (-70, 0, 40)]
LOWER_BRANCH = [(-55, 0, 0), (-70, 0, -15), (-70, 0, -40)]
# The calyx ends 5 mm from the lateral tumor. The vein runs along z, 9 mm from it.
CALYX = ([(-60, 0, 0), (-80, 0, 0)], 3)
VEIN = ([(-80, 11.5, -30), (-80, 11.5, 30)], 2)


def make_tube(points, radius):
    """Return the predicate of the voxels within `radius` of a polyline."""

    def is_inside(*ras):
        inside = False
        for start, end in pairwise(np.array(points, float)):
            offsets = [value - origin for value, origin in zip(ras, start, strict=True)]
            pairs = list(zip(offsets, end - start, strict=True))
            fraction = (sum(o * step for o, step in pairs) / np.sum((end - start) ** 2)).clip(0, 1)
            inside = inside | (sum((o - fraction * step) ** 2 for o, step in pairs) < radius**2)
        return inside

    return is_inside


@cache
def draw_lumens(spacing=(1, 1, 1), axes="axial"):
    """Return the aorta, left renal artery, vein and calyx."""
    tubes = {
        AORTA: [([(0, 0, -40), (0, 0, 40)], 9)],
        RENAL_ARTERIES: [([(-9, 0, 0), (-55, 0, 0)], 3), (UPPER_BRANCH, 2), (LOWER_BRANCH, 2)],
        RENAL_VEINS: [VEIN],
        COLLECTING_SYSTEM: [CALYX],
    }
    grid = {"low": (-90, -15, -50), "high": (12, 18, 50), "spacing": spacing, "axes": axes}
    return {
        name: crop_to_foreground(draw_mask([(make_tube(*tube), 1) for tube in items], **grid))
        for name, items in tubes.items()
    }


@cache
def create_resection_case(*tumors, has_lumens=True, spacing=(1, 1, 1), axes="axial"):
    """Return a case of both kidneys, with a CT and these (center, radius) tumors."""
    shapes = [*BOTH_KIDNEYS, *((make_ellipsoid(*tumor), 2) for tumor in tumors)]
    mask = draw_mask(shapes, (-120, -30, -62), (105, 30, 72), spacing, axes)
    lumens = draw_lumens(spacing, axes) if has_lumens else {}
    return Case(mask, ct=create_ct_for_mask(mask), lumens=lumens)
