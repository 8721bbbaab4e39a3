"""A pretrained encoder's vectors for a bounded number of texts. It is too slow to read a whole corpus."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
from dask.base import tokenize

from scalecat import __version__
from scalecat.embed.defaults import Pinned, default_encoder
from scalecat.embed.encoder import Encoder
from scalecat.errors import ScalecatError, warn
from scalecat.features.cache import read_entry, write_entry
from scalecat.runtime.blocks import held_blocks
from scalecat.runtime.memory import encoder_bytes, require_memory
from scalecat.runtime.passes import map_blocks
from scalecat.store.hashing import hash_strings

TOKENS_PER_TASK = 6000


def _encode(texts: list[str], encoder: Encoder) -> np.ndarray:
    return encoder.encode(texts, together=True)


def _require_memory(encoder: Encoder) -> None:
    held = encoder_bytes(encoder.graph.nbytes)
    require_memory(f"The encoder {encoder.name}", 0, remedy="say --embeddings none", per_worker=held)


@dataclass(frozen=True)
class Embedder:
    encoder: Encoder
    asked_for: bool  # by name. Then it is used whatever the evidence
    terms: np.ndarray  # the vocabulary, the most frequent first
    cache: str | None = None
    effort: str = "normal"
    may_add: bool = False  # whether the other default encoders may be tried beside this one
    timings: list[tuple[float, float]] = field(default_factory=list)  # the tokens and the seconds of each pass

    def another(self, pinned: Pinned) -> "Embedder | None":
        """The same with one of the default encoders, if that is allowed and can be had."""
        encoder = default_encoder(pinned) if self.may_add else None
        if encoder is None:
            return None
        try:
            _require_memory(encoder)
        except ScalecatError as error:
            warn(f"Going on without an encoder that may help. {error}")
            return None
        return replace(self, encoder=encoder)

    def tokens(self, texts: Sequence[str]) -> float:
        """What reading them takes, in tokens of the quickest encoder."""
        return float(self.encoder.lengths(texts).sum() * self.encoder.cost)

    def vectors(self, stage: str, texts: Sequence[str]) -> np.ndarray:
        """Made on the workers. The list alone decides how it is cut into tasks, and so the result."""
        if len(texts) == 0:
            return np.zeros((0, self.encoder.dims), np.float32)
        _require_memory(self.encoder)
        lengths = self.encoder.lengths(texts)
        order = np.argsort(lengths, kind="stable")  # texts of one length can be read together
        tasks = np.cumsum(lengths[order]) // TOKENS_PER_TASK
        cuts = [0, *(1 + np.flatnonzero(np.diff(tasks))), len(texts)]
        parts = [order[start:stop] for start, stop in pairwise(cuts)]
        # Short and long ones take turns, so that the texts that are done tell the time left.
        parts = [parts[at] for at in np.random.default_rng(0).permutation(len(parts))]
        blocks = held_blocks(stage, tuple(map(len, parts)), [[texts[row] for row in part] for part in parts])
        started = time.perf_counter()
        found = np.concatenate(list(map_blocks(stage, _encode, [blocks], self.encoder, small=True, unit="texts")))
        self.timings.append((float(lengths.sum() * self.encoder.cost), time.perf_counter() - started))
        return found[np.argsort(np.concatenate(parts))]

    def tokens_per_second(self) -> float | None:
        """In the longest pass so far, where starting counts least."""
        tokens, seconds = max(self.timings, default=(0, 0))
        return tokens / seconds if tokens else None

    def kept_vectors(self, stage: str, texts: Sequence[str]) -> np.ndarray:
        """`vectors`, from the cache if they are there."""
        if self.cache is None:
            return self.vectors(stage, texts)
        key = tokenize(__version__, self.encoder.key, hash_strings(pa.array(texts, pa.large_string())))
        if (vectors := read_entry(url := f"{self.cache}/embedded-{key}")) is None:
            write_entry(url, vectors := self.vectors(stage, texts))
        return vectors
