from argparse import Namespace
from collections.abc import Iterator

import pyarrow as pa

from scalecat.cli.console import Result
from scalecat.outputs.tables import check_output, table_kind, write_tables
from scalecat.sources.ingest.source import holds_label_sets
from scalecat.sources.label_sets import with_lists
from scalecat.store.corpus import COLUMNS, open_corpus
from scalecat.store.versions import store_parts


def run(args: Namespace) -> Result:
    blocks = open_corpus(args.corpus)
    check_output(args.output, COLUMNS, store_parts(args.corpus))
    schema = pa.schema([(name, pa.string()) for name in COLUMNS])
    tables = (block.read().cast(schema) for block in blocks)
    if holds_label_sets(args.corpus):
        tables = (with_lists(table) for table in tables)
    rows = write_tables(args.output, tables, args.json, table_kind(COLUMNS))
    return {"output": args.output, "documents": rows}


def describe(result: Result) -> Iterator[str]:
    yield f"Wrote {result['documents']:,} documents to {result['output']}."
