"""`kidney-tumor-seg evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from .options import CleanupOption, DatasetsArgument, DeviceOption, JsonOption, ModelOption


def evaluate(
    datasets: DatasetsArgument,
    cases: Annotated[Path | None, typer.Option(help="Score only the cases in this list.")] = None,
    model: ModelOption = "bundled",
    predictions: Annotated[
        Path | None, typer.Option(help="Score the masks in this directory, not a model.")
    ] = None,
    click: Annotated[bool, typer.Option(help="Click once in each largest true tumor.")] = False,
    corrective_clicks: Annotated[
        int, typer.Option(min=0, max=20, help="Click this often in the largest tumor error.")
    ] = 0,
    noise_hu: Annotated[float, typer.Option(min=0, max=200, help="Add seeded white noise.")] = 0,
    vessel_labels: Annotated[
        Path | None,
        typer.Option(help="Also score vessels, against <data set>/<case>/vessels.nii.gz in here."),
    ] = None,
    device: DeviceOption = "auto",
    cleanup: CleanupOption = True,
    as_json: JsonOption = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a CSV and a picture here.")
    ] = None,
) -> None:
    """Score a model on labeled scans: Dice, surface Dice, size error and false tumors."""
    from rich.console import Console

    from ..datasets.labeled_scans import (
        find_labeled_scans,
        format_unmatched_names,
        read_patient_list,
    )
    from ..evaluation.evaluate import EvaluationOptions, evaluate_model, evaluate_predictions
    from ..evaluation.tables import (
        build_evaluation_document,
        format_evaluation_tables,
        save_evaluation,
    )
    from ..models.loading import load_model
    from ..utils.errors import InputError
    from .progress import show_progress_bar

    selected_cases = find_labeled_scans(datasets, vessel_labels)
    if vessel_labels and predictions:
        raise InputError("--vessel-labels", "scores a model, so it excludes --predictions")
    if vessel_labels and not any(case.vessels_path or case.pins_path for case in selected_cases):
        raise InputError(vessel_labels, "has no <data set>/<case>/vessels.nii.gz for these cases")
    if cases:
        patients, unmatched = read_patient_list(cases, selected_cases)
        if unmatched:
            typer.echo(f"Warning: {cases}: {format_unmatched_names(unmatched)}.", err=True)
        selected_cases = [case for case in selected_cases if case.patient in patients]
    evaluations, has_clicks = [], click or corrective_clicks > 0
    with show_progress_bar() as show_progress:
        if predictions:
            version, title = None, "Predictions"
            pending = evaluate_predictions(selected_cases, predictions)
        else:
            loaded_model = load_model(model, device, show_progress)
            options = EvaluationOptions(
                cleanup, click, corrective_clicks, noise_hu, not has_clicks, bool(vessel_labels)
            )
            version = loaded_model.version
            title = "Ensemble" + " + post-processing" * cleanup + " + click" * has_clicks
            pending = evaluate_model(selected_cases, loaded_model, options)
        for evaluation in pending:
            evaluations.append(evaluation)
            show_progress("Scoring", len(evaluations) / len(selected_cases))
    document = {"model": version} | build_evaluation_document(evaluations)
    if as_json:
        typer.echo(json.dumps(document, indent=2))
    else:
        tables = format_evaluation_tables(document, title)
        Console(markup=False, highlight=False).print(*tables, sep="\n")
    if output:
        save_evaluation(evaluations, output)
