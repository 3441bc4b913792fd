"""Detection of a structure that ends at padding: outside the field of view, or in empty slices."""

import numpy as np
from scipy import ndimage

from ..image.boxes import pad_box, translate_box
from ..image.hounsfield import AIR_HU
from ..image.volume import Array, Box, Volume

# A mask may end this many voxels before the padding that truncates it.
MAX_PADDING_GAP_VOXELS = 2
MIN_PADDING_CONTACT_VOXELS = 12
# Resampling programs pad with 0 by default. Water is never exactly 0 across such a square.
MIN_ZERO_PATCH_VOXELS = 9


def touches_padding(mask: Array, box: Box, scan: Volume) -> bool:
    """Return whether a structure abuts padding.

    Padding borders soft tissue directly, whereas bowel gas has a wall and a partial-volume edge.

    Args:
        mask: The structure's binary mask, cropped to `box`.
        box: Its bounding box in `scan`.
        scan: The canonical CT.
    """
    in_plane_margin = 1 + MIN_ZERO_PATCH_VOXELS // 2
    margins = MAX_PADDING_GAP_VOXELS + np.array([1, in_plane_margin, in_plane_margin])
    outer_box = pad_box(box, margins * scan.spacing_mm, scan)
    hu = scan.array[outer_box]
    is_padding, is_zero = hu <= AIR_HU, hu == 0
    if np.count_nonzero(is_zero) > 0.03 * hu.size:
        patch_shape = (1, MIN_ZERO_PATCH_VOXELS, MIN_ZERO_PATCH_VOXELS)
        is_padding |= ndimage.grey_opening(is_zero, patch_shape, mode="nearest")
    if not is_padding.any():
        return False
    is_contact = ndimage.binary_dilation(is_padding) & (hu > 0)
    if np.count_nonzero(is_contact) < MIN_PADDING_CONTACT_VOXELS:
        return False
    padded_mask = np.zeros(hu.shape, bool)
    padded_mask[translate_box(box, outer_box, -1)] = mask
    is_contact &= ndimage.binary_dilation(padded_mask, iterations=MAX_PADDING_GAP_VOXELS)
    return bool(np.count_nonzero(is_contact) >= MIN_PADDING_CONTACT_VOXELS)
