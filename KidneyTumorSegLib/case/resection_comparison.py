"""Compares resection techniques by remaining parenchyma and eGFR, given a case's stored plans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..measurement.missing_values import MissingReason, mark_missing
from ..measurement.records import Measurements, Point
from ..measurement.resection_records import (
    CuttingPlane,
    ResectionComparison,
    ResectionOption,
    ResectionTechnique,
)
from ..planning.egfr import predict_egfr_from_remaining
from ..planning.margin import find_remainder_exclusion
from ..vessels.arterial_supply import format_kidney_segment_name
from .resection_plan import ResectionPlan
from .resection_planner import (
    KidneyPlan,
    KidneyResectionPlanner,
    ResectionParameters,
    VirtualResection,
)
from .study import MultiphaseStudy
from .user_inputs import UserInputs


@dataclass(frozen=True, eq=False)
class ResectionComparer:
    """Evaluates a case's plans. A `tumor_index` must be that of a tumor attached to a kidney.

    Attributes:
        study: Provides the planner of each kidney.
        measurements: The sizes of the kidneys and tumors.
        user_inputs: Provides the preoperative eGFR.
        plans: The stored plans, by tumor index.
        margin_mm: The margin of the technique "margin", and of a proposed plane.
    """

    study: MultiphaseStudy
    measurements: Measurements
    user_inputs: UserInputs
    plans: Mapping[int, ResectionPlan]
    margin_mm: float

    def compare_resection_options(self, tumor_index: int) -> ResectionComparison:
        """Measure enucleation, margin, plane and radical nephrectomy for one tumor."""
        options = (
            self._measure_resection_option(tumor_index, "enucleation"),
            self._measure_resection_option(tumor_index, "margin"),
            self._measure_resection_option(tumor_index, "plane"),
            self._measure_radical_nephrectomy(tumor_index),
        )
        return ResectionComparison(tumor_index + 1, self._get_technique(tumor_index), options)

    def build_masks(
        self, tumor_index: int, technique: ResectionTechnique | None
    ) -> VirtualResection:
        """Build the masks of `technique`, or of the planned technique if it is None."""
        technique = technique or self._get_technique(tumor_index)
        plan = self._build_kidney_plan(tumor_index, technique)
        option = self._measure_resection_option(tumor_index, technique)
        return self._get_planner(tumor_index).build_masks(tumor_index, plan, option)

    def propose_planes(
        self, tumor_index: int, allow_wedge: bool = True
    ) -> tuple[CuttingPlane, ...]:
        """Return the plane or wedge at `margin_mm` from the tumor that removes the least tissue."""
        geometry = self._get_planner(tumor_index).site.get_plane_geometry(tumor_index)
        return geometry.propose_planes(self.margin_mm, allow_wedge)

    def propose_clamps(self, tumor_indices: Sequence[int], max_count: int) -> tuple[Point, ...]:
        """Propose clamps for the planned resections of these tumors, kidney by kidney."""
        points: list[Point] = []
        for planner in dict.fromkeys(map(self._get_planner, tumor_indices)):
            plan = {
                index: self._build_resection_parameters(index, self._get_technique(index))
                for index in planner.site.tumor_indices
                if index in tumor_indices
            }
            points += planner.propose_clamps(plan, max_count)
        return tuple(points)

    def _get_planner(self, tumor_index: int) -> KidneyResectionPlanner:
        return self.study.get_resection_planner(self._get_kidney_index(tumor_index))

    def _get_kidney_index(self, tumor_index: int) -> int:
        kidney_index = self.measurements.tumors[tumor_index].kidney_index
        assert kidney_index is not None, "the tumor must be attached to a kidney"
        return kidney_index

    def _get_technique(self, tumor_index: int) -> ResectionTechnique:
        return self.plans[tumor_index].technique if tumor_index in self.plans else "margin"

    def _build_resection_parameters(
        self, tumor_index: int, technique: ResectionTechnique
    ) -> ResectionParameters:
        if technique != "plane":
            return ResectionParameters(technique, self.margin_mm if technique == "margin" else 0.0)
        plan = self.plans.get(tumor_index)
        planes = tuple(plane.to_plane() for plane in plan.planes) if plan else ()
        return ResectionParameters(technique, planes=planes or self.propose_planes(tumor_index))

    def _build_kidney_plan(self, tumor_index: int, technique: ResectionTechnique) -> KidneyPlan:
        """Return the plans of the kidney's tumors, with `technique` for the given one."""
        return {
            index: self._build_resection_parameters(
                index, technique if index == tumor_index else self._get_technique(index)
            )
            for index in self._get_planner(tumor_index).site.tumor_indices
        }

    def _measure_resection_option(
        self, tumor_index: int, technique: ResectionTechnique
    ) -> ResectionOption:
        kidney_index, instances = self._get_kidney_index(tumor_index), self.study.instances
        option, lost_ml = self._get_planner(tumor_index).measure_resection_option(
            tumor_index,
            self._build_kidney_plan(tumor_index, technique),
            format_kidney_segment_name(self.measurements.kidneys[kidney_index], kidney_index),
        )
        total_ml = sum(item.volume_ml for item in instances.kidneys[kidney_index].components)
        remaining_ml = max(0.0, total_ml - lost_ml)
        remaining_share = round(remaining_ml / total_ml, 3)
        # The imaged part of a truncated kidney gives a lower bound of the share, for the eGFR.
        option = self._add_postoperative_egfr_estimate(option, remaining_share)
        if reason := find_remainder_exclusion(instances, kidney_index):
            return mark_missing(option, ["remaining_ml", "remaining_share"], reason)
        return replace(option, remaining_ml=round(remaining_ml, 3), remaining_share=remaining_share)

    def _measure_radical_nephrectomy(self, tumor_index: int) -> ResectionOption:
        kidney_index = self._get_kidney_index(tumor_index)
        parenchyma_ml = self.measurements.kidneys[kidney_index].volume_ml
        tumors = self.measurements.tumors
        tumors_ml = sum(tumor.volume_ml for tumor in tumors if tumor.kidney_index == kidney_index)
        option = ResectionOption(
            "radical",
            specimen_ml=round(parenchyma_ml + tumors_ml, 3),
            removed_parenchyma_ml=parenchyma_ml,
            lost_parenchyma_ml=parenchyma_ml,
            devascularized_ml=0.0,
            remaining_ml=0.0,
            remaining_share=0.0,
        )
        return self._add_postoperative_egfr_estimate(option, 0.0)

    def _add_postoperative_egfr_estimate(
        self, option: ResectionOption, remaining_share: float
    ) -> ResectionOption:
        inputs = self.user_inputs
        if inputs.egfr is None:
            return mark_missing(option, ["egfr"], MissingReason.EGFR_NOT_GIVEN)
        estimate = predict_egfr_from_remaining(
            self.measurements, remaining_share, inputs.egfr, inputs.egfr_is_lower_bound
        )
        if isinstance(estimate, str):
            return mark_missing(option, ["egfr"], estimate)
        return replace(option, egfr=estimate)
