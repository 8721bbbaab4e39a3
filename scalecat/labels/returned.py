"""Rows that come back from a spreadsheet: left empty, or with an id or line ends that it changed."""

import re
from collections import defaultdict
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.runtime.passes import PLACE, Place, reduce_blocks
from scalecat.sources.corpus import Corpus
from scalecat.store.hashing import hash_strings

STAGE = "match sheets"
MOST_ROWS = 20_000  # a longer source is no sheet that a person went through
EXCEL_DIGITS = 15
_NUMBER = re.compile(r"[+-]?\d{1,40}(\.\d{1,40})?([Ee][+-]?\d{1,2})?")


class Row(NamedTuple):
    position: int
    id: str
    text: int  # a hash that ignores what a spreadsheet changes
    label: str | None
    is_empty: bool


def became(original: str, returned: str) -> bool:
    """Whether a spreadsheet could have made the one id of the other."""
    before, after = original, returned.replace(",", ".")
    if original == returned or not (_NUMBER.fullmatch(before) and _NUMBER.fullmatch(after)):
        return original == returned
    number, shown = Decimal(before), Decimal(after)
    if "E" in after.upper():
        return abs(number - shown) * 2 <= Decimal(10) ** int(shown.as_tuple().exponent)
    if number.adjusted() >= EXCEL_DIGITS and (after.endswith("0") or shown == Decimal(float(shown))):
        return abs(number - shown) < Decimal(10) ** (number.adjusted() + 1 - EXCEL_DIGITS)
    return number == shown


def _rows(table: pa.Table, wanted: dict[int, list[str]] | None, place: Place) -> list[Row]:
    texts = pc.replace_substring(pc.replace_substring(table["text"], "\r\n", "\n"), "\r", "\n")
    hashes = hash_strings(pc.utf8_ltrim(texts, "'"))
    at = np.arange(len(table)) if wanted is None else np.flatnonzero(np.isin(hashes, np.array(list(wanted), np.uint64)))
    rows = [
        Row(place.start + int(i), record["id"], int(hashes[i]), record["label"], not record["text"])
        for i, record in zip(at, table.take(at).to_pylist())
    ]
    return [row for row in rows if wanted is None or any(became(row.id, id) for id in wanted[row.text])]


def find_returned(corpus: Corpus) -> tuple[list[Row], int]:
    """The rows that a copy in another source replaces, and how many of them had a label that no longer holds."""
    parts, sizes, in_sheets, first = corpus.by_source(), [], [], 0
    for part in parts:
        blocks = corpus.blocks[first : first + len(part.blocks)]
        first += len(blocks)
        sizes.append(sum(block.rows for block in blocks))
        is_sheet = len(parts) > 1 and (part.classes or part.is_sheet) and 0 < sizes[-1] <= MOST_ROWS
        in_sheets.append(Corpus(blocks) if is_sheet else None)
    ends = np.cumsum(sizes)
    returned = [
        row._replace(position=row.position + int(end) - size)
        for sheet, end, size in zip(in_sheets, ends, sizes)
        if sheet is not None
        for row in reduce_blocks(STAGE, _rows, [sheet.tables()], None, PLACE)
    ]
    if not returned:
        return [], 0
    wanted, originals = defaultdict(list), defaultdict(list)
    for row in returned:
        wanted[row.text].append(row.id)
    for row in reduce_blocks(STAGE, _rows, [corpus.tables()], dict(wanted), PLACE):
        originals[row.text].append(row)

    def source(row: Row) -> int:
        return int(np.searchsorted(ends, row.position, side="right"))

    replaced: dict[Row, None] = {}
    corrected = 0
    for row in reversed(returned):  # of two empty rows, the earlier one stays
        copies = [
            other
            for other in originals[row.text]
            if became(other.id, row.id) and source(other) != source(row) and other not in replaced
        ]
        if row in replaced or not copies:
            continue
        if row.label is None:
            replaced[row] = None
            continue
        # Copies of a text may have ids that round alike. The row stands for one of them in each source.
        for other in {source(other): other for other in copies}.values():
            loser = row if other.label is not None and other.position > row.position else other
            corrected += other.label not in (None, row.label)
            replaced[loser] = None
            if loser is row:
                break
    return sorted(replaced), corrected
