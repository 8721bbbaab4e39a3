"""Long work on the whole pile, in the background, with a state that a page can show."""

import shlex
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from scalecat.errors import ScalecatError, without_tokens
from scalecat.runtime.progress import watching
from scalecat.store.faults import explain
from scalecat.store.overwriting import forced, is_forced
from scalecat.web.live.commands import Commands

Run: TypeAlias = Callable[[list[str]], object]  # runs the words after `scalecat` in the calling thread, or raises

_one_at_a_time = threading.Lock()  # a command may start a cluster, and a process has one current cluster


def in_words(error: BaseException) -> str:
    if isinstance(error, ScalecatError):
        return str(error)
    return without_tokens(str(explain(error) or f"{type(error).__name__}: {error}"))


def shown(words: list[str]) -> str:
    return shlex.join(["scalecat", *map(without_tokens, words)])


class State(NamedTuple):
    status: str = "idle"  # or "running", "done", "failed"
    stage: str | None = None
    done: int = 0
    total: int = 0
    error: str | None = None


class Job:
    def __init__(self) -> None:
        self.state = State()
        self._is_forced = is_forced()  # a new thread would not know of --force
        self._thread: threading.Thread | None = None

    def wait(self, timeout: float | None = None) -> State:
        if self._thread:
            self._thread.join(timeout)
        return self.state

    def _start(self, work: Callable[[], None]) -> bool:
        """False, and nothing happens, if it is running already."""
        if self.state.status == "running":
            return False
        self.state = State("running", "start")
        self._thread = threading.Thread(target=self._do, args=(work,), daemon=True)
        self._thread.start()
        return True

    def _do(self, work: Callable[[], None]) -> None:
        try:
            with _one_at_a_time, forced(self._is_forced), watching(self._watch):
                work()
            self.state = State("done")
        except (Exception, SystemExit) as error:  # whatever it is, the page must not wait for ever
            self.state = State("failed", error=in_words(error))

    def _watch(self, event: dict[str, Any]) -> None:
        if "stage" in event:
            self.state = State("running", event["stage"], event["done"], event["total"])


class Finishing(Job):
    """Trains on the whole pile, and writes the model, the predictions and the report where `commands` says."""

    def __init__(self, commands: Commands, run: Run) -> None:
        super().__init__()
        self.commands, self._run = commands, run

    def start(self) -> bool:
        return self._start(self._finish)

    def shown_commands(self) -> list[str]:
        return list(map(shown, self.commands.finish()))

    def _finish(self) -> None:
        for words in self.commands.finish():
            self._run(words)
