"""Documents that occur twice: replace those that a filled-in sheet returns, and report the others."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.errors import warn
from scalecat.runtime.passes import map_blocks, reduce_blocks
from scalecat.runtime.tally import Tally, tally
from scalecat.sources.corpus import Corpus
from scalecat.store.hashing import hash_strings

STAGE = "check repeats"
FINGERPRINT = ("id", "text_hash", "label")


def settle_repeats(corpus: Corpus) -> None:
    repeats, examples = _repeated_ids(corpus)
    if corpus.classes:
        _report_lookalikes(corpus.classes)
        labelled = pa.concat_tables(reduce_blocks(STAGE, _labelled, [corpus.tables(FINGERPRINT)]))
        _report_conflicts(labelled)
        if repeats and _replace_unlabeled_twins(corpus, labelled):
            repeats, examples = _repeated_ids(corpus)
    if repeats:
        named = reduce_blocks(STAGE, _find_ids, [corpus.tables(["id"])], examples)
        warn(
            f"Repeated ids: {repeats:,} documents have the id of an earlier one, such as "
            f"{', '.join(map(repr, sorted(set(named))))}. All are kept."
        )


def _report_lookalikes(classes: Iterable[str]) -> None:
    spellings = defaultdict(list)
    for name in sorted(classes):
        spellings[re.sub(r"(?<=\d)\.0$", "", unicodedata.normalize("NFKC", name).strip().casefold())].append(name)
    if alike := [" and ".join(map(repr, names)) for names in spellings.values() if len(names) > 1]:
        warn(
            f"Labels that differ only in case, spaces or spelling: {'; '.join(alike[:10])}. "
            "They are kept as separate classes. If they are one, write them alike."
        )


def _id_counts(table: pa.Table) -> Tally:
    return np.unique(hash_strings(table["id"]), return_counts=True)


def _repeated_ids(corpus: Corpus) -> tuple[int, list[int]]:
    repeats, examples = 0, []
    for hashes, counts in tally(STAGE, _id_counts, corpus.tables(["id"])):
        repeats += int((counts - 1).sum())
        examples += hashes[counts > 1][:3].tolist()
    return repeats, examples[:3]


def _find_ids(table: pa.Table, hashes: list[int]) -> list[str]:
    found = np.isin(hash_strings(table["id"]), np.array(hashes, np.uint64))
    return pc.unique(table["id"].filter(found)).to_pylist()


def _labelled(table: pa.Table) -> list[pa.Table]:
    return [table.filter(table["label"].is_valid())]


def _report_conflicts(labelled: pa.Table) -> None:
    labels: dict[int, dict[str, str]] = defaultdict(dict)
    for identifier, text, label in zip(*(labelled[name].to_pylist() for name in FINGERPRINT)):
        labels[text].setdefault(label, identifier)
    if conflicts := [found for found in labels.values() if len(found) > 1]:
        example = " and ".join(f"{identifier!r} ({label!r})" for label, identifier in list(conflicts[0].items())[:3])
        warn(
            f"Conflicting labels: {len(conflicts):,} texts occur under more than one label, such as {example}. "
            "All are kept."
        )


def _keys(table: pa.Table) -> np.ndarray:
    return hash_strings(table["id"]) * np.uint64(3) + table["text_hash"].to_numpy()


def _twins(table: pa.Table, labelled_keys: np.ndarray) -> tuple[np.ndarray, int]:
    twin = np.isin(_keys(table), labelled_keys) & table["label"].is_null().to_numpy()
    empty = table["text_hash"].to_numpy() == hash_strings(pa.array([""]))[0]
    return np.flatnonzero(twin), int((twin & empty).sum())


def _replace_unlabeled_twins(corpus: Corpus, labelled: pa.Table) -> bool:
    corpus.blocks = [block for block in corpus.blocks if block.rows]
    before = corpus.replaced
    found = map_blocks(STAGE, _twins, [corpus.tables(FINGERPRINT)], _keys(labelled), small=True)
    for i, (rows, empty) in enumerate(found):
        block = corpus.blocks[i]
        stored_rows = np.delete(np.arange(block.stored_rows), list(block.dropped))[rows]
        corpus.blocks[i] = replace(block, dropped=tuple(sorted([*block.dropped, *stored_rows.tolist()])))
        corpus.replaced += len(rows)
        corpus.empty -= empty
    return corpus.replaced > before
