"""Installation of the Python environment in which the worker runs."""
