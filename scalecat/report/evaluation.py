"""The result of an evaluation, and its report: one page that needs no network and runs no script."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import chain

import numpy as np
import pandas as pd
from scipy import sparse

from scalecat.labels.no_answer import NO_ANSWER
from scalecat.linalg.products import unit_rows
from scalecat.linalg.types import Block
from scalecat.report import charts
from scalecat.report.counts import (
    VERDICTS,
    Counts,
    accuracy_in_words,
    audited_classes,
    caveats,
    change_rows,
    changes_in_words,
    chief_groups,
    count_cells,
    count_header,
    grouping_in_words,
    largest_first,
    plan_in_words,
    points,
    summary,
)
from scalecat.report.markup import (
    Markup,
    bullets,
    class_name,
    class_table,
    for_notebook,
    laid_out,
    note,
    page,
    section,
    table,
    tag,
)
from scalecat.report.tables import Part, Table, lines_of, percent, rounds_table
from scalecat.scored.survey import EXAMPLE_LENGTH, FINE_BINS, Examples, Pair, PrioritySample, Survey, coarse
from scalecat.scored.themes import size_in_words, telling
from scalecat.sources.label_sets import shown
from scalecat.store.declared import Summary
from scalecat.store.files import PathLike, head
from scalecat.store.overwriting import FileKind, write_file

TITLE = "scalecat report"
REPORT = FileKind("report", lambda path: f"<title>{TITLE}<".encode() in head(path))
MOST_LISTED = 15  # confusions. Whatever is cut is summed, so that totals agree.
MOST_IN_MATRIX = 24  # classes
MOST_CHARTS = 24  # classes that are shown by group
MOST_BARS = 12  # groups
MOST_ROWS = 2000
TELLING_TERMS = 10
FEWEST_MAPPED = 5  # documents
BARS = (0, 50, 60, 70, 80, 90, 95, 99)  # confidences, in percent
SCORES = ("precision", "recall", "f1")


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """How good a model is on some documents. It needs neither the model nor the documents any longer.

    Where there are both an audit and labels, `accuracy` and `to_pandas` go by the audit, which is a random sample.

    Attributes
    ----------
    scores : dict
        What `evaluate --json` prints: the scores against the labels, under `audit` those by the audit,
        and under `against` the comparison with another model.
    counts : Counts
        The documents per class, as `count` gives them.
    """

    scores: Summary
    counts: Counts | None
    # The other fields are for the report.
    survey: Survey
    training: Summary = field(default_factory=dict)  # the model's summary. A column of predictions has none
    terms: np.ndarray = field(default_factory=lambda: np.zeros(0, object))
    features: Block = None  # of the survey's sample
    typical: Mapping[str, PrioritySample] = field(default_factory=dict)
    themes: Callable[[], list[Summary]] = list  # They take time to find, and only the report shows them.
    title: str = ""  # which model was run on which documents
    warnings: Sequence[str] = ()
    day: date = field(default_factory=date.today)

    @property
    def accuracy(self) -> float | None:
        """The share of documents whose label, or whole set of labels, is right. None if nothing measures it."""
        return (self.scores.get("audit") or self.scores).get("accuracy")

    def to_pandas(self) -> pd.DataFrame:
        """A row for each class: its `label`, labelled `documents`, `precision`, `recall`, `f1` and `predicted_share`.

        An audit adds the ends of 90% intervals, such as `recall_low`. What was not measured is NaN.
        """
        measured = (self.scores.get("audit") or self.scores).get("classes", {})
        shares, rows = self.scores["predicted_shares"], []
        for name in sorted({*shares, *measured} - {NO_ANSWER}):
            row = {"label": name, "documents": 0, **dict.fromkeys(SCORES), "predicted_share": shares.get(name, 0.0)}
            for key, value in measured.get(name, {}).items():
                if key.endswith("_interval"):
                    score = key.removesuffix("_interval")
                    row[f"{score}_low"], row[f"{score}_high"] = value or (np.nan, np.nan)
                else:
                    row[key] = value
            rows.append(row)
        frame = pd.DataFrame(rows).astype(dict.fromkeys(SCORES, float))
        harmonic_mean = 2 / (1 / frame["precision"] + 1 / frame["recall"])
        return frame.fillna({"f1": harmonic_mean})

    def report(self, path: PathLike) -> None:
        """Write the report, which is one HTML file. It replaces no file but an earlier report that is unchanged."""
        html = page(TITLE, *_sections(self))
        with write_file(path, REPORT) as file:
            file.write(html.encode())

    def __repr__(self) -> str:
        return "\n".join(lines_of(summary_of_scores(self.scores)))

    def _repr_html_(self) -> str:
        return for_notebook(summary_of_scores(self.scores))


def _against_labels(scores: Summary) -> Iterator[Part]:
    name, key = ("Micro F1", "micro_f1") if "micro_f1" in scores else ("Accuracy", "accuracy")
    interval = " to ".join(map(percent, scores[f"{key}_interval"]))
    yield f"{name} {percent(scores[key])} ({interval}) on {scores['labelled']:,} labelled documents"
    if "micro_f1" in scores:
        yield f"The whole set of labels is right for {percent(scores['accuracy'])} of them"
    if missing := scores.get("no_answer"):
        yield f"{missing:,} documents have no answer. Those that are labelled with a class count as mistakes"
    calibration = f", calibration error {scores['calibration_error']:.3f}" if "calibration_error" in scores else ""
    yield f"Macro F1 {percent(scores['macro_f1'])}{calibration}"
    yield ""
    rows = [[name, *_class_cells(measured)] for name, measured in scores["classes"].items()]
    yield Table(["class", "documents", "precision", "recall", "F1"], rows)


def _class_cells(measured: Summary) -> list[str]:
    return [f"{measured.get('documents', 0):,}", *(percent(measured.get(key)) for key in SCORES)]


def is_undecided(against: Summary) -> bool:
    """Whether more labels could show which of two models is better."""
    if against["difference"] is None:
        return bool(against["changed"])
    return bool(against["changed"]) and against["low"] <= 0 <= against["high"] and against["low"] < against["high"]


def _in_points(figures: Summary) -> str:
    return "{} points ({})".format(*points(figures))


def _comparison(against: Summary) -> Iterator[Part]:
    if against["difference"] is None:
        yield "Which model is better was not measured: too few labels are of documents that neither was trained on."
    else:
        verdict = (
            "Better than" if against["low"] > 0 else "Worse than" if against["high"] < 0 else "Not told apart from"
        )
        yield (
            f"{verdict} the other model: accuracy {percent(against['accuracy'])} against "
            f"{percent(against['old_accuracy'])} on the same {against['documents']:,} documents, "
            f"{_in_points(against)}. The brackets hold a 90% interval."
        )
    yield f"The two give different answers for {against['changed']:,} documents."
    if against["trained_on"]:
        yield f"{against['trained_on']:,} documents were trained on, and count by held-out answers or not at all."
    if is_undecided(against):
        yield "To settle it, label an audit of the pool where they disagree, and evaluate by that sheet alone:"
        yield against.get("audit_command") or "model.audit(X, against=other)"
    if worse := against["worse"]:
        yield ""
        yield f"Classes that got worse: {len(worse):,}, the clearest first. Among many, some do so by chance."
        rows = []
        for row in worse[:MOST_LISTED]:
            recall, precision = (
                f"{percent(row[f'old_{key}'])} to {percent(row[key])}" for key in ("recall", "precision")
            )
            rows.append([row["label"], recall, _in_points(row), precision])
        yield Table(["class", "recall", "change in recall", "precision"], rows)
    if against["examples"]:
        yield from ("", "Some changed answers:")
    for example in against["examples"]:
        label = "" if example["label"] is None else f", labelled {example['label']}"
        yield f"  {example['old']} to {example['new']}{label}: {charts.short(example['text'], EXAMPLE_LENGTH)}"


def summary_of_scores(scores: Summary) -> Iterator[Part]:
    """What is printed."""
    if audit := scores.get("audit"):
        yield from (accuracy_in_words(audit), "")
        if audit["classes"]:
            yield from (audited_classes(audit), "")
    if scores["labelled"]:
        yield from _against_labels(scores)
    if counted := scores.get("counted"):
        if scores["labelled"]:
            yield ""
        yield from summary(counted, with_accuracy=False)
    elif not scores["labelled"]:
        shares = scores["predicted_shares"]
        yield Table(["class", "predicted share"], [[name, percent(share)] for name, share in shares.items()])
    if against := scores.get("against"):
        yield from ("", *_comparison(against))


def _changes(counted: Counts) -> Markup:
    header, rows = change_rows(counted)
    return section(
        "What changed",
        f"Each class's share from {header[1]} to {header[2]}, with a 90% interval in brackets. {VERDICTS}",
        bullets(changes_in_words(counted)),
        _folded("Every class's change", class_table(header, rows)),
    )


def _folded(title: str, *content: Markup) -> Markup:
    return tag("details", tag("summary", title), *content)


def _places(counted: Counts, classes: Sequence[str]) -> Iterator[Markup]:
    groups = [group["group"] for group in chief_groups(counted, MOST_BARS)]
    rows = {(row["label"], row["group"]): row for row in counted.counts}
    words = "The class's share of each group's documents. Each class has its own scale."
    if len(groups) < len(counted.groups):
        words += f" These are the {len(groups)} largest of {len(counted.groups):,} groups."
    yield note(words)
    figures = []
    for name in classes:
        bars = charts.bars(grouping_in_words(counted), groups, [rows[name, group] for group in groups], counted)
        figures.append(charts.figure(name, bars))
    yield tag("div", *figures, class_="beside")


def _by_group(counted: Counts) -> Markup:
    totals = largest_first(counted.totals)
    classes = [row["label"] for row in totals[:MOST_CHARTS]]
    parts = [tag("h2", f"By {grouping_in_words(counted)}")]
    if len(classes) < len(totals):
        parts.append(note(f"These are the {len(classes)} largest of {len(totals):,} classes."))
    over_time = [] if counted.dated is None else list(charts.courses(counted, classes, counted.dated))
    parts += over_time or _places(counted, classes)
    rows = (
        [f"{row['group']}: {row['label']}", *count_cells(row), f"{row['documents']:,}"]
        for row in counted.counts[:MOST_ROWS]
    )
    figures = [class_table(["group and class", *count_header(counted), "of documents"], rows)]
    if (rest := len(counted.counts) - MOST_ROWS) > 0:
        figures.append(note(f"`scalecat count -o` gives the other {rest:,} rows."))
    return tag("section", *parts, _folded("Every group's figures", *figures))


def _share_sections(counted: Counts) -> Iterator[Markup]:
    totals, notes = largest_first(counted.totals), list(caveats(counted))
    if counted.corrected:
        notes += ["About one 90% interval in ten misses the true share.", *plan_in_words(counted)]
    shares = charts.bars("class", [row["label"] for row in totals], totals, counted, counts=True)
    yield section("How common each class is", " ".join(notes), shares)
    if counted.changes:
        yield _changes(counted)
    if counted.by:
        yield _by_group(counted)


def _facts(scores: Summary, training: Summary) -> Markup:
    documents = f"{scores['documents']:,} documents, {scores['labelled']:,} with a label."
    if not training:
        return tag("p", documents)
    learnt = f"{training['labelled']:,} labels"
    if training["method"].startswith("sequel") and training["pool"]:
        learnt += f" and a pool of {training['pool']:,}"
    return tag("p", f"{documents} The model ({training['method']}) learnt from {learnt}.")


def _measured(scores: Summary) -> Markup:
    if not scores["labelled"]:
        why = "No document has a label, so the figures on this page are the model's guesses, and may all be wrong."
        return tag("p", tag("b", "Nothing was measured here."), " ", why)
    names = {"accuracy": "Accuracy", "macro_f1": "Macro F1"}
    if "micro_f1" in scores:
        names = {"micro_f1": "Micro F1", "macro_f1": "Macro F1", "accuracy": "Accuracy of the whole set of labels"}
    rows = [
        [name, tag("b", percent(scores[key])), " to ".join(map(percent, scores[f"{key}_interval"]))]
        for key, name in names.items()
    ]
    return table(["", "measured", "90% interval"], rows)


def _estimated(training: Summary) -> Iterator[Markup]:
    if estimate := training.get("accuracy_estimate"):
        accuracy, low, high = (percent(estimate[key]) for key in ("accuracy", "low", "high"))
        words = f"Training estimated an accuracy of {accuracy} (90% interval {low} to {high})."
        yield note(words, " That is for documents like those it was trained on.")
    elif reason := training.get("no_estimate_because"):
        yield note(f"Training gave no estimate of its accuracy, because {reason}.")


def _model_quality(scores: Summary, training: Summary) -> Iterator[Markup]:
    yield _facts(scores, training)
    if audit := scores.get("audit"):
        yield from (tag("h3", "Audited accuracy"), tag("p", tag("b", accuracy_in_words(audit))))
        yield note("The figures in brackets are 90% intervals.")
        yield class_table(["class", "audited", "precision", "recall"], audited_classes(audit).rows)
    if scores["labelled"] or not audit:
        yield _measured(scores)
    yield from _estimated(training)


def _mistakes(pairs: Counter[Pair]) -> list[Pair]:
    """The most frequent first."""
    return sorted((pair for pair in pairs if pair[0] != pair[1]), key=lambda pair: (-pairs[pair], pair))


def _frequent_confusions(pairs: Counter[Pair], examples: Examples) -> Markup:
    title, mistakes = "The most frequent confusions", _mistakes(pairs)
    if not mistakes:
        return section(title, "The model got every labelled document right.")
    rows: list[list[object]] = []
    for pair in mistakes[:MOST_LISTED]:
        texts = (charts.short(text, EXAMPLE_LENGTH) for text in examples.texts.get(pair, ()))
        rows.append([f"{pairs[pair]:,}", *(class_name(shown(label)) for label in pair), bullets(texts)])
    if rest := mistakes[MOST_LISTED:]:
        rows.append([f"{sum(pairs[pair] for pair in rest):,}", tag("i", f"the rest ({len(rest):,} more)"), "", ""])
    header = ["count", "label", "predicted", "examples"]
    if not examples.texts:
        header, rows = header[:-1], [row[:-1] for row in rows]
    words = f"Mistakes: {sum(pairs[pair] for pair in mistakes):,} of {pairs.total():,} labelled documents."
    return section(title, words, table(header, rows, class_="words confusions"))


def _confusion_matrix(pairs: Counter[Pair]) -> Markup:
    by_interest = list(dict.fromkeys(chain(*_mistakes(pairs), *sorted(pairs))))
    names = sorted(by_interest[:MOST_IN_MATRIX])
    position, rest = {name: at for at, name in enumerate(names)}, len(names)
    # The rest has two columns, so that its mistakes stay off the diagonal.
    counts = np.zeros((rest + 1, rest + 2), int)
    for (truth, guess), count in pairs.items():
        counts[position.get(truth, rest), position.get(guess, rest if truth == guess else rest + 1)] += count
    words = "Rows are true classes and columns predicted ones. Blue is right, and orange is wrong."
    if len(by_interest) == len(names):
        return section("Confusion matrix", words, charts.heat_map(counts[:rest, :rest], names))
    words += f" Of {len(by_interest):,} classes, the {len(names)} in the most frequent confusions are named."
    columns = [*names, tag("i", "the rest, right"), tag("i", "the rest, wrong")]
    return section("Confusion matrix", words, charts.heat_map(counts, [*names, tag("i", "the rest")], columns))


def _classes(scores: Summary) -> Markup:
    shares, measured = scores["predicted_shares"], scores.get("classes", {})
    header = ["class", "predicted share"]
    if measured:
        header += ["labelled", "precision", "recall", "F1"]
    rows = []
    for name in sorted({*shares, *measured}):
        row = [class_name(name), percent(shares.get(name))]
        if measured:
            row += _class_cells(measured.get(name, {}))
        rows.append(row)
    words = f"{len(rows):,} classes. The shares are the model's own, uncorrected, of all documents, labelled or not."
    if not np.isclose(sum(shares.values()), 1):
        words += " A document may have several classes or none, so they need not add up to 100%."
    return section("Classes", words, table(header, rows))


def _confidence(surveyed: Survey) -> Markup:
    kept = surveyed.confidences[::-1].cumsum()[::-1]
    checked, _, right = surveyed.labelled_bins[:, ::-1].cumsum(axis=1)[:, ::-1]
    coverage, bars = kept / kept[0], [bar * FINE_BINS // 100 for bar in BARS]
    columns = {
        "confidence at least": [f"{at / FINE_BINS:.2f}" for at in bars],
        "coverage": [percent(coverage[at]) for at in bars],
    }
    words = "With --min-confidence, predict leaves the label empty below the figure that you choose."
    words += " Coverage is the share of all documents that keep theirs."
    chart = []
    if surveyed.pairs:
        columns["accuracy"] = [percent(right[at] / checked[at] if checked[at] else None) for at in bars]
        some = checked > 0
        chart.append(charts.curve(coverage[some], right[some] / checked[some], "coverage", "accuracy"))
    if 0 < checked[0] < kept[0]:
        columns["labelled"] = [f"{checked[at]:,.0f}" for at in bars]
        words += " Accuracy is of the labelled ones among them."
    both = tag("div", table(list(columns), zip(*columns.values())), *chart, class_="beside")
    return section("Which confidence to trust", words, both)


def _calibration(surveyed: Survey) -> Markup:
    bins = coarse(surveyed.labelled_bins)
    documents, confidence, correct = bins[:, bins[0] > 0]
    chart = charts.curve(confidence / documents, correct / documents, "confidence", "accuracy", diagonal=True)
    return section("Calibration", "On the diagonal, confidences mean what they say.", chart)


def _telling_terms(surveyed: Survey, classes: list[str], terms: np.ndarray) -> Markup:
    by_class = sparse.csr_matrix(surveyed.term_sums.matrix.T)
    rows, total = [], np.ravel(by_class.sum(axis=0))
    for code, (name, size) in enumerate(zip(classes, surveyed.predicted)):
        sums = by_class[code].toarray()[0]
        inside, outside = sums / max(size, 1), np.maximum(total - sums, 0) / max(surveyed.confidences.sum() - size, 1)
        scores = telling(inside, outside) * (terms != "")  # A saved model does not spell its rare terms.
        best = [terms[i] for i in np.argsort(-scores)[:TELLING_TERMS] if scores[i] > 0]
        rows.append([class_name(name), ", ".join(best)])
    words = "Much heavier in the documents predicted for the class than in the others."
    return section("Telling terms", words, table(["class", "terms"], rows, class_="words"))


def _themes(themes: Sequence[Summary]) -> Markup:
    rows = []
    for theme in themes:
        examples = bullets(example["text"] for example in theme["examples"])
        rows.append([size_in_words(theme), ", ".join(theme["terms"]), examples])
    words = "Groups among the documents of no class. One may be a class that you forgot."
    return section("Themes", words, table(["documents", "terms", "examples"], rows, class_="words themes"))


def _map(features: Block, codes: np.ndarray, classes: list[str]) -> Markup:
    from sklearn.manifold import TSNE  # slow to import, and only a report needs it

    if len(codes) < FEWEST_MAPPED or features.shape[1] == 0:
        return section("Map", "There are too few documents to draw.")
    layout = TSNE(perplexity=min(30, (len(codes) - 1) / 3), init="random", max_iter=500, random_state=0)
    words = f"A sample of {len(codes):,} documents, with similar ones close together (t-SNE)."
    words += " Colours are the likeliest classes. Pick one below to see its dots."
    return section("Map", words, charts.scatter(layout.fit_transform(unit_rows(features)), codes, classes))


def _confident_mistakes(surveyed: Survey) -> Markup:
    rows = [
        [id_, class_name(shown(truth)), class_name(shown(guess)), percent(-priority), excerpt]
        for priority, id_, excerpt, truth, guess in zip(surveyed.mistakes.sureness, *surveyed.mistakes.columns)
    ]
    mistakes = table(["id", "label", "predicted", "confidence", "text"], rows, class_="words")
    return section("The most confident mistakes", "Some of these are usually wrong labels.", mistakes)


def _typical_examples(typical: Mapping[str, PrioritySample], shares: Mapping[str, float]) -> Markup:
    rows = []
    for name in sorted(typical, key=lambda name: -shares[name]):
        if texts := dict.fromkeys(charts.short(text, EXAMPLE_LENGTH) for text in typical[name].columns["text"]):
            rows.append([class_name(name), bullets(texts)])
    words = "Documents that the model is fairly sure of, or else its surest. Nobody has checked them."
    return section("Typical examples", words, table(["class", "examples"], rows, class_="words"))


def _sections(evaluation: Evaluation) -> Iterator[Markup]:
    """The page opens with the shares. On a plain test set it opens with the scores, which are the point."""
    scores, surveyed, training = evaluation.scores, evaluation.survey, evaluation.training
    classes = list(scores["predicted_shares"])[: len(surveyed.predicted)]
    is_test_set = scores["labelled"] == scores["documents"] and "counted" not in scores
    counted = None if is_test_set else evaluation.counts
    examples = []
    if evaluation.typical and training:
        examples.append(_typical_examples(evaluation.typical, scores["predicted_shares"]))
    if themes := evaluation.themes():
        examples.append(_themes(themes))

    yield note(f"{evaluation.title}, {evaluation.day.isoformat()}.")
    for warning in dict.fromkeys(evaluation.warnings):
        yield tag("p", f"Warning: {warning}", class_="warning")
    if against := scores.get("against"):
        yield tag("section", tag("h2", "Which is better"), *laid_out(_comparison(against)))
    if counted:
        yield from _share_sections(counted)
        yield from examples
        yield tag("h2", "The model behind the figures", class_="part")
    yield from _model_quality(scores, training)
    if surveyed.pairs:
        yield _frequent_confusions(surveyed.pairs, surveyed.examples)
    if surveyed.pairs and "micro_f1" not in scores:  # Sets of labels have no matrix.
        yield _confusion_matrix(surveyed.pairs)
    if surveyed.pairs or not counted or counted.corrected:  # otherwise it would repeat the raw shares
        yield _classes(scores)
    if not counted:
        yield from examples
    if not training:  # The rest needs confidences or terms.
        return
    yield _confidence(surveyed)
    if surveyed.pairs:
        yield _calibration(surveyed)
    if rounds := training.get("rounds"):
        yield section("SEQUEL's rounds", f"Stopped because {training['stopped']}.", table(*rounds_table(rounds)))
    yield _map(evaluation.features, surveyed.sample.columns[1], classes)
    yield _telling_terms(surveyed, classes, evaluation.terms)
    if len(surveyed.mistakes.rows):
        yield _confident_mistakes(surveyed)
