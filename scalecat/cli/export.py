from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from scalecat.outputs.tables import check_output, write_tables
from scalecat.store.corpus import COLUMNS, open_corpus


def run(args: Namespace) -> dict[str, Any]:
    blocks = open_corpus(args.corpus)
    check_output(args.output, COLUMNS, [])
    schema = pa.schema([(name, pa.string()) for name in COLUMNS])
    return {
        "output": args.output,
        "documents": write_tables(args.output, (b.read().cast(schema) for b in blocks), args.json),
    }


def describe(result: dict[str, Any]) -> Iterator[str]:
    yield f"Wrote {result['documents']:,} documents to {result['output']}."
