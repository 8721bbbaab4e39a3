"""The student learns from the encoder's teaching to do with terms alone, and calls the encoder when it is unsure."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from scalecat.embed.encoder import Encoder
from scalecat.features.views import READ, TERMS, TEXT, Views, embedded_among, embedded_views, text_to_read
from scalecat.learn.outcome import decide, margins
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.calibration import Calibrated
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.logistic import fit_stage
from scalecat.learn.sequel.mixing import ScoredStage, blend, mix_experts, standardised
from scalecat.learn.sequel.model import Model
from scalecat.learn.sequel.rounds import Rounds
from scalecat.learn.sequel.stage import Rows, Stage
from scalecat.learn.sequel.term_weights import fits_dense


def distil(evidence: Evidence, taught: np.ndarray) -> Stage:
    """Logistic regression on the terms, fitted to the labels and to the sample's `taught` probabilities."""
    chains, terms = evidence.chains, sparse.vstack([evidence.labelled[TERMS], evidence.sample[TERMS]], format="csr")
    of_sample = np.ones(taught.shape[:2], np.float32)
    of_sample[:: constants.RESERVE, 1:] = 0  # so that the held-out chains meet these rows as new documents
    weights = np.concatenate([np.float32(constants.STUDENT_LABEL_WEIGHT) * chains.seen, of_sample])[..., None]
    targets = weights * np.concatenate([chains.targets, taught])
    return fit_stage(Rows({TERMS: terms}), targets, evidence.term_table, {}, weights if chains.multi_label else None)


def student_and_teacher(rounds: Rounds, shares: np.ndarray) -> list[ScoredStage]:
    """The stage that needs only words and, if there is an encoder, the one that has its vectors too."""
    evidence, weights = rounds.evidence, rounds.weights()
    words = blend(rounds.word_stages, weights)
    if not rounds.encoder_experts and not evidence.hints:
        return [words]
    experts = {"words": standardised(words, evidence)}
    if fits_dense(evidence.labelled[TERMS].shape[1], evidence.chains.shape):
        taught = rounds.soft_labels(blend(rounds.stages, weights), shares)
        experts["student"] = standardised(distil(evidence, taught), evidence).first_chain()
    student, _ = mix_experts(experts, evidence.chains)
    if not rounds.encoder_experts:
        return [student]
    for view in embedded_among(evidence.labelled.views):
        kind = "encoder" if f"encoder, {view}" in rounds.fitted else "encoder ridge"
        experts[f"teacher, {view}"] = rounds.fitted[f"{kind}, {view}"].first_chain()
        if names := rounds.fitted.get(f"names, {view}"):
            experts[f"names, {view}"] = names.first_chain()
    return [student, mix_experts(experts, evidence.chains)[0]]


def sureness(probabilities: np.ndarray, multi_label: bool) -> np.ndarray:
    """The lead of the best class. With several labels, it falls from 1 with the number of mistakes to expect."""
    return 1 / (1 + np.minimum(probabilities, 1 - probabilities).sum(axis=1)) if multi_label else margins(probabilities)


def _lost(student: np.ndarray, teacher: np.ndarray, multi_label: bool) -> np.ndarray:
    """The accuracy, or F1, that the teacher expects each document to lose if only the student reads it."""
    if not multi_label:
        return decide(teacher).confidence - teacher[np.arange(len(teacher)), decide(student).best]
    mistakes = (np.abs(2 * teacher - 1) * ((student >= 0.5) != (teacher >= 0.5))).sum(axis=1)
    return mistakes / max(2 * teacher.sum(axis=1).mean(), 1e-9)


@dataclass(frozen=True)
class Handover:
    margin: float = 0.0  # the encoders read a document of which the student is less sure than this
    share: float = 0.0  # of the documents
    forgone: float = 0.0  # the accuracy, or F1, that the teacher expects to add if they read all


def choose_margin(
    student: Calibrated, teacher: Calibrated, shares: tuple[float, float], tolerance: float, with_labels: bool = True
) -> Handover:
    """The encoders read as few documents as bring the student within `tolerance` of what the teacher expects.

    `shares` are the least and the most. The held-out labels count as new documents, unless they are not typical.
    """
    own, taught = (np.vstack([m.held, m.reserved]) if with_labels else m.reserved for m in (student, teacher))
    if len(own) == 0:  # with nothing to judge by, it reads them all
        return Handover(1.0, 1.0)
    multi_label = bool(student.model.cut)
    margin = sureness(own, multi_label)
    lost = _lost(own, taught, multi_label)[np.argsort(margin, kind="stable")]
    beyond = np.append(np.cumsum(lost[::-1])[::-1] / len(lost), 0)  # what is lost if only so many are read
    needed = float(np.mean(beyond[:-1] > tolerance))
    share = min(1.0 if needed > constants.READ_ALL else max(needed, shares[0]), shares[1], 1.0)
    forgone = float(beyond[round(share * len(lost))])
    return Handover(float(np.quantile(margin, share)) if share < 1 else 1.0, share, forgone)


@dataclass(frozen=True)
class Cascade:
    """A scorer. The margin is fixed and a vector depends on no other text, so a result does not depend on its block."""

    student: Model
    teacher: Model
    encoders: list[Encoder]
    margin: float

    def __call__(self, views: Views) -> np.ndarray:
        probabilities = self.student(views)
        if TEXT not in views or len(probabilities) == 0:
            return probabilities
        unsure = np.flatnonzero(sureness(probabilities, bool(self.student.cut)) < self.margin)
        texts = [(text or "").strip() for text in pc.take(text_to_read(views), unsure).to_pylist()]
        if rows := [row for row, text in zip(unsure, texts) if text]:
            distinct = list(dict.fromkeys(filter(None, texts)))
            places = {text: place for place, text in enumerate(distinct)}
            chosen = {name: block[rows] for name, block in views.items() if name not in (TEXT, READ)}
            for view, encoder in zip(embedded_views(len(self.encoders)), self.encoders):
                chosen[view] = encoder.encode(distinct)[[places[text] for text in texts if text]]
            probabilities[rows] = self.teacher(chosen)
        return probabilities
