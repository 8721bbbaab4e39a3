"""What `count` and `evaluate` hand over: the terminal's summary, the table and the report's opening."""

import datetime
import re

import numpy as np
import pandas as pd
import pytest
from openpyxl import load_workbook

from scalecat import Categorizer
from scalecat.cli import main
from scalecat.cli.commands import describe_count
from scalecat.report.counts import counts_table, first_day
from tests.scored.conftest import run

CLASSES = ["=fees", "refund", "rest"]
SHOPS = ["=1+1", "007", "<b>north</b>"]


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    """A synthetic pile in which refunds rise from a tenth to a half. Gives the pile, the model and the arguments."""
    folder, random = tmp_path_factory.mktemp("shops"), np.random.default_rng(0)
    truth = np.concatenate([random.choice(CLASSES, 450, p=p) for p in ([0.2, 0.1, 0.7], [0.2, 0.5, 0.3])])
    texts = [f"{name}{row % 3} {name}{row % 5} w{row}" for row, name in enumerate(truth)]
    dates = np.repeat(["2025-01-15", "2025-02-03"], 450)
    pile = pd.DataFrame({"text": texts, "date": dates, "shop": random.choice(SHOPS, 900)})
    pile.to_csv(folder / "pile.csv", index_label="id")
    model = Categorizer(method="linear", embeddings="none").fit(texts[::7], truth[::7])
    model.save(folder / "model")
    sheet = model.audit(folder / "pile.csv", 200).to_pandas()
    sheet["label"] = truth[sheet["id"].astype(int)]
    sheet.to_csv(folder / "audit.csv", index=False)
    given = [folder / "model", folder / "pile.csv", "--audit", folder / "audit.csv"]
    return pile, model, [*map(str, given), "--by", "shop", "--by", "date", "--period", "month"]


def records(sheet):
    header, *rows = sheet.values
    return [dict(zip(header, row)) for row in rows]


def test_a_workbook_holds_the_figures_as_numbers_and_says_how_they_were_made(shops, capsys, tmp_path):
    found = run(capsys, "count", *shops[2], "-o", tmp_path / "counts.xlsx")
    book = load_workbook(tmp_path / "counts.xlsx")
    assert book.sheetnames == ["Counts", "Totals", "Changes", "How it was made"]
    assert len(found["counts"]) == 18
    for written, row in zip(records(book["Counts"]), found["counts"], strict=True):
        assert [written.pop("shop"), written.pop("date")] == row["values"]
        assert written.pop("first_day") == datetime.datetime.strptime(row["values"][1], "%Y-%m")
        assert written == pytest.approx({name: row[name] for name in written})
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)
    assert book["Counts"]["E2"].number_format == "0.00%" and book["Counts"].column_dimensions["A"].width > 12

    changes = {row["label"]: row for row in records(book["Changes"])}
    assert [changes[name]["verdict"] for name in CLASSES] == ["cannot tell", "rose", "fell"]
    for row in changes.values():
        assert row["share_to"] - row["share_from"] == pytest.approx(row["difference"])
    about = dict(book["How it was made"].values)
    assert about["Audit"].endswith("audit.csv") and about["Counted by"] == "shop and month of date"


def test_a_table_replaces_its_like_and_nothing_else(shops, capsys, tmp_path):
    raw, path = [*shops[2][:2], "--by", "shop"], tmp_path / "counts.csv"
    path.write_text("my own notes\n")
    assert main(["count", *raw, "-o", str(path)]) == 2 and path.read_text() == "my own notes\n"
    path.unlink()
    run(capsys, "count", *raw[:2], "-o", path)
    found = run(capsys, "count", *raw, "-o", path)
    table = pd.read_csv(path, dtype={"shop": str})
    assert table["count"].tolist() == [row["count"] for row in found["counts"]] and table["low"].isna().all()
    assert set(table["shop"]) == {"'=1+1", "007", "<b>north</b>"}


def test_a_column_named_like_a_figure_keeps_its_values(shops):
    pile, model, _ = shops
    table = counts_table(model.count(pile.rename(columns={"shop": "share"}), by="share"))
    assert set(table["by_share"].to_pylist()) == set(SHOPS) and table["share"].type == "double"


@pytest.mark.parametrize(
    ("name", "period", "day"),
    [("2021-W01", "week", "2021-01-04"), ("2020-W01", "week", "2019-12-30"), ("2025-Q4", "quarter", "2025-10-01")],
)
def test_first_days(name, period, day):
    assert first_day(name, period).isoformat() == day


def test_the_terminal_shows_a_bounded_summary_with_the_latest_days(shops):
    pile, model, _ = shops
    days = pd.date_range("2025-01-01", periods=300).strftime("%Y-%m-%d").repeat(3)
    lines = list(describe_count(model.count(pile.assign(date=days), by="date", period="day")))
    assert len(lines) < 30 and lines[-1].startswith("For all 900 rows")
    assert next(line for line in lines if line.startswith("date")).endswith(days[-1])


def test_the_report_opens_with_what_a_manager_reads(shops, capsys, tmp_path, monkeypatch):
    monkeypatch.setattr("scalecat.report.charts.FEWEST_MAPPED", 10**6)  # the map is slow, and not the point
    assert main(["evaluate", *shops[2], "--report", str(tmp_path / "report.html")]) == 0
    page = (tmp_path / "report.html").read_text()
    assert re.findall("<h2.*?>(.*?)<", page)[:5] == [
        "How common each class is",
        "What changed",
        "By shop and month of date",
        "Typical examples",
        "The model behind the figures",
    ]
    (rise,) = re.findall(r"refund rose from .*", capsys.readouterr().out)
    assert rise in page and "<b>north" not in page
    examples = re.findall(r'class="name">([^<]*)</span></td><td data-name="examples"><ul>(.*?)</ul>', page)
    assert {name: len(re.findall(f"<li>{name}", texts)) for name, texts in examples} == dict.fromkeys(CLASSES, 3)
