from argparse import Namespace
from collections.abc import Iterator

from scalecat.api.categorizer import Categorizer
from scalecat.cli.console import Result, printable, table
from scalecat.cli.session import list_sources, model_session
from scalecat.labels.reading import read_pile
from scalecat.report.counts import accuracy_in_words, caveats, count_cells, score_rows
from scalecat.scored.groups import check_period


def run(args: Namespace) -> Result:
    check_period(args.by, args.period)
    model, sources = Categorizer.load(args.model), list_sources(args, use_labels=False)
    model.cache = args.cache
    with model_session(args, model, sources) as work:
        corpus = read_pile(sources, work)
        return model.count_read(corpus, sources, work, args.audit, args.by, args.period)


def describe(result: Result) -> Iterator[str]:
    columns = ["count", "90% interval", "raw count"] if result["corrected"] else ["raw count"]
    yield from table(["class", *columns], [[row["label"], *count_cells(row, result)] for row in result["totals"]])
    if result["by"]:
        rows = [[row["group"], row["label"], *count_cells(row, result)] for row in result["counts"]]
        yield ""
        yield from table([result["by"], "class", *columns], rows)
    yield ""
    yield from map(printable, caveats(result))
    if result["audit"]:
        yield accuracy_in_words(result["audit"])


def describe_audit(audit: Result) -> Iterator[str]:
    yield accuracy_in_words(audit)
    if audit["classes"]:
        yield ""
        yield from table(*score_rows(audit))
