"""Labels from a language model or from rules: reading their sources, and finding the texts that they are about."""

import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from scalecat.api.base import BaseCategorizer
from scalecat.api.inputs import start_of
from scalecat.api.predicting import records_of
from scalecat.api.settings import read_options_of
from scalecat.errors import ScalecatError, warn
from scalecat.features.texts import Texts, first_rows, occurrences, random_numbers
from scalecat.labels.matching import find_marked, marks_of_rows
from scalecat.labels.table import WeakLabels
from scalecat.labels.targets import stored_entries
from scalecat.runtime.blocks import Blocks, Selection, side_by_side, starts_of
from scalecat.runtime.passes import PLACE, Place, reduce_blocks, take_rows
from scalecat.runtime.workspace import Workspace
from scalecat.sources.corpus import Corpus
from scalecat.sources.ingest import Source, read_sources
from scalecat.sources.records import ReadOptions
from scalecat.store.hashing import hash_strings
from scalecat.text.documents import Documents, Strings

STAGE = "weak labels"
MOST_KEPT = 50_000  # rows of one source, which is far more than the learner uses


def weak_sources(model: BaseCategorizer) -> list[object]:
    sources = model.weak_labels
    return [] if sources is None else list(sources) if isinstance(sources, list | tuple) else [sources]


def _listed(path: object, of_corpus: ReadOptions) -> tuple[Source, bool]:
    """The source, with those of the corpus's columns that it has, and whether it has texts or only ids."""
    plain = ReadOptions(multi_label=of_corpus.multi_label, label_separator=of_corpus.label_separator)
    if (source := Source(path, plain)).stored is not None:
        return source, True
    start = start_of(source, replace(of_corpus, format=None, encoding=None, skip_bad=None))
    flags = {name: getattr(of_corpus, name) for name in ("text_column", "label_column", "id_column")}
    options = replace(plain, **{name: value for name, value in flags.items() if start.has(value)})
    ids = options.id_column or "id"
    has_texts = start.has(options.text_column or "text") or not start.has(ids)
    return Source(path, options if has_texts else replace(options, text_column=[ids])), has_texts


def _read(path: object, number: int, options: ReadOptions, work: Workspace) -> tuple[str, Corpus, bool]:
    """A model names no folder of this machine, so the source's name is only that of its file."""
    source, has_texts = _listed(path, options)
    source.offers_unlabeled, source.is_weak = False, True
    corpus = read_sources([source], work)
    name = os.path.basename(str(source.path).rstrip("/")) if source.data is None else f"table {number}"
    if not corpus.classes:
        raise ScalecatError(f"{name} is given as weak labels, and holds none. Put them in a column named `label`.")
    if corpus.multi_label and not options.multi_label:
        raise ScalecatError(f"{name} was ingested with several labels per document. Train with --multi-label.")
    return name, corpus, has_texts


def _with_text(block: tuple[pa.Table, Strings]) -> pa.Table:
    records, texts = block
    return pa.table({"id": records["id"], "text": texts})


def _first_drawn(*parts: pd.DataFrame) -> pd.DataFrame:
    rows = pd.concat(parts).sort_values(["draw", "row"])
    return rows.drop_duplicates(["draw", "label"], keep="last")[:MOST_KEPT]


def _drawn(table: pa.Table, seed: int, place: Place) -> pd.DataFrame:
    """The text decides the draw, so the rows about one text stay together, and blocks make no difference."""
    rows = np.flatnonzero(table["label"].is_valid())
    table = table.take(rows)
    hashes, labels = table["text_hash"].to_numpy(), table["label"].to_numpy()
    draws = random_numbers(hashes, seed)
    return _first_drawn(marks_of_rows(table).assign(row=place.start + rows, hash=hashes, label=labels, draw=draws))


def _id_hashes(records: pa.Table) -> np.ndarray:
    return hash_strings(records["id"].cast(pa.large_string()))


def _document_hashes(records: pa.Table) -> np.ndarray:
    return _id_hashes(records) * np.uint64(3) + hash_strings(records["text"])


def _rows_of_ids(name: str, ids: np.ndarray, records: Blocks[pa.Table]) -> np.ndarray:
    """The first row with each id, or -1. Any other row with that id must be a copy of it."""
    positions, counts = occurrences(STAGE, records.map(_id_hashes), ids)
    if (is_repeated := counts > 1).any():
        documents = records.map(_document_hashes)
        _, copies = occurrences(STAGE, documents, take_rows(STAGE, [documents], positions[is_repeated])[0])
        if unclear := (copies < counts[is_repeated]).sum():
            raise ScalecatError(
                f"{name} has no texts, and {unclear:,} of its ids each fit several documents, as when every file "
                "numbers its rows anew. Give it a `text` column, or give each document an id of its own."
            )
    return positions


def _is_among(block: tuple[np.ndarray, int], rows: np.ndarray) -> np.ndarray:
    hashes, start = block
    return np.isin(start + np.arange(len(hashes)), rows)


def _texts_at(texts: Texts, rows: np.ndarray) -> Texts:
    """The `rows` ascend. The texts stay with the workers."""
    counts = np.diff(np.searchsorted(rows, np.cumsum([0, *texts.hashes.rows])))
    mask = side_by_side(texts.hashes, starts_of(texts.hashes)).map(_is_among, rows)
    chosen, used = Selection(mask, tuple(counts.tolist())), np.flatnonzero(counts).tolist()
    return Texts(chosen.of(texts.strings).only(used), chosen.of(texts.hashes).only(used))


def read_weak_labels(
    model: BaseCategorizer, documents: Corpus | Documents, texts: Texts, work: Workspace
) -> tuple[list[WeakLabels], list[Texts]]:
    """Each source's labels, and the texts that they add to the `texts` of the `documents`."""
    if not (paths := weak_sources(model)):
        return [], []
    records, hashes = side_by_side(records_of(documents), texts.strings).map(_with_text), texts.hashes
    weak, outside, added = [], [], np.zeros(0, np.uint64)
    for number, path in enumerate(paths, 1):
        name, corpus, has_texts = _read(path, number, read_options_of(model), work)
        tables = corpus.tables(["id", "text", "text_hash", "label"])
        rows = reduce_blocks(STAGE, _drawn, [tables], model.seed, PLACE, combine=_first_drawn)
        rows = rows.sort_values("row", ignore_index=True)
        if has_texts:
            positions = find_marked(rows.drop(columns=["row", "hash", "label", "draw"]), records)["position"].to_numpy()
        else:
            positions = _rows_of_ids(name, rows["id"].to_numpy(), records)
        is_found = positions >= 0
        if is_found.any():
            rows.loc[is_found, "hash"] = take_rows(STAGE, [hashes], positions[is_found])[0]
        if has_texts:
            new = rows[~is_found & ~rows["hash"].isin(added)].drop_duplicates("hash")
            new = new[first_rows(STAGE, hashes, new["hash"].to_numpy()) < 0]
            outside += [_texts_at(Texts.of(corpus), new["row"].to_numpy())] if len(new) else []
            added = np.append(added, new["hash"].to_numpy())
        elif not is_found.all():
            problem = f"{name} has no texts, and {1 - is_found.mean():.1%} of its ids are not in the pile"
            remedy = "Give it the pile's ids, or a `text` column."
            if not is_found.any():
                raise ScalecatError(f"{problem}. {remedy}")
            warn(f"{problem}. Those {(~is_found).sum():,} rows are not used. {remedy}")
            rows = rows[is_found]
        entries = stored_entries(rows["row"], rows["label"], rows["hash"])
        weak.append(WeakLabels(name, corpus.classes.total(), entries))
    return weak, outside
