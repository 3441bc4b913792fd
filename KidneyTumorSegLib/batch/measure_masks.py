"""Measuring a batch of mask files, optionally into an output directory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..case.case import Case
from ..case.hashing import hash_scan
from ..case.scan_identity import is_recorded_scan, validate_recorded_scan
from ..cohort.directory_names import disambiguate_names
from ..cohort.output_directory import BatchInput, BatchItemResult, OutputDirectory
from ..export.kinds import MASK_FILE_NAMES
from ..io.readers import MASK_FILE_NAME, get_scan_name, read_mask_file, read_scan
from ..measurement.input_checks import find_slice_gaps, format_slice_gaps
from ..planning.nephrometry.scores import ScoreOverrides
from ..storage.case_file import CASE_FILE_NAME
from ..storage.result_directory import ResultDirectory, validate_label_numbering
from ..storage.save_rules import merge_stored_case
from ..storage.saving import ExportError, save_case
from ..utils.callbacks import WarningCallback, log_warning
from ..utils.errors import InputError, format_failure
from .given_entries import NO_GIVEN_ENTRIES, GivenEntries
from .surgical_inputs import SurgicalInputs

# A mask with fewer gaps is measured, with the warning `empty_slices`.
MAX_SLICE_GAP_COUNT = 3


@dataclass(frozen=True)
class MeasureOptions:
    """The options of `measure` and `plan`. A default leaves the case's stored value."""

    ct: Path | None = None
    series: str | None = None
    entries: GivenEntries = NO_GIVEN_ENTRIES
    overrules: ScoreOverrides = field(default_factory=dict)
    exports: tuple[str, ...] = ()
    report_tumor: int | None = None
    overwrite: bool = False
    labels: tuple[str, ...] = ()
    surgical_inputs: SurgicalInputs = field(default_factory=SurgicalInputs)


def measure_masks(
    masks: Sequence[Path],
    output_directory: Path | None,
    options: MeasureOptions,
    notify: WarningCallback = log_warning,
) -> Iterator[BatchItemResult]:
    """Measure each mask. An input that fails does not stop the others.

    Args:
        masks: Mask files, directories of structures, or result directories.
        output_directory: Where to save each case and the cohort's summaries. None saves nothing.
        options: The command's options.
        notify: Called for each message about the user's files.

    Yields:
        The result of each input, in order.
    """
    paths = [path / MASK_FILE_NAME if _is_result_directory(path) else path for path in masks]
    names = disambiguate_names([get_mask_name(path) for path in paths], paths)
    inputs = list(map(BatchInput, names, paths))
    output = OutputDirectory(output_directory, inputs) if output_directory else None
    results: list[BatchItemResult] = []
    try:
        for batch_input, argument, path in zip(inputs, masks, paths, strict=True):
            # For a result directory no file is preferred, so an edited one is selected.
            preferred_name = path.name if path == argument else None
            try:
                result = _measure_mask(batch_input, path, preferred_name, output, options, notify)
            except (InputError, OSError, MemoryError) as error:
                name = batch_input.name
                if output:
                    name = _get_result_name(path, output) or output.get_failure_name(batch_input)
                result = BatchItemResult(name, path, error=format_failure(path, error))
            results.append(result)
            yield result
    finally:
        if output:
            output.update_summaries(results, notify)
    if clinical := options.entries.clinical:
        clinical.report_unused_rows((result.name for result in results), notify)


def get_mask_name(path: Path) -> str:
    """Return the file name without its extension, or the parent's name for an exported mask."""
    if path.name in MASK_FILE_NAMES:
        return path.resolve().parent.name
    name = get_scan_name(path)
    return name[: -len(".seg")] if name.lower().endswith(".seg") else name


def _is_result_directory(path: Path) -> bool:
    return (path / MASK_FILE_NAME).is_file() or (path / CASE_FILE_NAME).is_file()


def _get_result_name(path: Path, output: OutputDirectory) -> str | None:
    """Return the name of the result in `output` that `path` is a mask file of, if any."""
    directory = path.resolve().parent
    is_inside = path.name in MASK_FILE_NAMES and directory.parent == output.path.resolve()
    return directory.name if is_inside else None


def _measure_mask(
    batch_input: BatchInput,
    path: Path,
    preferred_name: str | None,
    output: OutputDirectory | None,
    options: MeasureOptions,
    notify: WarningCallback,
) -> BatchItemResult:
    def save_result(case: Case, directory: ResultDirectory) -> BatchItemResult:
        name = directory.path.name
        case = _apply_options(case, options, name, directory)
        # With its mask, a result can be opened, compared and measured again without the input.
        kinds = ("json" if directory.mask_files else "nifti", *options.exports)
        try:
            case = save_case(case, directory, kinds, notify)
        except ExportError as error:
            return BatchItemResult(name, path, error.saved_case.measurements, error=str(error))
        return BatchItemResult(name, path, case.measurements)

    if (
        output
        and (name := _get_result_name(path, output))
        and (path.is_file() or not preferred_name)
    ):
        with output.lock(name):
            directory = ResultDirectory(output.path / name)
            case = directory.load_case(None, preferred_name, options.labels, notify)
            return save_result(case, directory)
    case = _load_case(path, preferred_name, options, notify)
    case = case.with_provenance(source_sha256=batch_input.source_sha256)
    if output is None:
        measurements = _apply_options(case, options, batch_input.name).measurements
        return BatchItemResult(batch_input.name, path, measurements)

    def belongs_to_input(directory: ResultDirectory) -> bool:
        same_path = directory.record.provenance.source_sha256 == batch_input.source_sha256
        return options.overwrite or same_path or directory.was_saved_with_mask(case)

    with output.claim_result_directory(batch_input, belongs_to_input) as directory:
        return save_result(case, directory)


def _load_case(
    path: Path, preferred_name: str | None, options: MeasureOptions, notify: WarningCallback
) -> Case:
    """Load a mask file as a case, with its record if the file is in a result directory."""
    is_exported_mask = path.name in MASK_FILE_NAMES and (path.is_file() or not preferred_name)
    if is_exported_mask and (directory := ResultDirectory(path.parent)).has_case:
        case = directory.load_case(None, preferred_name, options.labels, notify)
        if not directory.was_saved_with_mask(case):
            notify(
                f"The other files in {directory.path} show an earlier mask until you measure it"
                f" with -o {directory.path.parent}"
            )
        return case
    file = read_mask_file(path, options.labels)
    case = Case(file.labels, other_segments=file.other_segments)
    validate_label_numbering(case, file, path)
    if len(gaps := find_slice_gaps(case.instances.labels)) > MAX_SLICE_GAP_COUNT:
        cause = f"has {format_slice_gaps(gaps)}, as from sparse contours; fill between the slices"
        raise InputError(path, cause)
    return case


def _apply_options(
    case: Case, options: MeasureOptions, result_name: str, directory: ResultDirectory | None = None
) -> Case:
    """Return the case with its CT, the data stored in `directory`, and the options' user inputs."""

    def merge_with_stored_case(case: Case) -> Case:
        return merge_stored_case(case, directory) if directory else case

    if options.ct:
        series = options.series or merge_with_stored_case(case).record.provenance.series
        case = replace(case, ct=read_scan(options.ct, min_slices=1, series=series))
    case = merge_with_stored_case(case)
    if case.model:
        validate_recorded_scan(case, options.ct)
    elif not options.overwrite:
        validate_recorded_scan(case, options.ct, "give that scan, or replace it with --overwrite")
    elif case.ct and not is_recorded_scan(case):
        case = case.with_provenance(scan_sha256=hash_scan(case.ct), series=case.ct.series)
    if options.series and not case.model:
        case = case.with_provenance(series=options.series)
    case = options.entries.apply_to_case(case, result_name)
    case = options.surgical_inputs.apply_to_case(case)
    return case.entering(overrules=options.overrules, report_tumor=options.report_tumor)
