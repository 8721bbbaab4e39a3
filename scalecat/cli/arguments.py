"""The commands and their flags."""

import argparse
from collections.abc import Callable
from typing import NoReturn

from scalecat import __version__
from scalecat.sources.formats import FORMATS

SOURCE_HELP = "a file, folder, glob, URL or ingested corpus, or - for standard input"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"scalecat: error: {message}. See `{self.prog} --help`.\n")


class _Renaming(argparse.Action):
    def __call__(self, _: object, args: argparse.Namespace, text: object, flag: str | None = None) -> None:  # type: ignore[override]
        old, _, new = str(text).partition("=")
        if not old or not new.strip():
            raise argparse.ArgumentError(self, f"{text!r} is not OLD=NEW, such as biling=billing")
        if (args.rename or {}).get(old, new) != new:
            raise argparse.ArgumentError(self, f"{old!r} is given two new names")
        args.rename = {**(args.rename or {}), old: new}


def at_least(lowest: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or not lowest <= int(text) < 2**32:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {lowest} up")
        return int(text)

    return whole_number


def port(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**16:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def size(text: str) -> int:
    from dask.utils import parse_bytes

    try:
        value = int(parse_bytes(text))
        if value > 0:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 64MiB or 2GB")


def share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")
    return float(text)


def encoding(text: str) -> str:
    try:
        "a".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is not an encoding such as utf-8 or cp1252") from None
    return text


def class_shares(text: str) -> dict[str, float]:
    try:
        return {name.strip(): float(share) for name, share in (item.rsplit("=", 1) for item in text.split(","))}
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as ham=0.9,spam=0.1") from None


def _reading(command: argparse.ArgumentParser) -> None:
    command.add_argument("sources", nargs="+", metavar="SOURCE", help=SOURCE_HELP)
    add = command.add_argument_group("reading").add_argument
    add(
        "--text-column",
        action="append",
        default=[],
        metavar="NAME",
        help="default: text; repeat it to join several",
    )
    add("--label-column", metavar="NAME", help="default: label")
    add(
        "--multi-label", action="store_true", help="a document has any number of labels; models and corpora remember it"
    )
    add("--label-separator", metavar="TEXT", help="with --multi-label, splits a cell into labels, as | always does")
    add("--id-column", metavar="NAME", help="default: id, or else the path and the record's number")
    add("--format", choices=FORMATS, help="default: by each file's suffix")
    add("--encoding", type=encoding, help="default: detected")
    add("--skip-bad", action="store_true", help="go on past bad records, and write them to OUTPUT.bad.jsonl")
    add("--block-size", type=size, metavar="SIZE", help="text per task (default: 16MiB, or less for a small source)")


def _running(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("running").add_argument
    add(
        "--workers",
        type=at_least(1),
        metavar="N",
        help="processes of the local cluster (default: one per core, as far as the memory goes)",
    )
    add("--memory-limit", type=size, metavar="SIZE", help="per worker, such as 2GiB")
    add("--work-dir", metavar="PATH", help="for scratch data (default: beside the output)")
    add("--scheduler", metavar="ADDRESS", help="join this Dask cluster instead of starting one")
    add("--performance-report", metavar="FILE.html", help="save Dask's report of the run")


def _caching(command: argparse.ArgumentParser) -> None:
    command.add_argument("--cache", metavar="FOLDER", help="keep features here, for later commands to reuse")


def _counting(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("counting").add_argument
    add("--audit", action="append", default=[], metavar="SHEET", help="a filled sheet of `suggest --audit`; repeatable")
    add("--by", metavar="COLUMN", help="count each value of this column of the source")
    add("--period", choices=["day", "week", "month", "year"], help="with --by, group the column's dates")


def _methods(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("methods").add_argument
    add(
        "--method",
        choices=["sequel", "sequel-paper", "knn", "linear"],
        default="sequel",
        help="default: sequel; linear ignores the pool",
    )
    add(
        "--embeddings",
        default="auto",
        metavar="auto|none|NAME|FOLDER",
        help="a pretrained encoder (default: auto); none is words alone, and never uses the network",
    )
    add("--reduce", choices=["pca", "kernel-pca", "local-pca", "df", "none"], help="default: pca, and none for linear")
    add("--dims", type=at_least(1), default=100, metavar="N", help="dimensions after reduction (default: 100)")
    add("--seed", type=at_least(0), default=0, metavar="N")
    add("--kernel", choices=["rbf", "poly", "sigmoid"], default="rbf", help="for kernel-pca (default: rbf)")
    add("--kernel-solver", choices=["auto", "exact", "nystrom"], default="auto", help="default: auto, by size")
    add("--clusterer", choices=["som", "kmeans"], default="som", help="for local-pca (default: som)")
    add("--neighbors", type=at_least(1), default=100, metavar="N", help="for knn (default: 100)")
    add("--classes", metavar="FILE", help="a table of class names in `label`, with any keywords in `text`")
    add("--other", metavar="NAME", help="the label for documents of no class; it needs no example")
    add("--rename", action=_Renaming, metavar="OLD=NEW", help="rename a label, or merge it with another; repeatable")
    add("--class-shares", type=class_shares, metavar="A=0.9,B=0.1", help="default: estimated from the pool")
    add("--stop-words", nargs="?", const="english", metavar="english|FILE", help="default: none")
    add("--stem", action="store_true", help="reduce English words to their Porter stems")
    add("--ngrams", type=at_least(1), default=1, metavar="N", help="count runs of up to N words (default: 1)")


def parser() -> argparse.ArgumentParser:
    root = _Parser(
        prog="scalecat",
        description="Categorise very large text corpora from very few labels.",
        epilog="example:\n  scalecat train documents.csv -o model\n"
        "  scalecat predict model documents.csv -o predictions.csv",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    root.add_argument("--version", action="version", version=f"scalecat {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str,
        purpose: str,
        example: str,
        *groups: Callable[[argparse.ArgumentParser], None],
        first: str = "",
        output: str = "",
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            epilog=f"example:\n  scalecat {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        if first:
            added.add_argument(first, metavar=first.upper())
        if output:
            kinds = ".csv, .jsonl, .parquet or .xlsx, or - for standard output" if output == "FILE" else "a folder"
            added.add_argument("-o", "--output", required=True, metavar=output, help=kinds)
        added.add_argument("--json", action="store_true", help="print the result as JSON")
        if name != "info":
            added.add_argument("--force", action="store_true", help="replace a file that a person made or changed")
        for group in groups:
            group(added)
        return added

    command("demo", "run the main job on the docstrings of the installed libraries", "", _running)
    train = command(
        "train",
        "learn from labelled and unlabeled documents",
        "labels.csv --unlabeled pool.jsonl -o model",
        _reading,
        _methods,
        _running,
        _caching,
        output="MODEL",
    )
    add = command(
        "predict",
        "write each document's id, label and confidence, in input order",
        "model pool.jsonl -o predictions.csv",
        _reading,
        _running,
        _caching,
        first="model",
        output="FILE",
    ).add_argument
    add(
        "--top-k",
        type=at_least(1),
        default=1,
        metavar="K",
        help="add the next best classes: label_2, confidence_2, ...",
    )
    add("--min-confidence", type=share, metavar="P", help="leave the label empty below this, such as 0.9")
    add(
        "--only",
        metavar="CLASS",
        help="write only this class; with --min-confidence, all at least that likely to be it",
    )
    add("--keep-columns", action="store_true", help="write the source's own columns before ours")
    add("--keep-labels", action="store_true", help="a document that a person labelled keeps that label")
    add("--explain", action="store_true", help="add the terms that decided each document (many times slower)")
    command(
        "evaluate",
        "score a model on labelled documents",
        "model test.csv --report report.html",
        _reading,
        _counting,
        _running,
        first="model",
    ).add_argument("--report", metavar="FILE.html", help="also write a page of tables and charts; it needs no labels")
    add = command(
        "suggest",
        "write a sheet of the documents most worth labelling next",
        "model pool.jsonl -n 50 -o sheet.csv",
        _reading,
        _running,
        _caching,
        first="model",
        output="FILE",
    ).add_argument
    add("-n", type=at_least(1), metavar="N", help="how many (default: 20, or 300 for an audit)")
    add("--audit", action="store_true", help="draw a random sheet, for measuring with `count` and `evaluate`")
    add("--seed", type=at_least(0), metavar="N", help="with --audit (default: 0); a larger -n extends a seed's sheet")
    add("--for", dest="for_class", metavar="CLASS", help="the likeliest members of this class, the likeliest first")
    command(
        "count",
        "count the documents of each class, with intervals if there is an audit",
        "model pool.jsonl --audit audit.csv --by date --period month",
        _reading,
        _counting,
        _running,
        _caching,
        first="model",
    )
    label = command(
        "label",
        "label documents in the browser, while a model learns from the answers",
        "tickets.csv --labels labels.csv",
        _reading,
        _methods,
        _running,
        _caching,
    )
    add = label.add_argument
    add("--labels", required=True, metavar="FILE.csv", help="where the answers go; an existing file is continued")
    add("--port", type=port, default=0, metavar="N", help="on this machine's loopback (default: 0, any free one)")
    add("-o", "--output", metavar="MODEL", help="the folder for the finished model (default: FILE.model)")
    ingest = command(
        "ingest",
        "store sources as a corpus that later commands read quickly",
        "'crawl/*.jsonl' -o corpus.zarr",
        _reading,
        _running,
        output="CORPUS",
    )
    train.add_argument("--verbose", action="store_true", help="also show the features, the rounds and their weights")
    for taker in (train, label, ingest):
        taker.add_argument("--unlabeled", action="append", default=[], metavar="SOURCE", help="its labels are ignored")
    command(
        "export",
        "write a corpus's ids, texts and labels",
        "corpus.zarr -o all.csv",
        first="corpus",
        output="FILE",
    )
    command("info", "describe a corpus or a model", "model", first="path").add_argument(
        "--clusters", action="store_true", help="list the terms of each cluster of a local-pca model"
    )
    add = command(
        "reproduce", "print a paper's tables beside ours", "webkb webkb-cotrain.tar.xz", _running
    ).add_argument
    add("experiment", choices=["reuters", "webkb", "nips2000"])
    add("path", metavar="PATH", help="the corpus's archive or folder; for nips2000, that of 20 Newsgroups")
    add("--seeds", type=at_least(1), default=10, metavar="N", help="for webkb and nips2000 (default: 10)")
    add("--dims", type=at_least(500), default=5000, metavar="N", help="for reuters: the largest size (default: 5000)")
    add(
        "--stop-words",
        metavar="english|FILE",
        help="for reuters (default: smart-stop-words.txt beside PATH, or english)",
    )
    add("--plot", metavar="FILE", help="default: scalecat-EXPERIMENT.png")
    return root
