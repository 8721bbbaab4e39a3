"""The table of commands, in the order in which a user needs them, with their flags and the checks of their values.

`--help` imports this module, so the heavy imports wait until a command runs.
"""

import argparse
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields
from typing import TYPE_CHECKING, Any, NoReturn

from scalecat import __version__
from scalecat.api.running import FEW_BYTES, Running, is_heavy_training
from scalecat.errors import printable
from scalecat.sources.formats import FORMATS

if TYPE_CHECKING:
    from scalecat.api.categorizer import Categorizer
    from scalecat.api.inputs import Inputs


class Flag:
    """`usage` is as the help shows it: the spellings, and then the values' names, or their choices in braces."""

    def __init__(self, usage: str, help: str, **settings: Any) -> None:
        first, *rest = usage.split()
        self.names = [first, *(word for word in rest if word.startswith("-"))]
        self.values = [word for word in rest if not word.startswith("-")]
        self.settings = {"help": help, **settings}
        match self.values:
            case []:
                self.settings.setdefault("action", "store_true")
            case [choices] if choices.startswith("{"):
                self.settings["choices"] = choices.strip("{}").split(",")
            case [value]:
                self.settings["metavar"] = value
            case values:
                self.settings |= {"metavar": tuple(values), "nargs": len(values)}


class Command:
    """In its `module`, the function of the command's name runs it, and `describe_NAME` puts the result in words."""

    def __init__(self, purpose: str, example: str, *flags: Flag, shared: Sequence[Flag] = (), module: str = "commands"):
        self.purpose, self.example, self.flags, self.module = purpose, example, [*flags, *shared], module

    def usage(self) -> str:
        """Only what the command cannot do without."""
        places = [flag.values[0] for flag in self.flags if not flag.names[0].startswith("-")]
        required = [f"{flag.names[0]} {flag.values[0]}" for flag in self.flags if flag.settings.get("required")]
        return " ".join(["%(prog)s", *places, *required, "[flags]"])


class Once(argparse.Action):
    """The action of every flag that takes one value. argparse's own would keep the last, and lose the first."""

    def __call__(self, parser: object, args: Namespace, value: object, option_string: object = None) -> None:
        if vars(args).setdefault("seen", {}).setdefault(self.dest, value) != value:
            raise argparse.ArgumentError(self, "it takes one value, and is given twice. Leave one out")
        setattr(args, self.dest, value)


class Renaming(argparse.Action):
    def __call__(self, parser: object, args: Namespace, text: object, option_string: object = None) -> None:
        old, _, new = str(text).partition("=")
        if not old or not new.strip():
            raise argparse.ArgumentError(self, f"{text!r} is not OLD=NEW, such as biling=billing")
        if (args.rename or {}).get(old, new) != new:
            raise argparse.ArgumentError(self, f"{old!r} is given two new names")
        args.rename = {**(args.rename or {}), old: new}


def checked(expected: str, convert: Callable[[str], Any], is_valid: Callable[[Any], object]) -> Callable[[str], Any]:
    """The type of a flag's value. A wrong one gets an error that says what is `expected`."""

    def parse(text: str) -> Any:
        with suppress(ValueError, LookupError):
            if is_valid(value := convert(text)):
                return value
        raise argparse.ArgumentTypeError(f"{text!r} is not {expected}")

    return parse


def at_least(lowest: int) -> Callable[[str], int]:
    return checked(f"a whole number from {lowest} up", int, lambda number: lowest <= number < 2**32)


def _bytes(text: str) -> int:
    from dask.utils import parse_bytes

    return parse_bytes(text)


def _class_shares(text: str) -> dict[str, float]:
    pairs = [(name.strip(), float(share)) for name, share in (item.rsplit("=", 1) for item in text.split(","))]
    if len(dict(pairs)) < len(set(pairs)):
        raise argparse.ArgumentTypeError(f"{text!r} gives a class two shares")
    return dict(pairs)


positive = at_least(1)
port = checked("a port from 0 to 65535", int, lambda number: 0 <= number < 2**16)
size = checked("a size such as 64MiB or 2GB", _bytes, lambda size: size > 0)
share = checked("a number from 0 to 1", float, lambda share: 0 <= share <= 1)
encoding = checked("an encoding such as utf-8 or cp1252", str, "a".encode)
shares = checked("a list such as ham=0.9,spam=0.1", _class_shares, bool)

REPEATABLE: dict[str, Any] = {"action": "append", "default": []}
TABLE = "a .csv, .jsonl, .parquet or .xlsx file, or - for standard output"
EFFORT = "how much the encoders read: nothing at prediction, a fixed budget, or all that helps"
ENCODER = "a pretrained text encoder (default: auto); none learns from words alone, and never uses the network"

# The flags that several commands have, in lists that are added up.
FORMAT_FLAGS = [
    Flag("--id-column NAME", "the column with the ids (default: id, or else the path and row number)"),
    Flag("--multi-label", "a document has any number of labels; models and corpora remember it"),
    Flag("--label-separator TEXT", "with --multi-label, splits a cell into labels, as | always does"),
    Flag("--format FORMAT", "one of %(choices)s (default: by each file's suffix)", choices=FORMATS),
    Flag("--encoding NAME", "the files' character encoding, such as cp1252 (default: detected)", type=encoding),
    Flag("--skip-bad", "go on past bad records, and write them to OUTPUT.bad.jsonl"),
]
SEED = [Flag("--seed N", "for all random choices (default: 0)", type=at_least(0), default=0)]
METHOD = [
    Flag("--class-shares A=0.9,B=0.1", "each class's share of the documents (default: estimated)", type=shares),
    Flag("--stop-words english|FILE", "words to ignore (default: none)", nargs="?", const="english"),
    Flag("--stem", "reduce English words to their Porter stems"),
    Flag("--ngrams N", "count runs of up to N words (default: 1)", type=positive, default=1),
    Flag("--method {sequel,sequel-paper,knn,linear}", "linear ignores the pool (default: sequel)", default="sequel"),
    Flag("--reduce {pca,kernel-pca,local-pca,df,none}", "how the terms are reduced (default: pca; none for linear)"),
    Flag("--dims N", "dimensions after reduction (default: 100)", type=positive, default=100),
    Flag("--kernel {rbf,poly,sigmoid}", "for kernel-pca (default: rbf)", default="rbf"),
    Flag("--kernel-solver {auto,exact,nystrom}", "for kernel-pca (default: auto, by corpus size)", default="auto"),
    Flag("--clusterer {som,kmeans}", "for local-pca (default: som)", default="som"),
    Flag("--neighbors N", "for knn (default: 100)", type=positive, default=100),
]
RUNNING = [
    Flag("--workers N", "worker processes (default: one per core if memory allows, or threads)", type=positive),
    Flag("--memory-limit SIZE", "the memory of each worker, such as 2GiB", type=size),
    Flag("--work-dir PATH", "the folder for scratch data (default: beside the output)"),
    Flag("--scheduler ADDRESS", "join this Dask cluster instead of starting one"),
    Flag("--performance-report FILE.html", "save Dask's report of the run"),
]
CACHE = [Flag("--cache FOLDER", "keep features here, for later commands to reuse")]
BLOCKS = [Flag("--block-size SIZE", "text per task (default: 16MiB, or less for a small source)", type=size)]
FORCE = Flag("--force", "replace a file that a person made or changed")
GENERAL = [Flag("--json", "print the result as JSON"), FORCE, Flag("-h --help", "show this help", action="help")]
READING = [
    Flag("sources SOURCE...", "a file, folder, glob, URL or ingested corpus, or - for standard input", nargs="+"),
    Flag("--text-column NAME", "the column with the text (default: text); repeat it to join several", **REPEATABLE),
    Flag(
        "--label-column NAME",
        "the column with the labels (default: label); for a column per label, repeat it or give FIRST..LAST",
        action="append",
    ),
    *FORMAT_FLAGS + RUNNING + BLOCKS,
]
UNLABELED = [Flag("--unlabeled SOURCE", "more documents, whose labels are ignored; repeatable", **REPEATABLE)]
EMBEDDINGS = [Flag("--embeddings auto|none|NAME|FOLDER", ENCODER, default="auto")]
CLASSES = [
    Flag("--classes FILE", "a table of class names in `label`, with any keywords in one more column"),
    Flag("--other NAME", "the label for documents of no class; it needs no example"),
    Flag("--rename OLD=NEW", "rename a label, or merge it with another; repeatable", action=Renaming),
]
LEARNING = [
    *CLASSES,
    Flag("--weak-labels SOURCE", "labels from a language model or rules, maybe wrong; repeatable", action="append"),
    Flag("--effort {fast,normal,best}", f"{EFFORT} (default: normal)", default="normal"),
    *EMBEDDINGS + METHOD + SEED + CACHE,
]
LANGUAGE_MODEL = [
    Flag("--llm NAME", "the language model, as its server names it; a key is read from OPENAI_API_KEY"),
    Flag("--llm-url URL", "the OpenAI-compatible server that texts are sent to; there is no default"),
]
MODEL = [
    Flag("model MODEL", "the folder that `train` or `label` wrote"),
    Flag("--effort {fast,normal,best}", f"{EFFORT} (default: as the model was trained)"),
]
PREDICTIONS = Flag("--predictions COLUMN", "in place of MODEL, measure this column of the source")
LEVEL = [Flag("--level N", "roll classes such as 'a > b' up to this level; 1 is the top", type=positive)]
GROUPS = [
    Flag("--by COLUMN", "make a group of each value of this column of the source; repeatable", action="append"),
    Flag("--period {day,week,month,quarter,year}", "with --by, group the column of dates"),
    Flag("--date-format FORMAT", "with --period, such as %%d/%%m/%%Y (default: what the column shows)"),
    Flag("--compare A B", "with --by, look at the change in the shares from group A to group B"),
]
AUDITS = [Flag("--audit SHEET", "a filled sheet of `suggest --audit`; repeatable", **REPEATABLE)]
MEASURING = [PREDICTIONS, *GROUPS, *READING]

# A flag that is in none of these is an everyday one, which the help shows first.
SECTIONS = {
    "reading the sources": FORMAT_FLAGS,
    "changing how it learns (seldom needed)": METHOD,
    "large jobs and clusters": RUNNING + BLOCKS + CACHE,
    "general": SEED + GENERAL,
}
COMMANDS = {
    "demo": Command(
        "try scalecat on the docstrings of the installed libraries", "", shared=RUNNING, module="experiments"
    ),
    "themes": Command(
        "find what the documents are about, without labels, and draft classes from that",
        "tickets.csv -o classes.csv",
        Flag("-n K", "how many themes (default: the texts decide, up to about 20)", type=positive),
        Flag("-o --output FILE", f"also write a draft for --classes: {TABLE}"),
        shared=GROUPS + LANGUAGE_MODEL + EMBEDDINGS + SEED + READING,
    ),
    "label": Command(
        "label documents in the browser, while a model learns from the answers",
        "tickets.csv --labels labels.csv",
        Flag("--labels FILE.csv", "where the answers go; an existing file is continued", required=True),
        Flag("-o --output MODEL", "the folder for the finished model (default: FILE.model)"),
        Flag("--port N", "the page's port on this machine (default: any free one)", type=port, default=0),
        shared=GROUPS + UNLABELED + READING + LEARNING,
        module="label",
    ),
    "ask": Command(
        "have a language model label the documents that teach most",
        "pool.csv --classes classes.csv -n 1000 --llm NAME --llm-url URL -o answers.csv",
        Flag("-n N", "the most documents to ask about, in all runs", type=positive, required=True),
        Flag("-o --output FILE", "the answers, for --weak-labels; an existing file is continued"),
        Flag("--dry-run", "show the prompt and estimate the tokens, and send nothing"),
        shared=LANGUAGE_MODEL + CLASSES + EMBEDDINGS + SEED + READING,
    ),
    "train": Command(
        "learn from labelled and unlabeled documents",
        "labels.csv --unlabeled pool.jsonl -o model",
        Flag("-o --output MODEL", "the folder for the model", required=True),
        Flag("--verbose", "also show the features, the rounds and their weights"),
        shared=UNLABELED + READING + LEARNING,
    ),
    "suggest": Command(
        "write a sheet of documents to label next, or a random one for an audit",
        "model pool.jsonl -n 50 -o sheet.csv",
        *MODEL,
        Flag("-o --output FILE", TABLE, required=True),
        Flag("-n N", "how many documents (default: 20, or 300 for an audit)", type=positive),
        Flag("--audit", "draw a random sheet for `count` and `evaluate`; --by and --compare aim it at their groups"),
        Flag("--seed N", "with --audit (default: 0); a larger -n extends a seed's sheet", type=at_least(0)),
        Flag("--after SHEET", "with --audit, draw only from what came after this audit; repeatable", **REPEATABLE),
        Flag("--for CLASS", "this class's likeliest members; or aim an audit at it", dest="for_class"),
        Flag("--against MODEL", "with --audit, spend the rows where this model disagrees"),
        shared=MEASURING + CACHE,
    ),
    "evaluate": Command(
        "score a model on labelled documents",
        "model test.csv --report report.html",
        *MODEL,
        Flag("--against MODEL", "compare with this model, on the same documents"),
        Flag("--report FILE.html", "also write a page of tables and charts; it needs no labels"),
        shared=AUDITS + LEVEL + MEASURING,
    ),
    "count": Command(
        "count the documents of each class, with intervals if there is an audit",
        "model pool.jsonl --audit audit.csv --by date --period month",
        *MODEL,
        Flag("-o --output FILE", f"also write the whole table: {TABLE}"),
        shared=AUDITS + LEVEL + MEASURING + CACHE,
    ),
    "predict": Command(
        "write each document's id, label and confidence, in input order",
        "model pool.jsonl -o predictions.csv",
        *MODEL,
        Flag("-o --output FILE", f"{TABLE}; or FOLDER/ for Parquet parts, which the workers write", required=True),
        Flag("--keep-columns", "also write the source's own columns"),
        Flag("--keep-labels", "a document that a person labelled keeps that label"),
        Flag("--min-confidence P", "leave the label empty below this confidence, such as 0.9", type=share),
        Flag("--top-k K", "write the best K classes: label_2, confidence_2, ...", type=positive, default=1),
        Flag("--only CLASS", "write only this class; with --min-confidence, all at least that likely to be it"),
        Flag("--explain", "add the terms that decided each document (many times slower)"),
        shared=LEVEL + READING + CACHE,
    ),
    "info": Command(
        "describe a model or a corpus",
        "model",
        Flag("path PATH", "the folder of a model or of an ingested corpus"),
        Flag("--clusters", "list the terms of each cluster of a local-pca model"),
        module="stored",
    ),
    "ingest": Command(
        "store sources as a corpus that later commands read quickly",
        "'crawl/*.jsonl' -o corpus.zarr",
        Flag("-o --output CORPUS", "the folder for the corpus", required=True),
        shared=UNLABELED + READING,
    ),
    "export": Command(
        "write a corpus's ids, texts and labels",
        "corpus.zarr -o all.csv",
        Flag("corpus CORPUS", "the folder that `ingest` wrote"),
        Flag("-o --output FILE", TABLE, required=True),
    ),
    "reproduce": Command(
        "print a paper's tables beside ours",
        "webkb webkb-cotrain.tar.xz",
        Flag("experiment {reuters,webkb,nips2000}", "which paper's experiment"),
        Flag("path PATH", "the corpus's archive or folder; for nips2000, that of 20 Newsgroups"),
        Flag("--seeds N", "repeats of webkb and nips2000 (default: 10)", type=positive, default=10),
        Flag("--dims N", "for reuters: the largest size (default: 5000)", type=at_least(500), default=5000),
        Flag("--stop-words english|FILE", "for reuters (default: smart-stop-words.txt beside PATH, or english)"),
        Flag("--plot FILE", "where the chart goes (default: scalecat-EXPERIMENT.png)"),
        shared=RUNNING,
        module="experiments",
    ),
}


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings, formatter_class=argparse.RawDescriptionHelpFormatter)
        self.register("action", None, Once)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """With --predictions there is no MODEL. An optional one would take no word if a flag came next."""
        args, rest = super().parse_known_args(args, namespace)
        if "--predictions" in self._option_string_actions:
            if args.predictions is not None:
                args.sources, args.model = [args.model, *(args.sources or ())], None
            elif not args.sources:
                self.error("the following arguments are required: SOURCE")
        return args, rest

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"scalecat: error: {printable(message)}. See `{self.prog} --help`.\n")


def parser() -> ArgumentParser:
    root = _Parser(
        prog="scalecat",
        description="Categorise very large text corpora from very few labels.",
        epilog="example:\n  scalecat train documents.csv -o model\n"
        "  scalecat predict model documents.csv -o predictions.csv\n\n"
        "`scalecat COMMAND --help` lists a command's flags.",
    )
    root.add_argument("--version", action="version", version=f"scalecat {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND", title="commands")
    for name, command in COMMANDS.items():
        subparser = commands.add_parser(
            name,
            help=command.purpose,
            usage=command.usage(),
            description=f"{command.purpose[0].upper()}{command.purpose[1:]}.",
            epilog=f"example:\n  scalecat {name} {command.example}",
            add_help=False,
        )
        subparser._optionals.title = "everyday flags"
        section_of: dict[Flag, Any] = {}
        for title, flags in SECTIONS.items():
            section_of |= dict.fromkeys(flags, subparser.add_argument_group(title))
        for flag in command.flags + GENERAL:
            if flag is FORCE and name == "info":  # It writes nothing.
                continue
            action = section_of.get(flag, subparser).add_argument(*flag.names, **flag.settings)
            if action.dest == "sources" and PREDICTIONS in command.flags:
                action.required = False  # See `_Parser.parse_known_args`.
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
