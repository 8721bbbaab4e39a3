"""The commands `demo` and `reproduce`."""

from argparse import Namespace
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from scalecat.api.session import Session, warn_ignored
from scalecat.cli.arguments import parser, running_of
from scalecat.cli.console import Result, say
from scalecat.errors import ScalecatError
from scalecat.experiments.docstrings import run_demo
from scalecat.report.tables import percent, table
from scalecat.store.files import head
from scalecat.store.overwriting import FileKind, check_file, write_file

# A PDF file names its maker only at its end, but Matplotlib's all begin alike.
PLOT = FileKind("plot", lambda path: b"matplotlib.org" in head(path) or b"%\xac\xdc \xab\xba" in head(path))


def demo(args: Namespace) -> Result:
    with Session("demo", running_of(args)).open():
        say("Reading docstrings and training. The first run also compiles the inner loops.")
        return run_demo()


def describe_demo(result: Result) -> Iterator[str]:
    yield f"Which of {len(result['classes'])} subpackages is a docstring from? ({', '.join(result['classes'])})"
    yield f"{result['labelled']} labelled, {result['pool']:,} in the pool, {result['test']:,} held out for testing"
    yield ""
    rows = [["labels only", percent(result["labels_only"])], ["with the pool", percent(result["with_pool"])]]
    yield from table(["", "accuracy"], rows)


def reproduce(args: Namespace) -> Result:
    try:
        from matplotlib.figure import Figure
    except ModuleNotFoundError:
        raise ScalecatError("`reproduce` needs an extra for its plots: pip install 'scalecat[reproduce]'.") from None
    experiment = import_module(f"scalecat.experiments.{args.experiment}")
    plot = args.plot or f"scalecat-{args.experiment}.png"
    format = plot.rpartition(".")[2].lower()
    if format not in ("png", "svg", "pdf"):
        raise ScalecatError(f"Cannot tell which format {plot} should have. End its name in .png, .svg or .pdf.")
    reads = [] if Path(args.path).is_dir() else [args.path]
    if args.stop_words not in (None, "english"):
        reads.append(args.stop_words)
    session = Session("reproduce", running_of(args), also_reads=reads, also_writes=plot)
    check_file(plot, PLOT, session.input_paths())
    used = ("stop_words", "dims") if args.experiment == "reuters" else ("seeds",)
    defaults = parser().parse_args(["reproduce", args.experiment, "PATH"])
    changed = [name for name in ("seeds", "dims", "stop_words") if getattr(args, name) != getattr(defaults, name)]
    warn_ignored([name for name in changed if name not in used], f"to {args.experiment}")
    with session.open():
        result = experiment.reproduce(args.path, *(getattr(args, name) for name in used))
    figure = Figure((11, 4.5), layout="constrained")
    experiment.plot(result, figure)
    with write_file(plot, PLOT) as file:
        figure.savefig(file, format=format)
    return {"experiment": args.experiment, "plot": plot, **result}


def describe_reproduce(result: Result) -> Iterator[str]:
    for title, rows in import_module(f"scalecat.experiments.{result['experiment']}").tables(result):
        yield title
        if rows:
            yield from table(rows[0], rows[1:])
        yield ""
    yield f"The plot is in {result['plot']}."
