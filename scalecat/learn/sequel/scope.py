"""The out-of-scope score: how surely each document of the sample belongs to no labelled class.

No such document need be labelled, so this is positive-unlabeled learning. Held-out labels are known to be in scope,
and their ranks among the sample show how far down the ranking the documents in scope go. The confidences and the
accuracy estimate read this score. So does the gate, which is the out-of-scope detector of a model with `other`.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import bdtrc, expit, logit

from scalecat.features.views import EMBEDDED, REDUCED, TERMS, embedded_among
from scalecat.learn.outcome import softmax
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.calibration import Calibrated
from scalecat.learn.sequel.encoders import without_axes
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.experts import dense_ridge, term_ridge
from scalecat.learn.sequel.mixing import ScoredStage, completed, match_shares
from scalecat.learn.sequel.model import Rows, Stage, chance_of_other, with_other
from scalecat.learn.sequel.regression import fit_logistic
from scalecat.linalg.products import unit_rows
from scalecat.linalg.types import Block, is_sparse

FITS_NO_CLASS = "much of the pool seems to fit no class"


def _chance(ranks: np.ndarray, cut: np.ndarray | float) -> np.ndarray:
    """To be in scope. It falls with the rank, which runs from 0 to 1, and is a half at the rank `cut`."""
    return 1 / (1 + (ranks / cut) ** constants.STEEPNESS)


@cache
def _cuts() -> tuple[np.ndarray, np.ndarray]:
    """The cuts that are tried, and the share of documents in scope under each, both as columns."""
    cuts, edges = np.geomspace(1e-6, 5, 220)[:, None], np.append(0, np.geomspace(1e-8, 1, 4000))
    return cuts, _chance((edges[1:] + edges[:-1]) / 2, cuts) @ np.diff(edges)[:, None]


def _ranks(scores: np.ndarray, among: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted share of `among` that lies above each score, and half of that which equals it."""
    order = np.argsort(-among, kind="stable")
    above = np.append(0, np.cumsum(weights[order], dtype=float))
    sides = [above[np.searchsorted(-among[order], -scores, side)] for side in ("left", "right")]
    least = weights.min()
    return (np.mean(sides, axis=0) + least / 2) / (above[-1] + least)


def _upper_group(scores: np.ndarray) -> float:
    """The share of the higher group, when scores are split in the two groups that differ most (Otsu)."""
    shares = np.arange(1, len(scores) + 1) / (len(scores) + 1)
    sums = np.cumsum(np.sort(scores)[::-1] - scores.mean())
    return float(shares[np.argmax(sums**2 / (shares * (1 - shares)))])


@dataclass(frozen=True)
class Ranking:
    """The sample in the order of its likeness to any wanted class, as one fold sees it."""

    by_class: np.ndarray  # (sample, classes): the probabilities of a document that is in scope
    score: np.ndarray  # (sample,)
    sample_weight: np.ndarray
    wanted_ranks: np.ndarray  # of held-out labels, each among the sample as its own fold ranks it
    other_ranks: np.ndarray  # likewise, of held-out labels of `other`

    def _likelihoods(self) -> np.ndarray:
        """Of the wanted labels' ranks, as logarithms, for each cut."""
        cuts, shares = _cuts()
        density = _chance(self.wanted_ranks, cuts) / shares
        return np.log((1 - constants.LABEL_ERROR) * density + constants.LABEL_ERROR).sum(axis=1)

    def evidence(self) -> float:
        """The log likelihood ratio of those ranks, against a sample that is all in scope."""
        likelihoods = self._likelihoods()
        return float(likelihoods.max() - likelihoods[_cuts()[0][:, 0] >= 1].max())

    def share(self) -> float:
        """Of the documents in scope."""
        return min(self._share_by_wanted(), self._most_by_other())

    def _most_by_other(self) -> float:
        """The largest share that fits which of the labels are wanted, given their ranks.

        That holds however the documents were picked. Picking doubtful ones gives wanted labels of low rank, which by
        themselves would speak for a large share.
        """
        if len(self.other_ranks) == 0:
            return 1.0
        cuts, shares = _cuts()
        chances = np.hstack([_chance(self.wanted_ranks, cuts), 1 - _chance(self.other_ranks, cuts)])
        likelihoods = np.log((1 - constants.LABEL_ERROR) * chances + constants.LABEL_ERROR / 2).sum(axis=1)
        return float(shares[likelihoods >= likelihoods.max() - constants.SUGGESTIVE].max())

    def _share_by_wanted(self) -> float:
        if len(self.wanted_ranks) == 0:
            return _upper_group(self.score)
        if len(self.wanted_ranks) >= constants.ENOUGH_TO_JUDGE and self.evidence() < constants.SUGGESTIVE:
            return 1 - constants.LABEL_ERROR
        # The likelihood leans on the last ranks, and so errs high where some wanted labels look out of scope.
        # They lie evenly over the first ranks, so the middle ones tell the share too, though less precisely.
        cuts, shares = (np.log(column[:, 0]) for column in _cuts())
        by_likelihood = np.exp(np.interp(softmax(self._likelihoods()) @ cuts, cuts, shares))
        ranks = np.sort(self.wanted_ranks)
        quantiles = np.arange(1, len(ranks) + 1) / (len(ranks) + 1)
        is_middle = (quantiles >= 0.2) & (quantiles <= 0.7)
        by_middle = min(ranks[is_middle].sum() / quantiles[is_middle].sum(), 1)
        return float(np.sqrt(by_likelihood * by_middle))

    def in_scope(self, share: float | None = None) -> np.ndarray:
        """The chance of each document. Their mean is `share`, or else its estimate."""
        ranks = _ranks(self.score, self.score, self.sample_weight)
        wanted = np.clip(self.share() if share is None else share, 1e-6, 1 - 1e-6)
        cut = brentq(lambda x: np.average(_chance(ranks, np.exp(x)), weights=self.sample_weight) - wanted, -30, 30)
        return _chance(ranks, np.exp(cut))


def _likeness(evidence: Evidence, n_wanted: int, shares: np.ndarray | None) -> dict[str, np.ndarray]:
    """Ways to score the labelled rows and then the sample. Each is (rows, folds, wanted classes)."""
    folds, n_labels, mass = evidence.folds, len(evidence.labelled), evidence.mass
    if shares is not None:  # a large class's labels are spread over more documents
        return {"graph": np.log(mass * (shares * n_wanted).astype(np.float32) + constants.FAR)}
    ways = {"graph": np.log(mass[:, :, :n_wanted] + constants.FAR)}
    rows, shape = evidence.labelled.followed_by(evidence.sample), ways["graph"].shape
    seeds = folds.targets[:, :, :n_wanted].reshape(n_labels, -1)
    ways["terms"] = (rows[TERMS] @ unit_rows((evidence.labelled[TERMS].T @ seeds).T).T).reshape(shape)

    # Whitened, so that what all documents of the corpus have in common counts for little.
    view = EMBEDDED if EMBEDDED in rows.views else REDUCED
    points = rows[view] - rows[view].mean(axis=0)
    covariance, centres = points.T @ points / len(points), points[:n_labels].T @ seeds
    ridge = np.trace(covariance) / max(len(covariance), 1) + 1e-9
    directions = np.linalg.solve(covariance + ridge * np.eye(len(covariance), dtype=np.float32), centres)
    ways["centres"] = (points @ directions / np.sqrt((directions * centres).sum(axis=0) + 1e-9)).reshape(shape)

    if folds.shape[1] > n_wanted:  # `other` has labels
        ways["other nearby"] = np.broadcast_to(-np.log(mass[:, :, n_wanted:] + 1), shape)
        for name, stage in (("term ridge", term_ridge(TERMS, evidence)), ("dense ridge", dense_ridge(view, evidence))):
            scores = stage.scores(rows)
            ways[name] = scores[:, :, :n_wanted] - scores[:, :, n_wanted:]
    return ways


def rank_sample(evidence: Evidence, n_wanted: int, shares: np.ndarray | None = None) -> list[Ranking]:
    """One for each fold. The first `n_wanted` classes are in scope, and any further one is `other`.

    With the `shares` of all classes, the ranking is by the graph alone.
    """
    folds, n_labels = evidence.folds, len(evidence.labelled)
    ways = _likeness(evidence, n_wanted, shares)
    # The labels outrank nearly all of a corpus in other languages, so their ranks would put all of it out of scope.
    # Its documents are then ranked by meaning alone, and split as if no label could be held out.
    is_mostly_foreign = evidence.share(evidence.is_foreign) >= 0.5
    if is_mostly_foreign:
        ways = {name: scores for name, scores in ways.items() if name not in ("terms", "term ridge")}
    best = np.stack([scores.max(axis=2) for scores in ways.values()], axis=-1).astype(float)
    weights = np.array([constants.SCOPE_MIX[name] for name in ways])
    weights = weights / weights.sum() / np.maximum(best[n_labels:, 0].std(axis=0), 1e-6)
    scores = best @ weights
    # The mix has a spread of about 1, and a document's best class should stand out more than that.
    by_class = softmax(3 * np.tensordot(weights, [scores[n_labels:] for scores in ways.values()], 1))
    is_counted = np.full(len(folds.held), not is_mostly_foreign)
    is_wanted = folds.truth[:, :n_wanted].any(axis=1)

    def rankings(on_sample: np.ndarray) -> list[Ranking]:
        ranks = np.zeros(len(folds.held))
        for fold in np.unique(folds.fold):
            in_fold = folds.fold == fold
            ranks[in_fold] = _ranks(scores[folds.held[in_fold], fold], on_sample[:, fold], evidence.sample_weight)
        wanted, other = ranks[is_counted & is_wanted], ranks[is_counted & ~is_wanted]
        return [
            Ranking(by_class[:, fold], on_sample[:, fold], evidence.sample_weight, wanted, other)
            for fold in range(folds.shape[0])
        ]

    if evidence.is_searched.any():
        # Documents that the search passed over rank below all of its candidates. That is wrong if it missed many,
        # which shows as more documents in scope than there are candidates.
        searched = rankings(scores[n_labels:] - np.where(evidence.is_searched, 0, 1 + np.ptp(scores))[:, None])
        if searched[0].share() < 1.1 * evidence.share(evidence.is_searched):
            return searched
    return rankings(scores[n_labels:])


def out_of_scope(evidence: Evidence, shares: np.ndarray) -> np.ndarray:
    """For each document of the sample, the chance that it is unlike all labels, also those of `other`.

    It is 0 for all unless the held-out labels show that there are such documents, on a graph that is large enough to
    tell and small enough to be quick.
    """
    sample, n_dimensions = evidence.sample, evidence.sample[REDUCED].shape[1]
    if len(sample) >= 200 and n_dimensions and len(evidence.folds.held) and len(evidence.labelled) <= constants.SAMPLE:
        ranking = rank_sample(evidence, evidence.folds.shape[1], shares)[0]
        if ranking.evidence() >= constants.SIGNIFICANT:
            return 1 - ranking.in_scope()
    return np.zeros(len(sample))


def share_of_other(evidence: Evidence, chances: np.ndarray) -> float:
    """The share of the pool that these `chances` put out of scope, less the near copies that a template makes.

    Near copies have the same signs in the first dimensions of the reduced view (SimHash).
    """
    if not chances.any():
        return 0.0
    signs = np.packbits(evidence.sample[REDUCED][:, -evidence.prefixes[-1] :][:, :24] > 0, axis=1)
    _, groups, sizes = np.unique(signs, axis=0, return_inverse=True, return_counts=True)
    return evidence.share(chances * (sizes[groups.ravel()] <= len(signs) / 50))


def _unreached(evidence: Evidence, chances: np.ndarray) -> np.ndarray:
    """The part of these `chances` that lowers a document's confidence.

    Labels that were picked for being clear also outrank much of the pool, so a document counts only if less of the
    labels spreads to it than to any held-out one.
    """
    if not chances.any():
        return chances
    folds, mass = evidence.folds, evidence.mass.mean(axis=2)
    # A label that was chosen for being odd should not hide a whole part of the pool.
    least = np.quantile(mass[folds.held, folds.fold], constants.LABEL_ERROR, method="lower")
    return chances * (mass[len(evidence.labelled) :, 0] < min(least, constants.FAR))


def _detector(evidence: Evidence, chances: np.ndarray) -> Stage | None:
    """Logistic regression on the terms that gives new documents such `chances`, as its second class."""
    if not chances.any():
        return None
    chances = np.append(np.zeros(len(evidence.labelled)), chances)
    rows = evidence.labelled.only(TERMS).followed_by(evidence.sample)
    return fit_logistic(rows, np.column_stack([1 - chances, chances]).astype(np.float32)[:, None])


def detectors(evidence: Evidence, shares: np.ndarray) -> tuple[list[Stage | None], str | None]:
    """What lowers the student's and the teacher's confidence in documents that the labels do not reach.

    Where those are many, the second result says why the accuracy cannot be estimated.
    """
    is_foreign, reason = evidence.is_foreign, None
    if is_foreign.any():
        reason = f"about {evidence.share(is_foreign):.0%} of the pool is in languages that the labels lack"
    if evidence.folds.multi_label:
        return [None, None], reason
    if is_foreign.any() or evidence.gate:  # Behind a gate, all other documents are in scope.
        return [_detector(evidence, score * is_foreign) for score in constants.FOREIGN_SCORES], reason
    chances = out_of_scope(evidence, shares)
    unreached = _unreached(evidence, chances)
    stages = [_detector(evidence, unreached)] * 2
    if share_of_other(evidence, chances) > constants.MOSTLY_OUT_OF_SCOPE:
        return stages, FITS_NO_CLASS
    if evidence.share(unreached) > constants.LABEL_ERROR:
        return stages, f"about {evidence.share(unreached):.0%} of the pool resembles no labelled document"
    return stages, None


def needs_gate(evidence: Evidence, n_wanted: int) -> bool:
    """Where its labelled examples stand for all the documents of no class, `other` is a class like any other."""
    folds = evidence.folds
    if folds.shape[1] == n_wanted or folds.lone[-1]:
        return True
    if share_of_other(evidence, out_of_scope(evidence, np.full(n_wanted + 1, 1 / (n_wanted + 1)))) > 0:
        return True
    if folds.examples[-1] >= constants.ENOUGH_TO_JUDGE or not len(evidence.sample):
        return False
    # So few examples show little of what they miss. They still serve if the labels pass for a random draw, which
    # a binomial test tells from how many of them are wanted.
    counts, share = folds.counts.astype(int), rank_sample(evidence, n_wanted)[0].share()
    return bool(bdtrc(counts[:n_wanted].sum() - 1, counts.sum(), share) < np.exp(-constants.SIGNIFICANT))


class Gate(NamedTuple):
    """Its stages score the wanted classes and, last, `other`. Their second fold has not seen the reserved rows."""

    stages: list[ScoredStage]  # the student's, and then any teacher's, which needs the encoders' vectors
    in_scope: np.ndarray  # the chance of each document of the sample
    shares: np.ndarray  # of the pool, with `other` last


def _scrambled(view: Block, count: int, generator: np.random.Generator) -> Block:
    """Rows that have the view's usual values but no meaning. They teach the gate that nonsense is no class."""
    if not is_sparse(view):
        return generator.permuted(view[: 4 * count], axis=0)[:count]
    some = view[:count]
    terms = generator.choice(view.indices, some.nnz)
    shuffled = sparse.csr_matrix((some.data, terms, some.indptr), some.shape, copy=True)
    shuffled.sum_duplicates()
    return unit_rows(shuffled)


def _soft_labels(ranking: Ranking, known: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The sample's probabilities, with `other` last, and the shares of the pool."""
    n_wanted = ranking.by_class.shape[1]
    soft = with_other(ranking.by_class, 1 - ranking.in_scope(), n_wanted)
    shares = np.clip(np.average(soft, axis=0, weights=ranking.sample_weight), 1e-6, 1 - 1e-6)
    if known is not None:
        shares = completed(known, shares)
        soft = with_other(ranking.by_class, 1 - ranking.in_scope(1 - shares[-1]), n_wanted)
        scores = np.log(soft + 1e-9)[:, None].astype(np.float32)
        soft = softmax(scores + match_shares(scores, shares, ranking.sample_weight))[:, 0]
    return soft, shares


def blind_to_language(stage: Stage, axes: np.ndarray | None) -> Stage:
    """New documents keep their whole vectors, so a stage must put no weight on the `axes` that the evidence lacks.

    The experts' weights are sums of the evidence's rows, and have none there. The gate's weights are not.
    """
    if axes is None or EMBEDDED not in stage.weights:
        return stage
    weights = without_axes(np.asarray(stage.weights[EMBEDDED]).T, axes).T
    return replace(stage, weights={**stage.weights, EMBEDDED: np.ascontiguousarray(weights)})


def fit_gate(evidence: Evidence, n_wanted: int, known: np.ndarray | None, generator: np.random.Generator) -> Gate:
    """Logistic regression on the labels, the sample's out-of-scope scores, and some nonsense.

    `known` has the shares that the user gave, with `other` last, and NaN for the classes without one.
    """
    folds, n_sample, n_labels = evidence.folds, len(evidence.sample), len(evidence.labelled)
    embedded, one_hot = embedded_among(evidence.sample.views), np.eye(n_wanted + 1)
    rows = evidence.labelled.only(TERMS, REDUCED, *embedded).followed_by(evidence.sample)
    soft, shares = np.zeros((0, folds.shape[0], n_wanted + 1)), np.full(n_wanted + 1, 1 / (n_wanted + 1))
    n_nonsense = math.ceil(n_sample / 20)
    if n_sample:
        by_fold = [_soft_labels(ranking, known) for ranking in rank_sample(evidence, n_wanted)]
        soft, shares = np.stack([probabilities for probabilities, _ in by_fold], axis=1), by_fold[0][1]
        nonsense = {view: _scrambled(evidence.sample[view], n_nonsense, generator) for view in rows.views}
        rows = rows.followed_by(Rows(nonsense))
    if evidence.hinted is not None:
        soft = softmax(np.log(soft + 1e-9) + evidence.hinted)
    in_scope = 1 - soft[:, 0, -1]
    if n_wanted == 1:  # beside a rare class nearly every target is next to 0, which hides the documents that come close
        soft = softmax(constants.ONE_CLASS_SOFTNESS * np.log(soft + 1e-300))

    def targets_of(fold: int) -> np.ndarray:
        of_labels = constants.REGRESSION_LABEL_WEIGHT * one_hot[folds.codes] * folds.sample_weight[:, [fold]]
        return np.concatenate([of_labels, soft[:, fold], one_hot[[n_wanted] * n_nonsense]]).astype(np.float32)[:, None]

    def fitted(rows: Rows) -> ScoredStage:
        held = np.zeros((len(folds.held), n_wanted + 1), np.float32)
        for fold in np.unique(folds.fold):  # one at a time, so that they need no more memory than the gate itself
            in_fold, stage = folds.fold == fold, fit_logistic(rows, targets_of(fold), evidence.term_table)
            held[in_fold] = stage.scores(rows.take(folds.held[in_fold]))[:, 0]
        targets = np.repeat(targets_of(0), 2, axis=1)
        targets[n_labels : n_labels + n_sample : constants.RESERVE, 1] = 0
        stage = blind_to_language(fit_logistic(rows, targets, evidence.term_table), evidence.language_axes)
        return ScoredStage(stage, stage.scores(evidence.sample), held)

    return Gate([fitted(rows.only(TERMS, *views)) for views in ([REDUCED], embedded) if views], in_scope, shares)


def let_in(evidence: Evidence, gate: Gate, n_wanted: int) -> Evidence:
    """The evidence that is in scope, with the gate that keeps the rest of the pool out of the rounds."""
    labelled = np.flatnonzero(evidence.folds.codes < n_wanted)
    inside = evidence.only(labelled, np.flatnonzero(gate.in_scope >= 0.5), n_wanted)
    # Beside random rows, a search's candidates weigh next to nothing. Among themselves each is a whole observation, or
    # the rounds would take them for too few to tell the classes' shares.
    sample_weight = inside.sample_weight / inside.sample_weight.max(initial=0)
    return replace(inside, sample_weight=sample_weight, gate=gate.stages[0].stage.first_fold())


def behind_gate(inner: Calibrated, gate: ScoredStage, held: np.ndarray, share: float, evidence: Evidence) -> Calibrated:
    """The `inner` model with the gate in front, whose bias gives `other` its `share` of the sample.

    `held` has the positions of the labels that the inner model held out.
    """

    def among_classes(rows: Rows) -> np.ndarray:
        return inner.model.among_classes(rows, None if EMBEDDED in gate.stage.weights else rows[TERMS])

    on_sample, on_held = among_classes(evidence.sample), among_classes(evidence.held)
    _, in_gate, in_rounds = np.intersect1d(evidence.positions[evidence.folds.held], held, return_indices=True)
    on_held[in_gate] = inner.held[in_rounds]
    shift = np.zeros(gate.held.shape[1], np.float32)
    if len(on_sample):
        chances = chance_of_other(gate.sample[:, 0], on_sample, constants.UNCLAIMED)
        log_odds = logit(np.clip(chances, 1e-12, 1 - 1e-12))
        shift[-1] = brentq(lambda x: evidence.share(expit(log_odds + x)) - share, -60, 60)
    stage = replace(gate.stage, bias=gate.stage.bias + shift)

    def together(scores: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return with_other(wanted, chance_of_other(scores, wanted, constants.UNCLAIMED), wanted.shape[1])

    return Calibrated(
        replace(inner.model, gate=stage.first_fold(), unclaimed=constants.UNCLAIMED),
        together(gate.held + shift, on_held),
        together(stage.scores(evidence.reserved)[:, 1], on_sample[:: constants.RESERVE]),
    )
