"""A pretrained encoder's vectors for a bounded number of texts. It is too slow to read a whole corpus."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
from dask.base import tokenize

from scalecat import __version__
from scalecat.embed.encoder import Encoder
from scalecat.features.cache import read_entry, write_entry
from scalecat.runtime.blocks import held_blocks
from scalecat.runtime.memory import encoder_bytes, require_memory
from scalecat.runtime.passes import map_blocks
from scalecat.store.hashing import hash_strings

TOKENS_PER_TASK = 6000


def _encode(texts: list[str], encoder: Encoder) -> np.ndarray:
    return encoder.encode(texts, together=True)


@dataclass(frozen=True)
class Embedder:
    encoder: Encoder
    asked_for: bool  # by name. Then it is used whatever the evidence
    terms: np.ndarray  # the vocabulary, the most frequent first
    cache: str | None = None
    effort: str = "normal"
    may_add: bool = False  # whether the other default encoders may be tried beside this one

    def vectors(self, stage: str, texts: Sequence[str]) -> np.ndarray:
        """Made on the workers. The list alone decides how it is cut into tasks, and so the result."""
        if len(texts) == 0:
            return np.zeros((0, self.encoder.dims), np.float32)
        held = encoder_bytes(self.encoder.graph.nbytes)
        require_memory(f"The encoder {self.encoder.name}", 0, remedy="say --embeddings none", per_worker=held)
        lengths = self.encoder.lengths(texts)
        order = np.argsort(lengths, kind="stable")  # texts of one length can be read together
        tasks = np.cumsum(lengths[order]) // TOKENS_PER_TASK
        cuts = [0, *(1 + np.flatnonzero(np.diff(tasks))), len(texts)]
        parts = [[texts[i] for i in order[start:stop]] for start, stop in pairwise(cuts)]
        blocks = held_blocks(stage, tuple(map(len, parts)), parts)
        found = np.concatenate(list(map_blocks(stage, _encode, [blocks], self.encoder, small=True, unit="texts")))
        return found[np.argsort(order)]

    def kept_vectors(self, stage: str, texts: Sequence[str]) -> np.ndarray:
        """`vectors`, from the cache if they are there."""
        if self.cache is None:
            return self.vectors(stage, texts)
        key = tokenize(__version__, self.encoder.key, hash_strings(pa.array(texts, pa.large_string())))
        if (vectors := read_entry(url := f"{self.cache}/embedded-{key}")) is None:
            write_entry(url, vectors := self.vectors(stage, texts))
        return vectors
