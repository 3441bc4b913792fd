"""Rigid registration of each kidney between phases. The kidneys move between breath-holds.

The fixed image is the segmented scan. Every transform is a 4 x 4 RAS matrix from fixed to moving.
"""

from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import SimpleITK as sitk
from skimage.registration import phase_cross_correlation

from ..image.geometry import apply_affine
from ..image.grid_resampling import (
    create_axis_aligned_grid,
    downsample_to_grid,
    get_corners_ras_mm,
    get_foreground_points_mm,
    resample_mask_to_grid,
    resample_to_grid,
)
from ..image.morphology import compute_squared_distance_map
from ..image.volume import Array, Volume
from ..utils.parallel import parallel_map

REGISTRATION_SPACING_MM = 2.0
TEMPLATE_PADDING_MM = 8
# Craniocaudal, anteroposterior and transverse search range.
MAX_RESPIRATORY_SHIFT_MM = (50, 24, 24)
# This window separates fat from denser tissue, and is unaffected by contrast.
FAT_WINDOW_HU = (-80, 20)
MUTUAL_INFORMATION_WINDOW_HU = (-120, 260)
METRIC_SAMPLE_COUNT = 9000
MIN_TEMPLATE_COVERAGE = 0.4
MIN_KIDNEY_CORRELATION = 0.82
MIN_BODY_CORRELATION = 0.66
MAX_INTERPHASE_ROTATION_DEGREES = 15


class RegistrationFailure(Enum):
    """The cause for which a scan cannot be registered to the segmented scan."""

    KIDNEYS_NOT_MATCHED = auto()
    BODY_NOT_MATCHED = auto()

    @property
    def message(self) -> str:
        """The cause as display text."""
        if self is RegistrationFailure.KIDNEYS_NOT_MATCHED:
            return "the kidneys could not be registered (another patient, or respiratory motion)"
        return "the anatomy around the kidneys does not match (possibly another study)"


@dataclass(frozen=True, eq=False)
class PhaseRegistrationResult:
    """The result of registering one kidney.

    Attributes:
        transform: RAS transform from the fixed to the moving scan.
        correlation: Correlation of the renal and perirenal fat pattern after registration.
        coverage: Fraction of the template that lies inside the moving scan.
    """

    transform: Array
    correlation: float
    coverage: float

    @property
    def is_valid(self) -> bool:
        """Whether rotation, coverage and correlation are all within their limits."""
        cosine = (np.trace(self.transform[:3, :3]) - 1) / 2
        return bool(
            cosine >= np.cos(np.radians(MAX_INTERPHASE_ROTATION_DEGREES))
            and self.coverage >= MIN_TEMPLATE_COVERAGE
            and self.correlation >= MIN_KIDNEY_CORRELATION
        )


class KidneyTemplate:
    """The fixed image of one kidney, with its tumors and perirenal fat.

    Args:
        fixed: The segmented scan.
        kidney: Cropped mask or label map of the kidney.
    """

    def __init__(self, fixed: Volume, kidney: Volume) -> None:
        grid = create_axis_aligned_grid(
            get_corners_ras_mm(kidney), REGISTRATION_SPACING_MM, TEMPLATE_PADDING_MM
        )
        self._fixed = downsample_to_grid(fixed, grid)
        radius = round(TEMPLATE_PADDING_MM / REGISTRATION_SPACING_MM)
        kidney_mask = resample_mask_to_grid(kidney, grid).array
        dilated = compute_squared_distance_map(kidney_mask, [radius] * 3) <= radius**2
        self._mask = dilated & np.isfinite(self._fixed.array)

    def register(self, moving: Volume) -> PhaseRegistrationResult:
        """Search the respiratory range, then the whole scan in case its origin was lost.

        Args:
            moving: Another phase, in canonical axis order.

        Returns:
            The first valid registration, or else the invalid result of the local search.
        """
        local_grid = create_axis_aligned_grid(
            get_corners_ras_mm(self._fixed), 2 * REGISTRATION_SPACING_MM, MAX_RESPIRATORY_SHIFT_MM
        )
        local_result = self._register_within_search_range(moving, local_grid)
        if local_result.is_valid:
            return local_result
        grid = create_axis_aligned_grid(get_corners_ras_mm(moving), 3 * REGISTRATION_SPACING_MM)
        global_result = self._register_within_search_range(moving, grid)
        return global_result if global_result.is_valid else local_result

    def _register_within_search_range(
        self, moving: Volume, search_grid: Volume
    ) -> PhaseRegistrationResult:
        shift_mm = self._estimate_translation_mm(downsample_to_grid(moving, search_grid))
        if shift_mm is None:
            return PhaseRegistrationResult(np.eye(4), 0.0, 0.0)
        grid = create_axis_aligned_grid(
            get_corners_ras_mm(self._fixed) + shift_mm,
            REGISTRATION_SPACING_MM,
            5 * REGISTRATION_SPACING_MM,
        )
        moving = downsample_to_grid(moving, grid)
        transform = self._refine_transform(moving, shift_mm)
        registered = resample_to_grid(moving, self._fixed, transform, fill_value=np.nan)
        fixed_hu, moving_hu = self._fixed.array[self._mask], registered.array[self._mask]
        is_covered = np.isfinite(moving_hu)
        correlation = _compute_fat_correlation(fixed_hu[is_covered], moving_hu[is_covered])
        return PhaseRegistrationResult(transform, correlation, float(is_covered.mean()))

    def _estimate_translation_mm(self, moving: Volume) -> Array | None:
        """Use masked cross-correlation. Return None if `moving` is smaller than the template."""
        stride = round(moving.spacing_mm[0] / REGISTRATION_SPACING_MM)
        subsample = (slice(None, None, stride),) * 3
        moving_mask, fixed_mask = np.isfinite(moving.array), self._mask[subsample]
        if moving_mask.sum() < fixed_mask.sum():
            return None
        moving_hu = _clip_to_window(moving.array, FAT_WINDOW_HU)
        fixed_hu = _clip_to_window(self._fixed.array[subsample], FAT_WINDOW_HU)
        # The template is located within the scan, so the scan is scikit-image's reference.
        offset = phase_cross_correlation(
            moving_hu,
            fixed_hu,
            reference_mask=moving_mask,
            moving_mask=fixed_mask,
            overlap_ratio=0.5,
        )[0]
        # For arrays of different shapes, scikit-image returns the shift between their centers.
        corner = offset + (np.array(moving_hu.shape) - fixed_hu.shape) / 2
        return moving.index_to_ras(corner) - self._fixed.index_to_ras([0, 0, 0])

    def _refine_transform(self, moving: Volume, shift_mm: Array) -> Array:
        """Optimize mutual information, which also uses the boundary between kidney and liver."""
        center_mm = get_foreground_points_mm(self._fixed.with_array(self._mask)).mean(axis=0)
        rigid = sitk.Euler3DTransform()
        rigid.SetCenter(center_mm.tolist())
        rigid.SetTranslation(shift_mm.tolist())
        method = sitk.ImageRegistrationMethod()
        # One thread and a fixed seed make the result deterministic.
        method.SetNumberOfWorkUnits(1)
        method.SetMetricAsMattesMutualInformation(24)
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(min(1, METRIC_SAMPLE_COUNT / self._mask.sum()), seed=1)
        method.SetMetricFixedMask(_to_ras_image(self._fixed, self._mask.view(np.uint8)))
        method.SetMetricMovingMask(_to_ras_image(moving, np.isfinite(moving.array).view(np.uint8)))
        method.MetricUseFixedImageGradientFilterOff()
        method.MetricUseMovingImageGradientFilterOff()
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(1.5, 0.08, 40, 0.6, 1e-8)
        # A rotation of one radian moves the surface of a kidney by about 35 mm.
        method.SetOptimizerScales([35.0**2] * 3 + [1.0] * 3)
        method.SetInitialTransform(rigid)
        images = (
            _to_ras_image(volume, _clip_to_window(volume.array, MUTUAL_INFORMATION_WINDOW_HU))
            for volume in (self._fixed, moving)
        )
        # ITK raises if the overlap is too small. The translation alone is then validated.
        with suppress(RuntimeError):
            method.Execute(*images)
        transform = np.eye(4)
        transform[:3, :3] = np.reshape(rigid.GetMatrix(), (3, 3))
        transform[:3, 3] = rigid.TransformPoint((0, 0, 0))
        return transform


def register_kidneys(
    fixed: Volume, kidneys: list[Volume], moving: Volume
) -> list[Array | None] | RegistrationFailure:
    """Register each kidney separately, and verify that both scans show the same body.

    Args:
        fixed: The segmented scan, in canonical axis order.
        kidneys: Cropped mask or label map of each kidney.
        moving: Another phase, in canonical axis order.

    Returns:
        One transform per kidney, with None for an invalid registration; or the cause for which
        `moving` is rejected entirely.
    """
    results = parallel_map(lambda kidney: KidneyTemplate(fixed, kidney).register(moving), kidneys)
    first = next((index for index, result in enumerate(results) if result.is_valid), None)
    if first is None:
        return RegistrationFailure.KIDNEYS_NOT_MATCHED
    if all(
        _compute_body_correlation(fixed, moving, kidneys[first], transform) < MIN_BODY_CORRELATION
        for transform in (np.eye(4), results[first].transform)
    ):
        return RegistrationFailure.BODY_NOT_MATCHED
    return [result.transform if result.is_valid else None for result in results]


def _compute_body_correlation(
    fixed: Volume, moving: Volume, kidney: Volume, transform: Array
) -> float:
    """Correlate the whole cross-section at the level of `kidney`, after translation only."""
    corners_mm, kidney_corners_mm = get_corners_ras_mm(fixed), get_corners_ras_mm(kidney)
    corners_mm[:, 2] = corners_mm[:, 2].clip(*np.sort(kidney_corners_mm[:, 2])[[0, -1]])
    grid = create_axis_aligned_grid(corners_mm, (10, 4, 4))
    translation, center_mm = np.eye(4), kidney_corners_mm.mean(axis=0)
    translation[:3, 3] = apply_affine(center_mm, transform) - center_mm
    fixed_hu = resample_to_grid(fixed, grid, fill_value=np.nan).array
    moving_hu = resample_to_grid(moving, grid, translation, fill_value=np.nan).array
    body = np.minimum(fixed_hu, moving_hu) > -300
    return _compute_fat_correlation(fixed_hu[body], moving_hu[body])


def _compute_fat_correlation(fixed_hu: Array, moving_hu: Array) -> float:
    """Return Pearson's correlation within `FAT_WINDOW_HU`, or 0 if it is undefined."""
    fixed_hu, moving_hu = fixed_hu.clip(*FAT_WINDOW_HU), moving_hu.clip(*FAT_WINDOW_HU)
    if len(fixed_hu) < 2 or not fixed_hu.std() * moving_hu.std():
        return 0.0
    return float(np.corrcoef(fixed_hu, moving_hu)[0, 1])


def _clip_to_window(hu: Array, window_hu: tuple[int, int]) -> Array:
    return np.nan_to_num(hu).clip(*window_hu)


def _to_ras_image(grid: Volume, array: Array) -> sitk.Image:
    """Create an ITK image in RAS rather than LPS space, so that its transforms are in RAS."""
    image = sitk.GetImageFromArray(array)
    image.SetSpacing(grid.spacing_mm[::-1].tolist())
    image.SetDirection((grid.affine[:3, :3] / grid.spacing_mm)[:, ::-1].ravel().tolist())
    image.SetOrigin(grid.affine[:3, 3].tolist())
    return image
