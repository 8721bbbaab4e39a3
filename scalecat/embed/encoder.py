"""A pretrained sentence encoder, held as arrays and run by ONNX Runtime."""

import os
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import xxhash

from scalecat.embed.language import knows_language
from scalecat.store.declared import Storable

if TYPE_CHECKING:
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads this when it is imported

MAX_TOKENS = 128
MAX_CHARACTERS = 10 * MAX_TOKENS  # English has four or five characters a token
BATCH_TOKENS = 1000

# From token vectors (texts, tokens, dims) to one vector a text. Batches have no padding, so there is nothing to mask.
POOLINGS = {
    "mean": lambda tokens: tokens.mean(axis=1),
    "max": lambda tokens: tokens.max(axis=1),
    "cls": lambda tokens: tokens[:, 0],
    "lasttoken": lambda tokens: tokens[:, -1],
}

# Made once in a process, and found by the encoder's key.
_tokenizers: dict[str, "Tokenizer"] = {}
_sessions: dict[str, "InferenceSession"] = {}
_making = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a thread that it lacks
    os.register_at_fork(before=_making.acquire, after_in_parent=_making.release, after_in_child=_making.release)


class Encoder(Storable):
    """Turns texts into unit vectors. It holds the whole model, so it needs neither a network nor a shared disk.

    `graph` is an ONNX file and `tokenizer` a `tokenizer.json`, both as arrays of bytes. `pooling` is one of
    `POOLINGS`; a graph with the output `sentence_embedding` pools for itself. `name` is for people.
    A text is cut to `max_characters`, and then to `max_tokens`.
    Get one from `scalecat.embed.loading.find_encoder`, and do not change it afterwards.
    """

    def __init__(
        self,
        name: str,
        graph: np.ndarray,
        tokenizer: np.ndarray,
        pooling: str,
        dims: int,
        max_tokens: int = MAX_TOKENS,
        max_characters: int = MAX_CHARACTERS,
    ) -> None:
        self.name = name
        self.graph = graph
        self.tokenizer = tokenizer
        self.pooling = pooling
        self.dims = dims
        self.max_tokens = max_tokens
        self.max_characters = max_characters

    @classmethod
    def from_files(cls, name: str, graph: bytes, tokenizer: bytes, pooling: str = "mean") -> Self:
        """Runs the model once, which finds its dimensions and shows that it works."""
        encoder = cls(name, np.frombuffer(graph, np.uint8), np.frombuffer(tokenizer, np.uint8), pooling, dims=0)
        encoder.dims = encoder._run(np.array(encoder._token_ids(["word " * MAX_TOKENS]))).shape[1]
        return encoder

    @cached_property
    def key(self) -> str:
        """A hash of all that the vectors depend on."""
        parts = [xxhash.xxh3_128_hexdigest(np.ascontiguousarray(part).data) for part in (self.graph, self.tokenizer)]
        settings = f"{self.pooling} {self.max_tokens} {self.max_characters}"
        return xxhash.xxh3_128_hexdigest(" ".join([*parts, settings]).encode())

    def __dask_tokenize__(self) -> tuple[str, str]:
        return "scalecat.Encoder", self.key

    def __sklearn_clone__(self) -> Self:
        return self  # nothing in it is fitted

    def __repr__(self) -> str:
        return f"Encoder({self.name!r}, dims={self.dims})"

    def start_of(self, text: str) -> str:
        """The part of a text that is tokenised."""
        return text.lstrip()[: self.max_characters]

    def lengths(self, texts: Sequence[str]) -> np.ndarray:
        """The tokens that `encode` reads of each text, special ones included. Its time is proportional to them."""
        return np.array([len(ids) for ids in self._token_ids(texts)], np.int64)

    def encode(self, texts: Sequence[str], together: bool = False) -> np.ndarray:
        """Unit vectors, float32, of shape (texts, dims). It uses one thread.

        An int8 model chooses its scale for each batch. So each text runs alone, and its vector depends on nothing
        else. With `together`, texts of equal length share a batch. That is faster for short ones, but a vector then
        depends a little on the rest of the list.
        """
        ids = self._token_ids(texts)
        lengths = np.array([len(row) for row in ids], np.int64)
        vectors = np.zeros((len(ids), self.dims), np.float32)
        for length in np.unique(lengths[lengths > 0]):
            rows = np.flatnonzero(lengths == length)
            size = BATCH_TOKENS // length if together else 1
            for start in range(0, len(rows), size):
                batch = rows[start : start + size]
                vectors[batch] = self._run(np.array([ids[row] for row in batch]))
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.divide(vectors, norms, out=vectors, where=norms > 0)

    def knows(self, texts: Sequence[str]) -> bool:
        """False where the tokenizer shows that the model does not know the texts' language."""
        return knows_language(self._tokenizer(), texts)

    def _token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        tokenizer = self._tokenizer()
        # The tokenizer refuses half a surrogate pair.
        starts = (self.start_of(text).encode(errors="replace").decode() for text in texts)
        # Not `encode_batch`, which starts a pool of threads that does not survive a fork.
        return [tokenizer.encode(start).ids for start in starts]

    def _run(self, ids: np.ndarray) -> np.ndarray:
        """Pooled vectors for token ids of shape (texts, tokens)."""
        session = self._session()
        ids = ids.astype(np.int64)
        offered = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        inputs = {wanted.name: offered[wanted.name] for wanted in session.get_inputs() if wanted.name in offered}
        outputs = [output.name for output in session.get_outputs()]
        if "sentence_embedding" in outputs:
            return session.run(["sentence_embedding"], inputs)[0]
        (tokens,) = session.run(outputs[:1], inputs)
        if tokens.ndim != 3 or outputs[0] == "logits":
            raise ValueError(f"its output {outputs[0]!r} is not a vector for each token")
        return POOLINGS[self.pooling](tokens)

    def _tokenizer(self) -> "Tokenizer":
        with _making:
            if self.key not in _tokenizers:
                from tokenizers import Tokenizer

                tokenizer = Tokenizer.from_buffer(self.tokenizer.tobytes())
                tokenizer.no_padding()
                tokenizer.enable_truncation(self.max_tokens)
                _tokenizers[self.key] = tokenizer
            return _tokenizers[self.key]

    def _session(self) -> "InferenceSession":
        with _making:
            if self.key not in _sessions:
                _sessions[self.key] = _start_session(self.graph.tobytes())
            return _sessions[self.key]


def _start_session(graph: bytes) -> "InferenceSession":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # the workers are the parallelism
    options.log_severity_level = 4  # errors are raised as well as logged
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
