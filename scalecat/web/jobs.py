"""The page's work on the whole corpus, in the background, and the commands that do the same."""

import json
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from scalecat import __version__
from scalecat.api.categorizer import Categorizer
from scalecat.api.command_lines import command_line, flags_of, group_flags
from scalecat.api.inputs import Inputs
from scalecat.api.measuring import listed_sheets
from scalecat.api.running import Running
from scalecat.api.session import Session, files_of, predict, train
from scalecat.errors import ScalecatError, is_bad_input, remembered_warnings, warn, without_tokens
from scalecat.report.evaluation import REPORT
from scalecat.runtime.progress import watching
from scalecat.scored.groups import GroupBy
from scalecat.scored.predictions import RowOptions
from scalecat.sources.ingest import Source
from scalecat.sources.records import ReadOptions
from scalecat.store.faults import explain
from scalecat.store.files import write_whole
from scalecat.store.overwriting import check_file
from scalecat.store.versions import kind_of, open_root
from scalecat.web.labels_file import beside

_NOT_FLAGS = ("classifier", "reading", "work_dir", "cache", "multi_label")
_one_at_a_time = threading.Lock()  # a job may start a cluster, and a process has one current cluster


def error_in_words(error: BaseException) -> str:
    if isinstance(error, ScalecatError):
        return str(error)
    return without_tokens(str(explain(error) or f"{type(error).__name__}: {error}"))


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
        others = [Source(path, ReadOptions()).key for path in listed_sheets(self.settings.weak_labels)]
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
        with write_whole(self.path) as file:
            file.write(json.dumps(self._entries, indent=2).encode())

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
