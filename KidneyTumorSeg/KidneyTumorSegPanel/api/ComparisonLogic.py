"""Logic methods that compare two scans of one patient."""

from collections.abc import Sequence
from datetime import date
from functools import partial
from pathlib import Path

from KidneyTumorSegLib.growth.records import Comparison
from KidneyTumorSegLib.io.readers import PathSource

from ..jobs.Job import Job
from ..NodeTypes import SegmentationNode
from ..tasks.ComparisonTasks import NodeComparison, compareNodes, exportComparison
from .BaseLogic import BaseLogic, resolvePath, validateNodes


class ComparisonLogic(BaseLogic):
    """Tumor growth between two segmentations."""

    def compare(
        self,
        earlier: SegmentationNode,
        later: SegmentationNode,
        days: float | None = None,
        dates: Sequence[date | str] | None = None,
        samePatient: bool = False,
        folder: PathSource | None = None,
    ) -> Comparison:
        """Match the tumors of two scans of one patient, and compute their growth.

        Args:
            earlier: The segmentation of the earlier scan.
            later: The segmentation of the later scan.
            days: The interval between the scans.
            dates: The two scan dates. If this and `days` are None, the DICOM study dates are used.
            samePatient: Skip the check that both scans are of one patient.
            folder: If given, the comparison page is written to a new directory inside it.
        """
        compared = self.startCompare(earlier, later, days, dates, samePatient).wait()
        if folder is not None:
            self.startExportComparison(compared, folder).wait()
        return compared.comparison

    def startCompare(
        self,
        earlier: SegmentationNode,
        later: SegmentationNode,
        days: float | None = None,
        dates: Sequence[date | str] | None = None,
        samePatient: bool = False,
    ) -> Job[NodeComparison]:
        """Start `compare` as a job. It needs no worker, so it may run during another job."""
        for node in (nodes := (earlier, later)):
            validateNodes(node)
        return Job(lambda onProgress: compareNodes(nodes, days, dates, samePatient), nodes)

    def startExportComparison(self, compared: NodeComparison, folder: PathSource) -> Job[Path]:
        """Start a job that writes the comparison page to a new directory inside `folder`."""
        return self.runner.startJob(
            partial(exportComparison, compared=compared, parentDirectory=resolvePath(folder))
        )
