"""Weighing experts against one another by the held-out labels, and holding their mix to the classes' shares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from scalecat.errors import ScalecatError
from scalecat.features.views import embedded_views
from scalecat.labels.classes import some_of
from scalecat.labels.targets import Label
from scalecat.learn.outcome import softmax
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.folds import Folds
from scalecat.learn.sequel.model import Stage, weighted_sum
from scalecat.linalg.products import dense

Shares: TypeAlias = Mapping[Label, float] | Sequence[float]


@dataclass(frozen=True)
class ScoredStage:
    """A stage with its scores on the pool's sample, and on each label from the fold that has not seen it."""

    stage: Stage
    sample: np.ndarray  # (sample, folds, classes)
    held: np.ndarray  # (held-out rows, classes)

    def first_fold(self) -> "ScoredStage":
        return ScoredStage(self.stage.first_fold(), self.sample, self.held)

    def scaled(self, factors: np.ndarray) -> "ScoredStage":
        """With each class's scores times its own factor. The stage must have no classifiers."""
        factors, bias = factors.astype(np.float32), self.stage.bias
        on_columns = sparse.diags(np.tile(factors, len(bias)), format="csr")
        weights = {view: dense(matrix) @ on_columns for view, matrix in self.stage.weights.items()}
        stage = Stage((bias * factors).astype(np.float32), weights)
        return ScoredStage(stage, self.sample * factors, self.held * factors)

    def shifted(self, bias: np.ndarray, folds: Folds) -> "ScoredStage":
        """`bias` has a row for each fold."""
        bias = bias.astype(np.float32)
        stage = replace(self.stage, bias=self.stage.bias + bias[: len(self.stage.bias)])
        return ScoredStage(stage, self.sample + bias, self.held + bias[folds.fold])


def _standardised_labels(raw: ScoredStage, evidence: Evidence) -> ScoredStage:
    """Each label is centred on its own, and rare labels' narrow scores are widened half way."""
    folds, new = evidence.folds, np.concatenate([raw.sample[:, 0], raw.held])
    if len(new) < 2:  # nothing to measure by, so the scores are taken to run from 0 to 1
        return blend([raw], np.array([4.0]), -2.0)
    spreads = new.std(axis=0) + 1e-4
    spreads = np.maximum(spreads, 0.1 * spreads.mean())
    factors = 1 / np.sqrt(spreads * spreads.mean())
    # Each fold has its own centre. A shared one would leave the fold that lacks a label's examples lower on it.
    on_labels = raw.stage.scores(evidence.held)
    means = (raw.sample.sum(axis=0) + on_labels.sum(axis=0)) / len(new)
    return raw.scaled(factors).shifted(-factors * means, folds)


def standardised(expert: Stage | ScoredStage, evidence: Evidence) -> ScoredStage:
    """The expert scaled so that its scores spread as much as any other's."""
    folds = evidence.folds
    if isinstance(expert, Stage):
        on_held = expert.scores(evidence.held)[np.arange(len(folds.held)), folds.fold]
        expert = ScoredStage(expert, expert.scores(evidence.sample), on_held)
    if folds.multi_label:
        return _standardised_labels(expert, evidence)
    on_sample, on_held = (scores - scores.mean(axis=-1, keepdims=True) for scores in (expert.sample, expert.held))
    both = np.concatenate([on_sample[:, 0], on_held])
    # An expert that says the same of every document must not have its leaning to one class blown up.
    scale = 1 / float(max(np.sqrt(both.var(axis=0).mean()), both.std() / 20, 1e-4)) if len(both) > 1 else 1.0
    return ScoredStage(weighted_sum([expert.stage], [scale]), on_sample * scale, on_held * scale)


def blend(parts: Sequence[ScoredStage], weights: np.ndarray, bias: float = 0.0) -> ScoredStage:
    weights = weights.astype(np.float32)
    return ScoredStage(
        weighted_sum([part.stage for part in parts], weights, bias),
        reduce(np.add, (weight * part.sample for weight, part in zip(weights, parts))) + np.float32(bias),
        reduce(np.add, (weight * part.held for weight, part in zip(weights, parts))) + np.float32(bias),
    )


def _prior_mix(names: list[str], folds: Folds) -> np.ndarray:
    """Experts of one kind, on several encoders, share that kind's weight.

    Names weigh more where classes have next to no labels, and most among few classes: the pool's own clusters are
    likely to be many classes, and unlikely to be two.
    """
    kinds = [name.partition(",")[0] for name in names]
    prior = {"names": 1.0} if folds.multi_label else dict(constants.PRIOR_MIX)
    prior["names"] *= 1 + constants.NAMES_ALONE * np.mean(1 / (1 + folds.examples) ** 2) / folds.shape[1]
    mix = np.array([prior.get(kind, 1.0) / np.sqrt(kinds.count(kind)) for kind in kinds])
    if not folds.examples.any():  # no label has put the encoders in order, so the second is the larger
        mix[[name == f"names, {embedded_views(2)[1]}" for name in names]] *= constants.LARGER_ENCODER
    return mix / mix.sum()


def mix_experts(experts: Mapping[str, ScoredStage], folds: Folds) -> tuple[ScoredStage, dict[str, float]]:
    """Stacking: the mix and the class biases that best fit the held-out labels, drawn towards the prior mix.

    Labels that do not compete may each lean on other experts, since one word settles some and meaning others.
    """
    scores = np.stack([expert.held for expert in experts.values()], axis=-1)
    _, n_classes, n_experts = scores.shape
    prior_mix, weights, prior = _prior_mix(list(experts), folds), folds.held_weight(), folds.prior()
    n_extras = n_classes * n_experts if folds.multi_label else 0
    extra_unit = 1 / np.sqrt(constants.LABEL_MIX_PENALTY)
    usual_total = 2.0  # of the weights of standardised experts
    # The parameters are the mix, the biases, how much more the prior counts, and what each label adds to the mix.
    ends = np.cumsum([n_experts, n_classes, 1])

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        mix, bias, (stretch,), extras = np.split(parameters, ends)
        total, mixed = mix.sum(), scores @ mix.astype(np.float32)
        if n_extras:
            mixed += np.einsum("rce,ce->rc", scores, (extra_unit * extras).astype(np.float32).reshape(n_classes, -1))
        probabilities = folds.probabilities(mixed + bias + (1 + stretch) * prior[folds.fold])
        gap, log_scale = mix / total - prior_mix, np.log(total / usual_total)
        loss = weights @ folds.losses(probabilities)
        loss += constants.MIX_PENALTY * gap @ gap + constants.SCALE_PENALTY * log_scale**2
        loss += (constants.BIAS_PENALTY * (bias @ bias + stretch**2) + extras @ extras) / 2

        errors = folds.gradients(probabilities) * weights[:, None]
        by_class = np.einsum("rc,rce->ce", errors.astype(np.float32), scores)
        pull = constants.MIX_PENALTY * (gap - gap @ mix / total) + constants.SCALE_PENALTY * log_scale
        gradient = [
            by_class.sum(axis=0) + 2 * pull / total,
            errors.sum(axis=0) + constants.BIAS_PENALTY * bias,
            [(errors * prior[folds.fold]).sum() + constants.BIAS_PENALTY * stretch],
            extra_unit * by_class.ravel()[:n_extras] + extras,
        ]
        return loss, np.concatenate(gradient)

    start = np.concatenate([prior_mix * usual_total, np.zeros(n_classes + 1 + n_extras)])
    bounds = [(1e-4, np.inf)] * n_experts + [(-np.inf, np.inf)] * (len(start) - n_experts)
    best = minimize(objective, start, jac=True, bounds=bounds, options={"maxiter": 60}).x
    mix, bias, (stretch,), extras = np.split(best, ends)
    if n_extras:
        by_expert = (mix + extra_unit * extras.reshape(n_classes, -1)).T
        mixed = blend([part.scaled(factors) for part, factors in zip(experts.values(), by_expert)], np.ones(n_experts))
    else:
        mixed = blend(list(experts.values()), mix)
        if (is_judged := folds.truth.any(axis=0)).any():  # a class without a held-out label would only be pushed down
            bias = np.where(is_judged, bias - bias[is_judged].mean(), 0)
    return mixed.shifted(bias + (1 + stretch) * prior, folds), dict(zip(experts, (mix / mix.sum()).tolist()))


def known_shares(stated: Shares, classes: np.ndarray, multi_label: bool = False) -> np.ndarray:
    """Shares that the user gave, by class or in the classes' order, with NaN for a class that has none.

    Shares of all classes are scaled to sum to 1. Those of some classes, or of labels of which a document
    has several, are fractions of the pool.
    """
    names = [str(name) for name in classes]
    pairs = stated.items() if isinstance(stated, Mapping) else zip(names, stated)
    by_name = {str(name): share for name, share in pairs}
    if not set(by_name) <= set(names) or (not isinstance(stated, Mapping) and len(stated) != len(names)):
        raise ScalecatError(f"The class shares are {stated}. Give shares for the classes {some_of(map(repr, names))}.")
    if not all(np.isfinite(share) and share > 0 for share in by_name.values()):
        raise ScalecatError(f"The class shares are {stated}. Make each a number above zero.")
    shares = np.array([by_name.get(name, np.nan) for name in names], float)
    if multi_label:
        if np.nanmax(shares) >= 1:
            raise ScalecatError(f"The class shares are {stated}. Make each a fraction below 1.")
        return shares
    if len(by_name) == len(names):
        return shares / shares.sum()
    if np.nansum(shares) >= 1:
        raise ScalecatError(
            f"The class shares are {stated}, which leaves nothing for the other classes. "
            "Give one share for each class, or fractions that sum to less than 1."
        )
    return shares


def completed(known: np.ndarray, estimated: np.ndarray, multi_label: bool = False) -> np.ndarray:
    """The known shares, with what they leave divided among the other classes as estimated."""
    unknown = np.isnan(known)
    if multi_label:
        return np.where(unknown, estimated, known)
    return np.where(unknown, estimated * (1 - np.nansum(known)) / max(estimated[unknown].sum(), 1e-300), known)


def _without_chance(counts: np.ndarray) -> np.ndarray:
    """The labels' shares, drawn towards equal ones as far as random picks explain the gaps (James and Stein).

    They are drawn by a factor and not by an amount, which would double a rare class. The rounds fill each class to its
    share, and a rare class that has room takes over a neighbouring cluster.
    """
    gaps = counts - counts.mean()
    kept = max(0, 1 - max(len(counts) - 3, 0) * counts.mean() / max(gaps @ gaps, 1e-9))
    return softmax(kept * np.log(counts))


def estimate_shares(scores: np.ndarray, evidence: Evidence, round_number: int) -> np.ndarray:
    """The classes' shares of the pool, from the sample's `scores` under equal priors.

    Expectation-maximisation (Saerens et al., 2002) gives an estimate, and the labels' own shares are the prior. The
    gap between the two is shrunk by how much of it is noise. The first rounds starve small classes, so the gap
    counts less there, the more uneven the labels are.
    """
    folds, weights = evidence.folds, evidence.sample_weight
    if folds.multi_label:
        estimated = np.average(expit(scores), axis=0, weights=weights) if len(scores) else folds.labels.mean(axis=0)
        return np.clip(estimated, 1e-6, 1 - 1e-6)
    counts, n_rows, n_classes = folds.counts, weights.sum(), folds.shape[1]
    of_labels = _without_chance(counts)
    if n_rows == 0:
        return of_labels
    P = softmax(scores) + 1e-12
    shares, floor = np.full(n_classes, 1 / n_classes), n_classes + constants.SHARE_FLOOR * n_rows
    for _ in range(10):
        shares = (shares * (P.T @ (weights / (P @ shares))) + floor * of_labels) / (n_rows + floor)

    posterior = P * shares / (P @ shares)[:, None]
    explained = np.clip(posterior.var(axis=0).sum() / (shares @ (1 - shares)), 0.01, 0.99)
    noise = (1 - 1 / n_classes) * ((1 / explained - 1) / counts + 1 / (n_rows * of_labels))
    gap = np.log(shares / of_labels)
    gap -= gap.mean()
    variance = max(0, np.average(gap**2 - noise, weights=1 / noise))
    # Labels picked at random miss a share by a variance of 1 / count. A rare class is allowed less than that, since
    # the rounds confirm whatever share it is given.
    variance = variance + np.minimum(counts / np.median(counts), 1) ** 2 / counts
    trust = variance / (variance + noise)
    evenness = (folds.examples.min() + 1e-9) / (folds.examples.max() + 1e-9)
    trust *= evenness ** max(2 - round_number, 0)
    return softmax(np.log(of_labels) + trust * gap)


def _trust_in(sample: np.ndarray) -> np.float32:
    return np.float32(len(sample) / (len(sample) + 2 * constants.ENOUGH_TO_JUDGE))


def match_shares(scores: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Biases per fold that give each class its share of the sample; for a tiny sample, Bayes' rule."""
    prior = np.tile(np.log(shares), (scores.shape[1], 1)).astype(np.float32)
    if len(scores) == 0:
        return prior
    P = np.ascontiguousarray(softmax(scores).transpose(1, 0, 2)) + np.float32(1e-12)
    factors = np.exp(prior)[..., None]
    for _ in range(15):
        factors = shares.astype(np.float32)[:, None] / (P.transpose(0, 2, 1) @ (weights[:, None] / (P @ factors)))
        factors /= factors.max(axis=1, keepdims=True)
    return prior + (np.log(factors[..., 0]) - prior) * _trust_in(scores)


def _match_label_shares(scores: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The same where each label is a yes or no of its own, by Newton's method. Without a sample nothing moves."""
    bias = np.zeros(scores.shape[1:], np.float32)
    for _ in range(6 if len(scores) else 0):
        probabilities = expit(scores + bias)
        expected = np.tensordot(weights, probabilities, 1)
        gradient = expected - np.tensordot(weights, probabilities**2, 1)
        bias += np.clip((shares * weights.sum() - expected) / (gradient + 1e-9), -2, 2).astype(np.float32)
    return bias * _trust_in(scores)


def at_shares(
    scored: ScoredStage, shares: np.ndarray, evidence: Evidence, sharpness: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Biases that hold the sharpened stage to `shares`, and its held-out scores with them."""
    match = _match_label_shares if evidence.folds.multi_label else match_shares
    bias = match(np.float32(sharpness) * scored.sample, shares, evidence.sample_weight)
    return bias, np.float32(sharpness) * scored.held + bias[evidence.folds.fold]
