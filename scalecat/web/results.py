"""The jobs on the whole corpus, Audit and Finish, and the files that they give."""

import os
from dataclasses import replace

import pyarrow as pa
import xxhash
from sklearn.base import clone

from scalecat.api.command_lines import with_audit_command
from scalecat.errors import ScalecatError
from scalecat.outputs.tables import table_kind, write_tables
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
from scalecat.web.answers import Answers
from scalecat.web.auditing import AuditSheet
from scalecat.web.guards import Query
from scalecat.web.labels_file import beside
from scalecat.web.lists import Json, shown_for_audit
from scalecat.web.live import AuditJob, FinishJob, Made, PileJobs
from scalecat.web.live.background import SheetRow

SHOWN_GROUPS = 12
OFFERED_GROUPS = 200  # to compare
AHEAD = 20  # documents of the audit that the page gets at a time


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

    def __init__(self, answers: Answers, audit: AuditSheet, jobs: PileJobs) -> None:
        self.answers, self.sample, self.audit, self._jobs = answers, answers.sample, audit, jobs
        self.made = Made(jobs)
        self.finishing, self.auditing = FinishJob(self.made), AuditJob(self.made)
        self._fixed_mark = jobs.mark()
        self._labels_mark = (-1, "")
        self._described = answers.described  # as the file of --classes in the commands has them
        self._adopted: list[SheetRow] = self.auditing.documents
        self._figures: tuple[object, Json] = (None, {})

    def jobs(self) -> PileJobs:
        """With today's classes. A changed table of --classes is written beside the labels."""
        descriptions, settings = self.sample.descriptions, clone(self._jobs.settings)
        if descriptions != self.answers.described:
            path = beside(self.answers.file.name, "classes.csv")
            if descriptions and (descriptions != self._described or not os.path.exists(path)):
                table = pa.table(list(zip(*descriptions)), names=["label", "text"])
                write_tables(path, [table], kind=table_kind(table.column_names))
                self._described = descriptions
            settings.set_params(classes=path if descriptions else None)
        sheet = self.audit.name if self.answers.audited else None
        return replace(self._jobs, settings=settings.set_params(rename=self.sample.rename), audit_sheet=sheet)

    def _model_mark(self) -> str:
        if self._labels_mark[0] != self.answers.version:
            labels = sorted((key, *labelled) for key, labelled in self.answers.labels.items())
            self._labels_mark = self.answers.version, _digest([self._fixed_mark, labels, self.sample.descriptions])
        return self._labels_mark[1]

    def _finish_mark(self) -> str:
        return _digest([self._model_mark(), sorted(self.answers.audited.items()), self._jobs.group_by])

    def _prepare(self) -> PileJobs:
        """The jobs read files, which must say what the page shows."""
        self.answers.file.change(list)
        self.answers.sync()
        return self.jobs()

    def start_audit(self, more: bool) -> Json:
        """Bring the audit up to date with the labels. With `more`, or without a sheet, it draws documents too."""
        jobs = self._prepare()
        self.audit.refresh()
        self.auditing.start(jobs, self._model_mark(), self.audit.name, self.audit.table(), more)
        return self.audit_state(Query({}))

    def audit_state(self, query: Query) -> Json:
        job, answers = self.auditing.state, self.answers  # the state first, since a job sets it after its documents
        problem: ScalecatError | None = None
        try:
            if self._adopted is not (documents := self.auditing.documents):
                self.audit.adopt(documents)
                self._adopted = documents
        except ScalecatError as error:
            problem = error
        problem = answers.sync().get(self.audit.name, problem)
        texts, is_current = self.audit.texts(), job.status == "done" and self.auditing.mark == self._model_mark()
        waiting = [id for id in texts if id not in answers.audited]
        jobs, compare = self.jobs(), None
        if jobs.group_by.columns and query.text("from") and query.text("from") != query.text("to"):
            compare = query.text("from"), query.text("to")
            jobs = replace(jobs, group_by=replace(jobs.group_by, compare=compare))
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
            **(self._audit_figures(compare) if is_current else {"counts": None, "note": None}),
        }

    def _audit_figures(self, compare: tuple[str, str] | None) -> Json:
        if self._figures[0] != (key := (self.answers.audited, id(self._adopted), compare)):
            counted, note = self.auditing.counted(self.answers.audited, compare)
            figures: Json = {"counts": None}
            if counted:
                figures = audit_figures(with_audit_command(counted, [self._jobs.model], self._jobs.pile))
            self._figures = key, {**figures, "note": note, "new": self.auditing.new_documents}
        return self._figures[1]

    def finish(self) -> Json:
        self.finishing.start(self._prepare(), self._model_mark(), self._finish_mark())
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
        """Empty while the table of classes that they name cannot be written. Finish says why."""
        try:
            return self.jobs().finish_commands()
        except (ScalecatError, OSError):
            return []
