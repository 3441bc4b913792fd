"""Synthetic multiphase studies of one right kidney, with known arteries, urine and tumor."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from KidneyTumorSegLib import Case, Volume
from KidneyTumorSegLib.image.grid_resampling import (
    create_axis_aligned_grid,
    find_box_containing_points,
    get_foreground_points_mm,
)
from KidneyTumorSegLib.io.additional_phases import attach_phases
from KidneyTumorSegLib.pipeline import add_multiphase_analysis

AORTA_CENTER_MM, AORTA_RADIUS_MM = np.array([-8.0, 0, 0]), 10
KIDNEY_CENTER_MM, KIDNEY_RADII_MM = np.array([72.0, -26, 0]), (28, 24, 50)
TUMOR_CENTER_MM, TUMOR_RADIUS_MM = np.array([92.0, -26, -26]), 13
# Blood, cortex, medulla, vein, tumor and urine.
PHASE_HU = {
    "unenhanced": (42, 32, 30, 42, 30, 8),
    "arterial": (320, 170, 80, 150, 130, 8),
    "nephrographic": (140, 160, 150, 140, 90, 8),
    "excretory": (90, 110, 110, 90, 60, 600),
}
BRANCH_ENDPOINTS_MM = {
    "upper": (74, -26, 28),
    "anterior": (78, -16, 0),
    "posterior": (76, -37, 2),
    "lower": (74, -26, -28),
}
CALYX_END_MM = np.array([70.0, -26, -16])


@dataclass(frozen=True)
class SyntheticArtery:
    """An artery from the aorta that divides after `trunk_mm` into the named branches."""

    origin_z_mm: float
    branch_names: tuple[str, ...]
    radius_mm: float = 2.6
    trunk_mm: float = 38
    origin_y_mm: float = 0

    @property
    def origin(self):
        return np.array([AORTA_CENTER_MM[0] + AORTA_RADIUS_MM, self.origin_y_mm, self.origin_z_mm])

    @property
    def bifurcation(self):
        """RAS position of the first bifurcation."""
        direction = (
            np.array(
                [
                    48,
                    self.origin_y_mm - 20,
                    np.mean([BRANCH_ENDPOINTS_MM[name][2] for name in self.branch_names]) * 0.6,
                ]
            )
            - self.origin
        )
        return self.origin + direction * self.trunk_mm / np.linalg.norm(direction)

    def get_branch_points_mm(self, name):
        x, y, z = BRANCH_ENDPOINTS_MM[name]
        return [self.bifurcation, np.array([54, (y - 22) / 2, 0.6 * z]), np.array([x, y, z], float)]


SINGLE_ARTERY = (SyntheticArtery(8, tuple(BRANCH_ENDPOINTS_MM)),)
EARLY_BRANCHING = (SyntheticArtery(8, tuple(BRANCH_ENDPOINTS_MM), trunk_mm=10),)
TWO_ARTERIES = (
    SyntheticArtery(12, ("upper", "anterior", "posterior")),
    SyntheticArtery(-24, ("lower",), 1.6),
)
THREE_ARTERIES = (
    SyntheticArtery(26, ("upper",), 1.6),
    SyntheticArtery(4, ("anterior", "posterior")),
    SyntheticArtery(-30, ("lower",), 1.6),
)
ADJACENT_ARTERIES = (
    SyntheticArtery(10, ("upper", "anterior", "posterior")),
    SyntheticArtery(3, ("lower",), 1.8),
)
# The upper artery runs to the lower pole, and touches the other artery.
CROSSING_ARTERIES = (
    SyntheticArtery(14, ("lower",), 1.8, origin_y_mm=4.6),
    SyntheticArtery(-4, ("upper", "anterior", "posterior")),
)
ARTERIAL_TREES = {
    "single": SINGLE_ARTERY,
    "early_branching": EARLY_BRANCHING,
    "two": TWO_ARTERIES,
    "three": THREE_ARTERIES,
    "adjacent": ADJACENT_ARTERIES,
    "crossing": CROSSING_ARTERIES,
}


@dataclass(frozen=True, eq=False)
class SyntheticPhase:
    scan: Volume
    mask: Volume


def generate_phase(
    phase,
    arteries=SINGLE_ARTERY,
    slice_mm=2,
    noise_hu=10,
    add_confounders=False,
    shift_mm=(0, 0, 0),
    tumor_hu=None,
):
    """Generate one phase and its ground-truth mask.

    Args:
        phase: A key of `PHASE_HU`.
        arteries: The renal arteries.
        slice_mm: Slice thickness and spacing.
        noise_hu: Standard deviation of the noise.
        add_confounders: Whether to add a rib and calcified plaque.
        shift_mm: Respiratory displacement, which moves only the kidney.
        tumor_hu: Attenuation of the tumor, in place of that in `PHASE_HU`.
    """
    blood, cortex, medulla, vein, tumor, urine = PHASE_HU[phase]
    oversampling = max(1, round(slice_mm))
    grid = create_axis_aligned_grid(
        np.array([[-48, -84, -66], [116, 34, 66]]), (slice_mm / oversampling, 1, 1)
    )
    image = grid.with_array(np.full(grid.array.shape, -100, np.float32))
    labels, shift = grid.with_array(np.zeros(grid.array.shape, np.uint8)), np.array(shift_mm)

    def paint_ellipsoid(center, radii, value, label=0):
        box, (x, y, z) = _get_box_coordinates(
            image, center - np.array(radii), center + np.array(radii)
        )
        offsets = zip((x, y, z), center, radii, strict=True)
        mask = (
            sum(
                ((coordinate - center_mm) / radius) ** 2
                for coordinate, center_mm, radius in offsets
            )
            < 1
        )
        image.array[box][mask], labels.array[box][mask] = value, label

    def paint_tube(points, radius_mm, value):
        for start, end in pairwise(np.array(points, float)):
            ends = (np.minimum(start, end) - radius_mm - 1, np.maximum(start, end) + radius_mm + 1)
            box, axes = _get_box_coordinates(image, *ends)
            offsets = np.stack(np.broadcast_arrays(*axes), axis=-1) - start
            fraction = (offsets @ (end - start) / np.sum((end - start) ** 2)).clip(0, 1)
            distances_mm = np.linalg.norm(offsets - fraction[..., None] * (end - start), axis=-1)
            image.array[box] += (radius_mm + 0.5 - distances_mm).clip(0, 1) * (
                value - image.array[box]
            )

    infinite_mm = 1e4
    paint_ellipsoid(np.array([0, -76, 0]), (46, 14, infinite_mm), 50)
    for radii, value in (((20, 17, infinite_mm), 650), ((18, 15, infinite_mm), 200)):
        paint_ellipsoid(np.array([0, -29, 0]), radii, value)
    paint_ellipsoid(np.array([0, -58, 0]), (12, 12, infinite_mm), 450)
    paint_ellipsoid(KIDNEY_CENTER_MM + shift, KIDNEY_RADII_MM, cortex, 1)
    paint_ellipsoid(KIDNEY_CENTER_MM + shift, np.array(KIDNEY_RADII_MM) - 7, medulla, 1)
    paint_ellipsoid(KIDNEY_CENTER_MM + shift - (16, -3, 0), (20, 10, 24), -80)
    paint_ellipsoid(
        TUMOR_CENTER_MM + shift, (TUMOR_RADIUS_MM,) * 3, tumor if tumor_hu is None else tumor_hu, 2
    )
    paint_tube([(22, 16, -70), (22, 16, 70)], 9, 0.6 * vein + 17)
    paint_tube([(22, 14, -4), (48, -10, -4), (62, -18, -6)], 4.5, vein)
    pelvis = np.array([58, -28, -4]) + shift
    paint_tube([(36, -24, -66), np.array([42, -26, -20]) + shift, pelvis], 2, urine)
    paint_tube([np.array([68, -26, 14]) + shift, pelvis, CALYX_END_MM + shift], 3.5, urine)
    paint_ellipsoid(AORTA_CENTER_MM, (AORTA_RADIUS_MM, AORTA_RADIUS_MM, infinite_mm), blood)
    paint_tube([(-8, 8, 34), (-8, 24, 26), (-4, 28, -50)], 3.2, blood)
    for artery in arteries:
        paint_tube([artery.origin - (3, 0, 0), artery.bifurcation], artery.radius_mm, blood)
        for name in artery.branch_names:
            paint_tube(artery.get_branch_points_mm(name), 1.5, blood)
    if add_confounders:
        # A rib from the aortic wall to the posterior kidney, and plaque at the first ostium.
        paint_tube([(2, -8, 44), (40, -44, 34), (72, -51, 20), (104, -44, 8)], 4, 700)
        paint_ellipsoid(arteries[0].origin - (0.5, 0, -4.5), (2, 4, 2.5), 900)
        paint_ellipsoid(np.array([-1, 7, -45]), (3, 3, 6), 800)

    slice_count = len(image.array) // oversampling
    hu = (
        image.array[: slice_count * oversampling]
        .reshape(slice_count, oversampling, *image.array.shape[1:])
        .mean(axis=1)
    )
    hu = ndimage.gaussian_filter(hu, (0, 0.6, 0.6))
    hu += noise_hu * np.random.default_rng(slice_count).standard_normal(hu.shape, np.float32)
    affine = grid.affine @ np.array([[oversampling, 0, 0, (oversampling - 1) / 2], *np.eye(4)[1:]])
    mask = labels.array[oversampling // 2 :: oversampling][:slice_count]
    return SyntheticPhase(Volume(hu.astype(np.int16), affine), Volume(mask, affine))


def _get_box_coordinates(volume, low_mm, high_mm):
    """Return the box between two RAS corners, and the open x, y and z grids of its voxels."""
    box = find_box_containing_points(volume, np.array([low_mm, high_mm]))
    indices = np.ogrid[box]
    return box, [
        volume.affine[row, 2 - row] * indices[2 - row] + volume.affine[row, 3] for row in range(3)
    ]


def analyze_study(segmented, *other_phases):
    """Return the case that `segment` would produce if the model predicted the ground truth."""
    scans = [replace(phase.scan, series=str(n)) for n, phase in enumerate(other_phases, start=2)]
    return add_multiphase_analysis(Case(segmented.mask, ct=attach_phases(segmented.scan, scans)))


def compute_true_territory_fractions(phase, arteries):
    """Return, by branch name, the parenchyma fraction nearest to the branch's distal 15 mm."""
    ends = {}
    for artery in arteries:
        for name in artery.branch_names:
            _, midpoint, end = artery.get_branch_points_mm(name)
            ends[name] = np.linspace(
                end, end + 15 * (midpoint - end) / np.linalg.norm(midpoint - end), 15
            )
    parenchyma_mm = get_foreground_points_mm(phase.mask.with_array(phase.mask.array == 1))[::5]
    nearest = KDTree(np.concatenate(list(ends.values()))).query(parenchyma_mm)[1] // 15
    return dict(zip(ends, np.bincount(nearest) / len(nearest), strict=True))
