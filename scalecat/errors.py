"""What scalecat raises and warns with when the user can put the matter right.

Messages are written with the command line's flags. Outside the command line, those are shown as Python's arguments.
"""

import re
import shlex
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_PASSWORD = re.compile(r"(?<=://)[^\s/?#]*@")
_QUERY = re.compile(r"(https?://[^\s?]*)\?\S*?(?=[.,:;)'\"]*(?:\s|$))", re.IGNORECASE)
_unwarned = ContextVar("unwarned", default=False)
_remembering: ContextVar[tuple[list[str], ...]] = ContextVar("remembering", default=())
_shows_flags = False  # It holds for all threads, since the labelling page answers on threads of its own.

_READING = "text-column|label-column|id-column|label-separator|format|encoding|block-size|skip-bad"
_ARGUMENTS = (
    "method|reduce|dims|seed|class-shares|stop-words|stem|ngrams|kernel|kernel-solver|clusterer|neighbors|work-dir|"
    "cache|embeddings|classes|other|rename|weak-labels|effort|memory-limit|"
    "llm|llm-url|output|audit|after|by|period|date-format|compare|level|min-confidence|top-k|only"
)
# A word after a flag is its value if it is one of the flags' choices, a number, quoted, or a placeholder in capitals.
_CHOICE = "sequel|sequel-paper|knn|linear|pca|kernel-pca|local-pca|df|none|nystrom|fast|normal|best|lines|utf-8"
_VALUE = rf"(?: (?:(?P<choice>{_CHOICE})|(?P<literal>\d+|'[^']*'|[A-Z]{{3,}}))(?![\w-]))?"
_FLAG = re.compile(rf"(?<![^\s`(])--(?:(?P<reading>{_READING})|(?P<argument>{_ARGUMENTS}))(?![\w-]){_VALUE}")
_RENAMINGS = re.compile(r"""(?: --rename[ =](?:'(?:'"'"'|[^'])*'|[\w@%+:,./-]+=[\w@%+:,./=-]+(?<!\.)))+""")
_PHRASES = {
    "--multi-label": "multi_label=True",
    "`suggest --audit`": "`audit()`",
    "`suggest --audit --after SHEET`": "`audit(X, after=SHEET)`",
}


def _as_argument(flag: re.Match[str]) -> str:
    name = (flag["reading"] or flag["argument"]).replace("-", "_")
    value = f'"{flag["choice"]}"' if flag["choice"] else flag["literal"]
    if flag["reading"]:
        return f'reading={{"{name}": {value or "..."}}}'
    return f"{name}={value}" if value else f"`{name}`"


def _as_mapping(renamings: re.Match[str]) -> str:
    pairs = [word.removeprefix("--rename=") for word in shlex.split(renamings[0]) if word != "--rename"]
    return f" rename={dict(pair.partition('=')[::2] for pair in pairs)}"


def for_reader(message: str) -> str:
    """The message as it is under the command line, and otherwise with Python's arguments for its flags."""
    if _shows_flags:
        return message
    for phrase, spelling in _PHRASES.items():
        message = message.replace(phrase, spelling)
    return _FLAG.sub(_as_argument, _RENAMINGS.sub(_as_mapping, message))


@contextmanager
def showing_flags() -> Iterator[None]:
    """While this lasts, errors and warnings name flags."""
    global _shows_flags
    before, _shows_flags = _shows_flags, True
    try:
        yield
    finally:
        _shows_flags = before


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

    def __str__(self) -> str:
        """Spelt when it is shown, since the worker that raised it cannot know who will read it."""
        return for_reader(super().__str__())


class RunError(ScalecatError):
    """The machines failed, not the input. What was finished is kept for the next run."""

    def __str__(self) -> str:
        return f"{super().__str__()}, then run the same command again: it resumes from what was finished."


def is_bad_input(error: BaseException | None) -> bool:
    """If so the input has to change before a rerun, and there is nothing to resume."""
    return isinstance(error, ScalecatError) and not isinstance(error, RunError)


class ScalecatWarning(UserWarning):
    """Something that the run survived and that the user should know."""


def warn(message: str) -> None:
    if not _unwarned.get():
        message = for_reader(printable(without_tokens(message)))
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
