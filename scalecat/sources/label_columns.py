"""Labels that are spread over several columns: one column per label, or columns such as Tag1 and Tag2."""

import re
from collections.abc import Sequence

from scalecat.sources.label_sets import NULLS, names_in, stored_set
from scalecat.sources.limits import Unreadable

_TICKED = {"1", "1.0", "yes", "y", "x", "true", "t", "checked", "selected", "✓", "✔", "☑"}
_UNTICKED = {"0", "0.0", "no", "n", "false", "f", "unchecked", "not selected", "☐"}
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
TICKS_OR_NAMES = "Fill all label columns with ticks, such as 1 and 0, or all with the names of classes"


def merged_set(headers: Sequence[str], cells: Sequence[str], repeated: bool) -> str:
    """One stored set from a row's cells, each of which is a stored set. It is empty if all of them are blank."""
    if repeated:  # one column that repeats holds names only
        return stored_set(name for cell in cells for name in names_in(cell)) if any(cells) else ""
    found, answered = [], False
    for header, cell in zip(headers, cells):
        names = names_in(cell)
        word = "|".join(names).casefold()
        if not cell or (word != header.casefold() and "|".join(names) in NULLS):
            continue
        answered = True
        if word in _UNTICKED:
            continue
        if word in _TICKED or word == header.strip().casefold():
            found.append(header)
        elif _NUMBER.fullmatch(word):
            raise Unreadable(f"the column {header!r} holds {word}, which may be a score or a code. {TICKS_OR_NAMES}")
        else:
            found += names
    return stored_set(found) if answered else ""
