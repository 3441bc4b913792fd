"""The public `export_all` function: saving one case, and updating its cohort's summaries."""

from collections.abc import Iterable
from pathlib import Path

from ..case.case import Case
from ..export.kinds import DEFAULT_KINDS, get_export_kind
from ..io.readers import PathSource
from ..storage.save_rules import resolve_export_kinds, validate_overwrite
from ..storage.saving import save_case
from ..utils.callbacks import WarningCallback, log_warning
from .output_directory import lock_result_directory


def export_all(
    case: Case,
    directory: PathSource,
    kinds: str | Iterable[str] = DEFAULT_KINDS,
    overwrite: bool = False,
    notify: WarningCallback = log_warning,
) -> list[Path]:
    """Save a case in a result directory, with the given kinds of export.

    Args:
        case: The case to save.
        directory: The result directory, which is created if necessary.
        kinds: The values of `--export`. The default has neither the CT nor the DICOM objects,
            which name the patient. "all" adds those of them whose source is available.
        overwrite: Whether to replace another scan's result, or a mask that `case` was not loaded
            from.
        notify: Called for each file that is backed up, rewritten or removed.

    Returns:
        The sorted paths of the files of `kinds`.

    Raises:
        InputError: If a kind is unknown, or saving needs `overwrite`.
        ExportError: If some kinds failed. It is raised after everything else is saved.
    """
    requested_kinds = resolve_export_kinds(case, kinds)
    with lock_result_directory(Path(directory), notify) as result:
        if not overwrite:
            validate_overwrite(case, result)
        save_case(case, result, requested_kinds, notify)
    paths = result.path.iterdir()
    return sorted(path for path in paths if get_export_kind(path.name) in requested_kinds)
