"""Which documents an audit asks for: priority sampling (Duffield, Lund and Thorup, 2007).

A document's priority is a random number divided by its rate, and an audit takes the lowest priorities.
So its first rows are a smaller audit, and a longer audit extends a shorter one. A text is asked once, at the lowest
priority of its copies.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from scalecat.errors import ScalecatError
from scalecat.features.texts import fingerprint
from scalecat.runtime.passes import PLACE, Place, reduce_blocks
from scalecat.runtime.priority_sample import PrioritySample
from scalecat.scored.audit.design import Coverage, Design, Frame, aim_mark, classes_mark
from scalecat.scored.audit.estimates import FEWEST, Z
from scalecat.scored.groups import APART, GroupBy, groups_in, sides
from scalecat.scored.phrases import ALL_COMMON, Common, common_texts
from scalecat.scored.pile import ScoredBlock, ScoredPile
from scalecat.scored.predictions import with_class
from scalecat.store.state import digest

AUDIT_SIZE = 300
DISTRUST = 0.2  # the part of each probability that is replaced by the class's share, in case the model is wrong
ELSEWHERE = 0.1  # the share of an audit of two groups that goes to all the others, so that it stands for them too
AGREEING = 0.25  # the share of an audit of two models that goes where they agree, so that it serves for counts too
MOST_PHRASES = 20  # that a sheet asks about


def _chances(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return (1 - DISTRUST) * probabilities.astype(float) + DISTRUST * shares


def sampling_rates(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """How much each document is worth asking for. `shares` are the classes' predicted shares of the corpus.

    This is Neyman's allocation, with each class's variance taken relative to its size so that small classes count.
    """
    chances = _chances(probabilities, shares)
    return np.sqrt((chances * (1 - chances) / shares).sum(axis=1))


def row_weights(rates: np.ndarray, copies: np.ndarray, next_priority: float) -> np.ndarray:
    """How many documents each row stands for: its copies, divided by the chance that any of them was drawn."""
    return copies / (1 - (1 - np.minimum(1, rates * next_priority)) ** copies)


def predicted_counts(coverage: Coverage, block: ScoredBlock) -> np.ndarray:
    """A question for the scored corpus, about the documents that no audit covers."""
    return block.outcome.given[coverage.is_new(block.rows)].sum(axis=0)


def smoothed_shares(predicted: np.ndarray, documents: int) -> np.ndarray:
    """None is zero, since a class that is never predicted may exist."""
    extra = max(1.0, 0.02 * documents / len(predicted))
    return (predicted + extra) / (documents + 2 * extra)


def compared_boosts(sizes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Boosts that give two sides equally many rows. `chosen` marks the groups of each."""
    of_sides, is_elsewhere = chosen @ sizes, ~chosen.any(axis=0)
    boosts = (of_sides.mean() / of_sides) @ chosen
    if is_elsewhere.any():
        boosts[is_elsewhere] = min(boosts[~is_elsewhere].min(), ELSEWHERE * of_sides.sum() / sizes[is_elsewhere].sum())
    return boosts


def _group_sizes(coverage: Coverage, block: ScoredBlock) -> Counter[str]:
    names, codes = groups_in(block.records)
    return Counter(np.array(names, object)[codes[coverage.is_new(block.rows)]])


def _boosts(counted: Counter[str], group_by: GroupBy | None) -> dict[str, float]:
    """What each group's rates are multiplied by."""
    names = sorted(counted)
    sizes = np.array([counted[name] for name in names])
    if group_by and group_by.compare:
        chosen = sides([name.split(APART) for name in names], list(map(str, group_by.compare)), group_by.dated)
        boosts = compared_boosts(sizes, chosen)
    else:  # Kish's compromise between the corpus's margin and the groups'
        boosts = np.sqrt((1 + (sizes.mean() / sizes) ** 2) / 2)
    return dict(zip(names, boosts.tolist()))


def _boosts_of(records: pa.Table, boosts: Mapping[str, float]) -> np.ndarray:
    names, codes = groups_in(records)
    return np.array([boosts.get(name, 1.0) for name in names])[codes]


def _disagrees(block: ScoredBlock) -> np.ndarray:
    """A document that either model was trained on cannot judge them, and so is worth no more than any other."""
    new, old = block.predictor.comparable(block.predicted, block.against.predicted)
    return (new != old) & ~block.is_trained_on & ~block.against.is_trained_on & ~block.answers.says_nothing


def _count_disagreements(coverage: Coverage, block: ScoredBlock) -> int:
    return int((_disagrees(block) & coverage.is_new(block.rows)).sum()) if block.predictor.against else 0


def agreeing_rate(disagreements: int, documents: int) -> float:
    """The rate of a document on which two models agree, where that of the others is 1."""
    return min(1.0, AGREEING / (1 - AGREEING) * max(disagreements, 1) / max(documents - disagreements, 1))


class Aim(NamedTuple):
    """What a draw is spent on."""

    coverage: Coverage
    shares: np.ndarray  # see `smoothed_shares`
    classes: slice
    boosts: Mapping[str, float]
    agreeing_rate: float | None  # if it is spent on the disagreements of two models

    def rates(self, block: ScoredBlock) -> np.ndarray:
        """Before the boosts."""
        if self.agreeing_rate is not None:
            return np.where(_disagrees(block), 1, self.agreeing_rate)
        return sampling_rates(block.probabilities[:, self.classes], self.shares[self.classes])


def _copies(
    hashes: np.ndarray, records: pa.Table, texts: np.ndarray, aim: Aim, place: Place
) -> tuple[np.ndarray, np.ndarray]:
    """For each of the `texts`, how many documents could be drawn, and the sum of their boosts."""
    is_copy = np.isin(hashes, texts) & aim.coverage.is_new(place.start + np.arange(len(hashes)))
    at = pd.Index(texts).get_indexer(hashes[is_copy])
    boosts = _boosts_of(records, aim.boosts)[is_copy]
    return np.bincount(at, minlength=len(texts)), np.bincount(at, boosts, len(texts))


def _summed_rates(texts: np.ndarray, aim: Aim, block: ScoredBlock) -> np.ndarray:
    """For each of the `texts`, the sum of the boosted rates of its copies."""
    at = pd.Index(texts).get_indexer(block.hashes)
    is_copy = (at >= 0) & aim.coverage.is_new(block.rows)
    rates = aim.rates(block) * _boosts_of(block.records, aim.boosts)
    return np.bincount(at[is_copy], rates[is_copy], len(texts))


def lowest_priorities(
    block: ScoredBlock, priorities: np.ndarray, keys: np.ndarray, rates: np.ndarray, limit: int
) -> PrioritySample:
    """The block's first documents in a draw, with all that their rows on a sheet need."""
    columns = {"hash": block.hashes, "is_trained_on": block.is_trained_on, "probabilities": block.probabilities}
    return block.sample(limit, priorities, (), key=keys, rate=rates, **columns)


def _drawn_from(aim: Aim, salt: int, limit: int, block: ScoredBlock) -> PrioritySample:
    rates = aim.rates(block)
    can_be_drawn = aim.coverage.is_new(block.rows) & ~block.answers.says_nothing
    priorities = np.where(can_be_drawn, block.random_numbers(salt), np.inf) / rates
    priorities /= _boosts_of(block.records, aim.boosts)
    return lowest_priorities(block, priorities, block.hashes, rates, limit)


def _phrases_in(aim: Aim, block: ScoredBlock) -> PrioritySample:
    """The first document of each conventional phrase. Its infinite rate says that it is not drawn by chance."""
    is_phrase = aim.coverage.is_new(block.rows) & (block.answers.phrases > 0)
    priorities = np.where(is_phrase, block.rows, np.inf)
    return lowest_priorities(block, priorities, block.keys, np.full(len(block), np.inf), ALL_COMMON)


def _with_phrases(drawn: PrioritySample, phrases: PrioritySample, common: Common) -> PrioritySample:
    """The commonest phrases come after the fewest rows that make an audit, and take the next row's priority."""
    places = pd.Index(phrases["key"]).get_indexer(common.commonest()["key"])
    asked, at = places[places >= 0][:MOST_PHRASES], min(FEWEST, len(drawn))
    columns = {name: np.insert(rows, at, phrases[name][asked], axis=0) for name, rows in drawn.columns.items()}
    columns["priority"][at : at + len(asked)] = np.append(drawn["priority"], np.inf)[at]
    return PrioritySample(drawn.limit, columns)


def sheet_of(
    drawn: PrioritySample, size: int, copies: np.ndarray, draw: int, frame: Frame, mark: int, aim: int = 0
) -> pa.Table:
    """An empty sheet of the first `size` documents. `mark` is the model's `classes_mark`, and `aim` an `aim_mark`."""
    fields = drawn["hash"], drawn["rate"], np.append(drawn["priority"][1:], np.inf), drawn["is_trained_on"], copies
    designs = [
        Design(draw, rank, frame, text, rate, next_priority, mark, is_trained_on, times, aim=aim).cell()
        for rank, text, rate, next_priority, is_trained_on, times in zip(range(size), *map(np.ndarray.tolist, fields))
    ]
    columns = {
        "id": drawn["id"][:size],
        "text": drawn["text"][:size],
        "label": [None] * len(designs),
        "design": designs,
    }
    return pa.table({name: pa.array(column, pa.string()) for name, column in columns.items()})


def _margin(drawn: PrioritySample, size: int, copies: np.ndarray, aim: Aim) -> float:
    next_priority = drawn["priority"][size] if len(drawn) > size else np.inf
    weights = row_weights(drawn["rate"][:size], copies[:size], next_priority)
    chances = _chances(drawn["probabilities"][:size, aim.classes], aim.shares[aim.classes])
    variances = (weights * (weights - copies[:size])) @ (chances * (1 - chances))
    return float(Z * np.sqrt(variances.max()) / aim.coverage.rest.documents)


class Drawn(NamedTuple):
    sheet: pa.Table  # id, text, label and design
    margin: float | None  # a forecast of the widest margin of a class's share, from a model's probabilities


def draw(
    corpus: ScoredPile,
    size: int,
    seed: int,
    coverage: Coverage,
    for_class: str | None = None,
    group_by: GroupBy | None = None,
) -> Drawn:
    """Draw from the documents that earlier audits do not cover. They are scored twice.

    Texts that say nothing are not drawn, since they are counted exactly. If the corpus has groups, small ones get more
    than their share, unless `group_by` compares two: those then get nearly all rows. With a model to compare
    against, most rows go where the two disagree.
    """
    if coverage.rest.documents == 0 and not coverage.is_exact:
        raise ScalecatError(
            "The corpus's new documents are mixed in with the audited ones, or some of those have changed, so they "
            "cannot be told apart. Draw the audit from a file of the new documents alone, or leave out --after."
        )
    if coverage.rest.documents == 0:
        raise ScalecatError("The earlier audits cover every document. For narrower intervals, leave out --after.")
    mark, classes = classes_mark(corpus.predictor.names), slice(None)
    old = corpus.predictor.against
    if old and for_class is not None:
        raise ScalecatError("An audit is aimed at a class or at the disagreements of two models. Leave out one aim.")
    if for_class is not None:
        predictor, code = with_class(corpus.predictor, for_class)
        corpus, classes = replace(corpus, predictor=predictor), slice(code, code + 1)
    questions = {"predicted": predicted_counts, "groups": _group_sizes, "disagreements": _count_disagreements}
    counted = corpus.ask("count", **{name: partial(question, coverage) for name, question in questions.items()})
    rate = agreeing_rate(counted["disagreements"], coverage.rest.documents) if old else None
    shares = smoothed_shares(counted["predicted"], coverage.rest.documents)
    aim = Aim(coverage, shares, classes, _boosts(counted["groups"], group_by), rate)
    # A model that has learnt from an audit has looked at that audit's random numbers, so it must get fresh ones.
    drawn_by = [corpus.predictor.names, np.sort(corpus.predictor.trained_hashes), aim.shares]
    if for_class is not None or len(aim.boosts) > 1:  # a sheet with another aim does not extend this one
        drawn_by.append([str(for_class), list(aim.boosts), list(aim.boosts.values())])
    if old:
        drawn_by.append([old.names, np.sort(old.trained_hashes), counted["disagreements"]])
    if columns := [side.column for side in (corpus.predictor, old) if side and side.column]:
        drawn_by.append(columns)
    name = int(digest([int(seed), fingerprint(corpus.texts.hashes), list(coverage.rest), drawn_by]), 16)
    # The weights need the priority of the first text that is left out.
    at_random = partial(_drawn_from, aim, name % 2**64, size + 1)
    drawn = _with_phrases(
        **corpus.ask("audit", drawn=at_random, phrases=partial(_phrases_in, aim), common=common_texts)
    )
    copies, boosts = reduce_blocks("audit", _copies, [corpus.texts.hashes, corpus.records], drawn["hash"], aim, PLACE)
    drawn.columns["rate"] = drawn["rate"] * boosts / copies
    if columns:  # A column may give the copies of a text different predictions, and so different rates.
        rates = corpus.ask("audit", rates=partial(_summed_rates, drawn["hash"], aim))["rates"]
        drawn.columns["rate"] = np.where(np.isfinite(drawn["rate"]), rates / copies, np.inf)
    sheet = sheet_of(drawn, size, copies, name >> 96, coverage.rest, mark, aim_mark(for_class))
    return Drawn(sheet, None if old or columns else _margin(drawn, size, copies, aim))
