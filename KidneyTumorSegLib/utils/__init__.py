"""Utilities that know nothing of images: errors, files, threads, callbacks and serialization."""
