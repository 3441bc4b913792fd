"""Connected components of a label map's foreground, such as a kidney with its tumors and cysts."""

from dataclasses import dataclass

import numpy as np

from ..image.boxes import find_bounding_box, find_connected_components, translate_box
from ..image.volume import Array, Box, Volume
from ..terminology.labels import KIDNEY

MAX_REGION_SAMPLE_COUNT = 20_000


@dataclass(frozen=True, eq=False)
class ForegroundRegion:
    """One connected component of the nonzero voxels.

    Attributes:
        box: Its bounding box in the label map.
        labels: The label map cropped to `box`, with all other regions set to 0.
        parenchyma_ml: Volume of its kidney label.
        sample_points_mm: RAS positions of a regular subsample of its parenchyma, or of all its
            voxels if it has no parenchyma.
    """

    box: Box
    labels: Volume
    parenchyma_ml: float
    sample_points_mm: Array

    @property
    def center_mm(self) -> Array:
        """RAS centroid of the sample points."""
        return self.sample_points_mm.mean(axis=0)


def find_foreground_regions(labels: Volume) -> list[ForegroundRegion]:
    """Return the 26-connected foreground regions of `labels`, by decreasing parenchymal volume."""
    regions: list[ForegroundRegion] = []
    if (foreground_box := find_bounding_box(labels.array)) is None:
        return regions
    for relative_box, mask in find_connected_components(labels.array[foreground_box] != 0):
        box = translate_box(relative_box, foreground_box)
        region_labels = labels.crop(box).with_array(mask * labels.array[box])
        parenchyma = region_labels.array == KIDNEY
        parenchyma_count = np.count_nonzero(parenchyma)
        voxels = np.flatnonzero(parenchyma if parenchyma_count else mask)
        stride = 1 + len(voxels) // MAX_REGION_SAMPLE_COUNT
        indices = np.column_stack(np.unravel_index(voxels[::stride], mask.shape))
        parenchyma_ml = parenchyma_count * labels.voxel_volume_ml
        points_mm = region_labels.index_to_ras(indices)
        regions.append(ForegroundRegion(box, region_labels, parenchyma_ml, points_mm))
    return sorted(regions, key=lambda region: -region.parenchyma_ml)
