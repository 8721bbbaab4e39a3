"""Ingested documents, as the stages see them."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate

import numpy as np
import pyarrow as pa
from dask.base import tokenize

from scalecat.runtime.blocks import Blocks, held_blocks, identity
from scalecat.runtime.passes import map_blocks
from scalecat.sources.label_sets import count_names, is_set
from scalecat.sources.records import BadRecord, FileRead
from scalecat.store.corpus import COLUMNS, CorpusBlock
from scalecat.store.declared import Summary

LABELS = pa.schema(
    [("row", pa.int64()), ("id", pa.large_string()), ("text_hash", pa.uint64()), ("label", pa.large_string())]
)


def _read_labels(block: CorpusBlock, first_row: int) -> pa.Table:
    table = block.read(["id", "text_hash", "label"])
    table = table.add_column(0, "row", pa.array(first_row + np.arange(len(table))))
    return table.filter(table["label"].is_valid()).select(LABELS.names).cast(LABELS)


@dataclass
class Corpus:
    blocks: list[CorpusBlock] = field(default_factory=list)
    classes: Counter[str] = field(default_factory=Counter)  # labelled documents per class, or per set of classes
    empty: int = 0
    skipped_files: int = 0
    replaced: int = 0
    bad: list[BadRecord] = field(default_factory=list)  # those that were skipped
    corrected: int = 0  # documents whose label a later source changed
    parts: list["Corpus"] = field(default_factory=list, repr=False)  # see `by_source`
    files: list[FileRead] = field(default_factory=list, repr=False)  # of one source, as it was read
    is_sheet: bool = False  # whether it has the columns that `suggest` writes
    overlap: pa.Table | None = field(default=None, repr=False, compare=False)  # see `labels.reading`
    agreement: list[Summary] = field(default_factory=list)
    known_labels: pa.Table | None = field(default=None, init=False, repr=False, compare=False)  # see `labels`

    @classmethod
    def joined(cls, parts: Sequence["Corpus"]) -> "Corpus":
        """The rows of each part in turn."""
        corpus = cls(parts=list(parts))
        for part in parts:
            corpus.blocks += part.blocks
            corpus.classes += part.classes
            corpus.empty += part.empty
            corpus.skipped_files += part.skipped_files
            corpus.bad += part.bad
        return corpus

    def __len__(self) -> int:
        return sum(block.rows for block in self.blocks)

    @property
    def multi_label(self) -> bool:
        return any(map(is_set, self.classes))

    def summary(self) -> Summary:
        sets = {"multi_label": True, "label_sets": dict(sorted(self.classes.items()))} if self.multi_label else {}
        return {
            "documents": len(self),
            "labelled": self.classes.total(),
            "classes": dict(sorted(count_names(self.classes).items())),
            **sets,
            "empty": self.empty,
            "skipped_files": self.skipped_files,
            "skipped_records": len(self.bad),
            "replaced": self.replaced,
            "corrected": self.corrected,
            "agreement": self.agreement,
            "blocks": len(self.blocks),
        }

    def by_source(self) -> list["Corpus"]:
        """A corpus for each source, as it was read. Merging takes from it only the rows whose text was changed."""
        return list(self.parts) or [self]

    def blocks_of(self, source: int) -> list[CorpusBlock]:
        """What is left of one source."""
        counts = [len(part.blocks) for part in self.by_source()]
        return self.blocks[sum(counts[:source]) : sum(counts[: source + 1])]

    def without(self, rows: np.ndarray) -> "Corpus":
        """The `rows` ascend. The counts stay as they are, here and in `with_labels`."""
        return replace(self, blocks=[block.without(within) for block, _, within in self._share_out(rows)])

    def with_labels(self, labels: Mapping[int, str]) -> "Corpus":
        shares = self._share_out(np.array(sorted(labels), np.int64))
        blocks = [block.with_labels(within, [labels[row] for row in rows]) for block, rows, within in shares]
        return replace(self, blocks=blocks)

    def _share_out(self, rows: np.ndarray) -> Iterator[tuple[CorpusBlock, np.ndarray, np.ndarray]]:
        """Each block with its part of the ascending `rows`, as positions in the corpus and in the block."""
        starts = self._starts()
        for block, start, part in zip(self.blocks, starts, np.split(rows, np.searchsorted(rows, starts[1:]))):
            yield block, part, part - start

    def _starts(self) -> list[int]:
        return list(accumulate((block.rows for block in self.blocks), initial=0))

    def with_labels_stored(self) -> "Corpus":
        """The corpus as an index can hold it: rows with a label from another source are stored again, at the end."""
        changed = [block for block in self.blocks if block.labels]
        tasks = held_blocks("", tuple(block.rows for block in changed), changed)
        halves = list(map_blocks("store labels", CorpusBlock.split_off_labels, [tasks], small=True))
        rests = {rest.url: rest for rest, _ in halves}
        blocks = [rests.get(block.url, block) for block in self.blocks]
        return replace(self, blocks=blocks + [new for _, new in halves])

    def labels(self) -> pa.Table:
        """The labels in force, in row order: `row` (the position in the corpus), `id`, `text_hash` and `label`.

        They are read once, and only from the sources that have any.
        """
        if self.known_labels is None:
            unlabeled = {block for part in self.parts if not part.classes for block in part.blocks}
            wanted = [(b, start) for b, start in zip(self.blocks, self._starts()) if b.rows and b not in unlabeled]
            readers = [partial(_read_labels, block, start) for block, start in wanted]
            blocks: Blocks = Blocks("", tuple(block.rows for block, _ in wanted), readers)
            tables = map_blocks("collect labels", identity, [blocks], small=True)
            self.known_labels = pa.concat_tables([LABELS.empty_table(), *tables])
        return self.known_labels

    def tables(self, columns: Sequence[str] = COLUMNS) -> Blocks:
        """Blocks that are Arrow tables of the given columns."""
        blocks = [block for block in self.blocks if block.rows]
        content = [(b.digest, b.origin, b.first, b.dropped, b.use_labels, *b.pool_marks) for b in blocks]
        laid_over = [block.labels for block in blocks] if "label" in columns else []
        sources = [partial(block.read, columns) for block in blocks]
        return Blocks(tokenize(content, laid_over, columns), tuple(block.rows for block in blocks), sources)

    def texts(self) -> Blocks:
        return self.tables(["text"]).map(pa.Table.column, "text")

    def text_at(self, row: int) -> str:
        starts = self._starts()
        at = bisect(starts, row) - 1
        return str(self.blocks[at].read(["text"])["text"][row - starts[at]].as_py())

    def values(self, column: str) -> Blocks:
        """NumPy arrays of one column. A missing label is None."""
        return self.tables([column]).map(pa.Table.column, column).map(pa.ChunkedArray.to_numpy)
