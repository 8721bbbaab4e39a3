"""What the client holds while it learns: the labelled rows, a bounded sample of the pool, and a graph over both."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.embed.encoder import Encoder
from scalecat.features.views import REDUCED, TERMS, embedded_among
from scalecat.labels.targets import Hints
from scalecat.learn.base import Training, first_copies
from scalecat.learn.sequel import constants, weak
from scalecat.learn.sequel.folds import Folds, LabelFolds, Origin
from scalecat.learn.sequel.model import Rows, Stage
from scalecat.linalg.neighbours import neighbour_graph, spread
from scalecat.linalg.products import unit_rows
from scalecat.runtime.passes import take_rows
from scalecat.text.documents import Strings

END = 1500  # characters, which is more than an encoder reads at each end of a text


@dataclass(frozen=True)
class Evidence:
    training: Training
    labelled: Rows
    positions: np.ndarray  # of those rows among the training's labels, or -1 where no person gave the label
    folds: Folds
    sample: Rows
    sample_rows: np.ndarray  # in the corpus, with any that the gate has since left out
    sample_weight: np.ndarray  # of each row in the classes' shares. It is 1, or less where rows were favoured
    prefixes: tuple[int, ...]  # see `Rows.of`
    is_searched: np.ndarray  # the sample's rows that a search of the corpus gave
    is_foreign: np.ndarray  # those in languages that the labels lack, if an encoder knows them all
    hinted: np.ndarray | None = None  # what hints add to the sample's scores: (sample, folds, classes)
    names: dict[str, np.ndarray] = field(default_factory=dict)  # by an encoder's view: a vector for each class's name
    encoders: list[Encoder] = field(default_factory=list)  # those in use, in the order of their views
    centres: dict[str, np.ndarray] | None = None  # see `Model`
    tokens_per_document: float = 0.0  # of all those encoders, each counted by its cost
    language_axes: np.ndarray | None = None  # what was taken out of the multilingual encoder's vectors
    term_table: np.ndarray | None = None  # pretrained vectors of the first terms
    gate: Stage | None = None  # its last class is the documents that the rounds leave out

    @cached_property
    def reserved(self) -> Rows:
        """The rows of the sample that the held-out folds' students do not learn from."""
        return self.sample.take(slice(0, None, constants.RESERVE))

    @cached_property
    def student_weight(self) -> np.ndarray:
        """Of the labelled rows and then the sample, for a model that learns from both: (rows, folds)."""
        of_sample = np.ones((len(self.sample), self.folds.shape[0]), np.float32)
        of_sample[:: constants.RESERVE, 1:] = 0
        return np.vstack([np.float32(constants.REGRESSION_LABEL_WEIGHT) * self.folds.sample_weight, of_sample])

    @cached_property
    def held(self) -> Rows:
        return self.labelled.take(self.folds.held)

    def share(self, values: np.ndarray) -> float:
        """The mean over the pool of something that is known of the sample."""
        return float(np.average(values, weights=self.sample_weight)) if len(values) else 0.0

    def only(self, labelled: np.ndarray, sample: np.ndarray, n_classes: int) -> "Evidence":
        """Some of the labels and of the sample, and the first `n_classes`."""
        return replace(
            self,
            labelled=self.labelled.take(labelled),
            positions=self.positions[labelled],
            folds=self.folds.with_labels(self.folds.labels[:, :n_classes], labelled),
            sample=self.sample.take(sample),
            sample_weight=self.sample_weight[sample],
            is_searched=self.is_searched[sample],
            is_foreign=self.is_foreign[sample],
            hinted=None if self.hinted is None else self.hinted[sample, :1, :n_classes],
            names={view: names[:n_classes] for view, names in self.names.items()},
        )

    def of_parents(self, within: np.ndarray) -> "Evidence":
        """With each class's parent in its place. `within` is boolean, of shape (classes, parents)."""
        means = (within / within.sum(axis=0)).astype(np.float32)
        return replace(
            self,
            folds=self.folds.with_labels(self.folds.labels @ within),
            hinted=None if self.hinted is None else np.log(np.exp(self.hinted[:, :1]) @ means + 1e-30),
            names={view: means.T @ names for view, names in self.names.items()},
        )

    @cached_property
    def mass(self) -> np.ndarray:
        """Label spreading: how much of each class's labels reaches each labelled row and then each of the sample.

        The shape is (rows, folds, classes), and the average row gets 1 of each class.
        """
        rows = self.labelled.followed_by(self.sample)
        points = rows[REDUCED]
        if embedded := embedded_among(rows.views):
            meaning = unit_rows(np.hstack([rows[view] for view in embedded]))
            # The words have a say, unless they would keep languages apart.
            points = meaning if self.is_foreign.any() else np.hstack([meaning, constants.WORDS_IN_GRAPH * points])
        graph = neighbour_graph(unit_rows(points), constants.NEIGHBOURS)
        mass = spread(graph, self.folds.targets.reshape(len(self.labelled), -1), constants.ONWARD)
        return (mass / (mass.mean(axis=0) + 1e-30)).reshape(-1, *self.folds.shape)


@dataclass(frozen=True)
class Draw:
    """Rows of the corpus in the order of priority sampling, so that the first of them are a sample too.

    The labels have no say in it, so the same texts are encoded again when there are more labels.
    """

    rows: np.ndarray
    priorities: np.ndarray  # ascending
    rates: np.ndarray  # 1 for a plain row. Favoured rows have a rate that brings them all in beside the usual sample

    @classmethod
    def of(cls, n_rows: int, count: int, favoured: np.ndarray, generator: np.random.Generator) -> "Draw":
        if n_rows <= 20 * count:
            plain = generator.permutation(n_rows)[:count]
        else:  # shuffling all rows would take memory that grows with the corpus
            plain = generator.integers(n_rows, size=2 * count)
            plain = plain[np.sort(np.unique(plain, return_index=True)[1])][:count]
        is_plain = ~np.isin(plain, favoured)
        rate = max(n_rows / max(constants.SAMPLE, len(favoured) / 2), 1.001)
        of_favoured = generator.random(len(favoured)) / rate
        is_reached = of_favoured < len(plain) / n_rows
        rows = np.append(plain[is_plain], favoured[is_reached])
        priorities = np.append(np.flatnonzero(is_plain) / n_rows, of_favoured[is_reached])
        rates = np.repeat([1, rate], [is_plain.sum(), is_reached.sum()])
        order = np.argsort(priorities, kind="stable")
        return cls(rows[order], priorities[order], rates[order])

    def sample_weight(self, chosen: np.ndarray) -> np.ndarray:
        """Of the rows `chosen` from the start of the draw: one over their chance, where that of a plain row is 1."""
        threshold = np.append(self.priorities, np.inf)[chosen[-1] + 1 if len(chosen) else 0]
        return (min(threshold, 1) / np.minimum(threshold * self.rates[chosen], 1)).astype(np.float32)


def _ends(texts: Strings) -> np.ndarray:
    start, end = pc.utf8_slice_codeunits(texts, 0, END), pc.utf8_slice_codeunits(texts, -END)
    both = pc.binary_join_element_wise(start, end, pa.scalar(" ", texts.type))
    ends = pc.if_else(pc.greater(pc.utf8_length(texts), 2 * END), both, texts)
    return ends.fill_null("").to_numpy(zero_copy_only=False)


class Gathered:
    """The labelled rows and a draw from the corpus, fetched in one pass. `evidence` takes a sample from the draw.

    The labelled rows are a person's, then weak labels that stand in, then the classes' names. If `other` is the last
    class and no row has it, the folds leave it out.
    """

    def __init__(self, training: Training, has_other: bool, generator: np.random.Generator) -> None:
        self.training, self.has_other, self.hints = training, has_other, training.labels.hints
        self.size = constants.LARGE_SAMPLE if has_other else constants.SAMPLE  # wanted documents may be rare
        self.prefixes = prefixes = (*constants.PREFIXES, training.views[REDUCED].shape[1])
        labels = training.labels.matrix
        if labels is None:
            labels = training.labels.codes[:, None] == np.arange(len(training.labels.classes))
        for_draw, for_folds = generator.spawn(2)
        self.searched = training.part.searched if training.part else np.zeros(0, int)
        favoured = np.unique(np.concatenate([self.searched, *(hints.rows for hints in self.hints)]))
        count = self.size + min(len(labels), 10 * constants.SAMPLE)
        count = count if training.embedder is None else max(count, constants.LARGE_SAMPLE)
        self.draw = Draw.of(training.views[TERMS].shape[0], count, favoured, for_draw)
        self.in_pool = ~np.isin(self.draw.rows, training.labels.rows)
        fetched = np.append(training.labels.rows, self.draw.rows)
        blocks = take_rows("sample", [view.blocks for view in training.views.values()], fetched)
        rows = Rows.of(dict(zip(training.views, blocks)), prefixes)
        self.drawn = rows.take(slice(len(labels), None))

        # A label that is given several times to the same terms counts once.
        originals = first_copies(rows[TERMS][: len(labels)])
        pairs = np.column_stack([originals, np.packbits(labels, axis=1)])
        _, firsts, copies = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
        kept = np.sort(firsts)
        self.kept_copies = firsts[copies.ravel()]  # for each of the training's labels, the position of the one kept

        stand_ins = [self._stand_ins(hints) for hints in self.hints]
        at = np.concatenate([kept, *(len(labels) + places for places, _ in stand_ins)])
        self.labelled, self._labelled_rows = rows.take(at), fetched[at]
        all_labels = np.vstack([labels[kept], *(weak_labels for _, weak_labels in stand_ins)])
        origins = np.repeat([Origin.PERSON, Origin.WEAK], [len(kept), len(at) - len(kept)])
        if named := training.named:
            self.labelled = self.labelled.followed_by(Rows.of(named.views, prefixes))
            all_labels = np.vstack([all_labels, named.codes[:, None] == np.arange(labels.shape[1])])
            origins = np.append(origins, np.full(len(named.codes), Origin.NAME))
        self.positions = np.append(kept, np.full(len(origins) - len(kept), -1))
        originals = np.append(np.searchsorted(kept, originals[kept]), np.arange(len(kept), len(origins)))
        if has_other and not all_labels[:, -1].any():
            all_labels = all_labels[:, :-1]
        kind = Folds if training.labels.matrix is None else LabelFolds
        self.folds = kind(all_labels, originals, origins, for_folds)

        self.reliabilities = [self._reliability(hints, labels[kept]) for hints in self.hints]
        start = len(kept)
        for hints, by_fold, (places, _) in zip(self.hints, self.reliabilities, stand_ins):
            names = weak.said_of(hints, self.draw.rows[places]).argmax(axis=1)
            self.folds.trust[start : start + len(places)] = np.column_stack([each.trust[names] for each in by_fold])
            start += len(places)

    def _hinted(self, hints: Hints) -> np.ndarray:
        """The places in the draw of a bounded number of the pool's rows that the source speaks of."""
        has_hint = self.in_pool & np.isin(self.draw.rows, hints.rows)
        return np.flatnonzero(has_hint)[: 2 * constants.SAMPLE]

    def _stand_ins(self, hints: Hints) -> tuple[np.ndarray, np.ndarray]:
        """The places in the draw of the weak labels that can serve as labels, and those labels."""
        places = self._hinted(hints)
        labels = weak.said_of(hints, self.draw.rows[places]) @ hints.fits
        can_serve = hints.is_weak & ((labels.sum(axis=1) == 1) | (self.training.labels.matrix is not None))
        return places[can_serve], labels[can_serve]

    def _reliability(self, hints: Hints, labels: np.ndarray) -> list[weak.Reliability]:
        """As each fold sees it, from the person's `labels`, which are the first of the labelled rows."""
        places, rows = self._hinted(hints), self._labelled_rows[: len(labels)]
        said, is_silent = weak.said_of(hints, rows), np.flatnonzero(~np.isin(rows, hints.rows))
        if hints.is_weak and len(places) and len(is_silent):
            examples = weak.said_of(hints, self.draw.rows[places])
            said[is_silent] = weak.imitated(examples, self.drawn[TERMS][places], self.labelled[TERMS][is_silent])
        judge = weak.reliability_of_labels if self.folds.multi_label else weak.reliability_of_classes
        return [judge(hints, said[seen], labels[seen]) for seen in self.folds.seen[: len(labels)].T]

    def _ends_at(self, rows: np.ndarray) -> list[str]:
        assert self.training.texts is not None
        return take_rows("sample", [self.training.texts], rows, _ends)[0].tolist()

    @cached_property
    def labelled_texts(self) -> list[str]:
        """Their ends, for an encoder. This and the next each take one pass over the texts."""
        return self._ends_at(self._labelled_rows) + (self.training.named.texts if self.training.named else [])

    @cached_property
    def drawn_texts(self) -> list[str]:
        return self._ends_at(self.draw.rows)

    def evidence(self, drawn: int | None = None) -> Evidence:
        """Its sample is the pool's rows among the first `drawn`, or else `size` plain rows and the favoured ones."""
        chosen = np.flatnonzero(self.in_pool[:drawn])[: constants.MOST_SCORES // np.prod(self.folds.shape)]
        if drawn is None:
            chosen = chosen[np.cumsum(self.draw.rates[chosen] == 1) <= self.size]
        rows, sample_weight = self.draw.rows[chosen], self.draw.sample_weight(chosen)
        if part := self.training.part:  # a favoured row came into the training for certain, and any other by chance
            sample_weight[self.draw.rates[chosen] > 1] *= part.chance
        hinted = [
            weak.hint_scores(hints, by_fold, rows)
            for hints, by_fold in zip(self.hints, self.reliabilities)
            if not (hints.is_weak and self.folds.holds_out_weak)  # the sample would give the held-out ones away
        ]
        return Evidence(
            training=self.training,
            labelled=self.labelled,
            positions=self.positions,
            folds=self.folds,
            sample=self.drawn.take(chosen),
            sample_rows=rows,
            sample_weight=sample_weight,
            prefixes=self.prefixes,
            is_searched=np.isin(rows, self.searched),
            is_foreign=np.zeros(len(rows), bool),
            hinted=np.sum(hinted, axis=0) if hinted else None,
        )
