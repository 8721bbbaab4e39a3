"""Stop the tasks of a pass that has ended early, in the process that runs them.

Dask reports the first error while other tasks are still running. The caller then removes the work folder,
and a task that wrote afterwards would leave a part of the user's texts behind.
"""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from dask.typing import Key

_changed = threading.Condition()
_running: list[Key] = []  # the pass of each block that is being worked on
_stopped: set[Key] = set()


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


async def stop_on_worker(pass_key: Key) -> None:
    """`stop`, while the worker goes on answering the scheduler."""
    await asyncio.to_thread(stop, pass_key)
