"""Contrast-phase classification, and selection of the phase to segment."""
