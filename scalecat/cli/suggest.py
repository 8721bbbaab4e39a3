from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from scalecat.categorizer import Categorizer
from scalecat.cli.session import input_files, list_sources, model_session
from scalecat.errors import warn
from scalecat.outputs.tables import check_output, check_unfilled, write_tables
from scalecat.sources.ingest import read_sources
from scalecat.sources.spreadsheet import SHEET


def run(args: Namespace) -> dict[str, Any]:
    model = Categorizer.load(args.model)
    sources = list_sources(args)
    check_output(args.output, SHEET, input_files(sources))
    check_unfilled(args.output)
    with model_session(args, model, sources) as work:
        rows = write_tables(args.output, [model.suggest(read_sources(sources, work, merge=False), args.n)], args.json)
    if rows < args.n:
        warn(f"Only {rows:,} unlabeled documents differ enough from one another to be worth labelling.")
    return {"output": args.output, "documents": rows}


def describe(result: dict[str, Any]) -> Iterator[str]:
    yield f"Wrote {result['documents']:,} documents to {result['output']}."
    yield "Fill in the `label` column, then train again with this file as one more source."
