"""Weighing experts against one another by the held-out labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from scalecat.features.views import embedded_views
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.chains import Chains
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.stage import Stage, weighted_sum


@dataclass(frozen=True)
class ScoredStage:
    """A stage with its scores on the pool's sample, and on each label from the chain that has not seen it."""

    stage: Stage
    sample: np.ndarray  # (sample, chains, classes)
    held: np.ndarray  # (held-out rows, classes)

    def first_chain(self) -> "ScoredStage":
        return ScoredStage(self.stage.first_chain(), self.sample, self.held)

    def scaled(self, factors: np.ndarray) -> "ScoredStage":
        """With each class's scores times its own factor."""
        factors = factors.astype(np.float32)
        return ScoredStage(self.stage.mapped(sparse.diags(factors)), self.sample * factors, self.held * factors)

    def shifted(self, bias: np.ndarray, chains: Chains) -> "ScoredStage":
        """`bias` has a row for each chain."""
        bias = bias.astype(np.float32)
        stage = Stage(self.stage.bias + bias[: len(self.stage.bias)], self.stage.weights, self.stage.classifiers)
        return ScoredStage(stage, self.sample + bias, self.held + bias[chains.fold])


def scored(stage: Stage, evidence: Evidence) -> ScoredStage:
    chains = evidence.chains
    on_held = stage.scores(evidence.labelled.take(chains.held))[np.arange(len(chains.held)), chains.fold]
    return ScoredStage(stage, stage.scores(evidence.sample), on_held)


def _standardised_labels(raw: ScoredStage, evidence: Evidence) -> ScoredStage:
    """Each label is centred on its own, and rare labels' narrow scores are widened half way."""
    chains, new = evidence.chains, np.concatenate([raw.sample[:, 0], raw.held])
    if len(new) < 2:  # nothing to measure by, so the scores are taken to run from 0 to 1
        return blend([raw], np.array([4.0]), -2.0)
    spreads = new.std(axis=0) + 1e-4
    spreads = np.maximum(spreads, 0.1 * spreads.mean())
    factors = 1 / np.sqrt(spreads * spreads.mean())
    # Each chain has its own centre. A shared one would leave the chain that lacks a label's examples lower on it.
    on_labels = raw.stage.scores(evidence.labelled.take(chains.held))
    means = (raw.sample.sum(axis=0) + on_labels.sum(axis=0)) / len(new)
    return raw.scaled(factors).shifted(-factors * means, chains)


def standardised(expert: Stage | ScoredStage, evidence: Evidence) -> ScoredStage:
    """The expert scaled so that its scores spread as much as any other's."""
    raw = expert if isinstance(expert, ScoredStage) else scored(expert, evidence)
    if evidence.chains.multi_label:
        return _standardised_labels(raw, evidence)
    on_sample, on_held = (scores - scores.mean(axis=-1, keepdims=True) for scores in (raw.sample, raw.held))
    both = np.concatenate([on_sample[:, 0], on_held])
    # An expert that says the same of every document must not have its leaning to one class blown up.
    scale = 1 / float(max(np.sqrt(both.var(axis=0).mean()), both.std() / 20, 1e-4)) if len(both) > 1 else 1.0
    return ScoredStage(weighted_sum([raw.stage], [scale]), on_sample * scale, on_held * scale)


def blend(parts: Sequence[ScoredStage], weights: np.ndarray, bias: float = 0.0) -> ScoredStage:
    weights = weights.astype(np.float32)
    return ScoredStage(
        weighted_sum([part.stage for part in parts], weights, bias),
        reduce(np.add, (weight * part.sample for weight, part in zip(weights, parts))) + np.float32(bias),
        reduce(np.add, (weight * part.held for weight, part in zip(weights, parts))) + np.float32(bias),
    )


def _usual_mix(names: list[str], chains: Chains) -> np.ndarray:
    """Experts of one kind, on several encoders, share that kind's weight.

    Names weigh more where classes have next to no labels, and most among few classes: the pool's own clusters are
    likely to be many classes, and unlikely to be two.
    """
    kinds = [name.partition(",")[0] for name in names]
    prior = dict.fromkeys(constants.PRIOR_MIX, 1.0) if chains.multi_label else dict(constants.PRIOR_MIX)
    prior["names"] *= (
        1 + constants.NAMES_ALONE * np.mean(1 / (1 + chains.counts * ~chains.only_named) ** 2) / chains.shape[1]
    )
    usual = np.array([prior.get(kind, 1.0) / np.sqrt(kinds.count(kind)) for kind in kinds])
    if chains.only_named.all():  # the second encoder is then the larger, and reads names better
        usual[[name == f"names, {embedded_views(2)[1]}" for name in names]] *= constants.LARGER_ENCODER
    return usual / usual.sum()


def mix_experts(experts: Mapping[str, ScoredStage], chains: Chains) -> tuple[ScoredStage, dict[str, float]]:
    """The mix, and class biases, that best fit the held-out labels. The usual mix holds until they say otherwise."""
    scores = np.stack([expert.held for expert in experts.values()], axis=-1)
    _, n_classes, n_experts = scores.shape
    usual = _usual_mix(list(experts), chains)
    on_mix, on_scale, on_bias = constants.MIX_PENALTY, constants.SCALE_PENALTY, constants.BIAS_PENALTY
    weights, prior = chains.weights(), chains.prior()
    on_held = prior[chains.fold]

    # Labels that do not compete may each lean on other experts: one word settles some, and meaning others.
    n_own = n_classes * n_experts if chains.multi_label else 0
    ends, own_unit = np.cumsum([n_experts, n_classes, 1]), 1 / np.sqrt(constants.OWN_MIX_PENALTY)

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        """After the mix come the biases, how much more the prior counts, and what each label adds to the mix."""
        mix, bias, (stretch,), own = np.split(x, ends)
        total, mixed = mix.sum(), scores @ mix.astype(np.float32)
        if n_own:
            mixed += np.einsum("rce,ce->rc", scores, (own_unit * own).astype(np.float32).reshape(n_classes, -1))
        probabilities = chains.probabilities(mixed + bias + (1 + stretch) * on_held)
        errors = chains.errors(probabilities) * weights[:, None]
        by_class = np.einsum("rc,rce->ce", errors.astype(np.float32), scores)
        gap, scale = mix / total - usual, np.log(total / constants.USUAL_TOTAL)
        penalty = on_mix * gap @ gap + on_scale * scale**2 + (on_bias * (bias @ bias + stretch**2) + own @ own) / 2
        slope = [
            by_class.sum(axis=0) + 2 * (on_mix * (gap - gap @ mix / total) + on_scale * scale) / total,
            errors.sum(axis=0) + on_bias * bias,
            [(errors * on_held).sum() + on_bias * stretch],
            own_unit * by_class.ravel()[:n_own] + own,
        ]
        return weights @ chains.losses(probabilities) + penalty, np.concatenate(slope)

    start = np.concatenate([usual * constants.USUAL_TOTAL, np.zeros(n_classes + 1 + n_own)])
    bounds = [(1e-4, np.inf)] * n_experts + [(-np.inf, np.inf)] * (len(start) - n_experts)
    best = minimize(objective, start, jac=True, bounds=bounds, options={"maxiter": 60}).x
    mix, bias, (stretch,), own = np.split(best, ends)
    if chains.multi_label:
        by_expert = (mix + own_unit * own.reshape(n_classes, -1)).T
        mixed = blend([part.scaled(factors) for part, factors in zip(experts.values(), by_expert)], np.ones(n_experts))
    else:
        mixed = blend(list(experts.values()), mix)
        if len(chains.held):  # a class without a held-out label would only be pushed down
            judged = np.isin(np.arange(n_classes), chains.truth)
            bias = np.where(judged, bias - bias[judged].mean(), 0)
    return mixed.shifted(bias + (1 + stretch) * prior, chains), dict(zip(experts, (mix / mix.sum()).tolist()))
