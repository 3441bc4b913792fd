"""One kidney and its tumors on a common cropped grid, from which specimens are cut."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import ConvexHull

from ...image.boxes import (
    boxes_overlap,
    find_bounding_box,
    intersect_boxes,
    pad_box,
    translate_box,
    union_boxes,
)
from ...image.convex_polytope import ConvexPolytope
from ...image.grid_alignment import locate_on_grid
from ...image.point_sampling import get_hull_candidates_mm
from ...image.volume import Array, Box, Volume
from ...measurement.instances import KidneyInstances
from ...measurement.missing_values import MissingReason
from ...measurement.resection_records import CuttingPlane
from ..margin import compute_surface_distances_mm
from ..nephrometry.landmarks import KidneyLandmarks, find_landmarks
from .planes import PlaneGeometry, rasterize_planes

# Tumor voxels farther than this from the kidney are ignored in the distance transform.
DISTANCE_TRANSFORM_PADDING_MM = 15
MIN_HULL_POINT_COUNT = 5


@dataclass(frozen=True, eq=False)
class Excision:
    """The region that one resection removes.

    Attributes:
        box: Its bounding box in the site's grid, padded by two voxels.
        region: Its binary mask, cropped to `box`. It includes the tumor and any hilar fat.
    """

    box: Box
    region: Volume


class ResectionSite:
    """Caches everything about one kidney that is independent of the margin and the planes.

    Args:
        instances: The kidneys and tumors.
        kidney_index: The index of a kidney that has a tumor.

    Attributes:
        labels: The label map, cropped to the kidney and its tumors. It defines the site's grid.
        parenchyma: The binary mask of this kidney's parenchyma on that grid.
        tumor_indices: The indices of this kidney's tumors in `instances.tumors`.
    """

    def __init__(self, instances: KidneyInstances, kidney_index: int) -> None:
        self.instances, self.kidney_index = instances, kidney_index
        self.tumor_indices = [
            index
            for index, item in enumerate(instances.tumors)
            if item.kidney_index == kidney_index
        ]
        tumors = [instances.tumors[index].component for index in self.tumor_indices]
        tumor_regions = [tumor.region for tumor in tumors]
        main, *minor = instances.kidneys[kidney_index].components
        self._components = [main, *(item for item in minor if item.region in tumor_regions)]
        box = union_boxes(component.box for component in (*self._components, *tumors))
        box = pad_box(box, 2 * instances.labels.spacing_mm, instances.labels)
        labels = instances.labels.crop(box)
        self.labels = labels.with_array(np.ascontiguousarray(labels.array))
        self.parenchyma = np.logical_or.reduce([self.paste_mask(c.mask) for c in self._components])
        self._distances_mm: dict[int, Array] = {}
        self._plane_geometries: dict[int, PlaneGeometry] = {}

    @cached_property
    def landmarks(self) -> KidneyLandmarks | MissingReason:
        return find_landmarks(self.instances, self.kidney_index)

    @cached_property
    def sinus(self) -> Array | None:
        """The sinus that nephrometry uses, on the site's grid; None if it is not assessable."""
        mask = self.landmarks.sinus_mask if isinstance(self.landmarks, KidneyLandmarks) else None
        return self.paste_mask(mask) if mask else None

    @cached_property
    def tissue(self) -> Array:
        """The labeled voxels and the sinus, of which a specimen consists."""
        tissue = self.labels.array != 0
        return tissue if self.sinus is None else tissue | self.sinus

    def paste_mask(self, mask: Volume) -> Array:
        """Return a crop of the canonical grid on the site's grid, without the voxels outside it."""
        array = np.zeros(self.labels.array.shape, bool)
        box, site_box = locate_on_grid(mask, self.labels), tuple(map(slice, (0, 0, 0), array.shape))
        assert box is not None, "mask must be a crop of the canonical grid"
        if boxes_overlap(box, site_box):
            shared = intersect_boxes(box, site_box)
            array[shared] = mask.array[translate_box(shared, box, -1)]
        return array

    def crop_mask(self, mask: Array, reference: Volume) -> Array:
        """Return the part of a mask on the site's grid that `reference`, a crop of it, covers."""
        return mask[locate_on_grid(reference, self.labels)]

    def get_plane_geometry(self, tumor_index: int) -> PlaneGeometry:
        """Return the cached `PlaneGeometry` of the tumor at this index of `instances.tumors`."""
        if tumor_index not in self._plane_geometries:
            self._plane_geometries[tumor_index] = PlaneGeometry(
                self.instances.tumors[tumor_index].component.mask,
                self.labels.with_array(self.parenchyma),
                None if self.sinus is None else self.labels.with_array(self.sinus),
            )
        return self._plane_geometries[tumor_index]

    def excise_with_margin(self, tumor_index: int, margin_mm: float) -> Excision:
        """Return a tumor and the kidney within `margin_mm` of it. 0 is an enucleation."""
        if tumor_index not in self._distances_mm:
            self._distances_mm[tumor_index] = self._compute_distance_map_mm(tumor_index)
        return self._crop_excision(self._distances_mm[tumor_index] <= margin_mm)

    def excise_with_planes(self, tumor_index: int, planes: Sequence[CuttingPlane]) -> Excision:
        """Return the kidney on the specimen's side of all `planes`, and the entire tumor."""
        region = rasterize_planes(planes, self.labels) & self._envelope
        return self._crop_excision(region | self._paste_tumor(tumor_index))

    @cached_property
    def _envelope(self) -> Array:
        """The parenchyma's convex hull. Vessels outside it are dissected free, and not cut."""
        envelope = self.parenchyma.copy() if self.sinus is None else self.parenchyma | self.sinus
        for component in self._components:
            points_mm = get_hull_candidates_mm(component.mask)
            if len(points_mm) >= MIN_HULL_POINT_COUNT:
                hull = ConvexHull(points_mm, qhull_options="QJ")
                envelope |= ConvexPolytope(hull.equations).rasterize(self.labels)
        return envelope

    def _paste_tumor(self, tumor_index: int) -> Array:
        return self.paste_mask(self.instances.tumors[tumor_index].component.mask)

    def _compute_distance_map_mm(self, tumor_index: int) -> Array:
        """Return the distance to the tumor: 0 inside it, and infinite outside the envelope."""
        tumor = self.labels.with_array(self._paste_tumor(tumor_index))
        distances_mm = np.where(tumor.array, np.float32(0), np.float32(np.inf))
        targets = self._envelope & ~tumor.array
        if box := find_bounding_box(targets):
            roi = pad_box(box, DISTANCE_TRANSFORM_PADDING_MM, tumor)
            if tumor.array[roi].any():
                values_mm = compute_surface_distances_mm(tumor.crop(roi), targets[roi])
                distances_mm[roi][targets[roi]] = values_mm
        return distances_mm

    def _crop_excision(self, region: Array) -> Excision:
        tight_box = find_bounding_box(region)
        assert tight_box is not None, "region contains the tumor"
        box = pad_box(tight_box, 2 * self.labels.spacing_mm, self.labels)
        return Excision(box, self.labels.crop(box).with_array(region[box].copy()))
