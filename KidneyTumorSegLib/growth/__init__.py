"""Lesion matching and growth rates across one patient's scans. `compare` runs inside Slicer too."""
