from argparse import Namespace
from collections.abc import Iterator

from scalecat.api.session import Session
from scalecat.cli.console import Result, say, table
from scalecat.cli.job_arguments import running_of
from scalecat.experiments.docstrings import run_demo
from scalecat.report.rounds import percent


def run(args: Namespace) -> Result:
    with Session("demo", running_of(args)).open():
        say("Reading docstrings and training. The first run also compiles the inner loops.")
        return run_demo()


def describe(result: Result) -> Iterator[str]:
    yield f"Which of {len(result['classes'])} subpackages is a docstring from? ({', '.join(result['classes'])})"
    yield f"{result['labelled']} labelled, {result['pool']:,} in the pool, {result['test']:,} held out for testing"
    yield ""
    rows = [["labels only", percent(result["labels_only"])], ["with the pool", percent(result["with_pool"])]]
    yield from table(["", "accuracy"], rows)
