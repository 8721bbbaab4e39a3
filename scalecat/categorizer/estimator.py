"""The estimator that joins the stages."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from scalecat import __version__
from scalecat.categorizer.frames import frame_labels, frame_probabilities, is_dask_frame
from scalecat.categorizer.given import GivenLabels
from scalecat.categorizer.names import Classes, describe_classes, named_rows
from scalecat.categorizer.settings import learner_of, read_options_of, reducer_of, tfidf_of, warn_of_unused_settings
from scalecat.embed.loading import find_encoder, portable_choice
from scalecat.errors import ScalecatError
from scalecat.features.arrays import FeatureArrays, feature_arrays
from scalecat.features.cache import ViewStore, open_cache
from scalecat.features.embedded import Embedder
from scalecat.features.fitting import make_features
from scalecat.features.texts import Texts, numbered_records
from scalecat.features.views import Viewer, Views
from scalecat.learn.base import ScoredOnLabels, Scorer, predicted_classes
from scalecat.learn.explain import deciding_terms
from scalecat.learn.labels import Label, Targets
from scalecat.learn.needle import class_code, likeliest_members
from scalecat.learn.outcome import decide
from scalecat.learn.sequel import Sequel
from scalecat.learn.sequel.shares import Shares
from scalecat.learn.suggest import suggest_among
from scalecat.learn.theme_sheet import with_typical_documents
from scalecat.learn.themes import leftover_themes
from scalecat.linalg.types import Block
from scalecat.reduce.local_pca import LocalPCA
from scalecat.report.members import Members
from scalecat.runtime.blocks import Blocks, is_lazy
from scalecat.runtime.matrices import Matrix
from scalecat.runtime.passes import map_blocks
from scalecat.runtime.slices import sliced
from scalecat.runtime.workspace import Workspace, current_workspace, workspace
from scalecat.sources.corpus import Corpus
from scalecat.sources.formats.frames import holds_records
from scalecat.sources.ingest import Source, read_sources
from scalecat.store.declared import Storable, Summary
from scalecat.store.files import PathLike
from scalecat.store.model import load_model, save_model
from scalecat.text.documents import Documents, Strings, as_strings
from scalecat.text.unfamiliar import FEWEST, TextSample, profile_of, warn_if_unfamiliar


class Categorizer(ScoredOnLabels, Storable):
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
    cache : path or URL, optional
        A folder that keeps features between calls, so that a fit with more labels skips making them.
        Like `work_dir`, it is not saved with the model.
    embeddings : "auto", "none", a model's name on the Hugging Face hub, or a folder
        Pretrained knowledge for the default method. "auto" uses a small English encoder where held-out labels
        show a gain. "none" is words alone, and never touches the network.
    classes : path, mapping or list, optional
        Class names, which need no labelled document: a table with `label` and perhaps `text`, a mapping from
        names to descriptions or keywords, or just the names.
    other : label, optional
        The pool holds documents of no class, which get this label. It needs no example.
    multi_label : bool
        A document has any number of labels: `y` holds lists or is an indicator matrix, and `predict` gives lists.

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

    stored = ("tfidf_", "learner_", "classes_", "labelled_hashes_", "profile_", "summary_")
    machine_settings = ("work_dir", "cache")

    def __init__(
        self,
        method: str = "sequel",
        reduce: str | None = None,
        dims: int = 100,
        seed: int = 0,
        classifier: BaseEstimator | None = None,
        class_shares: Shares | None = None,
        stop_words: PathLike | Iterable[str] | None = None,
        stem: bool = False,
        ngrams: int = 1,
        kernel: str = "rbf",
        kernel_solver: str = "auto",
        clusterer: str = "som",
        neighbors: int = 100,
        reading: Mapping[str, Any] | None = None,
        work_dir: PathLike | None = None,
        cache: PathLike | None = None,
        embeddings: PathLike = "auto",
        classes: Classes | None = None,
        other: Label | None = None,
        multi_label: bool = False,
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
        self.cache = cache
        self.embeddings = embeddings
        self.classes = classes
        self.other = other
        self.multi_label = multi_label

    @classmethod
    def default_settings(cls) -> dict[str, object]:
        return {name: parameter.default for name, parameter in inspect.signature(Categorizer).parameters.items()}

    def fit(self, X: Any, y: Targets = None) -> Self:
        """Documents whose label is None, NaN, "" or the number -1 are the pool. A source brings its own `y`."""
        learner, cache = learner_of(self), open_cache(self.cache)
        warn_of_unused_settings(self)
        encoder = find_encoder(self.embeddings) if self.method == "sequel" else None
        with workspace(self.work_dir) as work:
            documents = self._read(X, work, merge=y is None, use_labels=y is None)
            sources = Texts.by_source(documents)
            descriptions = describe_classes(self.classes, work)
            extra = [*(name for name, _ in descriptions), *learner.extra_classes()]
            given = GivenLabels.of(documents, y, sources, extra, read_options_of(self))
            learner.check_classes(given.labels.classes)
            features = make_features(sources, tfidf_of(self), reducer_of(self), cache)
            labels, positions = given.laid_over(features)
            profile = profile_of(TextSample.of_blocks(features.texts), features.viewer.tfidf)
            terms = features.viewer.tfidf.terms_
            embedder = Embedder(encoder, self.embeddings != "auto", terms, cache) if encoder else None
            named = named_rows(descriptions, labels, features.viewer)
            learner.fit_views(features.views, features.viewer.reducer, labels, features.texts, embedder, named)
        self.tfidf_, self.learner_, self.classes_ = features.viewer.tfidf, learner, learner.classes_
        self.labelled_hashes_, self.descriptions_ = given.hashes, dict(descriptions) or None
        self.profile_ = profile
        self.summary_ = self._summary(given, labels.n_rows)
        self.summary_["corrected"] = documents.corrected if isinstance(documents, Corpus) else 0
        if isinstance(learner, Sequel):
            self.summary_["mislabelled"] = [
                given.suspect(positions[int(i)], int(guess), confidence) for i, guess, confidence in learner.suspects_
            ]
        return self

    def predict_proba(self, X: Any) -> Any:
        """Shape (n_documents, n_classes), in the order of `classes_`.

        A Dask array gives a lazy Dask array, and a Dask data frame a lazy data frame with its index.
        """
        if is_dask_frame(X):
            return frame_probabilities(X, self.block_scorer(), self.classes_, read_options_of(self))
        with self._documents(X) as documents:
            self._check_input(documents)
            return self._probabilities(documents).result("predict")

    def predict(self, X: Any) -> Any:
        """Each document's class. Lazy for Dask input, as `predict_proba` is."""
        if is_dask_frame(X):
            return frame_labels(self.predict_proba(X), self.classes_, self.multi_label)
        with self._documents(X) as documents:
            self._check_input(documents)
            classify = partial(_classify, self.learner_.block_scorer(), self.classes_, self.multi_label)
            blocks = self.views(documents).map(sliced(classify, len(self.classes_), np.append))
            return Matrix(
                blocks, np.empty(0, object if self.multi_label else self.classes_.dtype), is_lazy(documents)
            ).result("predict")

    def features(self, X: Any) -> FeatureArrays:
        """The documents' ids, tf-idf rows and reduced features, as Dask arrays over Zarr in the `cache`.

        No label is read. A fitted model shows the documents as it sees them, and one that is not fitted
        as `fit` on them would. Inside a `Workspace` there need be no cache; the arrays then end with it.
        """
        if (cache := open_cache(self.cache)) is None and current_workspace() is None:
            raise ScalecatError("The features need a folder to lie in. Give Categorizer(cache=FOLDER).")
        with workspace(self.work_dir) as work:
            documents = self._read(X, work, merge=False, use_labels=False)
            texts = Texts.of(documents)
            if hasattr(self, "learner_"):
                viewer = self._viewer()
            else:
                viewer = make_features([texts], tfidf_of(self), reducer_of(self), cache).viewer
            return feature_arrays(ViewStore(texts, cache), viewer, _records(documents).map(pa.Table.column, "id"))

    def views(self, documents: Corpus | Documents) -> Blocks[Views]:
        """Blocks of the documents in each view, for one pass. They come from the cache if there is one."""
        if self.cache is None:
            return Texts.strings_of(documents).map(self._viewer().block_views())
        return ViewStore(Texts.of(documents), open_cache(self.cache)).views(self._viewer())

    def block_scorer(self) -> Callable[[Strings], np.ndarray]:
        """A picklable function from Arrow strings to their class probabilities."""
        return partial(_score_texts, self._viewer().block_views(), self.learner_.block_scorer())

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

    def suggest(self, X: Any, n: int = 20, for_class: object = None, themes: list[Summary] | None = None) -> pa.Table:
        """The `n` documents most worth labelling: the model is unsure of them, and none repeats another.

        The columns are id (for a list, the position), text, an empty label, suggested and confidence.
        With `for_class`, they are the likeliest members of that class instead, the likeliest first.
        With `other`, a few are typical of the largest themes; give `themes(X)` if you have it, to save a pass.
        """
        with self._documents(X, use_labels=True) as documents:
            views, records, known = self.views(documents), _records(documents), self.labelled_hashes_
            if for_class is not None:
                return likeliest_members(views, records, self.learner_, known, n, for_class)
            sheet = suggest_among(views, records, self.learner_, known, n)
            themes, texts = self.themes(documents) if themes is None else themes, Texts.strings_of(documents)
            return with_typical_documents(sheet, n, themes, texts, records, known, self.block_scorer(), self.classes_)

    def members(self, X: Any, label: object, min_confidence: float | None = None) -> pa.Table:
        """Id, label and probability of the documents of one class, in input order.

        With `min_confidence`, those whose probability of it is at least that, even where another class is likelier.
        """
        with self._documents(X) as documents:
            code, names = class_code(self.classes_, label), list(map(str, self.classes_))
            members = Members(self.learner_.block_scorer(), names, code, min_confidence, self.learner_.multi_label)
            self._check_input(documents)
            return pa.concat_tables(map_blocks("predict", members, [self.views(documents), _records(documents)]))

    def themes(self, X: Any) -> list[Summary]:
        """Groups among the documents predicted as `other`, the largest first: their size, terms and examples."""
        if self.other is None:
            return []
        with self._documents(X) as documents:
            score, code = self.learner_.block_scorer(), class_code(self.classes_, self.other)
            views, records = self.views(documents), _records(documents)
            return leftover_themes(views, records, score, len(self.classes_), code, self.tfidf_.terms_)

    def warn_if_unfamiliar(self, sample: TextSample) -> None:
        """Warn if the texts are unlike the training texts. A model from an earlier release cannot tell."""
        warn_if_unfamiliar(sample, self.tfidf_, getattr(self, "profile_", None))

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
        model = load_model(path)
        assert isinstance(model, Categorizer)
        model.tfidf_.check_tokenizer()
        return model

    def stored_state(self) -> dict[str, object]:
        """A model names no file of this machine."""
        portable = {
            "embeddings": portable_choice(self.embeddings),
            "classes": getattr(self, "descriptions_", self.classes),
        }
        return super().stored_state() | portable

    def _check_input(self, documents: Corpus | Documents) -> None:
        """Lazy input is left alone, since nothing of it may be computed yet."""
        if isinstance(documents, Corpus) or not is_lazy(documents):
            texts = Texts.strings_of(documents)
            if sum(texts.rows) >= FEWEST:
                self.warn_if_unfamiliar(TextSample.of_blocks(texts))

    def _viewer(self) -> Viewer:
        check_is_fitted(self)
        return Viewer(self.tfidf_, self.learner_.reducer_)

    @contextmanager
    def _documents(self, X: Any, use_labels: bool = False) -> Iterator[Corpus | Documents]:
        check_is_fitted(self)
        if _is_source(X):
            with workspace(self.work_dir) as work:
                yield self._read(X, work, merge=False, use_labels=use_labels)
        else:
            yield X if is_lazy(X) or isinstance(X, Corpus) else as_strings(X)

    def _read(self, X: Any, work: Workspace, merge: bool, use_labels: bool) -> Corpus | Documents:
        return read_sources([Source(X, read_options_of(self), use_labels)], work, merge) if _is_source(X) else X

    def _probabilities(self, documents: Corpus | Documents) -> Matrix:
        blocks = self.views(documents).map(self.learner_.block_scorer())
        return Matrix(blocks, np.empty((0, len(self.classes_))), is_lazy(documents))

    def _summary(self, given: GivenLabels, n_distinct: int) -> Summary:
        labels, reducer = given.labels, self.learner_.reducer_
        return {
            "scalecat_version": __version__,
            "method": self.method,
            "documents": labels.n_rows,
            "labelled": len(labels.rows),
            "pool": labels.n_rows - len(labels.rows),
            "repeats": labels.n_rows - n_distinct,
            **given.counts(),
            "vocabulary": self.tfidf_.summary(),
            "reduction": reducer.summary() if reducer else None,
            **self.learner_.summary(),
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        return replace(tags, input_tags=replace(tags.input_tags, string=True, two_d_array=False))


def _is_source(X: object) -> bool:
    return isinstance(X, str | os.PathLike) or holds_records(X)


def _records(documents: Corpus | Documents) -> Blocks[pa.Table]:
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
