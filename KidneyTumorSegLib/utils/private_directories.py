"""Temporary directories for patient data, which do not outlast a killed process for long.

Each contains a lock file that its process holds open. The operating system releases that lock at
any kind of exit, so a later process can tell an abandoned directory from one in use.
"""

import shutil
import signal
import sys
import tempfile
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

DIRECTORY_PREFIX = "kidney-tumor-seg-"
LOCK_FILE_NAME = ".owner.lock"

_live_paths: set[Path] = set()


class PrivateDirectory:
    """A directory that only this user can read. As a context manager, it yields `path`."""

    def __init__(self) -> None:
        _remove_abandoned_directories_once()
        self.path = Path(tempfile.mkdtemp(prefix=DIRECTORY_PREFIX))
        _live_paths.add(self.path)
        lock_file = (self.path / LOCK_FILE_NAME).open("wb", buffering=0)
        with suppress(OSError):
            _lock_file(lock_file)
        self._finalizer = weakref.finalize(self, _release_directory, self.path, lock_file)

    def cleanup(self) -> None:
        """Remove the directory. This also happens at garbage collection, and at a normal exit."""
        self._finalizer()

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *exception_info: object) -> None:
        self.cleanup()


def remove_abandoned_directories() -> None:
    """Remove each private directory whose process has ended."""
    for path in set(Path(tempfile.gettempdir()).glob(f"{DIRECTORY_PREFIX}*")) - _live_paths:
        lock_path = path / LOCK_FILE_NAME
        # Any step fails for a directory that is in use, or that belongs to another user.
        with suppress(OSError):
            # A directory with only its lock file is new, and may not be locked yet.
            if path.is_symlink() or all(child == lock_path for child in path.iterdir()):
                continue
            if sys.platform == "win32":
                lock_path.unlink()
            else:
                with lock_path.open("r+b") as lock_file:
                    _lock_file(lock_file)
            shutil.rmtree(path)


_remove_abandoned_directories_once = cache(remove_abandoned_directories)


def install_termination_handler() -> None:
    """Make SIGTERM remove this process's directories before it ends the process."""

    def handle_signal(signal_number: int, _frame: object) -> None:
        for path in list(_live_paths):
            # After the rename, a thread that is still extracting can add no file.
            with suppress(OSError):
                shutil.rmtree(path.rename(f"{path}-removed"))
        signal.signal(signal_number, signal.SIG_DFL)
        signal.raise_signal(signal_number)

    signal.signal(signal.SIGTERM, handle_signal)


def _lock_file(file: BinaryIO) -> None:
    """Lock without blocking. Windows needs no lock, because an open file cannot be deleted."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _release_directory(path: Path, lock_file: BinaryIO) -> None:
    lock_file.close()
    shutil.rmtree(path, ignore_errors=True)
    _live_paths.discard(path)
