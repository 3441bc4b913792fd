"""Scores a model, or existing masks, against ground-truth labels."""
