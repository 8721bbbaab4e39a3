"""The pass that makes the table of predictions.

Where it can, it scores documents in the task that reads them, so that their text is never stored. The rows then wait
in the work folder until every source has been read. Only then is it known that no record is bad, and how many
records came before each piece, which a record without an id needs for its number.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from dask.base import tokenize

from scalecat.features.views import TEXT, Views
from scalecat.runtime.blocks import Blocks, held_blocks
from scalecat.runtime.execute import parallelism
from scalecat.runtime.passes import map_blocks, reduce_batches
from scalecat.runtime.workspace import Workspace
from scalecat.scored.predictions import Predictions
from scalecat.sources.columns import column_key
from scalecat.sources.corpus import Corpus
from scalecat.sources.ingest import Source, read_sources
from scalecat.sources.ingest.driver import Substitute
from scalecat.store.corpus import CorpusBlock, number_missing_ids
from scalecat.store.files import read_attributes
from scalecat.store.groups import read_arrow, write_arrow
from scalecat.text.documents import Strings
from scalecat.text.unfamiliar import TextSample

MOST_BLOCKS = 2  # a piece of up to this many blocks is always scored by the task that reads it
PIECES_PER_WORKER = 4  # and so is a longer one, if every worker has about this many like it
PREFIX = "scalecat_"


class Predicted(NamedTuple):
    table: pa.Table
    rows: np.ndarray  # the position of each row's document

    @classmethod
    def of(cls, numbered: pa.Table, ids: Strings) -> "Predicted":
        """From the table that `Predictions` gives, and the ids of all the documents of its block."""
        rows = numbered["id"].to_numpy()
        return cls(numbered.set_column(0, "id", ids.take(rows).cast(pa.string())), rows)


Scored = tuple[Predicted, TextSample]  # with a sample of the block's texts
View = Callable[[Strings], Views]
Check = Callable[[TextSample], float | None]


def beside_names(names: Iterable[str], taken: Iterable[object]) -> list[str]:
    """Names for our columns that none of a source's columns has."""
    keys, free = {column_key(str(name)) for name in taken}, []
    for name in names:
        while column_key(name) in keys:
            name = PREFIX + name
        free.append(name)
    return free


def score_block(predictions: Predictions, views: Views, records: pa.Table, columns: pa.Table | None = None) -> Scored:
    """The source's own `columns` come first."""
    table, rows = Predicted.of(predictions(views, records), records["id"])
    if columns is not None:
        names = [*columns.column_names, *beside_names(table.column_names, columns.column_names)]
        table = pa.table([*columns.take(rows).columns, *table.columns], names=names)
    return Predicted(table, rows), TextSample.of(views[TEXT])


@dataclass
class Scoring:
    """The pass that is left to do once the sources have been read: `finish` on each block of the `inputs`."""

    inputs: Sequence[Blocks]
    finish: Callable[..., Scored]
    check: Check  # is given a sample of all the texts, after the last block
    stage: str = "predict"
    sample: TextSample = field(default_factory=TextSample.empty)  # of the texts that are already scored
    corpus: Corpus = field(default_factory=Corpus)  # what was read, if the documents come from sources
    unfamiliar: float | None = None  # what `check` returned

    def __len__(self) -> int:
        return sum(self.inputs[0].rows)

    def tables(self) -> Iterator[pa.Table]:
        return (block.table for block in self._results())

    def whole(self) -> Predicted:
        tables, rows = zip(*self._results())
        positions = [start + within for start, within in zip(self.inputs[0].offsets, rows)]
        return Predicted(pa.concat_tables(tables), np.concatenate(positions))

    def write_blocks(self, write: Callable[[Predicted, Any], int], places: Sequence[object]) -> int:
        """The workers call `write` with each block's rows and its entry in `places`. Returns the sum of the results."""
        inputs = [held_blocks("places", self.inputs[0].rows, places), *self.inputs]
        rows, sample = 0, self.sample
        for written, more in reduce_batches(self.stage, partial(_write_block, self.finish, write), inputs):
            rows += written
            sample += more
        self.unfamiliar = self.check(sample)
        return rows

    def _results(self) -> Iterator[Predicted]:
        sample = self.sample
        for predicted, more in map_blocks(self.stage, self.finish, self.inputs):
            sample += more
            yield predicted
        self.unfamiliar = self.check(sample)


def _write_block(
    finish: Callable[..., Scored], write: Callable[[Predicted, Any], int], place: object, *blocks: object
) -> tuple[int, TextSample]:
    predicted, sample = finish(*blocks)
    return write(predicted, place), sample


def score_sources(
    sources: Sequence[Source], work: Workspace, view: View, predictions: Predictions, check: Check
) -> Scoring:
    """One pass. The blocks of an ingested corpus, and of a piece too long for one worker, are left for the next."""
    digest = f"scores-{tokenize(view, predictions)}"  # tells these blocks from stored text, and from another model's
    write = partial(_score_as_read, view, predictions, digest)
    scores = Substitute("predict", write, TextSample.empty(), _longest_scored)
    corpus = read_sources(sources, work, scores)
    blocks = [block for block in corpus.blocks if block.rows]
    inputs = [held_blocks(digest, tuple(block.rows for block in blocks), blocks)]
    if all(block.digest == digest for block in blocks):  # then the workers need not be sent the model again
        return Scoring(inputs, _read_rows, check, "write", scores.total, corpus)
    return Scoring(inputs, partial(_read_or_score, view, predictions, digest), check, "predict", scores.total, corpus)


def _longest_scored(source: Source, sizes: list[int]) -> int:
    """A piece with more bytes of text is only stored, so that all workers can share in scoring it."""
    return max(MOST_BLOCKS * source.options.block_bytes, sum(sizes) // (PIECES_PER_WORKER * parallelism()))


def _score_as_read(
    view: View, predictions: Predictions, digest: str, url: str, records: pa.Table
) -> tuple[str, TextSample]:
    if read_attributes(f"{url}-{digest}") is None:  # an interrupted run may have scored it
        write_arrow(f"{url}-{digest}", rows=predictions(view(records["text"])), ids=records.select(["id"]))
    return digest, TextSample.of(records["text"])


def _read_rows(block: CorpusBlock) -> Scored:
    stored = read_arrow(f"{block.url}-{block.digest}")
    ids = number_missing_ids(stored["ids"]["id"].combine_chunks(), block.origin, block.first)
    return Predicted.of(stored["rows"], ids), TextSample.empty()


def _read_or_score(view: View, predictions: Predictions, digest: str, block: CorpusBlock) -> Scored:
    if block.digest == digest:
        return _read_rows(block)
    records = block.read(["id", "text"])
    return score_block(predictions, view(records["text"]), records)
