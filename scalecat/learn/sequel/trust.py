"""What can honestly be said of a model from its held-out labels, and which labels look wrong."""

import numpy as np

from scalecat.learn.outcome import decide, margins
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.calibration import Calibrated, at_shares, estimate_accuracy
from scalecat.learn.sequel.chains import Chains
from scalecat.learn.sequel.membership import stranger_share
from scalecat.learn.sequel.mixing import ScoredStage, mix_experts
from scalecat.learn.sequel.reach import Unreached
from scalecat.learn.sequel.rounds import Rounds
from scalecat.store.declared import Summary

STRANGERS = "much of the pool seems to fit no class"
OTHER = "the labels do not stand for all the documents of no class"
SEVERAL = "scalecat makes none for several labels a document"
NOTHING_HELD_OUT = "no class has two labelled documents"


def _ease_of_labels(labels_only: ScoredStage, shares: np.ndarray, chains: Chains) -> tuple[float, float]:
    """How far the held-out labels' mean rank by clearness lies above the sample's, and its standard error.

    A model that has seen no pool document cannot tell a label picked at random from one of the sample.
    """
    if len(labels_only.sample) < 30:
        return 0.0, 1.0
    ranks, weights = np.zeros(len(chains.held)), chains.weights(shares)
    for chain in np.unique(chains.fold):
        ordered, own = np.sort(margins(labels_only.sample[:, chain])), chains.fold == chain
        sides = [np.searchsorted(ordered, margins(labels_only.held[own]), side) for side in ("left", "right")]
        ranks[own] = np.mean(sides, axis=0) / len(ordered)
    error = np.sqrt((1 / weights.sum() + 1 / len(labels_only.sample)) / 12)
    return float(np.average(ranks, weights=weights) - 0.5), float(error)


def honest_estimate(
    held: np.ndarray, shares: np.ndarray, rounds: Rounds, unreached: Unreached | None
) -> tuple[Summary | None, str | None]:
    """The estimated accuracy, or else why there is none. `held` are the model's held-out probabilities."""
    chains = rounds.evidence.chains
    if rounds.evidence.gate:
        return None, OTHER
    if chains.multi_label:
        return None, SEVERAL
    if (estimate := estimate_accuracy(held, shares, chains)) is None:
        return None, NOTHING_HELD_OUT
    if foreign := rounds.evidence.foreign_share:
        return None, f"about {foreign:.0%} of the pool is in languages that the labels lack"
    if stranger_share(rounds.evidence) > constants.MANY_STRANGERS:
        return None, STRANGERS
    if unreached:
        return None, f"about {unreached.share:.0%} of the pool resembles no labelled document"
    if (unjudged := shares[chains.lone].sum()) > constants.MOST_UNJUDGED:
        return None, f"classes with fewer than two labelled documents hold about {unjudged:.0%} of the pool"
    labels_only, _ = mix_experts({name: e for name, e in rounds.fitted.items() if name in rounds.on_labels}, chains)
    ease, error = _ease_of_labels(labels_only, shares, chains)
    if abs(ease) > max(constants.ATYPICAL * error, constants.SLIGHT):
        return None, f"the labelled documents are {'clearer' if ease > 0 else 'harder'} cases than the pool's"
    # A difference that chance could explain may still be real. It moves the end of the interval that it threatens.
    shift = -constants.EASE_TO_ERRORS * ease * (1 - estimate["accuracy"])
    estimate |= {"low": max(0, estimate["low"] + min(shift, 0)), "high": min(1, estimate["high"] + max(shift, 0))}
    baseline = estimate_accuracy(at_shares(labels_only, shares, rounds.evidence)[1], shares, chains) or {}
    return estimate | {"largest_class": float(shares.max()), "labels_only": baseline["accuracy"]}, None


def suspects(model: Calibrated, chains: Chains) -> list[tuple[int, int, float]]:
    """Labels that are likelier a slip than right, to the chain that did not see them: position, class, confidence."""
    if chains.multi_label:
        return []
    n_classes, doubt = chains.shape[1], model.model.doubt
    guesses, confidence, _ = decide(model.held)
    own = (model.held[np.arange(len(model.held)), chains.truth] - doubt / n_classes) / (1 - doubt)
    looks_wrong = (own < constants.MISLABELLED_BELOW / max(n_classes - 1, 1)) & (confidence >= constants.SUSPICIOUS)
    found = np.flatnonzero(looks_wrong & (guesses != chains.truth))
    found = found[np.argsort(own[found], kind="stable")[: constants.MOST_SUSPECTS]]
    return [(int(chains.held[i]), int(guesses[i]), float(confidence[i])) for i in found]
