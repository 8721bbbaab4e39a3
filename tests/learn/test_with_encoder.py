"""The default learner with the real default encoder. The texts are synthetic and model-written."""

import csv
import shutil
from itertools import combinations, product
from pathlib import Path

import dask.array as da
import numpy as np
import pyarrow as pa
import pytest
from huggingface_hub import constants as hub_settings
from sklearn.linear_model import LogisticRegression

from benchmarks.corpora import write_jsonl
from scalecat import Categorizer, Encoder, ScalecatError, ScalecatWarning
from scalecat.cli import main
from scalecat.embed import defaults, loading
from scalecat.experiments import docstrings, trials
from scalecat.features import embedded
from scalecat.features.embedded import Embedder
from scalecat.learn.outcome import margins
from scalecat.learn.sequel import calibration, constants
from scalecat.runtime import memory
from tests.budgets import budgets
from tests.fixtures.tiny_encoder import write_encoder

WORDS = {  # six for labels, six more for the pool, and four that training never sees
    "animal": "dog cat horse cow sheep rabbit goat wolf fox deer lion tiger puppy kitten zebra leopard",
    "food": "bread cheese soup pasta rice cake pizza salad butter stew pie sausage sandwich noodles burger pancake",
    "vehicle": "car truck bus train van bicycle taxi tram tractor scooter jeep wagon lorry motorcycle sedan minivan",
}
FRAMES = ["we saw the {}", "a story about some {}", "where is my {}", "here is another {}"]


def sentences(start, stop, frames=FRAMES):
    pairs = [(f.format(word), name) for name in WORDS for word, f in product(WORDS[name].split()[start:stop], frames)]
    return [text for text, _ in pairs], [name for _, name in pairs]


LABELLED, LABELS = sentences(0, 6, ["look at this {}"])
POOL = sentences(0, 12)[0]
TEXTS, Y = LABELLED + POOL, LABELS + [None] * len(POOL)
NEW, TRUTH = sentences(12, 16)
MIXED = [*NEW, *POOL[::6], "", "  ", NEW[0]]


def fit(texts=TEXTS, y=Y, **settings):
    return Categorizer(dims=10, **settings).fit(texts, y)


@pytest.fixture(scope="module")
def taught():
    if loading.find_encoder("auto") is None:
        pytest.skip(f"needs a network, or {defaults.MINILM.name} in the cache")
    return fit()


@pytest.fixture
def read(taught, monkeypatch):
    """The texts that the encoder reads in this process, which has no cache of vectors."""
    texts, read = [], Encoder.read
    monkeypatch.setenv("SCALECAT_VECTOR_CACHE", "off")
    monkeypatch.setattr(Encoder, "read", lambda self, batch: texts.extend(batch) or read(self, batch))
    return texts


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """No hub and an empty cache, in a process that has run no encoder."""
    monkeypatch.setenv("SCALECAT_VECTOR_CACHE", "off")
    monkeypatch.setattr(hub_settings, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub_settings, "HF_HUB_CACHE", str(tmp_path / "empty"))
    for module in (defaults, loading, embedded):
        for name in {"default_encoder", "pinned_encoder"} & set(vars(module)):
            monkeypatch.setattr(module, name, getattr(module, name).__wrapped__)
    monkeypatch.setattr("scalecat.embed.encoder._sessions", {})
    monkeypatch.setattr("scalecat.embed.encoder._tokenizers", {})


def test_unseen_synonyms_need_the_encoder(taught):
    assert taught.score(NEW, TRUTH) > 0.9
    assert fit(embeddings="none").score(NEW, TRUTH) < 0.5


def long_documents():
    """Their first and last 128 tokens say nothing of the class."""
    generator, filler = np.random.default_rng(0), " ".join(FRAMES).replace("{}", "").split()
    classes = list(WORDS) * 12
    ends = [generator.choice(WORDS[name].split()[:4], 12) for name in classes]
    texts = [" ".join([*generator.choice(filler, 130), *end, *generator.choice(filler, 130)]) for end in ends]
    return texts, classes[:12] + [None] * 24


def test_many_english_names_do_not_vouch_for_the_language_of_the_pile(taught, topics):
    names = [f"{animal} and {food}" for animal, food in product(WORDS["animal"].split(), WORDS["food"].split()[:7])]
    with pytest.raises(ScalecatError, match="and 102 more, and no encoder is in use"):
        fit(topics.texts[:300], None, classes=names)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["language", "long"])
def test_auto_stays_on_words_and_a_name_does_not(taught, topics, kind):
    texts, y = long_documents() if kind == "long" else (topics.texts[:40], [*topics.labels[:24], *[None] * 16])
    auto = fit(texts, y)
    choice = auto.summary_["embeddings"]
    assert not choice["used"] and ("held-out" if kind == "long" else "language") in choice["reason"]
    np.testing.assert_array_equal(auto.predict_proba(texts), fit(texts, y, embeddings="none").predict_proba(texts))
    assert fit(texts, y, embeddings=defaults.MINILM.name).summary_["embeddings"]["used"]


@pytest.mark.parametrize(
    "settings", [{"embeddings": "none"}, *({"method": m} for m in ("sequel-paper", "knn", "linear"))]
)
def test_words_alone_look_for_no_model(settings, monkeypatch):
    monkeypatch.setattr(loading, "default_encoder", lambda pinned: pytest.fail("looked for a model"))
    assert Categorizer(**settings).fit(TEXTS, Y).score(LABELLED, LABELS) > 0.5


def test_reproduce_has_no_way_to_a_model():
    """Only a `Categorizer` looks for one, and of the experiments only the demo has that."""
    files = Path(trials.__file__).parent.glob("*.py")
    users = [file.name for file in files if any(word in file.read_text() for word in ("Categorizer", "scalecat.embed"))]
    assert users == ["docstrings.py"]


def test_offline_auto_warns_once_and_trains(offline):
    with pytest.warns(ScalecatWarning) as caught:
        model = fit()
    assert ["words alone" in str(warning.message) for warning in caught] == [True]
    np.testing.assert_array_equal(model.predict_proba(NEW), fit(embeddings="none").predict_proba(NEW))
    with pytest.raises(ScalecatError, match="Cannot load the embeddings"):
        fit(embeddings=defaults.MINILM.name)


@pytest.mark.slow
def test_the_demo_runs_offline(offline, cli, monkeypatch):
    monkeypatch.setattr(docstrings, "SUBPACKAGES", ("scipy.linalg", "zarr.core"))
    result = cli("demo", "--json")
    assert result.json()["with_pool"] > 0.8 and result.err.count("words alone") == 1


def test_a_saved_model_needs_no_hub(taught, tmp_path, request):
    expected = taught.predict_proba(MIXED)
    taught.save(tmp_path / "model")
    request.getfixturevalue("offline")
    np.testing.assert_array_equal(Categorizer.load(tmp_path / "model").predict_proba(MIXED), expected)


@pytest.mark.parametrize("spelling", [str, Path, lambda path: f"private/{path.name}"])
def test_a_folder_is_neither_named_nor_needed_afterwards(folder, spelling):
    Path("private").mkdir()
    tiny = write_encoder(folder / "private" / "tiny", [words.split() for words in WORDS.values()])
    model = fit(embeddings=spelling(tiny))
    model.save("model")
    shutil.rmtree("private")
    assert not any("private" in file.read_text() for file in Path("model").rglob("*.json"))
    loaded = Categorizer.load("model")
    assert loaded.embeddings == "./tiny" and loaded.score(NEW, TRUTH) > 0.9
    np.testing.assert_array_equal(loaded.predict_proba(MIXED), model.predict_proba(MIXED))


@pytest.mark.slow
@pytest.mark.parametrize(("budget", "size"), [("LARGE_SAMPLE", 30), ("BUDGETS", budgets(sample=540))])
def test_the_sample_is_bounded_and_rounds_cover_the_pool(read, monkeypatch, budget, size):
    monkeypatch.setattr(constants, budget, size)
    summary = fit().summary_
    sample = {text for text in read if text in POOL}
    assert 15 < len(sample) <= 30 and summary["embeddings"]["documents"] == len(LABELLED) + len(sample)
    assert {step["documents"] for step in summary["rounds"][1:]} == {len(POOL)}


def test_predicting_encodes_only_unsure_documents(taught, read, monkeypatch):
    texts = NEW + POOL
    weigh, score = taught.tfidf_.block_weights(), taught.learner_.block_probabilities(taught.tfidf_.no_rows())
    by_words = score(weigh(pa.array(texts)))
    margin = np.median(margins(by_words))
    monkeypatch.setitem(taught.learner_.cascade_, "margin", margin)
    found, unsure = taught.predict_proba(texts), margins(by_words) < margin
    assert unsure.any() and set(read) == set(np.array(texts)[unsure])
    np.testing.assert_allclose(found[~unsure], by_words[~unsure], atol=1e-6)


@pytest.mark.slow
def test_blocks_order_and_workers_do_not_matter(taught, request):
    expected = taught.predict_proba(MIXED)
    np.testing.assert_allclose(taught.predict_proba(MIXED[::-1])[::-1], expected, atol=1e-5)
    blocks = da.from_array(np.array(MIXED, object), chunks=7)
    np.testing.assert_allclose(taught.predict_proba(blocks).compute(), expected, atol=1e-5)
    request.getfixturevalue("client")
    np.testing.assert_allclose(taught.predict_proba(blocks).compute(), expected, atol=1e-5)
    np.testing.assert_allclose(fit().predict_proba(MIXED), expected, atol=1e-3)


@pytest.mark.slow
def test_train_says_why_and_the_commands_agree_with_python(taught, cli):
    write_jsonl(Path("train.jsonl"), TEXTS, Y)
    write_jsonl(Path("test.jsonl"), NEW, TRUTH)
    write_jsonl(Path("new.jsonl"), NEW, [None] * len(NEW))
    said = cli("train", "train.jsonl", "-o", "model", "--dims", 10).out
    assert " is used, because it lowers the loss on held-out" in said
    model = Categorizer.load("model")
    expected = dict(zip(NEW, zip(model.predict(NEW), model.predict_proba(NEW).max(axis=1))))
    assert cli("evaluate", "model", "test.jsonl", "--json").json()["accuracy"] == model.score(NEW, TRUTH) > 0.9
    assert cli("predict", "model", "new.jsonl", "-o", "out.csv").status == 0
    assert cli("suggest", "model", "new.jsonl", "-o", "sheet.csv", "-n", 3).status == 0
    predicted, sheet = (
        list(csv.DictReader(Path(f).read_text("utf-8-sig").splitlines())) for f in ("out.csv", "sheet.csv")
    )
    found = [(text, row["label"], row["confidence"]) for text, row in zip(NEW, predicted, strict=True)]
    found += [(row["text"], row["suggested"], row["confidence"]) for row in sheet]
    assert sheet
    for text, label, confidence in found:
        assert (label, float(confidence)) == (expected[text][0], pytest.approx(expected[text][1], abs=0.006))


def test_a_second_fit_reads_only_the_new_labels_and_no_result_depends_on_the_cache(taught, read, tmp_path, monkeypatch):
    monkeypatch.setenv("SCALECAT_VECTOR_CACHE", str(tmp_path))
    fit()
    assert set(POOL) <= set(read)
    read.clear()
    np.testing.assert_array_equal(fit().predict_proba(POOL), taught.predict_proba(POOL))
    fit([*TEXTS, "my other dog"], [*LABELS, "animal", *Y[len(LABELS) + 1 :], "animal"])
    assert {text for text in read if " " in text} == {"my other dog"}


TINY = {
    "no pool": (LABELLED, LABELS, {}),
    "one label a class": (LABELLED[::6] + POOL[::4], LABELS[::6] + [None] * 36, {}),
    "one label a class and no pool": (LABELLED[::6], LABELS[::6], {}),
    "a pool of one": ([*LABELLED, POOL[0]], [*LABELS, None], {}),
    "empty texts": ([*LABELLED, "", " ", "", *POOL[::4]], [*LABELS, "food"] + [None] * 38, {}),
    "unreduced": (LABELLED + POOL[::4], Y[:54], {"reduce": "none"}),
    "df": (LABELLED + POOL[::4], Y[:54], {"reduce": "df"}),
    "classifier": (LABELLED + POOL[::4], Y[:54], {"classifier": LogisticRegression()}),
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::scalecat.ScalecatWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("case", TINY)
def test_tiny_inputs(taught, case, tmp_path):
    texts, y, settings = TINY[case]
    model = fit(texts, y, **settings)
    assert model.summary_["embeddings"]["used"] and model.score(NEW, TRUTH) > (0.5 if "one label" in case else 0.7)
    np.testing.assert_allclose(model.predict_proba(MIXED).sum(axis=1), 1, atol=1e-5)
    assert model.predict_proba([]).shape == (0, 3)


def test_the_memory_plan_allows_for_the_encoder(taught, folder, monkeypatch, capsys):
    taught.save("model")
    write_jsonl(Path("new.jsonl"), NEW, TRUTH)
    assert main(["predict", "model", "new.jsonl", "-o", "out.csv", "--memory-limit", "450MiB"]) == 2
    assert "Raise --memory-limit" in capsys.readouterr().err
    monkeypatch.setattr(memory, "worker_limits", lambda: [(450 * memory.MIB, 1)])
    monkeypatch.setenv("SCALECAT_VECTOR_CACHE", "off")
    with pytest.raises(ScalecatError, match='embeddings="none"'):
        Embedder(loading.find_encoder("auto"), False, np.array([])).kept_vectors("encode", NEW)


def test_the_names_of_the_classes_help_where_they_are_words(taught):
    """The three labelled texts say nothing, so the names decide."""
    pool = [word for name in WORDS for word in WORDS[name].split()[:12]]
    texts, y = ["look at this one", "see that thing", "what about it", *pool], [*WORDS, *[None] * len(pool)]
    codes = {name: str(number) for number, name in enumerate(WORDS)}
    truth = np.repeat(list(WORDS), 12)
    by_codes = fit(texts, [codes.get(label) for label in y]).score(pool, [codes[name] for name in truth])
    assert fit(texts, y).score(pool, truth) > by_codes + 0.2


def test_held_out_labels_silence_names_that_mislead(taught):
    swapped = dict(zip(WORDS, np.roll(list(WORDS), 1).tolist()))
    model = fit(y=[swapped.get(label) for label in Y], embeddings=defaults.MINILM.name)
    assert not [name for name in model.summary_["rounds"][-1]["experts"] if name.startswith("names")]
    assert model.score(NEW, [swapped[name] for name in TRUTH]) > 0.9


def test_the_budget_for_the_pile_bounds_what_is_read_and_best_says_what_that_costs(taught, monkeypatch):
    monkeypatch.setattr(constants, "BUDGETS", budgets(prediction=30))
    monkeypatch.setattr(calibration, "_lost", lambda own, *_: np.full(len(own), 0.1))
    choice = fit().summary_["embeddings"]
    assert choice["share_encoded"] * choice["tokens_per_document"] * len(TEXTS) == pytest.approx(30)
    assert choice["best"]["tokens"] == round(choice["tokens_per_document"] * len(TEXTS))


@pytest.mark.slow
def test_english_labels_serve_a_pile_in_german_too(taught):
    words = {"animal": "Hund Pferd Schaf Hase Löwe Fuchs", "food": "Brot Käse Suppe Kuchen Salat Eintopf"}
    words |= {"vehicle": "Auto Lastwagen Zug Fahrrad Traktor Motorrad"}
    frames = ["wir haben gestern einen {} gesehen", "eine Geschichte über unseren {}", "hier ist noch ein weiterer {}"]
    texts, truth = zip(*((f.format(word), name) for name in words for word, f in product(words[name].split(), frames)))
    model = fit([*TEXTS, *texts], [*Y, *[None] * len(texts)])
    assert model.summary_["embeddings"]["model"] == defaults.MULTILINGUAL.name
    assert model.score(list(texts), list(truth)) > 0.85
    assert model.summary_["accuracy_estimate"] is None


def test_other_needs_neither_a_label_nor_a_name(taught):
    words = {name: WORDS[name].split() for name in WORDS}
    pool = [f"{first} and {second}" for own in words.values() for first, second in combinations(own[:12], 2)]
    truth = np.repeat(["animal", "food", "rest"], 66)
    y = [name if row % 5 == 0 and name != "rest" else None for row, name in enumerate(truth.tolist())]
    model = fit(pool, y, other="rest")
    assert model.summary_["embeddings"]["used"] and model.score(pool, truth) > 0.85


def test_two_models_with_encoders_are_compared(taught):
    against = taught.evaluate(NEW, TRUTH, against=taught).scores["against"]
    assert (against["difference"], against["changed"]) == (0, 0)
