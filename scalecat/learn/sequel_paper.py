"""SEQUEL as Park, Kim and Zhang print it in their figure 2. docs/methods.md lists the readings taken."""

import warnings
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning

from scalecat.features.views import REDUCED, Views
from scalecat.learn.base import Learner, Scorer, Seed, Training, pool_mask
from scalecat.linalg.neighbours import not_redundant
from scalecat.linalg.products import unit_rows
from scalecat.linalg.types import Block, is_sparse
from scalecat.reduce.base import Reducer
from scalecat.runtime.blocks import stack
from scalecat.runtime.passes import PLACE, Place, reduce_blocks, take_rows
from scalecat.runtime.priority_sample import PrioritySample
from scalecat.runtime.progress import announce
from scalecat.store.declared import Summary

CANDIDATES_PER_PLACE = 4

PaperStage = dict[str, Any]  # a fitted "classifier", the "columns" that it reads, and its running "threshold"


def positive_probability(stage: PaperStage, X: Block) -> np.ndarray:
    if X.shape[0] == 0 or len(stage["columns"]) == 0:
        return np.full(X.shape[0], 0.5)
    return stage["classifier"].predict_proba(X[:, stage["columns"]])[:, 1].astype(float)


def best_suited(stages: list[PaperStage], X: Block) -> np.ndarray:
    """The answer of the first stage whose threshold a document clears, or else of the last."""
    answer = positive_probability(stages[-1], X)
    for stage in reversed(stages[:-1]):
        probability = positive_probability(stage, X)
        answer = np.where(probability > stage["threshold"], probability, answer)
    return answer


def _score(sequences: list[list[PaperStage]], positives: list[int], views: Views) -> np.ndarray:
    X = unit_rows(views[REDUCED])
    answers = np.column_stack([best_suited(stages, X) for stages in sequences])
    if len(sequences) > 1:
        return answers + 1e-12
    return np.column_stack([1 - answers, answers] if positives[0] else [answers, 1 - answers])


def _search_pool(
    features: Block, searches: list[tuple[list[PaperStage], np.ndarray, int]], place: Place
) -> tuple[tuple[int, int, PrioritySample], ...]:
    """Per sequence: documents scored, documents removed, and the least sure of the rest.

    What earlier stages removed is worked out again, so that nothing is kept per document.
    """
    X, found = unit_rows(features), []
    rows = place.start + np.arange(X.shape[0])
    for stages, used, limit in searches:
        in_pool = pool_mask(used, place, len(rows))
        for stage in stages[:-1]:
            in_pool &= positive_probability(stage, X) <= stage["threshold"]
        probability = positive_probability(stages[-1], X)
        left = in_pool & (probability <= stages[-1]["threshold"])
        margins = np.where(left, np.abs(probability - 0.5), np.inf)
        candidates = PrioritySample.of(limit, priority=margins, key=rows, X=X, y=probability > 0.5)
        found.append((int(in_pool.sum()), int((in_pool & ~left).sum()), candidates))
    return tuple(found)


@dataclass
class _Sequence:
    """One class against the rest: its stages, and the labelled set L for the next."""

    name: str
    X: Block
    y: np.ndarray
    used: np.ndarray  # rows that are not, or no longer, in the pool
    stages: list[PaperStage] = field(default_factory=list)
    places: int = 0  # in L, to be refilled
    stopped: str = ""

    def train(self, classifier: BaseEstimator) -> None:
        """Steps 8 and 1: a stage on L, and its running threshold."""
        columns = np.unique(self.X.indices) if is_sparse(self.X) else np.arange(self.X.shape[1])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            fitted = clone(classifier).fit(self.X[:, columns], self.y) if len(columns) else None
        stage = {"classifier": fitted, "columns": columns}
        before = self.stages[-1]["threshold"] if self.stages else 1.0
        self.stages.append({**stage, "threshold": before * positive_probability(stage, self.X[~self.y]).max()})

    def remove_sure(self) -> None:
        """Step 4, for L."""
        kept = positive_probability(self.stages[-1], self.X) <= self.stages[-1]["threshold"]
        self.X, self.y, self.places = self.X[kept], self.y[kept], int((~kept).sum())

    def refill(self, candidates: PrioritySample) -> int:
        """Steps 5 to 7, and the two stopping rules."""
        X, y = candidates["X"], candidates["y"]
        taken = not_redundant(X, self.places, known=self.X)
        self.X, self.y = stack([self.X, X[taken]]), np.concatenate([self.y, y[taken]])
        self.used = np.union1d(self.used, candidates["key"][taken])
        if self.stages[-1]["threshold"] <= 0.5:
            self.stopped = "the running threshold fell to 0.5 or less"
        elif len(taken) == 0:
            self.stopped = "nothing was added"
        elif not self.trainable:
            self.stopped = "the labelled set has one class left"
        return len(taken)

    @property
    def trainable(self) -> bool:
        return bool(self.y.any() and not self.y.all())


@dataclass(eq=False, repr=False)
class PaperSequel(Learner):
    """SEQUEL as published: MLP stages under a running threshold, one class against the rest.

    Each round is one pass over the pool for all classes. It seldom gains from the pool; `Sequel` does.

    Parameters
    ----------
    reducer : "pca", a scalecat reducer, or None
    classifier : scikit-learn classifier with `predict_proba`, optional
        By default an MLP with 16 hidden units.
    max_rounds : int
        A bound on the passes, which the paper does not have.
    random_state : int, RandomState or None

    Attributes
    ----------
    sequences_ : list of list of dict
        Each positive class's stages.
    rounds_ : list of dict
        Per round and positive class: the threshold, and the documents scored, removed and added.
    stopped_ : str
    """

    reducer: Reducer | str | None = "pca"
    classifier: BaseEstimator | None = None
    max_rounds: int = 30
    random_state: Seed = 0

    stored = ("positives_", "sequences_", "rounds_", "stopped_")

    def _fit(self, training: Training) -> None:
        classifier = self.classifier
        if classifier is None:
            from sklearn.neural_network import MLPClassifier  # slow to import, and only this method needs it

            classifier = MLPClassifier((16,), solver="lbfgs", alpha=0.01, random_state=self.random_state)
        rows, codes, blocks = training.labels.rows, training.labels.codes, training.views[REDUCED].blocks
        counts = np.bincount(codes)
        self.positives_ = [int(counts[1] <= counts[0])] if len(counts) == 2 else list(range(len(counts)))
        X = unit_rows(*take_rows("labels", [blocks], rows))
        sequences = [_Sequence(str(self.classes_[code]), X, codes == code, rows) for code in self.positives_]
        for sequence in sequences:
            sequence.train(classifier)
        self.rounds_: list[Summary] = []
        for number in range(1, self.max_rounds + 1):
            if not (running := [sequence for sequence in sequences if not sequence.stopped]):
                break
            for sequence in running:
                sequence.remove_sure()
            searches = [(s.stages, s.used, CANDIDATES_PER_PLACE * s.places) for s in running]
            found = reduce_blocks(f"round {number}", _search_pool, [blocks], searches, PLACE)
            for sequence, (scored, removed, candidates) in zip(running, found):
                added = sequence.refill(candidates)
                self._record(number, sequence, documents=scored, removed_from_pool=removed, added=added)
                if added and sequence.trainable:
                    sequence.train(classifier)
        self.sequences_ = [sequence.stages for sequence in sequences]
        reasons = {sequence.stopped or f"all {self.max_rounds} rounds were used" for sequence in sequences}
        self.stopped_ = ", or ".join(sorted(reasons))

    def _record(self, number: int, sequence: _Sequence, **counts: int) -> None:
        step = {"round": number, "class": sequence.name, "threshold": float(sequence.stages[-1]["threshold"])}
        self.rounds_.append({**step, "removed_from_labelled": sequence.places, **counts})
        announce(**self.rounds_[-1])

    def _scorer(self) -> Scorer:
        return partial(_score, self.sequences_, self.positives_)

    def summary(self) -> Summary:
        return {"rounds": self.rounds_, "stopped": self.stopped_}
