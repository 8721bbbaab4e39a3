"""Tables out: CSV, JSON Lines, Parquet or Excel, streamed, and whole or not at all."""

import codecs
import posixpath
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from itertools import chain
from typing import IO

import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from scalecat.errors import ScalecatError
from scalecat.labels.classes import Classes
from scalecat.labels.sheet import check_unfilled, header_of, is_labels_file
from scalecat.outputs.workbook import Sheet, write_workbook
from scalecat.sources.columns import as_written, written
from scalecat.sources.label_sets import NO_LABEL, joined, with_cells
from scalecat.sources.spreadsheet import AUDIT_COLUMNS, AUDIT_SHEET, SHEET, escaped, is_sheet, own_header
from scalecat.store.files import PathLike, write_whole
from scalecat.store.overwriting import FileKind, check_file, write_file

STANDARD_OUTPUT = "-"
SUFFIXES = (".csv", ".jsonl", ".parquet", ".xlsx")
_ADDED_BY_FLAGS = re.compile(r"(label|confidence)_\d+|terms|labelled_by")


def suffix_of(path: PathLike) -> str:
    suffix = posixpath.splitext(str(path).lower())[1]
    if suffix not in SUFFIXES:
        raise ScalecatError(f"Cannot tell which format {path} should have. End its name in {', '.join(SUFFIXES)}.")
    return suffix


def _is_table_of(columns: Sequence[str], path: PathLike) -> bool:
    header, is_ours = header_of(path)
    # An export has the columns of an audit without a design, and may be replaced though it holds labels.
    is_audit = columns == AUDIT_COLUMNS and is_labels_file(path)
    if is_sheet(header) or is_audit:
        check_unfilled(path)
    if is_audit and tuple(header) == AUDIT_SHEET:
        return is_ours
    added = header[len(columns) :]
    return is_ours and header[: len(columns)] == list(columns) and all(map(_ADDED_BY_FLAGS.fullmatch, added))


def table_kind(columns: Sequence[str]) -> FileKind:
    """The kind of output that always has these columns."""
    return FileKind(f"table of {', '.join(columns)}", partial(_is_table_of, columns))


def label_choices(classes: Classes) -> list[str]:
    """What a person may pick for a document, spelt as a cell of labels is."""
    return [*(joined([name]) for name in classes.names), NO_LABEL] if classes.multi_label else list(classes.names)


def check_output(path: PathLike, columns: Sequence[str], inputs: Iterable[str]) -> None:
    """Refuse to overwrite an input, or anything but an unchanged earlier table of these columns."""
    if path != STANDARD_OUTPUT:
        suffix_of(path)
        check_file(path, table_kind(columns), inputs)


def _open(path: PathLike, kind: FileKind | None) -> AbstractContextManager[IO[bytes]]:
    if path == STANDARD_OUTPUT:
        return nullcontext(sys.stdout.buffer)
    return write_file(path, kind) if kind else write_whole(path)


def _flat(table: pa.Table) -> pa.Table:
    """For a format without lists or objects. Labels are joined, and anything else nested becomes JSON."""
    columns = table.columns
    for at, (name, kind) in enumerate(zip(table.column_names, table.schema.types)):
        if pa.types.is_dictionary(kind):
            kind = kind.value_type
            columns[at] = columns[at].cast(kind)
        holds_labels = name.endswith("label") or (name == "suggested" and tuple(table.column_names) == SHEET)
        are_labels = holds_labels and pa.types.is_list(kind) and kind.value_type == pa.string()
        # Arrow would write bytes as they are, with no guard against formulas.
        is_bytes = kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)
        if not are_labels and (pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType) or is_bytes):
            columns[at] = as_written(columns[at].to_pylist())
    return with_cells(pa.table(columns, names=table.column_names))


def write_rows(file: IO[bytes], table: pa.Table, suffix: str) -> None:
    """As CSV without a header, or as JSON Lines."""
    if suffix == ".csv":
        # Given a batch without rows, Arrow writes whatever its buffer held before.
        for batch in filter(len, escaped(_flat(table)).to_batches()):
            pyarrow.csv.write_csv(batch, file, pyarrow.csv.WriteOptions(include_header=False))
    else:
        file.write(b"".join(orjson.dumps(row, default=written) + b"\n" for row in table.to_pylist()))


def write_tables(
    path: PathLike,
    tables: Iterable[pa.Table],
    as_json: bool = False,
    kind: FileKind | None = None,
    choices: Sequence[str] = (),
) -> int:
    """Write tables of one schema, of which there is at least one. Returns the number of rows.

    Standard output gets CSV, or JSON Lines if `as_json`. With a `kind`, the rule of `store/overwriting.py`
    guards the file at `path`. Without one, it is replaced whatever it holds. A workbook offers the `choices` in a
    list beside each cell of the column `label`.
    """
    suffix = ".jsonl" if as_json else ".csv"
    if path != STANDARD_OUTPUT:
        suffix = suffix_of(path)
    first = next(tables := iter(tables))
    tables, rows = chain([first], tables), 0
    with _open(path, kind) as file, ExitStack() as stack:
        if suffix == ".xlsx":
            formats = {"label": "@"} if choices else None  # Excel would turn a typed label such as 1-2 into a date
            return write_workbook(file, path, [Sheet("scalecat", map(_flat, tables), formats, choices)])
        write = partial(write_rows, file, suffix=suffix)
        if suffix == ".parquet":
            write = stack.enter_context(pq.ParquetWriter(file, first.schema)).write_table
        elif suffix == ".csv":
            if path != STANDARD_OUTPUT:  # without the byte-order mark, Excel reads UTF-8 as a Windows code page
                file.write(codecs.BOM_UTF8)
            file.write(own_header(escaped(pa.table({"name": first.column_names}))["name"].to_pylist()) + b"\n")
        for table in tables:
            write(table)
            rows += len(table)
    return rows
