"""Documents per class: raw, or corrected by an audit. These are the figures of `count` and `evaluate --audit`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypedDict

import numpy as np
from scipy import sparse

from scalecat.labels.no_answer import NO_ANSWER
from scalecat.scored.audit.design import aim_mark
from scalecat.scored.audit.estimates import Estimate, Groups, estimate_counts, estimate_groups, fitted_to_totals
from scalecat.scored.audit.sample import AuditSample, HeldOut, Variant, widened, with_no_answer
from scalecat.scored.audit.sheets import Audit, answered
from scalecat.scored.groups import (
    APART,
    JOINED,
    GroupBy,
    audited_changes,
    groups_in,
    joined_groups,
    last_two_periods,
    raw_changes,
    sides,
)
from scalecat.scored.phrases import Common, common_texts
from scalecat.scored.pile import Predictor, ScoredBlock
from scalecat.store.declared import Summary

# An audit stands for the covered documents. New ones came after every audit, and exact ones have a text that says
# nothing, so they need no audit.
COVERED, NEW, EXACT = range(3)


class Count(TypedDict):
    """Of one class in one group, or in the whole corpus. Without an audit there are no intervals."""

    group: str | None
    values: list[str]
    label: str
    count: int
    low: int | None
    high: int | None
    raw: int
    documents: int
    share: float
    share_low: float | None
    share_high: float | None


class Group(TypedDict):
    group: str
    values: list[str]
    documents: int
    audited: int


class Totals(NamedTuple):
    """Each field has a row for each group. The last class is `(no answer)`."""

    documents: np.ndarray  # shape (groups, kinds)
    predicted: np.ndarray  # shape (groups, kinds, classes)
    score_sums: np.ndarray  # of the covered documents' probabilities
    in_regions: np.ndarray  # how many of those documents each region of the audit has

    def joined(self, chosen: np.ndarray | None = None) -> "Totals":
        """One group for each row of `chosen`, which marks its parts. By default it is the whole corpus."""
        chosen = np.ones((1, len(self.documents)), int) if chosen is None else chosen
        return Totals(*(np.tensordot(chosen, field, 1) for field in self))


@dataclass(frozen=True)
class Tallies:
    """What one pass finds."""

    groups: dict[str, tuple]  # each group's row of `Totals`
    audited: dict[int, tuple[str, np.ndarray]]  # the group and the probabilities, by position in the corpus
    copies: Counter[tuple[Variant, str]]  # the documents that have an audited text, by their variant and group
    common: Common

    def __add__(self, later: "Tallies") -> "Tallies":
        groups = joined_groups(self.groups, later.groups)
        return Tallies(groups, self.audited | later.audited, self.copies + later.copies, self.common + later.common)


def _covered(groups: Totals, names: list[str], tallies: Tallies, sample: AuditSample) -> Groups:
    """The documents of each group that the audit stands for."""
    place = {name: at for at, name in enumerate(names)}
    rows_of: dict[Variant, list[int]] = {}
    for row, variant in enumerate(sample.variants):
        rows_of.setdefault(variant, []).append(row)
    copies = sparse.dok_matrix((len(names), len(sample.variants)))
    for (variant, group), times in tallies.copies.items():
        for row in rows_of.get(variant, ()):
            copies[place[group], row] = times / len(rows_of[variant])  # Rows that have one text share its copies.
    return Groups(groups.documents[:, COVERED], groups.score_sums, copies.tocsr())


def _rounded(counts: np.ndarray) -> np.ndarray:
    """Each class's counts still add up to its total. The groups that have lost most so far are rounded up."""
    rounded, lost = np.floor(counts.round(6)), np.zeros(len(counts))
    for code, fractions in enumerate((counts - rounded).T):
        lost += fractions
        raised = np.argsort(np.where(fractions > 1e-6, -lost, np.inf))[: round(fractions.sum())]
        rounded[raised, code] += 1
        lost[raised] -= 1
    return rounded


def _whole(covered: Estimate, groups: Totals, of_regions: np.ndarray) -> np.ndarray:
    """Counts, lows and highs in whole numbers, with the documents that the audit does not stand for.

    `of_regions` are the `Audit.strays`. A group can have only those of the regions that it has documents in.
    """
    strays = np.minimum(groups.in_regions, of_regions).sum(axis=1, keepdims=True)
    value = _rounded(np.atleast_2d(covered.value))
    # The audit says nothing of documents that it could not have drawn, so the interval allows them any class.
    low = np.maximum(np.minimum(np.round(covered.low), value) - strays, 0)
    high = np.minimum(np.maximum(np.round(covered.high), value) + strays, groups.documents[:, [COVERED]])
    whole = np.array([value + groups.predicted[:, NEW], low, high + groups.documents[:, [NEW]]])
    return (whole + groups.predicted[:, EXACT]).astype(int)


def _rows(
    classes: list[str], values: list[list[str]], groups: Totals, whole: np.ndarray | None = None
) -> list[Summary]:
    """Without an audit, the count is the raw one."""
    rows: list[Summary] = []
    raw = widened(groups.predicted.sum(axis=1), len(classes)).tolist()
    for at, (group, documents) in enumerate(zip(values, groups.documents.sum(axis=1).tolist())):
        for code, name in enumerate(classes):
            count, low, high = (raw[at][code], None, None) if whole is None else whole[:, at, code].tolist()
            row: Summary = {"group": JOINED.join(group) or None, "values": group, "label": name}
            row.update(count=count, low=low, high=high, raw=raw[at][code], documents=documents)
            for key, part in ("share", count), ("share_low", low), ("share_high", high):
                row[key] = None if part is None else part / max(documents, 1)
            rows.append(row)
    return rows


def _plan(audited: Summary, documents: int, width: int) -> Summary | None:
    """None if more answers cannot halve the widest interval's `width`: it is 0, or due to unaudited documents."""
    answers = audited["documents"]
    if width <= 2 * audited["not_covered"] or answers >= documents:
        return None
    # The variance of a sample is in proportion to 1 / answers - 1 / documents.
    wanted = ((width / 2 - audited["not_covered"]) / (width - audited["not_covered"])) ** 2
    needed = 1 / (wanted * (1 / answers - 1 / documents) + 1 / documents)
    return {"answers": answers, "more_to_halve": int(np.ceil(needed)) - answers}


@dataclass(frozen=True)
class Counting:
    """A count in two steps: a pass that reads no label of the audit, and then the figures, which need no pass.

    So other questions can share the pass, and the labelling page has new figures after each answer.
    """

    predictor: Predictor
    group_by: GroupBy = GroupBy()
    audit: Audit | None = None  # with its unanswered rows
    learnt: HeldOut | None = None
    repeated: Sequence[int] = ()  # the hashes of the corpus's much-repeated texts

    def with_audit(self, audit: Audit, held_out: Mapping[str, np.ndarray] | None) -> "Counting":
        """`held_out` is the model's. See `HeldOut.of`."""
        return replace(self, audit=audit, learnt=HeldOut.of(audit, self.predictor, held_out))

    def tally(self, block: ScoredBlock) -> Tallies:
        """A question for the scored corpus."""
        names, codes = groups_in(block.records)
        is_missing, is_exact = block.answers.is_missing, block.answers.says_nothing
        predicted, probabilities = block.predicted, with_no_answer(block.probabilities, is_missing)
        is_new, regions = np.zeros(len(block), bool), np.zeros((len(block), 0), bool)
        audited: dict[int, tuple[str, np.ndarray]] = {}
        copies: Counter[tuple[Variant, str]] = Counter()
        if self.audit and self.learnt:
            probabilities = self.learnt.fair_probabilities(block)
            is_new = self.audit.coverage.is_new(block.rows) & ~is_exact
            regions = self.audit.coverage.in_regions(block.rows)
            for row in np.flatnonzero(np.isin(block.rows, [entry.row for entry in self.audit.entries]) & ~is_exact):
                audited[int(block.rows[row])] = names[codes[row]], probabilities[row].copy()
        is_covered = ~(is_new | is_exact)
        if self.audit and (self.group_by.columns or self.predictor.column):
            hashes = np.array([entry.text_hash for entry in self.audit.entries], np.uint64)
            at = np.flatnonzero(is_covered & np.isin(block.hashes, hashes))
            said = [tuple(np.flatnonzero(row).tolist()) if self.predictor.column else () for row in predicted[at]]
            copies.update(zip(zip(block.hashes[at].tolist(), said), (names[code] for code in codes[at])))

        in_group = sparse.csr_matrix((np.ones(len(block), int), (codes, np.arange(len(block)))))
        kinds = is_covered, is_new, is_exact
        documents = in_group @ np.column_stack(kinds)
        by_class = np.stack([in_group @ (predicted & is_kind[:, None]) for is_kind in kinds], axis=1)
        covered = in_group.multiply(is_covered)
        totals = zip(documents, by_class, covered @ probabilities, covered @ regions)
        on_sheets = [entry.row for entry in self.audit.entries] if self.audit else []
        return Tallies(dict(zip(names, totals)), audited, copies, common_texts(block, self.repeated, on_sheets))

    def sample(self, tallies: Tallies) -> AuditSample:
        assert self.audit and self.learnt
        audit, phrases = answered(self.audit), tallies.common.audited
        return AuditSample(audit, self.predictor, self.learnt, tallies.audited, phrases, tallies.copies)

    def figures(self, tallies: Tallies) -> Summary:
        """What `count --json` prints."""
        by, dated, names = list(self.group_by.columns), self.group_by.dated, sorted(tallies.groups)
        groups = Totals(*map(np.array, zip(*(tallies.groups[name] for name in names))))
        values = [name.split(APART) for name in names] if by else []
        compared = list(map(str, self.group_by.compare or ())) or last_two_periods(values, dated)
        chosen = sides(values, compared, dated) if compared else None
        classes, sizes = [*self.predictor.names, NO_ANSWER], groups.documents.sum(axis=1)
        figures: Summary = {
            "documents": int(sizes.sum()),
            "corrected": self.audit is not None,
            "by": by[0] if len(by) == 1 else by or None,
            "period": self.group_by.period,
            "date_format": self.group_by.date_format,
            "dated": dated,
            "counts": _rows(classes, values, groups),
            "totals": _rows(classes, [[]], groups.joined()),
            "groups": [
                Group(group=JOINED.join(group), values=group, documents=size, audited=0)
                for group, size in zip(values, sizes.tolist())
            ],
            "compared": compared,
            "changes": [],
            "plan": None,
            "audit": None,
            "common_texts": tallies.common.unlabeled(self.predictor.names, settled=()),
        }
        if self.audit:
            self._correct(figures, tallies, groups, chosen)
        elif chosen is not None:
            figures["changes"] = raw_changes(classes, chosen @ groups.predicted.sum(axis=1) / (chosen @ sizes)[:, None])
        if not any(row["label"] == NO_ANSWER and (row["raw"] or row["count"]) for row in figures["totals"]):
            for key in "counts", "totals", "changes":
                figures[key] = [row for row in figures[key] if row["label"] != NO_ANSWER]
        return figures if by else figures | {"counts": figures["totals"]}

    def _correct(self, figures: Summary, tallies: Tallies, raw: Totals, chosen: np.ndarray | None) -> None:
        """Put the audit's figures in the place of the raw ones. `chosen` marks the groups of two compared sides."""
        sample, names, multi_label = self.sample(tallies), sorted(tallies.groups), self.predictor.classes.multi_label
        classes, strays, width = sample.classes, sample.audit.strays, len(sample.classes)
        groups = raw._replace(predicted=widened(raw.predicted, width), score_sums=widened(raw.score_sums, width))
        # The label of a phrase holds for all its documents.
        groups.predicted[:, EXACT] += tallies.common.moves(sample.phrase_truth, names, width)
        settled = {*sample.hashes.tolist(), *(tallies.common.audited[row] for row in sample.phrase_truth)}
        figures["common_texts"] = tallies.common.unlabeled(self.predictor.names, settled)

        documents, predicted, score_sums, _ = (field.sum(axis=0) for field in groups)
        total = estimate_counts(sample.for_counts, documents[COVERED], score_sums, predicted[COVERED], multi_label)
        whole = _whole(total, groups.joined(), strays)
        figures["totals"] = _rows(classes, [[]], raw.joined(), whole)
        figures["audit"] = sample.scores(int(documents[NEW]), predicted[NEW]) | {"multi_label": multi_label}
        figures["plan"] = _plan(figures["audit"], documents[COVERED], width=int((whole[2] - whole[1]).max()))
        if not figures["groups"]:
            return
        covered = _covered(groups, names, tallies, sample)
        whole = _whole(fitted_to_totals(sample.for_counts, covered, total.value, multi_label), groups, strays)
        figures["counts"] = _rows(classes, [group["values"] for group in figures["groups"]], raw, whole)
        for name, group in zip(names, figures["groups"]):
            group["audited"] = sample.rows_by_group[name]
        if chosen is not None:
            both = groups.joined(chosen)
            by_design = Estimate(*_whole(estimate_groups(sample.for_counts, covered.joined(chosen)), both, strays))
            aims = {draw[0].design.aim for draw in sample.audit.draws}
            aimed = [name for name in classes if aim_mark(name) in aims]
            figures["changes"] = audited_changes(
                classes, chosen @ whole[0], by_design, both.documents.sum(axis=1), aimed
            )
