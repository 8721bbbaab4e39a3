"""Who may speak to the server, and the way from a request to the methods of a `LabellingSession`, on loopback."""

import asyncio
import atexit
import hmac
import html
import json
import secrets
import socket
import threading
import time
import traceback
import uuid
import webbrowser
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any, TypeVar

from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop
from tornado.iostream import StreamClosedError
from tornado.netutil import bind_sockets
from tornado.web import Application, HTTPError, RequestHandler, StaticFileHandler

from scalecat.errors import ScalecatError
from scalecat.labels.classes import ancestors, parents_among
from scalecat.store.private import private_folder
from scalecat.web.editing import Answer, Answers, Conflict, Editor, Maker
from scalecat.web.history import AUDIT, LABELS, BrokenFile, NotSaved
from scalecat.web.lists import Json, Lists, Query
from scalecat.web.results import CorpusJobs, Results

LOOPBACK = "127.0.0.1"
TOKEN_HEADER = "X-Scalecat-Token"
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
STATUSES = [(NotSaved, 507), (BrokenFile, 409), (Conflict, 412)]
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",  # the page's address holds the token
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
T = TypeVar("T")
STATIC = Path(__file__).with_name("static")
CHUNK_BYTES = 2**20
MOST_REQUEST_BYTES = 2**20


class Refusal(HTTPError):
    """An answer that is an error, with a sentence for the person."""

    def __init__(self, status: int, sentence: str) -> None:
        super().__init__(status)
        self.sentence = sentence


class LabellingSession:
    """One session at the page: its parts, and the state that every tab asks for each second."""

    def __init__(self, answers: Answers, jobs: CorpusJobs) -> None:
        self.answers, self.audit, self.live, self.sample = answers, answers.audit, answers.live, answers.sample
        self.editor = Editor(answers)
        self.lists, self.results = Lists(self.editor), Results(answers, jobs)

    def state(self, tab: str) -> Json:
        answers = self.answers
        problems = [problem for name, problem in answers.sync().items() if name != self.audit.name]
        self.lists.heard[tab] = time.monotonic()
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
            "undoable": self.lists.undoable(tab),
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
        return state | {"phase": "loading" if self.error is None else "failed", "loading": self.loading}


class Guarded(RequestHandler):
    """The base of every handler. The application's settings hold the `token`, the `port` and what is `shared`."""

    def set_default_headers(self) -> None:
        self.clear_header("Server")
        for name, value in HEADERS.items():
            self.set_header(name, value)

    @property
    def shared(self) -> ServerState:
        return self.settings["shared"]

    @property
    def labelling(self) -> LabellingSession:
        if self.shared.labelling is None:
            raise Refusal(503, self.shared.error or "The documents are still being read. Try again in a moment.")
        return self.shared.labelling

    @property
    def cookie_name(self) -> str:
        return f"scalecat-{self.settings['port']}"  # a browser shares cookies among ports

    def is_let_in(self) -> bool:
        return self.matches(self.request.headers.get(TOKEN_HEADER), "token") or self.matches(
            self.get_query_argument("token", None), "token"
        )

    def matches(self, offered: str | None, secret: str) -> bool:
        return hmac.compare_digest((offered or "").encode(), self.settings[secret].encode())

    def prepare(self) -> None:
        host = self.request.headers.get("Host", "").lower()
        # Any port, since a tunnel may have its own. A site that points its name at this machine still sends that name.
        if self.request.host_name not in (LOOPBACK, "localhost") or not host:
            raise Refusal(403, "This server answers only at the address that `scalecat label` printed. Open that.")
        if self.request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise Refusal(403, "This server answers only its own page. Open the address that `scalecat label` printed.")
        if not self.is_let_in():
            raise Refusal(403, "The token is missing or out of date. Open the address that `scalecat label` printed.")

    def write_error(self, status_code: int, **details: tuple[type, BaseException, TracebackType]) -> None:
        error = details["exc_info"][1] if "exc_info" in details else None
        if isinstance(error, Refusal):
            sentence = error.sentence
        elif isinstance(error, ScalecatError):
            self.set_status(next((status for kind, status in STATUSES if isinstance(error, kind)), 400))
            sentence = str(error)
        elif status_code == 500:
            sentence = f"The server failed: {error!r}. Saved answers are safe. Reload the page."
        else:
            sentence = f"{self._reason}. Open the address that `scalecat label` printed."
        self.finish({"error": sentence} | ({"present": error.present} if isinstance(error, Conflict) else {}))

    def log_exception(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        """Tornado's own would log the address, and so the token."""
        if not isinstance(error, HTTPError | ScalecatError):
            traceback.print_exception(error)


def _field(body: object, name: str, kind: type[T], default: T | None = None) -> T:
    if not isinstance(value := body.get(name, default) if isinstance(body, dict) else None, kind):
        raise ScalecatError(f"Send `{name}` as a {kind.__name__}.")
    return value


def _names(value: object, name: str) -> list[str] | None:
    if value is None or (isinstance(value, list) and all(isinstance(item, str) for item in value)):
        return value
    raise ScalecatError(f"Send `{name}` as a list of names, or as null for none.")


def _answers(body: Json) -> list[Answer]:
    """The body is one answer, or has a list of them."""
    answers = []
    for answer in _field(body, "answers", list, [body]) or [{}]:
        key = _field(answer, "id", str)
        labels, expected = _names(answer.get("labels", "missing"), "labels"), _names(answer.get("expected"), "expected")
        answers.append(Answer(key, labels, expected, _field(answer, "add", bool, False)))
    return answers


class Api(Guarded):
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
            raise ScalecatError("Send a JSON object.")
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
            case "queue" | "words" | "search":
                await self._aside(getattr(self.labelling.lists, route), query)
            case "themes":
                await self._aside(self.labelling.lists.themes)
            case "labels":
                await self._in_turn(self.labelling.lists.labels, query)
            case "history":
                await self._in_turn(self.labelling.lists.changes, query)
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


class Download(Guarded):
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
