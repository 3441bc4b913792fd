"""The stored resection plan of one tumor."""

from typing import Self

import numpy as np

from ..measurement.resection_records import CuttingPlane, ResectionTechnique
from ..utils.serialization import stored_dataclass, stored_field
from .lesion_reference import LesionReference

NORMAL_LENGTH_MM = 10


@stored_dataclass
class PlaneReference:
    """A cutting plane as two point references, so that it follows a scene's transforms.

    Attributes:
        origin: A point on the plane.
        normal_end: A point on the normal through `origin`, on the specimen's side.
    """

    origin: LesionReference = stored_field("origin")
    normal_end: LesionReference = stored_field("normal_end")

    @classmethod
    def from_plane(cls, plane: CuttingPlane) -> Self:
        """Create a reference to a plane with a unit normal."""
        end_mm = np.add(plane.point_ras_mm, np.multiply(NORMAL_LENGTH_MM, plane.normal_ras))
        return cls(
            LesionReference(plane.point_ras_mm), LesionReference(tuple(end_mm.round(3).tolist()))
        )

    def to_plane(self) -> CuttingPlane:
        """Return the plane at the current positions of both points."""
        normal = np.subtract(self.normal_end.point_ras_mm, self.origin.point_ras_mm)
        unit_normal = (normal / np.linalg.norm(normal)).round(4)
        return CuttingPlane(self.origin.point_ras_mm, tuple(unit_normal.tolist()))


@stored_dataclass
class ResectionPlan:
    """The technique for one tumor. `planes` are retained while another technique is selected."""

    reference: LesionReference = stored_field("pin")
    technique: ResectionTechnique = stored_field("technique")
    planes: tuple[PlaneReference, ...] = stored_field("planes", default=())
