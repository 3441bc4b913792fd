"""Fixtures, synthetic data and assertions shared by the tests."""
