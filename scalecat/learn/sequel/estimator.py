"""SEQUEL: a sequence of stages, each learning from the labels and from the pool as the last one labelled it."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from scalecat.errors import ScalecatError, warn
from scalecat.features.views import REDUCED, TERMS
from scalecat.labels.classes import in_words, some_of, top_parents
from scalecat.labels.targets import Label
from scalecat.learn.base import HeldOut, Learner, Named, Scorer, Training
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.encoders import Encoders, with_encoders
from scalecat.learn.sequel.evidence import Evidence, Gathered
from scalecat.learn.sequel.folds import Folds, Origin, fold_count
from scalecat.learn.sequel.learning import FITS_NO_CLASS, Learnt, Plan, learn_classes, learn_with_gate
from scalecat.learn.sequel.model import Cascade, Model, fits_dense
from scalecat.learn.sequel.scope import needs_gate
from scalecat.learn.sequel.shares import Shares, known_shares
from scalecat.linalg.products import MOST_SUMS
from scalecat.linalg.types import Seed
from scalecat.reduce.base import Reducer, generator_from
from scalecat.runtime.memory import encoder_bytes, require_memory
from scalecat.runtime.passes import MOST_NUMBERS
from scalecat.store.declared import Summary


def check_memory(training: Training, n_classes: int, per_worker: int = 0) -> None:
    terms, shape = training.views[TERMS], (fold_count(n_classes), n_classes)
    width = shape[0] * shape[1]
    sums = 4 * width * terms.shape[1] if fits_dense(terms.shape[1], shape) else 8 * MOST_SUMS
    scores = 4 * min(width * max(terms.blocks.rows), MOST_NUMBERS)
    of_sample = min(width * constants.LARGE_SAMPLE, constants.MOST_SCORES)
    on_client = 8 * sums + 4 * (8 * width * len(training.rows) + 24 * of_sample)
    remedy = "merge classes (is the right column read as the label?)"
    require_memory(
        f"SEQUEL with {n_classes:,} classes", 10 * sums + 5 * scores, on_client, remedy, per_worker=per_worker
    )


def _require_keywords(named: Named, folds: Folds, classes: list[Label]) -> None:
    """Without an encoder, a class is found only by a label or by a keyword that the documents use."""
    has_terms = np.ravel(named.views[TERMS].sum(axis=1)) > 0
    reached = {*np.flatnonzero(folds.labels[folds.origins != Origin.NAME].any(axis=0)), *named.codes[has_terms]}
    if lost := [repr(str(name)) for code, name in enumerate(classes) if code not in reached]:
        listed = ", ".join(lost[:10]) + (f" and {len(lost) - 10:,} more" if lost[10:] else "")
        raise ScalecatError(
            f"The documents hold no keyword of {listed}, and no encoder is in use. Give each such class "
            "some words that its documents use, in the `text` column of --classes, or label an example."
        )


def _in_order(model: Model, order: np.ndarray) -> Model:
    """The model with its columns in the order of the classes. Learning has `other` last."""
    if model.gate is not None:
        return replace(model, other=int(order[-1]))
    if (order == np.arange(len(order))).all():
        return model
    return replace(model, columns=np.argsort(order))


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
    other : label, optional
        The pool holds documents of no class, which get this label. It needs no example.

    Attributes
    ----------
    rounds_ : list of dict
        Per round: the pool documents it labelled, its mix of experts, held-out loss and accuracy,
        the class shares, and its weight in the model. Round 0 uses the labels alone.
    stopped_ : str
        Why there were no more rounds.
    class_shares_ : ndarray of shape (n_classes,)
    accuracy_ : dict or None
        The estimated accuracy with a 90% interval; None where the labels cannot give an honest one.
    no_estimate_because_ : str or None
    embeddings_ : dict or None
        Where a `Categorizer` offered an encoder: whether it was used and why, and how much it reads.
    suspects_ : list of (position among the labels, class code, confidence)
        Labels that a model which never saw them confidently contradicts.
    held_out_ : (positions among the labels, ndarray of shape (n_positions, n_classes))
        The probabilities from folds that never saw those labels. It is not saved.
    """

    stored = (
        "student_",
        "cascade_",
        "rounds_",
        "stopped_",
        "class_shares_",
        "accuracy_",
        "no_estimate_because_",
        "suspects_",
        "embeddings_",
    )
    embeddings_: Summary | None
    cascade_: Summary | None

    def __init__(
        self,
        reducer: Reducer | str | None = "pca",
        classifier: BaseEstimator | None = None,
        class_shares: Shares | None = None,
        max_rounds: int = 5,
        random_state: Seed = 0,
        other: Label | None = None,
    ) -> None:
        self.reducer = reducer
        self.classifier = classifier
        self.class_shares = class_shares
        self.max_rounds = max_rounds
        self.random_state = random_state
        self.other = other

    def extra_classes(self) -> list[Label]:
        return [] if self.other is None else [self.other]

    def check_classes(self, classes: np.ndarray) -> None:
        if self.class_shares is not None:
            known_shares(self.class_shares, classes, self.multi_label)

    def _fit(self, training: Training) -> None:
        check_memory(training, len(self.classes_))
        generator = generator_from(self.random_state)
        # The classes' codes in the order that learning uses, in which `other` comes last.
        order = np.argsort([self._is_other(name) for name in self.classes_], kind="stable")
        training, classes, n_wanted = training.renumbered(np.argsort(order)), self.classes_[order], len(order) - 1
        known = None
        if self.class_shares is not None:
            known = known_shares(self.class_shares, self.classes_, self.multi_label)[order]

        gathered, evidence, encoders = self._gather(training, classes, generator)
        plan = Plan(training, self.classifier, self.max_rounds, encoders, top_parents(classes))
        if self.other is not None and needs_gate(evidence, n_wanted):
            learnt = learn_with_gate(plan, evidence, n_wanted, known, generator)
        else:
            learnt = learn_classes(plan, evidence, known)

        self._keep(learnt, order)
        self._keep_encoders(learnt, order, encoders, training.pile_size)
        held_out = HeldOut(learnt.held, learnt.held_out()[:, np.argsort(order)])
        self.held_out_ = held_out.for_labels(gathered.kept_copies)
        self._warn(classes, evidence.folds)

    def _is_other(self, name: Label) -> bool:
        return self.other is not None and str(name) == str(self.other)

    def _gather(
        self, training: Training, classes: np.ndarray, generator: np.random.Generator
    ) -> tuple[Gathered, Evidence, Encoders | None]:
        size = constants.SAMPLE if self.other is None else constants.LARGE_SAMPLE  # wanted documents may be rare
        labels = training.codes[:, None] == np.arange(len(classes)) if training.matrix is None else training.matrix
        prefixes = (*constants.PREFIXES, training.views[REDUCED].shape[1])
        gathered = Gathered(training, labels, prefixes, size, self.other is not None, generator)
        evidence, encoders, self.embeddings_ = gathered.evidence(size), None, None
        if training.embedder:
            names = ["" if self._is_other(name) else in_words(name) for name in classes]
            evidence, encoders, self.embeddings_ = with_encoders(training.embedder, gathered, evidence, names)
        if encoders:  # workers keep their sessions through the rounds
            check_memory(training, len(classes), encoder_bytes(sum(each.graph.nbytes for each in encoders.encoders)))
        elif training.named:
            _require_keywords(training.named, evidence.folds, [name for name in classes if not self._is_other(name)])
        return gathered, evidence, encoders

    def _keep(self, learnt: Learnt, order: np.ndarray) -> None:
        self.student_ = _in_order(learnt.models[0].model, order).stored()
        self.rounds_, self.stopped_, self.class_shares_ = (
            learnt.rounds,
            learnt.stopped,
            learnt.shares[np.argsort(order)],
        )
        self.accuracy_ = None if isinstance(learnt.estimate, str) else learnt.estimate
        self.no_estimate_because_ = learnt.estimate if isinstance(learnt.estimate, str) else None
        self.suspects_ = [(position, int(order[guess]), confidence) for position, guess, confidence in learnt.suspects]

    def _keep_encoders(self, learnt: Learnt, order: np.ndarray, encoders: Encoders | None, n_rows: int) -> None:
        self.cascade_, summary, threshold = None, self.embeddings_ or {}, learnt.threshold
        if forgone := summary.get("best"):
            summary["best"] = {"gain": forgone["gain"], "tokens": round(forgone["tokens_per_document"] * n_rows)}
        if encoders:
            teacher = replace(_in_order(learnt.models[1].model, order), centres=encoders.centres).stored()
            self.cascade_ = {"teacher": teacher, "margin": threshold.margin, "encoders": encoders.encoders}
            summary["share_encoded"] = threshold.share
            if threshold.forgone > 0:
                summary["best"] = {"gain": threshold.forgone, "tokens": round(encoders.tokens_per_document * n_rows)}

    def _warn(self, classes: np.ndarray, folds: Folds) -> None:
        if self.multi_label:
            return
        has_only_a_label = folds.lone & ~folds.labels[folds.origins != Origin.PERSON].any(axis=0)
        if has_only_a_label.any() and self.other is None:
            warn(
                f"Only one document is labelled {some_of(repr(str(name)) for name in classes[has_only_a_label])}. "
                "Such a class is learnt, but its accuracy cannot be estimated and is left out of the estimate. "
                "Label a few more."
            )
        if self.other is not None and self.class_shares is None and not folds.truth[:, : len(classes) - 1].any():
            warn(
                f"No class has two labelled documents, so the share of {str(self.other)!r} is only a guess. "
                "Label a few documents of each class, or give --class-shares."
            )
        if self.no_estimate_because_ == FITS_NO_CLASS:
            warn(
                "Much of the pool is unlike the labelled documents, and seems to fit no class. It will be forced into "
                "one all the same. If that is not what you want, train with --other NAME, where NAME is your class "
                "for the rest or a new one."
            )

    def block_scorer(self, effort: str = "normal") -> Scorer:
        student = Model.load(self.student_)
        if not (cascade := self.cascade_) or effort == "fast":
            return student
        margin = np.inf if effort == "best" else cascade["margin"]
        return Cascade(student, Model.load(cascade["teacher"]), cascade["encoders"], margin)

    def summary(self) -> Summary:
        return {
            "rounds": self.rounds_,
            "stopped": self.stopped_,
            "class_shares": dict(zip(map(str, self.classes_), self.class_shares_.tolist())),
            "accuracy_estimate": self.accuracy_,
            "no_estimate_because": self.no_estimate_because_,
            "embeddings": self.embeddings_,
            "other": None if self.other is None else str(self.other),
        }


class MultiLabelSequel(Sequel):
    """`Sequel` for rows that have any number of labels each.

    Each label has a probability of its own, and applies to a document from 0.5 up. `class_shares_` is the share of
    the pool that has each label.
    """

    multi_label = True
    classifier = other = None

    def __init__(
        self,
        reducer: Reducer | str | None = "pca",
        max_rounds: int = 2,
        random_state: Seed = 0,
        class_shares: Shares | None = None,
    ) -> None:
        self.reducer = reducer
        self.max_rounds = max_rounds
        self.random_state = random_state
        self.class_shares = class_shares

    def _fit(self, training: Training) -> None:
        if training.matrix is None:
            training = replace(training, matrix=training.codes[:, None] == np.arange(len(self.classes_)))
        super()._fit(training)
