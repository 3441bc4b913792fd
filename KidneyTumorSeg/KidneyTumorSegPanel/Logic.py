"""The module's logic class, which the panel and the Python console both call."""

from .api.BatchLogic import BatchLogic, BatchSource
from .api.ComparisonLogic import ComparisonLogic
from .api.ExportLogic import ExportLogic
from .api.PlanningLogic import PlanningLogic
from .api.SegmentationLogic import SegmentationLogic
from .api.ViewLogic import ViewLogic

__all__ = ["BatchSource", "KidneyTumorSegLogic"]


class KidneyTumorSegLogic(
    SegmentationLogic, PlanningLogic, ViewLogic, ExportLogic, ComparisonLogic, BatchLogic
):
    """Segmentation, measurement, planning and export of MRML nodes.

    A `start...` method returns a `Job` immediately. Its counterpart without the prefix blocks,
    processing Slicer's events, and raises `KidneyTumorSegError` on invalid input or failure.

        logic = KidneyTumorSegLogic()
        node = logic.segment(volumeNode)
        logic.measure(node).tumors

    Args:
        model: "bundled", "paper" or the path of a model directory.
        device: "auto", "cpu" or "gpu".
    """
