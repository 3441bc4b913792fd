"""Job steps for the slow parts of surgical planning, which finish at different times."""

from dataclasses import dataclass
from functools import cached_property, partial

from slicer.i18n import tr as _

from KidneyTumorSegLib.case.cached_measurements import describe_same_mask
from KidneyTumorSegLib.case.case import Case
from KidneyTumorSegLib.case.resection_planner import VirtualResection
from KidneyTumorSegLib.measurement.instances import KidneyInstances
from KidneyTumorSegLib.measurement.records import Measurements
from KidneyTumorSegLib.measurement.resection_records import ResectionComparison, TumorAccess
from KidneyTumorSegLib.planning.distances import TumorDistances, measure_tumor_distances
from KidneyTumorSegLib.planning.margin import Resection, simulate_resection
from KidneyTumorSegLib.planning.resection.body_context import BodyContext
from KidneyTumorSegLib.utils.errors import InputError, KidneyTumorSegError
from KidneyTumorSegLib.worker.messages import ScoreRequest, ScoreResponse

from ..jobs.Job import JobSteps, runInThread
from ..NodeTypes import SegmentationNode, VolumeNode
from ..scene.AuxiliarySegments import AuxiliarySegment, copyAuxiliarySegments
from ..scene.MeasuredCases import MeasuredCase, measureNode
from ..scene.Snapshots import takeSegmentationSnapshot
from ..worker.WorkerClient import WorkerClient


@dataclass(frozen=True, eq=False)
class ResectionPreview:
    """The virtual resection of one tumor, for the inputs that `getResectionKey` gave as `key`."""

    key: object
    comparison: ResectionComparison | None = None
    resection: VirtualResection | None = None
    missingReason: str = ""


@dataclass(frozen=True, eq=False)
class AnatomicalContext:
    """The ribs, spine and skin, or None without a CT, and each tumor's position among them."""

    masks: BodyContext | None
    tumorAccess: tuple[TumorAccess, ...]


@dataclass(frozen=True, eq=False)
class PlanningState:
    """The planning results available so far for one measured case. An edit discards them."""

    measuredCase: MeasuredCase
    # Once this is set, the case has cached its attenuation measurements and artery trees.
    multiphaseMeasurements: Measurements | None = None
    resection: Resection | None = None
    distances: TumorDistances | None = None
    scores: ScoreResponse | None = None
    preview: ResectionPreview | None = None
    context: AnatomicalContext | None = None

    @cached_property
    def measurements(self) -> Measurements:
        """The case's measurements, including those planning results that are available."""
        if self.multiphaseMeasurements is None:
            return self.measuredCase.measurements
        scores = self.scores.scores if self.scores else None
        return self.measuredCase.case.assemble_measurements(scores, self.resection, self.distances)


def computePlanning(
    worker: WorkerClient, node: SegmentationNode, volumeNode: VolumeNode | None, marginMm: float
) -> JobSteps[PlanningState]:
    """Compute every planning result of a segmentation.

    Args:
        worker: The worker client, which computes the nephrometry scores.
        node: The segmentation.
        volumeNode: The CT, in place of the node's reference volume.
        marginMm: The resection margin.
    """
    # Copy everything before the first yield, after which the user may edit.
    snapshot = takeSegmentationSnapshot(node, volumeNode)
    auxiliarySegments = copyAuxiliarySegments(node, snapshot)
    measuredCase = yield from measureNode(node, snapshot=snapshot)
    resection = yield from runInThread(
        lambda: simulate_resection(measuredCase.case.instances, marginMm)
    )
    multiphaseMeasurements = yield from analyzePhases(measuredCase)
    distances = yield from measureDistances(measuredCase, auxiliarySegments)
    scores = yield from requestNephrometry(worker, measuredCase)
    return PlanningState(measuredCase, multiphaseMeasurements, resection, distances, scores)


def getResectionKey(case: Case, tumorNumber: int, marginMm: float) -> object:
    """Return a value that changes with the user inputs on which a `ResectionPreview` depends."""
    inputs = case.user_inputs
    return tumorNumber, marginMm, inputs.resection_plans, inputs.egfr, inputs.egfr_is_lower_bound


def previewResection(case: Case, tumorNumber: int, marginMm: float) -> ResectionPreview:
    """Simulate and compare the resections of one tumor. This may run in a thread."""
    key, case = getResectionKey(case, tumorNumber, marginMm), case.entering(margin_mm=marginMm)
    try:
        comparison = case.compare_resections(tumorNumber)
        return ResectionPreview(key, comparison, case.simulate_resection(tumorNumber))
    except InputError as error:
        return ResectionPreview(key, missingReason=str(error))


def computeContext(case: Case) -> AnatomicalContext:
    """Segment the ribs, spine and skin, and locate the tumors. This may run in a thread."""
    return AnatomicalContext(case.body_context, case.tumor_access)


def analyzePhases(measuredCase: MeasuredCase) -> JobSteps[Measurements]:
    """Compute enhancement, arteries and perfusion territories in a background thread."""
    return runInThread(lambda: measuredCase.case.study_measurements)


def measureDistances(
    measuredCase: MeasuredCase, auxiliarySegments: list[AuxiliarySegment]
) -> JobSteps[TumorDistances]:
    """Measure tumor-to-segment distances one segment at a time, so that it can be canceled."""
    instances, distancesBySegment = measuredCase.case.instances, []
    for segment in auxiliarySegments if instances.tumors else []:
        distancesBySegment.append(
            (yield from runInThread(partial(_measureSegmentDistances, instances, segment)))
        )
    return [
        tuple(distances[index][0] for distances in distancesBySegment)
        for index in range(len(instances.tumors))
    ]


def requestNephrometry(worker: WorkerClient, measuredCase: MeasuredCase) -> JobSteps[ScoreResponse]:
    """Request the nephrometry scores from the worker, which has the packages that they need.

    Raises:
        KidneyTumorSegError: The worker's tumors differ from those of `measuredCase`.
    """
    case, scan = measuredCase.case, measuredCase.scan
    maskHash = yield from runInThread(lambda: case.mask_hash)
    key = (maskHash, case.mask.affine.tobytes(), scan and scan.cacheKey)
    # Each console call builds a new MeasuredCase, so the scores are cached by mask hash.
    if key not in worker.cachedScores:
        ct = (yield from worker.prepareCtPayload(scan)) if scan else None
        response = yield from worker.sendRequest(ScoreRequest(ct, case.mask), cachedScan=scan)
        if not describe_same_mask(response.scores, case.size_measurements):
            raise KidneyTumorSegError(
                _("The worker's tumor measurements do not match those in Slicer.")
            )
        worker.cachedScores = {key: response}
    return worker.cachedScores[key]


def _measureSegmentDistances(
    instances: KidneyInstances, segment: AuxiliarySegment
) -> TumorDistances:
    return measure_tumor_distances(instances, {segment.name: segment.toWorldMask()})
