"""How surely each document of the sample belongs to any class at all, where the pool holds strangers too.

No stranger need be labelled. Held-out labels are known members, so their ranks among the sample show how
far down the ranking the members go.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import bdtrc, expit, log_expit

from scalecat.features.views import EMBEDDED, REDUCED, TERMS
from scalecat.learn.outcome import softmax
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.experts import DenseRidge, TermRidge
from scalecat.learn.sequel.stage import Rows
from scalecat.linalg.products import unit_rows
from scalecat.runtime.blocks import stack

# A document's chance to be a member falls with its rank, to a half at the rank `cut`. Ranks run from 0 to 1.
CUTS = np.geomspace(1e-6, 5, 220)
_EDGES = np.append(0, np.geomspace(1e-8, 1, 4000))
_RANKS, _WIDTHS = (_EDGES[1:] + _EDGES[:-1]) / 2, np.diff(_EDGES)


def _chance(ranks: np.ndarray, cut: np.ndarray | float) -> np.ndarray:
    return 1 / (1 + (ranks / cut) ** constants.STEEPNESS)


@cache
def _member_shares() -> np.ndarray:
    """For each cut, as a column."""
    return _chance(_RANKS, CUTS[:, None]) @ _WIDTHS[:, None]


def _ranks(scores: np.ndarray, among: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted share of `among` that lies above each score, and half of that which equals it."""
    order = np.argsort(-among, kind="stable")
    above = np.append(0, np.cumsum(weights[order], dtype=float))
    sides = [above[np.searchsorted(-among[order], -scores, side)] for side in ("left", "right")]
    least = weights.min()
    return (np.mean(sides, axis=0) + least / 2) / (above[-1] + least)


@dataclass(frozen=True)
class Membership:
    by_class: np.ndarray  # (sample, classes): the probabilities of a document that is a member
    score: np.ndarray  # (sample,)
    stands_for: np.ndarray  # see `Evidence`
    held_ranks: np.ndarray  # of held-out members, each among the sample as its own chain ranks it
    stranger_ranks: np.ndarray  # likewise, of held-out labels of `other`

    def likelihoods(self) -> np.ndarray:
        """Of the held-out ranks, as logarithms, for each cut."""
        density = _chance(self.held_ranks, CUTS[:, None]) / _member_shares()
        return np.log((1 - constants.STRAY) * density + constants.STRAY).sum(axis=1)

    def evidence_of_strangers(self) -> float:
        """The log likelihood ratio of the held-out ranks, against a sample of members alone."""
        likelihoods = self.likelihoods()
        return float(likelihoods.max() - likelihoods[CUTS >= 1].max())

    def share(self) -> float:
        """Of the members."""
        return min(self._share_by_members(), self._most_by_strangers())

    def _most_by_strangers(self) -> float:
        """The largest share that fits which of the labels are members, given their ranks.

        That holds however the documents were picked. Picking doubtful ones gives members of low rank, which by
        themselves would speak for a large share.
        """
        if len(self.stranger_ranks) == 0:
            return 1.0
        cuts = CUTS[:, None]
        chances = np.hstack([_chance(self.held_ranks, cuts), 1 - _chance(self.stranger_ranks, cuts)])
        likelihoods = np.log((1 - constants.STRAY) * chances + constants.STRAY / 2).sum(axis=1)
        return float(_member_shares()[likelihoods >= likelihoods.max() - constants.CONTRADICTION].max())

    def _share_by_members(self) -> float:
        if len(self.held_ranks) == 0:
            return _upper_group(self.score)
        if len(self.held_ranks) >= constants.ENOUGH_TO_JUDGE and self.evidence_of_strangers() < constants.SOME_EVIDENCE:
            return 1 - constants.STRAY
        # The likelihood leans on the last ranks, and so errs high where some members pass for strangers.
        # Members lie evenly over the first ranks, so the middle ones tell their share too, though less precisely.
        by_likelihood = _chance(_RANKS, np.exp(softmax(self.likelihoods()) @ np.log(CUTS))) @ _WIDTHS
        ranks = np.sort(self.held_ranks)
        quantiles = np.arange(1, len(ranks) + 1) / (len(ranks) + 1)
        is_middle = (quantiles >= 0.2) & (quantiles <= 0.7)
        return float(np.sqrt(by_likelihood * min(ranks[is_middle].sum() / quantiles[is_middle].sum(), 1)))

    def chances(self, share: float | None = None) -> np.ndarray:
        """That each document is a member. Their mean is `share`, or else its estimate."""
        ranks = _ranks(self.score, self.score, self.stands_for)
        wanted = np.clip(self.share() if share is None else share, 1e-6, 1 - 1e-6)
        cut = brentq(lambda x: np.average(_chance(ranks, np.exp(x)), weights=self.stands_for) - wanted, -30, 30)
        return _chance(ranks, np.exp(cut))


def _upper_group(scores: np.ndarray) -> float:
    """The share of the higher group, when scores are split in the two groups that differ most (Otsu)."""
    shares = np.arange(1, len(scores) + 1) / (len(scores) + 1)
    sums = np.cumsum(np.sort(scores)[::-1] - scores.mean())
    return float(shares[np.argmax(sums**2 / (shares * (1 - shares)))])


def _likeness(evidence: Evidence, n_wanted: int, quick: bool) -> dict[str, np.ndarray]:
    """Ways to score the labelled rows and then the sample. Each is (rows, chains, wanted classes)."""
    chains, n_labels = evidence.chains, len(evidence.labelled)
    mass = evidence.mass * len(evidence.mass)
    found = {"graph": np.log(mass[:, :, :n_wanted] + constants.MEMBER_FLOOR)}
    if quick:
        return found
    rows = Rows({view: stack([block, evidence.sample[view]]) for view, block in evidence.labelled.views.items()})
    seeds = chains.targets[:, :, :n_wanted].reshape(n_labels, -1)
    shape = found["graph"].shape
    found["terms"] = (rows[TERMS] @ unit_rows((evidence.labelled[TERMS].T @ seeds).T).T).reshape(shape)

    # Whitened, so that what all documents of the pile have in common counts for little.
    view = EMBEDDED if EMBEDDED in rows.views else REDUCED
    points = rows[view] - rows[view].mean(axis=0)
    covariance, centres = points.T @ points / len(points), points[:n_labels].T @ seeds
    ridge = np.trace(covariance) / max(len(covariance), 1) + 1e-9
    directions = np.linalg.solve(covariance + ridge * np.eye(len(covariance), dtype=np.float32), centres)
    found["centres"] = (points @ directions / np.sqrt((directions * centres).sum(axis=0) + 1e-9)).reshape(shape)

    if chains.shape[1] > n_wanted:  # some strangers are labelled
        found["strangers nearby"] = np.broadcast_to(-np.log(mass[:, :, n_wanted:] + 1), shape)
        for name, stage in (
            ("term ridge", TermRidge("", TERMS).fit(evidence, None)),
            ("dense ridge", DenseRidge("", view).fit(evidence, None)),
        ):
            assert stage is not None
            scores = stage.scores(rows)
            found[name] = scores[:, :, :n_wanted] - scores[:, :, n_wanted:]
    return found


def _weights(on_held: np.ndarray, is_member: np.ndarray, on_sample: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The mix of scores that best tells held-out members from the sample and from held-out strangers."""
    members, others = on_held[is_member], np.vstack([on_sample, on_held[~is_member]])
    counts = np.append(np.full(len(on_sample), len(members) / len(on_sample)), np.ones((~is_member).sum()))

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        mix, bias = x[:-1], x[-1]
        inside, outside, gap = members @ mix + bias, others @ mix + bias, mix / mix.sum() - prior
        loss = -log_expit(inside).sum() - counts @ log_expit(-outside)
        too_low, too_high = expit(-inside), counts * expit(outside)
        pull = 2 * constants.MEMBER_PENALTY * (gap - gap @ mix / mix.sum()) / mix.sum() + mix.sum() / 10
        slope = np.append(too_high @ others - too_low @ members + pull, too_high.sum() - too_low.sum())
        return loss + constants.MEMBER_PENALTY * gap @ gap + mix.sum() ** 2 / 20, slope

    bounds = [(1e-4, np.inf)] * len(prior) + [(-np.inf, np.inf)]
    mix = minimize(objective, np.append(prior, 0), jac=True, bounds=bounds).x[:-1]
    return mix / mix.sum()


def find_membership(evidence: Evidence, n_wanted: int, quick: bool = False) -> list[Membership]:
    """As each chain sees it. `quick` uses the graph alone.

    Classes are numbered from 0, and labelled strangers have the number `n_wanted`.
    """
    chains, n_labels = evidence.chains, len(evidence.labelled)
    likeness = _likeness(evidence, n_wanted, quick)
    best = np.stack([scores.max(axis=2) for scores in likeness.values()], axis=-1).astype(float)
    scale = 1 / np.maximum(best[n_labels:, 0].std(axis=0), 1e-6)
    best = (best - best[n_labels:].mean(axis=0)) * scale

    weights = np.array([constants.MEMBER_MIX[name] for name in likeness])
    weights /= weights.sum()
    on_held, is_member = best[chains.held, chains.fold], chains.truth < n_wanted
    if is_member.any() and not quick:
        weights = _weights(on_held, is_member, best[n_labels:, 0], weights)

    by_class = []
    for chain in range(chains.shape[0]):
        scores = np.tensordot(weights * scale, [scores[n_labels:, chain] for scores in likeness.values()], 1)
        by_class.append(softmax(constants.MEMBER_SHARPNESS * scores))

    # The labels outrank nearly all of a pile in other languages, so their ranks would say that it has no members.
    # Its documents are then ranked by meaning alone, and split as if no label could be held out.
    is_mostly_foreign = evidence.foreign_share >= constants.MOSTLY_FOREIGN
    if is_mostly_foreign:
        weights = weights * [name not in ("terms", "term ridge") for name in likeness]

    def ranked(on_sample: np.ndarray) -> list[Membership]:
        ranks = np.zeros(len(on_held))
        for chain in np.unique(chains.fold):
            is_own = chains.fold == chain
            ranks[is_own] = _ranks(on_held[is_own] @ weights, on_sample[:, chain], evidence.stands_for)
        held = (ranks[:0], ranks[:0]) if is_mostly_foreign else (ranks[is_member], ranks[~is_member])
        return [Membership(*own, evidence.stands_for, *held) for own in zip(by_class, on_sample.T)]

    on_sample = best[n_labels:] @ weights
    if len(evidence.found_rows) and (is_found := evidence.is_found).any():
        # What the search passed over comes last, unless its finds end before the members do.
        searched = ranked(on_sample - np.where(is_found, 0, 1 + np.ptp(best))[:, None])
        if searched[0].share() < constants.FOUND_ENOUGH * np.average(is_found, weights=evidence.stands_for):
            return searched
    return ranked(on_sample)


def labels_favour_members(evidence: Evidence, n_wanted: int) -> bool:
    """Whether the labels hold more members than a random draw from the pool would."""
    if not len(evidence.sample):
        return False
    counts, share = evidence.chains.counts, find_membership(evidence, n_wanted)[0].share()
    chance_of_as_many = bdtrc(counts[:n_wanted].sum() - 1, counts.sum(), share)
    return bool(chance_of_as_many < constants.NOT_BY_CHANCE)


def stranger_share(evidence: Evidence) -> float:
    """The share of the pool that is unlike all labels, also those of `other`. It is 0 unless the evidence is strong.

    Documents that are nearly copies of one another, as a template makes them, do not count.
    """
    if not evidence.has_graph or not len(evidence.chains.held):
        return 0.0
    membership = find_membership(evidence, evidence.chains.shape[1], quick=True)[0]
    if membership.evidence_of_strangers() < constants.STRANGER_EVIDENCE:
        return 0.0
    return float(np.average((1 - membership.chances()) * ~evidence.is_template, weights=evidence.stands_for))
