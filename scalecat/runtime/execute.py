"""Run a task graph on the caller's Dask client if there is one, and on threads otherwise."""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any

import dask
from dask.base import get_scheduler
from dask.local import get_sync
from dask.optimization import cull
from dask.threaded import get as threaded_get
from dask.typing import Key
from threadpoolctl import ThreadpoolController

from scalecat.errors import RunError
from scalecat.runtime.allocation import allowed_cores
from scalecat.runtime.blocks import Graph
from scalecat.runtime.progress import Progress
from scalecat.runtime.watchdog import Watchdog, lost_scheduler

if TYPE_CHECKING:
    from distributed import Client, as_completed

_in_this_thread = ContextVar("in_this_thread", default=False)


@contextmanager
def in_this_thread() -> Iterator[None]:
    """Keep small work off the cluster. Dask's own setting would hold for all threads."""
    token = _in_this_thread.set(True)
    try:
        yield
    finally:
        _in_this_thread.reset(token)


def _scheduler() -> Callable:
    if _in_this_thread.get():
        return get_sync
    if "distributed" not in sys.modules and not dask.config.get("scheduler", None):
        return threaded_get  # there can be no client, and `get_scheduler` would import distributed to look for one
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return get_scheduler() or threaded_get
    return get_sync  # this is itself a task, as under ParallelPostFit, and must not wait for a free worker


def current_client() -> "Client | None":
    client = getattr(_scheduler(), "__self__", None)
    if client is None:
        return None
    from distributed import Client

    return client if isinstance(client, Client) else None


def parallelism() -> int:
    client = current_client()
    if client is None:
        return dask.config.get("num_workers", None) or allowed_cores()
    return max(1, sum(client.nthreads().values()))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _hand_over_thread_pools() -> None:
    """threadpoolctl obeys only the thread that last set a limit, until that thread leaves a `with` block."""
    with _thread_pools().limit(limits=None):
        pass


_limit_lock, _limit_users, _limit = threading.Lock(), 0, ExitStack()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """As on a worker: tasks already fill the cores, and the order of addition stays the same.

    The limit holds for the whole process, so the first thread to come sets it and the last to leave lifts it.
    """
    global _limit_users
    with _limit_lock:
        if _limit_users == 0:
            _limit.callback(_thread_pools().limit(limits=1).restore_original_limits)
            _hand_over_thread_pools()
        _limit_users += 1
    try:
        yield
    finally:
        with _limit_lock:
            _limit_users -= 1
            if _limit_users == 0:
                _limit.close()
                _hand_over_thread_pools()


def execute(graph: Graph, keys: Sequence[Key], work: Mapping[Key, int], progress: Progress) -> list[Any]:
    """The values of `keys`. Progress advances by `work[key]` as each of those tasks ends."""
    graph, _ = cull(dict(graph), list(keys))
    client = current_client()
    if client is None:
        with one_blas_thread():
            values = _scheduler()(graph, list(keys), num_workers=parallelism())
        progress.advance(sum(work.values()))
        return list(values)

    from distributed import KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    try:
        return _on_cluster(client, graph, keys, work, progress)
    except KilledWorker:
        raise RunError(
            f"Several workers died in turn on one task of the stage `{progress.stage}`, most likely for lack of "
            "memory. Raise --memory-limit or lower --block-size"
        ) from None
    except (CancelledError, CommClosedError, ClosedClientError):
        raise lost_scheduler() from None


def _on_cluster(
    client: "Client", graph: Graph, keys: Sequence[Key], work: Mapping[Key, int], progress: Progress
) -> list[Any]:
    from distributed import as_completed

    futures = client.get(graph, [*keys, *(work.keys() - set(keys))], sync=False)
    wanted, pending = futures[: len(keys)], as_completed(futures)
    del futures  # a future pins its result on the worker, and partial sums are large
    try:
        while not pending.is_empty():
            watchdog = Watchdog(client)
            while not _wait(pending):
                watchdog.check()
            if (future := next(pending)).status in ("error", "cancelled"):
                future.result()
            if work.get(future.key):
                progress.advance(work[future.key])
        return list(client.gather(wanted))
    finally:
        wanted.clear()  # or a traceback would keep the other tasks going
        pending.clear()


def _wait(pending: "as_completed") -> bool:
    with pending.thread_condition:
        return bool(pending.thread_condition.wait_for(pending.has_ready, timeout=2))
