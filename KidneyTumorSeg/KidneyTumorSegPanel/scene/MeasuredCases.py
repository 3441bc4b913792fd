"""Measurement of a segmentation node's current state, inside Slicer's process."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import slicer
import vtk

from KidneyTumorSegLib.case.case import Case
from KidneyTumorSegLib.image.volume import Volume
from KidneyTumorSegLib.io.segments import LABELS_BY_NAME
from KidneyTumorSegLib.measurement.diameters import find_interior_point
from KidneyTumorSegLib.measurement.records import (
    Cyst,
    Kidney,
    Measurements,
    Point,
    PossibleLesion,
    StrayMark,
    Tumor,
)
from KidneyTumorSegLib.terminology.labels import CYST, KIDNEY, TUMOR
from KidneyTumorSegLib.terminology.lumens import infer_lumen_name

from ..jobs.Job import JobSteps, runInThread
from ..NodeTypes import Node, SegmentationNode, VolumeNode
from .AuxiliarySegments import copyAuxiliarySegments
from .CaseAttributes import StoredNodeCase, readNodeCase
from .NodeRecords import RECORD_ATTRIBUTE
from .NodeWarnings import collectNodeWarnings, collectSegmentWarnings
from .SegmentRoles import getLumenName
from .Snapshots import (
    REFERENCE_GEOMETRY,
    SegmentationSnapshot,
    SegmentSnapshot,
    getPhaseVolumes,
    getReferenceVolume,
    takeSegmentationSnapshot,
)
from .VolumeNodes import VolumeSnapshot, getLocalAffine, takeVolumeSnapshot

NODE_CHANGE_EVENTS = (
    slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
    vtk.vtkCommand.ModifiedEvent,
)
# Undo and Redo do not invoke SourceRepresentationModified.
SEGMENT_EDIT_EVENTS = (
    slicer.vtkSegmentation.SourceRepresentationModified,
    slicer.vtkSegmentation.SegmentModified,
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentRemoved,
)


@dataclass(frozen=True, eq=False)
class MeasuredCase:
    """The case built from one segmentation snapshot. Its mask lies on the world grid."""

    case: Case
    snapshot: SegmentationSnapshot

    @property
    def measurements(self) -> Measurements:
        return self.case.annotated_measurements

    @property
    def scan(self) -> VolumeSnapshot | None:
        """The snapshot of the reference volume, or None if the case has no valid CT."""
        return self.snapshot.scan if self.case.ct else None

    def getRegisteredPhase(self, phase: str, pointRasMm: Point) -> Volume | None:
        """Return the scan of a contrast phase, registered to the segmented CT.

        Args:
            phase: The phase name.
            pointRasMm: Selects the nearest kidney, whose rigid transform is applied.

        Returns:
            The scan with a transformed affine, or None if it is absent or was not registered.
        """
        study = self.case.study
        for scan in self.case.phase_scans:
            if (
                (record := study.find_phase_record(scan))
                and record.phase == phase
                and not record.rejection_reason
            ):
                transform = study.get_transform_to_ct(scan, pointRasMm)
                return None if transform is None else Volume(scan.array, transform @ scan.affine)
        return None

    def withStoredCase(self, storedCase: StoredNodeCase) -> "MeasuredCase":
        """Return a copy with the same masks and the record and merge base of `storedCase`."""
        return replace(self, case=self.case.with_record(storedCase.record, storedCase.mergeBase))

    def findSegment(
        self, finding: Tumor | Cyst | PossibleLesion | Kidney | StrayMark
    ) -> SegmentSnapshot | None:
        """Return the segment that contains the finding's interior point, if any."""
        if isinstance(finding, Kidney):
            kidneys = [(kidney.side, kidney.volume_ml) for kidney in self.measurements.kidneys]
            index = kidneys.index((finding.side, finding.volume_ml))
            component = self.case.instances.kidneys[index].components[0]
            role, point = KIDNEY, find_interior_point(component.mask)
        elif isinstance(finding, StrayMark):
            role, point = LABELS_BY_NAME[finding.label], finding.point_ras_mm
        else:
            role, point = TUMOR if isinstance(finding, Tumor) else CYST, finding.point_ras_mm
        voxel = self.snapshot.getVoxelIndex(point)
        segments = (segment for segment in self.snapshot.segments if segment.role == role)
        return next(
            (
                segment
                for segment in segments
                if segment.layer.getValueAt(voxel) == segment.labelValue
            ),
            None,
        )


def getInvalidatingEvents(node: SegmentationNode) -> list[tuple[Node, int]]:
    """Return the (node, VTK event) pairs that can invalidate a `MeasuredCase` of `node`."""
    nodeEvents: list[tuple[Node, int]] = [
        (node, event) for event in (*SEGMENT_EDIT_EVENTS, *NODE_CHANGE_EVENTS)
    ]
    for volume in filter(None, (getReferenceVolume(node), *getPhaseVolumes(node))):
        nodeEvents += [
            (volume, event) for event in (volume.ImageDataModifiedEvent, *NODE_CHANGE_EVENTS)
        ]
    return nodeEvents


def getDependencyKey(node: SegmentationNode) -> Hashable:
    """Return a key that changes when a `ModifiedEvent` concerns an input of `measureNode`."""
    volumes = filter(None, (getReferenceVolume(node), *getPhaseVolumes(node)))
    scans = tuple(
        (
            volume.GetID(),
            volume.GetName(),
            volume.GetImageData().GetMTime(),
            getLocalAffine(volume).tobytes(),
        )
        for volume in volumes
    )
    segmentation = node.GetSegmentation()
    geometry = segmentation.GetConversionParameter(REFERENCE_GEOMETRY)
    return segmentation, geometry, node.GetName(), node.GetAttribute(RECORD_ATTRIBUTE), scans


def measureNode(
    node: SegmentationNode,
    volumeNode: VolumeNode | None = None,
    snapshot: SegmentationSnapshot | None = None,
) -> JobSteps[MeasuredCase]:
    """Job steps that measure a segmentation node in a background thread.

    Args:
        node: The segmentation.
        volumeNode: The CT, in place of the node's reference volume.
        snapshot: A current snapshot of `node`. By default a new one is taken.

    Returns:
        The measured case, including the warnings about the node and its segments.
    """
    snapshot = snapshot or takeSegmentationSnapshot(node, volumeNode)
    storedCase = readNodeCase(node)
    phaseScans = [takeVolumeSnapshot(volume) for volume in getPhaseVolumes(node)]
    nodeWarnings = list(collectNodeWarnings(node, storedCase.frame))
    # The scores use manually segmented vessels as well as automatic ones.
    lumenSegments = copyAuxiliarySegments(
        node,
        snapshot,
        lambda segment: getLumenName(segment) or infer_lumen_name(segment.GetName() or ""),
    )

    def buildMeasuredCase() -> MeasuredCase:
        labels = snapshot.buildLabelMap()
        # If the reference volume is not a CT (an MR, for example), sizes are measured without it.
        ct = snapshot.scan.toValidatedCt() if snapshot.scan else None
        mask = snapshot.grid.resampleLabelsToWorld(labels)
        manualMasks = {
            segment.name: segment.toWorldMask() for segment in lumenSegments if not segment.lumen
        }
        automaticMasks = {
            segment.lumen: segment.toWorldMask() for segment in lumenSegments if segment.lumen
        }
        lumens = {name: lumen for name, lumen in automaticMasks.items() if lumen.array.any()}
        phases = tuple(filter(None, map(VolumeSnapshot.toValidatedCt, phaseScans)))
        case = Case(
            mask,
            ct=ct,
            record=storedCase.record,
            other_segments=manualMasks,
            merge_base=storedCase.mergeBase,
            lumens=lumens,
            phase_scans=phases,
        )
        warnings = [
            *nodeWarnings,
            *collectSegmentWarnings(snapshot, case.annotated_measurements, labels),
        ]
        return MeasuredCase(case.with_mask_warnings(warnings), snapshot)

    return (yield from runInThread(buildMeasuredCase))
