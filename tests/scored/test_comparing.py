"""`--predictions` and `--against`, on synthetic texts."""

import shlex

import numpy as np
import pandas as pd
import pytest

from scalecat import Categorizer, PredictionColumn, ScalecatError, ScalecatWarning
from scalecat.cli import main
from scalecat.scored.audit.estimates import Audited, estimate_counts
from tests.scored.conftest import CLASSES, run


def noisy(truth, right, seed):
    generator = np.random.default_rng(seed)
    return np.where(generator.random(len(truth)) < right, truth, generator.choice(CLASSES, len(truth))).astype(object)


def filled(sheet, truth):
    return sheet.assign(label=truth[sheet["id"].astype(int)])


def counts(counted, key="count"):
    return {row["label"]: row[key] for row in counted["totals"]}


def test_a_column_is_audited_counted_and_reported_without_a_confidence(case, capsys, folder):
    home, _, frame, truth, of_model = case
    vendor = noisy(truth, 0.6, 1)
    vendor[:50] = None
    frame.assign(label=vendor).to_csv("pool.csv", index=False)
    drawn = run(capsys, "suggest", "--audit", "--predictions", "label", "pool.csv", "-o", "audit.csv")
    assert drawn["margin"] is None
    filled(pd.read_csv("audit.csv", dtype=str), truth).to_csv("audit.csv", index=False)
    of_model.to_csv("of_model.csv", index=False)
    for sheet in "audit.csv", "of_model.csv":
        counted = run(capsys, "count", "pool.csv", "--predictions", "label", "--audit", sheet)
        assert counts(counted, "raw") == {**pd.Series(vendor).value_counts(), "(no answer)": 50}
        assert abs(counts(counted)["rest"] - np.sum(truth == "rest")) < 90
        assert abs(counted["audit"]["accuracy"] - np.mean(vendor == truth)) < 0.07
    assert run(capsys, "count", home / "model", "--audit", "audit.csv", "pool.csv")["corrected"]

    scores = run(capsys, "evaluate", "--predictions=label", "pool.csv", "--audit", sheet, "--report", "report.html")
    assert scores["labelled"] == 0 and scores["audit"] == counted["audit"]
    assert "confidence" not in (folder / "report.html").read_text("utf-8")
    assert main(["evaluate", "--predictions", "label", "pool.csv"]) == 2


def test_cells_are_read_as_labels_are():
    frame = pd.DataFrame({"text": list("abcd"), "number": [2.0, 1.0, None, 2.0], "word": ["Fee", "fee ", "fee", "tax"]})
    assert PredictionColumn("number").evaluate(frame, ["2", "1", "1", "1"]).accuracy == 0.5
    with pytest.warns(ScalecatWarning, match="'rent'"):
        scores = PredictionColumn("word").evaluate(frame, ["FEE", "fee", "rent", "tax"]).scores
    assert scores["accuracy"] == 0.75 and "calibration_error" not in scores
    frame["sets"] = ["a > x|b", "a > y", "(none)", None]
    counted = PredictionColumn("sets", multi_label=True).count(frame, level=1)
    assert counts(counted) == {"a": 2, "b": 1, "(no answer)": 1}


@pytest.mark.parametrize(
    ("column", "message"),
    [("absent", "no column 'absent'"), ("id", "different values"), ("date", "none of the labels"), ("gap", "is empty")],
)
def test_a_wrong_column_is_refused(case, column, message):
    _, _, frame, truth, _ = case
    with pytest.raises(ScalecatError, match=message):
        PredictionColumn(column).evaluate(frame.assign(gap=""), truth)


def test_each_copy_of_a_text_is_judged_by_its_own_prediction():
    texts = [f"text {number}" for number in range(20)] + ["the same"] * 80
    frame = pd.DataFrame({"text": texts, "said": ["a"] * 40 + ["b"] * 60, "side": ["x"] * 40 + ["y"] * 60})
    column = PredictionColumn("said")
    sheet = column.audit(frame).to_pandas().assign(label="a")
    counted = column.count(frame, sheet, by="side")
    assert counted.audit["accuracy"] == pytest.approx(0.4)
    assert [row["count"] for row in counted.counts] == [40, 0, 60, 0]


def test_a_test_set_gives_the_paired_difference_and_the_classes_that_got_worse(case, capsys, folder):
    home, model, frame, truth, _ = case
    old = model.predict(frame["text"].tolist())
    new = np.where(truth == "fees", np.where(np.arange(len(old)) % 2, "rest", old), truth)
    frame.assign(label=truth, new=new).to_csv("test.csv", index=False)
    words = ["evaluate", "--predictions", "new", "test.csv", "--against", str(home / "model")]
    against = run(capsys, *words)["against"]
    gains = (new == truth).astype(int) - (old == truth)
    assert against["difference"] == pytest.approx(gains.mean())
    assert against["high"] - against["low"] == pytest.approx(2 * 1.645 * gains.std() / len(gains) ** 0.5, rel=0.02)
    assert against["worse"][0]["label"] == "fees" and against["worse"][0]["high"] < 0
    for example in against["examples"]:
        row = int(example["id"])
        assert (example["label"], example["old"], example["new"]) == (truth[row], old[row], new[row])
    assert main([*words, "--report", "report.html"]) == 0
    assert "Better than" in capsys.readouterr().out and "Better than" in (folder / "report.html").read_text("utf-8")


def test_renamed_classes_are_the_same_and_training_documents_flatter_neither(case):
    home, model, frame, truth, _ = case
    texts = frame["text"].tolist()
    new = Categorizer(method="linear", embeddings="none", rename={"fees": "costs"}).fit(texts[:300], truth[:300])
    gain = np.mean(np.char.replace(new.predict(texts[300:]).astype(str), "costs", "fees") == truth[300:])
    gain -= np.mean(model.predict(texts[300:]) == truth[300:])
    with pytest.warns(ScalecatWarning, match="flatters"):
        against = new.evaluate(texts, truth, against=home / "model").scores["against"]
    assert (against["documents"], against["difference"]) == (1200, pytest.approx(gain))
    assert model.evaluate(texts, truth, against=new).scores["against"]["difference"] == pytest.approx(-gain)
    assert model.evaluate(texts[:300], truth[:300], against=new).scores["against"]["difference"] is None


def test_a_model_that_has_learnt_the_audit_cannot_win_by_it(case):
    _, model, frame, _, sheet = case
    learnt = Categorizer(method="knn", neighbors=1, reduce="none").fit(sheet["text"].tolist(), sheet["label"].tolist())
    assert model.evaluate(frame, audit=sheet, against=learnt).scores["against"]["difference"] is None


def test_sets_of_labels_are_compared_whole():
    frame = pd.DataFrame({"text": list("abcd"), "new": ["x|y", "x", "y", "x"], "old": ["x", "x", "x|y", "y"]})
    new, old = (PredictionColumn(name, multi_label=True) for name in ("new", "old"))
    against = new.evaluate(frame, [["x", "y"], ["x"], ["y"], ["y"]], against=old).scores["against"]
    assert (against["difference"], against["changed"]) == (0.25, 3)


def test_an_open_comparison_names_the_audit_that_settles_it(case, capsys, folder):
    home, model, frame, truth, sheet = case
    old = model.predict(frame["text"].tolist())
    new = np.where(np.arange(len(old)) % 10, old, noisy(truth, 0.8, 2))
    frame.assign(new=new).to_csv("pool.csv", index=False)
    sheet.to_csv("general.csv", index=False)
    words = ["evaluate", "--predictions", "new", "pool.csv", "--against", home / "model", "--audit"]
    general = run(capsys, *words, "general.csv")["against"]
    path = run(capsys, *shlex.split(general["audit_command"])[1:])["output"]
    aimed = filled(pd.read_csv(path, dtype=str), truth)
    assert set(np.flatnonzero(new != old)) <= set(aimed["id"].astype(int))
    aimed.to_csv(path, index=False)
    settled = run(capsys, *words, path)["against"]
    assert settled["difference"] == pytest.approx(np.mean(new == truth) - np.mean(old == truth), abs=0.001)
    assert settled["high"] - settled["low"] < (general["high"] - general["low"]) / 5
    assert abs(counts(model.count(frame, aimed))["rest"] - np.sum(truth == "rest")) < 90


def test_the_audit_for_a_test_set_says_which_source_to_give(case, capsys, folder):
    home, model, frame, truth, _ = case
    texts = frame["text"][:20].tolist()
    new = model.predict(texts)
    new[0] = next(name for name in model.classes_ if name != new[0])
    pd.DataFrame({"text": texts, "label": truth[:20], "new": new}).to_csv("test.csv", index=False)
    against = run(capsys, "evaluate", "--predictions", "new", "test.csv", "--against", home / "model")["against"]
    assert against["audit_command"].endswith("# SOURCE is your unlabeled corpus")


def test_a_label_that_neither_knows_is_right_for_the_model_that_has_other():
    texts = ["fees1 fees2", "fees2 fees3", "rent due", "rent paid"]
    old = Categorizer(embeddings="none", dims=2, other="other").fit(texts, ["fees", "fees", "other", "other"])
    frame = pd.DataFrame({"text": ["fees1 fees3", "rent due paid"], "said": "fees"})
    with pytest.warns(ScalecatWarning, match="'rent'"):
        against = PredictionColumn("said").evaluate(frame, ["fees", "rent"], against=old).scores["against"]
    assert (against["accuracy"], against["old_accuracy"]) == (0.5, 1)


def test_a_small_class_without_a_mistake_in_the_audit_may_still_have_some():
    predicted = np.eye(50, dtype=bool)[np.arange(200) % 50]
    weights = np.full(200, 10.0)
    sample = Audited(weights, weights * 9, np.ones(200, bool), predicted.astype(float), predicted, predicted)
    _, low, high = estimate_counts(sample, 2000, np.full(50, 40.0), np.full(50, 40))
    # Four rows in 40 miss ten wrong predictions 3 times in 10, and a tenth of the rest misses 20 members 1 time in 8.
    assert (low <= 30).all() and (high >= 60).all()
