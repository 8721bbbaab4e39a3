"""Weighing experts against one another by the held-out labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from scalecat.features.views import embedded_views
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.folds import Folds
from scalecat.learn.sequel.model import Stage, weighted_sum
from scalecat.linalg.products import dense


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
