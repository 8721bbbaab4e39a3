"""The texts that features are made of, and which repeat an earlier one. Their 64-bit hashes tell them apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from scalecat.runtime.blocks import Blocks, Selection, end_to_end, is_lazy, side_by_side, starts_of
from scalecat.runtime.passes import PLACE, Place, map_blocks, reduce_blocks
from scalecat.runtime.tally import Frequent, Tally, tally
from scalecat.runtime.workspace import keep
from scalecat.sources.corpus import Corpus
from scalecat.store.hashing import hash_numbers, hash_strings
from scalecat.text.documents import Documents, Strings, text_blocks

STAGE = "find repeats"
MOST_REPEATED = 2**20  # texts whose copies are looked for. Beyond that, the rarest copies count as they stand

Occurrences = tuple[np.ndarray, np.ndarray, np.ndarray]  # ascending hashes, each one's first row, and its count


@dataclass(frozen=True)
class Texts:
    """Blocks of texts, and of their hashes, which are much quicker to go through."""

    strings: Blocks[Strings]
    hashes: Blocks[np.ndarray]

    @staticmethod
    def strings_of(documents: Corpus | Documents) -> Blocks[Strings]:
        return documents.texts() if isinstance(documents, Corpus) else text_blocks(documents)

    @classmethod
    def by_source(cls, documents: Corpus | Documents) -> list["Texts"]:
        """As they were read, so that a source's texts stay the same whatever other sources say of them."""
        if isinstance(documents, Corpus):
            return [cls.of(source) for source in documents.by_source() if len(source)]
        return [cls.of(documents)]

    @classmethod
    def of(cls, documents: Corpus | Documents) -> "Texts":
        if isinstance(documents, Corpus):
            return cls(documents.texts(), documents.values("text_hash"))
        strings = text_blocks(documents)
        hashes = strings.map(hash_strings)
        return cls(strings, keep("read", hashes) if is_lazy(documents) else hashes)

    @classmethod
    def joined(cls, parts: Sequence["Texts"]) -> "Texts":
        return cls(end_to_end([part.strings for part in parts]), end_to_end([part.hashes for part in parts]))

    def __len__(self) -> int:
        return sum(self.strings.rows)


def _numbered(block: tuple[int, int]) -> pa.Table:
    start, count = block
    return pa.table({"id": pa.array(start + np.arange(count)).cast(pa.string()), "label": pa.nulls(count, pa.string())})


def numbered_records(texts: Blocks[Strings]) -> Blocks[pa.Table]:
    """Ids and labels for texts that came without: their positions, and none."""
    return side_by_side(starts_of(texts), Blocks("counts", texts.rows, texts.rows)).map(_numbered)


def random_numbers(keys: np.ndarray, seed: int = 0) -> np.ndarray:
    """Uniform in (0, 1], and decided by each key and the seed. So a sample by them depends on no order or blocks."""
    salt = hash_numbers(np.array([seed % 2**64], np.uint64))
    return (hash_numbers(keys ^ salt) + 1.0) / 2.0**64


def _look_up(hashes: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each hash would stand in the ascending `wanted`, and whether it does."""
    places = np.minimum(np.searchsorted(wanted, hashes), len(wanted) - 1)
    return places, wanted[places] == hashes


def _first_in_block(hashes: np.ndarray, wanted: np.ndarray, place: Place) -> Occurrences:
    rows = np.flatnonzero(_look_up(hashes, wanted)[1])
    present, first, counts = np.unique(hashes[rows], return_index=True, return_counts=True)
    return present, place.start + rows[first], counts


def _earlier(left: Occurrences, right: Occurrences) -> Occurrences:
    hashes, rows, counts = map(np.append, left, right)
    present, first, places = np.unique(hashes, return_index=True, return_inverse=True)
    return present, rows[first], np.bincount(places, counts).astype(np.int64)


def occurrences(stage: str, hashes: Blocks[np.ndarray], wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each of the `wanted` hashes, or -1 if there is none, and how often it occurs. One pass."""
    if len(wanted) == 0:
        return np.zeros(0, int), np.zeros(0, int)
    present, rows, counts = reduce_blocks(stage, _first_in_block, [hashes], np.unique(wanted), PLACE, combine=_earlier)
    places = np.where(np.isin(wanted, present), np.searchsorted(present, wanted), len(present))
    return np.append(rows, -1)[places], np.append(counts, 0)[places]


def first_rows(stage: str, hashes: Blocks[np.ndarray], wanted: np.ndarray) -> np.ndarray:
    return occurrences(stage, hashes, wanted)[0]


def _counts(hashes: np.ndarray) -> Tally:
    return np.unique(hashes, return_counts=True)


def repeated_texts(hashes: Blocks[np.ndarray], stage: str = STAGE, limit: int = MOST_REPEATED) -> Frequent:
    """The hashes that occur more than once, the commonest first. One pass."""
    return tally(stage, _counts, hashes, min_count=2, limit=limit)


def _is_first(block: tuple[np.ndarray, int], repeated: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    hashes, start = block
    places, is_repeated = _look_up(hashes, repeated)
    return ~is_repeated | (firsts[places] == start + np.arange(len(hashes)))


def first_copies(hashes: Blocks[np.ndarray]) -> Selection:
    """The rows whose text has not occurred before."""
    repeated = np.sort(repeated_texts(hashes).keys)
    if len(repeated) == 0:
        return Selection(hashes.map(np.ones_like, bool), hashes.rows)
    firsts = first_rows(STAGE, hashes, repeated)
    mask = keep(STAGE, side_by_side(hashes, starts_of(hashes)).map(_is_first, repeated, firsts))
    counts = map_blocks(STAGE, np.count_nonzero, [mask], small=True)
    return Selection(mask, tuple(map(int, counts)))


def _fingerprint(hashes: np.ndarray, place: Place) -> int:
    positions = np.arange(place.start, place.start + len(hashes), dtype=np.uint64)
    return int(hash_numbers(hashes ^ hash_numbers(positions)).sum())


def fingerprint(hashes: Blocks[np.ndarray]) -> str:
    """A name for these texts in this order, however they are cut into blocks. One pass."""
    total = reduce_blocks(STAGE, _fingerprint, [hashes], PLACE)
    return f"{sum(hashes.rows)}-{total % 2**64:016x}"
