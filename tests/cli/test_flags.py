"""What `--help` shows, and that every flag named in a message or in the docs exists."""

import ast
import re
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import pytest

from scalecat.api.running import FEW_BYTES, is_heavy_training
from scalecat.cli.arguments import expects_processes, parser, running_of

ROOT = Path(__file__).parents[2]
(COMMANDS,) = [action.choices for action in parser()._actions if action.choices]
FLAGS = {name: set(command._option_string_actions) for name, command in COMMANDS.items()}
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*[a-z]")


def test_flags_in_the_source_exist():
    named = {
        (flag, path.name)
        for path in ROOT.glob("scalecat/**/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for flag in FLAG.findall(re.sub(r"var\(--|--[a-z-]+:(?! [a-z]+ )", "", node.value))  # without CSS variables
    }
    known = {"--version"}.union(*FLAGS.values())
    assert ("--work-dir", "workspace.py") in named
    assert {(flag, file) for flag, file in named if flag not in known} == set()


def test_flags_in_the_documented_commands_exist():
    named = {
        (name, flag, page.name)
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.ipynb")]
        for name, rest in re.findall(r"scalecat (\w+)([^`#|;\n]*)", page.read_text().replace("\\\n", " "))
        if name in COMMANDS
        for flag in FLAG.findall(rest)
    }
    assert len(named) > 10
    assert {(name, flag, page) for name, flag, page in named if flag not in FLAGS[name]} == set()


@pytest.mark.parametrize("name", COMMANDS)
def test_help_explains_every_flag_and_begins_with_the_everyday_ones(name):
    command = COMMANDS[name]
    assert [action.dest for action in command._actions if not action.help] == []
    listed = re.findall(r"^  (?:-\w(?: \w+)?, )?(--[a-z-]+)", command.format_help(), re.MULTILINE)
    everyday = [flag for flag in listed if flag in ("--output", "--text-column", "--audit", "--classes", "--other")]
    rare = [flag for flag in listed if flag in ("--encoding", "--kernel", "--scheduler", "--json")]
    assert rare and [flag for flag in listed if flag in everyday + rare] == everyday + rare


def arguments(line: str) -> Namespace:
    return parser().parse_args(line.split())


@pytest.mark.parametrize(
    ("flags", "size", "wanted"),
    [
        ("--embeddings none", 500_000, False),
        ("--method linear", 500_000, False),
        ("--embeddings none", FEW_BYTES + 1, True),
        ("", 500_000, True),
        ("", 5_000, False),
        ("--embeddings none --reduce kernel-pca", 500_000, True),
        ("--workers 1", 5_000, True),
        ("--memory-limit 1GiB", 5_000, True),
        ("--performance-report run.html", 5_000, True),
        ("--scheduler tcp://127.0.0.1:8786", FEW_BYTES + 1, False),
    ],
)
def test_train_starts_a_cluster_only_where_it_pays_or_is_asked_for(tmp_path, monkeypatch, flags, size, wanted):
    (tmp_path / "pool.csv").write_bytes(bytes(size))
    (tmp_path / "labels.csv").touch()
    args = arguments(f"train {tmp_path}/labels.csv --unlabeled {tmp_path}/pool.csv -o model {flags}")
    is_heavy = is_heavy_training(args.method, args.embeddings, args.reduce)
    assert running_of(args).wants_local_cluster("train", size, is_heavy) == wanted
    for cores, on_threads in ((4, "--workers" not in flags and "--memory-limit" not in flags), (8, False)):
        monkeypatch.setattr("os.cpu_count", lambda cores=cores: cores)
        assert expects_processes(args) == (wanted and not on_threads)


def test_a_small_train_imports_neither_distributed_nor_dask_arrays(files):
    command = [sys.executable, "-X", "importtime", "-m", "scalecat", "train", "train.jsonl", "-o", "new"]
    done = subprocess.run([*command, "--embeddings", "none"], capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "zarr" in imported and imported.isdisjoint({"distributed", "dask.array", "dask.dataframe"})
    assert "scipy.stats._stats_py" not in imported  # see `runtime/forkserver.py`


@pytest.mark.parametrize("name", COMMANDS)
def test_no_flag_keeps_only_its_last_value(name):
    assert [action.dest for action in COMMANDS[name]._actions if type(action).__name__ == "_StoreAction"] == []


def test_a_flag_given_twice_works_or_is_refused(capsys):
    assert arguments("count m s --label-column a").label_column == ["a"]
    assert arguments("count m s --label-column a --label-column b").label_column == ["a", "b"]
    for line in ("count m s --period day --period week", "train s -o a --output b", "train s -o m --seed 0 --seed 1"):
        with pytest.raises(SystemExit):
            arguments(line)
        assert "given twice" in capsys.readouterr().err
