"""The part of a huge pile that is learnt from: a random part, and the rows that were searched for.

More random documents add no accuracy. What a huge pile does hold is the members of rare classes, and their look-alikes.
Rows are chosen by their texts' hashes, so the choice depends neither on their order nor on the blocks.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from scalecat.features.texts import Texts
from scalecat.runtime.blocks import held_blocks
from scalecat.runtime.passes import reduce_blocks
from scalecat.store.hashing import hash_numbers, hash_strings
from scalecat.text.documents import Strings, as_strings, text_blocks

RANDOM_PART, PER_CLASS = 40_000, 100  # documents
MOST_BYTES = 200 * 2**20  # of those, which the client holds
STAGE = "choose documents"


def random_size(n_rows: int, n_classes: int) -> int:
    """How many documents to draw at random. A pile that is hardly larger is taken whole."""
    size = max(RANDOM_PART, PER_CLASS * n_classes)
    return size if n_rows > 1.5 * size else n_rows


def _bytes_of(texts: Strings) -> int:
    return int(texts.nbytes)


def fits_on_client(pile: Texts, size: int) -> bool:
    """Whether so many documents do, judged by three blocks."""
    some = pile.strings.only(sorted({0, len(pile.strings.rows) // 2, len(pile.strings.rows) - 1}))
    return reduce_blocks(STAGE, _bytes_of, [some]) * size <= MOST_BYTES * sum(some.rows)


@dataclass(frozen=True)
class Chosen:
    """Distinct texts, in the order of their hashes."""

    hashes: np.ndarray
    texts: Strings

    @classmethod
    def of(cls, hashes: np.ndarray, texts: Strings) -> "Chosen":
        distinct, firsts = np.unique(hashes, return_index=True)
        return cls(distinct, texts.take(firsts))

    @classmethod
    def of_texts(cls, texts: list[str]) -> "Chosen":
        strings = as_array(as_strings(texts))
        return cls.of(hash_strings(strings), strings)

    @classmethod
    def joined(cls, parts: list["Chosen"]) -> "Chosen":
        texts = pa.concat_arrays([part.texts for part in parts])
        return cls.of(np.concatenate([part.hashes for part in parts]), texts)

    def take(self, rows: np.ndarray) -> "Chosen":
        return Chosen.of(self.hashes[rows], self.texts.take(rows))

    def as_source(self) -> Texts:
        strings = text_blocks(self.texts)
        hashes = np.split(self.hashes, strings.offsets[1:-1])
        return Texts(strings, held_blocks(f"hashes-{strings.key}", strings.rows, hashes))


def as_array(texts: Strings) -> pa.Array:
    texts = texts.cast(pa.large_string())
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts


def is_drawn(hashes: np.ndarray, chance: float, seed: int) -> np.ndarray:
    return hash_numbers(hashes ^ hash_numbers(np.array([seed % 2**64], np.uint64))) / 2.0**64 < chance


def _choose(texts: Strings, hashes: np.ndarray, chance: float, seed: int, wanted: np.ndarray) -> list[Chosen]:
    rows = np.flatnonzero(is_drawn(hashes, chance, seed) | np.isin(hashes, wanted))
    return [Chosen.of(hashes[rows], as_array(texts.take(rows)))]


def draw(pile: Texts, chance: float, seed: int, wanted: np.ndarray) -> tuple[Chosen, Chosen]:
    """The texts that fall to `chance`, and those with the `wanted` hashes. One pass, which tokenises nothing."""
    found = Chosen.joined(reduce_blocks(STAGE, _choose, [pile.strings, pile.hashes], chance, seed, wanted))
    is_random, is_wanted = is_drawn(found.hashes, chance, seed), np.isin(found.hashes, wanted)
    return found.take(np.flatnonzero(is_random)), found.take(np.flatnonzero(is_wanted))
