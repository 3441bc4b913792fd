"""Anchoring of lesion references to CT voxels, so that they follow the CT's transforms."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import slicer

from KidneyTumorSegLib.case.lesion_reference import LesionReference
from KidneyTumorSegLib.image.geometry import apply_affine
from KidneyTumorSegLib.utils.serialization import stored_dataclass, stored_field

from ..NodeTypes import VolumeNode
from .NodeGrids import transformPoints
from .VolumeNodes import getLocalAffine, getVolumeShape


@stored_dataclass
class VoxelAnchor:
    """A lesion reference together with its position in the CT's voxel grid.

    Attributes:
        reference: The reference in world coordinates at the time of storing.
        voxel: Its continuous KJI index in the CT.
        neighborhoodHash: A hash of the CT values next to `voxel`, which identifies the CT and its
            slice order.
    """

    reference: LesionReference = stored_field("pin")
    voxel: tuple[float, ...] = stored_field("voxel", default=(0, 0, 0))
    neighborhoodHash: str = stored_field("around", default="")

    @classmethod
    def fromReference(cls, reference: LesionReference, volume: VolumeNode | None) -> "VoxelAnchor":
        """Anchor `reference` to the voxel of `volume` at its current world position."""
        if volume is None:
            return cls(reference)
        localPoint = transformPoints(reference.point_ras_mm, None, volume.GetParentTransformNode())
        voxel = tuple(apply_affine(localPoint, np.linalg.inv(getLocalAffine(volume))).tolist())
        return cls(reference, voxel, _hashNeighborhood(volume, voxel))

    def resolveReference(self, volume: VolumeNode | None) -> LesionReference:
        """Return the reference at its voxel's world position, or unchanged without the same CT."""
        if volume is None:
            return self.reference
        k, j, i = self.voxel
        points = []
        # Slicer reverses the slice order of some volumes on loading, so try both orders.
        for voxel in ([k, j, i], [getVolumeShape(volume)[0] - 1 - k, j, i]):
            if _hashNeighborhood(volume, voxel) == self.neighborhoodHash:
                localPoint = apply_affine(voxel, getLocalAffine(volume))
                point = transformPoints(localPoint, volume.GetParentTransformNode(), None)
                points.append(tuple(point.round(2).tolist()))
        if not points:
            return self.reference
        # In a uniform region both orders match: prefer one that leaves the reference where it was.
        unmoved = (p for p in points if np.allclose(p, self.reference.point_ras_mm, atol=0.1))
        return replace(self.reference, point_ras_mm=next(unmoved, points[0]))


def _hashNeighborhood(volume: VolumeNode, voxel: Sequence[float]) -> str:
    k, j, i = (max(0, round(index)) for index in voxel)
    values = slicer.util.arrayFromVolume(volume)[k : k + 1, j : j + 5, i : i + 5]
    return hashlib.sha256(values.astype("<f4").tobytes()).hexdigest()[:16]
