"""SEQUEL's loop. A round labels the pool, fits the experts to it, mixes them, and estimates the classes' shares."""

import numpy as np
from sklearn.base import BaseEstimator

from scalecat.learn.base import Training
from scalecat.learn.outcome import softmax
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.experts import LabelledPool, encoder_experts, label_pool, word_experts
from scalecat.learn.sequel.mixing import ScoredStage, mix_experts, standardised
from scalecat.learn.sequel.model import Stage, weighted_sum
from scalecat.learn.sequel.shares import at_shares, completed, estimate_shares
from scalecat.runtime.progress import announce
from scalecat.store.declared import Summary


def held_out_accuracy(scores: np.ndarray, shares: np.ndarray, evidence: Evidence) -> float | None:
    """With classes weighted by their shares. There is none for several labels a document."""
    folds = evidence.folds
    if len(scores) == 0 or folds.multi_label:
        return None
    return float(np.average(scores.argmax(axis=1) == folds.codes[folds.held], weights=folds.held_weight(shares)))


class Rounds:
    def __init__(
        self, training: Training, evidence: Evidence, classifier: BaseEstimator | None, known_shares: np.ndarray | None
    ) -> None:
        self.training, self.evidence, self.known_shares = training, evidence, known_shares
        self.words, self.encoders = word_experts(evidence, classifier), encoder_experts(evidence)
        # Sharpening lets the best class win. Labels that do not compete gain nothing from it.
        self.sharpness = 1.0 if evidence.folds.multi_label else constants.SHARPEN
        self.fitted: dict[str, ScoredStage] = {}  # each expert's latest fit
        self.trail: list[Summary] = []  # what each round did
        self.stages: list[ScoredStage] = []  # each round's mix of all experts
        self.word_stages: list[ScoredStage] = []  # and of those that need no encoder

    def run(self, max_rounds: int) -> str:
        """Returns why it stopped."""
        evidence, pool = self.evidence, None
        for name, expert in (self.words.on_labels | self.encoders.on_labels).items():
            self.fitted[name] = standardised(expert(evidence), evidence)
        while True:
            stage, mix = self._mix()
            word_stage = self.mix_of(*self.words.on_labels, *self.words.on_pool) if self.encoders.on_pool else stage
            shares = estimate_shares(stage.sample[:, 0], evidence, len(self.trail))
            if self.known_shares is not None:
                shares = completed(self.known_shares, shares, evidence.folds.multi_label)
            self._record(stage, word_stage, mix, shares, pool)
            if self.training.pool_size == 0:
                return "there is no pool"
            if len(self.trail) > max_rounds:
                return f"all {max_rounds} rounds were used"
            pool = self._label_pool(stage, word_stage, shares)
            for name, on_pool in (self.words.on_pool | self.encoders.on_pool).items():
                self.fitted[name] = standardised(on_pool(evidence, pool), evidence)

    def weights(self) -> np.ndarray:
        """Of each round in the model, which leans on those that fit the held-out labels best."""
        return softmax(-constants.FOCUS * np.array([step["loss"] for step in self.trail]))

    def shares(self) -> np.ndarray:
        """The classes' shares of the pool."""
        return self.weights() @ np.array([step["shares"] for step in self.trail])

    def overall_shares(self) -> np.ndarray:
        """Their shares of all documents, the labelled ones included."""
        sizes = self.training.pool_size * self.shares() + self.evidence.folds.counts
        return sizes / sizes.sum()

    def soft_labels(self, stage: ScoredStage, shares: np.ndarray) -> np.ndarray:
        """What a stage teaches of the sample: a little surer than it is, held to the shares, and with any hints."""
        bias, _ = at_shares(stage, shares, self.evidence, self.sharpness)
        scores = np.float32(self.sharpness) * stage.sample + bias
        return self.evidence.folds.probabilities(
            scores if self.evidence.hinted is None else scores + self.evidence.hinted
        )

    def mix_of(self, *names: str) -> ScoredStage:
        """Of those among the experts that have been fitted."""
        return mix_experts({name: self.fitted[name] for name in names if name in self.fitted}, self.evidence.folds)[0]

    def _mix(self) -> tuple[ScoredStage, dict[str, float]]:
        stage, mix = mix_experts(self.fitted, self.evidence.folds)
        if (is_foreign := self.evidence.is_foreign).any():
            # The labels' words say nothing of another language, and would only push all of it towards a few classes.
            stage.sample[is_foreign] = self.mix_of(*self.encoders.on_labels, *self.encoders.on_pool).sample[is_foreign]
        return stage, mix

    def _label_pool(self, stage: ScoredStage, word_stage: ScoredStage, shares: np.ndarray) -> LabelledPool:
        """All experts label the sample, and the word experts the rest."""

        def labeller() -> Stage:
            bias, _ = at_shares(word_stage, shares, self.evidence, self.sharpness)
            return weighted_sum([word_stage.stage], [self.sharpness], bias).on_terms(self.evidence.term_table)

        sample = self.soft_labels(stage, shares)
        return label_pool(f"round {len(self.trail)}", self.training, self.evidence, sample, labeller)

    def _record(
        self,
        stage: ScoredStage,
        word_stage: ScoredStage,
        mix: dict[str, float],
        shares: np.ndarray,
        pool: LabelledPool | None,
    ) -> None:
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
        self.stages.append(stage.first_fold())
        self.word_stages.append(self.stages[-1] if word_stage is stage else word_stage.first_fold())
        announce(**step)
