"""The methods of a `Case` for virtual resection, clamping, notes and the body context."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Self, get_args

from ..measurement.missing_values import clear_missing, mark_missing
from ..measurement.records import Measurements, Point, QualityWarning
from ..measurement.resection_records import (
    CuttingPlane,
    ResectionComparison,
    ResectionTechnique,
    TumorAccess,
)
from ..planning.assembly import find_tumor_exclusion
from ..planning.resection.body_context import BodyContext
from ..planning.resection.planes import normalize_planes
from ..planning.resection.tumor_access import measure_tumor_access
from ..utils.errors import InputError
from ..utils.serialization import resolve_alias
from ..vessels.arterial_supply import ArterialBranch
from ..vessels.clamp_proposal import DEFAULT_MAX_CLAMP_COUNT
from .lesion_reference import LesionReference
from .resection_comparison import ResectionComparer
from .resection_plan import PlaneReference, ResectionPlan
from .resection_planner import VirtualResection
from .study import MultiphaseStudy
from .user_inputs import UserInputs

TECHNIQUES: tuple[ResectionTechnique, ...] = get_args(resolve_alias(ResectionTechnique))


class SurgicalPlanning(ABC):
    """A mixin of `Case`. Tumor numbers are 1-based, and a tumor without a plan has the margin."""

    @property
    @abstractmethod
    def study(self) -> MultiphaseStudy: ...

    @property
    @abstractmethod
    def annotated_measurements(self) -> Measurements: ...

    @property
    @abstractmethod
    def user_inputs(self) -> UserInputs: ...

    @property
    @abstractmethod
    def margin_mm(self) -> float: ...

    @abstractmethod
    def with_user_inputs(self, user_inputs: UserInputs) -> Self: ...

    @abstractmethod
    def find_tumor_index(self, reference: LesionReference) -> int | None: ...

    @abstractmethod
    def get_tumor_reference(self, tumor_number: int) -> LesionReference: ...

    def get_resection_plan(self, tumor_number: int) -> ResectionPlan | None:
        """Return the stored plan of a tumor, if it has one."""
        return self._get_plans_by_tumor_index().get(tumor_number - 1)

    def with_resection_plan(
        self,
        tumor_number: int,
        technique: ResectionTechnique | None,
        planes: Sequence[CuttingPlane] | None = None,
    ) -> Self:
        """Return a copy with another plan for one tumor.

        Args:
            tumor_number: The tumor.
            technique: "enucleation", "margin" or "plane". None removes the plan.
            planes: One plane, or two for a wedge. None keeps the stored planes; if "plane" has
                none, it proposes a plane or a wedge. An empty sequence discards them, and for
                "plane" proposes a single plane.

        Raises:
            InputError: If an argument is invalid, or the tumor is truncated or detached.
        """
        reference, index = self.get_tumor_reference(tumor_number), tumor_number - 1
        inputs, previous = self.user_inputs, self.get_resection_plan(tumor_number)
        plans = [p for p in inputs.resection_plans if self.find_tumor_index(p.reference) != index]
        if technique is not None:
            _validate_technique(technique)
            self._validate_tumor_is_plannable(tumor_number)
            stored = previous.planes if previous and planes is None else ()
            if technique == "plane" and not (planes or stored):
                planes = self._create_resection_comparer().propose_planes(
                    index, allow_wedge=planes is None
                )
            if planes:
                stored = tuple(map(PlaneReference.from_plane, normalize_planes(planes)))
            plans.append(ResectionPlan(reference, technique, stored))
        return self.with_user_inputs(replace(inputs, resection_plans=tuple(plans)))

    def compare_resections(self, tumor_number: int) -> ResectionComparison:
        """Measure every technique for one tumor, with the other tumors resected as planned.

        Raises:
            InputError: If the tumor does not exist, or is truncated or detached.
        """
        self._validate_tumor_is_plannable(tumor_number)
        return self._create_resection_comparer().compare_resection_options(tumor_number - 1)

    def simulate_resection(
        self, tumor_number: int, technique: ResectionTechnique | None = None
    ) -> VirtualResection:
        """Compute the masks and measurements of one technique, by default the planned one.

        Raises:
            InputError: If the technique is invalid, or as for `compare_resections`.
        """
        self._validate_tumor_is_plannable(tumor_number)
        if technique is not None:
            _validate_technique(technique)
        return self._create_resection_comparer().build_masks(tumor_number - 1, technique)

    def propose_clamps(
        self, tumor_number: int | None = None, max_count: int = DEFAULT_MAX_CLAMP_COUNT
    ) -> tuple[Point, ...]:
        """Find the clamps that make a whole resection and the least other parenchyma ischemic.

        Args:
            tumor_number: The tumor. None means all tumors with a plan, or else tumor 1.
            max_count: The limit per kidney. It is exceeded only if more renal arteries supply
                the resection.

        Returns:
            RAS points on the arteries, for `clamp` or `with_clamps`.

        Raises:
            InputError: If the territories are not assessable, or as for `compare_resections`.
        """
        planned_indices = sorted(self._get_plans_by_tumor_index()) or [0]
        indices = planned_indices if tumor_number is None else [tumor_number - 1]
        for index in indices:
            self._validate_tumor_is_plannable(index + 1)
        return self._create_resection_comparer().propose_clamps(indices, max_count)

    def with_clamps(self, points_ras_mm: Sequence[Sequence[float]]) -> Self:
        """Return a copy with these clamps, moved to the centerlines, in place of the stored ones.

        Raises:
            InputError: If a point is not on a renal artery whose territories are assessable.
        """
        points = [tuple(map(float, point)) for point in points_ras_mm]
        clamps: tuple[LesionReference, ...] = ()
        if points:
            supply = self.study.require_arterial_supply()
            clamp = supply.measure_clamp_ischemia(points, self.annotated_measurements)
            clamps = tuple(map(LesionReference, dict.fromkeys(clamp.points_ras_mm)))
        return self.with_user_inputs(replace(self.user_inputs, clamps=clamps))

    @property
    def arterial_branches(self) -> list[ArterialBranch]:
        """The labeled artery of each perfusion territory, in the order of `territory_segments`."""
        supply = self.study.arterial_supply
        return list(supply.iter_branches(self.annotated_measurements)) if supply else []

    def with_notes(self, notes: str | None) -> Self:
        """Return a copy with the surgeon's notes for the report. Blank text removes them."""
        text = (notes or "").strip() or None
        return self.with_user_inputs(replace(self.user_inputs, notes=text))

    def with_body_context(self, is_enabled: bool = True) -> Self:
        """Return a copy whose measurements and exports include, or omit, ribs, spine and skin."""
        return self.with_user_inputs(replace(self.user_inputs, body_context=bool(is_enabled)))

    @property
    def body_context(self) -> BodyContext | None:
        """The ribs, spine and skin, segmented on first use; None without the CT or a kidney."""
        return self.study.body_context

    @property
    def tumor_access(self) -> tuple[TumorAccess, ...]:
        """The skin distance and rib level of each tumor."""
        tumors = self.study.instances.tumors
        return tuple(
            measure_tumor_access(number, tumor.component, self.body_context)
            for number, tumor in enumerate(tumors, start=1)
        )

    def _add_surgical_plans(self, measurements: Measurements) -> Measurements:
        """Add the planned resections at `measurements.margin_mm`, and the body context."""
        if self.user_inputs.body_context:
            measurements = replace(measurements, tumor_access=self.tumor_access)
        comparer = self._create_resection_comparer(measurements.margin_mm)
        for index in sorted(comparer.plans):
            if reason := find_tumor_exclusion(measurements.tumors[index]):
                measurements = mark_missing(measurements, ["resections"], reason)
            else:
                measurements = _append_resection_comparison(
                    measurements, comparer.compare_resection_options(index)
                )
        return measurements

    def _create_resection_comparer(self, margin_mm: float | None = None) -> ResectionComparer:
        return ResectionComparer(
            self.study,
            self.annotated_measurements,
            self.user_inputs,
            self._get_plans_by_tumor_index(),
            self.margin_mm if margin_mm is None else margin_mm,
        )

    def _get_plans_by_tumor_index(self) -> dict[int, ResectionPlan]:
        plans = ((self.find_tumor_index(p.reference), p) for p in self.user_inputs.resection_plans)
        return {index: plan for index, plan in plans if index is not None}

    def _validate_tumor_is_plannable(self, tumor_number: int) -> None:
        self.get_tumor_reference(tumor_number)
        if reason := find_tumor_exclusion(self.annotated_measurements.tumors[tumor_number - 1]):
            raise InputError(
                f"the resection of tumor {tumor_number}", f"is not assessable: {reason}"
            )


def _validate_technique(technique: str) -> None:
    if technique not in TECHNIQUES:
        cause = f"must be one of {', '.join(TECHNIQUES)}, got {technique!r}"
        raise InputError("the resection technique", cause)


def _append_resection_comparison(
    measurements: Measurements, comparison: ResectionComparison
) -> Measurements:
    """Append a comparison. The remaining parenchyma and the eGFR then follow its plan."""
    option, number = comparison.selected, comparison.tumor_number
    kidney_index = measurements.tumors[number - 1].kidney_index
    remaining = {"remaining_ml": option.remaining_ml, "remaining_share": option.remaining_share}
    measurements = replace(
        clear_missing(measurements, ["egfr_partial"]),
        resections=(*measurements.resections, comparison),
        egfr_partial=option.egfr,
        kidneys=tuple(
            replace(kidney, **remaining) if index == kidney_index else kidney  # type: ignore[arg-type]
            for index, kidney in enumerate(measurements.kidneys)
        ),
    )
    if option.egfr is None:
        measurements = mark_missing(measurements, ["egfr_partial"], option.withheld["egfr"])
    if (option.margin_mm or 0) < 0:
        message = (
            f"The planned cutting plane leaves part of tumor {number} behind: move or flip it."
        )
        warning = QualityWarning("plane_crosses_tumor", message)
        measurements = replace(measurements, warnings=(*measurements.warnings, warning))
    return measurements
