"""Answers on their way from a request to the labels file, which other programs may edit."""

import errno
import os
import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests import synthetic
from tests.web.served import (
    AWKWARD,
    IDS,
    TEXTS,
    TRUTH,
    read,
    refusal,
    saved,
    teach,
    write,
)


def test_the_queue_follows_answers_skips_and_undo(server):
    teach(server)
    server.settled()
    queue = server.get("queue", mode="class", label="class1", n=10)["documents"]
    assert [(TRUTH[own["id"]], own["suggested"]) for own in queue] == [("class1", ["class1"])] * 10
    first, second = queue[0]["id"], queue[1]["id"]
    server.post("label", id=first, labels=[" Class1"])
    server.post("skip", id=second, skipped=True)
    assert not {first, second, *IDS[:15]} & {own["id"] for own in server.get("queue", n=500)["documents"]}
    assert server.get("labels", n=1)["documents"][0]["id"] == first
    server.post("label", id=first, labels=None, expected=["class1"])
    assert saved() == {id: TRUTH[id] for id in IDS[:15]}
    assert server.get("search", q="배송이")["documents"][0]["id"] == "한"


def test_tabs_that_answer_at_once_lose_nothing(server):
    with ThreadPoolExecutor(4) as tabs:
        list(tabs.map(lambda id: server.post("label", id=id, labels=[TRUTH[id]]), IDS[:60]))
    assert saved() == {id: TRUTH[id] for id in IDS[:60]} and len(read()) == 60


def test_train_reads_awkward_text_as_the_same_documents(server):
    given = dict(zip(AWKWARD, ["=1+1", "a|b, c", "-", "배송"]))
    for id, name in given.items():
        server.post("label", id=id, labels=[name])
    assert not [cell for row in read() for cell in row.values() if cell[0] in "=+-@"]
    documents = synthetic.read("pile.csv", "labels.csv")
    assert sorted(documents) == sorted((id, text, given.get(id)) for id, text in TEXTS.items())
    assert server.request("GET", "/download/labels.csv").body == Path("labels.csv").read_bytes()


def test_a_file_saved_by_excel_with_notes_is_continued(server):
    server.post("label", id="007", labels=["sums"])
    server.post("label", id=IDS[0], labels=["wrong"])
    rows = [("7", "'" + TEXTS["007"], "sums", "=B2"), ("10", TEXTS[IDS[0]], "right", "geprüft; ja")]
    rows += [(IDS[1], "from another pile, under an id of this one", "right", "")]
    write("labels.csv", [("id", "text", "label", "my note"), *rows], "utf-8-sig", delimiter=";")
    server.post("label", id=IDS[1], labels=["new"])
    assert [list(row.values()) for row in read()] == [
        ["007", "'" + TEXTS["007"], "sums", "=B2"],
        [IDS[0], TEXTS[IDS[0]], "right", "geprüft; ja"],
        list(rows[2]),
        [IDS[1], TEXTS[IDS[1]], "new", ""],
    ]
    foreign = server.get("labels", label="right")["documents"][0]
    server.post("label", id=foreign["id"], labels=["sums"], expected=["right"])
    assert [row["label"] for row in read()] == ["sums", "right", "sums", "new"]


def test_a_broken_edit_is_left_alone_until_it_is_mended(server):
    Path("labels.csv").write_text(broken := 'id,text,label\n1,"open,a\n')
    status, sentence = refusal(server.post, "label", id=IDS[0], labels=["a"])
    assert (status, sentence) == (409, server.get("state")["file_error"]) and "labels.csv, line 2" in sentence
    assert Path("labels.csv").read_text() == broken
    Path("labels.csv").write_text('id,text,label\n1,"open",a\n')
    server.post("label", id=IDS[0], labels=["b"])
    assert saved() == {"1": "a", IDS[0]: "b"} and server.get("state")["file_error"] is None


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk_refuses_the_answer_and_keeps_the_others(server):
    """A limit on the size of files stands in for the disk: a write fails halfway."""
    teach(server, 5)
    server.settled()
    before, limits = Path("labels.csv").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (len(before) + 20, limits[1]))
    try:
        status, sentence = refusal(server.post, "label", id=IDS[5], labels=["class0"])
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    assert status == 507 and os.strerror(errno.EFBIG) in sentence and "Free some space" in sentence
    assert Path("labels.csv").read_bytes() == before and server.get("state")["labelled"] == 5
    assert not list(Path().glob(".*.partial"))
    server.post("label", id=IDS[5], labels=["class0"])
    assert len(saved()) == 6
