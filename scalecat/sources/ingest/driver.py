"""Step 4, store: a task writes each piece's records as blocks, and the tasks' reports add up to a corpus."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise, repeat
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from dask.base import tokenize

from scalecat.errors import ScalecatError, warn
from scalecat.runtime.blocks import ROW_BYTES, Blocks, held_blocks, split_rows
from scalecat.runtime.passes import PLACE, Place, reduce_batches
from scalecat.runtime.workspace import Workspace
from scalecat.sources.columns import Wanted, column_key, find_label_columns, listed, own_part, wanted_columns
from scalecat.sources.corpus import Corpus
from scalecat.sources.formats import NEEDS_EXTRA, lacking_library
from scalecat.sources.formats.frames import HeldRecords, index_is_id, partitions
from scalecat.sources.ingest.reading import read_piece
from scalecat.sources.ingest.source import Piece, Slice, Source, size_of, text_bytes
from scalecat.sources.label_sets import NULLS, count_names, shown, stored_set
from scalecat.sources.limits import Unreadable
from scalecat.sources.records import TICKS_OR_NAMES, BadRecord, FileRead, Reading, ReadOptions, choose_columns
from scalecat.sources.spreadsheet import check_by_a_person, is_sheet
from scalecat.store.corpus import SCHEMA, CorpusBlock, write_corpus_block, write_index
from scalecat.store.files import PathLike, is_local, read_attributes, write_attributes
from scalecat.store.groups import write_arrow
from scalecat.store.overwriting import BAD_RECORDS, write_file
from scalecat.store.state import read_state, write_state
from scalecat.store.versions import new_generation, open_root

Write = Callable[[str, pa.Table], tuple[str, Any]]  # stores a block at a URL, and gives its digest and a small result


@dataclass(frozen=True)
class Job:
    """What the tasks of one source share."""

    options: ReadOptions
    use_labels: bool
    url: str  # a piece's blocks go below `url/its name`
    columns: Wanted
    columns_url: str
    write: Write | None = None  # stores something else in place of the records
    longest: float = 0  # bytes of text. The records of a longer piece are stored even so
    compressed: bool = True
    nothing: Any = 0  # the sum of no results of `write`


class ColumnPart(TypedDict):
    """The own columns of some consecutive rows. They are stored as they come, since they may far outweigh the text."""

    rows: int
    url: str | None  # None where the rows have no columns but the corpus's
    schema: str  # as Arrow serializes it, in hex
    found: list[str]  # all their columns, wanted or not


@dataclass
class Report(Reading):
    """What a task has seen and what it has stored."""

    name: str = ""  # of the piece
    blocks: list[tuple[int, str]] = field(default_factory=list)  # rows and digest
    column_parts: list[ColumnPart] = field(default_factory=list)
    classes: Counter[str] = field(default_factory=Counter)
    empty: int = 0
    is_stopped: bool = False  # by the last of its bad records

    def as_json(self) -> dict[str, Any]:
        return {**vars(self), "options": None, "bad": list(map(asdict, self.bad))}


def store_piece(piece: Piece, job: Job, place: Place) -> tuple[list[dict[str, Any]], Any]:
    """The report, and the sum of the results of `job.write`, in a form that workers can add to those of other pieces.

    Stored records get their report last, to mark them as complete.
    """
    name = str(place.index)
    if job.write and not isinstance(piece, HeldRecords):  # A run over other files then finds this piece too.
        name = xxhash.xxh3_128_hexdigest(repr(piece).encode())
    url = f"{job.url}/{name}"
    write = job.write if text_bytes(piece) <= job.longest else None
    if write is None and (stored := read_attributes(url)) and "report" in stored:
        return [stored["report"]], job.nothing
    report, total = Report(job.options, job.use_labels, own_columns=bool(job.columns), name=name), job.nothing

    def records() -> Iterator[pa.Table]:
        for table in filter(len, read_piece(piece, report)):
            if job.columns:
                part_url = f"{job.columns_url}/{place.index}/{len(report.column_parts)}"
                report.column_parts.append(_store_columns(table, job.columns, part_url))
            yield table.select(SCHEMA.names)

    try:
        for table in _in_blocks(records(), job.options.block_bytes):
            if write is None:
                digest = write_corpus_block(f"{url}/{len(report.blocks)}", table, job.compressed)
            else:
                digest, result = write(f"{url}/{len(report.blocks)}", table)
                total = total + result
            report.blocks.append((len(table), digest))
            counts = pc.value_counts(table["label"]).to_pylist()
            report.classes.update({count["values"]: count["counts"] for count in counts if count["values"]})
            report.empty += pc.sum(pc.equal(table["text"], "")).as_py()
    except BadRecord as bad:  # Only the client can tell how far into the file the piece began.
        report.bad, report.is_stopped = [bad], True
    if write is None and not report.is_stopped:
        write_attributes(url, {"report": report.as_json()})
    return [report.as_json()], total


def _store_columns(records: pa.Table, names: Wanted, url: str) -> ColumnPart:
    if (columns := own_part(records)) is None:
        return plain_part(len(records), names)
    table = wanted_columns(columns, names)
    write_arrow(url, columns=table)
    schema = table.schema.serialize().to_pybytes().hex()
    return ColumnPart(rows=len(records), url=url, schema=schema, found=columns.column_names)


def plain_part(rows: int, names: Wanted) -> ColumnPart:
    schema = wanted_columns(SCHEMA.empty_table(), names).schema.serialize().to_pybytes().hex()
    return ColumnPart(rows=rows, url=None, schema=schema, found=SCHEMA.names)


def _in_blocks(tables: Iterable[pa.Table], block_size: int) -> Iterator[pa.Table]:
    """Regroup tables into blocks. A piece that is a little over the size stays one block."""
    held: list[pa.Table] = []
    weight = 0

    def cut() -> Iterator[pa.Table]:
        table = pa.concat_tables(held)
        rows = split_rows(pc.binary_length(table["text"]).to_numpy(), block_size * 3 // 2)
        return (table[start:stop] for start, stop in pairwise(np.cumsum([0, *rows])))

    for table in tables:
        held.append(table)
        weight += table.nbytes + ROW_BYTES * len(table)
        if weight >= block_size * 3 // 4:
            yield from cut()
            held, weight = [], 0
    if held:
        yield from cut()


_DOCCANO_KEYS = {"id", "text", "label", "Comments"}


@dataclass
class Substitute:
    """Something that the tasks store in place of the records, as `predict` stores scores."""

    stage: str
    write: Write
    nothing: Any  # the sum of no results of `write`
    longest: Callable[[Source, list[int]], float]  # gives `Job.longest`, from the bytes of text in each piece

    def __post_init__(self) -> None:
        self.total = self.nothing  # the driver adds the results of `write` to it


def read_sources(sources: Sequence[Source], work: Workspace, substitute: Substitute | None = None) -> Corpus:
    """The sources as one corpus. Raw ones are stored in `work`; ingested ones are used where they lie."""
    parts = []
    for source in sources:
        if source.stored is None:
            url, columns_url = work.folder("corpus", source.key), work.folder("columns", source.key)
            if substitute:  # What an interrupted run scored is of use even if other files have come or gone since.
                url = work.folder("scores", tokenize(asdict(source.options))) if source.data is None else url
            # Compressing takes longer than all the rest of reading. For scratch data it pays only over a network.
            parts.append(_checked(source, *_run(source, url, columns_url, substitute, compressed=not is_local(url))))
        else:
            summary = open_root(source.path)["summary"]
            classes = summary.get("label_sets", summary["classes"])
            corpus = Corpus(list(source.stored), Counter(classes if source.use_labels else {}), summary["empty"])
            corpus.files = [FileRead(len(corpus))]
            parts.append(corpus)
    return _finish(Corpus.joined(parts), sources)


def ingest(sources: Sequence[Source], path: PathLike, merge: Callable[[Corpus], Corpus]) -> Corpus:
    """Store the sources as one corpus at `path`."""
    sources = [source.with_columns(()) for source in sources]  # a stored corpus has no place for them
    with new_generation(path, "corpus", tokenize([source.key for source in sources])) as generation:
        parts = [_checked(source, *_run(source, f"{generation.url}/{i}")) for i, source in enumerate(sources)]
        corpus = merge(_finish(Corpus.joined(parts), sources))
        write_index(generation.url, corpus.blocks)
        generation.summary = corpus.summary()
    return corpus


def column_parts(source: Source, work: Workspace) -> list[ColumnPart]:
    """Where `source.columns` lie. If no read has stored them yet, the source is read for them alone."""
    if source.stored is not None:
        return [plain_part(sum(block.stored_rows for block in source.stored), source.columns)]
    url = work.folder("columns", source.key)
    if read_attributes(f"{url}/index") is None:
        no_records = Substitute("read columns", write=lambda *_: ("", 0), nothing=0, longest=lambda *_: math.inf)
        _run(source, url, url, no_records)
    return list(read_state(f"{url}/index"))


def _run(
    source: Source, url: str, columns_url: str = "", substitute: Substitute | None = None, compressed: bool = True
) -> tuple[Corpus, Reading]:
    """One pass, with a task for each piece. Gives the corpus, and what all the tasks together have seen."""
    pieces = source.pieces()
    blocks: Blocks = held_blocks(source.key, tuple(map(size_of, pieces)), pieces)
    if source.data is not None:
        blocks = partitions(source.data, source.key).map(HeldRecords, index_is_id(source.data))
    job, stage = Job(source.options, source.use_labels, url, source.columns, columns_url, compressed=compressed), "read"
    if substitute:
        sizes = [text_bytes(piece) for piece in pieces]
        longest = substitute.longest(source, sizes)
        job = replace(job, write=substitute.write, longest=longest, nothing=substitute.nothing)
        stage = substitute.stage if min(sizes, default=0) <= longest else stage

    def reports() -> Iterator[dict[str, Any]]:
        for batch, total in reduce_batches(stage, store_piece, [blocks], job, PLACE, unit="bytes"):
            if substitute:
                substitute.total += total
            yield from batch

    corpus, seen = Corpus(), Reading(source.options, source.use_labels, skipped=list(source.skipped))
    columns: list[ColumnPart] = []
    records = 0  # like `seen.position`, so far in the file that is being sliced
    for fields, piece in zip(reports(), pieces or repeat(None)):
        report = Report(**fields)
        origin = "row" if piece is None else ""  # whole files number their own records
        continues = piece is None
        if isinstance(piece, Slice):
            origin, continues = piece.file.name, piece.start > 0
        if not continues:
            seen.position, seen.encoding, records = 0, None, 0
        corpus.bad += [BadRecord(**{**bad, "position": seen.position + bad["position"]}) for bad in fields["bad"]]
        if report.is_stopped:
            raise corpus.bad[-1].error()
        if seen.encoding and report.encoding and seen.encoding != report.encoding:
            both = " and ".join(sorted([seen.encoding, report.encoding]))
            raise ScalecatError(f"Parts of {source.path} look like {both}. Name one with --encoding.")
        for k, (rows, digest) in enumerate(report.blocks):
            corpus.blocks.append(CorpusBlock(f"{url}/{report.name}/{k}", rows, digest, origin, records + 1))
            records += rows
        corpus.files += [FileRead(*file) for file in report.files]
        if isinstance(piece, Slice):
            had_bad_records = continues and corpus.files.pop().has_bad_records
            corpus.files.append(FileRead(records, had_bad_records or bool(report.bad)))
        corpus.classes.update(report.classes)
        corpus.empty += report.empty
        columns += report.column_parts
        seen.add(report)
    if source.columns:
        write_state(f"{columns_url}/index", columns)
    return corpus, seen


def _checked(source: Source, corpus: Corpus, seen: Reading) -> Corpus:
    """Tell the user what only the whole source shows."""
    if seen.columns and not source.is_part:
        try:
            if seen.skipped and len(corpus) == 0:  # all may have been skipped for lacking the text
                choose_columns(list(seen.columns), source.options)
            _check_named_columns(source, [*seen.columns, *seen.label_columns])
        except Unreadable as problem:
            raise ScalecatError(f"{source.path}: {problem}.") from None
    label_columns = map(column_key, source.options.label_columns or ["label"])
    if source.use_labels and not source.is_weak and "label" in label_columns:
        check_by_a_person(source.path, seen.columns)
    corpus.is_sheet = is_sheet(list(seen.columns))
    if source.use_labels and seen.columns and not corpus.is_sheet:
        _check_label_columns(source, corpus, seen)
        _find_pool(source, corpus, seen)
    _report_minus_one(corpus.classes, source)
    corpus.skipped_files = len(seen.skipped)
    if seen.skipped:
        warn(
            f"{source.path}: skipped {len(seen.skipped):,} files that hold no text, were never committed, "
            f"or lie outside the class folders ({listed(seen.skipped[:5])}). "
            "To read one, give it as a source of its own." + (f" {NEEDS_EXTRA}." if lacking_library() else "")
        )
    if seen.scans:
        warn(
            f"{source.path}: {len(seen.scans):,} files hold no text, as scans do, and were read as empty documents "
            f"({', '.join(seen.scans[:5])}). Give them a text layer with an OCR program."
        )
    for encoding, line in seen.guessed.items():
        warn(
            f"{source.path}: text that is not UTF-8 was read as {encoding}, as in {line!r}. If letters look wrong, "
            "name the right --encoding. If it is UTF-8 with a few broken bytes, --encoding utf-8 finds them."
        )
    for note, count in seen.notes.items():
        warn(f"{source.path}: {note.format(count)}.")
    return corpus


def _finish(corpus: Corpus, sources: Sequence[Source]) -> Corpus:
    if corpus.bad and (path := sources[0].options.skip_bad):
        with write_file(path, BAD_RECORDS) as file:
            for bad in corpus.bad:
                entry = {"file": bad.file, bad.unit: bad.position, "problem": bad.problem, "content": bad.content}
                file.write(json.dumps(entry, ensure_ascii=False).encode(errors="replace") + b"\n")
        warn(f"Skipped {len(corpus.bad):,} bad records, which are in {path}. The first: {corpus.bad[0].error()}")
    if len(corpus) == 0 and not sources[0].is_part:
        raise no_documents(sources)
    return corpus


def no_documents(sources: Sequence[Source]) -> ScalecatError:
    names = ", ".join(str(source.path) for source in sources)
    return ScalecatError(f"There are no documents in {names}. Check the path and the file's content.")


def _find_pool(source: Source, corpus: Corpus, seen: Reading) -> None:
    """Take away the labels that only stand for a gap. A source with an empty label has none."""
    classes, nothing = corpus.classes, stored_set([])
    if classes.total() < len(corpus):
        return
    # A row of zeros in several label columns is an answer.
    is_json = any(file.format in ("json", "jsonl") for file in source.files) and not seen.label_columns
    marks = tuple(label for null in NULLS for label in (null, stored_set([null])) if classes[label])
    marked = sum(classes[label] for label in marks)
    if classes[nothing] and is_json and set(seen.columns) >= _DOCCANO_KEYS:
        marks = (nothing,)
        warn(
            f"{source.path}: {classes[nothing]:,} documents have the label [], which doccano writes until one is "
            "annotated, and were read as unlabeled. If no label applies to them, remove the key 'Comments' from the "
            "records."
        )
    elif 2 * marked > len(corpus):
        warn(
            f"{source.path}: {marked:,} of {len(corpus):,} labels are {listed(map(shown, marks))}, and were read as no "
            "label. To keep that as a class, give it another name, or add a record with an empty label."
        )
    else:
        return
    corpus.blocks = [replace(block, pool_marks=marks) for block in corpus.blocks]
    corpus.classes = Counter({label: count for label, count in classes.items() if label not in marks})


def _check_label_columns(source: Source, corpus: Corpus, seen: Reading) -> None:
    """Several label columns must mean the same in every record."""
    if unsteady := [name for name in seen.label_columns if name in seen.other_columns]:
        raise ScalecatError(
            f"{source.path}: {listed(unsteady)} lie within the range of label columns in some records, and outside it "
            "in others. Give --label-column once for each column."
        )
    names = sorted(count_names(corpus.classes))
    ticked = [name for name in names if name in seen.label_columns]
    if ticked and (others := [name for name in names if name not in seen.label_columns]):
        raise ScalecatError(
            f"{source.path}: the label columns hold ticks (under {listed(ticked)}) and other values too "
            f"({listed(others)}). {TICKS_OR_NAMES}."
        )


def _report_minus_one(classes: Counter[str], source: Source) -> None:
    """scikit-learn's mark for the pool is a class in a file. Beside 1 alone, it is the usual negative class."""
    numbers = {name: name.removesuffix(".0") for name in classes}
    marked = sum(classes[name] for name, number in numbers.items() if number == "-1")
    others = set(numbers.values()) - {"-1"}
    if 2 * marked > classes.total() and others - {"1"} and all(number.isdigit() for number in others):
        warn(
            f"{source.path}: {marked:,} of {classes.total():,} labels are -1, which is read as a class. "
            "If it means unlabeled, leave those labels empty."
        )


def _check_named_columns(source: Source, columns: list[str]) -> None:
    """JSON records may each lack a label or an id, so only the whole source shows a misspelt flag."""
    if is_sheet(columns):
        return
    named = [(source.options.id_column, "Correct --id-column")]
    if source.use_labels:
        remedy = "Correct --label-column, or " + (
            "give a source that has no labels with --unlabeled" if source.offers_unlabeled else "leave it out"
        )
        named += [(name, remedy) for name in source.options.label_columns]
    for name, remedy in named:
        if name and not find_label_columns(columns, name):
            raise Unreadable(f"there is no column {name!r} (columns found: {listed(columns)}). {remedy}")
