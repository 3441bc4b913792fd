"""Conversion between MRML nodes and the library's volumes and cases."""
