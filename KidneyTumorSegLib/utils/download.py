"""Resumable HTTP download of a public file. No data about the user or their scans is sent."""

import http.client
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from .callbacks import ProgressCallback, ignore_progress
from .errors import KidneyTumorSegError

DOWNLOAD_CHUNK_BYTES = 1 << 20
DOWNLOAD_TIMEOUT_S = 60


class DownloadError(KidneyTumorSegError):
    """A download that failed, or whose content failed verification."""


def download_file(url: str, path: Path, progress: ProgressCallback = ignore_progress) -> None:
    """Download `url` to `path`, resuming an interrupted transfer.

    Args:
        url: The address of the file.
        path: The destination, which is created only when the transfer is complete. If it already
            exists, nothing is downloaded.
        progress: Called after each chunk.

    Raises:
        DownloadError: The request failed or the response was truncated.
    """
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f"{path.name}.part")
    try:
        _download_remaining_bytes(url, partial_path, partial(progress, f"Downloading {path.name}"))
    except (OSError, http.client.HTTPException) as error:
        if (
            isinstance(error, HTTPError)
            and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
        ):
            partial_path.unlink(missing_ok=True)
        raise DownloadError(f"{url}: the download failed ({error}); try again") from error
    partial_path.replace(path)


def _download_remaining_bytes(
    url: str, partial_path: Path, report_fraction: Callable[[float], None]
) -> None:
    """Append to `partial_path`, or overwrite it if the server ignores the Range header."""
    received_bytes = partial_path.stat().st_size if partial_path.exists() else 0
    request = Request(url, headers={"Range": f"bytes={received_bytes}-"} if received_bytes else {})
    with urlopen(request, timeout=DOWNLOAD_TIMEOUT_S) as response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            received_bytes = 0
        total_bytes = received_bytes + (response.length or 0)
        with partial_path.open("ab" if received_bytes else "wb") as file:
            while chunk := response.read(DOWNLOAD_CHUNK_BYTES):
                received_bytes += file.write(chunk)
                report_fraction(received_bytes / max(received_bytes, total_bytes))
    if received_bytes < total_bytes:
        raise http.client.HTTPException(f"cut off at {received_bytes} of {total_bytes} bytes")
