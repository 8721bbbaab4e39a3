"""A table as a folder of Parquet parts, which the workers write. A rerun scores only the files whose rows it lacks.

Each part is an output with a receipt of its own (see `store/overwriting.py`), so the parts of an interrupted
run are known to be ours too. Nothing is renamed, which an object store could not do. `_SUCCESS` comes last.

Each part lists its `Segment`s, so the record of a file's completion is written in one step with its rows, and
stays true wherever a run is killed. A run lines up the segments of all files in input order, and cuts that line
into parts. A part that is already in its place is not touched.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from scalecat.errors import RunError, ScalecatError, warn
from scalecat.outputs.scoring import Predicted, Scoring
from scalecat.runtime.passes import for_each
from scalecat.runtime.workspace import Workspace
from scalecat.scored.predictions import RowOptions
from scalecat.sources.ingest import Source
from scalecat.sources.ingest.columns import schemas_of
from scalecat.sources.ingest.driver import no_documents
from scalecat.sources.records import FileRead
from scalecat.store import overwriting
from scalecat.store.files import absolute, file_sizes, is_file, read_bytes, remove, write_bytes

SUCCESS = "_SUCCESS"
_PART = re.compile(r"part[-.][^/]*\.parquet")  # as we, Spark and Dask name them
_RECEIPT_OR_DRAFT = re.compile(r"\.+(part-\d+\.parquet|_SUCCESS)(\.scalecat)?(\.[0-9a-f]{8}\.partial)?")
_LEFT_BY_FILE_BROWSERS = (".DS_Store", "Thumbs.db", "desktop.ini")
_SEGMENTS = b"scalecat"  # the key in a part's metadata
NEVER_KEPT = ""  # the key of a file that every run must read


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

    def set_aside(self, name: str, aside: str) -> None:
        content = read_bytes(f"{self.url}/{name}")
        if not overwriting.is_as_written(f"{self.url}/{name}", self.kind, content):
            raise RunError(f"{self.url}/{name} was changed during the run. Let nothing else write there")
        write_bytes(_aside_url(aside, name), content)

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


Origin = str | int  # the name of an earlier part, or the number of a block that this run scores
Score = Callable[[Sequence[Source]], Scoring]


class Located(NamedTuple):
    """A segment, and where its rows are to be had."""

    origin: Origin
    number: int  # among the segments of the origin
    segment: Segment


class Outcome(NamedTuple):
    """The fields are keys of `predict --json`."""

    documents: int
    files_scored: int
    files_kept: int
    unfamiliar: float | None


def update_folder(
    folder: PartFolder, sources: Sequence[Source], model_key: str, options: RowOptions, score: Score, work: Workspace
) -> Outcome:
    """`model_key` changes whenever the model's predictions may. `score` reads some sources, as `scoring_of` does."""
    earlier = folder.segments()
    keys = [_file_keys(source, _digest(model_key, options)) for source in sources]
    line, scoring, files_kept = _line_up(sources, keys, _complete_files(earlier), options, score, work)
    if not line:
        raise no_documents(sources)
    documents = _write(folder, line, earlier, scoring, work.folder("parts", "aside"))
    files_scored = sum(map(len, keys)) - files_kept
    return Outcome(documents, files_scored, files_kept, scoring.unfamiliar if scoring else None)


def _located(origin: Origin, segments: Iterable[Segment]) -> list[Located]:
    return [Located(origin, number, segment) for number, segment in enumerate(segments)]


def _digest(*values: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr(values).encode())


def _file_keys(source: Source, settings: str) -> list[str]:
    """For each file, a key that changes whenever its rows may. An ingested corpus counts as one file."""
    if source.stored is not None:
        return [_digest(settings, source.key)]
    # The block size grows with the source, and changes no row.
    settings = _digest(settings, replace(source.options, block_size=None))
    # Where a server gives no version, a file can change and look the same.
    return [_digest(settings, file) if file.version else NEVER_KEPT for file in source.files]


def _complete_files(parts: Mapping[str, list[Segment]]) -> dict[str, list[Located]]:
    """The segments, in order, of each file that the parts hold in full. A killed run may have left some twice."""
    by_start: dict[str, dict[int, Located]] = defaultdict(dict)
    for name, segments in parts.items():
        for located in _located(name, segments):
            by_start[located.segment.key][located.segment.start] = located
    complete = {}
    for key, starts in by_start.items():
        chain, position = [], 0
        while position in starts:
            chain.append(starts[position])
            position = chain[-1].segment.stop
        if key != NEVER_KEPT and chain and position == chain[-1].segment.total:
            complete[key] = chain
    return complete


def _line_up(
    sources: Sequence[Source],
    keys: list[list[str]],
    complete: Mapping[str, list[Located]],
    options: RowOptions,
    score: Score,
    work: Workspace,
) -> tuple[list[Located], Scoring | None, int]:
    """All segments in input order, the scoring of those that are new, and the number of files that are kept."""
    all_keys = [key for of_source in keys for key in of_source]
    joint_key = NEVER_KEPT if NEVER_KEPT in all_keys else _digest(all_keys)
    if joint_key in complete:
        return complete[joint_key], None, len(all_keys)
    kept = [complete[key] for key in all_keys if key in complete]
    pending = list(sources)
    if kept:
        are_new = [[key not in complete for key in of_source] for of_source in keys]
        # Reading a source also warns of the files that its listing skipped.
        pending = [source.part(is_new) for source, is_new in zip(sources, are_new) if any(is_new) or source.skipped]
    if not pending:
        return [located for chain in kept for located in chain], None, len(kept)

    scoring = score(pending)
    schemas = {chain[0].segment.schema for chain in kept}
    if options.keep_columns:
        schemas.update(map(_digest, schemas_of(pending, work)))
    # A label may overrule a copy in another file, and every part must have the columns of all files.
    if options.keep_labels or len(schemas) > 1:
        scoring = score(sources) if kept else scoring
        joint = FileRead(len(scoring), has_bad_records=bool(scoring.corpus.bad))
        return next(_new_segments([joint_key], [joint], scoring, schema="")), scoring, 0

    files = [file for part in scoring.corpus.by_source() for file in part.files]
    new = _new_segments([key for key in all_keys if key not in complete], files, scoring, min(schemas, default=""))
    line = [located for key in all_keys for located in (complete[key] if key in complete else next(new))]
    return line, scoring, len(kept)


def _new_segments(keys: list[str], files: list[FileRead], scoring: Scoring, schema: str) -> Iterator[list[Located]]:
    """For each file, its segments. Files and blocks cut the same documents at different places."""
    blocks = enumerate(scoring.inputs[0].rows)
    block = number = room = 0
    for key, file in zip(keys, files, strict=True):
        if file.has_bad_records:  # Every run must list them.
            key = NEVER_KEPT
        chain, start = [], 0
        while start < file.documents:
            if room == 0:
                block, room = next(blocks)
                number = 0
            stop = min(start + room, file.documents)
            chain.append(Located(block, number, Segment(key, start, stop, file.documents, schema)))
            number += 1
            room -= stop - start
            start = stop
        yield chain


def _documents(segments: Iterable[Segment]) -> int:
    return sum(segment.stop - segment.start for segment in segments)


def _cut(line: list[Located], origins: Mapping[Origin, list[Segment]]) -> list[list[Located]]:
    """Whole origins stay apart. Fragments join their neighbours, or scattered changes would leave ever more parts."""
    most = max(map(_documents, origins.values()))
    parts: list[list[Located]] = []
    size, follows_whole = 0, True
    for origin, group in groupby(line, lambda located: located.origin):
        run = list(group)
        documents = _documents(located.segment for located in run)
        is_whole = len(run) == len(origins[origin])
        if not parts or (is_whole and follows_whole) or size + documents > most:
            parts.append([])
            size = 0
        parts[-1] += run
        size += documents
        follows_whole = is_whole
    return parts


def _write(
    folder: PartFolder, line: list[Located], earlier: dict[str, list[Segment]], scoring: Scoring | None, aside: str
) -> int:
    """Make the folder hold the line, and return its rows. Rows that are still needed wait in the folder `aside`."""
    origins: dict[Origin, list[Segment]] = defaultdict(list)
    for origin, _, segment in line:
        if isinstance(origin, int):
            origins[origin].append(segment)
        else:
            origins[origin] = earlier[origin]
    parts = _cut(line, origins)

    rows = 0
    direct: dict[Origin, int] = {}  # the blocks that are a part by themselves, with its number
    to_join: list[tuple[int, list[Located]]] = []
    for index, part in enumerate(parts):
        origin = part[0].origin
        is_whole = part == _located(origin, origins[origin])
        if is_whole and isinstance(origin, int):
            direct[origin] = index
        elif is_whole and origin == part_name(index, len(parts)):
            rows += sum(located.segment.rows for located in part)
        else:
            to_join.append((index, part))

    # An object store cannot rename, and a part's place may be taken before its rows have reached their own.
    moving = {located.origin for _, part in to_join for located in part}
    for_each("set aside", folder.set_aside, [name for name in earlier if name in moving], aside, unit="parts")
    folder.begin(unwanted=[name for name in earlier if name not in origins])
    if scoring:
        places = [(block, origins[block], direct.get(block)) for block in range(len(scoring.inputs[0].rows))]
        rows += scoring.write_blocks(partial(_write_block, folder, aside, len(parts)), places)
    rows += sum(for_each("join", _join, to_join, folder, aside, len(parts), unit="parts"))
    folder.finish(len(parts))
    return rows


def _aside_url(aside: str, origin: Origin) -> str:
    """It is named like a chunk of a Zarr array, since the work folder takes any other file for a person's."""
    return f"{aside}/{origin}/c"


def _write_block(
    folder: PartFolder, aside: str, count: int, predicted: Predicted, place: tuple[int, list[Segment], int | None]
) -> int:
    """Returns the rows that reached the folder."""
    block, segments, index = place
    edges = np.cumsum([0, *(segment.stop - segment.start for segment in segments)])
    rows = np.diff(np.searchsorted(predicted.rows, edges)).tolist()
    content = to_parquet(predicted.table, [segment._replace(rows=n) for segment, n in zip(segments, rows)])
    if index is None:
        write_bytes(_aside_url(aside, block), content)
        return 0
    folder.write(content, index, count)
    return len(predicted.table)


def _join(numbered: tuple[int, list[Located]], folder: PartFolder, aside: str, count: int) -> int:
    """Write a part from rows that were set aside, and return their number."""
    index, part = numbered
    contents = {origin: read_bytes(_aside_url(aside, origin)) for origin in {located.origin for located in part}}
    origin = part[0].origin
    if part == _located(origin, segments_in(contents[origin])):  # It only has a new number.
        folder.write(contents[origin], index, count)
        return sum(located.segment.rows for located in part)
    pieces = {origin: from_parquet(content) for origin, content in contents.items()}
    segments, tables = zip(*(pieces[located.origin][located.number] for located in part))
    folder.write(to_parquet(pa.concat_tables(tables), segments), index, count)
    return sum(map(len, tables))
