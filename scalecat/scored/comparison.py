"""Which of two models is better. Both are judged on the same documents, so only their disagreements add noise."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress

import numpy as np
import pandas as pd
from scipy import sparse

from scalecat.errors import unwarned
from scalecat.labels.no_answer import NO_ANSWER
from scalecat.scored.audit.estimates import FEWEST, Estimate, WeightedRows, Z, divide, estimate_total, step_among
from scalecat.scored.audit.sample import FEWER_ERRORS, AuditSample, HeldOut
from scalecat.scored.counts import Counting, Tallies
from scalecat.scored.pile import Predictor, ScoredBlock, classes_in, most_specific, parents_of
from scalecat.scored.survey import class_matrix
from scalecat.sources.label_sets import shown, stored_set
from scalecat.store.declared import Summary

EXAMPLES = 10  # of changed answers


def estimate_difference(sample: WeightedRows, gains: sparse.csr_matrix, among: sparse.csr_matrix) -> Estimate:
    """The mean of paired `gains`, which are 1, 0 or -1. Both matrices have a row for each figure.

    The variance allows for one more gain and one more loss (Bonett and Price, 2012), since a sample may show none.
    """
    weights, spreads = sample
    total = among @ weights
    mean = divide(gains @ weights, total)
    variance = abs(gains) @ spreads - 2 * mean * (gains @ spreads) + mean**2 * (among @ spreads)
    step = step_among(sample, np.ravel(abs(gains).sum(axis=0)) > 0)
    margin = Z * divide(np.sqrt(np.maximum(variance, 0) + 2 * step**2), total)
    return Estimate(mean, np.maximum(mean - margin, -1), np.minimum(mean + margin, 1))


def _worse_classes(rows: pd.DataFrame, sample: WeightedRows) -> list[Summary]:
    """Those whose recall or F1 fell. The clearest loss of recall comes first."""
    names = sorted({name for label in rows["truth"] for name in classes_in(label)} - {NO_ANSWER})
    truth, new, old = (class_matrix(rows[side], names) for side in ("truth", "new", "old"))
    change = estimate_difference(sample, truth.multiply(new - old), truth)
    table = pd.DataFrame({"label": names, "difference": change.value, "low": change.low, "high": change.high})
    f1, members = [], truth @ sample.weights
    for prefix, predicted in ("", new), ("old_", old):
        hits, claimed = truth.multiply(predicted) @ sample.weights, predicted @ sample.weights
        table[f"{prefix}recall"] = hits / members
        table[f"{prefix}precision"] = pd.Series(divide(hits, claimed), dtype=object).where(claimed > 0, None)
        f1.append(2 * hits / (members + claimed))
    return table[(change.value < 0) | (f1[0] < f1[1])].sort_values(["high", "label"]).to_dict("records")


def _paired_scores(rows: pd.DataFrame, unknown: float) -> Summary:
    """The interval allows any outcome for `unknown` more documents."""
    sample = WeightedRows(rows["weight"].to_numpy(float), rows["spread"].to_numpy(float))
    is_right = {side: (rows[side] == rows["truth"]).to_numpy(int) for side in ("new", "old")}
    accuracy = {side: float(np.average(right, weights=sample.weights)) for side, right in is_right.items()}
    gains, everything = sparse.csr_matrix(is_right["new"] - is_right["old"]), sparse.csr_matrix(np.ones(len(rows)))
    difference, low, high = (float(part[0]) for part in estimate_difference(sample, gains, everything))
    # Held-out answers are a little worse than the model's own.
    high += np.average(rows["new_held_out"], weights=sample.weights) * FEWER_ERRORS * (1 - accuracy["new"])
    low -= np.average(rows["old_held_out"], weights=sample.weights) * FEWER_ERRORS * (1 - accuracy["old"])
    unknown /= unknown + sample.weights.sum()
    return {
        "difference": difference,
        "low": max(float(low - unknown * (1 + low)), -1),
        "high": min(float(high + unknown * (1 - high)), 1),
        "accuracy": accuracy["new"],
        "old_accuracy": accuracy["old"],
        "worse": _worse_classes(rows, sample),
    }


@dataclass(frozen=True)
class Comparing:
    """A comparison in two steps, like `Counting`. It goes by the audit if there is one, and else by the labels."""

    counting: Counting  # of the new model. Its predictor has the old one as `against`
    old_learnt: HeldOut | None

    @classmethod
    def of(cls, counting: Counting, old_held_out: Mapping[str, np.ndarray] | None) -> "Comparing":
        audit, old = counting.audit, counting.predictor.against
        return cls(counting, HeldOut.of(audit, old, old_held_out) if audit and old else None)

    @property
    def predictor(self) -> Predictor:
        return self.counting.predictor

    def tally(self, block: ScoredBlock) -> dict[str, object]:
        """A question for the scored corpus. A row's `key` is its label, or in an audit the hash of its text."""
        is_trained_on = block.is_trained_on | block.against.is_trained_on
        audit, learnt = self.counting.audit, self.counting.learnt
        if audit and learnt and self.old_learnt:
            hashes = np.array([entry.text_hash for entry in audit.entries], np.uint64)
            is_judged = np.isin(block.hashes, hashes) & ~audit.coverage.is_new(block.rows)
            new, old = learnt.fair_answers(block), self.old_learnt.fair_answers(block.against)
            keys, limit = block.hashes, len(hashes)
        else:
            is_judged = block.has_label & ~is_trained_on
            new, old = block.predicted, block.against.predicted
            keys, limit = block.records["label"].to_numpy(), EXAMPLES
        new, old = self.predictor.comparable(new, old)
        at = np.flatnonzero(is_judged)
        # Changed answers that have a label are shown before any that have none.
        priorities = np.where(new != old, block.hashes / 2.0**64 + ~is_judged, np.inf)
        return {
            "answers": Counter(zip(keys[at].tolist(), new[at], old[at])),
            "examples": block.sample(limit, priorities, text=block.excerpts, label=keys, old=old, new=new),
            "changed": int((new != old).sum()),
            "trained_on": int(is_trained_on.sum()),
        }

    def _truth(self, labels: Iterable[Sequence[str]]) -> list[str]:
        """Stored sets like those of `Predictor.comparable`. A parent that another label lies within is dropped."""
        shared_name, parents = cache(self.predictor.shared_name), set(parents_of(self.predictor.names))
        return [stored_set(map(shared_name, most_specific(names, parents))) for names in labels]

    def _labelled_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """As in `survey`, a label that stops at a parent is left out."""
        parents = set(parents_of(self.predictor.names))
        rows["truth"] = self._truth(map(classes_in, rows["key"]))
        rows = rows[np.array([parents.isdisjoint(classes_in(label)) for label in rows["truth"]], bool)]
        return rows.assign(weight=rows["documents"], spread=rows["documents"], new_held_out=False, old_held_out=False)

    def _audited_rows(self, rows: pd.DataFrame, sample: AuditSample, trained_on: int) -> tuple[pd.DataFrame, float]:
        """The rows that can judge both models, and how many documents are left without a judge."""
        assert self.old_learnt and self.predictor.against
        hashes, learnt = sample.hashes, self.old_learnt
        is_held_out = np.isin(hashes, learnt.hashes[learnt.is_held_out])
        is_flattered = np.isin(hashes, self.predictor.against.trained_hashes) & ~is_held_out
        is_flattered |= sample.is_unjudged
        weighted = WeightedRows(sample.pool_weights, sample.for_counts.spreads)
        # Rows that were learnt from the sheet itself stand for more documents than the models were trained on.
        unknown = max(0.0, float(estimate_total(weighted, is_flattered, is_flattered).low) - trained_on)
        audited = pd.DataFrame(
            {
                "key": hashes,
                "truth": self._truth(list(compress(sample.classes, row)) for row in sample.for_counts.truth),
                "weight": weighted.weights,
                "spread": weighted.spreads,
                "new_held_out": sample.is_learnt,
                "old_held_out": is_held_out,
            }
        )
        rows = rows.astype({"key": np.uint64})
        # Copies of a text share its weight, since a column may give them different answers.
        rows["part"] = rows["documents"] / rows.groupby("key")["documents"].transform("sum")
        rows = rows.merge(audited[~is_flattered & (weighted.weights > 0)], on="key")
        return rows.assign(weight=rows["weight"] * rows["part"], spread=rows["spread"] * rows["part"]), unknown

    def figures(self, tallies: Mapping, counted: Tallies, audited: Summary | None) -> Summary:
        """What `evaluate --json` prints under `against`. The difference is None if no label can judge both models.

        `counted` and `audited` are the tallies of the count, and its scores by the audit.
        """
        answers = [(*answer, documents) for answer, documents in sorted(tallies["answers"].items())]
        rows = pd.DataFrame(answers, columns=["key", "new", "old", "documents"], dtype=object)
        rows = rows.astype({"documents": int})
        if audited:
            with unwarned():  # The count has warned of the sheets already.
                rows, unknown = self._audited_rows(rows, self.counting.sample(counted), tallies["trained_on"])
        else:
            rows, unknown = self._labelled_rows(rows), 0
        # To tell that a non-answer is one is too easy to count.
        rows = rows[(rows[["truth", "new", "old"]] != stored_set([NO_ANSWER])).any(axis=1)]
        documents = int(rows["key"].nunique() if audited else rows["documents"].sum())
        scores: Summary = dict.fromkeys(("difference", "low", "high", "accuracy", "old_accuracy")) | {"worse": []}
        if documents >= (FEWEST if audited else 1) and unknown <= rows["weight"].sum() / 2:
            scores = _paired_scores(rows, unknown + (audited["not_covered"] if audited else 0))

        truth = dict(zip(rows["key"].tolist(), map(shown, rows["truth"])))
        fields = zip(*(tallies["examples"][name][:EXAMPLES].tolist() for name in ("id", "text", "label", "old", "new")))
        examples = [
            {"id": id_, "text": text, "label": truth.get(key), "old": shown(old), "new": shown(new)}
            for id_, text, key, old, new in fields
        ]
        sizes = {"documents": documents, "changed": tallies["changed"], "trained_on": tallies["trained_on"]}
        return scores | sizes | {"examples": examples}
