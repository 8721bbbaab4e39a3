"""An expert for labels that a single word can settle."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.pool import LabelledPool
from scalecat.learn.sequel.stage import Stage
from scalecat.learn.sequel.term_weights import fits_dense
from scalecat.linalg.conjugate import solve
from scalecat.linalg.products import dense, prepared, times, transposed_times

STEPS = 10  # of conjugate gradients


def ridge(X: sparse.csr_matrix, targets: np.ndarray, weights: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """A regression per column of `targets`, each with its own `weights` of rows and prior `variances` of terms."""

    def slopes(errors: np.ndarray) -> np.ndarray:
        return dense(transposed_times(X, prepared(weights * errors, X)))

    penalty = 1 / (variances + np.float32(1e-6))
    scale = 1 / (X.power(2).T @ weights + penalty)
    return solve(lambda W: slopes(dense(times(X, prepared(W, X)))) + penalty * W, slopes(targets), STEPS, scale)


def keyword_variances(X: sparse.csr_matrix, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Near 1 for the terms that go most with a label, and near 0 for most others. `X` holds presence."""
    total = weights.sum(axis=0)
    with_term, with_label, with_both = X.T @ weights, (weights * targets).sum(axis=0), X.T @ (weights * targets)
    spreads = (with_term * (1 - with_term / total) + 1) * (with_label * (1 - with_label / total) + 1)
    correlation = np.maximum(with_both - with_term * (with_label / total), 0) / np.sqrt(spreads)
    return (correlation / np.maximum(correlation.max(axis=0, initial=0), 1e-6)) ** 2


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
            of_sample = np.full(pool.sample.shape[:2], 1 / constants.STUDENT_LABEL_WEIGHT, np.float32)
            of_sample[:: constants.RESERVE, 1:] = 0  # so that the held-out chains meet these rows as new documents
            weights = np.vstack([weights, of_sample])
        used, n_terms = np.unique(X.indices), X.shape[1]
        X, is_dense = X[:, used], fits_dense(n_terms, chains.shape)
        with_constant = sparse.hstack([X, np.ones((X.shape[0], 1))], format="csr", dtype=np.float32)
        usual_square = np.float32(np.mean(X.data**2) if X.nnz else 1)
        parts, biases = [], []
        for chain in range(chains.shape[0]):
            own = targets[:, chain], weights[:, [chain]]
            variances = keyword_variances(X.sign(), *own) / (usual_square * np.float32(constants.TERM_RIDGE))
            solution = ridge(with_constant, *own, np.vstack([variances, np.ones((1, chains.shape[1]), np.float32)]))
            biases.append(solution[-1])
            parts.append(solution[:-1] if is_dense else sparse.csr_matrix(solution[:-1] * (variances > 1e-3)))
        to_all_terms = sparse.identity(n_terms, np.float32, "csc")[:, used]
        found = to_all_terms @ np.hstack(parts) if is_dense else (to_all_terms @ sparse.hstack(parts)).tocsr()
        return Stage(np.array(biases), {self.view: found})
