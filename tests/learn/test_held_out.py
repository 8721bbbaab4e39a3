"""Held-out probabilities must look like the model's on new documents, and not like those on its own labels.

The documents are synthetic. A quarter of the labels are drawn anew at random, for the new documents too.
"""

import numpy as np
import pytest

from scalecat import Categorizer, CosineKNN, LabelsOnly, MultiLabelSequel, PaperSequel, Sequel, Tfidf
from tests.fixtures.tiny_encoder import write_encoder

pytestmark = pytest.mark.filterwarnings("ignore::scalecat.ScalecatWarning")
NAMES = np.array(["apple", "other", "pear"], object)  # `other` is not last, as it is while learning
WORDS = [[f"{name}{i}" for i in range(100)] for name in NAMES]
LABELLED, TRAINING = 400, 800


def documents(count=2000):
    """A document has few words of its class, so a model must lean on single labels, and learns them by heart."""
    generator, codes = np.random.default_rng(0), np.resize([0, 0, 1, 1, 2], count)
    texts = [
        " ".join([*generator.choice(WORDS[code], 2), *(f"w{i}" for i in generator.integers(4000, size=6))])
        for code in codes
    ]
    is_noise = np.arange(count) % 4 == 0
    codes[is_noise] = generator.permuted(codes[is_noise].reshape(-1, 5), axis=1).ravel()
    return np.array(texts, object), NAMES[codes]


TEXTS, LABELS = documents()


@pytest.mark.parametrize(
    "kind", ["linear", "sequel", "encoder", "gate", "gate, encoder", "gate, one class", "several", "several, encoder"]
)
def test_held_out_labels_fare_as_new_documents_do(kind, tmp_path):
    labels = np.where(LABELS == "pear", "other", LABELS) if "one class" in kind else LABELS
    y = [[label] if "several" in kind else label for label in labels[:LABELLED]] + [None] * (TRAINING - LABELLED)
    model = Categorizer(
        "linear" if kind == "linear" else "sequel",
        dims=10,
        embeddings=write_encoder(tmp_path / "tiny", [own[:50] for own in WORDS]) if "encoder" in kind else "none",
        other="other" if "gate" in kind else None,
        multi_label="several" in kind,
    ).fit(TEXTS[:TRAINING], y)
    positions, held = model.learner_.held_out_
    assert positions.tolist() == list(range(LABELLED)) and held.dtype == np.float32
    own, new = model.predict_proba(TEXTS[:LABELLED]), model.predict_proba(TEXTS[TRAINING:])

    def scores(probabilities, truth):
        """Accuracy, and the mean probability of the label."""
        is_label = truth[:, None] == model.classes_
        return np.array([is_label[np.arange(len(truth)), probabilities.argmax(axis=1)], probabilities[is_label]]).mean(
            1
        )

    on_held, on_own = scores(held, labels[:LABELLED]), scores(own, labels[:LABELLED])
    on_new = scores(new, labels[TRAINING:])
    np.testing.assert_allclose(held.mean(axis=0), new.mean(axis=0), atol=0.03)
    assert (on_own - on_held > 0.05).all()
    # A fold's model lacks a quarter of the labels, so it is weaker than the finished one, and must never be better.
    assert (on_held < on_new + 0.02).all()
    quarter = LABELLED // 4
    refitted = model.fit(TEXTS[:TRAINING], [None] * quarter + y[quarter:]).predict_proba(TEXTS[:quarter])
    np.testing.assert_allclose(scores(held[:quarter], labels[:quarter]), scores(refitted, labels[:quarter]), atol=0.06)


@pytest.mark.parametrize("learner", [Sequel(), Sequel(other="other"), MultiLabelSequel(), LabelsOnly()], ids=repr)
def test_copies_share_a_row_and_do_not_give_each_other_away(learner):
    rows = np.r_[0:40, 0:40, 40:100]
    X = Tfidf().fit_transform(TEXTS[rows])
    labels = np.random.default_rng(0).permutation(LABELS[:40]).tolist() * 2
    y = [[label] if learner.multi_label else label for label in labels] + [None] * 60
    positions, held = learner.fit(X, y).held_out_
    assert positions.tolist() == list(range(80))
    np.testing.assert_array_equal(held[:40], held[40:])
    assert np.mean(learner.classes_[held.argmax(axis=1)] == labels) < 0.65


@pytest.mark.parametrize("learner", [CosineKNN(None), PaperSequel(None, max_rounds=1)], ids=repr)
def test_other_methods_hold_nothing_out(learner):
    positions, held = learner.fit(Tfidf().fit_transform(TEXTS[:30]), LABELS[:30]).held_out_
    assert (positions.shape, held.shape) == ((0,), (0, 3))
