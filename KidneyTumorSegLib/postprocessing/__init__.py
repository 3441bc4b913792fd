"""Filters that change a canonical label map in place."""
