"""Reading, validation and discovery of scans and masks, and NIfTI writing."""
