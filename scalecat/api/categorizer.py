"""The estimator that joins the stages."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from scalecat import __version__
from scalecat.api.counting import Counting
from scalecat.api.exploring import Exploring
from scalecat.api.given import GivenLabels
from scalecat.api.names import ClassNames, Descriptions, describe_classes, joined_descriptions
from scalecat.api.predicting import records_of
from scalecat.api.prepared import release
from scalecat.api.settings import learner_of, read_options_of, reducer_of, tfidf_of, warn_of_unused_settings
from scalecat.api.training import learn, settle_names
from scalecat.embed.loading import find_encoder, portable_choice
from scalecat.errors import ScalecatError
from scalecat.features.arrays import FeatureArrays, feature_arrays
from scalecat.features.cache import ViewStore, open_cache
from scalecat.features.embedded import Embedder
from scalecat.features.fitting import make_features
from scalecat.features.texts import Texts
from scalecat.labels.agreement import agreement
from scalecat.labels.classes import Classes
from scalecat.labels.renaming import renamed, report_unused
from scalecat.labels.targets import Label, Targets
from scalecat.learn.base import Learner
from scalecat.learn.sequel import Sequel
from scalecat.learn.sequel.shares import Shares
from scalecat.runtime.workspace import Workspace, current_workspace, workspace
from scalecat.sources.corpus import Corpus
from scalecat.sources.records import ReadOptions
from scalecat.store.declared import Summary
from scalecat.store.files import PathLike
from scalecat.store.model import load_model, save_model
from scalecat.text.documents import Documents
from scalecat.text.unfamiliar import TextSample, profile_of


class Categorizer(Exploring, Counting):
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
    rename : mapping from old label to new, optional
        Two labels that are given one new name are merged.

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

    stored = ("tfidf_", "learner_", "classes_", "labelled_hashes_", "descriptions_", "profile_", "summary_")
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
        classes: ClassNames | None = None,
        other: Label | None = None,
        multi_label: bool = False,
        rename: Mapping[str, str] | None = None,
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
        self.rename = rename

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
            given, classes, descriptions = self._labels(documents, y, sources, learner, work)
            features = make_features(sources, tfidf_of(self), reducer_of(self), cache)
            labels, positions = given.laid_over(features)
            profile = profile_of(TextSample.of_pile(features.texts), features.viewer.tfidf)
            terms = features.viewer.tfidf.terms_
            embedder = Embedder(encoder, self.embeddings != "auto", terms, cache) if encoder else None
            learn(learner, features.views, features.viewer, labels, features.texts, embedder, descriptions)
        release(self)
        self.tfidf_, self.learner_, self.classes_ = features.viewer.tfidf, learner, learner.classes_
        self.labelled_hashes_, self.descriptions_ = given.hashes, joined_descriptions(descriptions) or None
        self.profile_ = profile
        self.summary_ = self._summary(given, labels.n_rows)
        corpus = documents if isinstance(documents, Corpus) else Corpus()
        self.summary_["corrected"] = corpus.corrected
        self.summary_["agreement"] = agreement(corpus.overlap, classes)
        if isinstance(learner, Sequel):
            self.summary_["mislabelled"] = [
                given.suspect(positions[int(i)], int(guess), confidence) for i, guess, confidence in learner.suspects_
            ]
        return self

    def _labels(
        self, documents: Corpus | Documents, y: Targets, sources: list[Texts], learner: Learner, work: Workspace
    ) -> tuple[GivenLabels, Classes, Descriptions]:
        """The labels, the classes that the settings name, and their descriptions, all under their present names."""
        descriptions = describe_classes(self.classes, work)
        old_names = [*(name for name, _ in descriptions), *learner.extra_classes()]
        classes, descriptions = settle_names(learner, descriptions, self.rename)
        extra = [*(name for name, _ in descriptions), *learner.extra_classes()]
        given = GivenLabels.of(documents, y, sources, extra, read_options_of(self))
        report_unused(classes, list(map(str, [*old_names, *given.labels.classes])))
        labels = renamed(given.labels, classes, extra, typed=y is None and isinstance(documents, Corpus))
        learner.check_classes(labels.classes)
        return replace(given, labels=labels), classes, descriptions

    def known_classes(self) -> Classes:
        """The fitted classes with their earlier names, which tell what the names in a file of labels mean."""
        check_is_fitted(self)
        earlier = {str(old): str(new) for old, new in (self.rename or {}).items()}
        other = next(map(str, self.learner_.extra_classes()), None)
        return Classes(list(map(str, self.classes_)), earlier, other, self.multi_label)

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
            return feature_arrays(ViewStore(texts, cache), viewer, records_of(documents).map(pa.Table.column, "id"))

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

    def _read_options(self) -> ReadOptions:
        return read_options_of(self)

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
