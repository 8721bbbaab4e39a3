"""Read sources in parallel into corpus blocks."""

import json
import os
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from dask.base import tokenize

from scalecat.errors import ScalecatError, warn
from scalecat.runtime.blocks import BLOCK_BYTES, held_blocks
from scalecat.runtime.passes import PLACE, map_blocks
from scalecat.runtime.workspace import Workspace
from scalecat.sources.corpus import Corpus
from scalecat.sources.formats import ARCHIVES, compression_of
from scalecat.sources.frames import partitions
from scalecat.sources.listing import list_files
from scalecat.sources.piece_store import store_piece
from scalecat.sources.pieces import Copy, Piece, Slice
from scalecat.sources.planning import plan
from scalecat.sources.records import BadRecord, Reading, ReadOptions, find_column, listed
from scalecat.sources.repeats import settle_repeats
from scalecat.sources.spreadsheet import is_sheet
from scalecat.store.corpus import CorpusBlock, open_corpus, write_index
from scalecat.store.files import PathLike, write_whole
from scalecat.store.versions import kind_of, new_generation, open_root


class Source:
    """One source, listed but not yet read, so that a mistaken path is found before any work."""

    def __init__(self, path: Any, options: ReadOptions, use_labels: bool = True) -> None:
        """`path` may also be records in Python: see `frames`."""
        self.data, self.options, self.use_labels = (
            None if isinstance(path, str | os.PathLike) else path,
            options,
            use_labels,
        )
        self.path = path if self.data is None else "the data given"
        self.stored = open_corpus(path) if self.data is None and kind_of(path) else None
        is_raw = self.data is None and self.stored is None
        self.files, self.skipped = list_files(path, options.format) if is_raw else ([], [])
        content = "\0".join(f"{file.url}\0{file.name}\0{file.size}\0{file.stamp}" for file in self.files)
        stored = [asdict(block) for block in self.stored or []]
        self.key = tokenize(content, stored, asdict(options), use_labels) if self.data is None else uuid.uuid4().hex

    @property
    def size(self) -> int:
        """Roughly the bytes of text."""
        packed = (*ARCHIVES, "parquet", "xlsx")
        sizes = (f.size * (5 if f.format in packed or compression_of(f.name) else 1) for f in self.files)
        return sum(sizes) + sum(min(1000 * block.stored_rows, BLOCK_BYTES) for block in self.stored or [])

    def landmarks(self) -> list[str]:
        """Files that whoever can read this source must see."""
        return [file.url for file in self.files[:1]] + [f"{block.url}/zarr.json" for block in (self.stored or [])[:1]]

    def pieces(self) -> list[Piece]:
        if self.stored is None:
            return list(plan(self.files, self.options))
        return [Copy(replace(block, use_labels=self.use_labels)) for block in self.stored]


def read_sources(sources: Sequence[Source], work: Workspace, merge: bool = True) -> Corpus:
    """The sources as one corpus. Raw ones are stored in `work`; ingested ones are used where they lie.

    With `merge`, a labelled record replaces its unlabeled copies and those that earlier sources labelled,
    and other repeats are reported.
    """
    parts = []
    for source in sources:
        if source.stored is None:
            parts.append(_ingest(source, work.folder("corpus", source.key), scratch=True))
        else:
            summary = open_root(source.path)["summary"]
            blocks = [replace(block, use_labels=source.use_labels) for block in source.stored]
            parts.append(Corpus(blocks, Counter(summary["classes"] if source.use_labels else {}), summary["empty"]))
    return _finish(Corpus.joined(parts), sources, merge)


def ingest(sources: Sequence[Source], path: PathLike) -> Corpus:
    """Store the sources as one corpus at `path`."""
    with new_generation(path, "corpus", tokenize([source.key for source in sources])) as generation:
        parts = [_ingest(source, f"{generation.url}/{i}", scratch=False) for i, source in enumerate(sources)]
        corpus = _finish(Corpus.joined(parts), sources, merge=True)
        write_index(generation.url, corpus.blocks)
        generation.summary = corpus.summary()
    return corpus


def _finish(corpus: Corpus, sources: Sequence[Source], merge: bool) -> Corpus:
    if corpus.bad and (path := sources[0].options.skip_bad):
        with write_whole(path) as file:
            for bad in corpus.bad:
                entry = {"file": bad.file, bad.unit: bad.position, "problem": bad.problem, "content": bad.content}
                file.write(json.dumps(entry, ensure_ascii=False).encode(errors="replace") + b"\n")
        warn(f"Skipped {len(corpus.bad):,} bad records, which are in {path}. The first: {corpus.bad[0].error()}")
    if len(corpus) == 0:
        names = ", ".join(str(source.path) for source in sources)
        raise ScalecatError(f"There are no documents in {names}. Check the path and the file's content.")
    if merge:
        settle_repeats(corpus)
    return corpus


def _ingest(source: Source, url: str, scratch: bool) -> Corpus:
    corpus = Corpus()
    pieces: Sequence[Any] = source.pieces()
    if source.data is None:
        blocks = held_blocks(source.key, tuple(piece.size for piece in pieces), pieces)
    else:
        pieces = [None] * len((blocks := partitions(source.data, source.key)).rows)
    settings = source.options, source.use_labels, url, scratch
    seen = Reading(source.options, source.use_labels)  # by all tasks together
    seen.skip_files(source.skipped)
    records = 0  # like `seen.position`, so far in the file that is being sliced
    for i, report in enumerate(map_blocks("read", store_piece, [blocks], *settings, PLACE, unit="bytes")):
        piece = pieces[i]
        if piece is not None and not (isinstance(piece, Slice) and piece.start):
            seen.position, seen.encoding, records = 0, None, 0
        if "stopped" in report:
            raise BadRecord(**report["stopped"]).error(seen.position)
        origin = piece.file.name if isinstance(piece, Slice) else "row" * (piece is None)
        for k, (rows, digest) in enumerate(report["blocks"]):
            corpus.blocks.append(CorpusBlock(f"{url}/{i}/{k}", rows, digest, origin, records + 1))
            records += rows
        corpus.classes.update(report["classes"])
        corpus.empty += report["empty"]
        corpus.bad += [BadRecord(**{**bad, "position": seen.position + bad["position"]}) for bad in report["bad"]]
        _add_report(seen, report, f"{source.path}")
    _check_named_columns(source, list(seen.columns))
    corpus.skipped_files += seen.skipped_files
    if seen.skipped_files:
        warn(
            f"{source.path}: skipped {seen.skipped_files:,} files that are not text or lie outside the class folders "
            f"({listed(seen.skipped_examples)}). To read one, give it as a source of its own."
        )
    for note, count in seen.notes.items():
        warn(f"{source.path}: {note.format(count)}.")
    return corpus


def _add_report(seen: Reading, report: dict[str, Any], name: str) -> None:
    if len(encodings := {seen.encoding, report["encoding"]} - {None}) > 1:
        raise ScalecatError(
            f"Parts of {name} look like {' and '.join(sorted(map(str, encodings)))}. Name one with --encoding."
        )
    seen.encoding = seen.encoding or report["encoding"]
    seen.position += report["position"]
    seen.columns.update(dict.fromkeys(report["columns"]))
    seen.notes.update(report["notes"])
    seen.skipped_files += report["skipped_files"]
    seen.skipped_examples = [*seen.skipped_examples, *report["skipped_examples"]][:5]


def _check_named_columns(source: Source, found: list[str]) -> None:
    """JSON records may each lack a label or an id, so only the whole source shows a misspelt flag."""
    named = {
        "--id-column": source.options.id_column,
        "--label-column": source.use_labels and source.options.label_column,
    }
    for flag, name in named.items() if found and not is_sheet(found) else ():
        if name and all(find_column([column], name) is None for column in found):
            other = ", or give a source that has no labels with --unlabeled" * (flag == "--label-column")
            raise ScalecatError(
                f"{source.path}: there is no column {name!r} (columns found: {listed(found)}). Correct {flag}{other}."
            )
