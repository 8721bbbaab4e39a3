"""SEQUEL: a sequence of stages, each learning from the labels and from the pool as the last one labelled it."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from scalecat.errors import ScalecatError, warn
from scalecat.features.views import TERMS
from scalecat.labels.classes import in_words, some_of, top_parents
from scalecat.labels.targets import Label
from scalecat.learn.base import HeldOut, Learner, Named, Scorer, Training
from scalecat.learn.sequel import calibration, constants
from scalecat.learn.sequel.calibration import Calibrated, Threshold
from scalecat.learn.sequel.encoders import with_encoders
from scalecat.learn.sequel.evidence import Evidence, Gathered
from scalecat.learn.sequel.folds import Folds, Origin, fold_count
from scalecat.learn.sequel.mixing import Shares, known_shares
from scalecat.learn.sequel.model import Cascade, Model, Stage, fits_dense
from scalecat.learn.sequel.rounds import Rounds
from scalecat.learn.sequel.scope import FITS_NO_CLASS, behind_gate, detectors, fit_gate, let_in, needs_gate
from scalecat.linalg.products import MOST_SUMS
from scalecat.linalg.types import Seed
from scalecat.reduce.base import Reducer, generator_from
from scalecat.runtime.memory import encoder_bytes, require_memory
from scalecat.runtime.passes import MOST_NUMBERS
from scalecat.store.declared import Summary


def check_memory(training: Training, per_worker: int = 0) -> None:
    terms, n_classes = training.views[TERMS], len(training.labels.classes)
    shape, width = (fold_count(n_classes), n_classes), fold_count(n_classes) * n_classes
    sums = 4 * width * terms.shape[1] if fits_dense(terms.shape[1], shape) else 8 * MOST_SUMS
    per_task = 10 * sums + 20 * min(width * max(terms.blocks.rows), MOST_NUMBERS)
    of_sample = min(width * constants.LARGE_SAMPLE, constants.MOST_SCORES)
    on_client = 8 * sums + 4 * (8 * width * len(training.labels.rows) + 24 * of_sample)
    remedy = "merge classes (is the right column read as the label?)"
    require_memory(f"SEQUEL with {n_classes:,} classes", per_task, on_client, remedy, per_worker=per_worker)


def _require_keywords(named: Named, folds: Folds, classes: list[Label]) -> None:
    """Without an encoder, a class is found only by a label or by a keyword that the documents use."""
    has_terms = np.ravel(named.views[TERMS].sum(axis=1)) > 0
    reached = {*np.flatnonzero(folds.labels[folds.origins != Origin.NAME].any(axis=0)), *named.codes[has_terms]}
    if lost := [repr(str(name)) for code, name in enumerate(classes) if code not in reached]:
        raise ScalecatError(
            f"The documents hold no keyword of {some_of(lost)}, and no encoder is in use. Give each such class "
            "some words that its documents use, in the `text` column of --classes, or label an example."
        )


def _threshold(student: Calibrated, teacher: Calibrated, evidence: Evidence, tolerance: float) -> Threshold:
    """The budget for predicting this corpus settles the share for any later one, so that results stay the same."""
    training, tokens = evidence.training, evidence.tokens_per_document
    assert training.embedder is not None
    most = constants.BUDGETS[training.embedder.effort].prediction / training.corpus_size / tokens
    # Some documents always go to the encoders, since the student has never met their words. In a tiny corpus, or
    # beside languages that no label has, it cannot tell which those are.
    is_tiny = training.corpus_size < max(constants.TINY_CORPUS, constants.TINY_CLASS * evidence.folds.shape[1])
    least = 1.0 if is_tiny or evidence.is_foreign.any() else 0.4 / tokens
    return calibration.choose_threshold(student, teacher, evidence.sample_weight, least, most, tolerance)


@dataclass(eq=False, repr=False)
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

    reducer: Reducer | str | None = "pca"
    classifier: BaseEstimator | None = None
    class_shares: Shares | None = None
    max_rounds: int = 5
    random_state: Seed = 0
    other: Label | None = None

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
    embeddings_: Summary | None = field(init=False)
    cascade_: Summary | None = field(init=False)
    accuracy_: Summary | None = field(init=False)
    no_estimate_because_: str | None = field(init=False)
    suspects_: list[tuple[int, int, float]] = field(init=False)

    def extra_classes(self) -> list[Label]:
        return [] if self.other is None else [self.other]

    def check_classes(self, classes: np.ndarray) -> None:
        if self.class_shares is not None:
            known_shares(self.class_shares, classes, self.multi_label)

    def _fit(self, training: Training) -> None:
        check_memory(training)
        generator = generator_from(self.random_state)
        # The classes' codes in the order that learning uses, in which `other` comes last.
        order = np.argsort([self._is_other(name) for name in self.classes_], kind="stable")
        known = None
        if self.class_shares is not None:
            known = known_shares(self.class_shares, self.classes_, self.multi_label)[order]
        gathered = Gathered(training.reordered(order), self.other is not None, generator)
        evidence, self.accuracy_ = self._evidence(gathered), None

        if self.other is not None and needs_gate(evidence, len(order) - 1):
            models, held, shares = self._learn_with_gate(evidence, known, generator)
            # The wanted documents may be a small part of the corpus, and it is their accuracy that counts.
            probabilities = self._keep(models, evidence, order, constants.TOLERANCE * (1 - shares[-1]))
            self.no_estimate_because_ = "the labels do not stand for all the documents of no class"
        else:
            models, rounds = self._learn_classes(evidence, known)
            held, shares = evidence.positions[evidence.folds.held], rounds.shares()
            probabilities = self._keep(models, evidence, order, constants.TOLERANCE)
            estimate = self.no_estimate_because_ or calibration.estimate_accuracy(probabilities, rounds)
            if isinstance(estimate, str):
                self.no_estimate_because_ = estimate
            else:
                self.accuracy_ = estimate

        self.class_shares_ = shares[np.argsort(order)]
        self.suspects_ = [(position, int(order[guess]), confidence) for position, guess, confidence in self.suspects_]
        by_person = np.flatnonzero(held >= 0)
        rows = pd.Index(held[by_person]).get_indexer(gathered.kept_copies)  # A label's copies share its probabilities.
        probabilities = probabilities[by_person[rows[rows >= 0]]][:, np.argsort(order)]
        self.held_out_ = HeldOut(np.flatnonzero(rows >= 0), probabilities.astype(np.float32))
        self._warn(self.classes_[order], evidence.folds)

    def _is_other(self, name: Label) -> bool:
        return self.other is not None and str(name) == str(self.other)

    def _evidence(self, gathered: Gathered) -> Evidence:
        training, classes = gathered.training, gathered.training.labels.classes
        if training.embedder:
            names = ["" if self._is_other(name) else in_words(name) for name in classes]
            evidence, self.embeddings_ = with_encoders(training.embedder, gathered, names)
        else:
            evidence, self.embeddings_ = gathered.evidence(), None
        if evidence.encoders:  # workers keep their sessions through the rounds
            check_memory(training, encoder_bytes(sum(encoder.graph.nbytes for encoder in evidence.encoders)))
        elif training.named:
            _require_keywords(training.named, evidence.folds, [name for name in classes if not self._is_other(name)])
        return evidence

    def _learn_classes(self, evidence: Evidence, known: np.ndarray | None) -> tuple[list[Calibrated], Rounds]:
        """The student, which needs only the words, and any teacher. A gate calls this too, with what it lets in."""
        rounds = Rounds(evidence, self.classifier, known)
        self.stopped_, shares = rounds.run(self.max_rounds), rounds.shares()
        self.rounds_ = [step | {"weight": float(weight)} for step, weight in zip(rounds.trail, rounds.weights())]
        models = calibration.student_and_teacher(rounds)
        self.suspects_ = calibration.suspects(models[-1], evidence)
        stages, self.no_estimate_because_ = detectors(evidence, shares)
        if self.multi_label:
            cut = calibration.best_cut(models[-1].held, evidence.folds)
            return [model.finished_by(evidence, cut=cut, shares=shares) for model in models], rounds
        models = self._with_parents(models, evidence, None if known is None else shares)
        return [model.finished_by(evidence, unreached=stage) for model, stage in zip(models, stages)], rounds

    def _with_parents(self, models: list[Calibrated], evidence: Evidence, known: np.ndarray | None) -> list[Calibrated]:
        """Where classes have parents, those are learnt too. Each has more labels than its classes, and errs otherwise.

        If the classes must keep to `known` shares, so must their parents.
        """
        if (parent_of := top_parents(evidence.training.labels.classes)) is None:
            return models
        parents, parent_of = np.unique(parent_of[: evidence.folds.shape[1]], return_inverse=True)
        if len(parents) in (1, len(parent_of)):
            return models
        within = parent_of[:, None] == np.arange(len(parents))
        rounds = Rounds(evidence.of_parents(within), self.classifier, None if known is None else known @ within)
        rounds.run(self.max_rounds)
        _, at, at_above = np.intersect1d(evidence.folds.held, rounds.evidence.folds.held, return_indices=True)
        joined = []
        for lower, upper in zip(models, calibration.student_and_teacher(rounds)):
            model = replace(lower.model, parents=upper.model, parent_of=parent_of, parents_say=constants.PARENTS_WEIGHT)
            held = lower.held.copy()
            held[at] = model.under_parents(held[at], upper.held[at_above])
            joined.append(Calibrated(model, held, model.under_parents(lower.reserved, upper.reserved)))
        return joined

    def _learn_with_gate(
        self, evidence: Evidence, known: np.ndarray | None, generator: np.random.Generator
    ) -> tuple[list[Calibrated], np.ndarray, np.ndarray]:
        """The models, the positions of the held-out labels, and the shares. The last class is that of no class."""
        folds, n_wanted = evidence.folds, len(self.classes_) - 1
        gate, held = fit_gate(evidence, n_wanted, known, generator), evidence.positions[folds.held]
        wanted_share = 1 - gate.shares[-1]
        if n_wanted == 1:
            only = Model(Stage(np.zeros((1, 1), np.float32)), evidence.prefixes)
            models, inner_held, shares = [Calibrated(only, *np.ones((2, len(held), 1)))] * 2, held, np.ones(1)
            self.rounds_, self.suspects_, self.stopped_ = [], [], "one class needs no rounds"
        else:
            inside = let_in(evidence, gate, n_wanted)
            models, rounds = self._learn_classes(inside, None if known is None else known[:-1] / wanted_share)
            inner_held, shares = inside.positions[inside.folds.held], rounds.shares()

        models = [behind_gate(*pair, inner_held, gate.shares[-1], evidence) for pair in zip(models, gate.stages)]
        # A label is held out if neither the gate nor the rounds saw it. The rounds see no label of `other` at all.
        is_held = np.isin(held, inner_held) | (folds.codes[folds.held] == n_wanted)
        models = [replace(model, held=model.held[is_held]) for model in models]
        return models, held[is_held], np.append(wanted_share * shares, gate.shares[-1])

    def _keep(self, models: list[Calibrated], evidence: Evidence, order: np.ndarray, tolerance: float) -> np.ndarray:
        """Store the student and any cascade. Returns what they say of the held-out labels."""
        student, teacher = models[0], models[-1]
        in_order: Summary = {} if self.other is None else {"other": int(order[-1]), "columns": np.argsort(order)}
        self.student_, self.cascade_ = replace(student.model, **in_order).stored(), None
        if not (evidence.encoders and self.embeddings_):
            return student.held
        margin, self.embeddings_["share_encoded"], forgone = _threshold(student, teacher, evidence, tolerance)
        if forgone > 0:
            tokens = round(evidence.tokens_per_document * evidence.training.corpus_size)
            self.embeddings_["best"] = {"gain": forgone, "tokens": tokens}
        stored = replace(teacher.model, centres=evidence.centres, **in_order).stored()
        self.cascade_ = {"teacher": stored, "margin": margin, "encoders": evidence.encoders}
        return np.where((student.model.margins(student.held) < margin)[:, None], teacher.held, student.held)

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
