"""The commands that train, predict and suggest, and those that store and export a corpus."""

from argparse import Namespace
from collections.abc import Iterator

import pyarrow as pa

from scalecat.api import batch
from scalecat.api.categorizer import SUGGESTED
from scalecat.api.command_lines import flags_of
from scalecat.api.predicting import encoder_of, predictor_of, scored_pile
from scalecat.api.session import Session, warn_ignored
from scalecat.cli.arguments import flags_for, inputs_of, running_of, settings_of
from scalecat.cli.console import Result
from scalecat.cli.measuring import write_audit
from scalecat.cli.stored import describe_model
from scalecat.cli.themes import describe_theme
from scalecat.errors import ScalecatError, warn, without_tokens
from scalecat.labels.no_answer import NO_ANSWER
from scalecat.labels.reading import read_pile, store_corpus
from scalecat.outputs.tables import check_output, label_choices, table_kind, write_tables
from scalecat.scored.predictions import RowOptions, with_class
from scalecat.scored.suggest import suggestions
from scalecat.sources.ingest.source import holds_label_sets
from scalecat.sources.label_sets import NO_LABEL, SEPARATOR, with_lists
from scalecat.sources.spreadsheet import SHEET
from scalecat.store.corpus import COLUMNS, open_corpus
from scalecat.store.versions import check_writable, store_parts
from scalecat.text.shell import shell_words

SHOWN_THEMES = 10


def _pool_words(args: Namespace, sources: list[str]) -> list[str]:
    """The words that name the pool in a later command. A URL may hold a token, and standard input is gone."""
    paths = [
        "SOURCE" if "?" in path or without_tokens(path) != path or path.endswith("/stdin") else path for path in sources
    ]
    flags = {name: getattr(args, name) for name in ("text_column", "id_column", "format", "encoding")}
    return [*paths, *flags_of(flags)]


def train(args: Namespace) -> Result:
    result = batch.train(inputs_of(args), settings_of(args), args.output, running_of(args))
    return {**result, "pile": _pool_words(args, result["pile"]), "verbose": args.verbose}


def next_commands(model: str, pile: list[str]) -> Iterator[str]:
    """`pile` is the sources, with the flags that read them."""
    both = shell_words([model, *pile])
    yield "\nNext:"
    yield f"  to improve it   scalecat suggest {both} -o sheet.csv"
    yield f"  to measure it   scalecat suggest {both} --audit -n 300 -o audit.csv"
    yield f"  to use it       scalecat predict {both} -o predictions.csv"


def describe_train(result: Result) -> Iterator[str]:
    yield from describe_model(result, result["verbose"])
    yield from next_commands(result["model"], result["pile"])


def predict(args: Namespace) -> Result:
    rows = RowOptions(**flags_for(RowOptions, args))
    return batch.predict(args.model, inputs_of(args), args.output, running_of(args), rows, args.json)


def describe_predict(result: Result) -> Iterator[str]:
    yield f"Wrote {result['documents']:,} predictions to {result['output']}."
    if result["files_kept"]:
        yield f"Files scored: {result['files_scored']:,}. Unchanged since an earlier run: {result['files_kept']:,}."


def suggest(args: Namespace) -> Result:
    if args.audit:
        return write_audit(args)
    if args.predictions is not None:
        raise ScalecatError("--predictions has no confidences to choose documents by. Give --audit, or a MODEL.")
    of_audits = "seed", "after", "by", "period", "date_format", "compare", "against"
    warn_ignored([name for name in of_audits if getattr(args, name) not in (None, [])], "without --audit")
    session = Session("suggest", running_of(args), inputs_of(args), args.output, args.model)
    model, n = session.model, args.n or SUGGESTED
    check_output(args.output, SHEET, session.input_paths())
    if args.for_class is not None:
        with_class(predictor_of(model), args.for_class)  # a wrong name is refused before the corpus is read
    with session.open() as work:
        scored = scored_pile(model, read_pile(session.sources, work))
        sheet, themes = suggestions(scored, n, encoder_of(model), args.for_class)
        rows = write_tables(args.output, [sheet], args.json, table_kind(SHEET), label_choices(model.known_classes()))
    if rows < n:
        warn(f"Only {rows:,} unlabeled documents differ enough from one another to be worth labelling.")
    result: Result = {"output": args.output, "documents": rows}
    if model.multi_label:
        result["multi_label"] = True
    if model.other is not None and args.for_class is None:
        result["themes"] = themes
    return result


def _forecast(result: Result) -> str:
    if result["against"]:
        return f"Most rows are where the two disagree. Give `evaluate` this sheet, and --against {result['against']}."
    if result["margin"] == 0:
        return "It holds every text, so the counts will be exact."
    if result["compare"]:
        before, after = result["compare"]
        return f"It is aimed at the change from {before} to {after}. Give `count` the same --by and --compare."
    if result["margin"] is None:
        return "The predictions have no confidences to forecast the margins from. `count` will give them."
    whose = "each class's share" if result["for"] is None else f"the share of {result['for']!r}"
    return (
        f"Once it is filled in, expect {whose} in these documents to within about {100 * result['margin']:.2g} "
        "percentage points. That is a forecast from the model's own doubts. Four times the rows would halve it."
    )


def describe_suggest(result: Result) -> Iterator[str]:
    if themes := result.get("themes"):
        yield "The largest themes among the documents of no class. One may be a class that you forgot."
        for theme in themes[:SHOWN_THEMES]:
            yield from describe_theme(theme)
        yield ""
    yield f"Wrote {result['documents']:,} documents to {result['output']}."
    if result.get("multi_label"):
        yield f"Write several labels as a{SEPARATOR}b, and {NO_LABEL} where no label applies."
    yield f"Write {NO_ANSWER} for a text that says nothing."
    if result.get("audit"):
        yield _forecast(result)
        yield "Fill in the `label` column from the top, skipping no row, and leave the `design` column as it is."
        yield "Then give the sheet to `count --audit`. It also serves later models, and the pile as it grows."
        return
    yield "Fill in the `label` column, then train again with this file as one more source."


def ingest(args: Namespace) -> Result:
    session = Session("ingest", running_of(args), inputs_of(args), args.output)
    # A corpus can be extended in place: all of it is copied into the new one, unless its labels are ignored.
    at_risk = [source for source in session.sources if source.stored is None or not source.use_labels]
    check_writable(args.output, "corpus", session.input_paths(at_risk))
    with session.open():
        return {"corpus": args.output, **store_corpus(session.sources, args.output).summary()}


def export(args: Namespace) -> Result:
    blocks = open_corpus(args.corpus)
    check_output(args.output, COLUMNS, store_parts(args.corpus))
    schema = pa.schema([(name, pa.string()) for name in COLUMNS])
    tables = (block.read().cast(schema) for block in blocks)
    if holds_label_sets(args.corpus):
        tables = (with_lists(table) for table in tables)
    rows = write_tables(args.output, tables, args.json, table_kind(COLUMNS))
    return {"output": args.output, "documents": rows}


def describe_export(result: Result) -> Iterator[str]:
    yield f"Wrote {result['documents']:,} documents to {result['output']}."
