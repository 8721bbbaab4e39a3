"""The gate gives a document's probability of belonging to no class. The rounds learn only from what it lets in."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit, logit

from scalecat.features.views import REDUCED, TERMS, embedded_among
from scalecat.learn.outcome import softmax
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.hints import hint_scores
from scalecat.learn.sequel.languages import blind_to_language
from scalecat.learn.sequel.logistic import fit_stage
from scalecat.learn.sequel.membership import Membership, find_membership
from scalecat.learn.sequel.shares import completed, match_shares
from scalecat.learn.sequel.stage import Rows, Stage
from scalecat.linalg.products import unit_rows
from scalecat.linalg.types import Block, is_sparse
from scalecat.runtime.blocks import stack


@dataclass(frozen=True)
class GateStage:
    stage: Stage  # scores the wanted classes and, last, the rest. Its second chain has not seen the reserved rows
    held: np.ndarray  # the scores of each held-out label, from a gate that was fitted without its fold


@dataclass(frozen=True)
class Gate:
    student: GateStage
    teacher: GateStage | None  # needs the encoder's vectors
    chances: np.ndarray  # that each document of the sample is wanted
    shares: np.ndarray  # of the pool, with the rest last


def chance_of_other(scores: np.ndarray, wanted: np.ndarray, unclaimed: float) -> np.ndarray:
    """From the gate's `scores`, and the probabilities `wanted` among the classes.

    A document that no class claims is likelier a stranger: see `constants.UNCLAIMED`.
    """
    scores = scores.astype(float)
    scores[:, -1] -= unclaimed * np.log(wanted.max(axis=1))
    return softmax(scores)[:, -1]


def held_to_share(own: GateStage, evidence: Evidence, wanted: np.ndarray, gate: Gate) -> GateStage:
    """The gate with a bias that gives the sample its share of strangers. For `wanted`, see `chance_of_other`."""
    if len(wanted) == 0:
        return own
    chances = np.clip(
        chance_of_other(own.stage.scores(evidence.sample)[:, 0], wanted, constants.UNCLAIMED), 1e-12, 1 - 1e-12
    )
    odds, weights = logit(chances), evidence.stands_for
    shift = brentq(lambda x: np.average(expit(odds + x), weights=weights) - gate.shares[-1], -60, 60)
    bias, held = own.stage.bias.copy(), own.held.copy()
    bias[:, -1] += shift
    held[:, -1] += shift
    return GateStage(replace(own.stage, bias=bias), held)


def with_other(wanted: np.ndarray, other: np.ndarray, position: int) -> np.ndarray:
    """Probabilities among the wanted classes, and that of none of them, as one row that sums to 1."""
    return np.insert(wanted * (1 - other[:, None]), position, other, axis=1)


def _scrambled(view: Block, count: int, generator: np.random.Generator) -> Block:
    """Rows that have the view's usual values but no meaning. They teach the gate that nonsense is no class."""
    if not is_sparse(view):
        return generator.permuted(view[: 4 * count], axis=0)[:count]
    some = view[:count]
    shuffled = sparse.csr_matrix(
        (some.data, generator.choice(view.indices, some.nnz), some.indptr), some.shape, copy=True
    )
    shuffled.sum_duplicates()
    return unit_rows(shuffled)


def _taught(membership: Membership | None, n_wanted: int, known: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """The sample's targets, the chance that each of its documents is wanted, and the shares."""
    if membership is None:
        return np.zeros((0, n_wanted + 1)), np.zeros(0), np.full(n_wanted + 1, 1 / (n_wanted + 1))
    chances = membership.chances()
    taught = with_other(membership.by_class, 1 - chances, n_wanted)
    shares = np.clip(np.average(taught, axis=0, weights=membership.stands_for), 1e-6, 1 - 1e-6)
    if known is not None:
        shares = completed(known, shares)
        chances = membership.chances(1 - shares[-1])
        scores = np.log(with_other(membership.by_class, 1 - chances, n_wanted) + 1e-9)[:, None].astype(np.float32)
        taught = softmax(scores + match_shares(scores, shares, membership.stands_for))[:, 0]
    if n_wanted == 1:  # beside a rare class nearly every target is next to 0, which hides the documents that come close
        taught = taught**constants.ONE_CLASS_SOFTNESS
        taught /= taught.sum(axis=1, keepdims=True)
    return taught, chances, shares


def fit_gate(evidence: Evidence, n_wanted: int, known: np.ndarray | None, generator: np.random.Generator) -> Gate:
    """`known` has the shares that the user gave, with the rest last, and NaN for the others."""
    chains, n_sample, n_labels = evidence.chains, len(evidence.sample), len(evidence.labelled)
    memberships = find_membership(evidence, n_wanted) if n_sample else [None] * chains.shape[0]
    taught, chances, shares = zip(*(_taught(membership, n_wanted, known) for membership in memberships))
    if evidence.hints and n_sample:
        beliefs = np.stack(taught, axis=1)
        informed = softmax(np.log(beliefs + 1e-9) + hint_scores(evidence.hints, beliefs, chains))
        taught, chances = tuple(informed.transpose(1, 0, 2)), (1 - informed[:, 0, -1],)
    n_nonsense = min(n_sample, 1 + n_sample // constants.NONSENSE)

    def targets_of(chain: int) -> np.ndarray:
        one_hot = np.eye(n_wanted + 1)
        given = constants.STUDENT_LABEL_WEIGHT * one_hot[chains.codes[:, 0]] * chains.seen[:, [chain]]
        return np.concatenate([given, taught[chain], one_hot[[n_wanted] * n_nonsense]]).astype(np.float32)[:, None]

    targets = np.repeat(targets_of(0), 2, axis=1)
    targets[n_labels : n_labels + n_sample : constants.RESERVE, 1] = 0

    views = {}
    for name in (TERMS, REDUCED, *embedded_among(evidence.sample.views)):
        if name in evidence.sample.views:
            own = evidence.sample[name]
            views[name] = stack(
                [evidence.labelled[name], own, _scrambled(own, n_nonsense, generator) if n_sample else own]
            )
    rows, table = Rows(views), evidence.term_table

    def fitted(dense: dict[str, float]) -> GateStage:
        held = np.zeros((len(chains.held), n_wanted + 1), np.float32)
        for chain in np.unique(chains.fold):  # one at a time, so that they need no more memory than the gate itself
            own, stage = chains.fold == chain, fit_stage(rows, targets_of(chain), table, dense)
            held[own] = stage.scores(rows.take(chains.held[own]))[:, 0]
        return GateStage(blind_to_language(fit_stage(rows, targets, table, dense), evidence), held)

    embedded = embedded_among(views)
    teacher = fitted(dict.fromkeys(embedded, constants.ENCODER_IN_GATE / len(embedded) ** 0.5)) if embedded else None
    return Gate(fitted({REDUCED: 1.0}), teacher, chances[0], shares[0])


def let_in(evidence: Evidence, gate: Gate, n_wanted: int) -> Evidence:
    """The evidence without its strangers, and with the gate that keeps the rest of the pool's out of the rounds."""
    labelled = np.flatnonzero(evidence.chains.codes[:, 0] < n_wanted)
    inside = evidence.only(labelled, np.flatnonzero(gate.chances >= 0.5), n_wanted)
    return replace(inside, gate=gate.student.stage.first_chain())
