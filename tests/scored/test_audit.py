"""Audits and counts, on synthetic texts."""

import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from scalecat import Categorizer
from scalecat.cli import main
from scalecat.errors import ScalecatError
from scalecat.features.texts import Texts, numbered_records
from scalecat.labels.classes import Classes
from scalecat.scored.audit.design import find_coverage, parse_design
from scalecat.scored.audit.sampling import draw
from scalecat.scored.audit.sheets import find_audit
from scalecat.scored.counts import Counting
from scalecat.scored.pile import Predictor, ScoredPile
from tests.scored.conftest import CLASSES, run


def pile_with(probabilities, names):
    """Each text is its row's number, and the model looks its probabilities up."""
    texts = Texts.of(list(map(str, range(len(probabilities)))))
    predictor = Predictor(lambda views: probabilities[views["row"]], Classes(names), np.zeros(0, np.uint64))
    views = texts.strings.map(lambda block: {"text": block, "row": block.cast("int64").to_numpy()})
    return ScoredPile(predictor, texts, views, numbered_records(texts.strings))


def test_intervals_hold_for_a_rare_class_that_a_confident_model_misses():
    generator = np.random.default_rng(0)
    codes = generator.choice(3, 5000, p=[0.016, 0.1, 0.884])
    guesses = np.where((codes == 0) & (generator.random(5000) < 0.7), 2, codes)
    pile, truth = pile_with(0.001 + 0.997 * np.eye(3)[guesses], CLASSES), np.array(CLASSES)[codes]
    sizes, held, values = np.bincount(codes), [], []
    right = [*sizes, *(np.bincount(codes, codes == guesses) / sizes), np.mean(codes == guesses)]
    for seed in range(100):
        sheet = draw(pile, 150, seed, find_coverage(pile.texts.hashes, [])).sheet
        sheet = sheet.set_column(2, "label", pa.array(truth[list(map(int, sheet["id"].to_pylist()))]))
        audit = find_audit([("sheet", sheet)], pile)
        counting = Counting(pile.predictor).with_audit(audit, None)
        found = counting.figures(pile.ask("count", tallies=counting.tally)["tallies"])
        intervals = [[row["low"], row["high"]] for row in found["totals"]]
        intervals += [found["audit"]["classes"][name]["recall_interval"] for name in CLASSES]
        intervals.append(found["audit"]["accuracy_interval"])
        held.append([own is not None and own[0] <= value <= own[1] for own, value in zip(intervals, right)])
        values.append([row["count"] for row in found["totals"]])
    assert np.mean(held, axis=0).min() >= 0.88  # a missing interval holds nothing
    assert np.mean(values, axis=0) == pytest.approx(sizes, rel=0.15)


def test_a_longer_sheet_extends_a_shorter_one_for_any_block_size(case, capsys, tmp_path):
    folder, *_, sheet = case
    flags = "--audit", "--seed", 20250131, "-n", 260, "--block-size", "20kB", "-o", tmp_path / "long.csv"
    run(capsys, "suggest", folder / "model", folder / "pile.csv", *flags)
    longer = pd.read_csv(tmp_path / "long.csv", dtype=str)
    assert list(longer) == ["id", "text", "label", "design"] and longer["label"].isna().all()
    assert longer["id"][:200].tolist() == sheet["id"].tolist()

    longer.loc[200:, "label"] = case[3][longer["id"][200:].astype(int)]
    assert case[1].count(folder / "pile.csv", [sheet, longer])["audit"]["documents"] == 260


def test_counts_are_raw_without_an_audit_and_corrected_with_one(case, capsys):
    folder, model, pile, truth, sheet = case
    guesses = model.predict(pile["text"].tolist())
    raw = run(capsys, "count", folder / "model", folder / "pile.csv")["counts"]
    assert [(row["count"], row["low"]) for row in raw] == [((guesses == name).sum(), None) for name in CLASSES]
    counts = model.count(pile, sheet)["counts"]
    assert sum(row["count"] for row in counts) == pytest.approx(1500, abs=1)
    assert counts[2]["raw"] < counts[2]["low"] <= (truth == "rest").sum() <= counts[2]["high"]


def test_a_sheet_survives_a_spreadsheet(case, capsys, tmp_path):
    folder, model, pile, _, sheet = case
    saved = sheet.assign(id=sheet["id"].astype(int), label=sheet["label"].str.title()).sort_values("text")
    saved.to_csv(tmp_path / "renamed.csv", index=False, sep=";")
    found = run(capsys, "count", folder / "model", folder / "pile.csv", "--audit", tmp_path / "renamed.csv")
    assert found["counts"] == model.count(pile, sheet)["counts"]


def test_a_partly_filled_sheet_is_a_smaller_audit_or_refused(case):
    _, model, pile, _, sheet = case
    with pytest.warns(UserWarning, match="first 80 of 200"):
        found = model.count(pile, sheet.assign(label=sheet["label"].where(sheet.index < 80)))
    assert found == model.count(pile, sheet[:80])
    with pytest.raises(ScalecatError, match="without a label"):
        model.count(pile, sheet.assign(label=sheet["label"].where(sheet["label"] != "fees")))
    with pytest.raises(ScalecatError, match="lacks .* of the rows that were drawn"):
        model.count(pile, sheet[sheet["label"] != "fees"])


def test_an_audit_of_everything_is_exact_with_several_labels():
    texts = [f"{a} {b} n{i}" for i in range(15) for a, b in [("red", "box"), ("red", "ball"), ("blue", "ball")]]
    sets = [[word for word in ("ball", "red") if word in text] for text in texts]
    model = Categorizer(multi_label=True, embeddings="none").fit(texts[:12], sets[:12])
    sheet = model.audit(texts, 100).to_pandas()
    sheet["label"] = ["|".join(sets[int(i)]) for i in sheet["id"]]
    found = model.count(texts, sheet)
    assert [(row["low"], row["count"], row["high"]) for row in found["counts"]] == [(30, 30, 30)] * 2
    assert found["audit"]["trained_on"] == 12


def test_counts_by_month_and_the_report(case, capsys, tmp_path, monkeypatch):
    monkeypatch.setattr("scalecat.report.charts.FEWEST_MAPPED", 10**6)  # the map is slow, and not the point
    folder, model, pile, truth, sheet = case
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    given = (
        folder / "model",
        folder / "pile.csv",
        "--audit",
        tmp_path / "sheet.csv",
        "--by",
        "date",
        "--period",
        "month",
    )
    found = run(capsys, "count", *given, "--block-size", "20kB")
    assert {g["group"]: g["documents"] for g in found["groups"]} == pile["date"].str[:7].value_counts().to_dict()
    assert all(row["low"] <= row["count"] <= row["high"] for row in found["counts"])  # June has three documents
    assert found["counts"] == model.count(pile, sheet, "date", "month")["counts"]
    assert main(["count", *map(str, given)]) == 0 and "2025-06" in capsys.readouterr().out

    audit = run(capsys, "evaluate", *given, "--report", tmp_path / "r.html")["audit"]
    designs = list(map(parse_design, sheet["design"]))
    weights = [1 / min(1, design.rate * designs[-1].next_priority) for design in designs]
    assert sum(weights) == pytest.approx(1500, rel=0.2)
    assert audit["accuracy"] == pytest.approx(
        np.average(model.predict(sheet["text"]) == sheet["label"], weights=weights)
    )
    page = (tmp_path / "r.html").read_text()
    assert page.count("<figure") >= 3 and "Audited accuracy" in page
    with pytest.raises(ScalecatError, match="does not tell the day from the month"):
        model.count(pile.assign(date="3/4/2025"), by="date", period="day")


def test_a_filled_sheet_trains_beside_other_column_names_and_is_not_replaced(case, capsys, tmp_path, monkeypatch):
    monkeypatch.setattr("scalecat.api.running.Running.wants_local_cluster", lambda *_: False)
    folder, _, pile, _, sheet = case
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    pile.rename(columns={"text": "body"}).to_csv(tmp_path / "pile.csv", index=False)
    flags = "--text-column", "body", "--method", "linear", "-o", tmp_path / "model"
    assert run(capsys, "train", tmp_path / "pile.csv", tmp_path / "sheet.csv", *flags)["labelled"] == 200
    again = "suggest", folder / "model", folder / "pile.csv", "--audit", "-o", tmp_path / "sheet.csv"
    assert main(list(map(os.fspath, again))) == 2
