"""Read sources in parallel into corpus blocks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.base import tokenize

from scalecat.errors import ScalecatError, warn
from scalecat.runtime.blocks import ROW_BYTES, Blocks, split_rows
from scalecat.runtime.passes import map_blocks
from scalecat.runtime.workspace import Workspace
from scalecat.sources.corpus import Corpus
from scalecat.sources.listing import list_files
from scalecat.sources.pieces import Copy, Piece, Slice
from scalecat.sources.planning import plan
from scalecat.sources.records import SHEET, BadRecord, Reading, ReadOptions, find_column, listed
from scalecat.sources.repeats import settle_repeats
from scalecat.store.corpus import CorpusBlock, open_corpus, write_corpus_block, write_index
from scalecat.store.files import PathLike, read_attributes, write_attributes
from scalecat.store.versions import kind_of, new_generation, open_root


class Source:
    """One source, listed but not yet read, so that a mistaken path is found before any work."""

    def __init__(self, path: PathLike, options: ReadOptions, use_labels: bool = True) -> None:
        self.path, self.options, self.use_labels = path, options, use_labels
        self.stored = open_corpus(path) if kind_of(path) else None
        self.files, self.skipped = list_files(path, options.format) if self.stored is None else ([], [])
        content = "\0".join(f"{file.url}\0{file.name}\0{file.size}\0{file.stamp}" for file in self.files)
        self.key = tokenize(content, [asdict(block) for block in self.stored or []], asdict(options), use_labels)

    def pieces(self) -> list[Piece]:
        if self.stored is None:
            return list(plan(self.files, self.options))
        return [Copy(replace(block, use_labels=self.use_labels)) for block in self.stored]


def read_sources(sources: Sequence[Source], work: Workspace, merge: bool = True) -> Corpus:
    """The sources as one corpus. Raw ones are stored in `work`; ingested ones are used where they lie.

    With `merge`, a labelled record replaces its unlabeled twin and other repeats are reported.
    """
    corpus = Corpus()
    for source in sources:
        if source.stored is None:
            _ingest(source, work.folder("corpus", source.key), corpus, scratch=True)
        else:
            summary = open_root(source.path)["summary"]
            corpus.blocks += [replace(block, use_labels=source.use_labels) for block in source.stored]
            corpus.classes.update(summary["classes"] if source.use_labels else {})
            corpus.empty += summary["empty"]
    return _finish(corpus, sources, merge)


def ingest(sources: Sequence[Source], path: PathLike) -> Corpus:
    """Store the sources as one corpus at `path`."""
    with new_generation(path, "corpus", tokenize([source.key for source in sources])) as generation:
        corpus = Corpus()
        for i, source in enumerate(sources):
            _ingest(source, f"{generation.url}/{i}", corpus, scratch=False)
        _finish(corpus, sources, merge=True)
        write_index(generation.url, corpus.blocks)
        generation.summary = corpus.summary()
    return corpus


def _finish(corpus: Corpus, sources: Sequence[Source], merge: bool) -> Corpus:
    if len(corpus) == 0:
        names = ", ".join(str(source.path) for source in sources)
        raise ScalecatError(f"There are no documents in {names}. Check the path and the file's content.")
    if merge:
        settle_repeats(corpus)
    return corpus


def _ingest(source: Source, url: str, corpus: Corpus, scratch: bool) -> None:
    pieces = source.pieces()
    reading = Reading(source.options, source.use_labels)
    tasks = [partial(_store_piece, piece, reading, f"{url}/{i}", scratch) for i, piece in enumerate(pieces)]
    blocks = Blocks(source.key, tuple(piece.size for piece in pieces), tasks)
    columns: dict[str, None] = {}
    position = records = 0  # in the file that is being sliced
    for i, report in enumerate(map_blocks("read", dict, [blocks], unit="bytes")):
        piece = pieces[i]
        if not isinstance(piece, Slice) or piece.opens_file:
            position = records = 0
        if "bad" in report:
            raise BadRecord(**report["bad"]).error(position)
        origin = piece.file.name if isinstance(piece, Slice) else ""
        for k, (rows, digest) in enumerate(report["blocks"]):
            corpus.blocks.append(CorpusBlock(f"{url}/{i}/{k}", rows, digest, origin, records + 1))
            records += rows
        position += report["position"]
        corpus.classes.update(report["classes"])
        corpus.empty += report["empty"]
        columns.update(dict.fromkeys(report["columns"]))
    _check_named_columns(source, list(columns))
    if source.skipped:
        corpus.skipped_files += len(source.skipped)
        warn(
            f"{source.path}: skipped {len(source.skipped):,} files that lie outside the class folders "
            f"({listed(source.skipped[:5])}). To read one, give it as a source of its own."
        )


def _check_named_columns(source: Source, found: list[str]) -> None:
    """JSON records may each lack a label or an id, so only the whole source shows a misspelt flag."""
    named = {"--id-column": source.options.id_column}
    if source.use_labels:
        named["--label-column"] = source.options.label_column
    for flag, name in named.items():
        if (
            name
            and found
            and tuple(found[: len(SHEET)]) != SHEET
            and all(find_column([column], name) is None for column in found)
        ):
            raise ScalecatError(
                f"{source.path}: there is no column {name!r} (columns found: {listed(found)}). Correct {flag}"
                + (", or give a source that has no labels with --unlabeled." if flag == "--label-column" else ".")
            )


def _store_piece(piece: Piece, reading: Reading, url: str, scratch: bool) -> dict[str, Any]:
    """Write a piece's blocks, then the report that marks it as complete."""
    if (report := read_attributes(url)) is not None:
        return report
    reading = Reading(reading.options, reading.use_labels)
    blocks: list[tuple[int, str]] = []
    classes: Counter[str] = Counter()
    empty = 0
    try:
        for table in _in_blocks(piece.read(reading), reading.options.block_size):
            blocks.append((len(table), write_corpus_block(f"{url}/{len(blocks)}", table, scratch)))
            counts = pc.value_counts(table["label"]).to_pylist()
            classes.update({count["values"]: count["counts"] for count in counts if count["values"]})
            empty += pc.sum(pc.equal(table["text"], "")).as_py()
    except BadRecord as bad:
        return {"bad": asdict(bad)}  # only the client can tell how far into the file the piece began
    report = {
        "blocks": blocks,
        "classes": dict(classes),
        "empty": empty,
        "position": reading.position,
        "columns": list(reading.columns),
    }
    write_attributes(url, report)
    return report


def _in_blocks(tables: Iterable[pa.Table], block_size: int) -> Iterator[pa.Table]:
    """Regroup tables into blocks. A piece that is a little over the size stays one block."""
    held: list[pa.Table] = []
    weight = 0

    def cut() -> Iterator[pa.Table]:
        table = pa.concat_tables(held)
        rows = split_rows(pc.binary_length(table["text"]).to_numpy(), block_size * 3 // 2)
        return (table[start:stop] for start, stop in pairwise(np.cumsum([0, *rows])))

    for table in filter(len, tables):
        held.append(table)
        weight += table.nbytes + ROW_BYTES * len(table)
        if weight >= block_size * 3 // 4:
            yield from cut()
            held, weight = [], 0
    if held:
        yield from cut()
