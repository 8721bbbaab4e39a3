import json
import os
import sys
import threading
import time
import webbrowser
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import fields
from functools import partial
from importlib import import_module

from scalecat.cli.arguments import parser
from scalecat.cli.console import Result, printable, say
from scalecat.cli.destinations import input_paths
from scalecat.cli.session import list_sources, session
from scalecat.cli.train import settings_of
from scalecat.errors import ScalecatError, without_tokens
from scalecat.labels.reading import read_for_training, read_pile
from scalecat.runtime.progress import watching
from scalecat.sources.corpus import Corpus
from scalecat.sources.ingest import Source
from scalecat.sources.label_sets import count_names
from scalecat.sources.records import ReadOptions
from scalecat.store.claims import claimed
from scalecat.store.files import absolute, is_local
from scalecat.store.overwriting import forced, real_path
from scalecat.store.versions import check_writable
from scalecat.text.tokenizer import load_stop_words
from scalecat.web.answers import Answers
from scalecat.web.auditing import AuditSheet
from scalecat.web.classes import Cells, ClassesFile
from scalecat.web.labels_file import LabelsFile, beside
from scalecat.web.live import Auditing, Commands, Finishing, Live, Pile
from scalecat.web.live.finish import in_words
from scalecat.web.routes import Desk
from scalecat.web.server import serving
from scalecat.web.sitting import Sitting

RUNNING = ("workers", "memory_limit", "work_dir", "scheduler")
OWN_TABLES = ("audit.csv", "replaced.csv", "audit.replaced.csv", "classes.csv", "predictions.csv")
LINGER_SECONDS = 3  # for an open page to learn why the start failed


def _with(args: Namespace, **changes: object) -> Namespace:
    """The flags for reading the pile. A work folder and a list of bad records are named after the `output`."""
    return Namespace(**{**vars(args), "output": beside(args.labels, "pile"), **changes})


def _checked_sources(args: Namespace) -> list[Source]:
    """The pile holds none of this command's files, or it would change with each answer and learn from the audit."""
    if not is_local(args.labels) or not args.labels.lower().endswith(".csv"):
        raise ScalecatError(f"--labels needs a .csv file on this machine, such as labels.csv, and not {args.labels}.")
    args.labels = absolute(args.labels) if args.labels.startswith(("~", "file:")) else args.labels
    own = {real_path(path) for path in [args.labels, *(beside(args.labels, name) for name in OWN_TABLES)]}
    others = [path for path in args.sources if real_path(path) not in own]  # as when a shell expands *.csv
    args.sources = others or args.sources
    sources = list_sources(_with(args))
    args.multi_label = sources[0].options.multi_label
    for source in sources:
        is_inside = real_path(args.labels).startswith(f"{real_path(source.path)}/")
        if is_inside or any(real_path(file.url) in own for file in source.files):
            raise ScalecatError(
                f"{args.labels} would be read as part of {source.path}. Name a file outside the sources with --labels."
            )
    return sources


@contextmanager
def _read(args: Namespace, sources: list[Source], merge: bool) -> Iterator[Corpus]:
    """The cluster and the work folder last only as long as this."""
    with session(_with(args), sources) as work:
        yield (read_for_training if merge else read_pile)(sources, work)


def _run_command(force: bool, words: list[str]) -> object:
    args = parser().parse_args(words)
    with forced(force):
        return import_module(f"scalecat.cli.{args.command}").run(args)


def _jobs(args: Namespace, sources: list[Source]) -> tuple[Finishing, Auditing]:
    reading = {field.name: getattr(args, field.name) for field in fields(ReadOptions) if field.name != "multi_label"}
    running = {name: getattr(args, name) for name in RUNNING}
    commands = Commands(args.sources, args.labels, settings_of(args), reading, running, args.unlabeled, args.output)
    check_writable(commands.model, "model", input_paths(args, sources))
    run = partial(_run_command, args.force)
    audited = list_sources(_with(args, sources=commands.pile, unlabeled=[]), use_labels=False)
    return Finishing(commands, run), Auditing(commands, run, partial(_read, args, audited, merge=False))


def _has_display() -> bool:
    if sys.platform in ("darwin", "win32"):
        return "SSH_CONNECTION" not in os.environ
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _announce(address: str, as_json: bool) -> None:
    print(json.dumps({"address": address}) if as_json else address, flush=True)
    say("Label in the browser at that address. Every answer is saved at once. Ctrl-C ends this.")
    if sys.stdout.isatty() and _has_display():
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()  # some browsers do not return


def _load(args: Namespace, sources: list[Source], desk: Desk) -> tuple[Pile, list[str]]:
    """The pile, and the classes that have labels in the sources beyond those that it holds."""
    try:
        with watching(desk.watch), _read(args, sources, merge=True) as corpus:
            pile = Pile(corpus, settings_of(args))
    except Exception as error:
        desk.error = in_words(error)
        time.sleep(LINGER_SECONDS if desk.is_watched else 0)
        raise
    beyond = count_names(corpus.classes)
    beyond.subtract(name for given in pile.source_labels.values() for name in given.labels)
    return pile, list(+beyond)


def run(args: Namespace) -> Result:
    load_stop_words(args.stop_words)
    sources = _checked_sources(args)
    named = ", ".join(map(without_tokens, [*args.sources, *args.unlabeled]))
    about = {"source": named, "labels_file": args.labels, "labels_path": real_path(args.labels)}
    desk = Desk(about | {"multi_label": args.multi_label})
    with ExitStack() as stack:
        stack.enter_context(claimed(real_path(args.labels)))
        finishing, auditing = _jobs(args, sources)
        file, sheet = LabelsFile(args.labels), LabelsFile(beside(args.labels, "audit.csv"))
        classes = ClassesFile(beside(args.labels, "classes.json"))
        _announce(stack.enter_context(serving(desk, args.port)), args.json)
        pile, beyond = _load(args, sources, desk)
        live = stack.enter_context(closing(Live(pile)))
        answers = Answers(live, file, classes, Cells(args.multi_label, args.label_separator), beyond)
        with suppress(KeyboardInterrupt):
            desk.sitting = Sitting(answers, finishing, AuditSheet(auditing, sheet, answers))
            while True:
                time.sleep(3600)
    labelled = sum(bool(row.label.strip()) for row in file.rows)
    return {"labels_file": args.labels, "labelled": labelled, "commands": finishing.shown_commands()}


def describe(result: Result) -> Iterator[str]:
    yield printable(f"{result['labels_file']} holds {result['labelled']:,} labels. The same command goes on from them.")
    if result["labelled"]:
        yield "To train on them:"
        yield printable(f"  {result['commands'][0]}")
