"""Fit the vocabulary and the reduction to a corpus, without labels, and keep the views that a learner takes.

Views are kept in the work folder for one command, or in a cache between commands. Everything in a cache is named after
what it was made from: the texts themselves, the settings and the release. So an entry is never out of date, only
unused. An entry is checked before it is used, and what is damaged is made again.
"""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from dask.base import tokenize
from sklearn.base import clone

from scalecat import __version__
from scalecat.errors import ScalecatError
from scalecat.features.texts import Texts, fingerprint, first_copies
from scalecat.features.views import READ, REDUCED, TERMS, TEXT, Viewer, Views, projection, together
from scalecat.reduce.base import Reducer
from scalecat.runtime.blocks import Blocks, DaskArray, Selection, U, end_to_end, stored_blocks, to_dask
from scalecat.runtime.matrices import Matrix
from scalecat.runtime.passes import for_each
from scalecat.runtime.workspace import keep, keep_at
from scalecat.store import files
from scalecat.store.faults import needing_space
from scalecat.store.files import PathLike
from scalecat.store.groups import DamagedStore, from_buffers, read_group, to_buffers
from scalecat.store.state import digest, read_state, write_state
from scalecat.text.documents import Strings
from scalecat.text.tfidf import Tfidf
from scalecat.text.tokenizer import load_stop_words

STAGES = {TERMS: "tf-idf", REDUCED: "project"}
_ENTRY = re.compile(r"(fitted|terms|reduced|ids|hashes|first_copies|embedded)-[0-9a-f]{32}")
SMALL_CORPUS = 100  # with fewer documents, too few terms occur twice for the others to be dropped
# In a large corpus, the smallest sources do not shape the features while they hold this share of it.
# So a file of labels can grow without outdating the cache.
LARGE_CORPUS, NEGLIGIBLE_SHARE = 30_000, 0.01
HASHES, FIRST_COPIES = "hashes", "first_copies"
Fitted = tuple[Viewer, dict[str, Blocks]]  # with the views of the distinct texts


def _is_marked(url: str) -> bool:
    return "scalecat_cache" in (files.read_attributes(url) or {})


def open_cache(path: PathLike | None) -> str | None:
    """The cache's URL. A folder that holds anything else is refused."""
    if path is None:
        return None
    url = files.absolute(path)
    if not _is_marked(url):
        fs, place = files.locate(url)
        names = [name for name in files.children(url) if not name.startswith(".")]
        # The mark may be damaged, or another run may have written it just now.
        if fs.isfile(place) or (names and not any(map(_ENTRY.fullmatch, names)) and not _is_marked(url)):
            raise ScalecatError(f"{path} exists and is not a scalecat cache. Give --cache a new or an empty folder.")
        with writing_to(url):
            files.write_attributes(url, {"scalecat_cache": __version__})
    return url


def writing_to(cache: str) -> AbstractContextManager[None]:
    """Blame a full disk on the cache, and not on the work folder."""
    return needing_space(f"the cache {cache}", "delete the cache, or move it with --cache")


def _is_sound(url: str) -> bool:
    """A damaged block loses its `zarr.json`, so that it counts as not yet written."""
    if files.read_attributes(url) is None:
        return False
    try:
        read_group(url)
    except DamagedStore:
        files.remove(f"{url}/zarr.json")
        return False
    return True


def _check_blocks(url: str, count: int) -> bool:
    """Whether all blocks of an entry can be read. One pass."""
    return all(for_each("check cache", _is_sound, [f"{url}/{i}" for i in range(count)], unit="blocks"))


def _finished(url: str) -> dict[str, Any]:
    """An entry's attributes, which are empty unless it was finished and they are undamaged."""
    attributes = files.read_attributes(url) or {}
    return attributes if files.is_intact(attributes, required=True) else {}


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
        if files.children(url) and not (_check_blocks(url, len(blocks.rows)) and _finished(url)):
            files.remove(f"{url}/zarr.json")
        with writing_to(self.cache):
            return keep_at(url, stage, replace(blocks, key=key))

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


@dataclass(frozen=True)
class Features:
    """The views of a corpus's distinct texts: a text that is repeated has one row."""

    viewer: Viewer
    views: dict[str, Matrix]
    hashes: Blocks[np.ndarray]
    texts: Blocks[Strings]  # where the views come from a cache, these may be cut into other blocks

    @property
    def read(self) -> Blocks[Strings]:
        """The part of each text that counts."""
        trimmer = self.viewer.tfidf.trimmer
        return self.texts.map(trimmer) if trimmer else self.texts


def make_features(sources: Sequence[Texts], tfidf: Tfidf, reducer: Reducer | None, cache: str | None) -> Features:
    """`tfidf` and `reducer` give the settings, and are not fitted themselves."""
    sources = sorted(sources, key=len, reverse=True)  # a returned sheet then repeats the corpus, and not the reverse
    everything = Texts.joined(sources)
    firsts = first_copies(everything.hashes)
    count = _count_of_main_sources(sources, firsts)
    main = Texts.joined(sources[:count])
    n_main_blocks, n_blocks = len(main.strings.rows), len(firsts.rows)

    store, main_firsts = ViewStore(main, cache), firsts.only(range(n_main_blocks))
    viewer, views = _from_cache(store, tfidf, reducer) or _fit(store, main_firsts, tfidf, reducer)

    like = viewer.tfidf.no_rows()
    project = projection(viewer.reducer, like)
    views[TEXT] = main_firsts.of(main.strings)
    others = firsts.only(range(n_main_blocks, n_blocks))
    if sum(others.rows):
        rest = Texts.joined(sources[count:])
        more = {HASHES: rest.hashes, TEXT: rest.strings, **ViewStore(rest, None).kept_views(viewer)}
        views = {name: end_to_end([blocks, others.of(more[name])]) for name, blocks in views.items()}
    matrices = {TERMS: Matrix(views[TERMS], like, True), REDUCED: Matrix(views[REDUCED], project(like), True)}
    return Features(viewer, matrices, views[HASHES], views[TEXT])


def _count_of_main_sources(sources: Sequence[Texts], firsts: Selection) -> int:
    """How many of the sources, the largest first, shape the features."""
    ends = np.cumsum([len(source.strings.rows) for source in sources])
    distinct = np.cumsum(firsts.rows)[ends - 1]
    negligible = NEGLIGIBLE_SHARE * distinct[-1] if distinct[-1] >= LARGE_CORPUS else 0
    return 1 + int(np.argmax(distinct >= distinct[-1] - negligible))


def _fit_url(store: ViewStore, tfidf: Tfidf, reducer: Reducer | None) -> str:
    # Editing a label moves the cuts between blocks a little, which must not matter. Halving --block-size must.
    fineness = len(store.texts.strings.rows).bit_length()
    return f"{store.cache}/{store.key('fitted', tfidf, load_stop_words(tfidf.stop_words), reducer, fineness)}"


def _fit(store: ViewStore, firsts: Selection, settings: Tfidf, reduction: Reducer | None) -> Fitted:
    """Only first copies are learnt from. The stored views have every row, so that `predict` can use them."""
    tfidf = clone(settings).set_params(min_df=1 if sum(firsts.rows) < SMALL_CORPUS else 2)
    reducer = clone(reduction) if reduction else None
    if reducer:
        reducer.check_memory(sum(firsts.rows), 1)  # what the rows alone rule out is refused before any long pass
    terms = tfidf.fit_blocks(store.texts.strings, firsts)
    if store.cache:  # otherwise each pass weighs the stored counts again, which is quicker than reading weights
        terms = store.keep(TERMS, terms, tfidf)
    reduced = terms
    if reducer:
        reduced = reducer.fit_reduced(Matrix(firsts.of(terms), tfidf.no_rows(), True)).blocks
        if not firsts.is_everything:
            reduced = terms.map(reducer.projection(tfidf.no_rows()))
        reduced = store.keep(REDUCED, reduced, tfidf, reducer)
    views = {TERMS: terms, REDUCED: reduced, HASHES: store.texts.hashes}
    if store.cache:
        views[HASHES] = store.keep(HASHES, store.texts.hashes)
        firsts = replace(firsts, mask=store.keep(FIRST_COPIES, firsts.mask))
        keys = {name: blocks.key for name, blocks in {**views, FIRST_COPIES: firsts.mask}.items()}
        entry = {"tfidf": tfidf, "reducer": reducer, "keys": keys, "distinct": firsts.rows}
        with writing_to(store.cache):
            write_state(_fit_url(store, settings, reduction), entry)
    return Viewer(tfidf, reducer), {name: firsts.of(blocks) for name, blocks in views.items()}


def _from_cache(store: ViewStore, tfidf: Tfidf, reducer: Reducer | None) -> Fitted | None:
    """What `_fit` stored, unless any of it is missing or damaged."""
    if store.cache is None or not _finished(url := _fit_url(store, tfidf, reducer)):
        return None
    try:
        entry = read_state(url)
    except DamagedStore:
        return None
    views = {}
    for name, key in entry["keys"].items():
        url = f"{store.cache}/{key}"
        rows = tuple(_finished(url).get("rows", ()))
        if not (rows and _check_blocks(url, len(rows))):
            return None
        views[name] = stored_blocks(url, key, rows)
    firsts = Selection(views.pop(FIRST_COPIES), entry["distinct"])
    return Viewer(entry["tfidf"], entry["reducer"]), {name: firsts.of(blocks) for name, blocks in views.items()}
