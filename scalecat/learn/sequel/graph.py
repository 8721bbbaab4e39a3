"""An expert that lets labels spread between similar documents of the sample."""

from dataclasses import dataclass

import numpy as np

from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.mixing import ScoredStage
from scalecat.learn.sequel.pool import LabelledPool
from scalecat.learn.sequel.stage import Stage


@dataclass(frozen=True)
class GraphExpert:
    """It scores only the graph's own nodes. So it teaches the other experts, and is no part of the model."""

    name: str

    def fit(self, evidence: Evidence, pool: LabelledPool | None) -> ScoredStage | None:
        if pool is not None:
            return None
        chains, n_labels = evidence.chains, len(evidence.labelled)
        mass = evidence.mass
        scores = np.log(mass / (mass.sum(axis=2, keepdims=True) + 1e-30) + constants.GRAPH_FLOOR)
        return ScoredStage(
            Stage(np.zeros(chains.shape, np.float32)), scores[n_labels:], scores[chains.held, chains.fold]
        )
