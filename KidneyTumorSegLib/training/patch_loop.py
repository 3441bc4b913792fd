"""Trains one ResNet U-Net on patches, with checkpoints from which an interrupted run resumes."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import keras
import numpy as np

from ..image.volume import Array
from ..networks.description import Member
from ..networks.onnx_export import export_int8_graph
from ..networks.resnet_unet import build_resnet_unet
from ..networks.weights import save_weights
from ..utils.files import write_atomically
from .batch_generator import BatchGenerator
from .patch_settings import choose_patch_settings
from .pretrained import load_encoder
from .recipe import Recipe
from .sampler import PatchSampler
from .scan_cache import CachedScan
from .scan_pool import MAX_POOL_VOXELS, pack_scans
from .training_model import TrainingModel
from .warm_start import load_trained_weights

DEFAULT_LEARNING_RATE, WEIGHT_DECAY, MAX_GRADIENT_NORM = 1.5e-3, 0.08, 2.0
MAX_WARMUP_STEPS = 500
# The learning rate is constant within an epoch, so epochs are short, and not each is saved.
CHECKPOINT_INTERVAL_S = 60
# The activation ranges of the int8 graph are calibrated on about this many slices.
CALIBRATION_SLICES = 256
CALIBRATION_RUN_SLICES = 16


def train_on_patches(
    member: Member,
    recipe: Recipe,
    scans: Sequence[CachedScan],
    batch_size: int,
    work_directory: Path,
    model_directory: Path,
) -> Iterator[tuple[int, float, float]]:
    """Train `member`, and write its weights and its int8 graph to `model_directory`.

    Yields:
        After each epoch, the step count, the epoch's mean loss and the completed fraction.
    """
    seed = recipe.seed + sum(member.name.encode())
    keras.utils.set_random_seed(seed)
    settings = choose_patch_settings(member, is_locator=member == recipe.manifest.locator)
    voxel_count = sum(scan.levels.size for scan in scans)
    pool_size = min(voxel_count, MAX_POOL_VOXELS)
    network = build_resnet_unet(member, for_training=True)
    generator = BatchGenerator(member, settings, batch_size, pool_size, seed)
    model = TrainingModel(network, generator)
    model.compile(_make_optimizer())
    model.optimizer.build(model.trainable_variables)
    used_time = keras.Variable(0.0, dtype="float32", trainable=False, autocast=False)
    state = [
        used_time,
        *network.weights,
        *model.optimizer.variables,
        generator.seed_generator.state,
    ]
    checkpoint_path = work_directory / f"{member.name}.checkpoint.npz"
    if checkpoint_path.exists():
        with np.load(checkpoint_path) as checkpoint:
            for variable, value in zip(state, checkpoint.values(), strict=True):
                variable.assign(value)
    step = int(model.optimizer.iterations.numpy())
    random = np.random.default_rng([seed, step])

    def upload_scans() -> PatchSampler:
        voxels, pooled_scans = pack_scans(
            _choose_resident_scans(scans, pool_size, random), pool_size
        )
        generator.voxels.assign(voxels)
        return PatchSampler(pooled_scans, settings, random)

    def get_network_inputs() -> tuple[Array, Array]:
        batch = generator.predict_on_batch(sampler.draw_batch(batch_size))
        return batch["inputs"], batch["neighbors"]

    sampler = upload_scans()
    if step == 0 and (starting_weights := recipe.find_starting_weights(member)):
        load_trained_weights(network, member, starting_weights, *get_network_inputs())
    elif step == 0 and recipe.pretrained:
        load_encoder(network, work_directory)
    time_fraction, checkpoint_time = float(used_time.numpy()), time.monotonic()
    fraction = max(step / recipe.steps, time_fraction if recipe.max_minutes else 0)
    while step < recipe.steps and fraction < 1:
        step_count, start_time = min(recipe.epoch_steps, recipe.steps - step), time.monotonic()
        step += step_count
        model.optimizer.learning_rate = compute_learning_rate(recipe, step, fraction)
        batches = ((sampler.draw_batch(batch_size),) for _ in count())
        history = model.fit(batches, steps_per_epoch=step_count, shuffle=False, verbose=0)
        time_fraction += (time.monotonic() - start_time) / (60 * (recipe.max_minutes or math.inf))
        fraction = min(1, max(step / recipe.steps, time_fraction if recipe.max_minutes else 0))
        is_due = time.monotonic() - checkpoint_time >= CHECKPOINT_INTERVAL_S
        if is_due or fraction == 1:
            used_time.assign(time_fraction)
            with write_atomically(checkpoint_path) as temporary_path:
                np.savez(temporary_path, *(variable.numpy() for variable in state))
            checkpoint_time = time.monotonic()
        yield step, history.history["loss"][-1], fraction
        if voxel_count > pool_size:
            sampler = upload_scans()
    (model_directory / member.graph_name).unlink(missing_ok=True)
    save_weights(network, model_directory / member.weights_name)
    batch_count = min(recipe.steps, -(-CALIBRATION_SLICES // batch_size))
    inputs = np.concatenate([get_network_inputs()[0] for _ in range(batch_count)])
    export_int8_graph(
        member, model_directory, np.array_split(inputs, -(-len(inputs) // CALIBRATION_RUN_SLICES))
    )


def compute_learning_rate(recipe: Recipe, step: int, completed_fraction: float) -> float:
    """Return the rate of a linear warm-up until `step`, and a cosine decay over the whole run."""
    warmup = min(1, step / min(MAX_WARMUP_STEPS, recipe.steps / 10))
    decay = (1 + math.cos(math.pi * completed_fraction)) / 2
    return (recipe.learning_rate or DEFAULT_LEARNING_RATE) * warmup * decay


def _make_optimizer() -> keras.optimizers.Optimizer:
    optimizer = keras.optimizers.AdamW(
        weight_decay=WEIGHT_DECAY, beta_2=0.99, global_clipnorm=MAX_GRADIENT_NORM
    )
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    return optimizer


def _choose_resident_scans(
    scans: Sequence[CachedScan], pool_size: int, random: np.random.Generator
) -> list[CachedScan]:
    """Return as many randomly chosen scans as fit into `pool_size` voxels."""
    order = random.permutation(len(scans))
    end_offsets = np.cumsum([scans[index].levels.size for index in order])
    return [scans[index] for index in order[end_offsets <= pool_size]]
