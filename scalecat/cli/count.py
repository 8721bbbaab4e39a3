from argparse import Namespace
from collections.abc import Iterator

from scalecat.api.jobs.count import count
from scalecat.cli.console import Result, printable, table
from scalecat.cli.job_arguments import inputs_of, running_of
from scalecat.report.counts import accuracy_in_words, caveats, count_cells, score_rows


def run(args: Namespace) -> Result:
    counted = args.audit, args.by, args.period, args.date_format, args.level, args.compare
    return count(args.model, inputs_of(args), running_of(args), *counted)


def describe(result: Result) -> Iterator[str]:
    columns = ["count", "90% interval", "raw count"] if result["corrected"] else ["raw count"]
    yield from table(["class", *columns], [[row["label"], *count_cells(row, result)] for row in result["totals"]])
    if result["by"]:
        rows = [[row["group"], row["label"], *count_cells(row, result)] for row in result["counts"]]
        yield ""
        yield from table(["group", "class", *columns], rows)
    yield ""
    yield from map(printable, caveats(result))
    if result["audit"]:
        yield accuracy_in_words(result["audit"])


def describe_audit(audit: Result) -> Iterator[str]:
    yield accuracy_in_words(audit)
    if audit["classes"]:
        yield ""
        yield from table(*score_rows(audit))
