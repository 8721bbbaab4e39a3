"""How a fitted categoriser is run: its documents are read, viewed, and scored a block at a time by its `Predictor`."""

import operator
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeGuard
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from sklearn.utils.validation import check_is_fitted

from scalecat.api.base import BaseCategorizer, Data
from scalecat.api.frames import for_each_partition, indexed_array, is_dask_frame
from scalecat.api.inputs import as_remembered, flags_in
from scalecat.api.settings import effort_of, read_options_of
from scalecat.embed.encoder import Encoder
from scalecat.errors import ScalecatError
from scalecat.features.cache import ViewStore, open_cache
from scalecat.features.texts import Texts, numbered_records
from scalecat.features.views import Viewer, Views
from scalecat.labels.classes import respelt
from scalecat.labels.reading import read_pile
from scalecat.learn.sequel import Sequel
from scalecat.outputs.scoring import Predicted, Scoring, View, score_block, score_sources
from scalecat.runtime.blocks import ROW_BYTES, SMALL_BLOCK_BYTES, Blocks, is_lazy
from scalecat.runtime.execute import one_blas_thread
from scalecat.runtime.matrices import Matrix
from scalecat.runtime.workspace import Workspace, workspace
from scalecat.scored.answers import Corrections
from scalecat.scored.pile import Predictor, Question, ScoredBlock, ScoredPile
from scalecat.scored.predictions import Explainer, Predictions, RowOptions, with_class
from scalecat.sources.corpus import Corpus
from scalecat.sources.formats.frames import holds_records
from scalecat.sources.ingest import ALL, Source, read_sources
from scalecat.sources.ingest.columns import read_columns
from scalecat.sources.label_sets import count_names
from scalecat.sources.own import All
from scalecat.sources.records import ReadOptions
from scalecat.store.declared import Storable
from scalecat.text.documents import Documents, Strings, as_strings
from scalecat.text.unfamiliar import FEWEST, TextSample

_TABLE_SUFFIX = re.compile(r"\.(csv|tsv|jsonl?|ndjson|parquet|xlsx|txt)(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)


def _names_a_file(text: object) -> bool:
    if not isinstance(text, str):
        return isinstance(text, os.PathLike)
    # A sentence may end in a file's name, so a name with a space counts only if the file exists.
    return _TABLE_SUFFIX.search(text[-20:]) is not None and (len(text.split()) == 1 or os.path.isfile(text))


def is_source(X: object) -> bool:
    """Whether `X` has to be read, as against texts in a list or an array. A list of files is neither."""
    if isinstance(X, list | tuple) and X and all(map(_names_a_file, X)):
        raise ScalecatError(
            f"A list is taken for documents, but this one names files, such as {str(X[0])!r}. Give one path, which may "
            "be a folder or a pattern such as 'data/*.csv'. If the names are the documents, give them as an array."
        )
    return isinstance(X, str | os.PathLike) or holds_records(X)


def listed_source(X: object, options: ReadOptions, use_labels: bool, columns: Sequence[str] | All = ()) -> Source:
    """A string is a path, though it is often meant as a document."""
    remedy = "A string is taken for a path. If it is a document, pass a list: [text]."
    if isinstance(X, str) and not X.strip():
        raise ScalecatError(f"The path is empty. {remedy}")
    try:
        source = Source(X, options, use_labels, columns)
    except (ValueError, OSError) as error:
        if not isinstance(X, str) or os.path.lexists(X) or re.fullmatch(r"\w+://\S+", X):
            raise
        cause = error if isinstance(error, ScalecatError) and len(X) < 200 else f"There is no file {X[:60]!r}."
        raise ScalecatError(f"{cause} {remedy}") from None
    source.offers_unlabeled = False  # only the commands have that flag
    return source


def source_for(
    model: BaseCategorizer, X: object, use_labels: bool = False, columns: Sequence[str] | All = ()
) -> Source:
    """The `reading` that the model was fitted with applies where it fits. What was set since then always applies."""
    options, remembered = read_options_of(model), getattr(model, "summary_", {}).get("reading", {})
    unchanged = [name for name, value in flags_in(options).items() if remembered.get(name) == value]
    options = replace(options, **{name: getattr(ReadOptions(), name) for name in unchanged})
    return as_remembered(model, listed_source(X, options, use_labels, columns), X)


@contextmanager
def documents_in(model: BaseCategorizer, X: Data, use_labels: bool = False) -> Iterator[Corpus | Documents]:
    """A source is read into a work folder, which lasts as long as this."""
    if is_source(X):
        with workspace(model.work_dir) as work:
            yield read_pile([source_for(model, X, use_labels)], work)
    else:
        yield X if is_lazy(X) or isinstance(X, Corpus) else as_strings(X)


def records_of(documents: Corpus | Documents) -> Blocks[pa.Table]:
    """Their ids and labels."""
    if isinstance(documents, Corpus):
        return documents.tables(["id", "label"])
    return numbered_records(Texts.strings_of(documents))


def viewer_of(model: BaseCategorizer) -> Viewer:
    check_is_fitted(model)
    return Viewer(model.tfidf_, model.learner_.reducer_)


class Prepared(NamedTuple):
    """What runs a model. Making it takes longer than scoring a few texts, so it is kept between calls."""

    view: View
    predictor: Predictor
    made_from: list[object]  # see `_attributes`


# It lies beside the model and not in it, so no copy, pickle or model file holds it.
_prepared: WeakKeyDictionary[BaseCategorizer, Prepared] = WeakKeyDictionary()


def _attributes(estimator: Storable) -> list[object]:
    """Those of its stages too, since a stage can be fitted again on its own."""
    values = list(vars(estimator).values())
    values += [part for value in values if isinstance(value, dict) for part in value.values()]
    for stage in [value for value in values if isinstance(value, Storable)]:
        values += _attributes(stage)
    return values


def prepared(model: BaseCategorizer) -> Prepared:
    """Made anew if an attribute has been set since the last call, as every fit does."""
    attributes, kept = _attributes(model), _prepared.get(model)
    if kept and len(attributes) == len(kept.made_from) and all(map(operator.is_, attributes, kept.made_from)):
        return kept
    view = viewer_of(model).block_views()
    labelled, unanswered = model.labelled_hashes_, model.unanswered_hashes_
    predictor = Predictor(
        score=model.learner_.block_scorer(effort_of(model)),
        classes=model.known_classes(),
        trained_hashes=np.append(labelled, unanswered),
        corrections=Corrections(
            labelled, unanswered, model.boilerplate_hashes_, model.votes_, predicts_with_encoder(model)
        ),
    )
    _prepared[model] = Prepared(view, predictor, attributes)
    return _prepared[model]


def release(model: BaseCategorizer) -> None:
    """Free the memory, and the stored rows, of a fit that is about to be replaced."""
    _prepared.pop(model, None)


def predictor_of(model: BaseCategorizer) -> Predictor:
    return prepared(model).predictor


def predicts_with_encoder(model: BaseCategorizer) -> bool:
    if model.effort == "fast" or not isinstance(model.learner_, Sequel):
        return False
    return bool((model.learner_.summary()["embeddings"] or {}).get("used"))


def encoder_of(model: BaseCategorizer) -> Encoder | None:
    """The best of the encoders that the model predicts with."""
    cascade = getattr(model.learner_, "cascade_", None) if predicts_with_encoder(model) else None
    return cascade["encoders"][0] if cascade else None


def scored_texts(model: BaseCategorizer, texts: Strings) -> ScoredBlock:
    """A few texts in memory, with what the model says of them."""
    view, predictor, _ = prepared(model)
    return ScoredBlock(predictor, view(texts), pa.table({"id": np.arange(len(texts))}))


def views_of(model: BaseCategorizer, documents: Corpus | Documents) -> Blocks[Views]:
    """Blocks of the documents in each view, for one pass. They come from the cache if there is one."""
    if model.cache is None:
        return Texts.strings_of(documents).map(prepared(model).view)
    return ViewStore(Texts.of(documents), open_cache(model.cache)).views(viewer_of(model))


def scored_pile(model: BaseCategorizer, documents: Corpus | Documents) -> ScoredPile:
    return ScoredPile(predictor_of(model), Texts.of(documents), views_of(model, documents), records_of(documents))


def check_familiar(model: BaseCategorizer, documents: Corpus | Documents) -> None:
    """Warn if the documents are unlike the training texts. Nothing of lazy input may be computed yet."""
    if isinstance(documents, Corpus) or not is_lazy(documents):
        texts = Texts.strings_of(documents)
        if sum(texts.rows) >= FEWEST:
            model.warn_if_unfamiliar(TextSample.of_blocks(texts))


def _is_small(model: BaseCategorizer, documents: Corpus | Documents) -> TypeGuard[Strings]:
    """Whether these are texts in memory that make one block, and are not worth a place in the cache."""
    if not isinstance(documents, pa.Array | pa.ChunkedArray):
        return False
    if model.cache is not None and len(documents) >= FEWEST:
        return False
    return documents.nbytes + ROW_BYTES * len(documents) <= SMALL_BLOCK_BYTES


def for_each_document(
    model: BaseCategorizer, X: Data, question: Question, like: np.ndarray, level: int | None = None
) -> Any:
    """The rows that `question` gives for each block. They are `like` that array, and lazy if `X` is."""
    view, predictor, _ = prepared(model)
    function = partial(predictor.at_level(level).answer, question, np.concatenate)
    if is_dask_frame(X):
        indexed = partial(indexed_array, function, model.classes_at(level))
        return for_each_partition(X, indexed, view, source_for(model, X).options)
    with documents_in(model, X) as documents:
        if _is_small(model, documents):  # one block would be one task, so a graph could only add to the time
            texts = as_strings(documents)
            if len(texts) >= FEWEST:
                model.warn_if_unfamiliar(TextSample.of(texts))
            with one_blas_thread():
                return function(view(texts))
        check_familiar(model, documents)
        return Matrix(views_of(model, documents).map(function), like, is_lazy(documents)).result("predict")


def explainer_of(model: BaseCategorizer) -> Explainer:
    check_is_fitted(model)
    return Explainer(model.learner_.block_probabilities(model.tfidf_.no_rows()), model.tfidf_)


def predictions_of(model: BaseCategorizer, options: RowOptions) -> Predictions:
    """A wrong class or level is refused here, before anything is read."""
    predictor, only = predictor_of(model).at_level(options.level), None
    if options.only is not None:
        predictor, only = with_class(predictor, options.only)
    return Predictions(predictor, options, only, explainer_of(model) if options.explain else None)


def scoring_of(model: BaseCategorizer, predictions: Predictions, sources: Sequence[Source], work: Workspace) -> Scoring:
    """Read the sources. They are stored first only for the options that must know all of them before the first row.

    So are several sources that an encoder will read, or a mistake in the last would show only after minutes.
    """
    options, is_slow = predictions.options, len(sources) > 1 and predicts_with_encoder(model)
    if not (options.keep_labels or options.keep_columns or model.cache or is_slow):
        return score_sources(sources, work, prepared(model).view, predictions, model.warn_if_unfamiliar)
    corpus = read_pile(sources, work) if options.keep_labels else read_sources(sources, work)
    records = corpus.tables(["id"])
    if len(corpus) == 0:  # The files that are new since an earlier run may all be empty.
        return Scoring([records], partial(score_block, predictions), model.warn_if_unfamiliar, corpus=corpus)
    if options.keep_labels:
        if corpus.multi_label and not model.multi_label:
            raise ScalecatError("The corpus has several labels per document, and the model gives one.")
        records = records_of(corpus).map(respelt, predictions.predictor.meant(count_names(corpus.classes)))
    inputs: list[Blocks] = [views_of(model, corpus), records]
    if options.keep_columns:
        inputs.append(read_columns(sources, corpus, work))
    return Scoring(inputs, partial(score_block, predictions), model.warn_if_unfamiliar, corpus=corpus)


def predicted_table(model: BaseCategorizer, X: Data, options: RowOptions) -> Predicted:
    """The whole table of predictions, in memory."""
    predictions = predictions_of(model, options)
    if is_source(X):
        source = source_for(model, X, options.keep_labels, ALL if options.keep_columns else ())
        with workspace(model.work_dir) as work:
            return scoring_of(model, predictions, [source], work).whole()
    with documents_in(model, X) as documents:
        inputs: list[Blocks] = [views_of(model, documents), records_of(documents)]
        return Scoring(inputs, partial(score_block, predictions), model.warn_if_unfamiliar).whole()
