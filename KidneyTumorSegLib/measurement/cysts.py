"""Cyst instances and their sizes."""

from collections.abc import Iterator

from ..image.boxes import find_connected_components
from ..image.volume import Volume
from ..terminology.labels import CYST
from .diameters import find_interior_point, measure_axial_long_axis_mm
from .instances import MIN_INSTANCE_VOLUME_ML, KidneyInstances
from .records import Cyst


def extract_cyst_masks(instances: KidneyInstances) -> list[Volume]:
    """Return a cropped binary mask of each cyst above the minimum volume, largest first."""
    masks = [
        region.labels.crop(box).with_array(mask)
        for region in instances.regions
        for box, mask in find_connected_components(region.labels.array == CYST)
    ]
    masks = [mask for mask in masks if _measure_volume_ml(mask) >= MIN_INSTANCE_VOLUME_ML]
    return sorted(masks, key=_measure_volume_ml, reverse=True)


def measure_cysts(instances: KidneyInstances, is_laterality_known: bool) -> Iterator[Cyst]:
    """Yield each cyst's position and size, largest first; its side only if laterality is known."""
    for mask in extract_cyst_masks(instances):
        point = find_interior_point(mask)
        side = instances.midline.get_side(point[0]) if is_laterality_known else None
        volume_ml = round(_measure_volume_ml(mask), 3)
        yield Cyst(side, point, volume_ml, measure_axial_long_axis_mm(mask))


def _measure_volume_ml(mask: Volume) -> float:
    return int(mask.array.sum()) * mask.voxel_volume_ml
