"""Documents per class: raw, or corrected by an audit. These are the figures of `count` and `evaluate --audit`."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from scalecat.labels.no_answer import NO_ANSWER
from scalecat.runtime.passes import add
from scalecat.scored.audit.estimates import estimate_counts
from scalecat.scored.audit.sample import Learnt, Sample, sample_of, widened, with_no_answer
from scalecat.scored.audit.scores import audited_scores
from scalecat.scored.audit.sheets import Audit
from scalecat.scored.groups import GROUP, MOST_GROUPS, too_many_groups
from scalecat.scored.pile import Predictor, ScoredBlock
from scalecat.store.declared import Summary


class Totals(NamedTuple):
    """Of one group. The last class is `(no answer)`.

    The exact documents are those whose text says nothing. Of the others, the new ones came after every audit.
    """

    documents: int
    predicted: np.ndarray  # documents per class
    new_documents: int
    new_predicted: np.ndarray
    exact_documents: int
    exact_predicted: np.ndarray
    score_sums: np.ndarray  # the probabilities of all but the new and the exact documents


def _together(parts: Iterable[Totals]) -> Totals:
    return Totals(*reduce(add, parts))


@dataclass(frozen=True)
class Counts:
    """What one pass finds."""

    groups: dict[str, Totals]
    audited: dict[int, tuple[str, np.ndarray]]  # the group and the probabilities, by position in the pile

    def __add__(self, later: "Counts") -> "Counts":
        groups = self.groups | later.groups
        if len(groups) > MOST_GROUPS:
            raise too_many_groups()
        for name in self.groups.keys() & later.groups.keys():
            groups[name] = _together([self.groups[name], later.groups[name]])
        return Counts(groups, self.audited | later.audited)


def counts(audit: Audit | None, learnt: Learnt | None, block: ScoredBlock) -> Counts:
    """A question for the scored pile."""
    names = block.records[GROUP].combine_chunks() if GROUP in block.records.column_names else pa.repeat("", len(block))
    groups = names.dictionary_encode()
    if len(groups.dictionary) > MOST_GROUPS:
        raise too_many_groups()
    is_missing, is_exact, _ = block.answers
    probabilities = learnt.fair_probabilities(block) if learnt else with_no_answer(block.probabilities, is_missing)
    is_new = audit.coverage.is_new(block.rows) & ~is_exact if audit else np.zeros(len(block), bool)
    at = np.flatnonzero(np.isin(block.rows, [entry.row for entry in audit.entries] if audit else []) & ~is_exact)

    members = sparse.csr_matrix((np.ones(len(block)), (groups.indices.to_numpy(), np.arange(len(block)))))
    given = with_no_answer(block.outcome.given, is_missing)
    parts = [
        members @ part
        for part in (np.ones(len(block)), given, is_new, given & is_new[:, None], is_exact, given & is_exact[:, None])
    ]
    totals = map(
        Totals, *(part.astype(int) for part in parts), members @ (probabilities * ~(is_new | is_exact)[:, None])
    )
    audited = {int(block.rows[row]): (names[row].as_py(), probabilities[row].copy()) for row in at}
    return Counts(dict(zip(groups.dictionary.to_pylist(), totals)), audited)


def _rows(predictor: Predictor, totals: Totals, sample: Sample | None, group: str | None) -> list[Summary]:
    """Where there is no interval, the count is the raw one."""
    classes = sample.classes if sample else [*predictor.names, NO_ANSWER]
    rows: list[Summary] = [
        {"group": group, "label": name, "count": int(raw), "low": None, "high": None, "raw": int(raw)}
        for name, raw in zip(classes, widened(totals.predicted, len(classes)))
    ]
    uncertain = totals.documents - totals.exact_documents
    if sample is None or 0 < totals.new_documents == uncertain:
        return rows
    covered, inside = uncertain - totals.new_documents, None if group is None else sample.groups == group
    sums = widened(totals.score_sums, len(classes))
    value, low, high = estimate_counts(sample.for_counts, covered, sums, predictor.classes.multi_label, inside)
    # The audit says nothing of documents that it could not have drawn, so the interval allows them any class.
    value = value + widened(totals.new_predicted, len(classes))
    low = np.maximum(low - sample.strays, 0)
    high = np.minimum(high + sample.strays + totals.new_documents, uncertain)
    exact = widened(totals.exact_predicted, len(classes))
    for row, *figures in zip(rows, *(exact + np.round([value, low, high], 6))):
        if not np.isnan(figures[0]):
            row.update(count=round(figures[0]), low=int(np.floor(figures[1])), high=int(np.ceil(figures[2])))
    return rows


def figures(
    found: Counts, predictor: Predictor, audit: Audit | None, learnt: Learnt | None, by: str | None, period: str | None
) -> Summary:
    """What `count --json` prints. `audit` has only answered rows."""
    sample = sample_of(audit, predictor, learnt, found.audited) if audit and learnt else None
    by_group = dict(sorted(found.groups.items()))
    pile = _together(by_group.values())
    totals, rows, groups = _rows(predictor, pile, sample, None), [], []
    for group, own in by_group.items() if by else []:
        rows += _rows(predictor, own, sample, group)
        audited = int((sample.for_counts.is_first & (sample.groups == group)).sum()) if sample else 0
        too_small = sample is not None and rows[-1]["low"] is None
        groups.append({"group": group, "documents": int(own.documents), "audited": audited, "too_small": too_small})
    if not any(row["label"] == NO_ANSWER and (row["raw"] or row["count"]) for row in totals):
        totals, rows = ([row for row in own if row["label"] != NO_ANSWER] for own in (totals, rows))
    return {
        "documents": int(pile.documents),
        "corrected": sample is not None,
        "by": by,
        "period": period,
        "counts": rows if by else totals,
        "totals": totals,
        "groups": groups,
        "audit": audited_scores(sample, int(pile.new_documents), pile.new_predicted) if sample else None,
    }
