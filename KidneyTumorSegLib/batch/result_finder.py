"""Matching each input scan to its existing result in an output directory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from ..case.hashing import hash_scan
from ..cohort.output_directory import BatchInput, OutputDirectory
from ..image.volume import Volume
from ..io.readers import read_scan
from ..storage.result_directory import ResultDirectory
from ..utils.errors import InputError


@dataclass(frozen=True, eq=False)
class ScanInput(BatchInput):
    """A scan that the reader thread loads on demand: by calling `read`, or else from `path`."""

    read: Callable[[], Volume] | None = None

    def read_volume(self, series: str | None) -> Volume:
        """Read and validate the scan. `series` is as for `read_scan`."""
        return read_scan(self.read() if self.read else self.path or "", series=series)


class ResultFinder:
    """Finds each scan's result by the hash of its voxels, so that either can be renamed."""

    def __init__(
        self, output: OutputDirectory, inputs: list[ScanInput], series: str | None, overwrite: bool
    ) -> None:
        self.output, self.series, self.overwrite = output, series, overwrite
        self._inputs_by_key = {
            key: item for item in inputs for key in (item.name, item.source_sha256)
        }
        self._scan_hashes: dict[ScanInput, str] = {}

    def read_input(self, scan_input: ScanInput) -> Volume:
        """Read the requested series, or else the one that the input's result was made from."""
        names = []
        if not self.series:
            names = [*self.output.find_names_by_hash(scan_input.source_sha256), scan_input.name]
        for name in dict.fromkeys(names):
            provenance = self.output.provenances.get(name)
            if provenance and provenance.series:
                with suppress(InputError):
                    scan = scan_input.read_volume(provenance.series)
                    if (scan_hash := hash_scan(scan)) == provenance.scan_sha256:
                        self._scan_hashes[scan_input] = scan_hash
                        return scan
        scan = scan_input.read_volume(self.series)
        self._scan_hashes[scan_input] = hash_scan(scan)
        return scan

    def get_scan_hash(self, scan_input: ScanInput) -> str:
        """Return the hash of an input that `read_input` has read."""
        return self._scan_hashes[scan_input]

    @contextmanager
    def claim_result_directory(self, scan_input: ScanInput) -> Iterator[ResultDirectory]:
        """Lock and yield the result directory of an input that `read_input` has read."""
        names = self.output.find_names_by_hash(self._scan_hashes[scan_input])
        names = sorted(names, key=lambda name: name != scan_input.name)
        belongs_to_input = partial(self._is_result_of, scan_input)
        with self.output.claim_result_directory(scan_input, belongs_to_input, names) as directory:
            yield directory

    def _is_result_of(self, scan_input: ScanInput, directory: ResultDirectory) -> bool:
        provenance = directory.record.provenance
        owner = self._inputs_by_key.get(provenance.source_sha256 or directory.path.name)
        if not provenance.model or provenance.scan_sha256 != self._scan_hashes[scan_input]:
            return self.overwrite and owner is scan_input and bool(provenance.source_sha256)
        if owner is None or owner is scan_input:
            return True
        # Each of two copies of one scan keeps its own result.
        if owner not in self._scan_hashes:
            with suppress(InputError, OSError):
                self.read_input(owner)
        return self._scan_hashes.get(owner) != provenance.scan_sha256
