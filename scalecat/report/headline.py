"""What was run on what, the warnings, and how good the model is."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, NamedTuple

from scalecat.report.counts import accuracy_in_words, score_rows
from scalecat.report.markup import Markup, class_table, table, tag
from scalecat.report.rounds import percent
from scalecat.store.declared import Summary


class Run(NamedTuple):
    """What a reader who did not see the terminal needs to know."""

    model: str
    sources: Sequence[str]
    day: date
    warnings: Sequence[str] = ()


def flattered(trained_on: int) -> str:
    return f"The model was trained on {trained_on:,} of the labelled documents, which flatters the scores."


def _facts(scores: dict[str, Any], training: Summary) -> Markup:
    learnt = f"{training['labelled']:,} labels"
    if training["method"].startswith("sequel") and training["pool"]:
        learnt += f" and a pool of {training['pool']:,}"
    documents = f"{scores['documents']:,} documents, {scores['labelled']:,} with a label."
    return tag("p", f"{documents} The model ({training['method']}) learnt from {learnt}.")


def _measured(scores: dict[str, Any]) -> Markup:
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
        yield tag("p", words, " That is for documents like those it was trained on.", class_="note")
    elif reason := training.get("no_estimate_because"):
        yield tag("p", f"Training gave no estimate of its accuracy, because {reason}.", class_="note")


def headline(trained_on: int, run: Run | None) -> Iterator[Markup]:
    warnings = list(run.warnings) if run else []
    if trained_on:
        warnings.append(flattered(trained_on))
    if run:
        yield tag("p", f"Model {run.model} on {', '.join(run.sources)}, {run.day.isoformat()}.", class_="note")
    for warning in dict.fromkeys(warnings):
        yield tag("p", f"Warning: {warning}", class_="warning")


def model_quality(scores: dict[str, Any], training: Summary) -> Iterator[Markup]:
    yield _facts(scores, training)
    if audit := scores.get("audit"):
        yield from (tag("h3", "Audited accuracy"), tag("p", tag("b", accuracy_in_words(audit))))
        yield tag("p", "The figures in brackets are 90% intervals.", class_="note")
        yield class_table(["class", "audited", "precision", "recall"], score_rows(audit)[1])
    if scores["labelled"] or not audit:
        yield _measured(scores)
    yield from _estimated(training)
