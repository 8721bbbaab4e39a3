"""Texts whose one label settles many documents: conventional phrases, boilerplate and other much-repeated texts."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scalecat.labels.no_answer import NO_ANSWER
from scalecat.scored.groups import groups_in
from scalecat.scored.pile import EXCERPT, ScoredBlock
from scalecat.store.declared import Summary

MOST_NAMED = 5  # texts, by `count`


class Example(NamedTuple):
    """The first document that has a text or a phrase."""

    id: str
    text: str
    codes: tuple[int, ...]  # of its predicted classes. `(no answer)` comes after the model's
    is_presumed: bool  # see `Answers`
    is_open: bool  # No label has settled it.


@dataclass(frozen=True)
class Common:
    """The corpus's common texts, by `ScoredBlock.keys`."""

    examples: dict[int, Example]
    documents: Counter[tuple[int, str, tuple[int, ...]]]  # by key, group and predicted codes
    audited: dict[int, int]  # the keys of an audit's rows that have a phrase, by position in the corpus

    def __add__(self, later: "Common") -> "Common":
        return Common(later.examples | self.examples, self.documents + later.documents, self.audited | later.audited)

    def copies(self) -> dict[int, int]:
        """The commonest first."""
        copies = Counter[int]()
        for (key, _, _), documents in self.documents.items():
            copies[key] += documents
        return dict(sorted(copies.items(), key=lambda pair: (-pair[1], pair[0])))

    def moves(self, truth: Mapping[int, np.ndarray], groups: Sequence[str], width: int) -> np.ndarray:
        """What an audit's labels of phrases, by position, add to the predicted counts. Shape (groups, classes)."""
        truth_of = {self.audited[row]: classes for row, classes in truth.items()}
        moves, place = np.zeros((len(groups), width), int), {name: at for at, name in enumerate(groups)}
        for (key, group, codes), documents in self.documents.items():
            if key in truth_of:
                moves[place[group]] += documents * truth_of[key]
                moves[place[group], list(codes)] -= documents
        return moves

    def unlabeled(self, classes: Sequence[str], settled: Collection[int]) -> list[Summary]:
        """The commonest texts that neither training nor an audit has a label for, and what the model gives them."""
        names, texts = [*classes, NO_ANSWER], []
        for key, copies in self.copies().items():
            example = self.examples[key]
            if example.is_open and key not in settled:
                labels = [names[code] for code in example.codes]
                texts.append({"text": example.text[:EXCERPT], "documents": copies, "labels": labels})
        return texts[:MOST_NAMED]


def common_texts(block: ScoredBlock, repeated: Sequence[int] = (), audited: Sequence[int] = ()) -> Common:
    """A question for the scored corpus. `repeated` are the hashes of more texts, and `audited` an audit's positions."""
    answers, (names, groups) = block.answers, groups_in(block.records)
    is_phrase = answers.phrases > 0
    is_repeated = np.isin(block.hashes, np.array(repeated, np.uint64)) & ~answers.says_nothing & ~block.is_trained_on
    is_open = answers.is_presumed | is_repeated
    at = np.flatnonzero(is_phrase | is_open)
    codes = [tuple(np.flatnonzero(row).tolist()) for row in block.predicted[at]]
    documents = Counter(zip(block.keys[at].tolist(), (names[group] for group in groups[at]), codes))

    keys, places = np.unique(block.keys[at], return_index=True)
    examples = {
        key: Example(str(id_), text, codes[place], answers.is_presumed[at[place]], is_open[at[place]])
        for key, place, id_, text in zip(keys.tolist(), places, block.ids(at[places]), block.texts(at[places]))
    }
    on_sheet = is_phrase & np.isin(block.rows, audited)
    return Common(examples, documents, dict(zip(block.rows[on_sheet].tolist(), block.keys[on_sheet].tolist())))
