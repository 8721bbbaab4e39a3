"""From the rounds to a model: its student, its temperature, the accuracy to expect, and which labels look wrong.

The student learns to do with terms alone what the encoders teach (distillation), and calls them when it is unsure.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from scalecat.features.views import EMBEDDED, TERMS, embedded_among
from scalecat.learn.outcome import decide, margins
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.folds import Folds
from scalecat.learn.sequel.mixing import ScoredStage, at_shares, blend, mix_experts, standardised
from scalecat.learn.sequel.model import Model, Rows, Stage, fits_dense, smoothed, weighted_sum
from scalecat.learn.sequel.regression import fit_logistic
from scalecat.learn.sequel.rounds import Rounds, held_out_accuracy
from scalecat.store.declared import Summary

Z_90 = 1.645


@dataclass(frozen=True)
class Calibrated:
    """A model, and its probabilities for documents that are new to it."""

    model: Model
    held: np.ndarray  # of the held-out labels
    reserved: np.ndarray  # of the sample's reserved rows, from the second fold

    def finished_by(self, evidence: Evidence, **steps: Any) -> "Calibrated":
        """With these fields of the model, which `Model.finished` reads. They are applied to the probabilities too."""
        model = replace(self.model, **steps)

        def finished(probabilities: np.ndarray, rows: Rows) -> np.ndarray:
            return model.finished(probabilities, rows, None if EMBEDDED in model.stage.weights else rows[TERMS])

        return Calibrated(model, finished(self.held, evidence.held), finished(self.reserved, evidence.reserved))


def calibrate(scored: ScoredStage, rounds: Rounds) -> Calibrated:
    """Temperature scaling on the held-out labels, with label smoothing for the mistakes that no score shows.

    The model's priors are the overall shares, since labelling may have drained a small pool of a class. The pool
    corrects them only as far as it outnumbers the labels. With several labels the mix has set the temperature, and a
    softer stage would lose the labels' priors.
    """
    evidence, folds, shares, overall = rounds.evidence, rounds.evidence.folds, rounds.shares(), rounds.overall_shares()
    trust = np.float32(len(scored.sample) / (len(scored.sample) + folds.counts.sum()))
    smoothing = 0.0 if folds.multi_label else constants.LABEL_ERROR

    def bias_at(sharpness: float) -> np.ndarray:
        bias, _ = at_shares(scored, shares, evidence, sharpness)
        return bias if folds.multi_label else (trust * (bias - np.log(shares)) + np.log(overall)).astype(np.float32)

    def probabilities(scores: np.ndarray, sharpness: float, bias: np.ndarray) -> np.ndarray:
        return smoothed(folds.probabilities(sharpness * scores.astype(float) + bias), smoothing)

    def cost(log_sharpness: float) -> float:
        sharpness = np.exp(log_sharpness)
        held = probabilities(scored.held, sharpness, bias_at(sharpness)[folds.fold])
        # A few labels may all be right by luck, so becoming sharper needs more evidence than becoming softer.
        penalty = constants.SCALE_PENALTY * (log_sharpness**2 if log_sharpness > 0 else -0.15 * log_sharpness)
        return float(folds.held_weight(overall) @ folds.losses(held) + penalty)

    sharpness = 1.0
    if not folds.multi_label:
        sharpness = float(np.exp(minimize_scalar(cost, bounds=(-3, 1), method="bounded", options={"xatol": 0.02}).x))
    bias = bias_at(sharpness)
    stage = weighted_sum([scored.stage], [sharpness], bias[:1]).on_terms(evidence.term_table)
    return Calibrated(
        Model(stage, evidence.prefixes, smoothing),
        probabilities(scored.held, sharpness, bias[folds.fold]),
        probabilities(scored.sample[:: constants.RESERVE, 1], sharpness, bias[1]),
    )


def best_cut(held: np.ndarray, folds: Folds) -> tuple[list[float], list[float]]:
    """With several labels, calibrated probabilities give the best F1 when cut at half of that F1 (Lipton et al., 2014).

    That cut is moved to 0.5. The order is kept, and so are the probabilities far from it.
    """
    f1 = folds.score(held - (constants.LOWEST_CUT + 0.5) / 2) if folds.truth.any() else 1.0
    cut = max(f1 / 2, constants.LOWEST_CUT)
    return [0.0, 0.15, cut, 0.7, 1.0], [0.0, 0.15, 0.5, 0.7, 1.0]


def _ease_of_labels(labels_only: ScoredStage, shares: np.ndarray, evidence: Evidence) -> tuple[float, float]:
    """How far the held-out labels' mean rank by margin lies above the sample's, and its standard error.

    A model that has seen no pool document cannot tell a label picked at random from one of the sample.
    """
    folds, sample = evidence.folds, labels_only.sample
    if evidence.hinted is not None:  # it has learnt from the documents with a weak label
        sample = sample[~evidence.hinted[:, 0].any(axis=1)]
    if len(sample) < 2 * constants.ENOUGH_TO_JUDGE:
        return 0.0, 1.0
    ranks, weights = np.zeros(len(folds.held)), folds.held_weight(shares)
    for fold in np.unique(folds.fold):
        ordered, in_fold = np.sort(margins(sample[:, fold])), folds.fold == fold
        sides = [np.searchsorted(ordered, margins(labels_only.held[in_fold]), side) for side in ("left", "right")]
        ranks[in_fold] = np.mean(sides, axis=0) / len(ordered)
    # However many labels there are, a difference of a few hundredths does not matter.
    error = max(np.sqrt((1 / weights.sum() + 1 / len(sample)) / 12), 0.013)
    return float(np.average(ranks, weights=weights) - 0.5), float(error)


def estimate_accuracy(held: np.ndarray, rounds: Rounds) -> Summary | str:
    """The accuracy of the held-out probabilities with Wilson's 90% interval, widened; or else why there is none."""
    evidence, folds, shares = rounds.evidence, rounds.evidence.folds, rounds.overall_shares()
    if folds.multi_label:
        return "scalecat makes none for several labels a document"
    if folds.holds_out_weak:
        return "a person has labelled too few documents, and weak labels are no truth"
    if (accuracy := held_out_accuracy(held, shares, evidence)) is None:
        return "no class has two labelled documents"
    if (unjudged := shares[~folds.truth.any(axis=0)].sum()) > constants.MOST_UNJUDGED:
        return f"classes with fewer than two labelled documents hold about {unjudged:.0%} of the pool"
    labels_only = rounds.mix_of(rounds.trail[0]["experts"].keys() - {"graph"})
    ease, error = _ease_of_labels(labels_only, shares, evidence)
    if abs(ease) > constants.ATYPICAL * error:
        return f"the labelled documents are {'clearer' if ease > 0 else 'harder'} cases than the pool's"

    variance, pull = max(accuracy * (1 - accuracy), 0), Z_90**2 / folds.held_weight(shares).sum()
    half_width = np.sqrt(pull * variance + pull**2 / 4)
    low, high = ((accuracy + pull / 2 + side * half_width) / (1 + pull) for side in (-1, 1))
    # A difference in ease that chance could explain may still be real. It moves the end that it threatens.
    shift = -constants.EASE_TO_ERRORS * ease * (1 - accuracy)
    return {
        "accuracy": accuracy,
        "low": float(max(0, low - constants.DRIFT * variance + min(shift, 0))),
        "high": float(min(1, high + constants.HEADROOM + max(shift, 0))),
        "level": 0.9,
        "labels": len(held),
        "largest_class": float(shares.max()),
        "labels_only": held_out_accuracy(at_shares(labels_only, shares, evidence)[1], shares, evidence),
    }


def suspects(model: Calibrated, evidence: Evidence, most: int = 10) -> list[tuple[int, int, float]]:
    """Labels that are likelier an error than right, to the fold that did not see them: position, class, confidence."""
    folds = evidence.folds
    if folds.multi_label or folds.holds_out_weak:
        return []
    n_classes, smoothing = folds.shape[1], model.model.doubt
    guesses, confidence, _ = decide(model.held)
    of_label = (model.held[folds.truth] - smoothing / n_classes) / (1 - smoothing)
    is_unlikely = of_label < constants.LABEL_ERROR / 2 / max(n_classes - 1, 1)
    wrong = np.flatnonzero(is_unlikely & (confidence >= constants.SUSPICIOUS))
    wrong = wrong[np.argsort(of_label[wrong], kind="stable")[:most]]
    return [(int(evidence.positions[folds.held[i]]), int(guesses[i]), float(confidence[i])) for i in wrong]


def _distil(evidence: Evidence, soft_labels: np.ndarray) -> Stage:
    """Logistic regression on the terms, fitted to the labels and to the sample's `soft_labels`."""
    folds, weights = evidence.folds, evidence.student_weight[..., None]
    rows = evidence.labelled.only(TERMS).followed_by(evidence.sample)
    labels = np.repeat(folds.labels[:, None], folds.shape[0], axis=1)
    targets = weights * np.concatenate([labels, soft_labels], dtype=np.float32)
    return fit_logistic(rows, targets, evidence.term_table, weights if folds.multi_label else None)


def student_and_teacher(rounds: Rounds) -> list[Calibrated]:
    """The model that needs only words and, if there is an encoder, the one that has its vectors too."""
    evidence, weights = rounds.evidence, rounds.weights()
    words, views = blend(rounds.word_stages, weights), embedded_among(evidence.labelled.views)
    if not views and evidence.hinted is None:
        return [calibrate(words, rounds)]
    experts = {"words": standardised(words, evidence)}
    if fits_dense(evidence.labelled[TERMS].shape[1], evidence.folds.shape):
        soft_labels = rounds.soft_labels(blend(rounds.stages, weights), rounds.shares())
        experts["student"] = standardised(_distil(evidence, soft_labels), evidence).first_fold()
    student = calibrate(mix_experts(experts, evidence.folds)[0], rounds)
    if not views:
        return [student]
    for view in views:
        latest = rounds.fitted.get(f"encoder, {view}") or rounds.fitted[f"encoder ridge, {view}"]
        experts[f"teacher, {view}"] = latest.first_fold()
        if names := rounds.fitted.get(f"names, {view}"):
            experts[f"names, {view}"] = names.first_fold()
    return [student, calibrate(mix_experts(experts, evidence.folds)[0], rounds)]


def _lost(student: np.ndarray, teacher: np.ndarray, multi_label: bool) -> np.ndarray:
    """The accuracy, or F1, that the teacher expects each document to lose if only the student reads it."""
    if not multi_label:
        return decide(teacher).confidence - teacher[np.arange(len(teacher)), decide(student).best]
    mistakes = (np.abs(2 * teacher - 1) * ((student >= 0.5) != (teacher >= 0.5))).sum(axis=1)
    return mistakes / max(2 * teacher.sum(axis=1).mean(), 1e-9)


class Threshold(NamedTuple):
    margin: float  # the encoders read a document on which the student's margin is below this
    share: float  # of the documents
    forgone: float = 0.0  # the accuracy, or F1, that the teacher expects to add if they read all


def choose_threshold(
    student: Calibrated, teacher: Calibrated, sample_weight: np.ndarray, least: float, most: float, tolerance: float
) -> Threshold:
    """The encoders read as few documents as bring the student within `tolerance` of what the teacher expects.

    `least` and `most` bound their share of the corpus. It is judged on the sample's reserved rows, each by its
    `sample_weight`, or without any on the held-out labels.
    """
    ours, theirs = (model.reserved if len(model.reserved) else model.held for model in (student, teacher))
    if len(ours) == 0:
        return Threshold(1.0, 1.0)
    margins = student.model.margins(ours)
    order = np.argsort(margins, kind="stable")
    weights = sample_weight[:: constants.RESERVE][order] if len(sample_weight) else np.ones(len(order))
    weights = weights.astype(float) / weights.sum(dtype=float)
    lost = weights * _lost(ours, theirs, bool(student.model.cut))[order]
    beyond = np.cumsum(lost[::-1])[::-1]  # what is lost if only the earlier rows are read
    needed = float(weights[beyond > tolerance].sum())
    share = min(1.0 if needed > constants.READ_ALL else max(needed, least), most, 1.0)
    if share == 1:
        return Threshold(1.0, 1.0)
    first_unread = np.searchsorted(np.cumsum(weights)[:-1], share, side="right")
    return Threshold(float(margins[order[first_unread]]), share, float(beyond[first_unread]))
