"""Splits the data by patient, and fills the cache that the ResNet U-Nets are trained from."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..datasets.labeled_scans import (
    LabeledScan,
    find_labeled_scans,
    format_unmatched_names,
    read_patient_list,
    select_every_fifth_patient,
)
from ..io.readers import get_scan_name, read_scan
from ..models.loading import compute_model_version, load_model
from ..models.manifest import MANIFEST_FILE_NAME
from ..networks.device import DeviceChoice
from ..utils.callbacks import ProgressCallback
from ..utils.errors import InputError
from ..utils.files import write_atomically
from ..utils.parallel import parallel_map
from .recipe import Recipe
from .scan_cache import (
    CACHE_SUFFIX,
    CachedScan,
    make_cached_scan,
    read_cached_scan,
    write_cached_scan,
)

WORK_DIRECTORY_NAME = "training"
VALIDATION_FILE_NAME = "validation.txt"
INDEX_FILE_NAME = "index.json"


@dataclass(frozen=True)
class TrainingData:
    """The inputs of a training run.

    Attributes:
        datasets: Directories of cases in the KiTS layout.
        validation_list: A text file of the patients to hold out.
        tumor_free_scans: Unlabeled scans that contain no kidney tumor.
        kidney_free_scans: Unlabeled scans that contain no kidney.
        vessel_directory: Holds `<data set>/<case>/vessels*.nii.gz`, if the cases do not.
    """

    datasets: Sequence[Path]
    validation_list: Path | None = None
    tumor_free_scans: Sequence[Path] = ()
    kidney_free_scans: Sequence[Path] = ()
    vessel_directory: Path | None = None


def split_cases(
    data: TrainingData, recipe: Recipe, model_directory: Path
) -> tuple[list[LabeledScan], list[LabeledScan]]:
    """Validate `data`, record the split in `model_directory`, and return it.

    Returns:
        The training cases and the validation cases.

    Raises:
        InputError: If an input is unusable, or the directory was started with other data.
    """
    if recipe.start_from and not data.validation_list:
        cause = "needs --validation, with patients that the model has never been trained on"
        raise InputError("--start-from", cause)
    cases = find_labeled_scans(data.datasets, data.vessel_directory)
    held_out = _choose_validation_patients(cases, recipe, data.validation_list)
    training_cases = [case for case in cases if case.patient not in held_out]
    if not training_cases:
        raise InputError(data.datasets[0], "every case is held out for validation")
    if not held_out and any(m.architecture == "paper_unet" for m in recipe.manifest.members):
        raise InputError(data.datasets[0], "this recipe ranks epochs, and needs --validation cases")
    for path in (*data.tumor_free_scans, *data.kidney_free_scans):
        if get_scan_name(path) in held_out:
            raise InputError(path, "is a validation patient, and cannot be trained on")
        read_scan(path)
    plan = {
        "members": [member.model_dump() for member in recipe.manifest.members],
        "patients": sorted({case.patient for case in training_cases}),
        "tumor_free": sorted(map(get_scan_name, data.tumor_free_scans)),
        "kidney_free": sorted(map(get_scan_name, data.kidney_free_scans)),
        "pretrained": recipe.pretrained,
        "seed": recipe.seed,
        "start_from": compute_model_version(recipe.start_from) if recipe.start_from else None,
    }
    _record_or_verify_training_plan(model_directory, json.dumps(plan, indent=2))
    names = "".join(f"{name}\n" for name in sorted(held_out))
    (model_directory / VALIDATION_FILE_NAME).write_text(names, "utf-8")
    return training_cases, [case for case in cases if case.patient in held_out]


def write_slice_cache(
    cases: list[LabeledScan],
    data: TrainingData,
    recipe: Recipe,
    view: str,
    work_directory: Path,
    device: DeviceChoice,
    progress: ProgressCallback,
) -> None:
    """Cache `cases` and the unlabeled scans of `data` as slices of `view`."""
    from .self_labeling import make_pseudo_labeled_scan

    load_teacher = partial(load_model, recipe.start_from or "bundled", device)
    labels_directory, directory = work_directory / "labels", work_directory / "cache" / view
    cases = [
        *cases,
        *(
            make_pseudo_labeled_scan(path, load_teacher, labels_directory)
            for path in data.tumor_free_scans
        ),
        *(
            make_pseudo_labeled_scan(path, None, labels_directory)
            for path in data.kidney_free_scans
        ),
    ]
    slice_step_mm, patients = recipe.manifest.slice_step_mm, {}
    for case in cases:
        name = case.compute_cache_key(slice_step_mm) + CACHE_SUFFIX
        if not (directory / name).exists():
            volumes = (*case.read_volumes(), case.read_vessel_labels())
            scan = make_cached_scan(*volumes, case.is_tumor_free, view, slice_step_mm)
            write_cached_scan(scan, directory / name)
        patients[name] = case.patient
        progress(f"Caching {view} slices", len(patients) / len(cases))
    with write_atomically(directory / INDEX_FILE_NAME) as temporary_path:
        temporary_path.write_text(json.dumps(patients, indent=1), "utf-8")


def read_slice_cache(
    view: str, work_directory: Path, progress: ProgressCallback
) -> list[CachedScan]:
    """Read the scans of `write_slice_cache`, without those whose Hounsfield units are wrong."""
    directory = work_directory / "cache" / view
    if not (directory / INDEX_FILE_NAME).is_file():
        cause = f"has no cache of {view} slices; give the data sets to train on"
        raise InputError(work_directory.parent, cause)
    patients = json.loads((directory / INDEX_FILE_NAME).read_bytes())
    scans = parallel_map(read_cached_scan, [directory / name for name in patients])
    usable_scans = []
    for scan, patient in zip(scans, patients.values(), strict=True):
        if scan.has_visible_kidneys:
            usable_scans.append(scan)
        else:
            progress(f"Leaving out {patient}: its kidneys are darker than the window", 1)
    return usable_scans


def _choose_validation_patients(
    cases: list[LabeledScan], recipe: Recipe, validation_list: Path | None
) -> set[str]:
    if validation_list:
        patients, unmatched = read_patient_list(validation_list, cases)
        if unmatched:
            # A mistyped name would let a validation patient into training.
            raise InputError(validation_list, format_unmatched_names(unmatched))
        return patients
    named = {case.patient for case in cases} & set(recipe.validation_cases)
    return named or select_every_fifth_patient(cases)


def _record_or_verify_training_plan(model_directory: Path, plan: str) -> None:
    """Resuming with other patients would leak validation patients into the weights."""
    path = model_directory / WORK_DIRECTORY_NAME / "plan.json"
    if path.exists():
        if path.read_text() != plan:
            cause = "was begun with other data or settings; choose a new output directory"
            raise InputError(model_directory, cause)
    elif (model_directory / MANIFEST_FILE_NAME).exists():
        raise InputError(model_directory, "already holds a model; choose a new output directory")
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(plan)
