"""Whether some texts are unlike those that a vocabulary was made from, judged on a bounded sample."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from scalecat.errors import warn
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.passes import reduce_blocks, take_rows
from scalecat.store.hashing import hash_strings
from scalecat.text.counts import Lookup
from scalecat.text.documents import Strings, as_strings
from scalecat.text.tfidf import Tfidf

SAMPLE, LONGEST = 500, 4000  # texts, and characters of each
LARGE, STRETCHES = 200_000, 16  # a corpus of more documents is sampled in so many places
FEWEST = 100  # with fewer distinct texts, in training or in the input, nothing is said
TIMES_AS_COMMON = 10  # a term may be this much more common than in training, since the mix of topics may change
MOST_UNFAMILIAR = 0.08  # held-out texts of the same kind reach about 0.03


@dataclass(frozen=True)
class TextSample:
    """The distinct texts with the lowest hashes. Adding two gives the sample of both, so blocks do not matter."""

    hashes: np.ndarray
    texts: np.ndarray

    @classmethod
    def of(cls, texts: Strings) -> "TextSample":
        hashes, rows = _lowest(hash_strings(texts))
        return cls(hashes, _beginnings(texts.take(rows)))

    @classmethod
    def empty(cls) -> "TextSample":
        return cls(np.zeros(0, np.uint64), np.zeros(0, object))

    @classmethod
    def of_blocks(cls, texts: Blocks[Strings]) -> "TextSample":
        return reduce_blocks("sample texts", cls.of, [texts])

    @classmethod
    def of_corpus(cls, texts: Blocks[Strings]) -> "TextSample":
        """Of distinct texts. A large corpus is read in a few evenly spaced stretches, and not all through."""
        n_rows = sum(texts.rows)
        if n_rows <= LARGE:
            return cls.of_blocks(texts)
        starts = n_rows * np.arange(STRETCHES) // STRETCHES
        rows = np.add.outer(starts, np.arange(SAMPLE // STRETCHES)).ravel()
        return cls.of(as_strings(take_rows("sample texts", [texts], rows, _beginnings)[0]))

    def __add__(self, other: "TextSample") -> "TextSample":
        hashes, rows = _lowest(np.concatenate([self.hashes, other.hashes]))
        return TextSample(hashes, np.concatenate([self.texts, other.texts])[rows])


def _beginnings(texts: Strings) -> np.ndarray:
    return pc.utf8_slice_codeunits(texts, 0, LONGEST).to_numpy(zero_copy_only=False)


def _lowest(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distinct, rows = np.unique(hashes, return_index=True)
    return distinct[:SAMPLE].copy(), rows[:SAMPLE]


def _frequencies(sample: TextSample, tfidf: Tfidf) -> tuple[np.ndarray, np.ndarray]:
    """For each word of the sample, how many of its texts hold it, and how many of the training texts did."""
    counted = tfidf.count_words(as_strings(sample.texts))
    columns = Lookup(tfidf.hashes_).columns_of(counted["hashes"])
    return counted["frequency"].astype(float), np.where(columns >= 0, tfidf.document_frequency_[columns], 0)


def profile_of(sample: TextSample, tfidf: Tfidf) -> dict[str, float] | None:
    """What to expect of new texts like the training texts in `sample`, or None if those are too few to tell."""
    seen, trained = _frequencies(sample, tfidf)
    if len(sample.texts) < FEWEST or not seen.any():
        return None
    # A new text's word is known if two training texts hold it. A training text must not count itself.
    return {
        "unknown_share": float(seen[trained < 3].sum() / seen.sum()),
        "words": float(seen.sum() / len(sample.texts)),
    }


def warn_if_unfamiliar(sample: TextSample, tfidf: Tfidf, profile: dict[str, float] | None) -> float | None:
    """Gives the share of the words that are unknown or far more common than in training, beyond the expected."""
    if profile is None or len(sample.texts) < FEWEST:
        return None
    seen, trained = _frequencies(sample, tfidf)
    total, known = max(seen.sum(), 1), trained >= 2
    expected = total * trained[known] / (tfidf.n_documents_ * profile["words"])
    surplus = np.maximum(seen[known] - 1 - TIMES_AS_COMMON * expected, 0).sum()
    share = float(surplus / total + max(0, seen[~known].sum() / total - profile["unknown_share"]))
    if share > MOST_UNFAMILIAR:
        warn(
            "These documents are unlike those that the model was trained on: many of their words were unknown or rare "
            "there. Unless they are just a few of its topics, the labels and confidences may be wrong. "
            "Check the text column, or train with these documents too."
        )
    return share
