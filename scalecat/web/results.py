"""Audit and Finish: the page's work on the whole corpus, in the background, and the commands that do the same."""

import json
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash
from sklearn.base import clone

from scalecat import __version__
from scalecat.api.categorizer import Categorizer
from scalecat.api.command_lines import command_line, flags_of, group_flags, with_audit_command
from scalecat.api.inputs import Inputs, Opened, as_list
from scalecat.api.measuring import prepare_count
from scalecat.api.predicting import scored_pile
from scalecat.api.running import Running
from scalecat.api.session import Session, files_of, model_for, predict, train
from scalecat.errors import ScalecatError, is_bad_input, remembered_warnings, unwarned, warn
from scalecat.report import counts
from scalecat.report.counts import Counts
from scalecat.report.evaluation import REPORT
from scalecat.runtime.progress import watching
from scalecat.scored.audit.design import find_coverage
from scalecat.scored.audit.estimates import FEWEST
from scalecat.scored.audit.sampling import AUDIT_SIZE, draw
from scalecat.scored.audit.sheets import Audit, begun_draws, fewest_answers, find_audit
from scalecat.scored.counts import Counting, Tallies
from scalecat.scored.groups import GroupBy
from scalecat.scored.pile import ScoredPile
from scalecat.scored.predictions import RowOptions
from scalecat.sources.ingest import Source
from scalecat.sources.records import ReadOptions
from scalecat.store.files import write_bytes
from scalecat.store.overwriting import check_file
from scalecat.store.versions import kind_of, open_root
from scalecat.web.editing import Answers
from scalecat.web.labels_file import beside
from scalecat.web.lists import Json, Query, shown_for_audit
from scalecat.web.live import error_in_words

_NOT_FLAGS = ("classifier", "reading", "work_dir", "cache", "multi_label")
_one_at_a_time = threading.Lock()  # a job may start a cluster, and a process has one current cluster
SHOWN_GROUPS = 12
OFFERED_GROUPS = 200  # to compare
AHEAD = 20  # documents of the audit that the page gets at a time


@dataclass(frozen=True)
class CorpusJobs:
    """The outputs lie beside the labels file, and are named after it."""

    inputs: Inputs
    labels_file: str
    settings: Categorizer
    running: Running
    output: str | None = None  # the model's folder
    group_by: GroupBy = GroupBy()
    audit_sheet: str | None = None  # if it has answers
    has_source_labels: bool = False

    @property
    def corpus(self) -> Inputs:
        """What is predicted, reported on and audited."""
        return replace(self.inputs, sources=self.inputs.unlabeled or self.inputs.sources, unlabeled=())

    @property
    def model(self) -> str:
        return self.output or beside(self.labels_file, "model")

    @property
    def predictions(self) -> str:
        return beside(self.labels_file, "predictions.csv")

    @property
    def report(self) -> str:
        return beside(self.labels_file, "report.html")

    def session(self) -> Session:
        """For the page's own reading."""
        output = beside(self.labels_file, "corpus")
        return Session("label", self.running, self.inputs, output, also_reads=files_of(self.settings))

    def counting_session(self, model: str | None) -> Session:
        output, columns = beside(self.labels_file, "corpus"), self.group_by.columns
        return Session("count", self.running, self.corpus, output, model, use_labels=False, columns=columns)

    def mark(self) -> list[str]:
        """Changes with all that a model depends on, but for the page's own files."""
        others = [Source(path, ReadOptions()).key for path in as_list(self.settings.weak_labels)]
        sources = [source.key for source in self.session().sources]
        return [__version__, *sources, *others, *self._method_flags()]

    def _with(self, *files: str | None) -> Inputs:
        present = [path for path in files if path and os.path.exists(path)]
        return replace(self.inputs, sources=[*self.inputs.sources, *present])

    def _predicted(self) -> tuple[Inputs, RowOptions]:
        """`predict` cannot ignore one source's labels and keep another's."""
        if self.inputs.unlabeled:
            return self.corpus, RowOptions(keep_columns=True)
        return self._with(self.audit_sheet, self.labels_file), RowOptions(keep_columns=True, keep_labels=True)

    def _reported(self) -> Inputs:
        """The sources' labels are scored as the page has corrected and renamed them."""
        return self._with(self.labels_file) if self.has_source_labels and not self.inputs.unlabeled else self.corpus

    def train(self) -> None:
        train(self._with(self.labels_file), self.settings, self.model, self.running)

    def _evaluate(self, sheets: Sequence[str]) -> None:
        running = replace(self.running, cache=None)
        job = Session("evaluate", running, self._reported(), model_path=self.model, columns=self.group_by.columns)
        with job.opened() as opened:
            evaluation = job.model.evaluate(opened, audit=sheets, by=self.group_by)
        evaluation.report(self.report)

    def write_results(self) -> None:
        """The predictions and the report. An audit that cannot serve yet does not hold up the report."""
        predicted, rows = self._predicted()
        predict(self.model, predicted, self.predictions, self.running, rows)
        check_file(self.report, REPORT)
        if self.audit_sheet:
            try:
                self._evaluate([self.audit_sheet])
                return
            except ScalecatError as error:
                if not is_bad_input(error):
                    raise
                warn(f"The report is made without the audit. Go on with it under Audit, and finish again. {error}")
        self._evaluate([])

    def _method_flags(self) -> list[str]:
        defaults, settings = Categorizer.default_settings(), self.settings.get_params(deep=False)
        changed = [name for name in settings if name not in _NOT_FLAGS and settings[name] != defaults[name]]
        return flags_of({name: settings[name] for name in changed})

    def finish_commands(self) -> list[str]:
        predicted, rows = self._predicted()
        kept = flags_of({"keep_columns": rows.keep_columns, "keep_labels": rows.keep_labels})
        reported = [*flags_of({"audit": self.audit_sheet}), *group_flags(self.group_by), "--report", self.report]
        trained = ["-o", self.model, *self._method_flags()]
        return [
            command_line(["train"], self._with(self.labels_file), trained, self.running),
            command_line(["predict", self.model], predicted, [*kept, "-o", self.predictions], self.running),
            command_line(["evaluate", self.model], self._reported(), reported, replace(self.running, cache=None)),
        ]

    def count_command(self, sheet: str) -> str:
        flags = ["--audit", sheet, *group_flags(self.group_by)]
        return command_line(["count", self.model], self.corpus, flags, self.running)


class Made:
    """What the model and the results beside the labels were made from, so that a restart finds them again.

    It keeps a fingerprint and warnings for "model" and for "finish". Without the file, both are simply made again.
    """

    def __init__(self, jobs: CorpusJobs) -> None:
        self.path = beside(jobs.labels_file, "results.json")
        self._entries: dict[str, dict[str, Any]] = {}
        with suppress(OSError, ValueError):
            self._entries = json.loads(Path(self.path).read_bytes())

    def mark(self, name: str) -> str | None:
        return self._entries.get(name, {}).get("mark")

    def warnings(self, name: str) -> list[str]:
        return self._entries.get(name, {}).get("warnings", [])

    def note(self, name: str, mark: str | None, warnings: Sequence[str] = (), **more: object) -> None:
        self._entries = self._entries | {name: {"mark": mark, "warnings": list(dict.fromkeys(warnings)), **more}}
        write_bytes(self.path, json.dumps(self._entries, indent=2).encode())

    def train(self, jobs: CorpusJobs, mark: str) -> None:
        """Unless the model is there already, and is still the one that was trained from this mark."""

        def generation() -> object:
            return open_root(jobs.model, "model")["generation"] if kind_of(jobs.model) == "model" else None

        if self.mark("model") != mark or self._entries["model"].get("generation") != generation():
            with remembered_warnings() as warned:
                jobs.train()
            self.note("model", mark, warned, generation=generation())

    def finish(self, jobs: CorpusJobs, model_mark: str, mark: str) -> None:
        self.note("finish", None)  # a failure halfway would leave files that do not belong together
        self.train(jobs, model_mark)
        with remembered_warnings() as warned:
            jobs.write_results()
        self.note("finish", mark, [*self.warnings("model"), *warned])


class JobState(NamedTuple):
    status: str = "idle"  # or "running", "done", "failed"
    stage: str | None = None
    done: int = 0
    total: int = 0
    error: str | None = None
    left: str | None = None  # the time, if the stage is long


class BackgroundJob:
    def __init__(self) -> None:
        self.state = JobState()
        self._context = copy_context()  # a new thread would know neither of --force nor of the terminal's watcher

    def start(self, work: Callable[[], None]) -> None:
        """Nothing happens if it is running already."""
        if self.state.status != "running":
            self.state = JobState("running", "start")
            threading.Thread(target=self._context.copy().run, args=(self._do, work), daemon=True).start()

    def _do(self, work: Callable[[], None]) -> None:
        try:
            with _one_at_a_time, watching(self._watch):
                work()
            self.state = JobState("done")
        except (Exception, SystemExit) as error:  # whatever it is, the page must not wait for ever
            self.state = JobState("failed", error=error_in_words(error))

    def _watch(self, event: dict[str, Any]) -> None:
        if "stage" in event:
            self.state = JobState("running", event["stage"], event["done"], event["total"], left=event["left"])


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
    groups = counts.chief_groups(counted, SHOWN_GROUPS)
    return {
        "by": counts.grouping_in_words(counted),
        "total": len(counted.groups),
        "names": [group["group"] for group in counts.chief_groups(counted, OFFERED_GROUPS)],
        "header": ["class", *(group["group"] for group in groups)],
        "rows": counts.shares_by_group(counted, groups),
    }


def audit_figures(counted: Counts) -> Json:
    changes = None
    if counted.changes:
        changes = {"compared": counted.compared, "words": list(counts.changes_in_words(counted))}
        changes |= counts.change_rows(counted)._asdict()
    return {
        "counts": [{**row, "cells": counts.count_cells(row)[:4]} for row in counts.largest_first(counted.totals)],
        "accuracy": counts.accuracy_in_words(counted["audit"]),
        "plan": " ".join(counts.plan_in_words(counted)),
        "groups": _groups(counted) if counted.by else None,
        "changes": changes,
    }


def _digest(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(value).encode())


class Results:
    """A result carries a mark of all that it was made from, and is stale once that differs from the present one."""

    def __init__(self, answers: Answers, jobs: CorpusJobs) -> None:
        self.answers, self.sample, self.audit = answers, answers.sample, answers.audit
        self._jobs = replace(jobs, has_source_labels=bool(self.sample.source_labels))
        self.made, self.finishing, self.auditing = Made(jobs), BackgroundJob(), BackgroundJob()
        self._fixed_mark, self._labels_mark = jobs.mark(), (-1, "")
        self._measured: Measured | None = None
        self._measured_mark: str | None = None
        self._adopted: Measured | None = None  # whose draw the sheet has
        self._figures: tuple[object, Json] = (None, {})

    def jobs(self) -> CorpusJobs:
        """`train` finds the page's changes to --classes beside the labels file, so that must exist."""
        if self.sample.descriptions != self.answers.described and not self.answers.file.content:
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
