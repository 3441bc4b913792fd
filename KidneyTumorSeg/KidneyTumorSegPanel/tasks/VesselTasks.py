"""Job steps that analyze the contrast phases and add the vessels to an existing segmentation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from slicer.i18n import tr as _

from KidneyTumorSegLib.case.user_inputs import EnteredPhase
from KidneyTumorSegLib.contrast.phases import PhaseName
from KidneyTumorSegLib.image.volume import Volume
from KidneyTumorSegLib.multiphase.phase_records import hash_scan_voxels
from KidneyTumorSegLib.utils.callbacks import ProgressCallback
from KidneyTumorSegLib.utils.errors import InputError
from KidneyTumorSegLib.worker.messages import CasePayload, ModelChoice, VesselRequest

from ..jobs.Job import JobCanceledError, JobSteps, runInThread
from ..NodeTypes import SegmentationNode, VolumeNode
from ..scene import SegmentEditorAccess
from ..scene.CaseAttributes import readNodeCase, writeNodeCase
from ..scene.CaseImport import addLumenSegment, resampleLumensToVolume
from ..scene.EditHistory import NodeState, getNodeState, recordEdit
from ..scene.Labelmaps import CroppedArray
from ..scene.MeasuredCases import measureNode
from ..scene.SegmentRoles import getLumenName
from ..scene.Snapshots import getPhaseVolumes, getReferenceVolume
from ..scene.VolumeNodes import VolumeSnapshot, takeVolumeSnapshot
from ..worker.WorkerClient import WorkerClient


def segmentVessels(
    onProgress: ProgressCallback,
    worker: WorkerClient,
    node: SegmentationNode,
    modelChoice: ModelChoice,
    phasesByVolume: Mapping[VolumeNode, PhaseName | None],
) -> JobSteps[None]:
    """Analyze the phases and segment the vessels of a node's current mask, as one undoable edit.

    Args:
        onProgress: Receives the stage and the completed fraction.
        worker: The worker client.
        node: The segmentation to modify. Vessels that the user edited are kept.
        modelChoice: The model and device.
        phasesByVolume: Contrast phases to enter first. None restores the classification.

    Raises:
        InputError: The CT is not loaded, or a volume is not a CT of the segmentation's study.
    """
    for volume in phasesByVolume:
        if volume not in (getReferenceVolume(node), *getPhaseVolumes(node)):
            cause = _("not a series of this segmentation; check it and press Segment first")
            raise InputError(volume.GetName(), cause)
    onProgress(_("Preparing the CT"), 0.0)
    initialState = getNodeState(node)
    scans = [(takeVolumeSnapshot(volume), phase) for volume, phase in phasesByVolume.items()]
    measuredCase = yield from measureNode(node)
    case, scan = measuredCase.case, measuredCase.scan
    if scan is None:
        raise InputError(node.GetName(), _("its CT is not loaded, or does not cover it"))
    phases = {entry.voxel_hash: entry.phase for entry in case.user_inputs.entered_phases} | (
        yield from runInThread(
            lambda: {hash_scan_voxels(item.toWorldVolume()): phase for item, phase in scans}
        )
    )
    entries = tuple(EnteredPhase(key, phase) for key, phase in phases.items() if phase)
    case = case.with_user_inputs(replace(case.user_inputs, entered_phases=entries))
    onProgress(_("Segmenting the vessels"), 0.2)
    payload = CasePayload.from_case(case)
    yield from addVessels(
        worker, node, initialState, payload, scan, case.phase_scans, modelChoice, isNewNode=False
    )


def addVessels(
    worker: WorkerClient,
    node: SegmentationNode,
    initialState: NodeState,
    case: CasePayload,
    scan: VolumeSnapshot,
    phaseScans: Sequence[Volume],
    modelChoice: ModelChoice,
    isNewNode: bool,
) -> JobSteps[None]:
    """Request the phases and lumens of `case`, and store them in `node`.

    Args:
        worker: The worker client.
        node: The segmentation to modify, which the user may edit meanwhile.
        initialState: The state of `node` that `case` describes.
        case: The case of `node`.
        scan: Its CT.
        phaseScans: The other contrast phases.
        modelChoice: The model and device.
        isNewNode: If True and the node is still in `initialState`, no undo step is recorded.

    Raises:
        JobCanceledError: The node was deleted.
        InputError: The user edited the vessels meanwhile.
    """
    initialLumenIds = _getLumenSegmentIds(node)
    ct = yield from worker.prepareCtPayload(scan)
    request = VesselRequest(ct, case, modelChoice, tuple(phaseScans))
    response = yield from worker.sendRequest(request, cachedScan=scan)
    lumens = yield from runInThread(
        lambda: resampleLumensToVolume(response.lumens, case.mask, scan.grid)
    )
    if not node.GetScene():
        raise JobCanceledError(_("Canceled, because its CT or segmentation was deleted."))
    state = getNodeState(node)
    if any(
        segmentId in initialLumenIds
        for segmentId, _hash in state.voxelHash ^ initialState.voxelHash
    ):
        raise InputError(node.GetName(), _("its vessels were edited meanwhile; try again"))
    if isNewNode and state == initialState:
        return _storeVessels(node, response, lumens, scan)
    with recordEdit(node, _("analysis of the phases and vessels")):
        SegmentEditorAccess.saveStateForUndo(node)
        _storeVessels(node, response, lumens, scan)


def _getLumenSegmentIds(node: SegmentationNode) -> dict[str, str]:
    """Return the lumen name by segment ID."""
    segmentation = node.GetSegmentation()
    return {
        segmentId: name
        for segmentId in segmentation.GetSegmentIDs()
        if (name := getLumenName(segmentation.GetSegment(segmentId)))
    }


def _storeVessels(
    node: SegmentationNode,
    response: CasePayload,
    lumens: Mapping[str, CroppedArray],
    scan: VolumeSnapshot,
) -> None:
    segmentation, previousSegments = node.GetSegmentation(), {}
    for segmentId, name in _getLumenSegmentIds(node).items():
        previousSegments[name] = (segmentId, segmentation.GetSegment(segmentId).GetName())
        segmentation.RemoveSegment(segmentId)
    for name, mask in lumens.items():
        addLumenSegment(node, name, mask, scan.grid.localAffine, *previousSegments.get(name, ()))
    storedCase, analyzed = readNodeCase(node), response.record
    current = storedCase.record
    record = replace(
        analyzed,
        provenance=replace(
            current.provenance, automatic_lumens_hash=analyzed.provenance.automatic_lumens_hash
        ),
        annotations=replace(current.annotations, warnings=analyzed.annotations.warnings),
        user_inputs=replace(
            current.user_inputs, entered_phases=analyzed.user_inputs.entered_phases
        ),
    )
    writeNodeCase(node, replace(storedCase, record=record))
