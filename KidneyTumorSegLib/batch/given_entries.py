"""The user inputs that apply to a whole batch."""

from dataclasses import dataclass

from ..case.case import Case
from ..case.user_inputs import UserInputs
from ..cohort.clinical_table import ClinicalTable
from ..planning.margin import validate_margin
from ..utils.errors import InputError


@dataclass(frozen=True)
class GivenEntries:
    """User inputs for every case of a batch. None leaves a case's stored value unchanged.

    Attributes:
        margin_mm: The resection margin.
        egfr: The preoperative eGFR, in mL/min/1.73 m2, or ">=90". For a single case only.
        patient: Identifying text for the report, for a single case. An empty string removes it.
        clinical: A table with each case's eGFR, from `read_clinical`.
    """

    margin_mm: float | None = None
    egfr: float | str | None = None
    patient: str | None = None
    clinical: ClinicalTable | None = None

    def validate(self, case_count: int) -> None:
        """Raise an InputError for a value out of range, or one patient's value for many cases."""
        UserInputs().with_egfr(self.egfr)
        validate_margin(self.margin_mm or 0)
        if self.egfr is not None and self.clinical:
            raise InputError("--egfr", "cannot go with --clinical: give one of them")
        if case_count > 1 and (self.egfr is not None or self.patient):
            option = "--patient" if self.patient else "--egfr"
            advice = "" if self.patient else "; give each its own with --clinical"
            raise InputError(option, f"belongs to one case, and there are {case_count}{advice}")

    def apply_to_case(self, case: Case, result_name: str) -> Case:
        """Return `case` with these inputs. `result_name` selects the row of `clinical`."""
        return case.entering(self.margin_mm, self._get_egfr(result_name), patient=self.patient)

    def are_already_applied(self, stored: UserInputs, result_name: str) -> bool:
        """Return whether `apply_to_case` would leave the `stored` inputs unchanged."""
        egfr = self._get_egfr(result_name)
        return (
            (self.patient is None or (self.patient.strip() or None) == stored.patient)
            and self.margin_mm in (None, stored.margin_mm)
            and (egfr is None or stored.with_egfr(egfr) == stored)
        )

    def _get_egfr(self, result_name: str) -> float | str | None:
        return self.clinical.get_egfr(result_name) if self.clinical else self.egfr


NO_GIVEN_ENTRIES = GivenEntries()
