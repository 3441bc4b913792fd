"""Trains the networks of a recipe into a model directory."""

from collections.abc import Iterator
from pathlib import Path

from ..datasets.labeled_scans import LabeledScan
from ..models.manifest import Manifest, write_manifest
from ..networks.description import Member
from ..networks.device import Device, DeviceChoice, choose_training_device
from ..terminology.labels import TUMOR
from ..utils.callbacks import ProgressCallback, ignore_progress
from ..utils.errors import InputError
from .paper_cache import load_slice_planes
from .preparation import (
    WORK_DIRECTORY_NAME,
    TrainingData,
    read_slice_cache,
    split_cases,
    write_slice_cache,
)
from .pretrained import download_encoder
from .recipe import Recipe

DEFAULT_BATCH_SIZES = {"CPU": 24, "GPU": 256}


def train_model(
    data: TrainingData,
    model_directory: Path,
    recipe: Recipe,
    only_member: str | None = None,
    device: DeviceChoice = "auto",
    progress: ProgressCallback = ignore_progress,
    cache_only: bool = False,
) -> None:
    """Train each network of `recipe` in turn. A second call resumes from the checkpoints.

    Args:
        data: The training data. Without data sets, the cache in `model_directory` is used.
        model_directory: Receives the manifest, the weights and the int8 graphs.
        recipe: The networks and hyperparameters.
        only_member: The name of the only network to train.
        device: Where to train.
        progress: Receives a description and the completed fraction of each stage.
        cache_only: Stop after filling the cache, to train on another machine.

    Raises:
        InputError: If the data or `only_member` is unusable.
    """
    manifest = recipe.manifest.model_copy(update={"name": model_directory.resolve().name})
    members = [member for member in manifest.all_members if only_member in (None, member.name)]
    if not members:
        names = ", ".join(member.name for member in manifest.all_members)
        raise InputError(only_member, f"not a member of this recipe, which has {names}")
    patch_members = [member for member in members if member.architecture != "paper_unet"]
    # This also rejects an unusable `start_from` before any long work.
    new_members = [member for member in members if not recipe.find_starting_weights(member)]
    work_directory = model_directory / WORK_DIRECTORY_NAME
    training_cases: list[LabeledScan] = []
    validation_cases: list[LabeledScan] = []
    if data.datasets:
        training_cases, validation_cases = split_cases(data, recipe, model_directory)
        for view in sorted({member.view for member in patch_members}):
            write_slice_cache(training_cases, data, recipe, view, work_directory, device, progress)
        if recipe.pretrained and set(new_members) & set(patch_members):
            download_encoder(work_directory)
    elif patch_members != members:
        raise InputError("--recipe paper", "needs the data sets to train on")
    if cache_only:
        return
    for member in members:
        training_device = choose_training_device(device)
        if member in patch_members:
            steps = _train_resnet_unet(
                member, recipe, model_directory, training_device, progress, only_member is not None
            )
        else:
            steps = _train_paper_unet(
                member, recipe, model_directory, training_cases, validation_cases
            )
        with training_device.activate():
            for step, loss, completed_fraction in steps:
                stage = f"Training {member.name} on {training_device.kind}"
                progress(f"{stage}: step {step}, loss {loss:.3f}", completed_fraction)
        _write_partial_manifest(manifest, model_directory)


def _train_resnet_unet(
    member: Member,
    recipe: Recipe,
    model_directory: Path,
    device: Device,
    progress: ProgressCallback,
    is_required: bool,
) -> Iterator[tuple[int, float, float]]:
    from .patch_loop import train_on_patches

    work_directory = model_directory / WORK_DIRECTORY_NAME
    scans = read_slice_cache(member.view, work_directory, progress)
    if member.target == "vessels":
        scans = [scan for scan in scans if "vessel" in scan.centers]
        if not scans and is_required:
            raise InputError(member.name, "no training case has vessel labels (vessels.nii.gz)")
        if not scans:
            return
    elif not any((scan.labels == TUMOR).any() for scan in scans):
        raise InputError(model_directory, "no training case holds a tumor (label 2)")
    batch_size = recipe.batch_size or DEFAULT_BATCH_SIZES[device.kind]
    yield from train_on_patches(member, recipe, scans, batch_size, work_directory, model_directory)


def _train_paper_unet(
    member: Member,
    recipe: Recipe,
    model_directory: Path,
    training_cases: list[LabeledScan],
    validation_cases: list[LabeledScan],
) -> Iterator[tuple[int, float, float]]:
    from .paper_loop import train_on_slices

    work_directory, step_mm = model_directory / WORK_DIRECTORY_NAME, recipe.manifest.slice_step_mm
    training_planes, validation_planes = (
        [load_slice_planes(case, member, step_mm, work_directory / "cache") for case in cases]
        for cases in (training_cases, validation_cases)
    )
    if not any(planes[TUMOR].max() > 127 for planes in training_planes):
        raise InputError(model_directory, "no training case holds a tumor (label 2)")
    weights_path = model_directory / member.weights_name
    return train_on_slices(
        member, recipe, training_planes, validation_planes, work_directory, weights_path
    )


def _write_partial_manifest(manifest: Manifest, model_directory: Path) -> None:
    """Omit optional networks that are not trained yet: the ensemble is a model by itself."""
    optional_members = {"locator": manifest.locator, "vessel_network": manifest.vessel_network}
    untrained = {
        role: None
        for role, member in optional_members.items()
        if member and not (model_directory / member.weights_name).exists()
    }
    write_manifest(manifest.model_copy(update=untrained), model_directory)
