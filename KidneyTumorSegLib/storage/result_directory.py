"""Reading one result directory, including any changes that the user made to its files."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ..case.cached_measurements import describe_same_mask
from ..case.case import Case
from ..case.hashing import hash_file, hash_grid, hash_mask, hash_scan
from ..case.record import MergeBase
from ..case.scan_identity import validate_recorded_scan
from ..export.kinds import ANATOMY_FILE_NAME, EXPORT_FILE_NAMES, MASK_FILE_NAMES, get_export_kind
from ..image.grid_alignment import paste_onto_grid
from ..image.volume import Volume
from ..io.readers import MASK_FILE_NAME, PathSource, read_mask_file, read_scan
from ..io.segments import LABELS_OPTION_HINT, MaskFile
from ..measurement.records import QualityWarning
from ..measurement.warning_codes import TUMOR_LIKE_A_KIDNEY
from ..terminology.lumens import Lumens, is_generated_segment_name
from ..utils.callbacks import WarningCallback, log_warning
from ..utils.errors import InputError
from ..utils.version import get_software_version
from .case_file import MEASUREMENTS_FILE_NAME, read_case_file, read_measurements_file
from .stored_case import StoredCase

SEG_NRRD_FILE_NAME = EXPORT_FILE_NAMES["seg.nrrd"]


def open_case(directory: PathSource, ct: PathSource | Volume | None = None) -> Case:
    """Load the case of a result directory, with its user inputs and any edit of its mask.

    Args:
        directory: The result directory.
        ct: The case's CT or its path. Of a DICOM study, the recorded series is read.

    Returns:
        The case.

    Raises:
        InputError: If the directory has no mask, two different edits or a corrupt `case.json`,
            or `ct` is not the recorded scan.
    """
    result = ResultDirectory(Path(directory))
    case = result.load_case(
        None if ct is None else read_scan(ct, 1, result.record.provenance.series)
    )
    validate_recorded_scan(case, "the CT" if isinstance(ct, Volume) else ct)
    return case


class ResultDirectory:
    """A snapshot of a result directory. It caches its reads, so create a new one after a save.

    Attributes:
        has_case: Whether the directory has a stored record.
        record: That record, or an empty one.
        checksums: The state at the last save.
        files: The names of the files that an export kind writes.
        mask_files: Those of `files` that contain the mask, the authoritative format first.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        stored = read_case_file(path)
        self.has_case = stored is not None
        stored = stored or StoredCase()
        self.record, self.checksums = stored.record, stored.checksums
        names = (file.name for file in path.iterdir()) if path.is_dir() else ()
        # A `ct.nii.gz` without a checksum is the user's input, not an export.
        self.files = sorted(
            name
            for name in names
            if (kind := get_export_kind(name))
            and (kind != "ct" or name in self.checksums.file_hashes)
        )
        self.mask_files = [name for name in MASK_FILE_NAMES if name in self.files]
        self._mask_file_cache: dict[str, MaskFile] = {}

    @property
    def is_empty(self) -> bool:
        """Whether a case can be saved here without replacing anything."""
        return not (self.has_case or self.files or self.path.is_file())

    @cached_property
    def modified_files(self) -> list[str]:
        """The names of the files whose content has changed since the last save."""
        saved = self.checksums.file_hashes
        return [name for name in self.files if hash_file(self.path / name) != saved.get(name)]

    @property
    def is_current(self) -> bool:
        """Whether this software version measured the current mask, with its CT."""
        return (
            {MASK_FILE_NAME, MEASUREMENTS_FILE_NAME} <= set(self.files)
            and set(self.modified_files).isdisjoint({*self.mask_files, ANATOMY_FILE_NAME})
            and self.checksums.with_ct
            and self.checksums.software == get_software_version()
        )

    def read_mask_file(self, name: str) -> MaskFile:
        """Read one of `mask_files`, extended to the NIfTI's grid if it is aligned with that."""
        if name not in self._mask_file_cache:
            file = read_mask_file(self.path / name)
            if name != MASK_FILE_NAME and MASK_FILE_NAME in self.files:
                with suppress(InputError):
                    grid = self.read_mask_file(MASK_FILE_NAME).labels
                    labels = paste_onto_grid(file.labels, grid) or file.labels
                    labels = replace(labels, read_warnings=file.labels.read_warnings)
                    file = replace(file, labels=labels)
            self._mask_file_cache[name] = file
        return self._mask_file_cache[name]

    def read_lumens(self, mask: Volume) -> Lumens:
        """Read the lumens of `anatomy.seg.nrrd` onto the grid of `mask`; empty without the file."""
        if ANATOMY_FILE_NAME not in self.files:
            return {}
        from ..io.lumen_nrrd import read_lumens

        return read_lumens(self.path / ANATOMY_FILE_NAME, mask)

    def select_mask_file(self, preferred_name: str | None = None) -> str:
        """Return the name of the file with the current mask. An edited file takes precedence.

        Args:
            preferred_name: The file to select if it is edited, whatever the others contain.

        Raises:
            InputError: If there is no mask file, or two contain different edits.
        """
        if not self.mask_files:
            raise InputError(self.path, f"holds no {MASK_FILE_NAME}; give the mask file itself")
        user_files = (*self.modified_files, *self.checksums.user_saved_files)
        if preferred_name in user_files and self._is_mask_file_edited(preferred_name):
            return preferred_name
        edited = [
            n for n in self.mask_files if n in self.modified_files and self._is_mask_file_edited(n)
        ]
        if len({hash_mask(self.read_mask_file(name).labels) for name in edited}) > 1:
            raise InputError(
                self.path,
                f"{' and '.join(edited)} hold different edits; measure the file that should be"
                " used, and the other is backed up",
            )
        return (edited or self.mask_files)[0]

    def load_case(
        self,
        ct: Volume | None = None,
        preferred_name: str | None = None,
        labels: Iterable[str] = (),
        notify: WarningCallback = log_warning,
    ) -> Case:
        """Load the directory's case.

        Args:
            ct: The case's CT, if it is available.
            preferred_name: As for `select_mask_file`.
            labels: The label mapping of `preferred_name`, which is then read in any case.
            notify: Called when an edited secondary mask file is selected.

        Returns:
            The case, with this directory as its merge base.

        Raises:
            InputError: As for `select_mask_file` and `validate_label_numbering`.
        """
        name = (
            preferred_name if preferred_name and labels else self.select_mask_file(preferred_name)
        )
        file = read_mask_file(self.path / name, labels) if labels else self.read_mask_file(name)
        if name not in (preferred_name, self.mask_files[0]):
            notify(f"{self.path / name} was edited, so it is taken as the mask.")
        lumens = self.read_lumens(file.labels)
        if lumens and name == EXPORT_FILE_NAMES["dicom-seg"]:
            file = _remove_generated_segments(file)
        case = Case(
            file.labels,
            ct=ct,
            record=self.record,
            other_segments=file.other_segments,
            lumens=lumens,
        )
        if not file.other_segments and name != SEG_NRRD_FILE_NAME:
            case = self.add_other_segments(case)
        if name in self.modified_files and case.edited is not False:
            validate_label_numbering(case, file, self.path / name)
        if self.checksums.mask_warnings and case.mask_hash == self.checksums.mask_hash:
            current = (QualityWarning(*pair) for pair in case.mask.read_warnings)
            case = case.with_mask_warnings(dict.fromkeys([*current, *self.checksums.mask_warnings]))
        merge_base = MergeBase(self.path.resolve(), case.mask_hash, self.record.user_inputs)
        return case.with_record(self.record, merge_base)

    def add_other_segments(self, case: Case) -> Case:
        """Return `case` with the user's segments from the `.seg.nrrd`, and their warning."""
        if SEG_NRRD_FILE_NAME in self.files:
            with suppress(InputError):
                file = self.read_mask_file(SEG_NRRD_FILE_NAME)
                if file.other_segments:
                    warnings = [w for w in file.labels.read_warnings if w[0] == "other_segments"]
                    mask = replace(case.mask, read_warnings=tuple(warnings))
                    return replace(case, mask=mask, other_segments=file.other_segments)
        return case

    def is_same_patient(self, case: Case) -> bool:
        """Return whether the directory holds any version of this patient's case."""
        stored, incoming = self.record.provenance, case.record.provenance
        if stored.scan_sha256 and incoming.scan_sha256:
            return stored.scan_sha256 == incoming.scan_sha256
        # One path may be reused for another patient's mask, so the grid must match too.
        same_path = stored.source_sha256 and stored.source_sha256 == incoming.source_sha256
        return bool(
            self.get_merge_base(case)
            or self.was_saved_with_mask(case)
            or (same_path and self.checksums.grid_hash in ("", hash_grid(case.mask)))
            or (stored.scan_sha256 and case.ct and stored.scan_sha256 == hash_scan(case.ct))
            or self.has_same_mask_as(case)
        )

    def was_saved_with_mask(self, case: Case) -> bool:
        """Return whether the last save had the mask of `case`."""
        if self.checksums.mask_hash or self.mask_files:
            return self.checksums.mask_hash == case.mask_hash
        # For a mask outside the directory, format version 1 stored only the measurements.
        stored = read_measurements_file(self.path)
        return bool(stored and describe_same_mask(stored[0], case.size_measurements))

    def matches_merge_base(self, merge_base: MergeBase) -> bool:
        """Return whether the current mask is still the one that a case was loaded with."""
        with suppress(InputError):
            mask = self.read_mask_file(self.select_mask_file()).labels
            return hash_mask(mask) == merge_base.mask_hash
        return False

    def has_same_mask_as(self, case: Case) -> bool:
        """Return whether the current mask equals that of `case`."""
        with suppress(InputError):
            return self.file_contains_mask(self.select_mask_file(), case)
        return False

    def file_contains_mask(self, name: str, case: Case) -> bool:
        """Return whether the mask in the named file equals that of `case`."""
        with suppress(InputError):
            mask = paste_onto_grid(self.read_mask_file(name).labels, case.mask)
            return mask is not None and hash_mask(mask) == case.mask_hash
        return False

    def get_merge_base(self, case: Case) -> MergeBase | None:
        """Return the merge base of `case` if it was loaded from this directory."""
        merge_base = case.merge_base
        return merge_base if merge_base and merge_base.directory == self.path.resolve() else None

    def _is_mask_file_edited(self, name: str) -> bool:
        return hash_mask(self.read_mask_file(name).labels) != self.checksums.mask_hash


def validate_label_numbering(case: Case, file: MaskFile, path: Path) -> None:
    """Raise an InputError for a plain label map that seems to give each kidney its own label."""
    if not file.has_named_segments and any(
        warning.code == TUMOR_LIKE_A_KIDNEY for warning in case.size_measurements.warnings
    ):
        raise InputError(
            path,
            "label 2 looks like the other kidney, or label 3 does, as when a program numbers each"
            f" kidney; give the segmentation as .seg.nrrd, or {LABELS_OPTION_HINT}",
        )


def _remove_generated_segments(file: MaskFile) -> MaskFile:
    """Remove the copies of the lumens and territories that an exported DICOM SEG contains."""
    segments = {
        name: mask
        for name, mask in file.other_segments.items()
        if not is_generated_segment_name(name)
    }
    warnings = tuple(w for w in file.labels.read_warnings if segments or w[0] != "other_segments")
    return replace(
        file, labels=replace(file.labels, read_warnings=warnings), other_segments=segments
    )
