"""DICOM input: headers, series grouping, pixel data, DICOM SEG and zip archives."""
