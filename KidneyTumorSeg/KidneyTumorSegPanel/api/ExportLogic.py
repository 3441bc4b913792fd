"""Logic methods that write a case to a result directory."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from slicer.i18n import tr as _

from KidneyTumorSegLib.export.kinds import DEFAULT_KINDS, parse_export_kinds
from KidneyTumorSegLib.io.readers import PathSource
from KidneyTumorSegLib.utils.errors import KidneyTumorSegError

from ..jobs.Job import Job
from ..NodeTypes import SegmentationNode, VolumeNode
from ..scene.CaseAttributes import readNodeCase
from ..tasks import ExportTasks
from .BaseLogic import BaseLogic, resolvePath, validateNodes


class ExportLogic(BaseLogic):
    """Export to a new result directory, and saving to an existing one."""

    def export(
        self,
        segmentationNode: SegmentationNode,
        folder: PathSource,
        volumeNode: VolumeNode | None = None,
        kinds: str | Iterable[str] = DEFAULT_KINDS,
        patient: str = "",
        reportTumor: int | None = None,
    ) -> Path:
        """Export the case to a new result directory.

        Args:
            segmentationNode: The segmentation.
            folder: The directory in which the result directory is created.
            volumeNode: The CT, if the segmentation has no reference volume.
            kinds: The export formats, as for `--export`.
            patient: The patient name or identifier to print on the report.
            reportTumor: The 1-based number of the tumor that the report details.

        Returns:
            The new result directory.
        """
        return self.startExport(
            segmentationNode, folder, volumeNode, kinds, patient, reportTumor
        ).wait()

    def startExport(
        self,
        segmentationNode: SegmentationNode,
        folder: PathSource,
        volumeNode: VolumeNode | None = None,
        kinds: str | Iterable[str] = DEFAULT_KINDS,
        patient: str = "",
        reportTumor: int | None = None,
    ) -> Job[Path]:
        """Start `export` as a job."""
        validateNodes(segmentationNode, volumeNode)
        kindNames = (kinds,) if isinstance(kinds, str) else tuple(kinds)
        if not parse_export_kinds(kindNames):
            raise KidneyTumorSegError(_("There is nothing to export."))
        overrides = self._buildReportOverrides(segmentationNode, patient, reportTumor)
        arguments = (segmentationNode, volumeNode, resolvePath(folder), kindNames, overrides)
        return self.runner.startJob(
            lambda onProgress, worker: ExportTasks.exportCase(onProgress, worker, *arguments),
            [segmentationNode],
        )

    def saveCorrection(
        self, segmentationNode: SegmentationNode, patient: str = "", reportTumor: int | None = None
    ) -> Path:
        """Save a reviewed case to its result directory, updating its exports and the summary.

        Args:
            segmentationNode: A segmentation that `review` returned.
            patient: The patient name or identifier to print on the report.
            reportTumor: The 1-based number of the tumor that the report details.

        Returns:
            The result directory.
        """
        return self.startSaveCorrection(segmentationNode, patient, reportTumor).wait()

    def startSaveCorrection(
        self, segmentationNode: SegmentationNode, patient: str = "", reportTumor: int | None = None
    ) -> Job[Path]:
        """Start `saveCorrection` as a job."""
        validateNodes(segmentationNode)
        overrides = self._buildReportOverrides(segmentationNode, patient, reportTumor)
        steps = partial(
            ExportTasks.saveCorrection,
            node=segmentationNode,
            overrides=overrides,
            onWarning=self._addNotice,
        )
        return self.runner.startJob(steps, [segmentationNode])

    def _buildReportOverrides(
        self, node: SegmentationNode, patient: str, reportTumor: int | None
    ) -> ExportTasks.ExportSettingOverrides:
        hasNodeMargin = readNodeCase(node).record.user_inputs.margin_mm is not None
        return ExportTasks.ExportSettingOverrides(
            None if hasNodeMargin else self._getSceneMarginMm(), patient, reportTumor
        )
