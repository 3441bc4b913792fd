"""Trains the networks of a model directory."""
