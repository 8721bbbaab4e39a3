from argparse import Namespace
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from matplotlib.figure import Figure

from scalecat.cli.console import table
from scalecat.cli.session import session
from scalecat.errors import ScalecatError
from scalecat.store.files import write_whole


def run(args: Namespace) -> dict[str, Any]:
    experiment = import_module(f"scalecat.experiments.{args.experiment}")
    plot = args.plot or f"scalecat-{args.experiment}.png"
    if (format := plot.rpartition(".")[2].lower()) not in ("png", "svg", "pdf"):
        raise ScalecatError(f"Cannot tell which format {plot} should have. End its name in .png, .svg or .pdf.")
    settings = (args.stop_words, args.dims) if args.experiment == "reuters" else (args.seeds,)
    with session(args):
        result = experiment.reproduce(args.path, *settings)
    experiment.plot(result, figure := Figure((11, 4.5), layout="constrained"))
    with write_whole(plot) as file:
        figure.savefig(file, format=format)
    return {"experiment": args.experiment, "plot": plot, **result}


def describe(result: dict[str, Any]) -> Iterator[str]:
    for title, rows in import_module(f"scalecat.experiments.{result['experiment']}").tables(result):
        yield from (title, *(table(rows[0], rows[1:]) if rows else []), "")
    yield f"The plot is in {result['plot']}."
