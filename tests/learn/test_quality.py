"""Results that any rewrite of the learner must keep. The documents are synthetic."""

import numpy as np
import pytest

from scalecat import Categorizer
from tests.fixtures.tiny_encoder import write_encoder
from tests.synthetic import topics

pytestmark = pytest.mark.filterwarnings("ignore::scalecat.ScalecatWarning")


def test_labels_reach_documents_that_resemble_them_only_through_others(tmp_path):
    """Each class is a row of 12 words, and a document uses three neighbours. Only the row's start is labelled."""
    generator, words = np.random.default_rng(0), np.array([[f"c{code}x{i}" for i in range(12)] for code in range(3)])
    codes, starts = np.arange(600) % 3, np.append(generator.integers(2, size=6), generator.integers(10, size=594))
    texts = [" ".join(words[code, start + generator.integers(3, size=6)]) for code, start in zip(codes, starts)]
    encoder = write_encoder(tmp_path / "tiny", words.reshape(-1, 1).tolist(), dims=words.size)  # it knows no synonyms
    model = Categorizer(dims=10, embeddings=encoder).fit(texts[:300], [*codes[:6], *[None] * 294])
    assert model.score(texts[300:], codes[300:]) > 0.9


def test_a_document_that_no_class_claims_is_other():
    """The pool's strangers have a topic of their own. The new ones take words from all four classes alike."""
    generator = np.random.default_rng(0)

    def document(*codes):
        return " ".join(f"c{code}x{generator.integers(30)}" for code in np.resize(codes, 12))

    codes = np.arange(400) % 5
    y = [f"c{code}" if row < 50 and code < 4 else None for row, code in enumerate(codes)]
    model = Categorizer(dims=10, embeddings="none", other="other").fit(list(map(document, codes)), y)
    assert np.mean(model.predict([document(0, 1, 2, 3) for _ in range(200)]) == "other") > 0.85
    assert np.mean(model.predict([document(row % 4) for row in range(200)]) == "other") < 0.15


def test_where_texts_say_nothing_of_their_class_the_confidence_is_near_chance():
    confidences = []
    for seed in range(3):
        split = topics(1200, shares=[1 / 8] * 8, seed=seed, signal=0)
        model = Categorizer(dims=10, embeddings="none").fit(split.texts, split.draw(80, seed))
        confidences.append(model.predict_proba(split.test_texts).max(axis=1).mean())
    assert np.median(confidences) < 1 / 8 + 0.035
