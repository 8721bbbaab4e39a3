"""Texts held in Python objects, as blocks of Arrow strings."""

from collections.abc import Iterable
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from scalecat.errors import ScalecatError
from scalecat.runtime.blocks import (
    BLOCK_BYTES,
    Blocks,
    DaskArray,
    as_blocks,
    block_bytes_for,
    held_blocks,
    is_dask_array,
    split_rows,
)
from scalecat.store.hashing import hash_strings

Strings: TypeAlias = pa.Array | pa.ChunkedArray
Documents: TypeAlias = Iterable[str | None] | Strings | DaskArray | Blocks


def as_strings(texts: Iterable[str | None] | Strings) -> Strings:
    try:
        if isinstance(texts, str):
            raise TypeError("got one string")
        if not isinstance(texts, pa.Array | pa.ChunkedArray):
            texts = pa.array(texts if hasattr(texts, "dtype") else list(texts), pa.large_string(), from_pandas=True)
        return texts.cast(pa.large_string()).fill_null("")
    except (TypeError, ValueError) as error:
        raise ScalecatError(f"Cannot read the documents: {error}. Give a list of strings, one per document.") from None


def text_blocks(texts: Documents, block_size: int = BLOCK_BYTES) -> Blocks[Strings]:
    if isinstance(texts, Blocks) or is_dask_array(texts):
        return as_blocks(texts).map(as_strings)
    strings = as_strings(texts)
    lengths = np.asarray(pc.binary_length(strings))
    rows = split_rows(lengths, min(block_size, block_bytes_for(int(lengths.sum()))))
    # A pickled slice would carry the whole array's bytes to the worker; `take` copies its own.
    parts = [strings.take(np.arange(a, b)) for a, b in pairwise(np.cumsum([0, *rows]))] if rows[1:] else [strings]
    key = xxhash.xxh3_128_hexdigest(hash_strings(strings).tobytes() + repr(rows).encode())
    return held_blocks(key, rows, parts)
