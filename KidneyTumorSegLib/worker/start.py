"""Run as `python -I start.py DIRECTORY`. Isolated mode omits the library from `sys.path`."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # As in the CLI: OpenBLAS's threads would only compete with the library's thread pool.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
    from KidneyTumorSegLib.worker.server import serve_requests

    serve_requests(Path(sys.argv[1]))
