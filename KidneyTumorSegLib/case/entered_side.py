"""A side that the user entered for a kidney whose laterality is not assessable."""

from dataclasses import replace

from ..measurement.diameters import find_interior_point
from ..measurement.instances import KidneyInstances
from ..measurement.laterality import set_tumor_side
from ..measurement.midline import MIN_KIDNEY_SEPARATION_MM
from ..measurement.records import Measurements, QualityWarning, Side
from ..measurement.warning_codes import ORIENTATION_CONTRADICTED, SIDE_ENTERED, SIDE_UNKNOWN
from ..utils.errors import InputError
from ..utils.serialization import stored_dataclass, stored_field
from .lesion_reference import LesionReference


@stored_dataclass
class EnteredSide:
    """The side of the kidney that contains `reference`."""

    reference: LesionReference = stored_field("reference")
    side: Side = stored_field("side")

    def get_side_at(self, x_mm: float, instances: KidneyInstances) -> Side | None:
        """Return the side at RAS coordinate `x_mm`; None if this entry does not establish it."""
        midline, reference_x_mm = instances.midline, self.reference.point_ras_mm[0]
        if midline.x_mm is None:
            return self.side if abs(x_mm - reference_x_mm) < MIN_KIDNEY_SEPARATION_MM else None
        return midline.get_side(x_mm) if midline.get_side(reference_x_mm) == self.side else None


def create_entered_side(instances: KidneyInstances, kidney_index: int, side: Side) -> EnteredSide:
    """Create the entry for the kidney at `kidney_index` of `instances.kidneys`.

    Raises:
        InputError: If there is no such kidney, or `side` is invalid or contradicts the header. A
            mirrored scan would still be mirrored in every view and export.
    """
    if side not in ("left", "right"):
        raise InputError(side, 'side must be "left" or "right"')
    if not 0 <= kidney_index < len(instances.kidneys):
        raise InputError("the mask", f"has no kidney with index {kidney_index}")
    kidney = instances.kidneys[kidney_index]
    if kidney.side not in (None, side):
        raise InputError(
            f"{side} side",
            f"the CT's header places this kidney on the {kidney.side}. If the CT is mirrored,"
            " correct its orientation and segment it again",
        )
    return EnteredSide(LesionReference(find_interior_point(kidney.components[0].mask)), side)


def apply_entered_side(
    measurements: Measurements, instances: KidneyInstances, entry: EnteredSide | None
) -> Measurements:
    """Fill in the sides if no kidney has one, and replace the warning about their absence."""
    if entry is None or any(kidney.side for kidney in measurements.kidneys):
        return measurements
    is_unknown = instances.midline.x_mm is None
    sides = []
    for kidney in instances.kidneys:
        side = entry.get_side_at(kidney.components[0].region.center_mm[0], instances)
        sides.append(side if is_unknown or side is None else kidney.side)
    if not any(sides):
        return measurements
    tumors = (
        set_tumor_side(tumor, entry.get_side_at(tumor.point_ras_mm[0], instances))
        if tumor.kidney_index is None
        else set_tumor_side(tumor, sides[tumor.kidney_index])
        for tumor in measurements.tumors
    )
    message = "Laterality was entered manually: it was not assessable from the scan."
    replaced_codes = (SIDE_UNKNOWN, ORIENTATION_CONTRADICTED)
    return replace(
        measurements,
        kidneys=tuple(
            replace(kidney, side=side)
            for kidney, side in zip(measurements.kidneys, sides, strict=True)
        ),
        tumors=tuple(tumors),
        warnings=(
            QualityWarning(SIDE_ENTERED, message),
            *(warning for warning in measurements.warnings if warning.code not in replaced_codes),
        ),
    )
