"""The convex hull of a kidney, which includes the renal sinus."""

from scipy.spatial import ConvexHull

from ..image.convex_polytope import ConvexPolytope
from ..image.grid_resampling import get_foreground_points_mm
from ..image.volume import Array, Volume

MAX_HULL_SAMPLE_COUNT = 2500


class KidneyHull:
    """The convex hull of a subsample of a kidney's voxels.

    Args:
        kidney: A non-empty mask or label map of one kidney.
    """

    def __init__(self, kidney: Volume) -> None:
        points_mm = get_foreground_points_mm(kidney)
        self.center_mm: Array = points_mm.mean(axis=0)
        samples_mm = points_mm[:: 1 + len(points_mm) // MAX_HULL_SAMPLE_COUNT]
        # QJ perturbs the input, which is coplanar if the kidney lies in a single slice.
        self._polytope = ConvexPolytope(ConvexHull(samples_mm, qhull_options="QJ").equations)

    def compute_depths_mm(self, points_ras_mm: Array) -> Array:
        """Return the signed distance of each point from the hull, positive inside."""
        return -self._polytope.compute_signed_distances_mm(points_ras_mm)
