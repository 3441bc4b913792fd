"""`kidney-tumor-seg train`."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from .options import DeviceOption, OutputOption


class ViewName(StrEnum):
    axial = "axial"
    coronal = "coronal"
    sagittal = "sagittal"


def train(
    output: OutputOption,
    datasets: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Directories of cases in the KiTS layout. Default: the output's cache."
        ),
    ] = None,
    recipe: Annotated[Literal["bundled", "paper"], typer.Option(help="What to train.")] = "bundled",
    validation: Annotated[Path | None, typer.Option(help="A list of cases to hold out.")] = None,
    tumor_free: Annotated[
        list[Path] | None,
        typer.Option(help="An unlabeled scan known to hold no kidney tumor. Repeatable."),
    ] = None,
    kidney_free: Annotated[
        list[Path] | None,
        typer.Option(help="An unlabeled scan known to hold no kidney, such as a hip. Repeatable."),
    ] = None,
    vessel_labels: Annotated[
        Path | None, typer.Option(help="A directory of <data set>/<case>/vessels.nii.gz.")
    ] = None,
    cache_only: Annotated[
        bool, typer.Option("--cache-only", help="Only fill the cache, to train elsewhere.")
    ] = False,
    view: Annotated[
        list[ViewName] | None, typer.Option(help="Add a member to the axial pair. Repeatable.")
    ] = None,
    member: Annotated[str | None, typer.Option(help="Train only this network.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Batches for each member.")] = None,
    minutes: Annotated[
        float | None, typer.Option(min=0.1, help="Bundled recipe: a time limit for each network.")
    ] = None,
    batch_size: Annotated[int | None, typer.Option(min=4, help="Slices in a batch.")] = None,
    learning_rate: Annotated[float | None, typer.Option(min=0, max=1)] = None,
    width: Annotated[
        int | None, typer.Option(min=1, max=128, help="Paper recipe: first filters [32].")
    ] = None,
    matrix: Annotated[
        int | None, typer.Option(min=16, max=1024, help="Paper recipe: slice size [512].")
    ] = None,
    pretrained: Annotated[bool, typer.Option(help="Start from ImageNet weights.")] = True,
    start_from: Annotated[
        str | None, typer.Option(help="Train this model further: 'bundled', or a model directory.")
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Train a model directory. Run it again to resume after an interruption."""
    if (width or matrix) and recipe != "paper":
        raise typer.BadParameter("--width and --matrix go with --recipe paper")
    if matrix and matrix % 16:
        raise typer.BadParameter("must be a multiple of 16", param_hint="--matrix")
    from ..models.loading import resolve_model_directory
    from ..training.preparation import VALIDATION_FILE_NAME, TrainingData
    from ..training.recipe import RECIPES
    from ..training.train import train_model
    from .progress import show_progress_bar

    settings = replace(
        RECIPES[recipe].with_network_size(width, matrix),
        steps=steps or RECIPES[recipe].steps,
        learning_rate=learning_rate,
        batch_size=batch_size,
        max_minutes=minutes,
        pretrained=pretrained,
        start_from=resolve_model_directory(start_from) if start_from else None,
    )
    for added_view in ("coronal", "sagittal"):
        settings = (
            settings.with_member_for_view(added_view) if added_view in (view or ()) else settings
        )
    data = TrainingData(
        datasets or (), validation, tumor_free or (), kidney_free or (), vessel_labels
    )
    with show_progress_bar(log=True) as show_progress:
        train_model(data, output, settings, member, device, show_progress, cache_only)
    typer.echo(f"Wrote {output}. The cases held out are in {output / VALIDATION_FILE_NAME}.")
