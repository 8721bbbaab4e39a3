"""Audit and Finish as the page shows them. The audit's figures are those of `count`, after each answer."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import xxhash
from sklearn.base import clone

from scalecat.api.command_lines import with_audit_command
from scalecat.api.inputs import Opened
from scalecat.api.measuring import prepare_count
from scalecat.api.predicting import scored_pile
from scalecat.api.session import model_for
from scalecat.errors import ScalecatError, unwarned
from scalecat.report.counts import (
    Counts,
    accuracy_in_words,
    change_rows,
    changes_in_words,
    chief_groups,
    count_cells,
    grouping_in_words,
    largest_first,
    plan_in_words,
    shares_by_group,
)
from scalecat.scored.audit.design import find_coverage
from scalecat.scored.audit.estimates import FEWEST
from scalecat.scored.audit.sampling import AUDIT_SIZE, draw
from scalecat.scored.audit.sheets import Audit, begun_draws, fewest_answers, find_audit
from scalecat.scored.counts import Counting, Tallies
from scalecat.scored.pile import ScoredPile
from scalecat.store.versions import kind_of
from scalecat.web.answers import Answers
from scalecat.web.guards import Query
from scalecat.web.jobs import BackgroundJob, CorpusJobs, Made
from scalecat.web.labels_file import AuditSheet, beside
from scalecat.web.lists import Json, shown_for_audit

SHOWN_GROUPS = 12
OFFERED_GROUPS = 200  # to compare
AHEAD = 20  # documents of the audit that the page gets at a time


def _sheet_of(audit: Audit, sheet: pa.Table, scored: ScoredPile) -> pa.Table:
    """With the corpus's ids and texts, whatever a spreadsheet did to them. A document that is gone keeps its own."""
    entries = audit.entries
    ids, texts = scored.documents_at(np.array([max(entry.row, 0) for entry in entries]))
    on_sheet = dict(zip(sheet["id"].to_pylist(), sheet["text"].to_pylist()))
    for at, entry in enumerate(entries):
        if entry.row < 0:
            ids[at], texts[at] = entry.id, on_sheet[entry.id]
    labels, designs = [entry.label for entry in entries], [entry.design.cell() for entry in entries]
    return pa.table([ids, texts, labels, designs], schema=sheet.schema)


def _with_designs(jobs: CorpusJobs, name: str, sheet: pa.Table, opened: Opened) -> pa.Table:
    """The page of release 0.2 wrote no `design`, and kept the model of the draw instead. That model gives it."""
    path = beside(jobs.labels_file, "audit-model")
    if sheet["design"].null_count < len(sheet) or kind_of(path) != "model":
        return sheet
    scored = scored_pile(model_for(path, jobs.running), opened.documents)
    return _sheet_of(find_audit([(name, sheet)], scored), sheet, scored)


def _extended(name: str, sheet: pa.Table, scored: ScoredPile, opened: Opened) -> pa.Table:
    """More rows: of the documents that no draw covers, or else of all. The same model goes on with the same draw."""
    coverage = find_audit([(name, sheet)] if len(sheet) else [], scored, opened.source_starts).coverage
    if not coverage.rest.documents:
        coverage = find_coverage(scored.texts.hashes, [])
    drawn = draw(scored, len(sheet) + AUDIT_SIZE, 0, coverage).sheet
    is_new = ~np.isin(drawn["design"].to_pylist(), sheet["design"].to_pylist())
    return pa.concat_tables([sheet, drawn.filter(is_new)[:AUDIT_SIZE].cast(sheet.schema)])


@dataclass(frozen=True, eq=False)
class Measured:
    """The pass of `count`, which reads no answer. So the figures can follow the answers without another."""

    sheet: pa.Table  # in the order drawn
    new_documents: int  # that no draw covers
    # By the number of rows that count: all, and those of the draws that were begun.
    passes: dict[int, tuple[Counting, Tallies]]

    @classmethod
    def of(cls, jobs: CorpusJobs, name: str, sheet: pa.Table, more: bool) -> "Measured":
        """The saved model on the sheet `name`. `more` draws rows, in place of a sheet without answers."""
        if more and sheet["label"].null_count == len(sheet):
            sheet = sheet[:0]
        session = jobs.counting_session(jobs.model)
        with session.opened() as opened:
            scored, counting = prepare_count(session.model, opened, jobs.group_by)
            if len(sheet):
                sheet = _with_designs(jobs, name, sheet, opened)
            if more or len(sheet) == 0:
                sheet = _extended(name, sheet, scored, opened)
            audit = find_audit([(name, sheet)], scored, opened.source_starts)
            drawn, audits = _sheet_of(audit, sheet, scored), {"whole": audit}
            with unwarned():
                if len(begun := begun_draws(name, drawn)) < len(drawn):
                    audits["begun"] = find_audit([(name, begun)], scored, opened.source_starts)
            countings = {key: counting.with_audit(each, session.model.held_out_) for key, each in audits.items()}
            tallies = scored.ask("count", **{key: each.tally for key, each in countings.items()})
        if len(drawn["id"].unique()) < len({entry.row for entry in audit.entries}):
            raise ScalecatError("Documents of the audit share an id. Name a column of unique ids with --id-column.")
        passes = {len(audits[key].entries): (countings[key], tallies[key]) for key in audits}
        return cls(drawn, audit.coverage.rest.documents, passes)

    def counted(self, sheet: pa.Table, compare: Sequence[str] | None = None) -> Counts:
        """What `count` gives for the sheet as it is now. Raises what that would."""
        with unwarned():  # A class that only the audit has is shown as a row of its own.
            counting, tallies = self.passes.get(len(begun_draws("", sheet)), self.passes[len(self.sheet)])
            assert counting.audit is not None
            labels = dict(zip(sheet["design"].to_pylist(), sheet["label"].to_pylist()))
            draws = [
                [replace(row, label=labels.get(row.design.cell())) for row in rows] for rows in counting.audit.draws
            ]
            if sheet["label"].is_valid().to_numpy().sum() < (fewest := min(map(fewest_answers, draws), default=FEWEST)):
                raise ScalecatError(f"The figures appear after {fewest} answers.")
            group_by = replace(counting.group_by, compare=compare or counting.group_by.compare)
            counting = replace(counting, audit=replace(counting.audit, draws=draws), group_by=group_by)
            return Counts(**counting.figures(tallies))


def _groups(counted: Counts) -> Json:
    groups = chief_groups(counted, SHOWN_GROUPS)
    return {
        "by": grouping_in_words(counted),
        "total": len(counted.groups),
        "names": [group["group"] for group in chief_groups(counted, OFFERED_GROUPS)],
        "header": ["class", *(group["group"] for group in groups)],
        "rows": shares_by_group(counted, groups),
    }


def audit_figures(counted: Counts) -> Json:
    changes = None
    if counted.changes:
        changes = {"compared": counted.compared, "words": list(changes_in_words(counted))}
        changes |= change_rows(counted)._asdict()
    return {
        "counts": [{**row, "cells": count_cells(row)[:4]} for row in largest_first(counted.totals)],
        "accuracy": accuracy_in_words(counted["audit"]),
        "plan": " ".join(plan_in_words(counted)),
        "groups": _groups(counted) if counted.by else None,
        "changes": changes,
    }


def _digest(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(value).encode())


class Results:
    """A result carries a mark of all that it was made from, and is stale once that differs from the present one."""

    def __init__(self, answers: Answers, audit: AuditSheet, jobs: CorpusJobs) -> None:
        self.answers, self.sample, self.audit = answers, answers.sample, audit
        self._jobs = replace(jobs, has_source_labels=bool(self.sample.source_labels))
        self.made, self.finishing, self.auditing = Made(jobs), BackgroundJob(), BackgroundJob()
        self._fixed_mark, self._labels_mark = jobs.mark(), (-1, "")
        self._measured: Measured | None = None
        self._measured_mark: str | None = None
        self._adopted: Measured | None = None  # whose draw the sheet has
        self._figures: tuple[object, Json] = (None, {})

    def jobs(self) -> CorpusJobs:
        """`train` finds the page's changes to --classes beside the labels file, so that must exist."""
        if self.sample.descriptions != self.answers.described and not self.answers.file.file.content:
            self.answers.file.change(list, even_if_empty=True)
        settings = clone(self._jobs.settings).set_params(rename=self.sample.rename)
        return replace(self._jobs, settings=settings, audit_sheet=self.audit.name if self.answers.audited else None)

    def _model_mark(self) -> str:
        if self._labels_mark[0] != self.answers.version:
            labels = sorted((key, *labelled) for key, labelled in self.answers.labels.items())
            self._labels_mark = self.answers.version, _digest([self._fixed_mark, labels, self.sample.descriptions])
        return self._labels_mark[1]

    def _finish_mark(self) -> str:
        return _digest([self._model_mark(), sorted(self.answers.audited.items()), self._jobs.group_by])

    def _prepare(self) -> CorpusJobs:
        """The jobs read files, which must say what the page shows."""
        self.answers.file.change(list)
        self.answers.sync()
        return self.jobs()

    def start_audit(self, more: bool) -> Json:
        """Bring the audit up to date with the labels. With `more`, or without a sheet, it draws documents too."""
        jobs = self._prepare()
        self.audit.refresh()
        mark, sheet = self._model_mark(), self.audit.table(self.answers.cells.stored)

        def measure() -> None:
            self.made.train(jobs, mark)
            self._measured = Measured.of(jobs, self.audit.name, sheet, more)
            self._measured_mark = mark

        self.auditing.start(measure)
        return self.audit_state(Query({}))

    def audit_state(self, query: Query) -> Json:
        job, measured = self.auditing.state, self._measured  # the state first, since a job sets it last
        answers, problem = self.answers, None
        try:
            if measured and measured is not self._adopted:
                self.audit.adopt(measured.sheet)
                self._adopted = measured
        except ScalecatError as error:
            problem = error
        problem = answers.sync().get(self.audit.name, problem)
        texts, is_current = self.audit.texts(), job.status == "done" and self._measured_mark == self._model_mark()
        waiting = [id for id in dict.fromkeys([*self.audit.gaps(), *texts]) if id not in answers.audited]
        jobs = self._jobs
        if jobs.group_by.columns and query.text("from") and query.text("from") != query.text("to"):
            jobs = replace(jobs, group_by=replace(jobs.group_by, compare=(query.text("from"), query.text("to"))))
        return {
            **job._asdict(),
            "status": "ready" if is_current else "stale" if job.status == "done" else job.status,
            "error": job.error or (problem and str(problem)),
            "answered": len(answers.audited),
            "drawn": len(texts),
            "documents": shown_for_audit(answers, texts, waiting[:AHEAD]),
            "file": self.audit.name,
            "command": jobs.count_command(self.audit.name),
            "warnings": self.made.warnings("model") if is_current else [],
            **(self._audit_figures(measured, jobs) if is_current and measured else {"counts": None, "note": None}),
        }

    def _audit_figures(self, measured: Measured, jobs: CorpusJobs) -> Json:
        if self._figures[0] != (key := (self.audit.version, measured, jobs.group_by)):
            figures: Json = {"counts": None, "note": None, "new": measured.new_documents}
            try:
                counted = measured.counted(self.audit.table(self.answers.cells.stored), jobs.group_by.compare)
                figures |= audit_figures(with_audit_command(counted, [jobs.model], jobs.corpus))
            except ScalecatError as error:
                figures["note"] = str(error)
            self._figures = key, figures
        return self._figures[1]

    def finish(self) -> Json:
        self.finishing.start(partial(self.made.finish, self._prepare(), self._model_mark(), self._finish_mark()))
        return self.finish_state()

    def downloads(self) -> dict[str, str]:
        """Paths by the names that the page asks for."""
        paths = {}
        if self.made.mark("finish"):
            paths = {"predictions.csv": self._jobs.predictions, "report.html": self._jobs.report}
        paths["labels.csv"] = self.answers.file.name
        return {name: path for name, path in paths.items() if os.path.isfile(path)}

    def finish_state(self) -> Json:
        state, names = self.finishing.state, self.downloads()
        if state.status in ("idle", "done"):  # the results may be those of an earlier start
            state = state._replace(status="done" if {"predictions.csv", "report.html"} <= names.keys() else "idle")
        is_done = state.status == "done"
        return {
            **state._asdict(),
            "stale": is_done and self.made.mark("finish") != self._finish_mark(),
            "warnings": self.made.warnings("finish") if is_done else [],
            "downloads": [{"name": name, "url": f"/download/{name}"} for name in names if is_done],
            "commands": self.commands(),
        }

    def commands(self) -> list[str]:
        """Empty while the labels file that they name cannot be written. Finish says why."""
        try:
            return self.jobs().finish_commands()
        except ScalecatError:
            return []
