"""Parquet."""

from collections.abc import Iterator, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from scalecat.sources.records import Reading, from_columns


def row_group_sizes(stream: IO[bytes]) -> list[int]:
    metadata = pq.read_metadata(stream)
    return [metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)]


def read_parquet(stream: IO[bytes], reading: Reading, row_groups: Sequence[int] | None = None) -> Iterator[pa.Table]:
    file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
    names = file.schema_arrow.names
    columns = reading.choose(names)
    wanted = [names[i] for i in columns.used]
    for batch in file.iter_batches(1024, row_groups, wanted, use_threads=False):
        yield from_columns({i: batch.column(names[i]) for i in columns.used}, columns, reading.use_labels)
        reading.position += len(batch)
