from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scalecat.scored.suggest import representatives
from tests.synthetic import in_blocks


def test_picks_are_unsure_and_do_not_depend_on_blocks(model, topics):
    sheet = model.suggest(topics.texts, 8)
    assert len(sheet) == 8
    assert np.mean(sheet["confidence"]) < np.quantile(model.predict_proba(topics.texts).max(axis=1), 0.2)
    assert model.suggest(in_blocks(topics.texts, 77), 8)["id"].equals(sheet["id"])


def test_no_copy_no_blank_and_nothing_that_was_labelled(model, topics):
    labelled = topics.texts[np.not_equal(topics.draw(12, seed=0), None)]
    new = topics.test_texts[0]
    assert model.suggest([*labelled, "", new, new, f"{new} w1"], 10)["text"].to_pylist() in ([new], [f"{new} w1"])


def test_the_filled_sheet_goes_back_into_train(cli, files, topics):
    pd.DataFrame({"body": topics.texts, "topic": topics.draw(12, seed=0)}).to_csv("mine.csv", index=False)
    flags = ("--text-column", "body", "--label-column", "topic")
    assert cli("suggest", "model", "mine.csv", "-n", 6, "-o", "sheet.csv", *flags).status == 0
    sheet = pd.read_csv("sheet.csv")
    assert list(sheet) == ["id", "text", "label", "suggested", "confidence"] and sheet["label"].isna().all()
    sheet.assign(label=sheet["suggested"]).to_csv("sheet.csv", index=False)
    summary = cli("train", "mine.csv", "sheet.csv", "-o", "model", "--embeddings", "none", "--json", *flags).json()
    assert (summary["documents"], summary["labelled"]) == (600, 18)

    filled = Path("sheet.csv").read_bytes()
    assert "holds labels" in cli("suggest", "model", "mine.csv", "-o", "sheet.csv", *flags).refusal()
    assert Path("sheet.csv").read_bytes() == filled


@pytest.mark.filterwarnings("error")
def test_fewer_different_points_than_picks_raise_no_warning():
    features = np.tile(np.eye(3, dtype=np.float32), (10, 1))
    assert list(representatives(features, np.linspace(0, 0.5, 30), 8)) == [0, 1, 2]
