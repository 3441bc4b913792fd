"""Collects errors that Slicer only logs, or crashes on intermittently, so that tests fail."""

import sys
from contextlib import contextmanager

import slicer

captured_errors = []
_activeObservers = []


@contextmanager
def trackObserver(name):
    """Marks code that Slicer may call while it iterates over the scene's nodes."""
    _activeObservers.append(name)
    try:
        yield
    finally:
        _activeObservers.pop()


def installErrorHooks():
    """Collects Python errors in slots and observers, and nodes that an observer adds or removes."""
    sys.excepthook = lambda kind, error, traceback: captured_errors.append(error)
    scene = slicer.mrmlScene
    for event in (scene.NodeAboutToBeAddedEvent, scene.NodeAboutToBeRemovedEvent):
        scene.AddObserver(event, _onNodeAddedOrRemoved)
    slicer.util.VTKObservationMixin = TrackedObservationMixin


class TrackedObservationMixin(slicer.util.VTKObservationMixin):
    def addObserver(self, observed, event, method):
        def trackedMethod(caller, event):
            with trackObserver(method.__qualname__):
                method(caller, event)

        super().addObserver(observed, event, trackedMethod)


def _onNodeAddedOrRemoved(caller, event):
    if _activeObservers:
        captured_errors.append(
            AssertionError(f"the observer {_activeObservers[-1]} added or removed a node")
        )
