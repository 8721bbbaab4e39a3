"""The file of a language model's answers. They were paid for, so each is saved as it comes and none is replaced."""

import os
import posixpath
import threading

import pyarrow as pa

from scalecat.errors import warn
from scalecat.labels.sheet import header_of
from scalecat.outputs.tables import suffix_of, write_rows, write_tables
from scalecat.runtime.blocks import identity
from scalecat.runtime.passes import map_blocks
from scalecat.runtime.workspace import Workspace
from scalecat.sources.columns import as_written
from scalecat.sources.ingest import ALL, ReadOptions, Source, read_sources
from scalecat.sources.ingest.columns import read_columns
from scalecat.sources.spreadsheet import LLM
from scalecat.store import files
from scalecat.store.files import PathLike, absolute, exists, locate, read_bytes
from scalecat.store.overwriting import is_forced, refusal, unused_name

COLUMNS = ("id", "text", "label", LLM, "problem", "prompt_hash")


class AnswersFile:
    """A row for each reply, usable or not. A hidden file beside it lists the documents that await theirs."""

    def __init__(self, path: PathLike, prompt_hash: str, work: Workspace) -> None:
        self.path, self.prompt_hash, self.suffix = path, prompt_hash, suffix_of(path)
        self.rows: list[dict[str, str | None]] = []
        self.columns = list(COLUMNS)
        folder, name = posixpath.split(absolute(path))
        self._waiting_url = f"{folder}/.{name}.waiting"
        self._can_append = self.suffix in (".csv", ".jsonl") and files.is_local(absolute(path))
        self._is_rewritten, self._must_move, self._lock = False, False, threading.Lock()
        if exists(path) and files.head(path):
            self._must_move = not self._resume(work)

    def _resume(self, work: Workspace) -> bool:
        """Read the earlier answers, unless they are to another question."""
        if self.suffix == ".xlsx" or LLM in header_of(self.path).names:
            self._drop_torn_row()
            sources = [Source(self.path, ReadOptions(), use_labels=False, columns=ALL)]
            columns = read_columns(sources, read_sources(sources, work), work)
            table = pa.concat_tables(map_blocks("read answers", identity, [columns]))
            if set(COLUMNS) <= set(table.column_names) and set(table["prompt_hash"].to_pylist()) <= {self.prompt_hash}:
                self.rows, self.columns = table.to_pylist(), table.column_names
                return True
        if not is_forced():
            raise refusal(f"{self.path} does not hold the answers of this --llm for these classes and descriptions")
        return False

    def _drop_torn_row(self) -> None:
        """A full disk or a power cut can leave half a row after the last whole one."""
        if self._can_append and not (content := read_bytes(self.path)).endswith(b"\n"):
            last = content.rfind(self.prompt_hash.encode())
            if last >= 0 and (end := content.find(b"\n", last)) >= 0:
                os.truncate(locate(self.path)[1], end + 1)

    def table(self, start: int = 0) -> pa.Table:
        return pa.table({name: as_written([row.get(name) for row in self.rows[start:]]) for name in self.columns})

    def add(self, id: str, text: str, label: str, model: str, problem: str) -> None:
        """Threads may call this. A run first writes the whole file, which a spreadsheet may have saved in its way."""
        with self._lock:
            self.rows.append(dict(zip(COLUMNS, (id, text, label or None, model, problem or None, self.prompt_hash))))
            if self._is_rewritten and self._can_append:
                with open(locate(self.path)[1], "ab") as file:
                    write_rows(file, self.table(-1), self.suffix)
                return
            if self._must_move:
                files.move(absolute(self.path), aside := unused_name(self.path))
                warn(f"What {self.path} held was moved to {aside}.")
            write_tables(self.path, [self.table()])
            self._is_rewritten, self._must_move = True, False

    def waiting(self) -> list[int]:
        """The hashes of the texts that an interrupted run may have sent. They come first, so that the cap holds."""
        return list(map(int, read_bytes(self._waiting_url).split())) if exists(self._waiting_url) else []

    def set_waiting(self, hashes: list[int]) -> None:
        if hashes:
            files.write_bytes(self._waiting_url, " ".join(map(str, hashes)).encode())
        else:
            files.remove(self._waiting_url)
