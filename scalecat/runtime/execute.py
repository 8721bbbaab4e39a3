"""Run batches of tasks on the caller's Dask client if there is one, and on threads otherwise.

The tasks of a pass that has ended early are stopped in the process that runs them, because
Dask reports the first error while other tasks are still running. The caller then removes the work folder,
and a task that wrote afterwards would leave a part of the user's texts behind.
"""

import asyncio
import os
import sys
import threading
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache, partial
from itertools import cycle, islice
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

import dask
from dask.base import get_scheduler, normalize_token
from dask.callbacks import Callback
from dask.local import get_sync
from dask.optimization import cull
from dask.task_spec import DataNode
from dask.threaded import get as threaded_get
from dask.typing import Key
from dask.utils import parse_timedelta
from threadpoolctl import ThreadpoolController

from scalecat.errors import RunError
from scalecat.runtime.allocation import allowed_cores
from scalecat.runtime.blocks import Graph
from scalecat.runtime.forkserver import fork_safe_lock
from scalecat.runtime.progress import Progress

if TYPE_CHECKING:
    from distributed import Client, Future

PAUSED_SECONDS = 60
NO_WORKER_SECONDS = 600  # a batch queue or an autoscaler may take a while
NO_WORKER_SETTING = "scalecat.no-worker-timeout"  # in Dask's configuration, for a longer wait
ANSWER_SECONDS = 30

_changed = threading.Condition(fork_safe_lock())
_running: list[Key] = []  # the pass of each block that is being worked on
_stopped: set[Key] = set()
WINDOW = 2  # batches on the cluster at once, so that workers begin the next while the last tasks of one end
LAST_TASK_SECONDS = 10  # the longest wait for the workers of a pass that has ended early

_in_this_thread = ContextVar("in_this_thread", default=False)

_limit_lock, _limit_users, _limit = fork_safe_lock(), 0, ExitStack()


def lost_scheduler() -> RunError:
    return RunError("The connection to the Dask scheduler was lost. Bring the cluster back")


def workers_of(client: "Client") -> dict[str, Any]:
    try:
        return dict(client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=ANSWER_SECONDS)["workers"])
    except (OSError, RuntimeError, AttributeError):  # a closed client has no `scheduler`
        raise lost_scheduler() from None


class Watchdog:
    """Notices a cluster that will never finish. Make a new one whenever a task ends, and `check` it while none does."""

    def __init__(self, client: "Client") -> None:
        self.client = client
        self.had_workers = self.none_paused = time.monotonic()

    def check(self) -> dict[str, Any]:
        workers, now = workers_of(self.client), time.monotonic()
        paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
        self.had_workers = now if workers else self.had_workers
        self.none_paused = self.none_paused if paused else now
        if now - self.none_paused > PAUSED_SECONDS:
            raise RunError(
                f"The worker {paused[0]} has been paused for lack of memory for {PAUSED_SECONDS} seconds. "
                "Restart it with a higher --memory-limit, or lower --block-size"
            )
        # This is read each time, so that whoever knows that no worker will come can end the wait.
        patience = parse_timedelta(dask.config.get(NO_WORKER_SETTING, NO_WORKER_SECONDS))
        if now - self.had_workers > patience:
            raise RunError(
                f"The cluster has had no worker for {patience:g} seconds. Start one, "
                "or wait longer with DASK_SCALECAT__NO_WORKER_TIMEOUT=2h"
            )
        return workers


@contextmanager
def working_on(pass_key: Key) -> Iterator[None]:
    """Wraps the work on one block."""
    with _changed:
        if pass_key in _stopped:
            raise RuntimeError("This pass has been stopped.")
        _running.append(pass_key)
    try:
        yield
    finally:
        with _changed:
            _running.remove(pass_key)
            _changed.notify_all()


def stop(pass_key: Key) -> None:
    """Let no further block of the pass begin, and wait for those that have begun."""
    with _changed:
        _stopped.add(pass_key)
        _changed.wait_for(lambda: pass_key not in _running)


@contextmanager
def in_this_thread() -> Iterator[None]:
    """Keep small work off the cluster. Dask's own setting would hold for all threads."""
    token = _in_this_thread.set(True)
    try:
        yield
    finally:
        _in_this_thread.reset(token)


def _on_threads(graph: Graph, keys: list[Key], num_workers: int, callbacks: list[tuple]) -> Any:
    """Each batch has a pool of its own. Dask's lasting pool has no threads after a fork, and would wait for ever."""
    pool = ThreadPoolExecutor(num_workers)
    try:
        return threaded_get(graph, keys, pool=pool, callbacks=callbacks)
    finally:
        pool.shutdown(wait=False)


def _leave_cluster() -> None:
    """A forked child inherits the client, but not the thread that speaks for it. So the child works on threads."""
    if dask.config.get("scheduler", None) == "dask.distributed":
        dask.config.set(scheduler="threads")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_cluster)


def _scheduler() -> Callable:
    if _in_this_thread.get():
        return get_sync
    if "distributed" not in sys.modules and not dask.config.get("scheduler", None):
        return _on_threads  # there can be no client, and `get_scheduler` would import distributed to look for one
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        chosen = get_scheduler()
        return _on_threads if chosen in (None, threaded_get) else chosen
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
    return max(1, sum(_threads(client).values()))


def _threads(client: "Client") -> dict[str, int]:
    return {address: worker["nthreads"] for address, worker in workers_of(client).items()}


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _hand_over_thread_pools() -> None:
    """threadpoolctl obeys only the thread that last set a limit, until that thread leaves a `with` block."""
    with _thread_pools().limit(limits=None):
        pass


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


class Batch(NamedTuple):
    graph: Graph
    keys: Sequence[Key]  # whose values are wanted
    work: Mapping[Key, int]  # how far each task over blocks advances the progress


def execute(shared: DataNode, batches: Iterable[Batch], progress: Progress) -> Generator[Any, None, None]:
    """Yield the values of the batches' keys, in order. Any task may refer to `shared`, which is sent once.

    The key of `shared` names the pass. If the pass ends early, its tasks are stopped before the caller goes on.
    """
    client = current_client()
    if client is None:
        for batch in batches:
            yield from _run_here(shared, batch, progress)
        return

    from distributed import KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    window = _Window(client, shared, progress)
    try:
        with one_blas_thread() if client.scheduler.address.startswith("inproc") else nullcontext():
            yield from window.run(iter(batches))
    except KilledWorker:
        raise RunError(
            f"Several workers died in turn on one task of the stage `{progress.stage}`, most likely for lack of "
            "memory. Raise --memory-limit or lower --block-size"
        ) from None
    except (CancelledError, CommClosedError, ClosedClientError):
        raise lost_scheduler() from None
    finally:
        window.close()


def _run_here(shared: DataNode, batch: Batch, progress: Progress) -> Sequence[Any]:
    def task_ended(key: Key, *_: object) -> None:
        if key in batch.work:
            progress.advance(batch.work[key])

    # A `with Callback` would also hear of the passes of other threads.
    callbacks = [*Callback.active, (None, None, None, task_ended, None)]
    graph = _needed(shared, batch)
    with one_blas_thread():
        try:
            return list(_scheduler()(graph, list(batch.keys), num_workers=parallelism(), callbacks=callbacks))
        except BaseException:
            stop(shared.key)
            raise


def _needed(shared: DataNode, batch: Batch) -> dict[Key, Any]:
    return dict(cull({**batch.graph, shared.key: shared}, list(batch.keys))[0])


class _OneOffGraph(dict[Key, Any]):
    """Dask's client names a graph by hashing every task and its data, which takes longer than all its other work."""


normalize_token.register(_OneOffGraph, lambda graph: uuid.uuid4().hex)


class _Window:
    """The batches of one pass that are on the cluster."""

    def __init__(self, client: "Client", shared: DataNode, progress: Progress) -> None:
        self.client, self.shared, self.progress = client, shared, progress
        self.batches: deque[Batch] = deque()
        self.futures: dict[Key, Future] = {}  # a future pins its result on the worker, and partial sums are large
        self.wanted: set[Key] = {shared.key}
        self.unfinished: dict[Key, int] = {}
        self.ended: SimpleQueue[Future] = SimpleQueue()

    def run(self, batches: Iterator[Batch]) -> Iterator[Any]:
        for batch in islice(batches, WINDOW):
            self._submit(batch)
        while self.batches:
            values = self._collect(self.batches.popleft())
            if (following := next(batches, None)) is not None:
                self._submit(following)
            yield from values

    def close(self) -> None:
        while self.futures:  # or a traceback would keep the other tasks going
            self.futures.popitem()[1].release()
        if self.unfinished and self.client.status == "running":
            # In a thread, so that each worker goes on answering the scheduler.
            stop_everywhere = partial(self.client.run, asyncio.to_thread, stop, self.shared.key, on_error="ignore")
            with suppress(OSError, RuntimeError, CancelledError):  # the cluster is gone, or does not answer in time
                self.client.sync(stop_everywhere, callback_timeout=LAST_TASK_SECONDS)

    def _submit(self, batch: Batch) -> None:
        graph = _OneOffGraph(_needed(self.shared, batch))
        watched = {**dict.fromkeys(batch.keys, 0), **batch.work}
        if self.futures:
            del graph[self.shared.key]
            keys, placement = list(watched), {}
        else:
            keys, placement = [*watched, self.shared.key], self._placement(batch)
        with dask.annotate(**placement):
            # Without `fifo_timeout`, a later batch would have the same priority as an earlier one.
            self.futures.update(zip(keys, self.client.get(graph, keys, sync=False, fifo_timeout="0ms")))
        for key in watched:
            self.futures[key].add_done_callback(self.ended.put)
        self.unfinished.update(watched)
        self.wanted.update(batch.keys)
        self.batches.append(batch)

    def _placement(self, batch: Batch) -> dict[str, Any]:
        """Dask itself spreads more than two tasks a thread. Fewer would all go to the holder of `shared`."""
        if any(batch.graph[key].dependencies != {self.shared.key} for key in batch.work):  # type: ignore[attr-defined]
            return {}  # these tasks read a Dask array, and should run where its chunks are
        threads = _threads(self.client) if len(batch.work) > 1 else {}
        if len(threads) < 2 or len(batch.work) > 2 * sum(threads.values()):
            return {}
        turns = ([worker] for worker in cycle(threads))
        return {"workers": defaultdict(list, zip(batch.work, turns)).__getitem__, "allow_other_workers": True}

    def _collect(self, batch: Batch) -> list[Any]:
        for key in (*batch.work, *batch.keys):
            while key in self.unfinished:
                self._note(self._next_ended())
        values = list(self.client.gather([self.futures[key] for key in batch.keys]))
        for key in batch.keys:
            self.futures.pop(key).release()
        self.wanted.difference_update(batch.keys)
        return values

    def _next_ended(self) -> "Future":
        watchdog = Watchdog(self.client)
        while True:
            try:
                return self.ended.get(timeout=2)
            except Empty:
                pass
            watchdog.check()

    def _note(self, future: "Future") -> None:
        if future.status in ("error", "cancelled"):
            future.result()
        if amount := self.unfinished.pop(future.key):
            self.progress.advance(amount)
        if future.key not in self.wanted:
            self.futures.pop(future.key).release()
