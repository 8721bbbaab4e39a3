"""The page's work on the whole corpus, and the commands that do the same."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scalecat import __version__
from scalecat.api.categorizer import Categorizer
from scalecat.api.command_lines import command_line, flags_of, group_flags
from scalecat.api.inputs import Inputs, as_list
from scalecat.api.running import Running
from scalecat.api.session import Session, files_of, predict, train
from scalecat.errors import ScalecatError, is_bad_input, remembered_warnings, warn
from scalecat.report.evaluation import REPORT
from scalecat.scored.groups import GroupBy
from scalecat.scored.predictions import RowOptions
from scalecat.sources.ingest import Source
from scalecat.sources.records import ReadOptions
from scalecat.store.files import write_whole
from scalecat.store.overwriting import check_file
from scalecat.store.versions import kind_of, open_root
from scalecat.web.labels_file import beside

_NOT_FLAGS = ("classifier", "reading", "work_dir", "cache", "multi_label")


@dataclass(frozen=True)
class PileJobs:
    """The outputs lie beside the labels file, and are named after it."""

    inputs: Inputs
    labels_file: str
    settings: Categorizer
    running: Running
    output: str | None = None  # the model's folder
    group_by: GroupBy = GroupBy()
    audit_sheet: str | None = None  # if it has answers

    @property
    def pile(self) -> Inputs:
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

    def session(self, inputs: Inputs) -> Session:
        """For the page's own reading."""
        output = beside(self.labels_file, "pile")
        return Session("label", self.running, inputs, output, also_reads=files_of(self.settings))

    def mark(self) -> list[str]:
        """Changes with all that a model depends on, but for the page's own files."""
        others = [Source(path, ReadOptions()).key for path in as_list(self.settings.weak_labels)]
        sources = [source.key for source in self.session(self.inputs).sources]
        return [__version__, *sources, *others, *self._method_flags()]

    def _with(self, *files: str | None) -> Inputs:
        present = [path for path in files if path and os.path.exists(path)]
        return replace(self.inputs, sources=[*self.inputs.sources, *present])

    def _predicted(self) -> tuple[Inputs, RowOptions]:
        """`predict` cannot ignore one source's labels and keep another's."""
        if self.inputs.unlabeled:
            return self.pile, RowOptions(keep_columns=True)
        return self._with(self.audit_sheet, self.labels_file), RowOptions(keep_columns=True, keep_labels=True)

    def train(self) -> None:
        train(self._with(self.labels_file), self.settings, self.model, self.running)

    def predict(self) -> None:
        predicted, rows = self._predicted()
        predict(self.model, predicted, self.predictions, self.running, rows)

    def _evaluate(self, sheets: Sequence[str]) -> None:
        running = replace(self.running, cache=None)
        job = Session("evaluate", running, self.pile, model_path=self.model, columns=self.group_by.columns)
        with job.opened() as opened:
            evaluation = job.model.evaluate(opened, audit=sheets, by=self.group_by)
        evaluation.report(self.report)

    def write_report(self) -> None:
        """An audit that cannot serve yet does not hold up the report."""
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
        return [
            command_line(
                ["train"], self._with(self.labels_file), ["-o", self.model, *self._method_flags()], self.running
            ),
            command_line(["predict", self.model], predicted, [*kept, "-o", self.predictions], self.running),
            command_line(["evaluate", self.model], self.pile, reported, replace(self.running, cache=None)),
        ]

    def count_command(self, sheet: str) -> str:
        return command_line(
            ["count", self.model], self.pile, ["--audit", sheet, *group_flags(self.group_by)], self.running
        )


class Made:
    """What the model and the results beside the labels were made from, so that a restart finds them again.

    It keeps a fingerprint and warnings for "model" and for "finish". Without the file, both are simply made again.
    """

    def __init__(self, jobs: PileJobs) -> None:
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

    def train(self, jobs: PileJobs, mark: str) -> None:
        """Unless the model is there already, and is still the one that was trained from this mark."""

        def generation() -> object:
            return open_root(jobs.model, "model")["generation"] if kind_of(jobs.model) == "model" else None

        if self.mark("model") != mark or self._entries["model"].get("generation") != generation():
            with remembered_warnings() as warned:
                jobs.train()
            self.note("model", mark, warned, generation=generation())
