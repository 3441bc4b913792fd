"""The job steps behind the logic's methods.

Each task is a generator that runs on the main thread and yields while a thread or the worker is
busy. The user may edit the scene at every yield, so a task takes its snapshots first. Tasks that
`JobRunner` starts take a progress callback and the worker client as their first arguments.
"""
