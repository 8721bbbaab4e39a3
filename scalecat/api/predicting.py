"""How a fitted categoriser is run: its documents are viewed, and scored a block at a time by its `Predictor`.

A Dask data frame is scored partition by partition, and so stays lazy.
"""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias, TypeGuard
from weakref import WeakKeyDictionary

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.utils.validation import check_is_fitted

from scalecat.api.inputs import documents_in, is_source, records_of, source_for
from scalecat.api.settings import BaseCategorizer, Data, effort_of
from scalecat.embed.encoder import Encoder
from scalecat.errors import ScalecatError
from scalecat.features.fitting import ViewStore, open_cache
from scalecat.features.texts import Texts
from scalecat.features.views import Viewer, Views
from scalecat.labels.classes import respelt
from scalecat.labels.reading import read_pile
from scalecat.labels.targets import Label
from scalecat.learn.sequel import Sequel
from scalecat.outputs.scoring import PREFIX, Predicted, Scoring, View, beside_names, score_block, score_sources
from scalecat.runtime.blocks import ROW_BYTES, SMALL_BLOCK_BYTES, Blocks, DaskArray, is_dask_array, is_lazy
from scalecat.runtime.execute import one_blas_thread
from scalecat.runtime.matrices import Matrix
from scalecat.runtime.workspace import Workspace, workspace
from scalecat.scored.answers import Corrections
from scalecat.scored.pile import Predictor, Question, ScoredBlock, ScoredPile
from scalecat.scored.predictions import Explainer, Predictions, RowOptions, with_class
from scalecat.sources.corpus import Corpus
from scalecat.sources.formats.frames import HeldRecords
from scalecat.sources.ingest import ALL, Source, read_sources
from scalecat.sources.ingest.columns import read_columns
from scalecat.sources.label_sets import count_names, names_in
from scalecat.sources.records import Reading, ReadOptions
from scalecat.store.declared import Storable
from scalecat.text.documents import Documents, Strings, as_strings
from scalecat.text.unfamiliar import FEWEST, TextSample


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


def encoders_of(model: BaseCategorizer) -> list[Encoder]:
    """Those that the model predicts with, the best first."""
    cascade = getattr(model.learner_, "cascade_", None) if predicts_with_encoder(model) else None
    return cascade["encoders"] if cascade else []


def encoder_of(model: BaseCategorizer) -> Encoder | None:
    return next(iter(encoders_of(model)), None)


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
    """Read the sources. They are stored first only for the options that must know all of them beforehand.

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


Pandas: TypeAlias = pd.DataFrame | pd.Series
OnPartition: TypeAlias = Callable[[Pandas, Views, pa.Table], Pandas]  # the table holds the partition's records


def is_dask_frame(X: object) -> bool:
    return dask.is_dask_collection(X) and hasattr(X, "index") and hasattr(X, "map_partitions")


def _on_partition(part: Pandas, function: OnPartition, view: View, options: ReadOptions, use_labels: bool) -> Pandas:
    records = pa.concat_tables(HeldRecords(part).read(Reading(options, use_labels=use_labels)))
    return function(part, view(records["text"]), records)


def for_each_partition(
    X: Pandas, function: OnPartition, view: View, options: ReadOptions, use_labels: bool = False
) -> Pandas:
    """`X` is a Dask data frame or series, and so is the result."""
    meta = _on_partition(X._meta, function, view, options, use_labels)  # a missing text column is found now
    shared = [dask.delayed(part, traverse=False) for part in (function, view)]
    return X.map_partitions(_on_partition, *shared, options, use_labels, meta=meta)


def indexed_array(
    function: Callable[[Views], np.ndarray], classes: np.ndarray, part: Pandas, views: Views, records: pa.Table
) -> Pandas:
    """What `function` gives, with the partition's index: a label for each document, or a column for each class."""
    values = function(views)
    if values.ndim == 1:
        return pd.Series(values, index=part.index, name="label")
    return pd.DataFrame(values, index=part.index, columns=classes)


def classified_partition(
    predictions: Predictions, classes: np.ndarray, part: Pandas, views: Views, records: pa.Table
) -> pd.DataFrame:
    """A partition does not know how many rows come before it, so its index stands in for a missing id."""
    ids = pc.if_else(pc.equal(records["id"], ""), pa.array(map(str, part.index), records["id"].type), records["id"])
    typed = {name for label in records["label"].unique().to_pylist() for name in names_in(label or "")}
    # One name at a time, so that no spelling depends on what else is in the partition.
    records = respelt(records, {name: predictions.predictor.meant([name])[name] for name in typed})
    predicted = Predicted.of(predictions(views, records), ids)
    return as_frame(predicted, classes, part, predictions.options.keep_columns)


def _as_fitted(cell: str | list[str] | None, class_named: dict[str, object]) -> object:
    """The table has names, and the model's classes may be numbers."""
    if isinstance(cell, list):
        return [class_named.get(name, name) for name in cell]
    return cell and class_named.get(cell, cell)


def as_frame(predicted: Predicted, classes: np.ndarray, X: object, keep_columns: bool) -> pd.DataFrame:
    """With the index of a pandas `X`, and perhaps its columns. Any other `X` is indexed by position."""
    table, rows = predicted
    frame, class_named = table.to_pandas(), {str(label): label for label in classes.tolist()}
    # Any columns of a file come first, and ours begin with the last id.
    first = max(at for at, name in enumerate(table.column_names) if name.replace(PREFIX, "") == "id")
    for name in table.column_names[first:]:
        if re.fullmatch(r"label(_\d+)?", name.replace(PREFIX, "")):
            cells = (_as_fitted(cell, class_named) for cell in table[name].to_pylist())
            frame[name] = np.fromiter(cells, object, len(table))
    if not isinstance(X, Pandas):
        return frame.set_axis(rows)
    frame.index = X.index[rows]
    if not keep_columns:
        return frame
    columns = X.to_frame(X.name or "text") if isinstance(X, pd.Series) else X
    return pd.concat([columns.iloc[rows], frame.set_axis(beside_names(frame, columns), axis=1)], axis=1)


def _deciding_terms(explain: Explainer, block: ScoredBlock) -> np.ndarray:
    return np.fromiter(explain(block, np.arange(len(block)), block.outcome.best), object, len(block))


class Predicting(BaseCategorizer):
    """The methods of a `Categorizer` that say something of each document."""

    def predict_proba(self, X: Data, level: int | None = None) -> np.ndarray | DaskArray | pd.DataFrame:
        """Shape (n_documents, n_classes), in the order of `classes_` or `classes_at(level)`. Lazy for Dask input."""
        like = np.empty((0, len(self.classes_at(level))))
        return for_each_document(self, X, attrgetter("probabilities"), like, level)

    def predict(self, X: Data, level: int | None = None) -> np.ndarray | DaskArray | pd.Series:
        """Each document's class, as scikit-learn expects it: even a non-answer gets one. Lazy for Dask input."""
        classes = self.classes_at(level)
        like = np.empty(0, object if self.multi_label else classes.dtype)
        return for_each_document(self, X, partial(ScoredBlock.labels, classes=classes), like, level)

    def classify(
        self,
        X: Data,
        *,
        min_confidence: float | None = None,
        top_k: int = 1,
        only: Label | None = None,
        explain: bool = False,
        level: int | None = None,
        keep_columns: bool = False,
        keep_labels: bool = False,
    ) -> pd.DataFrame:
        """What the command `predict` writes: each document's `id`, `label` and `confidence`. A non-answer has no label.

        The result has the index of a pandas or Dask `X`, or else the documents' positions. It is lazy for Dask input.

        Parameters
        ----------
        min_confidence : float
            Below this confidence the label is None.
        top_k : int
            Adds the next best classes: `label_2`, `confidence_2`, and so on.
        only, explain, level
            Keep the rows of one class, add the deciding `terms`, or roll up: see `members`, `explain` and `classes_at`.
        keep_columns : bool
            The columns of `X` come first. Ours get the prefix `scalecat_` where a name is taken.
        keep_labels : bool
            A document that has a label in `X` keeps it. `labelled_by` is `person` or `model`.
        """
        only = None if only is None else str(only)
        options = RowOptions(keep_columns, keep_labels, min_confidence, top_k, only, explain, level)
        if is_dask_array(X):
            import dask.dataframe as dd  # slow to import

            X = dd.from_dask_array(X, "text")
        if is_dask_frame(X):
            classify = partial(classified_partition, predictions_of(self, options), self.classes_)
            return for_each_partition(X, classify, prepared(self).view, source_for(self, X).options, keep_labels)
        if isinstance(X, pd.DataFrame | pd.Series):  # its columns are joined in pandas, and so keep their types
            options = replace(options, keep_columns=False)
        return as_frame(predicted_table(self, X, options), self.classes_, X, keep_columns)

    def members(self, X: Data, label: Label, min_confidence: float | None = None) -> pa.Table:
        """Id, label and probability of the documents of one class, in input order.

        With `min_confidence`, those whose probability of it is at least that, even where another class is likelier.
        """
        return predicted_table(self, X, RowOptions(only=str(label), min_confidence=min_confidence)).table

    def explain(self, texts: Data) -> list[list[str]]:
        """For each document, the terms that decided its class, the weightiest first."""
        question = partial(_deciding_terms, explainer_of(self))
        return list(np.asarray(for_each_document(self, texts, question, np.empty(0, object))))
