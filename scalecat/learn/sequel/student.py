"""The student learns from the encoder's teaching to do with terms alone, and calls the encoder when it is unsure."""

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
from scalecat.learn.sequel.logistic import fit_logistic
from scalecat.learn.sequel.mixing import Scored, blend, mix_experts, standardised
from scalecat.learn.sequel.rounds import Rounds, sample_probabilities
from scalecat.learn.sequel.stage import Stage
from scalecat.linalg.products import dense, prepared, times, transposed_times
from scalecat.store.declared import Summary


def distil(evidence: Evidence, taught: np.ndarray) -> Stage:
    """Logistic regression on the terms, fitted to the labels and to the sample's `taught` probabilities.

    A term's weights are its own plus a linear function of its pretrained vector, so synonyms share what is learnt.
    """
    chains, table = evidence.chains, evidence.term_table
    assert table is not None
    X = sparse.vstack([evidence.labelled[TERMS], evidence.sample[TERMS]], format="csr")
    taught = taught.copy()
    taught[:: constants.RESERVE, 1:] = 0  # so that the held-out chains meet these rows as new documents
    targets = np.concatenate([constants.STUDENT_LABEL_WEIGHT * chains.targets, taught])
    table, n_terms, n_shared = np.float32(constants.SHARING) * table, X.shape[1], len(table)

    def on_terms(parameters: np.ndarray) -> np.ndarray:
        parameters = parameters.reshape(len(parameters), -1)
        weights = parameters[:n_terms].copy()
        weights[:n_shared] += table @ parameters[n_terms:]
        return weights

    def scores(parameters: np.ndarray) -> np.ndarray:
        return dense(times(X, prepared(on_terms(parameters), X))).reshape(targets.shape)

    def slopes(errors: np.ndarray) -> np.ndarray:
        of_terms = dense(transposed_times(X, prepared(errors.reshape(len(errors), -1), X)))
        return np.vstack([of_terms, table.T @ of_terms[:n_shared]]).reshape(-1, *chains.shape)

    usage = X.multiply(X).T @ targets[:, 0].sum(axis=1)
    usage = np.concatenate([usage, usage[:n_shared] @ table**2])
    parameters = fit_logistic(scores, slopes, targets, usage, constants.STUDENT_RIDGE, constants.STUDENT_STEPS)
    return Stage(np.zeros(chains.shape, np.float32), {TERMS: on_terms(parameters)})


def student_and_teacher(rounds: Rounds, shares: np.ndarray) -> tuple[Scored, Scored]:
    """The model that needs only words, and the one that has the encoder's vectors too."""
    evidence, weights = rounds.evidence, rounds.weights()
    experts = {"words": standardised(blend(rounds.word_stages, weights), evidence)}
    if evidence.term_table is not None:
        taught = sample_probabilities(blend(rounds.stages, weights), shares, evidence)
        experts["student"] = standardised(distil(evidence, taught), evidence).first_chain()
    student, _ = mix_experts(experts, evidence.chains)
    experts["teacher's encoder"] = rounds.fitted.get("encoder", rounds.fitted["encoder ridge"]).first_chain()
    return student, mix_experts(experts, evidence.chains)[0]


def _choose_margin(student: np.ndarray, teacher: np.ndarray, tokens_per_document: float) -> tuple[float, float]:
    """The margin below which the encoder reads a document, and the share of documents that this is.

    Both sets of probabilities are for documents that are new to the student. The encoder reads as few as
    bring the student within `TOLERANCE` of the accuracy that the teacher expects, inside the budget.
    """
    margin = margins(student)
    order = np.argsort(margin, kind="stable")
    lost = decide(teacher).confidence - teacher[np.arange(len(teacher)), decide(student).best]
    still_lost = np.cumsum(lost[order][::-1])[::-1] / len(lost)
    needed = float(np.mean(still_lost > constants.TOLERANCE))
    least, most = (min(tokens / tokens_per_document, 1) for tokens in constants.PREDICTION_TOKENS)
    share = min(max(needed, least), most)
    return (float(np.quantile(margin, share)) if share < 1 else 1.0), float(share)


def plan_cascade(
    student: Calibrated, teacher: Calibrated, evidence: Evidence, tokens_per_document: float
) -> tuple[Summary | None, np.ndarray, float]:
    """What a `Cascade` needs, the held-out labels' probabilities under it, and the share that it encodes.

    Where the held-out labels find the student as good as its teacher, the encoder reads the least share. It is still
    needed for documents whose words the student has never met. With nothing to judge by, it reads them all.
    """
    chains = evidence.chains
    losses = [chains.log_loss(np.log(model.held), chains.weights()) for model in (student, teacher)]
    new = [np.vstack([model.held, model.reserved]) for model in (student, teacher)]
    better = new[0] if losses[0] < losses[1] else new[1]
    margin, share = _choose_margin(new[0], better, tokens_per_document) if len(better) else (1.0, 1.0)
    held = np.where((margins(student.held) < margin)[:, None], teacher.held, student.held)
    stage = teacher.stage.on_terms(evidence.term_table)
    return {"stage": vars(stage), "doubt": teacher.doubt, "margin": margin}, held, share


@dataclass(frozen=True)
class Cascade:
    """A scorer. The margin is fixed and each text is encoded alone, so a result does not depend on its block."""

    student: Scorer
    teacher: Scorer
    encoder: Encoder
    margin: float

    def __call__(self, views: Views) -> np.ndarray:
        probabilities = self.student(views)
        if TEXT not in views or len(probabilities) == 0:
            return probabilities
        unsure = np.flatnonzero(margins(probabilities) < self.margin)
        texts = [(text or "").strip() for text in pc.take(views[TEXT], unsure).to_pylist()]
        if rows := [row for row, text in zip(unsure, texts) if text]:
            distinct = list(dict.fromkeys(filter(None, texts)))
            vectors = dict(zip(distinct, self.encoder.encode(distinct)))
            chosen = {name: block[rows] for name, block in views.items() if name != TEXT}
            chosen[EMBEDDED] = np.array([vectors[text] for text in texts if text])
            probabilities[rows] = self.teacher(chosen)
        return probabilities
