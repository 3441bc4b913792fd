"""Job steps for comparing the segmentations of two scans of one patient."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from slicer.i18n import tr as _

from KidneyTumorSegLib.growth.compare import PatientMismatchError, compare
from KidneyTumorSegLib.growth.records import Comparison
from KidneyTumorSegLib.growth.time_points import TimePoint
from KidneyTumorSegLib.utils.callbacks import ProgressCallback
from KidneyTumorSegLib.utils.errors import InputError
from KidneyTumorSegLib.worker.messages import CasePayload, ComparisonRequest

from ..jobs.Job import JobSteps, runInThread
from ..NodeTypes import SegmentationNode
from ..scene.DicomStudies import getDicomHeader
from ..scene.MeasuredCases import MeasuredCase, measureNode
from ..scene.Snapshots import getReferenceVolume
from ..worker.WorkerClient import WorkerClient


@dataclass(frozen=True, eq=False)
class NodeComparison:
    """A growth comparison with its two segmentation nodes and their cases at that time."""

    comparison: Comparison
    nodes: Sequence[SegmentationNode]
    measuredCases: Sequence[MeasuredCase]


def compareNodes(
    nodes: Sequence[SegmentationNode],
    days: float | None,
    dates: Sequence[date | str] | None,
    samePatient: bool,
) -> JobSteps[NodeComparison]:
    """Measure two segmentations and compare their tumors in a background thread.

    Args:
        nodes: The earlier and the later segmentation.
        days: The interval between the scans.
        dates: The two scan dates. If this and `days` are None, the DICOM study dates are used.
        samePatient: Skip the check that both scans are of one patient.

    Raises:
        InputError: The interval is invalid, or the scans appear to be of different patients.
    """
    headers = [getDicomHeader(getReferenceVolume(node)) for node in nodes]
    measuredCases = []
    for node in nodes:
        measuredCases.append((yield from measureNode(node)))
    cases = (measuredCase.case for measuredCase in measuredCases)
    timePoints = [
        TimePoint(case, case.ct, header) for case, header in zip(cases, headers, strict=True)
    ]
    try:
        comparison = yield from runInThread(
            lambda: compare(*timePoints, days=days, dates=dates, same_patient=samePatient)
        )
    except PatientMismatchError as error:
        cause = _(
            "may be from two patients: {evidence}."
            ' If they are from one patient, check "Same patient"'
        ).format(evidence=error.evidence)
        raise InputError(error.source, cause) from None
    return NodeComparison(comparison, nodes, measuredCases)


def exportComparison(
    onProgress: ProgressCallback,
    worker: WorkerClient,
    compared: NodeComparison,
    parentDirectory: Path,
) -> JobSteps[Path]:
    """Write the comparison page to a new directory in `parentDirectory`; return its path."""
    onProgress(_("Exporting"), 0.3)
    cases = [measuredCase.case for measuredCase in compared.measuredCases]
    payloads, cts = tuple(map(CasePayload.from_case, cases)), tuple(case.ct for case in cases)
    return (
        yield from worker.sendRequest(
            ComparisonRequest(compared.comparison, payloads, cts, parentDirectory)
        )
    )
