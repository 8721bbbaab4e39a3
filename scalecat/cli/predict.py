from argparse import Namespace
from collections.abc import Callable, Iterator

import pyarrow as pa

from scalecat.categorizer import Categorizer
from scalecat.cli.console import Result
from scalecat.cli.destinations import input_paths
from scalecat.cli.session import list_sources, model_session
from scalecat.features.views import TEXT, Views
from scalecat.learn.needle import class_code
from scalecat.outputs.tables import check_output, table_kind, write_tables
from scalecat.report.members import Members
from scalecat.report.predictions import COLUMNS, Predictions
from scalecat.runtime.passes import map_blocks
from scalecat.sources.ingest import read_sources
from scalecat.text.documents import as_strings
from scalecat.text.unfamiliar import TextSample


def _with_sample(
    views: Views, records: pa.Table, predictions: Callable[[Views, pa.Table], pa.Table]
) -> tuple[pa.Table, TextSample]:
    return predictions(views, records), TextSample.of(views[TEXT])


def _checked(results: Iterator[tuple[pa.Table, TextSample]], model: Categorizer) -> Iterator[pa.Table]:
    """The tables. After the last, a warning if the input was unlike the training texts."""
    sample = TextSample.of(as_strings([]))
    for table, more in results:
        sample += more
        yield table
    model.warn_if_unfamiliar(sample)


def run(args: Namespace) -> Result:
    model = Categorizer.load(args.model)
    model.cache = args.cache
    sources = list_sources(args, use_labels=False)
    check_output(args.output, COLUMNS, input_paths(args, sources))
    classes, explain = list(map(str, model.classes_)), model.block_explainer() if args.explain else None
    predictions: Callable[[Views, pa.Table], pa.Table] = Predictions(
        model.learner_.block_scorer(), classes, args.top_k, args.min_confidence or 0.0, explain, model.multi_label
    )
    if args.only is not None:
        score, code = model.learner_.block_scorer(), class_code(classes, args.only)
        predictions = Members(score, classes, code, args.min_confidence, model.multi_label, args.top_k, explain)
    with model_session(args, model, sources) as work:
        corpus = read_sources(sources, work, merge=False)
        results = map_blocks("predict", _with_sample, [model.views(corpus), corpus.tables(["id"])], predictions)
        tables = _checked(results, model)
        rows = write_tables(args.output, tables, args.json, table_kind(COLUMNS))
    return {"output": args.output, "documents": rows}


def describe(result: Result) -> Iterator[str]:
    yield f"Wrote {result['documents']:,} predictions to {result['output']}."
