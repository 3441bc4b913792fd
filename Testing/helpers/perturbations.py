"""Perturbations of a scan or mask: slice thickness, contouring style, tumor growth and pose."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from KidneyTumorSegLib import Case, Volume
from KidneyTumorSegLib.image.boxes import find_bounding_box, pad_box
from KidneyTumorSegLib.image.orientation import to_canonical
from KidneyTumorSegLib.terminology.labels import BACKGROUND, KIDNEY, TUMOR


def reslice_volume(volume, slice_mm, averaged=True):
    """Simulate a reconstruction with thicker axial slices.

    Each new slice is the mean of a CT or the majority label of a mask. If `averaged` is false, it
    is the central plane instead.
    """
    volume = to_canonical(volume)
    step = slice_mm / volume.spacing_mm[0]
    padding = int(2 * step)
    padded = np.pad(volume.array, ((padding, padding), (0, 0), (0, 0)), mode="edge")
    starts, planes = np.arange(0, len(padded) - step, step), np.arange(len(padded))
    overlaps = np.minimum(starts[:, None] + step, planes + 1) - np.maximum(starts[:, None], planes)
    weights = (overlaps.clip(0).astype("f4") / step).astype("f4")
    if not averaged:
        array = padded[(starts + step / 2).astype(int)]
    elif padded.dtype == np.uint8:
        fractions = [np.tensordot(weights, padded == label, 1) for label in range(4)]
        array = np.argmax(fractions, axis=0).astype(np.uint8)
    else:
        array = np.tensordot(weights, padded, 1).round().astype(padded.dtype)
    scaling = np.diag([step, 1, 1, 1])
    scaling[0, 3] = step / 2 - 0.5 - padding
    return Volume(array, volume.affine @ scaling)


def add_partial_volume_rim(mask, thickness_mm):
    """Label the background within `thickness_mm` of a tumor as kidney."""
    array, tumors = mask.array.copy(), mask.array == TUMOR
    box = pad_box(find_bounding_box(tumors), thickness_mm, mask)
    in_rim = ndimage.distance_transform_edt(~tumors[box], mask.spacing_mm) <= thickness_mm
    array[box][in_rim & (array[box] == BACKGROUND)] = KIDNEY
    return mask.with_array(array)


def scale_largest_tumor(mask, scale):
    """Enlarge the largest tumor about its centroid by the linear factor `scale`."""
    component = Case(mask).instances.tumors[0].component
    mask, tumor = to_canonical(mask), component.mask
    box = pad_box(component.box, (scale - 1) * tumor.spacing_mm * tumor.array.shape, mask)
    points_mm = mask.crop(box).index_to_ras(np.moveaxis(np.indices(mask.array[box].shape), 0, -1))
    centroid_mm = tumor.index_to_ras(np.argwhere(tumor.array).mean(axis=0))
    indices = tumor.ras_to_index(centroid_mm + (points_mm - centroid_mm) / scale)
    fractions = ndimage.map_coordinates(
        tumor.array, np.moveaxis(indices, -1, 0), "f4", order=1, mode="grid-constant"
    )
    array = mask.array.copy()
    array[box][fractions >= 0.5] = TUMOR
    return mask.with_array(array)


def apply_rigid_transform(mask, degrees, shift_mm, spacing_mm):
    """Rotate a mask about x, y and z, translate it, and resample it onto an axis-aligned grid."""
    mask = to_canonical(mask)
    transform = np.eye(4)
    transform[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    transform[:3, 3] = shift_mm
    transformed = Volume(mask.array, transform @ mask.affine)
    points_mm = transformed.index_to_ras(np.argwhere(mask.array[::3, ::3, ::3]) * 3)
    low_mm, high_mm = points_mm.min(axis=0) - 20, points_mm.max(axis=0) + 20
    affine = np.diag([*spacing_mm, 1.0])
    affine[:3, 3] = low_mm
    shape = tuple(np.ceil((high_mm - low_mm) / spacing_mm).astype(int))
    matrix = np.linalg.inv(transformed.affine) @ affine
    return Volume(ndimage.affine_transform(mask.array, matrix, output_shape=shape, order=0), affine)
