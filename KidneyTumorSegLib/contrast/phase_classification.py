"""Classification of the contrast phase from the aorta, liver, renal parenchyma and urine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..image.grid_resampling import (
    create_axis_aligned_grid,
    find_box_containing_points,
    get_corners_ras_mm,
    get_foreground_points_mm,
    resample_mask_to_grid,
    resample_to_grid,
)
from ..image.morphology import apply_binary_opening, dilate_mask
from ..image.orientation import to_canonical
from ..image.volume import Array, Volume
from .aorta_tracking import TRACKING_PIXEL_MM, AortaTrack, track_aorta
from .phases import PHASE_NAMES, PhaseName
from .series_descriptions import parse_described_phase

MIN_SAMPLED_SLICE_SPACING_MM = 6
MAX_SAMPLED_SLICES = 48
CRANIAL_PADDING_MM, CAUDAL_PADDING_MM = 24, 45

# Search region of an unsegmented kidney, relative to the center of the spine.
KIDNEY_LATERAL_RANGE_MM = (34, 100)
KIDNEY_ANTERIOR_RANGE_MM = (-30, 44)
PARENCHYMA_THRESHOLD_HU, CORTICAL_BONE_THRESHOLD_HU = 75, 230
MIN_KIDNEY_AREA_MM2 = 300
MIN_LIVER_OFFSET_MM = 50
SINUS_SEARCH_RADIUS_MM = 20

MAX_UNENHANCED_HU, MIN_ENHANCED_HU = 62, 80
MIN_ARTERIAL_AORTA_HU = 150
# Attenuation ratios that are reached in an arterial phase and in no later one.
AORTA_CORTEX_RATIO, AORTA_MEDULLA_RATIO, AORTA_LIVER_RATIO = 1.15, 2.1, 2.5
MAX_WASHED_OUT_AORTA_HU = 125
MIN_URINE_ML, MIN_URINE_BEFORE_WASHOUT_ML = 0.25, 1.5


@dataclass(frozen=True, eq=False)
class AortaCenterline:
    """The aorta from above the kidneys to below them.

    Attributes:
        centers_mm: RAS center in each sampled slice.
        radii_mm: Radius in each sampled slice.
        spine_x_mm: Median RAS x coordinate of the spine.
    """

    centers_mm: Array
    radii_mm: Array
    spine_x_mm: float


@dataclass(frozen=True, eq=False)
class PhaseFeatures:
    """Image features of a contrast phase. If no kidney is visible, only `aorta_hu` is set.

    Attributes:
        aorta_hu: Median attenuation of the aorta at the level of the kidneys.
        liver_hu: Attenuation of the liver, or of muscle if no liver is in the scan.
        cortex_hu: 85th percentile of the renal parenchyma.
        medulla_hu: 30th percentile of the renal parenchyma.
        kidney_z_range_mm: Minimum and maximum RAS z coordinate of the kidneys.
        urine_ml: Volume of excreted contrast per kidney. Empty without kidney masks.
        aorta: Centerline of the aorta.
    """

    aorta_hu: float
    liver_hu: float = 0.0
    cortex_hu: float = 0.0
    medulla_hu: float = 0.0
    kidney_z_range_mm: tuple[float, float] | None = None
    urine_ml: tuple[float, ...] = ()
    aorta: AortaCenterline | None = None

    def classify(self, described_phase: PhaseName | None = None) -> PhaseName | None:
        """Classify the contrast phase.

        Args:
            described_phase: Phase in the series description. It only breaks a tie between phases
                that the features allow.

        Returns:
            The phase, or None if it is indeterminate.
        """
        candidates = self._get_candidate_phases()
        if len(candidates) == 1:
            return candidates[0]
        return described_phase if described_phase in candidates else None

    def _get_candidate_phases(self) -> tuple[PhaseName, ...]:
        aorta_hu, cortex_hu, medulla_hu = self.aorta_hu, self.cortex_hu, self.medulla_hu
        if max(aorta_hu, cortex_hu) < MAX_UNENHANCED_HU:
            return ("unenhanced",)
        if self.kidney_z_range_mm is None or aorta_hu < MAX_UNENHANCED_HU:
            return ()
        exceeds_liver = aorta_hu >= max(MIN_ARTERIAL_AORTA_HU, AORTA_LIVER_RATIO * self.liver_hu)
        exceeds_kidneys = aorta_hu >= max(
            AORTA_CORTEX_RATIO * cortex_hu, AORTA_MEDULLA_RATIO * medulla_hu
        )
        if exceeds_liver and exceeds_kidneys:
            return ("arterial",)
        if cortex_hu < MIN_ENHANCED_HU:
            return ()
        # Before the aorta washes out, a small volume may be stones or an earlier injection.
        is_washed_out = aorta_hu < MAX_WASHED_OUT_AORTA_HU
        min_urine_ml = MIN_URINE_ML if is_washed_out else MIN_URINE_BEFORE_WASHOUT_ML
        if min(self.urine_ml, default=0) >= min_urine_ml:
            return ("excretory",)
        is_corticomedullary = cortex_hu >= AORTA_MEDULLA_RATIO * max(
            self.liver_hu, 0.9 * medulla_hu
        )
        may_be_arterial = aorta_hu >= MIN_ARTERIAL_AORTA_HU and (
            exceeds_liver or exceeds_kidneys or is_corticomedullary
        )
        # Unilateral high attenuation may be a stone or a stent.
        may_be_excretory = not self.urine_ml or max(self.urine_ml) >= MIN_URINE_ML
        flags = (False, may_be_arterial, True, may_be_excretory)
        return tuple(phase for phase, flag in zip(PHASE_NAMES, flags, strict=True) if flag)


def classify_phase(scan: Volume, kidneys: Sequence[Volume] = ()) -> PhaseName | None:
    """Classify the contrast phase of a scan.

    Args:
        scan: CT in any orientation.
        kidneys: Binary kidney masks. Without them, only the series description distinguishes the
            nephrographic from the excretory phase.

    Returns:
        The phase, or None if it is indeterminate.
    """
    return compute_phase_features(scan, kidneys).classify(parse_described_phase(scan.description))


def compute_phase_features(scan: Volume, kidneys: Sequence[Volume] = ()) -> PhaseFeatures:
    """Compute the features of the contrast phase on a subsample of slices.

    Args:
        scan: CT in any orientation.
        kidneys: Binary kidney masks. If empty, enhanced tissue lateral to the spine is used.

    Returns:
        The features.
    """
    slices = _subsample_slices(to_canonical(scan), kidneys)
    smoothed_hu = ndimage.uniform_filter(slices.array, (1, 2, 2))
    track = track_aorta(slices)
    if kidneys:
        masks = [_resample_kidney_mask(kidney, slices) for kidney in kidneys]
    else:
        masks = _estimate_kidney_masks(smoothed_hu, track)
    masks = [mask for mask in masks if mask.any()]
    if not masks:
        return PhaseFeatures(float(np.percentile(track.lumen_hu, 75)))
    parenchyma = np.logical_or.reduce(masks)
    has_kidney = parenchyma.any(axis=(1, 2))
    aorta_hu = float(np.median(track.lumen_hu[has_kidney]))
    medulla_hu, cortex_hu = np.percentile(smoothed_hu[parenchyma], [30, 85]).tolist()
    urine = slices.array > compute_urine_threshold_hu(aorta_hu, cortex_hu)
    # Remove isolated pixels, which are noise.
    urine &= ndimage.uniform_filter(urine * np.float32(9), (1, 3, 3)) > 1.5
    urine_counts = [_count_enclosed_voxels(urine, mask) for mask in masks if kidneys]
    z_mm = get_foreground_points_mm(slices.with_array(parenchyma))[:, 2]
    extrarenal_hu = np.where(parenchyma, 0, smoothed_hu)[has_kidney]
    centers_mm = slices.index_to_ras(np.column_stack([np.arange(len(smoothed_hu)), track.centers]))
    spine_x_mm = float(slices.index_to_ras([0, 0, np.median(track.spine_centers[:, 1])])[0])
    return PhaseFeatures(
        aorta_hu=aorta_hu,
        liver_hu=_estimate_liver_hu(extrarenal_hu, track.spine_centers[has_kidney]),
        cortex_hu=cortex_hu,
        medulla_hu=medulla_hu,
        kidney_z_range_mm=(float(z_mm.min()), float(z_mm.max())),
        urine_ml=tuple(count * slices.voxel_volume_ml for count in urine_counts),
        aorta=AortaCenterline(centers_mm, track.radii_mm, spine_x_mm),
    )


def compute_urine_threshold_hu(aorta_hu: float, cortex_hu: float) -> float:
    """Compute the attenuation above which a voxel is excreted contrast.

    Args:
        aorta_hu: Attenuation of the aorta.
        cortex_hu: Attenuation of the renal cortex.

    Returns:
        A threshold well above both, because the kidney concentrates the contrast.
    """
    return max(aorta_hu, cortex_hu) * 1.4 + 40


def _subsample_slices(scan: Volume, kidneys: Sequence[Volume]) -> Volume:
    """Resample every n-th slice around `kidneys`, or of the whole scan, to the tracking grid."""
    corners_mm = get_corners_ras_mm(scan)
    if kidneys:
        z_mm = np.concatenate([get_corners_ras_mm(kidney)[:, 2] for kidney in kidneys])
        corners_mm[:, 2] = corners_mm[:, 2].clip(
            z_mm.min() - CAUDAL_PADDING_MM, z_mm.max() + CRANIAL_PADDING_MM
        )
    target_mm = max(MIN_SAMPLED_SLICE_SPACING_MM, np.ptp(corners_mm[:, 2]) / MAX_SAMPLED_SLICES)
    slice_spacing_mm = scan.spacing_mm[0] * max(1, round(target_mm / scan.spacing_mm[0]))
    spacing_mm = (slice_spacing_mm, TRACKING_PIXEL_MM, TRACKING_PIXEL_MM)
    return resample_to_grid(scan, create_axis_aligned_grid(corners_mm, spacing_mm))


def _resample_kidney_mask(kidney: Volume, slices: Volume) -> Array:
    mask = np.zeros(slices.array.shape, bool)
    box = find_box_containing_points(slices, get_corners_ras_mm(kidney))
    mask[box] = resample_mask_to_grid(kidney, slices.crop(box)).array
    return mask


def _estimate_liver_hu(smoothed_hu: Array, spine_centers: Array) -> float:
    """Return the attenuation of bulk soft tissue to the right of the spine, or 0 if none."""
    stop = max(0, int(spine_centers[:, 1].min() - MIN_LIVER_OFFSET_MM / TRACKING_PIXEL_MM))
    right_hu = smoothed_hu[:, :, :stop]
    mask = ndimage.minimum_filter((right_hu > 25) & (right_hu < 220), (1, 11, 11), mode="constant")
    return float(np.percentile(right_hu[mask], 60)) if mask.any() else 0.0


def _estimate_kidney_masks(smoothed_hu: Array, track: AortaTrack) -> list[Array]:
    """Return the largest enhanced component on each side of the spine."""
    rows, columns = np.ogrid[: smoothed_hu.shape[1], : smoothed_hu.shape[2]]
    anterior_mm = (track.spine_centers[:, 0, None, None] - rows) * TRACKING_PIXEL_MM
    left_mm = (columns - track.spine_centers[:, 1, None, None]) * TRACKING_PIXEL_MM
    # Without their cortical bone, ribs and transverse processes are removed by the opening.
    bone = smoothed_hu > max(CORTICAL_BONE_THRESHOLD_HU, 1.3 * np.median(track.lumen_hu))
    enhanced = (smoothed_hu > PARENCHYMA_THRESHOLD_HU) & ~dilate_mask(bone, (0, 1, 1))
    enhanced = apply_binary_opening(enhanced, (0, 2, 2))
    min_anterior_mm, max_anterior_mm = KIDNEY_ANTERIOR_RANGE_MM
    enhanced &= (anterior_mm > min_anterior_mm) & (anterior_mm < max_anterior_mm)
    min_lateral_mm, max_lateral_mm = KIDNEY_LATERAL_RANGE_MM
    masks = []
    for lateral_mm in (left_mm, -left_mm):
        mask = enhanced & (lateral_mm > min_lateral_mm) & (lateral_mm < max_lateral_mm)
        mask[mask.sum(axis=(1, 2)) * TRACKING_PIXEL_MM**2 < MIN_KIDNEY_AREA_MM2] = False
        # The largest component is the kidney, liver or spleen, rather than bowel or iliac bone.
        components, _ = ndimage.label(mask)
        masks.append(mask & (components == np.bincount(components[mask], minlength=1).argmax()))
    return masks


def _count_enclosed_voxels(mask: Array, parenchyma: Array) -> int:
    """Count the voxels of `mask` with `parenchyma` on two opposite sides, as in the renal sinus."""
    box = ndimage.find_objects(parenchyma.view(np.uint8))[0]
    radius = round(SINUS_SEARCH_RADIUS_MM / TRACKING_PIXEL_MM)
    padded = np.pad(parenchyma[box], ((0, 0), (radius, radius), (radius, radius)))
    planes, rows, columns = (indices[:, None] for indices in np.nonzero(mask[box]))
    steps, is_enclosed = np.arange(radius + 1), np.zeros(len(planes), bool)
    for row_step, column_step in ((0, 1), (1, 0), (1, 1), (1, -1)):
        forward, backward = (
            padded[planes, rows + radius + row_step * ray, columns + radius + column_step * ray]
            for ray in (steps, -steps)
        )
        is_enclosed |= forward.any(axis=1) & backward.any(axis=1)
    return int(is_enclosed.sum())
