from argparse import Namespace
from collections.abc import Iterator

from scalecat.api.categorizer import Categorizer
from scalecat.api.counting import AUDIT_SIZE
from scalecat.cli.console import Result, printable
from scalecat.cli.destinations import input_paths
from scalecat.cli.session import list_sources, model_session
from scalecat.errors import ScalecatError, warn
from scalecat.labels.reading import read_pile
from scalecat.outputs.tables import check_output, table_kind, write_tables
from scalecat.scored.needle import class_code
from scalecat.scored.themes import size_in_words
from scalecat.sources.label_sets import NO_LABEL, SEPARATOR
from scalecat.sources.spreadsheet import AUDIT_SHEET, SHEET

SUGGESTED = 20
SHOWN_THEMES, SHOWN_EXAMPLES, LINE = 10, 2, 100


def _draw_audit(args: Namespace, model: Categorizer) -> Result:
    if args.for_class is not None:
        raise ScalecatError("An audit is a random sample of all documents. Give --audit or --for, not both.")
    sources, seed = list_sources(args, use_labels=False), args.seed or 0
    check_output(args.output, AUDIT_SHEET, input_paths(args, sources))
    with model_session(args, model, sources) as work:
        sheet = model.audit(read_pile(sources, work), args.n or AUDIT_SIZE, seed)
        rows = write_tables(args.output, [sheet], args.json, table_kind(AUDIT_SHEET))
    return {"output": args.output, "documents": rows, "audit": True, "seed": seed, "multi_label": model.multi_label}


def run(args: Namespace) -> Result:
    model = Categorizer.load(args.model)
    model.cache = args.cache
    if args.audit:
        return _draw_audit(args, model)
    if args.seed is not None:
        warn("--seed does not apply without --audit, and is ignored.")
    args.n = args.n or SUGGESTED
    sources = list_sources(args)
    check_output(args.output, SHEET, input_paths(args, sources))
    if args.for_class is not None:
        class_code(model.classes_, args.for_class)  # an unknown class is refused before anything is read
    with model_session(args, model, sources) as work:
        corpus = read_pile(sources, work)
        themes = model.themes(corpus) if args.for_class is None else []
        sheet = model.suggest(corpus, args.n, args.for_class, themes)
        rows = write_tables(args.output, [sheet], args.json, table_kind(SHEET))
    if rows < args.n:
        warn(f"Only {rows:,} unlabeled documents differ enough from one another to be worth labelling.")
    result: Result = {"output": args.output, "documents": rows}
    if model.multi_label:
        result["multi_label"] = True
    if model.other is not None and args.for_class is None:
        result["themes"] = themes
    return result


def describe(result: Result) -> Iterator[str]:
    if themes := result.get("themes"):
        yield "The largest themes among the documents of no class. One may be a class that you forgot."
        for theme in themes[:SHOWN_THEMES]:
            yield printable(f"  {size_in_words(theme)} documents: {', '.join(theme['terms'])}")
            for example in theme["examples"][:SHOWN_EXAMPLES]:
                yield "      " + printable(" ".join(example["text"].split())[:LINE])
        yield ""
    yield f"Wrote {result['documents']:,} documents to {result['output']}."
    if result.get("multi_label"):
        yield f"Write several labels as a{SEPARATOR}b, and {NO_LABEL} where no label applies."
    if result.get("audit"):
        yield "Fill in the `label` column from the top, skipping no row. Then give the sheet to `count --audit`,"
        yield "with this same model and these same sources."
        return
    yield "Fill in the `label` column, then train again with this file as one more source."
