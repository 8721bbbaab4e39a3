"""Audits and counts, on synthetic texts."""

import json
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from scalecat import Categorizer
from scalecat.cli import main
from scalecat.errors import ScalecatError
from scalecat.scored.audit.estimates import Audited, estimate_accuracy, estimate_counts, estimate_recall
from scalecat.scored.audit.sampling import class_shares, document_keys, draw, likeliest_seed, sampling_rates
from scalecat.scored.groups import periods_between
from scalecat.store.hashing import hash_strings

CLASSES = ["fees", "refund", "rest"]


def make_pile(size, seed):
    generator = np.random.default_rng(seed)
    truth = generator.choice(CLASSES, size, p=[0.1, 0.2, 0.7])
    said = np.where(generator.random(size) < 0.8, truth, generator.choice(CLASSES, size))
    texts = [" ".join(f"{name}{n}" for n in generator.integers(0, 8, 6)) + f" w{i}" for i, name in enumerate(said)]
    dates = [f"2025-{month:02}-15" for month in generator.choice([1, 2, 4], size)]
    dates[:3] = ["2025-06-01"] * 3
    return pd.DataFrame({"id": [f"{i:05}" for i in range(size)], "text": texts, "date": dates}), truth


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder, (pile, truth) = tmp_path_factory.mktemp("audit"), make_pile(1500, 0)
    pile.to_csv(folder / "pile.csv", index=False)
    texts = [" ".join(f"{name}{(i + n) % 8}" for n in range(4)) for name in CLASSES for i in range(5)]
    model = Categorizer(method="linear", embeddings="none").fit(texts, np.repeat(CLASSES, 5))
    model.save(folder / "model")
    sheet = model.audit(folder / "pile.csv", 200, seed=20250131).to_pandas()
    sheet["label"] = truth[sheet["id"].astype(int)]
    return folder, model, pile, truth, sheet


def run(capsys, *arguments):
    assert main([*map(str, arguments), "--json"]) == 0, capsys.readouterr().err
    return json.loads(capsys.readouterr().out)


def test_intervals_hold_for_a_rare_class_that_a_confident_model_misses():
    generator = np.random.default_rng(0)
    codes = generator.choice(3, 20_000, p=[0.004, 0.1, 0.896])
    truth = np.eye(3, dtype=bool)[codes]
    predicted = np.eye(3, dtype=bool)[np.where((codes == 0) & (generator.random(20_000) < 0.7), 2, codes)]
    probabilities, keys = 0.001 + 0.997 * predicted, generator.integers(0, 2**64, 20_000, np.uint64)
    rates = sampling_rates(probabilities, class_shares(predicted.sum(axis=0), 20_000))
    counts, hits, held, values = truth.sum(axis=0), (truth & predicted).sum(axis=0), [], []
    for seed in range(200):
        rows, weights = draw(keys, rates, 300, seed)
        sample = Audited(weights, probabilities[rows], predicted[rows], truth[rows])
        found = estimate_counts(sample, 20_000, probabilities.sum(axis=0))
        pairs = (found, counts), (estimate_recall(sample), hits / counts), (estimate_accuracy(sample), hits.sum() / 2e4)
        held.append(np.concatenate([~((right < own.low) | (right > own.high)) for own, right in pairs]))
        values.append(found.value)
    assert np.mean(held, axis=0).min() >= 0.88
    assert np.mean(values, axis=0) == pytest.approx(counts, rel=0.15)


@pytest.mark.parametrize("documents", [45, 5000])
def test_the_seed_is_found_again(documents):
    generator = np.random.default_rng(1)
    keys, rates = generator.integers(0, 2**64, documents, np.uint64), generator.uniform(1, 3, documents)
    rows = draw(keys, rates, 20, 4321).rows
    known = np.union1d(rows, np.arange(45))
    assert likeliest_seed(keys[known], rates[known], np.isin(known, rows)) == 4321


def test_a_longer_sheet_extends_a_shorter_one_for_any_block_size(case, capsys, tmp_path):
    folder, *_, sheet = case
    flags = "--audit", "--seed", 20250131, "-n", 260, "--block-size", "20kB", "-o", tmp_path / "long.csv"
    run(capsys, "suggest", folder / "model", folder / "pile.csv", *flags)
    longer = pd.read_csv(tmp_path / "long.csv", dtype=str)
    assert list(longer) == ["id", "text", "label"] and longer["label"].isna().all()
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
    with pytest.raises(ScalecatError, match="not an audit"):
        model.count(pile, sheet[sheet["label"] != "fees"])


def test_another_pile_and_a_model_trained_on_the_sheet_are_refused(case):
    _, model, pile, _, sheet = case
    for other in (make_pile(1500, 1)[0], pile[:1000], pd.concat([pile, make_pile(500, 2)[0]])):
        with pytest.raises(ScalecatError, match="not an audit"):
            model.count(other, sheet)
    with pytest.raises(ScalecatError, match="trained on 200 of its 200"):
        Categorizer(method="linear", embeddings="none").fit(sheet).count(pile, sheet)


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
    monkeypatch.setattr("scalecat.report.page.FEWEST_MAPPED", 10**6)  # the map is slow, and not the point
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
    assert [g["group"] for g in found["groups"] if g["too_small"]] == ["2025-06"]
    assert found["counts"] == model.count(pile, sheet, "date", "month")["counts"]
    assert main(["count", *map(str, given)]) == 0 and "too few audited" in capsys.readouterr().out

    audit = run(capsys, "evaluate", *given, "--report", tmp_path / "r.html")["audit"]
    probabilities = model.predict_proba(pile["text"].tolist())
    guesses = probabilities.argmax(axis=1)
    keys = document_keys(np.arange(1500), hash_strings(pa.array(pile["text"].tolist())), np.zeros(1500, bool))
    rows, weights = draw(keys, sampling_rates(probabilities, class_shares(np.bincount(guesses), 1500)), 200, 20250131)
    assert rows.tolist() == sheet["id"].astype(int).tolist()  # the passes draw what the plain function does
    assert audit["accuracy"] == pytest.approx(np.average((model.classes_[guesses] == truth)[rows], weights=weights))
    page = (tmp_path / "r.html").read_text()
    assert page.count("<figure") >= 3 and "Audited accuracy" in page
    with pytest.raises(ScalecatError, match="not a date"):
        model.count(pile.assign(date="3/4/2025"), by="date", period="day")


def test_weeks_run_across_a_new_year():
    assert periods_between("2020-W52", "2021-W01", "week") == ["2020-W52", "2020-W53", "2021-W01"]


def test_a_filled_sheet_trains_beside_other_column_names_and_is_not_replaced(case, capsys, tmp_path, monkeypatch):
    monkeypatch.setattr("scalecat.api.running.Running.wants_local_cluster", lambda *_: False)
    monkeypatch.setattr("scalecat.cli.expects_local_cluster", lambda *_: False)
    folder, _, pile, _, sheet = case
    sheet.to_csv(tmp_path / "sheet.csv", index=False)
    pile.rename(columns={"text": "body"}).to_csv(tmp_path / "pile.csv", index=False)
    flags = "--text-column", "body", "--method", "linear", "-o", tmp_path / "model"
    assert run(capsys, "train", tmp_path / "pile.csv", tmp_path / "sheet.csv", *flags)["labelled"] == 200
    again = "suggest", folder / "model", folder / "pile.csv", "--audit", "-o", tmp_path / "sheet.csv"
    assert main(list(map(os.fspath, again))) == 2
