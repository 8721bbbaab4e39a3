"""A source that has been listed, but not yet read."""

import os
import uuid
from collections.abc import Sequence
from copy import copy
from dataclasses import asdict, replace
from itertools import compress

from dask.base import tokenize

from scalecat.errors import without_tokens
from scalecat.runtime.blocks import BLOCK_BYTES, block_bytes_for
from scalecat.sources.formats import look_up
from scalecat.sources.formats.frames import as_records
from scalecat.sources.ingest.listing import File, list_files
from scalecat.sources.ingest.planning import Copy, Piece, plan
from scalecat.sources.own import ALL, All, Wanted
from scalecat.sources.records import ReadOptions
from scalecat.store.corpus import CorpusBlock, open_corpus
from scalecat.store.files import PathLike, is_web, locate, printable
from scalecat.store.versions import kind_of, open_root


def holds_label_sets(path: PathLike) -> bool:
    """Whether this is a corpus that was ingested with several labels per document."""
    return kind_of(path) == "corpus" and bool(open_root(path)["summary"].get("multi_label"))


class Source:
    """One source, listed but not yet read, so that a mistaken path is found before any work."""

    def __init__(
        self,
        path: object,
        options: ReadOptions,
        use_labels: bool = True,
        columns: Sequence[str] | All = (),
        folder: str = "",
    ) -> None:
        """`path` may also be records in Python: see `formats.frames`.

        Its own `columns`, by name or `ALL`, are stored in the same read as its records: see `read_columns`.
        A `folder` goes before the names of its files: see `folders_of`.
        """
        self.options, self.use_labels, self.folder = options, use_labels, folder
        self.columns: Wanted = ALL if columns is ALL else tuple(columns)
        self.offers_unlabeled = True  # whether a message may recommend that flag
        self.is_weak = False  # whether its labels may be a language model's
        self.is_part = False  # see `part`
        self.data: object = None
        self.stored: list[CorpusBlock] | None = None
        self.files: list[File] = []
        self.skipped: list[str] = []
        if not isinstance(path, str | os.PathLike):
            self.path: PathLike = "the data given"
            self.data = as_records(path)
            self._content = uuid.uuid4().hex
            return
        self.path = path
        if kind_of(path):
            self.stored = open_corpus(path)
        else:
            self.files, self.skipped = list_files(path, options.format)
            if folder:
                self.files = [replace(file, name=f"{printable(folder)}/{file.name}") for file in self.files]
            if is_web(path):  # from here on it only names the source, and the files hold the whole URL
                self.path = without_tokens(locate(path)[1])
        if options.block_size is None:
            self.options = replace(options, block_size=block_bytes_for(self.size))
        self._content = self._listing_key()

    def _listing_key(self) -> str:
        content = "\0".join(f"{file.url}\0{file.name}\0{file.size}\0{file.stamp}" for file in self.files)
        stored = [asdict(block) for block in self.stored or []]
        return tokenize(content, stored, asdict(self.options), self.use_labels)

    def part(self, is_wanted: Sequence[bool]) -> "Source":
        """Some of the files. The others may have what these lack, so it is no fault to lack documents or a column."""
        source = copy(self)
        source.files, source.is_part = list(compress(self.files, is_wanted)), True
        source._content = source._listing_key()
        return source

    def with_columns(self, columns: Sequence[str] | All) -> "Source":
        """The same listing, to be read with these own columns."""
        source = copy(self)
        source.columns = ALL if columns is ALL else tuple(columns)
        return source

    @property
    def key(self) -> str:
        """Changes whenever what a read stores may."""
        return tokenize(self._content, self.columns)

    @property
    def size(self) -> int:
        """Roughly the bytes of text."""
        size = sum(min(1000 * block.stored_rows, BLOCK_BYTES) for block in self.stored or [])
        return size + sum(file.text_bytes for file in self.files)

    @property
    def is_parsed_in_python(self) -> bool:
        """Such files hold the GIL while they are read, so that threads cannot share the work."""
        return any(not look_up(file.format).divisible for file in self.files)

    def landmarks(self) -> list[str]:
        """Files that whoever can read this source must see."""
        return [file.url for file in self.files[:1]] + [f"{block.url}/zarr.json" for block in (self.stored or [])[:1]]

    def pieces(self) -> list[Piece]:
        if self.stored is None:
            return list(plan(self.files, self.options))
        return [Copy(replace(block, use_labels=self.use_labels)) for block in self.stored]
