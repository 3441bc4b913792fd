"""Deferred function calls on Slicer's event loop."""

from collections.abc import Callable

import qt


class _ReusableTimer:
    """A pooled timer. Slicer's `QTimer.singleShot` never frees its timer or its callback."""

    def __init__(self) -> None:
        self.function: Callable[[], None] | None = None
        self.timer = qt.QTimer()
        self.timer.setSingleShot(True)
        self.timer.connect("timeout()", self._onTimeout)

    def _onTimeout(self) -> None:
        function, self.function = self.function, None
        if function:
            function()


_timers: list[_ReusableTimer] = []


def callDeferred(function: Callable[[], None], delayMs: int = 0) -> None:
    """Calls `function` from the event loop after `delayMs`, unless a call is already pending."""
    if any(timer.function == function for timer in _timers):
        return
    idleTimer = next((timer for timer in _timers if timer.function is None), None)
    if idleTimer is None:
        _timers.append(idleTimer := _ReusableTimer())
    idleTimer.function = function
    idleTimer.timer.start(delayMs)


def cancelDeferred(function: Callable[[], None]) -> None:
    """Cancels the pending deferred call of `function`, if there is one."""
    for timer in _timers:
        if timer.function == function:
            timer.function = None
