"""The texts that features are made of."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from scalecat.runtime.blocks import Blocks, is_lazy
from scalecat.runtime.joins import end_to_end, side_by_side, starts_of
from scalecat.runtime.workspace import keep
from scalecat.sources.corpus import Corpus
from scalecat.store.hashing import hash_strings
from scalecat.text.documents import Documents, Strings, text_blocks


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
