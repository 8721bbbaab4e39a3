"""Long work on the whole pile, in the background, with a state that a page can show."""

import threading
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple

from scalecat.errors import ScalecatError, remembered_warnings, without_tokens
from scalecat.runtime.progress import watching
from scalecat.store.faults import explain
from scalecat.web.live.made import Made
from scalecat.web.live.pile_jobs import PileJobs

_one_at_a_time = threading.Lock()  # a job may start a cluster, and a process has one current cluster


def in_words(error: BaseException) -> str:
    if isinstance(error, ScalecatError):
        return str(error)
    return without_tokens(str(explain(error) or f"{type(error).__name__}: {error}"))


class JobState(NamedTuple):
    status: str = "idle"  # or "running", "done", "failed"
    stage: str | None = None
    done: int = 0
    total: int = 0
    error: str | None = None


class BackgroundJob:
    def __init__(self) -> None:
        self.state = JobState()
        self._context = copy_context()  # a new thread would know neither of --force nor of the terminal's watcher
        self._thread: threading.Thread | None = None

    def wait(self, timeout: float | None = None) -> JobState:
        if self._thread:
            self._thread.join(timeout)
        return self.state

    def _start(self, work: Callable[[], None]) -> bool:
        """False, and nothing happens, if it is running already."""
        if self.state.status == "running":
            return False
        self.state = JobState("running", "start")
        self._thread = threading.Thread(target=self._context.copy().run, args=(self._do, work), daemon=True)
        self._thread.start()
        return True

    def _do(self, work: Callable[[], None]) -> None:
        try:
            with _one_at_a_time, watching(self._watch):
                work()
            self.state = JobState("done")
        except (Exception, SystemExit) as error:  # whatever it is, the page must not wait for ever
            self.state = JobState("failed", error=in_words(error))

    def _watch(self, event: dict[str, Any]) -> None:
        if "stage" in event:
            self.state = JobState("running", event["stage"], event["done"], event["total"])


class FinishJob(BackgroundJob):
    """Trains on the whole pile, and writes the model, the predictions and the report where `jobs` says."""

    def __init__(self, made: Made) -> None:
        super().__init__()
        self._made = made

    def start(self, jobs: PileJobs, model_mark: str, mark: str) -> bool:
        return self._start(partial(self._finish, jobs, model_mark, mark))

    def _finish(self, jobs: PileJobs, model_mark: str, mark: str) -> None:
        self._made.note("finish", None)  # a failure halfway would leave files that do not belong together
        self._made.train(jobs, model_mark)
        with remembered_warnings() as warned:
            jobs.predict()
            jobs.write_report()
        self._made.note("finish", mark, [*self._made.warnings("model"), *warned])
