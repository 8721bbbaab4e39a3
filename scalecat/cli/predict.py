from argparse import Namespace
from collections.abc import Iterator

from scalecat.categorizer import Categorizer
from scalecat.cli.console import Result
from scalecat.cli.destinations import input_paths
from scalecat.cli.session import list_sources, model_session
from scalecat.outputs.tables import check_output, table_kind, write_tables
from scalecat.report.predictions import COLUMNS, Predictions
from scalecat.runtime.passes import map_blocks
from scalecat.sources.ingest import read_sources


def run(args: Namespace) -> Result:
    model = Categorizer.load(args.model)
    model.cache = args.cache
    sources = list_sources(args, use_labels=False)
    check_output(args.output, COLUMNS, input_paths(args, sources))
    classes, explain = list(map(str, model.classes_)), model.block_explainer() if args.explain else None
    predictions = Predictions(
        model.learner_.block_scorer(), classes, args.top_k, args.min_confidence, explain, multi_label=model.multi_label
    )
    with model_session(args, model, sources) as work:
        corpus = read_sources(sources, work, merge=False)
        tables = map_blocks("predict", predictions, [model.views(corpus), corpus.tables(["id"])])
        rows = write_tables(args.output, tables, args.json, table_kind(COLUMNS))
    return {"output": args.output, "documents": rows}


def describe(result: Result) -> Iterator[str]:
    yield f"Wrote {result['documents']:,} predictions to {result['output']}."
