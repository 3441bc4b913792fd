"""Logic methods for batch segmentation and the review of its results."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from KidneyTumorSegLib.io.readers import PathSource
from KidneyTumorSegLib.utils.callbacks import ProgressCallback
from KidneyTumorSegLib.utils.errors import KidneyTumorSegError

from ..jobs.Job import Job, JobSteps
from ..NodeTypes import SegmentationNode, TableNode, VolumeNode
from ..scene import SummaryTable
from ..scene.VolumeNodes import validateVolumeNode
from ..tasks import BatchTasks
from ..worker.WorkerClient import WorkerClient
from .BaseLogic import BaseLogic, resolvePath, waitForJob

type BatchSource = PathSource | VolumeNode


class BatchLogic(BaseLogic):
    """Batch segmentation, and loading of its results."""

    def batch(
        self,
        inputs: BatchSource | Iterable[BatchSource],
        output: PathSource,
        progress: ProgressCallback | None = None,
        clinical: PathSource | None = None,
    ) -> TableNode:
        """Segment several scans into one output directory.

        Args:
            inputs: One or more files, directories or volume nodes.
            output: The output directory.
            progress: Receives the stage and the completed fraction. The default uses the status
                bar.
            clinical: The path of a table with each case's eGFR.

        Returns:
            The summary table node.
        """
        return waitForJob(self.startBatch(inputs, output, clinical), progress)

    def startBatch(
        self,
        inputs: BatchSource | Iterable[BatchSource],
        output: PathSource,
        clinical: PathSource | None = None,
    ) -> Job[TableNode]:
        """Start `batch` as a job."""
        inputList = (
            [inputs]
            if isinstance(inputs, str | os.PathLike | slicer.vtkMRMLNode)
            else list(inputs or [])
        )
        if not inputList:
            raise KidneyTumorSegError(_("There is nothing to segment."))
        sources = [_resolveBatchSource(source) for source in inputList]
        outputDirectory = resolvePath(output)
        choice = self._getModelChoice()

        clinicalTablePath = resolvePath(clinical) if clinical else None

        def steps(onProgress: ProgressCallback, worker: WorkerClient) -> JobSteps[TableNode]:
            table = SummaryTable.getOrCreateTable(outputDirectory)
            self.getParameterNode().SetNodeReferenceID(
                SummaryTable.SUMMARY_REFERENCE_ROLE, table.GetID()
            )
            return BatchTasks.runBatch(
                onProgress, worker, sources, table, choice, clinicalTablePath, self._addNotice
            )

        return self.runner.startJob(steps, choice=choice)

    def review(self, summaryTable: TableNode, name: str) -> SegmentationNode:
        """Load the CT and the segmentation of the summary row `name`; return the segmentation."""
        return self.startReview(summaryTable, name).wait()

    def startReview(self, summaryTable: TableNode, name: str) -> Job[SegmentationNode]:
        """Start `review` as a job."""
        steps = partial(
            BatchTasks.loadBatchResult, table=summaryTable, name=name, onWarning=self._addNotice
        )
        return self.runner.startJob(steps, [summaryTable])


def _resolveBatchSource(source: BatchSource) -> Path | VolumeNode:
    if isinstance(source, str | os.PathLike):
        return resolvePath(source)
    validateVolumeNode(source)
    return source
