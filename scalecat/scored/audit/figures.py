"""What `count` and `evaluate --audit` return."""

from dataclasses import dataclass

import numpy as np

from scalecat.scored.audit.estimates import (
    FEWEST,
    Audited,
    Estimate,
    estimate_accuracy,
    estimate_counts,
    estimate_precision,
    estimate_recall,
)
from scalecat.scored.audit.pile import Drawn, Pile, Tally
from scalecat.scored.audit.sheet import truth_of
from scalecat.store.declared import Summary


def _widened(numbers: np.ndarray, width: int) -> np.ndarray:
    """With zeros for the classes that the model does not know."""
    return np.pad(numbers, [(0, 0)] * (numbers.ndim - 1) + [(0, width - numbers.shape[-1])])


@dataclass(frozen=True)
class Audit:
    classes: list[str]
    sample: Audited
    groups: np.ndarray
    trained_on: np.ndarray

    @classmethod
    def of(cls, pile: Pile, drawn: Drawn, labels: list[str]) -> "Audit":
        size = len(labels)
        classes, truth = truth_of(labels, pile.judge.classes, pile.judge.multi_label)
        probabilities = drawn.probabilities[:size]
        said = (_widened(part, len(classes)) for part in (probabilities, pile.judge.predicted(probabilities)))
        sample = Audited(drawn.weights(size), next(said), next(said), truth)
        return cls(classes, sample, drawn.groups[:size], drawn.trained_on[:size])


def _counts(pile: Pile, tally: Tally, audit: Audit | None, group: str | None) -> list[Summary]:
    """Where there is no interval, the count is the raw one."""
    classes = audit.classes if audit else pile.judge.classes
    rows: list[Summary] = [
        {"group": group, "label": name, "count": int(raw), "low": None, "high": None, "raw": int(raw)}
        for name, raw in zip(classes, _widened(tally.predicted, len(classes)))
    ]
    if audit:
        sums, inside = _widened(tally.score_sums, len(classes)), None if group is None else audit.groups == group
        found = estimate_counts(audit.sample, tally.documents, sums, pile.judge.multi_label, inside)
        for row, value, low, high in zip(rows, *np.round(found, 6)):
            if not np.isnan(value):
                row.update(count=round(value), low=int(np.floor(low)), high=int(np.ceil(high)))
    return rows


def _figure(name: str, estimate: Estimate, at: int) -> Summary:
    value, low, high = (float(part[at]) for part in estimate)
    if np.isnan(value):
        return {name: None, f"{name}_interval": None}
    return {name: value, f"{name}_interval": [low, high]}


def _scores(audit: Audit) -> Summary:
    """Of the documents that the model was not trained on."""
    sample = audit.sample.only(~audit.trained_on)
    found: Summary = {"documents": len(audit.groups), "trained_on": int(audit.trained_on.sum())}
    if len(sample.weights) < FEWEST:
        return found | {"accuracy": None, "accuracy_interval": None, "classes": {}}
    precision, recall, members = estimate_precision(sample), estimate_recall(sample), sample.truth.sum(axis=0)
    classes = {
        name: {"documents": int(members[at]), **_figure("precision", precision, at), **_figure("recall", recall, at)}
        for at, name in enumerate(audit.classes)
    }
    return found | _figure("accuracy", estimate_accuracy(sample), 0) | {"classes": classes}


def figures(pile: Pile, audit: Audit | None, by: str | None, period: str | None) -> Summary:
    totals = _counts(pile, pile.total, audit, None)
    counts, groups = [], []
    for group, tally in pile.tallies.items() if by else []:
        own = _counts(pile, tally, audit, group)
        audited = int((audit.groups == group).sum()) if audit else 0
        too_small = audit is not None and own[0]["low"] is None
        groups.append({"group": group, "documents": tally.documents, "audited": audited, "too_small": too_small})
        counts += own
    return {
        "documents": pile.total.documents,
        "corrected": audit is not None,
        "by": by,
        "period": period,
        "counts": counts if by else totals,
        "totals": totals,
        "groups": groups,
        "audit": _scores(audit) if audit else None,
    }
