"""Layouts, cameras, surface models and overlays of the slice and 3D views."""
