"""An audit that is answered one document at a time. Its figures are those that `count --audit` gives."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from scalecat.api.categorizer import Categorizer
from scalecat.api.counting import AUDIT_SIZE
from scalecat.api.predicting import records_of
from scalecat.errors import ScalecatError, unwarned
from scalecat.scored.audit.estimates import FEWEST
from scalecat.scored.audit.figures import Audit, figures
from scalecat.scored.audit.pile import Drawn, Pile
from scalecat.sources.label_sets import stored_set
from scalecat.store.versions import kind_of
from scalecat.web.live.background import BackgroundJob
from scalecat.web.live.drawing import Document
from scalecat.web.live.pile_jobs import PileJobs

Answers = Mapping[str, Sequence[str]]  # labels by id


class Count(NamedTuple):
    label: str
    documents: int
    low: int  # of the 90% interval
    high: int


class AuditJob(BackgroundJob):
    def __init__(self, jobs: PileJobs) -> None:
        super().__init__()
        self.jobs = jobs
        self.documents: list[Document] = []  # in the order in which they must be answered
        self._found: tuple[Pile, Drawn] | None = None

    def start(self, answers: Answers) -> bool:
        """Draw an audit, or extend it. Without `answers` its model is trained anew; with any, it stays as it was."""
        return self._start(partial(self._draw, set(answers)))

    def _draw(self, answered: set[str]) -> None:
        path = self.jobs.audit_model
        if not answered:
            self.documents, self._found = [], None
            self.jobs.train(path)
        elif kind_of(path) != "model":
            raise ScalecatError(
                f"The audit's answers belong to the model {path}, which is gone. Put it back, or move the audit's "
                "sheet away to begin a new audit."
            )
        model, size = Categorizer.load(path), AUDIT_SIZE * (1 + len(answered) // AUDIT_SIZE)
        model.cache = self.jobs.running.cache
        with self.jobs.reading_pile() as corpus:
            pile = model._pile(corpus, records_of(corpus))
            drawn = pile.draw(size + 1, seed=0)
        documents = list(map(Document, drawn.ids[:size], drawn.texts[:size]))
        if len({document.id for document in documents}) < len(documents):
            raise ScalecatError("Documents of the audit share an id. Name a column of unique ids with --id-column.")
        if not answered <= {document.id for document in documents}:
            raise ScalecatError(
                f"The audit's answers are not of these documents and the model {path}. Give the sources that it was "
                "drawn from, unchanged, or move the audit's sheet away to begin a new audit."
            )
        self._found, self.documents = (pile, drawn), documents

    def counts(self, answers: Answers) -> tuple[list[Count] | None, str | None]:
        """The counts so far, and a note. Only answers before the first gap count: a gap would bias the figures."""
        if self._found is None:
            return None, None
        pile, drawn = self._found
        first = [answers[id_] for id_ in takewhile(answers.__contains__, (own.id for own in self.documents))]
        note = None
        if later := sum(document.id in answers for document in self.documents) - len(first):
            note = f"An earlier document has no answer yet, so {later:,} of the answers do not count so far."
        if len(first) < (fewest := min(FEWEST, pile.total.documents)):
            return None, note or f"The counts appear after {fewest} answers."
        labels = [stored_set(names) if pile.judge.multi_label else names[0] for names in first]
        with unwarned():  # a class that only the audit has is shown as a row of its own
            rows = figures(pile, Audit.of(pile, drawn, labels), None, None)["totals"]
        counts = [Count(row["label"], row["count"], row["low"], row["high"]) for row in rows if row["low"] is not None]
        return counts or None, note
