"""Vessels and the collecting system: segmentation, centerlines, perfusion and clamping."""
