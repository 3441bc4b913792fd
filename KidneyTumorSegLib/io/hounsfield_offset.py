"""Detection of a Hounsfield-scale offset, as from a missing or doubled rescale intercept."""

import numpy as np
from scipy import ndimage

from ..image.hounsfield import AIR_HU
from ..image.volume import Array

HISTOGRAM_BIN_HU = 10
HISTOGRAM_RANGE_HU = (-40_000, 40_000)
# Fat and soft tissue, which make up most of a body, lie in a band of this width around 0 HU.
TISSUE_BAND_HU = 300
# Offsets in this range cannot be distinguished from a scan that is clipped to a window.
UNDETECTABLE_OFFSET_RANGE_HU = (-700, 400)
TYPICAL_INTERCEPT_HU = 1024
TYPICAL_FAT_HU = -100
# Fat itself ranges from about -120 HU at a low tube voltage to -50 HU with edema.
MIN_REPORTED_OFFSET_HU = 60
FAT_TO_SOFT_TISSUE_RANGE_HU = (110, 200)


def detect_offset_hu(sample: Array) -> int:
    """Estimate the offset of CT values from the position of the soft-tissue histogram peak.

    Args:
        sample: Voxel values from across the scan.

    Returns:
        The amount by which the values are too high, or 0 if they do not resemble an offset CT.
    """
    low, high = HISTOGRAM_RANGE_HU
    values, counts = _count_unique_values(sample)
    in_range = (values > low) & (values < high)
    values, counts = values[in_range], counts[in_range]
    if not values.size:
        return 0

    def get_voxel_fraction_in_hu_range(start_hu: float, stop_hu: float) -> float:
        return float(counts[(values >= start_hu) & (values < stop_hu)].sum() / counts.sum())

    if (peak := _find_tissue_peak(values, counts)) is None:
        return 0
    peak_hu, peak_fraction = peak
    in_band = np.abs(values - peak_hu) <= TISSUE_BAND_HU / 2 + HISTOGRAM_BIN_HU
    mean_hu = float(np.average(values[in_band], weights=counts[in_band]))
    std_hu = float(np.average((values[in_band] - mean_hu) ** 2, weights=counts[in_band])) ** 0.5
    # The values of an MR, and those of bone, have a wider distribution.
    if peak_fraction < 0.6 * get_voxel_fraction_in_hu_range(mean_hu - 400, high):
        return 0
    if mean_hu > UNDETECTABLE_OFFSET_RANGE_HU[1]:
        # With a positive offset air resembles water, but nothing resembles fat. The minimum value
        # is padding.
        fat_fraction = get_voxel_fraction_in_hu_range(max(-900, values.min() + 1), -80)
        has_offset = (
            min(fat_fraction, get_voxel_fraction_in_hu_range(-150, 150)) < peak_fraction / 10
        )
    else:
        # Unlike a peak of air, that of a body has air below it, or spans fat and soft tissue.
        is_body = get_voxel_fraction_in_hu_range(low, mean_hu - 400) > 0.01 or std_hu > 40
        has_offset = mean_hu < UNDETECTABLE_OFFSET_RANGE_HU[0] and is_body
    if not has_offset:
        return 0
    typical_hu = TYPICAL_INTERCEPT_HU * round(mean_hu / TYPICAL_INTERCEPT_HU)
    return (
        typical_hu if abs(mean_hu - typical_hu) <= TISSUE_BAND_HU / 2 else int(round(mean_hu, -2))
    )


def detect_small_offset_hu(sample: Array) -> int:
    """Estimate an offset that `detect_offset_hu` misses, from the peaks of fat and of air.

    Args:
        sample: Voxel values from across the scan.

    Returns:
        The amount by which the values are too high, to the nearest 10 HU; 0 if fat is where it
        belongs, if air contradicts the offset, or if the scan is clipped to a soft-tissue window.
    """
    values, counts = _count_unique_values(sample)
    # The extremes are padding, or the limits of a window.
    if len(values) < 20 or values[0] > -300:
        return 0
    histogram, edges = np.histogram(values[1:-1], np.arange(-1500, 701, 5), weights=counts[1:-1])
    density, centers_hu = ndimage.gaussian_filter1d(histogram.astype(float), 2), edges[:-1] + 2.5
    is_peak = density == ndimage.maximum_filter1d(density, 17)
    is_tissue = centers_hu > -600
    peaks_hu = centers_hu[is_peak & is_tissue & (density > 0.1 * density[is_tissue].max())]
    if not len(peaks_hu) or abs(offset_hu := peaks_hu[0] - TYPICAL_FAT_HU) < MIN_REPORTED_OFFSET_HU:
        return 0
    low_hu, high_hu = FAT_TO_SOFT_TISSUE_RANGE_HU
    has_soft_tissue_peak = any(low_hu <= peak_hu - peaks_hu[0] <= high_hu for peak_hu in peaks_hu)
    is_air = is_peak & (centers_hu < peaks_hu[0] - 700) & (density > 0.1 * density[is_tissue].max())
    if is_air.any():
        air_offset_hu = centers_hu[is_air][-1] - AIR_HU
        is_confirmed = abs(air_offset_hu - offset_hu) < 50 and abs(air_offset_hu) >= 40
        return int(round(air_offset_hu, -1)) if is_confirmed else 0
    # A lean patient has no peak of fat, but still has voxels of it.
    has_fat = (
        density[np.abs(centers_hu - TYPICAL_FAT_HU) < 30].max() > 0.05 * density[is_tissue].max()
    )
    is_confirmed = has_soft_tissue_peak and (offset_hu < 0 or not has_fat)
    return int(round(offset_hu, -1)) if is_confirmed else 0


def _find_tissue_peak(values: Array, counts: Array) -> tuple[float, float] | None:
    """Return the center of the highest-valued histogram peak, and its fraction of the voxels."""
    low, high = HISTOGRAM_RANGE_HU
    bins = ((values - low) / HISTOGRAM_BIN_HU).astype(int)
    histogram = np.bincount(bins, counts, (high - low) // HISTOGRAM_BIN_HU)
    band_bins = TISSUE_BAND_HU // HISTOGRAM_BIN_HU
    fractions = np.convolve(histogram, np.ones(band_bins + 1, int), "same") / counts.sum()
    centers_hu = low + HISTOGRAM_BIN_HU * np.arange(len(fractions))
    is_peak = fractions == ndimage.maximum_filter1d(fractions, 2 * band_bins + 1)
    # Air and padding also form peaks, at lower values. A limb may fill little of its image.
    min_fractions = np.where(np.abs(centers_hu) <= TISSUE_BAND_HU / 2, 0.002, 0.02)
    peaks = np.flatnonzero(is_peak & (fractions >= min_fractions))
    return (centers_hu[peaks[-1]], fractions[peaks[-1]]) if len(peaks) else None


def _count_unique_values(sample: Array) -> tuple[Array, Array]:
    """Return the distinct values and their counts. For 16-bit integers this needs no sort."""
    if sample.dtype.kind in "iu" and sample.dtype.itemsize <= 2:
        minimum = int(sample.min())
        counts = np.bincount(np.subtract(sample.ravel(), minimum, dtype=int))
        return (np.flatnonzero(counts) + minimum).astype(np.float32), counts[counts > 0]
    return np.unique(sample.astype(np.float32), return_counts=True)
