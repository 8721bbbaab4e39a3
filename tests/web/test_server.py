"""Starting and stopping the server, and the work on the whole pile."""

import csv
import io
import operator
import os
import pty
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import psutil
import pytest

from benchmarks.label_client import Client
from scalecat import Categorizer
from scalecat.cli import label, main
from scalecat.sources.label_sets import names_in
from tests import synthetic
from tests.web.served import (
    AWKWARD,
    IDS,
    QUICK,
    TEXTS,
    TOPICS,
    TRUTH,
    classes,
    environment,
    finish,
    read,
    refusal,
    saved,
    start,
    teach,
    write,
)


def test_a_second_server_is_refused_under_any_name_of_the_file(server, capsys):
    os.symlink("labels.csv", "link.csv")
    for name in ("labels.csv", "link.csv"):
        assert main(["label", "pile.csv", "--labels", name]) == 2
        out, err = capsys.readouterr()
        assert out == "" and f"process {server.process.pid}" in err
    assert main(["label", "pile.csv", "--labels", "second.csv", "--port", str(server.port)]) == 2
    assert "--port 0" in capsys.readouterr().err


@pytest.mark.parametrize(
    "source, labels, problem",
    [
        ("pile.csv", "pile.csv", "would be read as part of pile.csv"),
        (".", "labels.csv", "would be read as part of ."),
        ("pile.csv", "labels.xlsx", "needs a .csv file on this machine"),
        ("pile.csv", "memory://labels.csv", "needs a .csv file on this machine"),
    ],
)
def test_a_labels_file_in_the_wrong_place_is_refused(pile, capsys, source, labels, problem):
    assert main(["label", source, "--labels", labels]) == 2
    assert problem in capsys.readouterr().err and os.listdir() == ["pile.csv"]


def test_an_unreadable_source_ends_the_command(folder, capsys):
    write("pile.csv", [("id", "body"), ("1", "a")])
    assert main(["label", "pile.csv", "--labels", "labels.csv", *QUICK]) == 2
    assert "--text-column" in capsys.readouterr().err and os.listdir() == ["pile.csv"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize("terminal, display", [(True, ":0"), (True, ""), (False, ":0")])
def test_a_browser_opens_only_on_a_terminal_with_a_display(monkeypatch, capsys, terminal, display):
    opened = threading.Event()
    monkeypatch.setattr("webbrowser.open", lambda address: opened.set())
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    monkeypatch.setenv("DISPLAY", display)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    label._announce("the address", as_json=False)
    assert opened.wait(0.3) == (terminal and bool(display)) and capsys.readouterr().out == "the address\n"


@pytest.mark.slow
def test_a_kill_loses_no_answer_and_no_class(pile):
    confirmed = {}

    def keep_answering():
        with suppress(OSError, HTTPException):
            for id in IDS:
                first.post("label", id=id, labels=[TRUTH[id]])
                confirmed[id] = TRUTH[id]

    with start() as first:
        first.post("classes", add="not used yet")
        (typing := threading.Thread(target=keep_answering)).start()
        while len(confirmed) < 30 and typing.is_alive():
            time.sleep(0.01)
        first.process.kill()
        typing.join()
    assert len(confirmed) >= 30 and confirmed.items() <= saved().items() and len(saved()) <= len(confirmed) + 1
    with start("pile.csv", "labels.csv") as second:  # as a shell would expand *.csv
        state = second.get("state")
        assert (state["labelled"], state["documents"]) == (len(saved()), len(TEXTS))
        assert classes(second)["not used yet"] == 0 and second.token != first.token
    assert sorted(os.listdir()) == ["labels.classes.json", "labels.csv", "labels.history.jsonl", "pile.csv"]


@pytest.mark.slow
def test_from_answers_to_an_audit_and_predictions(folder, cli):
    """The reading flags describe the pile, and the labels file has a column of notes."""
    write("pile.txt", [("no", "body"), *list(TEXTS.items())[:-4], ("k", "배송이 늦어요")], "cp949", delimiter="\t")
    write("labels.csv", [("id", "text", "label", "note")])
    words = ["pile.txt", "--format", "tsv", "--encoding", "cp949", "--text-column", "body", "--id-column", "no"]
    with start(*words, "-o", "mine") as server:
        teach(server)
        server.post("label", id="k", labels=["class0"])
        server.post("audit")
        audit = server.until(lambda audit: audit["status"] != "running", "audit")
        assert audit["status"] == "ready", audit
        for _ in range(3):
            for own in server.get("audit")["documents"]:
                assert own["guesses"] == []
                server.post("audit/label", id=own["id"], labels=[TRUTH.get(own["id"], "class0")])
        audit, state = server.get("audit"), finish(server)
        assert len(saved()) == 16 and not state["stale"]
        body = server.request("GET", f"/download/predictions.csv?token={server.token}", headers={}).body
        predicted = {row["no"]: row for row in csv.DictReader(io.StringIO(body.decode("utf-8-sig")))}
        assert list(predicted) == [*IDS, "k"] and predicted["k"]["body"] == "배송이 늦어요"
        by_person = {id for id, row in predicted.items() if row["labelled_by"] == "person"}
        assert by_person == set(saved()) | {row["id"] for row in read("labels.audit.csv") if row["label"]}
        assert sum(predicted[id]["label"] == TRUTH[id] for id in IDS) > 0.9 * len(IDS)
        server.post("label", id="k", labels=None, expected=["class0"])
        assert server.get("state")["finish"]["stale"]
    assert cli("info", "mine", "--json").json()["labelled"] == 16
    counted = cli(*shlex.split(audit["command"])[1:], "--json").json()["totals"]
    figures = operator.itemgetter("label", "count", "low", "high")
    assert sorted(map(figures, audit["counts"])) == sorted(map(figures, counted))
    with start(*words, "-o", "mine") as again:
        again.post("label", id="k", labels=["class0"])
        assert again.get("state")["finish"] == state
        again.post("audit")
        assert again.until(lambda audit: audit["status"] != "running", "audit") == audit


@pytest.mark.slow
def test_renaming_reaches_the_sources_labels_and_the_named_classes(folder, cli):
    known = {id: TRUTH[id] for id in IDS[:12]}
    write("pile.csv", [("id", "text", "label"), *((id, TEXTS[id], known.get(id, "")) for id in IDS)])
    write("names.csv", [("label", "text"), ("class0", "topic0x1 topic0x2"), ("spare", "topic1x1")])
    words = ["pile.csv", "--classes", "names.csv", "--other", "none"]
    with start(*words) as server:
        server.post("classes", rename="class0", to="zero")
        server.post("classes", rename="spare", to="Class1", merge=True)
        assert "--other" in refusal(server.post, "classes", rename="none", to="nothing")[1]
    expected = {"none": 0, **Counter(name.replace("class0", "zero") for name in known.values())}
    with start(*words) as server:
        assert classes(server) == expected
        commands = finish(server)["commands"]
    assert Categorizer.load("labels.model").classes_.tolist() == sorted(expected)
    assert commands[0] in server.printed
    shutil.rmtree("labels.model")
    cli(*shlex.split(commands[0])[1:])
    assert Categorizer.load("labels.model").classes_.tolist() == sorted(expected)


@pytest.mark.slow
def test_several_labels(pile, cli):
    given = {IDS[0]: ["a|b", "c"], IDS[1]: [], IDS[2]: ["c"]}
    with start("pile.csv", "--multi-label") as server:
        for id, names in given.items():
            server.post("label", id=id, labels=names)
        server.post("classes", rename="c", to="d")
        assert classes(server) == {"a|b": 1, "d": 2}
    documents = synthetic.read("pile.csv", "labels.csv", multi_label=True)
    assert {id: names_in(cell) for id, _, cell in documents if cell} == {
        IDS[0]: ["a|b", "d"],
        IDS[1]: [],
        IDS[2]: ["d"],
    }
    assert "Start again with --multi-label" in cli("label", "pile.csv", "--labels", "labels.csv", *QUICK).err


@pytest.mark.slow
def test_ctrl_c_while_finishing_leaves_no_process(pile):
    with start("pile.csv", "--workers", "1", start_new_session=True) as server:
        teach(server)
        server.post("finish")
        server.until(lambda state: state["finish"]["stage"] != "start")
        children = psutil.Process(server.process.pid).children(recursive=True)
        os.killpg(server.process.pid, signal.SIGINT)
        assert server.process.wait(60) == 0 and "Traceback" not in server.errors()
    psutil.wait_procs(children, timeout=20)
    assert children and not [own for own in children if own.is_running() and own.status() != psutil.STATUS_ZOMBIE]
    assert len(saved()) == 15


@pytest.mark.slow
def test_a_terminal_gets_a_browser_at_the_printed_address(pile, folder):
    (folder / "browser").write_text('#!/bin/sh\necho "$1" > draft && mv draft opened\n')
    os.chmod("browser", 0o755)
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "scalecat", "label", "pile.csv", "--labels", "labels.csv", *QUICK]
    settings = environment(BROWSER=str(folder / "browser"), DISPLAY=":0")
    with subprocess.Popen(command, stdout=terminal, env=settings) as process, open(screen) as shown:
        try:
            os.close(terminal)
            Client(address := shown.readline().strip()).ready()
            opened = Path("opened").read_text().strip()
            assert "token" not in opened and address in Path(opened.removeprefix("file://")).read_text()
        finally:
            process.kill()


@pytest.mark.slow
def test_finishing_with_a_separate_pool_and_every_answer_taken_back(pile, cli):
    write("seed.csv", [("id", "text", "label"), *zip("abcdefghijkl", TOPICS.test_texts, TOPICS.test_labels)])
    with start("seed.csv", "--unlabeled", "pile.csv") as server:
        server.post("label", id="007", labels=["class0"])
        server.post("label", id="007", labels=None, expected=["class0"])
        finish(server)
        assert [row["id"].removeprefix("'") for row in read("labels.predictions.csv")] == list(TEXTS)
        for id in AWKWARD:
            server.post("label", id=id, labels=["class0"])
    trained = cli("train", "seed.csv", "pile.csv", "labels.csv", "-o", "model", *QUICK, "--json").json()
    assert (trained["documents"], trained["labelled"]) == (12 + len(TEXTS), 12 + len(AWKWARD))
