"""Where views are kept: in the work folder for one command, or in a cache between commands.

Everything in a cache is named after what it was made from: the texts themselves, the settings and
the release. So an entry is never out of date, only unused.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from dask.base import tokenize

from scalecat import __version__
from scalecat.errors import ScalecatError
from scalecat.features.distinct import fingerprint
from scalecat.features.texts import Texts
from scalecat.features.views import REDUCED, TERMS, TEXT, Viewer, Views, projection, together
from scalecat.runtime.blocks import Blocks, U, stored_blocks
from scalecat.runtime.workspace import keep, keep_at
from scalecat.store.files import PathLike, absolute, children, locate, read_attributes, write_attributes
from scalecat.store.state import digest

STAGES = {TERMS: "tf-idf", REDUCED: "project"}


def open_cache(path: PathLike | None) -> str | None:
    """The cache's URL. A folder that holds anything else is refused."""
    if path is None:
        return None
    url = absolute(path)
    if "scalecat_cache" not in (read_attributes(url) or {}):
        fs, place = locate(url)
        if fs.isfile(place) or [name for name in children(url) if not name.startswith(".")]:
            raise ScalecatError(f"{path} exists and is not a scalecat cache. Give --cache a new or an empty folder.")
        write_attributes(url, {"scalecat_cache": __version__})
    return url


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
        return keep_at(f"{self.cache}/{key}", stage, replace(blocks, key=key))

    def find(self, key: str) -> Blocks | None:
        """The blocks that `keep` stored in the cache under `key`, if they are all still there."""
        found = read_attributes(f"{self.cache}/{key}")
        return stored_blocks(f"{self.cache}/{key}", key, tuple(found["rows"])) if found else None

    def kept_views(self, viewer: Viewer) -> dict[str, Blocks]:
        terms = self.keep(TERMS, self.texts.strings.map(viewer.tfidf.block_weights()), viewer.tfidf)
        if viewer.reducer is None:
            return {TERMS: terms, REDUCED: terms}
        reduced = terms.map(projection(viewer.reducer, viewer.tfidf.no_rows()))
        return {TERMS: terms, REDUCED: self.keep(REDUCED, reduced, viewer.tfidf, viewer.reducer)}

    def views(self, viewer: Viewer) -> Blocks[Views]:
        """For one pass. Without a cache nothing is stored: each task makes the views that it needs."""
        if self.cache is None:
            return self.texts.strings.map(viewer.block_views())
        return together({TEXT: self.texts.strings, **self.kept_views(viewer)})
