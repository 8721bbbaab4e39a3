"""`scalecat label` as a real process on a synthetic pile, and its files."""

import csv
import os
from pathlib import Path

import pytest

from benchmarks.label_client import Refused, Server
from tests import synthetic

QUICK = ("--embeddings", "none", "--dims", "10")
TOPICS = synthetic.topics()
AWKWARD = {
    "007": "=SUM(A1:A9) is w1 wrong",
    "-x": 'two w2 lines,\r\nwith "quotes"\nand a third\r',
    " 1e3 ": "'@already w3 an apostrophe",
    "한": "배송이 늦어요 w4 שלום",
}
TEXTS = {f"{at + 10:04}": text for at, text in enumerate(TOPICS.texts)} | AWKWARD
TRUTH = dict(zip(TEXTS, TOPICS.labels))
IDS = list(TRUTH)


def write(path, rows, encoding="utf-8", **dialect):
    with open(path, "w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)


def read(path="labels.csv"):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def saved():
    return {row["id"]: row["label"] for row in read()}


def environment(**more):
    """The command itself must flush its address."""
    return {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2]), "PYTHONUNBUFFERED": "", **more}


def start(*words, **options):
    server = Server(*(words or ["pile.csv"]), "--labels", "labels.csv", *QUICK, env=environment(), **options)
    server.ready()
    return server


def refusal(call, *words, **more):
    with pytest.raises(Refused) as refused:
        call(*words, **more)
    return refused.value.status, refused.value.sentence


def teach(server, count=15):
    for id in IDS[:count]:
        server.post("label", id=id, labels=[TRUTH[id]])


def classes(server):
    return {row["name"]: row["labels"] for row in server.get("state")["classes"]}


def finish(server):
    server.post("finish")
    state = server.until(lambda state: state["finish"]["status"] != "running")["finish"]
    assert state["status"] == "done", state
    return state
