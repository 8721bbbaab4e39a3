"""Sheets go out and come back."""

import json
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from scalecat.cli import main

QUICK = ["--method", "linear", "--embeddings", "none"]
IDS = ["007", "123456789012345678", "c", "d", "e", "f"]
TEXTS = ["late parcel", "wrong bill", "=parcel\r\nlost\x0b", "bill too high", "parcel came", "bill again"]


def run(capsys, *words, code=0):
    assert main([*words, "--json"]) == code
    out, err = capsys.readouterr()
    return json.loads(out or "null"), err


def save(name, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


@pytest.fixture(autouse=True)
def trained(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save("pile.csv", id=IDS, text=TEXTS, label=["delivery", "billing", "", "", "", ""], **{"a,b": "+1"})
    run(capsys, "train", "pile.csv", "-o", "model", *QUICK)


def test_a_workbook_keeps_columns_and_labels(capsys):
    command = ["predict", "model", "pile.csv", "--keep-columns", "--keep-labels", "-o", "out.xlsx"]
    run(capsys, *command)
    book = openpyxl.load_workbook("out.xlsx")
    header, *rows = book.active.values
    assert header == ("id", "text", "label", "a,b", "scalecat_id", "scalecat_label", "confidence", "labelled_by")
    assert [row[0] for row in rows] == IDS
    assert rows[0][5:] == ("delivery", None, "person") and rows[2][7] == "model"
    assert book.active["B4"].data_type == "s"
    run(capsys, "predict", "model", "out.xlsx", "--keep-columns", "-o", "again.parquet")
    assert pd.read_parquet("again.parquet")["text"].tolist() == TEXTS
    book.active["C4"] = "mine"
    book.save("out.xlsx")
    assert "will not be overwritten" in run(capsys, *command, code=2)[1]


def test_only_one_class_with_its_columns(capsys):
    save("fix.csv", id=["d"], text=[TEXTS[3]], label=["Delivery"])
    flags = ["--keep-columns", "--keep-labels", "--only", "delivery"]
    run(capsys, "predict", "model", "pile.csv", "fix.csv", *flags, "-o", "out.csv")
    table = pd.read_csv("out.csv", dtype=str)
    assert table[table["labelled_by"] == "person"]["id"].tolist() == ["007", "d"]
    assert set(table["scalecat_label"]) == {"delivery"} and "a,b" in table


def test_a_cell_too_long_for_excel(capsys):
    save("long.csv", text=["bill " * 7000])
    assert "32,767" in run(capsys, "predict", "model", "long.csv", "--keep-columns", "-o", "out.xlsx", code=2)[1]
    assert not Path("out.xlsx").exists()


def test_rows_come_back_from_excel(capsys):
    texts = [text.replace("\r", "") for text in TEXTS[:4]]
    save("back.csv", id=["7", "1.2E+17", "c", "d"], text=texts, label=["billing", "billing", "delivery", ""])
    result, err = run(capsys, "train", "pile.csv", "back.csv", "-o", "model", *QUICK)
    assert (result["documents"], result["corrected"], result["classes"]) == (6, 1, {"billing": 2, "delivery": 1})
    assert "Repeated" not in err and "Conflicting" not in err


def test_typed_labels(capsys):
    save("typed.csv", text=TEXTS, label=["delivery", "billing", "Delivery ", "billing", "delivery", "biling"])
    result, err = run(capsys, "train", "typed.csv", "-o", "model", *QUICK)
    assert result["classes"]["delivery"] == 3 and "'Delivery ' into 'delivery'" in err
    assert "--rename biling=billing" in err
    result, err = run(capsys, "train", "typed.csv", "-o", "model", "--rename=biling=billing", "--rename=x=y", *QUICK)
    assert result["classes"] == {"billing": 3, "delivery": 3} and "nothing for 'x'" in err
    assert "does not know" not in run(capsys, "evaluate", "model", "typed.csv")[1]


@pytest.mark.parametrize("command", [["suggest", "-o", "s.csv"], ["evaluate"]])
def test_no_advice_to_give_a_flag_that_the_command_lacks(capsys, command):
    err = run(capsys, command[0], "model", "pile.csv", "--label-column", "topic", *command[1:], code=2)[1]
    assert "no column 'topic'" in err and "--unlabeled" not in err
