"""Split a label map into kidney and tumor instances, in the order in which they are reported."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..image.boxes import (
    find_bounding_box,
    find_connected_components,
    touches_border,
    translate_box,
)
from ..image.grid_alignment import paste_onto_grid
from ..image.orientation import to_canonical
from ..image.point_sampling import sample_voxel_centers_mm
from ..image.volume import Box, Volume
from ..io.readers import PathSource, read_mask, read_scan
from ..terminology.labels import KIDNEY, TUMOR
from ..utils.errors import InputError
from .diameters import find_interior_point
from .midline import MIN_KIDNEY_SEPARATION_MM, Midline, find_midline
from .records import Point, Side
from .regions import ForegroundRegion, find_foreground_regions
from .scan_padding import touches_padding

# Slightly less than a 5 mm sphere. In the KiTS masks, annotation noise reaches 0.05 mL and the
# smallest tumor has 0.2 mL.
MIN_INSTANCE_VOLUME_ML = 0.06
# A brush stroke is at most this wide in every axial slice, and this many times as long.
MAX_STROKE_WIDTH_MM, MIN_STROKE_ELONGATION, MAX_STROKE_VOLUME_ML = 6, 4, 3
# A tumor of joined kidneys has no side if this fraction of it lies on each side of the midline.
MIN_CROSSING_FRACTION = 0.2


@dataclass(frozen=True, eq=False)
class MaskComponent:
    """The voxels of one label within a foreground region.

    Attributes:
        region: The foreground region that contains the component.
        box: Its bounding box in the canonical label map.
        mask: Its binary mask, cropped to `box`.
        volume_ml: Its volume.
        is_truncated: Whether it touches the border of the label map, or padding in the CT.
    """

    region: ForegroundRegion
    box: Box
    mask: Volume
    volume_ml: float
    is_truncated: bool


@dataclass(frozen=True, eq=False)
class KidneyInstance:
    """All parenchyma on one side. `components` starts with the largest."""

    side: Side | None
    components: list[MaskComponent]


@dataclass(frozen=True, eq=False)
class TumorInstance:
    """One connected tumor. `kidney_index` is None if it is not in contact with a kidney."""

    side: Side | None
    component: MaskComponent
    point_ras_mm: Point
    kidney_index: int | None
    crosses_midline: bool = False


@dataclass(frozen=True, eq=False)
class KidneyInstances:
    """The kidney and tumor instances of one label map.

    Attributes:
        labels: The label map, in canonical axis order.
        scan: The CT on the same grid, if available.
        regions: Connected foreground regions, by decreasing parenchymal volume.
        midline: The patient's midsagittal plane.
        kidneys: Kidneys, left before right.
        tumors: Tumors, by decreasing volume.
        stray_marks: For each label, the components too small or too thin to count as an instance.
        mask_warnings: (code, message) pairs from reading the mask.
    """

    labels: Volume
    scan: Volume | None
    regions: list[ForegroundRegion]
    midline: Midline
    kidneys: list[KidneyInstance]
    tumors: list[TumorInstance]
    stray_marks: dict[int, list[MaskComponent]]
    mask_warnings: tuple[tuple[str, str], ...]

    @property
    def tumor_kidney_indices(self) -> list[int]:
        """Indices of the kidneys that have a tumor, in ascending order."""
        return sorted({t.kidney_index for t in self.tumors if t.kidney_index is not None})


def find_instances(
    mask: PathSource | Volume, ct: PathSource | Volume | None = None
) -> KidneyInstances:
    """Split a label map into kidney and tumor instances and assign their laterality.

    Args:
        mask: Label map with 1 for kidney, 2 for tumor and 3 for cyst.
        ct: The segmented CT. Required for the laterality of a solitary kidney.

    Returns:
        The instances, on the canonical grid of `ct` if given and of `mask` otherwise.

    Raises:
        InputError: If an input is unreadable, or `mask` is not on the voxel grid of `ct`.
    """
    input_mask = read_mask(mask)
    labels = to_canonical(input_mask)
    scan = None if ct is None else to_canonical(read_scan(ct, min_slices=1))
    if scan is not None:
        aligned_labels = paste_onto_grid(labels, scan)
        if aligned_labels is None:
            source = "the mask" if isinstance(mask, Volume) else mask
            cause = "does not lie on the CT's grid: shape, spacing or origin differs"
            raise InputError(source, cause)
        labels = aligned_labels
    regions = find_foreground_regions(labels)
    midline = find_midline(regions, labels, scan) if regions else Midline(None)
    kidneys, stray_parenchyma = _find_kidneys(regions, midline, labels)
    sides = [kidney.side for kidney in kidneys]
    candidates = [t for region in regions for t in _find_tumors(region, midline, sides, labels)]
    candidates.sort(key=lambda tumor: -tumor.component.volume_ml)
    tumors = [tumor for tumor in candidates if not _is_stray_tumor(tumor.component)]
    stray_tumors = [t.component for t in candidates if _is_stray_tumor(t.component)]
    if scan is not None:
        kidneys = [
            replace(kidney, components=[_flag_padding(part, scan) for part in kidney.components])
            for kidney in kidneys
        ]
        tumors = [replace(t, component=_flag_padding(t.component, scan)) for t in tumors]
    stray_marks = {
        label: components
        for label, components in ((KIDNEY, stray_parenchyma), (TUMOR, stray_tumors))
        if components
    }
    return KidneyInstances(
        labels, scan, regions, midline, kidneys, tumors, stray_marks, input_mask.read_warnings
    )


def _find_kidneys(
    regions: list[ForegroundRegion], midline: Midline, labels: Volume
) -> tuple[list[KidneyInstance], list[MaskComponent]]:
    """Return the kidneys, and the parenchymal components that are stray marks."""
    by_side: dict[Side | None, list[MaskComponent]] = defaultdict(list)
    stray_marks: list[MaskComponent] = []
    for region in regions:
        # Without a midline, only distance separates a contralateral stray mark from the kidney.
        lateral_offset_mm = abs(region.center_mm[0] - regions[0].center_mm[0])
        is_distant = lateral_offset_mm >= MIN_KIDNEY_SEPARATION_MM
        for side, parenchyma in _split_parenchyma_by_side(region, midline):
            if box := find_bounding_box(parenchyma.array):
                component = _create_component(region, box, parenchyma.crop(box), labels)
                is_stray = side is None and is_distant and _is_stray_parenchyma(component)
                (stray_marks if is_stray else by_side[side]).append(component)
    kidneys = []
    for side, components in by_side.items():
        if all(map(_is_stray_parenchyma, components)):
            stray_marks += components
        else:
            kidneys.append(KidneyInstance(side, components))
    return sorted(kidneys, key=lambda kidney: str(kidney.side)), stray_marks


def _is_below_min_volume(component: MaskComponent) -> bool:
    return component.volume_ml < MIN_INSTANCE_VOLUME_ML


def _flag_padding(component: MaskComponent, scan: Volume) -> MaskComponent:
    if component.is_truncated or not touches_padding(component.mask.array, component.box, scan):
        return component
    return replace(component, is_truncated=True)


def _is_stray_tumor(component: MaskComponent) -> bool:
    """Whether a component is too small, or is a brush stroke that touches no kidney."""
    if _is_below_min_volume(component):
        return True
    is_attached = component.region.parenchyma_ml > 0
    if is_attached or component.is_truncated or component.volume_ml > MAX_STROKE_VOLUME_ML:
        return False
    mask, pixel_mm = component.mask.array, component.mask.spacing_mm[1:]
    depths_mm = (ndimage.distance_transform_edt(np.pad(plane, 1), pixel_mm) for plane in mask)
    width_mm = 2 * max(depth_mm.max() for depth_mm in depths_mm) - pixel_mm.min()
    length_mm = max(mask.shape * component.mask.spacing_mm)
    return bool(width_mm <= min(MAX_STROKE_WIDTH_MM, length_mm / MIN_STROKE_ELONGATION))


def _is_stray_parenchyma(component: MaskComponent) -> bool:
    """Exempts a remnant attached to a tumor, and a renal pole at the border of the scan."""
    return (
        _is_below_min_volume(component)
        and not component.is_truncated
        and not (component.region.labels.array == TUMOR).any()
    )


def _create_component(
    region: ForegroundRegion, box_in_region: Box, mask: Volume, labels: Volume
) -> MaskComponent:
    box = translate_box(box_in_region, region.box)
    volume_ml = int(np.count_nonzero(mask.array)) * mask.voxel_volume_ml
    return MaskComponent(region, box, mask, volume_ml, touches_border(box, labels.array.shape))


def _split_parenchyma_by_side(
    region: ForegroundRegion, midline: Midline
) -> Iterator[tuple[Side | None, Volume]]:
    labels = region.labels
    parenchyma = labels.array == KIDNEY
    if not midline.kidneys_fused:
        yield midline.get_side(region.center_mm[0]), labels.with_array(parenchyma)
        return
    indices = np.indices(parenchyma.shape, sparse=True)
    x_terms_mm = [step * index for step, index in zip(labels.affine[0, :3], indices, strict=True)]
    is_right = sum(x_terms_mm) + labels.affine[0, 3] > midline.x_mm
    yield "right", labels.with_array(parenchyma & is_right)
    yield "left", labels.with_array(parenchyma & ~is_right)


def _find_tumors(
    region: ForegroundRegion, midline: Midline, kidney_sides: list[Side | None], labels: Volume
) -> Iterator[TumorInstance]:
    for box, mask in find_connected_components(region.labels.array == TUMOR):
        component = _create_component(region, box, region.labels.crop(box).with_array(mask), labels)
        point = find_interior_point(component.mask)
        # A large tumor may cross the midline, so it takes the side of its kidney.
        side = midline.get_side(point[0] if midline.kidneys_fused else region.center_mm[0])
        is_attached = region.parenchyma_ml > 0 and side in kidney_sides
        kidney_index = kidney_sides.index(side) if is_attached else None
        crosses_midline = False
        if midline.kidneys_fused:
            is_right = sample_voxel_centers_mm(component.mask, 2000)[:, 0] > midline.x_mm
            crosses_midline = bool(
                min(is_right.mean(), 1 - is_right.mean()) >= MIN_CROSSING_FRACTION
            )
        side = None if crosses_midline else side
        yield TumorInstance(side, component, point, kidney_index, crosses_midline)
