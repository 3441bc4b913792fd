"""Scores many cases. A model runs through the same `segment` that users call."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median, pstdev

import numpy as np

from ..case.case import Case
from ..datasets.labeled_scans import VESSEL_FILE_NAMES, LabeledScan
from ..image.orientation import is_same_grid, to_canonical
from ..image.volume import Volume
from ..inference.ensemble import select_members
from ..io.nifti import read_nifti
from ..io.readers import MASK_FILE_NAME, read_mask
from ..measurement.measure import measure
from ..models.loading import Model
from ..pipeline import add_multiphase_analysis, segment, segment_tumor_at_point
from ..segmentation.automatic import segment_automatically
from ..segmentation.interactive import validate_click_support
from ..utils.errors import InputError
from .metrics import Metrics, compute_case_metrics, compute_kits19_dice
from .perturbations import add_noise
from .simulated_clicks import find_corrective_click
from .single_slices import evaluate_single_slice
from .vessel_metrics import compute_vessel_metrics
from .worst_cases import WorstSlice, find_worst_slice

MIN_VOLUME_SLICES = 3


@dataclass(frozen=True)
class EvaluationOptions:
    """How a model is run.

    Attributes:
        cleanup: Whether post-processing is applied.
        clicks_largest_tumor: Whether the largest true tumor gets one click deep inside.
        corrective_click_count: Clicks, each at the deepest point of the largest error.
        noise_hu: The standard deviation of seeded white noise that is added to each scan.
        scores_members: Whether each member is also scored alone, without post-processing.
        scores_vessels: Whether the lumens are scored, in each case with vessel labels or pins.
    """

    cleanup: bool = True
    clicks_largest_tumor: bool = False
    corrective_click_count: int = 0
    noise_hu: float = 0
    scores_members: bool = False
    scores_vessels: bool = False


@dataclass(frozen=True, eq=False)
class CaseEvaluation:
    """A case's metrics, each member's own Dice, and the slice with the most errors."""

    metrics: Metrics
    member_metrics: dict[str, Metrics]
    worst_slice: WorstSlice


def evaluate_model(
    cases: list[LabeledScan], model: Model, options: EvaluationOptions
) -> Iterator[CaseEvaluation]:
    """Segment and score each case. Single slices are scored as `single_slices` describes."""
    if options.clicks_largest_tumor or options.corrective_click_count:
        validate_click_support(model)
    for case in cases:
        scan, ground_truth = case.read_volumes()
        if options.noise_hu:
            scan = add_noise(
                scan, options.noise_hu, np.random.default_rng(list(case.patient.encode()))
            )
        member_metrics = {}
        if len(to_canonical(scan).array) < MIN_VOLUME_SLICES:
            mask, metrics = evaluate_single_slice(scan, ground_truth, model)
        else:
            mask, metrics = _evaluate_volume(scan, ground_truth, model, options)
            if options.scores_vessels and (case.vessels_path or case.pins_path):
                metrics |= _compute_predicted_vessel_metrics(
                    case, Case(mask, ct=scan), ground_truth, model
                )
            member_metrics = (
                _compute_ensemble_member_dice(scan, ground_truth, model)
                if options.scores_members
                else {}
            )
        yield CaseEvaluation(
            {"case": case.patient} | metrics,
            member_metrics,
            find_worst_slice(scan, mask, ground_truth),
        )


def evaluate_predictions(cases: list[LabeledScan], directory: Path) -> Iterator[CaseEvaluation]:
    """Score `<directory>/<case>/segmentation.nii.gz` or `<directory>/<case>.nii.gz`."""
    paths = [_find_prediction_path(case, directory) for case in cases]
    for case, path in zip(cases, paths, strict=True):
        scan, ground_truth = case.read_volumes()
        mask = read_mask(path)
        if not is_same_grid(to_canonical(mask), to_canonical(ground_truth)):
            raise InputError(path, f"does not lie on the grid of {case.patient}")
        metrics = {"case": case.patient} | compute_case_metrics(mask, ground_truth, measure(mask))
        yield CaseEvaluation(metrics, {}, find_worst_slice(scan, mask, ground_truth))


def summarize_metrics(rows: list[Metrics]) -> dict[str, Metrics]:
    """Return each metric's mean, standard deviation and median, over the cases that have it."""
    names = dict.fromkeys(name for row in rows for name in row if name != "case")
    columns = {name: [row[name] for row in rows if row.get(name) is not None] for name in names}
    statistics: dict[str, Callable[[list[float]], float]] = {
        "mean": fmean,
        "standard_deviation": pstdev,
        "median": median,
    }
    return {
        title: {
            name: float(statistic(values)) if values else None for name, values in columns.items()
        }
        for title, statistic in statistics.items()
    }


def _evaluate_volume(
    scan: Volume, ground_truth: Volume, model: Model, options: EvaluationOptions
) -> tuple[Volume, Metrics]:
    result = segment(scan, model, cleanup=options.cleanup, outlines_only=True)
    # A rejected click leaves the user with the result that they had.
    if options.clicks_largest_tumor and (true_tumors := measure(ground_truth).tumors):
        with suppress(InputError):
            result, _ = segment_tumor_at_point(result, true_tumors[0].point_ras_mm, model)
    for _ in range(options.corrective_click_count):
        if click := find_corrective_click(result.mask, ground_truth):
            with suppress(InputError):
                result, _ = segment_tumor_at_point(result, click[0], model, is_positive=click[1])
    return result.mask, compute_case_metrics(result.mask, ground_truth, result.measurements)


def _compute_predicted_vessel_metrics(
    case: LabeledScan, result: Case, ground_truth: Volume, model: Model
) -> Metrics:
    # Model-labelled vessels serve training, and are no reference.
    has_reference = case.vessels_path and case.vessels_path.name == VESSEL_FILE_NAMES[0]
    return compute_vessel_metrics(
        add_multiphase_analysis(result, model).lumens,
        ground_truth,
        case.read_vessel_labels() if has_reference else None,
        read_nifti(case.pins_path) if case.pins_path else None,
    )


def _compute_ensemble_member_dice(
    scan: Volume, ground_truth: Volume, model: Model
) -> dict[str, Metrics]:
    return {
        f"{member.target} {member.view}": compute_kits19_dice(
            segment_automatically(
                to_canonical(scan), select_members(model, [member]), cleanup=False
            ).labels,
            to_canonical(ground_truth).array,
        )
        for member in model.manifest.members
    }


def _find_prediction_path(case: LabeledScan, directory: Path) -> Path:
    for path in (directory / case.patient / MASK_FILE_NAME, directory / f"{case.patient}.nii.gz"):
        if path.is_file():
            return path
    raise InputError(
        directory, f"has neither {case.patient}/{MASK_FILE_NAME} nor {case.patient}.nii.gz"
    )
