"""The page /scalecat on the Dask dashboard: the stages, their speed, and SEQUEL's rounds."""

import time
from contextlib import suppress
from typing import Any

from distributed import Client, Scheduler
from tornado.web import RequestHandler

from scalecat.report.markup import page, table, tag
from scalecat.report.rounds import rounds_table

TOPIC = "scalecat"
EVERY_SECONDS = 0.5
STAGES_SHOWN = 12


def render(state: dict[str, Any]) -> str:
    stages = [
        [s["stage"], s["passes"], tag("progress", value=s["done"], max=max(s["total"], 1))]
        + [f"{s['done']:,} of {s['total']:,}", f"{s['done'] / max(s['seconds'], 1e-3):,.0f} {s['unit']} a second"]
        for s in state["stages"]
    ]
    rounds = [tag("h2", "SEQUEL's rounds"), table(*rounds_table(state["rounds"]))] if state["rounds"] else []
    now = tag("p", f"{state['command']}: {state['status']}. ", tag("a", "Dask's status page", href="status"))
    return page("scalecat", now, table(["stage", "pass", "", "done", "speed"], stages), *rounds, refresh=True)


class Page(RequestHandler):
    def initialize(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler

    def get(self) -> None:
        self.write(render(self.scheduler.get_metadata([TOPIC])))


def _install(dask_scheduler: Any) -> None:
    if not hasattr(dask_scheduler, "has_scalecat_page"):
        dask_scheduler.has_scalecat_page = True
        dask_scheduler.http_application.add_handlers(".*", [(f"/{TOPIC}", Page, {"scheduler": dask_scheduler})])


class Publisher:
    """A watcher that keeps the latest run's state on the scheduler."""

    def __init__(self, client: Client, command: str) -> None:
        self.client: Any = client
        self.sent = self.began = 0.0
        self.state: dict[str, Any] = {"command": command, "status": "starting", "stages": [], "rounds": []}
        self.send()
        client.run_on_scheduler(_install)

    def __call__(self, event: dict[str, Any]) -> None:
        now, stages = time.monotonic(), self.state["stages"]
        if "round" in event:
            self.state["rounds"] = [*self.state["rounds"][-99:], event]
        else:
            passes = stages.pop()["passes"] if stages and stages[-1]["stage"] == event["stage"] else 0
            self.began = self.began if event["done"] else now
            latest = {**event, "passes": passes + (event["done"] == 0), "seconds": now - self.began}
            self.state.update(stages=[*stages[1 - STAGES_SHOWN :], latest], status=event["stage"])
        if now - self.sent > EVERY_SECONDS or "round" in event:
            self.send()

    def send(self, **changes: object) -> None:
        self.state.update(changes)
        self.sent = time.monotonic()
        # Without waiting for an answer, so that a lost scheduler is the pass's to report.
        self.client.loop.add_callback(self._post, {**self.state, "stages": list(self.state["stages"])})

    async def _post(self, state: dict[str, object]) -> None:
        with suppress(OSError, RuntimeError, AttributeError):
            await self.client.scheduler.set_metadata(keys=[TOPIC], value=state)
