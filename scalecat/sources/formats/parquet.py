"""Parquet."""

from collections.abc import Iterator, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scalecat.sources import limits
from scalecat.sources.formats.huggingface import class_names, named
from scalecat.sources.formats.parquet_size import batch_rows
from scalecat.sources.limits import Unreadable
from scalecat.sources.nested import first_step, with_field_columns
from scalecat.sources.own import as_strings, beside
from scalecat.sources.records import Reading, choose_columns, from_columns


def row_group_sizes(stream: IO[bytes]) -> list[int]:
    metadata = pq.read_metadata(stream)
    return [metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)]


def _needed(names: Sequence[str], reading: Reading) -> list[str]:
    """The columns that hold the text, the label and the id."""
    options = reading.options
    steps = [step for path in options.paths if (step := first_step(names, path)) and step[1]]
    inside = [path for path in options.paths if first_step(names, path) in steps]
    used = (choose_columns([*names, *dict.fromkeys(inside)], options) if steps else reading.choose(names)).used
    reading.columns.update(dict.fromkeys(names))
    return [names[at] for at in sorted({*used, *(at for at, _ in steps)}) if at < len(names)]


def _readable(table: pa.Table, classes: dict[str, list[str]]) -> pa.Table:
    """Classes by their names, and UUIDs as people write them."""
    columns = table.columns
    for at, field in enumerate(table.schema):
        if field.name in classes:
            columns[at] = named(columns[at], classes[field.name])
        elif field.type == pa.uuid():
            columns[at] = as_strings(columns[at].to_pylist())
    return pa.table(columns, names=table.column_names)


def read_parquet(stream: IO[bytes], reading: Reading, row_groups: Sequence[int] | None = None) -> Iterator[pa.Table]:
    file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
    names, classes = file.schema_arrow.names, class_names(file.schema_arrow)
    needed = _needed(names, reading)
    wanted = names if reading.own_columns else needed

    def records(batch: pa.Table) -> pa.Table:
        found = _readable(with_field_columns(batch, reading.options.paths), classes)
        columns = reading.choose(found.column_names)
        table = from_columns(dict(enumerate(found.columns)), columns, reading.use_labels)
        if (pc.max(pc.binary_length(table["text"])).as_py() or 0) > limits.RECORD_BYTES:
            raise limits.TooLong()
        return beside(table, names, found.columns) if reading.own_columns else table

    groups = range(file.num_row_groups) if row_groups is None else row_groups
    rows, packed, decoded = batch_rows(stream, file.metadata, groups, wanted), stream.seek(0, 2), 0
    for part in file.iter_batches(rows, row_groups, None if reading.own_columns else needed, use_threads=False):
        batch = pa.Table.from_batches([part])
        # A dictionary comes whole with each batch, and has been counted.
        decoded += sum(column.nbytes for column in part.columns if not pa.types.is_dictionary(column.type))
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
