"""The directory of a cohort's results, which several processes may write concurrently."""

import errno
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from ..case.hashing import hash_path
from ..case.record import Provenance
from ..measurement.records import Measurements
from ..storage.result_directory import ResultDirectory
from ..storage.save_rules import STATE_DIRECTORY_NAME
from ..storage.saving import ExportError
from ..utils.callbacks import WarningCallback, log_warning
from ..utils.errors import InputError
from ..utils.files import remove_temporary_files
from ..utils.serialization import from_json_value
from .catalog import read_catalog
from .directory_names import iter_candidate_names
from .overview import update_overview
from .summary_table import SUMMARY_FILE_NAME

UNSUPPORTED_LOCK_ERRNOS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


@dataclass(frozen=True)
class BatchItemResult:
    """The result of one batch input.

    With neither `measurements` nor `error`, its directory was already up to date. With both, the
    case was saved but an export failed.

    Attributes:
        name: The name of its result directory.
        path: The input's path, if it has one.
        measurements: The measurements, if they were computed in this batch.
        device: The device that ran the model; None if the model did not run.
        error: The error message.
    """

    name: str
    path: Path | None
    measurements: Measurements | None = None
    device: str | None = None
    error: str | None = None


@dataclass(frozen=True, eq=False)
class BatchInput:
    """One input of a batch: the preferred name of its result directory, and its path."""

    name: str
    path: Path | None

    @cached_property
    def source_sha256(self) -> str | None:
        return hash_path(self.path) if self.path else None


class OutputDirectory:
    """Assigns a result directory to each input of one batch, and updates the summaries.

    Names are compared case-insensitively, as on Windows and macOS.

    Raises:
        OSError: On construction, if `path` is not writable.
    """

    def __init__(self, path: Path, inputs: Sequence[BatchInput] = ()) -> None:
        self.path = path
        (path / STATE_DIRECTORY_NAME).mkdir(parents=True, exist_ok=True)
        self._has_native_locks = _supports_native_locks(path / STATE_DIRECTORY_NAME)
        with self.lock(SUMMARY_FILE_NAME):
            self._existing_names = {child.name.casefold(): child.name for child in path.iterdir()}
        self._preferred_keys = {item.name.casefold() for item in inputs}
        self._inputs_by_key: dict[str, BatchInput] = {}
        self._assigned_names: dict[BatchInput, str] = {}

    def lock(self, name: str) -> BaseFileLock:
        """Return the inter-process lock of a result or of the summary. A crash releases it."""
        # The lock file outlives its result, so its name must not identify the patient.
        digest = hashlib.sha256(os.fsencode(name.casefold())).hexdigest()[:16]
        path = self.path / STATE_DIRECTORY_NAME / f"{digest}.lock"
        return FileLock(path) if self._has_native_locks else SoftFileLock(f"{path}.soft")

    @cached_property
    def provenances(self) -> dict[str, Provenance]:
        """The provenance of each result that existed at the first access, by name."""
        return {
            name: from_json_value(Provenance, entry.provenance)
            for name, entry in read_catalog(self.path).items()
            if entry.provenance
        }

    def find_names_by_hash(self, sha256: str | None) -> list[str]:
        """Return the names of the results whose scan or source path has this hash."""
        return self._names_by_hash.get(sha256, []) if sha256 else []

    @cached_property
    def _names_by_hash(self) -> dict[str | None, list[str]]:
        names = defaultdict(list)
        for name, provenance in self.provenances.items():
            names[provenance.scan_sha256].append(name)
            names[provenance.source_sha256].append(name)
        return names

    @contextmanager
    def claim_result_directory(
        self,
        batch_input: BatchInput,
        belongs_to_input: Callable[[ResultDirectory], bool],
        known_names: Iterable[str] = (),
    ) -> Iterator[ResultDirectory]:
        """Lock the first candidate directory that is empty or matches, and assign it to the input.

        Args:
            batch_input: The input. Results from its path are the first candidates.
            belongs_to_input: Returns whether a non-empty directory belongs to the input.
            known_names: The next candidates. Names derived from the input's come last.

        Yields:
            The locked directory.
        """
        derived_names = (
            name
            for name in iter_candidate_names(batch_input.name, batch_input.path)
            if name == batch_input.name or name.casefold() not in self._preferred_keys
        )
        names_by_path = self.find_names_by_hash(batch_input.source_sha256)
        for name in chain(names_by_path, known_names, derived_names):
            key = name.casefold()
            collides = self._existing_names.get(key, name) != name and name not in self.provenances
            if collides or self._inputs_by_key.get(key, batch_input) is not batch_input:
                continue
            with self.lock(name):
                directory = ResultDirectory(self.path / name)
                is_usable = directory.is_empty or belongs_to_input(directory)
                if is_usable and self._inputs_by_key.setdefault(key, batch_input) is batch_input:
                    self._assigned_names[batch_input] = name
                    remove_temporary_files(directory.path)
                    yield directory
                    return

    def get_failure_name(self, batch_input: BatchInput) -> str:
        """Return the summary row for a failed input, which is never that of another's result."""

        def has_compatible_source_hash(directory: ResultDirectory) -> bool:
            return directory.record.provenance.source_sha256 in (None, batch_input.source_sha256)

        if batch_input not in self._assigned_names:
            with (
                suppress(InputError, OSError),
                self.claim_result_directory(batch_input, has_compatible_source_hash),
            ):
                pass
        return self._assigned_names.get(batch_input, batch_input.name)

    def update_summaries(
        self, results: Iterable[BatchItemResult] = (), notify: WarningCallback = log_warning
    ) -> None:
        """Update both tables and the index page, setting or clearing the errors of `results`."""
        results = list(results)
        errors = {result.name: result.error for result in results}
        paths = {result.name: result.path for result in results if result.error and result.path}
        with self.lock(SUMMARY_FILE_NAME):
            update_overview(self.path, errors, paths, notify)


@contextmanager
def lock_result_directory(
    path: Path, notify: WarningCallback = log_warning
) -> Iterator[ResultDirectory]:
    """Yield a directory to save in. In an output directory, lock it and update the summaries."""
    if not _is_output_directory(path.parent):
        yield ResultDirectory(path)
        return
    output = OutputDirectory(path.parent)
    try:
        with output.lock(path.name):
            yield ResultDirectory(path)
    except ExportError as error:
        output.update_summaries([BatchItemResult(path.name, None, error=str(error))], notify)
        raise
    output.update_summaries([BatchItemResult(path.name, None)], notify)


def _supports_native_locks(directory: Path) -> bool:
    """Return whether the file system has locks, which some network drives lack."""
    try:
        with suppress(Timeout), FileLock(directory / "probe.lock", timeout=0):
            pass
    except OSError as error:
        if error.errno not in UNSUPPORTED_LOCK_ERRNOS:
            raise
        return False
    return True


def _is_output_directory(path: Path) -> bool:
    with suppress(OSError):
        # Format version 1 had no state directory, and is recognized by a column of its summary.
        has_state = (path / STATE_DIRECTORY_NAME).is_dir()
        return has_state or b"largest_tumor_t_category" in (path / SUMMARY_FILE_NAME).read_bytes()
    return False
