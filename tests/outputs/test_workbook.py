"""Sheets to label in Excel."""

import pandas as pd
import pytest
from openpyxl import load_workbook

from scalecat import Categorizer
from tests.scored.conftest import run

WORDS = ["red", "blue", "green"]
TEXTS = [f"={WORDS[row % 3]} thing{row % 7} w{row}" for row in range(90)]
LABELS = {
    "plain": (["1-2", "=sum", "text"], ["1-2", "=sum", "text"]),
    "levels": (["cards > lost", "cards > new", "fees"], ["cards > lost", "cards > new", "fees"]),
    "several": ([["a", "b|c"], ["a"], []], ["a", "b\\|c", "(none)"]),
}


def offered(book):
    (rule,) = book.active.data_validations.dataValidation
    assert "C2" in rule.sqref and book.active["C1"].value == "label"
    title, cells = rule.formula1.split("!")
    return [cell.value for (cell,) in book[title][cells.replace("$", "")]]


@pytest.mark.parametrize("kind", LABELS)
def test_suggestions_copied_into_the_label_column_are_read_back(kind, folder, capsys):
    labels, choices = LABELS[kind]
    pd.DataFrame({"text": TEXTS}).to_csv("pile.csv", index_label="id")
    settings = {"multi_label": True} if kind == "several" else {"method": "linear"}
    model = Categorizer(embeddings="none", **settings).fit(TEXTS[:30], labels * 10)
    model.save("model")
    run(capsys, "suggest", "model", "pile.csv", "-n", 12, "-o", "sheet.xlsx")
    book = load_workbook("sheet.xlsx")
    assert offered(book) == choices
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)
    for _, _, label, suggested, _ in book.active.iter_rows(min_row=2):
        label.value, label.data_type = suggested.value, "s"
    book.save("sheet.xlsx")
    scores = run(capsys, "evaluate", "model", "sheet.xlsx")
    assert (scores["documents"], scores["labelled"], scores["accuracy"]) == (12, 12, 1)

    run(capsys, "suggest", "model", "pile.csv", "--audit", "-n", 40, "-o", "audit.xlsx")
    assert offered(load_workbook("audit.xlsx")) == choices
