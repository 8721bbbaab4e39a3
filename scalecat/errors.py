"""What scalecat raises and warns with when the user can put the matter right."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_PASSWORD = re.compile(r"(?<=://)[^\s/?#]*@")
_QUERY = re.compile(r"(https?://[^\s?]*)\?\S*?(?=[.,:;)'\"]*(?:\s|$))", re.IGNORECASE)
_unwarned = ContextVar("unwarned", default=False)
_remembering: ContextVar[tuple[list[str], ...]] = ContextVar("remembering", default=())


def without_tokens(text: str) -> str:
    """The text less the query strings and passwords of the URLs in it."""
    return _QUERY.sub(r"\1", _PASSWORD.sub("", text))


def printable(text: str) -> str:
    """Labels and file names come from users' data, and must not drive the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


class ScalecatError(ValueError):
    """A problem with the input or the set-up. The message gives the cause, then the remedy."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(printable(without_tokens(arg)) if isinstance(arg, str) else arg for arg in args))


class RunError(ScalecatError):
    """The machines failed, not the input. What was finished is kept for the next run."""

    def __str__(self) -> str:
        return f"{self.args[0]}, then run the same command again: it resumes from what was finished."


def is_bad_input(error: BaseException | None) -> bool:
    """If so the input has to change before a rerun, and there is nothing to resume."""
    return isinstance(error, ScalecatError) and not isinstance(error, RunError)


class ScalecatWarning(UserWarning):
    """Something that the run survived and that the user should know."""


def warn(message: str) -> None:
    if not _unwarned.get():
        message = printable(without_tokens(message))
        for messages in _remembering.get():
            if message not in messages:
                messages.append(message)
        warnings.warn(message, ScalecatWarning, stacklevel=3)


@contextmanager
def remembered_warnings() -> Iterator[list[str]]:
    """What this thread warns of is shown as usual, and also gathered in a list."""
    messages: list[str] = []
    token = _remembering.set((*_remembering.get(), messages))
    try:
        yield messages
    finally:
        _remembering.reset(token)


@contextmanager
def unwarned() -> Iterator[None]:
    """Silence `warn` in this thread. A filter of `warnings` would hold for all threads."""
    token = _unwarned.set(True)
    try:
        yield
    finally:
        _unwarned.reset(token)
