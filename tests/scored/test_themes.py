import json
import warnings

import dask.array as da
import numpy as np
import pytest

from scalecat import Categorizer
from scalecat.cli import main
from scalecat.errors import ScalecatWarning
from scalecat.runtime.blocks import as_blocks
from scalecat.scored import themes
from scalecat.text import unfamiliar
from scalecat.text.documents import as_strings


def texts_about(topic, count, seed=0):
    """Synthetic texts, each topic with words of its own."""
    generator = np.random.default_rng(seed)
    return [" ".join(f"{topic}{i}" for i in generator.choice(12, 6)) for _ in range(count)]


def write(path, texts):
    path.write_text("\n".join(json.dumps({"id": str(i), "text": text}) for i, text in enumerate(texts)))
    return str(path)


@pytest.fixture(scope="module")
def pile(tmp_path_factory):
    texts = [*texts_about("fruit", 100), *texts_about("metal", 120), *texts_about("sport", 60)]
    y = [{0: "fruit", 10: "rest", 22: "rest"}.get(i // 10) for i in range(280)]
    model, folder = Categorizer(embeddings="none", dims=10, other="rest").fit(texts, y), tmp_path_factory.mktemp("pile")
    model.save(folder / "model")
    return model, texts, str(folder / "model")


@pytest.mark.parametrize("sample", [3000, 60])
def test_sizes_add_up_to_what_is_left_over_for_any_block_size(pile, sample, monkeypatch):
    model, texts, _ = pile
    monkeypatch.setattr(themes, "SAMPLE", sample)
    found, left = model.themes(texts), (model.predict(texts) == "rest").sum()
    assert sum(theme["size"] for theme in found) == pytest.approx(left, abs=0 if sample > left else 3)
    assert {theme["estimated"] for theme in found} == {sample < left}
    assert {theme["terms"][0][:5] for theme in found} >= {"metal", "sport"}
    assert set(model.predict([example["text"] for theme in found for example in theme["examples"]])) == {"rest"}
    assert model.themes(da.from_array(np.array(texts, object), chunks=37)) == found


def test_suggest_and_the_report_show_them(pile, tmp_path, capsys):
    model, texts, saved = pile
    source, largest = write(tmp_path / "pile.jsonl", texts), model.themes(texts)[0]
    assert main(["suggest", saved, source, "-n", "8", "-o", str(tmp_path / "sheet.jsonl"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["themes"][0] == largest
    rows = [json.loads(line) for line in (tmp_path / "sheet.jsonl").read_text().splitlines()]
    assert len(rows) <= 8 and {row["id"] for row in rows} & {example["id"] for example in largest["examples"]}
    assert main(["suggest", saved, source, "-o", str(tmp_path / "sheet.csv")]) == 0
    assert ", ".join(largest["terms"]) in capsys.readouterr().out
    assert main(["evaluate", saved, source, "--report", str(tmp_path / "report.html")]) == 0
    assert largest["examples"][0]["text"] in (tmp_path / "report.html").read_text()


def test_predict_warns_once_of_unfamiliar_input_and_of_no_other(pile, tmp_path, capsys):
    model, _, saved = pile
    strange, same = texts_about("cloud", 150), [*texts_about("fruit", 75, 1), *texts_about("metal", 75, 1)]
    for texts, expected in ((strange, 1), (same, 0), (strange[:10], 0)):
        assert main(["predict", saved, write(tmp_path / "new.jsonl", texts), "-o", "-"]) == 0
        assert capsys.readouterr().err.count("unlike") == expected
    with pytest.warns(ScalecatWarning, match="unlike"):
        model.predict(strange)
    older = Categorizer.load(saved)
    del older.profile_
    with warnings.catch_warnings():
        warnings.simplefilter("error", ScalecatWarning)
        older.predict(strange)


def test_a_large_pile_is_sampled_from_end_to_end_whatever_its_blocks(monkeypatch):
    monkeypatch.setattr(unfamiliar, "LARGE", 1000)
    texts = np.array([f"text {i}" for i in range(4000)], object)
    one, many = (
        unfamiliar.TextSample.of_corpus(as_blocks(texts, rows).map(as_strings)) for rows in [(4000,), (40,) * 100]
    )
    assert one.texts.tolist() == many.texts.tolist()
    per_quarter = np.bincount([int(text.split()[1]) // 1000 for text in one.texts])
    assert per_quarter.tolist() == [124] * 4
