"""SEQUEL: a sequence of stages, each learning from the labels and from the pool as the last one labelled it."""

from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from scalecat.errors import warn
from scalecat.features.views import REDUCED, TERMS, Views
from scalecat.learn.base import Learner, Scorer, Seed, Training
from scalecat.learn.outcome import softmax
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.calibration import at_shares, calibrate, estimate_accuracy, suspects
from scalecat.learn.sequel.chains import Chains
from scalecat.learn.sequel.evidence import Evidence, gather_evidence
from scalecat.learn.sequel.experts import choose_experts
from scalecat.learn.sequel.mixing import Scored, blend, mix_experts, standardised
from scalecat.learn.sequel.pool import LabelledPool, label_pool
from scalecat.learn.sequel.shares import Shares, estimate_shares, known_shares
from scalecat.learn.sequel.stage import Rows, Stage, weighted_sum
from scalecat.reduce.base import Reducer, generator_from
from scalecat.runtime.memory import require_memory
from scalecat.runtime.progress import announce
from scalecat.store.declared import Summary


def _score(stage: Stage, prefixes: tuple[int, ...], doubt: float, views: Views) -> np.ndarray:
    probabilities = softmax(stage.scores(Rows.of(views, prefixes))[:, 0].astype(float))
    return (1 - doubt) * probabilities + doubt / probabilities.shape[1]


def _check_memory(training: Training, n_classes: int) -> None:
    terms, width = training.views[TERMS], (constants.FOLDS + 1) * n_classes
    sums, scores = 4 * width * terms.shape[1], 4 * width * max(terms.blocks.rows)
    on_client = 8 * sums + 4 * width * (8 * len(training.rows) + 24 * constants.SAMPLE)
    remedy = "merge classes (is the right column read as the label?)"
    require_memory(f"SEQUEL with {n_classes:,} classes", 10 * sums + 5 * scores, on_client, remedy)


class Sequel(Learner):
    """Semi-supervised classification of tf-idf rows, for any number of classes.

    A stage mixes four experts: ridge regressions of the labels on the terms and on the reduced
    features, and naive Bayes and a linear discriminant fitted to the whole pool's soft labels. Each
    round is one pass in which workers label the pool and return only sums. Held-out labels set
    the mix, so where the pool does not help, the model falls back on the labels alone.

    Parameters
    ----------
    reducer : "pca", a scalecat reducer, or None
        Makes the dense features from all rows.
    classifier : scikit-learn classifier, optional
        Replaces the two experts on the dense features. It is fitted to the labels and a
        pseudo-labelled sample, and scores the whole pool in each round.
    class_shares : mapping or sequence, optional
        The classes' shares of the pool. By default they are estimated from it.
    max_rounds : int
    random_state : int, RandomState or None

    Attributes
    ----------
    rounds_ : list of dict
        Per round: the pool documents it labelled, its mix of experts, held-out loss and accuracy,
        the class shares, and its weight in the model. Round 0 uses the labels alone.
    stopped_ : str
        Why there were no more rounds.
    class_shares_ : ndarray of shape (n_classes,)
    accuracy_ : dict or None
        The estimated accuracy with a 90% interval; None if no class has two labels.
    suspects_ : list of (position among the labels, class code, confidence)
        Labels that a model which never saw them confidently contradicts.
    """

    stored = ("prefixes_", "stage_", "doubt_", "rounds_", "stopped_", "class_shares_", "accuracy_", "suspects_")

    def __init__(
        self,
        reducer: Reducer | str | None = "pca",
        classifier: BaseEstimator | None = None,
        class_shares: Shares | None = None,
        max_rounds: int = 5,
        random_state: Seed = 0,
    ) -> None:
        self.reducer = reducer
        self.classifier = classifier
        self.class_shares = class_shares
        self.max_rounds = max_rounds
        self.random_state = random_state

    def check_classes(self, classes: np.ndarray) -> None:
        if self.class_shares is not None:
            known_shares(self.class_shares, classes)

    def _fit(self, training: Training) -> None:
        _check_memory(training, len(self.classes_))
        self.prefixes_ = (*constants.PREFIXES, training.views[REDUCED].shape[1])
        self.rounds_: list[Summary] = []
        evidence = gather_evidence(training, self.prefixes_, generator_from(self.random_state))
        experts, chains = choose_experts(self.classifier), evidence.chains
        fitted, stages, pool = {}, [], None
        while True:
            for expert in experts:
                if learnt := expert.fit(evidence, pool):
                    fitted[expert.name] = standardised(learnt, evidence)
            stage, mix = mix_experts(fitted, chains)
            shares = self._shares(stage, chains)
            stages.append(replace(stage, stage=stage.stage.first_chain()))
            self._record(stage, mix, shares, chains, pool)
            if reason := self._reason_to_stop(training.pool_size):
                break
            pool = self._label_pool(training, evidence, stage, shares)
        self.stopped_ = reason
        self._conclude(stages, evidence, training.pool_size)

    def _label_pool(self, training: Training, evidence: Evidence, stage: Scored, shares: np.ndarray) -> LabelledPool:
        """By the stage, made a little surer and held to the class shares."""
        bias, _ = at_shares(stage, shares, evidence.chains, constants.SHARPEN)
        labeller = weighted_sum([stage.stage], [constants.SHARPEN], bias)
        return label_pool(f"round {len(self.rounds_)}", training, evidence, self.prefixes_, labeller)

    def _shares(self, stage: Scored, chains: Chains) -> np.ndarray:
        if self.class_shares is not None:
            return known_shares(self.class_shares, self.classes_)
        return estimate_shares(softmax(stage.sample[:, 0]), chains.counts, len(self.rounds_))

    def _record(
        self, stage: Scored, mix: dict[str, float], shares: np.ndarray, chains: Chains, pool: LabelledPool | None
    ) -> None:
        estimate = estimate_accuracy(at_shares(stage, shares, chains)[1], shares, chains)
        step = {
            "round": len(self.rounds_),
            "experts": mix,
            "documents": pool.documents if pool else 0,
            "confident": pool.confident if pool else 0,
            "loss": chains.log_loss(stage.held, chains.weights()),
            "accuracy": estimate["accuracy"] if estimate else None,
            "shares": shares.tolist(),
        }
        self.rounds_.append(step)
        announce(**step)

    def _reason_to_stop(self, pool_size: int) -> str | None:
        losses = [step["loss"] for step in self.rounds_]
        if pool_size == 0:
            return "there is no pool"
        if losses[-1] > min(losses) + constants.PATIENCE:
            return f"held-out labels fit worse than after round {np.argmin(losses)}"
        if len(losses) > self.max_rounds:
            return f"all {self.max_rounds} rounds were used"
        return None

    def _conclude(self, stages: list[Scored], evidence: Evidence, pool_size: int) -> None:
        """The model is a blend of all rounds, leaning on those that fit the held-out labels best."""
        chains = evidence.chains
        weights = softmax(-constants.FOCUS * np.array([step["loss"] for step in self.rounds_]))
        for step, weight in zip(self.rounds_, weights):
            step["weight"] = float(weight)
        self.class_shares_ = weights @ np.array([step["shares"] for step in self.rounds_])
        overall = (pool_size * self.class_shares_ + chains.counts) / (pool_size + chains.counts.sum())
        stage, self.doubt_, held = calibrate(blend(stages, weights), self.class_shares_, overall, chains)
        self.stage_ = vars(stage)
        self.accuracy_ = estimate_accuracy(held, overall, chains)
        self.suspects_ = [(int(evidence.positions[i]), *rest) for i, *rest in suspects(held, self.doubt_, chains)]
        if len(lone := self.classes_[chains.lone]):
            warn(
                f"Only one document is labelled {', '.join(repr(str(name)) for name in lone)}. Such a class is learnt, "
                "but its accuracy cannot be estimated and is left out of the estimate. Label a few more."
            )

    def _scorer(self) -> Scorer:
        return partial(_score, Stage(**self.stage_).for_many_blocks(), self.prefixes_, self.doubt_)

    def summary(self) -> Summary:
        return {
            "rounds": self.rounds_,
            "stopped": self.stopped_,
            "class_shares": dict(zip(map(str, self.classes_), self.class_shares_.tolist())),
            "accuracy_estimate": self.accuracy_,
        }
