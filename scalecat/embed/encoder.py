"""A pretrained sentence encoder, held as arrays and run by ONNX Runtime."""

import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xxhash

from scalecat import __version__
from scalecat.embed.cache import read_values, write_values
from scalecat.runtime.allocation import allowed_cores
from scalecat.runtime.forkserver import fork_safe_lock
from scalecat.store.declared import Storable

if TYPE_CHECKING:
    from onnxruntime import InferenceSession
    from tokenizers import Encoding, Tokenizer

SAMPLE_TEXTS = 500
SAMPLE_CHARACTERS = 400  # of each text
PIECES_COUNTED = 3  # of a word, so that a few long technical terms do not outweigh the plain words around them
MAX_PIECES_PER_WORD = 2.2
MAX_UNKNOWN_SHARE = 0.1  # of words
MIN_WORD_SHARE = 0.2  # below this the texts are codes and numbers

# What a word adds to the log odds that its text is in an unknown language. The values are rounded from a logistic
# regression with MiniLM's tokenizer, of seven English corpora against German, Spanish, Swahili and Korean texts.
ODDS_WITHOUT_WORDS = -0.7
SPELT_OUT = 2.7  # the tokenizer has no pieces for it, or it is beyond ASCII and has only single letters
TWO_PIECES, MORE_PIECES = 0.75, 1.5
COMMON_WORD, RARE_WORD = -2.3, -0.4
COMMON_SHORT_WORD, RARE_SHORT_WORD = -1.4, 0.9  # a vocabulary has nearly every string of up to three letters
COMMON_SHARE, COMMON_SHORT_SHARE = 0.25, 0.07  # of the vocabulary, in which frequent pieces come first

# In Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean, spaces do not mark off words, or not short ones.
# Two characters count as a word there.
_DENSE = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
_DENSE_RUN = re.compile(f"[{_DENSE}]+")


def knows_language(tokenizer: "Tokenizer", texts: Sequence[str]) -> bool:
    """Judges by an evenly spaced sample. Numbers, links and emoji say nothing of the language, and are left out."""
    step = max(1, len(texts) // SAMPLE_TEXTS)
    chunks = [chunk for text in texts[::step] for chunk in _chunks(text.lstrip()[:SAMPLE_CHARACTERS])]
    words = list(filter(_is_word, chunks))
    if len(words) <= MIN_WORD_SHARE * len(chunks):
        return False
    sizes = np.array([max(1, len(word) / 2) if _DENSE_RUN.match(word) else 1 for word in words])
    pieces = [tokenizer.encode(word, add_special_tokens=False).ids for word in words]
    counted = np.minimum([len(ids) for ids in pieces], PIECES_COUNTED * sizes)
    special = _special_ids(tokenizer)
    unknown = np.array([not special.isdisjoint(ids) for ids in pieces])
    pieces_per_word, unknown_share = counted.sum() / sizes.sum(), sizes[unknown].sum() / sizes.sum()
    return bool(pieces_per_word <= MAX_PIECES_PER_WORD and unknown_share <= MAX_UNKNOWN_SHARE)


def in_unknown_language(tokenizer: "Tokenizer", texts: Sequence[str]) -> np.ndarray:
    """For each text, whether the evidence of its first words says so. A text without words is in no language."""
    size, special = tokenizer.get_vocab_size(with_added_tokens=False), _special_ids(tokenizer)

    @cache
    def evidence(word: str) -> float:
        if word[1:] != word[1:].lower():  # an acronym, or a name in a program
            return 0.0
        ids = tokenizer.encode(word, add_special_tokens=False).ids
        if not special.isdisjoint(ids):
            return SPELT_OUT
        if _DENSE_RUN.match(word):  # a piece for each character is usual there, in a short run
            return SPELT_OUT if len(ids) > len(word) + 1 or len(ids) >= len(word) > 4 else RARE_WORD
        if not word.isascii() and len(ids) >= 0.75 * len(word):
            return SPELT_OUT
        if len(ids) != 1:
            return 0.0 if word.istitle() else TWO_PIECES if len(ids) == 2 else MORE_PIECES  # names are split too
        if len(word) <= 3:
            return COMMON_SHORT_WORD if ids[0] < COMMON_SHORT_SHARE * size else RARE_SHORT_WORD
        return COMMON_WORD if ids[0] < COMMON_SHARE * size else RARE_WORD

    def odds(text: str) -> float:
        text = re.sub(r"(@|#|--)\w+", " ", text.lstrip()[:SAMPLE_CHARACTERS])  # handles, tags and options
        words = list(filter(_is_word, _chunks(text.lower() if text.isupper() else text)))
        if len(words) == 1 and words[0].isascii():  # an answer such as "stew" has no common word to speak for it
            return ODDS_WITHOUT_WORDS
        return ODDS_WITHOUT_WORDS + sum(map(evidence, words))

    return np.array([odds(text) > 0 for text in texts], bool)


def _is_word(chunk: str) -> bool:
    return all(unicodedata.category(character)[0] in "LM" for character in chunk)


def _special_ids(tokenizer: "Tokenizer") -> set[int]:
    """In plain words, the one special token that can turn up is the unknown one. It may stand for a whole word."""
    return {number for number, token in tokenizer.get_added_tokens_decoder().items() if token.special}


def _chunks(text: str) -> list[str]:
    """What stands between spaces and punctuation, apart from links."""
    text = re.sub(r"\S+://\S+", " ", _DENSE_RUN.sub(r" \g<0> ", text))
    return "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text).split()


os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads this when it is imported

CONFIG, TOKENIZER, WEIGHTS = "config.json", "tokenizer.json", "model.safetensors"  # in a model's folder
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
_making = fork_safe_lock()


def token_cost(config: dict[str, Any]) -> float:
    """The time that a token takes, where MiniLM's is 1. A size that `config` does not give is taken as MiniLM's."""
    layers = config.get("num_hidden_layers") or config.get("n_layers") or 6
    width = config.get("hidden_size") or config.get("dim") or 384
    return layers / 6 * (width / 384) ** 2


@dataclass(eq=False)
class Encoder(Storable):
    """Turns texts into unit vectors. It holds the whole model, so it needs neither a network nor a shared disk.

    `graph` is an ONNX file and `tokenizer` a `tokenizer.json`, both as arrays of bytes. `pooling` is one of
    `POOLINGS`; a graph with the output `sentence_embedding` pools for itself. `name` is for people.
    The model reads the start of a text, cut to `max_characters` and then to `max_tokens`, with `prompt` before it.
    With `reads_end` it reads as much again of a longer text's end. `batches_freely` says that the graph gives a text
    the same vector in any batch. `cost` is the time that a token takes, where MiniLM's is 1.
    `lower_case` lowers the prompt and the text. Without `pools_prompt`, the prompt is read but left out of the pooling.
    Get one from `scalecat.embed.loading.find_encoder`, and do not change it afterwards.
    """

    name: str
    graph: np.ndarray
    tokenizer: np.ndarray
    pooling: str
    dims: int
    max_tokens: int = MAX_TOKENS
    max_characters: int = MAX_CHARACTERS
    prompt: str = ""
    reads_end: bool = False
    batches_freely: bool = False
    cost: float = 1.0
    lower_case: bool = False
    pools_prompt: bool = True

    @classmethod
    def from_files(cls, name: str, graph: bytes, tokenizer: bytes, pooling: str = "mean", **settings: Any) -> Self:
        """Runs the model once, which finds its dimensions and shows that it works."""
        arrays = np.frombuffer(graph, np.uint8), np.frombuffer(tokenizer, np.uint8)
        encoder = cls(name, *arrays, pooling, dims=0, reads_end=True, **settings)
        encoder.dims = encoder._run(np.array(encoder._passages("word " * MAX_TOKENS)[:1])).shape[1]
        return encoder

    @cached_property
    def key(self) -> str:
        """A hash of all that the vectors depend on."""
        parts = [xxhash.xxh3_128_hexdigest(np.ascontiguousarray(part).data) for part in (self.graph, self.tokenizer)]
        settings = f"{self.pooling} {self.max_tokens} {self.max_characters} {self.reads_end} {self.prompt}"
        if self.lower_case or not self.pools_prompt:
            settings += f" {self.lower_case} {self.pools_prompt}"
        return xxhash.xxh3_128_hexdigest(" ".join([*parts, settings]).encode())

    def __dask_tokenize__(self) -> tuple[str, str]:
        return "scalecat.Encoder", self.key

    def __sklearn_clone__(self) -> Self:
        return self  # nothing in it is fitted

    def __repr__(self) -> str:
        return f"Encoder({self.name!r}, dims={self.dims})"

    def excerpt(self, text: str) -> str:
        """The part of a text that is tokenised. It has the same vector as the whole."""
        if not self.reads_end:
            return text.lstrip()[: self.max_characters]
        text = text.strip()
        if len(text) <= 2 * self.max_characters + 1:
            return text
        return f"{text[: self.max_characters]} {text[-self.max_characters :]}"

    def lengths(self, texts: Sequence[str]) -> np.ndarray:
        """The tokens that `encode` reads of each text, special ones included. Its time is proportional to them."""
        return self._cached("lengths", texts, self._count_tokens, np.int64)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors, float32, of shape (texts, dims). Only texts that the user's cache lacks are read.

        A text's vector depends on nothing else. Unless the graph `batches_freely`, that means running each text
        alone, because an int8 file chooses its scale for each batch.
        """
        return self.cached_vectors(texts, self.read)

    def cached_vectors(self, texts: Sequence[str], read: Callable[[list[str]], np.ndarray]) -> np.ndarray:
        """`read` is given the texts that the cache lacks, if there are any, and returns their vectors."""
        return self._cached("vectors", texts, read, np.float32).reshape(len(texts), self.dims)

    def count_uncached(self, texts: Sequence[str]) -> int:
        """How many texts `encode` would have to read."""
        excerpts = set(map(self.excerpt, texts))
        return len(excerpts) - len(read_values(self._namespace("vectors"), excerpts))

    def read(self, texts: Sequence[str]) -> np.ndarray:
        """`encode` without the cache."""
        passages = [self._passages(text) for text in texts]
        vectors = self._unit_vectors([parts[0] for parts in passages])
        if long := [row for row, parts in enumerate(passages) if len(parts) == 2]:
            ends = [passages[row][1] for row in long]
            # An end of a few tokens says less than the start, and weighs less.
            weights = np.array([[len(end) / self.max_tokens] for end in ends], np.float32)
            vectors[long] = _normalised(vectors[long] + weights * self._unit_vectors(ends))
        return vectors

    def knows(self, texts: Sequence[str]) -> bool:
        """False where the tokenizer shows that the texts, taken together, are codes or in an unknown script."""
        return knows_language(self._tokenizer(), texts)

    def are_foreign(self, texts: Sequence[str]) -> np.ndarray:
        """Which texts are in a language that the tokenizer does not know. Codes are in no language."""
        return in_unknown_language(self._tokenizer(), texts)

    def unknown_share(self, texts: Sequence[str]) -> float:
        return float(self.are_foreign(texts).mean()) if len(texts) else 0.0

    def _cached(
        self, kind: str, texts: Sequence[str], compute: Callable[[list[str]], np.ndarray], dtype: type
    ) -> np.ndarray:
        """The rows that `compute` gives for the texts, end to end."""
        namespace = self._namespace(kind)
        excerpts = [self.excerpt(text) for text in texts]
        distinct = dict.fromkeys(excerpts)
        values = read_values(namespace, distinct)
        if missing := [text for text in distinct if text not in values]:
            computed = {text: row.tobytes() for text, row in zip(missing, compute(missing))}
            write_values(namespace, computed)
            values |= computed
        return np.frombuffer(bytearray().join(values[text] for text in excerpts), dtype)

    def _namespace(self, kind: str) -> str:
        return f"{kind} {self.key} {_runtime()}"

    def _count_tokens(self, texts: Sequence[str]) -> np.ndarray:
        return np.array([sum(map(len, self._passages(text))) for text in texts], np.int64)

    def _passages(self, text: str) -> list[list[int]]:
        """The token ids of a text's start and, if that is read too, of its end. The two do not overlap."""
        encoded = self._tokenise(self.prompt + self.excerpt(text))
        ids = encoded.ids
        if len(ids) <= self.max_tokens:
            return [ids]
        special = encoded.special_tokens_mask
        first = self._prompt_end(special)
        last = len(ids) - special[::-1].index(0)
        before, body, after = ids[:first], ids[first:last], ids[last:]
        room = self.max_tokens - len(before) - len(after)
        parts = [body[:room], body[room:][-room:]] if self.reads_end else [body[:room]]
        return [before + part + after for part in parts]

    def _tokenise(self, text: str, add_special_tokens: bool = True) -> "Encoding":
        text = text.encode(errors="replace").decode()  # The tokenizer refuses half a surrogate pair.
        text = text.lower() if self.lower_case else text
        # Not `encode_batch`, which starts a pool of threads that does not survive a fork.
        return self._tokenizer().encode(text, add_special_tokens=add_special_tokens)

    def _prompt_end(self, special_tokens_mask: list[int]) -> int:
        """How many tokens come before the text's own: the opening special ones, and the prompt's."""
        return special_tokens_mask.index(0) + len(self._tokenise(self.prompt.rstrip(), add_special_tokens=False))

    def _unit_vectors(self, ids: list[list[int]]) -> np.ndarray:
        lengths = np.array([len(row) for row in ids], np.int64)
        batches = []
        for length in np.unique(lengths[lengths > 0]):
            rows = np.flatnonzero(lengths == length)
            size = max(1, BATCH_TOKENS // length) if self.batches_freely else 1
            batches += [rows[start : start + size] for start in range(0, len(rows), size)]
        # Dask sets this variable in its worker processes, which fill the cores already.
        is_serial = len(batches) < 2 or os.environ.get("OMP_NUM_THREADS") == "1"
        apply = map if is_serial else _thread_pool(os.getpid()).map
        inputs = (np.array([ids[row] for row in batch]) for batch in batches)
        vectors = np.zeros((len(ids), self.dims), np.float32)
        for batch, pooled in zip(batches, apply(self._run, inputs)):
            vectors[batch] = pooled
        return _normalised(vectors)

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
        if self.prompt.strip() and not self.pools_prompt and self.pooling != "cls":
            start = self._prompt_end(self._tokenise(self.prompt).special_tokens_mask)
            tokens = tokens[:, min(start, tokens.shape[1] - 1) :]  # An empty text still needs a token to pool.
        return POOLINGS[self.pooling](tokens)

    def _tokenizer(self) -> "Tokenizer":
        with _making:
            if self.key not in _tokenizers:
                from tokenizers import Tokenizer

                tokenizer = Tokenizer.from_buffer(self.tokenizer.tobytes())
                tokenizer.no_padding()
                tokenizer.no_truncation()
                _tokenizers[self.key] = tokenizer
            return _tokenizers[self.key]

    def _session(self) -> "InferenceSession":
        with _making:
            if self.key not in _sessions:
                from onnxruntime import InferenceSession, SessionOptions

                options = SessionOptions()
                options.intra_op_num_threads = options.inter_op_num_threads = 1  # batches are run side by side
                options.log_severity_level = 4  # errors are raised as well as logged
                _sessions[self.key] = InferenceSession(self.graph.tobytes(), options, ["CPUExecutionProvider"])
            return _sessions[self.key]


def _normalised(vectors: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(vectors, norms, out=vectors, where=norms > 0)


@cache
def _thread_pool(process_id: int) -> ThreadPoolExecutor:
    """A thread for each core, which all callers share. A forked child inherits no threads, and gets a new pool."""
    return ThreadPoolExecutor(allowed_cores())


@cache
def _runtime() -> str:
    """What a vector's last bits depend on. Machines with different processors may share a home folder."""
    import onnxruntime

    return f"{__version__} {onnxruntime.__version__} {np.show_config(mode='dicts').get('SIMD Extensions')}"
