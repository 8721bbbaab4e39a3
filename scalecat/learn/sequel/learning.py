"""From the evidence to a model: the rounds, then their blend or its student, and in front of that any gate."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from scalecat.features.views import TERMS
from scalecat.learn.base import Training, flat_where_blank
from scalecat.learn.held_out import HeldOut
from scalecat.learn.outcome import margins
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.calibration import calibrate
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.experts import encoder_experts, word_experts
from scalecat.learn.sequel.gate import GateStage, centred, chance_of_other, fit_gate, let_in, with_other
from scalecat.learn.sequel.mixing import blend
from scalecat.learn.sequel.model import Model
from scalecat.learn.sequel.rounds import Rounds
from scalecat.learn.sequel.stage import Stage
from scalecat.learn.sequel.student import choose_margin, plan_cascade, student_and_teacher
from scalecat.learn.sequel.trust import OTHER, honest_estimate, suspects
from scalecat.store.declared import Summary


@dataclass(frozen=True)
class Learnt:
    student: Model  # needs only the words
    teacher: Model | None  # for documents whose two best classes are closer than `margin`
    shares: np.ndarray
    stopped: str
    held: np.ndarray  # the positions of the held-out labels among the training's
    held_by_student: np.ndarray  # their probabilities, from chains that have not seen them
    held_by_teacher: np.ndarray  # the student's, where there is no teacher
    rounds: list[Summary] = field(default_factory=list)
    margin: float = 0.0
    share_encoded: float = 0.0
    accuracy: Summary | None = None
    no_estimate_because: str | None = OTHER
    suspects: list[tuple[int, int, float]] = field(default_factory=list)

    def held_out(self) -> HeldOut:
        is_unsure = margins(self.held_by_student) < self.margin
        return HeldOut(self.held, np.where(is_unsure[:, None], self.held_by_teacher, self.held_by_student))


def learn_classes(
    training: Training,
    classifier: BaseEstimator | None,
    max_rounds: int,
    tokens_per_document: float | None,
    evidence: Evidence,
    known_shares: np.ndarray | None,
) -> Learnt:
    """Every document is taken to have a class. `tokens_per_document` is None where no encoder is in use."""
    chains, experts = evidence.chains, (word_experts(evidence, classifier), encoder_experts(evidence))
    rounds = Rounds(training, evidence, *experts, known_shares, max_rounds)
    stopped, weights = rounds.run(), rounds.weights()
    trail = [step | {"weight": float(weight)} for step, weight in zip(rounds.trail, weights)]
    shares = weights @ np.array([step["shares"] for step in trail])
    overall = training.pool_size * shares + chains.counts
    overall /= overall.sum()
    finish = partial(calibrate, shares=shares, overall=overall, chains=chains)

    teacher, margin, share_encoded = None, 0.0, 0.0
    if tokens_per_document is None:
        student = better = finish(blend(rounds.stages, weights))
        held = student.held
    else:
        student, better = map(finish, student_and_teacher(rounds, shares))
        margin, share_encoded = plan_cascade(student, better, evidence, tokens_per_document)
        held = np.where((margins(student.held) < margin)[:, None], better.held, student.held)
        teacher = Model(better.stage.on_terms(evidence.term_table), better.doubt)
    model = Model(student.stage.on_terms(evidence.term_table), student.doubt)
    doubtful = [(int(evidence.positions[i]), guess, sureness) for i, guess, sureness in suspects(better, chains)]
    accuracy, reason = honest_estimate(held, overall, rounds)
    by_student = flat_where_blank(student.held, evidence.labelled[TERMS][chains.held])
    held_out = evidence.positions[chains.held], by_student, better.held
    return Learnt(model, teacher, shares, stopped, *held_out, trail, margin, share_encoded, accuracy, reason, doubtful)


def learn_with_gate(
    learn: Callable[[Evidence, np.ndarray | None], Learnt],
    evidence: Evidence,
    n_wanted: int,
    known_shares: np.ndarray | None,
    tokens_per_document: float | None,
    generator: np.random.Generator,
) -> Learnt:
    """The last class is the documents of no class. No accuracy is claimed, since they are seldom among the labels."""
    gate = fit_gate(evidence, n_wanted, known_shares, generator)
    chains, wanted_share = evidence.chains, 1 - gate.shares[-1]
    if n_wanted == 1:
        only = Model(Stage(np.zeros((1, 1), np.float32)), 0.0)
        held_out = evidence.positions[chains.held], *np.ones((2, len(chains.held), 1))
        learnt = Learnt(only, only if gate.teacher else None, np.ones(1), "one class needs no rounds", *held_out)
    else:
        known = None if known_shares is None else known_shares[:-1] / wanted_share
        learnt = learn(let_in(evidence, gate, n_wanted), known)
    members = evidence.sample.take(np.flatnonzero(gate.chances >= 0.5))
    reserved = evidence.sample.take(slice(0, None, constants.RESERVE))

    # A label is held out if neither the gate nor the rounds saw it. The rounds see no labelled stranger at all.
    held, held_rows = evidence.positions[chains.held], evidence.labelled.take(chains.held)
    is_held = np.isin(held, learnt.held) | (chains.truth == n_wanted)
    _, in_gate, in_rounds = np.intersect1d(held, learnt.held, return_indices=True)

    def gated(
        model: Model, own: GateStage, by_rounds: np.ndarray, by_words: bool
    ) -> tuple[Model, np.ndarray, np.ndarray]:
        """The model behind the gate, and its probabilities for the reserved rows and for the held-out labels."""

        def behind_gate(scores: np.ndarray, wanted: np.ndarray) -> np.ndarray:
            return with_other(wanted, chance_of_other(scores, wanted, constants.UNCLAIMED), n_wanted)

        own, on_held = centred(own, model.among_classes(members)), model.among_classes(held_rows)
        if by_words:
            on_held = flat_where_blank(on_held, held_rows[TERMS])
        on_held[in_gate] = by_rounds[in_rounds]
        of_reserved = behind_gate(own.stage.scores(reserved)[:, 1], model.among_classes(reserved))
        return replace(model, gate=own.stage.first_chain()), of_reserved, behind_gate(own.held, on_held)[is_held]

    student, of_student, by_student = gated(learnt.student, gate.student, learnt.held_by_student, by_words=True)
    taught, shares = learnt.held_by_teacher, np.append(wanted_share * learnt.shares, gate.shares[-1])
    learnt = replace(learnt, student=student, shares=shares, held=held[is_held])
    learnt = replace(learnt, held_by_student=by_student, held_by_teacher=by_student)
    if not (gate.teacher and learnt.teacher and tokens_per_document):
        return learnt
    teacher, of_teacher, by_teacher = gated(learnt.teacher, gate.teacher, taught, by_words=False)
    # The wanted documents may be a small part of the pile, and it is their accuracy that counts.
    margin, share = choose_margin(of_student, of_teacher, tokens_per_document, constants.TOLERANCE * wanted_share)
    return replace(learnt, teacher=teacher, margin=margin, share_encoded=share, held_by_teacher=by_teacher)
