"""Names for result directories that are valid on every platform and unique within a batch."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

# Those of Windows, which forbids the most. Surrogates represent file-name bytes that are not UTF-8.
FORBIDDEN_CHARACTER_PATTERN = re.compile(r'[<>:"/\\|?*\x00-\x1f\ud800-\udfff]')
# Windows device names, and the files at the top of an output directory.
RESERVED_NAME_PATTERN = re.compile(
    r"(?=(con|prn|aux|nul|com\d|lpt\d) *(\.|$)|(summary|tumors).*\.csv$|index.*\.html$)",
    re.IGNORECASE,
)


def sanitize_name(name: str) -> str:
    """Replace forbidden characters with underscores, and prefix a reserved name with one."""
    name = FORBIDDEN_CHARACTER_PATTERN.sub("_", name).strip(". ") or "scan"
    return f"_{name}" if RESERVED_NAME_PATTERN.match(name) else name


def disambiguate_names(names: Sequence[str], paths: Sequence[Path | None]) -> list[str]:
    """Prefix duplicate names with the parent directories in which their paths differ.

    Args:
        names: The name of each input.
        paths: The path of each input, if it has one.

    Returns:
        The sanitized names: `smith_ct` and `jones_ct` for `smith/ct.nii` and `jones/ct.nii`.
    """
    parents = [Path(os.path.abspath(path)).parent.parts if path else () for path in paths]
    indices_by_name = defaultdict(list)
    for index, name in enumerate(names):
        if paths[index]:
            indices_by_name[name.casefold()].append(index)
    unique_names = list(names)
    for indices in indices_by_name.values():
        counts = Counter(item for index in indices for item in enumerate(parents[index]))
        for index in indices:
            parts = enumerate(parents[index])
            distinct_parts = [part for depth, part in parts if counts[depth, part] < len(indices)]
            unique_names[index] = "_".join([*distinct_parts, names[index]])
    return [sanitize_name(name) for name in unique_names]


def iter_candidate_names(name: str, path: Path | None = None) -> Iterator[str]:
    """Yield `name`, then `name` prefixed with the input's parent, then `name-2`, `name-3`, ..."""
    yield name
    parent_name = sanitize_name(Path(os.path.abspath(path)).parent.name) if path else name
    if not name.startswith(parent_name):
        yield f"{parent_name}_{name}"
    yield from (f"{name}-{number}" for number in count(2))
