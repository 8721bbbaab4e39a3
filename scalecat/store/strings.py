"""Arrow strings as two NumPy arrays, bytes and offsets, which Zarr stores and Numba reads."""

import numpy as np
import pyarrow as pa


def to_buffers(strings: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """UTF-8 bytes and int64 offsets from zero, both read-only. A null becomes the empty string."""
    strings = strings.cast(pa.large_string())
    if isinstance(strings, pa.ChunkedArray):
        strings = strings.chunk(0) if strings.num_chunks == 1 else strings.combine_chunks()
    if strings.null_count:
        strings = strings.fill_null("")
    if len(strings) == 0:
        data, offsets = np.zeros(0, np.uint8), np.zeros(1, np.int64)
    else:
        _, offset_buffer, data_buffer = strings.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64)[strings.offset : strings.offset + len(strings) + 1]
        data = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
        offsets = offsets - offsets[0]
    # Numba compiles again for each mix of writable and read-only arguments.
    data.flags.writeable = offsets.flags.writeable = False
    return data, offsets


def from_buffers(data: np.ndarray, offsets: np.ndarray) -> pa.Array:
    offsets = np.ascontiguousarray(offsets, np.int64)
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
