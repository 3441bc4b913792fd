"""Asynchronous work on Slicer's event loop: jobs, deferred calls and child processes."""
