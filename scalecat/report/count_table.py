"""The table of `count -o`. A workbook also has the totals, the changes, and how the figures were made."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date

import pyarrow as pa

from scalecat import __version__
from scalecat.labels.sheet import header_of
from scalecat.outputs.tables import STANDARD_OUTPUT, suffix_of, write_tables
from scalecat.outputs.workbook import Sheet, write_workbook
from scalecat.report.counts import (
    VERDICTS,
    accuracy_in_words,
    caveats,
    compared_shares,
    first_day,
    grouping_in_words,
    plan_in_words,
)
from scalecat.scored.groups import EMPTY, columns_of
from scalecat.store.declared import Summary
from scalecat.store.files import PathLike
from scalecat.store.overwriting import FileKind, check_file, write_file

SHARES = dict.fromkeys(("share", "share_low", "share_high"), pa.float64())
WHOLE_NUMBERS = dict.fromkeys(("count", "low", "high", "raw", "documents"), pa.int64())
FIGURES = pa.schema({"label": pa.string(), **SHARES, **WHOLE_NUMBERS})
DIFFERENCES = dict.fromkeys(("difference", "low", "high"), pa.float64())
SIDES = dict.fromkeys(("share_from", "share_to"), pa.float64())
CHANGES = pa.schema({**dict.fromkeys(("label", "verdict", "from", "to"), pa.string()), **SIDES, **DIFFERENCES})
FIRST_DAY = "first_day"
FORMATS = dict.fromkeys(SHARES, "0.00%") | dict.fromkeys(WHOLE_NUMBERS, "#,##0")
MEANINGS = {
    "share, count": "The estimate for the class: as a part of its group's documents, and as a number of them.",
    "low, high": "The ends of a 90% interval. About one such interval in ten misses the true figure.",
    "raw": "How many documents the model gave the class, with its mistakes left in.",
    "documents": "All documents of the group, whatever their class.",
}
COUNTS = FileKind("table of counts", lambda path: header_of(path).names[-len(FIGURES) :] == FIGURES.names)


def check_counts_output(path: PathLike, inputs: Iterable[PathLike]) -> None:
    if path != STANDARD_OUTPUT:
        suffix_of(path)
        check_file(path, COUNTS, inputs)


def counts_table(counted: Summary) -> pa.Table:
    """A row for each group and class, and a column for each column that was counted by."""
    rows = counted["counts"]
    columns: dict[str, pa.Array] = {}
    for at, name in enumerate(columns_of(counted["by"])):
        while name in (*FIGURES.names, FIRST_DAY, *columns):
            name = f"by_{name}"
        columns[name] = pa.array([row["values"][at] for row in rows], pa.string())
        if at == counted["dated"]:  # a day is a date, and a longer period has its name and its first day
            periods = (row["values"][at] for row in rows)
            days = [None if period == EMPTY else first_day(period, counted["period"]) for period in periods]
            columns[name if counted["period"] == "day" else FIRST_DAY] = pa.array(days, pa.date32())
    return pa.table(columns | dict(zip(FIGURES.names, pa.Table.from_pylist(rows, FIGURES).columns)))


def _how_made(counted: Summary, made_from: Mapping[str, Sequence[object]]) -> Iterator[tuple[str, str]]:
    yield "Made", f"{date.today()}, by scalecat {__version__}"
    for what, names in made_from.items():
        yield from ((what, str(name)) for name in names)
    if counted["by"]:
        yield "Counted by", grouping_in_words(counted)
    yield "Figures", " ".join(caveats(counted))
    if counted["audit"]:
        method = (
            "A model classed every document, and a random sample was labelled without seeing its answers. The "
            "differences between the two correct the model's counts. The sample's labels are taken as right."
        )
        yield "Method", method
        if counted["by"]:
            yield "Groups", "Groups share a correction as far as the sample shows them alike, and add up to the totals."
        yield "The model", accuracy_in_words(counted["audit"])
    yield from (("Precision", words) for words in plan_in_words(counted))
    yield from MEANINGS.items()
    if counted["changes"]:
        before, after = counted["compared"]
        yield "difference", f"The class's share in {after}, less its share in {before}."
        yield "verdict", VERDICTS


def _sheets(counted: Summary, made_from: Mapping[str, Sequence[object]]) -> Iterator[Sheet]:
    yield Sheet("Counts", [counts_table(counted)], FORMATS)
    if counted["by"]:
        yield Sheet("Totals", [pa.Table.from_pylist(counted["totals"], FIGURES)], FORMATS)
    if counted["changes"]:
        shares, (before, after) = compared_shares(counted), counted["compared"]
        rows = [
            change | {"from": before, "to": after} | dict(zip(SIDES, shares[change["label"]]))
            for change in counted["changes"]
        ]
        formats = dict.fromkeys(SIDES, "0.00%") | dict.fromkeys(DIFFERENCES, "+0.00%;-0.00%;0.00%")
        yield Sheet("Changes", [pa.Table.from_pylist(rows, CHANGES)], formats)
    about = [{"subject": subject, "explanation": words} for subject, words in _how_made(counted, made_from)]
    yield Sheet("How it was made", [pa.Table.from_pylist(about)], {})


def write_counts(
    path: PathLike, counted: Summary, made_from: Mapping[str, Sequence[object]], as_json: bool = False
) -> None:
    """`made_from` names the files behind the figures, by their role. See `write_tables` for `as_json`."""
    if path != STANDARD_OUTPUT and suffix_of(path) == ".xlsx":
        with write_file(path, COUNTS) as file:
            write_workbook(file, path, list(_sheets(counted, made_from)))
    else:
        write_tables(path, [counts_table(counted)], as_json, COUNTS)
