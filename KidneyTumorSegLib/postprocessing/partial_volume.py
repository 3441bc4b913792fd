"""Removes thin layers of kidney or cyst label that partial-volume voxels leave on a tumor.

They have almost no volume, but hide the tumor in 3D, and count as contact with the kidney.
"""

from functools import partial

import numpy as np
from scipy import ndimage

from ..image.boxes import find_connected_components, pad_box
from ..image.morphology import dilate_mask
from ..image.volume import Array, Box, Volume
from ..terminology.labels import BACKGROUND, CYST, KIDNEY, TUMOR

MIN_PARENCHYMA_ML = 0.5
MAX_CYST_REMNANT_MM = 3


def remove_partial_volume_labels(mask: Volume, tumor_box: Box, max_rim_mm: float) -> None:
    """Remove cyst remnants and the kidney rim around the tumor in `tumor_box`, in place."""
    region = mask.crop(pad_box(tumor_box, 2 * MAX_CYST_REMNANT_MM + mask.spacing_mm, mask))
    remove_cyst_remnants(region, region.array == TUMOR)
    remove_kidney_rim(mask, tumor_box, max_rim_mm)


def remove_cyst_remnants(mask: Volume, tumor: Array) -> None:
    """Relabel each cyst that lies wholly on the surface of `tumor` as the tissue behind it."""
    cysts = mask.array == CYST
    if not cysts.any():
        return
    radii = np.maximum(1, np.rint(MAX_CYST_REMNANT_MM / mask.spacing_mm).astype(int))
    is_near_tumor, remnants = dilate_mask(tumor, radii.tolist()), np.zeros_like(cysts)
    for box, cyst in find_connected_components(cysts):
        remnants[box] |= cyst & is_near_tumor[box][cyst].all()
    if remnants.any():
        nearest = ndimage.distance_transform_edt(remnants | tumor, mask.spacing_mm, False, True)
        mask.array[remnants] = mask.array[tuple(nearest[:, remnants])]


def remove_kidney_rim(mask: Volume, tumor_box: Box, max_thickness_mm: float) -> None:
    """Remove thin kidney label between the tumor in `tumor_box` and the background."""
    radii = np.maximum(1, np.rint(max_thickness_mm / mask.spacing_mm).astype(int))
    labels = mask.array[pad_box(tumor_box, 4 * radii * mask.spacing_mm, mask)]
    dilate = partial(dilate_mask, radii_voxels=radii.tolist())
    is_near_tumor = dilate(labels == TUMOR)
    parenchyma = (labels != BACKGROUND) & ~is_near_tumor
    is_near_rim = dilate(is_near_tumor)
    for box, component in find_connected_components(parenchyma):
        # A small island beside the rim is a thicker patch of the rim itself.
        is_small = np.count_nonzero(component) * mask.voxel_volume_ml < MIN_PARENCHYMA_ML
        if is_small and is_near_rim[box][component].all():
            parenchyma[box][component], is_near_tumor[box][component] = False, True
    rim = (labels == KIDNEY) & is_near_tumor & ~dilate(parenchyma) & dilate(labels == BACKGROUND)
    labels[rim] = BACKGROUND
