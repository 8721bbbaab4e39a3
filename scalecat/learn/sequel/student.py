"""The student learns from the encoder's teaching to do with terms alone, and calls the encoder when it is unsure."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from scalecat.embed.encoder import Encoder
from scalecat.features.views import EMBEDDED, TERMS, TEXT, Views
from scalecat.learn.base import Scorer
from scalecat.learn.outcome import decide, margins
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.calibration import Calibrated
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.logistic import fit_stage
from scalecat.learn.sequel.mixing import ScoredStage, blend, mix_experts, standardised
from scalecat.learn.sequel.rounds import Rounds, sample_probabilities
from scalecat.learn.sequel.stage import Rows, Stage


def distil(evidence: Evidence, taught: np.ndarray) -> Stage:
    """Logistic regression on the terms, fitted to the labels and to the sample's `taught` probabilities."""
    terms = sparse.vstack([evidence.labelled[TERMS], evidence.sample[TERMS]], format="csr")
    taught = taught.copy()
    taught[:: constants.RESERVE, 1:] = 0  # so that the held-out chains meet these rows as new documents
    targets = np.concatenate([constants.STUDENT_LABEL_WEIGHT * evidence.chains.targets, taught])
    return fit_stage(Rows({TERMS: terms}), targets, evidence.term_table, {})


def student_and_teacher(rounds: Rounds, shares: np.ndarray) -> tuple[ScoredStage, ScoredStage]:
    """The model that needs only words, and the one that has the encoder's vectors too."""
    evidence, weights = rounds.evidence, rounds.weights()
    experts = {"words": standardised(blend(rounds.word_stages, weights), evidence)}
    if evidence.term_table is not None:
        taught = sample_probabilities(blend(rounds.stages, weights), shares, evidence)
        experts["student"] = standardised(distil(evidence, taught), evidence).first_chain()
    student, _ = mix_experts(experts, evidence.chains)
    experts["teacher's encoder"] = rounds.fitted.get("encoder", rounds.fitted["encoder ridge"]).first_chain()
    return student, mix_experts(experts, evidence.chains)[0]


def choose_margin(
    student: np.ndarray, teacher: np.ndarray, tokens_per_document: float, tolerance: float
) -> tuple[float, float]:
    """The margin below which the encoder reads a document, and the share of documents that this is.

    Both sets of probabilities are for documents that are new to the student. The encoder reads as few as
    bring the student within `tolerance` of the accuracy that the teacher expects, inside the budget.
    """
    if len(student) == 0:  # with nothing to judge by, it reads them all
        return 1.0, 1.0
    lost = decide(teacher).confidence - teacher[np.arange(len(teacher)), decide(student).best]
    return margin_within_budget(margins(student), lost, tokens_per_document, tolerance)


def margin_within_budget(
    margin: np.ndarray, lost: np.ndarray, tokens_per_document: float, tolerance: float
) -> tuple[float, float]:
    """`lost` is what each document is expected to lose if the encoder does not read it."""
    order = np.argsort(margin, kind="stable")
    still_lost = np.cumsum(lost[order][::-1])[::-1] / len(lost)
    needed = float(np.mean(still_lost > tolerance))
    least, most = (min(tokens / tokens_per_document, 1) for tokens in constants.PREDICTION_TOKENS)
    share = min(max(needed, least), most)
    return (float(np.quantile(margin, share)) if share < 1 else 1.0), float(share)


def plan_cascade(
    student: Calibrated, teacher: Calibrated, evidence: Evidence, tokens_per_document: float
) -> tuple[float, float]:
    """`choose_margin` on the held-out labels and the reserved rows.

    Where the held-out labels find the student as good as its teacher, the encoder reads the least share. It is still
    needed for documents whose words the student has never met.
    """
    chains = evidence.chains
    losses = [chains.log_loss(np.log(model.held), chains.weights()) for model in (student, teacher)]
    new = [np.vstack([model.held, model.reserved]) for model in (student, teacher)]
    return choose_margin(new[0], new[0] if losses[0] < losses[1] else new[1], tokens_per_document, constants.TOLERANCE)


@dataclass(frozen=True)
class Cascade:
    """A scorer. The margin is fixed and each text is encoded alone, so a result does not depend on its block."""

    student: Scorer
    teacher: Scorer
    encoder: Encoder
    margin: float
    margins_of: Callable[[np.ndarray], np.ndarray] = margins

    def __call__(self, views: Views) -> np.ndarray:
        probabilities = self.student(views)
        if TEXT not in views or len(probabilities) == 0:
            return probabilities
        unsure = np.flatnonzero(self.margins_of(probabilities) < self.margin)
        texts = [(text or "").strip() for text in pc.take(views[TEXT], unsure).to_pylist()]
        if rows := [row for row, text in zip(unsure, texts) if text]:
            distinct = list(dict.fromkeys(filter(None, texts)))
            vectors = dict(zip(distinct, self.encoder.encode(distinct)))
            chosen = {name: block[rows] for name, block in views.items() if name != TEXT}
            chosen[EMBEDDED] = np.array([vectors[text] for text in texts if text])
            probabilities[rows] = self.teacher(chosen)
        return probabilities
