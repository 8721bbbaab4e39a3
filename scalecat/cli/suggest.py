from argparse import Namespace
from collections.abc import Iterator

from scalecat.categorizer import Categorizer
from scalecat.cli.console import Result
from scalecat.cli.destinations import input_paths
from scalecat.cli.session import list_sources, model_session
from scalecat.errors import warn
from scalecat.outputs.tables import check_output, table_kind, write_tables
from scalecat.sources.ingest import read_sources
from scalecat.sources.label_sets import NO_LABEL, SEPARATOR
from scalecat.sources.spreadsheet import SHEET


def run(args: Namespace) -> Result:
    model = Categorizer.load(args.model)
    model.cache = args.cache
    sources = list_sources(args)
    check_output(args.output, SHEET, input_paths(args, sources))
    with model_session(args, model, sources) as work:
        sheet = model.suggest(read_sources(sources, work, merge=False), args.n)
        rows = write_tables(args.output, [sheet], args.json, table_kind(SHEET))
    if rows < args.n:
        warn(f"Only {rows:,} unlabeled documents differ enough from one another to be worth labelling.")
    return {"output": args.output, "documents": rows, **({"multi_label": True} if model.multi_label else {})}


def describe(result: Result) -> Iterator[str]:
    yield f"Wrote {result['documents']:,} documents to {result['output']}."
    if result.get("multi_label"):
        yield f"Write several labels as a{SEPARATOR}b, and {NO_LABEL} where no label applies."
    yield "Fill in the `label` column, then train again with this file as one more source."
