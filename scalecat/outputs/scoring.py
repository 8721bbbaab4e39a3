"""Score documents in the task that reads them, so that their text is never stored.

The rows wait in the work folder until every source has been read. Only then is it known that no record is bad,
and how many records came before each piece, which a record without an id needs for its number.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
from dask.base import tokenize

from scalecat.features.views import Views
from scalecat.runtime.blocks import Blocks, held_blocks
from scalecat.runtime.execute import parallelism
from scalecat.runtime.passes import PLACE, Place, map_blocks
from scalecat.runtime.workspace import Workspace
from scalecat.sources.ingest import Source, read_sources
from scalecat.sources.ingest.piece_store import Report, read_piece, store_piece
from scalecat.sources.ingest.pieces import Piece, WholeFiles
from scalecat.sources.ingest.source import text_bytes
from scalecat.sources.records import ReadOptions
from scalecat.store.corpus import CorpusBlock, number_missing_ids
from scalecat.store.files import read_attributes
from scalecat.store.groups import read_group, write_group
from scalecat.store.strings import from_buffers, to_buffers
from scalecat.text.documents import Strings
from scalecat.text.unfamiliar import TextSample

Scored = tuple[pa.Table, TextSample]  # a block's rows of the output, and a sample of its texts

MOST_BLOCKS = 2  # a piece of up to this many blocks is always scored by the task that reads it
PIECES_PER_WORKER = 4  # and so is a longer one, if every worker has about this many like it


@dataclass(frozen=True)
class RowMaker:
    """A function from a block's texts and ids to its rows of the output."""

    view: Callable[[Strings], Views]
    predictions: Callable[[Views, pa.Table], pa.Table]

    def __call__(self, texts: Strings, ids: Strings | np.ndarray) -> pa.Table:
        return self.predictions(self.view(texts), pa.table({"id": ids}))


@dataclass(frozen=True)
class Scoring:
    """The pass that is left to do once the sources have been read: `finish` on each block of the `inputs`."""

    inputs: Sequence[Blocks]
    finish: Callable[..., Scored]
    stage: str = "predict"
    sample: TextSample = field(default_factory=TextSample.empty)  # of the texts that are already scored


def score_sources(sources: Sequence[Source], work: Workspace, make_rows: RowMaker) -> Scoring:
    """One pass. The blocks of an ingested corpus, and of a piece too long for one worker, are left for the next."""
    digest = f"scores-{tokenize(make_rows)}"  # tells these blocks from stored text, and from another model's scores
    sample = TextSample.empty()

    def score_pieces(source: Source, pieces: Blocks, url: str) -> Iterator[Report]:
        nonlocal sample
        sizes = [_text_bytes(read()) for read in pieces.sources if callable(read)]
        longest = max(MOST_BLOCKS * source.options.block_bytes, sum(sizes) // (PIECES_PER_WORKER * parallelism()))
        stage = "predict" if min(sizes, default=0) <= longest else "read"
        settings = source.options, source.use_labels, url, make_rows, digest, longest
        for report, more in map_blocks(stage, _score_piece, [pieces], *settings, PLACE, unit="bytes"):
            sample += more
            yield report

    corpus = read_sources(sources, work, read=score_pieces)
    blocks = [block for block in corpus.blocks if block.rows]
    inputs = [held_blocks(digest, tuple(block.rows for block in blocks), blocks)]
    if all(block.digest == digest for block in blocks):  # then the workers need not be sent the model again
        return Scoring(inputs, _read_rows, "write", sample)
    return Scoring(inputs, partial(_read_or_score, make_rows=make_rows, digest=digest), "predict", sample)


def _text_bytes(piece: Piece) -> int:
    return sum(map(text_bytes, piece.files)) if isinstance(piece, WholeFiles) else piece.size


def _score_piece(
    piece: Piece,
    options: ReadOptions,
    use_labels: bool,
    url: str,
    make_rows: RowMaker,
    digest: str,
    longest: int,
    place: Place,
) -> tuple[Report, TextSample]:
    """A piece longer than `longest` bytes is only stored, so that all workers can share in scoring it."""
    sample = TextSample.empty()
    if _text_bytes(piece) > longest:
        return store_piece(piece, options, use_labels, url, place), sample

    def score_block(number: int, records: pa.Table) -> str:
        nonlocal sample
        sample += TextSample.of(records["text"])
        address = f"{url}/{place.index}/{number}-{digest}"
        if read_attributes(address) is None:  # an interrupted run may have scored it
            # Row numbers stand in for the ids, some of which may not be known yet.
            _write_rows(address, make_rows(records["text"], np.arange(len(records))), records["id"])
        return digest

    report = read_piece(piece, options, use_labels, score_block)
    return report, sample


def _write_rows(url: str, table: pa.Table, ids: Strings) -> None:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    id_bytes, id_ends = to_buffers(ids)
    write_group(url, {"table": np.frombuffer(sink.getvalue(), np.uint8), "id": id_bytes, "id_ends": id_ends})


def _read_rows(block: CorpusBlock) -> Scored:
    arrays, _ = read_group(f"{block.url}-{block.digest}", ["table", "id", "id_ends"])
    table = pa.ipc.open_stream(pa.py_buffer(arrays["table"])).read_all()
    ids = number_missing_ids(from_buffers(arrays["id"], arrays["id_ends"]), block.origin, block.first)
    return table.set_column(0, "id", ids.take(table["id"].cast(pa.int64())).cast(pa.string())), TextSample.empty()


def _read_or_score(block: CorpusBlock, make_rows: RowMaker, digest: str) -> Scored:
    if block.digest == digest:
        return _read_rows(block)
    records = block.read(["id", "text"])
    return make_rows(records["text"], records["id"]), TextSample.of(records["text"])
