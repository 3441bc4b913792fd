"""Vessel segmentation by attenuation thresholds and tubular filtering."""
