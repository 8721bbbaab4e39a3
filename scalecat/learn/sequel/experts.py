"""The models that a stage mixes. Each is fitted for all chains at once."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone

from scalecat.features.views import REDUCED, TERMS, embedded_among
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.keywords import Keywords
from scalecat.learn.sequel.mixing import ScoredStage
from scalecat.learn.sequel.pool import LabelledPool
from scalecat.learn.sequel.stage import PRESENCE, TERM_VECTORS, Stage
from scalecat.learn.sequel.term_weights import term_weights
from scalecat.linalg.conjugate import solve
from scalecat.linalg.types import is_sparse
from scalecat.runtime.blocks import stack


class Expert(Protocol):
    """It has a weight in `constants.PRIOR_MIX` under its name, up to any comma."""

    @property
    def name(self) -> str: ...

    def fit(self, evidence: Evidence, pool: LabelledPool | None) -> Stage | ScoredStage | None:
        """`pool` is None in round 0. An expert that has nothing new to learn from returns None."""


@dataclass(frozen=True)
class TermRidge:
    """Ridge regression of the labels on a sparse view with balanced classes, by conjugate gradients in the dual."""

    name: str
    view: str

    def fit(self, evidence: Evidence, pool: LabelledPool | None) -> Stage | None:
        if pool is not None:
            return None
        X: sparse.csr_matrix = evidence.labelled[self.view]
        chains = evidence.chains
        n_rows, n_classes = X.shape[0], chains.shape[1]
        used = X[:, np.unique(X.indices)]
        root = np.repeat(np.sqrt(chains.balance), n_classes, axis=1)

        def times(direction: np.ndarray) -> np.ndarray:
            weighted = root * direction
            return root * (used @ (used.T @ weighted) + weighted.sum(axis=0)) + constants.TERM_RIDGE * direction

        dual = root * solve(times, root * chains.targets.reshape(n_rows, -1), 40)
        by_term = X.T.tocsr()
        weights = term_weights(lambda terms: by_term[terms] @ dual, X.shape[1], chains.shape)
        return Stage(dual.sum(axis=0).reshape(chains.shape), {self.view: weights})


@dataclass(frozen=True)
class DenseRidge:
    """Ridge regression of the labels on a dense view with balanced classes."""

    name: str
    view: str

    def fit(self, evidence: Evidence, pool: LabelledPool | None) -> Stage | None:
        if pool is not None:
            return None
        X, chains = evidence.labelled[self.view], evidence.chains
        X = np.column_stack([X, np.full(len(X), constants.INTERCEPT, np.float32)])
        penalty = constants.DENSE_RIDGE * np.eye(X.shape[1])
        solved = [np.linalg.solve((X.T * w) @ X + penalty, (X.T * w) @ chains.targets[:, 0]) for w in chains.balance.T]
        weights = np.hstack(solved).astype(np.float32)
        return Stage(constants.INTERCEPT * weights[-1].reshape(chains.shape), {self.view: weights[:-1]})


def _weight_in_one_document(X: sparse.csr_matrix) -> np.ndarray:
    """Each term's usual weight where it occurs. A term that is absent counts as those that occur once."""
    frequency, sums = (np.bincount(X.indices, weights, X.shape[1]) for weights in (None, X.data))
    once = sums[frequency == 1]
    return np.where(frequency > 0, sums / np.maximum(frequency, 1), once.sum() / max(len(once), 1)).astype(np.float32)


@dataclass(frozen=True)
class NaiveBayes:
    """On the pool's terms. It is smoothed towards a background, so small classes are smoothed no more than large."""

    name: str
    view: str

    def fit(self, evidence: Evidence, pool: LabelledPool | None) -> Stage | None:
        if pool is None:
            return None
        X, chains = evidence.labelled[self.view], evidence.chains
        targets, counts = constants.LABEL_WEIGHT * chains.targets.reshape(X.shape[0], -1), pool.whole.of(self.view)
        counts = counts + X.T @ (sparse.csr_matrix(targets) if is_sparse(counts) else targets)
        counts = counts.maximum(0).tocsr() if is_sparse(counts) else np.maximum(counts, 0, out=counts)
        total = np.asarray(counts[:, : chains.shape[1]].sum(axis=1)).ravel()
        background = constants.SMOOTHING / 2 * (total / max(total.sum(), 1e-9) + 1 / len(total))
        per_class = (1 - constants.SMOOTHING) / (np.asarray(counts.sum(axis=0)).ravel() + 1e-9)
        # A document of the pool would otherwise vouch for its own soft label, through terms that only it has.
        discount = constants.DISCOUNT * _weight_in_one_document(evidence.sample[self.view])

        def log_ratios(terms: slice) -> np.ndarray:
            own = counts[terms].toarray() if is_sparse(counts) else counts[terms]
            ratios = np.maximum(own - discount[terms, None], 0) * per_class
            ratios /= background[terms, None]
            return np.log1p(ratios, out=ratios)

        weights = term_weights(log_ratios, X.shape[1], chains.shape)
        return Stage(np.zeros(chains.shape, np.float32), {self.view: weights})


@dataclass(frozen=True)
class Discriminant:
    """Linear discriminant analysis of the pool in a dense view, with a shrunken covariance."""

    name: str
    view: str

    def fit(self, evidence: Evidence, pool: LabelledPool | None) -> Stage | None:
        if pool is None:
            return None
        X, chains = evidence.labelled[self.view], evidence.chains
        of_pool = pool.sums(self.view)
        (n_chains, n_classes), weights, biases = chains.shape, [], []
        for chain in range(n_chains):
            own = slice(chain * n_classes, (chain + 1) * n_classes)
            targets, seen = constants.LABEL_WEIGHT * chains.targets[:, chain], X[chains.seen[:, chain]]
            sums, sizes = of_pool.of(self.view)[:, own] + X.T @ targets, of_pool.sizes[own] + targets.sum(axis=0)
            means = sums / sizes
            within = (of_pool.grams[self.view] + constants.LABEL_WEIGHT * seen.T @ seen - sums @ means.T) / sizes.sum()
            ridge = constants.SHRINKAGE * np.trace(within) / max(len(within), 1) + 1e-6
            weights.append(np.linalg.solve(within + ridge * np.eye(len(within)), means))
            biases.append(-(weights[-1] * means).sum(axis=0) / 2)
        return Stage(np.array(biases, np.float32), {self.view: np.hstack(weights).astype(np.float32)})


@dataclass(frozen=True)
class GivenClassifier:
    """The user's classifier, a clone per chain: on the labels alone, or with the pool's sample as it was labelled."""

    name: str
    classifier: BaseEstimator
    with_sample: bool

    def fit(self, evidence: Evidence, pool: LabelledPool | None) -> Stage | None:
        if self.with_sample != (pool is not None):
            return None
        X, codes = evidence.labelled.for_classifier, evidence.chains.codes
        if pool is not None:
            X, codes = stack([X, evidence.sample.for_classifier]), np.vstack([codes, pool.sample.argmax(axis=2)])
        fitted = [clone(self.classifier).fit(X[column >= 0], column[column >= 0]) for column in codes.T]
        return Stage(np.zeros(evidence.chains.shape, np.float32), classifiers=[(1.0, fitted)])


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
            targets, seen = constants.STUDENT_LABEL_WEIGHT * chains.targets[:, chain], X[chains.seen[:, chain]]
            gram = of_pool.grams[self.view] + constants.STUDENT_LABEL_WEIGHT * seen.T @ seen
            products = sums[:, own] + X.T @ targets - np.outer(mean, sizes[own] + targets.sum(axis=0))
            penalty = constants.SHRINKAGE * np.trace(gram) / max(len(gram), 1) + 1e-6
            weights.append(np.linalg.solve(gram + penalty * np.eye(len(gram)), products))
        return Stage(np.zeros(chains.shape, np.float32), {self.view: np.hstack(weights).astype(np.float32)})


@dataclass(frozen=True)
class Graph:
    """Labels spread between similar documents. It scores only the sample, so it teaches and is no part of the model."""

    name: str

    def fit(self, evidence: Evidence, pool: LabelledPool | None) -> ScoredStage | None:
        if pool is not None:
            return None
        chains, n_labels, mass = evidence.chains, len(evidence.labelled), evidence.mass
        scores = np.log(mass / (mass.sum(axis=2, keepdims=True) + 1e-30) + constants.GRAPH_FLOOR)
        nothing = Stage(np.zeros(chains.shape, np.float32))
        return ScoredStage(nothing, scores[n_labels:], scores[chains.held, chains.fold])


@dataclass(frozen=True)
class Names:
    """The cosine of a document to each class's name. It needs no label."""

    name: str
    view: str

    def fit(self, evidence: Evidence, pool: LabelledPool | None) -> Stage | None:
        if pool is not None or self.view not in evidence.names:
            return None
        n_chains, weights = evidence.chains.shape[0], evidence.names[self.view].T.astype(np.float32)
        usual = np.vstack([evidence.labelled[self.view], evidence.sample[self.view]]).mean(axis=0) @ weights
        return Stage(np.tile(-usual, (n_chains, 1)), {self.view: np.tile(weights, n_chains)})


def experts_for(evidence: Evidence, classifier: BaseEstimator | None) -> tuple[list[Expert], list[Expert]]:
    """The experts that can score any document by its words, and those that need the encoder."""
    views, multi_label = evidence.labelled.views, evidence.chains.multi_label
    on_pool = PoolRidge if multi_label else Discriminant  # a discriminant needs classes that exclude one another
    words: list[Expert] = [TermRidge("term ridge", TERMS), NaiveBayes("naive Bayes", TERMS)]
    if classifier is None:
        words += [DenseRidge("dense ridge", REDUCED), on_pool("discriminant", REDUCED)]
    else:
        words.append(GivenClassifier("dense ridge", classifier, with_sample=False))
        words.append(GivenClassifier("discriminant", classifier, with_sample=True))
    if TERM_VECTORS in views:
        words.append(on_pool("term vectors", TERM_VECTORS))
    if multi_label:
        words += [Keywords("keywords", PRESENCE), Keywords("keyword student", PRESENCE, is_student=True)]
        words.append(Keywords("term student", TERMS, is_student=True))
    encoder: list[Expert] = []
    for view in embedded_among(views):
        encoder += [DenseRidge(f"encoder ridge, {view}", view), on_pool(f"encoder, {view}", view)]
        encoder.append(Names(f"names, {view}", view))
    if encoder and not multi_label:
        encoder.append(Graph("graph"))
    return words, encoder
