"""Synchronizes the session's CT and segmentation with the nodes in the MRML scene."""

import slicer
import vtk

from ..jobs.EventLoop import callDeferred, cancelDeferred
from ..NodeTypes import SegmentationNode
from ..scene.NodeRecords import RECORD_ATTRIBUTE
from ..scene.Snapshots import findLatestSegmentation, getReferenceVolume
from ..scene.VolumeNodes import getLoadedVolumes
from ..views import ViewControl
from .PanelSession import PanelSession


class SceneObserver:
    """Updates the session when the user loads, displays or deletes nodes, or replaces the scene."""

    def __init__(self, session: PanelSession) -> None:
        self.session = session
        self._lastBackgroundVolume = ViewControl.getBackgroundVolume()
        self._volumeIds: list[str] = []
        self._segmentationsBeforeImport: list[SegmentationNode] | None = None
        self._observations = slicer.util.VTKObservationMixin()
        self._attachToScene()

    def cleanup(self) -> None:
        """Remove all observers and cancel pending deferred calls."""
        self._observations.removeObservers()
        for callback in (
            self._attachToScene,
            self._syncFromParameters,
            self._detectVolumeChanges,
            self.selectDisplayedVolume,
        ):
            cancelDeferred(callback)

    def selectDisplayedVolume(self) -> None:
        """Select the CT that has become the slice background, such as a newly loaded one."""
        session, volumes = self.session, getLoadedVolumes()
        background = ViewControl.getBackgroundVolume()
        if slicer.mrmlScene.IsBatchProcessing() or session.tumorPair or not session.isEntered:
            return
        previous, self._lastBackgroundVolume = self._lastBackgroundVolume, background
        isNew = background is not previous or not any(session.selectedNodes)
        if (
            background
            and background in volumes
            and background is not session.parameters.ct
            and isNew
        ):
            session.selectNodes(background, findLatestSegmentation(background))
            session.showSelectedNodes()
        elif volumes and not any(session.selectedNodes):
            session.selectNodes(volumes[-1], findLatestSegmentation(volumes[-1]))

    def _attachToScene(self) -> None:
        """Observe the current scene, and restore the selection that it stores."""
        self._observations.removeObservers()
        session, scene, modifiedEvent = self.session, slicer.mrmlScene, vtk.vtkCommand.ModifiedEvent
        for observed, event, handler in (
            (scene, scene.StartCloseEvent, self._onSceneClosing),
            (scene, scene.EndCloseEvent, self._onSceneReplaced),
            (scene, scene.StartImportEvent, self._onImportStarted),
            (scene, scene.EndImportEvent, self._onSceneReplaced),
            (scene, scene.EndBatchProcessEvent, self._onBatchProcessEnded),
            (scene, scene.NodeAddedEvent, self._onNodeAddedOrRemoved),
            (scene, scene.NodeRemovedEvent, self._onNodeAddedOrRemoved),
            (session.parameters.node, modifiedEvent, self._onParametersModified),
            (ViewControl.getSliceCompositeNode("Red"), modifiedEvent, self._onSliceLayersModified),
        ):
            if observed:
                self._observations.addObserver(observed, event, handler)
        # The first call after closing a scene adds the node, which an observer must not do.
        scene.GetSubjectHierarchyNode()
        session.showMessage("")
        tumorNumber = session.parameters.tumorNumber
        self._selectImportedSegmentation()
        self._lastBackgroundVolume = ViewControl.getBackgroundVolume()
        node = session.parameters.segmentation
        self._syncFromParameters()
        if node is session.node and session.measurementUpdater.measuredCase is None:
            session.selection.restoredTumorNumber = tumorNumber

    def _selectImportedSegmentation(self) -> None:
        """Show the case of a loaded scene. The slice views may have kept another case's CT."""
        previousNodes, self._segmentationsBeforeImport = self._segmentationsBeforeImport, None
        if previousNodes is None:
            return
        parameters = self.session.parameters
        nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
        imported = [node for node in nodes if node not in previousNodes]
        node = parameters.segmentation
        if node not in imported:
            node = next((item for item in imported if item.GetAttribute(RECORD_ATTRIBUTE)), None)
        if node:
            ViewControl.showSegmentationOnly(node)
            self.session.selectNodes(getReferenceVolume(node), node)

    def _syncFromParameters(self) -> None:
        """Reapply the stored selection, since events are ignored during batch processing."""
        if not slicer.mrmlScene.IsBatchProcessing():
            parameters = self.session.parameters
            self.session.selectNodes(parameters.ct, parameters.segmentation)
            self.selectDisplayedVolume()

    def _detectVolumeChanges(self) -> None:
        """Notify the pages if a volume, which may be a contrast phase, was added or removed."""
        previousIds = self._volumeIds
        self._volumeIds = [volume.GetID() for volume in getLoadedVolumes()]
        if previousIds != self._volumeIds and not slicer.mrmlScene.IsBatchProcessing():
            self.session.changed()

    def _onSceneClosing(self, caller: object, event: str) -> None:
        self._segmentationsBeforeImport = None
        self.session.observeSegmentation(None)

    def _onImportStarted(self, caller: object, event: str) -> None:
        self._segmentationsBeforeImport = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")

    def _onSceneReplaced(self, caller: object, event: str) -> None:
        # The node selectors list the new nodes only after this event.
        callDeferred(self._attachToScene)

    def _onBatchProcessEnded(self, caller: object, event: str) -> None:
        callDeferred(self._syncFromParameters)

    def _onParametersModified(self, caller: object, event: str) -> None:
        if not slicer.mrmlScene.IsBatchProcessing():
            self.session.changed()

    def _onNodeAddedOrRemoved(self, caller: object, event: str) -> None:
        callDeferred(self._detectVolumeChanges)

    def _onSliceLayersModified(self, caller: object, event: str) -> None:
        if ViewControl.getBackgroundVolume() is not self._lastBackgroundVolume:
            callDeferred(self.selectDisplayedVolume)
