"""The learner for several labels, on synthetic texts."""

import json
import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import f1_score

from scalecat import MultiLabelSequel, RandomizedPCA, Tfidf
from scalecat.embed.loading import find_encoder
from scalecat.features.embedded import Embedder
from scalecat.features.views import REDUCED, TERMS, TEXT
from scalecat.labels.targets import Labels
from scalecat.learn.base import Training
from scalecat.learn.sequel import constants, regression
from scalecat.learn.sequel.model import Model, Rows, Stage
from scalecat.runtime.blocks import as_blocks
from scalecat.runtime.matrices import Matrix
from scalecat.text.documents import as_strings, text_blocks

WORDS = [
    "dog cat horse sheep goat rabbit puppy kitten cow pig donkey pony",
    "apple pear plum cherry mango lemon peach grape banana melon apricot lime",
    "piano violin flute guitar trumpet cello drum harp oboe banjo clarinet tuba",
    "rain snow storm fog thunder hail wind frost drizzle sleet blizzard breeze",
]
FILLER = "table window letter number street minute corner paper reason office ticket button"
SHARES, TRAINING = np.array([0.5, 0.3, 0.2, 0.2]), 600
generator = np.random.default_rng(0)
TRUTH = generator.random((800, 4)) < SHARES
TEXTS = [
    " ".join(word for words in [FILLER, *np.array(WORDS)[row]] for word in generator.choice(words.split(), 2))
    for row in TRUTH
]


@pytest.fixture(scope="module")
def features():
    tfidf = Tfidf().fit(TEXTS)
    X = tfidf.transform(TEXTS)
    return {TERMS: X, REDUCED: RandomizedPCA(8).fit_transform(X)}, tfidf.terms_


def fit(features, matrix=TRUTH[:40], rows=(TRAINING,), encoder=None, **settings):
    (blocks, terms), n_rows = features, sum(rows)
    views = {name: Matrix(as_blocks(block[:n_rows], rows), block[:0], False) for name, block in blocks.items()}
    count, classes = len(matrix), np.arange(matrix.shape[1])
    labels = Labels(n_rows, np.arange(count), np.zeros(count, int), classes, matrix=matrix)
    embedder = Embedder(encoder, True, terms) if encoder else None
    return MultiLabelSequel(**settings).fit_views(Training(views, labels, text_blocks(TEXTS[:n_rows]), embedder), None)


def probabilities(model, features, rows=slice(TRAINING, None)):
    views = {name: block[rows] for name, block in features[0].items()}
    return model.block_scorer()(views | {TEXT: as_strings(TEXTS[rows])})


def micro_f1(model, features):
    return f1_score(TRUTH[TRAINING:], probabilities(model, features)[:, :4] >= 0.5, average="micro")


def test_a_document_gets_several_labels_or_none(features):
    model = fit(features)
    given, counts = probabilities(model, features) >= 0.5, TRUTH[TRAINING:].sum(axis=1)
    assert micro_f1(model, features) > 0.9
    assert (~given[counts == 0].any(axis=1)).mean() > 0.8
    assert (given[counts > 1].sum(axis=1) > 1).mean() > 0.8
    summary = json.loads(json.dumps(model.summary()))
    assert list(summary["class_shares"].values()) == pytest.approx(TRUTH[40:TRAINING].mean(axis=0), abs=0.06)
    assert sum(step["weight"] for step in summary["rounds"]) == 1


def test_the_pool_helps(features):
    assert micro_f1(fit(features, TRUTH[:24]), features) > micro_f1(fit(features, TRUTH[:24], max_rounds=0), features)


def test_rounds_cover_the_pool_whatever_its_blocks(features, monkeypatch):
    monkeypatch.setattr(constants, "SAMPLE", 100)
    whole, in_blocks = fit(features), fit(features, rows=(30, 270, 300))
    assert in_blocks.rounds_[1]["documents"] == TRAINING - 40
    assert micro_f1(in_blocks, features) > 0.9
    np.testing.assert_allclose(probabilities(in_blocks, features), probabilities(whole, features), atol=0.01)


def test_a_label_with_one_example_is_learnt(features):
    rare = np.arange(40) == 3
    found = probabilities(fit(features, np.column_stack([TRUTH[:40], rare])), features, slice(40))
    assert found[:, 4].argmax() == 3
    assert found[3, 4] >= 0.5


@pytest.mark.parametrize("count", [1, 2, 5, 40])
def test_no_pool(features, count):
    model = fit(features, TRUTH[:count], rows=(count,))
    found = probabilities(model, features, slice(count))
    assert model.stopped_ == "there is no pool"
    assert ((found >= 0.5) == TRUTH[:count]).mean() > 0.9


def test_blank_and_empty_blocks(features):
    model = fit(features)
    assert probabilities(model, features, slice(0)).shape == (0, 4)
    blank = {TERMS: sparse.csr_matrix((1, len(features[1]))), REDUCED: np.zeros((1, 8))}
    np.testing.assert_allclose(model.block_scorer()(blank)[0], model.class_shares_)


def test_weights_that_are_kept_sparse(features, monkeypatch):
    monkeypatch.setattr(constants, "MOST_SCORES", 1000)
    monkeypatch.setattr("scalecat.learn.sequel.model.CLASSES_PER_TERM", 1)
    model = fit(features)
    assert sparse.issparse(model.student_["stage"]["weights"][TERMS])
    assert micro_f1(model, features) > 0.85


def test_the_encoder_helps_and_a_result_does_not_depend_on_its_block(features):
    model = pickle.loads(pickle.dumps(fit(features, TRUTH[:16], encoder=find_encoder("auto"))))
    assert 0 < model.embeddings_["share_encoded"] <= 1
    assert micro_f1(model, features) > micro_f1(fit(features, TRUTH[:16]), features)
    part = probabilities(model, features, slice(TRAINING, TRAINING + 20))
    np.testing.assert_allclose(part, probabilities(model, features)[:20], atol=1e-4)


def test_ridge_matches_the_closed_form():
    X, random = sparse.random(30, 8, 0.4, "csr", np.float32, 0), np.random.default_rng(0).random
    targets, weights, variances = (random(shape, np.float32) for shape in ((30, 3), (30, 1), (8, 3)))
    found, A = regression.ridge(X, targets, weights, variances, steps=30), X.toarray()
    for label in range(3):
        gram = A.T @ (weights * A) + np.diag(1 / variances[:, label])
        expected = np.linalg.solve(gram, (A.T @ (weights * targets))[:, label])
        np.testing.assert_allclose(found[:, label], expected, atol=1e-4)


def test_only_probabilities_near_the_cut_are_moved():
    calibrated = np.array([0.01, 0.1, 0.4, 0.8, 0.99])
    model = Model(Stage(np.zeros((1, 5))), (), cut=([0, 0.15, 0.4, 0.7, 1], [0, 0.15, 0.5, 0.7, 1]))
    found = model.finished(calibrated, Rows({}), None)
    np.testing.assert_allclose(found, [0.01, 0.1, 0.5, 0.8, 0.99])
