"""The result of a count, and its words and tables for the terminal, the report, the workbook and the page."""

import datetime
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils import Bunch

from scalecat import __version__
from scalecat.errors import for_reader
from scalecat.labels.no_answer import NO_ANSWER
from scalecat.labels.sheet import header_of
from scalecat.outputs.tables import STANDARD_OUTPUT, Sheet, suffix_of, write_tables, write_workbook
from scalecat.report.markup import for_notebook
from scalecat.report.tables import Part, Table, lines_of, percent, table
from scalecat.scored.audit.sampling import AUDIT_SIZE
from scalecat.scored.counts import Count, Group
from scalecat.scored.groups import EMPTY, PERIODS, UNDECIDED, Change, GroupBy, sides
from scalecat.store.declared import Summary
from scalecat.store.files import PathLike
from scalecat.store.overwriting import FileKind, check_file, write_file

MOST_ROWS = 30  # of a printed table
MOST_CLASSES = 12  # in the summary of a longer one
MOST_GROUPS = 8
LINE = 120  # characters
MOST_CHANGES = 10
MOST_POSSIBLE = 3  # changes that are named without a verdict
POSSIBLE = 0.5  # the largest p-value of those
VERDICTS = "A class is said to rise or fall only where chance is an unlikely cause, given how many were compared."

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


class Counts(Bunch):
    """Documents per class. It is the dictionary that `count --json` prints, and each key is also an attribute.

    Attributes
    ----------
    documents : int
    corrected : bool
        Whether an audit has corrected the counts. Without one they are the model's own, and have no intervals.
    totals : list of dict
        For each class, its `label`, `count` and `share`, the ends of their 90% intervals (`low`, `high`, `share_low`
        and `share_high`), and the model's `raw` count.
    counts : list of dict
        The same for each `group` and class. Without groups, these are the totals.
    groups : list of dict
        Each `group`, with its `values` in the columns, its `documents`, and how many of those were `audited`.
    by, period, date_format, dated
        The column or columns of the groups, the period and the given format of the dates, and their column's place.
    compared : list of two str, or None
    changes : list of dict
        For each class, the `difference` of its shares in the two compared groups, `low`, `high` and a `verdict`.
        The `p_value` is of that class by itself, and `aimed` says whether an audit was aimed at it.
    audit : dict or None
        The model's `accuracy`, and the precision and recall of its `classes`, by the audit.
    plan : dict or None
        The audit's `answers`, and how many more would halve the margins (`more_to_halve`).
    common_texts : list of dict
        The commonest phrases and much-repeated texts that nobody has labelled: each `text`, its `documents`, and the
        `labels` that the model gives it.
    """

    documents: int
    corrected: bool
    totals: list[Count]
    counts: list[Count]
    groups: list[Group]
    by: str | list[str] | None
    period: str | None
    date_format: str | None
    dated: int | None
    compared: list[str] | None
    changes: list[Change]
    audit: Summary | None
    plan: Summary | None
    common_texts: list[Summary]

    def to_pandas(self) -> pd.DataFrame:
        """The table that `count -o` writes: a row for each group and class."""
        return counts_table(self).to_pandas(date_as_object=False)

    def __dir__(self) -> list[str]:
        """What a notebook offers to complete. A `Bunch` offers only its keys."""
        return [*self, "to_pandas"]

    def __repr__(self) -> str:
        return "\n".join(lines_of(summary(self)))

    def _repr_html_(self) -> str:
        return for_notebook(summary(self))


def _with_interval(figures: Summary, name: str) -> str:
    if figures[name] is None:
        return "not measured"
    low, high = figures[f"{name}_interval"]
    return f"{percent(figures[name])} ({percent(low)} to {percent(high)})"


def accuracy_in_words(audit: Summary) -> str:
    """Where documents were added since the audit, the interval allows any outcome for them."""
    words = f"Accuracy {_with_interval(audit, 'accuracy')}, from an audit of {audit['documents']:,} documents."
    if audit["multi_label"]:
        words += " A document counts as right only if its whole set of labels is."
    if audit["trained_on"]:
        words += f" It leaves out the {audit['trained_on']:,} that the model was trained on."
    if audit["held_out"]:
        words += (
            f" The model has learnt from {audit['held_out']:,} of them since, so for those it is judged by what it "
            "would have said without their labels."
        )
    if audit["not_judged"]:
        words += (
            f" It has learnt from {audit['not_judged']:,} and cannot tell what it would have said without their "
            "labels, so they do not measure it."
        )
    return words


def audited_classes(audit: Summary) -> Table:
    rows = [
        [name, f"{scores['documents']:,}", _with_interval(scores, "precision"), _with_interval(scores, "recall")]
        for name, scores in audit["classes"].items()
    ]
    return Table(["class", "audited", "precision (90% interval)", "recall (90% interval)"], rows)


def grouping_in_words(counted: Counts) -> str:
    columns = enumerate(GroupBy.of(counted.by).columns)
    return " and ".join(f"{counted.period} of {name}" if at == counted.dated else name for at, name in columns)


def first_day(name: str, period: str | None) -> datetime.date:
    """Of a period such as `2025-W03`."""
    if period == "quarter":
        return datetime.date(int(name[:4]), 3 * int(name[-1]) - 2, 1)
    if period == "week":
        return datetime.date.fromisocalendar(int(name[:4]), int(name[-2:]), 1)
    return datetime.datetime.strptime(name, PERIODS[str(period)]).date()


def largest_first(rows: Sequence[Count]) -> list[Count]:
    return sorted(rows, key=lambda row: -row["count"])


def chief_groups(counted: Counts, most: int) -> list[Group]:
    """The latest periods, or else the largest groups, in their own order."""
    groups, dated = counted.groups, counted.dated

    def rank(at: int) -> tuple[str, int]:  # the name of a period sorts after "(empty)"
        return "" if dated is None else groups[at]["values"][dated], groups[at]["documents"]

    return [groups[at] for at in sorted(sorted(range(len(groups)), key=rank)[-most:])]


def only_some(shown: Sized, whole: Sized, things: str, which: str = "largest") -> Iterator[str]:
    if len(shown) < len(whole):
        yield f"These are the {which} {len(shown)} of {len(whole):,} {things}."


def share(fraction: float) -> str:
    """A rare class of a large corpus does not show as 0."""
    if 0 < fraction < 0.0001:
        return "<0.01%"
    return f"{fraction:.2%}" if 0 < fraction < 0.001 else percent(fraction)


def _share_and_margin(row: Count) -> str:
    """The margin is the longer side of the interval."""
    if row["share_low"] is None or row["share_high"] is None:
        return share(row["share"])
    margin = max(row["share"] - row["share_low"], row["share_high"] - row["share"])
    return f"{share(row['share'])} ±{share(margin).removesuffix('%')}"


def count_header(counted: Counts) -> list[str]:
    if not counted.corrected:
        return ["raw share", "raw count"]
    return ["share", "90% interval", "count", "90% interval", "raw count"]


def count_cells(row: Count) -> list[str]:
    raw = f"{row['raw']:,}"
    if row["share_low"] is None or row["share_high"] is None:
        return [share(row["share"]), raw]
    shares = f"{share(row['share_low'])} to {share(row['share_high'])}"
    return [share(row["share"]), shares, f"{row['count']:,}", f"{row['low']:,} to {row['high']:,}", raw]


def _common_text(common: Summary) -> str:
    text = textwrap.shorten(common["text"], 60, placeholder="...")
    return f"{text!r} ({common['documents']:,} as {', '.join(common['labels']) or 'no class'})"


def caveats(counted: Counts) -> Iterator[str]:
    if counted.common_texts:
        yield (
            f"Nobody has labelled these common texts: {', '.join(map(_common_text, counted.common_texts))}. "
            "One label, in training or in an audit, holds for all copies."
        )
    if counted.audit is None:
        yield for_reader(
            f"These are raw counts of the model's predictions for {counted.documents:,} documents, mistakes "
            "included. To correct them, label the sheet of `suggest --audit` and give it with --audit."
        )
        return
    yield f"The counts are of {counted.documents:,} documents, corrected for the mistakes that the audit found."
    if mixed_in := counted.audit["mixed_in"]:
        yield for_reader(
            f"About {mixed_in:,} documents were added or changed among audited ones, and the intervals allow those any "
            "class. To narrow them, replace the changed file's sheet with a new one from `suggest --audit`."
        )
    if new := counted.audit["not_covered"] - mixed_in:
        yield for_reader(
            f"The corpus has changed since the audit, which says nothing of {new:,} of its documents. The "
            "intervals allow those any class. To narrow them, audit the new ones with `suggest --audit --after SHEET`."
        )


def plan_in_words(counted: Counts) -> Iterator[str]:
    if plan := counted.plan:
        more, answers = plan["more_to_halve"], plan["answers"]
        yield f"About {more:,} more answers, on top of {answers:,}, would halve the totals' margins."


def points(change: Change | Summary) -> list[str]:
    """The difference and its interval, in percentage points. Those of a rare class get another digit."""
    figures = [figure for figure in (change["difference"], change["low"], change["high"]) if figure is not None]
    digits = 1 if max(map(abs, figures)) >= 0.005 else 2
    difference, *interval = (f"{100 * figure:+z.{digits}f}" for figure in figures)
    return [difference, " to ".join(interval) or "not measured"]


def _compared_shares(counted: Counts) -> list[list[float]]:
    """For each of the changes, the class's share on the two sides. A side may be several groups."""
    chosen = sides([group["values"] for group in counted.groups], counted.compared or (), counted.dated)
    shares = np.reshape([row["share"] for row in counted.counts], (len(counted.groups), len(counted.totals)))
    documents = chosen * np.array([group["documents"] for group in counted.groups])
    return ((documents @ shares).T / documents.sum(axis=1)).tolist()


def change_rows(counted: Counts) -> Table:
    """A row for each class. The largest difference is first."""
    changes = sorted(zip(counted.changes, _compared_shares(counted)), key=lambda pair: -abs(pair[0]["difference"]))
    rows = [[change["label"], *map(share, shares), *points(change), change["verdict"]] for change, shares in changes]
    return Table(["class", *(counted.compared or ()), "points", "90% interval", "verdict"], rows)


def possible_changes(counted: Counts) -> list[Change]:
    """The likeliest of those without a verdict. One that an audit was aimed at comes first."""
    undecided = [change for change in counted.changes if change["verdict"] == UNDECIDED and change["difference"]]
    possible = [change for change in undecided if change["p_value"] is not None and change["p_value"] < POSSIBLE]
    return sorted(possible, key=lambda change: (not change["aimed"], change["p_value"]))[:MOST_POSSIBLE]


def settling_audit(counted: Counts) -> dict[str, object] | None:
    """The arguments of the audit that would best settle what is left open, or None if nothing is."""
    possible = possible_changes(counted)
    if not counted.compared or not (possible or all(change["verdict"] == UNDECIDED for change in counted.changes)):
        return None
    if all(row["low"] is not None and row["low"] == row["high"] for row in counted.counts):
        return None  # Every text has been labelled.
    arguments = {name: counted[name] for name in ("by", "period", "date_format")}
    arguments |= {"compare": counted.compared, "n": AUDIT_SIZE}
    predicted = {row["label"] for row in counted.totals if row["raw"]} - {NO_ANSWER}
    if possible and possible[0]["label"] in predicted:  # The model may lack any other class.
        arguments["for_class"] = possible[0]["label"]
        if possible[0]["aimed"]:  # The sheet must be longer than the one that was not enough.
            arguments["n"] += counted["audit"]["documents"]
    return {name: value for name, value in arguments.items() if value is not None}


def _next_step(counted: Counts) -> Iterator[str]:
    """The commands and the page put their own spelling of the audit under `audit_command`."""
    if arguments := settling_audit(counted):
        question = arguments.get("for_class", "this comparison")
        call = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
        yield f"To settle it, label an audit that is aimed at {question}, and count again with that sheet:"
        yield counted.get("audit_command") or f"model.audit(X, {call})"


def changes_in_words(counted: Counts) -> Iterator[str]:
    """A sentence for each class that rose or fell, then the likeliest of the others, and how to settle those."""
    rows = {name: cells for name, *cells in change_rows(counted).rows}
    decided = [name for name, cells in rows.items() if cells[-1] != UNDECIDED]
    for name in decided[:MOST_CHANGES]:
        old, new, gap, interval, verdict = rows[name]
        yield f"{name} {verdict} from {old} to {new}: {gap} points ({interval})."
    if len(decided) > MOST_CHANGES:
        yield f"Another {len(decided) - MOST_CHANGES:,} rose or fell by less."
    possible = possible_changes(counted)
    for change in possible:
        old, new, gap, interval, _ = rows[change["label"]]
        direction = "risen" if change["difference"] > 0 else "fallen"
        others = "" if change["aimed"] else f", and {len(rows):,} classes were compared"
        yield (
            f"{change['label']} may have {direction} from {old} to {new}: {gap} points ({interval}). Chance alone "
            f"gives such a gap about 1 time in {1 / (change['p_value'] or 1):,.0f}{others}."
        )
    if not counted.corrected:
        yield "Without an audit, one cannot tell whether any class rose or fell."
    elif not decided and not possible:
        yield "No class shows a sign of change, though one within its interval is possible."
    elif others_left := len(rows) - len(decided) - len(possible):
        yield f"For the other {others_left:,} of the {len(rows):,} classes, one cannot tell."
    yield from _next_step(counted)


def shares_by_group(counted: Counts, groups: Sequence[Group], most_classes: int | None = None) -> list[list[str]]:
    """A row for each class, the largest first, with a cell for each of the `groups`. The last row has their sizes."""
    cells = {(row["label"], *row["values"]): row for row in counted.counts}
    classes = [row["label"] for row in largest_first(counted.totals)[:most_classes]]
    rows = [[name, *(_share_and_margin(cells[name, *group["values"]]) for group in groups)] for name in classes]
    return [*rows, ["(documents)", *(f"{group['documents']:,}" for group in groups)]]


def _summary_of_groups(counted: Counts) -> Iterator[Part]:
    """The largest classes, and as many groups as fit a line."""
    for most in range(MOST_GROUPS, 0, -1):
        groups = chief_groups(counted, most)
        header, *subheads = zip(GroupBy.of(counted.by).columns, *(group["values"] for group in groups))
        shares = Table(header, [*subheads, *shares_by_group(counted, groups, MOST_CLASSES)])
        if max(map(len, table(*shares))) <= LINE:
            break
    kind = "Shares, with the longer side of their 90% intervals," if counted.corrected else "Raw shares"
    yield f"{kind} by {grouping_in_words(counted)}:"
    yield shares
    yield from only_some(groups, counted.groups, "groups", "largest" if counted.dated is None else "latest")
    yield from only_some(counted.totals[:MOST_CLASSES], counted.totals, "classes")


def _summary_of_changes(counted: Counts) -> Iterator[Part]:
    header, rows = change_rows(counted)
    yield f"From {header[1]} to {header[2]}:"
    yield from changes_in_words(counted)
    if undecided := [row for row in rows if row[-1] == UNDECIDED]:
        yield Table(header, undecided[:MOST_CLASSES])
    if len(undecided) > MOST_CLASSES:
        yield f"The other {len(undecided) - MOST_CLASSES:,} differ by less."


def summary(counted: Counts, with_accuracy: bool = True) -> Iterator[Part]:
    """What is printed. Its length is bounded, whatever the numbers of classes and groups."""
    header, largest = count_header(counted), largest_first(counted.totals)[:MOST_ROWS]
    yield Table(["class", *header], [[row["label"], *count_cells(row)] for row in largest])
    yield from only_some(largest, counted.totals, "classes")
    yield ""
    if counted.by:
        if len(counted.counts) > MOST_ROWS:
            yield from _summary_of_groups(counted)
        else:
            rows = [[str(row["group"]), row["label"], *count_cells(row)] for row in counted.counts]
            yield Table([grouping_in_words(counted), "class", *header], rows)
        yield ""
    if counted.changes:
        yield from _summary_of_changes(counted)
        yield ""
    yield from caveats(counted)
    yield from plan_in_words(counted)
    if counted.audit and with_accuracy:
        yield accuracy_in_words(counted.audit)


def check_counts_output(path: PathLike, inputs: Iterable[PathLike]) -> None:
    if path != STANDARD_OUTPUT:
        suffix_of(path)
        check_file(path, COUNTS, inputs)


def counts_table(counted: Counts) -> pa.Table:
    """A row for each group and class, and a column for each column that was counted by."""
    rows = counted.counts
    columns: dict[str, pa.Array] = {}
    for at, name in enumerate(GroupBy.of(counted.by).columns):
        while name in (*FIGURES.names, FIRST_DAY, *columns):
            name = f"by_{name}"
        columns[name] = pa.array([row["values"][at] for row in rows], pa.string())
        if at == counted.dated:  # a day is a date, and a longer period has its name and its first day
            periods = (row["values"][at] for row in rows)
            days = [None if period == EMPTY else first_day(period, counted.period) for period in periods]
            columns[name if counted.period == "day" else FIRST_DAY] = pa.array(days, pa.date32())
    return pa.table(columns | dict(zip(FIGURES.names, pa.Table.from_pylist(rows, FIGURES).columns)))


def _how_made(counted: Counts, made_from: Mapping[str, Sequence[object]]) -> Iterator[tuple[str, str]]:
    yield "Made", f"{datetime.date.today()}, by scalecat {__version__}"
    for what, names in made_from.items():
        yield from ((what, str(name)) for name in names)
    if counted.by:
        yield "Counted by", grouping_in_words(counted)
    yield "Figures", " ".join(caveats(counted))
    if counted.audit:
        method = (
            "A model classed every document, and a random sample was labelled without seeing its answers. The "
            "differences between the two correct the model's counts. The sample's labels are taken as right."
        )
        yield "Method", method
        if counted.by:
            yield "Groups", "Each group is corrected by its own part of the sample, and they add up to the totals."
        yield "The model", accuracy_in_words(counted.audit)
    yield from (("Precision", words) for words in plan_in_words(counted))
    yield from MEANINGS.items()
    if counted.compared:
        before, after = counted.compared
        yield "difference", f"The class's share in {after}, less its share in {before}."
        yield "verdict", VERDICTS


def _sheets(counted: Counts, made_from: Mapping[str, Sequence[object]]) -> Iterator[Sheet]:
    yield Sheet("Counts", [counts_table(counted)], FORMATS)
    if counted.by:
        yield Sheet("Totals", [pa.Table.from_pylist(counted.totals, FIGURES)], FORMATS)
    if counted.compared:
        before, after = counted.compared
        rows = [
            {**change, "from": before, "to": after, "share_from": old, "share_to": new}
            for change, (old, new) in zip(counted.changes, _compared_shares(counted))
        ]
        formats = dict.fromkeys(SIDES, "0.00%") | dict.fromkeys(DIFFERENCES, "+0.00%;-0.00%;0.00%")
        yield Sheet("Changes", [pa.Table.from_pylist(rows, CHANGES)], formats)
    about = [{"subject": subject, "explanation": words} for subject, words in _how_made(counted, made_from)]
    yield Sheet("How it was made", [pa.Table.from_pylist(about)], {})


def write_counts(
    path: PathLike, counted: Counts, made_from: Mapping[str, Sequence[object]], as_json: bool = False
) -> None:
    """`made_from` names the files behind the figures, by their role. See `write_tables` for `as_json`."""
    if path != STANDARD_OUTPUT and suffix_of(path) == ".xlsx":
        with write_file(path, COUNTS) as file:
            write_workbook(file, path, list(_sheets(counted, made_from)))
    else:
        write_tables(path, [counts_table(counted)], as_json, COUNTS)
