"""SEQUEL's loop. A round labels the pool, fits the experts to it, mixes them, and estimates the classes' shares."""

from dataclasses import dataclass, field, replace

import numpy as np

from scalecat.learn.base import Training
from scalecat.learn.outcome import softmax
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.calibration import at_shares, estimate_accuracy
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.experts import Expert
from scalecat.learn.sequel.hints import hint_scores
from scalecat.learn.sequel.mixing import ScoredStage, mix_experts, standardised
from scalecat.learn.sequel.pool import LabelledPool, label_pool
from scalecat.learn.sequel.shares import completed, estimate_shares
from scalecat.learn.sequel.stage import Stage, weighted_sum
from scalecat.runtime.progress import announce
from scalecat.store.declared import Summary


@dataclass
class Rounds:
    training: Training
    evidence: Evidence
    word_experts: list[Expert]
    encoder_experts: list[Expert]
    known_shares: np.ndarray | None
    max_rounds: int

    trail: list[Summary] = field(default_factory=list)  # what each round did
    stages: list[ScoredStage] = field(default_factory=list)  # each round's mix of all experts
    word_stages: list[ScoredStage] = field(default_factory=list)  # and of those that need no encoder
    fitted: dict[str, ScoredStage] = field(default_factory=dict)  # each expert's latest fit
    on_labels: list[str] = field(default_factory=list)  # the experts that know nothing of the pool
    hinted: np.ndarray | float = 0.0  # what hints add to the sample's scores

    def run(self) -> str:
        """Returns why it stopped."""
        pool = None
        while True:
            self._fit_experts(pool)
            stage, mix = mix_experts(self.fitted, self.evidence.chains)
            stage = self._by_encoder_where_foreign(stage)
            word_stage = self._mix_of(self.word_experts) if self.encoder_experts else stage
            shares = self._shares(stage)
            self._record(stage, word_stage, mix, shares, pool)
            if self.training.pool_size == 0:
                return "there is no pool"
            if len(self.trail) > self.max_rounds:
                return f"all {self.max_rounds} rounds were used"
            if pool is None:
                self._weigh_hints(stage, shares)
            pool = self._label_pool(stage, word_stage, shares)

    def weights(self) -> np.ndarray:
        """Of each round in the model, which leans on those that fit the held-out labels best."""
        return softmax(-constants.FOCUS * np.array([step["loss"] for step in self.trail]))

    def soft_labels(self, stage: ScoredStage, shares: np.ndarray) -> np.ndarray:
        """What a stage teaches of the sample: a little surer than it is, held to the shares, and with any hints."""
        bias, _ = at_shares(stage, shares, self.evidence, self._sharpness)
        return self.evidence.chains.probabilities(np.float32(self._sharpness) * stage.sample + bias + self.hinted)

    @property
    def _sharpness(self) -> float:
        """Sharpening lets the best class win. Labels that do not compete gain nothing from it."""
        return 1.0 if self.evidence.chains.multi_label else constants.SHARPEN

    def _fit_experts(self, pool: LabelledPool | None) -> None:
        for expert in [*self.word_experts, *self.encoder_experts]:
            if learnt := expert.fit(self.evidence, pool):
                self.fitted[expert.name] = standardised(learnt, self.evidence)
                if pool is None and isinstance(learnt, Stage):
                    self.on_labels.append(expert.name)

    def _mix_of(self, experts: list[Expert]) -> ScoredStage:
        names = [expert.name for expert in experts if expert.name in self.fitted]
        return mix_experts({name: self.fitted[name] for name in names}, self.evidence.chains)[0]

    def _by_encoder_where_foreign(self, stage: ScoredStage) -> ScoredStage:
        """The labels' words say nothing of another language, and would only push all of it towards a few classes."""
        foreign = self.evidence.foreign_rows
        if len(foreign) == 0:
            return stage
        sample = stage.sample.copy()
        sample[foreign] = self._mix_of(self.encoder_experts).sample[foreign]
        return replace(stage, sample=sample)

    def _shares(self, stage: ScoredStage) -> np.ndarray:
        chains, weights = self.evidence.chains, self.evidence.stands_for
        if chains.multi_label:
            estimated = np.clip(chains.counts / len(chains.seen), 1e-6, 1 - 1e-6)
            if weights.sum():
                estimated = np.average(chains.probabilities(stage.sample[:, 0]), axis=0, weights=weights)
            return (
                estimated
                if self.known_shares is None
                else np.where(np.isnan(self.known_shares), estimated, self.known_shares)
            )
        # A stage that does no better than guessing would only report its own leanings as the pool's shares.
        sample = stage.sample[:0] if chains.is_guessing(stage.held) else stage.sample
        estimated = estimate_shares(softmax(sample[:, 0]), weights[: len(sample)], chains.counts, len(self.trail))
        # How many documents a name attracts depends on its wording, so it says little about the class's size.
        if (named := chains.only_named).any():
            is_early = not named.all() and len(self.trail) < constants.ROUNDS_AT_LABEL_SHARES
            few, trust = (
                named | (chains.counts < constants.LABELS_FOR_SHARE),
                0.0 if is_early else constants.TRUST_IN_NAMES,
            )
            estimated[few] = estimated[few].sum() * softmax(trust * np.log(estimated[few]))
        return estimated if self.known_shares is None else completed(self.known_shares, estimated)

    def _weigh_hints(self, stage: ScoredStage, shares: np.ndarray) -> None:
        """Once, by the first stage. A later one has learnt from the hints, and would only agree with them."""
        if self.evidence.hints:
            chains = self.evidence.chains
            beliefs = chains.probabilities(stage.sample + at_shares(stage, shares, self.evidence)[0])
            self.hinted = hint_scores(self.evidence.hints, beliefs, chains)

    def _label_pool(self, stage: ScoredStage, word_stage: ScoredStage, shares: np.ndarray) -> LabelledPool:
        """All experts label the sample, and the word experts the rest."""

        def labeller() -> Stage:
            bias, _ = at_shares(word_stage, shares, self.evidence, self._sharpness)
            return weighted_sum([word_stage.stage], [self._sharpness], bias).on_terms(self.evidence.term_table)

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
        chains = self.evidence.chains
        estimate = (
            None
            if chains.multi_label
            else estimate_accuracy(at_shares(stage, shares, self.evidence)[1], shares, chains)
        )
        step = {
            "round": len(self.trail),
            "experts": mix,
            "documents": pool.whole.documents if pool else 0,
            "confident": pool.whole.confident if pool else 0,
            "loss": chains.log_loss(stage.held),
            "accuracy": estimate["accuracy"] if estimate else None,
            "shares": shares.tolist(),
        }
        self.trail.append(step)
        self.stages.append(stage.first_chain())
        self.word_stages.append(self.stages[-1] if word_stage is stage else word_stage.first_chain())
        announce(**step)
