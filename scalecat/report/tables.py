"""Figures and tables as text. This module imports nothing heavy, since the command line needs it at once."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from scalecat.errors import printable

EXAMPLE_LENGTH = 140  # characters
_ROUNDS = {
    "round": ("round", "{}"),
    "class": ("class", "{}"),
    "threshold": ("threshold", "{:.3f}"),
    "documents": ("pool documents scored", "{:,}"),
    "confident": ("added with confidence", "{:,}"),
    "removed_from_labelled": ("removed: labelled", "{:,}"),
    "removed_from_pool": ("pool", "{:,}"),
    "added": ("added", "{:,}"),
    "accuracy": ("held-out accuracy", "{:.1%}"),
    "weight": ("weight", "{:.2f}"),
}


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


Part = str | Table  # A result is told in sentences and tables, which a terminal and a notebook each lay out.


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    """The first column to the left and the others to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in cells]


def lines_of(parts: Iterable[Part]) -> Iterator[str]:
    for part in parts:
        if isinstance(part, Table):
            yield from table(*part)
        else:
            yield printable(part)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def short(text: str) -> str:
    return text if len(text) <= EXAMPLE_LENGTH else f"{text[: EXAMPLE_LENGTH - 1]}…"


def rounds_table(rounds: Sequence[dict[str, Any]]) -> Table:
    """The trail of a SEQUEL fit."""
    keys = [key for key in _ROUNDS if key in rounds[0]]
    rows = [["-" if step[key] is None else _ROUNDS[key][1].format(step[key]) for key in keys] for step in rounds]
    return Table([_ROUNDS[key][0] for key in keys], rows)
