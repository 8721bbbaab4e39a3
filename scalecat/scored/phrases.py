"""Texts whose one label settles many documents: conventional phrases, boilerplate and other much-repeated texts."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scalecat.labels.no_answer import NO_ANSWER
from scalecat.runtime.priority_sample import PrioritySample
from scalecat.scored.groups import groups_in
from scalecat.scored.pile import EXCERPT, ScoredBlock
from scalecat.store.declared import Summary

MOST_NAMED = 5  # texts, by `count`
ALL_COMMON = 10_000  # more than there are phrases and much-repeated texts


@dataclass(frozen=True)
class Common:
    """The corpus's common texts, by `ScoredBlock.keys`."""

    first: PrioritySample  # the first document of each. It `is_open` if no label has settled it
    documents: Counter[tuple[int, str, tuple[int, ...]]]  # by key, group and predicted codes
    audited: dict[int, int]  # the keys of an audit's rows that have a phrase, by position in the corpus

    def __add__(self, later: "Common") -> "Common":
        return Common(self.first + later.first, self.documents + later.documents, self.audited | later.audited)

    def commonest(self) -> pd.DataFrame:
        """The `first` documents with the number of `documents` that they stand for, the commonest first."""
        copies = Counter[int]()
        for (key, _, _), documents in self.documents.items():
            copies[key] += documents
        texts = self.first.to_pandas().assign(documents=[copies[key] for key in self.first["key"].tolist()])
        return texts.sort_values(["documents", "key"], ascending=[False, True])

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
        for common in self.commonest().itertuples():
            if common.is_open and common.key not in settled:
                labels = [names[code] for code in common.codes]
                texts.append({"text": common.text[:EXCERPT], "documents": common.documents, "labels": labels})
        return texts[:MOST_NAMED]


def common_texts(block: ScoredBlock, repeated: Sequence[int] = (), audited: Sequence[int] = ()) -> Common:
    """A question for the scored corpus. `repeated` are the hashes of more texts, and `audited` an audit's positions."""
    answers, (names, groups) = block.answers, groups_in(block.records)
    is_phrase = answers.phrases > 0
    is_repeated = np.isin(block.hashes, np.array(repeated, np.uint64)) & ~answers.says_nothing & ~block.is_trained_on
    is_open = answers.is_presumed | is_repeated
    at = np.flatnonzero(is_phrase | is_open)
    codes, priority = np.full(len(block), None), np.full(len(block), np.inf)
    for row in at:
        codes[row], priority[row] = tuple(np.flatnonzero(block.predicted[row]).tolist()), block.rows[row]
    documents = Counter(zip(block.keys[at].tolist(), (names[group] for group in groups[at]), codes[at]))
    first = block.sample(
        ALL_COMMON, priority, key=block.keys, codes=codes, is_open=is_open, is_presumed=answers.is_presumed
    )
    on_sheet = is_phrase & np.isin(block.rows, audited)
    return Common(first, documents, dict(zip(block.rows[on_sheet].tolist(), block.keys[on_sheet].tolist())))
