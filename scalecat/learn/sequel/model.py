"""What predicts: a stage over the classes, perhaps with a gate in front, and the cascade from words to encoders.

A stage is a function from documents to class scores. It is several folds side by side (see `folds`), so scores have the
shape (rows, folds, classes).
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow.compute as pc
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils import gen_batches

from scalecat.embed.encoder import Encoder
from scalecat.features.views import EMBEDDED, REDUCED, TERMS, TEXT, Views, embedded_among, embedded_views, text_to_read
from scalecat.learn.base import flat_where_blank
from scalecat.learn.outcome import margins, softmax
from scalecat.learn.sequel import constants
from scalecat.linalg.products import Panels, dense, prepared, times, unit_rows
from scalecat.linalg.types import Block, is_sparse
from scalecat.runtime.blocks import stack
from scalecat.runtime.passes import MOST_NUMBERS
from scalecat.store.declared import Summary

TERM_VECTORS = "term vectors"  # a view of the evidence: the terms times their pretrained vectors
# 1 for each term that a document has. One word can settle a label however much else the document says.
PRESENCE = "presence"
CLASSES_PER_TERM = 32  # that each term keeps in each fold, where its weights are sparse


def _prefixes(features: np.ndarray, prefixes: Sequence[int]) -> np.ndarray:
    """The first so many columns, each set of unit length, side by side."""
    lengths = sorted({min(length, features.shape[1]) for length in prefixes})
    view = np.empty((len(features), sum(lengths)), np.float32)
    for length, stop in zip(lengths, np.cumsum(lengths)):
        prefix = features[:, :length]
        norms = np.sqrt(len(lengths) * np.einsum("ij,ij->i", prefix, prefix))
        np.multiply(prefix, 1 / np.maximum(norms, 1e-9)[:, None], out=view[:, stop - length : stop])
    return view


def centred(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Unit vectors without what all have in common. For some encoders that is most of each vector."""
    return unit_rows((vectors - centre).astype(np.float32))


@dataclass(frozen=True)
class Rows:
    """Documents in each view, as the experts see them."""

    views: Views

    @classmethod
    def of(cls, views: Views, prefixes: Sequence[int], centres: Mapping[str, np.ndarray] | None = None) -> "Rows":
        """Short prefixes of the reduced view suit few labels and coarse classes, and long ones the opposite."""
        terms, reduced = views[TERMS], views[REDUCED]
        if sparse.issparse(reduced):  # the reducer has only chosen terms, which leaves no dense view
            terms, reduced = reduced, np.zeros((reduced.shape[0], 0), np.float32)
        rows = cls({TERMS: sparse.csr_matrix(terms, dtype=np.float32), REDUCED: _prefixes(reduced, prefixes)})
        for view in embedded_among(views):
            rows = rows.plus(view, centred(views[view], centres[view]) if centres else views[view])
        return rows

    def plus(self, name: str, view: Block) -> "Rows":
        return Rows({**self.views, name: view})

    def only(self, *names: str) -> "Rows":
        return Rows({name: self.views[name] for name in names})

    def followed_by(self, other: "Rows") -> "Rows":
        """In the views that these rows have."""
        return Rows({name: stack([block, other.views[name]]) for name, block in self.views.items()})

    def __len__(self) -> int:
        return self.views[TERMS].shape[0]

    def __getitem__(self, view: str) -> Block:
        return sparse.csr_matrix(self.views[TERMS]).sign() if view == PRESENCE else self.views[view]

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows({name: block[rows] for name, block in self.views.items()})

    @property
    def for_classifier(self) -> Block:
        return self[REDUCED] if self[REDUCED].shape[1] else self[TERMS]


def _classifier_scores(classifier: BaseEstimator, rows: Block) -> np.ndarray:
    if hasattr(classifier, "predict_proba"):
        scores = np.log(classifier.predict_proba(rows) + 1e-3)
    elif hasattr(classifier, "decision_function"):
        scores = classifier.decision_function(rows)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    else:
        scores = classifier.predict(rows)[:, None] == classifier.classes_
    return scores - scores.mean(axis=1, keepdims=True)


@dataclass(frozen=True)
class Stage:
    """Scores are each view times its weights, plus `bias`, plus any classifiers' own."""

    bias: np.ndarray  # (folds, classes)
    weights: Mapping[str, np.ndarray | Panels] = field(default_factory=dict)  # (the view's columns, folds * classes)
    classifiers: list[tuple[float, list[BaseEstimator]]] = field(default_factory=list)  # a weight, and one per fold

    def scores(self, rows: Rows) -> np.ndarray:
        scores = np.tile(self.bias.astype(np.float32), (len(rows), 1, 1))
        if len(rows) == 0:
            return scores
        for view, weights in self.weights.items():
            product = dense(times(rows[view], weights))
            scores += (product.toarray() if is_sparse(product) else product).reshape(scores.shape)
        for weight, folds in self.classifiers:
            scores += weight * np.stack([_classifier_scores(c, rows.for_classifier) for c in folds], axis=1)
        return scores

    def for_many_blocks(self) -> "Stage":
        if TERMS not in self.weights or is_sparse(self.weights[TERMS]):
            return self
        like = sparse.csr_matrix((0, 0), dtype=np.float32)
        return replace(self, weights={**self.weights, TERMS: prepared(dense(self.weights[TERMS]), like)})

    def on_terms(self, term_table: np.ndarray | None) -> "Stage":
        """The same stage, with its weights on term vectors turned into weights on the terms."""
        if term_table is None or TERM_VECTORS not in self.weights:
            return self
        weights = {view: dense(matrix) for view, matrix in self.weights.items()}
        weights[TERMS] = weights[TERMS].copy()
        weights[TERMS][: len(term_table)] += term_table @ weights.pop(TERM_VECTORS)
        return replace(self, weights=weights)

    def first_fold(self) -> "Stage":
        weights = {view: dense(matrix)[:, : self.bias.shape[1]].copy() for view, matrix in self.weights.items()}
        return Stage(self.bias[:1], weights, [(weight, folds[:1]) for weight, folds in self.classifiers])


def weighted_sum(stages: Sequence[Stage], factors: Iterable[float], bias: np.ndarray | float = 0) -> Stage:
    """The stage whose scores are the weighted sum of those of `stages`, plus `bias`."""
    weights: dict[str, np.ndarray | Panels] = {}
    classifiers = []
    for factor, stage in zip(map(np.float32, factors), stages):
        bias = bias + factor * stage.bias
        for view, matrix in stage.weights.items():
            scaled = factor * dense(matrix)
            weights[view] = scaled + dense(weights[view]) if view in weights else scaled
        classifiers += [(float(factor * weight), folds) for weight, folds in stage.classifiers]
    return Stage(np.asarray(bias), weights, classifiers)


def fits_dense(n_terms: int, shape: tuple[int, ...]) -> bool:
    """Whether a matrix with a row per term and a column per fold and class is small enough to be dense."""
    return n_terms * shape[0] * shape[1] <= constants.MOST_SCORES or shape[1] <= 2 * CLASSES_PER_TERM


def term_weights(rows_of: Callable[[slice], np.ndarray], n_terms: int, shape: tuple[int, int]) -> Block:
    """The matrix whose rows `rows_of` gives. If it is too large, each term keeps the classes that it favours most."""
    if fits_dense(n_terms, shape):
        return rows_of(slice(n_terms))
    parts = []
    for terms in gen_batches(n_terms, max(1, MOST_NUMBERS // (shape[0] * shape[1]))):
        weights = rows_of(terms).reshape(-1, *shape)
        floor = np.partition(weights, -CLASSES_PER_TERM - 1, axis=2)[:, :, -CLASSES_PER_TERM - 1, None]
        parts.append(sparse.csr_matrix(np.maximum(weights - floor, 0).reshape(len(weights), -1)))
    return sparse.vstack(parts, format="csr")


def smoothed(probabilities: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    """With a share of the probability spread over all classes."""
    return (1 - share) * probabilities + share / probabilities.shape[-1]


def chance_of_other(scores: np.ndarray, wanted: np.ndarray, unclaimed: float) -> np.ndarray:
    """From the gate's `scores` and the probabilities `wanted` among the classes. It grows where none stands out."""
    scores = scores.astype(float)
    scores[:, -1] -= unclaimed * np.log(wanted.max(axis=1))
    return softmax(scores)[:, -1]


def with_other(wanted: np.ndarray, other: np.ndarray, position: int) -> np.ndarray:
    """Probabilities among the wanted classes, and that of none of them, as one row that sums to 1."""
    return np.insert(wanted * (1 - other[:, None]), position, other, axis=1)


@dataclass(frozen=True)
class Model:
    """It holds every number that predicting needs. The fields' names are those of the model format."""

    stage: Stage
    prefixes: tuple[int, ...]  # see `Rows.of`
    doubt: float = 0.0  # the share of probability that is spread over all classes
    centres: dict[str, np.ndarray] | None = None  # of each encoder's vectors, by its view
    columns: np.ndarray | None = None  # the stage's column of each class, if that is not its position
    unreached: Stage | None = None  # on the terms. Its second class is out of scope, and that much is spread too
    # With levels: a model of the parents alone, each class's column in it, and that model's weight.
    parents: "Model | None" = None
    parent_of: np.ndarray | None = None
    parents_say: float = 0.0
    # With documents of no class: the gate, their column, and `constants.UNCLAIMED`.
    gate: Stage | None = None
    other: int = 0
    unclaimed: float = 0.0
    # With several labels: some calibrated probabilities, and those that are given for them.
    cut: tuple[list[float], list[float]] | None = None
    shares: np.ndarray | None = None  # each label's probability where nothing is known

    def stored(self) -> Summary:
        stages = {name: vars(value) for name, value in vars(self).items() if isinstance(value, Stage)}
        return vars(self) | stages | {"parents": self.parents and self.parents.stored()}

    @classmethod
    def load(cls, stored: Summary) -> "Model":
        stages = [name for name in ("stage", "gate", "unreached") if stored.get(name)]
        parts: Summary = {name: Stage(**stored[name]).for_many_blocks() for name in stages}
        if stored.get("parents"):
            parts["parents"] = cls.load(stored["parents"])
        return cls(**stored | parts)

    def under_parents(self, probabilities: np.ndarray, of_parents: np.ndarray) -> np.ndarray:
        """Each parent's probability is moved towards what the parents' model says. Its classes share it as before."""
        summed = probabilities @ np.eye(of_parents.shape[1])[self.parent_of]
        moved = probabilities * ((of_parents / summed) ** self.parents_say)[:, self.parent_of]
        return moved / moved.sum(axis=1, keepdims=True)

    def finished(self, probabilities: np.ndarray, rows: Rows, terms: Block | None) -> np.ndarray:
        """From the stage's calibrated probabilities to the model's among the classes.

        A row of `terms` without a known term gives no evidence. They are None where an encoder has read the text.
        """
        if self.cut is not None:
            probabilities = np.interp(probabilities, *self.cut)
            if terms is not None and is_sparse(terms):
                probabilities[np.diff(terms.indptr) == 0] = self.shares
            return probabilities
        if self.unreached is not None:
            probabilities = smoothed(probabilities, softmax(self.unreached.scores(rows)[:, 0].astype(float))[:, 1:])
        return probabilities if terms is None else flat_where_blank(probabilities, terms)

    def among_classes(self, rows: Rows, terms: Block | None) -> np.ndarray:
        scores = self.stage.scores(rows)[:, 0].astype(float)
        probabilities = smoothed(expit(scores) if self.cut else softmax(scores), self.doubt)
        if self.parents:
            probabilities = self.under_parents(probabilities, self.parents.among_classes(rows, None))
        return self.finished(probabilities, rows, terms)

    def margins(self, probabilities: np.ndarray) -> np.ndarray:
        """The lead of the best class. With several labels, it falls from 1 with the number of mistakes to expect."""
        if self.cut:
            return 1 / (1 + np.minimum(probabilities, 1 - probabilities).sum(axis=1))
        return margins(probabilities)

    def __call__(self, views: Views) -> np.ndarray:
        rows = Rows.of(views, self.prefixes, self.centres)
        if len(rows) == 0:
            return np.empty((0, self.stage.bias.shape[1] + (self.gate is not None)))
        wanted = self.among_classes(rows, None if EMBEDDED in views else views[TERMS])
        if self.gate is None:
            return wanted if self.columns is None else wanted[:, self.columns]
        return with_other(wanted, chance_of_other(self.gate.scores(rows)[:, 0], wanted, self.unclaimed), self.other)


@dataclass(frozen=True)
class Cascade:
    """The student scores by words, and the teacher reads the documents whose margin is below the threshold.

    The threshold is fixed and a vector depends on no other text, so a result does not depend on its block.
    """

    student: Model
    teacher: Model
    encoders: list[Encoder]
    threshold: float

    def __call__(self, views: Views) -> np.ndarray:
        probabilities = self.student(views)
        if TEXT not in views or len(probabilities) == 0:
            return probabilities
        unsure = np.flatnonzero(self.student.margins(probabilities) < self.threshold)
        texts = [(text or "").strip() for text in pc.take(text_to_read(views), unsure).to_pylist()]
        if rows := [row for row, text in zip(unsure, texts) if text]:
            chosen = {name: views[name][rows] for name in (TERMS, REDUCED)}
            for view, encoder in zip(embedded_views(len(self.encoders)), self.encoders):
                chosen[view] = encoder.encode([text for text in texts if text])
            probabilities[rows] = self.teacher(chosen)
        return probabilities
