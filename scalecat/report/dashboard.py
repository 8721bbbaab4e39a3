"""Tell the scheduler how a run is going, for the page /scalecat on the Dask dashboard."""

import asyncio
import time
import uuid
from contextlib import suppress
from typing import Any, cast
from urllib.parse import urljoin

from distributed import Client, Scheduler
from tornado.ioloop import IOLoop
from tornado.web import RequestHandler
from tornado.websocket import WebSocketClosedError, WebSocketHandler

from scalecat.report.markup import render

TOPIC = "scalecat"
ENDED_RUNS_SHOWN = 3
SILENT_SECONDS = 10
ENDINGS = {
    "finished": "has finished.",
    "failed": "has failed. Its terminal says why.",
    "stopped": "was interrupted.",
    "died": "has died: it left the scheduler before it had finished.",
}
State = dict[str, Any]
EVERY_SECONDS = 1.0
PATIENCE = 2.0  # seconds that an ending run waits for the scheduler to take note
STAGES_SHOWN = 12


class Board:
    """The runs that a scheduler has heard of, and the browser tabs that show them."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.runs: dict[str, State] = {}
        self.tabs: set[_News] = set()

    def post(self, run: str, state: State) -> None:
        self.runs[run] = {**state, "received": time.monotonic()}
        self.scheduler.set_metadata([TOPIC], state)  # for programs that watch a run
        if state["status"] in ENDINGS:  # a local scheduler stops before the tabs would ask again
            html = self.html()
            for tab in list(self.tabs):
                tab.show(html)

    def html(self) -> str:
        """The latest run comes first."""
        for state in self.runs.values():
            if state["status"] not in ENDINGS and state["client"] not in self.scheduler.clients:
                state["status"] = "died"
        ended = [run for run, state in self.runs.items() if state["status"] in ENDINGS]
        for run in ended[:-ENDED_RUNS_SHOWN]:
            del self.runs[run]
        runs = list(reversed(self.runs.values()))
        return render("runs.html", runs=runs, endings=ENDINGS, now=time.monotonic(), silent_seconds=SILENT_SECONDS)


class _Page(RequestHandler):
    def initialize(self, board: Board) -> None:
        self.board = board

    def get(self) -> None:
        self.write(render("dashboard.html", runs=self.board.html()))


class _News(WebSocketHandler):
    def initialize(self, board: Board) -> None:
        self.board = board

    def open(self, *args: str, **kwargs: str) -> None:
        self.board.tabs.add(self)
        self.show(self.board.html())

    def on_message(self, message: str | bytes) -> None:
        self.show(self.board.html())

    def on_close(self) -> None:
        self.board.tabs.discard(self)

    def show(self, html: str) -> None:
        try:
            self.write_message(html)
        except WebSocketClosedError:
            self.on_close()


def install(dask_scheduler: Any) -> None:
    """Runs on the scheduler, which then serves the page and takes `scalecat_post` from its clients."""
    if "scalecat_post" not in dask_scheduler.handlers:
        board = Board(dask_scheduler)
        dask_scheduler.handlers["scalecat_post"] = board.post
        routes = [(f"/{TOPIC}", _Page, {"board": board}), (f"/{TOPIC}/news", _News, {"board": board})]
        dask_scheduler.http_application.add_handlers(".*", routes)


class Publisher:
    """A watcher that keeps a run's state on the scheduler: at the start of each pass, and every second.

    End with `send(status="finished")`, or "failed" or "stopped". If the client closes first, the run has died.
    """

    def __init__(self, client: Client, command: str) -> None:
        self.client: Any = client
        self.address = urljoin(client.dashboard_link, f"/{TOPIC}")
        self.run, self.began = uuid.uuid4().hex, time.monotonic()
        self.state: State = {"command": command, "client": client.id, "status": "starting", "stages": [], "rounds": []}
        self._in_order = asyncio.Lock()
        self._loop = cast("IOLoop", client.loop)  # only a closed client has none
        client.run_on_scheduler(install)
        self.send()
        self._loop.add_callback(self._tick)

    def __call__(self, event: dict[str, Any]) -> None:
        """The client's thread reads the state meanwhile, so lists are replaced and never changed."""
        if "round" in event:
            self.send(rounds=[*self.state["rounds"][-99:], event])
            return
        now, stages, passes = time.monotonic(), self.state["stages"], 0
        if stages and stages[-1]["stage"] == event["stage"]:
            stages, passes = stages[:-1], stages[-1]["passes"]
        is_start = event["done"] == 0
        if is_start:
            self.began, passes = now, passes + 1
        latest = {**event, "passes": passes, "seconds": now - self.began}
        self.state.update(stages=[*stages[1 - STAGES_SHOWN :], latest], status=event["stage"])
        if is_start:
            self.send()

    def send(self, **changes: object) -> None:
        """Only an ending is waited for, since the client may close next. A lost scheduler is the pass's to report."""
        self.state.update(changes)
        if self.client.status != "running":
            return
        posted = asyncio.run_coroutine_threadsafe(self._post(), self.client.loop.asyncio_loop)
        if self.state["status"] in ENDINGS:
            with suppress(TimeoutError):
                posted.result(PATIENCE)

    async def _tick(self) -> None:
        if self.client.status == "running" and self.state["status"] not in ENDINGS:
            await self._post()
            self._loop.call_later(EVERY_SECONDS, self._tick)

    async def _post(self) -> None:
        async with self._in_order:
            times = {"updated": time.strftime("%Y-%m-%d %H:%M:%S %Z"), "pass_seconds": time.monotonic() - self.began}
            with suppress(OSError, RuntimeError, AttributeError):
                await self.client.scheduler.scalecat_post(run=self.run, state={**self.state, **times})
