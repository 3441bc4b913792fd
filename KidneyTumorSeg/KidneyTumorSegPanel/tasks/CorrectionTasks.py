"""Undoable corrections of a segmentation: clicks, relabeling and erasing."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage
from slicer.i18n import tr as _

from KidneyTumorSegLib.image.volume import Array
from KidneyTumorSegLib.terminology.labels import BACKGROUND, CYST, KIDNEY, TUMOR
from KidneyTumorSegLib.utils.callbacks import ProgressCallback
from KidneyTumorSegLib.utils.errors import InputError, KidneyTumorSegError
from KidneyTumorSegLib.worker.messages import (
    ClickRequest,
    ModelChoice,
)

from ..jobs.Job import JobSteps, runInThread
from ..NodeTypes import SegmentationNode, VolumeNode
from ..scene import SegmentEditing, SegmentEditorAccess
from ..scene.CaseAttributes import readNodeCase, writeNodeCase
from ..scene.EditHistory import recordEdit
from ..scene.Labelmaps import CroppedArray, cropForeground
from ..scene.Snapshots import SegmentationSnapshot, getReferenceVolume, takeSegmentationSnapshot
from ..scene.TrimmedVoxels import findTrimmedParenchyma
from ..scene.VolumeNodes import getSequenceFrames
from ..worker.WorkerClient import WorkerClient


def applyClick(
    onProgress: ProgressCallback,
    worker: WorkerClient,
    node: SegmentationNode,
    volumeNode: VolumeNode | None,
    pointRasMm: Sequence[float],
    isPositive: bool,
    modelChoice: ModelChoice,
    onDevice: Callable[[str], None],
) -> JobSteps[bool]:
    """Add or remove tumor near a point, as one undoable edit.

    Args:
        onProgress: Receives the stage and the completed fraction.
        worker: The worker client.
        node: The segmentation to modify.
        volumeNode: The CT, in place of the node's reference volume.
        pointRasMm: The clicked point, in world coordinates.
        isPositive: Whether the point is tumor. The networks also see the node's earlier clicks.
        modelChoice: The model and device.
        onDevice: Receives the description of the device that was used.

    Returns:
        Whether any voxel changed.

    Raises:
        InputError: The CT is not loaded, shows another frame or changed during the job.
    """
    snapshot = takeSegmentationSnapshot(node, volumeNode)
    volume = volumeNode or getReferenceVolume(node)
    if snapshot.scan is None or volume is None:
        raise InputError(node.GetName(), _("its CT is not loaded, or does not cover it"))
    segmentedFrame, sequenceFrames = readNodeCase(node).frame, getSequenceFrames(volume)
    if segmentedFrame is not None and sequenceFrames and sequenceFrames[0] != segmentedFrame:
        cause = _("belongs to frame {frame} of the sequence; show that frame first")
        raise InputError(node.GetName(), cause.format(frame=segmentedFrame))
    grid, point = snapshot.grid, tuple(map(float, pointRasMm))
    onProgress(_("Preparing the CT"), 0.0)
    ct = yield from worker.prepareCtPayload(snapshot.scan, node.GetName())
    inputMask = yield from runInThread(lambda: grid.resampleLabelsToWorld(snapshot.buildLabelMap()))
    request = ClickRequest(
        ct, inputMask, point, modelChoice, isPositive, readNodeCase(node).record.annotations
    )
    response = yield from worker.sendRequest(
        request, lambda event: onProgress(event.stage, event.fraction), snapshot.scan
    )
    onDevice(response.device)
    change = yield from runInThread(
        lambda: SegmentEditing.findChangedVoxels(
            *map(grid.resampleLabelsToLocal, (inputMask.array, response.mask.array))
        )
    )
    # The user may have edited during the request, so apply the change to the current segments.
    currentSnapshot = takeSegmentationSnapshot(node, volumeNode)
    if not currentSnapshot.grid.hasSameLocalGeometry(grid):
        raise InputError(node.GetName(), _("its CT changed meanwhile; place the point again"))
    with recordEdit(node, _("positive click") if isPositive else _("negative click")):
        if change:
            _relabelVoxels(node, currentSnapshot, *change)
        storedCase = readNodeCase(node)
        if response.review_flag:
            record = storedCase.record.with_click(point, response.review_flag)
        else:
            record = storedCase.record.with_negative_click(point)
        writeNodeCase(node, replace(storedCase, record=record))
    return change is not None


def relabelLesion(node: SegmentationNode, pointRasMm: Sequence[float], label: int) -> None:
    """Assign `label` to the whole tumor or cyst at a world point, as one undoable edit.

    Raises:
        KidneyTumorSegError: The point is in neither a tumor nor a cyst.
    """
    snapshot = takeSegmentationSnapshot(node)
    foreground = cropForeground(snapshot.buildLabelMap())
    voxel = snapshot.getVoxelIndex(pointRasMm)
    currentLabel = foreground.getValueAt(voxel) if foreground else BACKGROUND
    if foreground is None or currentLabel not in (TUMOR, CYST):
        raise KidneyTumorSegError(_("There is no tumor or cyst at this point."))
    if label != currentLabel:
        finding = next(
            region for region in foreground.findComponents(currentLabel) if region.getValueAt(voxel)
        )
        with recordEdit(node, _("relabeling")):
            _relabelVoxels(node, snapshot, finding, np.where(finding.array, label, BACKGROUND))


def eraseRegion(node: SegmentationNode, pointRasMm: Sequence[float]) -> None:
    """Remove the connected component at a world point, as one undoable edit.

    A tumor or cyst becomes kidney inside the renal contour, and background outside it. A
    component that is mostly surrounded by a tumor or a cyst gets that label.

    Raises:
        KidneyTumorSegError: The point is in the background.
    """
    snapshot = takeSegmentationSnapshot(node)
    foreground = cropForeground(snapshot.buildLabelMap())
    voxel = snapshot.getVoxelIndex(pointRasMm)
    if foreground is None or not (currentLabel := foreground.getValueAt(voxel)):
        raise KidneyTumorSegError(_("There is no segment at this point."))
    region = next(
        component
        for component in foreground.findComponents(currentLabel)
        if component.getValueAt(voxel)
    )
    box = tuple(slice(axisRange.start - 1, axisRange.stop + 1) for axisRange in region.box)
    mask = region.extractBox(box)
    borderLabels = foreground.extractBox(box)[ndimage.binary_dilation(mask) & ~mask]
    newLabels = np.where(region.array, np.bincount(borderLabels).argmax(), BACKGROUND)
    if currentLabel != KIDNEY and newLabels.max() <= KIDNEY:
        labelMap = snapshot.buildLabelMap()
        labelMap[region.box][region.array] = BACKGROUND
        parenchyma = findTrimmedParenchyma(snapshot, labelMap)
        isParenchyma = parenchyma.extractBox(region.box) if parenchyma else False
        newLabels = np.where(region.array & isParenchyma, KIDNEY, BACKGROUND)
    with recordEdit(node, _("erasing")):
        _relabelVoxels(node, snapshot, region, newLabels)


def _relabelVoxels(
    node: SegmentationNode, snapshot: SegmentationSnapshot, changed: CroppedArray, labels: Array
) -> None:
    SegmentEditorAccess.saveStateForUndo(node)
    SegmentEditing.relabelVoxels(node, snapshot, changed, labels)
