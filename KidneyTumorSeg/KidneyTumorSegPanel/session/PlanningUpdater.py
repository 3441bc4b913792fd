"""Computes the planning measurements of the open case in background jobs."""

from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from functools import partial

from slicer.i18n import tr as _

from KidneyTumorSegLib.planning.margin import simulate_resection

from ..jobs.Job import Job, JobCanceledError, runInThread
from ..NodeTypes import SegmentationNode
from ..scene.AuxiliarySegments import copyAuxiliarySegments
from ..scene.MeasuredCases import MeasuredCase
from ..tasks.PlanningTasks import (
    PlanningState,
    analyzePhases,
    computeContext,
    getResectionKey,
    measureDistances,
    previewResection,
    requestNephrometry,
)
from ..worker.JobRunner import JobRunner


class PlanningField(StrEnum):
    """The fields of `PlanningState` that are computed by separate jobs, in starting order."""

    MULTIPHASE = "multiphaseMeasurements"
    RESECTION = "resection"
    PREVIEW = "preview"
    DISTANCES = "distances"
    SCORES = "scores"
    CONTEXT = "context"


class PlanningUpdater:
    """Fills in a `PlanningState` field by field, without blocking the user interface.

    A result that arrives after a segmentation edit is discarded. A change of user inputs, such as
    the eGFR, keeps all results.
    """

    def __init__(self, runner: JobRunner, onChange: Callable[[], None]) -> None:
        self.planning: PlanningState | None = None
        self.errors: dict[PlanningField, str] = {}
        self._runner, self._onChange = runner, onChange
        self._jobs: dict[PlanningField, Job[object]] = {}

    @property
    def isBusy(self) -> bool:
        return bool(self._jobs)

    @property
    def isAnalyzingPhases(self) -> bool:
        """Whether the enhancement and artery measurements are still being computed."""
        return PlanningField.MULTIPHASE in self._jobs

    def setMeasuredCase(self, measuredCase: MeasuredCase | None) -> None:
        """Reset the planning state, unless `measuredCase` has the same segmentation snapshot.

        Args:
            measuredCase: The current measurements, or None while they are stale.
        """
        planning = self.planning
        if measuredCase is (planning and planning.measuredCase):
            return
        if measuredCase and planning and measuredCase.snapshot is planning.measuredCase.snapshot:
            self.planning = replace(planning, measuredCase=measuredCase)
            return
        self.planning, self.errors = PlanningState(measuredCase) if measuredCase else None, {}
        # The scoring job keeps running: canceling a request in progress would stop the worker.
        for job in [job for field, job in self._jobs.items() if field is not PlanningField.SCORES]:
            job.cancel()

    def startMissingJobs(
        self,
        node: SegmentationNode,
        marginMm: float,
        fullPlan: bool,
        tumorNumber: int,
        needsContext: bool,
    ) -> None:
        """Start a job for each field that has no result, no running job and no error.

        Args:
            node: The segmentation that was measured.
            marginMm: Resection margin. A resection with a different margin is recomputed.
            fullPlan: If False, only the multiphase measurements are computed.
            tumorNumber: The 1-based number of the tumor whose resection is simulated.
            needsContext: Whether to segment the ribs, spine and skin.
        """
        if self.planning is None:
            return
        if self.planning.resection and self.planning.resection.margin_mm != marginMm:
            self.planning = replace(self.planning, resection=None)
        measuredCase = self.planning.measuredCase
        resectionKey = getResectionKey(measuredCase.case, tumorNumber, marginMm)
        if self.planning.preview and self.planning.preview.key != resectionKey:
            self.planning = replace(self.planning, preview=None)
        needsAllFields = fullPlan and measuredCase.measurements.tumors
        fields = list(PlanningField)[:-1] if needsAllFields else [PlanningField.MULTIPHASE]
        for field in [*fields, PlanningField.CONTEXT] if needsContext else fields:
            # The preview reuses the artery trees that the multiphase job caches.
            if field is PlanningField.PREVIEW and self.isAnalyzingPhases:
                continue
            if getattr(self.planning, field) is not None or field in self._jobs | self.errors:
                continue
            if job := self._startJob(field, node, measuredCase, marginMm, tumorNumber):
                self._jobs[field] = job
                job.onDone.append(partial(self._onJobDone, field, measuredCase, job))

    def getScoringStatus(self) -> str:
        """Return the reason why the nephrometry scores are not available yet."""
        if PlanningField.SCORES in self._jobs:
            return _("Scoring...")
        if self._runner.isBusy:
            return _("The scores will be computed when the running job ends.")
        return _("Scoring needs the one-time installation, under More > Settings.")

    def _startJob(
        self,
        field: PlanningField,
        node: SegmentationNode,
        measuredCase: MeasuredCase,
        marginMm: float,
        tumorNumber: int,
    ) -> Job[object] | None:
        match field:
            case PlanningField.MULTIPHASE:
                return Job(lambda report: analyzePhases(measuredCase))
            case PlanningField.RESECTION:
                return Job(
                    lambda report: runInThread(
                        lambda: simulate_resection(measuredCase.case.instances, marginMm)
                    )
                )
            case PlanningField.PREVIEW:
                preview = partial(previewResection, measuredCase.case, tumorNumber, marginMm)
                return Job(lambda report: runInThread(preview))
            case PlanningField.CONTEXT:
                return Job(lambda report: runInThread(lambda: computeContext(measuredCase.case)))
            case PlanningField.DISTANCES:
                segments = copyAuxiliarySegments(node, measuredCase.snapshot)
                return Job(lambda report: measureDistances(measuredCase, segments))
            case PlanningField.SCORES:
                return self._runner.startBackgroundJob(
                    lambda worker: requestNephrometry(worker, measuredCase)
                )

    def _onJobDone(
        self, field: PlanningField, measuredCase: MeasuredCase, job: Job[object]
    ) -> None:
        del self._jobs[field]
        if isinstance(job.error, JobCanceledError):
            return
        if self.planning and self.planning.measuredCase.snapshot is measuredCase.snapshot:
            result = {field.value: job.result}
            self.planning = replace(self.planning, **result)  # type: ignore[arg-type]
            if job.error:
                self.errors[field] = str(job.error) or repr(job.error)
        self._onChange()
