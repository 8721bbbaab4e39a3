"""The sections that open the report: how common each class is, where, when, and what it holds."""

from collections.abc import Iterator, Sequence

from scalecat.report.charts import BLUE, short
from scalecat.report.counts import (
    VERDICTS,
    caveats,
    change_rows,
    changes_in_words,
    chief_groups,
    count_cells,
    count_header,
    grouping_in_words,
    largest_first,
    plan_in_words,
)
from scalecat.report.courses import courses, top_of_axis
from scalecat.report.markup import Markup, class_name, class_table, section, table, tag
from scalecat.scored.survey import EXAMPLE_LENGTH
from scalecat.scored.typical import Typical
from scalecat.store.declared import Summary

MOST_CHARTS, MOST_BARS, MOST_ROWS = 24, 12, 2000


def _bar(row: Summary, top: float) -> Markup:
    value, low, high = (f"{100 * (row[key] or 0) / top:.1f}%" for key in ("share", "share_low", "share_high"))
    marks = [tag("rect", y=2, width=value, height=12, fill=BLUE, opacity=0.45)]
    if row["low"] is not None:
        marks.append(tag("line", x1=low, x2=high, y1=8, y2=8, stroke="#1c2430", stroke_width=2))
    return tag("svg", *marks, class_="bar", aria_hidden="true")


def _bars(name: str, names: Sequence[str], rows: Sequence[Summary], counted: Summary, counts: bool = False) -> Markup:
    """A table of shares that fits a phone: each bar lies under its name."""
    top, lines = top_of_axis(rows), []
    shown = (3 if counted["corrected"] else 2) - (not counts)
    for own, row in zip(names, rows):
        lines.append([Markup(class_name(own) + _bar(row, top)), *count_cells(row, counted)[:shown]])
    return table([name, *count_header(counted)[:shown]], lines, stacks=False, class_="shares")


def _changes(counted: Summary) -> Markup:
    (before, after), (header, rows) = counted["compared"], change_rows(counted)
    return section(
        "What changed",
        f"Each class's share from {before} to {after}, with a 90% interval in brackets. {VERDICTS}",
        tag("ul", *(tag("li", words) for words in changes_in_words(counted))),
        _folded("Every class's change", class_table(header, rows)),
    )


def _folded(title: str, *content: Markup) -> Markup:
    return tag("details", tag("summary", title), *content)


def _places(counted: Summary, classes: Sequence[str]) -> Iterator[Markup]:
    groups = [group["group"] for group in chief_groups(counted, MOST_BARS)]
    rows = {(row["label"], row["group"]): row for row in counted["counts"]}
    note = "The class's share of each group's documents. Each class has its own scale."
    if len(groups) < len(counted["groups"]):
        note += f" These are the {len(groups)} largest of {len(counted['groups']):,} groups."
    yield tag("p", note, class_="note")
    by = grouping_in_words(counted)
    tables = (_bars(by, groups, [rows[name, group] for group in groups], counted) for name in classes)
    figures = (tag("figure", tag("figcaption", class_name(name)), own) for name, own in zip(classes, tables))
    yield tag("div", *figures, class_="beside")


def _by_group(counted: Summary) -> Markup:
    totals = largest_first(counted["totals"])
    classes = [row["label"] for row in totals[:MOST_CHARTS]]
    parts = [tag("h2", f"By {grouping_in_words(counted)}")]
    if len(classes) < len(totals):
        parts.append(tag("p", f"These are the {len(classes)} largest of {len(totals):,} classes.", class_="note"))
    over_time = [] if counted["dated"] is None else list(courses(counted, classes))
    parts += over_time or _places(counted, classes)
    rows = (
        [f"{row['group']}: {row['label']}", *count_cells(row, counted), f"{row['documents']:,}"]
        for row in counted["counts"][:MOST_ROWS]
    )
    figures = [class_table(["group and class", *count_header(counted), "of documents"], rows)]
    if (rest := len(counted["counts"]) - MOST_ROWS) > 0:
        figures.append(tag("p", f"`scalecat count -o` gives the other {rest:,} rows.", class_="note"))
    return tag("section", *parts, _folded("Every group's figures", *figures))


def share_sections(counted: Summary) -> Iterator[Markup]:
    """`counted` is what `Categorizer.count` returns."""
    totals, notes = largest_first(counted["totals"]), list(caveats(counted))
    if counted["corrected"]:
        notes += ["About one 90% interval in ten misses the true share.", *plan_in_words(counted)]
    shares = _bars("class", [row["label"] for row in totals], totals, counted, counts=True)
    yield section("How common each class is", " ".join(notes), shares)
    if counted["changes"]:
        yield _changes(counted)
    if counted["by"]:
        yield _by_group(counted)


def typical_examples(found: Typical, shares: dict[str, float]) -> Markup:
    rows = (
        [class_name(name), tag("ul", *(tag("li", short(example.text, EXAMPLE_LENGTH)) for example in examples))]
        for name, examples in sorted(found.examples.items(), key=lambda own: -shares[own[0]])
        if examples
    )
    note = "Documents that the model is fairly sure of, or else its surest. Nobody has checked them."
    return section("Typical examples", note, table(["class", "examples"], rows, class_="words"))
