"""Experts that score each label on its own. Sequel's ridge regressions and naive Bayes do so already."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scalecat.features.views import EMBEDDED, REDUCED, TERMS
from scalecat.learn.multi_label import constants
from scalecat.learn.sequel.constants import RESERVE
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.experts import DenseRidge, Expert, NaiveBayes, TermRidge
from scalecat.learn.sequel.pool import LabelledPool
from scalecat.learn.sequel.stage import TERM_VECTORS, Rows, Stage
from scalecat.learn.sequel.term_weights import fits_dense
from scalecat.linalg.products import dense, prepared, times, transposed_times

PRESENCE = "presence"  # a view: 1 for each term that a document has


def with_presence(rows: Rows) -> Rows:
    """One word can settle a label however much else the document says, and unit length would dilute it."""
    terms: sparse.csr_matrix = rows[TERMS]
    return rows.plus(PRESENCE, terms.sign())


def ridge(X: sparse.csr_matrix, targets: np.ndarray, weights: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """A regression per column of `targets`, each with its own `weights` of rows and prior `variances` of terms."""

    def slopes(errors: np.ndarray) -> np.ndarray:
        return dense(transposed_times(X, prepared(weights * errors, X)))

    def inner(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->j", left, right) + np.float32(1e-20)

    penalty = 1 / (variances + np.float32(1e-6))
    scale = 1 / (X.power(2).T @ weights + penalty)
    residual = slopes(targets)
    solution, direction = np.zeros_like(residual), scale * residual
    size = inner(residual, direction)
    for _ in range(constants.STEPS):
        image = slopes(dense(times(X, prepared(direction, X)))) + penalty * direction
        step = size / inner(direction, image)
        solution += step * direction
        residual -= step * image
        scaled = scale * residual
        size, before = inner(residual, scaled), size
        direction = scaled + size / before * direction
    return solution


def keyword_variances(X: sparse.csr_matrix, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Near 1 for the terms that go most with a label, and near 0 for most others. `X` holds presence."""
    total = weights.sum(axis=0)
    with_term, with_label, with_both = X.T @ weights, (weights * targets).sum(axis=0), X.T @ (weights * targets)
    spreads = (with_term * (1 - with_term / total) + 1) * (with_label * (1 - with_label / total) + 1)
    correlation = np.maximum(with_both - with_term * (with_label / total), 0) / np.sqrt(spreads)
    return (correlation / np.maximum(correlation.max(axis=0, initial=0), 1e-6)) ** np.float32(constants.KEYWORD_POWER)


@dataclass(frozen=True)
class Keywords:
    """Ridge regression that leans on the few terms that go most with each label.

    The student is the same, fitted also to the sample's soft labels, where it meets terms that no label has.
    """

    name: str
    view: str
    is_student: bool = False

    def fit(self, evidence: Evidence, pool: LabelledPool | None) -> Stage | None:
        if self.is_student != (pool is not None):
            return None
        X: sparse.csr_matrix = evidence.labelled[self.view]
        chains = evidence.chains
        targets, weights = chains.targets, chains.balance
        if pool is not None:
            X, targets = sparse.vstack([X, evidence.sample[self.view]], format="csr"), np.vstack([targets, pool.sample])
            of_sample = np.full(pool.sample.shape[:2], 1 / constants.LABEL_WEIGHT, np.float32)
            of_sample[::RESERVE, 1:] = 0  # so that the held-out chains meet these rows as new documents
            weights = np.vstack([weights, of_sample])
        used, n_terms = np.unique(X.indices), X.shape[1]
        X, is_dense = X[:, used], fits_dense(n_terms, chains.shape)
        with_constant = sparse.hstack([X, np.ones((X.shape[0], 1))], format="csr", dtype=np.float32)
        usual_square = np.float32(np.mean(X.data**2) if X.nnz else 1)
        parts, biases = [], []
        for chain in range(chains.shape[0]):
            own = targets[:, chain], weights[:, [chain]]
            variances = keyword_variances(X.sign(), *own) / (usual_square * np.float32(constants.KEYWORD_RIDGE))
            solution = ridge(with_constant, *own, np.vstack([variances, np.ones((1, chains.shape[1]), np.float32)]))
            biases.append(solution[-1])
            parts.append(solution[:-1] if is_dense else sparse.csr_matrix(solution[:-1] * (variances > 1e-3)))
        to_all_terms = sparse.identity(n_terms, np.float32, "csc")[:, used]
        found = to_all_terms @ np.hstack(parts) if is_dense else (to_all_terms @ sparse.hstack(parts)).tocsr()
        return Stage(np.array(biases), {self.view: found})


@dataclass(frozen=True)
class PoolRidge:
    """Ridge regression of the labels and the pool's soft labels on a dense view, solved from the pool's sums."""

    name: str
    view: str

    def fit(self, evidence: Evidence, pool: LabelledPool | None) -> Stage | None:
        if pool is None:
            return None
        X, chains, of_pool = evidence.labelled[self.view], evidence.chains, pool.sums(self.view)
        (n_chains, n_labels), weights = chains.shape, []
        sums, sizes = of_pool.of(self.view), of_pool.sizes
        mean = np.vstack([X, evidence.sample[self.view]]).mean(axis=0)
        for chain in range(n_chains):
            own = slice(chain * n_labels, (chain + 1) * n_labels)
            targets, seen = constants.LABEL_WEIGHT * chains.targets[:, chain], X[chains.seen[:, chain]]
            gram = of_pool.grams[self.view] + constants.LABEL_WEIGHT * seen.T @ seen
            products = sums[:, own] + X.T @ targets - np.outer(mean, sizes[own] + targets.sum(axis=0))
            penalty = constants.POOL_RIDGE * np.trace(gram) / max(len(gram), 1) + 1e-6
            weights.append(np.linalg.solve(gram + penalty * np.eye(len(gram)), products))
        return Stage(np.zeros(chains.shape, np.float32), {self.view: np.hstack(weights).astype(np.float32)})


def word_experts(evidence: Evidence) -> list[Expert]:
    """Those that can score any document without the encoder."""
    experts: list[Expert] = [TermRidge("term ridge", TERMS), DenseRidge("dense ridge", REDUCED)]
    experts += [Keywords("keywords", PRESENCE), NaiveBayes("naive Bayes", TERMS), PoolRidge("pool ridge", REDUCED)]
    experts += [Keywords("student", TERMS, is_student=True), Keywords("keyword student", PRESENCE, is_student=True)]
    if TERM_VECTORS in evidence.labelled.views:
        experts += [DenseRidge("term vector ridge", TERM_VECTORS), PoolRidge("term vectors", TERM_VECTORS)]
    return experts


def encoder_experts(evidence: Evidence) -> list[Expert]:
    if EMBEDDED not in evidence.labelled.views:
        return []
    return [DenseRidge("encoder ridge", EMBEDDED), PoolRidge("encoder", EMBEDDED)]
