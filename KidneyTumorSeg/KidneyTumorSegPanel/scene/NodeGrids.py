"""A node's local voxel grid, and the regular world grid used to segment and measure it.

Indices are in the KJI order of `slicer.util.arrayFromVolume`. Local coordinates are those before
any parent transform.
"""

from dataclasses import dataclass, field

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from KidneyTumorSegLib.image.geometry import apply_affine
from KidneyTumorSegLib.image.volume import Array, Volume

from ..NodeTypes import TransformNode
from .NonlinearResampling import IndexMap, buildSampleLattice

LINEARITY_TOLERANCE_MM = 0.05
# Slicer's matrices take IJK, and its arrays are indexed KJI.
REVERSED_AXES = [2, 1, 0, 3]

# The LRU cache of nonlinear grids holds one grid for each contrast phase of a study.
MAX_CACHED_GRIDS = 4
_gridCache: dict[tuple[object, ...], tuple[object, "NodeGrid"]] = {}


@dataclass(frozen=True, eq=False)
class NodeGrid:
    """The relation between a node's voxels and a regular grid in world coordinates.

    Under a linear transform, both grids have the same voxels and the index maps are None.

    Attributes:
        shape: The shape of the local grid.
        localAffine: Local indices to RAS millimeters, before the parent transform.
        worldAffine: World grid indices to world RAS millimeters.
        worldIndexMap: World grid indices to local indices.
        localIndexMap: Local indices to world grid indices.
        resampledScans: The CT on the world grid, cached by its image's modification time.
    """

    shape: tuple[int, ...]
    localAffine: Array
    worldAffine: Array
    worldIndexMap: IndexMap | None = None
    localIndexMap: IndexMap | None = None
    resampledScans: dict[int, Array] = field(default_factory=dict)

    def hasSameLocalGeometry(self, other: "NodeGrid") -> bool:
        """Return whether both grids have the same shape and local affine."""
        return self.shape == other.shape and np.allclose(self.localAffine, other.localAffine)

    def resampleLabelsToWorld(self, labels: Array) -> Volume:
        """Resample a label map from the local grid to the world grid."""
        if self.worldIndexMap and self.localIndexMap:
            labels = self.worldIndexMap.resampleLabels(labels, self.localIndexMap)
        return Volume(labels, self.worldAffine)

    def resampleLabelsToLocal(self, labels: Array) -> Array:
        """Resample a label map from the world grid to the local grid."""
        if self.worldIndexMap and self.localIndexMap:
            return self.localIndexMap.resampleLabels(labels, self.worldIndexMap)
        return labels


def getNodeGrid(
    shape: tuple[int, ...], localAffine: Array, transformNode: TransformNode | None
) -> NodeGrid:
    """Return the grid of a node, from a cache if its transform is nonlinear.

    Args:
        shape: The node's array shape.
        localAffine: The node's index-to-RAS matrix.
        transformNode: The node's parent transform.
    """
    if transformNode is None:
        return NodeGrid(shape, localAffine, localAffine)
    if transformNode.IsTransformToWorldLinear():
        matrix = vtk.vtkMatrix4x4()
        transformNode.GetMatrixTransformToWorld(matrix)
        return NodeGrid(shape, localAffine, slicer.util.arrayFromVTKMatrix(matrix) @ localAffine)
    key = (shape, localAffine.tobytes(), transformNode.GetID())
    versions = _getTransformVersions(transformNode)
    cachedVersions, grid = _gridCache.pop(key, (None, None))
    if grid is None or cachedVersions != versions:
        grid = _buildNonlinearGrid(shape, localAffine, transformNode)
    _gridCache[key] = versions, grid
    if len(_gridCache) > MAX_CACHED_GRIDS:
        del _gridCache[next(iter(_gridCache))]
    return grid


def clearGridCache() -> None:
    _gridCache.clear()


def affineFromVtkMatrix(ijkToRas: vtk.vtkMatrix4x4) -> Array:
    """Convert an IJK-to-RAS matrix to an affine for KJI indices."""
    return slicer.util.arrayFromVTKMatrix(ijkToRas)[:, REVERSED_AXES]


def vtkMatrixFromAffine(affine: Array) -> vtk.vtkMatrix4x4:
    """Convert an affine for KJI indices to an IJK-to-RAS matrix."""
    return slicer.util.vtkMatrixFromArray(np.ascontiguousarray(affine[:, REVERSED_AXES]))


def getTransformBetweenNodes(
    source: TransformNode | None, target: TransformNode | None
) -> vtk.vtkGeneralTransform:
    """Return the transform from `source` to `target` coordinates. None denotes world."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform)
    return transform


def transformPoints(
    points: ArrayLike, source: TransformNode | None, target: TransformNode | None
) -> Array:
    """Transform points of shape (..., 3) from `source` to `target`. None denotes world."""
    sourcePoints, targetPoints = vtk.vtkPoints(), vtk.vtkPoints()
    sourcePoints.SetData(numpy_to_vtk(np.asarray(points, float).reshape(-1, 3), deep=True))
    targetPoints.SetDataTypeToDouble()
    getTransformBetweenNodes(source, target).TransformPoints(sourcePoints, targetPoints)
    return vtk_to_numpy(targetPoints.GetData()).reshape(np.shape(points)).copy()


def _getTransformVersions(transformNode: TransformNode | None) -> list[tuple[str, int]]:
    """Return the ID and modification time of each node in the transform chain."""
    if transformNode is None:
        return []
    version = (transformNode.GetID(), transformNode.GetTransformToWorldMTime())
    return [version, *_getTransformVersions(transformNode.GetParentTransformNode())]


def _buildNonlinearGrid(
    shape: tuple[int, ...], localAffine: Array, transformNode: TransformNode
) -> NodeGrid:
    """Fit a regular world grid by least squares, and sample the index maps to and from it."""
    indices = buildSampleLattice(shape)
    worldPoints = transformPoints(apply_affine(indices, localAffine), transformNode, None)
    designMatrix = np.column_stack([indices.reshape(-1, 3), np.ones(indices[..., 0].size)])
    affine = np.eye(4)
    affine[:3] = np.linalg.lstsq(designMatrix, worldPoints.reshape(-1, 3), rcond=None)[0].T
    # Slicer represents gantry tilt as a grid transform, but a shear needs no resampling.
    if np.abs(apply_affine(indices, affine) - worldPoints).max() < LINEARITY_TOLERANCE_MM:
        return NodeGrid(shape, localAffine, affine)

    fittedSpacingMm = float(np.linalg.norm(affine[:3, 0]))
    minSpacingMm = float(
        np.linalg.norm(np.diff(worldPoints, axis=0), axis=-1).mean(axis=(1, 2)).min()
    )
    # Oversample along the slice axis, so that slice thicknesses are preserved to about 1 mm.
    spacingMm = max(min(minSpacingMm, max(1.0, minSpacingMm / 2)), fittedSpacingMm / 5)
    affine[:3, 0] *= spacingMm / fittedSpacingMm
    worldIndices = apply_affine(worldPoints, np.linalg.inv(affine)).reshape(-1, 3)
    # A quarter-voxel offset avoids ties in nearest-neighbor sampling between two slices.
    originIndex = worldIndices.min(axis=0) - (0.25, 0, 0)
    worldShape = tuple((np.rint(worldIndices.max(axis=0) - originIndex).astype(int) + 1).tolist())
    affine[:3, 3] = apply_affine(originIndex, affine)

    localPoints = transformPoints(
        apply_affine(buildSampleLattice(worldShape), affine), None, transformNode
    )
    worldIndexMap = IndexMap(worldShape, apply_affine(localPoints, np.linalg.inv(localAffine)))
    localIndexMap = IndexMap(shape, apply_affine(worldPoints, np.linalg.inv(affine)))
    return NodeGrid(shape, localAffine, affine, worldIndexMap, localIndexMap)
