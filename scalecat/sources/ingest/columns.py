"""Line up the sources' own columns, row for row beside their corpus, which stores only id, text and label."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from dask.base import tokenize

from scalecat.errors import ScalecatError
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.workspace import Workspace
from scalecat.sources.columns import ALL, MISFIT, Wanted, as_written, listed, wanted_columns
from scalecat.sources.corpus import Corpus
from scalecat.sources.ingest.driver import ColumnPart, column_parts
from scalecat.sources.ingest.source import Source
from scalecat.sources.label_sets import shown
from scalecat.store.corpus import SCHEMA, CorpusBlock
from scalecat.store.groups import read_arrow

Span = tuple[str | None, int, int]  # a part's URL, and where a block's rows start and stop in that part


def read_columns(
    sources: Sequence[Source], corpus: Corpus, work: Workspace, names: Sequence[str] | None = None
) -> Blocks[pa.Table]:
    """All the own columns, or those with the given `names`, cut like `corpus.tables()`.

    `corpus` is what `read_sources` made of these sources, less any rows and blocks that were dropped since.
    A source that has no row left gives no columns. One that did not ask for just these in advance is read again.

    Every block has the same schema. A column that some rows lack is null there, and one whose types disagree
    becomes text. Columns of CSV files are text. Documents that are no table's rows, and those of an ingested
    corpus, have `id`, `text` and `label`.
    """
    wanted: Wanted = ALL if names is None else tuple(names)
    blocks = [block for block in corpus.blocks if block.rows]
    left = {block.url for block in blocks}
    spans: dict[str, list[Span]] = {}
    all_parts: list[ColumnPart] = []
    paths = []
    for source, as_read in zip(sources, corpus.by_source(), strict=True):
        if any(block.url in left for block in as_read.blocks):
            parts = column_parts(source.with_columns(wanted), work)
            if sum(part["rows"] for part in parts) != sum(block.stored_rows for block in as_read.blocks):
                raise ScalecatError(f"{source.path} changed while it was being read. Run the command again.")
            spans.update(_spans(as_read.blocks, parts))
            all_parts += parts
            paths.append(str(source.path))
    schema = _common_schema(all_parts)
    for name in names or ():
        if name not in schema.names:
            present = dict.fromkeys(column for part in all_parts for column in part["found"])
            raise ScalecatError(f"{', '.join(paths)}: there is no column {name!r} (columns found: {listed(present)}).")
    key = tokenize([source.key for source in sources], corpus.tables().key, names)
    readers = [partial(_read_block, block, spans[block.url], schema, wanted) for block in blocks]
    return Blocks(key, tuple(block.rows for block in blocks), readers)


def schemas_of(sources: Sequence[Source], work: Workspace) -> set[str]:
    """The distinct schemas that `read_columns` has to reconcile for all the columns of these sources."""
    return {part["schema"] for source in sources for part in column_parts(source.with_columns(ALL), work)}


def _spans(blocks: Sequence[CorpusBlock], parts: Sequence[ColumnPart]) -> dict[str, list[Span]]:
    """Blocks and parts cut the same rows at different places. Gives the spans of each block, by its URL."""
    edges = np.cumsum([0, *(part["rows"] for part in parts)], dtype=np.int64)
    spans, stop = {}, 0
    for block in blocks:
        start, stop = stop, stop + block.stored_rows
        spans[block.url] = [
            (parts[at]["url"], int(max(start, edges[at]) - edges[at]), int(min(stop, edges[at + 1]) - edges[at]))
            for at in range(np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, stop))
        ]
    return spans


def _common_schema(parts: Sequence[ColumnPart]) -> pa.Schema:
    columns: dict[str, list[pa.Schema]] = {}
    for serialized in dict.fromkeys(part["schema"] for part in parts):
        for column in pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(serialized))):
            columns.setdefault(column.name, []).append(pa.schema([(column.name, column.type)]))
    types = {}
    for name, schemas in columns.items():
        try:
            types[name] = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except MISFIT:
            types[name] = pa.large_string()
    return pa.schema(types)


def _in_schema(table: pa.Table, rows: int, schema: pa.Schema) -> pa.Table:
    columns, present = [], dict(zip(table.column_names, table.columns))
    for name, kind in zip(schema.names, schema.types):
        column = present[name] if name in present else pa.nulls(rows, kind)
        if column.type != kind and kind == pa.large_string() and column.type != pa.string():
            column = as_written(column.to_pylist())
        try:
            columns.append(column.cast(kind))
        except MISFIT as error:
            raise ScalecatError(f"The column {name!r} mixes types ({error}). Give it one type throughout.") from None
    return pa.table(columns, schema=schema)


def _read_block(block: CorpusBlock, spans: Sequence[Span], schema: pa.Schema, wanted: Wanted) -> pa.Table:
    if any(url is None for url, _, _ in spans):  # rows whose only columns are the corpus's
        plain = replace(block, dropped=()).read().select(SCHEMA.names)
        labels = [label and shown(label) for label in plain["label"].to_pylist()]
        plain = wanted_columns(plain.set_column(2, "label", pa.array(labels, pa.large_string())), wanted)
    tables, done = [], 0
    for url, start, stop in spans:
        table = plain[done : done + stop - start] if url is None else read_arrow(url)["columns"][start:stop]
        tables.append(_in_schema(table, stop - start, schema))
        done += stop - start
    table = pa.concat_tables(tables)
    return table.take(np.delete(np.arange(done), list(block.dropped))) if block.dropped else table
