"""Separation of the aorta or the vena cava from its branches, and from leaks into the liver."""

import numpy as np
from scipy import ndimage

from ...image.boxes import find_bounding_box, find_components_by_size
from ...image.morphology import dilate_mask
from ...image.volume import Array, Volume

# A great vessel persists over this craniocaudal length, which no renal vessel does.
MIN_PERSISTENCE_MM = 21
MIN_CORE_RADIUS_MM = 2.2
MAX_WALL_THICKNESS_MM = 3.3
# A cross-section this much larger than the median has leaked into the liver.
MAX_AREA_RATIO = 1.4
HILAR_HALF_HEIGHT_MM = 30
MIN_GREAT_VESSEL_AREA_MM2 = 40


def extract_great_vessel(mask: Volume, hilar_z_mm: float, may_enter_liver: bool) -> Volume | None:
    """Extract the one craniocaudal trunk of an arterial or venous mask.

    Args:
        mask: The trunk, its branches and false positives, in canonical axis order.
        hilar_z_mm: RAS z coordinate of the renal hila.
        may_enter_liver: Whether to end the trunk below a cranial leak.

    Returns:
        A connected mask on the grid of `mask`, or None if there is no trunk.
    """
    if (box := find_bounding_box(mask.array)) is None:
        return None
    # All slices are kept, so that only the ends of the grid replicate their voxels.
    box = (slice(0, len(mask.array)), *box[1:])
    crop = mask.crop(box)
    slice_mm, pixel_mm = crop.spacing_mm[0], crop.spacing_mm[1:].mean()
    length = 2 * int(MIN_PERSISTENCE_MM / slice_mm / 2) + 1
    core = ndimage.minimum_filter1d(crop.array, length, axis=0, mode="nearest")
    core = ndimage.maximum_filter1d(core, length, axis=0, mode="nearest")
    radius = max(1, round(MIN_CORE_RADIUS_MM / pixel_mm))
    core = dilate_mask(~dilate_mask(~core, (0, radius, radius)), (0, radius, radius))
    if not core.any():
        return None
    core_box, component = find_components_by_size(core)[0]
    trunk = np.zeros_like(core)
    trunk[core_box] = component
    heights_mm = crop.index_to_ras(np.outer(range(len(core)), (1, 0, 0)))[:, 2] - hilar_z_mm
    areas_mm2 = trunk.sum(axis=(1, 2)) * pixel_mm**2
    median_mm2 = np.median(areas_mm2[areas_mm2 > 0])
    if median_mm2 < MIN_GREAT_VESSEL_AREA_MM2:
        return None
    _extend_trunk(trunk, crop.array, radius)
    hilar_mm2 = areas_mm2[np.abs(heights_mm) <= HILAR_HALF_HEIGHT_MM / 2].max(initial=median_mm2)
    has_leaked = (heights_mm > HILAR_HALF_HEIGHT_MM) & (areas_mm2 > MAX_AREA_RATIO * hilar_mm2)
    # Restore the slices in which the vessel is too flat to have a core.
    closed = ndimage.maximum_filter1d(trunk, length, axis=0, mode="nearest")
    trunk = ndimage.minimum_filter1d(closed, length, axis=0, mode="nearest") & crop.array
    if may_enter_liver and has_leaked.any():
        trunk[: np.flatnonzero(has_leaked)[-1] + 1] = False
    for _ in range(round(MAX_WALL_THICKNESS_MM / pixel_mm)):
        trunk = dilate_mask(trunk, (0, 1, 1)) & crop.array
    result = np.zeros_like(mask.array)
    result[box] = trunk
    return mask.with_array(result) if trunk.any() else None


def _extend_trunk(trunk: Array, mask: Array, radius: int) -> None:
    """Follow `mask` from both ends of `trunk`, in place, where it is too oblique to persist."""
    planes = np.flatnonzero(trunk.any(axis=(1, 2)))
    for end, step, stop in ((planes[0], -1, -1), (planes[-1], 1, len(trunk))):
        for plane in range(end + step, stop, step):
            trunk[plane] = dilate_mask(trunk[plane - step], (radius, radius)) & mask[plane]
            if not trunk[plane].any():
                break
