"""Attenuation of a lesion in each phase, and its enhancement. Requires only numpy and scipy."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..image.grid_resampling import (
    create_axis_aligned_grid,
    get_corners_ras_mm,
    get_foreground_points_mm,
    resample_mask_to_grid,
)
from ..image.volume import Array, Volume
from ..measurement.missing_values import clear_missing
from ..measurement.records import Cyst, Point, PossibleLesion, Tumor
from ..measurement.study_records import EnhancementCategory
from ..utils.serialization import stored_dataclass, stored_field
from .focal_attenuation import FocalSampler

ATTENUATION_FIELDS = (
    "attenuation_hu",
    "enhancement_hu",
    "peak_enhancement_hu",
    "enhancement",
    "contains_fat",
)
MIN_INDETERMINATE_ENHANCEMENT_HU, MIN_DEFINITE_ENHANCEMENT_HU = 10, 20
MACROSCOPIC_FAT_THRESHOLD_HU = -10
MAX_EXCLUDED_RIM_MM = 5
MAX_ROI_SAMPLES_PER_AXIS = 40
# A wall or focus is noisier than the interior's mean, so its thresholds are 10 HU stricter.
MIN_FOCAL_ENHANCEMENT_HU, FOCAL_FAT_THRESHOLD_HU = 30, -20
MIN_MEASURABLE_THICKNESS_MM = 8
MIN_ROI_COVERAGE = 0.8


@dataclass(frozen=True, eq=False)
class LesionRoi:
    """The interior of a lesion, without the rim that partial volume and misregistration affect.

    Attributes:
        points_mm: RAS sample points.
        thickness_mm: Diameter of the largest sphere inside the lesion.
        mask: The whole lesion, if it has a mask.
    """

    points_mm: Array
    thickness_mm: float
    mask: Volume | None = None

    @classmethod
    def from_mask(cls, mask: Volume) -> "LesionRoi":
        """Erode `mask` by half its inradius, up to `MAX_EXCLUDED_RIM_MM`.

        The limit keeps the viable periphery of a large tumor with a necrotic center.
        """
        corners_mm = get_corners_ras_mm(mask)
        spacing_mm = max(0.8, np.ptp(corners_mm, axis=0).max() / MAX_ROI_SAMPLES_PER_AXIS)
        grid = create_axis_aligned_grid(corners_mm, spacing_mm, spacing_mm + mask.spacing_mm.max())
        resampled = resample_mask_to_grid(mask, grid).array
        depths_mm = ndimage.distance_transform_edt(resampled, spacing_mm)
        interior = depths_mm >= min(MAX_EXCLUDED_RIM_MM, depths_mm.max() / 2)
        return cls(
            get_foreground_points_mm(grid.with_array(interior)), 2 * float(depths_mm.max()), mask
        )

    @classmethod
    def from_point(cls, point_ras_mm: Point, diameter_mm: float) -> "LesionRoi":
        """Create a spherical ROI for a possible lesion, which has no stored mask."""
        offsets = np.argwhere(np.ones((9, 9, 9))) / 4 - 1
        unit_ball = offsets[np.linalg.norm(offsets, axis=1) <= 1]
        radius_mm = min(diameter_mm / 5, MAX_EXCLUDED_RIM_MM)
        return cls(point_ras_mm + unit_ball * radius_mm, diameter_mm)

    def sample_hu(self, scan: Volume) -> Array:
        """Return the interpolated attenuation at each point, or NaN outside `scan`."""
        indices = scan.ras_to_index(self.points_mm).round(4).T
        return ndimage.map_coordinates(scan.array, indices, np.float32, order=1, cval=np.nan)


@stored_dataclass
class AttenuationMeasurement:
    """The attenuation of one ROI across phases.

    Attributes:
        attenuation_hu: Mean attenuation by phase.
        missing_reasons: For each phase without a value, the reason as display text.
        focal_enhancement_hu: Greatest enhancement of the wall, a septum or a nodule.
        heterogeneity_hu: Their greatest excess over the interior, in any one phase.
        has_focal_fat: Whether the unenhanced phase shows a focus of fat.
    """

    attenuation_hu: dict[str, float] = stored_field("attenuation_hu")
    missing_reasons: dict[str, str] = stored_field("missing")
    focal_enhancement_hu: float = stored_field("patch_rise_hu", default=0.0)
    heterogeneity_hu: float = stored_field("heterogeneity_hu", default=0.0)
    has_focal_fat: bool = stored_field("has_focal_fat", default=False)


def measure_attenuation(
    roi: LesionRoi,
    scans: Mapping[str, tuple[Volume | str, float]],
    segmented_phase: str | None = None,
    is_cyst: bool = False,
) -> AttenuationMeasurement:
    """Measure the attenuation of an ROI in each phase.

    Args:
        roi: The region to sample.
        scans: By phase, a pair of the registered scan (or the reason that it is unavailable) and
            its slice spacing in millimeters.
        segmented_phase: The key of the scan on which the mask was drawn.
        is_cyst: Whether to measure heterogeneity even without an unenhanced phase.

    Returns:
        The mean of each phase in which the ROI is measurable, and a reason for each other phase.
    """
    samples_hu, reasons = {}, {}
    for phase, (scan, slice_mm) in scans.items():
        if isinstance(scan, str):
            reasons[phase] = scan
        elif roi.thickness_mm < max(MIN_MEASURABLE_THICKNESS_MM, 2 * slice_mm):
            reasons[phase] = f"the mass is too small to characterize in slices of {slice_mm:g} mm"
        elif np.isfinite(values_hu := roi.sample_hu(scan)).mean() < MIN_ROI_COVERAGE:
            reasons[phase] = f"the mass is incompletely imaged in the {phase} phase"
        else:
            samples_hu[phase] = values_hu
    means_hu = {phase: round(float(np.nanmean(hu)), 1) for phase, hu in samples_hu.items()}
    measurement = AttenuationMeasurement(means_hu, reasons)
    if roi.mask and means_hu and (is_cyst or "unenhanced" in means_hu):
        return _add_focal_findings(measurement, roi.mask, scans, segmented_phase)
    return measurement


def add_enhancement[M: (Tumor, Cyst, PossibleLesion)](
    mass: M, measurement: AttenuationMeasurement
) -> M:
    """Fill the `ATTENUATION_FIELDS` of a lesion's record.

    Args:
        mass: The record to copy.
        measurement: The attenuation of its ROI.

    Returns:
        The record, with a reason in `withheld` for each field that is not assessable.
    """
    means_hu, missing_reasons = measurement.attenuation_hu, measurement.missing_reasons
    unenhanced_hu = means_hu.get("unenhanced")
    enhanced_hu = [mean_hu for phase, mean_hu in means_hu.items() if phase != "unenhanced"]
    withheld = clear_missing(mass, ATTENUATION_FIELDS).withheld
    enhancement_hu = peak_hu = category = None
    if unenhanced_hu is None:
        reason = missing_reasons.get("unenhanced", "there is no unenhanced phase")
        withheld |= dict.fromkeys(ATTENUATION_FIELDS[1:], reason)
    elif not enhanced_hu:
        reason = next(iter(missing_reasons.values()), "there is no contrast-enhanced phase")
        withheld |= dict.fromkeys(("enhancement_hu", "peak_enhancement_hu", "enhancement"), reason)
    else:
        enhancement_hu = round(max(enhanced_hu) - unenhanced_hu, 1)
        peak_hu = max(enhancement_hu, measurement.focal_enhancement_hu or enhancement_hu)
        category = _classify_enhancement(enhancement_hu, measurement.focal_enhancement_hu)
    if means_hu:
        withheld |= {f"attenuation_hu.{phase}": reason for phase, reason in missing_reasons.items()}
    else:
        withheld["attenuation_hu"] = next(iter(missing_reasons.values()), "the phase is unknown")
    return replace(
        mass,
        attenuation_hu=means_hu or None,
        enhancement_hu=enhancement_hu,
        peak_enhancement_hu=peak_hu,
        enhancement=category,
        contains_fat=None
        if unenhanced_hu is None
        else measurement.has_focal_fat or unenhanced_hu < MACROSCOPIC_FAT_THRESHOLD_HU,
        withheld=withheld,
    )


def _add_focal_findings(
    measurement: AttenuationMeasurement,
    mask: Volume,
    scans: Mapping[str, tuple[Volume | str, float]],
    segmented_phase: str | None,
) -> AttenuationMeasurement:
    sampler, means_hu = FocalSampler.from_mask(mask), measurement.attenuation_hu
    images_hu = {
        phase: sampler.sample_smoothed_attenuation(scan)
        for phase, (scan, _) in scans.items()
        if phase in means_hu and isinstance(scan, Volume)
    }

    def measure_excess_hu(phase: str, baseline_hu: Array | float) -> float:
        hu, slice_mm = images_hu[phase], scans[phase][1]
        focus_hu = sampler.measure_focus_hu(hu, baseline_hu, slice_mm, phase == segmented_phase)
        return round(max(focus_hu or 0.0, sampler.measure_wall_hu(hu, baseline_hu)), 1)

    heterogeneity_hu = max(measure_excess_hu(phase, means_hu[phase]) for phase in images_hu)
    measurement = replace(measurement, heterogeneity_hu=heterogeneity_hu)
    if (unenhanced_hu := images_hu.get("unenhanced")) is None:
        return measurement
    # Misregistered fat must not lower the baseline, nor a misregistered calcification escape it.
    baseline_hu = np.maximum(ndimage.maximum_filter(unenhanced_hu, 3), means_hu["unenhanced"])
    enhanced_phases = (phase for phase in images_hu if phase != "unenhanced")
    focal_hu = max(
        (measure_excess_hu(phase, baseline_hu) for phase in enhanced_phases), default=0.0
    )
    negated_minimum_hu = sampler.measure_focus_hu(
        -unenhanced_hu, 0, scans["unenhanced"][1], segmented_phase == "unenhanced"
    )
    has_fat = -(negated_minimum_hu or 0) < FOCAL_FAT_THRESHOLD_HU
    return replace(measurement, focal_enhancement_hu=focal_hu, has_focal_fat=has_fat)


def _classify_enhancement(enhancement_hu: float, focal_hu: float) -> EnhancementCategory:
    # Compare the rounded value, so that the category agrees with the displayed number.
    rounded_hu = round(enhancement_hu)
    if rounded_hu >= MIN_DEFINITE_ENHANCEMENT_HU or focal_hu >= MIN_FOCAL_ENHANCEMENT_HU:
        return "enhancing"
    if rounded_hu >= MIN_INDETERMINATE_ENHANCEMENT_HU or focal_hu >= MIN_DEFINITE_ENHANCEMENT_HU:
        return "indeterminate"
    return "not enhancing"
