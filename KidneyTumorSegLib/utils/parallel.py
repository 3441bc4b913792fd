"""Thread pools for work that releases the GIL, such as numpy operations and network inference."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

# More threads would contend for the GIL, and each one adds to peak memory.
MAX_THREAD_COUNT = 8


def parallel_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply `function` to each item in a pool with one thread per available CPU core.

    Returns:
        The results, in the order of `items`.
    """
    # The affinity mask of a cluster job may allow fewer cores than the machine has.
    core_count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with ThreadPoolExecutor(min(core_count, MAX_THREAD_COUNT)) as pool:
        return list(pool.map(function, items))


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, so that it does not oversubscribe the cores under a thread pool."""
    # Imported lazily: Slicer imports this module and does not ship threadpoolctl.
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield


def run_concurrently[F, B](foreground: Callable[[], F], background: Callable[[], B]) -> tuple[F, B]:
    """Run two functions at the same time.

    Args:
        foreground: Runs in the calling thread, so it may report progress.
        background: Runs in a worker thread.

    Returns:
        The results of `foreground` and `background`.
    """
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(background)
        return foreground(), future.result()
