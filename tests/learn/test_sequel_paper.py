import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from scalecat import Categorizer, PaperSequel
from tests.synthetic import in_blocks


@pytest.fixture(scope="module")
def overlapping():
    """Classes that no stage separates, so that the threshold stays high and the loop goes on."""
    generator = np.random.default_rng(0)
    truth = (generator.random(900) < 0.45).astype(int)
    X = normalize(generator.normal(size=(900, 30)) + 0.45 * truth[:, None])
    truth[:200:40] = 0
    return X, np.where(np.arange(900) < 200, truth, -1)


def figure_2(X, y, classifier):
    """The paper's loop on whole arrays, with real sets."""
    L, labels, U = list(np.flatnonzero(y >= 0)), dict(enumerate(y)), list(np.flatnonzero(y < 0))
    threshold, trail = 1.0, []
    while True:
        f = classifier.fit(X[L], [labels[i] for i in L]).predict_proba(X)[:, 1]
        threshold *= max(f[i] for i in L if labels[i] == 0)
        size, pool = len(L), len(U)
        L, U = ([i for i in rows if f[i] <= threshold] for rows in (L, U))
        added, removed = 0, pool - len(U)
        for i in sorted(U, key=lambda i: abs(f[i] - 0.5)):
            if len(L) < size and (X[L] @ X[i]).max() <= 0.9:
                L, U, labels[i], added = [*L, i], [j for j in U if j != i], int(f[i] > 0.5), added + 1
        trail.append((threshold, pool, removed, added))
        if added == 0 or threshold <= 0.5:
            return trail


@pytest.mark.parametrize("rows", [900, 130])
def test_follows_figure_2(overlapping, rows):
    X, y = overlapping
    expected = figure_2(X, y, LogisticRegression(C=3))
    rounds = PaperSequel(None, LogisticRegression(C=3)).fit(in_blocks(X, rows), y).rounds_
    assert len(expected) > 1
    np.testing.assert_allclose(
        [[step[key] for key in ("threshold", "documents", "removed_from_pool", "added")] for step in rounds], expected
    )


def test_the_first_stage_that_is_sure_answers(overlapping):
    X, y = overlapping
    model = PaperSequel(None, LogisticRegression(C=3)).fit(X, y)
    (stages,) = model.sequences_
    answers = np.array([stage["classifier"].predict_proba(X)[:, 1] for stage in stages])
    sure = answers > np.array([[stage["threshold"]] for stage in stages])
    chosen = np.where(sure.any(axis=0), sure.argmax(axis=0), len(stages) - 1)
    assert len(set(chosen)) > 1
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], answers[chosen, np.arange(len(X))])


@pytest.mark.parametrize("reduce", ["pca", "none"])
def test_one_against_rest_with_mlp_stages_saves_and_loads(topics, reduce, tmp_path):
    Categorizer("sequel-paper", reduce, dims=5).fit(topics.texts, topics.draw(90, seed=0)).save(tmp_path / "model")
    model = Categorizer.load(tmp_path / "model")
    assert {step["class"] for step in model.summary_["rounds"]} == set(topics.labels)
    assert model.score(topics.test_texts, topics.test_labels) > 0.85
