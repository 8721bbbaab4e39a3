"""The loop. A round labels the pool, fits the experts to it and mixes them, for all labels at once."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit

from scalecat.features.views import EMBEDDED
from scalecat.learn.base import Training
from scalecat.learn.multi_label import constants
from scalecat.learn.multi_label.chains import LabelChains
from scalecat.learn.multi_label.experts import encoder_experts, with_presence, word_experts
from scalecat.learn.multi_label.mixing import mix_experts, standardised
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.experts import Expert
from scalecat.learn.sequel.mixing import ScoredStage
from scalecat.learn.sequel.pool import LabelledPool, label_pool
from scalecat.learn.sequel.stage import Rows, Stage
from scalecat.runtime.progress import announce
from scalecat.store.declared import Summary


@dataclass(frozen=True)
class Learnt:
    student: ScoredStage  # the mix of the experts that need only words
    teacher: ScoredStage  # and of all experts
    shares: np.ndarray  # of the pool with each label
    trail: list[Summary]  # what each round did
    stopped: str


def soft_labels(stage: Stage, rows: Rows) -> np.ndarray:
    return expit(stage.scores(with_presence(rows)))


def _fitted(experts: list[Expert], evidence: Evidence, pool: LabelledPool | None) -> dict[str, ScoredStage]:
    stages = {expert.name: expert.fit(evidence, pool) for expert in experts}
    return {name: standardised(stage, evidence) for name, stage in stages.items() if isinstance(stage, Stage)}


def gain_on_labels(chains: LabelChains, evidence: Evidence, vectors: np.ndarray) -> tuple[float, float]:
    """The held-out loss that the encoder removes from experts on the labels alone: in all, and as a share."""
    labelled = with_presence(evidence.labelled).plus(EMBEDDED, vectors)
    evidence = replace(evidence, labelled=labelled, sample=labelled.take(slice(0)))
    words, encoder = (_fitted(experts(evidence), evidence, None) for experts in (word_experts, encoder_experts))
    before, after = (chains.loss(mix_experts(experts, chains)[0].held) for experts in (words, words | encoder))
    return before - after, (before - after) / max(before, 1e-9)


def _reason_to_stop(losses: list[float], pool_size: int, max_rounds: int) -> str | None:
    if pool_size == 0:
        return "there is no pool"
    if len(losses) > 1 and losses[-1] >= (1 - constants.LEAST_GAIN) * losses[-2]:
        return f"held-out labels fit little or no better than after round {len(losses) - 2}"
    if len(losses) > max_rounds:
        return f"all {max_rounds} rounds were used"
    return None


def run_rounds(training: Training, evidence: Evidence, chains: LabelChains, max_rounds: int) -> Learnt:
    """The round that fits the held-out labels best."""
    evidence = replace(evidence, labelled=with_presence(evidence.labelled), sample=with_presence(evidence.sample))
    words: dict[str, ScoredStage] = {}
    encoder: dict[str, ScoredStage] = {}
    trail: list[Summary] = []
    pool, losses = None, list[float]()
    while True:
        words |= _fitted(word_experts(evidence), evidence, pool)
        encoder |= _fitted(encoder_experts(evidence), evidence, pool)
        teacher, mix = mix_experts(words | encoder, chains)
        student = mix_experts(words, chains)[0] if encoder else teacher
        sample = expit(teacher.sample)
        shares = sample[:, 0].mean(axis=0, dtype=float) if len(sample) else chains.counts / len(chains.seen)
        losses.append(chains.loss(teacher.held))
        step = {"round": len(trail), "experts": mix, "documents": pool.whole.documents if pool else 0}
        trail.append(step | {"loss": losses[-1], "shares": shares.tolist()})
        announce(**trail[-1])
        if np.argmin(losses) == len(losses) - 1:
            best = student.first_chain(), teacher.first_chain(), shares
        if reason := _reason_to_stop(losses, training.pool_size, max_rounds):
            trail = [step | {"weight": float(step["round"] == np.argmin(losses))} for step in trail]
            return Learnt(*best, trail, reason)
        labeller = partial(student.stage.on_terms, evidence.term_table)
        pool = label_pool(f"round {len(trail)}", training, evidence, sample, labeller, soft_labels)
