"""The live model: the product's learner, fitted to a part of the sample on a thread, so that typing never waits."""

import threading
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from scalecat.api.fitting import learn, settle_names
from scalecat.api.settings import learner_of
from scalecat.errors import unwarned, warn
from scalecat.features.embedded import Embedder
from scalecat.features.fitting import Features
from scalecat.features.texts import Texts
from scalecat.features.views import EMBEDDED, Views
from scalecat.labels.table import LabelTable
from scalecat.labels.targets import TooFewClasses, entries_of
from scalecat.learn.base import Learner, Part
from scalecat.learn.repeats import Repeats
from scalecat.learn.sequel import Sequel
from scalecat.learn.sequel.constants import SHORT
from scalecat.learn.sequel.model import Cascade
from scalecat.runtime.blocks import held_blocks, stack
from scalecat.runtime.execute import in_this_thread
from scalecat.runtime.matrices import Matrix
from scalecat.scored.answers import has_known_terms
from scalecat.store.hashing import hash_strings
from scalecat.text.documents import as_strings
from scalecat.web.jobs import error_in_words
from scalecat.web.sample import Labelled, Sample
from scalecat.web.snapshot import Fit, LearningProgress, Snapshot, useful_order

POOL = 3000  # the sample's first documents, which the learner has as its pool
ROUNDS = 2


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
