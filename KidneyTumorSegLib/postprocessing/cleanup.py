"""Applies the post-processing steps that a manifest names."""

from collections.abc import Callable
from functools import partial

from ..image.volume import Volume
from ..models.manifest import CleanupStep, Manifest
from . import paper_steps
from .stray_regions import drop_stray_regions


def apply_cleanup_steps(mask: Volume, manifest: Manifest) -> None:
    """Apply `manifest.cleanup`, in order and in place, to the canonical `mask`."""
    steps: dict[CleanupStep, Callable[[Volume], None]] = {
        "fill_tumor_gaps": paper_steps.fill_tumor_gaps,
        "fill_tumor_hulls": paper_steps.fill_tumor_hulls,
        "drop_single_slices": paper_steps.drop_single_slices,
        "keep_five_tumors": paper_steps.keep_five_tumors,
        "keep_two_kidneys": paper_steps.keep_two_kidneys,
        "drop_stray_regions": partial(drop_stray_regions, thresholds=manifest.kidneys),
    }
    for name in manifest.cleanup:
        steps[name](mask)
