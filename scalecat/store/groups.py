"""A Zarr group of arrays that one task writes whole, and that is checked when it is read."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
import zarr
from scipy import sparse
from zarr.abc.buffer import Buffer
from zarr.abc.codec import BytesBytesCodec
from zarr.codecs import ZstdCodec
from zarr.storage import MemoryStore

from scalecat.errors import RunError, ScalecatError
from scalecat.linalg.types import Block, is_sparse
from scalecat.store import files
from scalecat.store.faults import explained, storage_options

SMALL = ZstdCodec(level=1)


def checksum(array: np.ndarray) -> str:
    return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _read_array(url: str) -> np.ndarray:
    store = Path(files.absolute(url)) if files.is_local(url) else url  # Zarr takes `::` in a string for a chain.
    with explained(url):
        array = np.asarray(zarr.open_array(store, mode="r", zarr_format=3, storage_options=storage_options(url))[...])
    # Zarr's `<f4` equals `float32`, but Dask's tokens tell them apart, and a resumed run would miss its passes.
    return np.asarray(array, array.dtype.newbyteorder("="))


def write_group(
    url: str,
    arrays: Mapping[str, np.ndarray],
    attributes: Mapping[str, object] | None = None,
    compressors: Mapping[str, BytesBytesCodec | None] | None = None,
) -> dict[str, str]:
    """Write each array as one chunk, then the metadata that declares the group complete. Returns the checksums."""
    for name, array in arrays.items():
        # Zarr would delete an array before it writes it again, under the eyes of a run that shares the cache.
        encoded: dict[str, Buffer] = {}
        stored = zarr.create_array(
            MemoryStore(encoded),
            shape=array.shape,
            dtype=array.dtype,
            chunks=tuple(max(1, length) for length in array.shape),
            compressors=(compressors or {}).get(name),
            config={"write_empty_chunks": True},
        )
        stored[...] = array
        for key, content in encoded.items():
            files.write_bytes(f"{url}/{name}/{key}", content.as_numpy_array().data)
    checksums = {name: checksum(array) for name, array in arrays.items()}
    files.write_attributes(url, files.with_checksum({**(attributes or {}), "checksums": checksums}))
    return checksums


class DamagedStore(ScalecatError):
    """A stored group is incomplete, or no longer holds what was written. The argument is its URL."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} is missing or damaged. Restore it from a copy, or make it again "
            "(`scalecat ingest` for a corpus, `scalecat train` for a model; a work folder can be deleted)."
        )


def read_group(url: str, names: Iterable[str] | None = None) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """The named arrays (by default all) and the attributes."""
    attributes = files.read_attributes(url)
    if attributes is None or "checksums" not in attributes or not files.is_intact(attributes):
        raise DamagedStore(url)
    arrays = {}
    for name in attributes["checksums"] if names is None else names:
        try:
            arrays[name] = _read_array(f"{url}/{name}")
        except RunError:
            raise
        except (FileNotFoundError, ValueError, RuntimeError, TypeError, LookupError, ArithmeticError) as error:
            raise DamagedStore(f"{url}/{name}") from error
        # Zarr reads a missing chunk as zeros.
        if checksum(arrays[name]) != attributes["checksums"][name]:
            raise DamagedStore(f"{url}/{name}")
    return arrays, attributes


def write_block(url: str, block: Block | Mapping[str, np.ndarray]) -> None:
    """Store a row block: a CSR matrix (in AnnData's layout), a dense array, or a dict of arrays."""
    if is_sparse(block):
        arrays = {"data": block.data, "indices": block.indices, "indptr": block.indptr.astype(np.int64)}
        shape = [int(length) for length in block.shape]
        write_group(url, arrays, {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": shape})
    elif isinstance(block, np.ndarray):
        write_group(url, {"values": block}, {"encoding-type": "dense"})
    else:
        write_group(url, block)


def read_block(url: str, names: Iterable[str] | None = None) -> Any:
    arrays, attributes = read_group(url, names)
    match attributes.get("encoding-type"):
        case "csr_matrix":
            return sparse.csr_matrix(
                (arrays["data"], arrays["indices"], arrays["indptr"]), shape=tuple(attributes["shape"])
            )
        case "dense":
            return arrays["values"]
    return arrays


def write_arrow(url: str, **tables: pa.Table) -> None:
    arrays = {}
    for name, table in tables.items():
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        arrays[name] = np.frombuffer(sink.getvalue(), np.uint8)
    write_group(url, arrays)


def read_arrow(url: str) -> dict[str, pa.Table]:
    arrays, _ = read_group(url)
    return {name: pa.ipc.open_stream(pa.py_buffer(array)).read_all() for name, array in arrays.items()}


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
