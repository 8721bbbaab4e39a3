"""SEQUEL's loop. A round labels the pool, fits the experts to it, mixes them, and estimates the classes' shares."""

from collections.abc import Container
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from scalecat.learn.outcome import softmax
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.experts import LabelledPool, encoder_experts, label_pool, word_experts
from scalecat.learn.sequel.mixing import ScoredStage, at_shares, completed, estimate_shares, mix_experts, standardised
from scalecat.learn.sequel.model import Stage, weighted_sum
from scalecat.runtime.progress import announce
from scalecat.store.declared import Summary


def held_out_accuracy(scores: np.ndarray, shares: np.ndarray, evidence: Evidence) -> float | None:
    """With classes weighted by their shares. There is none for several labels a document."""
    folds = evidence.folds
    if len(scores) == 0 or folds.multi_label:
        return None
    return float(np.average(scores.argmax(axis=1) == folds.codes[folds.held], weights=folds.held_weight(shares)))


class Rounds:
    def __init__(self, evidence: Evidence, classifier: BaseEstimator | None, known_shares: np.ndarray | None) -> None:
        self.evidence, self.classifier, self.known_shares = evidence, classifier, known_shares
        # Sharpening lets the best class win. Labels that do not compete gain nothing from it.
        self.sharpness = 1.0 if evidence.folds.multi_label else constants.SHARPEN
        self.fitted: dict[str, ScoredStage] = {}  # each expert's latest fit
        self.by_words: set[str] = set()  # the names of those that need no encoder
        self.trail: list[Summary] = []  # what each round did
        self.stages: list[ScoredStage] = []  # each round's mix of all experts
        self.word_stages: list[ScoredStage] = []  # and of those that need no encoder

    def run(self, max_rounds: int) -> str:
        """Returns why it stopped."""
        evidence, pool = self.evidence, None
        while True:
            self._fit_experts(pool)
            stage, mix = mix_experts(self.fitted, evidence.folds)
            word_stage = self.mix_of(self.by_words) if evidence.encoders else stage
            if (is_foreign := evidence.is_foreign).any():
                # The labels' words say nothing of another language, and would push all of it towards a few classes.
                stage.sample[is_foreign] = self.mix_of(self.fitted.keys() - self.by_words).sample[is_foreign]
            self.stages.append(stage.first_fold())
            self.word_stages.append(word_stage.first_fold() if evidence.encoders else self.stages[-1])

            shares = estimate_shares(stage.sample[:, 0], evidence, len(self.trail))
            if self.known_shares is not None:
                shares = completed(self.known_shares, shares, evidence.folds.multi_label)
            self._record(mix, shares, pool)
            if evidence.training.pool_size == 0:
                return "there is no pool"
            if len(self.trail) > max_rounds:
                return f"all {max_rounds} rounds were used"
            # All experts label the sample, and the word experts the rest.
            labeller = partial(self._labeller, word_stage, shares)
            pool = label_pool(f"round {len(self.trail)}", evidence, self.soft_labels(stage, shares), labeller)

    def weights(self) -> np.ndarray:
        """Of each round in the model, which leans on those that fit the held-out labels best."""
        return softmax(-constants.FOCUS * np.array([step["loss"] for step in self.trail]))

    def shares(self) -> np.ndarray:
        """The classes' shares of the pool."""
        return self.weights() @ np.array([step["shares"] for step in self.trail])

    def overall_shares(self) -> np.ndarray:
        """Their shares of all documents, the labelled ones included."""
        sizes = self.evidence.training.pool_size * self.shares() + self.evidence.folds.counts
        return sizes / sizes.sum()

    def soft_labels(self, stage: ScoredStage, shares: np.ndarray) -> np.ndarray:
        """What a stage teaches of the sample: a little surer than it is, held to the shares, and with any hints."""
        bias, _ = at_shares(stage, shares, self.evidence, self.sharpness)
        scores = np.float32(self.sharpness) * stage.sample + bias
        if self.evidence.hinted is not None:
            scores = scores + self.evidence.hinted
        return self.evidence.folds.probabilities(scores)

    def mix_of(self, names: Container[str]) -> ScoredStage:
        return mix_experts({name: self.fitted[name] for name in self.fitted if name in names}, self.evidence.folds)[0]

    def _fit_experts(self, pool: LabelledPool | None) -> None:
        for name, expert in word_experts(self.evidence, pool, self.classifier):
            self.fitted[name] = standardised(expert, self.evidence)
            self.by_words.add(name)
        for name, expert in encoder_experts(self.evidence, pool):
            self.fitted[name] = standardised(expert, self.evidence)

    def _labeller(self, word_stage: ScoredStage, shares: np.ndarray) -> Stage:
        bias, _ = at_shares(word_stage, shares, self.evidence, self.sharpness)
        return weighted_sum([word_stage.stage], [self.sharpness], bias).on_terms(self.evidence.term_table)

    def _record(self, mix: dict[str, float], shares: np.ndarray, pool: LabelledPool | None) -> None:
        stage = self.stages[-1]
        step = {
            "round": len(self.trail),
            "experts": mix,
            "documents": pool.whole.documents if pool else 0,
            "confident": pool.whole.confident if pool else 0,
            "loss": self.evidence.folds.log_loss(stage.held),
            "accuracy": held_out_accuracy(at_shares(stage, shares, self.evidence)[1], shares, self.evidence),
            "shares": shares.tolist(),
        }
        self.trail.append(step)
        announce(**step)
