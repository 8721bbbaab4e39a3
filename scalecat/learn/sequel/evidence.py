"""What the client holds while it learns: the labelled rows, and a bounded sample of the pool."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from scalecat.features.views import EMBEDDED, REDUCED, TERMS
from scalecat.learn.base import Training
from scalecat.learn.held_out import first_copies
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.chains import Chains
from scalecat.learn.sequel.neighbours import neighbour_graph, spread
from scalecat.learn.sequel.stage import Rows, Stage
from scalecat.linalg.products import unit_rows
from scalecat.runtime.blocks import Blocks, stack
from scalecat.runtime.passes import take_rows
from scalecat.text.documents import Strings

SHUFFLED = 2**18  # rows of a corpus that is small enough to be shuffled whole
BEGINNING = 1500  # characters, which is more than an encoder reads


@dataclass(frozen=True)
class Evidence:
    labelled: Rows
    positions: np.ndarray  # of those rows among the training's labels
    chains: Chains
    sample: Rows
    sample_rows: np.ndarray  # in the corpus, with any that the gate has since left out
    prefixes: tuple[int, ...]  # see `Rows.of`
    term_table: np.ndarray | None = None  # pretrained vectors of the first terms
    gate: Stage | None = None  # its last class is the documents that the rounds leave out

    @cached_property
    def graph(self) -> sparse.csr_matrix:
        """Over the labelled rows and then the sample. The words have a say beside the encoder."""
        points = np.vstack([self.labelled[REDUCED], self.sample[REDUCED]])
        if EMBEDDED in self.labelled.views:
            meaning = np.vstack([self.labelled[EMBEDDED], self.sample[EMBEDDED]])
            points = np.hstack([unit_rows(meaning - meaning.mean(axis=0)), constants.WORDS_IN_GRAPH * points])
        return neighbour_graph(unit_rows(points))

    @cached_property
    def mass(self) -> np.ndarray:
        """The share of each class's labels that spreads to each node of the graph: (nodes, chains, classes)."""
        mass = spread(self.graph, self.chains.targets.reshape(len(self.labelled), -1))
        return (mass / mass.sum(axis=0)).reshape(-1, *self.chains.shape)


@dataclass(frozen=True)
class Gathered:
    """The labelled rows, and rows drawn at random. The labels have no say in the draw, so a cache can keep it."""

    labelled: Rows
    positions: np.ndarray
    stand_ins: np.ndarray  # for each of the training's labels, the position of the copy of it that was kept
    chains: Chains
    drawn: Rows
    drawn_rows: np.ndarray
    in_pool: np.ndarray  # which of the drawn rows have no label
    prefixes: tuple[int, ...]
    labelled_texts: list[str]  # their beginnings, and only where there is an encoder to read them
    texts: Blocks[Strings] | None

    @cached_property
    def drawn_texts(self) -> list[str]:
        """Their beginnings. One pass over the texts, which is saved where the encoder proves of no use."""
        return [] if self.texts is None else _beginnings_at(self.texts, self.drawn_rows)

    def evidence(self, sample_size: int) -> Evidence:
        """With the first rows of the pool that were drawn as its sample."""
        most = constants.MOST_SCORES // self.chains.targets[0].size
        chosen = np.flatnonzero(self.in_pool)[: min(sample_size, most)]
        sample, rows = self.drawn.take(chosen), self.drawn_rows[chosen]
        return Evidence(self.labelled, self.positions, self.chains, sample, rows, self.prefixes)


def _draw(n_rows: int, count: int, generator: np.random.Generator) -> np.ndarray:
    """Distinct rows in random order. Asking for more only adds to the end."""
    if n_rows <= max(SHUFFLED, 4 * count):
        return generator.permutation(n_rows)[:count]
    rows = generator.integers(n_rows, size=2 * count)
    return rows[np.sort(np.unique(rows, return_index=True)[1])][:count]


def _beginnings(texts: Strings) -> np.ndarray:
    return pc.utf8_slice_codeunits(texts, 0, BEGINNING).fill_null("").to_numpy(zero_copy_only=False)


def _beginnings_at(texts: Blocks[Strings], rows: np.ndarray) -> list[str]:
    return take_rows("sample", [texts], rows, _beginnings)[0].tolist()


def gather(training: Training, prefixes: tuple[int, ...], generator: np.random.Generator, size: int = 0) -> Gathered:
    """One pass. A label that is given several times to the same terms counts once."""
    for_draw, for_folds = generator.spawn(2)
    n_labels, count = len(training.rows), max(size, constants.SAMPLE) + min(len(training.rows), 10 * constants.SAMPLE)
    drawn = _draw(training.views[TERMS].shape[0], max(count, constants.ENCODED_SAMPLE), for_draw)
    if training.texts is None:
        drawn = drawn[:count]
    wanted = np.append(training.rows, drawn)
    found = take_rows("sample", [view.blocks for view in training.views.values()], wanted)
    rows = Rows.of(dict(zip(training.views, found)), prefixes)

    originals = first_copies(rows[TERMS][:n_labels])
    given = training.codes if training.matrix is None else np.packbits(training.matrix, axis=1)
    _, firsts, copies = np.unique(np.column_stack([originals, given]), axis=0, return_index=True, return_inverse=True)
    kept, stand_ins = np.sort(firsts), firsts[copies.ravel()]
    labelled, codes, originals = rows.take(kept), training.codes[kept], np.searchsorted(kept, originals[kept])
    labelled_texts = [] if training.texts is None else _beginnings_at(training.texts, training.rows[kept])
    n_names = 0
    if named := training.named:  # each name is one more labelled text
        names, n_names = Rows.of(named.views, prefixes), len(named.codes)
        labelled = Rows({view: stack([block, names[view]]) for view, block in labelled.views.items()})
        codes, originals = np.append(codes, named.codes), np.append(originals, len(kept) + np.arange(n_names))
        kept, labelled_texts = np.append(kept, np.full(n_names, -1)), labelled_texts + named.texts
    chains, in_pool = Chains(codes, originals, for_folds, n_names), ~np.isin(drawn, training.rows)
    sample = rows.take(slice(n_labels, None))
    return Gathered(labelled, kept, stand_ins, chains, sample, drawn, in_pool, prefixes, labelled_texts, training.texts)
