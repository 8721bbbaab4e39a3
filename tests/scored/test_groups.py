"""Shares by group, their changes, and audits that are aimed at them. The pile is synthetic."""

import re

import numpy as np
import pandas as pd
import pytest

from scalecat import Categorizer, ScalecatError
from scalecat.cli import main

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
