"""Builds the archive for Slicer's "Install from file", on Windows and Linux.

python tools/make_extension_zip.py [--slicer 5.12] [--output dist]
"""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

ROOT = Path(__file__).resolve().parents[1]
NAME = "KidneyTumorSeg"


def iter_module_files() -> Iterator[tuple[Path, str]]:
    """Yields each file, and its path in Slicer's scripted modules directory."""
    for base, pattern in (
        (ROOT / NAME, "**/*.py"),
        (ROOT, "KidneyTumorSegLib/**/*"),
        (ROOT, "Resources/Icons/*"),
        (ROOT, "Resources/UI/*"),
    ):
        for path in sorted(base.glob(pattern)):
            relative = path.relative_to(base)
            if path.is_file() and not any(
                part.startswith((".", "__pycache__")) for part in relative.parts
            ):
                yield path, relative.as_posix()


def format_description() -> str:
    """Returns the `.s4ext` text, from the metadata that Slicer's own build would use."""
    entry = json.loads((ROOT / f"{NAME}.json").read_text())
    cmake_fields = re.findall(
        r'set\(EXTENSION_(\w+) "(.+)"\)', (ROOT / "CMakeLists.txt").read_text()
    )
    fields = {"scm": entry["scm_type"], "scmurl": entry["scm_url"] or "NA", "enabled": "1"}
    fields |= {"category": entry["category"]} | {key.lower(): value for key, value in cmake_fields}
    return "".join(f"{key} {value}\n" for key, value in fields.items())


def build_archive(output: Path, slicer_version: str) -> Path:
    output.mkdir(parents=True, exist_ok=True)
    path, slicer = output / f"{NAME}-Slicer-{slicer_version}.zip", f"Slicer-{slicer_version}"
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.mkdir(NAME)
        archive.writestr(f"{NAME}/share/{slicer}/{NAME}.s4ext", format_description())
        archive.write(ROOT / "LICENSE.txt", f"{NAME}/share/{slicer}/{NAME}/LICENSE.txt")
        for source, name in iter_module_files():
            archive.write(source, f"{NAME}/lib/{slicer}/qt-scripted-modules/{name}")
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--slicer", default="5.12", help="Slicer's major and minor version")
    parser.add_argument("--output", type=Path, default=ROOT / "dist")
    arguments = parser.parse_args()
    print(build_archive(arguments.output, arguments.slicer))
