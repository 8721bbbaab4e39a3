"""What the learners share: a reducer, half-labelled input of any kind, held-out labels, and prediction by blocks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
import xxhash
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Tags

from scalecat.features.embedded import Embedder
from scalecat.features.views import REDUCED, TERMS, Views, projection
from scalecat.labels.targets import Label, Labels, ScoredOnLabels, Targets, as_lists, find_labels
from scalecat.learn.outcome import decide
from scalecat.linalg.types import Block, Seed, is_sparse
from scalecat.reduce.base import Reducer
from scalecat.reduce.pca import RandomizedPCA
from scalecat.runtime.blocks import Blocks, DaskArray
from scalecat.runtime.matrices import Matrix, as_matrix
from scalecat.runtime.passes import Place
from scalecat.runtime.workspace import keep
from scalecat.store.declared import Storable, Summary
from scalecat.text.documents import Strings

Scorer: TypeAlias = Callable[[Views], np.ndarray]


class HeldOut(NamedTuple):
    positions: np.ndarray  # among the labels
    probabilities: np.ndarray  # (positions, classes)


def first_copies(terms: sparse.csr_matrix) -> np.ndarray:
    """For each row, the first that equals it. Rows without a term are not copies of one another."""
    terms, firsts = terms.sorted_indices(), dict[int, int]()
    originals = np.arange(terms.shape[0])
    for row in np.flatnonzero(np.diff(terms.indptr)):
        entries = slice(terms.indptr[row], terms.indptr[row + 1])
        content = xxhash.xxh3_128_intdigest(terms.indices[entries].tobytes() + terms.data[entries].round(5).tobytes())
        originals[row] = firsts.setdefault(content, int(row))
    return originals


def helps(gains: np.ndarray, cost: float = 0.0) -> bool:
    """The paired test that decides every "does this help?": the one-standard-error rule.

    `gains` has, for each held-out label, how much better it is fitted with the thing than without. Their mean, less
    its standard error, must exceed the `cost`. A negative cost gives the benefit of the doubt.
    """
    if len(gains) == 0:
        return cost < 0
    return bool(gains.mean() - gains.std() / np.sqrt(len(gains)) > cost)


@dataclass(frozen=True)
class Named:
    """Texts that name or describe classes."""

    views: Views
    codes: np.ndarray
    texts: list[str]


@dataclass(frozen=True)
class Part:
    """The rows are a part of a corpus. Those with a label or a hint, and those that a search gave, are all there."""

    corpus_size: int
    chance: float  # that any other document is there
    searched: np.ndarray  # the rows that the search gave, ascending


@dataclass(frozen=True)
class Training:
    """All rows in each view, and which of them are labelled with which class."""

    views: Mapping[str, Matrix]
    labels: Labels  # A text that was given two different labels is among their rows twice.
    texts: Blocks[Strings] | None = None  # what an embedder reads
    embedder: Embedder | None = None
    named: Named | None = None
    part: Part | None = None

    def reordered(self, order: np.ndarray) -> "Training":
        """With the classes whose codes are `order`, in that order. Only for one label a document."""
        labels, codes = self.labels, np.argsort(order)
        hints = tuple(replace(source, fits=source.fits[:, order]) for source in labels.hints)
        labels = replace(labels, codes=codes[labels.codes], classes=labels.classes[order], hints=hints)
        return replace(self, labels=labels, named=self.named and replace(self.named, codes=codes[self.named.codes]))

    @property
    def corpus_size(self) -> int:
        return self.part.corpus_size if self.part else self.views[TERMS].shape[0]

    @property
    def pool_size(self) -> int:
        return self.views[TERMS].shape[0] - len(np.unique(self.labels.rows))


def pool_mask(labelled: np.ndarray, place: Place, n_rows: int) -> np.ndarray:
    """Which rows of a block have no label."""
    start, stop = np.searchsorted(labelled, [place.start, place.start + n_rows])
    mask = np.ones(n_rows, bool)
    mask[labelled[start:stop] - place.start] = False
    return mask


def _checked_probabilities(score: Scorer, n_classes: int, views: Views) -> np.ndarray:
    return flat_where_blank(score(views), views[TERMS]) if views[TERMS].shape[0] else np.empty((0, n_classes))


def flat_where_blank(probabilities: np.ndarray, terms: Block) -> np.ndarray:
    probabilities, n_classes = probabilities.astype(np.float64), probabilities.shape[1]
    if is_sparse(terms):
        # With no known term there is no evidence. The order of the classes is all that remains.
        blank = np.diff(terms.indptr) == 0
        probabilities[blank] = probabilities[blank] * 0.01 + 0.99 / n_classes
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def _probabilities_of_terms(project: Callable[[Block], Block], score: Scorer, terms: Block) -> np.ndarray:
    return score({TERMS: terms, REDUCED: project(terms)})


def predicted_classes(probabilities: np.ndarray, classes: np.ndarray, multi_label: bool = False) -> np.ndarray:
    """Each row's class, or with `multi_label` its list of classes."""
    outcome = decide(probabilities, multi_label=multi_label)
    return as_lists(outcome.given, classes) if multi_label else classes[outcome.best]


class Learner(ScoredOnLabels, Storable):
    """A subclass fits on a `Training`, and gives the function that scores one block.

    After a fit, `held_out_` has the probabilities that the model would have given its labelled rows without their
    labels, for as many of them as the method can tell. A saved learner does not keep it.
    """

    stored: ClassVar[tuple[str, ...]] = ("classes_", "reducer_")
    multi_label: ClassVar[bool] = False  # whether each class has a probability of its own
    heavy = False  # see `Reducer`
    reducer: Reducer | str | None
    random_state: Seed = 0

    def extra_classes(self) -> list[Label]:
        """Classes that exist though no document may be labelled with them."""
        return []

    def check_classes(self, classes: np.ndarray) -> None:
        """Refuse settings that do not suit these classes, before any long pass."""

    def _fit(self, training: Training) -> None:
        raise NotImplementedError

    def _scorer(self) -> Scorer:
        """A picklable function from a block's views to its class probabilities."""
        raise NotImplementedError

    def summary(self) -> Summary:
        """What the fit did, as JSON."""
        return {}

    def fit(self, X: Any, y: Targets) -> Self:
        """Rows whose `y` is None, NaN or "" are the pool, or else those with -1."""
        terms = reduced = as_matrix(self, X, reset=True)
        labels, reducer = find_labels(y, terms.shape[0], self.extra_classes(), self.multi_label), None
        self.check_classes(labels.classes)
        if self.reducer is not None:
            reducer = RandomizedPCA(random_state=self.random_state) if self.reducer == "pca" else clone(self.reducer)
            reduced = reducer.fit_reduced(terms)
            reduced = replace(reduced, blocks=keep("project", reduced.blocks, in_memory=not terms.lazy))
        return self.fit_views(Training({TERMS: terms, REDUCED: reduced}, labels), reducer)

    def fit_views(self, training: Training, reducer: Reducer | None) -> Self:
        """Fit on views that are already made. `reducer` is the fitted one that made the reduced view."""
        self.classes_, self.reducer_ = training.labels.classes, reducer
        self.n_features_in_ = training.views[TERMS].shape[1]
        self.held_out_ = HeldOut(np.zeros(0, int), np.zeros((0, len(self.classes_)), np.float32))
        self._fit(training)
        return self

    def block_features(self, like: Block) -> Callable[[Block], Block]:
        """A picklable function from a block such as `like` to its reduced view."""
        return projection(self.reducer_, like)

    def block_scorer(self, effort: str = "normal") -> Scorer:
        """A picklable function from a block's views to its class probabilities. `effort` is for an encoder."""
        return partial(_checked_probabilities, self._scorer(), len(self.classes_))

    def block_probabilities(self, like: Block) -> Callable[[Block], np.ndarray]:
        """A picklable function from a block such as `like` to its class probabilities."""
        return partial(_probabilities_of_terms, self.block_features(like), self.block_scorer())

    def _lazy_probabilities(self, X: Any) -> Matrix:
        matrix = as_matrix(self, X, reset=False, heavy=self.heavy or getattr(self.reducer, "heavy", False))
        blocks = matrix.blocks.map(self.block_probabilities(matrix.meta))
        return Matrix(blocks, np.empty((0, len(self.classes_))), matrix.lazy)

    def predict_proba(self, X: Any) -> np.ndarray | DaskArray:
        """Shape (n_rows, n_classes); lazy for Dask input."""
        return self._lazy_probabilities(X).result("predict")

    def predict(self, X: Any) -> np.ndarray | DaskArray:
        probabilities = self._lazy_probabilities(X)
        blocks = probabilities.blocks.map(predicted_classes, self.classes_, self.multi_label)
        like = np.empty(0, object) if self.multi_label else self.classes_[:0]
        return Matrix(blocks, like, probabilities.lazy).result("predict")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
