"""From requests to the methods of a `LabellingSession`, on loopback and on a thread of its own."""

import asyncio
import atexit
import html
import json
import secrets
import socket
import threading
import uuid
import webbrowser
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop
from tornado.iostream import StreamClosedError
from tornado.netutil import bind_sockets
from tornado.web import Application, StaticFileHandler

from scalecat.errors import ScalecatError
from scalecat.labels.classes import ancestors, parents_among
from scalecat.store.private import private_folder
from scalecat.web.answers import Answers
from scalecat.web.editing import Answer, Editor, Maker
from scalecat.web.guards import LOOPBACK, Guarded, Query, Refusal
from scalecat.web.history import AUDIT, LABELS
from scalecat.web.jobs import CorpusJobs
from scalecat.web.labels_file import AuditSheet
from scalecat.web.lists import Json, Lists, Past, Queues
from scalecat.web.results import Results

T = TypeVar("T")
STATIC = Path(__file__).with_name("static")
CHUNK_BYTES = 2**20

MOST_REQUEST_BYTES = 2**20


class LabellingSession:
    """One session at the page: its parts, and the state that every tab asks for each second."""

    def __init__(self, answers: Answers, audit: AuditSheet, jobs: CorpusJobs) -> None:
        self.answers, self.audit = answers, audit
        self.live, self.sample = answers.live, answers.sample
        self.editor = Editor(answers, audit)
        self.queues, self.lists, self.past = Queues(answers), Lists(answers, audit), Past(self.editor)
        self.results = Results(answers, audit, jobs)

    def state(self, tab: str) -> Json:
        answers = self.answers
        problems = [problem for name, problem in answers.sync().items() if name != self.audit.name]
        self.queues.keep_holding(tab)
        fitting, snapshot = self.live.fitting, self.live.snapshot  # in this order, or a stale model could seem final
        counts = Counter(name for labelled in answers.labels.values() for name in labelled.labels)
        classes = [{"name": n, "labels": counts[n], "estimate": snapshot.sizes.get(n)} for n in answers.classes]
        parents = [
            {"name": parent, "labels": sum(n for name, n in counts.items() if parent in ancestors(name))}
            for parent in sorted(parents_among(answers.classes) - set(answers.classes))
        ]
        learning = snapshot.learning
        return {
            "phase": "ready",
            "documents": self.sample.corpus_size,
            "sample": len(self.sample),
            "other": answers.other,
            "meaning": len(self.sample.vectors) > 0,
            "meaning_note": self.sample.meaning_note,
            "encoding": self.live.encoding,
            "encoding_left": self.sample.encoding_left,
            "classes": classes,
            "parents": parents,
            "labelled": len(answers.labels),
            "skipped": len(answers.skipped),
            "audited": len(answers.audited),
            "labels_version": answers.version,
            "seen": len(answers.history.changes),
            "undoable": self.past.undoable(tab),
            "file_error": str(problems[0]) if problems else None,
            "notices": [{"id": id, "text": text} for id, text in (*answers.file.notices, *self.audit.notices)],
            "model_version": snapshot.version,
            "fitting": fitting,
            "fit_error": self.live.error,
            "helping": {
                "verdict": learning.verdict,
                "text": learning.text,
                "history": [{"labels": step.labels, "changed": step.changed} for step in learning.history],
            },
            "finish": self.results.finish_state(),
        }


@dataclass
class ServerState:
    """What the handlers share. The page is served while the corpus is being read, before there is a `labelling`."""

    about: Json  # what is known from the start
    labelling: LabellingSession | None = None
    loading: Json | None = None
    error: str | None = None
    is_watched: bool = False
    # Whatever touches a file takes its turn on one thread, so answers are saved in the order in which they came.
    writer: ThreadPoolExecutor = field(default_factory=partial(ThreadPoolExecutor, 1))

    def watch(self, event: dict[str, Any]) -> None:
        if "stage" in event:
            self.loading = {name: event[name] for name in ("stage", "done", "total", "left")}

    def state(self, tab: str) -> Json:
        self.is_watched = True
        state: Json = {**self.about, "loading": None, "error": self.error}
        if self.labelling is not None:
            return state | self.labelling.state(tab)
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


def _field(body: object, name: str, kind: type[T], default: T | None = None) -> T:
    if not isinstance(value := body.get(name, default) if isinstance(body, dict) else None, kind):
        raise Refusal(400, f"Send `{name}` as a {kind.__name__}.")
    return value


def _names(value: object, name: str) -> list[str] | None:
    if value is None or (isinstance(value, list) and all(isinstance(item, str) for item in value)):
        return value
    raise Refusal(400, f"Send `{name}` as a list of names, or as null for none.")


def _answers(body: Json) -> list[Answer]:
    """The body is one answer, or has a list of them."""
    answers = []
    for answer in _field(body, "answers", list, [body]) or [{}]:
        key = _field(answer, "id", str)
        labels, expected = _names(answer.get("labels", "missing"), "labels"), _names(answer.get("expected"), "expected")
        answers.append(Answer(key, labels, expected, _field(answer, "add", bool, False)))
    return answers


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

    async def _change(self, body: Json, work: Callable[..., object], *args: object) -> None:
        """The reply says how long the history is with the change in it."""
        history = self.labelling.answers.history
        seen = _field(body, "seen", int, len(history.changes))
        maker = Maker(_field(body, "change", str, uuid.uuid4().hex), _field(body, "tab", str, ""), max(seen, 0))
        await self._in_turn(lambda: {"result": work(maker, *args), "seen": len(history.changes)})

    async def get(self, route: str) -> None:
        query = Query(self.request.query_arguments)
        match route:
            case "state":
                await self._in_turn(self.shared.state, query.text("tab"))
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
            case "history":
                await self._in_turn(self.labelling.past.changes, query)
            case "audit":
                await self._in_turn(self.labelling.results.audit_state, query)
            case _:
                self.send_error(404)

    async def post(self, route: str) -> None:
        body, editor = self._body(), self.labelling.editor
        match route:
            case "label":
                await self._change(body, editor.answer, LABELS, _answers(body))
            case "audit/label":
                await self._change(body, editor.answer, AUDIT, _answers(body))
            case "skip":
                await self._change(body, editor.skip, _field(body, "id", str), _field(body, "skipped", bool))
            case "undo":
                await self._change(body, editor.undo, _field(body, "undoes", str))
            case "classes" if "add" in body:
                await self._change(body, editor.add_class, _field(body, "add", str))
            case "classes" if "delete" in body:
                await self._change(body, editor.delete, _field(body, "delete", str))
            case "classes":
                names = _field(body, "rename", str), _field(body, "to", str)
                await self._change(body, editor.rename, *names, _field(body, "merge", bool, False))
            case "documents":  # many ids would not fit an address
                keys = _names(_field(body, "ids", list), "ids")
                await self._in_turn(self.labelling.lists.documents, _field(body, "sheet", str, LABELS), keys)
            case "finish":
                await self._in_turn(self.labelling.results.finish)
            case "audit":
                await self._in_turn(self.labelling.results.start_audit, _field(body, "more", bool, False))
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


@contextmanager
def serving(shared: ServerState, port: int) -> Iterator[str]:
    """Yields the page's address, with its token."""
    try:
        sockets = bind_sockets(port, LOOPBACK, socket.AF_INET)
    except OSError as error:
        raise ScalecatError(
            f"Cannot listen on port {port} ({error.strerror}). Choose another, or give --port 0 for any free one."
        ) from None
    port, token = sockets[0].getsockname()[1], secrets.token_hex(24)
    settings = {"shared": shared, "port": port, "token": token, "cookie": secrets.token_hex(24)}
    application = Application(ROUTES, log_function=lambda handler: None, **settings)  # type: ignore[arg-type]
    stopping = threading.Event()

    async def serve() -> None:
        server = HTTPServer(application, max_body_size=MOST_REQUEST_BYTES)
        server.add_sockets(sockets)
        await asyncio.to_thread(stopping.wait)
        server.stop()
        await server.close_all_connections()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    try:
        yield f"http://{LOOPBACK}:{port}/?token={token}"
    finally:
        stopping.set()
        thread.join(timeout=10)
        shared.writer.shutdown()  # an answer that is being saved ends before the file's claim does


def open_page(address: str) -> None:
    """The browser is given a private file that leads to `address`. The file lasts as long as this process."""
    stack = ExitStack()
    atexit.register(stack.close)
    file, link = Path(stack.enter_context(private_folder()), "scalecat.html"), html.escape(address)
    file.write_text(
        f'<!doctype html><meta charset="utf-8"><meta http-equiv="refresh" content="0;url={link}">'
        f'<title>scalecat</title><a href="{link}">Open the labelling page</a>',
        encoding="utf-8",
    )
    threading.Thread(target=webbrowser.open, args=(file.as_uri(),), daemon=True).start()  # some browsers do not return
