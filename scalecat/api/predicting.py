"""What a fitted categoriser does with documents: read them, view them, score them."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeGuard

import numpy as np
import pyarrow as pa
from sklearn.utils.validation import check_is_fitted

from scalecat.api.frames import frame_labels, frame_probabilities, is_dask_frame
from scalecat.api.prepared import Prepared, prepared_for
from scalecat.features.cache import ViewStore, open_cache
from scalecat.features.texts import Texts, numbered_records
from scalecat.features.views import Viewer, Views
from scalecat.labels.reading import read_for_training, read_pile
from scalecat.labels.targets import Label
from scalecat.learn.base import Learner, ScoredOnLabels, Scorer, predicted_classes
from scalecat.learn.explain import deciding_terms
from scalecat.learn.outcome import decide
from scalecat.linalg.types import Block
from scalecat.runtime.blocks import ROW_BYTES, SMALL_BLOCK_BYTES, Blocks, is_lazy
from scalecat.runtime.execute import one_blas_thread
from scalecat.runtime.matrices import Matrix
from scalecat.runtime.slices import sliced
from scalecat.runtime.workspace import Workspace, workspace
from scalecat.sources.corpus import Corpus
from scalecat.sources.formats.frames import holds_records
from scalecat.sources.ingest import Source
from scalecat.sources.records import ReadOptions
from scalecat.store.declared import Storable
from scalecat.store.files import PathLike
from scalecat.text.documents import Documents, Strings, as_strings
from scalecat.text.tfidf import Tfidf
from scalecat.text.unfamiliar import FEWEST, TextSample, warn_if_unfamiliar


class Predicting(ScoredOnLabels, Storable):
    """The part of `Categorizer` that predicts."""

    tfidf_: Tfidf
    learner_: Learner
    classes_: np.ndarray
    labelled_hashes_: np.ndarray
    work_dir: PathLike | None
    cache: PathLike | None
    other: Label | None
    multi_label: bool

    def _read_options(self) -> ReadOptions:
        raise NotImplementedError

    def predict_proba(self, X: Any) -> Any:
        """Shape (n_documents, n_classes), in the order of `classes_`.

        A Dask array gives a lazy Dask array, and a Dask data frame a lazy data frame with its index.
        """
        if is_dask_frame(X):
            return frame_probabilities(X, self.block_scorer(), self.classes_, self._read_options())
        with self._documents(X) as documents:
            if self._is_small(documents):
                return self._at_once(documents, self._prepared().score)
            self._check_input(documents)
            return self._probabilities(documents).result("predict")

    def predict(self, X: Any) -> Any:
        """Each document's class. Lazy for Dask input, as `predict_proba` is."""
        if is_dask_frame(X):
            return frame_labels(self.predict_proba(X), self.classes_, self.multi_label)
        with self._documents(X) as documents:
            classify = partial(_classify, self._prepared().score, self.classes_, self.multi_label)
            in_slices = sliced(classify, len(self.classes_), np.append)
            if self._is_small(documents):
                return self._at_once(documents, in_slices)
            self._check_input(documents)
            blocks = self.views(documents).map(in_slices)
            return Matrix(
                blocks, np.empty(0, object if self.multi_label else self.classes_.dtype), is_lazy(documents)
            ).result("predict")

    def views(self, documents: Corpus | Documents) -> Blocks[Views]:
        """Blocks of the documents in each view, for one pass. They come from the cache if there is one."""
        if self.cache is None:
            return Texts.strings_of(documents).map(self._prepared().view)
        return ViewStore(Texts.of(documents), open_cache(self.cache)).views(self._viewer())

    def block_scorer(self) -> Callable[[Strings], np.ndarray]:
        """A picklable function from Arrow strings to their class probabilities."""
        return partial(_score_texts, *self._prepared())

    def block_functions(self) -> tuple[Callable[[Strings], Block], Callable[[Block], np.ndarray]]:
        """Picklable functions from Arrow strings to tf-idf rows, and from those to class probabilities.

        They use the words alone. `block_scorer` also calls the encoder, as `predict` does.
        """
        check_is_fitted(self)
        return self.tfidf_.block_weights(), self.learner_.block_probabilities(self.tfidf_.no_rows())

    def explain(self, texts: Documents) -> list[list[str]]:
        """For each of some texts in memory, the terms that decided its class, the weightiest first."""
        strings = as_strings(texts)
        return self.block_explainer()(self.tfidf_.block_weights()(strings), decide(self.block_scorer()(strings)).best)

    def block_explainer(self) -> Callable[[Block, np.ndarray], list[list[str]]]:
        """A picklable function from tf-idf rows and the codes of their classes to their deciding terms."""
        return partial(_explain, self.block_functions()[1], self.tfidf_.terms_)

    def warn_if_unfamiliar(self, sample: TextSample) -> None:
        """Warn if the texts are unlike the training texts. A model from an earlier release cannot tell."""
        warn_if_unfamiliar(sample, self.tfidf_, getattr(self, "profile_", None))

    def _check_input(self, documents: Corpus | Documents) -> None:
        """Lazy input is left alone, since nothing of it may be computed yet."""
        if isinstance(documents, Corpus) or not is_lazy(documents):
            texts = Texts.strings_of(documents)
            if sum(texts.rows) >= FEWEST:
                self.warn_if_unfamiliar(TextSample.of_blocks(texts))

    def _is_small(self, documents: Corpus | Documents) -> TypeGuard[Strings]:
        """Whether these are texts in memory that make one block, and are not worth a place in the cache."""
        if not isinstance(documents, pa.Array | pa.ChunkedArray):
            return False
        if self.cache is not None and len(documents) >= FEWEST:
            return False
        return documents.nbytes + ROW_BYTES * len(documents) <= SMALL_BLOCK_BYTES

    def _at_once(self, texts: Strings, function: Callable[[Views], np.ndarray]) -> np.ndarray:
        """In this thread. One block would be one task, so a graph or a cluster could only add to the time."""
        if len(texts) >= FEWEST:
            self.warn_if_unfamiliar(TextSample.of(texts))
        with one_blas_thread():
            return function(self._prepared().view(texts))

    def _prepared(self) -> Prepared:
        return prepared_for(self, lambda: Prepared(self._viewer().block_views(), self.learner_.block_scorer()))

    def _viewer(self) -> Viewer:
        check_is_fitted(self)
        return Viewer(self.tfidf_, self.learner_.reducer_)

    @contextmanager
    def _documents(self, X: Any, use_labels: bool = False) -> Iterator[Corpus | Documents]:
        check_is_fitted(self)
        if is_source(X):
            with workspace(self.work_dir) as work:
                yield self._read(X, work, merge=False, use_labels=use_labels)
        else:
            yield X if is_lazy(X) or isinstance(X, Corpus) else as_strings(X)

    def _read(self, X: Any, work: Workspace, merge: bool, use_labels: bool) -> Corpus | Documents:
        return (
            (read_for_training if merge else read_pile)([Source(X, self._read_options(), use_labels)], work)
            if is_source(X)
            else X
        )

    def _probabilities(self, documents: Corpus | Documents) -> Matrix:
        blocks = self.views(documents).map(self._prepared().score)
        return Matrix(blocks, np.empty((0, len(self.classes_))), is_lazy(documents))


def is_source(X: object) -> bool:
    return isinstance(X, str | os.PathLike) or holds_records(X)


def records_of(documents: Corpus | Documents) -> Blocks[pa.Table]:
    """Their ids and labels."""
    if isinstance(documents, Corpus):
        return documents.tables(["id", "label"])
    return numbered_records(Texts.strings_of(documents))


def _classify(score: Scorer, classes: np.ndarray, multi_label: bool, views: Views) -> np.ndarray:
    return predicted_classes(score(views), classes, multi_label)


def _explain(score: Callable[[Block], np.ndarray], terms: np.ndarray, X: Block, best: np.ndarray) -> list[list[str]]:
    return deciding_terms(X, score, terms, best)


def _score_texts(view: Callable[[Strings], Views], score: Scorer, texts: Strings) -> np.ndarray:
    return score(view(texts))
