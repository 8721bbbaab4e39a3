"""An audit that is answered one document at a time. Its figures are those that `count --audit` gives."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, takewhile, zip_longest
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from scalecat.api.measuring import AUDIT_SIZE, Counting
from scalecat.api.predicting import scored_pile
from scalecat.api.session import model_for
from scalecat.errors import ScalecatError, unwarned
from scalecat.scored.audit.coverage import find_coverage
from scalecat.scored.audit.estimates import FEWEST
from scalecat.scored.audit.sample import Learnt
from scalecat.scored.audit.sampling import draw_sheet
from scalecat.scored.audit.sheets import Audit, Draw, answered, fewest_answers, find_audit
from scalecat.scored.counts import Counts
from scalecat.scored.pile import ScoredPile
from scalecat.sources.label_sets import stored_set
from scalecat.store.versions import kind_of
from scalecat.web.live.background import BackgroundJob
from scalecat.web.live.pile_jobs import PileJobs

Answers = Mapping[str, Sequence[str]]  # labels by id


class Count(NamedTuple):
    label: str
    documents: int
    low: int  # of the 90% interval
    high: int


class Drawn(NamedTuple):
    id: str
    text: str
    design: str


def _rows_of(audit: Audit, sheets: list[tuple[str, pa.Table]], pile: ScoredPile) -> list[Drawn]:
    """With the pile's ids and texts, whatever a spreadsheet did to them. Only a document that is gone keeps its own."""
    entries = audit.entries
    rows = np.array([max(entry.row, 0) for entry in entries])
    ids, texts = pile.documents_at(rows)
    on_sheet = {row["id"]: row["text"] for _, sheet in sheets for row in sheet.to_pylist()}
    for at, entry in enumerate(entries):
        if entry.row < 0:
            ids[at], texts[at] = entry.id, on_sheet[entry.id]
    return [Drawn(id_, text, entry.design.cell()) for entry, id_, text in zip(entries, ids, texts)]


class AuditJob(BackgroundJob):
    def __init__(self, jobs: PileJobs) -> None:
        super().__init__()
        self.jobs = jobs
        self.documents: list[Drawn] = []  # in the order in which they must be answered
        self._found: tuple[Counting, Counts, list[Drawn]] | None = None

    def start(self, name: str, sheet: pa.Table) -> bool:
        """Go on with the sheet `name`, and draw more rows if it is full. One without answers gets a new model."""
        return self._start(partial(self._draw, name, sheet))

    def _draw(self, name: str, sheet: pa.Table) -> None:
        path, sheets = self.jobs.audit_model, [(name, sheet)]
        if sheet["label"].null_count == len(sheet):
            self.documents, self._found, sheets = [], None, []
        if not sheets or kind_of(path) != "model":
            self.jobs.train(path)
        model = model_for(path, self.jobs.running)
        with self.jobs.reading_pile() as corpus:
            pile = scored_pile(model, corpus)
            if not sheets or sheet["label"].null_count == 0:
                more = draw_sheet(pile, len(sheet) * len(sheets) + AUDIT_SIZE, 0, find_coverage(pile.texts.hashes, []))
                sheets.append((name, more))
            audit = find_audit(sheets, pile)
            documents = _rows_of(audit, sheets, pile)
            counting = Counting(pile, audit, Learnt.of(audit, pile.predictor, model.held_out_))
            found = pile.ask("count", counts=counting.question)["counts"]
        if len({own.id for own in documents}) < len({entry.row for entry in audit.entries}):
            raise ScalecatError("Documents of the audit share an id. Name a column of unique ids with --id-column.")
        self._found, self.documents = (counting, found, documents), documents

    def counts(self, answers: Answers) -> tuple[list[Count] | None, str | None]:
        """The counts so far, and a note. Only answers before the first gap count: a gap would bias the figures."""
        if self._found is None:
            return None, None
        counting, found, documents = self._found
        assert counting.audit is not None
        multi_label, ids = counting.pile.predictor.classes.multi_label, iter(own.id for own in documents)
        draws: list[Draw] = []
        for draw in counting.audit.draws:
            first = takewhile(answers.__contains__, [next(ids) for _ in draw])
            labels = [stored_set(answers[id_]) if multi_label else answers[id_][0] for id_ in first]
            draws.append([replace(entry, label=label) for entry, label in zip_longest(draw, labels)])
        counted = {own.id for own, entry in zip(documents, chain(*draws)) if entry.label is not None}
        note = None
        if later := len({own.id for own in documents if own.id in answers} - counted):
            note = f"An earlier document has no answer yet, so {later:,} of the answers do not count so far."
        if len(counted) < (fewest := min(map(fewest_answers, draws), default=FEWEST)):
            return None, note or f"The counts appear after {fewest} answers."
        try:
            with unwarned():  # a class that only the audit has is shown as a row of its own
                audit = answered(replace(counting.audit, draws=draws), multi_label)
                rows = replace(counting, audit=audit).figures(found)["totals"]
        except ScalecatError as error:
            return None, str(error)
        counts = [Count(row["label"], row["count"], row["low"], row["high"]) for row in rows if row["low"] is not None]
        return counts or None, note
