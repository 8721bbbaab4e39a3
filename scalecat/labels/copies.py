"""Which rows of several sources are copies of another source's documents.

`matching` says which document a row could be. Two piles may share texts by chance, though, so a match by the
text alone counts only for a source that is evidently a file of labels.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.errors import warn
from scalecat.labels.marks import marks_of_rows
from scalecat.labels.matching import STAGE, find_marked
from scalecat.labels.sheet import is_audit_sheet
from scalecat.runtime.passes import PLACE, Place, reduce_blocks
from scalecat.sources.corpus import Corpus
from scalecat.sources.ingest import Source

MOST_ROWS = 20_000  # a longer source is no sheet that a person went through, so only its labelled rows are matched
NEARLY_ALL = 0.9


def find_copies(corpus: Corpus, sources: Sequence[Source]) -> pd.DataFrame:
    """Positions in the corpus: a `row`, and the `original` that it repeats. One pass for each source of labels.

    A pair that is not `sure` shares only its text. Such rows stay documents of their own.
    """
    parts = corpus.by_source()
    starts, longest = np.cumsum([0, *map(len, parts)]), max(map(len, parts))
    may_repeat = [_may_repeat(part, source, longest) for part, source in zip(parts, sources)]
    # Piles come first, so that the result does not depend on the order of the sources.
    order = sorted(
        range(len(parts)), key=lambda at: (may_repeat[at], parts[at].is_sheet, -len(parts[at]), _labelled(parts[at]))
    )
    found = pd.DataFrame({"row": np.zeros(0, int), "original": np.zeros(0, int), "sure": np.zeros(0, bool)})
    for turn, at in enumerate(order):
        if turn == 0 or not may_repeat[at]:
            continue
        earlier, gone = sorted(order[:turn]), np.sort(found.loc[found["sure"], "row"])
        left = corpus.without(gone)
        others = Corpus([block for source in earlier for block in left.blocks_of(source)])
        has_pool = any(_labelled(parts[source]) < NEARLY_ALL for source in earlier)
        pairs = _pairs(sources[at], parts[at], others, has_pool)
        originals = _in_corpus(pairs["original"], earlier, starts, gone)
        found = pd.concat([found, pairs.assign(row=pairs["row"] + starts[at], original=originals)], ignore_index=True)
    return found


def _labelled(part: Corpus) -> float:
    return part.classes.total() / max(len(part), 1)


def _may_repeat(part: Corpus, source: Source, longest: int) -> bool:
    """Whether a source has labels, or is a sheet that nobody has filled in yet."""
    if part.classes:
        return True
    return 0 < len(part) <= MOST_ROWS and (part.is_sheet or (len(part) < longest and is_audit_sheet(source.path)))


def _marks(table: pa.Table, only_labelled: bool, place: Place) -> list[pd.DataFrame]:
    rows = np.flatnonzero(table["label"].is_valid()) if only_labelled else np.arange(len(table))
    table = table.take(rows)
    made_up = pc.match_substring_regex(table["id"], r":\d+$").to_numpy()
    return [marks_of_rows(table).assign(row=place.start + rows, made_up=made_up)]


def _pairs(source: Source, part: Corpus, others: Corpus, has_pool: bool) -> pd.DataFrame:
    rows = pd.concat(reduce_blocks(STAGE, _marks, [part.tables()], len(part) > MOST_ROWS, PLACE), ignore_index=True)
    distinct = rows.drop_duplicates(["id", "exact"]).reset_index(drop=True)  # a row that is there twice is one document
    found = find_marked(distinct, others.tables(["id", "text"]))
    rows = rows.merge(distinct[["id", "exact"]].join(found), how="left", on=["id", "exact"])
    if vague := rows["is_vague"].sum():
        warn(
            f"{source.path}: {vague:,} rows have `?` in place of letters, and each could be one of several documents. "
            "They are read as documents of their own. Restore their ids or their texts, and save the file as UTF-8."
        )
    is_found = rows["position"] >= 0
    is_varied = 2 * rows["text"].nunique() > len(rows)  # a few stock answers occur in any pile
    is_about_others = part.is_sheet or (len(rows) == len(part) and is_varied and is_found.mean() >= NEARLY_ALL)
    labels_a_pool = has_pool and _labelled(part) >= NEARLY_ALL
    sure = rows["by_id"] | is_about_others | (rows["made_up"] & labels_a_pool)
    pairs = pd.DataFrame({"row": rows["row"], "original": rows["position"], "sure": sure})
    return pairs[is_found & (sure | rows["made_up"])]


def _in_corpus(positions: pd.Series, earlier: list[int], starts: np.ndarray, gone: np.ndarray) -> np.ndarray:
    """From positions among the rows that are left of the `earlier` sources to positions in the whole corpus."""
    starts_left = starts - np.searchsorted(gone, starts)
    firsts = np.cumsum([0, *np.diff(starts_left)[earlier]])
    source = np.searchsorted(firsts, positions, side="right") - 1
    left = positions.to_numpy() - firsts[source] + starts_left[earlier][source]
    return left + np.searchsorted(gone - np.arange(len(gone)), left, side="right")
