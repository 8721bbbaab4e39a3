"""Shares by group, their changes, and audits that are aimed at them. The pile is synthetic."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scalecat import Categorizer, ScalecatError
from scalecat.cli import main
from scalecat.scored.audit.estimates import Audited, Estimate, estimate_precision, estimate_recall
from scalecat.scored.groups import audited_changes

CLASSES = ["common", "rare", "usual"]


@pytest.fixture(scope="module")
def case():
    """`rare` rises from 5% to 20% in the second quarter. One shop has a fiftieth of the pile."""
    random = np.random.default_rng(0)
    truth = np.concatenate([random.choice(CLASSES, 1500, p=p) for p in ([0.6, 0.05, 0.35], [0.45, 0.2, 0.35])])
    said = np.where(random.random(3000) < 0.85, truth, random.permutation(truth))
    pile = pd.DataFrame(
        {
            "text": [f"{name}{row % 3} w{row}" for row, name in enumerate(said)],
            "date": np.repeat(["2025-02-15", "2025-05-03"], 1500),
            "shop": random.choice(["north", "south", "tiny"], 3000, p=[0.49, 0.49, 0.02]),
        }
    )
    return pile, truth, Categorizer(method="linear", embeddings="none").fit(pile["text"][::10], truth[::10])


@pytest.fixture
def source(case, folder):
    case[0].to_csv("pile.csv", index_label="id")
    return "pile.csv"


def filled(case, source, n=300, **aim):
    sheet = case[2].audit(source, n, **aim).to_pandas()
    return sheet.assign(label=case[1][sheet["id"].astype(int)])


def test_groups_add_up_and_the_smallest_has_an_interval(case, source):
    counted = case[2].count(source, filled(case, source), by=["shop", "date"], period="quarter")
    cells, totals = pd.DataFrame(counted["counts"]), pd.DataFrame(counted["totals"]).set_index("label")
    assert len(cells) == 18 and (cells["low"] < cells["high"]).all()
    np.testing.assert_allclose(cells.groupby("label")["count"].sum(), totals["count"].sort_index(), atol=3)
    by_group = cells.groupby("group")
    np.testing.assert_allclose(by_group["count"].sum(), by_group["documents"].first(), atol=1)  # counts are rounded
    quarters = case[0]["date"].map({"2025-02-15": "2025-Q1", "2025-05-03": "2025-Q2"})
    true = case[0].groupby([case[0]["shop"], quarters, case[1]]).size()
    held = [row.low <= true.get((*row.values, row.label), 0) <= row.high for row in cells.itertuples()]
    assert np.mean(held) > 0.75


def test_a_rise_is_told_and_chance_is_not(case, source):
    model, sheet = case[2], filled(case, source)

    def verdicts(**grouping):
        return {row["label"]: row["verdict"] for row in model.count(source, sheet, **grouping)["changes"]}

    assert verdicts(by="date", period="quarter") == {"common": "fell", "rare": "rose", "usual": "cannot tell"}
    assert verdicts(by="date", period="quarter", compare=("2025-Q2", "2025-Q1"))["rare"] == "fell"
    assert set(verdicts(by="shop", compare=("north", "south")).values()) == {"cannot tell"}
    with pytest.raises(ScalecatError, match="There is no group 'west'"):
        verdicts(by="shop", compare=("north", "west"))


def test_an_aimed_audit_spends_more_rows_on_its_question(case, source):
    def rows(**aim):
        return filled(case, source, **aim)["id"].astype(int)

    plain, is_tiny = rows(), case[0]["shop"].to_numpy() == "tiny"
    assert is_tiny[rows(by="shop")].sum() > 3 * is_tiny[plain].sum()
    assert np.sum(case[1][rows(for_class="rare")] == "rare") > np.sum(case[1][plain] == "rare")


def test_copies_are_asked_once_and_counted_each_time(case, folder):
    texts, truth = [*case[0]["text"][:1000], *["rare1 thanks"] * 500], np.r_[case[1][:1000], ["usual"] * 500]
    sheet = case[2].audit(texts, 200).to_pandas()
    assert sheet["text"].is_unique and "rare1 thanks" in set(sheet["text"])
    totals = case[2].count(texts, sheet.assign(label=truth[sheet["id"].astype(int)]))["totals"]
    assert {row["label"]: row["count"] for row in totals} == pytest.approx(
        pd.Series(truth).value_counts().to_dict(), abs=60
    )


def test_the_forecast_margin_is_near_the_one_that_comes(case, source, capsys):
    case[2].save("model")
    assert main(["suggest", "model", source, "--audit", "-o", "audit.csv"]) == 0
    forecast = float(re.search(r"within about ([\d.]+) percentage points", capsys.readouterr().out)[1])
    totals = case[2].count(source, filled(case, source))["totals"]
    margin = max(50 * (row["share_high"] - row["share_low"]) for row in totals)
    assert 0.6 < forecast / margin < 1.6


def test_an_audit_of_two_groups_gives_each_about_half_of_its_rows(case, source):
    sheet = filled(case, source, 100, by="shop", compare=("tiny", "south"))
    rows = case[0]["shop"][sheet["id"].astype(int)].value_counts()
    assert rows["tiny"] > 30 and rows["south"] > 30 and 0 < rows["north"] < 20


def test_a_rise_that_the_model_cannot_see_is_reported_at_its_size(case, folder):
    """In the second month, a fifth of the texts look `common` and are `rare`."""
    pile, truth = case[0][:1500].assign(month=np.tile(["a", "b", "c"], 500)), case[1][:1500].copy()
    truth[np.flatnonzero((pile["month"] == "b") & (truth == "common"))[::3]] = "rare"
    true = np.mean(truth[1::3] == "rare") - np.mean(truth[::3] == "rare")
    differences = []
    for seed in range(8):
        sheet = case[2].audit(pile["text"].tolist(), 150, seed).to_pandas()
        sheet["label"] = truth[sheet["id"].astype(int)]
        differences.append(case[2].count(pile, sheet, by="month", compare=("a", "b")).changes[1]["difference"])
    assert np.mean(differences) == pytest.approx(true, rel=0.2)


def test_only_a_class_that_the_audit_was_aimed_at_is_tested_by_itself():
    counts = np.array([[30.0, 30.0, 940.0], [60.0, 60.0, 880.0]])
    by_design = Estimate(counts, counts - 13, counts + 13)
    changes = audited_changes(CLASSES, counts, by_design, np.array([1000, 1000]), aimed=["rare"])
    assert [change["verdict"] for change in changes[:2]] == ["cannot tell", "rose"]


def test_count_names_a_likely_change_and_the_command_that_settles_it(case, source, capsys):
    def count(sheet):
        assert main(["count", "model", source, "--audit", sheet, "--by", "date", "--period", "quarter"]) == 0
        return capsys.readouterr().out

    case[2].save("model")
    filled(case, source, 40).to_csv("audit.csv", index=False)
    told = count("audit.csv")
    assert re.search(r"rare may have risen from .* about 1 time in \d+, and 3 classes were compared", told)
    command = shlex.split(re.search(r"^scalecat (suggest .*)", told, re.MULTILINE)[1])
    assert main(command) == 0
    sheet = pd.read_csv(command[-1])
    sheet.assign(label=case[1][sheet["id"]]).to_csv("aimed.csv", index=False)
    assert "rare rose from" in count("aimed.csv")
    changes = case[2].count(source, "aimed.csv", by="date", period="quarter").changes
    assert [change["label"] for change in changes if change["aimed"]] == [command[command.index("--for") + 1]]


def test_a_class_with_one_audited_document_has_intervals():
    predicted, truth = np.eye(3, dtype=bool)[[0, 1, 1]], np.eye(3, dtype=bool)[[0, 1, 2]]
    sample = Audited(np.full(3, 10.0), np.full(3, 90.0), np.ones(3, bool), predicted * 1.0, predicted, truth)
    for value, low, high in estimate_precision(sample), estimate_recall(sample):
        measured = ~np.isnan(value)
        assert (low[measured] <= value[measured]).all() and (value[measured] <= high[measured]).all()


def test_a_stored_sheet_of_the_second_design_keeps_its_aim(case):
    """The sheet was drawn from this corpus with `--by month --compare a b --for rare`."""
    corpus = pd.DataFrame({"text": [f"{CLASSES[row % 3]}0 w{row % 57}" for row in range(60)], "month": ["a", "b"] * 30})
    sheet = Path(__file__).parents[1] / "fixtures" / "audit-design-2.csv"
    counted = case[2].count(corpus, sheet, by="month", compare=("a", "b"))
    assert [change["label"] for change in counted.changes if change["aimed"]] == ["rare"]
    assert [row["count"] for row in counted.totals] == pytest.approx([20, 20, 20], abs=2)
