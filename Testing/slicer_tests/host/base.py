"""Base class of the real and the fake host: event processing, and scripted dialog responses."""

import time
import types

import slicer

from . import error_hooks


class Host:
    """Records the module's dialogs, and responds with the values that the test has set."""

    def __init__(self, qt):
        self.confirmationPrompts, self.statusMessages, self.openedPaths = [], [], []
        self.acceptsDialogs, self.selectedDirectory, self.selectedFile = True, "", ""
        qt.QFileDialog = types.SimpleNamespace(
            getExistingDirectory=lambda parent, title, start, /: str(self.selectedDirectory),
            getOpenFileName=lambda parent, title, start, kind, /: str(self.selectedFile),
            getSaveFileName=lambda parent, title, start, kind, /: str(self.selectedFile),
        )
        qt.QDesktopServices = types.SimpleNamespace(
            openUrl=lambda url: self.openedPaths.append(url.toLocalFile()) or True
        )
        slicer.util.confirmOkCancelDisplay = lambda text: (
            self.confirmationPrompts.append(text) or self.acceptsDialogs
        )
        showStatusMessage = slicer.util.showStatusMessage

        def recordStatusMessage(message, duration=0):
            self.statusMessages.append(message)
            showStatusMessage(message, duration)

        slicer.util.showStatusMessage = recordStatusMessage
        error_hooks.installErrorHooks()

    def waitUntil(self, condition, timeoutSeconds=600):
        """Processes events until `condition()` is true, and re-raises errors of slots."""
        deadline = time.monotonic() + timeoutSeconds
        while True:
            slicer.app.processEvents()
            if error_hooks.captured_errors:
                firstError, error_hooks.captured_errors[:] = error_hooks.captured_errors[0], []
                raise firstError
            if condition():
                return
            assert time.monotonic() < deadline, f"condition was not met within {timeoutSeconds} s"
            time.sleep(0.002)

    def waitUntilIdle(self):
        """Waits until the panel has no pending job or update."""
        panel, session = self.widget.panel, self.widget.panel.session
        for _ in range(3):
            self.waitUntil(
                lambda: (
                    session.isIdle
                    and not (
                        session.measurementUpdater.isStale
                        or panel.viewController.isBusy
                        or session.planningUpdater.isAnalyzingPhases
                    )
                )
            )

    def waitForPlanning(self):
        """Opens the Plan step, and waits until its measurements are computed and displayed."""
        self.waitUntilIdle()
        panel = self.widget.panel
        panel.ui.steps.setCurrentWidget(panel.ui.planPage)
        self.waitUntil(lambda: not panel.session.planningUpdater.isBusy)
        self.waitUntilIdle()
