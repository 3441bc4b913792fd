"""A subprocess whose output is read by polling."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path


class ChildProcess:
    """Redirects stdout and stderr to files in `logDirectory`, because a full pipe would block."""

    def __init__(
        self,
        command: Sequence[object],
        environment: Mapping[str, str],
        logDirectory: Path,
        mergeStderr: bool = False,
    ) -> None:
        self._stdoutFile, self._stderrFile = (
            logDirectory / "output.txt",
            logDirectory / "errors.txt",
        )
        self._readOffset = 0
        with self._stdoutFile.open("wb") as output, self._stderrFile.open("wb") as errors:
            self._process = subprocess.Popen(
                [str(argument) for argument in command],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT if mergeStderr else errors,
                bufsize=0,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def exitCode(self) -> int | None:
        return self._process.poll()

    def writeLine(self, line: str) -> None:
        assert self._process.stdin
        self._process.stdin.write(f"{line}\n".encode())

    def readNewLines(self) -> list[str]:
        """Returns the complete lines written to stdout since the previous call."""
        with self._stdoutFile.open("rb") as output:
            output.seek(self._readOffset)
            unreadBytes = output.read()
        completeLines = unreadBytes[: unreadBytes.rfind(b"\n") + 1]
        self._readOffset += len(completeLines)
        return completeLines.decode(errors="replace").splitlines()

    def readLastErrorLine(self) -> str:
        return self._stderrFile.read_bytes().decode(errors="replace").strip().rpartition("\n")[2]

    def kill(self) -> None:
        """Kills the process tree: PythonSlicer and a Windows venv's Python are only launchers."""
        if self.exitCode is None:
            if sys.platform == "win32":
                subprocess.run(
                    ["taskkill", "/F", "/T", "/PID", str(self.pid)],
                    capture_output=True,
                    creationflags=subprocess.CREATE_NO_WINDOW,
                )
                self._process.kill()
            else:
                os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()
