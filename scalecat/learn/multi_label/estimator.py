"""SEQUEL for documents that have any number of labels."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit

from scalecat.features.views import REDUCED, TERMS, Views
from scalecat.learn.base import Learner, Scorer, Training
from scalecat.learn.multi_label.chains import LabelChains
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import gather
from scalecat.learn.sequel.experts import TermRidge
from scalecat.learn.sequel.stage import Rows, Stage, weighted_sum
from scalecat.linalg.types import Seed
from scalecat.reduce.base import Reducer, generator_from
from scalecat.store.declared import Summary


def _score(stage: Stage, prefixes: tuple[int, ...], views: Views) -> np.ndarray:
    return expit(stage.scores(Rows.of(views, prefixes))[:, 0].astype(float))


class MultiLabelSequel(Learner):
    """Classification of tf-idf rows that have any number of labels each."""

    multi_label = True
    stored = ("prefixes_", "stage_", "cascade_", "rounds_", "stopped_", "class_shares_", "embeddings_")

    def __init__(self, reducer: Reducer | str | None = "pca", max_rounds: int = 2, random_state: Seed = 0) -> None:
        self.reducer = reducer
        self.max_rounds = max_rounds
        self.random_state = random_state

    def _fit(self, training: Training) -> None:
        assert training.matrix is not None
        self.prefixes_ = (training.views[REDUCED].shape[1],)
        gathered = gather(training, self.prefixes_, generator_from(self.random_state))
        chains = LabelChains(gathered.chains, training.matrix[gathered.positions])
        stage = TermRidge("term ridge", TERMS).fit(replace(gathered, chains=chains).evidence(constants.SAMPLE), None)
        assert stage is not None
        self.stage_ = vars(weighted_sum([stage.first_chain()], [10.0], -4.0))
        self.class_shares_ = training.matrix.mean(axis=0)
        self.rounds_: list[Summary] = []
        self.stopped_, self.cascade_, self.embeddings_ = "it learns from the labels alone", None, None

    def block_scorer(self) -> Scorer:
        return partial(_score, Stage(**self.stage_).for_many_blocks(), self.prefixes_)

    def summary(self) -> Summary:
        return {
            "rounds": self.rounds_,
            "stopped": self.stopped_,
            "class_shares": dict(zip(map(str, self.classes_), self.class_shares_.tolist())),
            "accuracy_estimate": None,
            "embeddings": self.embeddings_,
        }
