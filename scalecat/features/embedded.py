"""A pretrained encoder's vectors for a bounded number of texts. It is too slow to read a whole corpus."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from scalecat.embed.defaults import Pinned, default_encoder
from scalecat.embed.encoder import Encoder
from scalecat.errors import ScalecatError, warn
from scalecat.runtime.blocks import held_blocks
from scalecat.runtime.memory import encoder_bytes, require_memory
from scalecat.runtime.passes import map_blocks

TOKENS_PER_TASK = 3000  # of the quickest encoder. The first tasks to end tell how long the rest will take
TIMED_TASKS = 4  # A shorter pass, as of a few new labels, is mostly start-up and says little of the speed.


def _require_memory(encoder: Encoder) -> None:
    held = encoder_bytes(encoder.graph.nbytes)
    require_memory(f"The encoder {encoder.name}", 0, remedy="say --embeddings none", per_worker=held)


@dataclass(frozen=True)
class Embedder:
    encoder: Encoder
    asked_for: bool  # by name. Then it is used whatever the evidence
    terms: np.ndarray  # the vocabulary, the most frequent first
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

    def kept_vectors(self, stage: str, texts: Sequence[str]) -> np.ndarray:
        """From the user's cache, or else made on the workers and added to it."""
        return self.encoder.cached_vectors(texts, partial(self._read_on_workers, stage))

    def _read_on_workers(self, stage: str, texts: list[str]) -> np.ndarray:
        _require_memory(self.encoder)
        lengths = self.encoder.lengths(texts)
        order = np.argsort(lengths, kind="stable")  # texts of one length can be read together
        tasks = np.cumsum(lengths[order]) * self.encoder.cost // TOKENS_PER_TASK
        parts = np.split(order, 1 + np.flatnonzero(np.diff(tasks)))
        # Progress is counted in tokens, since they tell the time left and texts do not.
        tokens = tuple(int(lengths[part].sum()) for part in parts)
        blocks = held_blocks(stage, tokens, [[texts[row] for row in part] for part in parts])
        started = time.perf_counter()
        vectors = np.concatenate(list(map_blocks(stage, self.encoder.read, [blocks], small=True, unit="tokens")))
        if len(parts) >= TIMED_TASKS:
            self.timings.append((sum(tokens) * self.encoder.cost, time.perf_counter() - started))
        return vectors[np.argsort(order)]

    def tokens_per_second(self) -> float | None:
        """In the longest pass so far, where starting counts least."""
        tokens, seconds = max(self.timings, default=(0, 0))
        return tokens / seconds if tokens else None
