"""Trains the paper's network: restarts a seed that stalls, and keeps the best epoch."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy.special import expit

from ..image.volume import Array
from ..inference.batching import MIN_KERAS_BATCH_SIZE
from ..models.thresholds import VoxelThresholds
from ..networks import paper_unet
from ..networks.description import Member
from ..networks.weights import save_weights
from ..utils.errors import KidneyTumorSegError
from ..utils.files import write_atomically
from .curves import EpochMetrics, save_curves
from .paper_slices import SliceSampler
from .recipe import Recipe

BATCH_SIZE = 12
LEARNING_RATE = 3e-5
TUMOR_WEIGHT = 10
TRIAL_EPOCHS = 8
MIN_CONVERGED_DICE = 0.2
MAX_SEED_COUNT = 15
VALIDATION_SLICES = 480


def compute_weighted_cross_entropy(targets: Any, logits: Any) -> Any:
    channel_losses = ops.mean(ops.binary_crossentropy(targets, logits, from_logits=True), (0, 1, 2))
    return (channel_losses[0] + TUMOR_WEIGHT * channel_losses[1]) / 2


def train_on_slices(
    member: Member,
    recipe: Recipe,
    training_planes: list[Array],
    validation_planes: list[Array],
    work_directory: Path,
    weights_path: Path,
) -> Iterator[tuple[int, float, float]]:
    """Yield the step, its loss and the completed fraction. `weights_path` keeps the best epoch."""
    sampler, held_out = (
        SliceSampler(training_planes, member.target),
        SliceSampler(validation_planes, member.target),
    )
    for attempt in range(MAX_SEED_COUNT):
        seed = recipe.seed + 100 * attempt + (member.target == "KT/T")
        log = work_directory / f"{member.name}.seed{seed}.json"
        epochs = [EpochMetrics(**e) for e in json.loads(log.read_text())] if log.exists() else []
        if _has_training_stalled(epochs):
            continue
        keras.utils.set_random_seed(seed)
        network = paper_unet.build_paper_unet(member.width)
        optimizer = keras.optimizers.Adam(recipe.learning_rate or LEARNING_RATE)
        network.compile(optimizer, compute_weighted_cross_entropy, jit_compile=False)
        network.optimizer.build(network.trainable_variables)
        checkpoint = log.with_suffix(".weights.h5")
        if epochs:
            network.load_weights(checkpoint)
        step = epochs[-1].step if epochs else 0
        while step < recipe.steps and not _has_training_stalled(epochs):
            random, losses = np.random.default_rng([seed, step]), []
            for _ in range(min(recipe.epoch_steps, recipe.steps - step)):
                network.reset_metrics()
                batch = sampler.draw_batch(
                    recipe.batch_size or BATCH_SIZE, step / recipe.steps, random
                )
                losses.append(float(network.train_on_batch(*batch)))
                step += 1
                yield step, losses[-1], step / recipe.steps
            dice = _compute_validation_dice(network, held_out, recipe.manifest.thresholds)
            epochs.append(EpochMetrics(step, fmean(losses), *dice))
            if max(epochs, key=get_epoch_sort_key) is epochs[-1]:
                save_weights(network, weights_path, quantize=False)
            with write_atomically(log) as new_log, write_atomically(checkpoint) as new_checkpoint:
                network.save_weights(new_checkpoint)
                new_log.write_text(json.dumps([vars(epoch) for epoch in epochs], indent=1))
            save_curves(epochs, member.name, weights_path.with_suffix(".curves.png"))
        if not _has_training_stalled(epochs):
            return
        checkpoint.unlink()
    weights_path.unlink(missing_ok=True)
    raise KidneyTumorSegError(f"{member.name}: none of {MAX_SEED_COUNT} seeds began to converge")


def get_epoch_sort_key(epoch: EpochMetrics) -> tuple[float, ...]:
    """Rank by kidney + tumor Dice and then, among those within a hundredth, by tumor Dice."""
    dice = epoch.kidney_and_tumor_dice or 0.0
    return round(dice, 2), epoch.tumor_dice or 0.0, dice


def _has_training_stalled(epochs: list[EpochMetrics]) -> bool:
    return (
        len(epochs) >= TRIAL_EPOCHS and max(map(get_epoch_sort_key, epochs))[0] < MIN_CONVERGED_DICE
    )


def _compute_validation_dice(
    network: keras.Model, held_out: SliceSampler, thresholds: VoxelThresholds
) -> tuple[float, float]:
    """Return kidney + tumor Dice and tumor Dice over a regular sample of the validation slices."""
    pool = held_out.positive + held_out.negative
    pool = pool[:: -(-len(pool) // VALIDATION_SLICES)]
    pool += pool[: len(pool) % MIN_KERAS_BATCH_SIZE]
    overlap, total = np.zeros((2, 2))
    for start in range(0, len(pool), BATCH_SIZE):
        inputs, targets = held_out.stack_batch(pool[start : start + BATCH_SIZE])
        predicted = expit(network.predict_on_batch(inputs)) > (thresholds.kidney, thresholds.tumor)
        expected = targets > 0.5
        for regions in (predicted, expected):
            regions[..., 0] |= regions[..., 1]
        overlap += 2 * (predicted & expected).sum(axis=(0, 1, 2))
        total += predicted.sum(axis=(0, 1, 2)) + expected.sum(axis=(0, 1, 2))
    foreground_dice, tumor_dice = (overlap / np.maximum(total, 1)).tolist()
    return foreground_dice, tumor_dice
