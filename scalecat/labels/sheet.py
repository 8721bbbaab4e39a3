"""The small tables that people fill in: sheets of id, text and label, and lists of classes with descriptions."""

import codecs
import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scalecat.errors import ScalecatError
from scalecat.labels.classes import Label, in_words, spelt
from scalecat.runtime.blocks import identity
from scalecat.runtime.passes import map_blocks
from scalecat.runtime.workspace import Workspace
from scalecat.sources.ingest import ALL, Source, read_sources
from scalecat.sources.ingest.columns import read_columns
from scalecat.sources.ingest.reading import read_piece
from scalecat.sources.own import written
from scalecat.sources.records import Reading, ReadOptions, column_key, find_column, listed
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


ClassNames: TypeAlias = PathLike | Mapping[Label, str | None] | Iterable[Label]
Descriptions: TypeAlias = list[tuple[Label, str]]


def _description_column(path: PathLike, columns: pa.Table) -> str | None:
    """`text`, or else the one other column that is filled in. Ids and pandas' row numbers describe nothing."""
    if (at := find_column(columns.column_names, "text")) is not None:
        return str(columns.column_names[at])
    others = [
        name
        for name in columns.column_names
        if not re.fullmatch(r"label|id|unnamed: \d+|", column_key(name))
        and any(map(_as_text, columns[name].to_pylist()))
    ]
    if len(others) > 1:
        raise ScalecatError(f"{path}: which of {listed(others)} describes the classes? Rename that column to `text`.")
    return others[0] if others else None


def _as_text(cell: object) -> str:
    """Keywords may come as a list."""
    if isinstance(cell, list):
        return ", ".join(map(_as_text, cell))
    return "" if cell is None else written(cell).strip()


def _read(path: PathLike, work: Workspace) -> list[tuple[Label, str | None]]:
    try:
        records, columns = read_small_table(path, ReadOptions(text_column=["label"]), work)
    except ScalecatError as error:
        raise ScalecatError(
            f"--classes needs a table with the column `label`, and perhaps a description. {error}"
        ) from None
    rows = records.to_pylist()
    column = _description_column(path, columns)
    texts = [""] * len(rows) if column is None else list(map(_as_text, columns[column].to_pylist()))
    if nameless := [row["id"] for row, text in zip(rows, texts) if row["label"] is None and text]:
        raise ScalecatError(f"{path}: the record {nameless[0]} names no class. Fill in its `label` column.")
    return [(spelt(row["label"]), text) for row, text in zip(rows, texts) if row["label"] is not None]


def describe_classes(classes: ClassNames | None, work: Workspace) -> Descriptions:
    """Each class with a text for it. Where none is given, the name serves."""
    if classes is None:
        return []
    if isinstance(classes, str | os.PathLike):
        pairs = _read(classes, work)
    else:
        pairs = list(classes.items()) if isinstance(classes, Mapping) else [(name, None) for name in classes]
    if not pairs:
        raise ScalecatError(f"{classes} names no class. List them under the heading `label`.")
    return [(name, (text or "").strip() or in_words(name)) for name, text in pairs]


def joined_descriptions(descriptions: Descriptions) -> dict[Label, str]:
    """One text for each class. Classes that were merged have several."""
    texts: dict[Label, list[str]] = {}
    for name, text in descriptions:
        texts.setdefault(name, []).append(text)
    return {name: "\n".join(parts) for name, parts in texts.items()}
