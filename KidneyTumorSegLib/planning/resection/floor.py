"""The floor of a resection: the surface between the specimen and the parenchyma left behind."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...image.convex_polytope import ConvexPolytope
from ...image.grid_resampling import unravel_indices
from ...image.volume import Array, Volume

# Normals are smoothed on a grid that is coarser than the steps between slices.
NORMAL_GRID_SPACING_MM, SPACING_PER_SLICE = 2.0, 1.3
MAX_DEPTH_SAMPLE_COUNT = 1500


@dataclass(frozen=True, eq=False)
class ResectionFloor:
    """The voxel faces between an excised region and the remaining parenchyma.

    Attributes:
        layer: The remaining parenchymal voxels that have such a face.
        centers_mm: The RAS center of each face.
        area_vectors_mm2: The normal of each face, scaled by its area.
    """

    layer: Volume
    centers_mm: Array
    area_vectors_mm2: Array

    def measure_area_cm2(self) -> float:
        """Project each face onto the smoothed normal. Summing the faces would add about 50%."""
        if not len(self.centers_mm):
            return 0.0
        spacing_mm = max(
            NORMAL_GRID_SPACING_MM, SPACING_PER_SLICE * float(self.layer.spacing_mm.max())
        )
        cells = np.rint((self.centers_mm - self.centers_mm.min(axis=0)) / spacing_mm).astype(int)
        shape = tuple(cells.max(axis=0) + 1)
        cell_ids = np.ravel_multi_index(tuple(cells.T), shape)
        sums = (np.bincount(cell_ids, item, np.prod(shape)) for item in self.area_vectors_mm2.T)
        smoothed = [
            ndimage.gaussian_filter(item.reshape(shape), 1, mode="constant", radius=2).flat[
                cell_ids
            ]
            for item in sums
        ]
        normals = np.column_stack(smoothed)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-9)
        return round(abs(float((normals * self.area_vectors_mm2).sum())) / 100, 1)

    def measure_depth_mm(self, capsule: ConvexPolytope) -> float:
        """Return the greatest distance of the floor below the kidney's surface."""
        samples_mm = self.centers_mm[:: 1 + len(self.centers_mm) // MAX_DEPTH_SAMPLE_COUNT]
        return round(float(-capsule.compute_signed_distances_mm(samples_mm).min(initial=0)), 1) + 0


def find_resection_floor(region: Volume, parenchyma: Array) -> ResectionFloor:
    """Find the faces between an excised region and the parenchyma outside it.

    Args:
        region: The binary mask of the excised region, padded by at least one voxel.
        parenchyma: The binary mask of the parenchyma on the same grid.

    Returns:
        The floor, which has no faces if the region touches no parenchyma.
    """
    remaining = parenchyma & ~region.array
    layer = np.zeros(remaining.shape, bool)
    face_vectors_mm2 = 1000 * region.voxel_volume_ml * np.linalg.inv(region.affine[:3, :3])
    centers_mm, area_vectors_mm2 = [], []
    for axis, step in enumerate(np.eye(3)):
        head, tail = ((*[slice(None)] * axis, part) for part in (slice(-1), slice(1, None)))
        for inner, outer, sign in ((head, tail, 1), (tail, head, -1)):
            faces = region.array[inner] & remaining[outer]
            layer[outer] |= faces
            indices = unravel_indices(np.flatnonzero(faces), faces.shape) + step / 2
            centers_mm.append(region.index_to_ras(indices))
            area_vectors_mm2.append(np.tile(sign * face_vectors_mm2[axis], (len(indices), 1)))
    return ResectionFloor(
        region.with_array(layer), np.concatenate(centers_mm), np.concatenate(area_vectors_mm2)
    )
