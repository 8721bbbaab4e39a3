"""The passes over a pile. What they bring back does not grow with its size."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from scalecat.features.views import TEXT, Views
from scalecat.learn.base import Scorer
from scalecat.learn.informative import Candidates
from scalecat.learn.outcome import decide
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.passes import PLACE, Place, add, reduce_blocks
from scalecat.runtime.slices import sliced
from scalecat.scored.audit.sampling import class_shares, document_keys, priorities, sampling_rates, weights_of
from scalecat.scored.groups import MOST_GROUPS, too_many_groups
from scalecat.store.hashing import hash_strings

GROUP = "group"  # the column of the records that a pile is counted by, if any


class Tally(NamedTuple):
    documents: int
    predicted: np.ndarray  # documents per class
    score_sums: np.ndarray


class Drawn(NamedTuple):
    """The first documents of an audit, in the order drawn."""

    ids: np.ndarray
    texts: np.ndarray
    groups: np.ndarray
    trained_on: np.ndarray
    probabilities: np.ndarray
    rates: np.ndarray
    priorities: np.ndarray

    def weights(self, size: int) -> np.ndarray:
        """Of the first `size` documents. One more must have been drawn, unless the pile has no more."""
        return weights_of(self.rates[:size], self.priorities[size] if size < len(self.ids) else np.inf)


@dataclass(frozen=True)
class Judge:
    """What the passes need of a model."""

    score: Scorer
    classes: list[str]
    multi_label: bool
    trained_hashes: np.ndarray

    def predicted(self, probabilities: np.ndarray) -> np.ndarray:
        return decide(probabilities, multi_label=self.multi_label).given


def _groups(records: pa.Table) -> pa.Array:
    if GROUP in records.column_names:
        return records[GROUP].combine_chunks()
    return pa.repeat("", len(records))


def _tally(views: Views, records: pa.Table, judge: Judge) -> dict[str, Tally]:
    probabilities, groups = judge.score(views), _groups(records).dictionary_encode()
    if len(groups.dictionary) > MOST_GROUPS:
        raise too_many_groups()
    codes = groups.indices.to_numpy()
    members = sparse.csr_matrix((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    parts = np.bincount(codes).tolist(), members @ judge.predicted(probabilities), members @ probabilities
    return dict(zip(groups.dictionary.to_pylist(), map(Tally, *parts)))


def _add_tallies(left: dict[str, Tally], right: dict[str, Tally]) -> dict[str, Tally]:
    both = left | right
    if len(both) > MOST_GROUPS:
        raise too_many_groups()
    for name in left.keys() & right.keys():
        both[name] = Tally(*add(left[name], right[name]))
    return both


def _first_drawn(
    views: Views, records: pa.Table, judge: Judge, shares: np.ndarray, size: int, seed: int, place: Place
) -> Candidates:
    probabilities, hashes = judge.score(views), hash_strings(views[TEXT])
    rows, trained_on = place.start + np.arange(len(hashes)), np.isin(hashes, judge.trained_hashes)
    rates = sampling_rates(probabilities, shares)
    first = Candidates.of(size, priorities(document_keys(rows, hashes, trained_on), rates, seed), rows)
    at = first.rows - place.start
    strings = (c.take(at).to_numpy(zero_copy_only=False) for c in (records["id"], views[TEXT], _groups(records)))
    return Candidates(size, first.sureness, first.rows, (*strings, trained_on[at], probabilities[at], rates[at]))


class Sightings(NamedTuple):
    """Where a sheet's documents lie in a pile. A mark is the hash of a text, or of an id together with a text."""

    times: Counter[int]  # how often each of the sheet's marks occurs
    places: dict[int, tuple[int, str]]  # the row and text of one document with that mark
    others: list[tuple[int, str]]  # the first few documents that are not on the sheet


OTHERS = 100


def marks_of(ids: pa.ChunkedArray, texts: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    hashes = hash_strings(texts)
    return hashes, hash_strings(ids) * np.uint64(3) + hashes


def _sight(texts: pa.Array, records: pa.Table, marks: np.ndarray, ids: np.ndarray, place: Place) -> Sightings:
    found, on_sheet = Sightings(Counter(), {}, []), np.isin(hash_strings(records["id"]), ids)
    for own in marks_of(records["id"], texts):
        rows = np.flatnonzero(np.isin(own, marks))
        on_sheet[rows] = True
        for mark, first, times in zip(*np.unique(own[rows], return_index=True, return_counts=True)):
            found.times[int(mark)] = int(times)
            found.places[int(mark)] = place.start + int(rows[first]), texts[rows[first]].as_py()
    found.others.extend((place.start + int(row), texts[row].as_py()) for row in np.flatnonzero(~on_sheet)[:OTHERS])
    return found


def _add_sightings(left: Sightings, right: Sightings) -> Sightings:
    return Sightings(left.times + right.times, right.places | left.places, (left.others + right.others)[:OTHERS])


@dataclass
class Pile:
    """`records` has the column `id`, and perhaps GROUP."""

    views: Blocks[Views]
    texts: Blocks[pa.Array]
    records: Blocks[pa.Table]
    judge: Judge

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        """By group, in the order of their names. One pass."""
        function = sliced(_tally, len(self.judge.classes), _add_tallies)
        found = reduce_blocks("count", function, [self.views, self.records], self.judge, combine=_add_tallies)
        return dict(sorted(found.items()))

    @cached_property
    def total(self) -> Tally:
        return Tally(*map(sum, zip(*self.tallies.values())))  # type: ignore[arg-type]

    @property
    def shares(self) -> np.ndarray:
        return class_shares(self.total.predicted, self.total.documents)

    def draw(self, size: int, seed: int) -> Drawn:
        """One pass, after that of `tallies`."""
        function = sliced(_first_drawn, len(self.judge.classes))
        first = reduce_blocks("audit", function, [self.views, self.records], self.judge, self.shares, size, seed, PLACE)
        return Drawn(*first.columns, first.sureness)  # type: ignore[call-arg]

    def sightings(self, sheet: pa.Table) -> Sightings:
        """One pass, which scores nothing."""
        marks, ids = np.concatenate(marks_of(sheet["id"], sheet["text"])), hash_strings(sheet["id"])
        inputs = [self.texts, self.records]
        return reduce_blocks("find the sheet", _sight, inputs, marks, ids, PLACE, combine=_add_sightings)
