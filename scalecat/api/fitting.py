"""A fit of `Categorizer`: labels, working set, features, learn, summarise. The labelling page takes the same steps."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from scalecat import __version__
from scalecat.api import settings
from scalecat.api.inputs import as_list, is_source, listed_source, records_of, start_of, to_remember, with_column
from scalecat.api.predicting import release, scored_texts
from scalecat.api.settings import BaseCategorizer
from scalecat.embed.loading import find_encoder
from scalecat.errors import ScalecatError, warn
from scalecat.features.embedded import Embedder
from scalecat.features.fitting import Features, make_features, open_cache
from scalecat.features.texts import Texts, first_rows, occurrences, random_numbers
from scalecat.labels.classes import Classes, Label, parents_among
from scalecat.labels.matching import find_marked, marks_of_rows
from scalecat.labels.reading import agreement, read_for_training, read_pile
from scalecat.labels.sheet import Descriptions, describe_classes, joined_descriptions
from scalecat.labels.table import LabelTable, WeakLabels, question_classes, respelt_labels
from scalecat.labels.targets import NO_CLASS, Targets, codes_of, read_targets, stored_entries
from scalecat.learn.base import Learner, Named, Part, Training
from scalecat.learn.repeats import Repeats
from scalecat.learn.sequel import Sequel
from scalecat.learn.sequel.mixing import known_shares
from scalecat.learn.trimming import with_trimmer
from scalecat.learn.working_set import WorkingSet, working_set
from scalecat.runtime.blocks import Blocks, Selection, side_by_side, starts_of
from scalecat.runtime.passes import PLACE, Place, reduce_blocks, take_rows
from scalecat.runtime.workspace import Workspace, workspace
from scalecat.scored.answers import phrases_in
from scalecat.sources.corpus import Corpus
from scalecat.sources.ingest import Source, read_sources
from scalecat.sources.records import ReadOptions
from scalecat.store.declared import Summary
from scalecat.store.hashing import hash_strings
from scalecat.text.documents import Documents, as_strings
from scalecat.text.unfamiliar import TextSample, profile_of

STAGE = "weak labels"
MOST_KEPT = 50_000  # rows of one source, which is far more than the learner uses


def fit_model(model: BaseCategorizer, X: Any, y: Targets) -> None:
    learner, effort, cache = settings.learner_of(model), settings.effort_of(model), open_cache(model.cache)
    settings.warn_of_unused_settings(model)
    encoder = find_encoder(model.embeddings) if isinstance(learner, Sequel) else None
    with workspace(model.work_dir) as work:
        documents = X
        if is_source(X):
            read = read_for_training if y is None else read_pile  # `y` has a label for every record
            documents = read([listed_source(X, settings.read_options_of(model), use_labels=y is None)], work)
        sources = Texts.by_source(documents)
        texts = Texts.of(documents) if isinstance(documents, Corpus) else sources[0]

        weak, weak_texts = read_weak_labels(model, documents, texts, work)
        table = label_table(model, learner, documents, texts, y, weak, work)
        learner.check_classes(table.classes)
        n_documents = len(texts) + sum(map(len, weak_texts))

        tfidf = with_trimmer(settings.tfidf_of(model), texts.strings, table.by_document(len(texts)))
        working = WorkingSet([*sources, *weak_texts])  # The papers' methods take every document.
        if isinstance(learner, Sequel):
            working = working_set(working.sources, table, tfidf, model.seed, takes_all=effort == "best")

        features = make_features(working.sources, tfidf, settings.reducer_of(model), cache)
        tfidf, part, n_used = features.viewer.tfidf, working.part(features), sum(features.hashes.rows)
        profile = profile_of(TextSample.of_corpus(features.texts), tfidf)
        is_auto = model.embeddings == "auto"
        embedder = Embedder(encoder, not is_auto, tfidf.terms_, effort, may_add=is_auto) if encoder else None

        learnt = learn(learner, features, table, embedder, part)
        n_repeats, repeats = n_documents - (working.distinct or n_used), None
        boilerplate = np.zeros(0, np.uint64)
        if isinstance(learner, Sequel) and n_repeats:
            repeats = Repeats.of(texts, table, n_documents)
            boilerplate = repeats.boilerplate(texts, features.viewer.block_views())
            if (shares := learner.class_shares) is not None and repeats.are_many:
                # A user's shares count every copy, and it takes a model to tell which classes the copies have.
                scores = learner.block_scorer(effort)(features.viewer.block_views()(repeats.texts))
                of_texts = repeats.shares_of_texts(known_shares(shares, table.classes, learner.multi_label), scores)
                learn(learner.set_params(class_shares=of_texts), features, table, embedder, part)
                learner.class_shares = shares
        suspects = _suspects(learner, learnt, documents) if isinstance(learner, Sequel) else {}
        by_phrase = _with_phrases(table, texts)

    release(model)
    model.tfidf_, model.learner_, model.classes_, model.profile_ = tfidf, learner, learner.classes_, profile
    model.labelled_hashes_, model.unanswered_hashes_ = table.labelled_hashes, by_phrase.unanswered
    model.boilerplate_hashes_ = boilerplate
    model.votes_ = by_phrase.votes() if isinstance(learner, Sequel) else None  # The papers' methods judge copies too.
    model.descriptions_ = joined_descriptions(table.descriptions) or None
    held, probabilities = learner.held_out_
    model.held_out_ = {"hashes": learnt["hash"].to_numpy()[held], "probabilities": probabilities}

    corpus = documents if isinstance(documents, Corpus) else Corpus()
    summary = {
        "scalecat_version": __version__,
        "method": model.method,
        "effort": model.effort,
        "documents": n_documents,
        "labelled": len(model.labelled_hashes_),
        "pool": n_documents - len(model.labelled_hashes_),
        "repeats": n_repeats,
        **table.summary(),
        "vocabulary": tfidf.summary(),
        "reduction": learner.reducer_.summary() if learner.reducer_ else None,
        **learner.summary(),
        **to_remember(settings.read_options_of(model), [X]),
        "used": n_used,
        "found": len(working.candidates),
        "corrected": corpus.corrected,
        "agreement": agreement(corpus.overlap, table.naming),
        **suspects,
    }
    # This takes the speed out of the learner's own record too, so that equal fits save equal models.
    model.tokens_per_second_ = (summary.get("embeddings") or {}).pop("tokens_per_second", None)
    if repeats and len(repeats.texts):
        scored = scored_texts(model, repeats.texts)
        summary |= repeats.about_documents(summary, scored.probabilities, scored.answers.is_missing)
    if weak:
        summary["weak_labels"] = [{"name": source.name, "documents": source.documents} for source in weak]
    model.summary_ = summary


def _with_phrases(table: LabelTable, texts: Texts) -> LabelTable:
    """The label of a conventional phrase is entered again under the hash that all its spellings share."""
    hashes = np.union1d(table.labelled_hashes, table.unanswered).astype(np.uint64)
    if len(hashes) == 0:
        return table
    (phrases,) = take_rows("labels", [texts.strings], first_rows("labels", texts.hashes, hashes), phrases_in)
    phrase_of = pd.Series(phrases, hashes)[phrases > 0]
    again = table.exact[table.exact["hash"].isin(phrase_of.index)]
    again = again.assign(hash=phrase_of.loc[again["hash"]].to_numpy())
    unanswered = np.union1d(table.unanswered, phrase_of[phrase_of.index.isin(table.unanswered)])
    return replace(table, entries=pd.concat([table.entries, again]), unanswered=unanswered)


def settle_names(
    learner: Learner, descriptions: Descriptions, rename: Mapping[str, str] | None
) -> tuple[Classes, Descriptions]:
    """Rename the classes that the settings name: the described ones, and the learner's `other` and `class_shares`.

    Returns the classes that exist without any label, and the descriptions under their new names.
    """
    naming = Classes.renaming(rename)
    naming.check_direct()
    descriptions = [(naming.present(name), text) for name, text in descriptions]
    if isinstance(learner, Sequel):
        if learner.other is not None:
            learner.other = naming.present(learner.other)
        if isinstance(learner.class_shares, Mapping):
            shares: dict[Label, float] = {}
            for name, share in learner.class_shares.items():
                shares[naming.present(name)] = shares.get(naming.present(name), 0) + share
            learner.class_shares = shares
    other = next(map(str, learner.extra_classes()), None)
    parents = parents_among(name for name, _ in descriptions) - {other}
    descriptions = [(name, text) for name, text in descriptions if name not in parents]
    return Classes([str(name) for name, _ in descriptions], naming.earlier, other, learner.multi_label), descriptions


def label_table(
    model: BaseCategorizer,
    learner: Learner,
    documents: Corpus | Documents,
    texts: Texts,
    y: Targets,
    weak: Sequence[WeakLabels],
    work: Workspace,
) -> LabelTable:
    descriptions = describe_classes(model.classes, work)
    old_names = [*(name for name, _ in descriptions), *learner.extra_classes()]
    naming, descriptions = settle_names(learner, descriptions, model.rename)

    columns: list[Label] = []
    if y is None and isinstance(documents, Corpus):
        if documents.multi_label and not model.multi_label:
            raise ScalecatError("The corpus was ingested with several labels per document. Give multi_label=True.")
        stored = documents.labels().to_pandas()
        labels = stored_entries(stored["row"], stored["label"], stored["text_hash"])
    else:
        if y is None and (weak or len(naming.known) > 1):
            y = np.full(len(texts), np.nan)
        labels, columns = read_targets(y, len(texts), naming.known, settings.read_options_of(model))
        labels["hash"] = take_rows("labels", [texts.hashes], labels["row"].to_numpy())[0]
    question_classes(labels, naming.known, can_be_named=isinstance(learner, Sequel))
    weak_names = [name for source in weak for name in source.entries["name"].unique()]
    naming.report_unused([*old_names, *columns, *labels["name"].unique(), *weak_names])

    labels = respelt_labels(labels, naming, is_typed=y is None)
    columns = list(map(naming.present, columns)) if (labels["name"] != NO_CLASS).any() else []
    return LabelTable.of(labels, weak, naming, descriptions, learner.extra_classes(), columns)


def learn(
    learner: Learner, features: Features, table: LabelTable, embedder: Embedder | None, part: Part | None
) -> pd.DataFrame:
    """Fit the learner. Returns an entry of the table for each label, in the order by which the learner counts them."""
    labels, entries = table.by_text(features.hashes)
    named = None
    if table.descriptions:
        names, texts = zip(*table.descriptions)
        views = features.viewer.block_views()(as_strings(texts))
        named = Named(views, codes_of(names, table.classes), list(texts))
    learner.fit_views(Training(features.views, labels, features.read, embedder, named, part), features.viewer.reducer)
    return entries


def _suspects(learner: Sequel, learnt: pd.DataFrame, documents: Corpus | Documents) -> Summary:
    """What the summary says of the labels that look wrong."""
    entries = learnt.iloc[[int(position) for position, _, _ in learner.suspects_]]
    ids = rows = entries["row"].to_numpy()
    if isinstance(documents, Corpus) and len(rows):
        (ids,) = take_rows("labels", [documents.values("id")], rows)
    suspects = [
        {"id": str(id_), "row": row, "label": name, "suggested": str(learner.classes_[guess]), "confidence": confidence}
        for id_, row, name, (_, guess, confidence) in zip(ids, rows.tolist(), entries["name"], learner.suspects_)
    ]
    return {"mislabelled": suspects}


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
    if not (paths := as_list(model.weak_labels)):
        return [], []
    records, hashes = side_by_side(records_of(documents), texts.strings).map(with_column, "text"), texts.hashes
    weak, outside, added = [], [], np.zeros(0, np.uint64)
    for number, path in enumerate(paths, 1):
        name, corpus, has_texts = _read(path, number, settings.read_options_of(model), work)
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
            problem = f"{name} has no texts, and {1 - is_found.mean():.1%} of its ids are not in the corpus"
            remedy = "Give it the corpus's ids, or a `text` column."
            if not is_found.any():
                raise ScalecatError(f"{problem}. {remedy}")
            warn(f"{problem}. Those {(~is_found).sum():,} rows are not used. {remedy}")
            rows = rows[is_found]
        entries = stored_entries(rows["row"], rows["label"], rows["hash"])
        weak.append(WeakLabels(name, corpus.classes.total(), entries))
    return weak, outside
