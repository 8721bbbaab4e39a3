"""SEQUEL: a sequence of stages, each learning from the labels and from the pool as the last one labelled it."""

from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from scalecat.errors import warn
from scalecat.features.views import REDUCED, TERMS, Views
from scalecat.learn.base import Learner, Scorer, Training
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.calibration import calibrate, estimate_accuracy, probabilities_of, suspects
from scalecat.learn.sequel.chains import chain_count
from scalecat.learn.sequel.evidence import gather
from scalecat.learn.sequel.experts import encoder_experts, word_experts
from scalecat.learn.sequel.mixing import blend
from scalecat.learn.sequel.pretrained import consult
from scalecat.learn.sequel.rounds import Rounds
from scalecat.learn.sequel.shares import Shares, known_shares
from scalecat.learn.sequel.stage import Rows, Stage
from scalecat.learn.sequel.student import Cascade, plan_cascade, student_and_teacher
from scalecat.learn.sequel.term_weights import fits_dense
from scalecat.linalg.sums import MOST_SUMS
from scalecat.linalg.types import Seed
from scalecat.reduce.base import Reducer, generator_from
from scalecat.runtime.memory import encoder_bytes, require_memory
from scalecat.runtime.slices import MOST_NUMBERS
from scalecat.store.declared import Summary

_TO_PREDICT = ("prefixes_", "stage_", "doubt_", "cascade_")


def _score(stage: Stage, prefixes: tuple[int, ...], doubt: float, views: Views) -> np.ndarray:
    return probabilities_of(stage.scores(Rows.of(views, prefixes))[:, 0], doubt)


def _check_memory(training: Training, n_classes: int, per_worker: int = 0) -> None:
    terms, shape = training.views[TERMS], (chain_count(n_classes), n_classes)
    width = shape[0] * shape[1]
    sums = 4 * width * terms.shape[1] if fits_dense(terms.shape[1], shape) else 8 * MOST_SUMS
    scores = 4 * min(width * max(terms.blocks.rows), MOST_NUMBERS)
    of_sample = min(width * constants.ENCODED_SAMPLE, constants.MOST_SCORES)
    on_client = 8 * sums + 4 * (8 * width * len(training.rows) + 24 * of_sample)
    remedy = "merge classes (is the right column read as the label?)"
    require_memory(
        f"SEQUEL with {n_classes:,} classes", 10 * sums + 5 * scores, on_client, remedy, per_worker=per_worker
    )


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
    embeddings_ : dict or None
        Where a `Categorizer` offered an encoder: whether it was used and why, and how much it reads.
    suspects_ : list of (position among the labels, class code, confidence)
        Labels that a model which never saw them confidently contradicts.
    """

    stored = (*_TO_PREDICT, "rounds_", "stopped_", "class_shares_", "accuracy_", "suspects_", "embeddings_")
    embeddings_: Summary | None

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
        gathered = gather(training, self.prefixes_, generator_from(self.random_state))
        if training.embedder:
            evidence, self.embeddings_ = consult(training.embedder, gathered)
            if self.embeddings_["used"]:  # the workers keep its session through the rounds
                _check_memory(training, len(self.classes_), encoder_bytes(training.embedder.encoder.graph.nbytes))
        else:
            evidence, self.embeddings_ = gathered.evidence(constants.SAMPLE), None
        shares = None if self.class_shares is None else known_shares(self.class_shares, self.classes_)
        experts = word_experts(evidence, self.classifier), encoder_experts(evidence)
        rounds = Rounds(training, evidence, *experts, shares, self.max_rounds)
        self.stopped_ = rounds.run()
        self._conclude(rounds, training)

    def _conclude(self, rounds: Rounds, training: Training) -> None:
        """The model is a blend of all rounds."""
        evidence, chains, weights = rounds.evidence, rounds.evidence.chains, rounds.weights()
        self.rounds_ = [step | {"weight": float(weight)} for step, weight in zip(rounds.trail, weights)]
        self.class_shares_ = weights @ np.array([step["shares"] for step in self.rounds_])
        overall = training.pool_size * self.class_shares_ + chains.counts
        overall /= overall.sum()
        finish = partial(calibrate, shares=self.class_shares_, overall=overall, chains=chains)

        self.cascade_ = None
        if rounds.encoder_experts and training.embedder and self.embeddings_:
            model, teacher = map(finish, student_and_teacher(rounds, self.class_shares_))
            self.cascade_, held, share = plan_cascade(model, teacher, evidence, self.embeddings_["tokens_per_document"])
            self.embeddings_["share_encoded"] = share
            if self.cascade_:
                self.cascade_["encoder"] = training.embedder.encoder
        else:
            model = finish(blend(rounds.stages, weights))
            held = model.held
        self.stage_, self.doubt_ = vars(model.stage.on_terms(evidence.term_table)), model.doubt
        self.accuracy_ = estimate_accuracy(held, overall, chains)
        self.suspects_ = [(int(evidence.positions[i]), *rest) for i, *rest in suspects(held, chains)]
        if len(lone := self.classes_[chains.lone]):
            warn(
                f"Only one document is labelled {', '.join(repr(str(name)) for name in lone)}. Such a class is learnt, "
                "but its accuracy cannot be estimated and is left out of the estimate. Label a few more."
            )

    def _scorer(self) -> Scorer:
        return partial(_score, Stage(**self.stage_).for_many_blocks(), self.prefixes_, self.doubt_)

    def block_scorer(self) -> Scorer:
        student = super().block_scorer()
        if not (cascade := self.cascade_):
            return student
        teacher = partial(_score, Stage(**cascade["stage"]).for_many_blocks(), self.prefixes_, cascade["doubt"])
        return Cascade(student, teacher, cascade["encoder"], cascade["margin"])

    def summary(self) -> Summary:
        return {
            "rounds": self.rounds_,
            "stopped": self.stopped_,
            "class_shares": dict(zip(map(str, self.classes_), self.class_shares_.tolist())),
            "accuracy_estimate": self.accuracy_,
            "embeddings": self.embeddings_,
        }
