"""The folder where stages keep their output between passes."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from types import TracebackType
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary, finalize

import numpy as np
from dask.base import tokenize

from scalecat import __version__
from scalecat.errors import ScalecatError, is_bad_input, warn
from scalecat.linalg.types import Block
from scalecat.runtime.blocks import Blocks, U, held_blocks, identity, stack, stored_blocks
from scalecat.runtime.execute import current_client
from scalecat.runtime.passes import PLACE, Place, for_each, map_blocks
from scalecat.store import files
from scalecat.store.declared import HELD_ROWS, Shelf
from scalecat.store.files import PathLike
from scalecat.store.groups import write_block
from scalecat.store.overwriting import zarr_files
from scalecat.store.private import make_ordinary, make_private, private_folder, remove_abandoned
from scalecat.store.state import read_state, write_state

if TYPE_CHECKING:
    from distributed import Client

WORTH_REMEMBERING = 16  # blocks
WORTH_CLEARING_ON_WORKERS = 128  # folders of blocks
_current: ContextVar["Workspace | None"] = ContextVar("workspace", default=None)


class Workspace:
    """While this is open, stages store their output in Zarr instead of recomputing it in each pass.

    Parameters
    ----------
    path : path or URL, optional
        A folder that client and workers all see. By default this machine's temporary folder.
        On a local disk the work is closed to other users, unless the cluster's workers are other users.
    name : str, optional
        The work goes in the subfolder `name.work`. By default a fresh name.
    keep : bool
        Leave the stored blocks behind. Otherwise they are deleted at the end, unless the run was
        interrupted and has a `name`: the same run then resumes from them.
    """

    def __init__(self, path: PathLike | None = None, name: str | None = None, keep: bool = False) -> None:
        self.path, self.name, self.keep = path, name, keep

    def __enter__(self) -> "Workspace":
        name = self.name or f"scalecat-{uuid.uuid4().hex[:12]}"
        self._temporary = ExitStack()
        if self.path or self.name or self.keep:
            remove_abandoned()
            parent = files.absolute(self.path or tempfile.gettempdir())
        else:  # no later run could use this work, so a kill must not leave it for good
            parent = self._temporary.enter_context(private_folder())
        self.url = f"{parent}/{name}.work"
        attributes = files.read_attributes(self.url) or {}
        # A task that was still running when a failed run tidied up leaves its stage's folder behind.
        could_be_ours = not files.is_file(self.url) and all(map(_is_stage, files.children(self.url)))
        if "scalecat_work" not in attributes and not could_be_ours:
            raise ScalecatError(f"{self.url} exists and is not a scalecat work folder. Choose another with --work-dir.")
        if files.is_local(self.url):
            make_private(self.url)
        if self.path and (client := current_client()):
            self.admit_workers(client)
        if attributes.get("is_spent"):  # A run was killed as it cleared up, so blocks that look complete may not be.
            for file in zarr_files(self.url):
                if file != "zarr.json" and not file.startswith("shelf-"):
                    files.remove(f"{self.url}/{file}")
        files.write_attributes(self.url, {"scalecat_work": __version__})
        self._spared: WeakValueDictionary[str, object] = WeakValueDictionary()
        self._token = _current.set(self)
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        _current.reset(self._token)
        resumable = self.name is not None and error is not None and not is_bad_input(error)
        if self.keep or resumable:
            return
        try:
            self._clear()
        except OSError as failure:
            if error is None:
                raise
            warn(f"The work folder {self.url} could not be removed ({failure.strerror}). Delete it by hand.")

    def admit_workers(self, client: "Client") -> None:
        """Give a folder that the user chose its ordinary permissions, unless all workers are known to be this user."""
        if self.path and files.is_local(self.url) and hasattr(os, "getuid") and _users_of(client) != {os.getuid()}:
            make_ordinary(self.url)

    def spare(self, url: str, user: object) -> None:
        """Leave the subfolder `url` in place for as long as the object `user` lives."""
        self._spared[url] = user

    def clear_on_workers(self) -> None:
        """Call this once no block is needed. The workers delete them, which spares the client doing so for each."""
        if self.keep or current_client() is None:
            return
        fs, place = files.locate(self.url)
        stages = [name for name in files.children(self.url) if _is_stage(name) and not name.startswith("shelf-")]
        entries = [entry for name in stages for entry in fs.ls(f"{place}/{name}", detail=True)]
        folders = [self.url + entry["name"].removeprefix(place) for entry in entries if entry["type"] == "directory"]
        if len(folders) >= WORTH_CLEARING_ON_WORKERS:
            self._mark_as_spent()
            for_each("clear up", _remove_scratch, folders, unit="blocks")

    def _mark_as_spent(self) -> None:
        if self.name:  # No run resumes from a folder without one.
            files.write_attributes(self.url, {"scalecat_work": __version__, "is_spent": True})

    def _clear(self) -> None:
        self._mark_as_spent()
        spared = dict(self._spared)
        for url, user in spared.items():
            finalize(user, _release, self.url, url, self._temporary)
        folders = {f"{self.url}/{name}" for name in files.children(self.url) if name != "zarr.json"}
        with ThreadPoolExecutor() as threads:  # gigabytes take seconds to delete
            list(threads.map(files.remove, folders - spared.keys()))
        if not spared:
            files.remove(self.url)
            self._temporary.close()

    def folder(self, name: str, key: str) -> str:
        return f"{self.url}/{name}-{__version__}-{key}"


def _is_stage(name: str) -> bool:
    return f"-{__version__}-" in name


def _remove_scratch(url: str) -> None:
    """A folder in which somebody has put a file of their own is left for the client to deal with."""
    if zarr_files(url) == files.file_sizes(url):
        files.remove(url)


def _users_of(client: "Client") -> set[int]:
    return set(client.run(os.getuid, on_error="ignore").values())


def _release(workspace_url: str, url: str, temporary: ExitStack) -> None:
    files.remove(url)
    if files.children(workspace_url) == ["zarr.json"]:
        files.remove(workspace_url)
        temporary.close()


def current_workspace() -> Workspace | None:
    return _current.get()


@contextmanager
def workspace(path: PathLike | None = None) -> Iterator[Workspace]:
    """The open workspace, or else a new one at `path`."""
    if (current := _current.get()) is not None:
        yield current
    else:
        with Workspace(path) as opened:
            yield opened


def remembered(stage: str, blocks: Blocks, inputs: object, compute: Callable[[], U]) -> U:
    """`compute()`, a pass over `blocks` whose result depends on `inputs`, or what it gave in an interrupted run."""
    current = _current.get()
    if current is None or current.name is None or len(blocks.rows) < WORTH_REMEMBERING:
        return compute()
    url = current.folder(f"{stage.replace(' ', '-')}-result", tokenize(blocks.key, inputs))
    if files.read_attributes(url) is not None:
        return read_state(url)
    write_state(url, result := compute())
    return result


def _store(run: Iterator[Block], url: str, place: Place) -> None:
    """The run has one block, which is made only if it is missing."""
    url = f"{url}/{place.index}"
    if files.read_attributes(url) is None:
        write_block(url, next(run))


def keep(stage: str, blocks: Blocks[U], in_memory: bool = False) -> Blocks[U]:
    """Store the blocks in the open workspace, skipping those already there.

    Without a workspace they stay lazy, or are computed now if they are known to fit `in_memory`.
    """
    current = _current.get()
    if current is None and in_memory:
        return held_blocks(blocks.key, blocks.rows, map_blocks(stage, identity, [blocks]))
    if current is None or blocks.url is not None:
        return blocks
    return keep_at(current.folder(stage.replace(" ", "-"), blocks.key), stage, blocks)


def keep_at(url: str, stage: str, blocks: Blocks[U]) -> Blocks[U]:
    """Store the blocks at `url`, which must be named after their content, skipping those already there."""
    if files.read_attributes(url) is None:
        list(map_blocks(stage, _store, [blocks.in_runs(len(blocks.rows))], url, PLACE, small=True))
        files.write_attributes(url, files.with_checksum({"rows": list(blocks.rows)}))
    return stored_blocks(url, blocks.key, blocks.rows)


def _pieces(
    block: Block, rows: np.ndarray | None, length: int, url: str | None, place: Place
) -> list[tuple[int, Block | str]]:
    if rows is not None:
        start, stop = np.searchsorted(rows, [place.start, place.start + block.shape[0]])
        block = block[rows[start:stop] - place.start]
    pieces = [block[start : start + length] for start in range(0, block.shape[0], length)]
    if url is None:
        return [(piece.shape[0], piece) for piece in pieces]
    for i, piece in enumerate(pieces):
        write_block(f"{url}/{place.index}-{i}", piece)
    return [(piece.shape[0], f"{url}/{place.index}-{i}") for i, piece in enumerate(pieces)]


def shelve(stage: str, blocks: Blocks, length: int, rows: np.ndarray | None = None) -> Shelf:
    """The given rows (ascending; by default all) in pieces of at most `length`. One pass.

    This is for rows that a model goes on reading after its fit: kNN's references, an exact kernel's training rows.
    In a workspace the pieces are stored, and outlast it for as long as the shelf is in use.
    """
    work, count = current_workspace(), sum(blocks.rows) if rows is None else len(rows)
    url = work.folder("shelf", uuid.uuid4().hex) if work and count > HELD_ROWS else None
    sized = [p for pieces in map_blocks(stage, _pieces, [blocks], rows, length, url, PLACE) for p in pieces]
    if work and url:
        shelf = Shelf([size for size, _ in sized], [place for _, place in sized])
        work.spare(url, shelf)
        return shelf
    whole = stack(piece for _, piece in sized)
    pieces = [whole[start : start + length] for start in range(0, count, length)]
    return Shelf([piece.shape[0] for piece in pieces], pieces)
