from argparse import Namespace
from collections.abc import Iterator
from dataclasses import fields

from scalecat.api.jobs.predict import RowOptions, predict
from scalecat.cli.console import Result
from scalecat.cli.job_arguments import inputs_of, running_of


def run(args: Namespace) -> Result:
    rows = RowOptions(**{field.name: getattr(args, field.name) for field in fields(RowOptions)})
    return predict(args.model, inputs_of(args), args.output, running_of(args), rows, args.json)


def describe(result: Result) -> Iterator[str]:
    yield f"Wrote {result['documents']:,} predictions to {result['output']}."
