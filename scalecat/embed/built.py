"""Graphs that were built from a default encoder's weights, kept so that the next command need not build them."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash

from scalecat.errors import ScalecatError
from scalecat.store.files import write_whole

CHECKSUM_BYTES = 16  # at the end of the file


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
