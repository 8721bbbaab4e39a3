"""Labels as a list of 0 and 1 with a place for each class, such as `[1, 0, 1]`."""

import re
from collections.abc import Sequence
from typing import Any

_PAIR = re.compile(rb"\s*[01](\.0)?\s*,\s*[01](\.0)?\s*")


def by_position(items: Sequence[Any], pairs: bool = False) -> Sequence[Any]:
    """The places of the ones, if this is such a list. Any other list comes back as it is.

    A list of class numbers has no reason to repeat one, so three items tell the two kinds apart.
    `[0, 1]` may be either, and is read by position only with `pairs`.
    """
    if not all(isinstance(item, int | float) and item in (0, 1) for item in items):
        return items
    if len(items) > 2 or (len(items) == 2 and (pairs or isinstance(items[0], bool))):
        return [place for place, item in enumerate(items) if item]
    return items


def holds_pairs(head: bytes, label_columns: Sequence[str]) -> bool:
    """Whether the lists of labels at the start of a JSON file differ, and are all pairs of 0 and 1."""
    key = re.escape((label_columns or ["label"])[0].rpartition(".")[2].encode())
    lists = set(re.findall(rb'"%s"\s*:\s*\[([^\]]+)\]' % key, head, re.IGNORECASE))
    return len(lists) > 1 and all(map(_PAIR.fullmatch, lists))
