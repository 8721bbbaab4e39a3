"""The encoders that `auto` chooses among, each fetched from the Hugging Face hub at a fixed revision."""

import hashlib
import json
import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import xxhash

from scalecat.embed.encoder import CONFIG, TOKENIZER, WEIGHTS, Encoder, token_cost
from scalecat.errors import ScalecatError, warn
from scalecat.store.files import write_whole

PATIENCE = 4.0  # seconds for the hub's first sign of life
CHECKSUM_BYTES = 16  # at the end of a built graph's file


@dataclass(frozen=True)
class PinnedFile:
    name: str
    sha256: str
    size: int  # in bytes

    def matches(self, path: str) -> bool:
        if Path(path).stat().st_size != self.size:
            return False
        with open(path, "rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest() == self.sha256


def pinned_paths(name: str, revision: str, files: Sequence[PinnedFile]) -> list[str]:
    """Where the files lie in the cache, once they are checked. If they are all there, the network is not used."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = {file: try_to_load_from_cache(name, file.name, revision=revision) for file in files}
    if missing := sum(file.size for file, path in cached.items() if not isinstance(path, str)):
        if not hub_answers():
            raise ScalecatError("it is not in the cache, and the hub does not answer")
        # At this level it reaches stderr in a program that has not set up logging.
        logging.getLogger("scalecat").warning(f"Downloading the encoder {name} ({missing / 1e6:.0f} MB), once.")
    paths = []
    for file, path in cached.items():
        if not isinstance(path, str):
            path = hf_hub_download(name, file.name, revision=revision)
        if not file.matches(path):
            raise ScalecatError(f"{file.name} has the wrong checksum (delete {Path(path).resolve()} to fetch it again)")
        paths.append(path)
    return paths


def reason(error: Exception) -> str:
    """Why a model could not be had, as part of a sentence."""
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__


def hub_answers() -> bool:
    """Whether anything answers at the hub's address. A download may then take as long as it needs.

    This asks for no file, because a mirror may be slow to answer for one that it has yet to fetch itself.
    """
    from huggingface_hub import constants, get_session

    if constants.HF_HUB_OFFLINE:
        return False
    answered = threading.Event()

    def ask() -> None:
        with suppress(Exception):  # the HTTP library, and so its errors, differs between the hub client's releases
            response = get_session().head(constants.ENDPOINT, timeout=PATIENCE, follow_redirects=False)
            if response.status_code not in (502, 503, 504):  # with these a proxy says that it cannot get through
                answered.set()

    # In a thread, because no timeout covers looking up the host's name.
    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(PATIENCE)
    return answered.is_set()


def read_graph(revision: str) -> np.ndarray | None:
    """None if there is none, or it is damaged, or other code built it."""
    try:
        content = np.fromfile(_path(revision), np.uint8)
    except OSError:
        return None
    graph, checksum = content[:-CHECKSUM_BYTES], content[-CHECKSUM_BYTES:]
    return graph if checksum.tobytes() == _checksum(graph) else None


def write_graph(revision: str, graph: np.ndarray) -> None:
    # A cache that is full or read-only costs only time.
    with suppress(OSError, ScalecatError), write_whole(_path(revision)) as file:
        file.write(graph.data)
        file.write(_checksum(graph))


def _path(revision: str) -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "scalecat", f"{revision}.graph")


def _checksum(graph: np.ndarray) -> bytes:
    """It covers the code that builds graphs, which is read and not imported, because importing onnx takes a second."""
    checksum = xxhash.xxh3_128(Path(__file__).with_name("bert.py").read_bytes())
    checksum.update(graph.data)
    return checksum.digest()


@dataclass(frozen=True)
class Pinned:
    """A plain BERT model on the Hugging Face hub, whose vector is the mean over the tokens."""

    name: str
    revision: str
    config: PinnedFile
    tokenizer: PinnedFile
    weights: PinnedFile
    prompt: str = ""


MINILM = Pinned(
    "sentence-transformers/all-MiniLM-L6-v2",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    PinnedFile(CONFIG, "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41", 612),
    PinnedFile(TOKENIZER, "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037", 466_247),
    PinnedFile(WEIGHTS, "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db", 90_868_376),
)
E5 = Pinned(
    "intfloat/e5-small-v2",
    "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    PinnedFile(CONFIG, "5dfb0363cd0243be179c03bcaafd1542d0fbb95e8cbcf575fff3e229342adc2f", 615),
    PinnedFile(TOKENIZER, "d241a60d5e8f04cc1b2b3e9ef7a4921b27bf526d9f6050ab90f9267a1f9e5c66", 711_396),
    PinnedFile(WEIGHTS, "45bfa60070649aae2244fbc9d508537779b93b6f353c17b0f95ceccb1c5116c1", 133_466_304),
    prompt="query: ",  # only its model card says so
)
MULTILINGUAL = Pinned(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    PinnedFile(CONFIG, "6300193cb75e01cf80c96decef7187dfb33094d97cc1490b7ead6ff134476e4e", 645),
    PinnedFile(TOKENIZER, "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8", 9_081_518),
    PinnedFile(WEIGHTS, "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b", 470_641_600),
)
DEFAULTS = {pinned.name: pinned for pinned in (MINILM, E5, MULTILINGUAL)}


@cache
def default_encoder(pinned: Pinned) -> Encoder | None:
    """None if the model cannot be had. A process tries once, and so waits and warns once."""
    try:
        return pinned_encoder(pinned)
    except Exception as error:  # the hub's client has no narrower class for all that can go wrong
        warn(
            f"Going on without the encoder {pinned.name}: {reason(error)}. "
            "That may cost accuracy, most of all if words alone are left. "
            "Train once with a network, give --embeddings a folder with a model, or say --embeddings none."
        )
        return None


@cache
def pinned_encoder(pinned: Pinned) -> Encoder:
    graph = read_graph(pinned.revision)
    files = [pinned.config, pinned.tokenizer, *([pinned.weights] if graph is None else [])]
    config_path, tokenizer_path, *weights_path = pinned_paths(pinned.name, pinned.revision, files)
    config = json.loads(Path(config_path).read_bytes())
    if graph is None:
        from scalecat.embed.bert import bert_graph

        graph = np.frombuffer(bert_graph(config, weights_path[0]), np.uint8)
        write_graph(pinned.revision, graph)
    return Encoder(
        pinned.name,
        graph,
        np.fromfile(tokenizer_path, np.uint8),
        "mean",
        config["hidden_size"],
        prompt=pinned.prompt,
        reads_end=True,
        batches_freely=True,
        cost=token_cost(config),
    )
