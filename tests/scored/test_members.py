import json

import dask.array as da
import numpy as np
import pytest

from scalecat import Categorizer
from scalecat.cli import main
from scalecat.errors import ScalecatError

TOPICS = ("fruit", "metal", "sport")


@pytest.fixture(scope="module")
def pile(tmp_path_factory):
    """Synthetic texts that mix the topics, so that their probabilities differ. The last 20 are repeats."""
    generator, folder = np.random.default_rng(0), tmp_path_factory.mktemp("needle")
    words = [[f"{topic}{i}" for i in range(15)] for topic in TOPICS]
    texts = [" ".join([*generator.choice(words[i % 3], 3), *generator.choice(np.ravel(words), 5)]) for i in range(180)]
    texts += texts[30:50]
    y = [TOPICS[i % 3] if i < 12 else None for i in range(200)]
    lines = (json.dumps({"id": str(i), "text": text}) for i, text in enumerate(texts))
    (folder / "pile.jsonl").write_text("\n".join(lines))
    model = Categorizer(embeddings="none", dims=10).fit(texts, y)
    model.save(folder / "model")
    return model, texts, folder


def run(command, folder, *flags):
    output = folder / f"{command}.jsonl"
    output.unlink(missing_ok=True)
    assert main([command, str(folder / "model"), str(folder / "pile.jsonl"), "-o", str(output), *flags]) == 0
    return [json.loads(line) for line in output.read_text().splitlines()]


def test_suggest_for_ranks_the_distinct_unlabeled_texts_for_any_block_size(pile):
    model, texts, folder = pile
    chances = model.predict_proba(texts)[12:180, 1]
    sheet = model.suggest(texts, 40, for_class="metal")
    ids = np.array(sheet["id"].to_pylist(), int)
    assert len(set(ids)) == 40 and ids.min() >= 12 and ids.max() < 180
    np.testing.assert_allclose(chances[ids - 12], np.sort(chances)[::-1][:40], atol=1e-6)
    np.testing.assert_allclose(sheet["confidence"], chances[ids - 12], atol=1e-6)
    blocks = da.from_array(np.array(texts, object), chunks=23)
    assert model.suggest(blocks, 40, for_class="metal")["text"] == sheet["text"]
    assert [row["id"] for row in run("suggest", folder, "--for", "metal", "-n", "40")] == sheet["id"].to_pylist()


def test_only_keeps_the_class_or_those_likely_enough_to_be_of_it(pile):
    model, texts, folder = pile
    chances, predicted = model.predict_proba(texts)[:, 1], np.flatnonzero(model.predict(texts) == "metal").tolist()
    assert [int(row["id"]) for row in run("predict", folder, "--only", "metal")] == predicted
    assert model.members(texts, "metal")["id"].to_pylist() == list(map(str, predicted))
    rows = run("predict", folder, "--only", "metal", "--min-confidence", "0", "--top-k", "2", "--explain")
    np.testing.assert_allclose([row["confidence"] for row in rows], chances, atol=1e-6)
    assert {row["label"] for row in rows} == {"metal"} and {row["label_2"] for row in rows} == {"fruit", "sport"}
    bar = float(np.median(chances))
    assert len(predicted) < len(model.members(texts, "metal", bar)) == (chances >= bar).sum()


def test_a_model_of_several_labels(pile):
    _, texts, _ = pile
    y = [sorted({TOPICS[i % 3], TOPICS[i % 2]}) if i < 30 else None for i in range(200)]
    model = Categorizer(embeddings="none", dims=10, multi_label=True).fit(texts, y)
    expected = [(str(i), labels) for i, labels in enumerate(model.predict(texts)) if "metal" in labels]
    assert expected and [(r["id"], r["label"]) for r in model.members(texts, "metal").to_pylist()] == expected
    best = model.suggest(texts, 1, for_class="metal")["confidence"][0].as_py()
    assert best == pytest.approx(model.predict_proba(texts)[30:, 1].max(), abs=1e-6)


@pytest.mark.parametrize("flags", [("predict", "--only"), ("suggest", "--for")])
def test_an_unknown_class_is_one_error(pile, flags, capsys):
    model, texts, folder = pile
    output = folder / "none.csv"
    assert main([flags[0], str(folder / "model"), str(folder / "pile.jsonl"), "-o", str(output), flags[1], "gas"]) == 2
    assert "no class 'gas'" in capsys.readouterr().err and not output.exists()
    with pytest.raises(ScalecatError, match="fruit"):
        model.members(texts, "gas")
