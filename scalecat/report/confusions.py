"""The report's sections on which classes are taken for which. Whatever is cut is summed, so that totals agree."""

from collections import Counter
from itertools import chain

import numpy as np

from scalecat.report import charts
from scalecat.report.markup import Markup, class_name, section, table, tag
from scalecat.scored.survey import EXAMPLE_LENGTH, Examples, Pair
from scalecat.sources.label_sets import shown

MOST_LISTED, MOST_IN_MATRIX = 15, 24


def _mistakes(pairs: Counter[Pair]) -> list[Pair]:
    """The most frequent first."""
    return sorted((pair for pair in pairs if pair[0] != pair[1]), key=lambda pair: (-pairs[pair], pair))


def frequent_confusions(pairs: Counter[Pair], examples: Examples) -> Markup:
    title, mistakes = "The most frequent confusions", _mistakes(pairs)
    if not mistakes:
        return section(title, "The model got every labelled document right.")
    rows: list[list[object]] = []
    for pair in mistakes[:MOST_LISTED]:
        texts = (tag("li", charts.short(text, EXAMPLE_LENGTH)) for text in examples.texts.get(pair, ()))
        rows.append([f"{pairs[pair]:,}", *(class_name(shown(label)) for label in pair), tag("ul", *texts)])
    if rest := mistakes[MOST_LISTED:]:
        rows.append([f"{sum(pairs[pair] for pair in rest):,}", tag("i", f"the rest ({len(rest):,} more)"), "", ""])
    header = ["count", "label", "predicted", "examples"]
    if not examples.texts:
        header, rows = header[:-1], [row[:-1] for row in rows]
    note = f"Mistakes: {sum(pairs[pair] for pair in mistakes):,} of {pairs.total():,} labelled documents."
    return section(title, note, table(header, rows, class_="words confusions"))


def confusion_matrix(pairs: Counter[Pair]) -> Markup:
    by_interest = list(dict.fromkeys(chain(*_mistakes(pairs), *sorted(pairs))))
    names = sorted(by_interest[:MOST_IN_MATRIX])
    position, rest = {name: at for at, name in enumerate(names)}, len(names)
    # The rest has two columns, so that its mistakes stay off the diagonal.
    counts = np.zeros((rest + 1, rest + 2), int)
    for (truth, guess), count in pairs.items():
        counts[position.get(truth, rest), position.get(guess, rest if truth == guess else rest + 1)] += count
    note = "Rows are true classes and columns predicted ones. Blue is right, and orange is wrong."
    if len(by_interest) == len(names):
        return section("Confusion matrix", note, charts.heat_map(counts[:rest, :rest], names))
    note += f" Of {len(by_interest):,} classes, the {len(names)} in the most frequent confusions are named."
    columns = [*names, tag("i", "the rest, right"), tag("i", "the rest, wrong")]
    return section("Confusion matrix", note, charts.heat_map(counts, [*names, tag("i", "the rest")], columns))
