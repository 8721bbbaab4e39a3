"""A model's accuracy, precision and recall by an audit, on the documents that it was not trained on."""

import numpy as np

from scalecat.labels.no_answer import NO_ANSWER
from scalecat.scored.audit.estimates import FEWEST, Estimate, estimate_accuracy, estimate_precision, estimate_recall
from scalecat.scored.audit.sample import Sample, widened
from scalecat.store.declared import Summary

# Held-out probabilities come from copies of the model that saw three quarters of the labels. If errors fall with the
# square root of the number of labels, which is fast, the model itself makes this share fewer.
FEWER_ERRORS = 1 - 0.75**0.5


def _figure(name: str, estimate: Estimate, at: int, held_out: float) -> Summary:
    """`held_out` is the share of the sample that was judged by held-out probabilities."""
    value, low, high = (float(part[at]) for part in estimate)
    if np.isnan(value):
        return {name: None, f"{name}_interval": None}
    return {name: value, f"{name}_interval": [low, high + held_out * FEWER_ERRORS * (1 - high)]}


def audited_scores(sample: Sample, new_documents: int, new_predicted: np.ndarray) -> Summary:
    """The intervals allow any outcome for documents that the audit does not cover, or cannot judge."""
    everything, unaudited = sample.for_counts, new_documents + sample.strays
    found: Summary = {
        "documents": int(everything.is_first.sum()),
        "trained_on": sample.trained_before,
        "held_out": int((everything.is_first & sample.is_learnt & ~sample.is_unjudged).sum()),
        "not_judged": int((everything.is_first & sample.is_unjudged).sum()),
        "not_covered": unaudited,
    }
    is_judged = (sample.pool_weights > 0) & ~sample.is_unjudged
    judged = everything._replace(weights=sample.pool_weights).only(is_judged)
    unjudged = sample.pool_weights * sample.is_unjudged
    if len(judged.weights) < FEWEST or unjudged.sum() > judged.weights.sum() / 2:
        return found | {"accuracy": None, "accuracy_interval": None, "classes": {}}

    held_out = float(np.average(sample.is_learnt[is_judged], weights=judged.weights))
    accuracy = estimate_accuracy(judged, unaudited + unjudged.sum())
    precision = estimate_precision(judged, widened(new_predicted, len(sample.classes)) + sample.strays + unjudged.sum())
    recall = estimate_recall(judged, unaudited + unjudged @ everything.truth)
    classes = {
        name: {
            "documents": int(judged.truth[:, at].sum()),
            **_figure("precision", precision, at, held_out),
            **_figure("recall", recall, at, held_out),
        }
        for at, name in enumerate(sample.classes)
        if name != NO_ANSWER
    }
    return found | _figure("accuracy", accuracy, 0, held_out) | {"classes": classes}
