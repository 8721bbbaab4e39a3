"""Documents that occur twice: keep the copy whose label is in force, and report other repeats."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.errors import warn
from scalecat.labels.overruling import document_keys, overrule, report_conflicts
from scalecat.labels.returned import find_returned
from scalecat.runtime.passes import PLACE, Place, reduce_blocks
from scalecat.runtime.tally import Tally, tally
from scalecat.sources.corpus import Corpus
from scalecat.sources.label_sets import count_names, report_joined
from scalecat.store.hashing import hash_strings

STAGE = "check repeats"


def settle_repeats(corpus: Corpus) -> None:
    """One pass over the ids. Only if some repeat does another look for the unlabeled copies of labelled documents."""
    repeats, examples = _repeated_ids(corpus)
    dropped = _drop_copies(corpus, repeats) if corpus.classes and repeats else 0
    dropped += _drop_returned(corpus)
    if corpus.classes:
        report_joined(count_names(corpus.classes))
        report_conflicts(corpus.labels())
    if repeats and dropped:
        repeats, examples = _repeated_ids(corpus)
    if repeats:
        named = reduce_blocks(STAGE, _find_ids, [corpus.tables(["id"])], examples)
        warn(
            f"Repeated ids: {repeats:,} documents have the id of an earlier one, such as "
            f"{', '.join(map(repr, sorted(set(named))))}. All are kept."
        )


def _id_counts(table: pa.Table) -> Tally:
    return np.unique(hash_strings(table["id"]), return_counts=True)


def _repeated_ids(corpus: Corpus) -> tuple[int, list[int]]:
    """How many documents have the id of an earlier one, and the hashes of the three commonest such ids."""
    found = tally(STAGE, _id_counts, corpus.tables(["id"]), min_count=2, limit=3)
    return found.repeats, found.keys.tolist()


def _find_ids(table: pa.Table, hashes: list[int]) -> list[str]:
    found = np.isin(hash_strings(table["id"]), np.array(hashes, np.uint64))
    return pc.unique(table["id"].filter(found)).to_pylist()


def _drop_copies(corpus: Corpus, repeats: int) -> int:
    """Leave each labelled document only the rows whose labels are in force. Returns how many rows went."""
    labels = corpus.labels()
    rows = labels["row"].to_numpy()
    source_ends = np.cumsum([len(source) for source in corpus.by_source()])
    in_force, corpus.corrected = overrule(labels, np.searchsorted(source_ends, rows, side="right"))

    copies = labels.select(["row", "text_hash"])
    if repeats > np.count_nonzero(~in_force):
        keys = np.unique(document_keys(labels))
        copies = pa.concat_tables(reduce_blocks(STAGE, _find_copies, [corpus.tables(["id", "text_hash"])], keys, PLACE))
    corpus.replaced += len(copies) - len(labels)
    copies = copies.filter(~np.isin(copies["row"].to_numpy(), rows[in_force]))
    corpus.empty -= int(np.count_nonzero(copies["text_hash"].to_numpy() == hash_strings(pa.array([""]))[0]))

    dropped = copies["row"].to_numpy()
    _drop_rows(corpus, dropped)
    new_rows = rows - np.searchsorted(dropped, rows)
    corpus.known_labels = labels.set_column(0, "row", pa.array(new_rows)).filter(in_force)
    corpus.classes = corpus.classes - Counter(labels["label"].filter(~in_force).to_pylist())
    return len(dropped)


def _drop_returned(corpus: Corpus) -> int:
    rows, corrected = find_returned(corpus)
    if rows:
        labels, dropped = corpus.labels(), np.array([row.position for row in rows])
        old = labels["row"].to_numpy()
        labels = labels.set_column(0, "row", pa.array(old - np.searchsorted(dropped, old)))
        corpus.known_labels = labels.filter(~np.isin(old, dropped))
        _drop_rows(corpus, dropped)
        corpus.classes = corpus.classes - Counter(row.label for row in rows if row.label)
        corpus.corrected += corrected
        corpus.replaced += sum(row.label is None for row in rows)
        corpus.empty -= sum(row.is_empty for row in rows)
    return len(rows)


def _find_copies(table: pa.Table, sorted_keys: np.ndarray, place: Place) -> list[pa.Table]:
    keys = document_keys(table)
    nearest = sorted_keys.take(np.searchsorted(sorted_keys, keys), mode="clip")
    found = np.flatnonzero(nearest == keys)
    return [pa.table({"row": place.start + found, "text_hash": table["text_hash"].take(found)})]


def _drop_rows(corpus: Corpus, sorted_rows: np.ndarray) -> None:
    blocks, start = [], 0
    for block in corpus.blocks:
        first, last = np.searchsorted(sorted_rows, [start, start + block.rows])
        blocks.append(block.without(sorted_rows[first:last] - start))
        start += block.rows
    corpus.blocks = blocks
