"""The groups that a pile is counted by: a column's values, or the periods of its dates."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.errors import ScalecatError
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.joins import side_by_side
from scalecat.scored.dates import (
    PERIODS,
    check_date_format,
    column_periods,
    day_counts,
    holds_dates,
    written_days,
)

GROUP = "group"  # the column of the records that a pile is counted by
MOST_GROUPS = 10_000
EMPTY = "(empty)"
JOINED = " / "  # between the values of several columns, for people
APART = "\x1f"  # between them in the records, since a value may hold a slash

By = str | Sequence[str] | None


class Grouping(NamedTuple):
    by: Sequence[str] = ()
    period: str | None = None
    dated: int | None = None  # the place in `by` of the column that the period applies to
    compare: Sequence[str] | None = None


def too_many_groups() -> ScalecatError:
    return ScalecatError(
        f"--by gives more than {MOST_GROUPS:,} different values. Name another column, or give dates a --period."
    )


def columns_of(by: By) -> list[str]:
    return [by] if isinstance(by, str) else list(dict.fromkeys(by or ()))


def check_grouping(
    by: By, period: str | None, date_format: str | None = None, compare: Sequence[str] | None = None
) -> None:
    if compare is not None:
        if isinstance(compare, str) or len(compare) != 2 or compare[0] == compare[1]:
            raise ScalecatError("--compare takes two different groups, such as 2025-01 2025-02.")
        if not by:
            raise ScalecatError("--compare needs the column that holds the two groups. Name it with --by.")
    if period is not None and period not in PERIODS:
        raise ScalecatError(f"{period!r} is not a period. Give one of {', '.join(PERIODS)}.")
    if period is not None and not by:
        raise ScalecatError("--period needs the column that holds the dates. Name it with --by.")
    if date_format is not None:
        if period is None:
            raise ScalecatError("--date-format is for dates that are grouped. Give a --period too.")
        check_date_format(date_format, period)


def _texts(columns: pa.Table, at: int) -> pa.Array:
    texts = pc.replace_substring(columns.column(at).cast(pa.string()).fill_null(""), APART, " ")
    return pc.utf8_trim_whitespace(texts).combine_chunks()


def _periods(values: pa.Array, periods: Mapping[str, str], date_format: str | None) -> pa.Array:
    days = written_days(values, date_format).dictionary_encode()
    return pa.array([periods.get(day, "") for day in days.dictionary.to_pylist()], pa.string()).take(days.indices)


def _named(columns: Sequence[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*(pc.if_else(pc.equal(names, ""), EMPTY, names) for names in columns), APART)


def group_names(
    columns: Blocks[pa.Table], by: Sequence[str], period: str | None, date_format: str | None
) -> tuple[Blocks[pa.Array], int | None]:
    """Each document's group, and which of the columns `by` holds the dates. With a `period`, each is read here once."""
    values, dated = [columns.map(_texts, at) for at in range(len(by))], None
    if period is not None:
        days = [day_counts(own, date_format) for own in values]
        found = [at for at, own in enumerate(days) if len(by) == 1 or holds_dates(own)]
        if len(found) != 1:
            raise ScalecatError(
                f"--period needs one column of dates, and {len(found)} of {', '.join(map(repr, by))} hold dates. "
                "Name one such column with --by, and give its --date-format if that is unusual."
            )
        (dated,) = found
        periods = column_periods(days[dated], by[dated], period, date_format)
        values[dated] = values[dated].map(_periods, periods, date_format)
    return side_by_side(*values).map(_named), dated


def groups_in(records: pa.Table) -> tuple[list[str], np.ndarray]:
    """A block's groups, and each record's place among them. Without the column, all are in one group."""
    if GROUP not in records.column_names:
        return [""], np.zeros(len(records), int)
    groups = records[GROUP].combine_chunks().dictionary_encode()
    if len(groups.dictionary) > MOST_GROUPS:
        raise too_many_groups()
    return groups.dictionary.to_pylist(), groups.indices.to_numpy().astype(int)
