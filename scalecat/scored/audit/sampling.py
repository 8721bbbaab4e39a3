"""Which documents an audit asks for: priority sampling (Duffield, Lund and Thorup, 2007).

A document's priority is a random number divided by its rate, and an audit takes the lowest priorities.
So its first rows are a smaller audit, and a longer audit extends a shorter one.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from scalecat.errors import ScalecatError
from scalecat.features.distinct import fingerprint
from scalecat.learn.informative import Candidates
from scalecat.scored.audit.coverage import Coverage
from scalecat.scored.audit.design import Design, Frame, classes_mark
from scalecat.scored.pile import ScoredBlock, ScoredPile
from scalecat.store.state import digest

DISTRUST = 0.2  # the part of each probability that is replaced by the class's share, in case the model is wrong


def sampling_rates(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """How much each document is worth asking for. `shares` are the classes' predicted shares of the pile.

    This is Neyman's allocation, with each class's variance taken relative to its size so that small classes count.
    """
    chances = (1 - DISTRUST) * probabilities.astype(float) + DISTRUST * shares
    return np.sqrt((chances * (1 - chances) / shares).sum(axis=1))


def _predicted(coverage: Coverage, block: ScoredBlock) -> np.ndarray:
    return block.outcome.given[coverage.is_new(block.rows)].sum(axis=0)


def predicted_shares(pile: ScoredPile, coverage: Coverage) -> np.ndarray:
    """Of the documents that no audit covers. They are smoothed, since a class that is never predicted may exist."""
    predicted, documents = pile.ask("count", found=partial(_predicted, coverage))["found"], coverage.rest.documents
    extra = max(1.0, 0.02 * documents / len(predicted))
    return (predicted + extra) / (documents + 2 * extra)


def lowest_priorities(
    random_numbers: Callable[[ScoredBlock], np.ndarray], shares: np.ndarray, size: int, block: ScoredBlock
) -> Candidates:
    """A question for the scored pile. It keeps one document more than `size`, since the weights need its priority."""
    rates = sampling_rates(block.probabilities, shares)
    first = Candidates.of(size + 1, random_numbers(block) / rates, np.arange(len(block)))
    at = first.rows
    columns = block.ids(at), block.texts(at), block.hashes[at], rates[at], block.is_trained_on[at]
    return Candidates(size + 1, first.sureness, block.rows[at], columns)


def sheet_of(drawn: Candidates, draw: int, frame: Frame, classes: list[str]) -> pa.Table:
    """An empty sheet from the answer to `lowest_priorities`."""
    ids, texts, hashes, rates, trained_on = (column[: drawn.limit - 1] for column in drawn.columns)
    following, mark = np.append(drawn.sureness[1:], np.inf), classes_mark(classes)
    designs = [
        Design(draw, rank, frame, int(hashes[rank]), rates[rank], following[rank], mark, bool(trained_on[rank])).cell()
        for rank in range(len(ids))
    ]
    columns = {"id": ids, "text": texts, "label": [None] * len(ids), "design": designs}
    return pa.table({name: pa.array(column, pa.string()) for name, column in columns.items()})


def _random_numbers(salt: int, coverage: Coverage, block: ScoredBlock) -> np.ndarray:
    return np.where(coverage.is_new(block.rows) & ~block.answers.says_nothing, block.random_numbers(salt), np.inf)


def draw_sheet(pile: ScoredPile, size: int, seed: int, coverage: Coverage) -> pa.Table:
    """A sheet of id, text, label and design, drawn from the documents that earlier audits do not cover. Two passes.

    Texts that say nothing are not drawn, since they are counted exactly.
    """
    if not coverage.is_exact:
        raise ScalecatError(
            "The pile's new documents are mixed in with the audited ones, or some of those have changed, so they "
            "cannot be told apart. Draw the audit from a file of the new documents alone, or leave out --after."
        )
    if coverage.scattered or coverage.rest.documents == 0:
        raise ScalecatError("The earlier audits cover every document. For narrower intervals, leave out --after.")
    shares, predictor = predicted_shares(pile, coverage), pile.predictor
    # A model that has learnt from an audit has looked at that audit's random numbers, so it must get fresh ones.
    drawn_by = [predictor.names, np.sort(predictor.trained_hashes), shares]
    name = int(digest([int(seed), fingerprint(pile.texts.hashes), list(coverage.rest), drawn_by]), 16)
    question = partial(lowest_priorities, partial(_random_numbers, name % 2**64, coverage), shares, size)
    return sheet_of(pile.ask("audit", drawn=question)["drawn"], name >> 96, coverage.rest, predictor.names)
