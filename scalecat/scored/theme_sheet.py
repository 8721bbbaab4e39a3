"""A few rows of a sheet go to the largest themes, where a forgotten class would be."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from scalecat.learn.outcome import decide
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.passes import PLACE, Place, reduce_blocks
from scalecat.store.declared import Summary
from scalecat.store.hashing import hash_strings
from scalecat.text.documents import Strings, as_strings

MOST_ROWS, ROWS_PER_THEME_ROW = 5, 4


def _unlabeled(texts: Strings, records: pa.Table, rows: np.ndarray, known: np.ndarray, place: Place) -> list[tuple]:
    rows = rows[(rows >= place.start) & (rows < place.start + len(records))] - place.start
    texts = texts.take(rows)
    free = records["label"].take(rows).is_null().to_numpy() & ~np.isin(hash_strings(texts), known)
    return list(zip((place.start + rows[free]).tolist(), texts.filter(free).to_pylist()))


def with_typical_documents(
    sheet: pa.Table,
    count: int,
    themes: list[Summary],
    texts: Blocks[Strings],
    records: Blocks[pa.Table],
    known: np.ndarray,
    score: Callable[[Strings], np.ndarray],
    classes: np.ndarray,
) -> pa.Table:
    """At most `count` rows: the sheet's first, then a typical unlabeled document of each of the largest themes."""
    themes = themes[: min(MOST_ROWS, count // ROWS_PER_THEME_ROW)]
    if not themes:
        return sheet
    rows = np.array([example["row"] for theme in themes for example in theme["examples"]])
    whole = dict(reduce_blocks("read examples", _unlabeled, [texts, records], rows, known, PLACE))
    taken, picks = set(sheet["text"].to_pylist()), dict[str, str]()
    for theme in themes:
        for example in theme["examples"]:
            if example["row"] in whole and whole[example["row"]] not in taken:
                picks[whole[example["row"]]] = example["id"]
                break
    if not picks:
        return sheet
    outcome = decide(score(as_strings(picks)))
    columns = {
        "id": list(picks.values()),
        "text": list(picks),
        "label": [None] * len(picks),
        "suggested": list(map(str, classes[outcome.best])),
        "confidence": outcome.confidence,
    }
    return pa.concat_tables([sheet.slice(0, count - len(picks)), pa.table(columns, sheet.schema)])
