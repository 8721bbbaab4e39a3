"""Typical documents of each class, to show a reader what the class holds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scalecat.scored.pile import ScoredBlock

PER_CLASS = 3
SURE = 0.8  # above this probability the choice is random, since the very surest documents are much alike


class Example(NamedTuple):
    doubt: float
    lot: float
    text: str


def _best(examples: Iterable[Example]) -> list[Example]:
    by_text: dict[str, Example] = {}
    for example in sorted(examples):
        by_text.setdefault(example.text, example)
    return list(by_text.values())[:PER_CLASS]


@dataclass(frozen=True)
class Typical:
    examples: dict[str, list[Example]]  # by predicted class

    def __add__(self, later: "Typical") -> "Typical":
        names = self.examples | later.examples
        return Typical({name: _best(self.examples.get(name, []) + later.examples.get(name, [])) for name in names})


def typical(block: ScoredBlock) -> Typical:
    """A question for the scored pile."""
    examples, lots = {}, block.random_numbers(salt=1)
    for code, name in enumerate(block.predictor.names):
        at = np.flatnonzero(block.outcome.given[:, code])
        doubt = np.maximum(SURE - block.probabilities[at, code], 0)
        order = np.lexsort((lots[at], doubt))
        best = order[np.sort(np.unique(block.hashes[at[order]], return_index=True)[1])[:PER_CLASS]]
        examples[name] = _best(map(Example, doubt[best], lots[at[best]], block.excerpts(at[best])))
    return Typical(examples)
