"""Finish and Audit: long work on the whole corpus, in the background, with a state that a page can show."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from itertools import takewhile, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from scalecat.api.inputs import Opened
from scalecat.api.measuring import prepare_count
from scalecat.api.predicting import scored_pile
from scalecat.api.session import Session, model_for
from scalecat.errors import ScalecatError, remembered_warnings, unwarned, without_tokens
from scalecat.report.counts import Counts
from scalecat.runtime.progress import watching
from scalecat.scored.audit.design import find_coverage
from scalecat.scored.audit.estimates import FEWEST
from scalecat.scored.audit.sampling import AUDIT_SIZE, draw
from scalecat.scored.audit.sheets import Audit, fewest_answers, find_audit
from scalecat.scored.counts import Counting, Tallies
from scalecat.scored.pile import ScoredPile
from scalecat.sources.label_sets import stored_set
from scalecat.store.faults import explain
from scalecat.store.versions import kind_of
from scalecat.web.labels_file import beside
from scalecat.web.live.pile_jobs import Made, PileJobs

_one_at_a_time = threading.Lock()  # a job may start a cluster, and a process has one current cluster


def in_words(error: BaseException) -> str:
    if isinstance(error, ScalecatError):
        return str(error)
    return without_tokens(str(explain(error) or f"{type(error).__name__}: {error}"))


class JobState(NamedTuple):
    status: str = "idle"  # or "running", "done", "failed"
    stage: str | None = None
    done: int = 0
    total: int = 0
    error: str | None = None
    left: str | None = None  # the time, if the stage is long


class BackgroundJob:
    def __init__(self, made: Made) -> None:
        self._made = made
        self.state = JobState()
        self._context = copy_context()  # a new thread would know neither of --force nor of the terminal's watcher
        self._thread: threading.Thread | None = None

    def wait(self, timeout: float | None = None) -> JobState:
        if self._thread:
            self._thread.join(timeout)
        return self.state

    def _start(self, work: Callable[[], None]) -> bool:
        """False, and nothing happens, if it is running already."""
        if self.state.status == "running":
            return False
        self.state = JobState("running", "start")
        self._thread = threading.Thread(target=self._context.copy().run, args=(self._do, work), daemon=True)
        self._thread.start()
        return True

    def _do(self, work: Callable[[], None]) -> None:
        try:
            with _one_at_a_time, watching(self._watch):
                work()
            self.state = JobState("done")
        except (Exception, SystemExit) as error:  # whatever it is, the page must not wait for ever
            self.state = JobState("failed", error=in_words(error))

    def _watch(self, event: dict[str, Any]) -> None:
        if "stage" in event:
            self.state = JobState("running", event["stage"], event["done"], event["total"], left=event["left"])


class FinishJob(BackgroundJob):
    """Trains on the whole corpus, and writes the model, the predictions and the report where `jobs` says."""

    def start(self, jobs: PileJobs, model_mark: str, mark: str) -> bool:
        return self._start(partial(self._finish, jobs, model_mark, mark))

    def _finish(self, jobs: PileJobs, model_mark: str, mark: str) -> None:
        self._made.note("finish", None)  # a failure halfway would leave files that do not belong together
        self._made.train(jobs, model_mark)
        with remembered_warnings() as warned:
            jobs.predict()
            jobs.write_report()
        self._made.note("finish", mark, [*self._made.warnings("model"), *warned])


class SheetRow(NamedTuple):
    id: str
    text: str
    design: str


def _rows_of(audit: Audit, sheet: pa.Table, pile: ScoredPile) -> list[SheetRow]:
    """With the corpus's ids and texts, whatever a spreadsheet did to them. A document that is gone keeps its own."""
    entries = audit.entries
    ids, texts = pile.documents_at(np.array([max(entry.row, 0) for entry in entries]))
    on_sheet = dict(zip(sheet["id"].to_pylist(), sheet["text"].to_pylist()))
    for at, entry in enumerate(entries):
        if entry.row < 0:
            ids[at], texts[at] = entry.id, on_sheet[entry.id]
    return [SheetRow(id_, text, entry.design.cell()) for entry, id_, text in zip(entries, ids, texts)]


def _with_designs(jobs: PileJobs, name: str, sheet: pa.Table, opened: Opened) -> pa.Table:
    """The page of release 0.2 wrote no `design`, and kept the model of the draw instead. That model gives it."""
    path = beside(jobs.labels_file, "audit-model")
    if sheet["design"].null_count < len(sheet) or kind_of(path) != "model":
        return sheet
    pile = scored_pile(model_for(path, jobs.running), opened.documents)
    audit = find_audit([(name, sheet)], pile)
    rows = [row._asdict() | {"label": entry.label} for row, entry in zip(_rows_of(audit, sheet, pile), audit.entries)]
    return pa.Table.from_pylist(rows, sheet.schema)


def _extended(name: str, sheet: pa.Table, pile: ScoredPile, opened: Opened) -> pa.Table:
    """More rows: of the documents that no draw covers, or else of all. The same model goes on with the same draw."""
    coverage = find_audit([(name, sheet)] if len(sheet) else [], pile, opened.source_starts).coverage
    if not coverage.rest.documents:
        coverage = find_coverage(pile.texts.hashes, [])
    drawn = draw(pile, len(sheet) + AUDIT_SIZE, 0, coverage).sheet
    is_new = ~np.isin(drawn["design"].to_pylist(), sheet["design"].to_pylist())
    return pa.concat_tables([sheet, drawn.filter(is_new)[:AUDIT_SIZE].cast(sheet.schema)])


class AuditJob(BackgroundJob):
    """An audit that is answered one document at a time. It makes the pass of `count` once, and keeps its tallies."""

    def __init__(self, made: Made) -> None:
        super().__init__(made)
        self.documents: list[SheetRow] = []  # in the order drawn
        self.mark: str | None = None  # of the labels that the figures' model has learnt
        self.new_documents = 0
        self._counted: tuple[Counting, Tallies, list[SheetRow]] | None = None

    def start(self, jobs: PileJobs, mark: str, name: str, sheet: pa.Table, more: bool) -> bool:
        """Measure the present model with the sheet `name`. `more` draws rows, in place of a sheet without answers."""
        if more and sheet["label"].null_count == len(sheet):
            sheet = sheet[:0]
        return self._start(partial(self._measure, jobs, mark, name, sheet, more or len(sheet) == 0))

    def _measure(self, jobs: PileJobs, mark: str, name: str, sheet: pa.Table, more: bool) -> None:
        self._made.train(jobs, mark)
        output, columns = beside(jobs.labels_file, "pile"), jobs.group_by.columns
        job = Session("count", jobs.running, jobs.pile, output, jobs.model, use_labels=False, columns=columns)
        with job.opened() as opened:
            pile, counting = prepare_count(job.model, opened, jobs.group_by)
            if len(sheet):
                sheet = _with_designs(jobs, name, sheet, opened)
            if more:
                sheet = _extended(name, sheet, pile, opened)
            audit = find_audit([(name, sheet)], pile, opened.source_starts)
            documents = _rows_of(audit, sheet, pile)
            counting = counting.with_audit(audit, job.model.held_out_)
            tallies = pile.ask("count", tallies=counting.tally)["tallies"]
        if len({row.id for row in documents}) < len({entry.row for entry in audit.entries}):
            raise ScalecatError("Documents of the audit share an id. Name a column of unique ids with --id-column.")
        self.new_documents, self.mark = audit.coverage.rest.documents, mark
        self._counted, self.documents = (counting, tallies, documents), documents

    def counted(
        self, answers: Mapping[str, Sequence[str]], compare: Sequence[str] | None = None
    ) -> tuple[Counts | None, str | None]:
        """The figures so far, and a note. Only answers before the first gap count: a gap would bias the figures."""
        if self._counted is None:
            return None, None
        counting, tallies, documents = self._counted
        assert counting.audit is not None
        ids, draws, used = iter(row.id for row in documents), [], set()
        for entries in counting.audit.draws:
            first = list(takewhile(answers.__contains__, [next(ids) for _ in entries]))
            labels = [
                stored_set(answers[id_]) if counting.predictor.classes.multi_label else answers[id_][0] for id_ in first
            ]
            draws.append([replace(entry, label=label) for entry, label in zip_longest(entries, labels)])
            used.update(first)
        note = None
        if later := len({row.id for row in documents if row.id in answers} - used):
            note = f"An earlier document has no answer yet, so {later:,} of the answers do not count so far."
        if len(used) < (fewest := min(map(fewest_answers, draws), default=FEWEST)):
            return None, note or f"The figures appear after {fewest} answers."
        try:
            group_by = replace(counting.group_by, compare=compare or counting.group_by.compare)
            counting = replace(counting, audit=replace(counting.audit, draws=draws), group_by=group_by)
            with unwarned():  # A class that only the audit has is shown as a row of its own.
                return Counts(**counting.figures(tallies)), note
        except ScalecatError as error:
            return None, str(error)
