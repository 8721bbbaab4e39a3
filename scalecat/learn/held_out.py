"""Honest evidence from few labels.

The whole sequence of stages runs several times side by side, in the same passes. Chain 0 sees all
labels and becomes the model. Each other chain never sees one fold of them, not even through its
pseudo-labels. Its scores on that fold weigh the experts, stop the rounds and estimate accuracy.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.optimize import minimize

from scalecat.learn.scores import F, Rows, Stage, softmax, weighted_sum

CHAINS = 5
MOST_HELD_OUT = 4000
# The mix that holds until held-out labels say otherwise.
PRIOR_MIX = {"term ridge": 0.1, "dense ridge": 0.3, "naive Bayes": 1.0, "discriminant": 0.6}
MIX_PENALTY, SCALE_PENALTY, BIAS_PENALTY = 8.0, 2.0, 3.0


class Chains:
    """Which labels each chain sees. A class's only label is seen by all, and scored by none."""

    def __init__(self, codes: np.ndarray, generator: np.random.Generator) -> None:
        self.counts = np.bincount(codes)
        n_rows, n_classes = len(codes), len(self.counts)
        order = np.lexsort((generator.random(n_rows), codes))
        fold, rank = np.empty(n_rows, int), np.empty(n_rows, int)
        fold[order] = np.arange(n_rows) % (CHAINS - 1) + 1
        rank[order] = np.arange(n_rows) - np.searchsorted(codes[order], codes[order])
        self.seen = (fold[:, None] != np.arange(CHAINS)) | (self.counts[codes] == 1)[:, None]
        self.codes = np.where(self.seen, codes[:, None], -1)
        self.targets = (self.codes[:, :, None] == np.arange(n_classes)).astype(F)
        self.balance = (self.targets / self.targets.sum(axis=0)).sum(axis=2) * F(n_rows / n_classes)
        held = np.argsort(rank, kind="stable")[:MOST_HELD_OUT]
        self.held = held[self.counts[codes[held]] > 1]
        self.fold, self.truth = fold[self.held], codes[self.held]

    def weights(self, shares: np.ndarray | None = None) -> np.ndarray:
        """Of held-out rows, so that classes count by `shares` or else equally. They sum to the effective size."""
        weights = 1 / np.bincount(self.truth, minlength=len(self.counts))[self.truth]
        weights = weights if shares is None else weights * shares[self.truth]
        return weights * weights.sum() / max(weights @ weights, 1e-30)

    def log_loss(self, scores: np.ndarray, weights: np.ndarray) -> float:
        return float(-weights @ np.log(self.probability_of_truth(scores) + 1e-30))

    def probability_of_truth(self, scores: np.ndarray) -> np.ndarray:
        return softmax(scores.astype(float))[np.arange(len(scores)), self.truth]


@dataclass(frozen=True)
class Scored:
    """A stage with its scores on the pool's sample, and on each label from the chain that has not seen it."""

    stage: Stage
    sample: np.ndarray  # (sample, chains, classes)
    held: np.ndarray  # (held-out rows, classes)


def standardised(expert: Stage, sample: Rows, held: Rows, chains: Chains) -> Scored:
    """The expert scaled so that its scores spread as much as any other's."""
    on_sample, on_held = expert.scores(sample), expert.scores(held)[np.arange(len(held)), chains.fold]
    on_sample, on_held = (scores - scores.mean(axis=-1, keepdims=True) for scores in (on_sample, on_held))
    both = np.concatenate([on_sample[:, 0], on_held])
    scale = 1 / max(float(np.sqrt(both.var(axis=0).mean())), 1e-4) if len(both) > 1 else 1.0
    return Scored(weighted_sum([expert], [scale]), on_sample * scale, on_held * scale)


def blend(parts: Sequence[Scored], weights: np.ndarray, bias: np.ndarray | float = 0.0) -> Scored:
    weights = weights.astype(F)
    return Scored(
        weighted_sum([part.stage for part in parts], weights, bias),
        reduce(np.add, (weight * part.sample for weight, part in zip(weights, parts))) + bias,
        reduce(np.add, (weight * part.held for weight, part in zip(weights, parts))) + bias,
    )


def mix_experts(experts: Mapping[str, Scored], chains: Chains) -> tuple[Scored, dict[str, float]]:
    """The mix, and class biases, that best fit the held-out labels when classes count equally."""
    scores = np.stack([expert.held for expert in experts.values()], axis=-1).astype(float)
    _, n_classes, n_experts = scores.shape
    prior = np.array([PRIOR_MIX[name] for name in experts])
    prior /= prior.sum()
    usual_total = 3.0 if n_classes == 2 else 2.0
    weights, truth = chains.weights(), np.eye(n_classes)[chains.truth]

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        mix, bias = x[:n_experts], x[n_experts:]
        mixed, total = scores @ mix + bias, mix.sum()
        errors = (softmax(mixed) - truth) * weights[:, None]
        gap, scale = mix / total - prior, np.log(total / usual_total)
        penalty = MIX_PENALTY * gap @ gap + SCALE_PENALTY * scale**2 + BIAS_PENALTY * bias @ bias / 2
        pull = 2 * (MIX_PENALTY * (gap - gap @ mix / total) + SCALE_PENALTY * scale) / total
        slope = [
            errors.ravel() @ scores.reshape(-1, n_experts) + pull,
            errors.sum(axis=0) + BIAS_PENALTY * bias,
        ]
        return chains.log_loss(mixed, weights) + penalty, np.concatenate(slope)

    start = np.concatenate([prior * usual_total, np.zeros(n_classes)])
    bounds = [(1e-4, np.inf)] * n_experts + [(-np.inf, np.inf)] * n_classes
    mix, bias = np.split(minimize(objective, start, jac=True, bounds=bounds, options={"maxiter": 60}).x, [n_experts])
    return blend(list(experts.values()), mix, bias.astype(F)), dict(zip(experts, (mix / mix.sum()).tolist()))
