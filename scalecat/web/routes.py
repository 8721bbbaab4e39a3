"""From requests to the methods of a `LabellingSession`."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tornado.ioloop import IOLoop
from tornado.iostream import StreamClosedError
from tornado.web import StaticFileHandler

from scalecat.web.documents import Json
from scalecat.web.guards import Guarded, Refusal
from scalecat.web.labelling import LabellingSession
from scalecat.web.query import Query

T = TypeVar("T")
STATIC = Path(__file__).with_name("static")
CHUNK_BYTES = 2**20


@dataclass
class ServerState:
    """What the handlers share. The page is served while the pile is being read, before there is a `labelling`."""

    about: Json  # what is known from the start
    labelling: LabellingSession | None = None
    loading: Json | None = None
    error: str | None = None
    is_watched: bool = False
    # Whatever touches a file takes its turn on one thread, so answers are saved in the order in which they came.
    writer: ThreadPoolExecutor = field(default_factory=partial(ThreadPoolExecutor, 1))

    def watch(self, event: dict[str, Any]) -> None:
        if "stage" in event:
            self.loading = {name: event[name] for name in ("stage", "done", "total")}

    def state(self) -> Json:
        self.is_watched = True
        state: Json = {**self.about, "loading": None, "error": self.error}
        if self.labelling is not None:
            return state | self.labelling.state()
        if self.error is not None:
            return state | {"phase": "failed"}
        return state | {"phase": "loading", "loading": self.loading}


class PageHandler(Guarded):
    @property
    def shared(self) -> ServerState:
        return self.settings["shared"]

    @property
    def labelling(self) -> LabellingSession:
        if self.shared.labelling is None:
            raise Refusal(503, self.shared.error or "The documents are still being read. Try again in a moment.")
        return self.shared.labelling


class Api(PageHandler):
    async def _in_turn(self, work: Callable[..., Json], *args: object) -> None:
        self.write(await IOLoop.current().run_in_executor(self.shared.writer, work, *args))

    async def _aside(self, work: Callable[..., Json], *args: object) -> None:
        """For what only reads the model, and may be slow. No answer waits for it."""
        self.write(await IOLoop.current().run_in_executor(None, work, *args))

    def _body(self) -> dict[str, object]:
        try:
            body = json.loads(self.request.body or b"{}")
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise Refusal(400, "Send a JSON object.")
        return body

    def _field(self, name: str, kind: type[T]) -> T:
        if not isinstance(value := self._body().get(name), kind):
            raise Refusal(400, f"Send `{name}` as a {kind.__name__}.")
        return value

    def _answer(self) -> tuple[str, list[str] | None]:
        labels = self._body().get("labels", "missing")
        if labels is None or (isinstance(labels, list) and all(isinstance(name, str) for name in labels)):
            return self._field("id", str), labels
        raise Refusal(400, "Send `labels` as a list of class names, or as null to take a label back.")

    async def get(self, route: str) -> None:
        query = Query(self.request.query_arguments)
        match route:
            case "state":
                await self._in_turn(self.shared.state)
            case "queue":
                await self._aside(self.labelling.queues.queue, query)
            case "words":
                await self._aside(self.labelling.queues.words, query)
            case "themes":
                await self._aside(self.labelling.lists.themes)
            case "search":
                await self._aside(self.labelling.lists.search, query)
            case "labels":
                await self._in_turn(self.labelling.lists.labels, query)
            case "audit":
                await self._in_turn(self.labelling.results.audit_state, query)
            case _:
                self.send_error(404)

    async def post(self, route: str) -> None:
        match route:
            case "label":
                await self._in_turn(self.labelling.label, *self._answer())
            case "skip":
                await self._in_turn(self.labelling.skip, self._field("id", str), self._field("skipped", bool))
            case "classes" if "add" in self._body():
                await self._in_turn(self.labelling.add_class, self._field("add", str))
            case "classes":
                await self._in_turn(self.labelling.rename_class, self._field("rename", str), self._field("to", str))
            case "finish":
                await self._in_turn(self.labelling.results.finish)
            case "audit":
                await self._in_turn(self.labelling.results.start_audit)
            case "audit/label":
                await self._in_turn(self.labelling.audit_label, *self._answer())
            case _:
                self.send_error(404)


class Download(PageHandler):
    async def get(self, name: str) -> None:
        if (path := self.labelling.results.downloads().get(name)) is None:
            raise Refusal(404, "That file has not been written yet. Finish first.")
        self.set_header("Content-Type", "text/csv; charset=utf-8" if name.endswith(".csv") else "text/html")
        self.set_header("Content-Disposition", f'attachment; filename="{name}"')
        with open(path, "rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                self.write(chunk)
                try:
                    await self.flush()
                except StreamClosedError:
                    return


class Static(Guarded, StaticFileHandler):
    """A browser sends no token with a script or a style, so the page leaves a cookie. That opens these files alone."""

    def is_let_in(self) -> bool:
        return super().is_let_in() or self.matches(self.get_cookie(self.cookie_name), "cookie")

    def set_extra_headers(self, path: str) -> None:
        if not path:
            self.set_cookie(self.cookie_name, self.settings["cookie"], httponly=True, samesite="Strict")

    def get_content_type(self) -> str:
        """Windows may know `.js` as plain text, which a browser refuses to run."""
        return "text/javascript" if self.path.endswith(".js") else super().get_content_type()


class Missing(Guarded):
    def prepare(self) -> None:
        super().prepare()
        self.send_error(404)


ROUTES = [
    (r"/()", Static, {"path": str(STATIC), "default_filename": "index.html"}),
    (r"/static/(.+)", Static, {"path": str(STATIC)}),
    (r"/api/(.+)", Api),
    (r"/download/(.+)", Download),
    (r".*", Missing),
]
