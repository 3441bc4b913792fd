"""Conversion between scalar volume nodes and the library's `Volume`."""

from collections.abc import Hashable
from dataclasses import dataclass
from threading import Lock
from typing import TypeGuard

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from KidneyTumorSegLib.contrast.series_descriptions import sanitize_description
from KidneyTumorSegLib.image.volume import Array, Volume
from KidneyTumorSegLib.io.readers import read_scan
from KidneyTumorSegLib.utils.errors import InputError, KidneyTumorSegError

from ..NodeTypes import Node, VolumeNode
from .NodeGrids import NodeGrid, affineFromVtkMatrix, getNodeGrid, vtkMatrixFromAffine

DISPLAY_WINDOW_HU, DISPLAY_LEVEL_HU = 400, 50

# Prevents two threads from resampling the same CT.
_resamplingLock = Lock()


@dataclass(frozen=True, eq=False)
class VolumeSnapshot:
    """The voxels, geometry and series attributes of a volume node, for use in a thread."""

    array: Array
    grid: NodeGrid
    modifiedTime: int
    series: str | None
    description: str

    @property
    def cacheKey(self) -> Hashable:
        """A key that changes when the voxels or their world positions change."""
        return self.modifiedTime, self.grid.worldAffine.tobytes(), self.grid.worldIndexMap

    def toWorldVolume(self) -> Volume:
        """Return the volume on its world grid, resampled if its transform is nonlinear."""
        indexMap, cache = self.grid.worldIndexMap, self.grid.resampledScans
        array = self.array
        if indexMap:
            with _resamplingLock:
                if self.modifiedTime not in cache:
                    cache.clear()
                    cache[self.modifiedTime] = indexMap.resampleArray(
                        array, True, fillValue=array[0].min()
                    )
                array = cache[self.modifiedTime]
        return Volume(
            array, self.grid.worldAffine, series=self.series, description=self.description
        )

    def toValidatedCt(self) -> Volume | None:
        """Return the world volume after `read_scan` has validated it, or None if it is not a CT."""
        try:
            return read_scan(self.toWorldVolume())
        except InputError:
            return None


def validateVolumeNode(node: object) -> VolumeNode:
    """Return `node` if it is a nonempty, single-component scalar volume node.

    Raises:
        KidneyTumorSegError: `node` is None or anything else.
    """
    if node is None:
        raise KidneyTumorSegError(_("Choose a CT first."))
    if not isinstance(node, slicer.vtkMRMLNode):
        raise InputError(node, _("not a volume node; for files, use batch()"))
    if node.IsA("vtkMRMLSequenceNode"):
        cause = _("a sequence; show one of its frames ({frames}) and choose that volume")
        raise InputError(
            node.GetName(), cause.format(frames=", ".join(_getSequenceIndexValues(node)))
        )
    if not isScalarVolume(node):
        raise InputError(node.GetName(), _("not a CT, but a label map or another kind of node"))
    if not hasVoxels(node):
        raise InputError(
            node.GetName(), _("the volume is empty, or has more than one component per voxel")
        )
    return node


def isScalarVolume(node: Node | None) -> TypeGuard[VolumeNode]:
    """Return whether `node` is a scalar volume, excluding subclasses such as label maps."""
    return node is not None and node.GetClassName() == "vtkMRMLScalarVolumeNode"


def getLoadedVolumes() -> list[VolumeNode]:
    """Return the scene's scalar volumes, excluding those hidden from editors."""
    volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
    return [
        volume for volume in volumes if isScalarVolume(volume) and not volume.GetHideFromEditors()
    ]


def hasVoxels(node: VolumeNode) -> bool:
    """Return whether the node has nonempty image data with one scalar component."""
    image = node.GetImageData()
    scalars = image.GetPointData().GetScalars() if image else None
    return bool(scalars and scalars.GetNumberOfTuples() and scalars.GetNumberOfComponents() == 1)


def getLocalAffine(node: VolumeNode) -> Array:
    """Return the matrix from array indices to RAS millimeters, before any parent transform."""
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    affine = affineFromVtkMatrix(matrix)
    affine[:3, 3] += affine[:3, :3] @ node.GetImageData().GetExtent()[4::-2]
    return affine


def getVolumeShape(node: VolumeNode) -> tuple[int, ...]:
    return node.GetImageData().GetDimensions()[::-1]


def takeVolumeSnapshot(node: VolumeNode) -> VolumeSnapshot:
    """Capture a volume node. The array is copied only for a sequence. Main thread only."""
    array = slicer.util.arrayFromVolume(node)
    grid = getNodeGrid(array.shape, getLocalAffine(node), node.GetParentTransformNode())
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(node)
    series = hierarchy.GetItemAttribute(item, "DICOM.SeriesNumber") if item else ""
    # The node name of a DICOM series is its description; any other may identify the patient.
    description = sanitize_description(node.GetName().partition(": ")[2]) if series else ""
    # A sequence browser overwrites the proxy node's buffer with the next frame.
    array = array.copy() if getSequenceFrames(node) else array
    return VolumeSnapshot(array, grid, node.GetImageData().GetMTime(), series or None, description)


def getSequenceFrames(node: VolumeNode) -> tuple[str, list[str]] | None:
    """Return the current and all frame index values of a sequence proxy node, else None."""
    for browser in slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode"):
        master, frameIndex = browser.GetMasterSequenceNode(), browser.GetSelectedItemNumber()
        if browser.GetSequenceNode(node) and master and frameIndex >= 0:
            frames = _getSequenceIndexValues(master)
            return frames[frameIndex], frames
    return None


def addVolumeNode(scan: Volume, name: str) -> VolumeNode:
    """Add a volume node with a soft-tissue window. `scan` is from `convertToSlicerDtype`."""
    name = slicer.mrmlScene.GenerateUniqueName(name)
    node = slicer.util.addVolumeFromArray(scan.array, vtkMatrixFromAffine(scan.affine), name)
    applySoftTissueWindow(node)
    return node


def convertToSlicerDtype(volume: Volume) -> Volume:
    """Convert to a contiguous array in native byte order, and 64-bit integers to int32."""
    dtype = volume.array.dtype.newbyteorder("=")
    isInt64 = dtype.kind in "iu" and dtype.itemsize == 8
    return volume.with_array(np.ascontiguousarray(volume.array, np.int32 if isInt64 else dtype))


def applySoftTissueWindow(node: VolumeNode) -> None:
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetAutoWindowLevel(False)
    node.GetDisplayNode().SetWindowLevel(DISPLAY_WINDOW_HU, DISPLAY_LEVEL_HU)


def _getSequenceIndexValues(sequence: Node) -> list[str]:
    return [sequence.GetNthIndexValue(index) for index in range(sequence.GetNumberOfDataNodes())]
