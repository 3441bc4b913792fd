"""Writing a case and its exports to a result directory, as `save_rules` decides."""

import json
import shutil
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from ..case.case import Case
from ..case.hashing import hash_file, hash_grid
from ..case.record import FORMAT_VERSION, MergeBase
from ..export.exporter import CaseExporter
from ..export.kinds import EXPORT_FILE_NAMES, SLICER_SEGMENTS_FILE_NAME, get_export_kind
from ..export.measurements_json import format_case_measurements_json
from ..io.readers import MASK_FILE_NAME
from ..io.segments import SEGMENTS_MERGED
from ..measurement.records import QualityWarning
from ..utils.callbacks import WarningCallback
from ..utils.errors import InputError, format_failure
from ..utils.files import create_backup, create_staging_directory, write_atomically
from ..utils.parallel import run_concurrently
from ..utils.serialization import to_json_value
from ..utils.version import get_software_version
from .case_file import CASE_FILE_NAME, MEASUREMENTS_FILE_NAME
from .result_directory import ResultDirectory
from .save_rules import (
    SavePlan,
    hash_measurements,
    hash_segments,
    merge_stored_case,
    plan_save,
    select_files_that_need_ct,
    select_files_to_back_up,
)
from .stored_case import ChecksumManifest, StoredCase

# These depend on no other export and import no library, so a second thread writes them.
BACKGROUND_KINDS = {"anatomy", "ct", "seg.nrrd"}


class ExportError(InputError):
    """Some requested exports failed. The segmentation and all other exports were saved.

    Attributes:
        failures: The cause of each failure, by export kind.
        saved_case: The case as it was saved.
    """

    def __init__(self, directory: Path, failures: Mapping[str, str], saved_case: Case) -> None:
        causes = (f"the {kind} export failed ({cause})" for kind, cause in failures.items())
        super().__init__(directory, f"{'; '.join(causes)}; everything else was saved")
        self.failures, self.saved_case = failures, saved_case


def save_case(
    case: Case,
    directory: ResultDirectory,
    kinds: Iterable[str],
    notify: WarningCallback,
    attachments: Iterable[Path] = (),
    *,
    rewrite_valid: bool = True,
) -> Case:
    """Write the requested exports, and rewrite each existing one that no longer matches the case.

    An outdated export that cannot be rewritten is removed. If the segmentation itself cannot be
    written, or none of `kinds` can, the writer's exception propagates and no file changes.

    Args:
        case: The case to save.
        directory: The destination, which the caller has locked if it is in an output directory.
        kinds: The requested export kinds.
        notify: Called for each file that is backed up, rewritten or removed.
        attachments: Files to copy into the directory, if it is new.
        rewrite_valid: As for `plan_save`.

    Returns:
        The saved case, with `directory` as its merge base.

    Raises:
        ExportError: If some of `kinds` failed. It is raised after everything else is saved.
    """
    case = merge_stored_case(case, directory).with_cached_ct_measurements()
    plan = plan_save(case, directory, kinds, rewrite_valid)
    if directory.path.is_dir():
        with create_staging_directory(directory.path) as staging:
            errors = _write_files(case, directory, plan, staging)
            _replace_files(case, directory, plan, staging, errors, notify)
        if rewritten := plan.outdated_kinds - {
            *plan.requested_kinds,
            *errors,
            "json",
            "nifti",
            "preview",
        }:
            message = f"{directory.path}: written again to match: {', '.join(sorted(rewritten))}."
            if "report" in rewritten and case.ct is None:
                message += " The report shows no CT: give it too."
            notify(message)
    else:
        with write_atomically(directory.path) as staging:
            staging.mkdir(parents=True)
            for path in attachments:
                shutil.copyfile(path, staging / path.name)
            errors = _write_files(case, directory, plan, staging)
    for kind in sorted(errors.keys() - plan.requested_kinds - plan.outdated_kinds):
        cause = _format_export_failure_cause(kind, errors[kind])
        notify(f"{directory.path}: the {kind} export failed ({cause}).")
    merge_base = MergeBase(directory.path.resolve(), case.mask_hash, case.user_inputs)
    saved_case = case.with_record(case.record, merge_base)
    if failed_kinds := sorted(errors.keys() & plan.requested_kinds):
        failures = {kind: _format_export_failure_cause(kind, errors[kind]) for kind in failed_kinds}
        raise ExportError(directory.path, failures, saved_case) from errors[failed_kinds[0]]
    return saved_case


def _write_files(
    case: Case, directory: ResultDirectory, plan: SavePlan, staging: Path
) -> dict[str, Exception]:
    """Write the planned exports and `case.json` to `staging`, and return the errors by kind."""
    errors = _write_exports(case, directory, plan, staging)
    if plan.requested_kinds and plan.requested_kinds <= errors.keys():
        raise errors[min(plan.requested_kinds)]
    retained, old_checksums = plan.get_retained_files(errors), directory.checksums
    adopted_edits = set(retained) & set(directory.modified_files) & set(directory.mask_files)
    file_hashes = {name: old_checksums.file_hashes.get(name, "") for name in retained}
    file_hashes |= {name: hash_file(directory.path / name) for name in adopted_edits}
    file_hashes |= {path.name: hash_file(path) for path in staging.iterdir()}
    if "json" in plan.kinds_to_write:
        text = format_case_measurements_json(case, file_hashes.get(MASK_FILE_NAME))
        (staging / MEASUREMENTS_FILE_NAME).write_bytes(text.encode())
        file_hashes[MEASUREMENTS_FILE_NAME] = hash_file(staging / MEASUREMENTS_FILE_NAME)
    user_saved = {*adopted_edits, *old_checksums.user_saved_files} & set(retained) - {
        MASK_FILE_NAME
    }
    user_saved |= {SLICER_SEGMENTS_FILE_NAME} & file_hashes.keys()
    ct_files = set(filter(old_checksums.was_written_with_ct, retained))
    ct_files |= file_hashes.keys() - set(retained) if case.ct else set()
    checksums = ChecksumManifest(
        mask_hash=case.mask_hash,
        grid_hash=hash_grid(case.mask),
        segments_hash=hash_segments(case),
        measurements_hash=hash_measurements(case),
        software=get_software_version(),
        with_ct=case.ct is not None,
        file_hashes=dict(sorted(file_hashes.items())),
        user_saved_files=tuple(sorted(user_saved)),
        ct_files=tuple(sorted(ct_files)),
        mask_warnings=tuple(
            QualityWarning(*pair) for pair in case.mask.read_warnings if pair[0] == SEGMENTS_MERGED
        ),
    )
    document = to_json_value(StoredCase(FORMAT_VERSION, case.record, checksums))
    (staging / CASE_FILE_NAME).write_bytes(json.dumps(document, indent=1).encode())
    return errors


def _write_exports(
    case: Case, directory: ResultDirectory, plan: SavePlan, staging: Path
) -> dict[str, Exception]:
    """Write every planned kind except "json". A kind that fails leaves no file in `staging`."""
    seg_name = EXPORT_FILE_NAMES["dicom-seg"]
    seg_path = (directory.path if seg_name in plan.get_retained_files() else staging) / seg_name
    exporter = CaseExporter(case, staging, seg_path)
    attachment_paths = set(staging.iterdir())
    errors: dict[str, Exception] = {}

    def write_export_kinds(kinds: set[str]) -> None:
        for kind in sorted(kinds):
            try:
                exporter.write(kind)
            except Exception as error:
                if kind in plan.essential_kinds:
                    raise
                errors[kind] = error
                for path in set(staging.iterdir()) - attachment_paths:
                    if get_export_kind(path.name) == kind:
                        path.unlink()

    run_concurrently(
        partial(write_export_kinds, plan.kinds_to_write - BACKGROUND_KINDS - {"json"}),
        partial(write_export_kinds, plan.kinds_to_write & BACKGROUND_KINDS),
    )
    return errors


def _replace_files(
    case: Case,
    directory: ResultDirectory,
    plan: SavePlan,
    staging: Path,
    errors: Mapping[str, Exception],
    notify: WarningCallback,
) -> None:
    """Back up the user's work, remove outdated files, and move the staged files into place."""
    retained = plan.get_retained_files(errors)
    staged = sorted(path.name for path in staging.iterdir() if path.name != CASE_FILE_NAME)
    user_files = select_files_to_back_up(case, directory, retained)
    for name in user_files:
        backup = create_backup(directory.path / name)
        content = "another case's inputs" if name == CASE_FILE_NAME else "your own changes"
        notify(f"{directory.path / name} may contain {content}, so it is kept as {backup.name}.")
    for name in select_files_that_need_ct(case, directory, [*retained, *user_files]):
        backup = create_backup(directory.path / name)
        notify(
            f"{directory.path / name} needs its CT to be updated, so it is kept as {backup.name}."
        )
    for name in directory.files:
        if name not in (*retained, *staged):
            (directory.path / name).unlink()
            kind, cause = get_export_kind(name) or "", "its structure is no longer in the mask"
            if kind in errors:
                cause = _format_export_failure_cause(kind, errors[kind])
            notify(f"{directory.path / name} was out of date, and is removed: {cause}.")
    for name in staged:
        path = directory.path / name
        if name not in directory.files and path.exists():
            notify(f"{path} was a file of your own, so it is kept as {create_backup(path).name}.")
    # The checksums move last, so that the next run detects a save that was interrupted.
    for name in (*staged, CASE_FILE_NAME):
        (staging / name).replace(directory.path / name)


def _format_export_failure_cause(kind: str, error: Exception) -> str:
    if isinstance(error, InputError):
        return error.cause
    return format_failure(kind, error).removeprefix(f"{kind}: ")
