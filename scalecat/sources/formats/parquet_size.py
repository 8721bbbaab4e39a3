"""How large a Parquet file's values are once decoded.

The file's own sizes count a dictionary's value once, however many rows repeat it.
"""

from collections.abc import Iterator, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scalecat.sources import limits

BATCH_ROWS, BATCH_BYTES = 1024, 2**25
PREFIXED_BYTES = 2**20  # assumed of a value that is stored as its difference from the one before


def _dictionaries(array: pa.Array) -> Iterator[pa.DictionaryArray]:
    if pa.types.is_dictionary(array.type):
        yield array
    elif isinstance(array, pa.ExtensionArray):
        yield from _dictionaries(array.storage)
    elif pa.types.is_struct(array.type):
        for field in array.flatten():
            yield from _dictionaries(field)
    elif pa.types.is_nested(array.type):
        yield from _dictionaries(array.values)


def _measure(file: pq.ParquetFile, group: int, path: str, rows: int) -> Iterator[tuple[int, int]]:
    """For each batch, the longest value in its dictionary and the bytes that its rows stand for."""
    for batch in file.iter_batches(rows, [group], [path], use_threads=False):
        for array in _dictionaries(batch.column(0)):
            lengths = pc.binary_length(array.dictionary)
            yield pc.max(lengths).as_py() or 0, pc.sum(lengths.take(array.indices)).as_py() or 0


def batch_rows(stream: IO[bytes], metadata: pq.FileMetaData, groups: Sequence[int], columns: Sequence[str]) -> int:
    """How many rows of these columns may be decoded at once. Refuses what would decode to more than the limit."""
    packed = stream.seek(0, 2)
    limits.check_expansion(packed, sum(metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)))
    prefixes = tuple(f"{name}." for name in columns)
    leaves = [i for i in range(metadata.num_columns) if f"{metadata.schema.column(i).path}.".startswith(prefixes)]
    paths = [metadata.schema.column(i).path for i in leaves]
    encoded = pq.ParquetFile(stream, metadata=metadata, read_dictionary=paths, buffer_size=2**20, pre_buffer=False)
    widest = decoded = 0
    for index in groups:
        group, width = metadata.row_group(index), 0
        for leaf, path in zip(leaves, paths):
            chunk = group.column(leaf)
            size, values, longest = chunk.total_uncompressed_size, chunk.num_values, 0
            if size > (limits.RECORD_BYTES + 2**16) * max(group.num_rows, 1):
                raise limits.TooLong()
            if chunk.physical_type != "BYTE_ARRAY":
                decoded += values * (metadata.schema.column(leaf).length or 0)
                longest = metadata.schema.column(leaf).length or 8
            elif any(encoding.startswith("DELTA") for encoding in chunk.encodings):
                longest = min(size, PREFIXED_BYTES) if "DELTA_BYTE_ARRAY" in chunk.encodings else 0
            elif any("DICTIONARY" in encoding for encoding in chunk.encodings):
                longest = next(_measure(encoded, index, path, 1), (0, 0))[0] or size
                if longest * values > limits.allowed_size(packed) / len(groups):  # then only counting can tell
                    for longest, size_of_rows in _measure(encoded, index, path, 2**16):  # noqa: B007, B020
                        decoded += size_of_rows
                        limits.check_expansion(packed, decoded)
            limits.check_expansion(packed, decoded)
            width += max(4 * size, longest * values) // max(group.num_rows, 1)
        widest = max(widest, width)
    return min(BATCH_ROWS, BATCH_BYTES // (widest + 1) + 1)
