"""Parts of the pile that no label resembles, such as another language. The model must not be sure of those."""

from dataclasses import dataclass

import numpy as np

from scalecat.features.views import TERMS
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.logistic import fit_stage
from scalecat.learn.sequel.stage import Rows, Stage
from scalecat.runtime.blocks import stack

BY_CHANCE = 0.003  # how seldom typical labels may miss a part of that size


@dataclass(frozen=True)
class Unreached:
    stage: Stage  # on the terms. Its second class is the documents that no label resembles
    share: float


def find_unreached(evidence: Evidence, shares: np.ndarray) -> Unreached | None:
    """The documents that get less from the labels than any held-out label does, if they are too many for chance."""
    chains, n_labels = evidence.chains, len(evidence.labelled)
    if not evidence.has_graph or not len(chains.held):
        return None
    mass = evidence.mass.mean(axis=2) * len(evidence.mass)  # 1 on average
    # A label that was chosen for being odd should not hide a whole part.
    least = np.quantile(mass[chains.held, chains.fold], constants.STRAY, method="lower")
    is_far = mass[n_labels:, 0] < min(least, constants.FAR)
    share, labels = np.average(is_far, weights=evidence.stands_for), chains.weights(shares).sum()
    if (1 - max(share - constants.STRAY, 0)) ** labels > BY_CHANCE:
        return None
    chance = np.append(np.zeros(n_labels), is_far * (1 - (constants.STRAY + 1 / labels) / share))
    rows = Rows({TERMS: stack([evidence.labelled[TERMS], evidence.sample[TERMS]])})
    targets = np.column_stack([1 - chance, chance]).astype(np.float32)[:, None]
    return Unreached(fit_stage(rows, targets, None, {}), float(share))
