"""DICOM writers: segmentation, structured report and encapsulated PDF."""
