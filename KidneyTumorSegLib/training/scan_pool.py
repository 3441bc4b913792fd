"""Cached scans packed into one flat array, which is uploaded to the training device."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from ..image.boxes import find_connected_components
from ..image.volume import Array
from ..terminology.labels import CYST, KIDNEY, TUMOR
from .patch_centers import ARTERY, VEIN, sample_voxels
from .scan_cache import CachedScan, convert_levels_to_hu

# A packed voxel is `level + LABEL_FACTOR * label + VESSEL_FACTOR * vessel_label`.
LABEL_FACTOR, VESSEL_FACTOR = 128, 1024
# 2 GB of device memory, and within the range of an int32 index.
MAX_POOL_VOXELS = 1_000_000_000
MIN_LESION_MM = 5


@dataclass(eq=False)
class PooledScan:
    """A scan's position in the packed array, and the statistics that sampling needs.

    `group` is "tumor_free", "slice" (a single labeled slice) or "volume".
    """

    offset: int
    shape: tuple[int, ...]
    slice_spacing_mm: float
    pixel_mm: float
    group: str
    mean_hu: dict[str, float]
    centers: dict[str, Array]
    lesions: list["Lesion"] = field(default_factory=list)

    def get_slice_offsets(self, slice_indices: Array) -> Array:
        return self.offset + slice_indices.astype(np.int64) * (self.shape[1] * self.shape[2])


@dataclass(frozen=True, eq=False)
class Lesion:
    """A connected component of one label. `diameter_mm` is that of its largest cross-section."""

    scan: PooledScan
    label: int
    centroid: Array
    diameter_mm: float
    slice_range: tuple[int, int]
    mean_hu: float
    points: Array


def pack_scans(scans: Sequence[CachedScan], voxel_count: int) -> tuple[Array, list[PooledScan]]:
    """Pack `scans` into an int16 array of length `voxel_count`, and describe each of them."""
    voxels, pooled_scans, offset = np.zeros(voxel_count, np.int16), [], 0
    for scan in scans:
        packed = voxels[offset : offset + scan.levels.size].reshape(scan.levels.shape)
        packed += scan.levels
        packed += scan.labels * np.int16(LABEL_FACTOR)
        packed += scan.vessel_labels * np.int16(VESSEL_FACTOR)
        pooled_scans.append(_create_pooled_scan(scan, offset))
        offset += scan.levels.size
    return voxels, pooled_scans


def _create_pooled_scan(scan: CachedScan, offset: int) -> PooledScan:
    group = "tumor_free" if scan.is_tumor_free else "slice" if len(scan.levels) == 1 else "volume"
    masks = {
        "kidney": scan.labels == KIDNEY,
        "tumor": scan.labels == TUMOR,
        "artery": scan.vessel_labels == ARTERY,
        "vein": scan.vessel_labels == VEIN,
    }
    mean_hu = {name: scan.compute_mean_hu(mask) for name, mask in masks.items()}
    pooled = PooledScan(
        offset,
        scan.levels.shape,
        scan.slice_spacing_mm,
        scan.pixel_mm,
        group,
        mean_hu,
        scan.centers,
    )
    random = np.random.default_rng(0)
    for label in (TUMOR, CYST):
        for box, mask in find_connected_components(scan.labels == label):
            max_area_pixels = np.count_nonzero(mask, axis=(1, 2)).max()
            diameter_mm = 2 * np.sqrt(max_area_pixels / np.pi) * scan.pixel_mm
            if diameter_mm >= MIN_LESION_MM:
                corner = np.array([side.start for side in box])
                lesion = Lesion(
                    pooled,
                    label,
                    corner + ndimage.center_of_mass(mask),
                    diameter_mm,
                    (box[0].start, box[0].stop - 1),
                    convert_levels_to_hu(float(scan.levels[box][mask].mean())),
                    corner + sample_voxels(mask, random),
                )
                pooled.lesions.append(lesion)
    return pooled
