"""Serves requests sequentially, until standard input closes.

Each input line is a request ID: the name of a subdirectory with `request.json` and its arrays.
Each output line is a JSON object with that `id`, and one of `progress`, `result` and `error`.
"""

import json
import os
import shutil
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import TextIO

from ..utils.errors import KidneyTumorSegError
from ..utils.serialization import to_json_value
from .events import ErrorResponse


def serve_requests(directory: Path) -> None:
    """Serves the requests in `directory`. Deletes it and exits when standard input closes."""
    request_stream, response_stream = _detach_standard_streams()
    request_ids: SimpleQueue[str] = SimpleQueue()
    threading.Thread(
        target=_read_request_ids,
        args=(request_stream, response_stream, request_ids, directory),
        daemon=True,
    ).start()
    while True:
        request_id = request_ids.get()
        send = partial(_send_message, response_stream, request_id)
        try:
            _process_request(directory / request_id, send)
        except Exception as error:
            send("error", _create_error_response(error))


def _process_request(request_directory: Path, send: Callable[[str, object], None]) -> None:
    # Imported here, so that a missing package becomes an error response.
    from .handlers import handle_request
    from .messages import get_request_type
    from .serialization import REQUEST_FILE_NAME, deserialize_message, serialize_message

    envelope = json.loads((request_directory / REQUEST_FILE_NAME).read_bytes())
    request = deserialize_message(get_request_type(envelope["name"]), envelope["fields"])
    response = handle_request(request, partial(send, "progress"))
    send("result", serialize_message(response, request_directory))


def _detach_standard_streams() -> tuple[TextIO, TextIO]:
    """Returns private duplicates of stdin and stdout, and redirects the originals.

    Output of libraries would corrupt the protocol. On Windows, their import also hangs while
    another thread reads stdin.
    """
    request_stream = os.fdopen(os.dup(0), encoding="utf-8")
    response_stream = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return request_stream, response_stream


def _read_request_ids(
    request_stream: TextIO, response_stream: TextIO, request_ids: SimpleQueue[str], directory: Path
) -> None:
    for line in request_stream:
        request_ids.put(line.strip())
    # Slicer has exited or crashed: neither this process nor a copy of a scan may remain.
    _release_log_files((1, 2, response_stream.fileno()), directory)
    shutil.rmtree(directory, ignore_errors=True)
    os._exit(0)


def _release_log_files(descriptors: tuple[int, ...], directory: Path) -> None:
    """Closes and truncates this process's log files, which contain paths of patient data.

    Windows cannot delete an open file, and the launcher of a venv's Python keeps them open too.
    """
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    for descriptor in descriptors:
        os.dup2(null_descriptor, descriptor)
    for log in directory.glob("*.txt"):
        with suppress(OSError):
            os.truncate(log, 0)


def _send_message(response_stream: TextIO, request_id: str, kind: str, content: object) -> None:
    print(
        json.dumps({"id": request_id, kind: to_json_value(content)}),
        file=response_stream,
        flush=True,
    )


def _create_error_response(error: Exception) -> ErrorResponse:
    if isinstance(error, KidneyTumorSegError | OSError):
        return ErrorResponse(str(error))
    if isinstance(error, MemoryError):
        return ErrorResponse("Out of memory. Close other programs, or crop the CT to the abdomen.")
    if isinstance(error, ImportError):
        return ErrorResponse(f"The worker's Python lacks a package that it needs: {error}")
    # Only the stack trace is logged, because the message may contain a patient's file name.
    stack_trace = "".join(traceback.format_tb(error.__traceback__))
    return ErrorResponse(f"{type(error).__name__}: {error}", stack_trace)
