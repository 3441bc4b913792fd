"""Evaluates the resections of one kidney against its vessels and collecting system."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..image.grid_alignment import sample_nearest_voxel
from ..image.grid_resampling import crop_to_foreground
from ..image.volume import Array, Volume
from ..measurement.diameters import round_point
from ..measurement.instances import KidneyInstances
from ..measurement.missing_values import mark_missing
from ..measurement.records import Point
from ..measurement.resection_records import (
    CutKind,
    CuttingPlane,
    ResectionOption,
    ResectionTechnique,
)
from ..planning.nephrometry.landmarks import KidneyLandmarks, get_missing_landmark_reason
from ..planning.resection.cuts import find_contact_voxels, find_lumen_cut_sites
from ..planning.resection.findings import format_resection_findings
from ..planning.resection.floor import ResectionFloor, find_resection_floor
from ..planning.resection.site import Excision, ResectionSite
from ..terminology.lumens import COLLECTING_SYSTEM, RENAL_ARTERIES, RENAL_VEINS
from ..utils.errors import InputError
from ..vessels.clamp_proposal import select_clamp_nodes
from ..vessels.devascularization import annotate_artery_cuts, find_divided_nodes
from ..vessels.perfusion import PerfusionModel

MAX_CACHED_EXCISION_COUNT = 12
# The lumen and the field of `ResectionOption` for each type of cut.
CUT_SOURCES: dict[CutKind, tuple[str, str]] = {
    "artery": (RENAL_ARTERIES, "cut_arteries"),
    "vein": (RENAL_VEINS, "cut_veins"),
    "calyx": (COLLECTING_SYSTEM, "cut_calyces"),
}
CALYCES_NOT_VISIBLE = "the sinus may be opened, and only an excretory phase shows all calyces"


@dataclass(frozen=True)
class ResectionParameters:
    """The geometry of one tumor's resection. `margin_mm` is ignored if there are `planes`."""

    technique: ResectionTechnique
    margin_mm: float = 0.0
    planes: tuple[CuttingPlane, ...] = ()


# The resection of every tumor of one kidney, by tumor index.
type KidneyPlan = Mapping[int, ResectionParameters]


@dataclass(frozen=True, eq=False)
class VirtualResection:
    """The cropped binary masks of one tumor's resection. An empty mask is None.

    Attributes:
        option: Its measurements, with the positions of the cut structures.
        specimen: The tumor, and the parenchyma, cysts and sinus that are removed with it.
        remnant: The kidney's parenchyma without the specimens of all its tumors.
        floor: The remnant's voxels that adjoin `specimen`.
        devascularized: The part of `remnant` whose arteries this resection divides.
    """

    option: ResectionOption
    specimen: Volume
    remnant: Volume | None
    floor: Volume | None
    devascularized: Volume | None


@dataclass(frozen=True, eq=False)
class _MeasuredExcision:
    """The results for one tumor that are independent of the kidney's other tumors."""

    excision: Excision
    floor: ResectionFloor
    option: ResectionOption
    subtrees_by_divided_node: dict[int, Array]


class KidneyResectionPlanner:
    """Simulates the resections of one kidney. It caches all that a change of plan does not affect.

    Args:
        instances: The kidneys and tumors.
        kidney_index: The index of a kidney that has a tumor.
        get_lumen: Returns the lumen of a name as a crop of the canonical grid, if it exists.
        perfusion_model: The kidney's perfusion model, or the reason why it has none.
        are_calyces_visible: False if the collecting system was segmented without contrast in it.
    """

    def __init__(
        self,
        instances: KidneyInstances,
        kidney_index: int,
        get_lumen: Callable[[str], Volume | None],
        perfusion_model: PerfusionModel | str,
        are_calyces_visible: bool,
    ) -> None:
        self.site = ResectionSite(instances, kidney_index)
        self._perfusion_model, self._are_calyces_visible = perfusion_model, are_calyces_visible
        masks = {kind: get_lumen(name) for kind, (name, _) in CUT_SOURCES.items()}
        arrays = {kind: self.site.paste_mask(mask) for kind, mask in masks.items() if mask}
        self._lumens = {kind: array for kind, array in arrays.items() if array.any()}
        self._excisions: dict[tuple[int, ResectionParameters], _MeasuredExcision] = {}

    def measure_resection_option(
        self, tumor_index: int, plan: KidneyPlan, kidney_name: str
    ) -> tuple[ResectionOption, float]:
        """Measure the resection of one tumor.

        Args:
            tumor_index: The tumor to measure.
            plan: The resection of every tumor of this kidney.
            kidney_name: The prefix of the territory names, such as "Left kidney".

        Returns:
            The option without the remaining parenchyma and the eGFR, and the parenchymal volume
            in mL that the kidney loses with all its tumors.
        """
        measured = self._measure_excision(tumor_index, plan[tumor_index])
        option, voxel_ml = measured.option, self.site.labels.voxel_volume_ml
        removed = self._compute_removed_parenchyma(plan)
        total_lost_ml = int(np.count_nonzero(removed)) * voxel_ml
        if isinstance(model := self._perfusion_model, str):
            option = mark_missing(option, ["devascularized_ml"], model)
        else:
            node_ml = voxel_ml * self._count_voxels_per_node(model, ~removed)
            subtrees = measured.subtrees_by_divided_node
            volumes_ml = {node: float(node_ml[mask].sum()) for node, mask in subtrees.items()}
            devascularized_ml = round(sum(volumes_ml.values(), 0.0), 3)
            cuts = option.cut_arteries
            option = replace(
                option,
                devascularized_ml=devascularized_ml,
                lost_parenchyma_ml=round(option.removed_parenchyma_ml + devascularized_ml, 3),
                cut_arteries=cuts and annotate_artery_cuts(cuts, model, volumes_ml, kidney_name),
            )
            total_lost_ml += float(node_ml[self._find_occluded_nodes(model, plan)].sum())
        findings = format_resection_findings(option, has_ct=self.site.instances.scan is not None)
        return replace(option, findings=findings), total_lost_ml

    def build_masks(
        self, tumor_index: int, plan: KidneyPlan, option: ResectionOption
    ) -> VirtualResection:
        """Build the masks of one tumor's resection, whose measurements are `option`."""
        site, measured = self.site, self._measure_excision(tumor_index, plan[tumor_index])
        region = measured.excision.region
        remnant = site.parenchyma & ~self._compute_removed_parenchyma(plan)
        devascularized = None
        if not isinstance(model := self._perfusion_model, str) and option.devascularized_ml:
            occluded = self._find_occluded_nodes(model, {tumor_index: plan[tumor_index]})
            perfused = site.paste_mask(model.compute_perfused_mask(occluded))
            devascularized = crop_to_foreground(site.labels.with_array(perfused & remnant))
        floor = measured.floor.layer.array & remnant[measured.excision.box]
        return VirtualResection(
            option,
            region.with_array(region.array & site.tissue[measured.excision.box]),
            crop_to_foreground(site.labels.with_array(remnant)),
            crop_to_foreground(region.with_array(floor)),
            devascularized,
        )

    def propose_clamps(self, plan: KidneyPlan, max_count: int) -> list[Point]:
        """Find the clamps that make all specimens, floors and tumor beds of `plan` ischemic.

        Raises:
            InputError: If the kidney's perfusion territories are not assessable.
        """
        if isinstance(model := self._perfusion_model, str):
            raise InputError("the clamp", f"the ischemic territory is not assessable: {model}")
        site, points_mm = self.site, model.centerlines.points_mm
        operative_field = self._compute_removed_parenchyma(plan)
        is_target = occluded = self._find_occluded_nodes(model, plan)
        for index, parameters in plan.items():
            measured = self._measure_excision(index, parameters)
            operative_field[measured.excision.box] |= measured.floor.layer.array
            is_target = is_target | model.get_tumor_bed_node_mask(index + 1)
        is_target = is_target | (self._count_voxels_per_node(model, operative_field) > 0)
        embedded = site.labels.array != 0
        if site.sinus is not None:
            embedded &= ~site.sinus
        is_embedded = sample_nearest_voxel(site.labels.with_array(embedded), points_mm)
        weights = self._count_voxels_per_node(model, site.parenchyma)
        nodes = select_clamp_nodes(
            model.centerlines,
            model.origins,
            is_target,
            ~is_embedded & ~occluded,
            weights,
            max_count,
        )
        return [round_point(points_mm[node]) for node in nodes]

    def _count_voxels_per_node(self, model: PerfusionModel, mask: Array) -> Array:
        return model.count_voxels_per_node(self.site.crop_mask(mask, model.parenchyma))

    def _compute_removed_parenchyma(self, plan: KidneyPlan) -> Array:
        removed = np.zeros(self.site.parenchyma.shape, bool)
        for index, parameters in plan.items():
            excision = self._measure_excision(index, parameters).excision
            removed[excision.box] |= excision.region.array
        return removed & self.site.parenchyma

    def _find_occluded_nodes(self, model: PerfusionModel, plan: KidneyPlan) -> Array:
        occluded = np.zeros(len(model.centerlines.parents), bool)
        for item in plan.items():
            for subtree in self._measure_excision(*item).subtrees_by_divided_node.values():
                occluded |= subtree
        return occluded

    def _measure_excision(
        self, tumor_index: int, parameters: ResectionParameters
    ) -> _MeasuredExcision:
        key = (tumor_index, parameters)
        measured = self._excisions.get(key) or self._compute_excision(*key)
        # Replacing the dictionary, instead of modifying it, is safe in the panel's threads.
        others = [item for item in self._excisions.items() if item[0] != key]
        capacity = MAX_CACHED_EXCISION_COUNT + len(self.site.tumor_indices)
        self._excisions = dict([*others[-capacity:], (key, measured)])
        return measured

    def _compute_excision(
        self, tumor_index: int, parameters: ResectionParameters
    ) -> _MeasuredExcision:
        site, margin_mm, planes = self.site, parameters.margin_mm, parameters.planes
        if planes:
            excision = site.excise_with_planes(tumor_index, planes)
            margin_mm = site.get_plane_geometry(tumor_index).measure_margin_mm(planes)
        else:
            excision = site.excise_with_margin(tumor_index, margin_mm)
        box, region = excision.box, excision.region
        floor = find_resection_floor(region, site.parenchyma[box])
        specimen_ml, removed_ml = (
            round(int(np.count_nonzero(region.array & mask[box])) * region.voxel_volume_ml, 3)
            for mask in (site.tissue, site.parenchyma)
        )
        option = ResectionOption(
            parameters.technique,
            specimen_ml,
            removed_ml,
            lost_parenchyma_ml=removed_ml,
            margin_mm=margin_mm,
            planes=planes,
            area_cm2=floor.measure_area_cm2(),
        )
        option = self._add_cut_structure_measurements(
            self._add_depth_and_sinus(option, excision, floor), excision
        )
        model = self._perfusion_model
        subtrees = {} if isinstance(model, str) else find_divided_nodes(model, region)
        return _MeasuredExcision(excision, floor, option, subtrees)

    def _add_depth_and_sinus(
        self, option: ResectionOption, excision: Excision, floor: ResectionFloor
    ) -> ResectionOption:
        landmarks, sinus = self.site.landmarks, self.site.sinus
        if isinstance(landmarks, KidneyLandmarks):
            option = replace(option, depth_mm=floor.measure_depth_mm(landmarks.surface.polytope))
        else:
            option = mark_missing(option, ["depth_mm"], landmarks)
        if sinus is None:
            return mark_missing(option, ["opens_sinus"], get_missing_landmark_reason(landmarks))
        contact = find_contact_voxels(excision.region.array, sinus[excision.box])
        return replace(option, opens_sinus=bool(contact.any()))

    def _add_cut_structure_measurements(
        self, option: ResectionOption, excision: Excision
    ) -> ResectionOption:
        for kind, (lumen_name, field_name) in CUT_SOURCES.items():
            if kind in self._lumens:
                cuts = find_lumen_cut_sites(kind, excision.region, self._lumens[kind][excision.box])
                option = replace(option, **{field_name: cuts})  # type: ignore[arg-type]
            else:
                reason = f"this kidney has no segmented {lumen_name.lower()}"
                option = mark_missing(option, [field_name], reason)
        if option.cut_calyces is None:
            return mark_missing(option, ["opens_collecting_system"], option.withheld["cut_calyces"])
        if not (self._are_calyces_visible or option.cut_calyces or option.opens_sinus is False):
            field_names = ["cut_calyces", "opens_collecting_system"]
            return mark_missing(replace(option, cut_calyces=None), field_names, CALYCES_NOT_VISIBLE)
        return replace(option, opens_collecting_system=bool(option.cut_calyces))
