"""The number, length and course of the renal veins. Requires only numpy and scipy."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..image.grid_resampling import get_foreground_points_mm
from ..image.volume import Array, Volume
from ..measurement.diameters import round_point
from ..measurement.instances import KidneyInstances
from ..measurement.missing_values import MissingReason, clear_missing, mark_missing
from ..measurement.records import Kidney
from ..measurement.study_records import VeinCourse
from .centerlines import compute_path_length_mm
from .kidney_assignment import assign_vessels_to_kidneys
from .kidney_hull import KidneyHull
from .variants import find_crossing_side
from .vessel_tree import VesselTree, build_vessel_tree

MAX_VEIN_COUNT_SLICE_MM = 5.2
# Deeper in the kidney's convex hull, a vein is a tributary in the sinus.
MAX_MAIN_VEIN_DEPTH_MM = 8


@dataclass(frozen=True, eq=False)
class VenousDrainage:
    """The renal veins of a case.

    Attributes:
        instances: The kidneys and tumors.
        veins: Binary mask of the renal veins.
        vena_cava: Binary mask of the inferior vena cava.
        aorta: Binary mask of the aorta, if it is segmented.
        slice_mm: Slice spacing of the phase that shows the veins, or 0 if there is none.
    """

    instances: KidneyInstances
    veins: Volume
    vena_cava: Volume
    aorta: Volume | None
    slice_mm: float

    def add_vein_measurements(self, kidney: Kidney, kidney_index: int) -> Kidney:
        """Add the vein count and courses to a kidney's record.

        Args:
            kidney: The record to copy.
            kidney_index: Its index in `instances.kidneys`.

        Returns:
            The record, with a reason in `withheld` if the count is not assessable.
        """
        courses, has_disconnected_vein = self._drainage_by_kidney[kidney_index]
        kidney = replace(clear_missing(kidney, ["veins"]), vein_courses=courses)
        if self.instances.midline.kidneys_fused:
            reason: str = MissingReason.KIDNEYS_FUSED
        elif any(item.is_truncated for item in self.instances.kidneys[kidney_index].components):
            reason = f"{MissingReason.KIDNEY_TRUNCATED}, so a vein may be missed"
        elif self.slice_mm > MAX_VEIN_COUNT_SLICE_MM:
            reason = f"slices of {self.slice_mm:g} mm are too thick to count veins"
        elif has_disconnected_vein:
            reason = "a vein does not reach the vena cava; connect or erase it in its segment"
        elif not courses:
            reason = "no vein could be followed from this kidney to the vena cava"
        else:
            return replace(kidney, veins=len(courses))
        return mark_missing(kidney, ["veins"], reason)

    @cached_property
    def main_vein_mask(self) -> Volume:
        """The renal veins without their tributaries in the sinus."""
        points_mm, mask = get_foreground_points_mm(self.veins), self.veins.array.copy()
        depths_mm = [hull.compute_depths_mm(points_mm) for hull in self._hulls]
        if depths_mm:
            mask[self.veins.array] = np.max(depths_mm, axis=0) <= MAX_MAIN_VEIN_DEPTH_MM
        return self.veins.with_array(mask)

    @cached_property
    def _hulls(self) -> list[KidneyHull]:
        return [KidneyHull(kidney.components[0].mask) for kidney in self.instances.kidneys]

    @cached_property
    def _drainage_by_kidney(self) -> list[tuple[tuple[VeinCourse, ...], bool]]:
        """For each kidney, its veins, and whether another one does not reach the vena cava."""
        # The two sides are separated first, because their junctions may touch on the caval wall.
        cava_mm = get_foreground_points_mm(self.vena_cava)[::7]
        cava_mm = cava_mm[np.argsort(cava_mm[:, 2])]
        slabs_mm = np.array(
            [s.mean(axis=0) for s in np.array_split(cava_mm, min(12, len(cava_mm)))]
        )

        def is_right_of_cava(points_mm: Array) -> Array:
            return points_mm[..., 0] > np.interp(points_mm[..., 2], slabs_mm[:, 2], slabs_mm[:, 0])

        is_right = is_right_of_cava(get_foreground_points_mm(self.veins))
        results: list[tuple[tuple[VeinCourse, ...], bool]] = []
        for index, kidney in enumerate(self.instances.kidneys):
            parenchyma, mask = kidney.components[0], self.veins.array.copy()
            mask[self.veins.array] = is_right == is_right_of_cava(parenchyma.region.center_mm)
            tree = build_vessel_tree(self.veins.with_array(mask), self.vena_cava)
            if tree is None:
                results.append(((), False))
                continue
            kidney_indices = assign_vessels_to_kidneys(tree, self.instances)
            origins = [root for root in tree.origins if kidney_indices.get(root) == index]
            hull = self._hulls[index]
            courses = tuple(self._measure_vein_course(tree, origin, hull) for origin in origins)
            results.append((courses, index in map(kidney_indices.get, tree.disconnected_roots)))
        return results

    def _measure_vein_course(self, tree: VesselTree, origin: int, hull: KidneyHull) -> VeinCourse:
        """Measure to the first node in the hull, or else to the node nearest to it and beyond."""
        centerlines = tree.centerlines
        nodes = np.flatnonzero(centerlines.root_index_by_node == origin)
        outside_mm = (-hull.compute_depths_mm(centerlines.points_mm[nodes])).clip(0)
        end = np.lexsort((centerlines.node_depths[nodes], outside_mm))[0]
        path_mm = centerlines.points_mm[centerlines.get_path_to_root(int(nodes[end]))]
        return VeinCourse(
            round_point(centerlines.points_mm[origin]),
            round(compute_path_length_mm(path_mm) + float(outside_mm[end]), 1),
            self.aorta is not None and find_crossing_side(path_mm, self.aorta) == "posterior",
        )
