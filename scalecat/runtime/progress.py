"""Tell whoever is watching how far a stage has come. The library itself prints nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Watcher = Callable[[dict[str, Any]], None]
_watchers: ContextVar[tuple[Watcher, ...]] = ContextVar("watchers", default=())


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    token = _watchers.set((*_watchers.get(), watcher))
    try:
        yield
    finally:
        _watchers.reset(token)


def announce(**event: object) -> None:
    for watcher in _watchers.get():
        watcher(event)


class Progress:
    """One stage's count of documents or bytes, announced as it grows."""

    def __init__(self, stage: str, total: int, unit: str = "documents") -> None:
        self.stage, self.total, self.unit, self.done = stage, int(total), unit, 0
        self.advance(0)

    def advance(self, amount: int) -> None:
        self.done += int(amount)
        announce(stage=self.stage, done=self.done, total=self.total, unit=self.unit)
