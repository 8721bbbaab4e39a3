from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from scalecat.categorizer import Categorizer
from scalecat.cli.session import input_files, list_sources, model_session
from scalecat.runtime.passes import map_blocks
from scalecat.sources.ingest import read_sources
from scalecat.sources.output import check_output, write_tables

COLUMNS = ("id", "label", "confidence")


def _predictions(ids: pa.Table, probabilities: np.ndarray, classes: list[str]) -> pa.Table:
    labels = pa.array(classes).take(probabilities.argmax(axis=1))
    return pa.table([ids["id"].cast(pa.string()), labels, probabilities.max(axis=1).round(6)], names=COLUMNS)


def run(args: Namespace) -> dict[str, Any]:
    model = Categorizer.load(args.model)
    sources = list_sources(args, use_labels=False)
    check_output(args.output, COLUMNS, input_files(sources))
    with model_session(args, model, sources) as work:
        corpus = read_sources(sources, work, merge=False)
        blocks = [corpus.tables(["id"]), model.probabilities(corpus.texts())]
        rows = write_tables(args.output, map_blocks("predict", _predictions, blocks, list(map(str, model.classes_))))
    return {"output": args.output, "documents": rows}


def describe(result: dict[str, Any]) -> Iterator[str]:
    yield f"Wrote {result['documents']:,} predictions to {result['output']}."
