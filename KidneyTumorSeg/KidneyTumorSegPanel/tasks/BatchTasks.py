"""Job steps for batch segmentation, and for loading one batch result into the scene."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.utils.callbacks import ProgressCallback, WarningCallback
from KidneyTumorSegLib.utils.errors import InputError
from KidneyTumorSegLib.worker.events import ProgressEvent
from KidneyTumorSegLib.worker.messages import BatchRequest, ModelChoice, OpenRequest, SceneScan
from KidneyTumorSegLib.worker.serialization import SerializedVolume

from ..jobs.Job import JobSteps, runInThread
from ..NodeTypes import SegmentationNode, TableNode, VolumeNode
from ..scene import SummaryTable
from ..scene.CaseAttributes import readNodeCase
from ..scene.CaseImport import addCaseToScene, resampleSegmentsToVolume
from ..scene.DicomFiles import storeDicomFiles
from ..scene.NodeGrids import NodeGrid
from ..scene.Snapshots import getReferenceVolume
from ..scene.VolumeNodes import addVolumeNode, convertToSlicerDtype, takeVolumeSnapshot
from ..worker.WorkerClient import WorkerClient


def runBatch(
    onProgress: ProgressCallback,
    worker: WorkerClient,
    inputs: Sequence[Path | VolumeNode],
    table: TableNode,
    modelChoice: ModelChoice,
    clinicalTablePath: Path | None,
    onWarning: WarningCallback,
) -> JobSteps[TableNode]:
    """Segment several scans in the worker, reloading the summary table after each.

    Args:
        onProgress: Receives the stage and the completed fraction.
        worker: The worker client.
        inputs: Files, directories or volume nodes.
        table: The summary table, which specifies the output directory.
        modelChoice: The model and device.
        clinicalTablePath: A table of each case's eGFR, or None.
        onWarning: Receives the worker's notices.

    Returns:
        `table`.
    """
    # The worker reports scans in input order, and only those from volume nodes have no path.
    pendingVolumes = [source for source in inputs if not isinstance(source, Path)]
    snapshots = [takeVolumeSnapshot(volume) for volume in pendingVolumes]
    finishedCount = 0

    def onProgressEvent(event: ProgressEvent) -> None:
        nonlocal finishedCount
        if (itemResult := event.finished) is None:
            text = _("Scans done: {count}. {stage}").format(count=finishedCount, stage=event.stage)
            return onProgress(text, event.fraction)
        finishedCount += 1
        volume = None if itemResult.path else pendingVolumes.pop(0)
        if not itemResult.error:
            presentVolume = volume if volume and slicer.mrmlScene.IsNodePresent(volume) else None
            SummaryTable.storeScanSource(table, itemResult.name, itemResult.path, presentVolume)
        SummaryTable.reloadTable(table)

    with worker.createRequestDirectory() as requestDirectory:
        sources: list[Path | SceneScan] = []
        for source in inputs:
            if isinstance(source, Path):
                sources.append(source)
                continue
            onProgress(_("Preparing the CT"), 0.0)
            volume = yield from runInThread(snapshots.pop(0).toWorldVolume)
            serialized = yield from runInThread(
                partial(SerializedVolume.write, volume, requestDirectory), True
            )
            sources.append(SceneScan(source.GetName(), serialized))
        request = BatchRequest(
            tuple(sources), SummaryTable.getOutputDirectory(table), modelChoice, clinicalTablePath
        )
        for notice in (yield from worker.sendRequest(request, onProgressEvent)):
            onWarning(notice)
    SummaryTable.reloadTable(table)
    return table


def loadBatchResult(
    onProgress: ProgressCallback,
    worker: WorkerClient,
    table: TableNode,
    name: str,
    onWarning: WarningCallback,
) -> JobSteps[SegmentationNode]:
    """Load the CT, phases and segmentation of one summary row into the scene.

    Args:
        onProgress: Receives the stage and the completed fraction.
        worker: The worker client.
        table: The summary table.
        name: The row's name.
        onWarning: Receives the worker's notices.

    Returns:
        The segmentation node. If the row is already loaded, its node is returned with its edits.

    Raises:
        InputError: The row is absent or failed, or the source of its CT is unknown.
    """
    row = next((row for row in SummaryTable.getRows(table) if row["name"] == name), None)
    if row is None or row["status"] == "failed":
        raise InputError(name, row["error"] if row else _("the summary has no such row"))
    resultDirectory = (SummaryTable.getOutputDirectory(table) / name).resolve()
    for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        mergeBase = readNodeCase(node).mergeBase
        if mergeBase and mergeBase.directory == resultDirectory and getReferenceVolume(node):
            return node
    source = SummaryTable.getScanSource(table, name)
    if source is None:
        cause = _("its CT is unknown; run the batch again with that CT, which skips finished scans")
        raise InputError(name, cause)

    onProgress(_("Reading the scan"), 0.1)
    if isinstance(source, Path):
        response = yield from worker.sendRequest(OpenRequest(resultDirectory, source))
        loadedCt = response.ct
        assert loadedCt, "the response to an OpenRequest with a path must contain the CT"
        ct = yield from runInThread(lambda: convertToSlicerDtype(loadedCt))
        grid = NodeGrid(ct.array.shape, ct.affine, ct.affine)
    else:
        scan = takeVolumeSnapshot(source)
        request = OpenRequest(resultDirectory, (yield from worker.prepareCtPayload(scan, name)))
        response = yield from worker.sendRequest(request, cachedScan=scan)
        ct, grid = (yield from runInThread(scan.toWorldVolume)), scan.grid
    prepared = yield from runInThread(
        lambda: resampleSegmentsToVolume(response.case.to_case(ct), grid)
    )
    if isinstance(source, Path):
        source = addVolumeNode(ct, name)
        storeDicomFiles(source, response.ct.dicom_files if response.ct else ())
    for notice in response.notices:
        onWarning(notice)
    phases = [
        addVolumeNode(convertToSlicerDtype(scan), f"{name} {phase}")
        for phase, scan in response.phases.items()
    ]
    return addCaseToScene(source, prepared, None, phases)
