"""Texts held in Python objects, as blocks of Arrow strings."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from scalecat.errors import ScalecatError
from scalecat.runtime.blocks import Blocks, DaskArray, as_blocks, block_bytes_for, held_blocks, is_lazy, split_rows
from scalecat.sources.columns import listed
from scalecat.sources.formats.frames import arrow_column, is_table, speaks_arrow
from scalecat.store.hashing import hash_strings

Strings: TypeAlias = pa.Array | pa.ChunkedArray
Documents: TypeAlias = Iterable[str | None] | Strings | DaskArray | Blocks


def as_strings(texts: Iterable[str | None] | Strings) -> Strings:
    """One column of texts, from a list, an array, a series or whatever speaks Arrow's protocols."""
    try:
        return _column_of(texts).cast(pa.large_string()).fill_null("")
    except (TypeError, ValueError, pa.ArrowNotImplementedError) as error:
        raise ScalecatError(f"Cannot read the documents: {error}. Give a list of strings, one per document.") from None


def _column_of(texts: Any) -> Strings:
    if isinstance(texts, pa.Array | pa.ChunkedArray):
        return texts
    if isinstance(texts, str):
        raise TypeError("got one string")
    if isinstance(texts, Mapping):
        raise TypeError(f"got a mapping, with the keys {listed(map(str, texts))}")
    if is_table(texts):
        raise TypeError("got a table, where only its column of texts is taken")
    if isinstance(texts, np.ndarray) and texts.ndim == 2:
        if texts.shape[1] != 1:
            raise TypeError(f"got an array of {texts.shape[1]} columns")
        texts = texts[:, 0]
    if isinstance(texts, np.ndarray | pd.Series | pd.Index):
        return pa.array(texts, pa.large_string(), from_pandas=True)
    if speaks_arrow(texts):
        return arrow_column(texts)
    return pa.array(list(texts), pa.large_string(), from_pandas=True)


def text_blocks(texts: Documents, block_size: int | None = None) -> Blocks[Strings]:
    if is_lazy(texts):
        return as_blocks(texts).map(as_strings)
    strings = as_strings(texts)
    lengths = np.asarray(pc.binary_length(strings))
    rows = split_rows(lengths, block_size or block_bytes_for(int(lengths.sum())))
    # A pickled slice would carry the whole array's bytes to the worker; `take` copies its own.
    parts = [strings.take(np.arange(a, b)) for a, b in pairwise(np.cumsum([0, *rows]))] if rows[1:] else [strings]
    key = xxhash.xxh3_128_hexdigest(hash_strings(strings).tobytes() + repr(rows).encode())
    return held_blocks(key, rows, parts)
