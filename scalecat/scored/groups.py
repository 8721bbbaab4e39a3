"""The groups that a pile is counted by: a column's values, or the periods of its dates."""

import datetime
import re

import pyarrow as pa
import pyarrow.compute as pc

from scalecat.errors import ScalecatError

GROUP = "group"  # the column of the records that a pile is counted by
MOST_GROUPS = 10_000
EMPTY = "(empty)"
PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}
_DATE = re.compile(r"([12]\d{3})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")


def too_many_groups() -> ScalecatError:
    return ScalecatError(
        f"The column of --by has more than {MOST_GROUPS:,} different values. Name another, or give dates a --period."
    )


def check_period(by: str | None, period: str | None) -> None:
    if period is not None and period not in PERIODS:
        raise ScalecatError(f"{period!r} is not a period. Give one of {', '.join(PERIODS)}.")
    if period is not None and by is None:
        raise ScalecatError("--period needs the column that holds the dates. Name it with --by.")


def _period_of(date: str, period: str) -> str | None:
    found = _DATE.match(date)
    try:
        return datetime.date(*map(int, found.groups())).strftime(PERIODS[period]) if found else None
    except ValueError:
        return None


def group_names(values: pa.ChunkedArray, ids: pa.ChunkedArray, column: str, period: str | None) -> pa.Array:
    """Each document's group. A date counts as it is written, whatever its time zone."""
    names = pc.utf8_trim_whitespace(values.cast(pa.string()).fill_null("")).combine_chunks()
    if period is not None:
        dates = pc.utf8_slice_codeunits(names, 0, 11).dictionary_encode()
        periods = [date and _period_of(date, period) for date in dates.dictionary.to_pylist()]
        if None in periods:
            row = pc.index(dates.indices, periods.index(None)).as_py()
            raise ScalecatError(
                f"The record {ids[row].as_py()!r} has {names[row].as_py()!r} in the column {column!r}, which is not "
                "a date such as 2025-01-31. Write the year first, or count without --period."
            )
        names = pa.array(periods, pa.string()).take(dates.indices)
    return pc.if_else(pc.equal(names, ""), EMPTY, names)


def periods_between(first: str, last: str, period: str) -> list[str]:
    """Every period from `first` to `last`, whether or not it has documents."""
    monday = period == "week"
    start, stop = (
        datetime.datetime.strptime(f"{name} 1" if monday else name, PERIODS[period] + (" %u" if monday else ""))
        for name in (first, last)
    )
    days = (start + datetime.timedelta(days) for days in range((stop - start).days + 1))
    return list(dict.fromkeys(day.strftime(PERIODS[period]) for day in days))
