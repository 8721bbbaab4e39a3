"""The jobs as functions, on threads."""

import json

import pytest

from scalecat.api.inputs import Inputs
from scalecat.api.jobs.count import count
from scalecat.api.running import Running


def write(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))


@pytest.mark.parametrize(
    ("own", "flags"),
    [
        ({}, {}),
        ({"label": ["a", "b"]}, {}),
        ({"label": ["a", "b"]}, {"skip_bad": True}),
        ({}, {"label_column": "verdict"}),
    ],
)
def test_count_takes_a_labelled_document_once_whatever_the_pile_s_own_labels(files, topics, own, flags):
    pile = [{"id": str(row), "text": text, **own} for row, text in enumerate(topics.texts[:50])]
    write(files / "pile.jsonl", pile)
    column = flags.get("label_column", "label")
    write(files / "labels.jsonl", [{"id": row["id"], "text": row["text"], column: "class0"} for row in pile[:10]])
    totals = count("model", Inputs(["pile.jsonl", "labels.jsonl"], **flags), Running())["totals"]
    assert totals == count("model", Inputs(["pile.jsonl"]), Running())["totals"]
