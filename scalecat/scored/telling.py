"""The phrases that tell some texts from the rest."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scalecat.text.counts import count_terms, spell
from scalecat.text.documents import as_strings
from scalecat.text.tokenizer import Tokenizer, load_stop_words

LONGEST_PHRASE = 3  # words
LONG_WORD = 7  # letters. In any language, most function words are shorter, and frequent.
FREQUENT = 0.005  # of the texts
COMMONEST = 20  # words, whose median cohesion is taken for that of a function word
MOST_USUAL = 0.3  # A higher median shows that the commonest words are topical, as in answers of a few words.
TOPICAL = 0.08  # For each letter that a word is shorter, its cohesion must be this much further from there to 1.
SAME_TEXTS = 0.8  # Two phrases say one thing if so many of the texts with either have both.
# scikit-learn's English list has some words that make good names, and lacks what is left of contractions.
_NOUNS = {"amount", "bill", "call", "detail", "fire", "interest", "name", "system", "top"}
_STUBS = {"don", "didn", "doesn", "isn", "wasn", "hasn", "haven", "couldn", "won", "ll", "ve", "did", "does", "just"}
# The terms of these scripts are overlapping runs of characters, so a run of terms is no phrase.
_UNSPACED = re.compile("[\u0e00-\u11ff\u1780-\u17ff\u3000-\ud7ff]")
_HIRAGANA = "\u3040-\u309f"  # Japanese writes its function words and endings in these.


def telling(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Each term's part of the Kullback-Leibler divergence, from its mean weight in some documents and in the rest."""
    return inside * np.log((inside + 1e-3) / (outside + 1e-3))


@dataclass(frozen=True)
class Phrases:
    """The words and runs of words that several of some texts have."""

    texts: Sequence[str]
    spellings: np.ndarray
    presence: sparse.csc_matrix  # (texts, phrases), of ones
    is_word: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Phrases":
        counted = count_terms(as_strings(texts), Tokenizer(), LONGEST_PHRASE)
        entries = np.ones(len(counted["indices"]), np.float32), counted["indices"], counted["indptr"]
        presence = sparse.csr_matrix(entries, (len(texts), len(counted["hashes"]))).tocsc()
        shared = np.flatnonzero(counted["frequency"] > 1)
        spellings = spell(counted, shared).to_numpy(zero_copy_only=False)
        return cls(texts, spellings, presence[:, shared], shared < len(counted["spelling_ends"]) - 1)

    @property
    def frequency(self) -> np.ndarray:
        return np.diff(self.presence.indptr)

    @property
    def lengths(self) -> np.ndarray:
        """In letters, up to those of a long word."""
        return np.array([min(len(phrase.strip("_")), LONG_WORD) for phrase in self.spellings], int)

    def cohesion(self, neighbours: sparse.csr_matrix) -> np.ndarray:
        """How often the neighbours of a text with each phrase have it too: 0 by chance, and 1 if always."""
        shared = np.ravel(self.presence.multiply(neighbours @ self.presence).sum(axis=0)) / self.frequency
        chance = self.frequency / (self.presence.shape[0] + 1)
        return np.maximum(shared - chance, 0) / (1 - chance)

    def are_readable(self, cohesion: np.ndarray) -> np.ndarray:
        """Which phrases have no number, and a function word at neither end, unless it is bound there: "top up"."""
        words = np.flatnonzero(self.is_word)
        commonest = words[np.argsort(-self.frequency[words], kind="stable")[:COMMONEST]]
        usual = min(np.median(cohesion[commonest]), MOST_USUAL) if len(words) else 0
        missing = LONG_WORD - self.lengths
        is_spread = (missing > 0) & (cohesion < usual + TOPICAL * missing * (1 - usual))
        is_frequent = self.frequency > FREQUENT * self.presence.shape[0]
        stop_words = {*load_stop_words("english"), *_STUBS} - _NOUNS | set(self.spellings[is_spread & is_frequent])
        frequency = dict(zip(self.spellings, self.frequency.tolist()))

        def is_readable(phrase: str) -> bool:
            parts = phrase.split()
            if _UNSPACED.search(phrase):
                return len(parts) == 1 and len(phrase.strip("_")) > 1 and not re.search(f"[{_HIRAGANA}]", phrase)
            if stop_words.issuperset(parts) or re.search(r"\b\d+\b|\d{7}", phrase):
                return False
            return all(end not in stop_words or 2 * frequency[phrase] > frequency[end] for end in (parts[0], parts[-1]))

        return np.array(list(map(is_readable, self.spellings)), bool)

    def distinct(self, columns: Iterable[int], limit: int) -> dict[str, int]:
        """The first phrases that repeat neither a word nor the texts of an earlier one, with their columns."""
        chosen: dict[str, int] = {}
        taken: list[tuple[str, set[int]]] = []
        for column in columns:
            phrase, rows = self.spellings[column].strip("_"), set(self.presence[:, column].indices)
            if _UNSPACED.search(phrase):
                phrase = _whole_word(phrase, [self.texts[row] for row in sorted(rows)])
            if not any(
                _overlap(phrase, old) or len(rows & seen) > SAME_TEXTS * len(rows | seen) for old, seen in taken
            ):
                chosen[phrase] = column
                taken.append((phrase, rows))
            if len(chosen) == limit:
                break
        return chosen


def _whole_word(piece: str, texts: Sequence[str]) -> str:
    """A run of characters, lengthened at each end for as long as most of the `texts` go on alike."""
    letter = rf"[^\W{_HIRAGANA}]"
    for pattern in f"{letter}{{}}", f"{{}}{letter}":
        while len(piece) < 2 * LONG_WORD:
            matches = (re.search(pattern.format(re.escape(piece)), text) for text in texts)
            longer = Counter(match[0] for match in matches if match).most_common(1)
            if not longer or longer[0][1] <= SAME_TEXTS * len(texts):
                break
            piece = longer[0][0]
    return piece


def _overlap(first: str, second: str) -> bool:
    """Whether a word of one phrase lies within a word of the other, as "fee" does in "fees"."""
    return any(word in other or other in word for word in first.split() for other in second.split())
