"""Combines the members' probabilities, and thresholds them. Arrays have the channel first."""

from collections.abc import Iterable

import numpy as np

from ..image.volume import Array
from ..models.manifest import Manifest
from ..models.thresholds import VoxelThresholds
from ..networks.description import TUMOR_CHANNEL, Target
from ..terminology.labels import CYST, KIDNEY, TUMOR

# The ensemble's other channels. Foreground is kidney, tumor or cyst.
FOREGROUND_CHANNEL, CYST_CHANNEL, DISAGREEMENT_CHANNEL = 0, 2, 3
HALF_OF_VOTES = VoxelThresholds(kidney=0.499, tumor=0.499, cyst=0.499)


def get_foreground_probability(probabilities: Array, target: Target) -> Array:
    """Return the probability of kidney or tumor, which K/T gives in two channels."""
    first, tumor = probabilities[:2]
    return np.minimum(1, first + tumor) if target == "K/T" else first


def combine_member_probabilities(
    member_probabilities: Iterable[Array], manifest: Manifest
) -> Array:
    """Return the ensemble's four channels, overwriting the members' arrays.

    The vote "mean" averages probabilities; "half", the paper's, averages labels. The disagreement
    is the range of the members' tumor probabilities.
    """
    combined = None
    for member, probabilities in zip(manifest.members, member_probabilities, strict=True):
        if manifest.vote == "mean":
            probabilities[0] = get_foreground_probability(probabilities, member.target)
        else:
            labels = threshold_probabilities(probabilities, manifest.thresholds)
            probabilities[:] = [labels == value for value in (KIDNEY, TUMOR, CYST)]
        tumor = probabilities[TUMOR_CHANNEL]
        if combined is None:
            combined, lowest = np.concatenate([probabilities, tumor[None]]), tumor.copy()
        else:
            combined[:DISAGREEMENT_CHANNEL] += probabilities
            np.maximum(combined[DISAGREEMENT_CHANNEL], tumor, out=combined[DISAGREEMENT_CHANNEL])
            np.minimum(lowest, tumor, out=lowest)
    assert combined is not None
    combined[:DISAGREEMENT_CHANNEL] /= len(manifest.members)
    combined[DISAGREEMENT_CHANNEL] -= lowest
    return combined


def get_ensemble_thresholds(manifest: Manifest) -> VoxelThresholds:
    return manifest.thresholds if manifest.vote == "mean" else HALF_OF_VOTES


def threshold_probabilities(
    probabilities: Array, thresholds: VoxelThresholds, scale: float = 1, with_tumor: bool = True
) -> Array:
    """Return labels, in which tumor overrides cyst, and cyst overrides kidney.

    Args:
        probabilities: At least the foreground, tumor and cyst channels.
        thresholds: The threshold of each channel.
        scale: The value that stands for a probability of 1.
        with_tumor: If False, each voxel gets the label that it has if it is not tumor.
    """
    labels = (probabilities[FOREGROUND_CHANNEL] > thresholds.kidney * scale).astype(np.uint8)
    labels[(probabilities[CYST_CHANNEL] > thresholds.cyst * scale) & (labels == KIDNEY)] = CYST
    if with_tumor:
        labels[probabilities[TUMOR_CHANNEL] > thresholds.tumor * scale] = TUMOR
    return labels
