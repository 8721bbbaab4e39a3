"""The jobs on the whole pile, Audit and Finish, and the files that they give."""

import os
from dataclasses import replace

import pyarrow as pa
from sklearn.base import clone

from scalecat.outputs.tables import table_kind, write_tables
from scalecat.web.answers import Answers
from scalecat.web.auditing import AuditSheet
from scalecat.web.documents import Json
from scalecat.web.labels_file import beside
from scalecat.web.live import FinishJob
from scalecat.web.query import Query


class Results:
    def __init__(self, answers: Answers, finishing: FinishJob, audit: AuditSheet) -> None:
        self.answers, self.sample, self.finishing, self.audit = answers, answers.sample, finishing, audit
        self._finished_version = 0

    def _prepare_files(self) -> None:
        """The jobs read files, which must say what the page shows."""
        self.answers.file.change(list)
        self.answers.sync()
        if self.sample.descriptions != self.answers.described:
            path = beside(self.answers.file.name, "classes.csv")
            table = pa.table(list(zip(*self.sample.descriptions)), names=["label", "text"])
            write_tables(path, [table], kind=table_kind(table.column_names))
            settings = clone(self.answers.settings).set_params(classes=path)
        else:
            settings = self.answers.settings
        self.finishing.jobs = self.audit.job.jobs = replace(self.finishing.jobs, settings=settings)

    def start_audit(self) -> Json:
        self._prepare_files()
        self.audit.start()
        return self.audit.state()

    def audit_state(self, query: Query) -> Json:
        return self.audit.state()

    def finish(self) -> Json:
        self._prepare_files()
        if self.finishing.start():
            self._finished_version = self.answers.version
        return self.finish_state()

    def downloads(self) -> dict[str, str]:
        """Paths by the names that the page asks for."""
        paths, jobs = {}, self.finishing.jobs
        if self.finishing.state.status == "done":
            paths = {"predictions.csv": jobs.predictions, "report.html": jobs.report}
        paths["labels.csv"] = self.answers.file.name
        return {name: path for name, path in paths.items() if os.path.isfile(path)}

    def finish_state(self) -> Json:
        state = self.finishing.state
        names = self.downloads() if state.status == "done" else ()
        return {
            **state._asdict(),
            "stale": state.status == "done" and self._finished_version != self.answers.version,
            "downloads": [{"name": name, "url": f"/download/{name}"} for name in names],
            "commands": self.finishing.jobs.finish_commands(),
        }
