"""Lay the labels in force over the documents that they are about, and drop the rows that only carried them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from scalecat.labels.agreement import overlap_of
from scalecat.labels.copies import find_copies
from scalecat.labels.overruling import overrule
from scalecat.runtime.passes import PLACE, Place, reduce_blocks
from scalecat.sources.corpus import LABELS, Corpus
from scalecat.sources.ingest import Source
from scalecat.store.hashing import hash_strings

STAGE = "merge labels"


def merged(corpus: Corpus, sources: Sequence[Source], keep_repeats: bool) -> Corpus:
    """A document is its id together with its text, as the pile has them.

    With `keep_repeats` every record of the pile stays in its place. Otherwise a labelled document is left once
    for each of its labels, where the label was given.
    """
    copies = find_copies(corpus, sources)
    sure = copies[copies["sure"]]
    if not corpus.classes and len(sure) == 0:
        return corpus
    records = _records_concerned(corpus, copies)
    originals = _of_originals(records, sure)
    records = records.assign(document=originals, is_changed=records["document"] != originals)
    records["is_copy"] = records.index.isin(sure["row"])
    said = records[records["label"].notna()]
    in_force, corrected = overrule(said)

    labels = _on_every_record(records, in_force) if keep_repeats else _once_each(records, in_force)
    stays = records.index.isin(labels.index) | ~(records["is_copy"] | records["document"].isin(said["document"]))
    is_new = labels.ne(records["label"].reindex(labels.index))
    gone = records[~stays]
    result = corpus.with_labels(labels[is_new].to_dict()).without(gone.index.to_numpy())

    # Features are made of the sources as they were read, where a changed text would be one more document.
    changed = gone[~gone["text_hash"].isin(records.loc[stays, "text_hash"])]
    intact = corpus.without(changed.index.to_numpy())
    result.parts = [part.with_blocks(intact.blocks_of(at)) for at, part in enumerate(corpus.by_source())]

    known = records.loc[labels.index].assign(label=labels, row=labels.index - np.searchsorted(gone.index, labels.index))
    result.known_labels = pa.Table.from_pandas(known[LABELS.names], LABELS, preserve_index=False)
    result.classes = Counter(labels)
    result.corrected = corrected
    result.replaced = (len(corpus) - len(said)) - (len(result) - len(labels))
    result.empty -= int((gone["text_hash"] == hash_strings(pa.array([""]))[0]).sum())
    result.overlap = overlap_of(said.assign(document=_of_originals(records, copies[~copies["sure"]])), sources)
    return result


def _documents(table: pa.Table) -> np.ndarray:
    return hash_strings(table["id"]) * np.uint64(3) + table["text_hash"].to_numpy()


def _select(table: pa.Table, rows: np.ndarray, documents: np.ndarray, place: Place) -> list[pd.DataFrame]:
    positions, own = place.start + np.arange(len(table)), _documents(table)
    wanted = pd.Index(positions).isin(rows) | pd.Index(own).isin(documents)
    return [table.filter(wanted).to_pandas().assign(document=own[wanted]).set_index(positions[wanted])]


def _records_concerned(corpus: Corpus, copies: pd.DataFrame) -> pd.DataFrame:
    """By position: the copies and their originals, and every record of a document that has a label. Two passes."""
    blocks = [corpus.tables(["id", "text_hash", "label"])]
    rows, documents = np.union1d(copies["row"], copies["original"]), _documents(corpus.labels())
    if len(rows):
        paired = pd.concat(reduce_blocks(STAGE, _select, blocks, rows, documents[:0], PLACE))
        documents = np.union1d(documents, paired["document"])
    records = pd.concat(reduce_blocks(STAGE, _select, blocks, rows, documents, PLACE))
    ends = np.cumsum([len(part) for part in corpus.by_source()])
    return records.assign(source=np.searchsorted(ends, records.index, side="right"))


def _of_originals(records: pd.DataFrame, copies: pd.DataFrame) -> pd.Series:
    """Each record's document, which for a copy is that of its original."""
    documents = records["document"].copy()
    documents.loc[copies["row"]] = documents.loc[copies["original"]].to_numpy()
    return documents


def _on_every_record(records: pd.DataFrame, in_force: pd.DataFrame) -> pd.Series:
    """By position, the labels of the pile's records. A record keeps its own if its source has the last word."""
    last = in_force.drop_duplicates("document", keep="last").set_index("document")
    pile = records[~records["is_copy"] & records["document"].isin(last.index)]
    decided = last.loc[pile["document"]].set_index(pile.index)
    return pile["label"].where(pile["label"].notna() & (pile["source"] == decided["source"]), decided["label"])


def _once_each(records: pd.DataFrame, in_force: pd.DataFrame) -> pd.Series:
    """By position, each label in force: on its own row or, if that is a changed copy, on the pile's record."""
    moving = in_force[in_force["is_changed"]]
    homes = records.drop(in_force.index.difference(moving.index)).sort_values("is_changed", kind="stable")
    homes, moving = (side.assign(turn=side.groupby("document").cumcount()) for side in (homes, moving))
    moved = homes[["document", "turn"]].reset_index(names="position").merge(moving[["document", "turn", "label"]])
    labels = records["label"].where(records.index.isin(in_force.index) & ~records["is_changed"])
    labels.loc[moved["position"]] = moved["label"].to_numpy()
    return labels.dropna()
