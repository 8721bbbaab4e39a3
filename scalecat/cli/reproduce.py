from argparse import Namespace
from collections.abc import Iterator
from importlib import import_module

from matplotlib.figure import Figure

from scalecat.cli.console import Result, table
from scalecat.cli.destinations import input_paths
from scalecat.cli.session import session
from scalecat.errors import ScalecatError
from scalecat.store.files import head
from scalecat.store.overwriting import FileKind, check_file, write_file

# A PDF file names its maker only at its end, but Matplotlib's all begin alike.
PLOT = FileKind("plot", lambda path: b"matplotlib.org" in head(path) or b"%\xac\xdc \xab\xba" in head(path))


def run(args: Namespace) -> Result:
    experiment = import_module(f"scalecat.experiments.{args.experiment}")
    plot = args.plot = args.plot or f"scalecat-{args.experiment}.png"
    format = plot.rpartition(".")[2].lower()
    if format not in ("png", "svg", "pdf"):
        raise ScalecatError(f"Cannot tell which format {plot} should have. End its name in .png, .svg or .pdf.")
    check_file(plot, PLOT, input_paths(args))
    settings = (args.stop_words, args.dims) if args.experiment == "reuters" else (args.seeds,)
    with session(args):
        result = experiment.reproduce(args.path, *settings)
    figure = Figure((11, 4.5), layout="constrained")
    experiment.plot(result, figure)
    with write_file(plot, PLOT) as file:
        figure.savefig(file, format=format)
    return {"experiment": args.experiment, "plot": plot, **result}


def describe(result: Result) -> Iterator[str]:
    for title, rows in import_module(f"scalecat.experiments.{result['experiment']}").tables(result):
        yield title
        if rows:
            yield from table(rows[0], rows[1:])
        yield ""
    yield f"The plot is in {result['plot']}."
