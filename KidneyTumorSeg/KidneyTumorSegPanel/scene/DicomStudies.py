"""DICOM study membership and attributes of volume nodes, from the subject hierarchy."""

from datetime import date

import slicer

from KidneyTumorSegLib.utils.dates import parse_dicom_date

from ..NodeTypes import SegmentationNode, VolumeNode
from .VolumeNodes import getLoadedVolumes, hasVoxels


def getOtherStudyVolumes(volume: VolumeNode) -> list[VolumeNode]:
    """Return the other volumes of the DICOM study, or none if `volume` has no study."""
    return getCandidatePhaseVolumes(volume) if _getStudyItem(volume) else []


def getCandidatePhaseVolumes(volume: VolumeNode) -> list[VolumeNode]:
    """Return the other volumes of the study; if `volume` has none, those without a study."""
    candidates = (
        candidate
        for candidate in getLoadedVolumes()
        if candidate is not volume and hasVoxels(candidate)
    )
    return [
        candidate for candidate in candidates if _getStudyItem(candidate) == _getStudyItem(volume)
    ]


def getDicomHeader(volume: VolumeNode | None) -> dict[str, str]:
    """Return the study date and patient demographics by DICOM keyword, or {} without a study."""
    hierarchy, studyItem = (
        slicer.mrmlScene.GetSubjectHierarchyNode(),
        volume and _getStudyItem(volume),
    )
    if not studyItem:
        return {}
    patientKeywords = ("PatientID", "PatientBirthDate", "PatientSex")
    items = {"StudyDate": studyItem} | dict.fromkeys(
        patientKeywords, hierarchy.GetItemParent(studyItem)
    )
    return {
        keyword: hierarchy.GetItemAttribute(item, f"DICOM.{keyword}")
        for keyword, item in items.items()
    }


def getStudyDate(volume: VolumeNode | None) -> date | None:
    """Return the DICOM StudyDate, or None if it is absent or invalid."""
    return parse_dicom_date(getDicomHeader(volume).get("StudyDate", ""))


def describeStudy(volume: VolumeNode | None, segmentation: SegmentationNode | None) -> str:
    """Return the patient's name, ID and study date as far as they are known, and the node name."""
    if volume is None:
        return segmentation.GetName() if segmentation else ""
    hierarchy, studyItem = slicer.mrmlScene.GetSubjectHierarchyNode(), _getStudyItem(volume)
    patientName = ""
    if studyItem:
        patientItem = hierarchy.GetItemParent(studyItem)
        patientName = hierarchy.GetItemAttribute(patientItem, "DICOM.PatientName")
    parts = (
        patientName.replace("^", " ").strip(),
        getDicomHeader(volume).get("PatientID"),
        getStudyDate(volume),
        volume.GetName(),
    )
    return " \N{MIDDLE DOT} ".join(str(part) for part in dict.fromkeys(parts) if part)


def _getStudyItem(volume: VolumeNode) -> int:
    """Return the subject hierarchy item ID of the volume's study, or 0."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(volume)
    return hierarchy.GetItemAncestorAtLevel(item, "Study") if item else 0
