"""From the evidence to a model: the rounds, then their blend or its student, and in front of that any gate."""

from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.base import BaseEstimator

from scalecat.features.views import TERMS
from scalecat.learn.base import Training
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.calibration import Calibrated, best_cut, calibrate
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.experts import experts_for
from scalecat.learn.sequel.gate import GateStage, chance_of_other, fit_gate, held_to_share, let_in, with_other
from scalecat.learn.sequel.model import Model
from scalecat.learn.sequel.reach import find_unreached
from scalecat.learn.sequel.rounds import Rounds
from scalecat.learn.sequel.stage import Rows, Stage
from scalecat.learn.sequel.student import Handover, choose_margin, student_and_teacher, sureness
from scalecat.learn.sequel.trust import OTHER, honest_estimate, suspects
from scalecat.store.declared import Summary


@dataclass(frozen=True)
class Plan:
    """What stays the same from the first round to the last."""

    training: Training
    classifier: BaseEstimator | None
    max_rounds: int
    encoded_shares: tuple[float, float] | None  # the least and the most to read at prediction, if encoders are in use
    parent_of: np.ndarray | None = None  # see `levels.top_parents`


@dataclass(frozen=True)
class Learnt:
    student: Calibrated  # needs only the words
    teacher: Calibrated | None  # for documents of which the student is unsure
    held: np.ndarray  # the positions of the held-out labels among the training's
    shares: np.ndarray
    stopped: str
    rounds: list[Summary] = field(default_factory=list)
    handover: Handover = Handover()
    accuracy: Summary | None = None
    no_estimate_because: str | None = OTHER
    suspects: list[tuple[int, int, float]] = field(default_factory=list)

    def held_out(self) -> np.ndarray:
        """What the two together say of the held-out labels."""
        if self.teacher is None:
            return self.student.held
        is_unsure = sureness(self.student.held, bool(self.student.model.cut)) < self.handover.margin
        return np.where(is_unsure[:, None], self.teacher.held, self.student.held)


def _with_parents(models: list[Calibrated], plan: Plan, evidence: Evidence) -> list[Calibrated]:
    """Where classes have parents, those are learnt too. Each has more labels than its classes, and errs otherwise."""
    chains = evidence.chains
    if plan.parent_of is None or chains.multi_label:
        return models
    parents, parent_of = np.unique(plan.parent_of[: chains.shape[1]], return_inverse=True)
    if len(parents) in (1, len(parent_of)):
        return models
    above = learn_classes(replace(plan, parent_of=None), evidence.of_parents(parent_of), None)
    _, at, at_above = np.intersect1d(evidence.positions[chains.held], above.held, return_indices=True)
    joined = []
    for own, of_parents in zip(models, (above.student, above.teacher or above.student)):
        model = replace(own.model, parents=of_parents.model, parent_of=parent_of, parents_say=constants.PARENTS_SAY)
        held = own.held.copy()
        held[at] = model.under_parents(held[at], of_parents.held[at_above])
        joined.append(Calibrated(model, held, model.under_parents(own.reserved, of_parents.reserved)))
    return joined


def learn_classes(plan: Plan, evidence: Evidence, known_shares: np.ndarray | None) -> Learnt:
    """The one learner. A gate calls it too, with the documents that it lets in."""
    chains = evidence.chains
    rounds = Rounds(plan.training, evidence, *experts_for(evidence, plan.classifier), known_shares, plan.max_rounds)
    stopped, weights = rounds.run(), rounds.weights()
    trail = [step | {"weight": float(weight)} for step, weight in zip(rounds.trail, weights)]
    shares = weights @ np.array([step["shares"] for step in trail])
    overall = plan.training.pool_size * shares + chains.counts
    overall /= overall.sum()

    models = [calibrate(stage, shares, overall, evidence) for stage in student_and_teacher(rounds, shares)]
    doubtful = [(int(evidence.positions[i]), guess, sure) for i, guess, sure in suspects(models[-1], chains)]
    models = _with_parents(models, plan, evidence)
    unreached = (
        None if chains.multi_label or evidence.gate or evidence.foreign_share else find_unreached(evidence, overall)
    )
    last_steps: Summary = {"unreached": unreached and unreached.stage}
    if chains.multi_label:
        last_steps = {"cut": best_cut(models[-1].held, chains), "shares": shares}
    student, *teachers = (model.with_model(evidence, **last_steps) for model in models)
    learnt = Learnt(student, None, evidence.positions[chains.held], shares, stopped, trail, suspects=doubtful)

    if teachers and plan.encoded_shares:
        # Where the held-out labels find the student as good as its teacher, the encoder reads the least share.
        # It is still needed for documents whose words the student has never met.
        better = min([*teachers, student], key=lambda model: chains.weights() @ chains.losses(model.held))
        handover = choose_margin(student, better, plan.encoded_shares, constants.TOLERANCE)
        learnt = replace(learnt, teacher=teachers[0], handover=handover)
    accuracy, reason = honest_estimate(learnt.held_out(), overall, rounds, unreached)
    return replace(learnt, accuracy=accuracy, no_estimate_because=reason)


def learn_with_gate(
    plan: Plan, evidence: Evidence, n_wanted: int, known_shares: np.ndarray | None, generator: np.random.Generator
) -> Learnt:
    """The last class is the documents of no class. No accuracy is claimed, since they are seldom among the labels."""
    gate, chains = fit_gate(evidence, n_wanted, known_shares, generator), evidence.chains
    held, wanted_share = evidence.positions[chains.held], 1 - gate.shares[-1]
    if n_wanted == 1:
        only = Calibrated(Model(Stage(np.zeros((1, 1), np.float32)), evidence.prefixes), *np.ones((2, len(held), 1)))
        inner = Learnt(only, only, held, np.ones(1), "one class needs no rounds")
    else:
        known = None if known_shares is None else known_shares[:-1] / wanted_share
        inner = learn_classes(plan, let_in(evidence, gate, n_wanted), known)

    # A label is held out if neither the gate nor the rounds saw it. The rounds see no labelled stranger at all.
    is_held = np.isin(held, inner.held) | (chains.truth == n_wanted)
    _, in_gate, in_rounds = np.intersect1d(held, inner.held, return_indices=True)

    def gated(behind: Calibrated, own: GateStage, by_words: bool) -> Calibrated:
        def together(scores: np.ndarray, wanted: np.ndarray) -> np.ndarray:
            return with_other(wanted, chance_of_other(scores, wanted, constants.UNCLAIMED), n_wanted)

        def among_classes(rows: Rows) -> np.ndarray:
            return behind.model.among_classes(rows, rows[TERMS] if by_words else None)

        on_sample = among_classes(evidence.sample)
        own = held_to_share(own, evidence, on_sample, gate)
        on_held = among_classes(evidence.labelled.take(chains.held))
        on_held[in_gate] = behind.held[in_rounds]
        reserved = together(own.stage.scores(evidence.reserved)[:, 1], on_sample[:: constants.RESERVE])
        model = replace(behind.model, gate=own.stage.first_chain(), unclaimed=constants.UNCLAIMED)
        return Calibrated(model, together(own.held, on_held)[is_held], reserved)

    student, shares = gated(inner.student, gate.student, True), np.append(wanted_share * inner.shares, gate.shares[-1])
    learnt = Learnt(student, None, held[is_held], shares, inner.stopped, inner.rounds, suspects=inner.suspects)
    if not (gate.teacher and inner.teacher and plan.encoded_shares):
        return learnt
    teacher = gated(inner.teacher, gate.teacher, False)
    # The wanted documents may be a small part of the pile, and it is their accuracy that counts.
    handover = choose_margin(student, teacher, plan.encoded_shares, constants.TOLERANCE * wanted_share, False)
    return replace(learnt, teacher=teacher, handover=handover)
