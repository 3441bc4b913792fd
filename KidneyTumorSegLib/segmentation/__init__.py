"""Automatic and interactive segmentation of kidneys and tumors."""
