"""SEQUEL: a sequence of stages, each learning from the labels and from the pool as the last one labelled it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from scalecat.errors import warn
from scalecat.learn.base import Learner, Scorer, Training
from scalecat.learn.calibration import at_shares, calibrate, estimate_accuracy, suspects
from scalecat.learn.experts import dense_ridge, discriminant, fit_classifier, naive_bayes, term_ridge
from scalecat.learn.held_out import CHAINS, Chains, Scored, blend, mix_experts, standardised
from scalecat.learn.pool import SAMPLE, label_pool, labelled_and_sample
from scalecat.learn.scores import Rows, Stage, softmax, weighted_sum
from scalecat.learn.shares import estimate_shares, known_shares
from scalecat.reduce.base import generator_from
from scalecat.runtime.memory import require_memory
from scalecat.runtime.progress import announce

SHARPEN = 1.5  # pseudo-labels are this much surer than the stage that gives them
PATIENCE = 1.5  # the rise in total held-out log loss that ends the rounds
FOCUS = 0.5  # a round's weight in the model is exp(-FOCUS * its held-out log loss)


def _score(stage: Stage, doubt: float, terms: Any, features: Any) -> np.ndarray:
    probabilities = softmax(stage.scores(Rows.of(terms, features))[:, 0].astype(float))
    return (1 - doubt) * probabilities + doubt / probabilities.shape[1]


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

    def __init__(
        self,
        reducer: Any = "pca",
        classifier: Any = None,
        class_shares: Any = None,
        max_rounds: int = 5,
        random_state: Any = 0,
    ) -> None:
        self.reducer = reducer
        self.classifier = classifier
        self.class_shares = class_shares
        self.max_rounds = max_rounds
        self.random_state = random_state

    def _check(self) -> None:
        if self.class_shares is not None:
            known_shares(self.class_shares, self.classes_)

    def _fit(self, training: Training) -> None:
        width = CHAINS * len(self.classes_)
        sums, scores = 4 * width * training.terms.shape[1], 4 * width * max(training.terms.blocks.rows)
        on_client = 8 * sums + 4 * width * (8 * len(training.rows) + 24 * SAMPLE)
        remedy = "merge classes (is the right column read as the label?)"
        require_memory(f"SEQUEL with {len(self.classes_):,} classes", 10 * sums + 5 * scores, on_client, remedy)
        generator = generator_from(self.random_state)
        labelled, sample = labelled_and_sample(training, generator)
        chains, n_classes = Chains(training.codes, generator), len(self.classes_)
        scored = partial(standardised, sample=sample, held=labelled[chains.held], chains=chains)

        if self.classifier is None:
            dense = dense_ridge(labelled.dense, chains)
        else:
            dense = fit_classifier(self.classifier, [labelled], chains.codes, n_classes)
        experts = {"term ridge": scored(term_ridge(labelled.terms, chains)), "dense ridge": scored(dense)}
        stages, added = [], {"documents": 0, "confident": 0}
        self.rounds_: list[dict[str, Any]] = []
        while True:
            stage, mix = mix_experts(experts, chains)
            shares = self._shares(stage, chains)
            stages.append(replace(stage, stage=stage.stage.first_chain()))
            self._record(stage, shares, chains, experts=mix, **added)
            if reason := self._reason_to_stop(training.pool_size):
                break
            bias, _ = at_shares(stage, shares, chains, SHARPEN)
            pool = label_pool(training, weighted_sum([stage.stage], [SHARPEN], bias), f"round {len(stages)}")
            if self.classifier is None:
                dense = discriminant(pool, labelled, chains)
            else:
                codes = np.vstack([chains.codes, (SHARPEN * stage.sample + bias).argmax(axis=2)])
                dense = fit_classifier(self.classifier, [labelled, sample], codes, n_classes)
            experts |= {
                "naive Bayes": scored(naive_bayes(pool, labelled, chains)),
                "discriminant": scored(dense),
            }
            added = {"documents": pool.documents, "confident": pool.confident}
        self.stopped_ = reason
        self._conclude(stages, chains, training.pool_size)

    def _shares(self, stage: Scored, chains: Chains) -> np.ndarray:
        if self.class_shares is not None:
            return known_shares(self.class_shares, self.classes_)
        return estimate_shares(softmax(stage.sample[:, 0]), chains.counts, len(self.rounds_))

    def _record(self, stage: Scored, shares: np.ndarray, chains: Chains, **facts: Any) -> None:
        estimate = estimate_accuracy(at_shares(stage, shares, chains)[1], shares, chains)
        loss, accuracy = chains.log_loss(stage.held, chains.weights()), estimate and estimate["accuracy"]
        step = {
            "round": len(self.rounds_),
            **facts,
            "loss": loss,
            "accuracy": accuracy,
            "shares": shares.tolist(),
        }
        self.rounds_.append(step)
        announce(**step)

    def _reason_to_stop(self, pool_size: int) -> str | None:
        losses = [step["loss"] for step in self.rounds_]
        if pool_size == 0:
            return "there is no pool"
        if losses[-1] > min(losses) + PATIENCE:
            return f"held-out labels fit worse than after round {np.argmin(losses)}"
        if len(losses) > self.max_rounds:
            return f"all {self.max_rounds} rounds were used"
        return None

    def _conclude(self, stages: list[Scored], chains: Chains, pool_size: int) -> None:
        """The model is a blend of all rounds, leaning on those that fit the held-out labels best."""
        weights = softmax(-FOCUS * np.array([step["loss"] for step in self.rounds_]))
        for step, weight in zip(self.rounds_, weights):
            step["weight"] = float(weight)
        self.class_shares_ = weights @ np.array([step["shares"] for step in self.rounds_])
        overall = (pool_size * self.class_shares_ + chains.counts) / (pool_size + chains.counts.sum())
        stage, self.doubt_, held = calibrate(blend(stages, weights), self.class_shares_, overall, chains)
        self.stage_ = vars(stage)
        self.accuracy_ = estimate_accuracy(held, overall, chains)
        self.suspects_ = suspects(held, self.doubt_, chains)
        if len(lone := self.classes_[chains.counts == 1]):
            warn(
                f"Only one document is labelled {', '.join(repr(str(name)) for name in lone)}. Such a class is learnt, "
                "but its accuracy cannot be estimated and is left out of the estimate. Label a few more."
            )

    def _scorer(self, like: Any) -> Scorer:
        return partial(_score, Stage(**self.stage_).for_many_blocks(), self.doubt_)

    def summary(self) -> dict[str, Any]:
        return {
            "rounds": self.rounds_,
            "stopped": self.stopped_,
            "class_shares": dict(zip(map(str, self.classes_), self.class_shares_.tolist())),
            "accuracy_estimate": self.accuracy_,
        }
