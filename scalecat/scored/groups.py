"""The groups that a pile is counted by: a column's values, or the periods of its dates."""

import datetime
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from scalecat.errors import ScalecatError
from scalecat.runtime.blocks import Blocks
from scalecat.scored.dates import PERIODS, check_date_format, column_periods, written_days

GROUP = "group"  # the column of the records that a pile is counted by
MOST_GROUPS = 10_000
EMPTY = "(empty)"


def too_many_groups() -> ScalecatError:
    return ScalecatError(
        f"The column of --by has more than {MOST_GROUPS:,} different values. Name another, or give dates a --period."
    )


def check_period(by: str | None, period: str | None, date_format: str | None = None) -> None:
    if period is not None and period not in PERIODS:
        raise ScalecatError(f"{period!r} is not a period. Give one of {', '.join(PERIODS)}.")
    if period is not None and by is None:
        raise ScalecatError("--period needs the column that holds the dates. Name it with --by.")
    if date_format is not None:
        if period is None:
            raise ScalecatError("--date-format is for dates that are grouped. Give a --period too.")
        check_date_format(date_format, period)


def _texts(column: pa.Table) -> pa.Array:
    return pc.utf8_trim_whitespace(column.column(0).cast(pa.string()).fill_null("")).combine_chunks()


def _periods(values: pa.Array, periods: Mapping[str, str], date_format: str | None) -> pa.Array:
    days = written_days(values, date_format).dictionary_encode()
    return pa.array([periods.get(day, "") for day in days.dictionary.to_pylist()], pa.string()).take(days.indices)


def _named(names: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(names, ""), EMPTY, names)


def group_names(column: Blocks[pa.Table], by: str, period: str | None, date_format: str | None) -> Blocks[pa.Array]:
    """Each document's group, from tables of the one column. With a `period`, that column is read here once."""
    values = column.map(_texts)
    if period is not None:
        values = values.map(_periods, column_periods(values, by, period, date_format), date_format)
    return values.map(_named)


def periods_between(first: str, last: str, period: str) -> list[str]:
    """Every period from `first` to `last`, whether or not it has documents."""
    monday = period == "week"
    start, stop = (
        datetime.datetime.strptime(f"{name} 1" if monday else name, PERIODS[period] + (" %u" if monday else ""))
        for name in (first, last)
    )
    days = (start + datetime.timedelta(days) for days in range((stop - start).days + 1))
    return list(dict.fromkeys(day.strftime(PERIODS[period]) for day in days))
