"""The trail of a SEQUEL fit as a table, for the terminal, the report and the dashboard."""

from collections.abc import Sequence
from typing import Any

_COLUMNS = {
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


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def rounds_table(rounds: Sequence[dict[str, Any]]) -> tuple[list[str], list[list[str]]]:
    """The header and the rows."""
    keys = [key for key in _COLUMNS if key in rounds[0]]
    rows = [["-" if step[key] is None else _COLUMNS[key][1].format(step[key]) for key in keys] for step in rounds]
    return [_COLUMNS[key][0] for key in keys], rows
