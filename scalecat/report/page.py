"""The report of `evaluate`: one page that needs no network and runs no script."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.manifold import TSNE

from scalecat.learn.themes import size_in_words
from scalecat.linalg.products import unit_rows
from scalecat.linalg.types import Block
from scalecat.report import charts
from scalecat.report.markup import Markup, page, table, tag
from scalecat.report.metrics import coarse
from scalecat.report.rounds import percent, rounds_table
from scalecat.report.survey import FINE_BINS, Survey
from scalecat.sources.label_sets import shown
from scalecat.store.declared import Summary

TITLE = "scalecat report"
MOST_IN_MATRIX, TELLING_TERMS, FEWEST_MAPPED = 60, 10, 5
BARS = (0, 50, 60, 70, 80, 90, 95, 99)  # percent


def _section(title: str, note: str, *content: Markup) -> Markup:
    return tag("section", tag("h2", title), tag("p", note, class_="note"), *content)


def _headline(scores: dict[str, Any], found: Survey, training: Summary) -> Iterator[Markup]:
    yield tag(
        "p",
        f"{scores['documents']:,} documents, {scores['labelled']:,} with a label. The model ({training['method']}) "
        f"learnt from {training['labelled']:,} labels and a pool of {training['pool']:,}.",
    )
    names = {"accuracy": "Accuracy", "macro_f1": "Macro F1"} if found.pairs else {}
    if "micro_f1" in scores:
        names = {"micro_f1": "Micro F1", "macro_f1": "Macro F1", "accuracy": "Accuracy of the whole set of labels"}
    rows: list[Any] = [[name, scores[key], *scores[f"{key}_interval"]] for key, name in names.items()]
    if estimate := training.get("accuracy_estimate"):
        rows.append(["Accuracy estimated in training", estimate["accuracy"], estimate["low"], estimate["high"]])
    if rows:
        cells = (
            [name, tag("b", percent(value)), f"{percent(low)} to {percent(high)}"] for name, value, low, high in rows
        )
        yield table(["", "", "90% interval"], cells)
    if found.trained_on:
        flattered = (
            f"The model was trained on {found.trained_on:,} of the labelled documents, which flatters the scores."
        )
        yield tag("p", tag("b", flattered))


def _classes(scores: dict[str, Any]) -> Markup:
    shares, measured = scores["predicted_shares"], scores.get("classes", {})
    rows = []
    for name in sorted({*shares, *measured}):
        own = measured.get(name, {})
        marks = [f"{own.get('documents', 0):,}", *(percent(own.get(key)) for key in ("precision", "recall", "f1"))]
        rows.append([name, percent(shares.get(name)), *marks * bool(measured)])
    header = ["class", "predicted share", *["labelled", "precision", "recall", "F1"] * bool(measured)]
    return _section("Classes", "The shares are of all documents, labelled or not.", table(header, rows))


def _confusion(pairs: Counter[tuple[str, str]]) -> Markup:
    sizes: Counter[str] = Counter()
    for (truth, guess), count in pairs.items():
        sizes[truth] += count
        sizes[guess] += count
    names = sorted(name for name, _ in sizes.most_common(MOST_IN_MATRIX))
    note = "Rows are true classes and columns predicted ones." + f" The {len(names)} largest." * (
        len(sizes) > len(names)
    )
    return _section(
        "Confusion matrix", note, charts.heat_map(np.array([[pairs[a, b] for b in names] for a in names]), names)
    )


def _confidence(found: Survey) -> Iterator[Markup]:
    kept, (checked, _, right) = (
        found.confidences[::-1].cumsum()[::-1],
        found.labelled_bins[:, ::-1].cumsum(axis=1)[:, ::-1],
    )
    rows = []
    for at in (bar * FINE_BINS // 100 for bar in BARS):
        accuracy = [percent(right[at] / checked[at] if checked[at] else None)] * bool(found.pairs)
        rows.append([f"{at / FINE_BINS:.2f}", percent(kept[at] / kept[0]), *accuracy])
    content = [table(["confidence at least", "coverage", *["accuracy"] * bool(found.pairs)], rows)]
    if found.pairs:
        some = checked > 0
        content.append(charts.curve(checked[some] / checked[0], right[some] / checked[some], "coverage", "accuracy"))
    note = "With --min-confidence, predict leaves the label empty below the figure that you choose."
    yield _section("Which confidence to trust", note, tag("div", *content, class_="beside"))
    if found.pairs:
        documents, confidence, correct = (bins := coarse(found.labelled_bins))[:, bins[0] > 0]
        chart = charts.curve(confidence / documents, correct / documents, "confidence", "accuracy", diagonal=True)
        yield _section("Calibration", "On the diagonal, confidences mean what they say.", chart)


def _telling_terms(found: Survey, classes: list[str], terms: np.ndarray) -> Markup:
    by_class = sparse.csr_matrix(found.term_sums.T)
    rows, total = [], np.ravel(by_class.sum(axis=0))
    for code, (name, size) in enumerate(zip(classes, found.predicted)):
        sums = by_class[code].toarray()[0]
        inside, outside = sums / max(size, 1), np.maximum(total - sums, 0) / max(found.confidences.sum() - size, 1)
        telling = inside * np.log((inside + 1e-3) / (outside + 1e-3))
        rows.append([name, ", ".join(terms[i] for i in np.argsort(-telling)[:TELLING_TERMS] if telling[i] > 0)])
    note = "Much heavier in the documents predicted for the class than in the others."
    return _section("Telling terms", note, table(["class", "terms"], rows, class_="words"))


def _themes(themes: Sequence[Summary]) -> Markup:
    rows = []
    for theme in themes:
        examples = tag("ul", *(tag("li", example["text"]) for example in theme["examples"]))
        rows.append([size_in_words(theme), ", ".join(theme["terms"]), examples])
    note = "Groups among the documents of no class. One may be a class that you forgot."
    return _section("Themes", note, table(["documents", "terms", "examples"], rows, class_="words"))


def _map(features: Block, codes: np.ndarray, classes: list[str]) -> Markup:
    if len(codes) < FEWEST_MAPPED or features.shape[1] == 0:
        return _section("Map", "There are too few documents to draw.")
    layout = TSNE(perplexity=min(30, (len(codes) - 1) / 3), init="random", max_iter=500, random_state=0)
    note = f"A sample of {len(codes):,} documents, with similar ones close together (t-SNE), by predicted class."
    return _section("Map", note, charts.scatter(layout.fit_transform(unit_rows(features)), codes, classes))


def report(
    found: Survey,
    scores: dict[str, Any],
    training: Summary,
    terms: np.ndarray,
    features: Block,
    themes: Sequence[Summary] = (),
) -> str:
    """`training` is the model's summary, and `features` are those of the survey's sample."""
    classes = list(scores["predicted_shares"])
    parts = [*_headline(scores, found, training), _classes(scores)]
    parts += [_confusion(found.pairs)] if found.pairs and not training.get("multi_label") else []
    parts += [_themes(themes)] if themes else []
    parts += _confidence(found)
    if training.get("rounds"):
        parts.append(
            _section(
                "SEQUEL's rounds", f"Stopped because {training['stopped']}.", table(*rounds_table(training["rounds"]))
            )
        )
    parts += [_map(features, found.sample.columns[1], classes), _telling_terms(found, classes, terms)]
    if len(found.mistakes.rows):
        ids, excerpts, truth, guesses = found.mistakes.columns
        rows = zip(ids, map(shown, truth), map(shown, guesses), map(percent, -found.mistakes.sureness), excerpts)
        mistakes = table(["id", "label", "predicted", "confidence", "text"], rows, class_="words")
        parts.append(_section("The most confident mistakes", "Some of these are usually wrong labels.", mistakes))
    return page(TITLE, *parts)
