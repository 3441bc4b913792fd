"""A synthetic contrast-enhanced abdominal CT, built from ellipsoids. No model is trained on it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..image.grid_resampling import find_box_containing_points
from ..image.hounsfield import AIR_HU
from ..image.orientation import CANONICAL_DIRECTIONS
from ..image.volume import Array, Volume
from ..terminology.labels import KIDNEY, TUMOR

TUMOR_SIDE = "left"
TUMOR_DIAMETER_MM = 34.0
PHANTOM_SHAPE = (64, 260, 360)
PHANTOM_SPACING_MM = (3.0, 1.0, 1.0)
PHANTOM_FAT_HU, PHANTOM_MUSCLE_HU = -100, 55
INFINITE_RADIUS = np.inf
ARTERY_HU, VEIN_HU = 230, 130


@dataclass(frozen=True, eq=False)
class Phantom:
    """A synthetic CT in `scan`, and its ground-truth label map in `truth`."""

    scan: Volume
    truth: Volume


class _PhantomCanvas:
    """Attenuation and label arrays, painted in RAS millimeters from the center of the body."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.affine = np.eye(4)
        self.affine[:3, :3] = CANONICAL_DIRECTIONS.T * PHANTOM_SPACING_MM
        self.affine[:3, 3] = -self.affine[:3, :3] @ (np.array(PHANTOM_SHAPE) - 1) / 2
        z, y, x = np.indices(PHANTOM_SHAPE, np.float32, sparse=True)
        self.x, self.y, self.z = (
            index * float(self.affine[row, 2 - row]) + float(self.affine[row, 3])
            for row, index in enumerate((x, y, z))
        )
        self.hu = np.full(PHANTOM_SHAPE, AIR_HU, np.float32)
        self.labels = np.zeros(PHANTOM_SHAPE, np.uint8)

    def compute_normalized_radius(
        self, center: tuple[float, ...], radii: tuple[float, ...], rotation_degrees: float = 0
    ) -> Array:
        """Return values below 1 inside an ellipsoid that is rotated about the z axis."""
        cosine, sine = (float(f(np.radians(rotation_degrees))) for f in (np.cos, np.sin))
        x, y = self.x - center[0], self.y - center[1]
        in_plane = ((cosine * x + sine * y) / radii[0]) ** 2
        in_plane = in_plane + ((cosine * y - sine * x) / radii[1]) ** 2
        return np.sqrt(in_plane + ((self.z - center[2]) / radii[2]) ** 2)

    def paint(self, mask: Array, hu: float | Array, label: int = 0) -> None:
        np.copyto(self.hu, hu, where=mask)
        np.copyto(self.labels, label, where=mask)

    def paint_ellipsoid(
        self, center: tuple[float, ...], radii: tuple[float, ...], hu: float
    ) -> None:
        self.paint(self.compute_normalized_radius(center, radii) < 1, hu)

    def paint_tube(self, points: list[tuple[float, ...]], radius_mm: float, hu: float) -> None:
        """Paint around a polyline with partial volume, except over a kidney or the tumor."""
        axis_mm = np.concatenate([np.linspace(*ends, 60) for ends in pairwise(points)])
        image = Volume(self.hu, self.affine)
        box = find_box_containing_points(image, axis_mm, radius_mm + 1)
        crop = image.crop(box)
        centers_mm = crop.index_to_ras(np.moveaxis(np.indices(crop.array.shape), 0, -1))
        distances_mm = KDTree(axis_mm).query(centers_mm, distance_upper_bound=radius_mm + 1)[0]
        fractions = (radius_mm + 0.5 - distances_mm).clip(0, 1) * (self.labels[box] == 0)
        self.hu[box] += fractions * (hu - self.hu[box])

    def generate_noise(self, correlation_length_mm: float) -> Array:
        """Return Gaussian-filtered noise with unit standard deviation."""
        noise = self.rng.standard_normal(PHANTOM_SHAPE, np.float32)
        smoothed = ndimage.gaussian_filter(
            noise, correlation_length_mm / np.array(PHANTOM_SPACING_MM), truncate=3
        )
        return smoothed / smoothed.std()


def create_phantom(seed: int = 0) -> Phantom:
    """Create an abdomen with two kidneys and one tumor of `TUMOR_DIAMETER_MM`.

    Args:
        seed: Seed of the tissue texture and the noise.

    Returns:
        The CT and its ground truth.
    """
    canvas = _PhantomCanvas(seed)
    _paint_body_wall_and_spine(canvas)
    _paint_other_organs(canvas)
    texture = canvas.generate_noise(2.5)
    _paint_kidney(canvas, side=1, z_mm=-12, texture=texture)
    _paint_kidney(canvas, side=-1, z_mm=0, texture=texture)
    tumor = canvas.compute_normalized_radius((-96, -48, -9), (TUMOR_DIAMETER_MM / 2,) * 3) < 1
    canvas.paint(tumor, 75 + 14 * texture, TUMOR)
    _paint_renal_vessels(canvas)
    hu = ndimage.gaussian_filter(canvas.hu, (0.3, 0.7, 0.7)) + 10 * canvas.generate_noise(0.6)
    return Phantom(Volume(hu.astype(np.int16), canvas.affine), Volume(canvas.labels, canvas.affine))


def _paint_body_wall_and_spine(canvas: _PhantomCanvas) -> None:
    canvas.paint_ellipsoid((0, 0, 0), (174, 124, INFINITE_RADIUS), PHANTOM_FAT_HU)
    canvas.paint_ellipsoid((0, 0, 0), (160, 110, INFINITE_RADIUS), PHANTOM_MUSCLE_HU)
    canvas.paint_ellipsoid((0, 2, 0), (150, 101, INFINITE_RADIUS), PHANTOM_FAT_HU)
    for side in (-1, 1):
        canvas.paint_ellipsoid((side * 30, -86, 0), (30, 24, INFINITE_RADIUS), PHANTOM_MUSCLE_HU)
        canvas.paint_ellipsoid((side * 31, -41, -90), (14, 18, 140), PHANTOM_MUSCLE_HU)
    vertebra = canvas.compute_normalized_radius((0, -32, 0), (21, 17, INFINITE_RADIUS))
    disc = canvas.z % 33 < 7
    canvas.paint(vertebra < 1, np.where(disc, 85, np.where(vertebra < 0.85, 190, 480)))
    canvas.paint_ellipsoid((0, -59, 0), (16, 14, INFINITE_RADIUS), 430)
    canvas.paint_ellipsoid((0, -82, 0), (4, 14, INFINITE_RADIUS), 430)
    canvas.paint_ellipsoid((0, -57, 0), (9, 8, INFINITE_RADIUS), 25)


def _paint_other_organs(canvas: _PhantomCanvas) -> None:
    canvas.paint_ellipsoid((62, 22, 85), (68, 58, 75), 110)  # liver
    canvas.paint_ellipsoid((-100, -15, 90), (24, 42, 45), 120)  # spleen
    canvas.paint_ellipsoid((-10, 0, 0), (10, 10, INFINITE_RADIUS), ARTERY_HU)  # aorta
    canvas.paint_ellipsoid((21, 1, 0), (13, 9, INFINITE_RADIUS), VEIN_HU)  # vena cava
    for x, y in [(-105, 25), (-70, 40), (-42, 62), (-35, 32), (0, 58), (40, 55), (95, 25)]:
        center = (x, y, -50 if x > 0 else -15)
        canvas.paint_ellipsoid(center, (13, 11, 70), 90)  # bowel
        canvas.paint_ellipsoid(center, (9, 7, 62), -700 if abs(x) > 90 else 20)


def _paint_kidney(canvas: _PhantomCanvas, side: int, z_mm: float, texture: Array) -> None:
    """Paint a kidney with an anteromedial hilum. `side` is 1 for right, and -1 for left."""
    rotation_degrees = -35 * side
    kidney_radius = canvas.compute_normalized_radius(
        (side * 76, -33, z_mm), (31, 24, 54), rotation_degrees
    )
    sinus_radius = canvas.compute_normalized_radius(
        (side * 61, -22, z_mm), (22, 8, 24), rotation_degrees
    )
    pyramids = (kidney_radius < 0.76) & (texture > 0.3)
    canvas.paint((kidney_radius < 1) & (sinus_radius >= 1), np.where(pyramids, 160, 205), KIDNEY)


def _paint_renal_vessels(canvas: _PhantomCanvas) -> None:
    """Paint one vein, and one artery with an upper and a lower branch, for each kidney."""
    canvas.paint_tube(
        [(18, 4, 6), (-2, 16, 4), (-16, 15, 3), (-42, -3, 0), (-66, -24, 0)], 5.5, VEIN_HU
    )
    canvas.paint_tube([(28, 1, -6), (46, -7, -10), (66, -24, -12)], 4.2, VEIN_HU)
    trunks = {
        -1: [(-17, -2, 6), (-38, -12, 3)],
        1: [(-3, -3, 0), (8, -10, -2), (26, -13, -6), (38, -15, -9)],
    }
    for side, z_mm in ((-1, 0), (1, -12)):
        canvas.paint_tube([*trunks[side]], 2.8, ARTERY_HU)
        for direction in (-1, 1):
            branch = [
                (side * 53, -19, z_mm + direction * 11),
                (side * 66, -26, z_mm + direction * 17),
            ]
            canvas.paint_tube([trunks[side][-1], *branch], 2.2, ARTERY_HU)
