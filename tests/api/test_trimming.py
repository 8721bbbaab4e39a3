"""On synthetic messages."""

import numpy as np
import pytest

from scalecat import Categorizer, Tfidf, Trimmer, Workspace
from scalecat.api.predicting import viewer_of
from scalecat.cli.stored import describe_model
from scalecat.features.fitting import make_features, open_cache
from scalecat.features.texts import Texts
from scalecat.features.views import READ, TEXT
from scalecat.labels.targets import Labels
from scalecat.learn.trimming import with_trimmer
from scalecat.text.documents import as_strings, text_blocks

CODES = np.arange(80) % 4


def messages(quoted_codes):
    rng = np.random.default_rng(0)

    def words(code, count):
        return " ".join(f"class{code}word{i}" for i in rng.integers(20, size=count))

    return [f"{words(a, 3)}\n\nOn 3 March, Ana wrote:\n> {words(b, 8)}" for a, b in zip(CODES, quoted_codes)]


UNRELATED, RELATED = messages(np.random.default_rng(1).permutation(CODES)), messages(CODES)


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize(
    ("texts", "passed_over"),
    [(UNRELATED, True), (RELATED, False), ([text.partition("\n")[0] for text in RELATED], False)],
)
def test_the_labels_decide_whether_quotations_count(texts, passed_over, several):
    codes, matrix = (0 * CODES, np.eye(4, dtype=bool)[CODES]) if several else (CODES, None)
    labels = Labels(80, np.arange(80), codes, np.arange(4), matrix)
    assert (with_trimmer(Tfidf(), text_blocks(texts), labels).trimmer is not None) == passed_over


def test_a_saved_model_passes_over_quotations_as_its_training_did(tmp_path):
    y = [f"c{code}" for code in CODES[:60]] + [None] * 20
    Categorizer(embeddings="none").fit(UNRELATED, y).save(tmp_path / "model")
    model = Categorizer.load(tmp_path / "model")
    own = [text.partition("\n")[0] for text in UNRELATED]
    assert model.summary_["vocabulary"]["quotations"] == "passed over"
    assert "wrote" not in model.tfidf_.terms_
    np.testing.assert_allclose(model.predict_proba(UNRELATED[60:]), model.predict_proba(own[60:]), atol=1e-6)
    views = viewer_of(model).block_views()(as_strings(UNRELATED))
    assert (views[TEXT].to_pylist(), views[READ].to_pylist()) == (UNRELATED, own)


def test_a_cache_keeps_the_two_choices_apart(tmp_path):
    sources = [Texts.of(UNRELATED)]
    with Workspace(tmp_path / "work"):
        for trimmer in None, Trimmer(), None, Trimmer():
            features = make_features(sources, Tfidf(trimmer=trimmer), None, open_cache(tmp_path / "cache"))
            assert ("wrote" in features.viewer.tfidf.terms_) == (trimmer is None)


def calls(extra):
    """A script with a changing name and number, the point, and the `extra` sentence for the class."""
    rng = np.random.default_rng(0)
    points = [text.partition("\n")[0] for text in RELATED]
    scripts = ["Please hold while we fetch your file.", "This call may be recorded for training."]
    texts = [
        f"You are speaking with Agent{rng.integers(40)} at desk {i}. {rng.choice(scripts)}\n{point}. {extra(code)}"
        for i, (code, point) in enumerate(zip(CODES, points))
    ]
    return texts, [f"{point}. {extra(code)}".strip() for code, point in zip(CODES, points)]


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize(
    "extra",
    [
        lambda code: "",
        lambda code: "Too expensive.",
        lambda code: "I would like to close my account." * (code == 0),
        lambda code: "I would like to close my account." * (code < 2),
        lambda code: f"The call was routed to the team for {['Loans', 'Cards', 'Fraud', 'Savings'][code]}.",
    ],
    ids=["nothing", "short", "one class", "two classes", "slot"],
)
def test_boilerplate_goes_and_what_tells_the_classes_apart_stays(extra, several):
    texts, points = calls(lambda code: extra(int(code)))
    codes, matrix = (0 * CODES, np.eye(4, dtype=bool)[CODES]) if several else (CODES, None)
    labels = Labels(80, np.arange(80), codes, np.arange(4), matrix)
    trimmer, again = (with_trimmer(Tfidf(), text_blocks(texts, size), labels).trimmer for size in (500, 10**6))
    assert trimmer.get_params() == again.get_params()
    assert trimmer(as_strings(texts)).to_pylist() == points
    untouched = ["Please hold while we fetch your file.\n", "", " Nothing shared. At all. "]
    assert trimmer(as_strings([texts[0], *untouched])[1:]).to_pylist() == untouched
    assert len(trimmer(as_strings([]))) == 0


def test_a_saved_model_passes_over_boilerplate(tmp_path):
    texts, points = calls(lambda code: "")
    Categorizer(embeddings="none").fit(texts, [f"c{code}" for code in CODES[:60]] + [None] * 20).save(tmp_path / "m")
    model = Categorizer.load(tmp_path / "m")
    assert "Boilerplate is passed over: 3 sentences" in "".join(describe_model({"model": "m", **model.summary_}))
    assert "recorded" not in model.tfidf_.terms_
    np.testing.assert_allclose(model.predict_proba(texts[60:]), model.predict_proba(points[60:]), atol=1e-6)
