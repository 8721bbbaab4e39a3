"""The live model: the product's learner, fitted to a part of the sample on a thread, so that typing never waits.

What one fit says is a `Snapshot`. That never changes, so any thread may ask it while the next is being made.
"""

import threading
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from scalecat.api.fitting import learn, settle_names
from scalecat.api.settings import learner_of
from scalecat.errors import ScalecatError, unwarned, warn, without_tokens
from scalecat.features.embedded import Embedder
from scalecat.features.fitting import Features
from scalecat.features.texts import Texts
from scalecat.features.views import EMBEDDED, REDUCED, TERMS, Views
from scalecat.labels.classes import plain, stands_for
from scalecat.labels.no_answer import NO_ANSWER
from scalecat.labels.table import LabelTable
from scalecat.labels.targets import TooFewClasses, entries_of
from scalecat.learn.base import Learner, Part
from scalecat.learn.outcome import Outcome, decide, deciding_terms, margins
from scalecat.learn.repeats import Repeats
from scalecat.learn.sequel import Sequel
from scalecat.learn.sequel.constants import SHORT, WORDS_IN_GRAPH
from scalecat.learn.sequel.model import Cascade
from scalecat.linalg.products import unit_rows
from scalecat.linalg.types import Block, is_sparse
from scalecat.runtime.blocks import held_blocks, stack
from scalecat.runtime.execute import in_this_thread
from scalecat.runtime.matrices import Matrix
from scalecat.scored.answers import has_known_terms, phrases_in
from scalecat.scored.suggest import worth_of_copies
from scalecat.store.faults import explain
from scalecat.store.hashing import hash_strings
from scalecat.text.documents import as_strings
from scalecat.web.sample import Document, Labelled, Sample

PICKS = 60  # documents that are chosen to complement one another. A refit comes long before they run out
CANDIDATES = 2000
# With fewer labels than these, classes are still being found and the model's uncertainty says little.
FEWEST = 20
FEWEST_PER_CLASS = 3
FEWEST_ANSWERS = 20  # labels make a step
GROWTH = 0.1  # the share of the earlier labels that a step adds at least
LITTLE = 0.02  # of the sample
FEWEST_FOR_ESTIMATE = 3  # labels of a class
MOST_LONE = 0.1  # the share of labels that are alone in their class. It estimates the share of unfound classes (Good)
LEAST_OTHER = 0.05  # the share of labels that must be of --other before it is suggested
POOL = 3000  # the sample's first documents, which the learner has as its pool
ROUNDS = 2


@dataclass(frozen=True)
class Fit:
    learner: Learner
    classes: list[str]
    of_sample: np.ndarray  # probabilities: (sample, classes)
    of_labelled: np.ndarray  # in the order of the labels
    suspects: list[int]  # labels that the learner contradicts when they are held out
    held_out: dict[int, np.ndarray]  # the probabilities of labels, had the learner not seen them
    had_encoder: bool  # whether it was ready. The learner may still have done without
    has_no_answer: np.ndarray  # the sample's rows that have no class unless a person gives one

    def decide(self, probabilities: np.ndarray) -> Outcome:
        return decide(probabilities, multi_label=self.learner.multi_label)


def _points(sample: Sample, texts: list[str]) -> Block:
    """Unit rows in which similar documents lie close: by meaning if all of the sample is encoded, and by words."""
    words = unit_rows(sample.views_of(texts)[REDUCED])
    if sample.encoder is None or len(sample.vectors) < len(sample) or sparse.issparse(words):
        return words
    vectors = sample.encoder.encode(texts) - sample.vectors.mean(axis=0)
    return unit_rows(np.hstack([unit_rows(vectors), WORDS_IN_GRAPH * words]))


def _likeness(left: Block, right: Block) -> np.ndarray:
    """Cosines cubed, as in the learner's graph, so that a document stands only for those close to it."""
    cosines = left @ right.T
    cosines = np.maximum(cosines.toarray() if is_sparse(cosines) else cosines, 0)
    return cosines * cosines * cosines


def covering(points: Block, weights: np.ndarray, known: Block, count: int) -> list[int]:
    """Rows, each of which stands for the most weight that neither the `known` rows nor earlier picks stand for.

    This is the greedy solution of facility location.
    """
    likeness, weights = _likeness(points, points), weights.astype(np.float32)
    covered = _likeness(points, known).max(axis=1, initial=0)
    gains, picks = weights @ np.maximum(likeness - covered[:, None], 0), []
    for _ in range(min(count, len(weights))):
        picks.append(pick := int(gains.argmax()))
        closer = np.flatnonzero(likeness[pick] > covered)
        before, after = covered[closer, None], likeness[pick, closer, None]
        gains -= weights[closer] @ (np.clip(likeness[closer], before, after) - before)
        covered[closer], gains[pick] = after[:, 0], -np.inf
    return picks


def useful_order(sample: Sample, fit: Fit | None, labelled: list[str]) -> np.ndarray:
    """All rows whose texts are not `labelled`, and have a word. A conventional phrase is asked about once.

    Texts with many copies come first. The next cover what the model is unsure of, or without one the corpus.
    """
    known = set(labelled)
    rows = np.array([row for row, text in enumerate(sample.texts) if text not in known], int)
    phrases, shares = sample.phrases, sample.shares.copy()
    is_asked = ~sample.says_nothing
    for phrase in np.setdiff1d(phrases[phrases > 0], phrases_in(as_strings(labelled))):
        spellings = np.flatnonzero(phrases == phrase)
        is_asked[spellings[0]], shares[spellings[0]] = True, shares[spellings].sum()
    rows = rows[is_asked[rows]]
    uncertainty = np.ones(len(sample))
    if fit is not None and len(labelled) >= max(FEWEST, FEWEST_PER_CLASS * len(fit.classes)):
        uncertainty = 1 - margins(fit.of_sample, fit.learner.multi_label)
    worth = worth_of_copies(np.round(shares * sample.corpus_size), sample.corpus_size, uncertainty)
    uncertainty[~sample.has_terms] = 0  # without a known term, a label teaches little
    rows = rows[np.argsort(-uncertainty[rows], kind="stable")]
    candidates = rows[:CANDIDATES]
    if len(candidates) == 0:
        return rows
    points = _points(sample, [*(sample.texts[row] for row in candidates), *labelled])
    picks = covering(points[: len(candidates)], uncertainty[candidates], points[len(candidates) :], PICKS)
    rows = np.concatenate([rows[picks], np.delete(rows, picks)])
    return rows[np.argsort(-worth[rows], kind="stable")]


class Step(NamedTuple):
    labels: int  # at its end
    changed: float  # the share of the sample whose prediction it changed
    added: int


@dataclass(frozen=True)
class LearningProgress:
    """Whether more labels still help.

    Labels from the queue are the hardest cases, so an accuracy on them would mislead. What can be measured is how many
    predictions the latest labels changed, and accuracy cannot have risen by more than that.
    """

    history: tuple[Step, ...] = ()
    labels: int = 0  # when the step that is under way began
    fit: Fit | None = None

    def after(self, fit: Fit | None, labels: int) -> "LearningProgress":
        if fit is None:
            return LearningProgress()
        before = self.fit
        if before is None or labels < self.labels - FEWEST_ANSWERS or not set(before.classes) <= set(fit.classes):
            return LearningProgress((), labels, fit)  # classes were renamed or merged, or many labels taken back
        if before.had_encoder != fit.had_encoder:  # the change would not be the labels' doing
            return LearningProgress(self.history, labels, fit)
        if labels - self.labels < max(FEWEST_ANSWERS, GROWTH * self.labels):
            return self
        now = fit.decide(fit.of_sample).given
        then = np.zeros_like(now)
        columns = [fit.classes.index(name) for name in before.classes]
        then[:, columns] = fit.decide(before.of_sample).given
        step = Step(labels, float((now != then).any(axis=1).mean()), labels - self.labels)
        return LearningProgress((*self.history, step), labels, fit)

    @property
    def verdict(self) -> str | None:
        """It takes two quiet steps in a row to say "little"."""
        quiet = [step.changed < LITTLE for step in self.history[-2:]]
        if quiet == [True, True]:
            return "little"
        return "yes" if quiet and not quiet[-1] else None

    @property
    def text(self) -> str:
        if not self.history:
            return "It is too early to tell whether more labels help."
        step = self.history[-1]
        fact = (
            f"Labels {step.labels - step.added + 1:,} to {step.labels:,} changed {step.changed:.1%} of the predictions."
        )
        if self.verdict == "little":
            return f"{fact} More labels now change little. An audit tells how good the model is."
        return f"{fact} The model is still moving." if self.verdict == "yes" else fact


class Guess(NamedTuple):
    ranked: list[tuple[str, float]]  # all classes with their probabilities, the likeliest first
    suggested: list[str]  # what Enter accepts


def _classes_of(labelled: Labelled, fit: Fit, probabilities: np.ndarray) -> np.ndarray:
    """Which classes a labelled document has. A parent alone means the likeliest within it, and `(no answer)` none."""
    if fit.learner.multi_label or set(labelled.labels) <= set(fit.classes):
        return np.array([name in labelled.labels for name in fit.classes])
    within = stands_for(labelled.labels, fit.classes)[0]
    return within & (np.arange(len(within)) == np.where(within, probabilities, -1).argmax())


def _contradicts(fit: Fit, probabilities: np.ndarray | None, labelled: Labelled) -> bool:
    if probabilities is None or NO_ANSWER in map(plain, labelled.labels):
        return False
    return bool((fit.decide(probabilities[None]).given[0] != _classes_of(labelled, fit, probabilities)).any())


@dataclass(frozen=True)
class Snapshot:
    version: int
    sample: Sample
    labels: Mapping[str, Labelled]
    fit: Fit | None  # None until there are two classes
    useful: np.ndarray  # rows of the sample, the most useful first
    learning: LearningProgress

    def queue(
        self, mode: str = "useful", label: str | None = None, n: int = 20, exclude: Container[str] = ()
    ) -> list[Document]:
        """`exclude` has the ids that were skipped, or labelled since this snapshot. Suspects do have labels."""
        if mode == "suspect":
            documents = self._suspects()
        elif mode in ("useful", "class"):
            rows = self.useful if mode == "useful" else self._likeliest(label)
            documents = (self.sample.documents[row] for row in rows if self.sample.documents[row].id not in self.labels)
        else:
            raise ScalecatError(f"There is no queue {mode!r}. Choose useful, class or suspect.")
        return list(islice((document for document in documents if document.id not in exclude), n))

    def _likeliest(self, label: str | None) -> np.ndarray:
        """A class that the model does not know yet is sought by its examples, or else by its name."""
        if not label:
            raise ScalecatError("Choose the class that you want more of.")
        if self.fit and label in self.fit.classes:
            scores = self.fit.of_sample[:, self.fit.classes.index(label)]
        else:
            examples = [labelled.text for labelled in self.labels.values() if label in labelled.labels]
            points = _points(self.sample, self.sample.texts)
            scores = _likeness(points, _points(self.sample, examples or [label])).max(axis=1)
        return self.useful[np.argsort(-scores[self.useful], kind="stable")]

    def _suspects(self) -> Iterable[Document]:
        """Labels that look wrong when held out, then those that the model contradicts though it has seen them."""
        if (fit := self.fit) is None:
            return []
        ids, labels = list(self.labels), list(self.labels.values())
        by_confidence = np.argsort(-fit.decide(fit.of_labelled).confidence, kind="stable")
        held_out = [at for at in fit.suspects if _contradicts(fit, fit.held_out.get(at), labels[at])]
        seen = [at for at in by_confidence if _contradicts(fit, fit.of_labelled[at], labels[at])]
        return (Document(ids[at], labels[at].text) for at in dict.fromkeys([*held_out, *seen]))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {id_: at for at, id_ in enumerate(self.labels)}

    def guess(self, id_: str) -> Guess:
        """Empty without a model, and for an unknown id."""
        if self.fit is None:
            return Guess([], [])
        if id_ in self.labels:
            at = self._positions[id_]
            probabilities = self.fit.of_labelled[at]
            # A model that has seen a label mostly repeats it, so what speaks against the label comes first.
            if _contradicts(self.fit, self.fit.held_out.get(at), self.labels[id_]):
                probabilities = self.fit.held_out[at]
        elif (document := self.sample.document(id_)) and document.text in self.sample.row_of_text:
            probabilities = self.fit.of_sample[self.sample.row_of_text[document.text]]
        else:
            return Guess([], [])
        is_suggested = self.fit.decide(probabilities[None]).given[0]
        order, classes = np.argsort(-probabilities, kind="stable"), self.fit.classes
        suggested = [classes[c] for c in order if is_suggested[c]]
        if suggested == [self.sample.other] and id_ not in self.labels and not self._other_is_common:
            suggested = [classes[order[1]]]
        return Guess([(classes[c], float(probabilities[c])) for c in order], suggested)

    @cached_property
    def _other_is_common(self) -> bool:
        """The queue seeks what is unlike all labels. To the model that looks out of scope, in any corpus."""
        count = sum(self.sample.other in labelled.labels for labelled in self.labels.values())
        return count > LEAST_OTHER * len(self.labels)

    def words(self, text: str, label: str) -> list[str]:
        """The terms of a document that speak most for a class."""
        if self.fit is None or label not in self.fit.classes:
            return []
        tfidf, code = self.sample.viewer.tfidf, np.array([self.fit.classes.index(label)])
        score = self.fit.learner.block_probabilities(tfidf.no_rows())
        return list(map(str, deciding_terms(self.sample.views_of([text])[TERMS], score, tfidf.terms_, code)[0]))

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Documents of the whole corpus by the model's predictions, for each class that has a few labels."""
        fit, sample = self.fit, self.sample
        counts = Counter(name for labelled in self.labels.values() for name in labelled.labels)
        # The documents of classes that are not found yet would be counted for the others.
        if fit is None or [counts[name] for name in fit.classes].count(1) > MOST_LONE * len(self.labels):
            return {}
        predicted = fit.decide(fit.of_sample).given & ~fit.has_no_answer[:, None]
        for labelled in self.labels.values():  # a label holds for all copies of its text, and spellings of its phrase
            if (row := sample.row_of_text.get(labelled.text)) is not None:
                rows = sample.phrases == sample.phrases[row] if sample.phrases[row] else row
                predicted[rows] = _classes_of(labelled, fit, fit.of_sample[row])
        sizes = zip(fit.classes, sample.corpus_size * sample.shares @ predicted)
        # More than two digits would claim too much.
        return {name: round(float(f"{size:.2g}")) for name, size in sizes if counts[name] >= FEWEST_FOR_ESTIMATE}


def pool_is_encoded(sample: Sample) -> bool:
    return len(sample.vectors) >= min(POOL, len(sample))


def _embedder(sample: Sample) -> Embedder | None:
    """Short texts always use the encoder: its work is done already, and the first few labels would misjudge it.

    Without terms the learner trains no student, which takes long and only spares the encoder's time.
    """
    if sample.encoder is None or not pool_is_encoded(sample):
        return None
    is_short = sample.encoder.lengths(sample.texts[:POOL]).mean() <= SHORT
    return Embedder(sample.encoder, bool(is_short) or sample.settings.embeddings != "auto", terms=np.zeros(0, object))


def _part(sample: Sample, pool: list[int], n_labels: int) -> Part | None:
    """What the rows stand for, where some of the `pool` were mined and not drawn at random."""
    n_mined = int(np.searchsorted(pool, sample.mined))
    if n_mined == 0:
        return None
    return Part(sample.corpus_size, max(len(pool) - n_mined, 1) / sample.corpus_size, n_labels + np.arange(n_mined))


def _probabilities(learner: Learner, views: Views, vectors: np.ndarray | None) -> np.ndarray:
    """The first rows have `vectors`. The others are judged by their words, so that nothing waits for the encoder."""
    score = learner.block_scorer()
    probabilities = score(views)
    if isinstance(score, Cascade) and vectors is not None and len(vectors):
        first = {name: view[: len(vectors)] for name, view in views.items()}
        probabilities[: len(vectors)] = score.teacher(first | {EMBEDDED: vectors})
    return probabilities


def _features(sample: Sample, texts: list[str], pool: list[int]) -> Features:
    """Of the labelled `texts`, and then of the sample's rows in the `pool`."""
    strings = as_strings([*texts, *(sample.texts[row] for row in pool)])
    rows, of_texts = (len(strings),), sample.views_of(texts)
    views = {
        name: Matrix(held_blocks(name, rows, [stack([of_texts[name], view[pool]])]), view[:0], False)
        for name, view in sample.views.items()
    }
    hashes = held_blocks("hashes", rows, [hash_strings(strings)])
    return Features(sample.viewer, views, hashes, held_blocks("texts", rows, [strings]))


def _learnable(sample: Sample, descriptions: Sequence[tuple[str, str]], entries: pd.DataFrame) -> list[tuple[str, str]]:
    """Without an encoder, a class that has neither a label nor a keyword in the documents waits for its first label."""
    known = {name for table in [entries, *(source.entries for source in sample.weak)] for name in table["name"]}
    has_keyword = has_known_terms(sample.views_of([text for _, text in descriptions]))
    return [pair for pair, is_found in zip(descriptions, has_keyword) if is_found or pair[0] in known]


def _boilerplate(sample: Sample, table: LabelTable, texts: list[str]) -> np.ndarray:
    """Which rows `train` would leave without an answer, as much repeated and unlike the labelled `texts`."""
    strings, copies = as_strings(sample.texts), np.round(sample.shares * sample.corpus_size) - 1
    repeats = Repeats(strings, copies, copies, np.zeros(0), np.zeros(0), sample.corpus_size - len(texts), table)
    return np.isin(hash_strings(strings), repeats.boilerplate(Texts.of(as_strings(texts)), sample.viewer.block_views()))


def fit(sample: Sample, labels: Mapping[str, Labelled], descriptions: Sequence[tuple[str, str]]) -> Fit | None:
    """None where there are not yet two classes to tell apart. Labels and descriptions have their present names."""
    learner, texts = learner_of(sample.settings), [labelled.text for labelled in labels.values()]
    naming, _ = settle_names(learner, [], sample.rename)
    entries = entries_of(enumerate(labelled.labels for labelled in labels.values()))
    if not naming.multi_label:
        entries = entries.drop_duplicates("row")
    entries["hash"] = hash_strings(as_strings(texts))[entries["row"]]
    embedder = _embedder(sample) if isinstance(learner, Sequel) else None
    if embedder is None or not embedder.asked_for:
        descriptions = _learnable(sample, descriptions, entries)
    try:
        table = LabelTable.of(entries, sample.weak, naming, list(descriptions), list(map(str, learner.extra_classes())))
    except TooFewClasses:
        return None
    if isinstance(learner, Sequel):
        learner.max_rounds = ROUNDS
        if isinstance(learner.class_shares, Mapping) and not set(learner.class_shares) <= set(table.classes):
            learner.class_shares = None  # A class whose share is known has no label yet.

    distinct = dict.fromkeys(texts)
    pool = [row for row, text in enumerate(sample.texts[:POOL]) if text not in distinct]
    features = _features(sample, list(distinct), pool)
    rows = learn(learner, features, table, embedder, _part(sample, pool, len(distinct)))["row"].to_numpy()

    encoder = sample.encoder if isinstance(learner.block_scorer(), Cascade) else None
    is_unread = ~sample.has_terms & (encoder is None)  # only an encoder reads unknown words
    return Fit(
        learner,
        list(map(str, learner.classes_)),
        _probabilities(learner, sample.views, sample.vectors),
        _probabilities(learner, sample.views_of(texts), encoder.encode(texts) if encoder else None),
        [int(rows[at]) for at, _, _ in learner.suspects_] if isinstance(learner, Sequel) else [],
        dict(zip(rows[learner.held_out_[0]].tolist(), learner.held_out_[1])),
        embedder is not None,
        sample.says_nothing | is_unread | _boilerplate(sample, table, texts),
    )


def error_in_words(error: BaseException) -> str:
    if isinstance(error, ScalecatError):
        return str(error)
    return without_tokens(str(explain(error) or f"{type(error).__name__}: {error}"))


class LiveModel:
    """Keeps a `snapshot` up to date with the labels. There is one from the start, without a model."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.encoding = True  # while the encoder is being fetched, or is reading the sample
        self.error: str | None = None  # why the last refit failed. The snapshot then has no model, but a queue
        self.snapshot = Snapshot(0, sample, {}, None, useful_order(sample, None, []), LearningProgress())
        self._asked = self._answered = object()
        self._is_due, self._is_closed = threading.Event(), False
        self.set_labels(sample.source_labels)
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._keep_fitting, self._encode)]
        for thread in self._threads:
            thread.start()

    def set_labels(self, labels: Mapping[str, Labelled]) -> None:
        """Replace all labels, read the sample's descriptions again, and return. Calls during a refit share the next."""
        multi_label = self.sample.settings.multi_label
        labels = {id_: labelled for id_, labelled in labels.items() if labelled.labels or multi_label}
        self._to_learn = labels, self.sample.descriptions
        self._ask()

    @property
    def fitting(self) -> bool:
        return self._answered is not self._asked

    def close(self) -> None:
        """Wait for the step that each thread is in. Python may crash if it exits during one."""
        self._is_closed = True
        self._is_due.set()
        for thread in self._threads:
            thread.join(timeout=10)

    def _ask(self) -> None:
        self._asked = object()
        self._is_due.set()

    def _encode(self) -> None:
        was_usable = False
        try:
            with in_this_thread():
                for _ in self.sample.encode():
                    if self._is_closed:
                        break
                    if pool_is_encoded(self.sample) and not was_usable:
                        was_usable = True
                        self._ask()
        except Exception as error:  # labelling goes on without it
            self.sample.meaning_note = f"The encoder stopped. {error_in_words(error)}"
            warn(f"{self.sample.meaning_note} The rest is judged by words alone.")
        if was_usable:
            self._ask()
        self.encoding = False

    def _keep_fitting(self) -> None:
        while self._is_due.wait():
            self._is_due.clear()
            if self._is_closed:
                return
            asked, last = self._asked, self.snapshot
            labels, descriptions = self._to_learn
            try:
                with in_this_thread(), unwarned():  # its warnings are of too few labels, which the person is adding
                    fitted = fit(self.sample, labels, descriptions)
                    order = useful_order(self.sample, fitted, [labelled.text for labelled in labels.values()])
                self.error = None
            except Exception as error:  # the thread must outlive any one fit
                fitted, order, self.error = None, last.useful, error_in_words(error)
            learning = last.learning.after(fitted, len(labels))
            self.snapshot = Snapshot(last.version + 1, self.sample, labels, fitted, order, learning)
            self._answered = asked
