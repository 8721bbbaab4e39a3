"""Parquet."""

from collections.abc import Iterator, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from scalecat.sources.limits import Unreadable, check_expansion
from scalecat.sources.own import beside
from scalecat.sources.records import Reading, from_columns


def row_group_sizes(stream: IO[bytes]) -> list[int]:
    metadata = pq.read_metadata(stream)
    return [metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)]


def read_parquet(stream: IO[bytes], reading: Reading, row_groups: Sequence[int] | None = None) -> Iterator[pa.Table]:
    file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
    names = file.schema_arrow.names
    columns = reading.choose(names)
    wanted = None if reading.own_columns else [names[i] for i in columns.used]

    def records(batch: pa.RecordBatch) -> pa.Table:
        table = from_columns({i: batch.column(names[i]) for i in columns.used}, columns, reading.use_labels)
        return beside(table, names, batch.columns) if reading.own_columns else table

    groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
    check_expansion(stream.seek(0, 2), sum(group.total_byte_size for group in groups))
    widest = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
    for batch in file.iter_batches(min(1024, 2**23 // (widest + 1) + 1), row_groups, wanted, use_threads=False):
        try:
            yield records(batch)
        except (Unreadable, pa.ArrowInvalid):
            for row in range(len(batch)):
                try:
                    yield records(batch[row : row + 1])
                except (Unreadable, pa.ArrowInvalid) as problem:
                    reading.reject("record", row + 1, problem, str(batch[row : row + 1].to_pylist()[0]))
        reading.position += len(batch)
