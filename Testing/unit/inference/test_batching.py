"""Batching and flip test-time augmentation, with functions of known output as networks."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import expit

from KidneyTumorSegLib.inference import batching
from KidneyTumorSegLib.inference.batching import FlipAugmentation, predict_slices

COLUMN_RAMP = np.arange(16) / 10
SLICES = np.array([-9.0, 1.0, -8.0])[:, None, None] * np.ones((16, 16))


def predict_asymmetric_logits(batch):
    return np.repeat(batch - COLUMN_RAMP[:, None], 3, axis=-1)


@pytest.mark.parametrize(
    ("flip", "repeated_slices"),
    [
        (FlipAugmentation(), []),
        (FlipAugmentation(True), []),
        (FlipAugmentation(True, 0.04), [1]),
        (FlipAugmentation(False, 0), [0, 1, 2]),
    ],
)
def test_only_slices_above_tumor_threshold_are_predicted_in_both_flips(flip, repeated_slices):
    expected = expit(SLICES - (COLUMN_RAMP[::-1] if flip.starts_flipped else COLUMN_RAMP))
    expected[repeated_slices] = (expected + expected[..., ::-1])[repeated_slices] / 2
    actual = predict_slices(predict_asymmetric_logits, SLICES, np.arange(3)[:, None], flip=flip)
    np.testing.assert_allclose(actual[1], expected, atol=1e-6)


def test_splitting_a_run_into_batches_preserves_slice_context(monkeypatch):
    def average_across_slices(batch):
        window = 2 * batching.CONTEXT_SLICES + 1
        return np.repeat(ndimage.uniform_filter1d(batch, window, axis=0, mode="nearest"), 3, -1)

    monkeypatch.setattr(batching, "RUN_PIXELS", 1)
    slices = np.random.default_rng(0).normal(size=(40, 16, 16)).astype(np.float32)
    actual = predict_slices(
        average_across_slices, slices, np.arange(40)[:, None], mixes_slices=True
    )
    expected = expit(average_across_slices(slices[..., None])[..., 0])
    np.testing.assert_allclose(actual[0], expected, atol=1e-5)
