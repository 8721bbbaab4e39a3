"""With `--other`, the page's sample of a large pile holds what a search of all of it finds. Texts are synthetic."""

import numpy as np
import pytest

from benchmarks.corpora import write_jsonl
from scalecat.web import live as fitting
from scalecat.web.sample import Labelled, Sample
from tests import synthetic
from tests.web.test_live import reading, settings


@pytest.mark.slow
def test_the_sample_holds_a_rare_class_and_its_size_stays_right(tmp_path, monkeypatch):
    monkeypatch.setattr("scalecat.web.sample.SAMPLE", 1500)
    monkeypatch.setattr("scalecat.web.sample.MINED", 300)
    pile = synthetic.topics(24_000, shares=[0.004, 0.004, 0.992], signal=0.5)
    rows = [row for name in ("class0", "class1") for row in np.flatnonzero(pile.labels == name)[:10]]
    labels = {str(row): Labelled(pile.texts[row], (pile.labels[row],)) for row in rows}
    with reading(write_jsonl(tmp_path / "pile.jsonl", pile.texts, [None] * len(pile.texts))) as corpus:
        sample = Sample(corpus, settings(other="class2"), labels.values())
        assert Sample(corpus, settings(), labels.values()).mined == 0

    is_rare = np.isin(np.array(sample.texts, object), pile.texts[pile.labels != "class2"])
    truth = np.sum(pile.labels != "class2")
    assert is_rare.sum() > 0.95 * truth
    assert sample.corpus_size * sample.shares[is_rare].sum() == pytest.approx(truth, rel=0.1)
    assert all(pile.texts[int(document.id)] == document.text for document in sample.documents)

    found = fitting.fit(sample, labels, [])
    is_wanted = found.of_sample.argmax(axis=1) != found.classes.index("class2")
    assert sample.corpus_size * sample.shares[is_wanted].sum() == pytest.approx(truth, rel=0.35)
