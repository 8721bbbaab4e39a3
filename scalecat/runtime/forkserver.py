"""Start local workers quickly: one process imports and compiles, and the workers are its forks.

This module imports nothing heavy, so that process gets going while the client does its own imports.
"""

import multiprocessing
import os
import signal

WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    # By default each block-sized array goes back to the kernel and is faulted in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
    "MALLOC_ARENA_MAX": "1",
}


def start_method() -> str:
    return "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"


def start_early(preload: str) -> None:
    if start_method() != "forkserver":
        return
    from multiprocessing import forkserver

    before = dict(os.environ)
    os.environ.update(WORKER_ENVIRONMENT)
    # Ctrl-C reaches the whole process group. Workers inherit this, and leave it to the client.
    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        forkserver.set_forkserver_preload([preload])
        forkserver.ensure_running()
    finally:
        signal.signal(signal.SIGINT, on_interrupt)
        os.environ.clear()
        os.environ.update(before)
