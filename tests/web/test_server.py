"""`scalecat label` as a real process. The documents are synthetic."""

import csv
import errno
import io
import json
import os
import pty
import resource
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import psutil
import pytest

from benchmarks.label_client import Client, Refused, Server
from scalecat import Categorizer
from scalecat.cli import label, main
from scalecat.sources.label_sets import names_in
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


@pytest.fixture
def pile(folder):
    write("pile.csv", [("id", "text"), *TEXTS.items()])


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sitting")
    write(folder / "pile.csv", [("id", "text"), *TEXTS.items()])
    with start(cwd=folder) as server:
        yield server, folder
    assert server.process.returncode == 0 and "Traceback" not in server.errors()


@pytest.fixture
def server(running, monkeypatch):
    """One process for many tests, each of which begins without labels."""
    server, folder = running
    monkeypatch.chdir(folder)
    if server.get("state")["labelled"] or server.get("state")["file_error"]:
        write("labels.csv", [("id", "text", "label")])
    server.until(lambda state: state["labelled"] == 0, seconds=10)
    return server


def test_it_listens_on_loopback_alone(server):
    listening = [c.laddr for c in psutil.Process(server.process.pid).net_connections() if c.status == "LISTEN"]
    assert listening == [("127.0.0.1", server.port)]


@pytest.mark.parametrize("path", ["/", "/static/main.js", "/api/state", "/download/labels.csv", "/nothing"])
def test_every_path_is_guarded(server, path):
    token = {"X-Scalecat-Token": server.token}
    for headers in (
        {},
        {"X-Scalecat-Token": "é" + server.token[1:]},
        token | {"Host": f"other.example:{server.port}"},
        token | {"Origin": "http://other.example"},
        token | {"Origin": "http://127.0.0.1:1"},
        token | {"Origin": "null"},
    ):
        for method in ("GET", "POST"):
            response = server.request(method, path, b"{}" if method == "POST" else None, headers)
            assert response.status == 403 and "address" in json.loads(response.body)["error"]
    response = server.request("GET", path, None, token | {"Origin": f"http://127.0.0.1:{server.port}"})
    assert response.status in (200, 404) and "default-src 'none'" in response.headers["Content-Security-Policy"]


def test_the_cookie_opens_the_static_files_alone(server):
    page = server.request("GET", f"/?token={server.token}", headers={})
    cookie = {"Cookie": page.headers["Set-Cookie"].split(";")[0]}
    assert server.token not in cookie["Cookie"]
    paths = ["/static/main.js", "/api/state", "/download/labels.csv", "/static/../server.py"]
    assert [server.request("GET", path, headers=cookie).status for path in paths] == [200, 403, 403, 403]


def test_bad_requests_get_a_sentence_and_change_nothing(server):
    before = classes(server)
    for body in (
        {"id": "none such", "labels": ["new"]},
        {"id": "007", "labels": ["new", "newer"]},
        {"id": "007", "labels": [" "]},
        {"id": "007", "labels": "new"},
        {"id": "007"},
        {"id": 7, "labels": ["new"]},
    ):
        assert refusal(server.post, "label", **body)[0] == 400
    assert server.request("POST", "/api/label", b"\xff[").status == 400
    assert refusal(server.get, "queue", n="-1")[0] == refusal(server.get, "queue", mode="best")[0] == 400
    assert refusal(server.post, "audit/label", id="007", labels=["new"])[0] == 400
    assert server.request("GET", "/download/predictions.csv").status == 404
    assert classes(server) == before


def test_the_queue_follows_answers_skips_and_undo(server):
    teach(server)
    server.settled()
    queue = server.get("queue", mode="class", label="class1", n=10)["documents"]
    assert [(TRUTH[own["id"]], own["suggested"]) for own in queue] == [("class1", ["class1"])] * 10
    first, second = queue[0]["id"], queue[1]["id"]
    assert server.post("label", id=first, labels=[" Class1"])["previous"] is None
    server.post("skip", id=second, skipped=True)
    assert not {first, second, *IDS[:15]} & {own["id"] for own in server.get("queue", n=500)["documents"]}
    assert server.get("labels", n=1)["documents"][0]["id"] == first
    assert server.post("label", id=first, labels=None)["previous"] == ["class1"]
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
    server.post("label", id=foreign["id"], labels=["sums"])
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
    assert sorted(os.listdir()) == ["labels.classes.json", "labels.csv", "pile.csv"]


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
        predicted = {row["id"]: row for row in csv.DictReader(io.StringIO(body.decode("utf-8-sig")))}
        assert len(predicted) == len(IDS) + 1 and predicted["k"]["labelled_by"] == "person"
        assert sum(predicted[id]["label"] == TRUTH[id] for id in IDS) > 0.9 * len(IDS)
        server.post("label", id="k", labels=None)
        assert server.get("state")["finish"]["stale"]
    assert cli("info", "mine", "--json").json()["labelled"] == 16
    counted = cli(*shlex.split(audit["command"])[1:], "--json").json()["totals"]
    assert audit["counts"] == [{key: row[key] for key in ("label", "count", "low", "high")} for row in counted]
    with start(*words) as again:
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
        server.post("classes", rename="spare", to="Class1")
        assert "--other" in refusal(server.post, "classes", rename="none", to="nothing")[1]
    expected = {"none": 0, **Counter(name.replace("class0", "zero") for name in known.values())}
    with start(*words) as server:
        assert classes(server) == expected
        finish(server)
    assert Categorizer.load("labels.model").classes_.tolist() == sorted(expected)


@pytest.mark.slow
def test_several_labels(pile):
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
            assert Path("opened").read_text().strip() == address
        finally:
            process.kill()


@pytest.mark.slow
def test_finishing_with_a_separate_pool_and_every_answer_taken_back(pile, cli):
    write("seed.csv", [("id", "text", "label"), *zip("abcdefghijkl", TOPICS.test_texts, TOPICS.test_labels)])
    with start("seed.csv", "--unlabeled", "pile.csv") as server:
        server.post("label", id="007", labels=["class0"])
        server.post("label", id="007", labels=None)
        finish(server)
        assert [row["id"].removeprefix("'") for row in read("labels.predictions.csv")] == list(TEXTS)
        for id in AWKWARD:
            server.post("label", id=id, labels=["class0"])
    trained = cli("train", "seed.csv", "pile.csv", "labels.csv", "-o", "model", *QUICK, "--json").json()
    assert (trained["documents"], trained["labelled"]) == (12 + len(TEXTS), 12 + len(AWKWARD))
