"""Surgical planning measurements: margin, distances, contact area, nephrometry and eGFR.

`plan` and `contact_area` need scikit-image. The other modules also run inside Slicer.
"""
