"""Tell the scheduler how a run is going, for the page /scalecat on the Dask dashboard."""

import asyncio
import time
import uuid
from contextlib import suppress
from typing import Any, cast
from urllib.parse import urljoin

from distributed import Client
from tornado.ioloop import IOLoop

from scalecat.report.run_page import ENDINGS, TOPIC, State, install

EVERY_SECONDS = 1.0
PATIENCE = 2.0  # seconds that an ending run waits for the scheduler to take note
STAGES_SHOWN = 12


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
