from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import pyarrow as pa

from scalecat.api.categorizer import Categorizer
from scalecat.cli.console import Result
from scalecat.cli.destinations import input_paths
from scalecat.cli.session import list_sources, model_session
from scalecat.errors import ScalecatError
from scalecat.features.views import TEXT, Viewer, Views
from scalecat.labels.reading import read_for_training
from scalecat.labels.spelling import respelt, spellings
from scalecat.outputs.kept import Kept
from scalecat.outputs.parts import PartFolder, is_folder
from scalecat.outputs.scoring import RowMaker, Scored, Scoring, score_sources
from scalecat.outputs.tables import check_output, table_kind, write_tables
from scalecat.outputs.workbook import check_rows
from scalecat.runtime.blocks import Blocks, U
from scalecat.runtime.passes import PLACE, Place, map_blocks
from scalecat.runtime.workspace import Workspace
from scalecat.scored.members import Members
from scalecat.scored.needle import class_code
from scalecat.scored.predictions import COLUMNS, Predictions
from scalecat.sources.ingest import Source, read_sources
from scalecat.sources.ingest.columns import read_columns
from scalecat.sources.label_sets import count_names
from scalecat.text.unfamiliar import TextSample


def _with_sample(predictions: Callable[..., pa.Table], views: Views, *tables: pa.Table) -> Scored:
    return predictions(views, *tables), TextSample.of(views[TEXT])


def _predictions(args: Namespace, model: Categorizer) -> Callable[[Views, pa.Table], pa.Table]:
    classes, score = list(map(str, model.classes_)), model.learner_.block_scorer()
    explain = model.block_explainer() if args.explain else None
    if args.only is None:
        return Predictions(score, classes, args.top_k, args.min_confidence or 0.0, explain, model.multi_label)
    code = class_code(classes, args.only)
    return Members(score, classes, code, args.min_confidence, model.multi_label, args.top_k, explain)


def _through_corpus(
    args: Namespace,
    model: Categorizer,
    sources: Sequence[Source],
    work: Workspace,
    predictions: Callable[[Views, pa.Table], pa.Table],
) -> Scoring:
    """Store the sources first, for the flags that must know all of them before the first row is made."""
    corpus = (read_for_training if args.keep_labels else read_sources)(sources, work)
    _check_length(args, len(corpus))
    records = corpus.tables(["id"])
    if args.keep_labels:
        if corpus.multi_label and not model.multi_label:
            raise ScalecatError(f"The corpus has several labels per document, and {args.model} gives one.")
        spelt = spellings(count_names(corpus.classes), list(map(str, model.classes_)), model.rename)
        records = corpus.tables(["id", "label"]).map(respelt, spelt)
    inputs: list[Blocks] = [model.views(corpus), records]
    if args.keep_columns:
        inputs.append(read_columns(sources, corpus, work))
    if args.keep_columns or args.keep_labels:
        predictions = Kept(predictions, args.keep_labels, args.only)
    return Scoring(inputs, partial(_with_sample, predictions))


def _check_length(args: Namespace, documents: int) -> None:
    if args.output.lower().endswith(".xlsx") and args.only is None:
        check_rows(args.output, documents)


def _checked(results: Iterator[tuple[U, TextSample]], sample: TextSample, model: Categorizer) -> Iterator[U]:
    """The results. After the last, a warning if the input was unlike the training texts."""
    for result, more in results:
        sample += more
        yield result
    model.warn_if_unfamiliar(sample)


def _write_part(
    *blocks: object, finish: Callable[..., Scored], folder: PartFolder, count: int
) -> tuple[int, TextSample]:
    """The last of `blocks` is their place."""
    *inputs, place = blocks
    assert isinstance(place, Place)
    table, sample = finish(*inputs)
    folder.write(table, place.index, count)
    return len(table), sample


def _write_folder(folder: PartFolder, scoring: Scoring, model: Categorizer) -> int:
    count = len(scoring.inputs[0].rows)
    folder.clear()
    write = partial(_write_part, finish=scoring.finish, folder=folder, count=count)
    rows = sum(_checked(map_blocks(scoring.stage, write, scoring.inputs, PLACE), scoring.sample, model))
    folder.finish(count)
    return rows


def run(args: Namespace) -> Result:
    model = Categorizer.load(args.model)
    model.cache = args.cache
    sources = list_sources(args, use_labels=args.keep_labels)
    folder = PartFolder(args.output, table_kind(COLUMNS)) if is_folder(args.output) else None
    if folder:
        folder.check(input_paths(args, sources))
    else:
        check_output(args.output, COLUMNS, input_paths(args, sources))
    predictions = _predictions(args, model)
    with model_session(args, model, sources) as work:
        if args.keep_labels or args.keep_columns or args.cache:
            scoring = _through_corpus(args, model, sources, work, predictions)
        else:
            view = Viewer(model.tfidf_, model.learner_.reducer_).block_views()
            scoring = score_sources(sources, work, RowMaker(view, predictions))
            _check_length(args, sum(scoring.inputs[0].rows))
        if folder:
            rows = _write_folder(folder, scoring, model)
        else:
            tables = _checked(map_blocks(scoring.stage, scoring.finish, scoring.inputs), scoring.sample, model)
            rows = write_tables(args.output, tables, args.json, table_kind(COLUMNS))
    return {"output": args.output, "documents": rows}


def describe(result: Result) -> Iterator[str]:
    yield f"Wrote {result['documents']:,} predictions to {result['output']}."
