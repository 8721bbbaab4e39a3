"""The task that reads one piece, and stores it as corpus blocks."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from itertools import pairwise
from typing import Any, TypedDict, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.runtime.blocks import ROW_BYTES, split_rows
from scalecat.runtime.passes import Place
from scalecat.sources.formats.frames import Frame
from scalecat.sources.ingest.pieces import Piece
from scalecat.sources.records import BadRecord, Reading, ReadOptions
from scalecat.store.corpus import write_corpus_block
from scalecat.store.files import read_attributes, write_attributes


class Report(TypedDict, total=False):
    """What a task tells the client, and stores as JSON. From `position` on, the fields are those of `Reading`."""

    stopped: dict[str, Any]  # the fields of the BadRecord that stopped it, and then there is nothing else
    blocks: list[tuple[int, str]]  # rows and digest
    classes: dict[str, int]
    empty: int
    position: int
    columns: list[str]
    encoding: str | None
    guessed: dict[str, str]
    notes: dict[str, int]
    bad: list[dict[str, Any]]
    skipped_files: int
    skipped_examples: list[str]
    scans: list[str]


def store_piece(piece: object, options: ReadOptions, use_labels: bool, url: str, place: Place) -> Report:
    """Write the blocks of a piece, or of a partition of Python data, then the report that marks it as complete."""
    url = f"{url}/{place.index}"
    if (stored := read_attributes(url)) is not None:
        return cast(Report, stored)
    report = read_piece(piece, options, use_labels, lambda number, table: write_corpus_block(f"{url}/{number}", table))
    if "stopped" not in report:
        write_attributes(url, dict(report))
    return report


def read_piece(piece: object, options: ReadOptions, use_labels: bool, take: Callable[[int, pa.Table], str]) -> Report:
    """Hand each block of records to `take`, with its number. `take` returns the block's digest."""
    reading = Reading(options, use_labels)
    tables = piece.read(reading) if isinstance(piece, Piece) else Frame(piece).read(reading)
    blocks: list[tuple[int, str]] = []
    classes: Counter[str] = Counter()
    empty = 0
    try:
        for table in _in_blocks(tables, options.block_bytes):
            blocks.append((len(table), take(len(blocks), table)))
            counts = pc.value_counts(table["label"]).to_pylist()
            classes.update({count["values"]: count["counts"] for count in counts if count["values"]})
            empty += pc.sum(pc.equal(table["text"], "")).as_py()
    except BadRecord as bad:
        return {"stopped": asdict(bad)}  # only the client can tell how far into the file the piece began
    return {
        "blocks": blocks,
        "classes": dict(classes),
        "empty": empty,
        "position": reading.position,
        "columns": list(reading.columns),
        "encoding": reading.encoding,
        "guessed": reading.guessed,
        "notes": {note: count for note, count in reading.notes.items() if count},
        "bad": [asdict(bad) for bad in reading.bad],
        "skipped_files": reading.skipped_files,
        "skipped_examples": reading.skipped_examples,
        "scans": reading.scans,
    }


def _in_blocks(tables: Iterable[pa.Table], block_size: int) -> Iterator[pa.Table]:
    """Regroup tables into blocks. A piece that is a little over the size stays one block."""
    held: list[pa.Table] = []
    weight = 0

    def cut() -> Iterator[pa.Table]:
        table = pa.concat_tables(held)
        rows = split_rows(pc.binary_length(table["text"]).to_numpy(), block_size * 3 // 2)
        return (table[start:stop] for start, stop in pairwise(np.cumsum([0, *rows])))

    for table in filter(len, tables):
        held.append(table)
        weight += table.nbytes + ROW_BYTES * len(table)
        if weight >= block_size * 3 // 4:
            yield from cut()
            held, weight = [], 0
    if held:
        yield from cut()
