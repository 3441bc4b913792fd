"""The voxels and connected components at a click, in a canonical label map."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..image.boxes import CONNECTIVITY_26, find_bounding_box, get_box_around_index, translate_box
from ..image.grid_alignment import sample_nearest_voxel
from ..image.morphology import dilate_mask
from ..image.volume import Array, Box, Volume
from ..inference.ensemble import extend_box_sides_touched_by_mask
from ..inference.member_prediction import ClickPrompt, Point
from ..terminology.labels import TUMOR

type VoxelIndex = tuple[int, ...]

# A positive click within this radius of a tumor may extend it.
LOCAL_RADIUS_MM = 12
# Within this radius, a click's label is applied even against the prediction.
FORCED_RADIUS_MM = 1.5
# A difference between the mask and the prediction is adopted only where it is twice this thick.
MIN_ERROR_RADIUS_MM = 2
# A user clicks the middle of an error, so the boundary moves by this multiple of the click's depth,
# under a Gaussian whose width is this constant plus that depth.
DISPLACEMENT_FACTOR, DISPLACEMENT_SIGMA_MM, MAX_DEPTH_MM = 1.6, 4, 4
# Errors differ from slice to slice, so distances across slices count this many times.
THROUGH_PLANE_WEIGHT = 3.3


@dataclass(frozen=True, eq=False)
class Click:
    """A point in RAS millimeters, its voxel in the canonical scan, and the clicks before it."""

    point: Point
    voxel: Array
    earlier: ClickPrompt

    def get_index_in(self, box: Box) -> VoxelIndex:
        return tuple((self.voxel - [side.start for side in box]).tolist())


@dataclass(frozen=True, eq=False)
class TumorComponent:
    """A tumor's bounding box in the canonical scan, and its mask as a volume of that box."""

    box: Box
    mask: Volume

    def contains_any_point(self, points: tuple[Point, ...]) -> bool:
        return bool(points) and bool(sample_nearest_voxel(self.mask, np.array(points)).any())


def format_point(point_ras_mm: Sequence[float]) -> str:
    """Name a clicked point in an error message."""
    return f"point ({', '.join(f'{value:g}' for value in point_ras_mm)})"


def find_nearest_tumor(labels: Volume, click: Click, radius_mm: float) -> TumorComponent | None:
    """Return the tumor nearest to the click, among those that reach a cube of `radius_mm`."""
    box = get_box_around_index(click.voxel, radius_mm, labels)
    voxels = np.argwhere(labels.array[box] == TUMOR) + [side.start for side in box]
    if not len(voxels):
        return None
    seed = voxels[np.linalg.norm((voxels - click.voxel) * labels.spacing_mm, axis=1).argmin()]
    while True:
        index = tuple(seed - [side.start for side in box])
        component = get_component_at(labels.array[box] == TUMOR, index)
        if (grown_box := extend_box_sides_touched_by_mask(box, component, labels)) == box:
            break
        box = grown_box
    local_box = find_bounding_box(component)
    assert local_box
    tumor_box = translate_box(local_box, box)
    return TumorComponent(tumor_box, labels.crop(tumor_box).with_array(component[local_box]))


def get_component_at(mask: Array, index: VoxelIndex) -> Array:
    component_map, _ = ndimage.label(mask, CONNECTIVITY_26)
    return mask & (component_map == component_map[index])


def find_click_error(
    wrong_side: Array, disputed: Array, region: Volume, index: VoxelIndex
) -> Array:
    """Return the voxels that a click at `index` of `region` relabels.

    Args:
        wrong_side: The voxels that now have the clicked voxel's label: tumor, or not tumor.
        disputed: Those of them for which the networks predict the other label.

    Returns:
        The thick part of `disputed` at the click, and a smooth displacement of the nearby boundary
        past the click. Thin disputed layers elsewhere are left alone.
    """
    spacing_mm, error = region.spacing_mm, np.zeros(wrong_side.shape, bool)
    box = get_box_around_index(np.array(index), 2 * LOCAL_RADIUS_MM, region)
    local_index = tuple(np.subtract(index, [side.start for side in box]))
    depth_mm = ndimage.distance_transform_edt(wrong_side[box], np.minimum(spacing_mm, MAX_DEPTH_MM))
    click_depth_mm = min(float(depth_mm[local_index]), MAX_DEPTH_MM)
    scales = spacing_mm * (THROUGH_PLANE_WEIGHT, 1, 1)
    offsets_mm = np.ix_(
        *(
            (np.arange(side.start, side.stop) - center) * scale
            for side, center, scale in zip(box, index, scales, strict=True)
        )
    )
    squared_mm2 = sum(np.square(offsets) for offsets in offsets_mm)
    weights = np.exp(-0.5 * squared_mm2 / (DISPLACEMENT_SIGMA_MM + click_depth_mm) ** 2)
    is_displaced = depth_mm <= DISPLACEMENT_FACTOR * click_depth_mm * weights
    error[box] = wrong_side[box] & (is_displaced | (squared_mm2 <= FORCED_RADIUS_MM**2))
    radii = np.maximum(1, np.rint(MIN_ERROR_RADIUS_MM / spacing_mm)).astype(int).tolist()
    thick = dilate_mask(~dilate_mask(~disputed, radii), radii)
    # A click beside the boundary marks a thin error, whatever it makes the networks predict.
    if thick[index] and depth_mm[local_index] > MAX_DEPTH_MM:
        error |= disputed & dilate_mask(get_component_at(thick, index), radii)
    return get_component_at(error, index)
