"""Folders that are one table, as Spark, Hive and Arrow write them."""

import json
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem, make_path_posix

from scalecat.errors import ScalecatError
from scalecat.sources.own import PREFIX, own_part
from scalecat.sources.records import Reading, find_column

# The files that a job leaves to record its progress.
MARKER = re.compile(
    r"(^|/)(_SUCCESS|_(common_)?metadata|_(committed|started)_(vacuum)?\d+|_temporary/.*|.*_\$folder\$)$"
)
_LOGS = {
    "a Delta table": re.compile(r"(^|/)_delta_log/"),
    "an Iceberg table": re.compile(r"(^|/)metadata/[^/]*\.metadata\.json$"),
    "a Spark stream": re.compile(r"(^|/)_spark_metadata/"),
    "a Hudi table": re.compile(r"(^|/)\.hoodie/"),
}
_JOB_PART = re.compile(r"(?:^|/)part-\d+-tid-(\d+)-[^/]*$")
COMMIT = re.compile(r"(^|/)_committed_(vacuum)?\d+$")
_NULL = "__HIVE_DEFAULT_PARTITION__"


def uncommitted(names: Collection[str], read: Callable[[str], bytes]) -> set[str]:
    """The parts that Databricks would not read: their job started and never committed, or a later job removed them."""
    dead = set()
    for name in names:
        folder = posixpath.dirname(name)
        if part := _JOB_PART.search(name):
            started, committed = (posixpath.join(folder, f"_{step}_{part[1]}") for step in ("started", "committed"))
            if started in names and committed not in names:
                dead.add(name)
        elif COMMIT.search(name):
            try:
                dead.update(posixpath.join(folder, gone) for gone in json.loads(read(name) or "{}").get("removed", ()))
            except (ValueError, AttributeError, TypeError):
                raise ScalecatError(
                    f"{name} is damaged, and tells which parts count. Export the table again."
                ) from None
    return dead


def uncommitted_in(fs: AbstractFileSystem, places: Iterable[str]) -> set[str]:
    """The same for listed files, among which the markers are missing."""
    folders = {posixpath.dirname(place) for place in places if _JOB_PART.search(place)}
    return uncommitted({name for folder in folders for name in fs.ls(folder, detail=False)}, fs.cat_file)


def refuse_logged_tables(source: object, names: Sequence[str]) -> None:
    for kind, log in _LOGS.items():
        if any(map(log.search, names)):
            raise ScalecatError(
                f"{source} holds files of {kind}, which scalecat does not read: they may hold deleted or repeated "
                "rows, and only the table's log tells which. Export the table to Parquet or CSV, and give that."
            )


def _table_root(folder: str) -> str:
    """The folder above any partitions."""
    while "=" in posixpath.basename(folder):
        folder = posixpath.dirname(folder)
    return folder


def is_part(name: str) -> bool:
    """Whether the file may belong to a table that has a log. A Spark stream writes CSV and JSON too."""
    return name.endswith(".parquet") or posixpath.basename(name).startswith("part-")


def logs_around(fs: AbstractFileSystem, base: str, names: Iterable[str]) -> list[str]:
    """The logs that a listing of parts misses, as it was of a partition, a glob, or without hidden names."""
    logs = []
    for root in {_table_root(posixpath.dirname(posixpath.join(base, name))) for name in names}:
        logs += [f"{log}/" for log in ("_delta_log", ".hoodie", "_spark_metadata") if fs.isdir(f"{root}/{log}")]
        if root.endswith("/data") and fs.isdir(metadata := root.removesuffix("data") + "metadata"):  # Iceberg
            logs += fs.ls(metadata, detail=False)
    return logs


def folders_of(paths: Iterable[str]) -> dict[str, str]:
    """The folders to put before the names of each path's files, where a shell has listed the parts of one table.

    Such paths lie in the partitions of one folder, or have the same name. Without their folders, they would
    lose their partitions' columns and repeat each other's ids.
    """
    places = {path: make_path_posix(os.path.abspath(path)) for path in paths if os.path.exists(path)}
    bases = {path: place if os.path.isdir(path) else posixpath.dirname(place) for path, place in places.items()}
    by_root, by_name = defaultdict(list), defaultdict(list)
    for path, place in places.items():
        if is_part(place) or _table_root(bases[path]) != bases[path]:
            by_root[_table_root(bases[path])].append(path)
        if os.path.isfile(path):
            by_name[posixpath.basename(place)].append(path)
    tops = {}
    for root, parts in by_root.items():
        if len(parts) > 1:
            refuse_logged_tables(root, logs_around(LocalFileSystem(), root, [""]))
            tops.update(dict.fromkeys(parts, root))
    for namesakes in by_name.values():
        if len(namesakes) > 1:
            common = posixpath.commonpath([_table_root(bases[path]) for path in namesakes])
            tops.update(dict.fromkeys(namesakes, common))
    return {path: bases[path].removeprefix(top).lstrip("/") for path, top in tops.items()}


def with_partition(tables: Iterator[pa.Table], name: str, reading: Reading) -> Iterator[pa.Table]:
    """The records of the file `name`, with the columns that folders such as `day=1` give. Its own values come first."""
    pairs = (folder.split("=", 1) for folder in name.split("/")[:-1] if folder.find("=") > 0)
    partition = {unquote(key): None if value == _NULL else unquote(value) for key, value in pairs}
    keys, values, options = list(partition), list(partition.values()), reading.options
    filled = {}
    if (at := find_column(keys, options.id_column or "id")) is not None:
        filled["id"] = values[at] or ""
    if reading.use_labels and (at := find_column(keys, (options.label_columns or ["label"])[0])) is not None:
        filled["label"] = options.label(values[at])
    for table in tables:
        for column, value in filled.items():
            cells = pc.if_else(pc.equal(table[column], ""), pa.scalar(value, pa.large_string()), table[column])
            table = table.set_column(table.column_names.index(column), table.field(column), cells)
        for key, cell in partition.items():
            if own_part(table) is not None and PREFIX + key not in table.column_names:
                table = table.append_column(PREFIX + key, pa.repeat(pa.scalar(cell, "string"), len(table)))
        yield table
    if reading.columns:
        reading.columns.update(dict.fromkeys(keys))
