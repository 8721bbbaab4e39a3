"""The numbers behind the report's charts and tables. The templates draw them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from scalecat.linalg.products import unit_rows
from scalecat.linalg.types import Block
from scalecat.report.counts import Counts, first_day, only_some, share
from scalecat.report.tables import Table, percent, short
from scalecat.scored.groups import EMPTY, JOINED
from scalecat.scored.survey import FINE_BINS, Pair, Survey, coarse
from scalecat.scored.themes import telling

MOST_IN_MATRIX = 24  # classes
MOST_LINES = 6  # of a chart, which has as many colours
TELLING_TERMS = 10
FEWEST_MAPPED = 5  # documents
THRESHOLDS = (0, 50, 60, 70, 80, 90, 95, 99)  # confidences, in percent
DATES_APART = 0.1  # the share of an axis between two dates that are named
LONGEST_PERIOD = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}  # days
FEWEST = 10  # documents. Among larger groups, the interval of a smaller one would flatten the whole chart


class Plot(NamedTuple):
    """A point has an `x` from 0 to 1 and a `share`, and says whether it `is_joined` to the one before."""

    lines: list[list[dict[str, Any]]]
    ticks: dict[str, float]
    floor: float
    top: float


class Courses(NamedTuple):
    plots: dict[str, Plot]  # by class
    lines: list[str]  # their names
    note: str  # on what is left out


class Confusion(NamedTuple):
    documents: int
    truth: str
    guess: str
    examples: list[str]


def _curve(xs: np.ndarray, shares: np.ndarray, floor: float) -> Plot:
    line = [{"x": x, "share": y, "is_joined": True} for x, y in zip(xs, shares)]
    return Plot([line], {f"{x:.0%}": x for x in np.linspace(0, 1, 6)}, floor, 1)


def calibration(survey: Survey) -> Plot:
    bins = coarse(survey.labelled_bins)
    documents, confidence, correct = bins[:, bins[0] > 0]
    return _curve(confidence / documents, correct / documents, floor=0)


def coverage(survey: Survey) -> tuple[Table, Plot | None]:
    """What each threshold of confidence keeps, and with labels how accurate that is."""
    kept = survey.confidences[::-1].cumsum()[::-1]
    checked, _, right = survey.labelled_bins[:, ::-1].cumsum(axis=1)[:, ::-1]
    bins, plot = [threshold * FINE_BINS // 100 for threshold in THRESHOLDS], None
    columns = {"confidence at least": [f"{at / FINE_BINS:.2f}" for at in bins]}
    columns["coverage"] = [percent(kept[at] / kept[0]) for at in bins]
    if survey.pairs:
        columns["accuracy"] = [percent(right[at] / checked[at] if checked[at] else None) for at in bins]
        accuracy = right[checked > 0] / checked[checked > 0]
        just_below = np.floor(accuracy.min() * 10 - 0.01).clip(0) / 10
        plot = _curve(kept[checked > 0] / kept[0], accuracy, floor=just_below)
    if 0 < checked[0] < kept[0]:
        columns["labelled"] = [f"{checked[at]:,.0f}" for at in bins]
    return Table(list(columns), list(zip(*columns.values()))), plot


def top_of_axis(rows: Sequence[Mapping[str, Any]]) -> float:
    """A round share that no interval passes."""
    most = max(0.001, *(row["share_high"] or row["share"] for row in rows))
    unit = 10 ** np.floor(np.log10(most / 2))
    return min(float(np.ceil(most / unit) * unit), 1)


def courses(counted: Counts, classes: Sequence[str]) -> Courses | None:
    """Each class over time, or None without two periods. Other columns of `by` give a line for each value.

    Periods lie at their true distances, and a line joins only neighbours.
    """
    if (at := counted.dated) is None:
        return None
    rows = pd.DataFrame([row for row in counted.counts if row["label"] in classes])
    rows["period"] = [values[at] for values in rows["values"]]
    rows["line"] = [JOINED.join(values[:at] + values[at + 1 :]) for values in rows["values"]]
    rows["tip"] = [f"{row.group}: {share(row.share)} of {row.documents:,}" for row in rows.itertuples()]
    is_large = rows["documents"] >= min(FEWEST, rows["documents"].median() / 5)
    rows = rows[is_large & (rows["period"] != EMPTY)].sort_values("period", kind="stable")
    if rows["period"].nunique() < 2:
        return None
    days = rows["period"].map(lambda period: first_day(period, counted.period).toordinal())
    rows["x"] = (days - days.min()) / (days.max() - days.min())
    rows["is_joined"] = days.groupby([rows["label"], rows["line"]]).diff() <= LONGEST_PERIOD[str(counted.period)]

    ticks: dict[str, float] = {}
    for period, x in zip(rows["period"][::-1], rows["x"][::-1]):  # from the latest, which matters most
        if min(ticks.values(), default=np.inf) - x >= DATES_APART:
            ticks[period] = x
    sizes = rows[rows["label"] == classes[0]].groupby("line", sort=False)["documents"].sum()
    names, plots = list(sizes.nlargest(MOST_LINES).index), {}
    for label in classes:
        lines = [rows[(rows["label"] == label) & (rows["line"] == name)].to_dict("records") for name in names]
        plots[label] = Plot(lines, ticks, 0, top_of_axis(list(chain(*lines))))
    notes = list(only_some(names, sizes, "lines"))
    if left_out := counted.documents - sizes.sum():
        notes.append(f"Documents without a date, or in a very small group, are not drawn: there are {left_out:,}.")
    return Courses(plots, names, " ".join(notes))


def confusions(survey: Survey) -> list[Confusion]:
    """The most frequent first."""
    examples = defaultdict(list)
    for truth, guess, text in zip(survey.examples["truth"], survey.examples["guess"], survey.examples["text"]):
        examples[truth, guess].append(short(text))
    mistakes = sorted((-documents, pair) for pair, documents in survey.pairs.items() if pair[0] != pair[1])
    return [Confusion(survey.pairs[pair], *pair, examples[pair]) for _, pair in mistakes]


def confusion_matrix(pairs: Counter[Pair], mistakes: list[Confusion]) -> tuple[np.ndarray, list[str], int]:
    """The counts, the classes that have rows of their own, and how many others share the last row.

    Those others have two columns, so that their mistakes stay off the diagonal.
    """
    by_interest = list(dict.fromkeys(chain(*((wrong.truth, wrong.guess) for wrong in mistakes), *sorted(pairs))))
    names = sorted(by_interest[:MOST_IN_MATRIX])
    position, rest = {name: at for at, name in enumerate(names)}, len(names)
    counts = np.zeros((rest + 1, rest + 2), int)
    for (truth, guess), count in pairs.items():
        counts[position.get(truth, rest), position.get(guess, rest if truth == guess else rest + 1)] += count
    return counts, names, len(by_interest) - len(names)


def typical_texts(survey: Survey, classes: list[str]) -> Iterator[tuple[str, list[str]]]:
    """The commonest class first."""
    for code in np.argsort(-survey.predicted, kind="stable"):
        if texts := list(map(short, survey.typical["text"][survey.typical["code"] == code])):
            yield classes[code], texts


def telling_terms(survey: Survey, terms: np.ndarray) -> Iterator[str]:
    """Those of each class."""
    by_class = sparse.csr_matrix(survey.term_sums.matrix.T)
    total = np.ravel(by_class.sum(axis=0))
    for code, size in enumerate(survey.predicted):
        sums = by_class[code].toarray()[0]
        inside, outside = sums / max(size, 1), np.maximum(total - sums, 0) / max(survey.confidences.sum() - size, 1)
        scores = telling(inside, outside) * (terms != "")  # A saved model does not spell its rare terms.
        yield ", ".join(terms[i] for i in np.argsort(-scores)[:TELLING_TERMS] if scores[i] > 0)


def map_of(features: Block, codes: np.ndarray) -> dict[int, np.ndarray]:
    """Each class's points in the unit square. It is empty where there is too little to draw."""
    from sklearn.manifold import TSNE  # slow to import, and only a report needs it

    if len(codes) < FEWEST_MAPPED or features.shape[1] == 0:
        return {}
    layout = TSNE(perplexity=min(30, (len(codes) - 1) / 3), init="random", max_iter=500, random_state=0)
    points = layout.fit_transform(unit_rows(features))
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    return {code: points[codes == code] for code in np.unique(codes).tolist()}
