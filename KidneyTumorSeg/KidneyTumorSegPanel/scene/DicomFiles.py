"""The DICOM source files of a volume node, loaded by Slicer or from a batch result."""

from collections.abc import Iterable
from pathlib import Path

import slicer

from ..NodeTypes import VolumeNode
from .NodeRecords import readNodeRecord, writeNodeRecord

INSTANCE_UIDS = "DICOM.instanceUIDs"


def storeDicomFiles(volume: VolumeNode, files: Iterable[Path]) -> None:
    """Record the source files of a volume that Slicer's DICOM module did not load."""
    writeNodeRecord(volume, {"files": list(files)})


def isFromDicom(volume: VolumeNode | None) -> bool:
    """Return whether the volume has DICOM instance UIDs or recorded source files."""
    return bool(
        volume and (volume.GetAttribute(INSTANCE_UIDS) or readNodeRecord(volume).get("files"))
    )


def getDicomFiles(volume: VolumeNode | None) -> tuple[str, ...]:
    """Return the source file paths, with an empty string for a UID not in the database."""
    if volume is None:
        return ()
    uids = (volume.GetAttribute(INSTANCE_UIDS) or "").split()
    if not uids:
        return tuple(readNodeRecord(volume).get("files", []))
    # The attribute is absent if the DICOM module is disabled.
    database = getattr(slicer, "dicomDatabase", None)
    isOpen = database is not None and database.isOpen
    return tuple(database.fileForInstance(uid) if database and isOpen else "" for uid in uids)
