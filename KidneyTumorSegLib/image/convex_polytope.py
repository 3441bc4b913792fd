"""Convex polytopes in half-space representation."""

from dataclasses import dataclass

import numpy as np

from .volume import Array, Volume

SIGNED_DISTANCE_BATCH_SIZE = 500


@dataclass(frozen=True, eq=False)
class ConvexPolytope:
    """An intersection of half-spaces.

    Attributes:
        planes: One row per face, with its outward unit normal in RAS and its offset, as in
            `scipy.spatial.ConvexHull.equations`.
    """

    planes: Array

    def compute_signed_distances_mm(self, points_mm: Array) -> Array:
        """Return each point's maximum signed distance to the face planes; negative inside."""
        # A nearby origin keeps float32 accurate.
        origin = points_mm[0] if len(points_mm) else np.zeros(3)
        planes = self.planes.astype(np.float32)
        planes[:, 3] = self.planes[:, 3] + planes[:, :3] @ origin
        homogeneous = np.ones((4, len(points_mm)), np.float32)
        homogeneous[:3] = (points_mm - origin).T
        batch_count = 1 + len(points_mm) // SIGNED_DISTANCE_BATCH_SIZE
        batches = np.array_split(homogeneous, batch_count, axis=1)
        return np.concatenate([(planes @ batch).max(axis=0) for batch in batches])

    def intersect_rays(self, origin_mm: Array, directions: Array) -> Array:
        """Return the points where rays from the interior point `origin_mm` cross the surface."""
        plane_distances = -(self.planes[:, :3] @ origin_mm + self.planes[:, 3])
        inverse_lengths = (directions @ (self.planes[:, :3].T / plane_distances)).max(axis=1)
        return origin_mm + directions / inverse_lengths[:, None]

    def rasterize(self, grid: Volume) -> Array:
        """Return the binary mask of the voxels of `grid` inside the polytope, by scanlines."""
        planes = self.planes @ grid.affine
        slopes = np.where(np.abs(planes[:, 2]) < 1e-9, 1e-9, planes[:, 2])
        slices = range(len(grid.array))
        rows, columns = np.arange(grid.array.shape[1]), np.arange(grid.array.shape[2])
        bounds = []
        for selected, tightest in ((slopes < 0, np.max), (slopes > 0, np.min)):
            per_slice, per_row, _, intercept = -planes[selected].T / slopes[selected]
            limits = rows[:, None] * per_row + intercept
            bounds.append(np.array([tightest(limits + i * per_slice, axis=1) for i in slices]))
        return (columns >= bounds[0][..., None]) & (columns <= bounds[1][..., None])
