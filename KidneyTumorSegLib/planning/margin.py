"""Simulate a partial nephrectomy with a uniform surgical margin."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..image.boxes import find_bounding_box, pad_box, translate_box
from ..image.orientation import Reorientation
from ..image.volume import Array, Box, Volume
from ..io.readers import PathSource, read_mask
from ..measurement.instances import KidneyInstances, MaskComponent, find_instances
from ..measurement.missing_values import MissingReason
from ..terminology.labels import KIDNEY
from ..utils.errors import InputError

DEFAULT_MARGIN_MM = 5.0
MAX_MARGIN_MM = 50.0
# Distance from the nearest voxel center to the true surface, in voxels, by the ratio of slice
# thickness to pixel size. Fitted on spheres, and interpolated between the two ratios.
ANISOTROPY_RATIOS, SURFACE_OFFSETS_VOXELS = (1, 3), (0.2, 0.33)
# With gantry tilt, a distance spans more voxels than the spacing implies.
GANTRY_TILT_PADDING_FACTOR = 1.2


@dataclass(frozen=True)
class RemainingParenchyma:
    """One kidney's parenchyma after resection. The values are None if `reason` is set."""

    volume_ml: float | None
    fraction: float | None
    reason: MissingReason | None = None


@dataclass(frozen=True, eq=False)
class Resection:
    """The parenchyma removed with all tumors.

    Attributes:
        margin_mm: Width of the margin.
        margin: Binary mask of the removed parenchyma.
        margins_ml: Parenchymal volume in the margin of each tumor, in tumor order.
        remainders: The remaining parenchyma of each kidney with a tumor, by kidney index.
    """

    margin_mm: float
    margin: Volume
    margins_ml: tuple[float, ...]
    remainders: dict[int, RemainingParenchyma]


def resection(mask: PathSource | Volume, margin_mm: float = DEFAULT_MARGIN_MM) -> Resection:
    """Find the parenchyma within `margin_mm` of any tumor.

    Args:
        mask: Label map with 1 for kidney, 2 for tumor and 3 for cyst.
        margin_mm: Width of the margin, from 0 to 50 mm.

    Returns:
        The resection, with its margin on the grid of `mask`.

    Raises:
        InputError: If `mask` is unreadable or `margin_mm` is out of range.
    """
    mask = read_mask(mask)
    result = simulate_resection(find_instances(mask), margin_mm)
    margin = mask.with_array(Reorientation.from_volume(mask).apply_inverse(result.margin.array))
    return replace(result, margin=margin)


def simulate_resection(instances: KidneyInstances, margin_mm: float) -> Resection:
    """Return the result of `resection` on the canonical grid of `instances`."""
    validate_margin(margin_mm)
    labels = instances.labels
    removed = np.zeros(labels.array.shape, bool)
    margins_ml = []
    for tumor in instances.tumors:
        box, margin = _compute_margin_mask(tumor.component, labels, margin_mm)
        removed[box] |= margin
        margins_ml.append(round(int(np.count_nonzero(margin)) * labels.voxel_volume_ml, 3))
    remainders = {
        index: _measure_remaining_parenchyma(instances, index, removed)
        for index in instances.tumor_kidney_indices
    }
    return Resection(margin_mm, labels.with_array(removed), tuple(margins_ml), remainders)


def validate_margin(margin_mm: float) -> None:
    """Raise InputError unless `margin_mm` is between 0 and `MAX_MARGIN_MM`."""
    if not 0 <= margin_mm <= MAX_MARGIN_MM:
        raise InputError("the margin", f"must be 0 to {MAX_MARGIN_MM:g} mm, got {margin_mm:g}")


def find_remainder_exclusion(instances: KidneyInstances, kidney_index: int) -> MissingReason | None:
    """Return why a kidney's remaining parenchyma is not assessable, or None if it is."""
    if instances.midline.kidneys_fused:
        return MissingReason.KIDNEYS_FUSED
    components = instances.kidneys[kidney_index].components
    return MissingReason.KIDNEY_TRUNCATED if any(c.is_truncated for c in components) else None


def compute_surface_distances_mm(tumor: Volume, targets: Array) -> Array:
    """Measure the distance from voxel centers to the estimated surface of a tumor.

    Args:
        tumor: A non-empty binary mask.
        targets: A binary mask on the same grid, which does not overlap `tumor`.

    Returns:
        One distance for each voxel of `targets`, in C order.
    """
    nearest_tumor_indices = ndimage.distance_transform_edt(
        ~tumor.array, tumor.spacing_mm, return_distances=False, return_indices=True
    )
    voxels = np.nonzero(targets)
    per_axis = zip(nearest_tumor_indices, voxels, strict=True)
    offsets = np.array([nearest[voxels] - indices for nearest, indices in per_axis])
    center_distances_mm = np.linalg.norm(tumor.affine[:3, :3] @ offsets, axis=0)
    return center_distances_mm * (1 - get_surface_offset(tumor) / np.abs(offsets).max(axis=0))


def get_surface_offset(grid: Volume) -> float:
    """Return the distance from a mask's outermost voxel centers to its surface, in voxels."""
    anisotropy = grid.spacing_mm.max() / np.median(grid.spacing_mm)
    return float(np.interp(anisotropy, ANISOTROPY_RATIOS, SURFACE_OFFSETS_VOXELS))


def _compute_margin_mask(
    tumor: MaskComponent, labels: Volume, margin_mm: float
) -> tuple[Box, Array]:
    surface_offset_mm = get_surface_offset(labels) * labels.spacing_mm
    padding_mm = GANTRY_TILT_PADDING_FACTOR * margin_mm + surface_offset_mm
    box = pad_box(tumor.box, padding_mm, labels)
    parenchyma = labels.array[box] == KIDNEY
    margin = np.zeros(parenchyma.shape, bool)
    tumor_mask = labels.crop(box).with_array(np.zeros(parenchyma.shape, bool))
    tumor_mask.array[translate_box(tumor.box, box, -1)] = tumor.mask.array
    if not parenchyma.any():
        return box, margin
    # Restrict the distance transform: most of a large tumor is far from any parenchyma.
    roi = pad_box(find_bounding_box(parenchyma) or box, padding_mm, tumor_mask)
    if tumor_mask.array[roi].any():
        distances_mm = compute_surface_distances_mm(tumor_mask.crop(roi), parenchyma[roi])
        margin[roi][parenchyma[roi]] = distances_mm <= margin_mm
    return box, margin


def _measure_remaining_parenchyma(
    instances: KidneyInstances, kidney_index: int, removed: Array
) -> RemainingParenchyma:
    if reason := find_remainder_exclusion(instances, kidney_index):
        return RemainingParenchyma(None, None, reason)
    components = instances.kidneys[kidney_index].components
    voxel_count = sum(int(np.count_nonzero(c.mask.array & ~removed[c.box])) for c in components)
    volume_ml = voxel_count * instances.labels.voxel_volume_ml
    preoperative_ml = sum(component.volume_ml for component in components)
    return RemainingParenchyma(round(volume_ml, 3), round(volume_ml / preoperative_ml, 3))
