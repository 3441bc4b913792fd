"""Raster images of CT slices and surface meshes."""
