"""All rules for saving a case in a result directory and for resolving conflicts. Writes nothing.

In the order in which they apply:

1. `validate_overwrite`: whether the directory may be replaced at all.
2. `merge_stored_case`: which of the directory's data the case inherits.
3. `plan_save`: which export kinds are written, and which files are still valid.
4. `select_files_to_back_up`: which replaced files may contain the user's work.
5. `select_files_that_need_ct`: which others are backed up, because this save cannot equal them.
"""

import hashlib
import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..case.case import Case
from ..case.hashing import hash_grid, hash_lumens
from ..case.record import MergeBase
from ..case.user_inputs import UserInputs
from ..export.kinds import (
    ANATOMY_FILE_NAME,
    DICOM_KINDS,
    EXPORT_FILE_NAMES,
    MASK_KINDS,
    UNTILTED_MASK_FILE_NAME,
    get_export_kind,
    parse_export_kinds,
)
from ..image.orientation import is_same_grid
from ..io.readers import MASK_FILE_NAME
from ..io.segments import MaskFile
from ..utils.errors import InputError
from ..utils.serialization import to_json_value
from ..utils.version import get_software_version
from .case_file import CASE_FILE_NAME
from .result_directory import ResultDirectory

# The subdirectory of an output directory that holds its locks and caches.
STATE_DIRECTORY_NAME = ".kidney-tumor-seg"
OVERWRITE_ADVICE = "choose another directory, or replace it with --overwrite"
# While files of these kinds are valid, they are not rewritten even on request.
SEGMENTATION_KINDS = (*MASK_KINDS, "anatomy")


@dataclass(frozen=True)
class SavePlan:
    """The export kinds and files that one save affects.

    Attributes:
        requested_kinds: The kinds that the caller asked for, and those that they imply.
        essential_kinds: The kinds that store the segmentation. If one fails, nothing is saved.
        outdated_kinds: The kinds with an existing file that no longer matches the case.
        kinds_to_write: The kinds to write now.
        valid_files: The existing files that still match the case.
    """

    requested_kinds: set[str]
    essential_kinds: set[str]
    outdated_kinds: set[str]
    kinds_to_write: set[str]
    valid_files: list[str]

    def get_retained_files(self, failed_kinds: Collection[str] = ()) -> list[str]:
        """Return the files that stay as they are. A valid file outlives a failed rewrite."""
        replaced_kinds = self.outdated_kinds | (self.kinds_to_write - set(failed_kinds))
        return [name for name in self.valid_files if get_export_kind(name) not in replaced_kinds]


def validate_overwrite(case: Case, directory: ResultDirectory) -> None:
    """Raise an InputError if saving would replace another scan's result or an unrelated mask."""
    if directory.record.provenance.scan_sha256 and not directory.is_same_patient(case):
        raise InputError(directory.path, f"holds another mask, of another scan; {OVERWRITE_ADVICE}")
    if directory.mask_files and not (
        directory.get_merge_base(case) or directory.has_same_mask_as(case)
    ):
        cause = f"holds another mask, which may have been edited; {OVERWRITE_ADVICE}"
        raise InputError(directory.path, cause)


def merge_stored_case(case: Case, directory: ResultDirectory) -> Case:
    """Merge the directory's data on the same patient into a case.

    User inputs are merged three-way, and the changes in `case` take precedence. A case that was
    not loaded from the directory also inherits its other segments and, unless a model produced
    the case, its record and lumens.

    Args:
        case: The case to be saved.
        directory: Its destination.

    Returns:
        The merged case, or `case` itself if the directory holds no result of this patient.
    """
    if not directory.has_case or not directory.is_same_patient(case):
        return case
    merge_base, record, stored = directory.get_merge_base(case), case.record, directory.record
    ancestor_inputs = merge_base.user_inputs if merge_base else UserInputs()
    inputs = stored.user_inputs.with_three_way_merge(ancestor_inputs, record.user_inputs)
    if not merge_base and not case.other_segments:
        case = directory.add_other_segments(case)
    if not merge_base and not case.model:
        case = case if case.lumens else case.with_lumens(directory.read_lumens(case.mask))
        stored_source = stored.provenance.source_sha256
        scan_source = stored_source if stored.provenance.model else None
        source = scan_source or record.provenance.source_sha256 or stored_source
        record = replace(stored, provenance=replace(stored.provenance, source_sha256=source))
    mask_hash = merge_base.mask_hash if merge_base else ""
    new_base = MergeBase(directory.path.resolve(), mask_hash, stored.user_inputs)
    return case.with_record(replace(record, user_inputs=inputs), new_base)


def resolve_export_kinds(case: Case, kinds: str | Iterable[str]) -> set[str]:
    """Expand "all" to the kinds that are possible for `case`, and add "json" to "nifti"."""
    has_dicom_source = case.ct is not None and bool(case.ct.dicom_files)
    can_write_dicom = has_dicom_source and bool(
        case.size_measurements.kidneys or case.size_measurements.tumors
    )
    resolved = parse_export_kinds(kinds, dicom=can_write_dicom, ct=case.ct is not None)
    return resolved | {"json"} if "nifti" in resolved else resolved


def plan_save(
    case: Case, directory: ResultDirectory, kinds: Iterable[str], rewrite_valid: bool = True
) -> SavePlan:
    """Decide which kinds to write, so that every export in the directory matches the case.

    Args:
        case: The merged case.
        directory: Its destination.
        kinds: The requested export kinds.
        rewrite_valid: Whether a requested report, table or mesh is rewritten while it is valid.

    Returns:
        The plan.
    """
    requested, essential = resolve_export_kinds(case, kinds), {"nifti", "anatomy"}
    has_nifti = "nifti" in requested or MASK_FILE_NAME in directory.files
    # The NIfTI can store neither the other segments nor the lumens.
    if case.other_segments and has_nifti:
        requested.add("seg.nrrd")
        essential.add("seg.nrrd")
    if case.lumens and (has_nifti or "seg.nrrd" in requested):
        requested.add("anatomy")
    essential |= _get_export_kinds(directory.mask_files[:1])

    valid_files = [name for name in directory.files if _is_file_valid(case, directory, name)]
    valid_kinds = _get_export_kinds(valid_files)
    outdated = _get_export_kinds(name for name in directory.files if name not in valid_files)
    skipped = valid_kinds & set(SEGMENTATION_KINDS) if rewrite_valid else valid_kinds
    to_write = outdated | (requested - skipped)
    if "dicom-seg" in to_write and EXPORT_FILE_NAMES["dicom-sr"] in directory.files:
        # The SR references the SOP instance of the SEG that is being replaced.
        outdated.add("dicom-sr")
        to_write.add("dicom-sr")
    is_in_cohort = (directory.path.parent / STATE_DIRECTORY_NAME).is_dir()
    if "json" in to_write and is_in_cohort and "preview" not in valid_kinds:
        to_write.add("preview")
    return SavePlan(requested, essential & requested, outdated, to_write, valid_files)


def select_files_to_back_up(
    case: Case, directory: ResultDirectory, retained_files: Collection[str]
) -> list[str]:
    """Return the files about to be replaced or removed that may contain work absent from `case`."""
    replaced = [name for name in directory.files if name not in retained_files]
    user_files = (*directory.modified_files, *directory.checksums.user_saved_files)
    selected = [name for name in replaced if name in user_files]
    merge_base, provenance = directory.get_merge_base(case), directory.record.provenance

    # The mask that the case was loaded with is superseded, and the model's is reproducible.
    if provenance.automatic_mask_hash is None:
        may_be_edited = not merge_base
    else:
        may_be_edited = directory.checksums.mask_hash != provenance.automatic_mask_hash
    if merge_base and directory.matches_merge_base(merge_base):
        selected = [name for name in selected if name != MASK_FILE_NAME]
    elif may_be_edited and not directory.was_saved_with_mask(case):
        selected += [name for name in directory.mask_files[:1] if name in replaced]

    was_loaded_here = merge_base and merge_base.mask_hash
    if ANATOMY_FILE_NAME in replaced and ANATOMY_FILE_NAME not in selected and not was_loaded_here:
        reproducible_hashes = (provenance.automatic_lumens_hash, hash_lumens(case.lumens))
        if hash_lumens(directory.read_lumens(case.mask)) not in reproducible_hashes:
            selected.append(ANATOMY_FILE_NAME)

    has_foreign_inputs = not merge_base and directory.record.user_inputs != UserInputs()
    if has_foreign_inputs and (directory.path / CASE_FILE_NAME).exists():
        selected.append(CASE_FILE_NAME)
    return list(dict.fromkeys(selected))


def select_files_that_need_ct(
    case: Case, directory: ResultDirectory, excluded_files: Collection[str]
) -> list[str]:
    """Return the reports, scans and DICOM objects that were made from a CT that `case` lacks."""
    kinds = set() if case.ct and case.ct.dicom_files else set(DICOM_KINDS)
    kinds |= set() if case.ct else {"report", "ct"}
    return [
        name
        for name in directory.files
        if name not in excluded_files
        and (kind := get_export_kind(name)) in kinds
        and (kind == "dicom-seg" or directory.checksums.was_written_with_ct(name))
    ]


def hash_segments(case: Case) -> str:
    """Hash everything that a mask or mesh export contains."""
    names = [(segment.name, segment.side) for segment in case.segments]
    lumens = [hash_lumens(case.lumens)] if case.lumens else []
    return _hash_json([case.mask_hash, hash_grid(case.mask), names, _count_voxels(case), *lumens])


def hash_measurements(case: Case) -> str:
    """Hash everything that a report or table contains."""
    patient, version = case.user_inputs.patient, get_software_version()
    metadata = (patient, case.report_tumor_number, case.model, case.edited, version)
    notes = [case.user_inputs.notes] if case.user_inputs.notes else []
    return _hash_json([case.mask_hash, case.measurements, metadata, *notes])


def _is_file_valid(case: Case, directory: ResultDirectory, name: str) -> bool:
    """Return whether an existing file still matches the case."""
    kind, checksums = get_export_kind(name), directory.checksums
    is_mask_file = name in directory.mask_files
    same_segments = checksums.segments_hash == hash_segments(case)
    is_unverified = name in directory.modified_files or (
        name in checksums.user_saved_files and not same_segments
    )
    if is_mask_file and is_unverified:
        return directory.file_contains_mask(name, case) and (
            kind != "seg.nrrd"
            or _count_voxels(directory.read_mask_file(name)) == _count_voxels(case)
        )
    if not directory.has_case:
        # The file belongs to the user, and only has the name of an export.
        return True
    if kind == "ct":
        # The untilted copy of a tilted scan comes with its own copy of the mask.
        has_own_mask = UNTILTED_MASK_FILE_NAME in directory.files
        matches = same_segments if has_own_mask else _is_on_mask_grid(case, directory, name)
        return matches and directory.is_same_patient(case)
    # These depend on no user input. A preview rendered with the CT is better than one without.
    if is_mask_file or kind in ("stl", "anatomy") or (kind == "preview" and case.ct is None):
        return same_segments
    if kind == "json" or (case.ct is not None and not checksums.with_ct):
        return False
    return checksums.measurements_hash == hash_measurements(case)


def _is_on_mask_grid(case: Case, directory: ResultDirectory, name: str) -> bool:
    # Imported here, because Slicer imports this module and has no nibabel.
    from ..io.nifti import read_nifti_grid

    with suppress(InputError):
        return is_same_grid(read_nifti_grid(directory.path / name), case.mask)
    return False


def _get_export_kinds(file_names: Iterable[str]) -> set[str]:
    return {kind for name in file_names if (kind := get_export_kind(name))}


def _count_voxels(source: Case | MaskFile) -> dict[str, int]:
    return {name: int(np.count_nonzero(mask.array)) for name, mask in source.other_segments.items()}


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(to_json_value(value), sort_keys=True).encode()).hexdigest()
