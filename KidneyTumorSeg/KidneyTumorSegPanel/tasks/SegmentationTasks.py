"""Job steps for segmenting one CT."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from slicer.i18n import tr as _

from KidneyTumorSegLib.case.case import Case
from KidneyTumorSegLib.case.lesion_reference import LesionReference
from KidneyTumorSegLib.contrast.phase_selection import select_scan_to_segment
from KidneyTumorSegLib.image.volume import Volume
from KidneyTumorSegLib.utils.callbacks import ProgressCallback
from KidneyTumorSegLib.utils.errors import InputError
from KidneyTumorSegLib.worker.messages import (
    LoadModelRequest,
    ModelChoice,
    SegmentRequest,
)

from ..jobs.Job import JobSteps, runInThread
from ..NodeTypes import SegmentationNode, VolumeNode
from ..scene.CaseAttributes import updateUserInputs
from ..scene.CaseImport import addCaseToScene, resampleSegmentsToVolume
from ..scene.EditHistory import getNodeState
from ..scene.VolumeNodes import getSequenceFrames, takeVolumeSnapshot
from ..worker.WorkerClient import WorkerClient
from .VesselTasks import addVessels

VESSEL_START_FRACTION = 0.6


def verifyInstallation(onProgress: ProgressCallback, worker: WorkerClient) -> JobSteps[str]:
    """Load the bundled model in the worker, and return the description of its device."""
    onProgress(_("Loading the model"), 0.95)
    return (yield from worker.sendRequest(LoadModelRequest(ModelChoice("bundled", "auto"))))


def segmentStudy(
    onProgress: ProgressCallback,
    worker: WorkerClient,
    volumes: Sequence[VolumeNode],
    bestPhase: bool,
    modelChoice: ModelChoice,
    onNodeAdded: Callable[[SegmentationNode], None],
) -> JobSteps[SegmentationNode]:
    """Segment one volume of a study, using the others as additional contrast phases.

    Args:
        onProgress: Receives the stage and the completed fraction.
        worker: The worker client.
        volumes: The study's volumes.
        bestPhase: Segment the most suitable phase in place of the first volume.
        modelChoice: The model and device.
        onNodeAdded: Receives the new node once it has the kidneys and lesions. It stays in the
            scene if the job fails or is canceled before the vessels are added.

    Returns:
        The new segmentation node.

    Raises:
        InputError: The volume is not a CT, or was transformed during the job.
    """
    scans = [takeVolumeSnapshot(volume) for volume in volumes]
    frames = [getSequenceFrames(volume) for volume in volumes]
    onProgress(_("Preparing the CT"), 0.0)
    selectedIndex, ctsByIndex = 0, dict[int, Volume]()
    if len(volumes) > 1:
        validated = yield from runInThread(lambda: [scan.toValidatedCt() for scan in scans])
        ctsByIndex = {index: ct for index, ct in enumerate(validated) if ct}
    if bestPhase and ctsByIndex:
        onProgress(_("Choosing the phase"), 0.02)
        selectedIndex = [*ctsByIndex][
            (yield from runInThread(lambda: select_scan_to_segment([*ctsByIndex.values()])))
        ]
    ctsByIndex.pop(selectedIndex, None)
    volume, scan, sequenceFrames = (
        volumes[selectedIndex],
        scans[selectedIndex],
        frames[selectedIndex],
    )
    ctPayload = yield from worker.prepareCtPayload(scan, volume.GetName())
    request = SegmentRequest(ctPayload, modelChoice)
    response = yield from worker.sendRequest(
        request, lambda event: onProgress(event.stage, VESSEL_START_FRACTION * event.fraction), scan
    )
    onProgress(_("Making the segments"), VESSEL_START_FRACTION)
    prepared = yield from runInThread(
        lambda: resampleSegmentsToVolume(response.to_case(scan.toWorldVolume()), scan.grid)
    )
    if not np.allclose(
        takeVolumeSnapshot(volume).grid.worldAffine, scan.grid.worldAffine, atol=0.01
    ):
        raise InputError(volume.GetName(), _("moved while it was segmented; segment it again"))
    node = addCaseToScene(
        volume,
        prepared,
        sequenceFrames[0] if sequenceFrames else None,
        [volumes[index] for index in ctsByIndex],
    )
    initialState, phaseScans = getNodeState(node), list(ctsByIndex.values())
    onNodeAdded(node)
    onProgress(_("Segmenting the vessels"), VESSEL_START_FRACTION)
    yield from addVessels(
        worker, node, initialState, response, scan, phaseScans, modelChoice, isNewNode=True
    )
    return node


def storeClamps(node: SegmentationNode, case: Case, pointsRasMm: Sequence[Sequence[float]]) -> None:
    """Snap world points to the arteries of `case`, and store them as the node's only clamps."""
    points = [tuple(map(float, point)) for point in pointsRasMm]
    snappedPoints = case.clamp(points).points_ras_mm if points else ()
    updateUserInputs(
        node,
        case.user_inputs,
        replace(case.user_inputs, clamps=tuple(map(LesionReference, dict.fromkeys(snappedPoints)))),
    )
