"""The result of an evaluation, and its report: one page that needs no network and runs no script."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pandas as pd

from scalecat.labels.no_answer import NO_ANSWER
from scalecat.linalg.types import Block
from scalecat.report import charts, counts
from scalecat.report.counts import Counts, accuracy_in_words, audited_classes, points, summary
from scalecat.report.markup import for_notebook, render
from scalecat.report.tables import Part, Table, lines_of, percent, short
from scalecat.scored.survey import Survey
from scalecat.scored.themes import size_in_words
from scalecat.sources.label_sets import shown
from scalecat.store.declared import Summary
from scalecat.store.files import PathLike, head
from scalecat.store.overwriting import FileKind, write_file

TITLE = "scalecat report"
REPORT = FileKind("report", lambda path: f"<title>{TITLE}<".encode() in head(path))
MOST_LISTED = 15  # classes that got worse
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
        scores = self.scores
        is_test_set = scores["labelled"] == scores["documents"] and "counted" not in scores
        values = vars(self) | {
            "page_title": TITLE,
            "counted": None if is_test_set else self.counts,
            "classes": list(scores["predicted_shares"]),
            "by_class": _by_class(scores),
            "comparison": "against" in scores and _comparison(scores["against"]),
            "themes": self.themes(),
        }
        html = render("report.html", **values, charts=charts, words=counts, shown=shown, size_in_words=size_in_words)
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


def _by_class(scores: Summary) -> Table:
    shares, measured = scores["predicted_shares"], scores.get("classes", {})
    rows = [[name, percent(shares.get(name))] for name in sorted({*shares, *measured})]
    if not measured:
        return Table(["class", "predicted share"], rows)
    rows = [[*row, *_class_cells(measured.get(row[0], {}))] for row in rows]
    return Table(["class", "predicted share", "labelled", "precision", "recall", "F1"], rows)


def is_undecided(against: Summary) -> bool:
    """Whether more labels could show which of two models is better."""
    low, high = against["low"], against["high"]
    return bool(against["changed"]) and (low is None or (low <= 0 <= high and low < high))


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
        yield f"  {example['old']} to {example['new']}{label}: {short(example['text'])}"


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
