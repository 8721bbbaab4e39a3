"""The whole job: texts and a few labels in, a category for every text out."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from scalecat import __version__
from scalecat.errors import ScalecatError
from scalecat.learn.base import Learner, most_probable
from scalecat.learn.explain import deciding_terms
from scalecat.learn.knn import CosineKNN
from scalecat.learn.labels import find_labels, require_classes
from scalecat.learn.linear import LabelsOnly
from scalecat.learn.sequel import Sequel
from scalecat.learn.sequel_paper import PaperSequel
from scalecat.learn.suggest import suggest
from scalecat.reduce.base import Reducer
from scalecat.reduce.document_frequency import DocumentFrequency
from scalecat.reduce.kernel_pca import KernelPCA
from scalecat.reduce.local_pca import LocalPCA
from scalecat.reduce.pca import RandomizedPCA
from scalecat.runtime.blocks import Blocks, is_lazy
from scalecat.runtime.matrices import Matrix
from scalecat.runtime.passes import take_rows
from scalecat.runtime.workspace import Workspace, workspace
from scalecat.sources.corpus import Corpus
from scalecat.sources.formats.frames import holds_records
from scalecat.sources.ingest import Source, read_sources
from scalecat.sources.records import ReadOptions
from scalecat.store.files import PathLike
from scalecat.store.hashing import hash_strings
from scalecat.store.model import load_model, save_model
from scalecat.text.documents import as_strings, text_blocks
from scalecat.text.tfidf import Tfidf

SMALL_CORPUS = 100  # with fewer documents, too few terms occur twice for the others to be dropped


class Categorizer(ClassifierMixin, BaseEstimator):
    """Categorise texts from a few labels and a pool of unlabeled ones.

    Documents are strings in a list, an array or a Dask array; or a source: a path (a file, folder,
    glob, URL or ingested corpus), a pandas or Dask data frame, a Dask bag or an Arrow table. Work
    runs on the current Dask client if there is one, and on threads otherwise.

    Parameters
    ----------
    method : "sequel", "sequel-paper", "knn" or "linear"
        `linear` is the labels-only baseline.
    reduce : "pca", "kernel-pca", "local-pca", "df", "none" or None
        By default PCA, except for `linear`.
    dims : int
        Dimensions after reduction.
    seed : int
    classifier : scikit-learn classifier, optional
        SEQUEL's stage classifier on the reduced features.
    class_shares : mapping from class to share, optional
        The classes' shares of the pool, if they are known.
    stop_words, stem, ngrams
        See `Tfidf`.
    kernel, kernel_solver
        See `KernelPCA`.
    clusterer
        See `LocalPCA`.
    neighbors : int
        See `CosineKNN`.
    reading : mapping, optional
        The command line's reading flags, such as `{"text_column": "body", "encoding": "cp949"}`.
    work_dir : path or URL, optional
        Where `fit` keeps blocks between passes. The workers of a cluster must see it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    tfidf_, learner_ : the fitted stages
    summary_ : dict
        What was trained on, what each stage covered, the trail of rounds, and labels that look wrong.

    Examples
    --------
    >>> texts = ["goal in the match", "shares fell", "a late goal won the match", "bank shares rose"]
    >>> model = Categorizer().fit(texts, ["sport", "money", None, None])
    >>> model.predict(["what a goal", "shares are up"]).tolist()
    ['sport', 'money']
    """

    def __init__(
        self,
        method: str = "sequel",
        reduce: str | None = None,
        dims: int = 100,
        seed: int = 0,
        classifier: Any = None,
        class_shares: Mapping[Any, float] | None = None,
        stop_words: str | Iterable[str] | None = None,
        stem: bool = False,
        ngrams: int = 1,
        kernel: str = "rbf",
        kernel_solver: str = "auto",
        clusterer: str = "som",
        neighbors: int = 100,
        reading: Mapping[str, Any] | None = None,
        work_dir: PathLike | None = None,
    ) -> None:
        self.method = method
        self.reduce = reduce
        self.dims = dims
        self.seed = seed
        self.classifier = classifier
        self.class_shares = class_shares
        self.stop_words = stop_words
        self.stem = stem
        self.ngrams = ngrams
        self.kernel = kernel
        self.kernel_solver = kernel_solver
        self.clusterer = clusterer
        self.neighbors = neighbors
        self.reading = reading
        self.work_dir = work_dir

    def fit(self, X: Any, y: Any = None) -> Self:
        """Documents whose label is None, NaN, "" or the number -1 are the pool. A source brings its own `y`."""
        learner = self._learner()
        with workspace(self.work_dir) as work:
            X = self._read(X, work, merge=y is None, use_labels=y is None)
            if isinstance(X, Corpus) and y is None:
                require_classes(list(X.classes))
                y = X.values("label")
            texts = _texts(X)
            labels = find_labels(y, sum(texts.rows))
            if learner.reducer is not None:
                learner.reducer.check_memory(labels.n_rows, 1)  # what the rows alone rule out is refused now
            min_df = 1 if labels.n_rows < SMALL_CORPUS else 2
            tfidf = Tfidf(min_df=min_df, ngrams=self.ngrams, stop_words=self.stop_words, stem=self.stem)
            learner.fit(tfidf.fit_transform(texts), labels)
            ids, self.labelled_hashes_ = _identify(X, texts, labels.rows)
        self.tfidf_, self.learner_, self.classes_ = tfidf, learner, learner.classes_
        self.summary_ = self._summary(np.bincount(labels.codes))
        if isinstance(learner, Sequel):
            names = list(map(str, self.classes_))
            self.summary_["mislabelled"] = [
                {
                    "id": str(ids[i]),
                    "row": int(labels.rows[i]),
                    "label": names[labels.codes[i]],
                    "suggested": names[code],
                    "confidence": confidence,
                }
                for i, code, confidence in learner.suspects_
            ]
        return self

    def predict_proba(self, X: Any) -> Any:
        """Shape (n_documents, n_classes), in the order of `classes_`; lazy for Dask input."""
        with self._documents(X) as documents:
            return self._matrix(documents).result("predict")

    def predict(self, X: Any) -> Any:
        with self._documents(X) as documents:
            return most_probable(self._matrix(documents), self.classes_)

    def block_functions(self) -> tuple[Callable[[Any], Any], Callable[[Any], np.ndarray]]:
        """Picklable functions from Arrow strings to tf-idf rows, and from those to class probabilities."""
        check_is_fitted(self)
        return self.tfidf_.block_weights(), self.learner_.block_probabilities(self.tfidf_.no_rows())

    def explain(self, texts: Any) -> list[list[str]]:
        """For each of some texts in memory, the terms that decided its class, the weightiest first."""
        weigh, score = self.block_functions()
        return deciding_terms(weigh(as_strings(texts)), score, self.tfidf_.terms_)

    def suggest(self, X: Any, n: int = 20) -> pa.Table:
        """The `n` documents most worth labelling: the model is unsure of them, and none repeats another.

        The columns are id (for a list, the position), text, an empty label, suggested and confidence.
        """
        with self._documents(X, use_labels=True) as documents:
            blocks = documents.tables() if isinstance(documents, Corpus) else text_blocks(documents)
            return suggest(blocks, self.tfidf_, self.learner_, self.labelled_hashes_, n)

    def term_clusters(self) -> list[list[str]]:
        """Each cluster's terms, the most frequent first, if the reduction is local PCA."""
        check_is_fitted(self)
        if not isinstance(self.learner_.reducer_, LocalPCA):
            raise ScalecatError("Only local PCA clusters the terms. Train with --reduce local-pca.")
        return self.learner_.reducer_.cluster_terms(self.tfidf_.terms_)

    def save(self, path: PathLike) -> None:
        """Store the model as arrays and JSON, whole or not at all."""
        check_is_fitted(self)
        save_model(path, self, self.summary_)

    @classmethod
    def load(cls, path: PathLike) -> "Categorizer":
        model: Categorizer = load_model(path)
        model.tfidf_.check_tokenizer()
        return model

    @contextmanager
    def _documents(self, X: Any, use_labels: bool = False) -> Iterator[Any]:
        check_is_fitted(self)
        if _is_source(X):
            with workspace(self.work_dir) as work:
                yield self._read(X, work, merge=False, use_labels=use_labels)
        else:
            yield X

    def _read(self, X: Any, work: Workspace, merge: bool, use_labels: bool) -> Any:
        if not _is_source(X):
            return X
        options = dict(self.reading or {})
        if isinstance(options.get("text_column"), str):
            options["text_column"] = [options["text_column"]]
        return read_sources([Source(X, ReadOptions(**options), use_labels)], work, merge)

    def _matrix(self, X: Any) -> Matrix:
        weigh, score = self.block_functions()
        return Matrix(_texts(X).map(weigh).map(score), np.empty((0, len(self.classes_))), is_lazy(X))

    def _reducer(self) -> Reducer | None:
        match self.reduce or ("none" if self.method == "linear" else "pca"):
            case "pca":
                return RandomizedPCA(self.dims, random_state=self.seed)
            case "kernel-pca":
                return KernelPCA(self.dims, self.kernel, self.kernel_solver, random_state=self.seed)
            case "local-pca":
                return LocalPCA(self.dims, clusterer=self.clusterer, random_state=self.seed)
            case "df":
                return DocumentFrequency(self.dims)
            case "none":
                return None
        raise ScalecatError(f"There is no reduction {self.reduce!r}. Choose pca, kernel-pca, local-pca, df or none.")

    def _learner(self) -> Learner:
        match self.method:
            case "sequel":
                return Sequel(self._reducer(), self.classifier, self.class_shares, random_state=self.seed)
            case "sequel-paper":
                return PaperSequel(self._reducer(), self.classifier, random_state=self.seed)
            case "knn":
                return CosineKNN(self._reducer(), self.neighbors)
            case "linear":
                return LabelsOnly(self._reducer())
        raise ScalecatError(f"There is no method {self.method!r}. Choose sequel, sequel-paper, knn or linear.")

    def _summary(self, counts: np.ndarray) -> dict[str, Any]:
        tfidf, reducer = self.tfidf_, self.learner_.reducer_
        return {
            "scalecat_version": __version__,
            "method": self.method,
            "documents": tfidf.n_documents_,
            "labelled": int(counts.sum()),
            "pool": tfidf.n_documents_ - int(counts.sum()),
            "classes": dict(zip(map(str, self.classes_), counts.tolist())),
            "vocabulary": tfidf.summary(),
            "reduction": reducer and reducer.summary(),
            **self.learner_.summary(),
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        return replace(tags, input_tags=replace(tags.input_tags, string=True, two_d_array=False))


def _is_source(X: Any) -> bool:
    return isinstance(X, str | os.PathLike) or holds_records(X)


def _identify(X: Any, texts: Blocks, rows: np.ndarray) -> tuple[Any, ...]:
    """The ids, or else the positions, of some documents, and their texts' hashes."""
    if isinstance(X, Corpus):
        return take_rows("labels", [X.values("id"), X.values("text_hash")], rows)
    return rows, *take_rows("labels", [texts.map(hash_strings)], rows)


def _texts(X: Any) -> Blocks:
    return X.texts() if isinstance(X, Corpus) else text_blocks(X)
