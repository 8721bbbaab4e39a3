"""The encoder's vectors for a sample. They are made in the background, and no text is read twice."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from scalecat.embed.encoder import Encoder
from scalecat.features.embedded import Embedder

AT_ONCE = 500  # texts


class RememberingEncoder(Encoder):
    """The learner asks about the same texts at every refit, and gets the answers from memory."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(**{name: getattr(encoder, name) for name in inspect.signature(Encoder).parameters})
        self.known_vectors: dict[str, np.ndarray] = {}
        self.known_lengths: dict[str, int] = {}

    def lengths(self, texts: Sequence[str]) -> np.ndarray:
        texts = list(map(self.excerpt, texts))
        new = [text for text in texts if text not in self.known_lengths]
        self.known_lengths.update(zip(new, super().lengths(new).tolist()))
        return np.array([self.known_lengths[text] for text in texts], np.int64)

    def encode(self, texts: Sequence[str], together: bool = False) -> np.ndarray:
        texts = list(map(self.excerpt, texts))
        new = [text for text in texts if text not in self.known_vectors]
        self.known_vectors.update(zip(new, super().encode(new, together)))
        return np.array([self.known_vectors[text] for text in texts], np.float32).reshape(-1, self.dims)

    def knows(self, texts: Sequence[str]) -> bool:
        return True  # this was settled before the sample was encoded


@dataclass
class EmbeddedSample:
    encoder: RememberingEncoder
    vectors: np.ndarray = field(init=False)  # of the sample's first rows. It is replaced as it grows

    def __post_init__(self) -> None:
        self.vectors = np.zeros((0, self.encoder.dims), np.float32)

    def read(self, texts: Sequence[str], cache: str | None) -> Iterator[int]:
        """Encode the sample, and yield how many texts are done after each step."""
        embedder = Embedder(self.encoder, True, np.zeros(0, object), cache)
        for start in range(0, len(texts), AT_ONCE):
            part = list(map(self.encoder.excerpt, texts[start : start + AT_ONCE]))
            vectors = embedder.kept_vectors("encode sample", part)
            self.encoder.known_vectors.update(zip(part, vectors))
            self.encoder.lengths(part)
            self.vectors = np.vstack([self.vectors, vectors])
            yield len(self.vectors)
