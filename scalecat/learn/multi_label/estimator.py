"""SEQUEL for documents that have any number of labels."""

from dataclasses import replace
from functools import partial

import numpy as np

from scalecat.features.views import EMBEDDED, REDUCED, TERMS, Views
from scalecat.learn.base import Learner, Scorer, Training
from scalecat.learn.held_out import HeldOut
from scalecat.learn.multi_label import constants
from scalecat.learn.multi_label.chains import LabelChains
from scalecat.learn.multi_label.decisions import best_cut, choose_margin, margins, probabilities_of
from scalecat.learn.multi_label.experts import with_presence
from scalecat.learn.multi_label.rounds import gain_on_labels, run_rounds
from scalecat.learn.sequel.constants import SAMPLE
from scalecat.learn.sequel.estimator import check_memory
from scalecat.learn.sequel.evidence import gather
from scalecat.learn.sequel.pretrained import consult
from scalecat.learn.sequel.stage import Rows, Stage
from scalecat.learn.sequel.student import Cascade
from scalecat.linalg.types import Block, Seed, is_sparse
from scalecat.reduce.base import Reducer, generator_from
from scalecat.runtime.memory import encoder_bytes
from scalecat.store.declared import Summary


def _usual_where_blank(probabilities: np.ndarray, terms: Block, shares: np.ndarray) -> np.ndarray:
    """With no known term there is no evidence. How common each label is, is all that remains."""
    if is_sparse(terms):
        probabilities[np.diff(terms.indptr) == 0] = shares
    return probabilities


def _score(
    stage: Stage,
    prefixes: tuple[int, ...],
    cut: float,
    untouched: tuple[float, float],
    shares: np.ndarray,
    views: Views,
) -> np.ndarray:
    probabilities = probabilities_of(stage.scores(with_presence(Rows.of(views, prefixes)))[:, 0], cut, untouched)
    return probabilities if EMBEDDED in views else _usual_where_blank(probabilities, views[TERMS], shares)


class MultiLabelSequel(Learner):
    """Semi-supervised classification of tf-idf rows that have any number of labels each.

    All labels are learnt at once, in the same passes over the pool. Each has a probability of its own,
    and applies to a document from 0.5 up.

    Parameters
    ----------
    reducer : "pca", a scalecat reducer, or None
        Makes the dense features from all rows.
    max_rounds : int
    random_state : int, RandomState or None

    Attributes
    ----------
    rounds_ : list of dict
        Per round: the pool documents it labelled, its mix of experts, held-out loss and the labels' shares.
        The round that is the model has the weight 1. Round 0 uses the labels alone.
    stopped_ : str
        Why there were no more rounds.
    class_shares_ : ndarray of shape (n_classes,)
        The share of the pool that has each label; without a pool, of the labelled documents.
    cut_ : float
        The calibrated probability that is given as 0.5, because a cut there gives the best F1.
    embeddings_ : dict or None
        Where a `Categorizer` offered an encoder: whether it was used and why, and how much it reads.
    """

    multi_label = True
    stored = (
        *("prefixes_", "stage_", "cut_", "untouched_", "cascade_"),
        *("rounds_", "stopped_", "class_shares_", "embeddings_"),
    )
    embeddings_: Summary | None
    cascade_: Summary | None

    def __init__(self, reducer: Reducer | str | None = "pca", max_rounds: int = 2, random_state: Seed = 0) -> None:
        self.reducer = reducer
        self.max_rounds = max_rounds
        self.random_state = random_state

    def _fit(self, training: Training) -> None:
        n_labels, embedder = len(self.classes_), training.embedder
        matrix = training.codes[:, None] == np.arange(n_labels) if training.matrix is None else training.matrix
        training = replace(training, codes=np.zeros_like(training.codes), matrix=matrix)
        check_memory(training, n_labels)
        self.prefixes_ = (training.views[REDUCED].shape[1],)
        gathered = gather(training, self.prefixes_, generator_from(self.random_state))
        chains = LabelChains(gathered.chains, matrix[gathered.positions])
        gathered = replace(gathered, chains=chains)
        if embedder:
            evidence, self.embeddings_ = consult(embedder, gathered, SAMPLE, partial(gain_on_labels, chains))
            if self.embeddings_["used"]:  # the workers keep its session through the rounds
                check_memory(training, n_labels, encoder_bytes(embedder.encoder.graph.nbytes))
        else:
            evidence, self.embeddings_ = gathered.evidence(SAMPLE), None

        learnt = run_rounds(training, evidence, chains, self.max_rounds)
        self.rounds_, self.stopped_, self.class_shares_ = learnt.trail, learnt.stopped, learnt.shares
        self.stage_ = vars(learnt.student.stage.on_terms(evidence.term_table))
        self.cut_, self.untouched_, self.cascade_ = best_cut(learnt.teacher, chains), constants.UNTOUCHED, None
        held = probabilities_of(learnt.student.held, self.cut_, self.untouched_)
        held = _usual_where_blank(held, evidence.labelled[TERMS][chains.held], self.class_shares_)
        if embedder and self.embeddings_ and self.embeddings_["used"]:
            tokens = self.embeddings_["tokens_per_document"]
            margin, self.embeddings_["share_encoded"] = choose_margin(learnt.student, learnt.teacher, self.cut_, tokens)
            teacher = vars(learnt.teacher.stage.on_terms(evidence.term_table))
            self.cascade_ = {"stage": teacher, "margin": margin, "encoder": embedder.encoder}
            is_unsure = margins(held) < margin
            held[is_unsure] = probabilities_of(learnt.teacher.held[is_unsure], self.cut_, self.untouched_)
        self.held_out_ = HeldOut(gathered.positions[chains.held], held).for_labels(gathered.stand_ins)

    def _scorer_of(self, stage: Summary) -> Scorer:
        settings = self.prefixes_, self.cut_, self.untouched_, self.class_shares_
        return partial(_score, Stage(**stage).for_many_blocks(), *settings)

    def block_scorer(self) -> Scorer:
        """A picklable function from a block's views to the probability of each label. They do not sum to 1."""
        student = self._scorer_of(self.stage_)
        if not (cascade := self.cascade_):
            return student
        return Cascade(student, self._scorer_of(cascade["stage"]), cascade["encoder"], cascade["margin"], margins)

    def summary(self) -> Summary:
        return {
            "rounds": self.rounds_,
            "stopped": self.stopped_,
            "class_shares": dict(zip(map(str, self.classes_), self.class_shares_.tolist())),
            "accuracy_estimate": None,
            "embeddings": self.embeddings_,
        }
