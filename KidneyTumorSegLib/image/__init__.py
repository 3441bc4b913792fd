"""Volumes, affine geometry, bounding boxes, resampling and morphology. No file I/O."""
