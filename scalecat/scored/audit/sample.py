"""An audit's rows as a weighted sample, beside what a model says of them.

A model that has learnt from an audited row knows its answer. For such a row it is judged by its held-out
probabilities: what it would have said had it not seen that label.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from scalecat.errors import ScalecatError, warn
from scalecat.labels.no_answer import NO_ANSWER
from scalecat.scored.audit import estimates
from scalecat.scored.audit.design import classes_mark
from scalecat.scored.audit.estimates import FEWEST, Audited, Estimate
from scalecat.scored.audit.sheets import Audit, Entry, weights_of
from scalecat.scored.pile import Predictor, ScoredBlock, classes_in, depth, most_specific, parents_of
from scalecat.sources.columns import listed
from scalecat.store.declared import Summary

MOST_UNJUDGED = 0.05  # the share of the corpus that rows without held-out probabilities may stand for
FEWEST_OF_A_SPLIT = 5  # audited documents
# Held-out probabilities come from copies of the model that saw three quarters of the labels. If errors fall with the
# square root of the number of labels, which is fast, the model itself makes this share fewer.
FEWER_ERRORS = 1 - 0.75**0.5
# A text's hash, and the codes that a column gives a copy of it. A model gives all copies the same, and has none here.
Variant: TypeAlias = tuple[int, tuple[int, ...]]


@dataclass(frozen=True)
class HeldOut:
    """The audited texts whose labels a model has learnt since they were drawn, and what it would have said of them."""

    hashes: np.ndarray  # ascending
    probabilities: np.ndarray  # held out; flat where there are none
    is_held_out: np.ndarray

    @classmethod
    def of(cls, audit: Audit, predictor: Predictor, held_out: Mapping[str, np.ndarray] | None) -> "HeldOut":
        """`held_out` has the `hashes` of a model's labelled texts, and their `probabilities`."""
        unseen = [entry.text_hash for entry in audit.entries if not entry.design.was_trained_on]
        hashes, width = np.intersect1d(np.array(unseen, np.uint64), predictor.trained_hashes), len(predictor.names)
        probabilities, is_held_out = np.full((len(hashes), width), 1 / width), np.zeros(len(hashes), bool)
        if held_out is not None:
            _, ours, theirs = np.intersect1d(hashes, held_out["hashes"], return_indices=True)
            probabilities[ours], is_held_out[ours] = predictor.rolled_up(held_out["probabilities"][theirs]), True
        return cls(hashes, probabilities, is_held_out)

    def fair_probabilities(self, block: ScoredBlock) -> np.ndarray:
        """The block's probabilities and `(no answer)`, with the held-out ones for these texts and all their copies."""
        at = np.flatnonzero(np.isin(block.hashes, self.hashes))
        fair, is_missing = block.probabilities.copy(), block.answers.is_missing.copy()
        fair[at] = self.probabilities[np.searchsorted(self.hashes, block.hashes[at])]
        is_missing[at] = block.answers.is_unread[at]
        return with_no_answer(fair, is_missing)

    def fair_answers(self, block: ScoredBlock) -> np.ndarray:
        return block.predictor.decide(self.fair_probabilities(block)).given


def with_no_answer(by_class: np.ndarray, is_missing: np.ndarray) -> np.ndarray:
    """In counts, `(no answer)` is one more column after the model's classes."""
    return np.column_stack([by_class * ~is_missing[:, None], is_missing])


def _shares(audit: Audit) -> np.ndarray:
    """Per row, the share of its weight that counts.

    Draws from the same documents share them out by the fraction that each has sampled.
    """
    entries, draws = audit.entries, audit.draws
    pieces = audit.coverage.piece_of(np.array([entry.row for entry in entries]))
    is_present = np.array([entry.copies > 0 for entry in entries])
    fractions = np.zeros((len(draws), len(entries)))
    for number, draw in enumerate(draws):
        frame = draw[0].design.frame
        region = audit.coverage.region_of(frame)
        assert region is not None
        could_be_drawn = region.pieces[pieces] & is_present
        if len(region.frames) > 1:
            could_be_drawn &= [entry.design.frame == frame for entry in entries]
        fractions[number] = could_be_drawn * len(draw) / frame.documents
    draw_of_row = np.repeat(np.arange(len(draws)), list(map(len, draws)))
    return fractions[draw_of_row, np.arange(len(entries))] / np.maximum(fractions.sum(axis=0), 1e-300)


def _truth(entries: list[Entry], predictor: Predictor) -> tuple[list[str], np.ndarray, list[list[str]]]:
    """The model's classes and any that only the audit has, a boolean matrix (rows, classes), and the typed labels."""
    latest = {entry.row: str(entry.label) for entry in entries}  # a document may be on two sheets
    labels = [latest[entry.row] for entry in entries]
    typed = [classes_in(label) for label in labels]
    meant = predictor.as_truth([name for names in typed for name in names])
    parents, known = set(parents_of(predictor.names)), [*predictor.names, NO_ANSWER]
    sets = [most_specific([meant[name] for name in names], parents) for names in typed]
    if vague := [(entry, name) for entry, names in zip(entries, sets) for name in names if name in parents]:
        entry, name = min(vague, key=lambda pair: depth(pair[1]))
        raise ScalecatError(
            f"{entry.sheet} has labels that name only a parent, such as {name!r} for the id {entry.id!r}. "
            f"Give --level {depth(name)}, or label the ids {listed([row.id for row, _ in vague])} in full."
        )
    classes = [*known, *sorted({name for names in sets for name in names} - set(known))]
    column, truth = {name: at for at, name in enumerate(classes)}, np.zeros((len(entries), len(classes)), bool)
    for row, names in enumerate(sets):
        truth[row, [column[name] for name in names]] = True
    return classes, truth, typed


def _check_for_splits(entries: list[Entry], typed: list[list[str]], sample: Audited, predictor: Predictor) -> None:
    """A class that is newer than the sheet and takes over one of its labels would be counted as empty."""
    if predictor.column or all(entry.design.classes == classes_mark(predictor.leaves.names) for entry in entries):
        return
    meant = predictor.meant([name for names in typed for name in names])
    for code, new in enumerate(predictor.names):
        claimed = np.flatnonzero(sample.predicted[:, code])
        if sample.truth[:, code].any() or len(claimed) < FEWEST_OF_A_SPLIT or new == predictor.classes.other:
            continue
        for old, times in Counter(meant[name] for row in claimed for name in typed[row]).most_common(1):
            if times < 0.8 * len(claimed):
                continue
            problem = (
                f"{entries[0].sheet} seems older than the class {new!r}: no row has that label, and the model gives "
                f"it to {times:,} rows labelled {old!r}. If {old!r} was split, relabel all the rows that have it."
            )
            if old in predictor.names:  # the model may also simply be wrong
                warn(problem)
            else:
                raise ScalecatError(f"{problem} If it was renamed, train with --rename OLD=NEW.")


def widened(numbers: np.ndarray, width: int) -> np.ndarray:
    """With zeros for the classes that the model does not know."""
    return np.pad(numbers, [(0, 0)] * (numbers.ndim - 1) + [(0, width - numbers.shape[-1])])


def _by_variant(
    entries: list[Entry], is_used: np.ndarray, copies: Counter[tuple[Variant, str]], predictor: Predictor
) -> Iterator[tuple[int, Variant, float]]:
    """Each entry's place, once for each prediction among the copies of its text, with the share of those copies."""
    by_text = defaultdict[int, Counter[Variant]](Counter)
    for (variant, _), documents in sorted(copies.items()):
        by_text[variant[0]][variant] += documents
    for at in np.flatnonzero(is_used).tolist():
        text = entries[at].text_hash
        variants = by_text[text] if predictor.column else Counter[Variant]([(text, ())])
        yield from ((at, variant, documents / variants.total()) for variant, documents in variants.items())


def _figure(name: str, estimate: Estimate, at: int, held_out: float) -> Summary:
    """`held_out` is the share of the sample that was judged by held-out probabilities."""
    value, low, high = (float(part[at]) for part in estimate)
    if np.isnan(value):
        return {name: None, f"{name}_interval": None}
    return {name: value, f"{name}_interval": [low, high + held_out * FEWER_ERRORS * (1 - high)]}


class AuditSample:
    """`audit` has only answered rows. `said` has their groups and fair probabilities, by position in the corpus.

    It lacks the texts that say nothing, which are counted exactly. `phrases` has the positions of those with words.
    `copies_seen` counts the documents that have an audited text, by variant and group.
    """

    def __init__(
        self,
        audit: Audit,
        predictor: Predictor,
        learnt: HeldOut,
        said: Mapping[int, tuple[str, np.ndarray]],
        phrases: Container[int],
        copies_seen: Counter[tuple[Variant, str]],
    ) -> None:
        shares = _shares(audit) * [entry.row in said for entry in audit.entries]
        if not shares.any():
            sheet = audit.entries[0].sheet
            raise ScalecatError(f"{sheet} holds only non-answers. Draw a new one with `suggest --audit`.")
        if gone := [entry.id for entry in audit.entries if entry.row < 0]:
            warn(f"The corpus no longer holds {len(gone):,} audited documents, which are left out: {listed(gone)}.")
        places, self.variants, parts = zip(*_by_variant(audit.entries, shares > 0, copies_seen, predictor))
        entries, shares = [audit.entries[at] for at in places], shares[list(places)]
        inverse_chances, copies = np.hstack([weights_of(draw) for draw in audit.draws])[:, places]
        weights = inverse_chances * copies
        # A text's variants are drawn together, so the variance has the parts and not their squares.
        spreads = shares**2 * weights * (weights - copies) * parts
        weights, copies = weights * parts, copies * parts

        of_phrases = [entry for entry in audit.entries if entry.row in phrases]
        self.classes, truth, typed = _truth([*entries, *of_phrases], predictor)
        self.phrase_truth = {entry.row: row for entry, row in zip(of_phrases, truth[len(entries) :])}
        self.audit, truth = audit, truth[: len(entries)]

        self.hashes = np.array([entry.text_hash for entry in entries], np.uint64)
        is_first = ~pd.Index([entry.row for entry in entries]).duplicated()
        was_trained_on = np.array([entry.design.was_trained_on for entry in entries])
        is_trained_on = np.isin(self.hashes, predictor.trained_hashes)
        self.trained_before = int((is_first & is_trained_on & was_trained_on).sum())
        self.is_learnt = is_trained_on & ~was_trained_on  # since its draw
        self.is_unjudged = self.is_learnt & ~np.isin(self.hashes, learnt.hashes[learnt.is_held_out])

        groups, probabilities = map(np.array, zip(*(said[entry.row] for entry in entries)))
        self.rows_by_group = Counter(groups[is_first].tolist())
        if predictor.column:
            probabilities = np.array(
                [np.isin(range(probabilities.shape[1]), codes) for _, codes in self.variants], float
            )
        predicted = predictor.decide(probabilities).given & ~self.is_unjudged[:, None]
        # For the scores, a row stands for documents that the model was not trained on. So a learnt row stands for
        # those like it, and no longer for itself or its copies.
        self.pool_weights = shares * np.where(self.is_learnt, weights - copies, weights * ~is_trained_on)
        # To tell that a non-answer is one would be an easy hit, which is left out of the scores.
        self.pool_weights *= ~(predicted[:, -1] & truth[:, len(predictor.names)])
        if (shares * weights) @ self.is_unjudged > MOST_UNJUDGED * (shares @ weights):
            probabilities = np.zeros_like(probabilities)  # the model then has no say in the counts
        probabilities, predicted = widened(probabilities, len(self.classes)), widened(predicted, len(self.classes))
        self.for_counts = Audited(shares * weights, spreads, is_first, probabilities, predicted, truth)
        _check_for_splits(entries, typed, self.for_counts, predictor)

    def scores(self, new_documents: int, new_predicted: np.ndarray) -> Summary:
        """The intervals allow any outcome for documents that the audit does not cover, or cannot judge."""
        everything, strays = self.for_counts, int(self.audit.strays.sum())
        unaudited = new_documents + strays
        sizes: Summary = {
            "documents": int(everything.is_first.sum()),
            "trained_on": self.trained_before,
            "held_out": int((everything.is_first & self.is_learnt & ~self.is_unjudged).sum()),
            "not_judged": int((everything.is_first & self.is_unjudged).sum()),
            "not_covered": unaudited,
            "mixed_in": strays,
            "agreement": list(self.audit.agreement),
        }
        is_judged = (self.pool_weights > 0) & ~self.is_unjudged
        judged = everything._replace(weights=self.pool_weights).only(is_judged)
        unjudged = self.pool_weights * self.is_unjudged
        if len(judged.weights) < FEWEST or unjudged.sum() > judged.weights.sum() / 2:
            return sizes | {"accuracy": None, "accuracy_interval": None, "classes": {}}

        held_out = float(np.average(self.is_learnt[is_judged], weights=judged.weights))
        accuracy = estimates.estimate_accuracy(judged, unaudited + unjudged.sum())
        precision = estimates.estimate_precision(judged, new_predicted + strays + unjudged.sum())
        recall = estimates.estimate_recall(judged, unaudited + unjudged @ everything.truth)
        classes = {
            name: {
                "documents": int(judged.truth[:, at].sum()),
                **_figure("precision", precision, at, held_out),
                **_figure("recall", recall, at, held_out),
            }
            for at, name in enumerate(self.classes)
            if name != NO_ANSWER
        }
        return sizes | _figure("accuracy", accuracy, 0, held_out) | {"classes": classes}
