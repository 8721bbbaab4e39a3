"""The groups that a corpus is counted by, which are values or periods of columns, and how two of them differ.

Each block drops the time of day from its dates, which leaves few different ones. Those of the whole column are then
parsed together, in one order of day, month and year. A date counts as it is written, whatever its zone.
"""

import datetime
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser  # type: ignore[import-untyped]
from scipy.special import ndtr

from scalecat.errors import ScalecatError, warn
from scalecat.labels.classes import some_of
from scalecat.runtime.blocks import Blocks, side_by_side
from scalecat.runtime.passes import add, reduce_blocks
from scalecat.scored.audit.estimates import Estimate, Z, divide
from scalecat.sources.columns import listed

PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "quarter": "%Y-Q{}", "year": "%Y"}
MOST_DAYS = 100_000  # different values in a column of dates
LONGEST_DAY = 60  # characters
FEW_STRAYS = 3  # So many different values may be no dates,
STRAY_SHARE = 0.05  # or this share of those that are.
_LEADING_DATE = r"(?s)^(\d{1,4}[-/.]\d\d?[-/.]\d{1,4})\D.*"
_COMPACT_DATE = r"^((?:19|20)\d\d[01]\d[0-3]\d)(?:T\d.*|\d{4}|\d{6})$"
_TIME = (
    r"(?:^|[T\s,:_]+)(?:at )?\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:[\s\p{Z}]*[AaPp]\.?[Mm]\.?)?"
    r"(?:\s*(?:Z|UTC|[A-Z]{1,3}T)\b)?(?:\s*[+-]\d\d?:?(?:\d\d)?)?(?:\s*\(.*\))?"
)
_NUMBER = r"^[1-9]\d{0,18}(\.\d+)?([eE]\+?\d\d?)?$"  # 030125 is a date, and no count of days
_TIME_OF_DAY = r"\d:\d\d(?:\.\d+)?\s*(?:[AaPp][Mm]\s*)?(?:GMT|UTC)?"
_ZONES = {"%z": (r"[+-]\d\d:?\d\d", "+0000"), "%Z": (r"\b[A-Za-z][\w/+-]{2,}", "UTC")}  # any zone, and how UTC is spelt
_SIX_DIGITS = re.compile(r"^(\d\d)(\d\d)(\d\d)(?!\d)")
_THREE_PARTS = re.compile(r"(?<![\d/.-])(\d\d?)[-/., ]+(\d\d?|[A-Za-z]{3,})[-/., ]+(\d{4}|\d\d?)(?!\d)")
YEAR_FIRST = "ymd"
ORDERS = ("dmy", "mdy", YEAR_FIRST)
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_EXCEL_1970 = 25_569  # the number by which a spreadsheet knows 1 January 1970
_ASK = "Give the format with --date-format, such as %d/%m/%Y or %m/%d/%Y"
GROUP = "group"  # the column of the records that a corpus is counted by
MOST_GROUPS = 10_000
EMPTY = "(empty)"
JOINED = " / "  # between the values of several columns, for people
APART = "\x1f"  # between them in the records, since a value may hold a slash
FALSE_ALARMS = 0.1  # the chance that any class is said to have changed where none has
UNDECIDED = "cannot tell"


def period_name(day: datetime.datetime, period: str) -> str:
    return day.strftime(PERIODS[period]).format((day.month + 2) // 3)


def check_date_format(date_format: str, period: str) -> None:
    """The format must be one that can be parsed, and hold as much of a date as the period needs."""
    day = datetime.datetime(2025, 11, 23, tzinfo=datetime.UTC)
    try:
        parsed = period_name(pd.to_datetime(day.strftime(date_format), format=date_format), period)
    except (ValueError, re.error):
        parsed = None
    if parsed != period_name(day, period):
        raise ScalecatError(f"--date-format {date_format!r} does not tell a date's {period}. Write it like %d/%m/%Y.")


def _without_time(values: pa.Array) -> pa.Array:
    for pattern, kept in ((_LEADING_DATE, r"\1"), (_COMPACT_DATE, r"\1"), (_TIME, " ")):
        values = pc.replace_substring_regex(values, pattern, kept)
    return pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(values), 0, LONGEST_DAY)


def _counted_days(values: pa.Array) -> pa.Array:
    """The days that numbers stand for: a spreadsheet's, or seconds to nanoseconds since 1970. Otherwise null."""
    numbers = pc.if_else(pc.match_substring_regex(values, _NUMBER), values, None).cast(pa.float64())
    numbers = numbers.fill_null(0).to_numpy()
    days = np.where((numbers >= 20_000) & (numbers < 60_000), numbers - _EXCEL_1970, np.nan)  # 1954 to 2064
    for per_second in (1, 1e3, 1e6, 1e9):
        seconds = numbers / per_second
        days = np.where((seconds >= 3e8) & (seconds < 3e9), seconds / 86_400, days)  # 1979 to 2065
    return pa.array(np.floor(days), from_pandas=True).cast(pa.int32()).cast(pa.date32()).cast(pa.string())


def _formatted_days(values: pa.Array, date_format: str) -> pa.Array:
    """Null where the format does not fit."""
    for directive, (zone, utc) in _ZONES.items():  # pandas would move each time to UTC, and so perhaps to another day
        if date_format.endswith(directive):
            values = pc.replace_substring_regex(values, f"{zone}$", utc)
        elif directive in date_format:
            values = pc.replace_substring_regex(values, f"({_TIME_OF_DAY}){zone}", rf"\1{utc}")
    values = pc.if_else(pc.match_substring_regex(values, r"\d"), values, None)  # pandas takes "now" for a date
    times = pd.to_datetime(values.to_pandas(), format=date_format, errors="coerce", utc=True)
    return pa.array(times.dt.tz_localize(None)).cast(pa.date32(), safe=False).cast(pa.string())


def written_days(values: pa.Array, date_format: str | None) -> pa.Array:
    """Each text without its time of day. Numbers, and texts in the `date_format`, become days such as 2025-01-31."""
    days = _without_time(values)
    if date_format is None:
        return pc.coalesce(_counted_days(days), days)
    return pc.coalesce(_formatted_days(values, date_format), _formatted_days(days, date_format), days)


def _day_counts(values: pa.Array, date_format: str | None) -> Counter[str]:
    counts = pc.value_counts(written_days(values, date_format))
    return _added(Counter(), Counter(dict(zip(counts.field(0).to_pylist(), counts.field(1).to_pylist()))))


def _added(first: Counter[str], second: Counter[str]) -> Counter[str]:
    if len(both := first + second) > MOST_DAYS:
        raise ScalecatError(f"The column of --by has over {MOST_DAYS:,} values that are not the same day. {_ASK}.")
    return both


def _period_of(day: str, period: str, order: str) -> str | None:
    """None if the text is no date in this order, or lacks a part that the period needs."""
    # The parser would try another order where one does not fit, except in a date that begins with its whole year.
    if match := _THREE_PARTS.search(_SIX_DIGITS.sub(r"\1-\2-\3", day)):
        parts = dict(zip(order, match.groups()))
        century = "" if len(parts["y"]) == 4 else "19" if parts["y"] >= "69" else "20"
        day = f"{century}{parts['y']}-{parts['m']}-{parts['d']}"
    defaults = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 7, 20)  # a missing part is taken from these
    try:
        dates = [parser.parse(day, default=default, ignoretz=True) for default in defaults]
    except (ValueError, ArithmeticError):
        return None
    first, second = (period_name(date, period) for date in dates)
    return first if first == second and 1000 <= dates[0].year < 3000 else None


def _periods_in_one_order(days: Collection[str], column: str, period: str) -> dict[str, str]:
    """The period of each day that is a date. One order must fit them all, and any other that does must agree."""
    readings = {order: {day: name for day in days if (name := _period_of(day, period, order))} for order in ORDERS}
    dates = [day for day in days if any(day in periods for periods in readings.values())]
    fitting = {order: periods for order, periods in readings.items() if len(periods) == len(dates)}
    if not fitting:
        misfits = dict.fromkeys(next(day for day in dates if day not in periods) for periods in readings.values())
        raise ScalecatError(
            f"No one order of day, month and year fits the column {column!r}, which has {some_of(map(repr, misfits))}. "
            f"Write all in one order. {_ASK}, if only a few are wrong."
        )
    if dates and YEAR_FIRST in fitting and len(fitting) > 1:
        # 31/01/25 could be in 2031, but days that are taken for years scatter a column over decades.
        # Beside a month's name the year is usually last, so there it needs no such evidence.
        spans = {order: np.ptp([int(name[:4]) for name in periods.values()]) for order, periods in fitting.items()}
        margin = 0 if all(re.search(r"[A-Za-z]{3}[-/., ]+\d+$", day) for day in dates) else 10
        if spans.pop(YEAR_FIRST) >= min(spans.values()) + margin:
            del fitting[YEAR_FIRST]
    for day in dates:
        if len(names := sorted({periods[day] for periods in fitting.values()})) > 1:
            raise ScalecatError(
                f"The column {column!r} does not tell the day from the month or the year: "
                f"{day!r} may be in {' or '.join(names)}. {_ASK}."
            )
    return next(iter(fitting.values()))


def day_counts(values: Blocks[pa.Array], date_format: str | None) -> Counter[str]:
    """How often each of the column's `written_days` occurs. One pass over the column."""
    counts = reduce_blocks("dates", _day_counts, [values], date_format, combine=_added)
    del counts[""]
    return counts


def holds_dates(counts: Counter[str]) -> bool:
    """Whether most of a column's values tell a month and a year."""
    commonest = counts.most_common(100)
    dated = [times for day, times in commonest if any(_period_of(day, "month", order) for order in ORDERS)]
    return 2 * sum(dated) > sum(dict(commonest).values())


def column_periods(counts: Counter[str], column: str, period: str, date_format: str | None) -> dict[str, str]:
    """The period of each of the `day_counts` that is a date."""
    days = [day for day in counts if date_format is None or _ISO_DAY.fullmatch(day)]
    periods = _periods_in_one_order(days, column, period)
    if strays := [day for day, _ in counts.most_common() if day not in periods]:
        like = f" like {date_format}" if date_format else ""
        problem = (
            f"In the column {column!r}, {sum(counts[day] for day in strays):,} of {counts.total():,} values are not "
            f"a date{like} that tells the {period}: {some_of(map(repr, strays))}."
        )
        if len(strays) > min(len(periods), max(FEW_STRAYS, STRAY_SHARE * len(periods))):
            raise ScalecatError(f"{problem} {_ASK}, or count without --period.")
        warn(f"{problem} Their documents are counted as without a date.")
    return periods


@dataclass(frozen=True)
class GroupBy:
    """How documents are grouped, and which two groups are compared. Making one checks it."""

    columns: tuple[str, ...] = ()
    period: str | None = None
    date_format: str | None = None
    compare: Sequence[str] | None = None
    dated: int | None = None  # the place of the column of dates, once `group_names` has found it

    @classmethod
    def of(
        cls, by: "By", period: str | None = None, date_format: str | None = None, compare: Sequence[str] | None = None
    ) -> "GroupBy":
        """From the arguments that users give. One that is already made is returned as it is."""
        if isinstance(by, GroupBy):
            return by
        columns = [by] if isinstance(by, str) else dict.fromkeys(by or ())
        return cls(tuple(columns), period, date_format, compare)

    def __post_init__(self) -> None:
        if self.compare is not None:
            if isinstance(self.compare, str) or len(self.compare) != 2 or self.compare[0] == self.compare[1]:
                raise ScalecatError("--compare takes two different groups, such as 2025-01 2025-02.")
            if not self.columns:
                raise ScalecatError("--compare needs the column that holds the two groups. Name it with --by.")
        if self.period is not None and self.period not in PERIODS:
            raise ScalecatError(f"{self.period!r} is not a period. Give one of {', '.join(PERIODS)}.")
        if self.period is not None and not self.columns:
            raise ScalecatError("--period needs the column that holds the dates. Name it with --by.")
        if self.date_format is not None:
            if self.period is None:
                raise ScalecatError("--date-format is for dates that are grouped. Give a --period too.")
            check_date_format(self.date_format, self.period)


By = str | Sequence[str] | GroupBy | None


def joined_groups(first: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """The sum, for each group, of what two blocks hold of it. Too many groups are refused."""
    groups = {**first, **later}
    if len(groups) > MOST_GROUPS:
        raise ScalecatError(
            f"--by gives more than {MOST_GROUPS:,} different values. Name another column, or give dates a --period."
        )
    return groups | {name: add(first[name], later[name]) for name in first.keys() & later.keys()}


def _texts(columns: pa.Table, at: int) -> pa.Array:
    texts = pc.replace_substring(columns.column(at).cast(pa.string()).fill_null(""), APART, " ")
    return pc.utf8_trim_whitespace(texts).combine_chunks()


def _periods(values: pa.Array, periods: Mapping[str, str], date_format: str | None) -> pa.Array:
    days = written_days(values, date_format).dictionary_encode()
    return pa.array([periods.get(day, "") for day in days.dictionary.to_pylist()], pa.string()).take(days.indices)


def _named(columns: Sequence[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*(pc.if_else(pc.equal(names, ""), EMPTY, names) for names in columns), APART)


def group_names(table: Blocks[pa.Table], group_by: GroupBy) -> tuple[Blocks[pa.Array], GroupBy]:
    """Each document's group, and `group_by` with its column of dates. With a period, each column is read here once."""
    columns, date_format = group_by.columns, group_by.date_format
    values = [table.map(_texts, at) for at in range(len(columns))]
    if group_by.period is not None:
        days = [day_counts(column, date_format) for column in values]
        with_dates = [at for at, counts in enumerate(days) if len(columns) == 1 or holds_dates(counts)]
        if len(with_dates) != 1:
            raise ScalecatError(
                f"--period needs one column of dates, and {len(with_dates)} of {', '.join(map(repr, columns))} hold "
                "dates. Name one such column with --by, and give its --date-format if that is unusual."
            )
        (dated,) = with_dates
        periods = column_periods(days[dated], columns[dated], group_by.period, date_format)
        values[dated] = values[dated].map(_periods, periods, date_format)
        group_by = replace(group_by, dated=dated)
    return side_by_side(*values).map(_named), group_by


def _distinct(groups: pa.Array) -> dict[str, int]:
    return joined_groups({}, dict.fromkeys(groups.unique().to_pylist(), 0))


def distinct_groups(groups: Blocks[pa.Array]) -> list[list[str]]:
    """Each group's value in each column. Too many groups are refused. One pass."""
    names = reduce_blocks("find groups", _distinct, [groups], combine=joined_groups)
    return [name.split(APART) for name in sorted(names)]


def groups_in(records: pa.Table) -> tuple[list[str], np.ndarray]:
    """A block's groups, and each record's place among them. Without the column, all are in one group."""
    if GROUP not in records.column_names:
        return [""], np.zeros(len(records), int)
    groups = records[GROUP].combine_chunks().dictionary_encode()
    return groups.dictionary.to_pylist(), groups.indices.to_numpy().astype(int)


def last_two_periods(values: Sequence[list[str]], dated: int | None) -> list[str] | None:
    periods = [] if dated is None else sorted({group[dated] for group in values} - {EMPTY})
    return periods[-2:] if len(periods) > 1 else None


def sides(values: Sequence[list[str]], names: Sequence[str], dated: int | None) -> np.ndarray:
    """Which groups each of the two names stands for. A name is a whole group's, or a value of one of the columns."""
    spellings = [[JOINED.join(group) for group in values], *map(list, zip(*values))]
    if dated is not None:
        spellings.insert(0, spellings[dated + 1])
    for spelt in spellings:
        if set(names) <= set(spelt):
            return np.array([[group == name for group in spelt] for name in names])
    known = sorted({name for spelt in spellings[-len(values[0]) :] for name in spelt})
    missing = [name for name in names if name not in known and name not in spellings[-len(values[0]) - 1]]
    problem = f"There is no group {missing[0]!r}" if missing else "The two groups are of different columns"
    raise ScalecatError(f"{problem}. Give --compare two values of one column: {listed(known)}.")


class Change(TypedDict):
    """Without an audit there is no interval and no p-value."""

    label: str
    difference: float
    low: float | None
    high: float | None
    verdict: str
    p_value: float | None  # two-sided, and of this class by itself
    aimed: bool  # whether an audit was aimed at the class


def raw_changes(classes: list[str], shares: np.ndarray) -> list[Change]:
    """Each class's share on the second side less that on the first. `shares` has the shape (2, classes)."""
    return [
        Change(label=name, difference=difference, low=None, high=None, verdict=UNDECIDED, p_value=None, aimed=False)
        for name, difference in zip(classes, (shares[1] - shares[0]).tolist())
    ]


def audited_changes(
    classes: list[str], counts: np.ndarray, by_design: Estimate, documents: np.ndarray, aimed: Collection[str] = ()
) -> list[Change]:
    """`counts` are those shown for the two sides, and `by_design` is what the audit alone says of them.

    The interval is that of these documents, from the two sides' intervals (Newcombe's method). The verdict asks for
    more: the difference must be beyond what two samples from one source would show by chance, in any of the classes
    (Bonferroni's correction). A class that an audit was `aimed` at was named in advance, so it is tested by itself.
    """
    shares, lows, highs = (part / documents[:, None] for part in by_design)
    difference = shares[1] - shares[0]
    down = np.hypot(shares[1] - lows[1], highs[0] - shares[0])
    up = np.hypot(highs[1] - shares[1], shares[0] - lows[0])
    common_share = documents @ shares / documents.sum()
    chance_variance = common_share * (1 - common_share) * (1 / documents).sum()
    deviation = np.sqrt((np.where(difference > 0, down, up) / Z) ** 2 + chance_variance)
    p_values = 2 * ndtr(-divide(np.abs(difference), deviation))

    changes = raw_changes(classes, counts / documents[:, None])
    for at, change in enumerate(changes):
        change["low"] = min(float(difference[at] - down[at]), change["difference"])
        change["high"] = max(float(difference[at] + up[at]), change["difference"])
        change["p_value"] = float(p_values[at])
        change["aimed"] = change["label"] in aimed
        comparisons = 1 if change["aimed"] else len(classes)
        if p_values[at] < FALSE_ALARMS / comparisons and difference[at] * change["difference"] > 0:
            change["verdict"] = "rose" if difference[at] > 0 else "fell"
    return changes
