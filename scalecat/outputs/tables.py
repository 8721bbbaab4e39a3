"""Tables out: CSV, JSON Lines or Parquet, streamed, and whole or not at all."""

import codecs
import posixpath
import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import chain

import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from scalecat.errors import ScalecatError
from scalecat.sources.formats.csv_layout import read_layout
from scalecat.sources.ingest.listing import list_files
from scalecat.sources.ingest.pieces import WholeFiles
from scalecat.sources.records import Reading, ReadOptions
from scalecat.sources.spreadsheet import escaped, own_header
from scalecat.store.files import PathLike, absolute, locate, write_whole

STANDARD_OUTPUT = "-"
SUFFIXES = (".csv", ".jsonl", ".parquet")


def _suffix(path: PathLike) -> str:
    suffix = posixpath.splitext(str(path).lower())[1]
    if suffix not in SUFFIXES:
        raise ScalecatError(f"Cannot tell which format {path} should have. End its name in {', '.join(SUFFIXES)}.")
    return suffix


def _existing_columns(path: PathLike) -> Sequence[str]:
    fs, place = locate(path)
    try:
        with fs.open(place, "rb") as file:
            match _suffix(path):
                case ".parquet":
                    return list(pq.read_schema(file).names)
                case ".jsonl":
                    return list(orjson.loads(file.readline(2**26)))
            return read_layout(file.readline(2**16).removeprefix(codecs.BOM_UTF8), ReadOptions()).names
    except (OSError, ValueError, TypeError):
        return ()


def check_output(path: PathLike, columns: Sequence[str], inputs: Iterable[str]) -> None:
    """Refuse to overwrite an input, or anything but an earlier table that begins with these columns."""
    if path == STANDARD_OUTPUT:
        return
    _suffix(path)
    fs, place = locate(path)
    if absolute(path) in inputs:
        raise ScalecatError(f"{path} is also an input, so it will not be overwritten. Choose another output path.")
    occupied = fs.isdir(place) or (fs.isfile(place) and fs.size(place) > 0)
    if occupied and list(_existing_columns(path))[: len(columns)] != list(columns):
        raise ScalecatError(
            f"{path} exists and is not an earlier output of this command, so it will not be overwritten. "
            "Choose another output path, or remove it."
        )


def check_unfilled(path: PathLike) -> None:
    """Refuse to overwrite a sheet that somebody has begun to fill in."""
    fs, place = locate(path)
    if fs.isfile(place) and fs.size(place):
        files, _ = list_files(path, None)
        tables = WholeFiles(tuple(files)).read(Reading(ReadOptions(), use_labels=True))
        if any(label for table in tables for label in table["label"].to_pylist()):
            raise ScalecatError(f"{path} holds labels, so it will not be overwritten. Choose another output path.")


def write_tables(path: PathLike, tables: Iterable[pa.Table], as_json: bool = False) -> int:
    """Write tables of one schema, of which there is at least one. Returns the number of rows.

    Standard output gets CSV, or JSON Lines if `as_json`.
    """
    to_file = path != STANDARD_OUTPUT
    suffix, rows = _suffix(path) if to_file else ".jsonl" if as_json else ".csv", 0
    tables = iter(tables)
    first = next(tables)
    with write_whole(path) if to_file else nullcontext(sys.stdout.buffer) as file:
        parquet = pq.ParquetWriter(file, first.schema) if suffix == ".parquet" else None
        if suffix == ".csv":
            # Without the byte-order mark, Excel reads UTF-8 as a Windows code page.
            file.write(codecs.BOM_UTF8 * to_file + own_header(first.column_names) + b"\n")
        try:
            for table in chain([first], tables):
                rows += len(table)
                if parquet:
                    parquet.write_table(table)
                elif suffix == ".csv":
                    pyarrow.csv.write_csv(escaped(table), file, pyarrow.csv.WriteOptions(include_header=False))
                else:
                    file.write(b"".join(orjson.dumps(row) + b"\n" for row in table.to_pylist()))
        finally:
            if parquet:
                parquet.close()
    return rows
