"""Fit the vocabulary and the reduction to a corpus, without labels, and make the views that a learner takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import clone

from scalecat.features.cache import ViewStore, writing_to
from scalecat.features.texts import Texts, first_copies
from scalecat.features.views import REDUCED, TERMS, TEXT, Viewer, projection
from scalecat.reduce.base import Reducer
from scalecat.runtime.blocks import Blocks, Selection, end_to_end
from scalecat.runtime.matrices import Matrix
from scalecat.store.state import write_state
from scalecat.text.documents import Strings
from scalecat.text.tfidf import Tfidf
from scalecat.text.tokenizer import load_stop_words

SMALL_CORPUS = 100  # with fewer documents, too few terms occur twice for the others to be dropped
# In a large corpus, the smallest sources do not shape the features while they hold this share of it.
# So a file of labels can grow without outdating the cache.
LARGE_CORPUS, NEGLIGIBLE_SHARE = 30_000, 0.01
HASHES, FIRST_COPIES = "hashes", "first_copies"
Fitted = tuple[Viewer, dict[str, Blocks]]  # with the views of the distinct texts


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


def _fit_key(store: ViewStore, tfidf: Tfidf, reducer: Reducer | None) -> str:
    # Editing a label moves the cuts between blocks a little, which must not matter. Halving --block-size must.
    fineness = len(store.texts.strings.rows).bit_length()
    return store.key("fitted", tfidf, load_stop_words(tfidf.stop_words), reducer, fineness)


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
            write_state(f"{store.cache}/{_fit_key(store, settings, reduction)}", entry)
    return Viewer(tfidf, reducer), {name: firsts.of(blocks) for name, blocks in views.items()}


def _from_cache(store: ViewStore, tfidf: Tfidf, reducer: Reducer | None) -> Fitted | None:
    if store.cache is None or (entry := store.read_fit(_fit_key(store, tfidf, reducer))) is None:
        return None
    views = {name: blocks for name, key in entry["keys"].items() if (blocks := store.find(key))}
    if len(views) < len(entry["keys"]):
        return None
    firsts = Selection(views.pop(FIRST_COPIES), entry["distinct"])
    return Viewer(entry["tfidf"], entry["reducer"]), {name: firsts.of(blocks) for name, blocks in views.items()}
