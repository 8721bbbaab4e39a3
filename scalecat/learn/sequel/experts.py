"""The models that a stage mixes, and the sums of the pool that they learn from. Each is fitted for all folds at once.

An expert is a function of a view's name and the evidence. One that learns from the pool also takes that, as the last
stage labelled it. Its weight is in `constants.PRIOR_MIX` under its name, up to any comma.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone

from scalecat.features.views import REDUCED, TERMS, Views, embedded_among, together
from scalecat.learn.base import pool_mask
from scalecat.learn.outcome import softmax
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.mixing import ScoredStage
from scalecat.learn.sequel.model import PRESENCE, TERM_VECTORS, Model, Rows, Stage, fits_dense, term_weights
from scalecat.learn.sequel.regression import Product, ridge, solve
from scalecat.linalg.products import Operand, SparseSums, dense, prepared, transposed_times
from scalecat.linalg.types import Block, is_sparse
from scalecat.runtime.blocks import stack
from scalecat.runtime.passes import PLACE, Place, add, reduce_blocks, sliced
from scalecat.runtime.workspace import remembered
from scalecat.store.declared import Summary

Experts = Iterator[tuple[str, Stage | ScoredStage]]  # by name. They are fitted one at a time, which spares memory
CONFIDENT = 0.9  # only for the count that is shown


@dataclass(frozen=True)
class Sums:
    """Of some documents. Each counts towards a class by its probability of that class."""

    by_class: dict[str, Operand | SparseSums]  # per view: (columns, folds * classes)
    grams: dict[str, np.ndarray]  # per dense view
    sizes: np.ndarray  # (folds * classes,)
    documents: int
    confident: int

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(**add(vars(self), vars(other)))

    def of(self, view: str) -> Block:
        total = self.by_class[view]
        return total.matrix if isinstance(total, SparseSums) else dense(total)


@dataclass(frozen=True)
class LabelledPool:
    """The pool as a stage labelled it."""

    whole: Sums  # in the views that every document has
    of_sample: Sums  # in all views
    sample: np.ndarray  # the sample's probabilities: (sample, folds, classes)

    def sums(self, view: str) -> Sums:
        """Of as many documents as have this view."""
        return self.whole if view in self.whole.by_class else self.of_sample


def _sums(rows: Rows, probabilities: np.ndarray) -> Sums:
    soft = probabilities.reshape(len(rows), probabilities.shape[1] * probabilities.shape[2])
    by_class: dict[str, Operand | SparseSums] = {}
    for name, view in rows.views.items():
        if is_sparse(view) and not fits_dense(view.shape[1], probabilities.shape[1:]):
            # A probability below the rate of label errors says nothing, and would make the sums dense.
            telling = sparse.csr_matrix(np.where(soft < constants.LABEL_ERROR, 0, soft))
            by_class[name] = SparseSums((view.T @ telling).tocsr())
        else:
            by_class[name] = transposed_times(view, prepared(soft, view))
    grams = {name: view.T @ view for name, view in rows.views.items() if not is_sparse(view)}
    confident = int((probabilities[:, 0] >= CONFIDENT).sum())
    return Sums(by_class, grams, soft.sum(axis=0, dtype=np.float64), len(rows), confident)


def _block_sums(views: Views, labeller: Model, link: Product, left_out: np.ndarray, place: Place) -> Sums:
    """`link` turns scores into probabilities."""
    rows = Rows.of(views, labeller.prefixes)
    wanted = pool_mask(left_out, place, len(rows))
    if labeller.gate:
        wanted &= softmax(labeller.gate.scores(rows))[:, 0, -1] <= 0.5
    if not wanted.all():
        rows = rows.take(np.flatnonzero(wanted))
    return _sums(rows, link(labeller.stage.scores(rows)))


def label_pool(name: str, evidence: Evidence, sample: np.ndarray, labeller: Callable[[], Stage]) -> LabelledPool:
    """The sample has the probabilities `sample`. In one pass, the stage that `labeller` makes labels the rest."""
    training, of_sample = evidence.training, _sums(evidence.sample, sample)
    grams = {view: gram for view, gram in of_sample.grams.items() if view in training.views}
    whole = replace(of_sample, by_class={view: of_sample.by_class[view] for view in training.views}, grams=grams)
    if training.pool_size > len(evidence.sample_rows):
        views, stage = together({view: matrix.blocks for view, matrix in training.views.items()}), labeller()
        gate, left_out = evidence.gate, np.union1d(training.labels.rows, evidence.sample_rows)

        def run() -> Summary:
            labelling = Model(stage.for_many_blocks(), evidence.prefixes, gate=gate), evidence.folds.probabilities
            in_pieces, size = sliced(_block_sums, stage.bias.size), 4 * stage.bias.size * training.views[TERMS].shape[1]
            total = whole + reduce_blocks(name, in_pieces, [views], *labelling, left_out, PLACE, result_bytes=size)
            return vars(replace(total, by_class={view: total.of(view) for view in total.by_class}))

        whole = Sums(**remembered(name, views, (vars(stage), gate and vars(gate), left_out), run))
    return LabelledPool(whole, of_sample, sample)


def term_ridge(view: str, evidence: Evidence) -> Stage:
    """Ridge regression of the labels on a sparse view with balanced classes, by conjugate gradients in the dual."""
    X: sparse.csr_matrix = evidence.labelled[view]
    folds = evidence.folds
    used = X[:, np.unique(X.indices)]
    root = np.repeat(np.sqrt(folds.balanced_weight), folds.shape[1], axis=1)

    def times(direction: np.ndarray) -> np.ndarray:
        weighted = root * direction
        return root * (used @ (used.T @ weighted) + weighted.sum(axis=0)) + constants.RIDGE * direction

    dual = root * solve(times, root * np.tile(folds.labels, folds.shape[0]), 20)
    by_term = X.T.tocsr()
    weights = term_weights(lambda terms: by_term[terms] @ dual, X.shape[1], folds.shape)
    return Stage(dual.sum(axis=0).reshape(folds.shape), {view: weights})


def dense_ridge(view: str, evidence: Evidence) -> Stage:
    """Ridge regression of the labels on a dense view with balanced classes."""
    X, folds = evidence.labelled[view], evidence.folds
    X = np.column_stack([X, np.ones(len(X), np.float32)])
    penalty = constants.RIDGE * np.eye(X.shape[1])
    solved = [np.linalg.solve((X.T * w) @ X + penalty, (X.T * w) @ folds.labels) for w in folds.balanced_weight.T]
    weights = np.hstack(solved).astype(np.float32)
    return Stage(weights[-1].reshape(folds.shape), {view: weights[:-1]})


def name_cosines(view: str, evidence: Evidence) -> Stage:
    """The cosine of a document to each class's name. It needs no label."""
    n_folds, weights = evidence.folds.shape[0], evidence.names[view].T.astype(np.float32)
    usual = np.vstack([evidence.labelled[view], evidence.sample[view]]).mean(axis=0) @ weights
    return Stage(np.tile(-usual, (n_folds, 1)), {view: np.tile(weights, n_folds)})


def label_spreading(evidence: Evidence) -> ScoredStage:
    """It scores only the sample, so it teaches and is no part of the model."""
    folds, mass = evidence.folds, evidence.mass
    scores = np.log(mass / (mass.sum(axis=2, keepdims=True) + 1e-30) + 1e-3)
    nothing = Stage(np.zeros(folds.shape, np.float32))
    return ScoredStage(nothing, scores[len(evidence.labelled) :], scores[folds.held, folds.fold])


def _weight_in_one_document(X: sparse.csr_matrix) -> np.ndarray:
    """Each term's usual weight where it occurs. A term that is absent counts as those that occur once."""
    frequency, sums = (np.bincount(X.indices, weights, X.shape[1]) for weights in (None, X.data))
    once = sums[frequency == 1]
    return np.where(frequency > 0, sums / np.maximum(frequency, 1), once.sum() / max(len(once), 1)).astype(np.float32)


def naive_bayes(view: str, evidence: Evidence, pool: LabelledPool) -> Stage:
    """Each class's terms are mixed half and half with a background, so small classes are smoothed as large ones are."""
    X, folds = evidence.labelled[view], evidence.folds
    targets, counts = constants.LABEL_WEIGHT * folds.targets.reshape(X.shape[0], -1), pool.whole.of(view)
    counts = counts + X.T @ (sparse.csr_matrix(targets) if is_sparse(counts) else targets)
    total = np.asarray(counts[:, : folds.shape[1]].sum(axis=1)).ravel()
    background = (total / max(total.sum(), 1e-9) + 1 / len(total)) / 2
    per_class = 1 / (np.asarray(counts.sum(axis=0)).ravel() + 1e-9)
    # A document of the pool would otherwise vouch for its own soft label, through terms that only it has.
    discount = _weight_in_one_document(evidence.sample[view])

    def log_ratios(terms: slice) -> np.ndarray:
        of_terms = counts[terms].toarray() if is_sparse(counts) else counts[terms]
        ratios = np.maximum(of_terms - discount[terms, None], 0) * per_class
        ratios /= background[terms, None]
        return np.log1p(ratios, out=ratios)

    return Stage(np.zeros(folds.shape, np.float32), {view: term_weights(log_ratios, X.shape[1], folds.shape)})


def discriminant(view: str, evidence: Evidence, pool: LabelledPool) -> Stage:
    """Linear discriminant analysis of the labels and the pool in a dense view, with a shrunken covariance.

    Labels that do not exclude one another have no covariance within classes, so theirs is a ridge regression.
    """
    X, folds, of_pool = evidence.labelled[view], evidence.folds, pool.sums(view)
    (n_folds, n_classes), weights, biases = folds.shape, [], []
    label_weight = constants.REGRESSION_LABEL_WEIGHT if folds.multi_label else constants.LABEL_WEIGHT
    centre = np.vstack([X, evidence.sample[view]]).mean(axis=0)

    def solved(covariance: np.ndarray, right_side: np.ndarray) -> np.ndarray:
        penalty = constants.SHRINKAGE * np.trace(covariance) / max(len(covariance), 1) + 1e-6
        return np.linalg.solve(covariance + penalty * np.eye(len(covariance)), right_side)

    for fold in range(n_folds):
        columns = slice(fold * n_classes, (fold + 1) * n_classes)
        targets = label_weight * folds.targets[:, fold]
        sums = of_pool.of(view)[:, columns] + X.T @ targets
        sizes = of_pool.sizes[columns] + targets.sum(axis=0) + 1e-9
        gram = of_pool.grams[view] + label_weight * (X.T * folds.sample_weight[:, fold]) @ X
        if folds.multi_label:
            weights.append(solved(gram, sums - np.outer(centre, sizes)))
            biases.append(np.zeros(n_classes))
        else:
            means = sums / sizes
            weights.append(solved((gram - sums @ means.T) / sizes.sum(), means))
            biases.append(-(weights[-1] * means).sum(axis=0) / 2)
    return Stage(np.array(biases, np.float32), {view: np.hstack(weights).astype(np.float32)})


def given_classifier(classifier: BaseEstimator, evidence: Evidence, pool: LabelledPool | None = None) -> Stage:
    """The user's classifier, a clone per fold: on the labels alone, or with the pool's sample as it was labelled."""
    X, folds = evidence.labelled.for_classifier, evidence.folds
    codes = np.where(folds.seen, folds.codes[:, None], -1)
    if pool is not None:
        X, codes = stack([X, evidence.sample.for_classifier]), np.vstack([codes, pool.sample.argmax(axis=2)])
    fitted = [clone(classifier).fit(X[column >= 0], column[column >= 0]) for column in codes.T]
    return Stage(np.zeros(folds.shape, np.float32), classifiers=[(1.0, fitted)])


def _keyword_variances(X: sparse.csr_matrix, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Near 1 for the terms that go most with a label, and near 0 for most others. `X` holds presence."""
    total = weights.sum(axis=0)
    with_term, with_label, with_both = X.T @ weights, (weights * targets).sum(axis=0), X.T @ (weights * targets)
    spreads = (with_term * (1 - with_term / total) + 1) * (with_label * (1 - with_label / total) + 1)
    correlation = np.maximum(with_both - with_term * (with_label / total), 0) / np.sqrt(spreads)
    return (correlation / np.maximum(correlation.max(axis=0, initial=0), 1e-6)) ** 2


def keyword_ridge(view: str, evidence: Evidence, pool: LabelledPool | None = None) -> Stage:
    """For labels that a single word can settle: ridge regression that leans on the few terms that go most with each.

    With the `pool` it is fitted to the sample's soft labels too, where it meets terms that no label has.
    """
    X: sparse.csr_matrix = evidence.labelled[view]
    folds = evidence.folds
    targets, weights = np.repeat(folds.labels[:, None].astype(np.float32), folds.shape[0], 1), folds.sample_weight
    if pool is not None:
        X, targets = sparse.vstack([X, evidence.sample[view]], format="csr"), np.vstack([targets, pool.sample])
        weights = evidence.student_weight / np.float32(constants.REGRESSION_LABEL_WEIGHT)
    used, n_terms = np.unique(X.indices), X.shape[1]
    X, is_dense = X[:, used], fits_dense(n_terms, folds.shape)
    with_constant = sparse.hstack([X, np.ones((X.shape[0], 1))], format="csr", dtype=np.float32)
    penalty = np.float32(constants.SHRINKAGE * (np.mean(X.data**2) if X.nnz else 1))
    parts, biases = [], []
    for fold in range(folds.shape[0]):
        variances = _keyword_variances(X.sign(), targets[:, fold], weights[:, [fold]]) / penalty
        of_constant = np.ones((1, folds.shape[1]), np.float32)
        solution = ridge(with_constant, targets[:, fold], weights[:, [fold]], np.vstack([variances, of_constant]))
        biases.append(solution[-1])
        parts.append(solution[:-1] if is_dense else sparse.csr_matrix(solution[:-1] * (variances > 1e-3)))
    to_all_terms = sparse.identity(n_terms, np.float32, "csc")[:, used]
    on_terms = to_all_terms @ np.hstack(parts) if is_dense else (to_all_terms @ sparse.hstack(parts)).tocsr()
    return Stage(np.array(biases), {view: on_terms})


def word_experts(evidence: Evidence, pool: LabelledPool | None, classifier: BaseEstimator | None = None) -> Experts:
    """Those that can score any document by its words: on the labels alone, or else those that learn from the `pool`."""
    if pool is None:
        yield "term ridge", term_ridge(TERMS, evidence)
    else:
        yield "naive Bayes", naive_bayes(TERMS, evidence, pool)
    if classifier is not None:
        yield "discriminant" if pool else "dense ridge", given_classifier(classifier, evidence, pool)
    elif pool is None:
        yield "dense ridge", dense_ridge(REDUCED, evidence)
    else:
        yield "discriminant", discriminant(REDUCED, evidence, pool)
    if pool and TERM_VECTORS in evidence.labelled.views:
        yield "term vectors", discriminant(TERM_VECTORS, evidence, pool)
    if evidence.folds.multi_label:
        yield "keyword student" if pool else "keywords", keyword_ridge(PRESENCE, evidence, pool)
        if pool:
            yield "term student", keyword_ridge(TERMS, evidence, pool)


def encoder_experts(evidence: Evidence, pool: LabelledPool | None) -> Experts:
    """The same of those that need an encoder's vectors."""
    for view in embedded_among(evidence.labelled.views):
        if pool:
            yield f"encoder, {view}", discriminant(view, evidence, pool)
        else:
            yield f"encoder ridge, {view}", dense_ridge(view, evidence)
            if view in evidence.names:
                yield f"names, {view}", name_cosines(view, evidence)
    if pool is None and evidence.encoders and len(evidence.sample) and not evidence.folds.multi_label:
        yield "graph", label_spreading(evidence)
