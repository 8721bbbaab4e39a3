"""The small tables that people fill in: sheets of id, text and label, and lists of classes with descriptions."""

import codecs
import json
import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scalecat.errors import ScalecatError
from scalecat.labels.classes import Classes, Label, in_words, parents_among, spelt
from scalecat.runtime.blocks import identity
from scalecat.runtime.passes import map_blocks
from scalecat.runtime.workspace import Workspace
from scalecat.sources.columns import column_key, find_column, listed, written
from scalecat.sources.ingest import ALL, Source, read_sources
from scalecat.sources.ingest.columns import read_columns
from scalecat.sources.ingest.reading import read_piece
from scalecat.sources.records import Reading, ReadOptions
from scalecat.sources.spreadsheet import AUDIT_COLUMNS, AUDIT_SHEET, own_header
from scalecat.store.files import PathLike, absolute, locate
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


Descriptions: TypeAlias = list[tuple[Label, str]]
ClassNames: TypeAlias = PathLike | Mapping[Label, str | None] | Iterable[Label] | Descriptions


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
    elif isinstance(classes, Mapping):
        pairs = list(classes.items())
    else:
        pairs = [entry if isinstance(entry, tuple) else (entry, None) for entry in classes]
    if not pairs:
        raise ScalecatError(f"{classes} names no class. List them under the heading `label`.")
    return [(name, (text or "").strip() or in_words(name)) for name, text in pairs]


def joined_descriptions(descriptions: Descriptions) -> dict[Label, str]:
    """One text for each class. Classes that were merged have several."""
    texts: dict[Label, list[str]] = {}
    for name, text in descriptions:
        texts.setdefault(name, []).append(text)
    return {name: "\n".join(parts) for name, parts in texts.items()}


class ClassChanges(NamedTuple):
    """The page's `labels.classes.json`. What it renames and deletes are classes of --classes, after any --rename."""

    added: list[str]
    renamed: dict[str, str]
    deleted: list[str]

    @classmethod
    def parse(cls, content: bytes, name: str) -> "ClassChanges":
        try:
            stored = json.loads(content or b'{"added": [], "renamed": {}}')
            renamed = {old: str(new) for old, new in stored["renamed"].items()}
            return cls(list(map(str, stored["added"])), renamed, list(map(str, stored.get("deleted", []))))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ScalecatError(f"{name} is not a list of classes as scalecat writes it. Move it.") from None

    def present(self, name: str) -> str | None:
        """What a class of --classes is called now. None if it was deleted."""
        return None if name in self.deleted else self.renamed.get(name, name)


def as_on_page(
    classes: ClassNames | None, rename: Mapping[str, str] | None, sources: Iterable[str], work: Workspace
) -> ClassNames | None:
    """The classes, renamed and deleted as they were on the page that wrote one of the `sources`."""
    for source in sources:
        path = f"{os.path.splitext(absolute(source))[0]}.classes.json"
        if classes is None or not source.lower().endswith(".csv") or not os.path.isfile(path):
            continue
        changes, naming = ClassChanges.parse(Path(path).read_bytes(), path), Classes.renaming(rename)
        # A parent's own row would become a class once those within it have moved.
        parents = parents_among([*changes.renamed, *changes.deleted])
        descriptions: Descriptions = []
        for name, text in describe_classes(classes, work):
            on_page = str(naming.present(name))
            if on_page not in parents and changes.present(on_page) is not None:
                descriptions.append((changes.renamed.get(on_page, name), text))
        classes = descriptions or None
    return classes
