"""References that identify a lesion by position, because an edit can renumber the tumors."""

import math
from typing import Self

import numpy as np

from ..image.grid_alignment import sample_nearest_voxel
from ..measurement.instances import KidneyInstances
from ..measurement.records import Measurements, Point, PossibleLesion, Tumor
from ..utils.serialization import stored_dataclass, stored_field

# Resampling under a transform changes a volume slightly, without any edit.
VOLUME_RELATIVE_TOLERANCE = 0.01


@stored_dataclass
class LesionReference:
    """A point inside a lesion, and the lesion's size when the reference was created."""

    point_ras_mm: Point = stored_field("point_ras_mm")
    axial_long_axis_mm: float = stored_field("axial_long_axis_mm", default=0.0)
    volume_ml: float = stored_field("volume_ml", default=0.0)

    @classmethod
    def from_finding(cls, finding: Tumor | PossibleLesion) -> Self:
        """Create a reference to a measured tumor or possible lesion."""
        volume_ml = finding.volume_ml if isinstance(finding, Tumor) else 0.0
        return cls(finding.point_ras_mm, finding.axial_long_axis_mm, volume_ml)

    @classmethod
    def from_click(cls, point_ras_mm: Point) -> Self:
        """Create a reference that matches any tumor whose radius reaches the clicked point."""
        return cls(point_ras_mm, math.inf)

    def find_tumor_index(self, instances: KidneyInstances, sizes: Measurements) -> int | None:
        """Find the tumor that this reference identifies in a possibly edited mask.

        Args:
            instances: The mask's kidney and tumor instances.
            sizes: The size measurements of `instances`.

        Returns:
            The index in `sizes.tumors` of the tumor that contains the point, or else of the
            largest tumor for which `is_within_mutual_radius` holds. None if there is neither.
        """
        points_mm = np.array([self.point_ras_mm])
        for index, instance in enumerate(instances.tumors):
            if sample_nearest_voxel(instance.component.mask, points_mm)[0]:
                return index
        for index, tumor in enumerate(sizes.tumors):
            if self.is_within_mutual_radius(self.from_finding(tumor)):
                return index
        return None

    def is_within_mutual_radius(self, other: "LesionReference") -> bool:
        """Return whether each point lies within the radius of the other reference's lesion."""
        radius_mm = min(self.axial_long_axis_mm, other.axial_long_axis_mm) / 2
        return math.dist(self.point_ras_mm, other.point_ras_mm) <= radius_mm

    def matches_lesion_volume(self, lesion: "Tumor | LesionReference") -> bool:
        """Return whether `lesion` has the volume that this reference recorded."""
        return math.isclose(lesion.volume_ml, self.volume_ml, rel_tol=VOLUME_RELATIVE_TOLERANCE)
