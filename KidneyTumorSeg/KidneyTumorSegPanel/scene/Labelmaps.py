"""Conversion between `vtkOrientedImageData` labelmaps and cropped numpy arrays."""

from dataclasses import dataclass

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from KidneyTumorSegLib.image.boxes import (
    find_bounding_box,
    find_connected_components,
    translate_box,
)
from KidneyTumorSegLib.image.geometry import apply_affine, get_box_corners
from KidneyTumorSegLib.image.volume import Array, Box

from ..NodeTypes import TransformNode
from .NodeGrids import (
    affineFromVtkMatrix,
    getTransformBetweenNodes,
    transformPoints,
    vtkMatrixFromAffine,
)

BINARY_LABELMAP = "Binary labelmap"


@dataclass(frozen=True, eq=False)
class CroppedArray:
    """The voxel values inside one bounding box of a larger grid."""

    box: Box
    array: Array

    def cropToForeground(self) -> "CroppedArray | None":
        """Return the array cropped to its nonzero voxels, or None if there are none."""
        foregroundBox = find_bounding_box(self.array) if self.array.size else None
        return (
            CroppedArray(translate_box(foregroundBox, self.box), self.array[foregroundBox])
            if foregroundBox
            else None
        )

    def extractBox(self, box: Box) -> Array:
        """Return the values in `box`, zero-padded where it extends beyond `self.box`."""
        result = np.zeros([axisRange.stop - axisRange.start for axisRange in box], self.array.dtype)
        overlap = tuple(
            slice(max(ownRange.start, otherRange.start), min(ownRange.stop, otherRange.stop))
            for ownRange, otherRange in zip(self.box, box, strict=True)
        )
        if all(axisRange.start < axisRange.stop for axisRange in overlap):
            result[translate_box(overlap, box, -1)] = self.array[
                translate_box(overlap, self.box, -1)
            ]
        return result

    def getValueAt(self, voxel: Array) -> int:
        """Return the value at a voxel index of the full grid, or 0 outside `self.box`."""
        return int(
            self.extractBox(tuple(slice(index, index + 1) for index in voxel.tolist())).item()
        )

    def findComponents(self, label: int) -> list["CroppedArray"]:
        """Return the connected components of `label` as cropped binary masks."""
        components = find_connected_components(self.array == label)
        return [CroppedArray(translate_box(box, self.box), mask) for box, mask in components]

    def getCornerIndices(self) -> Array:
        """Return the indices of the eight corner voxels of `self.box`, with shape (8, 3)."""
        return get_box_corners(
            [axisRange.start for axisRange in self.box],
            [axisRange.stop - 1 for axisRange in self.box],
        )


@dataclass(frozen=True, eq=False)
class PositionedArray:
    """A cropped array with its grid's affine and parent transform node."""

    voxels: CroppedArray
    affine: Array
    parent: TransformNode | None

    def transformCorners(self, affine: Array, parent: TransformNode | None) -> Array:
        """Return the corner voxels as continuous indices of the grid `affine` under `parent`."""
        points = apply_affine(self.voxels.getCornerIndices(), self.affine)
        return apply_affine(transformPoints(points, self.parent, parent), np.linalg.inv(affine))

    def resampleToGrid(self, affine: Array, parent: TransformNode | None) -> CroppedArray:
        """Resample to another grid with nearest-neighbor interpolation.

        Args:
            affine: The target grid's index-to-RAS matrix.
            parent: The target grid's parent transform node.

        Returns:
            The labels on the target grid. If the grids differ only by a whole-voxel translation,
            the array is shared, not copied.
        """
        corners = self.transformCorners(affine, parent)
        displacements = corners - self.voxels.getCornerIndices()
        offset = np.rint(displacements[0]).astype(int)
        if parent is self.parent and np.abs(displacements - offset).max() < 0.01:
            box = translate_box(
                self.voxels.box, tuple(slice(shift, shift) for shift in offset.tolist())
            )
            return CroppedArray(box, self.voxels.array)
        # Pad for coarser source voxels, and for nonlinear displacement between the corners.
        padding = np.ceil(np.abs(np.linalg.inv(affine) @ self.affine)[:3, :3].sum(axis=1))
        padding += 0.2 * np.ptp(corners, axis=0) * (parent is not self.parent)
        lower = np.floor(corners.min(axis=0) - padding).astype(int).tolist()
        upper = np.ceil(corners.max(axis=0) + padding + 1).astype(int).tolist()
        reference = createEmptyImage(tuple(map(slice, lower, upper)), affine)
        transform = None if parent is self.parent else getTransformBetweenNodes(self.parent, parent)
        result = slicer.vtkOrientedImageData()
        slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage(
            orientedImageFromArray(self.voxels, self.affine),
            reference,
            result,
            False,
            False,
            transform,
        )
        return arrayFromOrientedImage(result)


def cropForeground(array: Array) -> CroppedArray | None:
    """Crop `array` to its nonzero voxels. Return None if there are none."""
    box = find_bounding_box(array)
    return CroppedArray(box, array[box]) if box else None


def arrayFromOrientedImage(image: slicer.vtkOrientedImageData) -> CroppedArray:
    """Return the image's scalars as an array that shares its memory."""
    box, scalars = boxFromExtent(image.GetExtent()), image.GetPointData().GetScalars()
    if scalars is None or image.IsEmpty():
        return CroppedArray((slice(0, 0),) * 3, np.zeros((0, 0, 0), np.uint8))
    return CroppedArray(box, vtk_to_numpy(scalars).reshape(image.GetDimensions()[::-1]))


def orientedImageFromArray(cropped: CroppedArray, affine: Array) -> slicer.vtkOrientedImageData:
    """Copy a cropped array to an oriented image with the index-to-RAS matrix `affine`."""
    image = createEmptyImage(cropped.box, affine)
    array = cropped.array.astype(np.uint8) if cropped.array.dtype == bool else cropped.array
    image.GetPointData().SetScalars(numpy_to_vtk(array.ravel(), deep=True))
    return image


def createEmptyImage(box: Box, affine: Array) -> slicer.vtkOrientedImageData:
    """Create an oriented image that has an extent and a geometry, but no scalars."""
    image = slicer.vtkOrientedImageData()
    image.SetImageToWorldMatrix(vtkMatrixFromAffine(affine))
    image.SetExtent(
        [end for axisRange in box[::-1] for end in (axisRange.start, axisRange.stop - 1)]
    )
    return image


def getImageAffine(image: slicer.vtkOrientedImageData) -> Array:
    """Return the matrix from the image's KJI indices to RAS millimeters."""
    matrix = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(matrix)
    return affineFromVtkMatrix(matrix)


def boxFromExtent(extent: tuple[int, ...]) -> Box:
    """Convert an inclusive IJK extent to half-open slices in KJI order."""
    return tuple(slice(extent[axis], extent[axis + 1] + 1) for axis in (4, 2, 0))
