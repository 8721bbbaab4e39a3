"""Arrow tables of any schema that wait in a work folder, as a checked group."""

import numpy as np
import pyarrow as pa

from scalecat.store.groups import read_group, write_group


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
