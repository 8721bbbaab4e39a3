"""Weighing experts against one another by the held-out labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.optimize import minimize

from scalecat.learn.outcome import softmax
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


def scored(stage: Stage, evidence: Evidence) -> ScoredStage:
    chains = evidence.chains
    on_held = stage.scores(evidence.labelled.take(chains.held))[np.arange(len(chains.held)), chains.fold]
    return ScoredStage(stage, stage.scores(evidence.sample), on_held)


def standardised(expert: Stage | ScoredStage, evidence: Evidence) -> ScoredStage:
    """The expert scaled so that its scores spread as much as any other's."""
    raw = expert if isinstance(expert, ScoredStage) else scored(expert, evidence)
    on_sample, on_held = (scores - scores.mean(axis=-1, keepdims=True) for scores in (raw.sample, raw.held))
    both = np.concatenate([on_sample[:, 0], on_held])
    scale = 1 / max(float(np.sqrt(both.var(axis=0).mean())), 1e-4) if len(both) > 1 else 1.0
    return ScoredStage(weighted_sum([raw.stage], [scale]), on_sample * scale, on_held * scale)


def blend(parts: Sequence[ScoredStage], weights: np.ndarray, bias: np.ndarray | float = 0.0) -> ScoredStage:
    weights = weights.astype(np.float32)
    return ScoredStage(
        weighted_sum([part.stage for part in parts], weights, bias),
        reduce(np.add, (weight * part.sample for weight, part in zip(weights, parts))) + bias,
        reduce(np.add, (weight * part.held for weight, part in zip(weights, parts))) + bias,
    )


def mix_experts(experts: Mapping[str, ScoredStage], chains: Chains) -> tuple[ScoredStage, dict[str, float]]:
    """The mix, and class biases, that best fit the held-out labels when classes count equally."""
    scores = np.stack([expert.held for expert in experts.values()], axis=-1).astype(float)
    _, n_classes, n_experts = scores.shape
    prior = np.array([constants.PRIOR_MIX[name] for name in experts])
    prior /= prior.sum()
    usual_total = constants.USUAL_TOTAL
    on_mix, on_scale, on_bias = constants.MIX_PENALTY, constants.SCALE_PENALTY, constants.BIAS_PENALTY
    weights, truth = chains.weights(), np.eye(n_classes)[chains.truth]

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        mix, bias = x[:n_experts], x[n_experts:]
        mixed, total = scores @ mix + bias, mix.sum()
        errors = (softmax(mixed) - truth) * weights[:, None]
        gap, scale = mix / total - prior, np.log(total / usual_total)
        penalty = on_mix * gap @ gap + on_scale * scale**2 + on_bias * bias @ bias / 2
        pull = 2 * (on_mix * (gap - gap @ mix / total) + on_scale * scale) / total
        slope = [errors.ravel() @ scores.reshape(-1, n_experts) + pull, errors.sum(axis=0) + on_bias * bias]
        return chains.log_loss(mixed, weights) + penalty, np.concatenate(slope)

    start = np.concatenate([prior * usual_total, np.zeros(n_classes)])
    bounds = [(1e-4, np.inf)] * n_experts + [(-np.inf, np.inf)] * n_classes
    mix, bias = np.split(minimize(objective, start, jac=True, bounds=bounds, options={"maxiter": 60}).x, [n_experts])
    judged = np.isin(np.arange(n_classes), chains.truth)  # a class without a held-out label would only be pushed down
    if judged.any():
        bias = np.where(judged, bias - bias[judged].mean(), 0)
    return blend(list(experts.values()), mix, bias.astype(np.float32)), dict(zip(experts, (mix / mix.sum()).tolist()))
