"""The top of the report: what was run on what, the warnings, and the scores."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, NamedTuple

from scalecat.report.counts import accuracy_in_words
from scalecat.report.markup import Markup, table, tag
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
    if not scores["labelled"] and scores.get("audit"):
        return tag("p", tag("b", accuracy_in_words(scores["audit"])))
    if not scores["labelled"]:
        why = "No document has a label, so the figures below are the model's guesses, and may all be wrong."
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


def headline(scores: dict[str, Any], trained_on: int, training: Summary, run: Run | None) -> Iterator[Markup]:
    warnings = list(run.warnings) if run else []
    if trained_on:
        warnings.append(flattered(trained_on))
    if run:
        yield tag("p", f"Model {run.model} on {', '.join(run.sources)}, {run.day.isoformat()}.", class_="note")
    yield _facts(scores, training)
    for warning in dict.fromkeys(warnings):
        yield tag("p", f"Warning: {warning}", class_="warning")
    yield _measured(scores)
    yield from _estimated(training)
