"""The values that the user entered for one case."""

from dataclasses import fields, replace
from typing import Any, Self

from ..contrast.phases import PhaseName
from ..measurement.records import PossibleLesion, Tumor
from ..planning.egfr import MIN_NORMAL_EGFR, parse_egfr, validate_egfr
from ..planning.margin import validate_margin
from ..planning.nephrometry.scores import validate_component_value
from ..utils.serialization import stored_dataclass, stored_field
from .entered_side import EnteredSide
from .lesion_reference import LesionReference
from .resection_plan import ResectionPlan


@stored_dataclass
class ScoreOverride:
    """The user's value for one nephrometry component of one tumor."""

    reference: LesionReference = stored_field("pin")
    component: str = stored_field("component")
    value: int | str = stored_field("value")

    def __post_init__(self) -> None:
        validate_component_value(self.component, self.value)


@stored_dataclass
class EnteredPhase:
    """The user's contrast phase for the scan whose `hash_scan_voxels` is `voxel_hash`."""

    voxel_hash: str = stored_field("voxel_hash")
    phase: PhaseName = stored_field("phase")


@stored_dataclass
class UserInputs:
    """The user's inputs; None means not entered.

    An input that refers to an erased tumor is retained, and applies again if the tumor is restored.

    Attributes:
        margin_mm: The resection margin.
        egfr: The preoperative eGFR, in mL/min/1.73 m2.
        egfr_is_lower_bound: Whether the laboratory reported it as a minimum, such as ">=90".
        overrides: Overridden nephrometry components.
        dismissed_lesions: Possible lesions that the user rejected.
        reviewed_tumors: Tumors whose review flag the user cleared.
        patient: Identifying text for the report, which is otherwise anonymous.
        report_tumor: The tumor that the report shows.
        clamps: Positions of arterial clamps.
        resection_plans: The planned technique of each tumor. The last plan for a tumor applies.
        notes: The surgeon's free text, for the report.
        body_context: Whether the measurements and exports include the ribs, spine and skin.
        entered_side: The side of one kidney, which applies while laterality is not assessable.
        entered_phases: Contrast phases that replace the classified ones in multiphase analysis.
    """

    margin_mm: float | None = stored_field("margin_mm", default=None)
    egfr: float | None = stored_field("egfr", default=None)
    overrides: tuple[ScoreOverride, ...] = stored_field("overruled", default=())
    dismissed_lesions: tuple[LesionReference, ...] = stored_field("dismissed_lesions", default=())
    reviewed_tumors: tuple[LesionReference, ...] = stored_field("checked_outlines", default=())
    patient: str | None = stored_field("patient", default=None)
    report_tumor: LesionReference | None = stored_field("report_tumor", default=None)
    clamps: tuple[LesionReference, ...] = stored_field("clamps", default=())
    egfr_is_lower_bound: bool = stored_field("egfr_is_lower_bound", default=False)
    entered_side: EnteredSide | None = stored_field("entered_side", default=None)
    entered_phases: tuple[EnteredPhase, ...] = stored_field("entered_phases", default=())
    resection_plans: tuple[ResectionPlan, ...] = stored_field("resection_plans", default=())
    notes: str | None = stored_field("notes", default=None)
    body_context: bool = stored_field("body_context", default=False)

    def __post_init__(self) -> None:
        validate_egfr(self.egfr)
        # A merge can combine one user's exact value with another's flag.
        if (self.egfr or 0) < MIN_NORMAL_EGFR:
            object.__setattr__(self, "egfr_is_lower_bound", False)
        validate_margin(self.margin_mm or 0)

    def with_dismissed_finding(self, finding: PossibleLesion | Tumor) -> Self:
        """Return a copy that rejects a possible lesion, or clears a tumor's review flag."""
        reference = LesionReference.from_finding(finding)
        if isinstance(finding, Tumor):
            return replace(self, reviewed_tumors=(*self.reviewed_tumors, reference))
        return replace(self, dismissed_lesions=(*self.dismissed_lesions, reference))

    def with_egfr(self, egfr: float | str | None) -> Self:
        """Return a copy with this eGFR, in a format of `parse_egfr`. None removes it."""
        value, is_lower_bound = (None, False) if egfr is None else parse_egfr(egfr)
        return replace(self, egfr=value, egfr_is_lower_bound=is_lower_bound)

    def with_three_way_merge(self, before: "UserInputs", after: "UserInputs") -> Self:
        """Apply the difference between two versions to these inputs: a three-way merge.

        Args:
            before: The common ancestor.
            after: The changed version. It takes precedence where both changed a value.

        Returns:
            These inputs with the additions, removals and new values of `after`.
        """
        changes: dict[str, Any] = {}
        for field in fields(self):
            current, old, new = (getattr(inputs, field.name) for inputs in (self, before, after))
            if isinstance(new, tuple):
                unchanged = [item for item in current if (item in new) == (item in old)]
                changes[field.name] = (*unchanged, *(item for item in new if item not in old))
            elif new != old:
                changes[field.name] = new
        return replace(self, **changes)
