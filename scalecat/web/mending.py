"""Giving rows back the ids and texts that a spreadsheet changed, so that each stays the same document."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from scalecat.labels.matching import became
from scalecat.scored.audit.sheet import COMPARED
from scalecat.web.rows import FileRow


def _outline(text: str) -> int:
    """What is left of a text when line ends change, a long cell is cut, and a code page turns letters into `?`."""
    return hash(re.sub(r"[^\x00-\x3e\x40-\x7f]+", "?", " ".join(text.split())[: COMPARED // 2].lstrip("'")))


def _is_copy(original: str, returned: str) -> bool:
    before, after = (" ".join(text.split()).lstrip("'") for text in (original, returned))
    if len(returned) >= COMPARED and before.startswith(after):
        return True
    legible = after.replace("?", "")
    letters = iter(before)
    return before == after or ("?" in after and all(letter in letters for letter in legible))


class Mender:
    def __init__(self, documents: Iterable[tuple[str, str]]) -> None:
        """`documents` are the pile's ids and texts."""
        self._known = dict.fromkeys(documents)
        self._by_outline: dict[int, list[tuple[str, str]]] = defaultdict(list)

    def __call__(self, rows: list[FileRow]) -> list[FileRow]:
        return [row if (row.id, row.text) in self._known else self._mended(row) for row in rows]

    def _mended(self, row: FileRow) -> FileRow:
        if not self._by_outline:
            for document in self._known:
                self._by_outline[_outline(document[1])].append(document)
        for id, text in self._by_outline.get(_outline(row.text), ()):
            if became(id, row.id) and _is_copy(text, row.text):
                return replace(row, id=id, text=text)
        return row
