"""The role of a segment (kidney, tumor or cyst), inferred from its terminology or name."""

import slicer
import vtk

from KidneyTumorSegLib.terminology.labels import CYST, KIDNEY, LABEL_COLORS, TUMOR
from KidneyTumorSegLib.terminology.lumens import LUMEN_COLORS, format_lumen_terminology
from KidneyTumorSegLib.terminology.segment_codes import (
    format_terminology_entry,
    infer_label,
    parse_terminology_entry,
    tokenize_name,
)

LUMEN_TAG = "KidneyTumorSeg.Lumen"
# The names that Slicer's default color tables give to the segments of an imported label map.
DEFAULT_COLOR_TABLE_NAMES = {
    KIDNEY: ("tissue", "jake"),
    TUMOR: ("bone", "peach"),
    CYST: ("skin", "brain"),
}


def applyRoleTerminology(segment: slicer.vtkSegment, role: int, side: str | None) -> None:
    """Set the standard terminology entry and color of `role` on the segment."""
    segment.SetTerminology(format_terminology_entry(role, side))
    segment.SetColor(*LABEL_COLORS[role])


def applyLumenTerminology(segment: slicer.vtkSegment, name: str) -> None:
    """Set the terminology, the color and a tag that identifies the lumen after renaming."""
    segment.SetTag(LUMEN_TAG, name)
    segment.SetTerminology(format_lumen_terminology(name))
    segment.SetColor(*LUMEN_COLORS[name])


def getLumenName(segment: slicer.vtkSegment) -> str | None:
    """Return the lumen name in the segment's tag, or None if it has no valid tag."""
    name = vtk.reference("")
    return str(name) if segment.GetTag(LUMEN_TAG, name) and str(name) in LUMEN_COLORS else None


def getSegmentRoles(segmentation: slicer.vtkSegmentation) -> tuple[dict[str, int], bool]:
    """Find the kidney, tumor and cyst segments of a segmentation.

    Returns:
        The role by segment ID, and whether the roles were assumed from the label values. They are
        assumed only if every segment has a default name and one has the kidney's value.
    """
    segments = {
        segmentId: segmentation.GetSegment(segmentId) for segmentId in segmentation.GetSegmentIDs()
    }
    roles = {
        segmentId: role
        for segmentId, segment in segments.items()
        if (role := getSegmentRole(segment))
    }
    if roles or not segments:
        return roles, False
    labelValues = {segmentId: segment.GetLabelValue() for segmentId, segment in segments.items()}
    allUnnamed = all(_hasDefaultName(segment) for segment in segments.values())
    return (labelValues, True) if allUnnamed and KIDNEY in labelValues.values() else ({}, False)


def getSegmentRole(segment: slicer.vtkSegment) -> int | None:
    """Return `KIDNEY`, `TUMOR`, `CYST` or None, from the terminology or else from the name."""
    return infer_label(segment.GetName() or "", *parse_terminology_entry(segment.GetTerminology()))


def parseSideFromName(name: str) -> str | None:
    """Return "left" or "right" if the name contains exactly one of these words."""
    sides = {"left", "right"}.intersection(tokenize_name(name))
    return sides.pop() if len(sides) == 1 else None


def _hasDefaultName(segment: slicer.vtkSegment) -> bool:
    name, value = (segment.GetName() or "").lower(), segment.GetLabelValue()
    numberedNames = (f"segment_{value}", f"label_{value}", str(value))
    return value in DEFAULT_COLOR_TABLE_NAMES and name in (
        *numberedNames,
        *DEFAULT_COLOR_TABLE_NAMES[value],
    )
