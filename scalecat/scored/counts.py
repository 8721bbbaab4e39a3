"""Documents per class: raw, or corrected by an audit. These are the figures of `count` and `evaluate --audit`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, TypedDict

import numpy as np
from scipy import sparse

from scalecat.labels.no_answer import NO_ANSWER
from scalecat.runtime.passes import add
from scalecat.scored.audit.design import aim_mark
from scalecat.scored.audit.estimates import Estimate, Groups, estimate_counts, estimate_groups, fitted_to_totals
from scalecat.scored.audit.sample import (
    AuditSample,
    HeldOut,
    Variant,
    audited_scores,
    sample_of,
    widened,
    with_no_answer,
)
from scalecat.scored.audit.sheets import Audit, answered
from scalecat.scored.groups import (
    APART,
    JOINED,
    Change,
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
    in_regions: np.ndarray  # how many of those documents each region of the audit has


@dataclass(frozen=True)
class Tallies:
    """What one pass finds."""

    groups: dict[str, tuple]  # the fields of `Totals`
    audited: dict[int, tuple[str, np.ndarray]]  # the group and the probabilities, by position in the corpus
    copies: Counter[tuple[Variant, str]]  # the documents that have an audited text, by their variant and group
    common: Common

    def __add__(self, later: "Tallies") -> "Tallies":
        groups = joined_groups(self.groups, later.groups)
        return Tallies(groups, self.audited | later.audited, self.copies + later.copies, self.common + later.common)


def _stacked(groups: Iterable[tuple]) -> Totals:
    """Each field becomes an array with a row for each group."""
    return Totals(*map(np.array, zip(*groups)))  # type: ignore[arg-type]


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
    documents = np.ravel(groups.documents - groups.exact_documents - groups.new_documents)
    return Groups(documents, widened(groups.score_sums, len(sample.classes)), copies.tocsr())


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
    strays = np.minimum(groups.in_regions, of_regions).sum(axis=-1, keepdims=True)
    width, new = covered.value.shape[-1], np.reshape(groups.new_documents, (-1, 1))
    value = _rounded(np.atleast_2d(covered.value))
    # The audit says nothing of documents that it could not have drawn, so the interval allows them any class.
    low = np.maximum(np.minimum(np.round(covered.low), value) - strays, 0)
    high = np.maximum(np.round(covered.high), value) + strays + new
    high = np.minimum(high, np.reshape(groups.documents - groups.exact_documents, (-1, 1)))
    whole = np.array([value + widened(groups.new_predicted, width), low, high])
    return (whole + widened(groups.exact_predicted, width)).astype(int)


def _rows(classes: list[str], values: list[list[str]], groups: Totals, whole: np.ndarray | None) -> list[Summary]:
    """Without an audit, the count is the raw one."""
    rows: list[Summary] = []
    raw = widened(groups.predicted, len(classes)).tolist()
    for at, (group, documents) in enumerate(zip(values, np.ravel(groups.documents).tolist())):
        for code, name in enumerate(classes):
            count, low, high = (raw[at][code], None, None) if whole is None else whole[:, at, code].tolist()
            row: Summary = {"group": JOINED.join(group) or None, "values": group, "label": name}
            row.update(count=count, low=low, high=high, raw=raw[at][code], documents=documents)
            for key, part in ("share", count), ("share_low", low), ("share_high", high):
                row[key] = None if part is None else part / max(documents, 1)
            rows.append(row)
    return rows


def _changes(
    sample: AuditSample, chosen: np.ndarray, groups: Totals, covered: Groups, counts: np.ndarray
) -> list[Change]:
    """`chosen` marks the groups of the two sides."""
    both = Totals(*(chosen @ part for part in groups))
    by_design = estimate_groups(sample.for_counts, covered.joined(chosen))
    whole = Estimate(*_whole(by_design, both, sample.audit.strays))
    aims = {draw[0].design.aim for draw in sample.audit.draws}
    aimed = [name for name in sample.classes if aim_mark(name) in aims]
    return audited_changes(sample.classes, chosen @ counts, whole, np.ravel(both.documents), aimed)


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
        sums = []
        for part in np.ones(len(block), bool), is_new, is_exact:
            sums += [in_group @ part, in_group @ (predicted & part[:, None])]
        score_sums = in_group @ (probabilities * is_covered[:, None])
        totals = zip(*sums, score_sums, in_group @ (regions & is_covered[:, None]))
        on_sheets = [entry.row for entry in self.audit.entries] if self.audit else []
        return Tallies(dict(zip(names, totals)), audited, copies, common_texts(block, self.repeated, on_sheets))

    def sample(self, tallies: Tallies) -> AuditSample:
        assert self.audit and self.learnt
        audit, phrases = answered(self.audit), tallies.common.audited
        return sample_of(audit, self.predictor, self.learnt, tallies.audited, phrases, tallies.copies)

    def figures(self, tallies: Tallies) -> Summary:
        """What `count --json` prints."""
        by, dated, multi_label = list(self.group_by.columns), self.group_by.dated, self.predictor.classes.multi_label
        names = sorted(tallies.groups)
        corpus = Totals(*reduce(add, (tallies.groups[name] for name in names)))
        groups = _stacked(tallies.groups[name] for name in names)
        classes, answers = [*self.predictor.names, NO_ANSWER], Counter[str]()
        values = [name.split(APART) for name in names] if by else []
        compared = list(map(str, self.group_by.compare or ())) or last_two_periods(values, dated)
        chosen = sides(values, compared, dated) if compared else None
        changed: list[Change] = []
        whole = of_groups = audited = plan = None
        settled: set[int] = set()
        if self.audit and self.learnt:
            sample = self.sample(tallies)
            settled = {*sample.hashes.tolist(), *(tallies.common.audited[row] for row in sample.phrase_truth)}
            classes, strays = sample.classes, sample.audit.strays
            answers.update(sample.groups[sample.for_counts.is_first].tolist())
            covered = int(corpus.documents - corpus.exact_documents - corpus.new_documents)
            raw = widened(corpus.predicted - corpus.exact_predicted - corpus.new_predicted, len(classes))
            total = estimate_counts(
                sample.for_counts, covered, widened(corpus.score_sums, len(classes)), raw, multi_label
            )
            # The label of a phrase holds for all its documents.
            exact = widened(groups.exact_predicted, len(classes))
            exact += tallies.common.moves(sample.phrase_truth, names, len(classes))
            corpus, groups = corpus._replace(exact_predicted=exact.sum(axis=0)), groups._replace(exact_predicted=exact)
            whole = _whole(total, corpus, strays)
            audited = audited_scores(sample, int(corpus.new_documents), corpus.new_predicted)
            audited["multi_label"] = multi_label
            plan = _plan(audited, covered, width=int((whole[2] - whole[1]).max()))
            if by:
                by_group = _covered(groups, names, tallies, sample)
                fitted = fitted_to_totals(sample.for_counts, by_group, total.value, multi_label)
                of_groups = _whole(fitted, groups, strays)
                if chosen is not None:
                    changed = _changes(sample, chosen, groups, by_group, of_groups[0])
        elif chosen is not None:
            changed = raw_changes(classes, chosen @ groups.predicted / (chosen @ groups.documents)[:, None])
        totals = _rows(classes, [[]], _stacked([corpus]), whole)
        rows = _rows(classes, values, groups, of_groups)
        if not any(row["label"] == NO_ANSWER and (row["raw"] or row["count"]) for row in totals):
            totals, rows = ([row for row in table if row["label"] != NO_ANSWER] for table in (totals, rows))
            changed = [change for change in changed if change["label"] != NO_ANSWER]
        return {
            "documents": int(corpus.documents),
            "corrected": audited is not None,
            "by": by[0] if len(by) == 1 else by or None,
            "period": self.group_by.period,
            "date_format": self.group_by.date_format,
            "dated": dated,
            "counts": rows if by else totals,
            "totals": totals,
            "groups": [
                Group(group=JOINED.join(group), values=group, documents=int(size), audited=answers[name])
                for name, group, size in zip(names, values, np.ravel(groups.documents))
            ],
            "compared": compared,
            "changes": changed,
            "plan": plan,
            "audit": audited,
            "common_texts": tallies.common.unlabeled(self.predictor.names, settled),
        }
