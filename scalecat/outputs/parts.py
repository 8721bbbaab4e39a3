"""A table as a folder of Parquet parts, which the workers write. `_SUCCESS` comes last, and marks it as complete.

Each part is an output with a receipt of its own (see `store/overwriting.py`), so the parts of an interrupted
run are known to be ours too. Nothing is renamed, which an object store could not do.
"""

import json
import os
import re
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from scalecat.errors import RunError, ScalecatError, warn
from scalecat.runtime.passes import for_each
from scalecat.store import overwriting
from scalecat.store.files import absolute, file_sizes, is_file, read_bytes, remove, write_bytes

SUCCESS = "_SUCCESS"
_PART = re.compile(r"part[-.][^/]*\.parquet")  # as we, Spark and Dask name them
_RECEIPT_OR_DRAFT = re.compile(r"\.+(part-\d+\.parquet|_SUCCESS)(\.scalecat)?(\.[0-9a-f]{8}\.partial)?")
_LEFT_BY_FILE_BROWSERS = (".DS_Store", "Thumbs.db", "desktop.ini")
_SEGMENTS = b"scalecat"  # the key in a part's metadata


class Segment(NamedTuple):
    """The rows that a part has for the documents [start, stop) of one source file."""

    key: str  # a hash of the file's version, the model and the flags
    start: int
    stop: int
    total: int  # documents in the file
    schema: str  # a hash of the file's own columns, if they are kept
    rows: int = 0  # in the part. With --only, they are fewer than the documents


def to_parquet(table: pa.Table, segments: Sequence[Segment]) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.write_table(table.replace_schema_metadata({_SEGMENTS: json.dumps(segments)}), buffer)
    return bytes(buffer.getvalue())


def segments_in(content: bytes) -> list[Segment]:
    """The parts of earlier releases list none."""
    metadata = pq.read_schema(pa.BufferReader(content)).metadata or {}
    return [Segment(*fields) for fields in json.loads(metadata.get(_SEGMENTS, "[]"))]


def from_parquet(content: bytes) -> list[tuple[Segment, pa.Table]]:
    """Each segment with its rows."""
    table, segments = pq.ParquetFile(pa.BufferReader(content)).read(), segments_in(content)
    starts = accumulate((segment.rows for segment in segments), initial=0)
    return [(segment, table.slice(start, segment.rows)) for segment, start in zip(segments, starts)]


def is_folder(output: str) -> bool:
    return output.endswith(("/", os.sep))


class PartFolder:
    """`check` it before the long work. Then `begin`, `write` the parts that it lacks, and `finish` it."""

    def __init__(self, path: str, kind: overwriting.FileKind) -> None:
        self.path, self.url = path, absolute(path)
        self.kind = overwriting.FileKind(kind.name)  # a part without a receipt is never ours
        self.force = overwriting.is_forced()  # Workers do not see the client's setting.

    def check(self, inputs: Iterable[str] = ()) -> None:
        """Refuse a folder that holds anything but parts. `segments` looks into those."""
        overwriting.check_not_input(self.url, inputs)
        if is_file(self.url):
            raise ScalecatError(f"{self.url} is a file, so it cannot be a folder of parts. Choose another output path.")
        others = self._contents()[1]
        if others and not self.force:
            raise overwriting.refusal(f"{self.path} holds {others[0]}, which scalecat did not write there")

    def segments(self) -> dict[str, list[Segment]]:
        """What each part holds, by its name. A part that a person changed is refused, or with force holds nothing."""
        names = list(filter(_PART.fullmatch, self._contents()[0]))
        return dict(zip(names, for_each("check", self._segments_of, names, unit="parts")))

    def _segments_of(self, name: str) -> list[Segment]:
        content = read_bytes(f"{self.url}/{name}")
        if overwriting.is_as_written(f"{self.url}/{name}", self.kind, content):
            return segments_in(content)
        self._check_part(name)
        return []

    def _check_part(self, name: str) -> None:
        with overwriting.forced(self.force):
            overwriting.check_file(f"{self.url}/{name}", self.kind)

    def read(self, name: str) -> bytes:
        content = read_bytes(f"{self.url}/{name}")
        if not overwriting.is_as_written(f"{self.url}/{name}", self.kind, content):
            raise RunError(f"{self.url}/{name} was changed during the run. Let nothing else write there")
        return content

    def begin(self, unwanted: Sequence[str]) -> None:
        """Mark the folder as incomplete, and then remove the `unwanted` parts."""
        self.check()
        remove(f"{self.url}/{SUCCESS}")
        for_each("remove", self._remove_part, unwanted, unit="parts")

    def _remove_part(self, name: str) -> None:
        """The receipt goes after its part, so that this too may be interrupted."""
        self._check_part(name)
        remove(f"{self.url}/{name}")
        remove(f"{self.url}/.{name}.scalecat")

    def write(self, content: bytes, index: int, count: int) -> None:
        """Write one of `count` parts."""
        url = f"{self.url}/{part_name(index, count)}"
        with overwriting.forced(self.force), overwriting.write_file(url, self.kind) as file:
            file.write(content)

    def finish(self, count: int) -> None:
        """Remove all of ours but the `count` parts and their receipts, and mark the folder as complete."""
        ours, others = self._contents()
        wanted = {part_name(index, count) for index in range(count)}
        if missing := wanted.difference(ours):
            raise RunError(f"{self.path} lacks {min(missing)}, which a worker wrote. See that all machines share it")
        left = set(ours) - wanted - {f".{name}.scalecat" for name in wanted}
        for_each("remove", self._remove_part, sorted(filter(_PART.fullmatch, left)), unit="parts")
        for name in filter(_RECEIPT_OR_DRAFT.fullmatch, left):
            remove(f"{self.url}/{name}")
        write_bytes(f"{self.url}/{SUCCESS}", b"")
        if others:
            warn(
                f"{self.path} also holds files that are not parts, such as {others[0]}. They were left in place. "
                "Move them before you read the folder as one table."
            )

    def _contents(self) -> tuple[list[str], list[str]]:
        """The files that a new table replaces, and the others, which even `--force` does not delete."""
        replaced, others = [], []
        for name, size in sorted(file_sizes(self.url).items()):
            is_mark = name == SUCCESS and (size == 0 or self.force)
            if is_mark or _PART.fullmatch(name) or _RECEIPT_OR_DRAFT.fullmatch(name):
                replaced.append(name)
            elif name not in _LEFT_BY_FILE_BROWSERS:
                others.append(name)
        return replaced, others


def part_name(index: int, count: int) -> str:
    """All of one length, so that the order of the names is that of the input."""
    digits = max(5, len(str(count - 1)))
    return f"part-{index:0{digits}}.parquet"
