"""The scored corpus: one pass of a model over documents, which answers all the questions that it is given.

A question is a function of a `ScoredBlock`. Its answers for the blocks are added up with `+`, so an answer must not
grow with the number of documents.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.errors import ScalecatError, unwarned
from scalecat.features.texts import Texts
from scalecat.features.views import TEXT, Views
from scalecat.labels.classes import Classes, ancestors
from scalecat.labels.no_answer import NO_ANSWER
from scalecat.labels.targets import label_lists
from scalecat.learn.base import Scorer, predicted_classes
from scalecat.learn.outcome import Outcome, decide, margins
from scalecat.linalg.types import Block
from scalecat.runtime.blocks import Blocks, U, side_by_side
from scalecat.runtime.passes import PLACE, Place, reduce_blocks, sliced, take_rows
from scalecat.runtime.priority_sample import PrioritySample
from scalecat.scored.answers import Answers, Corrections, has_known_terms
from scalecat.sources.columns import listed
from scalecat.sources.label_sets import is_set, names_in, stored_set
from scalecat.store.hashing import hash_numbers, hash_strings
from scalecat.text.documents import Strings

FLAT = 0.01  # the most by which a non-answer's probabilities differ. The learner's order of the classes remains
OLD = "old "  # begins the names of the views of a model that is compared against
EXCERPT = 300  # characters of a text that are kept as an example


def depth(name: str) -> int:
    """The level of a class. The top is 1."""
    return len(ancestors(name)) + 1


def parents_of(names: Sequence[str]) -> list[str]:
    """All that the classes lie within, but for what is a class itself."""
    return sorted({parent for name in names for parent in ancestors(name)} - set(names))


def most_specific(names: Sequence[str], parents: Container[str]) -> list[str]:
    """A document's labels, without any of the `parents` that another of them lies within."""
    implied = {parent for name in names for parent in ancestors(name) if parent in parents}
    return [name for name in names if name not in implied]


def classes_in(label: str) -> list[str]:
    """The classes of a stored label, which is one name or a set of them."""
    return names_in(label) if is_set(label) else [label]


@dataclass(frozen=True)
class Level:
    leaves: Classes  # the model's own classes
    number: int

    def __post_init__(self) -> None:
        if not isinstance(self.number, int | np.integer) or self.number < 1:
            raise ScalecatError(f"{self.number!r} is not a level. Give a whole number: 1 is the top.")

    def name_of(self, name: str) -> str:
        """A name at this level or above it stays as it is."""
        return [*ancestors(name), name][: self.number][-1]

    @cached_property
    def classes(self) -> Classes:
        names, other = list(dict.fromkeys(map(self.name_of, self.leaves.names))), self.leaves.other
        return Classes(names, {}, other and self.name_of(other), self.leaves.multi_label)

    def rolled_up(self, probabilities: np.ndarray) -> np.ndarray:
        """A parent has the sum of its classes' probabilities, or with several labels the largest."""
        position = {name: at for at, name in enumerate(self.classes.names)}
        codes = np.array([position[self.name_of(name)] for name in self.leaves.names])
        order, join = np.argsort(codes, kind="stable"), np.maximum if self.leaves.multi_label else np.add
        starts = np.searchsorted(codes[order], np.arange(len(position)))
        return np.minimum(join.reduceat(probabilities[:, order], starts, axis=1), 1)


@dataclass(frozen=True)
class Predictor:
    """What the workers need of a model. It knows whether a document gets one label or several."""

    score: Scorer  # the learner's own
    classes: Classes
    trained_hashes: np.ndarray  # of the texts whose labels it has learnt from
    corrections: Corrections | None = None
    level: Level | None = None
    column: str | None = None  # that the predictions are read from. They then have no confidence
    against: "Predictor | None" = None  # the model that this one is compared with

    @property
    def names(self) -> list[str]:
        return list(self.classes.names)

    def answer(self, question: "Callable[[ScoredBlock], U]", join: Callable[[list[U]], U], views: Views) -> U:
        """Score one block. Where there are many classes it is scored in slices, and `join` is given their answers."""
        records = pa.table({"id": np.arange(len(views[TEXT]))})
        in_slices = sliced(_answer, len(self.leaves.names), lambda first, second: join([first, second]))
        answer: U = in_slices(views, records, self, question, Place(0, 0))
        return answer

    def decide(self, probabilities: np.ndarray, min_confidence: float = 0.0) -> Outcome:
        return decide(probabilities, min_confidence, self.classes.multi_label)

    def log_odds(self, probabilities: np.ndarray, code: int) -> np.ndarray:
        """Of one class. A probability next to 1 has lost its digits, and the sum of the other classes' has not."""
        inside, tiny = probabilities[:, code].astype(float), np.finfo(float).tiny
        if self.classes.multi_label:
            outside = 1 - inside
        else:
            outside = np.delete(probabilities, code, axis=1).sum(axis=1, dtype=float)
        return np.log(inside + tiny) - np.log(outside + tiny)

    def flatten(self, probabilities: np.ndarray, rows: np.ndarray) -> None:
        """Let the probabilities of some rows favour no class."""
        width = probabilities.shape[1]
        if self.classes.multi_label:
            probabilities[rows] = 1 / width
        else:
            rows = rows[np.ptp(probabilities[rows], axis=1) > FLAT]
            probabilities[rows] = FLAT * probabilities[rows] + (1 - FLAT) / width

    def label_column(self, assigned: np.ndarray, undecided: np.ndarray | None = None) -> pa.Array:
        """The classes `assigned` to each document: a name, or a list of names. It is null where `undecided`."""
        if self.classes.multi_label:
            return label_lists(assigned, self.names, undecided)
        return pa.array(self.names).take(pa.array(assigned.argmax(axis=1), mask=undecided))

    @property
    def leaves(self) -> Classes:
        """The model's own classes, whatever the level."""
        return self.level.leaves if self.level else self.classes

    def at_level(self, number: int | None) -> "Predictor":
        """The same model, with its classes rolled up. 1 is the top."""
        if number is None:
            return self
        level = Level(self.leaves, number)
        return replace(self, classes=level.classes, level=level, against=self.against and self.against.at_level(number))

    def as_learnt(self) -> "Predictor":
        """The learner alone, with neither corrections nor a level."""
        return Predictor(self.score, self.leaves, self.trained_hashes)

    def rolled_up(self, probabilities: np.ndarray) -> np.ndarray:
        return self.level.rolled_up(probabilities) if self.level else probabilities

    def meant(self, typed: Iterable[str]) -> dict[str, str]:
        """See `Classes.meant`. Labels are rolled up to the level, and may also name a parent or be `(no answer)`."""
        meant = _with_all_names(self.leaves).meant(typed)
        return {name: self.level.name_of(new) for name, new in meant.items()} if self.level else meant

    def as_truth(self, typed: Iterable[str]) -> dict[str, str]:
        """See `Classes.as_truth`."""
        meant = self.meant(typed)
        labels = set(meant.values()) - {NO_ANSWER}
        if self.column and labels and labels.isdisjoint([*self.names, *parents_of(self.names)]):
            raise ScalecatError(
                f"The column {self.column!r} has none of the labels: it holds {listed(self.names)}, and they are "
                f"{listed(meant)}. Name the column of the predicted classes, and spell those as the labels do."
            )
        truth = replace(_with_all_names(self.classes), earlier={}).as_truth(meant.values())
        return {name: truth[new] for name, new in meant.items()}

    def shared_name(self, name: str) -> str:
        """What a class is called in a comparison. The old model may have renamed it too, or know it as `other`."""
        assert self.against
        old = self.against.classes
        if name in self.classes.names or name == NO_ANSWER or name in parents_of(self.names):
            return old.renamed(name)
        with unwarned():
            return old.as_truth([name])[name]

    def comparable(self, new: np.ndarray, old: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both models' `ScoredBlock.predicted` as stored sets, in which one class has one name."""
        assert self.against
        ours, theirs = [*self.names, NO_ANSWER], [*self.against.names, NO_ANSWER]
        with unwarned():
            meant = replace(self, column=None).as_truth(theirs)

        def stored(predicted: np.ndarray, names: Iterable[str]) -> np.ndarray:
            shared = np.array([self.shared_name(name) for name in names], object)
            return np.array([stored_set(shared[row]) for row in predicted], object)

        return stored(new, ours), stored(old, [meant[name] for name in theirs])


def _with_all_names(classes: Classes) -> Classes:
    return replace(classes, names=[*classes.names, *parents_of(classes.names), NO_ANSWER])


@dataclass(frozen=True)
class ScoredBlock:
    """Some documents and what the model says of them. Each column is worked out once, when it is first asked for."""

    predictor: Predictor
    views: Views
    records: pa.Table  # `id`, and perhaps `label` and `group`
    start: int = 0  # the position of the first document in the corpus

    def __len__(self) -> int:
        return len(self.records)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Shape (documents, classes)."""
        probabilities = self.predictor.score(self.views)
        if corrections := self.predictor.corrections:
            corrections.apply_votes(probabilities, self.hashes, self.answers.phrases)
            self.predictor.flatten(probabilities, np.flatnonzero(self.answers.is_missing))
        return self.predictor.rolled_up(probabilities)

    @cached_property
    def answers(self) -> Answers:
        if corrections := self.predictor.corrections:
            return corrections.answers(self.views, self.hashes)
        never = np.zeros(len(self), bool)
        return Answers(never, never, never, never, np.zeros(len(self), np.uint64))

    @cached_property
    def outcome(self) -> Outcome:
        """A document without an answer is given no class."""
        outcome = self.predictor.decide(self.probabilities)
        outcome.given[self.answers.is_missing] = False
        return outcome

    @cached_property
    def margins(self) -> np.ndarray:
        return margins(self.probabilities, self.predictor.classes.multi_label)

    @cached_property
    def predicted(self) -> np.ndarray:
        """The classes that each document gets, with one more column for `(no answer)`."""
        return np.column_stack([self.outcome.given, self.answers.is_missing])

    @cached_property
    def against(self) -> "ScoredBlock":
        """The same documents, and what the model that is compared against says of them."""
        assert self.predictor.against
        views = {name.removeprefix(OLD): view for name, view in self.views.items() if name.startswith(OLD)}
        return ScoredBlock(self.predictor.against, views, self.records, self.start)

    @cached_property
    def rows(self) -> np.ndarray:
        """Positions in the corpus."""
        return self.start + np.arange(len(self))

    @cached_property
    def hashes(self) -> np.ndarray:
        return hash_strings(self.views[TEXT])

    @cached_property
    def keys(self) -> np.ndarray:
        """The hashes, but with one for all spellings of a conventional phrase."""
        return np.where(self.answers.phrases > 0, self.answers.phrases, self.hashes)

    @cached_property
    def is_unlabeled(self) -> np.ndarray:
        """Whether the document has no label, and the model has learnt from no copy of it."""
        return ~self.has_label & ~self.is_trained_on

    @cached_property
    def is_trained_on(self) -> np.ndarray:
        return np.isin(self.hashes, self.predictor.trained_hashes)

    @cached_property
    def has_terms(self) -> np.ndarray:
        return has_known_terms(self.views)

    @cached_property
    def has_label(self) -> np.ndarray:
        return self.records["label"].is_valid().to_numpy()

    def labels(self, classes: np.ndarray) -> np.ndarray:
        """For each document one of the `classes`, or a list of them. Even a non-answer gets one."""
        return predicted_classes(self.probabilities, classes, self.predictor.classes.multi_label)

    def members(self, code: int, min_confidence: float | None) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are predicted as a class, or else are that likely to be it, and the classes that they get."""
        assigned = self.outcome.given.copy()
        if min_confidence is not None:
            assigned[:, code] = (self.probabilities[:, code] >= min_confidence) & ~self.answers.is_missing
        if not self.predictor.classes.multi_label:
            assigned &= np.arange(assigned.shape[1]) == code
        rows = np.flatnonzero(assigned[:, code])
        return rows, assigned[rows]

    def random_numbers(self, salt: int = 0) -> np.ndarray:
        """One between 0 and 1 for each document. They depend on its position, and not on the size of the blocks."""
        return hash_numbers(self.rows.astype(np.uint64) ^ np.uint64(salt)) / 2.0**64

    def sample(self, limit: int, priority: np.ndarray, strata: Sequence[str] = (), **columns: Block) -> PrioritySample:
        """It has each document's `row`, `id` and `text`, and takes a text once unless another `key` is given."""
        usual = {"key": self.hashes, "row": self.rows, "id": self.records["id"], "text": self.views[TEXT]}
        return PrioritySample.of(limit, strata, priority=priority, **usual | columns)

    @cached_property
    def excerpts(self) -> Strings:
        return pc.utf8_slice_codeunits(self.views[TEXT], 0, EXCERPT)


Question: TypeAlias = Callable[[ScoredBlock], Any]


def _answer(views: Views, records: pa.Table, predictor: Predictor, question: Question, place: Place) -> Any:
    return question(ScoredBlock(predictor, views, records, place.start))


def _answer_each(questions: Mapping[str, Question], block: ScoredBlock) -> dict[str, Any]:
    return {name: question(block) for name, question in questions.items()}


def _both_views(views: tuple[Views, Views]) -> Views:
    new, old = views
    return new | {OLD + name: view for name, view in old.items()}


@dataclass(frozen=True)
class ScoredPile:
    """A model and a corpus. Nothing is scored until a question is asked."""

    predictor: Predictor
    texts: Texts
    views: Blocks[Views]
    records: Blocks[pa.Table]

    def __len__(self) -> int:
        return sum(self.records.rows)

    def against(self, old: "ScoredPile") -> "ScoredPile":
        """One pass then scores the corpus with both models."""
        if self.predictor.classes.multi_label != old.predictor.classes.multi_label:
            raise ScalecatError("Only one of the two gives several labels per document. Give both --multi-label.")
        views = side_by_side(self.views, old.views).map(_both_views)
        return replace(self, predictor=replace(self.predictor, against=old.predictor), views=views)

    def documents_at(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ids and texts in some rows. Nothing is scored."""
        columns = [self.records.map(pa.Table.column, "id"), self.texts.strings]
        ids, texts = take_rows("read documents", columns, rows, partial(np.asarray, dtype=object))
        return ids, texts

    def ask(self, stage: str, **questions: Question) -> dict[str, Any]:
        """The answer to each question, under its name. One pass."""
        width = sum(len(side.leaves.names) for side in (self.predictor, self.predictor.against) if side)
        answer, question = sliced(_answer, width), partial(_answer_each, questions)
        answers: dict[str, Any] = reduce_blocks(
            stage, answer, [self.views, self.records], self.predictor, question, PLACE
        )
        return answers
