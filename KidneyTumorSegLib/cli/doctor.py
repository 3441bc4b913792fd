"""`kidney-tumor-seg doctor`."""

import os
import platform
from collections.abc import Iterator

import typer

from .. import __version__
from ..utils.errors import InputError

REPORTED_PACKAGES = (
    "onnxruntime",
    "tensorflow",
    "torch",
    "keras",
    "numpy",
    "scipy",
    "SimpleITK",
    "nibabel",
    "pydicom",
)


def run_doctor_command() -> None:
    """Print versions, device and models for a bug report, without paths or patient data."""
    for line in _iter_diagnostic_lines():
        typer.echo(line)


def _iter_diagnostic_lines() -> Iterator[str]:
    from importlib import metadata

    from ..models.loading import compute_model_version
    from ..models.manifest import MANIFEST_FILE_NAME
    from ..models.paper import get_paper_cache_directory
    from ..networks.device import choose_device, get_backend_name

    yield f"kidney-tumor-seg {__version__}"
    yield f"Python {platform.python_version()} on {platform.platform()}, {os.cpu_count()} cores"
    for package in REPORTED_PACKAGES:
        try:
            yield f"{package} {metadata.version(package)}"
        except metadata.PackageNotFoundError:
            yield f"{package} is not installed"
    for name in ("bundled", "paper"):
        if name == "paper" and not (get_paper_cache_directory() / MANIFEST_FILE_NAME).exists():
            yield "Model: paper is not downloaded"
            continue
        try:
            yield f"Model: {compute_model_version(name)}"
        except InputError as error:
            yield f"Model: {name} is corrupt: {error.cause}"
    try:
        yield f"Device: {choose_device(has_graphs=True)}"
    except ImportError as error:
        yield f"Device: none, because {get_backend_name()} cannot import {error.name}"
