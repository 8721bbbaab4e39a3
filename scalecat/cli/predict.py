from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from scalecat.categorizer import Categorizer
from scalecat.cli.console import Result
from scalecat.cli.destinations import input_paths
from scalecat.cli.session import list_sources, model_session
from scalecat.errors import ScalecatError
from scalecat.features.views import TEXT, Views
from scalecat.learn.needle import class_code
from scalecat.outputs.kept import Kept
from scalecat.outputs.tables import check_output, table_kind, write_tables
from scalecat.outputs.workbook import check_rows
from scalecat.report.members import Members
from scalecat.report.predictions import COLUMNS, Predictions
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.passes import map_blocks
from scalecat.sources.ingest import read_sources
from scalecat.sources.ingest.columns import read_columns
from scalecat.sources.label_sets import count_names
from scalecat.sources.spelling import respelt, spellings
from scalecat.text.documents import as_strings
from scalecat.text.unfamiliar import TextSample


def _with_sample(predictions: Callable[..., pa.Table], views: Views, *tables: pa.Table) -> tuple[pa.Table, TextSample]:
    return predictions(views, *tables), TextSample.of(views[TEXT])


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
    sources = list_sources(args, use_labels=args.keep_labels)
    check_output(args.output, COLUMNS, input_paths(args, sources))
    classes, explain = list(map(str, model.classes_)), model.block_explainer() if args.explain else None
    predictions: Callable[[Views, pa.Table], pa.Table] = Predictions(
        model.learner_.block_scorer(), classes, args.top_k, args.min_confidence or 0.0, explain, model.multi_label
    )
    if args.only is not None:
        score, code = model.learner_.block_scorer(), class_code(classes, args.only)
        predictions = Members(score, classes, code, args.min_confidence, model.multi_label, args.top_k, explain)
    with model_session(args, model, sources) as work:
        corpus = read_sources(sources, work, merge=args.keep_labels)
        if args.output.lower().endswith(".xlsx") and args.only is None:
            check_rows(args.output, len(corpus))
        records = corpus.tables(["id"])
        if args.keep_labels:
            if corpus.multi_label and not model.multi_label:
                raise ScalecatError(f"The corpus has several labels per document, and {args.model} gives one.")
            spelt = spellings(count_names(corpus.classes), classes, model.rename)
            records = corpus.tables(["id", "label"]).map(respelt, spelt)
        inputs: list[Blocks] = [model.views(corpus), records]
        if args.keep_columns:
            inputs.append(read_columns(sources, corpus, work))
        if args.keep_columns or args.keep_labels:
            predictions = Kept(predictions, args.keep_labels, args.only)
        results = map_blocks("predict", partial(_with_sample, predictions), inputs)
        tables = _checked(results, model)
        rows = write_tables(args.output, tables, args.json, table_kind(COLUMNS))
    return {"output": args.output, "documents": rows}


def describe(result: Result) -> Iterator[str]:
    yield f"Wrote {result['documents']:,} predictions to {result['output']}."
