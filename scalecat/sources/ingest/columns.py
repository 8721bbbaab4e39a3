"""The sources' own columns, row for row beside their corpus.

A corpus stores only id, text and label. So the sources are read once more, by the same readers, which pass over
the same blank and bad records. The columns wait in the work folder as Arrow files.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from dask.base import tokenize

from scalecat.errors import ScalecatError
from scalecat.runtime.blocks import Blocks, held_blocks
from scalecat.runtime.passes import PLACE, Place, map_blocks
from scalecat.runtime.workspace import Workspace
from scalecat.sources.corpus import Corpus
from scalecat.sources.formats.frames import Frame, partitions
from scalecat.sources.ingest.pieces import Piece
from scalecat.sources.ingest.source import Source
from scalecat.sources.label_sets import is_set, shown
from scalecat.sources.limits import Unreadable
from scalecat.sources.nested import with_field_columns
from scalecat.sources.own import MISFIT, as_strings, own_part
from scalecat.sources.records import Reading, ReadOptions, find_column, listed
from scalecat.store.corpus import SCHEMA, CorpusBlock
from scalecat.store.groups import read_group, write_group


@dataclass(frozen=True)
class _Part:
    """Consecutive rows of one source. Without a `url` they have no columns but the corpus's."""

    rows: int
    schema: pa.Schema
    found: tuple[str, ...]  # all their columns, wanted or not
    url: str | None = None


def read_columns(
    sources: Sequence[Source], corpus: Corpus, work: Workspace, names: Sequence[str] | None = None
) -> Blocks[pa.Table]:
    """All the own columns, or those with the given `names`, cut like `corpus.tables()`.

    `corpus` is what `read_sources` made of these sources. Every block has the same schema. A column that some
    rows lack is null there, and one whose types disagree becomes text. Columns of CSV files are text.
    Documents that are no table's rows, and those of an ingested corpus, have `id`, `text` and `label`.
    """
    blocks = iter(corpus.blocks)
    cuts: list[tuple[CorpusBlock, list[tuple[_Part, int, int]]]] = []
    all_parts: list[_Part] = []
    for source, as_read in zip(sources, corpus.by_source(), strict=True):
        mine = [next(blocks) for _ in as_read.blocks]
        sizes = [block.stored_rows for block in mine]
        parts = [_plain(sum(sizes), names)] if source.stored is not None else _store(source, work, names)
        if sum(part.rows for part in parts) != sum(sizes):
            raise ScalecatError(f"{source.path} changed while it was being read. Run the command again.")
        all_parts += parts
        ends = np.cumsum([part.rows for part in parts], dtype=np.int64)
        for block, stop in zip(mine, np.cumsum(sizes, dtype=np.int64).tolist()):
            start, spans = stop - block.stored_rows, []
            for at in range(np.searchsorted(ends, start, "right"), np.searchsorted(ends, stop) + 1):
                begins = int(ends[at]) - parts[at].rows
                spans.append((parts[at], max(start - begins, 0), min(stop - begins, parts[at].rows)))
            if block.rows:
                cuts.append((block, spans))
    schema = _common_schema(all_parts)
    for name in names or ():
        if name not in schema.names:
            found = dict.fromkeys(column for part in all_parts for column in part.found)
            where = ", ".join(str(source.path) for source in sources)
            raise ScalecatError(f"{where}: there is no column {name!r} (columns found: {listed(found)}).")
    key = tokenize([source.key for source in sources], corpus.tables().key, names)
    readers = [partial(_read_block, block, spans, schema, names) for block, spans in cuts]
    return Blocks(key, tuple(block.rows for block, _ in cuts), readers)


def _wanted(table: pa.Table, names: Sequence[str] | None) -> pa.Table:
    """The columns that the names find, under those names."""
    if names is None:
        return table
    try:
        table = with_field_columns(table, [name for name in names if "." in name])
        found = {name: at for name in names if (at := find_column(table.column_names, name)) is not None}
    except Unreadable as problem:
        raise ScalecatError(f"In the sources, {problem}.") from None
    return table.select(list(found.values())).rename_columns(list(found))


def _plain(rows: int, names: Sequence[str] | None) -> _Part:
    return _Part(rows, _wanted(SCHEMA.empty_table(), names).schema, tuple(SCHEMA.names))


def _store(source: Source, work: Workspace, names: Sequence[str] | None) -> list[_Part]:
    if source.data is None:
        planned = source.pieces()
        pieces = held_blocks(source.key, tuple(piece.size for piece in planned), planned)
    else:
        pieces = partitions(source.data, source.key)
    url = work.folder("columns", tokenize(source.key, names))
    settings = source.options, source.use_labels, names, url
    stored = map_blocks("read columns", _store_piece, [pieces], *settings, PLACE, unit="bytes")
    return [part for parts in stored for part in parts]


def _store_piece(
    piece: object, options: ReadOptions, use_labels: bool, names: Sequence[str] | None, url: str, place: Place
) -> list[_Part]:
    reading = Reading(options, use_labels, own_columns=True)
    parts = []
    for records in filter(len, piece.read(reading) if isinstance(piece, Piece) else Frame(piece).read(reading)):
        if (own := own_part(records)) is None:
            parts.append(_plain(len(records), names))
            continue
        table, address = _wanted(own, names), f"{url}/{place.index}/{len(parts)}"
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        write_group(address, {"table": np.frombuffer(sink.getvalue(), np.uint8)})
        parts.append(_Part(len(records), table.schema, tuple(own.column_names), address))
    return parts


def _common_schema(parts: Sequence[_Part]) -> pa.Schema:
    types: dict[str, dict[pa.DataType, None]] = {}
    for part in parts:
        for column in part.schema:
            types.setdefault(column.name, {})[column.type] = None
    return pa.schema([(name, _common_type(list(kinds))) for name, kinds in types.items()])


def _common_type(kinds: Sequence[pa.DataType]) -> pa.DataType:
    try:
        return pa.unify_schemas([pa.schema([("", kind)]) for kind in kinds], promote_options="permissive").types[0]
    except MISFIT:
        return pa.large_string()


def _in_schema(table: pa.Table, rows: int, schema: pa.Schema) -> pa.Table:
    columns = []
    for name, kind in zip(schema.names, schema.types):
        column = table[name] if name in table.column_names else pa.nulls(rows, kind)
        if column.type != kind and kind == pa.large_string() and column.type != pa.string():
            column = as_strings(column.to_pylist())
        try:
            columns.append(column.cast(kind))
        except MISFIT as error:
            raise ScalecatError(f"The column {name!r} mixes types ({error}). Give it one type throughout.") from None
    return pa.table(columns, schema=schema)


def _read_block(
    block: CorpusBlock, spans: Sequence[tuple[_Part, int, int]], schema: pa.Schema, names: Sequence[str] | None
) -> pa.Table:
    tables, done = [], 0
    plain = _wanted(_records(block), names) if any(part.url is None for part, _, _ in spans) else None
    for part, start, stop in spans:
        if plain is not None and part.url is None:
            table = plain[done : done + stop - start]
        else:
            arrays, _ = read_group(str(part.url), ["table"])
            table = pa.ipc.open_stream(pa.py_buffer(arrays["table"])).read_all()[start:stop]
        tables.append(_in_schema(table, stop - start, schema))
        done += stop - start
    table = pa.concat_tables(tables)
    return table.take(np.delete(np.arange(done), list(block.dropped))) if block.dropped else table


def _records(block: CorpusBlock) -> pa.Table:
    table = replace(block, dropped=()).read().select(SCHEMA.names)
    labels = [shown(label) if label and is_set(label) else label for label in table["label"].to_pylist()]
    return table.set_column(2, "label", pa.array(labels, pa.large_string()))
