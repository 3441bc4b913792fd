"""Warnings about a readable scan or mask that violates an assumption of the measurements."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ..image.boxes import find_bounding_box
from ..image.grid_alignment import sample_nearest_voxel
from ..image.hounsfield import MAX_FAT_HU
from ..image.volume import Array, Volume
from ..io.hounsfield_offset import detect_small_offset_hu
from ..io.validation import sample_voxels
from ..terminology.labels import KIDNEY, TUMOR
from . import warning_codes
from .instances import KidneyInstances
from .midline import MAX_REMNANT_VOLUME_ML, MIN_BODY_HU
from .records import QualityWarning

MAX_SLICE_GAP_MM = 12
# The slices on both sides of a gap must have this area in common, and this fraction of the larger.
MIN_GAP_AREA_MM2, MIN_GAP_OVERLAP_FRACTION = 50, 0.5
MAX_LISTED_SLICE_GAPS = 5
# Sinus fat inside a kidney label stays below this fraction.
MAX_KIDNEY_FAT_FRACTION = 0.2
MIN_ADULT_BODY_WIDTH_MM = 235
MIN_ADULT_KIDNEY_OFFSET_MM = 47

DEFAULT_GEOMETRY_WARNING = QualityWarning(
    warning_codes.DEFAULT_GEOMETRY,
    "The voxel size and orientation are defaults (an identity matrix), as when an array is saved"
    " without its scan's geometry. Laterality is not assessable, and every size may be wrong.",
)
SMALL_BODY_WARNING = QualityWarning(
    warning_codes.SMALL_BODY,
    "The body size is that of a child, or the voxel size is wrong. The model and the scores are"
    " for adults: a kidney or a tumor may be missed, so review every slice.",
)
CT_MISMATCH_WARNING = QualityWarning(
    warning_codes.CT_MISMATCH,
    "Much of the kidney label lies on fat or air. The CT may be another patient's or another"
    " phase's: verify it before you use any attenuation or score.",
)


def collect_input_warnings(instances: KidneyInstances) -> Iterator[QualityWarning]:
    """Yield the warnings about empty slices, an intensity offset, a foreign CT and body size."""
    if gaps := find_slice_gaps(instances.labels):
        yield QualityWarning(
            warning_codes.EMPTY_SLICES,
            f"The segmentation has {format_slice_gaps(gaps)}. Volumes are too low, and a tumor may"
            " be counted as several: fill between the slices.",
        )
    scan, regions = instances.scan, instances.regions
    if scan is not None and (offset_hu := detect_small_offset_hu(sample_voxels(scan.array))):
        yield QualityWarning(
            warning_codes.HU_OFFSET,
            f"Judging by fat and air, the CT's values are offset by about {offset_hu:+d} HU."
            " The segmentation, sizes and attenuations are unreliable:"
            " convert the scan again, or remove the offset.",
        )
    elif scan is not None and instances.kidneys:
        kidneys = [r for r in regions[:2] if r.parenchyma_ml >= MAX_REMNANT_VOLUME_ML]
        samples_hu = (sample_nearest_voxel(scan, kidney.sample_points_mm) for kidney in kidneys)
        if any(np.mean(hu < MAX_FAT_HU) > MAX_KIDNEY_FAT_FRACTION for hu in samples_hu):
            yield CT_MISMATCH_WARNING
    if instances.kidneys and _has_small_body(instances):
        yield SMALL_BODY_WARNING


def find_slice_gaps(labels: Volume) -> list[str]:
    """Find empty slices inside a kidney or tumor, as sparse contours leave.

    Args:
        labels: A canonical label map.

    Returns:
        The RAS coordinate of each gap as text, such as "S -12", along the axis with the most.
    """
    candidates: list[list[str]] = [[]]
    if (box := find_bounding_box(labels.array)) is None:
        return []
    cropped = labels.crop(box)
    for label in (KIDNEY, TUMOR):
        mask = cropped.array == label
        occupied_rows = mask.any(axis=2)
        profiles = (occupied_rows.any(axis=1), occupied_rows.any(axis=0), mask.any(axis=(0, 1)))
        candidates += [
            list(_iter_gaps(cropped, mask, profile, axis)) for axis, profile in enumerate(profiles)
        ]
    return max(candidates, key=len)


def format_slice_gaps(gaps: list[str]) -> str:
    """Return text such as "empty slices at S 3, S -3 mm"."""
    remainder = len(gaps) - MAX_LISTED_SLICE_GAPS
    suffix = f", and at {remainder} more positions" if remainder > 0 else ""
    return f"empty slices at {', '.join(gaps[:MAX_LISTED_SLICE_GAPS])} mm{suffix}"


def _iter_gaps(grid: Volume, mask: Array, is_occupied: Array, axis: int) -> Iterator[str]:
    spacing_mm = grid.spacing_mm[axis]
    pixel_area_mm2 = 1000 * grid.voxel_volume_ml / spacing_mm
    for before, after in pairwise(np.flatnonzero(is_occupied)):
        if 0 < (after - before - 1) * spacing_mm <= MAX_SLICE_GAP_MM:
            first, second = mask.take(before, axis), mask.take(after, axis)
            min_count = MIN_GAP_OVERLAP_FRACTION * max(first.sum(), second.sum())
            if (first & second).sum() >= max(min_count, MIN_GAP_AREA_MM2 / pixel_area_mm2):
                index = np.array(mask.shape) / 2
                index[axis] = (before + after) / 2
                yield f"{'SAR'[axis]} {grid.index_to_ras(index)[2 - axis]:.0f}"


def _has_small_body(instances: KidneyInstances) -> bool:
    """Judge by the body's width if both flanks are in view, else by the kidneys' positions."""
    scan, midline, regions = instances.scan, instances.midline, instances.regions
    if scan is not None:
        body = scan.array[round(scan.ras_to_index(regions[0].center_mm)[0])] > MIN_BODY_HU
        is_body_column = body.sum(axis=0) * scan.spacing_mm[1] > 30
        if is_body_column.any() and not is_body_column[[0, -1]].any():
            return bool(is_body_column.sum() * scan.spacing_mm[2] < MIN_ADULT_BODY_WIDTH_MM)
    if midline.x_mm is None or midline.kidneys_fused:
        return False
    offsets_mm = [abs(r.center_mm[0] - midline.x_mm) for r in regions[:2] if r.parenchyma_ml]
    return bool(max(offsets_mm) < MIN_ADULT_KIDNEY_OFFSET_MM)
