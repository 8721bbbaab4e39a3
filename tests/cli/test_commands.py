import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score

from scalecat import Categorizer
from scalecat.store.versions import new_generation

READERS = {
    "csv": lambda path: pd.read_csv(path, dtype={"id": str}, encoding="utf-8-sig"),
    "jsonl": lambda path: pd.read_json(path, lines=True, dtype={"id": str}),
    "parquet": pd.read_parquet,
}


def test_train_starts_and_stops_its_own_cluster(files):
    command = [sys.executable, "-m", "scalecat", "train", "train.jsonl", "-o", "new", "--workers", "2", "--json"]
    done = subprocess.run([*command, "--embeddings", "none"], capture_output=True, text=True, check=True)
    summary = json.loads(done.stdout)
    assert [summary[stage]["documents"] for stage in ("vocabulary", "reduction")] == [600, 600]
    assert summary["rounds"][1]["documents"] == summary["pool"] == 588
    assert done.stderr.startswith("Dashboard: http://127.0.0.1:")
    assert sorted(path.name for path in files.iterdir()) == ["model", "new", "test.jsonl", "train.jsonl"]


@pytest.mark.parametrize("suffix", READERS)
def test_predictions_come_in_input_order(cli, files, model, topics, suffix):
    assert cli("predict", "model", "test.jsonl", "-o", f"out.{suffix}", "--block-size", "10kB").status == 0
    table = READERS[suffix](f"out.{suffix}")
    assert list(table) == ["id", "label", "confidence"]
    assert table["id"].tolist() == [str(i) for i in range(200)]
    assert table["label"].tolist() == model.predict(topics.test_texts).tolist()


def test_evaluate_agrees_with_scikit_learn(cli, files, topics):
    assert cli("train", "train.jsonl", "-o", "model", "--method", "linear").status == 0
    scores = cli("evaluate", "model", "test.jsonl", "--json").json()
    pair = topics.test_labels, Categorizer.load("model").predict(topics.test_texts)
    assert scores["accuracy"] == pytest.approx(accuracy_score(*pair))
    assert scores["macro_f1"] == pytest.approx(f1_score(*pair, average="macro"))


def test_ingest_info_export_and_train_on_the_corpus(cli, files):
    assert cli("ingest", "train.jsonl", "-o", "corpus.zarr", "--block-size", "20kB").status == 0
    info = cli("info", "corpus.zarr", "--json").json()
    assert (info["documents"], info["labelled"]) == (600, 12)
    assert cli("export", "corpus.zarr", "-o", "back.jsonl").status == 0
    back, source = ([*map(json.loads, Path(name).read_text().splitlines())] for name in ("back.jsonl", "train.jsonl"))
    assert back == source
    summary = cli(
        "train", "corpus.zarr", "--unlabeled", "test.jsonl", "--embeddings", "none", "-o", "new", "--json"
    ).json()
    assert (summary["labelled"], summary["pool"]) == (12, 788)
    assert "Stopped because" in cli("info", "new").out


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (None, [], "in.csv does not exist"),
        ("body,label\nhello,a\n", [], "no column 'text' (columns found: 'body', 'label')"),
        ("text,label\nhello,a\n", ["--label-column", "topic"], "no column 'topic'"),
        ("text\nhello there\n", [], "No document has a label"),
        ("text,label\nhello,a\nthere,a\n", [], "one class, 'a'"),
        ("text,label\n?,a\n!,b\n", [], "no usable term"),
        ("text,label\n", [], "no documents"),
        ("text,label\nhello,a\n", ["--dims", "0"], "--dims"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(cli, folder, content, flags, message):
    if content:
        Path("in.csv").write_text(content)
    assert message in cli("train", "in.csv", "-o", "new", *flags).refusal()
    assert [path.name for path in folder.iterdir()] == ["in.csv"] * bool(content)


@pytest.mark.parametrize(
    "command",
    [
        "train train.jsonl -o notes",
        "ingest train.jsonl -o model",
        "predict model test.jsonl -o test.jsonl",
        "predict model test.jsonl -o notes/mine.csv",
    ],
)
def test_nothing_unrelated_is_overwritten(cli, files, command):
    Path("notes").mkdir()
    Path("notes/mine.csv").write_text("my,own\n")
    before = {path: path.read_bytes() for path in files.rglob("*") if path.is_file()}
    assert "will not be overwritten" in cli(*command.split()).refusal()
    assert {path: path.read_bytes() for path in files.rglob("*") if path.is_file()} == before


def test_a_half_written_store_is_refused(cli):
    with pytest.raises(KeyboardInterrupt), new_generation("corpus.zarr", "corpus", ""):
        raise KeyboardInterrupt
    assert "half-written" in cli("train", "corpus.zarr", "-o", "new").refusal()


def test_an_unreachable_scheduler(cli, files, monkeypatch):
    monkeypatch.setattr("scalecat.runtime.cluster.CONNECT_SECONDS", 0.5)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, but not listening
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert address in cli("train", "train.jsonl", "-o", "new", "--scheduler", address).refusal()


@pytest.mark.parametrize("command", ["train", "ingest"])
def test_corrected_labels_are_counted_aloud(cli, files, command):
    records = map(json.loads, Path("train.jsonl").read_text().splitlines())
    first, second = [record for record in records if record["label"] == "class0"][:2]
    Path("fixes.jsonl").write_text(f"{json.dumps({**first, 'label': 'class1'})}\n{json.dumps(second)}\n")
    assert "corrected 1 label\n" in cli(command, "train.jsonl", "fixes.jsonl", "-o", "new").out
    assert "corrected 1 label\n" in cli("info", "new").out
    assert "corrected" not in cli("info", "model").out


@pytest.mark.parametrize(
    ("command", "ignored"),
    [
        ("ingest train.jsonl -o new --workers 3 --memory-limit 1GiB", ["--workers", "--memory-limit"]),
        ("predict model corpus -o out.csv --text-column body --block-size 1kB", ["--text-column", "--block-size"]),
        ("predict model corpus test.jsonl -o out.csv --text-column text", []),
        ("reproduce webkb missing --dims 600 --stop-words english --seeds 2", ["--dims", "--stop-words"]),
        ("reproduce reuters missing --dims 600 --seeds 2", ["--seeds"]),
    ],
)
def test_a_flag_that_does_not_apply_is_named(cli, files, command, ignored):
    assert cli("ingest", "train.jsonl", "-o", "corpus").status == 0
    assert re.findall(r"(--[\w-]+) does not apply", cli(*command.split()).err) == ignored
