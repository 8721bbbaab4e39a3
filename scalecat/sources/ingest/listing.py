"""Step 1, list: which files a source names, and which class a file's folder gives it.

A folder may be one table, as Spark, Hive and Arrow write them. Then its markers and logs tell which parts count.
"""

import json
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from dask.base import tokenize
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem, make_path_posix

from scalecat.errors import ScalecatError, warn
from scalecat.sources.formats import ARCHIVES, DOCUMENTS, Kind, compression_of, format_of, lacking_library, look_up
from scalecat.sources.formats.archives import Member
from scalecat.sources.limits import RECORD_BYTES, read_whole
from scalecat.sources.records import Reading
from scalecat.sources.spreadsheet import AUDIT_COLUMNS, AUDIT_SHEET
from scalecat.store.faults import explained
from scalecat.store.files import PathLike, is_web, locate, printable
from scalecat.store.overwriting import content_hash, stream_hash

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


Details = dict[str, Any]
_CHANGED_BY_READING = ("atime", "time", "last_accessed_on")  # `time` is SFTP's and SMB's time of access
_VERSIONS = ("version", "ETag", "etag", "mtime", "created")  # as stores call it, the most telling first

EXPORTS = "{:,} exports or unfilled sheets that scalecat wrote were passed over. To read one, give it as a source"
_FOLDER_MARKS = {"scalecat", "scalecat_work", "scalecat_cache"}  # a model or a corpus, a work folder, a cache
NOT_CLASSES = {"unlabeled", "unlabelled", "unsup"}
# What Hugging Face keeps beside a data set's rows. A cache holds the same rows again, after a `map` or a `filter`.
_BESIDE_DATA_SET = re.compile(r"(^|/)((state|dataset_info|dataset_dict)\.json|cache-[0-9a-f]{16}\w*\.arrow)$")
# `~$` begins the lock beside a file that is open in Word or Excel.
_HIDDEN = re.compile(r"(^|/)(\.|__MACOSX|(~\$[^/]*|Thumbs\.db|desktop\.ini)$)")
_WILDCARD = re.compile(r"[*?\[]")


def _is_file(fs: AbstractFileSystem, path: str) -> bool:
    """fsspec's own `isfile` answers "no" when the store fails."""
    try:
        return bool(fs.isfile(path) if isinstance(fs, LocalFileSystem) else fs.info(path)["type"] == "file")
    except FileNotFoundError:
        return False


def _without_folder_markers(listing: Mapping[str, Details]) -> dict[str, Details]:
    """Consoles and Hadoop stand an empty object in for a folder: `pos/`, `pos_$folder$`, or `pos` beside `pos/1`."""
    folders = {place for place in listing if place.endswith(("/", "_$folder$"))}
    parents = {posixpath.dirname(place) for place in listing}
    folders.update(parent[: slash.start()] for parent in parents for slash in re.finditer("/|$", parent))
    return {place: details for place, details in listing.items() if details["size"] or place not in folders}


def stamp_of(details: Details) -> str:
    """A hash of all that the store tells of a file. This is fsspec's `ukey`, without a request for each file."""
    return tokenize(sorted((key, str(value)) for key, value in details.items() if key not in _CHANGED_BY_READING))


def details_of(fs: AbstractFileSystem, path: str, listed: Details | None = None) -> Details:
    """A program can put a local file's time of modification back, as `cp -p` does, but not its time of change."""
    if not isinstance(fs, LocalFileSystem):
        return listed or fs.info(path)
    status = os.stat(path)
    return {"size": status.st_size, "version": f"{status.st_mtime_ns} {status.st_ctime_ns}"}


def version_of(details: Details) -> str:
    """Unlike the stamp, this is the same in a folder's listing and in the answer about one file. It may be empty."""
    version = next((details[key] for key in _VERSIONS if details.get(key)), "")
    return str(version.timestamp() if isinstance(version, datetime) else version).strip('"')


def is_receipt(name: str) -> bool:
    return name.endswith(".scalecat") and posixpath.basename(name).startswith(".")


def may_mark_output(name: str) -> bool:
    """Whether the file may say that its folder, or the file beside it, is ours."""
    return posixpath.basename(name) == "zarr.json" or is_receipt(name)


def own_outputs(
    names: Collection[str], read: Callable[[str], bytes], hashes: Callable[[list[str]], Mapping[str, str]]
) -> tuple[set[str], int]:
    """The names to pass over, and how many of them are exports, which a user may have meant to be read.

    A table that has changed since it was written is a person's work, and is read. So are our tables
    where there is nothing else, as in a folder of exports.
    """
    folders: set[PurePosixPath] = set()
    receipts: dict[str, tuple[str, list[str]]] = {}

    def in_our_folder(name: str) -> bool:
        return bool(folders) and not folders.isdisjoint(PurePosixPath(name).parents)

    for name in sorted(filter(may_mark_output, names), key=lambda name: name.count("/")):
        folder, last = posixpath.split(name)
        try:
            if is_receipt(name):
                receipt, output = json.loads(read(name)), posixpath.join(folder, last[1:].removesuffix(".scalecat"))
                if output in names:
                    receipts[output] = str(receipt["kind"]), list(receipt["xxh3_128"])
            elif not in_our_folder(name) and _FOLDER_MARKS & set(json.loads(read(name))["attributes"]):
                folders.add(PurePosixPath(folder))
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            continue  # somebody else's file of that name

    tables = [name for name, (kind, _) in receipts.items() if kind.startswith("table of ")]
    unchanged = {name for name, digest in hashes(tables).items() if digest in receipts[name][1]} if tables else set()
    others = {name for name in names if name in receipts or is_receipt(name) or in_our_folder(name)} - set(tables)
    if len(others) + len(unchanged) == len(names):
        return others, 0
    exports = {f"table of {', '.join(columns)}" for columns in (AUDIT_SHEET, AUDIT_COLUMNS)}
    return others | unchanged, sum(receipts[name][0] in exports for name in unchanged)


@dataclass(frozen=True, slots=True)
class File:
    url: str
    name: str  # its path within the source
    size: int
    stamp: str  # changes when the content does
    format: str
    label: str = ""
    alone: bool = False  # whether it is the whole source
    ranges: bool = True  # whether a part can be read without all that lies before it
    version: str = ""  # what a reader compares: see `opening`

    @property
    def text_bytes(self) -> int:
        """A rough guess."""
        is_packed = look_up(self.format).kind in (Kind.ARCHIVE, Kind.BINARY) or compression_of(self.name)
        return 5 * self.size if is_packed else self.size


def is_listed(name: str) -> bool:
    """Hidden files are not, except for receipts, which are needed to tell our own outputs."""
    name = posixpath.dirname(name) if is_receipt(name) else name
    return not (_HIDDEN.search(name) or MARKER.search(name))


def _walk(fs: AbstractFileSystem, path: str) -> dict[str, Details]:
    if not isinstance(fs, LocalFileSystem):
        return dict(fs.find(path, detail=True))

    def refuse(error: OSError) -> None:
        raise error

    # fsspec's own walk passes over linked and unreadable folders in silence.
    listing = {}
    for folder, subfolders, names in os.walk(path, onerror=refuse, followlinks=True):
        folder = folder.replace(os.path.sep, "/").rstrip("/")  # as fsspec spells paths, on Windows too
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        for name in names:
            if is_listed(name):
                listing[f"{folder}/{name}"] = details_of(fs, f"{folder}/{name}")
    return listing


def _without_own_outputs(fs: AbstractFileSystem, base: str, listing: Collection[str], is_glob: bool) -> set[str]:
    """The places of the files that are input."""
    places = {place for place in listing if is_listed(place[len(base) :].lstrip("/"))}
    if is_glob:  # a pattern may match an output, and not the marker that shows it to be ours
        folders = {str(up) for place in places for up in PurePosixPath(place[len(base) :].lstrip("/")).parents}
        beside = [path for up in folders for path in fs.ls(base if up == "." else f"{base}/{up}", detail=False)]
        places.update(filter(may_mark_output, beside))

    def hashes(wanted: list[str]) -> dict[str, str]:
        return {place: content_hash(fs.unstrip_protocol(place)) for place in wanted}

    ours, exports = own_outputs(places, fs.cat_file, hashes)
    if exports:
        warn(f"{base}: {EXPORTS.format(exports)}.")
    return places.intersection(listing) - ours


def _find(fs: AbstractFileSystem, path: str, source: PathLike) -> tuple[str, dict[str, Details]]:
    """The files of a folder or a glob, and the folder that their names start from."""
    if is_web(source) and "*" not in path.partition("?")[0]:
        raise ScalecatError(f"{source} does not exist (HTTP 404). Check the URL.")
    if fs.isdir(path):
        return path, _walk(fs, path)
    if not (wildcard := _WILDCARD.search(path)):
        raise ScalecatError(f"{source} does not exist. Check the path.")
    listing = {}
    for match, details in fs.glob(path, detail=True).items():
        if details["type"] == "file" or (details.get("islink") and fs.isfile(match)):
            listing[match] = details_of(fs, match, details)
        else:
            listing.update(_walk(fs, match))
    return posixpath.dirname(path[: wildcard.start()]), listing


def _file(fs: AbstractFileSystem, place: str, name: str, details: Details, format: str | None, alone: bool) -> File:
    is_local, name = isinstance(fs, LocalFileSystem), printable(name)
    url, stamp = (place, details["version"]) if is_local else (fs.unstrip_protocol(place), stamp_of(details))
    size, ranges = details["size"] or 0, details.get("partial", True)
    return File(url, name, size, stamp, format_of(name, format, alone), "", alone, ranges, version_of(details))


def list_files(source: PathLike, format: str | None) -> tuple[list[File], list[str]]:
    """The source's files in order of name, and the names of those that are not documents."""
    with explained(source):
        fs, path = locate(source)
        fs.invalidate_cache()
        if _is_file(fs, path):
            name = posixpath.basename(path)
            if is_web(source):  # The name goes into ids and gives the format, so the query string is no part of it.
                name = unquote(posixpath.basename(urlsplit(path).path.rstrip("/"))) or str(urlsplit(path).hostname)
            file = _file(fs, path, name, details_of(fs, path), format, alone=True)
            if file.format != "binary":
                return sort_out([file])
            raise ScalecatError(f"{source} is in a format that scalecat does not read. Save it as CSV, .xlsx or text.")

        base, listing = _find(fs, path, source)
        if not isinstance(fs, LocalFileSystem):
            listing = _without_folder_markers(listing)
        inputs = _without_own_outputs(fs, base, listing, is_glob=base != path)
        if not inputs:
            others = " but hidden ones and scalecat's own outputs" if listing else ""
            raise ScalecatError(f"{source} holds no files{others}. Check the path.")
        jobs = {posixpath.dirname(place) for place in inputs if _JOB_PART.search(place)}  # The listing lacks markers.
        abandoned = uncommitted({name for folder in jobs for name in fs.ls(folder, detail=False)}, fs.cat_file)
        files = []
        for place in sorted(inputs):
            file = _file(fs, place, place[len(base) :].lstrip("/"), listing[place], format, alone=False)
            files.append(replace(file, format="binary") if place in abandoned else file)
        if tables := [file.name for file in files if file.format == "parquet" or is_part(file.name)]:
            refuse_logged_tables(source, [*(file.name for file in files), *logs_around(fs, base, tables)])
        return sort_out(files)


def list_members(entries: Callable[[], Iterator[Member]], archive: File, reading: Reading) -> list[File]:
    """The files to read in an archive, by the rules for a folder. Each call of `entries` goes through it again."""
    is_regular, markers = {}, {}
    for name, opener in entries():
        is_regular[name] = bool(opener)
        if opener and (COMMIT.search(name) or may_mark_output(name)):
            markers[name] = read_whole(opener(), RECORD_BYTES) or b""

    def read(name: str) -> bytes:
        return markers.get(name, b"")

    def hashes(wanted: list[str]) -> dict[str, str]:
        return {name: stream_hash(opener()) for name, opener in entries() if opener and name in wanted}

    visible = list(filter(is_listed, is_regular))
    ours, exports = own_outputs(set(visible), read, hashes)
    reading.notes[EXPORTS] += exports
    names, abandoned = [name for name in visible if name not in ours], uncommitted(is_regular, read)
    refuse_logged_tables(archive.url, names)
    chosen = None if reading.options.format in ARCHIVES else reading.options.format
    files = []
    for name in names:
        format = format_of(name, chosen, alone=len(names) == 1)
        if not is_regular[name] or name in abandoned or format in ARCHIVES:
            format = "binary"  # Links and inner archives are skipped, like pictures.
        files.append(File(f"{archive.url}, {name}", name, 0, "", format, alone=len(names) == 1))
    kept, skipped = sort_out(files)
    reading.skipped += skipped
    return kept


def sort_out(files: Sequence[File]) -> tuple[list[File], list[str]]:
    """The files to read, with their folders' classes, and the names of the others.

    Beside tables, a few loose documents are read-me files and the like. A minority of files that need
    a missing extra are skipped too, where a majority stops the run.
    """
    # Apple Mail exports a mailbox as a folder, in which the other files are its index.
    mailboxes = {posixpath.dirname(file.name) for file in files if posixpath.basename(file.name) == "mbox"}
    indexes = {posixpath.join(folder, name) for folder in mailboxes for name in ("table_of_contents", "Info.plist")}
    files = [file for file in files if file.name not in indexes]
    if len(files) > 1 and any(file.format == "arrow" for file in files):
        files = [file for file in files if not _BESIDE_DATA_SET.search(file.name)]
    lacking = lacking_library()
    if 2 * sum(file.format in lacking for file in files) < sum(file.format != "binary" for file in files):
        files = [replace(file, format="binary") if file.format in lacking else file for file in files]
    documents = [file.name for file in files if file.format in DOCUMENTS]
    tables = sum(file.format not in (*DOCUMENTS, "binary") for file in files)
    are_read_me_files = tables > 0 and len(documents) <= max(tables, 3)
    labels = dict.fromkeys(documents) if are_read_me_files else folder_classes(documents)  # None means skipped
    labels.update({file.name: None for file in files if file.format == "binary"})
    kept = [replace(f, label=labels.get(f.name) or "") for f in files if labels.get(f.name, "") is not None]
    return kept, [name for name, label in labels.items() if label is None]


def folder_classes(names: Sequence[str]) -> dict[str, str | None]:
    """Each document's class: "" if it has none, and None if the file is no document.

    The classes are the first level of folders, or a deeper one where the levels above only wrap
    or split the same classes (`corpus/train/pos`). A minority of files lying beside the class
    folders are read-me files and the like. A majority there are the unlabeled pool.
    """
    paths = [name.split("/") for name in names]
    usual_depth = Counter(len(path) - 1 for path in paths).most_common(1)[0][0] if paths else 0
    level = 0
    while level + 1 < usual_depth:
        parents = defaultdict(set)
        for path in paths:
            if len(path) > level + 2:
                parents[path[level + 1]].add(tuple(path[: level + 1]))
        single_parent = len(set().union(*parents.values())) == 1
        if not single_parent and all(len(above) == 1 for above in parents.values()):
            break
        level += 1
    loose = None if sum(len(path) > level + 1 for path in paths) * 2 >= len(paths) else ""
    classes = (path[level].removesuffix(".mbox") if len(path) > level + 1 else loose for path in paths)
    return {name: "" if folder and folder.lower() in NOT_CLASSES else folder for name, folder in zip(names, classes)}
