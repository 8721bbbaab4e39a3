"""From the evidence to a model: the rounds, then their blend or its student, and in front of that any gate."""

from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.base import BaseEstimator

from scalecat.features.views import TERMS
from scalecat.learn.base import Training
from scalecat.learn.sequel import constants, scope
from scalecat.learn.sequel.calibration import (
    Calibrated,
    Threshold,
    calibrate,
    choose_threshold,
    estimate_accuracy,
    student_and_teacher,
    suspects,
    with_best_cut,
)
from scalecat.learn.sequel.encoders import Encoders
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.model import Model, Stage
from scalecat.learn.sequel.rounds import Rounds
from scalecat.learn.sequel.scope import behind_gate, fit_gate, let_in
from scalecat.store.declared import Summary

FITS_NO_CLASS = "much of the pool seems to fit no class"


@dataclass(frozen=True)
class Plan:
    """What stays the same from the first round to the last."""

    training: Training
    classifier: BaseEstimator | None
    max_rounds: int
    encoders: Encoders | None
    parent_of: np.ndarray | None  # each class's parent at the top level, if there are levels


@dataclass(frozen=True)
class Learnt:
    models: list[Calibrated]  # the student, which needs only the words, and then any teacher
    held: np.ndarray  # the positions of the held-out labels among the training's
    shares: np.ndarray
    stopped: str
    rounds: list[Summary] = field(default_factory=list)
    threshold: Threshold = Threshold()
    estimate: Summary | str = "the labels do not stand for all the documents of no class"  # or why there is none
    suspects: list[tuple[int, int, float]] = field(default_factory=list)

    def held_out(self) -> np.ndarray:
        """What the cascade says of the held-out labels."""
        student, teacher = self.models[0], self.models[-1]
        is_unsure = student.model.margins(student.held) < self.threshold.margin
        return np.where(is_unsure[:, None], teacher.held, student.held)


def _with_threshold(learnt: Learnt, plan: Plan, evidence: Evidence, tolerance: float) -> Learnt:
    """The budget for predicting this corpus settles the share for any later one, so that results stay the same."""
    if plan.encoders is None or plan.training.embedder is None:
        return learnt
    n_rows, tokens = plan.training.pile_size, plan.encoders.tokens_per_document
    most = constants.BUDGETS[plan.training.embedder.effort].prediction / n_rows / tokens
    # Some documents always go to the encoders, since the student has never met their words. In a tiny corpus, or
    # beside languages that no label has, it cannot tell which those are.
    is_tiny = n_rows < max(constants.TINY_CORPUS, constants.TINY_CLASS * evidence.folds.shape[1])
    least = 1.0 if is_tiny or evidence.is_foreign.any() else 0.4 / tokens
    student, teacher = learnt.models
    threshold = choose_threshold(student, teacher, evidence.sample_weight, least, most, tolerance)
    return replace(learnt, threshold=threshold)


def _calibrated(rounds: Rounds) -> list[Calibrated]:
    return [calibrate(stage, rounds) for stage in student_and_teacher(rounds)]


def _with_parents(
    models: list[Calibrated], plan: Plan, evidence: Evidence, shares: np.ndarray | None
) -> list[Calibrated]:
    """Where classes have parents, those are learnt too. Each has more labels than its classes, and errs otherwise.

    If the classes must keep to some `shares`, so must their parents.
    """
    folds = evidence.folds
    if plan.parent_of is None or folds.multi_label:
        return models
    parents, parent_of = np.unique(plan.parent_of[: folds.shape[1]], return_inverse=True)
    if len(parents) in (1, len(parent_of)):
        return models
    within = parent_of[:, None] == np.arange(len(parents))
    of_parents = evidence.of_parents(within)
    rounds = Rounds(plan.training, of_parents, plan.classifier, None if shares is None else shares @ within)
    rounds.run(plan.max_rounds)
    above = _calibrated(rounds)
    _, at, at_above = np.intersect1d(folds.held, of_parents.folds.held, return_indices=True)
    joined = []
    for lower, upper in zip(models, above):
        model = replace(lower.model, parents=upper.model, parent_of=parent_of, parents_say=constants.PARENTS_WEIGHT)
        held = lower.held.copy()
        held[at] = model.under_parents(held[at], upper.held[at_above])
        joined.append(Calibrated(model, held, model.under_parents(lower.reserved, upper.reserved)))
    return joined


def learn_classes(plan: Plan, evidence: Evidence, known_shares: np.ndarray | None) -> Learnt:
    """The one learner. A gate calls it too, with the documents that it lets in."""
    folds, rounds = evidence.folds, Rounds(plan.training, evidence, plan.classifier, known_shares)
    stopped, shares = rounds.run(plan.max_rounds), rounds.shares()
    trail = [step | {"weight": float(weight)} for step, weight in zip(rounds.trail, rounds.weights())]
    models = _calibrated(rounds)
    looks_wrong = suspects(models[-1], evidence)
    models = _with_parents(models, plan, evidence, None if known_shares is None else shares)
    chances = unreached = np.zeros(len(evidence.sample))
    if folds.multi_label:
        finished = [with_best_cut(each.model, models[-1].held, folds, shares) for each in models]
    elif evidence.is_foreign.any():
        detectors = (scope.detector(evidence, score * evidence.is_foreign) for score in constants.FOREIGN_SCORES)
        finished = [replace(each.model, unreached=detector) for each, detector in zip(models, detectors)]
    else:
        if evidence.gate is None:
            chances = scope.out_of_scope(evidence, shares)
            unreached = scope.unreached(evidence, chances)
        detector = scope.detector(evidence, unreached)
        finished = [replace(each.model, unreached=detector) for each in models]
    models = [each.finished_by(model, evidence) for each, model in zip(models, finished)]
    learnt = Learnt(models, evidence.positions[folds.held], shares, stopped, trail, suspects=looks_wrong)
    learnt = _with_threshold(learnt, plan, evidence, constants.TOLERANCE)

    if evidence.is_foreign.any():
        reason = f"about {evidence.share(evidence.is_foreign):.0%} of the pool is in languages that the labels lack"
    elif scope.share_of_other(evidence, chances) > constants.MOSTLY_OUT_OF_SCOPE:
        reason = FITS_NO_CLASS
    elif evidence.share(unreached) > constants.LABEL_ERROR:
        reason = f"about {evidence.share(unreached):.0%} of the pool resembles no labelled document"
    else:
        return replace(learnt, estimate=estimate_accuracy(learnt.held_out(), rounds))
    return replace(learnt, estimate=reason)


def learn_with_gate(
    plan: Plan, evidence: Evidence, n_wanted: int, known_shares: np.ndarray | None, generator: np.random.Generator
) -> Learnt:
    """The last class is the documents of no class. No accuracy is claimed, since they are seldom among the labels."""
    gate, folds = fit_gate(evidence, n_wanted, known_shares, generator), evidence.folds
    held, wanted_share = evidence.positions[folds.held], 1 - gate.shares[-1]
    if n_wanted == 1:
        only = Calibrated(Model(Stage(np.zeros((1, 1), np.float32)), evidence.prefixes), *np.ones((2, len(held), 1)))
        inner = Learnt([only, only], held, np.ones(1), "one class needs no rounds")
    else:
        known = None if known_shares is None else known_shares[:-1] / wanted_share
        inner = learn_classes(plan, let_in(evidence, gate, n_wanted), known)

    # A label is held out if neither the gate nor the rounds saw it. The rounds see no label of `other` at all.
    is_held = np.isin(held, inner.held) | (folds.codes[folds.held] == n_wanted)
    _, in_gate, in_rounds = np.intersect1d(held, inner.held, return_indices=True)
    models = []
    for behind, stage in zip(inner.models, filter(None, (gate.student, gate.teacher))):
        on_held = behind.model.among_classes(evidence.held, evidence.held[TERMS] if stage is gate.student else None)
        on_held[in_gate] = behind.held[in_rounds]
        gated = behind_gate(behind, on_held, stage, gate.shares[-1], evidence)
        models.append(replace(gated, held=gated.held[is_held]))
    shares = np.append(wanted_share * inner.shares, gate.shares[-1])
    learnt = Learnt(models, held[is_held], shares, inner.stopped, inner.rounds, suspects=inner.suspects)
    # The wanted documents may be a small part of the corpus, and it is their accuracy that counts.
    return _with_threshold(learnt, plan, evidence, constants.TOLERANCE * wanted_share)
