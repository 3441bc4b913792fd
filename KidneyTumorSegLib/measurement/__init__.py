"""Kidney and tumor instances, laterality, diameters and T category, computed from a label map.

Depends only on numpy and scipy, so it also runs inside Slicer.
"""
