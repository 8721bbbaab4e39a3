"""Several sources as one set of documents, with the labels that are in force, and how far the sources agree.

A row of a file of labels is no second document. `matching` says which document it could be. Two corpora may share
texts by chance, though, so a match by the text alone counts only for a source that is evidently a file of labels.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import PurePath

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.errors import warn, without_tokens
from scalecat.features.texts import repeated_texts
from scalecat.labels.classes import Classes, respelt
from scalecat.labels.matching import STAGE, find_marked, marks_of_rows
from scalecat.labels.sheet import is_audit_sheet
from scalecat.runtime.passes import PLACE, Place, reduce_blocks, take_rows
from scalecat.runtime.tally import Frequent
from scalecat.runtime.workspace import Workspace
from scalecat.sources.corpus import LABELS, Corpus
from scalecat.sources.ingest import Source, ingest, read_sources
from scalecat.sources.label_sets import count_names, report_joined, shown
from scalecat.store.declared import Summary
from scalecat.store.files import PathLike
from scalecat.store.hashing import hash_strings

REPEATS_STAGE = "check repeats"
MOST_ROWS = 20_000  # a longer source is no sheet that a person went through, so only its labelled rows are matched
NEARLY_ALL = 0.9


def _repeated_ids(corpus: Corpus) -> Frequent:
    """How many documents have the id of an earlier one, and the hashes of the three commonest such ids. One pass."""
    return repeated_texts(corpus.tables(["id"]).map(pa.Table.column, "id").map(hash_strings), REPEATS_STAGE, limit=3)


def _find_ids(table: pa.Table, hashes: np.ndarray) -> list[str]:
    return pc.unique(table["id"].filter(np.isin(hash_strings(table["id"]), hashes))).to_pylist()


def read_pile(sources: Sequence[Source], work: Workspace) -> Corpus:
    """The corpus's own records in their order, with the labels that are in force."""
    corpus = read_sources(sources, work)
    return corpus if len(sources) == 1 else merged(corpus, sources, keep_repeats=True)


def read_for_training(sources: Sequence[Source], work: Workspace) -> Corpus:
    """Each labelled document once, with the corpus's text. Other repeats and doubtful labels are reported."""
    return _for_training(sources, read_sources(sources, work))


def store_corpus(sources: Sequence[Source], path: PathLike) -> Corpus:
    """Store what `read_for_training` gives."""

    def merge(corpus: Corpus) -> Corpus:
        corpus = _for_training(sources, corpus).with_labels_stored()
        corpus.agreement = agreement(corpus.overlap, Classes(multi_label=corpus.multi_label))
        return corpus

    return ingest(sources, path, merge)


def _for_training(sources: Sequence[Source], corpus: Corpus) -> Corpus:
    repeated = _repeated_ids(corpus) if len(sources) == 1 else None
    if repeated is None or (repeated.repeats and corpus.classes):
        corpus = merged(corpus, sources, keep_repeats=False)
        repeated = _repeated_ids(corpus)
    if corpus.classes:
        report_joined(count_names(corpus.classes))
        report_conflicts(corpus.labels())
    if repeated.repeats:
        named = reduce_blocks(REPEATS_STAGE, _find_ids, [corpus.tables(["id"])], repeated.keys)
        warn(
            f"Repeated ids: {repeated.repeats:,} documents have the id of an earlier one, such as "
            f"{', '.join(map(repr, sorted(set(named))))}. All are kept."
        )
    return corpus


def find_copies(corpus: Corpus, sources: Sequence[Source]) -> pd.DataFrame:
    """Positions in the corpus: a `row`, and the `original` that it repeats. One pass for each source of labels.

    A pair that is not `sure` shares only its text. Such rows stay documents of their own.
    """
    parts = corpus.by_source()
    starts, longest = np.cumsum([0, *map(len, parts)]), max(map(len, parts))
    may_repeat = [_may_repeat(part, source, longest) for part, source in zip(parts, sources)]
    # Corpora come first, so that the result does not depend on the order of the sources.
    ranks = [(repeats, part.is_sheet, -len(part), _labelled(part)) for repeats, part in zip(may_repeat, parts)]
    order = sorted(range(len(parts)), key=ranks.__getitem__)
    copies = pd.DataFrame({"row": np.zeros(0, int), "original": np.zeros(0, int), "sure": np.zeros(0, bool)})
    for turn, at in enumerate(order):
        if turn == 0 or not may_repeat[at]:
            continue
        earlier, gone = sorted(order[:turn]), np.sort(copies.loc[copies["sure"], "row"])
        left = corpus.without(gone)
        others = Corpus([block for source in earlier for block in left.blocks_of(source)])
        has_pool = any(_labelled(parts[source]) < NEARLY_ALL for source in earlier)
        pairs = _pairs(sources[at], parts[at], others, has_pool)
        originals = _in_corpus(pairs["original"], earlier, starts, gone)
        copies = pd.concat([copies, pairs.assign(row=pairs["row"] + starts[at], original=originals)], ignore_index=True)
    return copies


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
    matches = find_marked(distinct, others.tables(["id", "text"]))
    rows = rows.merge(distinct[["id", "exact"]].join(matches), how="left", on=["id", "exact"])
    if vague := rows["is_vague"].sum():
        warn(
            f"{source.path}: {vague:,} rows have `?` in place of letters, and each could be one of several documents. "
            "They are read as documents of their own. Restore their ids or their texts, and save the file as UTF-8."
        )
    is_found = rows["position"] >= 0
    is_varied = 2 * rows["text"].nunique() > len(rows)  # a few stock answers occur in any corpus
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


def _overrule(said: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """The labels that stay in force, and how many documents had a label that no longer holds.

    `said` has a `document`, a `source` and a `label` in each row. If the last source gives a document several
    labels, each of them stays, once.
    """
    is_last = said["source"] == said.groupby("document")["source"].transform("max")
    in_force = said[is_last].drop_duplicates(["document", "label"])
    earlier = said[~is_last].merge(in_force[["document", "label"]], how="left", indicator=True)
    return in_force, earlier.loc[earlier["_merge"] == "left_only", "document"].nunique()


def report_conflicts(labels: pa.Table) -> None:
    distinct = labels.to_pandas().drop_duplicates(["text_hash", "label"])
    conflicting = distinct[distinct.duplicated("text_hash", keep=False)]
    if len(conflicting):
        examples = conflicting[conflicting["text_hash"] == conflicting["text_hash"].iloc[0]][:3]
        example = " and ".join(f"{id!r} ({shown(label)!r})" for id, label in zip(examples["id"], examples["label"]))
        warn(
            f"Conflicting labels: {conflicting['text_hash'].nunique():,} texts occur under more than one label, "
            f"such as {example}. All are kept."
        )


def merged(corpus: Corpus, sources: Sequence[Source], keep_repeats: bool) -> Corpus:
    """A document is its id together with its text, as the corpus has them.

    With `keep_repeats` every record of the corpus stays in its place. Otherwise a labelled document is left once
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
    in_force, corrected = _overrule(said)

    labels = _on_every_record(records, in_force) if keep_repeats else _once_each(records, in_force)
    stays = records.index.isin(labels.index) | ~(records["is_copy"] | records["document"].isin(said["document"]))
    is_new = labels.ne(records["label"].reindex(labels.index))
    gone = records[~stays]
    result = corpus.with_labels(labels[is_new].to_dict()).without(gone.index.to_numpy())

    # Features are made of the sources as they were read, where a changed text would be one more document.
    changed = gone[~gone["text_hash"].isin(records.loc[stays, "text_hash"])]
    intact = corpus.without(changed.index.to_numpy())
    result.parts = [replace(part, blocks=intact.blocks_of(at)) for at, part in enumerate(corpus.by_source())]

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


def _select(table: pa.Table, documents: np.ndarray, place: Place) -> list[pd.DataFrame]:
    keys = _documents(table)
    rows = np.flatnonzero(pd.Index(keys).isin(documents))
    return [table.take(rows).to_pandas().assign(document=keys[rows]).set_index(place.start + rows)]


def _records_concerned(corpus: Corpus, copies: pd.DataFrame) -> pd.DataFrame:
    """By position, every record of a document that has a label or a copy, or is a copy. Two passes."""
    tables, documents = corpus.tables(["id", "text_hash", "label"]), _documents(corpus.labels())
    if len(copies):
        (paired,) = take_rows(STAGE, [tables.map(_documents)], np.union1d(copies["row"], copies["original"]))
        documents = np.union1d(documents, paired)
    records = pd.concat(reduce_blocks(STAGE, _select, [tables], documents, PLACE))
    ends = np.cumsum([len(part) for part in corpus.by_source()])
    return records.assign(source=np.searchsorted(ends, records.index, side="right"))


def _of_originals(records: pd.DataFrame, copies: pd.DataFrame) -> pd.Series:
    """Each record's document, which for a copy is that of its original."""
    documents = records["document"].copy()
    documents.loc[copies["row"]] = documents.loc[copies["original"]].to_numpy()
    return documents


def _on_every_record(records: pd.DataFrame, in_force: pd.DataFrame) -> pd.Series:
    """By position, the labels of the corpus's records. A record keeps its own if its source has the last word."""
    last = in_force.drop_duplicates("document", keep="last").set_index("document")
    originals = records[~records["is_copy"] & records["document"].isin(last.index)]
    decided = last.loc[originals["document"]].set_index(originals.index)
    has_last_word = originals["label"].notna() & (originals["source"] == decided["source"])
    return originals["label"].where(has_last_word, decided["label"])


def _once_each(records: pd.DataFrame, in_force: pd.DataFrame) -> pd.Series:
    """By position, each label in force: on its own row or, if that is a changed copy, on the corpus's record."""
    moving = in_force[in_force["is_changed"]]
    homes = records.drop(in_force.index.difference(moving.index)).sort_values("is_changed", kind="stable")
    homes, moving = (side.assign(turn=side.groupby("document").cumcount()) for side in (homes, moving))
    moved = homes[["document", "turn"]].reset_index(names="position").merge(moving[["document", "turn", "label"]])
    labels = records["label"].where(records.index.isin(in_force.index) & ~records["is_changed"])
    labels.loc[moved["position"]] = moved["label"].to_numpy()
    return labels.dropna()


def _source_names(sources: Sequence[Source]) -> list[str]:
    """File names, with a folder where two are alike. A model keeps them, so they are never whole paths."""
    paths = [PurePath(without_tokens(str(source.path)).partition("?")[0]) for source in sources]
    short = [path.name or "." for path in paths]
    longer = [
        name if short.count(name) == 1 else f"{path.parent.name or '.'}/{name}" for name, path in zip(short, paths)
    ]
    return [name if longer.count(name) == 1 else f"{name} (source {at + 1})" for at, name in enumerate(longer)]


def overlap_of(said: pd.DataFrame, sources: Sequence[Source]) -> pa.Table | None:
    """Each source's last word on the documents that several label: `document`, `id`, `source`, `name` and `label`."""
    said = said.drop_duplicates(["document", "source"], keep="last")
    shared = said.loc[said.duplicated("document", keep=False), ["document", "id", "source", "label"]]
    if len(shared) == 0:
        return None
    names = dict(enumerate(_source_names(sources)))
    return pa.Table.from_pandas(shared.assign(name=shared["source"].map(names)), preserve_index=False)


def _kappa(first: pd.Series, second: pd.Series) -> float | None:
    """Cohen's. It is undefined where both always give the same one label."""
    by_chance = (first.value_counts(normalize=True) * second.value_counts(normalize=True)).sum()
    return None if by_chance == 1 else float(((first == second).mean() - by_chance) / (1 - by_chance))


def agreement(overlap: pa.Table | None, classes: Classes) -> list[Summary]:
    """An entry for each two sources that label the same documents. A set of labels counts as one answer."""
    if overlap is None:
        return []
    typed = count_names(overlap["label"].to_pandas().value_counts().to_dict())
    said = respelt(overlap, classes.meant(typed)).to_pandas()
    entries = []
    for (_, first), (_, second) in combinations(said.groupby("source"), 2):
        both = first.merge(second, on="document", suffixes=("", "_2"))
        if len(both) == 0:
            continue
        differ = both.loc[both["label"] != both["label_2"], ["id", "label", "label_2"]]
        entries.append(
            {
                "sources": [both["name"].iloc[0], both["name_2"].iloc[0]],
                "documents": len(both),
                "agreement": 1 - len(differ) / len(both),
                "kappa": _kappa(both["label"], both["label_2"]),
                "disagreements": [{"id": id, "labels": [shown(a), shown(b)]} for id, a, b in differ.to_numpy()],
            }
        )
    return entries
