"""Names from users' data, in what the commands print."""

import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from scalecat.cli import main
from scalecat.cli.commands import describe_train
from scalecat.errors import ScalecatError, printable
from scalecat.report.markup import for_notebook


def test_a_printed_command_can_be_pasted(monkeypatch):
    monkeypatch.setattr("scalecat.cli.commands.describe_model", lambda *_: ())
    names = ["no\xa0break.csv", "it's $HOME\\n\t1!", "café\u200d\n", "bad\udce9", "plain name"]
    line = printable(list(describe_train({"model": "model", "pile": names, "verbose": False}))[-1])
    script = "scalecat() { printf '%s\\0' \"$@\"; }; " + line[line.index("scalecat") :]
    words = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.split(b"\0")
    assert list(map(os.fsdecode, words[2:-3])) == names


def test_control_characters_in_paths_are_spelt_out(files, capsys):
    assert main(["predict", "model", "test.jsonl", "-o", "a\x1b[2J\nb.csv"]) == 0
    assert capsys.readouterr().out.endswith(" a\\x1b[2J\\nb.csv.\n")
    assert str(ScalecatError("a\x1bb")) == "a\\x1bb"
    assert "<p>a\\x1bb\\u202e</p>" in for_notebook(["a\x1bb\u202e"])


def in_shell(before, *words):
    command = ["bash", "-c", f'{before}; exec "$@"', "bash", sys.executable, "-m", "scalecat", *words]
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


def test_a_code_page_that_lacks_a_name_gets_its_escapes(folder):
    Path("a.csv").write_text("text,label\nhello there,予定\n", encoding="utf-8")
    done = in_shell("export PYTHONIOENCODING=cp1252", "ingest", "a.csv", "-o", "予定")
    assert done.returncode == 0 and "\\u4e88" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_too_little_address_space_is_one_error(folder):
    done = in_shell("ulimit -v 700000", "train", "a.csv", "-o", "model")
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "700,000 kB" in done.stderr


@pytest.mark.parametrize(("limit", "error"), [(2**32, RuntimeError("can't start new thread")), (None, MemoryError())])
def test_memory_that_runs_out_later_is_one_error(cli, monkeypatch, limit, error):
    monkeypatch.setattr("scalecat.cli._address_space", lambda: limit)
    monkeypatch.setattr("scalecat.cli.stored.info", Mock(side_effect=error))
    assert ("ulimit -v" if limit else "memory ran out") in cli("info", "model").refusal()
