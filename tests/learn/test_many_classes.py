"""The default learner's numerical parts against oracles, and its sparse form for many classes. Data is synthetic."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from scalecat import Categorizer
from scalecat.features.views import REDUCED, TERMS
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.model import Rows
from scalecat.learn.sequel.regression import fit_logistic
from scalecat.linalg import neighbours, products
from scalecat.runtime import passes
from scalecat.runtime.passes import Place
from tests.fixtures.tiny_encoder import write_encoder


def test_logistic_regression_matches_scikit_learn(monkeypatch):
    monkeypatch.setattr(constants, "LOGISTIC_RIDGE", 0.5)
    monkeypatch.setattr("scalecat.learn.sequel.regression.LOGISTIC_STEPS", 40)
    generator = np.random.default_rng(0)
    X = np.column_stack([generator.normal(size=(80, 6)), np.ones(80)]).astype(np.float32)
    targets = generator.dirichlet([0.3] * 3, (80, 2)).astype(np.float32)
    targets[::4, 1] = 0  # rows that the second fold does not see
    stage = fit_logistic(Rows({TERMS: sparse.csr_matrix(X[:, :4]), REDUCED: X[:, 4:6]}), targets)
    weights = np.vstack([stage.weights[TERMS], stage.weights[REDUCED], stage.bias.ravel()]).reshape(7, 2, 3)
    for fold in range(2):
        oracle = LogisticRegression(C=2, fit_intercept=False, tol=1e-9)
        oracle.fit(np.repeat(X, 3, axis=0).astype(float), [0, 1, 2] * 80, targets[:, fold].ravel())
        np.testing.assert_allclose(weights[:, fold], oracle.coef_.T, atol=1e-3)


@pytest.mark.parametrize("count", [2, 5, 70])
def test_the_graph_and_spreading_match_numpy(count):
    points = np.random.default_rng(0).normal(0.5, size=(count, 8)).astype(np.float32)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    cosines = points @ points.T - 9 * np.eye(count)
    is_near = np.argsort(np.argsort(-cosines)) < constants.NEIGHBOURS
    links = is_near * np.maximum(cosines, 0) ** 3
    links = links + links.T
    degrees = links.sum(axis=1) + 1e-9
    expected, found = (
        links / np.sqrt(np.outer(degrees, degrees)),
        neighbours.neighbour_graph(points, constants.NEIGHBOURS, tile=16),
    )
    np.testing.assert_allclose(found.toarray(), expected, atol=1e-5)
    paths = sum(np.linalg.matrix_power(constants.ONWARD * expected, n) for n in range(16))
    np.testing.assert_allclose(neighbours.spread(found, np.eye(2), constants.ONWARD, steps=15), paths[:, :2], atol=1e-4)


@pytest.mark.parametrize("width", [1, 15, 1000])
def test_slices_give_what_the_whole_block_gives(width, monkeypatch):
    monkeypatch.setattr(passes, "MOST_NUMBERS", 100)
    views, sizes = {"a": sparse.random(20, 4, 0.5, "csr", random_state=0), "b": np.arange(20.0)}, []

    def rows(views, table, place, factor):
        sizes.append(len(table))
        positions = place.start + np.arange(len(table))
        return factor * np.column_stack([views["a"].toarray(), views["b"], table["n"], positions])

    arguments = views, pa.table({"n": range(20)}), Place(3, 500), 2
    found = passes.sliced(rows, width, lambda a, b: np.vstack([a, b]))(*arguments)
    assert max(sizes) == {1: 20, 15: 6, 1000: 1}[width]
    np.testing.assert_array_equal(found, rows(*arguments))


def test_sparse_sums_keep_their_largest_entries(monkeypatch):
    monkeypatch.setattr(products, "MOST_SUMS", 3)
    part = products.SparseSums(sparse.csr_matrix([[1.0, 5, 2], [4, 0, 3]]))
    assert (part + part).matrix.toarray().tolist() == [[0, 10, 0], [8, 0, 6]]


@pytest.mark.parametrize("with_encoder", [False, True])
def test_sparse_term_weights_are_as_accurate_and_are_stored(with_encoder, monkeypatch, tmp_path):
    generator, classes = np.random.default_rng(0), list(range(24)) * 40
    words = [[f"c{code}w{i}" for i in range(12)] for code in range(24)]
    texts = [" ".join([*generator.choice(words[c], 3), *generator.choice(np.ravel(words), 2)]) for c in classes]
    embeddings = write_encoder(tmp_path / "tiny", words, 24) if with_encoder else "none"
    monkeypatch.setattr(constants, "SAMPLE", 200)
    monkeypatch.setattr(constants, "LARGE_SAMPLE", 200)

    def fit():
        return Categorizer(dims=20, embeddings=embeddings).fit(texts[:720], classes[:96] + [None] * 624)

    in_full = fit().score(texts[720:], classes[720:])
    monkeypatch.setattr(constants, "MOST_SCORES", 30_000)
    monkeypatch.setattr("scalecat.learn.sequel.model.CLASSES_PER_TERM", 4)
    monkeypatch.setattr("scalecat.learn.sequel.model.MOST_NUMBERS", 12_000)
    monkeypatch.setattr(passes, "MOST_NUMBERS", 4000)
    model = fit()
    assert sparse.issparse(model.learner_.student_["stage"]["weights"]["terms"])
    assert model.score(texts[720:], classes[720:]) > in_full - 0.03 > 0.8
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(Categorizer.load(tmp_path / "model").predict_proba(texts), model.predict_proba(texts))
