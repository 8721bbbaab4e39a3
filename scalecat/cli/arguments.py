"""The commands, in the order in which a user needs them, with their flags and the checks of their values.

A flag added to the command itself is an everyday one, which `--help` shows first. The rest go in titled groups.
`--help` imports this module, so the heavy imports wait until a command runs.
"""

import argparse
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from scalecat import __version__
from scalecat.api.running import EFFORTS, FEW_BYTES, Running, is_heavy_training
from scalecat.errors import printable
from scalecat.sources.formats import FORMATS

if TYPE_CHECKING:
    from scalecat.api.categorizer import Categorizer
    from scalecat.api.inputs import Inputs

Commands: TypeAlias = "argparse._SubParsersAction[_Parser]"
TABLE_HELP = "a .csv, .jsonl, .parquet or .xlsx file, or - for standard output"
SOURCE_HELP = "a file, folder, glob, URL or ingested corpus, or - for standard input"


class Once(argparse.Action):
    """The action of every flag that takes one value. argparse's own would keep the last, and lose the first."""

    def __call__(self, _: object, args: argparse.Namespace, value: object, flag: str | None = None) -> None:  # type: ignore[override]
        if vars(args).setdefault("given", {}).setdefault(self.dest, value) != value:
            raise argparse.ArgumentError(self, "it takes one value, and is given twice. Leave one out")
        setattr(args, self.dest, value)


class OneOrSeveral(argparse.Action):
    """Gives a string for a flag that is given once, and a list for one that is repeated."""

    def __call__(self, _: object, args: argparse.Namespace, value: object, flag: str | None = None) -> None:  # type: ignore[override]
        values = vars(args).setdefault("given", {}).setdefault(self.dest, [])
        if value not in values:
            values.append(value)
        setattr(args, self.dest, values if len(values) > 1 else value)


class Renaming(argparse.Action):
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
        pairs = [(name.strip(), float(share)) for name, share in (item.rsplit("=", 1) for item in text.split(","))]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as ham=0.9,spam=0.1") from None
    if len(dict(pairs)) < len(set(pairs)):
        raise argparse.ArgumentTypeError(f"{text!r} gives a class two shares")
    return dict(pairs)


def reading(command: ArgumentParser) -> None:
    add = command.add_argument
    sources = add("sources", nargs="+", metavar="SOURCE", help=SOURCE_HELP)
    sources.required = not command.get_default("takes_predictions")  # see `_Parser.parse_known_args`
    add(
        "--text-column",
        action="append",
        default=[],
        metavar="NAME",
        help="the column with the text (default: text); repeat it to join several",
    )
    add(
        "--label-column",
        action=OneOrSeveral,
        metavar="NAME",
        help="the column with the labels (default: label); for a column per label, repeat it or give FIRST..LAST",
    )
    add = command.add_argument_group("reading the sources").add_argument
    add("--id-column", metavar="NAME", help="the column with the ids (default: id, or else the path and row number)")
    add(
        "--multi-label", action="store_true", help="a document has any number of labels; models and corpora remember it"
    )
    add("--label-separator", metavar="TEXT", help="with --multi-label, splits a cell into labels, as | always does")
    add("--format", choices=FORMATS, metavar="FORMAT", help="one of %(choices)s (default: by each file's suffix)")
    add("--encoding", type=encoding, help="the files' character encoding, such as cp1252 (default: detected)")
    add("--skip-bad", action="store_true", help="go on past bad records, and write them to OUTPUT.bad.jsonl")


def counting(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--audit", action="append", default=[], metavar="SHEET", help="a filled sheet of `suggest --audit`; repeatable")
    comparing(command)


def comparing(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--compare", nargs=2, metavar=("A", "B"), help="with --by, each class's share in group B less that in group A")
    grouping(command, "count each value of this column of the source")


def grouping(command: ArgumentParser, purpose: str) -> None:
    add = command.add_argument
    add("--by", action="append", metavar="COLUMN", help=f"{purpose}; repeatable")
    add("--period", choices=["day", "week", "month", "quarter", "year"], help="with --by, group the column of dates")
    add("--date-format", metavar="FORMAT", help="with --period, such as %%d/%%m/%%Y (default: what the column shows)")


def effort(command: ArgumentParser, default: str | None = None) -> None:
    command.add_argument(
        "--effort",
        choices=EFFORTS,
        default=default,
        metavar="|".join(EFFORTS),
        help="how much the encoders read: nothing at prediction, a fixed budget, or all that helps "
        f"(default: {default or 'as the model was trained'})",
    )


def embeddings(command: ArgumentParser) -> None:
    command.add_argument(
        "--embeddings",
        default="auto",
        metavar="auto|none|NAME|FOLDER",
        help="a pretrained text encoder (default: auto); none learns from words alone, and never uses the network",
    )


def classes(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--classes", metavar="FILE", help="a table of class names in `label`, with any keywords in one more column")
    add("--other", metavar="NAME", help="the label for documents of no class; it needs no example")
    add("--rename", action=Renaming, metavar="OLD=NEW", help="rename a label, or merge it with another; repeatable")


def seed(command: ArgumentParser) -> None:
    command.add_argument("--seed", type=at_least(0), default=0, metavar="N", help="for all random choices (default: 0)")


def learning(command: ArgumentParser) -> None:
    classes(command)
    command.add_argument(
        "--weak-labels",
        action="append",
        metavar="SOURCE",
        help="labels from a language model or from rules, which may be wrong; repeatable",
    )
    embeddings(command)
    effort(command, "normal")

    add = command.add_argument_group("changing how it learns (seldom needed)").add_argument
    add(
        "--class-shares",
        type=class_shares,
        metavar="A=0.9,B=0.1",
        help="each class's share of the documents, if you know it (default: estimated)",
    )
    add("--stop-words", nargs="?", const="english", metavar="english|FILE", help="words to ignore (default: none)")
    add("--stem", action="store_true", help="reduce English words to their Porter stems")
    add("--ngrams", type=at_least(1), default=1, metavar="N", help="count runs of up to N words (default: 1)")
    add("--seed", type=at_least(0), default=0, metavar="N", help="for all random choices (default: 0)")
    add(
        "--method",
        choices=["sequel", "sequel-paper", "knn", "linear"],
        default="sequel",
        help="the learner (default: sequel); linear ignores the unlabeled documents",
    )
    add(
        "--reduce",
        choices=["pca", "kernel-pca", "local-pca", "df", "none"],
        help="how the terms are reduced to a few dimensions (default: pca, and none for linear)",
    )
    add("--dims", type=at_least(1), default=100, metavar="N", help="dimensions after reduction (default: 100)")
    add("--kernel", choices=["rbf", "poly", "sigmoid"], default="rbf", help="for kernel-pca (default: rbf)")
    add(
        "--kernel-solver",
        choices=["auto", "exact", "nystrom"],
        default="auto",
        help="for kernel-pca (default: auto, which chooses by the number of documents)",
    )
    add("--clusterer", choices=["som", "kmeans"], default="som", help="for local-pca (default: som)")
    add("--neighbors", type=at_least(1), default=100, metavar="N", help="for knn (default: 100)")


def running(command: ArgumentParser, has_blocks: bool, has_cache: bool) -> None:
    add = command.add_argument_group("large jobs and clusters").add_argument
    add(
        "--workers",
        type=at_least(1),
        metavar="N",
        help="worker processes (default: one per core, as far as the memory goes; small jobs use threads instead)",
    )
    add("--memory-limit", type=size, metavar="SIZE", help="the memory of each worker, such as 2GiB")
    add("--work-dir", metavar="PATH", help="the folder for scratch data (default: beside the output)")
    if has_cache:
        add("--cache", metavar="FOLDER", help="keep features here, for later commands to reuse")
    if has_blocks:
        add(
            "--block-size", type=size, metavar="SIZE", help="text per task (default: 16MiB, or less for a small source)"
        )
    add("--scheduler", metavar="ADDRESS", help="join this Dask cluster instead of starting one")
    add("--performance-report", metavar="FILE.html", help="save Dask's report of the run")


def general(command: ArgumentParser, writes: bool) -> None:
    add = command.add_argument_group("general").add_argument
    add("--json", action="store_true", help="print the result as JSON")
    if writes:
        add("--force", action="store_true", help="replace a file that a person made or changed")
    add("-h", "--help", action="help", help="show this help")


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("action", None, Once)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """With --predictions there is no MODEL. An optional one would take no word if a flag came next."""
        args, rest = super().parse_known_args(args, namespace)
        if self.get_default("takes_predictions"):
            if args.predictions is not None:
                args.sources, args.model = [args.model, *(args.sources or ())], None
            elif not args.sources:
                self.error("the following arguments are required: SOURCE")
        return args, rest

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"scalecat: error: {printable(message)}. See `{self.prog} --help`.\n")


def _command(commands: Commands, name: str, purpose: str, needs: str, example: str) -> ArgumentParser:
    """`needs` is what the command cannot do without, for its usage line."""
    command = commands.add_parser(
        name,
        help=purpose,
        usage=" ".join(["%(prog)s", *needs.split(), "[flags]"]),
        description=f"{purpose[0].upper()}{purpose[1:]}.",
        epilog=f"example:\n  scalecat {name} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
    )
    command._optionals.title = "everyday flags"
    return command


def _output(command: ArgumentParser, metavar: str = "FILE", help: str = TABLE_HELP) -> None:
    command.add_argument("-o", "--output", required=True, metavar=metavar, help=help)


def _model(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="the folder that `train` or `label` wrote")
    effort(command)


def _model_or_predictions(command: ArgumentParser) -> None:
    _model(command)
    command.add_argument("--predictions", metavar="COLUMN", help="in place of MODEL, measure this column of the source")
    command.set_defaults(takes_predictions=True)


def _level(command: ArgumentParser) -> None:
    command.add_argument(
        "--level", type=at_least(1), metavar="N", help="roll classes such as 'a > b' up to this level; 1 is the top"
    )


def _unlabeled(command: ArgumentParser) -> None:
    command.add_argument(
        "--unlabeled",
        action="append",
        default=[],
        metavar="SOURCE",
        help="more documents, whose labels are ignored; repeatable",
    )


def _demo(commands: Commands) -> None:
    command = _command(commands, "demo", "try scalecat on the docstrings of the installed libraries", "", "")
    running(command, has_blocks=False, has_cache=False)


def _themes(commands: Commands) -> None:
    purpose = "find what the documents are about, without labels, and draft classes from that"
    command = _command(commands, "themes", purpose, "SOURCE...", "tickets.csv -o classes.csv")
    add = command.add_argument
    add("-n", type=at_least(1), metavar="K", help="how many themes (default: the texts decide, up to about 20)")
    add("-o", "--output", metavar="FILE", help=f"also write a draft for --classes: {TABLE_HELP}")
    add("--compare", nargs=2, metavar=("A", "B"), help="with --by, test which themes and phrases grew from A to B")
    grouping(command, "give the themes' shares for each value of this column")
    language_model(command)
    embeddings(command)
    seed(command)
    reading(command)
    running(command, has_blocks=True, has_cache=False)


def _label(commands: Commands) -> None:
    purpose = "label documents in the browser, while a model learns from the answers"
    command = _command(commands, "label", purpose, "SOURCE... --labels FILE.csv", "tickets.csv --labels labels.csv")
    add = command.add_argument
    add("--labels", required=True, metavar="FILE.csv", help="where the answers go; an existing file is continued")
    add("-o", "--output", metavar="MODEL", help="the folder for the finished model (default: FILE.model)")
    add("--port", type=port, default=0, metavar="N", help="the page's port on this machine (default: any free one)")
    comparing(command)
    _unlabeled(command)
    reading(command)
    learning(command)
    running(command, has_blocks=True, has_cache=True)


def language_model(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--llm", metavar="NAME", help="the language model, as its server names it; a key is read from OPENAI_API_KEY")
    add("--llm-url", metavar="URL", help="the OpenAI-compatible server that texts are sent to; there is no default")


def _ask(commands: Commands) -> None:
    purpose = "have a language model label the documents that teach most"
    needs = "SOURCE... --classes FILE --llm NAME --llm-url URL -n N -o FILE"
    command = _command(commands, "ask", purpose, needs, "pool.csv --classes classes.csv -n 1000 --dry-run")
    language_model(command)
    add = command.add_argument
    add("-n", type=at_least(1), required=True, metavar="N", help="the most documents to ask about, in all runs")
    add("-o", "--output", metavar="FILE", help="the answers, for --weak-labels; an existing file is continued")
    add("--dry-run", action="store_true", help="show the prompt and estimate the tokens, and send nothing")
    classes(command)
    embeddings(command)
    seed(command)
    reading(command)
    running(command, has_blocks=True, has_cache=False)


def _train(commands: Commands) -> None:
    purpose = "learn from labelled and unlabeled documents"
    command = _command(commands, "train", purpose, "SOURCE... -o MODEL", "labels.csv --unlabeled pool.jsonl -o model")
    _output(command, "MODEL", "the folder for the model")
    _unlabeled(command)
    reading(command)
    learning(command)
    command.add_argument("--verbose", action="store_true", help="also show the features, the rounds and their weights")
    running(command, has_blocks=True, has_cache=True)


def _suggest(commands: Commands) -> None:
    purpose = "write a sheet of documents to label next, or a random one for an audit"
    command = _command(commands, "suggest", purpose, "MODEL SOURCE... -o FILE", "model pool.jsonl -n 50 -o sheet.csv")
    _model_or_predictions(command)
    _output(command)
    add = command.add_argument
    add("-n", type=at_least(1), metavar="N", help="how many documents (default: 20, or 300 for an audit)")
    add("--audit", action="store_true", help="draw a random sheet, for measuring with `count` and `evaluate`")
    add("--seed", type=at_least(0), metavar="N", help="with --audit (default: 0); a larger -n extends a seed's sheet")
    add(
        "--after",
        action="append",
        default=[],
        metavar="SHEET",
        help="with --audit, draw only from the documents that came after this audit; repeatable",
    )
    add("--for", dest="for_class", metavar="CLASS", help="this class's likeliest members; or aim an audit at it")
    add("--compare", nargs=2, metavar=("A", "B"), help="with --audit and --by, spend the rows on these two groups")
    add("--against", metavar="MODEL", help="with --audit, spend the rows where this model disagrees")
    grouping(command, "with --audit, give more rows to the small groups of this column")
    reading(command)
    running(command, has_blocks=True, has_cache=True)


def _evaluate(commands: Commands) -> None:
    purpose = "score a model on labelled documents"
    command = _command(commands, "evaluate", purpose, "MODEL SOURCE...", "model test.csv --report report.html")
    _model_or_predictions(command)
    command.add_argument("--against", metavar="MODEL", help="compare with this model, on the same documents")
    command.add_argument(
        "--report", metavar="FILE.html", help="also write a page of tables and charts; it needs no labels"
    )
    _level(command)
    counting(command)
    reading(command)
    running(command, has_blocks=True, has_cache=False)


def _count(commands: Commands) -> None:
    purpose = "count the documents of each class, with intervals if there is an audit"
    example = "model pool.jsonl --audit audit.csv --by date --period month"
    command = _command(commands, "count", purpose, "MODEL SOURCE...", example)
    _model_or_predictions(command)
    command.add_argument("-o", "--output", metavar="FILE", help=f"also write the whole table: {TABLE_HELP}")
    _level(command)
    counting(command)
    reading(command)
    running(command, has_blocks=True, has_cache=True)


def _predict(commands: Commands) -> None:
    purpose = "write each document's id, label and confidence, in input order"
    command = _command(commands, "predict", purpose, "MODEL SOURCE... -o FILE", "model pool.jsonl -o predictions.csv")
    _model(command)
    _output(command, help=f"{TABLE_HELP}; or FOLDER/ for Parquet parts, which the workers write")
    add = command.add_argument
    add("--keep-columns", action="store_true", help="also write the source's own columns")
    add("--keep-labels", action="store_true", help="a document that a person labelled keeps that label")
    add("--min-confidence", type=share, metavar="P", help="leave the label empty below this confidence, such as 0.9")
    add(
        "--top-k", type=at_least(1), default=1, metavar="K", help="write the best K classes: label_2, confidence_2, ..."
    )
    add(
        "--only",
        metavar="CLASS",
        help="write only this class; with --min-confidence, all at least that likely to be it",
    )
    add("--explain", action="store_true", help="add the terms that decided each document (many times slower)")
    _level(command)
    reading(command)
    running(command, has_blocks=True, has_cache=True)


def _info(commands: Commands) -> None:
    add = _command(commands, "info", "describe a model or a corpus", "PATH", "model").add_argument
    add("path", metavar="PATH", help="the folder of a model or of an ingested corpus")
    add("--clusters", action="store_true", help="list the terms of each cluster of a local-pca model")


def _ingest(commands: Commands) -> None:
    purpose = "store sources as a corpus that later commands read quickly"
    command = _command(commands, "ingest", purpose, "SOURCE... -o CORPUS", "'crawl/*.jsonl' -o corpus.zarr")
    _output(command, "CORPUS", "the folder for the corpus")
    _unlabeled(command)
    reading(command)
    running(command, has_blocks=True, has_cache=False)


def _export(commands: Commands) -> None:
    purpose = "write a corpus's ids, texts and labels"
    command = _command(commands, "export", purpose, "CORPUS -o FILE", "corpus.zarr -o all.csv")
    command.add_argument("corpus", metavar="CORPUS", help="the folder that `ingest` wrote")
    _output(command)


def _reproduce(commands: Commands) -> None:
    purpose = "print a paper's tables beside ours"
    command = _command(commands, "reproduce", purpose, "EXPERIMENT PATH", "webkb webkb-cotrain.tar.xz")
    add = command.add_argument
    add("experiment", choices=["reuters", "webkb", "nips2000"], help="which paper's experiment")
    add("path", metavar="PATH", help="the corpus's archive or folder; for nips2000, that of 20 Newsgroups")
    add("--seeds", type=at_least(1), default=10, metavar="N", help="repeats of webkb and nips2000 (default: 10)")
    add("--dims", type=at_least(500), default=5000, metavar="N", help="for reuters: the largest size (default: 5000)")
    add(
        "--stop-words",
        metavar="english|FILE",
        help="for reuters (default: smart-stop-words.txt beside PATH, or english)",
    )
    add("--plot", metavar="FILE", help="where the chart goes (default: scalecat-EXPERIMENT.png)")
    running(command, has_blocks=False, has_cache=False)


def parser() -> ArgumentParser:
    root = _Parser(
        prog="scalecat",
        description="Categorise very large text corpora from very few labels.",
        epilog="example:\n  scalecat train documents.csv -o model\n"
        "  scalecat predict model documents.csv -o predictions.csv\n\n"
        "`scalecat COMMAND --help` lists a command's flags.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    root.add_argument("--version", action="version", version=f"scalecat {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND", title="commands")
    everyday = _demo, _themes, _label, _ask, _train, _suggest, _evaluate, _count, _predict
    for add in (*everyday, _info, _ingest, _export, _reproduce):
        add(commands)
    for name, command in commands.choices.items():
        general(command, writes=name != "info")
    return root


def flags_for(kind: type, args: Namespace) -> dict[str, Any]:
    """The arguments of a dataclass whose fields are flags."""
    return {field.name: getattr(args, field.name) for field in fields(kind) if field.name in args}


def running_of(args: Namespace) -> Running:
    flags = flags_for(Running, args)
    if "model" not in args:  # there is no saved model to overrule, and the effort is a setting of the new one
        flags.pop("effort", None)
    return Running(**flags)


def inputs_of(args: Namespace) -> "Inputs":
    from scalecat.api.inputs import Inputs

    return Inputs(**flags_for(Inputs, args))


def settings_of(args: Namespace) -> "Categorizer":
    from scalecat.api.categorizer import Categorizer

    names = [name for name in Categorizer.default_settings() if name in args and name != "work_dir"]
    return Categorizer(**{name: getattr(args, name) for name in names})


def expects_processes(args: Namespace) -> bool:
    """A guess before the sources are listed, so that the workers' imports can overlap this process's own."""
    if "scheduler" not in args:
        return False
    paths = [*getattr(args, "sources", ()), *getattr(args, "unlabeled", ())]
    files = [path for path in paths if os.path.isfile(path)]
    size = sum(map(os.path.getsize, files))
    if args.command in ("train", "ingest") and len(files) < len(paths):  # a folder or a URL is probably large
        size = FEW_BYTES + 1
    is_heavy = args.command == "train" and is_heavy_training(args.method, args.embeddings, args.reduce)
    running = running_of(args)
    return running.wants_local_cluster(args.command, size, is_heavy) and running.wants_processes()
