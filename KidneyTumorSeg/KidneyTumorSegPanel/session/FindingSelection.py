"""The selected row of the findings table, tracked by position across segmentation edits."""

import math
from collections.abc import Sequence

from KidneyTumorSegLib.case.case import Case
from KidneyTumorSegLib.case.lesion_reference import LesionReference
from KidneyTumorSegLib.measurement.records import (
    Cyst,
    Kidney,
    Measurements,
    PossibleLesion,
    StrayMark,
    Tumor,
)

type Finding = Tumor | PossibleLesion | Cyst | StrayMark | Kidney

MAX_SELECTION_MATCH_DISTANCE_MM = 15


def listFindings(measurements: Measurements) -> list[Finding]:
    """Return the findings in table order. Tumors come first, so tumor n has row index n - 1."""
    return [
        *measurements.tumors,
        *measurements.possible_lesions,
        *measurements.cysts,
        *measurements.stray_marks,
        *measurements.kidneys,
    ]


class FindingSelection:
    """The selected finding, and the active tumor, which is the most recently selected one.

    Attributes:
        rowIndex: Index of the selected finding in `listFindings`, or None.
        rowCount: The number of findings when the selection was last restored.
        restoredTumorNumber: Tumor number from a loaded scene, to select once it is measured; or 0.
    """

    def __init__(self) -> None:
        self.rowIndex: int | None = None
        self.restoredTumorNumber = 0
        self._pointRasMm: Sequence[float] | None = None
        self._activeTumor: LesionReference | None = None
        self._isTumorSelected = False
        self._findingType: type | None = None
        self.rowCount = 0

    def selectRow(self, measurements: Measurements, rowIndex: int) -> None:
        """Select the finding that has this index in `listFindings(measurements)`."""
        finding = listFindings(measurements)[rowIndex]
        self._findingType = type(finding)
        self.rowIndex, self._isTumorSelected = rowIndex, isinstance(finding, Tumor)
        self._pointRasMm = None if isinstance(finding, Kidney) else finding.point_ras_mm
        if isinstance(finding, Tumor):
            self._activeTumor = LesionReference.from_finding(finding)

    def selectPendingTumor(self, pointRasMm: Sequence[float]) -> None:
        """Select the tumor that the next measurement finds at `pointRasMm`."""
        self._activeTumor = LesionReference.from_click(tuple(pointRasMm))
        self._isTumorSelected = True

    def restoreSelection(self, case: Case, measurements: Measurements) -> None:
        """Find the selected finding by position in new `measurements` of `case`."""
        findings = listFindings(measurements)
        self.rowCount = len(findings)
        tumorNumber, self.restoredTumorNumber = self.restoredTumorNumber, 0
        if 0 < tumorNumber <= len(measurements.tumors):
            return self.selectRow(measurements, tumorNumber - 1)
        self.rowIndex = self._findActiveTumorIndex(case) if self._isTumorSelected else None
        distancesMm = {
            rowIndex: math.dist(self._pointRasMm, finding.point_ras_mm)
            for rowIndex, finding in enumerate(findings)
            if self._pointRasMm and not isinstance(finding, Kidney)
        }
        nearestMm = min(distancesMm.values(), default=math.inf)
        if self.rowIndex is None and nearestMm <= MAX_SELECTION_MATCH_DISTANCE_MM:
            # A suspicious cyst has two rows at one position.
            self.rowIndex = min(
                distancesMm,
                key=lambda row: (distancesMm[row], type(findings[row]) is not self._findingType),
            )
        if self.rowIndex is not None:
            self.selectRow(measurements, self.rowIndex)

    def getActiveTumorNumber(self, case: Case) -> int:
        """Return the 1-based number of the active tumor; by default, that of the report's tumor."""
        index = self._findActiveTumorIndex(case)
        return case.report_tumor_number if index is None else index + 1

    def _findActiveTumorIndex(self, case: Case) -> int | None:
        return case.find_tumor_index(self._activeTumor) if self._activeTumor else None
