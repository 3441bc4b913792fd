"""The arterial tree, the venous tree and the ureters, each as connected masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...image.boxes import find_components_by_size
from ...image.grid_alignment import sample_nearest_voxel
from ...image.grid_resampling import get_corners_ras_mm, resample_to_grid
from ...image.morphology import dilate_mask
from ...image.surface_distance import extract_surface_points_mm
from ...image.volume import Array, Volume
from ...measurement.regions import ForegroundRegion
from ...terminology.labels import KIDNEY, TUMOR
from ..kidney_hull import KidneyHull
from .fragment_linking import Fragment, find_fragments, link_fragments
from .great_vessels import extract_great_vessel

TRUNK_PROBABILITY = 0.5
# A fragment this near a kidney's convex hull enters the kidney.
HILUM_TOLERANCE_MM = 2
# An unconnected fragment of this extent, which runs this far outside the hull, may be a vessel.
MIN_SUSPECT_EXTENT_MM, MIN_SUSPECT_EXTRARENAL_MM = 15, 10
MIN_PELVIS_ML = 0.2
MAX_URETER_GAP_MM, URETER_BRIDGE_RADIUS_MM = 12, 1.6
MAX_CALYX_GAP_MM = 30


@dataclass(frozen=True)
class BranchSettings:
    """How the branches of one great vessel are extracted.

    Attributes:
        min_probability: The threshold of a branch. A thin one is blurred below 0.5.
        max_gap_mm: The longest gap that is bridged.
        bridge_radius_mm: The radius of a bridge.
        is_venous: Whether a branch is also kept that ends in a tumor, as at a thrombus, or leaves
            the scan. An artery that does so may be another organ's.
    """

    min_probability: float
    max_gap_mm: float
    bridge_radius_mm: float
    is_venous: bool


ARTERY_SETTINGS = BranchSettings(0.3, 12, 1.6, is_venous=False)
# The aorta and the superior mesenteric artery can compress the left renal vein until it vanishes.
VEIN_SETTINGS = BranchSettings(0.5, 16, 2.2, is_venous=True)
URETER_PROBABILITY = 0.3


@dataclass(frozen=True, eq=False)
class VesselMasks:
    """A great vessel and its renal branches, on one grid.

    Attributes:
        trunk: The aorta or the vena cava.
        branches: The renal vessels that are connected to it.
        has_unconnected_branch: Whether a probable renal vessel was omitted as unconnected.
    """

    trunk: Volume
    branches: Volume
    has_unconnected_branch: bool


@dataclass(frozen=True, eq=False)
class VesselExtractor:
    """Builds connected masks from probabilities in the segmented scan's space.

    Attributes:
        grid: The grid of the masks: a box of the segmented scan, in canonical axis order.
        kidneys: The kidneys whose vessels are extracted.
    """

    grid: Volume
    kidneys: Sequence[ForegroundRegion]

    def threshold_probabilities(self, probabilities: Volume, threshold: float) -> Volume:
        """Interpolate `probabilities` to `grid` before thresholding, for a smooth surface."""
        resampled = resample_to_grid(probabilities, self.grid, fill_value=0)
        return resampled.with_array(resampled.array > threshold)

    def extract_trunk(self, probabilities: Volume, may_enter_liver: bool = False) -> Volume | None:
        """Return the great vessel in the arterial or venous `probabilities`, if there is one."""
        hilar_z_mm = float(np.mean([kidney.center_mm[2] for kidney in self.kidneys]))
        mask = probabilities.with_array(probabilities.array > TRUNK_PROBABILITY)
        if (trunk := extract_great_vessel(mask, hilar_z_mm, may_enter_liver)) is None:
            return None
        # The probabilities just outside the mask locate its surface between voxels.
        support = trunk.array | (dilate_mask(trunk.array, (1, 1, 1)) & ~mask.array)
        trunk = self.threshold_probabilities(
            probabilities.with_array(probabilities.array * support), TRUNK_PROBABILITY
        )
        components = find_components_by_size(trunk.array)
        for box, component in components[1:]:
            trunk.array[box] &= ~component
        return trunk if components else None

    def threshold_branches(self, probabilities: Volume, settings: BranchSettings) -> Volume:
        """Return the candidate branches, without the blurred wall of the great vessel."""
        confident = probabilities.array > TRUNK_PROBABILITY
        is_wall = dilate_mask(confident, (1, 2, 2)) & ~confident
        # Beside a confident voxel the threshold stays at 0.5, so that no vessel is widened.
        scale = np.where(is_wall | confident, 1, TRUNK_PROBABILITY / settings.min_probability)
        scaled = probabilities.with_array(probabilities.array * scale.astype(np.float32))
        return self.threshold_probabilities(scaled, TRUNK_PROBABILITY)

    def connect_branches(
        self, trunk: Volume, candidates: Volume, settings: BranchSettings
    ) -> VesselMasks:
        """Keep the `candidates` that link `trunk` to a kidney, and bridge the gaps among them."""
        fragments = find_fragments(candidates.with_array(candidates.array & ~trunk.array))

        def is_terminal(fragment: Fragment) -> bool:
            is_in_kidney = self._compute_depths_mm(fragment.points_mm).max() > -HILUM_TOLERANCE_MM
            may_continue = settings.is_venous and (
                self._reaches_truncated_scan_end(fragment) or self._abuts_tumor(fragment)
            )
            return is_in_kidney or may_continue

        branches, unconnected = link_fragments(
            self.grid,
            extract_surface_points_mm(trunk),
            fragments,
            is_terminal,
            settings.max_gap_mm,
            settings.bridge_radius_mm,
        )
        omitted = []
        for fragment in unconnected:
            # Its connection may lie outside the scan.
            if self._reaches_truncated_scan_end(fragment) and self._is_probable_vessel(fragment):
                branches.array[fragment.box] |= fragment.mask.array
            else:
                omitted.append(fragment)
        branches.array[trunk.array] = False
        return VesselMasks(trunk, branches, any(map(self._is_probable_vessel, omitted)))

    def extract_ureters(self, probabilities: Volume, kidneys: Sequence[ForegroundRegion]) -> Volume:
        """Return the renal pelvis of each of `kidneys`, with the ureter that links to it."""
        fragments = find_fragments(self.threshold_probabilities(probabilities, URETER_PROBABILITY))
        result = np.zeros(self.grid.array.shape, bool)
        nearest_kidneys = [self._find_nearest_kidney(fragment) for fragment in fragments]
        for index, hull in enumerate(self._hulls):
            if self.kidneys[index] not in kidneys:
                continue
            own = [
                f for f, kidney in zip(fragments, nearest_kidneys, strict=True) if kidney == index
            ]
            # Where the scan ends below the hilum, the ureter enters through its first slice.
            is_truncated = self.kidneys[index].box[0].start == 0
            roots = [
                fragment
                for fragment in own
                if hull.compute_depths_mm(fragment.points_mm).max() > -HILUM_TOLERANCE_MM
                or (is_truncated and fragment.box[0].start == 0)
            ]
            root = max(roots, key=_count_voxels, default=None)
            if root and (
                is_truncated or _count_voxels(root) * self.grid.voxel_volume_ml >= MIN_PELVIS_ML
            ):
                result |= link_to_root(self.grid, root, own, MAX_URETER_GAP_MM)
        return self.grid.with_array(result)

    @cached_property
    def _hulls(self) -> list[KidneyHull]:
        labels = (kidney.labels for kidney in self.kidneys)
        return [KidneyHull(item.with_array(item.array == KIDNEY)) for item in labels]

    def _compute_depths_mm(self, points_mm: Array) -> Array:
        return np.max([hull.compute_depths_mm(points_mm) for hull in self._hulls], axis=0)

    def _find_nearest_kidney(self, fragment: Fragment) -> int:
        x_mm = fragment.points_mm[:, 0].mean()
        return int(np.argmin([abs(kidney.center_mm[0] - x_mm) for kidney in self.kidneys]))

    def _reaches_truncated_scan_end(self, fragment: Fragment) -> bool:
        """Whether `fragment` reaches an end of the scan that also truncates a kidney."""
        planes, last = fragment.box[0], len(self.grid.array) - 1
        for kidney in self.kidneys:
            kidney_planes = self.grid.ras_to_index(get_corners_ras_mm(kidney.labels))[:, 0].round()
            if (
                planes.start == 0 >= kidney_planes.min()
                or planes.stop - 1 == last <= kidney_planes.max()
            ):
                return True
        return False

    def _abuts_tumor(self, fragment: Fragment) -> bool:
        offsets_mm = HILUM_TOLERANCE_MM * np.concatenate([np.eye(3), -np.eye(3)])
        points_mm = fragment.points_mm[:, None] + offsets_mm
        return any((sample_nearest_voxel(k.labels, points_mm) == TUMOR).any() for k in self.kidneys)

    def _is_probable_vessel(self, fragment: Fragment) -> bool:
        return bool(
            np.linalg.norm(np.ptp(fragment.points_mm, axis=0)) >= MIN_SUSPECT_EXTENT_MM
            and self._compute_depths_mm(fragment.points_mm).min() < -MIN_SUSPECT_EXTRARENAL_MM
        )


def link_to_root(
    grid: Volume, root: Fragment, fragments: Sequence[Fragment], max_gap_mm: float
) -> Array:
    """Return a mask on `grid` of `root` and all `fragments` that bridges can connect to it."""
    others = [fragment for fragment in fragments if fragment is not root]
    linked, _ = link_fragments(
        grid, root.points_mm, others, lambda _: True, max_gap_mm, URETER_BRIDGE_RADIUS_MM
    )
    linked.array[root.box] |= root.mask.array
    return linked.array


def connect_calyces(system: Volume) -> Volume:
    """Bridge the unopacified infundibula of one kidney's non-empty collecting system."""
    if not (fragments := find_fragments(system)):
        return system
    root = max(fragments, key=_count_voxels)
    return system.with_array(link_to_root(system, root, fragments, MAX_CALYX_GAP_MM))


def _count_voxels(fragment: Fragment) -> int:
    return int(np.count_nonzero(fragment.mask.array))
