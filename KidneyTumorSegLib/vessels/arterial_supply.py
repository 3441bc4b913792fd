"""Artery counts, perfusion territories and clamp simulation. Requires only numpy and scipy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from ..image.grid_resampling import crop_to_foreground, get_foreground_points_mm, union_masks
from ..image.volume import Array, Volume
from ..measurement.diameters import round_point
from ..measurement.instances import KidneyInstances
from ..measurement.missing_values import MissingReason, clear_missing, mark_missing
from ..measurement.records import Kidney, Measurements, Point
from ..measurement.study_records import ArteryCourse, ClampMeasurements
from ..utils.errors import InputError
from .centerlines import compute_path_length_mm
from .kidney_assignment import assign_vessels_to_kidneys
from .perfusion import PerfusionModel
from .vessel_tree import VesselTree

ARTERY_FIELDS = ("arteries", "territories")
MAX_CLAMP_DISTANCE_MM = 5
MIN_MAIN_ARTERY_FRACTION = 0.3
COMPLETE_ISCHEMIA_FRACTION = 0.98
MAX_ARTERY_COUNT_SLICE_MM, MAX_TERRITORY_SLICE_MM = 4.0, 3.2
CLAMP_DISCLAIMER = "This is an estimate, based on the nearest visible arterial branch."


@dataclass(frozen=True)
class ClampResult(ClampMeasurements):
    """Clamp measurements with cropped binary masks.

    Attributes:
        starved: The ischemic parenchyma.
        distal_arteries: The arteries at and beyond the clamps.
    """

    starved: Volume
    distal_arteries: Volume


@dataclass(frozen=True, eq=False)
class ArterialBranch:
    """The artery of one perfusion territory.

    Attributes:
        name: The territory's name, such as "Left kidney territory 2".
        label: Its abbreviation for a 3D view, such as "L2"; "1.2" if the side is unknown.
        point_ras_mm: A point near its start, where a clamp occludes the territory.
        mask: The binary mask of the branch and everything distal to it.
    """

    name: str
    label: str
    point_ras_mm: Point
    mask: Volume


@dataclass(frozen=True, eq=False)
class ArterialSupply:
    """The renal arteries of a case, and the parenchyma that they perfuse.

    Attributes:
        instances: The kidneys and tumors.
        tree: The renal arteries, rooted at the aorta.
        slice_mm: Slice spacing of the arterial phase, or 0 if there is none.
    """

    instances: KidneyInstances
    tree: VesselTree
    slice_mm: float

    def add_artery_measurements(self, kidney: Kidney, kidney_index: int) -> Kidney:
        """Add the artery count, courses and territories to a kidney's record.

        Args:
            kidney: The record to copy.
            kidney_index: Its index in `instances.kidneys`.

        Returns:
            The record, with a reason in `withheld` for each field that is not assessable.
        """
        origins = self._filter_roots_by_kidney(self.tree.origins, kidney_index)
        courses = tuple(self._measure_artery_course(origin, origins[0]) for origin in origins)
        kidney = replace(clear_missing(kidney, ARTERY_FIELDS), artery_courses=courses)
        if reason := self._get_missing_count_reason(kidney_index):
            return mark_missing(kidney, ARTERY_FIELDS, reason)
        kidney = replace(kidney, arteries=len(origins))
        if isinstance(model := self._models_or_reasons[kidney_index], str):
            return mark_missing(kidney, ["territories"], model)
        territories = model.measure_territories(format_kidney_segment_name(kidney, kidney_index))
        return replace(kidney, territories=territories)

    def iter_territory_segments(self, measurements: Measurements) -> Iterator[tuple[str, Volume]]:
        """Yield the segment name and binary mask of each territory, named by `measurements`."""
        for index, model in self._models.items():
            kidney_name = format_kidney_segment_name(measurements.kidneys[index], index)
            territories = model.measure_territories(kidney_name)
            for territory, node in zip(territories, model.territory_nodes, strict=True):
                subtree = self.tree.centerlines.get_subtree_mask(node)
                yield territory.name, model.compute_perfused_mask(subtree)

    def iter_branches(self, measurements: Measurements) -> Iterator[ArterialBranch]:
        """Yield the artery of each territory, in the order of `iter_territory_segments`."""
        for index, model in self._models.items():
            kidney = measurements.kidneys[index]
            prefix = kidney.side[0].upper() if kidney.side else f"{index + 1}."
            territories = model.measure_territories(format_kidney_segment_name(kidney, index))
            pairs = zip(territories, model.territory_nodes, strict=True)
            for number, (item, node) in enumerate(pairs, start=1):
                mask = self._extract_artery_mask(self.tree.centerlines.get_subtree_mask(node))
                yield ArterialBranch(item.name, f"{prefix}{number}", item.clamp_ras_mm, mask)

    def get_perfusion_model(self, kidney_index: int) -> PerfusionModel | str:
        """Return a kidney's perfusion model, or the reason why it has none."""
        return self._models_or_reasons[kidney_index]

    @cached_property
    def main_artery_mask(self) -> Volume:
        """The arterial trunks, except those known to perfuse under `MIN_MAIN_ARTERY_FRACTION`."""
        accessory_origins = {
            origin
            for model in self._models.values()
            for origin in model.origins
            if model.compute_parenchyma_fraction(self.tree.centerlines.get_subtree_mask(origin))
            < MIN_MAIN_ARTERY_FRACTION
        }
        origins = [origin for origin in self.tree.origins if origin not in accessory_origins]
        return self.tree.extract_trunk_mask(origins)

    def measure_clamp_ischemia(
        self, points_ras_mm: Sequence[Point], measurements: Measurements
    ) -> ClampMeasurements:
        """Estimate the ischemic fraction of each kidney and tumor bed.

        Args:
            points_ras_mm: One point per clamp, on an artery.
            measurements: The case's measurements, which name the kidneys and tumors.

        Returns:
            The combined effect of all clamps.

        Raises:
            InputError: If a point is farther than `MAX_CLAMP_DISTANCE_MM` from every renal artery,
                or the territories of its kidney are not assessable.
        """
        nodes, occluded = self._find_occluded_nodes(points_ras_mm)
        kidney_fractions = [0.0] * len(measurements.kidneys)
        fractions_by_tumor: dict[int, float] = {}
        sentences = []
        for index, model in self._models.items():
            kidney_fractions[index] = fraction = model.compute_parenchyma_fraction(occluded)
            fractions_by_tumor |= model.compute_tumor_bed_fractions(occluded)
            if fraction:
                name = format_kidney_segment_name(measurements.kidneys[index], index).lower()
                territories = self._format_ischemic_territories(model, occluded)
                sentences.append(f"{fraction:.0%} of {name} would be ischemic{territories}.")
        tumor_numbers = range(1, len(measurements.tumors) + 1)
        bed_fractions = tuple(map(fractions_by_tumor.get, tumor_numbers))
        sentences += map(format_tumor_bed_ischemia, tumor_numbers, bed_fractions)
        return ClampMeasurements(
            tuple(round_point(self.tree.centerlines.points_mm[node]) for node in nodes),
            tuple(kidney_fractions),
            bed_fractions,
            tuple((value or 0) >= COMPLETE_ISCHEMIA_FRACTION for value in bed_fractions),
            " ".join([*sentences, CLAMP_DISCLAIMER]),
        )

    def simulate_clamp(
        self, points_ras_mm: Sequence[Point], measurements: Measurements
    ) -> ClampResult:
        """Like `measure_clamp_ischemia`, and also compute the mask of the ischemic parenchyma."""
        clamp = self.measure_clamp_ischemia(points_ras_mm, measurements)
        _, occluded = self._find_occluded_nodes(points_ras_mm)
        masks = [
            model.compute_perfused_mask(occluded)
            for model in self._models.values()
            if model.compute_parenchyma_fraction(occluded)
        ]
        grid = self.instances.labels
        ischemic_mask = union_masks(masks, grid) or grid.with_array(np.zeros((1, 1, 1), bool))
        arteries = self._extract_artery_mask(occluded)
        return ClampResult(**vars(clamp), starved=ischemic_mask, distal_arteries=arteries)

    def _extract_artery_mask(self, node_mask: Array) -> Volume:
        """Return the arterial voxels whose nearest node is in `node_mask`."""
        arteries = self.tree.mask
        selected = arteries.with_array(np.zeros_like(arteries.array))
        selected.array[arteries.array] = node_mask[self._artery_voxel_nodes]
        return crop_to_foreground(selected) or selected

    @cached_property
    def _artery_voxel_nodes(self) -> Array:
        kd_tree = KDTree(self.tree.centerlines.points_mm)
        return kd_tree.query(get_foreground_points_mm(self.tree.mask))[1]

    def _measure_artery_course(self, origin: int, most_cranial_origin: int) -> ArteryCourse:
        points_mm = self.tree.centerlines.points_mm
        trunk = self.tree.centerlines.get_branch_nodes(origin)
        bifurcates = bool(self.tree.centerlines.children[trunk[-1]])
        return ArteryCourse(
            round_point(points_mm[origin]),
            self.tree.compute_clock_hour(origin),
            round(float(points_mm[most_cranial_origin, 2] - points_mm[origin, 2]), 1),
            round(compute_path_length_mm(points_mm[trunk]), 1) if bifurcates else None,
            {} if bifurcates else {"length_to_branch_mm": "no bifurcation is visible"},
        )

    def _format_ischemic_territories(self, model: PerfusionModel, occluded: Array) -> str:
        """Return a suffix such as ": all of territory 1, part of territory 3", or ""."""
        phrases = []
        for number, node in enumerate(model.territory_nodes, start=1):
            subtree = self.tree.centerlines.get_subtree_mask(node)
            if fraction := model.compute_parenchyma_fraction(occluded & subtree):
                is_complete = fraction == model.compute_parenchyma_fraction(subtree)
                phrases.append(f"{'all' if is_complete else 'part'} of territory {number}")
        return f": {', '.join(phrases)}" if phrases else ""

    def _find_occluded_nodes(self, points_ras_mm: Sequence[Point]) -> tuple[list[int], Array]:
        """Return the node nearest to each point, and a mask of those nodes and all distal ones."""
        centerlines, nodes = self.tree.centerlines, []
        occluded = np.zeros(len(centerlines.parents), bool)
        for point in points_ras_mm:
            distances_mm = np.linalg.norm(centerlines.points_mm - point, axis=1)
            node = int(distances_mm.argmin())
            kidney_index = self._kidney_index_by_root.get(int(centerlines.root_index_by_node[node]))
            # The negated comparison also rejects NaN coordinates.
            if kidney_index is None or not distances_mm[node] <= MAX_CLAMP_DISTANCE_MM:
                cause = f"no renal artery lies within {MAX_CLAMP_DISTANCE_MM} mm"
                raise InputError("the clamp", cause)
            if isinstance(reason := self._models_or_reasons[kidney_index], str):
                raise InputError("the clamp", f"the ischemic territory is not assessable: {reason}")
            nodes.append(node)
            occluded |= centerlines.get_subtree_mask(node)
        return nodes, occluded

    @cached_property
    def _kidney_index_by_root(self) -> dict[int, int]:
        return assign_vessels_to_kidneys(self.tree, self.instances)

    def _filter_roots_by_kidney(self, roots: list[int], kidney_index: int) -> list[int]:
        return [root for root in roots if self._kidney_index_by_root.get(root) == kidney_index]

    def _get_missing_count_reason(self, kidney_index: int) -> str | None:
        components = self.instances.kidneys[kidney_index].components
        if self.instances.midline.kidneys_fused:
            return MissingReason.KIDNEYS_FUSED
        if any(component.is_truncated for component in components):
            return f"{MissingReason.KIDNEY_TRUNCATED}, so an artery may be missed"
        if self.slice_mm > MAX_ARTERY_COUNT_SLICE_MM:
            return f"slices of {self.slice_mm:g} mm are too thick to count arteries"
        if self._filter_roots_by_kidney(self.tree.disconnected_roots, kidney_index):
            return "an artery does not reach the aorta; connect or erase it in its segment"
        if not self._filter_roots_by_kidney(self.tree.origins, kidney_index):
            return "no artery could be traced from the aorta to this kidney"
        return None

    @cached_property
    def _models_or_reasons(self) -> list[PerfusionModel | str]:
        """For each kidney, its perfusion model or the reason that it has none."""
        return list(map(self._build_perfusion_model, range(len(self.instances.kidneys))))

    @cached_property
    def _models(self) -> dict[int, PerfusionModel]:
        """The available perfusion models, by kidney index."""
        entries = enumerate(self._models_or_reasons)
        return {index: model for index, model in entries if isinstance(model, PerfusionModel)}

    def _build_perfusion_model(self, kidney_index: int) -> PerfusionModel | str:
        if reason := self._get_missing_count_reason(kidney_index):
            return reason
        if self.slice_mm > MAX_TERRITORY_SLICE_MM:
            return f"slices of {self.slice_mm:g} mm are too thick to show the segmental branches"
        tumors = {
            number: tumor.component.mask
            for number, tumor in enumerate(self.instances.tumors, start=1)
            if tumor.kidney_index == kidney_index
        }
        origins = self._filter_roots_by_kidney(self.tree.origins, kidney_index)
        parenchyma = self.instances.kidneys[kidney_index].components[0].mask
        model = PerfusionModel(self.tree.centerlines, origins, parenchyma, tumors, self.slice_mm)
        return model if len(model.endpoints) > 1 else "no segmental branches are visible"


def format_tumor_bed_ischemia(tumor_number: int, ischemic_fraction: float | None) -> str:
    """Describe the effect of the clamps on one tumor.

    Args:
        tumor_number: 1-based tumor number.
        ischemic_fraction: Ischemic fraction of the tumor bed, or None if it is not assessable.

    Returns:
        A self-contained sentence.
    """
    name = f"Tumor {tumor_number}"
    if ischemic_fraction is None:
        return f"{name} has no estimate of its perfusion."
    if not round(100 * ischemic_fraction):
        return f"{name} would remain perfused."
    is_complete = ischemic_fraction >= COMPLETE_ISCHEMIA_FRACTION
    extent = "all" if is_complete else f"{ischemic_fraction:.0%}"
    return f"{name} would be ischemic in {extent} of its bed."


def format_kidney_segment_name(kidney: Kidney, kidney_index: int) -> str:
    """Return a name such as "Left kidney", or "Kidney 1" if the side is unknown."""
    return f"{kidney.side.title()} kidney" if kidney.side else f"Kidney {kidney_index + 1}"
