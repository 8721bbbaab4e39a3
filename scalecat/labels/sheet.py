"""The one format in which documents go out to be labelled and come back: id, text and label, and an audit's design."""

import codecs
import posixpath
import re
from typing import NamedTuple

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scalecat.runtime.blocks import identity
from scalecat.runtime.passes import map_blocks
from scalecat.runtime.workspace import Workspace
from scalecat.sources.ingest import ALL, Source, read_sources
from scalecat.sources.ingest.columns import read_columns
from scalecat.sources.ingest.reading import read_piece
from scalecat.sources.records import Reading, ReadOptions, find_column
from scalecat.sources.spreadsheet import AUDIT_COLUMNS as AUDIT_COLUMNS
from scalecat.sources.spreadsheet import AUDIT_SHEET, own_header
from scalecat.store.files import PathLike, locate
from scalecat.store.overwriting import refusal

LONGEST_LINE = 2**26


class Header(NamedTuple):
    names: list[str]
    is_ours: bool  # whether it is written just as `write_tables` writes it


def header_of(path: PathLike) -> Header:
    """The columns of a CSV, JSON Lines or Parquet file, whichever program saved it. Any other path has none."""
    suffix = posixpath.splitext(str(path).lower())[1]
    if suffix not in (".csv", ".jsonl", ".parquet"):
        return Header([], False)
    fs, place = locate(path)
    try:
        with fs.open(place, "rb") as file:
            if suffix == ".parquet":
                schema = pq.read_schema(file)
                return Header(list(schema.names), not schema.pandas_metadata)
            line = file.readline(LONGEST_LINE).removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
        if suffix == ".jsonl":
            row = orjson.loads(line)
            return Header(list(map(str, row)), orjson.dumps(row) == line)
        names = re.split("[,;]", line.decode(errors="replace").strip().replace('"', ""))
        return Header(names, own_header(names) == line)
    except (OSError, ValueError, TypeError):
        return Header([], False)


def labels_header(path: PathLike) -> list[str]:
    """The columns of a file that has id, text and label among them. Empty for any other file."""
    names = header_of(path).names
    return names if set(AUDIT_SHEET) <= set(names) else []


def is_labels_file(path: PathLike) -> bool:
    return bool(labels_header(path))


def is_audit_sheet(path: PathLike) -> bool:
    """Whether a file has just an audit's columns, with or without the design."""
    return tuple(header_of(path).names) in (AUDIT_SHEET, AUDIT_COLUMNS)


def check_unfilled(path: PathLike) -> None:
    """Refuse to overwrite a sheet that somebody has begun to fill in."""
    options = ReadOptions(multi_label=True)
    for piece in Source(path, options).pieces():
        for table in read_piece(piece, Reading(options, use_labels=True)):
            if any(table["label"].to_pylist()):
                raise refusal(f"{path} holds labels")


def read_small_table(table: object, options: ReadOptions, work: Workspace) -> tuple[pa.Table, pa.Table]:
    """The records of a source that fits in memory, and all its own columns."""
    sources = [Source(table, options, columns=ALL)]
    corpus = read_sources(sources, work)
    rows = pa.concat_tables(map_blocks("read sheet", identity, [corpus.tables()]))
    return rows, pa.concat_tables(map_blocks("read sheet", identity, [read_columns(sources, corpus, work)]))


def read_sheet(sheet: object, multi_label: bool, label_separator: str | None, work: Workspace) -> pa.Table:
    """The AUDIT_COLUMNS of a file, a data frame or an Arrow table. A blank label or a missing design is null.

    The reading flags describe the corpus, so they do not apply: a sheet has its own columns and format.
    """
    rows, columns = read_small_table(sheet, ReadOptions(multi_label=multi_label, label_separator=label_separator), work)
    at = find_column(columns.column_names, "design")
    design = pc.utf8_trim_whitespace((pa.nulls(len(rows)) if at is None else columns.column(at)).cast(pa.string()))
    rows = rows.select(list(AUDIT_SHEET)).append_column("design", pc.if_else(pc.equal(design, ""), None, design))
    return rows.cast(pa.schema(dict.fromkeys(AUDIT_COLUMNS, pa.string())))
