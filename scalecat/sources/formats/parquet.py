"""Parquet and Arrow files, and the names of classes that Hugging Face stores with them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scalecat.sources import limits
from scalecat.sources.columns import Cells, as_written, fields_of, first_step, without_views
from scalecat.sources.limits import Unreadable
from scalecat.sources.records import Reading, choose_columns, from_columns

BATCH_ROWS, BATCH_BYTES = 1024, 2**25
PREFIXED_BYTES = 2**20  # assumed of a value that is stored as its difference from the one before


def _dictionaries(array: pa.Array) -> Iterator[pa.DictionaryArray]:
    if pa.types.is_dictionary(array.type):
        yield array
    elif isinstance(array, pa.ExtensionArray):
        yield from _dictionaries(array.storage)
    elif pa.types.is_nested(array.type):
        for inner in array.flatten() if pa.types.is_struct(array.type) else [array.values]:
            yield from _dictionaries(inner)


def _measure(file: pq.ParquetFile, group: int, path: str, rows: int) -> Iterator[tuple[int, int]]:
    """For each batch, the longest value in its dictionary and the bytes that its rows stand for."""
    for batch in file.iter_batches(rows, [group], [path], use_threads=False):
        for array in _dictionaries(batch.column(0)):
            lengths = pc.binary_length(array.dictionary)
            yield pc.max(lengths).as_py() or 0, pc.sum(lengths.take(array.indices)).as_py() or 0


def batch_rows(stream: IO[bytes], metadata: pq.FileMetaData, groups: Sequence[int], columns: Sequence[str]) -> int:
    """How many rows of these columns may be decoded at once. Refuses what would decode to more than the limit.

    The file's own sizes count a dictionary's value once, however many rows repeat it.
    """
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


def class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """The names for each column, or path to a field, that holds classes or lists of them."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
    except (KeyError, TypeError, ValueError):
        return {}
    return _names_in(features, "")


def _names_in(feature: Any, path: str) -> dict[str, list[str]]:
    if isinstance(feature, list) and feature:
        return _names_in(feature[0], path)
    if not isinstance(feature, dict):
        return {}
    if feature.get("_type") == "ClassLabel":
        return {path: [str(name) for name in feature["names"]]} if feature.get("names") else {}
    if "_type" in feature:
        return _names_in(feature.get("feature"), path)
    classes = {}
    for name, inner in feature.items():
        classes.update(_names_in(inner, f"{path}.{name}" if path else name))
    return classes


def readable(column: Any, names: list[str] | None) -> Cells:
    """UUIDs as people write them, and the `names` of classes in place of their numbers, of which -1 is unlabeled."""
    if column.type == pa.uuid():
        return as_written(column.to_pylist())
    kind = getattr(column.type, "value_type", column.type)
    if not names or not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return column  # Classes may have been rewritten as text.

    def name(value: object) -> object:
        if isinstance(value, list):
            return [name(item) for item in value]
        if not isinstance(value, int | float) or value != value or value == -1:
            return None
        if value not in range(len(names)):
            raise Unreadable(f"the class is {value}, and the file names only {len(names)} classes. Export it again")
        return names[int(value)]

    new_kind = pa.list_(pa.string()) if pa.types.is_nested(column.type) else pa.string()
    return pa.array([name(value) for value in column.to_pylist()], new_kind)


def _needed(names: Sequence[str], reading: Reading) -> list[int]:
    """The columns to decode. A missing one is the fault of the file, and not of each record."""
    reading.columns.update(dict.fromkeys(names))
    holders = {path: step[0] for path in reading.options.paths if (step := first_step(names, path)) and step[1]}
    used = choose_columns([*names, *holders], reading.options).used | set(holders.values())
    return [at for at in range(len(names)) if at in used or reading.own_columns]


def read_parquet(stream: IO[bytes], reading: Reading, row_groups: Sequence[int] | None = None) -> Iterator[pa.Table]:
    file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
    groups = range(file.num_row_groups) if row_groups is None else row_groups
    schema = file.schema_arrow
    needed = _needed(schema.names, reading)
    names = [schema.field(at).name for at in needed]
    batches = file.iter_batches(batch_rows(stream, file.metadata, groups, names), row_groups, names, use_threads=False)
    return _read_batches(batches, schema, needed, stream.seek(0, 2), reading)


def read_arrow(stream: IO[bytes], reading: Reading) -> Iterator[pa.Table]:
    """Arrow's file format, which is Feather, or its stream format, which Hugging Face saves. A batch at a time."""
    is_file = stream.read(6) == b"ARROW1"
    packed = stream.seek(0, 2)
    stream.seek(0)
    reader = pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)
    needed = _needed(reader.schema.names, reading)

    def parts() -> Iterator[pa.RecordBatch]:
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            batch.validate(full=True)  # Arrow trusts the offsets in a file, and would crash on damaged ones.
            batch = batch.select(needed)
            batch = batch.cast(pa.schema(without_views(pa.struct(batch.schema))))
            for start in range(0, len(batch), BATCH_ROWS):
                yield batch.slice(start, BATCH_ROWS)

    return _read_batches(parts(), reader.schema, needed, packed, reading)


def _read_batches(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, needed: list[int], packed: int, reading: Reading
) -> Iterator[pa.Table]:
    """The records of a file of `packed` bytes. The batches have only the `needed` columns of the schema."""
    names, classes = schema.names, class_names(schema)

    def records(batch: pa.RecordBatch) -> pa.Table:
        columns = {at: readable(cells, classes.get(names[at])) for at, cells in zip(needed, batch.columns)}
        fields = fields_of(names, columns.__getitem__, reading.options.paths)
        fields = {path: readable(cells, classes.get(path)) for path, cells in fields.items()}
        table = from_columns(names, columns.__getitem__, reading, fields)
        if (pc.max(pc.binary_length(table["text"])).as_py() or 0) > limits.RECORD_BYTES:
            raise limits.TooLong()
        return table

    decoded = 0
    for batch in batches:
        # A dictionary comes whole with each batch, and has been counted.
        decoded += sum(column.nbytes for column in batch.columns if not pa.types.is_dictionary(column.type))
        limits.check_expansion(packed, decoded)
        try:
            yield records(batch)
        except (Unreadable, pa.ArrowInvalid):
            for row in range(len(batch)):
                try:
                    yield records(batch[row : row + 1])
                except (Unreadable, pa.ArrowInvalid) as problem:
                    content = "" if isinstance(problem, limits.TooLong) else str(batch[row : row + 1].to_pylist()[0])
                    reading.reject("record", row + 1, problem, content)
        reading.position += len(batch)
