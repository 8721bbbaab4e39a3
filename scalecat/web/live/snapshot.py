"""What one fit says. A snapshot never changes, so any thread may ask it while the next is being made."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from scalecat.errors import ScalecatError
from scalecat.features.views import TERMS
from scalecat.labels.levels import stands_for
from scalecat.labels.no_answer import NO_ANSWER
from scalecat.labels.spelling import plain
from scalecat.learn.explain import deciding_terms
from scalecat.learn.outcome import decide
from scalecat.scored.answers import has_known_terms
from scalecat.web.live.drawing import Document, Labelled
from scalecat.web.live.fitting import Fit
from scalecat.web.live.progress import LearningProgress
from scalecat.web.live.queue import likeness_to, non_answers
from scalecat.web.live.sample import Sample

FEWEST_FOR_ESTIMATE = 3  # labels of a class
MOST_LONE = 0.1  # the share of labels that are alone in their class. It estimates the share of unfound classes (Good)
LEAST_OTHER = 0.05  # the share of labels that must be of --other before it is suggested


class Guess(NamedTuple):
    ranked: list[tuple[str, float]]  # all classes with their probabilities, the likeliest first
    suggested: list[str]  # what Enter accepts


class ClassProgress(NamedTuple):
    labels: int
    estimate: int | None  # documents of the whole pile, by the model's predictions. Only an audit corrects it


def _classes_of(given: Labelled, fit: Fit, probabilities: np.ndarray) -> np.ndarray:
    """Which classes a labelled document has. A parent alone means the likeliest within it, and `(no answer)` none."""
    if fit.learner.multi_label or set(given.labels) <= set(fit.classes):
        return np.array([name in given.labels for name in fit.classes])
    within = stands_for(given.labels, fit.classes)[0]
    return within & (np.arange(len(within)) == np.where(within, probabilities, -1).argmax())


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
            examples = [given.text for given in self.labels.values() if label in given.labels]
            scores = likeness_to(self.sample, examples or [label])
        return self.useful[np.argsort(-scores[self.useful], kind="stable")]

    def _suspects(self) -> Iterable[Document]:
        """Labels that look wrong when held out, then those that the model contradicts though it has seen them."""
        if self.fit is None:
            return []
        outcome, ids = decide(self.fit.of_labelled, multi_label=self.fit.learner.multi_label), list(self.labels)
        differs = [self._differs(self.labels[id_], *own) for id_, *own in zip(ids, self.fit.of_labelled, outcome.given)]
        contradicted = [at for at in np.argsort(-outcome.confidence, kind="stable") if differs[at]]
        suspects = (ids[at] for at in dict.fromkeys([*self.fit.slips, *contradicted]))
        return (Document(id_, self.labels[id_].text) for id_ in suspects if self._doubt(id_) is not None)

    def _differs(self, given: Labelled, probabilities: np.ndarray, decided: np.ndarray) -> bool:
        assert self.fit is not None
        is_answer = NO_ANSWER not in map(plain, given.labels)
        return is_answer and bool((decided != _classes_of(given, self.fit, probabilities)).any())

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {id_: at for at, id_ in enumerate(self.labels)}

    def _doubt(self, id_: str) -> np.ndarray | None:
        """The probabilities that speak against a label, if any do. A model that has seen a label mostly repeats it."""
        assert self.fit is not None
        at = self._positions[id_]
        for probabilities in (self.fit.held_out.get(at), self.fit.of_labelled[at]):
            if probabilities is not None:
                decided = decide(probabilities[None], multi_label=self.fit.learner.multi_label).given[0]
                if self._differs(self.labels[id_], probabilities, decided):
                    return probabilities
        return None

    def _text(self, id_: str) -> str | None:
        found = self.labels.get(id_) or self.sample.document(id_)
        return found.text if found else None

    def guess(self, id_: str) -> Guess:
        """Empty without a model, and for an unknown id."""
        if self.fit is None or (text := self._text(id_)) is None:
            return Guess([], [])
        if id_ in self.labels:
            doubt = self._doubt(id_)
            probabilities = self.fit.of_labelled[self._positions[id_]] if doubt is None else doubt
        elif text in self.sample.row_of_text:
            probabilities = self.fit.of_sample[self.sample.row_of_text[text]]
        else:
            return Guess([], [])
        given = decide(probabilities[None], multi_label=self.fit.learner.multi_label).given[0]
        order, classes = np.argsort(-probabilities, kind="stable"), self.fit.classes
        suggested = [classes[c] for c in order if given[c]]
        if suggested == [self.sample.other] and id_ not in self.labels and not self._other_is_common:
            suggested = [classes[order[1]]]
        return Guess([(classes[c], float(probabilities[c])) for c in order], suggested)

    @cached_property
    def _other_is_common(self) -> bool:
        """The queue seeks what is unlike all labels. To the model that looks like a stranger, in any pile."""
        count = sum(self.sample.other in given.labels for given in self.labels.values())
        return count > LEAST_OTHER * len(self.labels)

    def words(self, id_: str, label: str) -> list[str]:
        """The terms of a document that speak most for a class."""
        if self.fit is None or label not in self.fit.classes or (text := self._text(id_)) is None:
            return []
        tfidf, code = self.sample.viewer.tfidf, np.array([self.fit.classes.index(label)])
        score = self.fit.learner.block_probabilities(tfidf.no_rows())
        return list(map(str, deciding_terms(self.sample.views_of([text])[TERMS], score, tfidf.terms_, code)[0]))

    def progress(self) -> dict[str, ClassProgress]:
        """For each class that has a label or that the model knows."""
        counts = dict.fromkeys(self.fit.classes if self.fit else [], 0)
        for given in self.labels.values():
            for name in given.labels:
                counts[name] = counts.get(name, 0) + 1
        sizes: dict[str, int] = {}
        # The documents of classes that are not found yet would be counted for the others.
        if self.fit and [counts[name] for name in self.fit.classes].count(1) <= MOST_LONE * len(self.labels):
            predicted = decide(self.fit.of_sample, multi_label=self.fit.learner.multi_label).given
            predicted[non_answers(self.sample)] = False
            if not self.fit.uses_encoder:  # only an encoder reads unknown words
                predicted[~has_known_terms(self.sample.views)] = False
            for given in self.labels.values():  # a label holds for all copies of its text
                if (row := self.sample.row_of_text.get(given.text)) is not None:
                    predicted[row] = _classes_of(given, self.fit, self.fit.of_sample[row])
            for name, size in zip(self.fit.classes, self.sample.pile_size * self.sample.shares @ predicted):
                if counts[name] >= FEWEST_FOR_ESTIMATE:
                    sizes[name] = round(float(f"{size:.2g}"))  # more digits would claim too much
        return {name: ClassProgress(count, sizes.get(name)) for name, count in sorted(counts.items())}
