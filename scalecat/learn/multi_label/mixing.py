"""Turning the experts' scores into log odds, by one logistic regression over all held-out documents and labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from scalecat.learn.multi_label import constants
from scalecat.learn.multi_label.chains import LabelChains
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.mixing import ScoredStage, blend, scored
from scalecat.learn.sequel.stage import Stage
from scalecat.linalg.products import dense


def _rescaled(expert: ScoredStage, factors: np.ndarray, bias: np.ndarray, fold: np.ndarray) -> ScoredStage:
    """With each label's scores times its factor, plus `bias`, which has a row per chain."""
    stage, factors, bias = expert.stage, factors.astype(np.float32), bias.astype(np.float32)
    columns, weights = np.tile(factors, len(bias)), {}
    for view, matrix in stage.weights.items():
        weights[view] = matrix @ sparse.diags(columns) if sparse.issparse(matrix) else dense(matrix) * columns
    stage = replace(stage, bias=stage.bias * factors + bias, weights=weights)
    return ScoredStage(stage, expert.sample * factors + bias, expert.held * factors + bias[fold])


def standardised(expert: Stage, evidence: Evidence) -> ScoredStage:
    """The expert centred for each label, and scaled so that its scores spread as much as any other's."""
    raw, chains = scored(expert, evidence), evidence.chains
    new = np.concatenate([raw.sample[:, 0], raw.held])
    if len(new) < 2:  # nothing to measure by, so the scores are taken to run from 0 to 1
        return _rescaled(raw, np.full(chains.shape[1], 4.0), np.full(chains.shape, -2.0), chains.fold)
    spreads = new.std(axis=0) + 1e-4
    spreads = np.maximum(spreads, 0.1 * spreads.mean())
    factors = 1 / (spreads**constants.EVENNESS * spreads.mean() ** (1 - constants.EVENNESS))
    # Each chain has its own centre. A shared one would leave the chain that lacks a label's examples lower on it.
    on_labelled = expert.scores(evidence.labelled.take(chains.held))
    means = (raw.sample.sum(axis=0) + on_labelled.sum(axis=0)) / len(new)
    return _rescaled(raw, factors, -factors * means, chains.fold)


def _fit_mix(experts: Sequence[ScoredStage], chains: LabelChains) -> tuple[np.ndarray, np.ndarray]:
    """Weights of shape (labels, experts), and biases of shape (chains, labels).

    The labels share both, so a label with one example profits from the others. Each may differ at a cost.
    """
    scores = np.stack([expert.held.T for expert in experts], axis=-1).astype(float)  # (labels, rows, experts)
    n_labels, _, n_experts = scores.shape
    prior, judged, truth = chains.prior(), chains.judged().T, chains.truth.T
    held_prior, sizes = prior[chains.fold].T, [n_experts, n_labels * n_experts, n_labels, 2]
    usual = np.repeat([constants.USUAL_TOTAL / n_experts, 0, 0, 0], sizes)
    penalties = constants.MIX_PENALTY, constants.OWN_MIX_PENALTY, constants.BIAS_PENALTY, constants.PRIOR_PENALTY
    penalty = np.repeat(penalties, sizes)
    unit = 1 / np.sqrt(penalty + np.repeat([0.5, 0.5 / n_labels, 0.25 / n_labels, 1], sizes) * truth.sum())

    def unpacked(x: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shared, own, bias, (slope, intercept) = np.split(usual + unit * x, np.cumsum(sizes)[:-1])
        return shared + own.reshape(n_labels, n_experts), (1 + slope) * prior + intercept + bias[:, None]

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias = unpacked(x, held_prior)
        log_odds, away = (scores @ weights[:, :, None])[:, :, 0] + bias, unit * x
        errors = (expit(log_odds) - truth) * judged
        own = (errors[:, None, :] @ scores)[:, 0]
        slope = [own.sum(axis=0), own.ravel(), errors.sum(axis=1), [(errors * held_prior).sum(), errors.sum()]]
        return chains.loss(log_odds.T) + penalty @ away**2 / 2, unit * (np.concatenate(slope) + penalty * away)

    best = minimize(objective, np.zeros(len(usual)), jac=True, method="L-BFGS-B", options={"maxiter": 50}).x
    weights, bias = unpacked(best, prior.T)
    return weights, bias.T


def mix_experts(experts: Mapping[str, ScoredStage], chains: LabelChains) -> tuple[ScoredStage, dict[str, float]]:
    """The mix whose scores are log odds, and each expert's average weight in it."""
    weights, bias = _fit_mix(list(experts.values()), chains)
    share = bias / len(experts)
    parts = [_rescaled(expert, own, share, chains.fold) for expert, own in zip(experts.values(), weights.T)]
    return blend(parts, np.ones(len(parts))), dict(zip(experts, weights.mean(axis=0).tolist()))
