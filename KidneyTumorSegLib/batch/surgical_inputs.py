"""The surgical plan that `kidney-tumor-seg plan` applies to one case."""

from dataclasses import dataclass
from typing import Literal

from ..case.case import Case
from ..measurement.records import Point
from ..measurement.resection_records import CuttingPlane
from ..utils.errors import InputError


@dataclass(frozen=True)
class SurgicalInputs:
    """Changes to a case's surgical plan. None leaves the stored value unchanged.

    Attributes:
        tumor_number: The 1-based number of the tumor that `technique` and `planes` apply to.
        technique: The resection technique. "none" removes the tumor's plan.
        planes: One cutting plane, or two for a wedge.
        clamps: They replace the stored clamps. Each is a point, a branch label such as "L2", or
            "proposed" for the proposed clamps of the tumor.
        notes: The surgeon's notes. An empty string removes them.
        body_context: Whether to include the ribs, spine and skin.
    """

    tumor_number: int = 1
    technique: Literal["enucleation", "margin", "plane", "none"] | None = None
    planes: tuple[CuttingPlane, ...] | None = None
    clamps: tuple[Point | str, ...] | None = None
    notes: str | None = None
    body_context: bool | None = None

    def apply_to_case(self, case: Case) -> Case:
        """Return `case` with these changes.

        Raises:
            InputError: If the tumor does not exist, or a plane or clamp is invalid.
        """
        if self.technique is not None:
            technique = None if self.technique == "none" else self.technique
            case = case.with_resection_plan(self.tumor_number, technique, self.planes)
        if self.clamps is not None:
            points = [
                point
                for clamp in self.clamps
                for point in self._resolve_clamp_to_points(clamp, case)
            ]
            case = case.with_clamps(points)
        if self.notes is not None:
            case = case.with_notes(self.notes)
        return case if self.body_context is None else case.with_body_context(self.body_context)

    def _resolve_clamp_to_points(self, clamp: Point | str, case: Case) -> tuple[Point, ...]:
        if not isinstance(clamp, str):
            return (clamp,)
        if clamp == "proposed":
            return case.propose_clamps(self.tumor_number)
        points = {branch.label: branch.point_ras_mm for branch in case.arterial_branches}
        if clamp.upper() not in points:
            cause = f"{clamp!r} is not a branch label; this case has {', '.join(points) or 'none'}"
            raise InputError("the clamp", cause)
        return (points[clamp.upper()],)
