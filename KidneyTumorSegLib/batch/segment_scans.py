"""Segmenting a batch of scans into an output directory, with reading and writing overlapped."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..cohort.directory_names import disambiguate_names
from ..cohort.output_directory import BatchItemResult, OutputDirectory
from ..export.kinds import parse_export_kinds
from ..io.discovery import find_scans
from ..io.readers import PathSource, get_scan_name, read_scan
from ..models.loading import compute_model_version, loads_without_keras
from ..networks.device import DeviceChoice
from ..utils.callbacks import ProgressCallback, WarningCallback, ignore_progress, log_warning
from ..utils.errors import InputError
from .given_entries import NO_GIVEN_ENTRIES, GivenEntries
from .result_finder import ResultFinder, ScanInput
from .scan_processor import ScanProcessor

# An invalid header is rejected within this time, before a slow back end starts to load.
QUICK_READ_TIMEOUT_S = 0.7


def segment_batch(
    inputs: PathSource | Iterable[PathSource | ScanInput],
    output: PathSource,
    model: PathSource = "bundled",
    device: DeviceChoice = "auto",
    cleanup: bool = True,
    tumor_at: Sequence[Sequence[float]] = (),
    overwrite: bool = False,
    progress: ProgressCallback = ignore_progress,
    on_item_finished: Callable[[BatchItemResult], None] = lambda result: None,
    series: str | None = None,
    export: Sequence[str] = (),
    notify: WarningCallback = log_warning,
    phases: Sequence[PathSource] = (),
    entries: GivenEntries = NO_GIVEN_ENTRIES,
    on_inputs_listed: Callable[[int], None] = lambda count: None,
    outlines_only: bool = False,
    background_at: Sequence[Sequence[float]] = (),
) -> list[BatchItemResult]:
    """Segment each scan into `output/<name>/`, and update the cohort's summaries.

    While one scan is segmented, the next is read and the previous is written. A scan or an export
    that fails is reported in its result, and does not stop the others.

    Args:
        inputs: Scans, or directories to search for scans.
        output: The output directory.
        model: "bundled", "paper" or a model directory.
        device: As for `segment`.
        cleanup: As for `segment`.
        tumor_at: As for `segment`. For a single scan only.
        overwrite: Whether to segment again over an edited mask or another model's result.
        progress: Called with the name of each stage and the completed fraction of the batch.
        on_item_finished: Called with each scan's result, in order.
        series: The DICOM series to read, as for `read_scan`.
        export: Export kinds to write besides the mask and the measurements.
        notify: Called for each message about the user's files.
        phases: As for `segment`. For a single scan only.
        entries: User inputs for every case.
        on_inputs_listed: Called once with the number of scans.
        outlines_only: As for `segment`.
        background_at: As for `segment`. For a single scan only.

    Returns:
        The result of each scan, in order.

    Raises:
        InputError: If the arguments are invalid or the model cannot be loaded.
        OSError: If `output` is not writable.
    """
    parse_export_kinds(export)
    scans = _list_scans([inputs] if isinstance(inputs, str | os.PathLike) else inputs, Path(output))
    if (tumor_at or background_at) and len(scans) > 1:
        option = "--tumor-at" if tumor_at else "--background-at"
        raise InputError(option, f"a point belongs to one scan, and there are {len(scans)}")
    if phases and len(scans) > 1:
        raise InputError("--phase", f"a phase belongs to one scan, and there are {len(scans)}")
    if phases and outlines_only:
        raise InputError("--phase", "cannot go with --outlines-only, which analyzes no phase")
    entries.validate(len(scans))
    on_inputs_listed(len(scans))
    phase_scans, version = (
        [read_scan(path) for path in phases],
        compute_model_version(model, progress),
    )
    output_directory = OutputDirectory(Path(output), scans)
    processor = ScanProcessor(
        finder=ResultFinder(output_directory, scans, series, overwrite),
        model=model,
        model_version=version,
        device=device,
        cleanup=cleanup,
        tumor_at=tumor_at,
        background_at=background_at,
        overwrite=overwrite,
        export_kinds=export,
        notify=notify,
        phase_scans=phase_scans,
        entries=entries,
        outlines_only=outlines_only,
    )
    read_timeout_s = 0 if loads_without_keras(model, device) else QUICK_READ_TIMEOUT_S
    results: list[BatchItemResult] = []
    pending_writes: list[Future[BatchItemResult]] = []

    def collect_finished_writes(max_pending: int) -> None:
        while pending_writes and (len(pending_writes) > max_pending or pending_writes[0].done()):
            results.append(pending_writes.pop(0).result())
            on_item_finished(results[-1])

    def report_progress(scan_index: int, stage: str, fraction: float) -> None:
        collect_finished_writes(max_pending=1)
        progress(stage, (scan_index + fraction) / len(scans))

    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        pending_reads = [reader.submit(processor.read_input, scan) for scan in scans[:1]]
        try:
            for index in range(len(scans)):
                report_progress(index, "Reading the scan", 0.0)
                if wait(pending_reads, read_timeout_s).not_done:
                    processor.loaded_model  # noqa: B018
                if index + 1 < len(scans):
                    pending_reads.append(reader.submit(processor.read_input, scans[index + 1]))
                task = pending_reads.pop(0).result()
                processor.segment_scan(task, partial(report_progress, index))
                pending_writes.append(writer.submit(processor.write_result, task))
                # Frees the scan as soon as it is written.
                del task
            collect_finished_writes(max_pending=0)
        finally:
            wait(pending_writes)
            output_directory.update_summaries(results, notify)
    if entries.clinical:
        entries.clinical.report_unused_rows((result.name for result in results), notify)
    return results


def _list_scans(
    inputs: Iterable[PathSource | ScanInput], output_directory: Path
) -> list[ScanInput]:
    scans = []
    for source in inputs:
        if isinstance(source, ScanInput):
            scans.append(source)
        else:
            paths = find_scans(Path(source), output_directory)
            scans += [ScanInput(get_scan_name(path), path) for path in paths]
    names = disambiguate_names([scan.name for scan in scans], [scan.path for scan in scans])
    return [replace(scan, name=name) for scan, name in zip(scans, names, strict=True)]
