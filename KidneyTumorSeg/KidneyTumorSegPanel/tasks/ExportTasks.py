"""Job steps for saving a segmentation's case, to a new directory or to its batch result."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from slicer.i18n import tr as _

from KidneyTumorSegLib.case.case import Case
from KidneyTumorSegLib.case.hashing import hash_mask
from KidneyTumorSegLib.export.kinds import SLICER_SEGMENTS_FILE_NAME, parse_export_kinds
from KidneyTumorSegLib.image.volume import Volume
from KidneyTumorSegLib.utils.callbacks import ProgressCallback, WarningCallback
from KidneyTumorSegLib.utils.errors import InputError
from KidneyTumorSegLib.worker.messages import CasePayload, ExportRequest, SaveRequest

from ..jobs.Job import JobSteps, runInThread
from ..NodeTypes import SegmentationNode, VolumeNode
from ..scene import SegNrrdExport, SummaryTable
from ..scene.AuxiliarySegments import copyAuxiliarySegments
from ..scene.CaseAttributes import readNodeCase, writeNodeCase
from ..scene.DicomFiles import getDicomFiles
from ..scene.DicomStudies import getDicomHeader
from ..scene.MeasuredCases import MeasuredCase, measureNode
from ..scene.Snapshots import getReferenceVolume, takeSegmentationSnapshot
from ..worker.WorkerClient import WorkerClient


@dataclass(frozen=True)
class ExportSettingOverrides:
    """Export settings that the node does not store. None or "" keeps the case's value."""

    marginMm: float | None
    patient: str
    reportTumor: int | None


def getExportName(node: SegmentationNode, volumeNode: VolumeNode | None = None) -> str:
    """Return the CT's name, or a timestamp for DICOM, whose series names repeat across cases."""
    volume = volumeNode or getReferenceVolume(node)
    if getDicomHeader(volume):
        return _("Kidney plan {time:%Y-%m-%d %Hh%M}").format(time=datetime.now())
    return (volume or node).GetName()


def exportCase(
    onProgress: ProgressCallback,
    worker: WorkerClient,
    node: SegmentationNode,
    volumeNode: VolumeNode | None,
    parentDirectory: Path,
    kinds: tuple[str, ...],
    overrides: ExportSettingOverrides,
) -> JobSteps[Path]:
    """Export the segmentation's current case to a new result directory.

    Args:
        onProgress: Receives the stage and the completed fraction.
        worker: The worker client.
        node: The segmentation.
        volumeNode: The CT, in place of the node's reference volume.
        parentDirectory: Where the result directory is created.
        kinds: The export formats, as for `--export`.
        overrides: The margin, patient name and tumor for the report.

    Returns:
        The new result directory.
    """
    onProgress(_("Exporting"), 0.3)
    volume = volumeNode or getReferenceVolume(node)
    name = getExportName(node, volume)
    dicomFiles = getDicomFiles(volume)
    with worker.createRequestDirectory() as attachmentDirectory:
        nodeCopy = (
            SegNrrdExport.copySegmentationNode(node)
            if "seg.nrrd" in parse_export_kinds(kinds)
            else None
        )
        case, measuredCase = yield from _buildExportCase(node, volumeNode, overrides)
        if nodeCopy:
            yield from SegNrrdExport.writeSegNrrd(
                nodeCopy, measuredCase, attachmentDirectory / SLICER_SEGMENTS_FILE_NAME
            )
        scan = measuredCase.scan
        ct = (yield from worker.prepareCtPayload(scan)) if scan else None
        request = ExportRequest(
            ct,
            CasePayload.from_case(case),
            dicomFiles,
            kinds,
            attachmentDirectory,
            parentDirectory,
            name,
            case.phase_scans,
        )
        return (yield from worker.sendRequest(request, cachedScan=scan))


def saveCorrection(
    onProgress: ProgressCallback,
    worker: WorkerClient,
    node: SegmentationNode,
    overrides: ExportSettingOverrides,
    onWarning: WarningCallback,
) -> JobSteps[Path]:
    """Save the segmentation to the batch result from which it was loaded.

    Args:
        onProgress: Receives the stage and the completed fraction.
        worker: The worker client.
        node: The segmentation.
        overrides: The margin, patient name and tumor for the report.
        onWarning: Receives the worker's notices, such as the names of backups.

    Returns:
        The result directory.

    Raises:
        InputError: `node` was not loaded from a batch result.
    """
    if readNodeCase(node).mergeBase is None:
        raise InputError(node.GetName(), _("was not opened from a batch; use Export"))
    onProgress(_("Saving"), 0.3)
    dicomFiles = getDicomFiles(getReferenceVolume(node))
    initialInputs = readNodeCase(node).record.user_inputs
    case, measuredCase = yield from _buildExportCase(node, None, overrides)
    scan = measuredCase.scan
    ct = (yield from worker.prepareCtPayload(scan)) if scan else None
    response = yield from worker.sendRequest(
        SaveRequest(ct, CasePayload.from_case(case), dicomFiles, case.phase_scans), cachedScan=scan
    )
    # Three-way merge: the directory may hold user inputs that the node lacks, and the user may
    # have changed the node's while it was being saved.
    storedCase = readNodeCase(node)
    mergedInputs = response.merge_base.user_inputs.with_three_way_merge(
        initialInputs, storedCase.record.user_inputs
    )
    writeNodeCase(
        node,
        replace(
            storedCase,
            record=replace(storedCase.record, user_inputs=mergedInputs),
            mergeBase=response.merge_base,
        ),
    )
    if table := SummaryTable.findTable(response.merge_base.directory.parent):
        SummaryTable.reloadTable(table)
    for notice in response.notices:
        onWarning(notice)
    return response.merge_base.directory


def _buildExportCase(
    node: SegmentationNode, volumeNode: VolumeNode | None, overrides: ExportSettingOverrides
) -> JobSteps[tuple[Case, MeasuredCase]]:
    # Copy everything before the first yield, after which the user may edit.
    snapshot = takeSegmentationSnapshot(node, volumeNode)
    auxiliarySegments = copyAuxiliarySegments(node, snapshot)
    measuredCase = yield from measureNode(node, snapshot=snapshot)

    def addOtherSegmentsToCase() -> Case:
        patient = overrides.patient.strip() or None
        case = measuredCase.case.entering(
            overrides.marginMm, patient=patient, report_tumor=overrides.reportTumor
        )
        # The node stores the hash of its local mask, and the export needs that of the world mask.
        localMaskHash = hash_mask(Volume(snapshot.buildLabelMap(), snapshot.grid.localAffine))
        if localMaskHash == case.record.provenance.automatic_mask_hash:
            case = case.with_provenance(automatic_mask_hash=case.mask_hash)
        return replace(
            case,
            other_segments={segment.name: segment.toWorldMask() for segment in auxiliarySegments},
        )

    return (yield from runInThread(addOtherSegmentsToCase)), measuredCase
