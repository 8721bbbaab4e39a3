"""Counts and audited scores for people: the words that the terminal shares, and the report's section."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from scalecat.report.charts import BLUE
from scalecat.report.markup import Markup, table, tag
from scalecat.report.rounds import percent
from scalecat.scored.groups import EMPTY, periods_between
from scalecat.store.declared import Summary

MOST_COURSES, MOST_ROWS = 24, 2000
BAR, WIDTH, HEIGHT, LEFT = 160, 230, 110, 55  # pixels


def _with_interval(figures: Summary, name: str) -> str:
    if figures[name] is None:
        return "not measured"
    low, high = figures[f"{name}_interval"]
    return f"{percent(figures[name])} ({percent(low)} to {percent(high)})"


def accuracy_in_words(audit: Summary) -> str:
    """Where documents were added since the audit, the interval allows any outcome for them."""
    words = f"Accuracy {_with_interval(audit, 'accuracy')}, from an audit of {audit['documents']:,} documents."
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


def score_rows(audit: Summary) -> tuple[list[str], list[list[str]]]:
    rows = [
        [name, f"{own['documents']:,}", _with_interval(own, "precision"), _with_interval(own, "recall")]
        for name, own in audit["classes"].items()
    ]
    return ["class", "audited", "precision (90% interval)", "recall (90% interval)"], rows


def count_cells(row: Summary, counted: Summary) -> list[str]:
    raw = f"{row['raw']:,}"
    if not counted["corrected"]:
        return [raw]
    if row["low"] is None:
        return ["", "too few audited", raw]
    return [f"{row['count']:,}", f"{row['low']:,} to {row['high']:,}", raw]


def caveats(counted: Summary) -> Iterator[str]:
    if not counted["corrected"]:
        yield (
            f"These are raw counts of the model's predictions for {counted['documents']:,} documents, mistakes "
            "included. To correct them, label the sheet of `suggest --audit` and give it with --audit."
        )
        return
    yield f"The counts are of {counted['documents']:,} documents, corrected for the mistakes that the audit found."
    if new := counted["audit"]["not_covered"]:
        yield (
            f"The pile has changed since the audit, which says nothing of up to {new:,} of its documents. The "
            "intervals allow those any class. To narrow them, audit the new ones with `suggest --audit --after SHEET`."
        )


def _bar(row: Summary, most: int) -> Markup:
    count, low, high = (round(BAR * (row[key] or 0) / most, 1) for key in ("count", "low", "high"))
    marks = [tag("rect", y=2, width=count, height=12, fill=BLUE, opacity=0.45)]
    if row["low"] is not None:
        marks.append(tag("path", d=f"M{low} 4v8M{low} 8H{high}M{high} 4v8", stroke="#1c2430"))
    return tag("svg", *marks, width=BAR + 1, height=16, viewBox=f"0 0 {BAR + 1} 16", aria_hidden="true")


def _course(name: str, rows: Sequence[Summary], places: dict[str, int]) -> Markup:
    """Periods lie at their true distances. A line joins only neighbours, and a raw count is a hollow dot."""
    most = max(1, *(row["high"] or row["count"] for row in rows))
    periods, bottom = list(places), HEIGHT + 10
    marks = [
        tag("path", d=f"M{LEFT} 10V{bottom}h{WIDTH + 12}", fill="none", stroke="#99a"),
        tag("text", f"{most:,}", x=LEFT - 4, y=14, text_anchor="end"),
        tag("text", 0, x=LEFT - 4, y=bottom + 4, text_anchor="end"),
        tag("text", periods[0], x=LEFT, y=bottom + 16),
        tag("text", periods[-1], x=LEFT + WIDTH + 12, y=bottom + 16, text_anchor="end"),
    ]
    line, previous = [], None
    for row in rows:
        place, is_raw = places[row["group"]], row["low"] is None
        x = round(LEFT + 6 + WIDTH * place / (len(places) - 1), 1)
        y, low, high = (round(bottom - HEIGHT * (row[key] or 0) / most, 1) for key in ("count", "low", "high"))
        line.append(f"{'L' if previous == (place - 1, is_raw) else 'M'}{x} {y}")
        previous = place, is_raw
        if not is_raw:
            marks.append(tag("path", d=f"M{x} {low}V{high}", stroke=BLUE, stroke_width=5, opacity=0.3))
        tip = tag("title", f"{row['group']}: {row['count']:,}")
        marks.append(tag("circle", tip, cx=x, cy=y, r=2.5, stroke=BLUE, fill="white" if is_raw else BLUE))
    marks.append(tag("path", d="".join(line), fill="none", stroke=BLUE))
    width, height = LEFT + WIDTH + 16, bottom + 22
    chart = tag("svg", *marks, width=width, height=height, viewBox=f"0 0 {width} {height}", role="img", aria_label=name)
    return tag("figure", tag("figcaption", name), chart, style=f"margin:0;max-width:{width}px;overflow-wrap:anywhere")


def _courses(counted: Summary) -> Iterator[Markup]:
    dated = [group["group"] for group in counted["groups"] if group["group"] != EMPTY]
    if len(dated) < 2:
        return
    places = {name: at for at, name in enumerate(periods_between(dated[0], dated[-1], counted["period"]))}
    by_class = defaultdict(list)
    for row in counted["counts"]:
        if row["group"] != EMPTY:
            by_class[row["label"]].append(row)
    largest = [row["label"] for row in sorted(counted["totals"], key=lambda row: -row["count"])][:MOST_COURSES]
    note = "Each class has its own scale. Bars are 90% intervals, and hollow dots are raw counts."
    if len(largest) < len(by_class):
        note += f" These are the {len(largest)} largest of {len(by_class):,} classes."
    yield tag("p", note, class_="note")
    yield tag("div", *(_course(name, by_class[name], places) for name in largest), class_="beside")


def counts_section(counted: Summary) -> Markup:
    """`counted` is what `Categorizer.count` returns."""
    columns = ["count", "90% interval", "raw count"] if counted["corrected"] else ["raw count"]
    most = max(1, *(row["high"] or row["count"] for row in counted["totals"]))
    rows = ([row["label"], *count_cells(row, counted), _bar(row, most)] for row in counted["totals"])
    parts = [tag("h2", "Counts"), tag("p", " ".join(caveats(counted)), class_="note")]
    parts.append(table(["class", *columns, ""], rows))
    if by := counted["by"]:
        by = by if isinstance(by, str) else " / ".join(by)
        parts.append(tag("h3", f"By {counted['period']} of {by}" if counted["period"] else f"By {by}"))
        if counted["period"] and by == counted["by"]:
            parts += _courses(counted)
        cells = ([row["group"], row["label"], *count_cells(row, counted)] for row in counted["counts"][:MOST_ROWS])
        parts.append(table([by, "class", *columns], cells))
        if (rest := len(counted["counts"]) - MOST_ROWS) > 0:
            parts.append(tag("p", f"`scalecat count` gives the other {rest:,} rows.", class_="note"))
    if audit := counted["audit"]:
        parts += [tag("h3", "Audited accuracy"), tag("p", tag("b", accuracy_in_words(audit)))]
        parts.append(table(*score_rows(audit)))
    return tag("section", *parts)
