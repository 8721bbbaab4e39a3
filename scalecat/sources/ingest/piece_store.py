"""Step 4, store: the task that writes one piece's records as blocks, and its own columns beside them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, TypedDict, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from scalecat.errors import ScalecatError
from scalecat.runtime.blocks import ROW_BYTES, split_rows
from scalecat.runtime.passes import Place
from scalecat.sources.ingest.planning import Piece, text_bytes
from scalecat.sources.ingest.reading import read_piece
from scalecat.sources.limits import Unreadable
from scalecat.sources.own import ALL, Wanted, own_part
from scalecat.sources.records import BadRecord, Reading, ReadOptions, fields_of, find_column
from scalecat.store.corpus import SCHEMA, write_corpus_block
from scalecat.store.files import read_attributes, write_attributes
from scalecat.store.groups import write_arrow

Write = Callable[[str, pa.Table], tuple[str, Any]]  # stores a block at a URL, and gives its digest and a small result


@dataclass(frozen=True)
class Job:
    """What the tasks of one source share."""

    options: ReadOptions
    use_labels: bool
    url: str  # a piece's blocks go below `url/its name`
    columns: Wanted
    columns_url: str
    write: Write | None = None  # stores something else in place of the records
    longest: float = 0  # bytes of text. The records of a longer piece are stored even so
    compressed: bool = True
    nothing: Any = 0  # the sum of no results of `write`
    by_content: bool = False  # whether pieces are named so that a run over other files finds them too


class ColumnPart(TypedDict):
    """The own columns of some consecutive rows. They are stored as they come, since they may far outweigh the text."""

    rows: int
    url: str | None  # None where the rows have no columns but the corpus's
    schema: str  # as Arrow serializes it, in hex
    found: list[str]  # all their columns, wanted or not


class Report(TypedDict, total=False):
    """What a task tells the client, and stores as JSON."""

    stopped: dict[str, Any]  # the fields of the BadRecord that stopped it, and then there is nothing else
    name: str  # of the piece
    blocks: list[tuple[int, str]]  # rows and digest
    column_parts: list[ColumnPart]
    classes: Counter[str]
    empty: int
    seen: dict[str, Any]  # the fields of its `Reading`, without the options


def store_piece(piece: Piece, job: Job, place: Place) -> tuple[list[Report], Any]:
    """The report, and the sum of the results of `job.write`, in a form that workers can add to those of other pieces.

    Stored records get their report last, to mark them as complete.
    """
    name = xxhash.xxh3_128_hexdigest(repr(piece).encode()) if job.by_content else str(place.index)
    url = f"{job.url}/{name}"
    write = job.write if text_bytes(piece) <= job.longest else None
    if write is None and (stored := read_attributes(url)) is not None and "name" in stored:
        return [cast(Report, stored)], job.nothing
    reading = Reading(job.options, job.use_labels, own_columns=bool(job.columns))
    report: Report = {"name": name, "blocks": [], "column_parts": [], "classes": Counter(), "empty": 0}
    blocks, parts, results = report["blocks"], report["column_parts"], []

    def records() -> Iterator[pa.Table]:
        for table in filter(len, read_piece(piece, reading)):
            if job.columns:
                parts.append(_store_columns(table, job.columns, f"{job.columns_url}/{place.index}/{len(parts)}"))
            yield table.select(SCHEMA.names)

    try:
        for table in _in_blocks(records(), job.options.block_bytes):
            if write is None:
                digest = write_corpus_block(f"{url}/{len(blocks)}", table, job.compressed)
            else:
                digest, result = write(f"{url}/{len(blocks)}", table)
                results.append(result)
            blocks.append((len(table), digest))
            counts = pc.value_counts(table["label"]).to_pylist()
            report["classes"].update({count["values"]: count["counts"] for count in counts if count["values"]})
            report["empty"] += pc.sum(pc.equal(table["text"], "")).as_py()
    except BadRecord as bad:
        # Only the client can tell how far into the file the piece began.
        return [{"stopped": asdict(bad)}], job.nothing
    report["seen"] = {name: value for name, value in vars(reading).items() if name != "options"}
    report["seen"]["bad"] = [asdict(bad) for bad in reading.bad]
    if write is None:
        write_attributes(url, dict(report))
    return [report], sum(results, job.nothing)


def _store_columns(records: pa.Table, names: Wanted, url: str) -> ColumnPart:
    if (columns := own_part(records)) is None:
        return plain_part(len(records), names)
    table = wanted_columns(columns, names)
    write_arrow(url, columns=table)
    schema = table.schema.serialize().to_pybytes().hex()
    return ColumnPart(rows=len(records), url=url, schema=schema, found=columns.column_names)


def plain_part(rows: int, names: Wanted) -> ColumnPart:
    schema = wanted_columns(SCHEMA.empty_table(), names).schema.serialize().to_pybytes().hex()
    return ColumnPart(rows=rows, url=None, schema=schema, found=SCHEMA.names)


def wanted_columns(table: pa.Table, names: Wanted) -> pa.Table:
    """The columns that the names find, under those names."""
    if names is ALL:
        return table
    try:
        fields = fields_of(table.column_names, table.column, [name for name in names if "." in name])
        positions = {name: find_column(table.column_names, name) for name in names}
    except Unreadable as problem:
        raise ScalecatError(f"In the sources, {problem}.") from None
    columns = fields | {name: table.column(at) for name, at in positions.items() if at is not None}
    return pa.table({name: columns[name] for name in names if name in columns})


def _in_blocks(tables: Iterable[pa.Table], block_size: int) -> Iterator[pa.Table]:
    """Regroup tables into blocks. A piece that is a little over the size stays one block."""
    held: list[pa.Table] = []
    weight = 0

    def cut() -> Iterator[pa.Table]:
        table = pa.concat_tables(held)
        rows = split_rows(pc.binary_length(table["text"]).to_numpy(), block_size * 3 // 2)
        return (table[start:stop] for start, stop in pairwise(np.cumsum([0, *rows])))

    for table in tables:
        held.append(table)
        weight += table.nbytes + ROW_BYTES * len(table)
        if weight >= block_size * 3 // 4:
            yield from cut()
            held, weight = [], 0
    if held:
        yield from cut()
