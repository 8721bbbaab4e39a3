"""Where views are kept: in the work folder for one command, or in a cache between commands.

Everything in a cache is named after what it was made from: the texts themselves, the settings and
the release. So an entry is never out of date, only unused. An entry is checked before it is used,
and what is damaged is made again.
"""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from dask.base import tokenize

from scalecat import __version__
from scalecat.errors import RunError, ScalecatError
from scalecat.features.texts import Texts, fingerprint
from scalecat.features.views import READ, REDUCED, TERMS, TEXT, Viewer, Views, projection, together
from scalecat.runtime.blocks import Blocks, DaskArray, U, stored_blocks, to_dask
from scalecat.runtime.passes import for_each
from scalecat.runtime.workspace import keep, keep_at
from scalecat.store.files import (
    PathLike,
    absolute,
    children,
    is_intact,
    locate,
    read_attributes,
    remove,
    write_attributes,
)
from scalecat.store.groups import DamagedStore, from_buffers, read_group, to_buffers
from scalecat.store.state import digest, read_state
from scalecat.text.documents import Strings

STAGES = {TERMS: "tf-idf", REDUCED: "project"}
_ENTRY = re.compile(r"(fitted|terms|reduced|ids|hashes|first_copies|embedded)-[0-9a-f]{32}")


def _is_marked(url: str) -> bool:
    return "scalecat_cache" in (read_attributes(url) or {})


def open_cache(path: PathLike | None) -> str | None:
    """The cache's URL. A folder that holds anything else is refused."""
    if path is None:
        return None
    url = absolute(path)
    if not _is_marked(url):
        fs, place = locate(url)
        names = [name for name in children(url) if not name.startswith(".")]
        # The mark may be damaged, or another run may have written it just now.
        if fs.isfile(place) or (names and not any(map(_ENTRY.fullmatch, names)) and not _is_marked(url)):
            raise ScalecatError(f"{path} exists and is not a scalecat cache. Give --cache a new or an empty folder.")
        with writing_to(url):
            write_attributes(url, {"scalecat_cache": __version__})
    return url


@contextmanager
def writing_to(cache: str) -> Iterator[None]:
    """Blame a full disk on the cache, and not on the work folder."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise RunError(
            f"There is no space left for the cache {cache} ({error.strerror}). "
            "Free some, delete the cache, or move it with --cache"
        ) from None


def _is_sound(url: str) -> bool:
    """A damaged block loses its `zarr.json`, so that it counts as not yet written."""
    if read_attributes(url) is None:
        return False
    try:
        read_group(url)
    except DamagedStore:
        remove(f"{url}/zarr.json")
        return False
    return True


def _check_blocks(url: str, count: int) -> bool:
    """Whether all blocks of an entry can be read. One pass."""
    return all(for_each("check cache", _is_sound, [f"{url}/{i}" for i in range(count)], unit="blocks"))


def _finished(url: str) -> dict[str, Any]:
    """An entry's attributes, which are empty unless it was finished and they are undamaged."""
    attributes = read_attributes(url) or {}
    return attributes if is_intact(attributes, required=True) else {}


@dataclass(frozen=True)
class ViewStore:
    """Keeps the views of some texts. Without a `cache` they go to the work folder."""

    texts: Texts
    cache: str | None

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.texts.hashes)

    def key(self, name: str, *makers: object) -> str:
        return f"{name}-{tokenize(__version__, self.fingerprint, digest(makers))}"

    def keep(self, name: str, blocks: Blocks[U], *makers: object) -> Blocks[U]:
        """`makers` are all that decides the blocks' content, besides the texts."""
        stage = STAGES.get(name, name)
        if self.cache is None:
            return keep(stage, blocks)
        key = self.key(name, self.texts.strings.rows, *makers)
        url = f"{self.cache}/{key}"
        if children(url) and not (_check_blocks(url, len(blocks.rows)) and _finished(url)):
            remove(f"{url}/zarr.json")
        with writing_to(self.cache):
            return keep_at(url, stage, replace(blocks, key=key))

    def find(self, key: str) -> Blocks | None:
        """The blocks that `keep` stored in the cache under `key`, if they are all there and sound."""
        url = f"{self.cache}/{key}"
        rows = tuple(_finished(url).get("rows", ()))
        return stored_blocks(url, key, rows) if rows and _check_blocks(url, len(rows)) else None

    def read_fit(self, key: str) -> Any:
        """What `write_state` stored in the cache under `key`, or None if it is missing or damaged."""
        try:
            return read_state(f"{self.cache}/{key}") if _finished(f"{self.cache}/{key}") else None
        except DamagedStore:
            return None

    def kept_views(self, viewer: Viewer) -> dict[str, Blocks]:
        terms = self.keep(TERMS, self.texts.strings.map(viewer.tfidf.block_weights()), viewer.tfidf)
        if viewer.reducer is None:
            return {TERMS: terms, REDUCED: terms}
        reduced = terms.map(projection(viewer.reducer, viewer.tfidf.no_rows()))
        return {TERMS: terms, REDUCED: self.keep(REDUCED, reduced, viewer.tfidf, viewer.reducer)}

    def views(self, viewer: Viewer) -> Blocks[Views]:
        """The kept views, for one pass."""
        read = {READ: self.texts.strings.map(viewer.tfidf.trimmer)} if viewer.tfidf.trimmer else {}
        return together({TEXT: self.texts.strings, **read, **self.kept_views(viewer)})


@dataclass(frozen=True)
class FeatureArrays:
    """Zarr-backed Dask arrays with a row per document, in input order, and the same known chunks."""

    ids: DaskArray  # strings; for texts in a list or an array, their positions
    terms: DaskArray  # blocks are SciPy CSR matrices
    reduced: DaskArray


def _packed(ids: Strings) -> dict[str, np.ndarray]:
    return dict(zip(("bytes", "offsets"), to_buffers(ids)))


def _unpacked(ids: dict[str, np.ndarray]) -> np.ndarray:
    return from_buffers(ids["bytes"], ids["offsets"]).to_numpy(zero_copy_only=False)


def feature_arrays(store: ViewStore, viewer: Viewer, ids: Blocks[Strings]) -> FeatureArrays:
    views, like = store.kept_views(viewer), viewer.tfidf.no_rows()
    return FeatureArrays(
        to_dask(store.keep("ids", ids.map(_packed), ids.key).map(_unpacked), np.empty(0, object), "ids"),
        to_dask(views[TERMS], like, TERMS),
        to_dask(views[REDUCED], projection(viewer.reducer, like)(like), REDUCED),
    )
