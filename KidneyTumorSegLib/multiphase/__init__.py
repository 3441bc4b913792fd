"""Multiphase analysis: registration between contrast phases, enhancement and lumen extraction."""
