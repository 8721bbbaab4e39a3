"""Start local workers quickly: on Linux one process imports and compiles, and the workers are its forks.

This module imports nothing heavy, so that process gets going while the client does its own imports.
"""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    # By default each block-sized array goes back to the kernel and is faulted in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
    "MALLOC_ARENA_MAX": "1",
}


def start_method() -> str:
    """Windows cannot fork, and on macOS a fork is unsafe once the numeric libraries have loaded."""
    return "forkserver" if sys.platform == "linux" else "spawn"


@contextmanager
def worker_environment() -> Iterator[None]:
    """Processes started meanwhile are tuned as workers, and import what this one would.

    Python would look in the working folder first, and take a user's `random.py` for its own.
    """
    settings = {**WORKER_ENVIRONMENT, "PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C reaches the whole process group. Processes started meanwhile leave it to the client."""
    if threading.current_thread() is threading.main_thread():
        on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, on_interrupt)
        return
    # Another thread may only block the signal. The tracker goes first, since starting it lifts the block.
    from multiprocessing import resource_tracker

    with worker_environment():
        resource_tracker.ensure_running()
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def start_early(preload: str) -> None:
    if start_method() != "forkserver":
        return
    from multiprocessing import forkserver

    with _uninterrupted(), worker_environment():
        forkserver.set_forkserver_preload([preload])
        forkserver.ensure_running()
