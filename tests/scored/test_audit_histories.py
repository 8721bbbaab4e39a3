"""An audit goes on serving as the model, the classes and the pile change. The texts are synthetic.

These tests look at one audit each.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scalecat import Categorizer, ScalecatError
from scalecat.scored.audit.design import parse_design
from tests.scored.conftest import make_pile, run

pytestmark = pytest.mark.filterwarnings("ignore::scalecat.ScalecatWarning")


def filled(sheet, pile, truth):
    return sheet.to_pandas().assign(label=lambda rows: rows["text"].map(dict(zip(pile["text"], truth))))


def intervals(found):
    return {row["label"]: (row["low"], row["high"]) for row in found["totals"]}


def check_holds(found, truth):
    """One 90% interval in ten misses by chance. One of twice the reach misses once in a thousand."""
    for row in found["totals"]:
        assert 2 * row["low"] - row["count"] <= (truth == row["label"]).sum() <= 2 * row["high"] - row["count"], row


def width(found):
    return sum(high - low for low, high in intervals(found).values())


def trained_on(*sheets, **settings):
    return Categorizer(**{"method": "linear", "embeddings": "none"} | settings).fit(pd.concat(sheets))


@pytest.fixture(scope="module")
def more():
    """New documents, all of one class that the model takes for another."""
    pile, _ = make_pile(300, 5)
    return pile.assign(id="new" + pile["id"], text=pile["text"] + " new"), np.full(300, "fees")


def test_a_sorted_pile_and_one_without_ids_give_the_same_figures(case):
    _, model, pile, _, sheet = case
    assert model.count(pile.sort_values("text"), sheet) == model.count(pile, sheet)
    assert model.count(pile["text"][::-1].tolist(), sheet) == model.count(pile, sheet)


def test_a_text_that_was_edited_on_the_sheet_is_still_its_document(case):
    _, model, pile, _, sheet = case
    edited = sheet.assign(text=sheet["text"].where(sheet.index != 3, "see my note"))
    assert model.count(pile, edited) == model.count(pile, sheet)


@pytest.mark.parametrize("place", ["after", "before", "mixed in"])
def test_new_documents_widen_the_intervals_and_a_further_audit_narrows_them(case, more, place):
    _, model, pile, truth, sheet = case
    grown, all_truth = pd.concat([more[0], pile] if place == "before" else [pile, more[0]]), np.append(truth, more[1])
    if place == "mixed in":
        grown = grown.sort_values("text")
    found = model.count(grown, sheet)
    check_holds(found, all_truth)
    assert found["documents"] == 1800 and 300 <= found["audit"]["not_covered"] <= (340 if place == "mixed in" else 300)
    low, high = found["audit"]["accuracy_interval"]
    assert low <= np.mean(model.predict(pd.concat([pile, more[0]])) == all_truth) <= high

    if place == "mixed in":
        with pytest.raises(ScalecatError, match="cannot be told apart"):
            model.audit(grown, 60, after=sheet)
    further = model.audit(more[0], 60) if place == "mixed in" else model.audit(grown, 60, after=sheet)
    assert all(id_.startswith("new") for id_ in further["id"].to_pylist())
    both = model.count(grown, [sheet, filled(further, *more)])
    check_holds(both, all_truth)
    assert both["audit"]["not_covered"] == 0 and width(both) < width(found) / 2


def test_a_file_between_two_audited_files_is_found_for_any_block_size(case, more, capsys, folder):
    home, _, pile, _, sheet = case
    for name, table in {"a": pile[:700], "b": more[0], "c": pile[700:], "sheet": sheet}.items():
        table.to_csv(f"{name}.csv", index=False)
    given = home / "model", "a.csv", "b.csv", "c.csv"
    found = [run(capsys, "count", *given, "--audit", "sheet.csv", "--block-size", size) for size in ("20kB", "9MB")]
    assert found[0]["totals"] == found[1]["totals"] and found[0]["audit"]["not_covered"] == 300
    run(capsys, "suggest", *given, "--audit", "--after", "sheet.csv", "-n", 20, "-o", "further.csv")
    assert pd.read_csv("further.csv")["id"].str.startswith("new").all()


def test_removed_documents_are_left_out(case):
    _, model, pile, truth, sheet = case
    with pytest.warns(UserWarning, match="no longer holds"):
        check_holds(model.count(pile[:1300], sheet), truth[:1300])


@pytest.mark.parametrize("method", ["sequel", "linear", "knn"])
def test_a_model_trained_on_the_sheet_is_not_flattered(case, method, folder):
    """Every text has a word of its own, so the model can learn its labels by heart. A fifth of them are noise."""
    _, _, pile, truth, sheet = case
    pile = pile.assign(text=pile["text"] + " " + pile["text"].str.split().str[-1] + "x")
    sheet = filled(case[1].audit(pile, 200), pile, truth)
    settings = {"neighbors": 1, "reduce": "none"} if method == "knn" else {}
    trained_on(sheet, method=method, **settings).save("later")
    later = Categorizer.load("later")
    found, pool = later.count(pile, sheet), ~pile["id"].isin(sheet["id"])
    check_holds(found, truth)
    if method == "knn":  # it has no held-out probabilities
        assert (found["audit"]["accuracy"], found["audit"]["not_judged"]) == (None, 200)
        return
    low, high = found["audit"]["accuracy_interval"]
    assert low <= np.mean(later.predict(pile[pool]) == truth[pool]) <= high and found["audit"]["held_out"] == 200
    assert found["audit"]["accuracy"] < np.mean(later.predict(sheet) == sheet["label"]) or method == "sequel"


def test_an_audit_after_training_on_one_takes_fresh_random_numbers(case):
    _, model, pile, truth, _ = case
    sheets = []
    for _ in range(3):
        sheets.append(filled(model.audit(pile, 300), pile, truth))
        designs = list(map(parse_design, sheets[-1]["design"]))
        assert sum(1 / min(1, own.rate * designs[-1].next_priority) for own in designs) == pytest.approx(1500, rel=0.13)
        model = trained_on(*sheets)
    together = model.count(pile, sheets)
    check_holds(together, truth)
    assert width(together) < 0.8 * width(model.count(pile, sheets[0]))


def test_renamed_and_merged_classes(case):
    _, model, pile, truth, sheet = case
    labels = pile.assign(label=truth)[:60]
    renamed, plain = trained_on(labels, rename={"fees": "charges"}), trained_on(labels)
    assert intervals(renamed.count(pile, sheet))["charges"] == intervals(plain.count(pile, sheet))["fees"]
    assert renamed.count(pile, sheet)["audit"]["accuracy"] == pytest.approx(
        plain.count(pile, sheet)["audit"]["accuracy"]
    )
    merged = trained_on(labels, rename={"fees": "refund"}).count(pile, sheet)
    assert list(intervals(merged)) == ["refund", "rest"]
    check_holds(merged, np.where(truth == "fees", "refund", truth))


def test_a_split_class_serves_once_its_rows_are_relabelled(case):
    _, _, pile, truth, sheet = case
    is_early = pile["text"].str.contains(r"[a-z][01]\b")
    split = np.where(truth == "rest", np.where(is_early, "early", "late"), truth)
    model = trained_on(pile.assign(label=split)[:300])
    with pytest.raises(ScalecatError, match="older than the class .* was split"):
        model.count(pile, sheet)
    check_holds(model.count(pile, sheet.assign(label=split[sheet["id"].astype(int)])), split)


def test_a_stranger_s_real_topic_is_other(case, capsys, folder):
    _, _, pile, truth, sheet = case
    labels = np.where((truth != "rest") & (np.arange(1500) < 100), truth, None)
    model = Categorizer(other="none", embeddings="none", dims=10).fit(pile["text"], labels)
    assert model.count(pile, sheet) == model.count(pile, sheet.replace({"label": {"rest": "none"}}))
    model.save("model")
    pile.assign(label=truth)[100:].to_csv("test.csv", index=False)
    right = model.predict(pile[100:]) == np.where(truth == "rest", "none", truth)[100:]
    assert run(capsys, "evaluate", "model", "test.csv")["accuracy"] == pytest.approx(right.mean())


def test_a_sheet_that_cannot_serve_gives_its_deepest_reason(case):
    _, model, pile, _, sheet = case
    gapped = sheet.assign(label=sheet["label"].where(sheet.index != 2))
    for given, other_pile, reason in [
        (gapped, make_pile(1500, 1)[0], "another corpus: only"),
        (gapped.assign(design=sheet["design"].str.replace("a", "b")), pile, "missing or changed"),
        (gapped.assign(design=sheet["design"][::-1].tolist()), pile, "only some columns are sorted"),
        (pd.concat([gapped, pile[:1].assign(label="fees")]), pile, "added by hand"),
        (gapped.drop(columns="design"), pile, "no `design` column"),
    ]:
        with pytest.raises(ScalecatError, match=reason):
            model.count(other_pile, given)


def test_evaluate_scores_the_pile_once(case, capsys, folder, monkeypatch):
    home, _, _, _, sheet = case
    sheet.to_csv("sheet.csv", index=False)
    scored, scorer = [], type(case[1].learner_).block_scorer

    def counting_scorer(learner, effort):
        return lambda views: scored.append(views["terms"].shape[0]) or scorer(learner, effort)(views)

    monkeypatch.setattr(type(case[1].learner_), "block_scorer", counting_scorer)
    monkeypatch.setattr("scalecat.report.charts.FEWEST_MAPPED", 10**6)  # the map is slow, and not the point
    run(
        capsys,
        "evaluate",
        home / "model",
        home / "pile.csv",
        "--audit",
        "sheet.csv",
        "--by",
        "date",
        "--report",
        "r.html",
    )
    assert sum(scored) == 1500


@pytest.fixture
def released(folder):
    zipfile.ZipFile(Path(__file__).parents[1] / "fixtures" / "audit-c9af7b4.zip").extractall()
    return json.loads(Path("expected.json").read_text())


@pytest.mark.parametrize("sheet", ["audit.csv", "audit3.csv"])
def test_a_released_sheet_gives_its_accuracy_again_and_counts_near_those_that_it_gave(released, capsys, sheet):
    found, then = run(capsys, "count", released[sheet]["model"], "pile.csv", "--audit", sheet), released[sheet]["count"]
    for row, earlier in zip(found["totals"], then["totals"], strict=True):
        assert all(row[key] == earlier[key] for key in ("label", "raw"))
        for key in ("count", "low", "high"):  # that release estimated counts in another way
            assert row[key] == pytest.approx(earlier[key], abs=(earlier["high"] - earlier["low"]) / 5)
    for key in ("documents", "trained_on", "accuracy"):
        assert found["audit"][key] == pytest.approx(then["audit"][key])
    (low, high), (low_then, high_then) = (own["audit"]["accuracy_interval"] for own in (found, then))
    assert low_then - 0.01 < low < low_then and high_then < high < high_then + 0.01  # it is corrected for continuity


def test_a_released_sheet_is_refused_if_its_seed_was_used_up_or_the_model_is_another(released):
    with pytest.raises(ScalecatError, match="random numbers of an earlier audit"):
        Categorizer.load("model2").count("pile.csv", "audit2.csv")
    half_filled = pd.read_csv("audit.csv", dtype=str, encoding="utf-8-sig")
    half_filled.loc[100:, "label"] = None
    with pytest.raises(ScalecatError, match="not drawn by this model"):
        Categorizer.load("model2").count("pile.csv", half_filled)
